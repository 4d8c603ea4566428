//! Blocks and `__block` variables, laid out by hand as a compiler would.

use arcspec_runtime::raw::{self, Id};
use std::ffi::c_int;
use std::ptr::null_mut;

pub const OBJECT: c_int = 3;
pub const BLOCK: c_int = 7;
pub const BYREF: c_int = 8;
pub const WEAK: c_int = 16;
pub const BYREF_CALLER: c_int = 128;

const HAS_HELPERS: c_int = 1 << 25;
pub const IS_GLOBAL: c_int = 1 << 28;
pub const IS_NOESCAPE: c_int = 1 << 23;

static CLASS: usize = 0;

/// A block that captures one field, of the kind that `_Block_object_assign` is told.
#[repr(C)]
pub struct Literal {
    pub isa: *const usize,
    pub flags: c_int,
    reserved: c_int,
    invoke: usize,
    descriptor: &'static Descriptor,
    pub field: Id,
    kind: c_int,
}

unsafe impl Sync for Literal {}

#[repr(C)]
struct Descriptor {
    reserved: usize,
    size: usize,
    copy: unsafe extern "C" fn(*mut Literal, *mut Literal),
    dispose: unsafe extern "C" fn(*mut Literal),
}

unsafe extern "C" fn copy(to: *mut Literal, from: *mut Literal) {
    unsafe { raw::block_object_assign(&raw mut (*to).field, (*from).field, (*from).kind) }
}

unsafe extern "C" fn dispose(block: *mut Literal) {
    unsafe { raw::block_object_dispose((*block).field, (*block).kind) }
}

/// It has no interior mutability, so it lies in read-only memory.
pub static GLOBAL: Literal = Literal { flags: IS_GLOBAL, ..Literal::capturing(null_mut(), 0) };

impl Literal {
    pub const fn capturing(field: Id, kind: c_int) -> Self {
        let descriptor = &Descriptor { reserved: 0, size: size_of::<Self>(), copy, dispose };
        Self { isa: &CLASS, flags: HAS_HELPERS, reserved: -1, invoke: 1, descriptor, field, kind }
    }

    pub fn id(&self) -> Id {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    pub fn copy(&self) -> Id {
        unsafe { raw::retain_block(self.id()) }
    }
}

/// What a live block has captured.
pub fn field_of(block: Id) -> Id {
    unsafe { (*block.cast::<Literal>()).field }
}

/// A heap block that takes over the caller's reference to an object.
pub fn block_owning(object: Id) -> Id {
    let block = Literal::capturing(object, OBJECT).copy();
    unsafe { raw::release(object) };
    block
}

/// A `__block` variable with a strong reference, which moves as it does under ARC.
#[repr(C)]
pub struct Byref {
    isa: usize,
    pub forwarding: *mut Byref,
    flags: c_int,
    size: c_int,
    keep: unsafe extern "C" fn(*mut Byref, *mut Byref),
    dispose: unsafe extern "C" fn(*mut Byref),
    pub value: Id,
    on_move: fn(Id),
}

impl Byref {
    /// Runs `scope` with a variable that takes over the caller's reference. `on_move` gets the
    /// variable on the stack, in the middle of its move.
    pub fn with<R>(value: Id, on_move: fn(Id), scope: impl FnOnce(*mut Self) -> R) -> R {
        unsafe extern "C" fn keep(to: *mut Byref, from: *mut Byref) {
            unsafe {
                (*to).value = null_mut();
                ((*from).on_move)(from.cast());
                (*to).value = std::mem::take(&mut (*from).value);
            }
        }
        unsafe extern "C" fn dispose(variable: *mut Byref) {
            unsafe { raw::release((*variable).value) }
        }
        let (forwarding, flags, size) = (null_mut(), HAS_HELPERS, size_of::<Self>() as c_int);
        let mut storage = Self { isa: 0, forwarding, flags, size, keep, dispose, value, on_move };
        let variable = &raw mut storage;
        unsafe {
            (*variable).forwarding = variable;
            let result = scope(variable);
            raw::block_object_dispose(variable.cast(), BYREF);
            raw::release((*variable).value);
            result
        }
    }
}
