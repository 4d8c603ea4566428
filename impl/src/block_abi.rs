//! The layouts and flags of Clang's "Block Implementation Specification".
#![cfg_attr(arcspec_loom, expect(dead_code, reason = "loom builds no `__block` variables"))]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// In the flags of a block or of a `__block` variable: it has [`Helpers`].
pub(crate) const HAS_HELPERS: c_int = 1 << 25;
/// In a block's flags: it is never copied.
pub(crate) const IS_GLOBAL: c_int = 1 << 28;
/// In a block's flags: it lies on the stack, although it is marked [`IS_GLOBAL`].
pub(crate) const IS_NOESCAPE: c_int = 1 << 23;

/// The start of a block. Its captures follow.
#[repr(C)]
pub(crate) struct Block {
    /// A literal has the address of its class here, and a heap block has its state.
    _isa: AtomicUsize,
    pub(crate) flags: c_int,
    /// The compiler leaves this to the runtime.
    pub(crate) reserved: u32,
    _invoke: *const c_void,
    pub(crate) descriptor: *const Descriptor,
}

/// [`Helpers`] follow it if the block has them.
#[repr(C)]
pub(crate) struct Descriptor {
    _reserved: usize,
    pub(crate) size: usize,
}

/// The start of a `__block` variable. Any [`Helpers`] follow, and then its value.
#[repr(C)]
pub(crate) struct Byref {
    /// The `isa` field, which nothing else uses. On the heap it counts the variable's owners.
    pub(crate) owners: AtomicUsize,
    /// Where the value is now. Compiled code follows it at each use.
    pub(crate) forwarding: AtomicPtr<Byref>,
    pub(crate) flags: c_int,
    pub(crate) size: u32,
}

/// The compiler's functions for whatever a plain copy of the bytes does not handle.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Helpers<T> {
    pub(crate) copy: unsafe extern "C" fn(destination: *mut T, source: *mut T),
    pub(crate) dispose: unsafe extern "C" fn(*mut T),
}

impl Block {
    pub(crate) unsafe fn helpers(block: *mut Self) -> Option<Helpers<Self>> {
        // SAFETY: I1. The caller keeps the block, and the flag says that its descriptor goes on.
        unsafe {
            ((*block).flags & HAS_HELPERS != 0)
                .then(|| (*block).descriptor.add(1).cast::<Helpers<Self>>().read())
        }
    }
}

impl Byref {
    pub(crate) unsafe fn helpers(variable: *mut Self) -> Option<Helpers<Self>> {
        // SAFETY: I1. The caller keeps the variable, and the flag says that helpers follow.
        unsafe {
            ((*variable).flags & HAS_HELPERS != 0)
                .then(|| variable.add(1).cast::<Helpers<Self>>().read())
        }
    }
}
