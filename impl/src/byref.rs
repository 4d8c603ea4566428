//! `__block` variables, which move to the heap when a block that captures them first does.

use crate::block_abi::Byref;
use crate::{block_memory, monitor};
use std::alloc::Layout;
use std::ffi::c_int;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// In a variable's flags. The compiler never sets it.
const IS_ON_HEAP: c_int = 1 << 24;

unsafe fn is_on_heap(variable: *mut Byref) -> bool {
    // SAFETY: I1. The caller keeps the variable, whose flags never change once it can be reached.
    unsafe { (*variable).flags & IS_ON_HEAP != 0 }
}

unsafe fn layout_of(variable: *mut Byref) -> Layout {
    // SAFETY: I1. The caller keeps the variable.
    let size = size_of::<Byref>().max(unsafe { (*variable).size } as usize);
    block_memory::layout(size, size)
}

/// Adds an owner to the variable, and gives its place on the heap.
pub(crate) unsafe fn retain(variable: *mut Byref) -> *mut Byref {
    // SAFETY: I13. The variable's scope, or the block being copied, is an owner during this call.
    unsafe {
        let on_heap = if is_on_heap(variable) { variable } else { move_once(variable) };
        (*on_heap).owners.fetch_add(1, Relaxed);
        on_heap
    }
}

/// A rival for the same variable must not use it half moved, so it waits on the variable's own
/// monitor. That is recursive, so the helper may itself copy a block that captures the variable.
unsafe fn move_once(on_stack: *mut Byref) -> *mut Byref {
    monitor::enter(on_stack.cast());
    // SAFETY: I13. The variable is in scope, and the monitor keeps any other thread from moving it.
    let on_heap = unsafe {
        let place = (*on_stack).forwarding.load(Acquire);
        if place == on_stack { move_to_heap(on_stack) } else { place }
    };
    monitor::exit(on_stack.cast());
    on_heap
}

/// The result has one owner, which is the variable's scope.
unsafe fn move_to_heap(on_stack: *mut Byref) -> *mut Byref {
    // SAFETY: I13. The caller alone is moving the variable, and the new memory is of its size.
    unsafe {
        let layout = layout_of(on_stack);
        let on_heap = block_memory::allocate(layout).cast::<Byref>();
        on_heap.cast::<u8>().copy_from_nonoverlapping(on_stack.cast(), layout.size());
        (*on_heap).flags |= IS_ON_HEAP;
        (*on_heap).owners.store(1, Relaxed);
        (*on_heap).forwarding.store(on_heap, Relaxed);
        (*on_stack).forwarding.store(on_heap, Release);
        if let Some(helpers) = Byref::helpers(on_stack) {
            (helpers.copy)(on_heap, on_stack);
        }
        on_heap
    }
}

/// Takes an owner from the variable. Compiled code itself destroys what is on the stack.
pub(crate) unsafe fn release(variable: *mut Byref) {
    // SAFETY: I13. The caller is an owner until the subtraction, and only the last one goes on.
    unsafe {
        let place = (*variable).forwarding.load(Acquire);
        if is_on_heap(place) && (*place).owners.fetch_sub(1, AcqRel) == 1 {
            if let Some(helpers) = Byref::helpers(place) {
                (helpers.dispose)(place);
            }
            std::alloc::dealloc(place.cast(), layout_of(place));
        }
    }
}
