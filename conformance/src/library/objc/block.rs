//! Heap blocks, laid out as Clang's block ABI says. The dispose helper is the dealloc.

use super::api::{Api, Class, Method, Methods, Selector};
use super::{ROOT, called_back, yes};
use crate::library::present;
use crate::port::{Id, Life};
use std::ffi::{c_int, c_ulong};

const HAS_COPY_DISPOSE: c_int = 1 << 25;

#[repr(C)]
struct Block {
    isa: Class,
    flags: c_int,
    reserved: c_int,
    invoke: extern "C" fn(Id),
    descriptor: &'static Descriptor,
    life: Life,
}

#[repr(C)]
struct Descriptor {
    reserved: c_ulong,
    size: c_ulong,
    copy: extern "C" fn(destination: Id, source: Id),
    dispose: unsafe extern "C" fn(Id),
}

static DESCRIPTOR: Descriptor =
    Descriptor { reserved: 0, size: size_of::<Block>() as c_ulong, copy, dispose };

const METHODS: Methods = &[
    (c"retain", Method::Object(retain)),
    (c"release", Method::Void(release)),
    (c"arcspecIsAlive", Method::Bool(yes)),
];

/// Gives the runtime's block classes a superclass, as a Foundation does, so that blocks can take
/// messages. Returns whether the runtime has blocks.
pub fn define(api: &Api) -> Result<bool, String> {
    let complete =
        api.copy_block.is_some() && api.release_block.is_some() && api.stack_block.is_some();
    let Some(adopt) = api.adopt_blocks.filter(|_| complete) else {
        return Ok(false);
    };
    let root = api.define(c"ArcspecBlock", &[METHODS, ROOT], &[])?;
    // SAFETY: L1.
    Ok(unsafe { adopt(root) })
}

pub fn new(api: &Api, life: Life) -> Id {
    let mut literal = Block {
        isa: present(api.stack_block),
        flags: HAS_COPY_DISPOSE,
        reserved: 0,
        invoke,
        descriptor: &DESCRIPTOR,
        life,
    };
    // SAFETY: L1, and the literal is a well-formed block on the stack.
    unsafe { present(api.copy_block)((&raw mut literal).cast()) }
}

extern "C" fn invoke(_block: Id) {}

extern "C" fn copy(_destination: Id, _source: Id) {}

unsafe extern "C" fn dispose(block: Id) {
    called_back();
    // SAFETY: L2.
    unsafe { (*block.cast::<Block>()).life }.dealloc();
}

unsafe extern "C" fn retain(block: Id, _: Selector) -> Id {
    // SAFETY: L1 and L2.
    unsafe { present(called_back().api.copy_block)(block) }
}

unsafe extern "C" fn release(block: Id, _: Selector) {
    // SAFETY: L1 and L2.
    unsafe { present(called_back().api.release_block)(block) }
}
