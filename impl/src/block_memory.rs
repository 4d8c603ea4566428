//! Memory for heap blocks and `__block` variables, from the system allocator.
//!
//! An owner's weak load may read the state of a block that has just been freed (I10). So memory
//! that a weak variable has led to is *retired* instead: only later blocks of its size get it.

use crate::block_abi::Block;
use crate::lock::Lock;
use crate::platform::{self, shared_array};
use crate::weak_entry::EntryLink;
use std::alloc::Layout;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// In a heap block's reserved field: its memory has been retired before. The other bits are the
/// memory's *order*, which is the logarithm of its size.
const WAS_RETIRED: u32 = 1 << 31;

/// The start of retired memory.
#[repr(C)]
struct Retired {
    /// Other threads may still read this.
    _state: usize,
    next: *mut Retired,
}

/// A stack for each order. A push takes no lock, since a release must not wait.
static RETIRED: [AtomicPtr<Retired>; 64] = [const { AtomicPtr::new(null_mut()) }; _];

shared_array! {
    static POPPING: [Lock<()>; 1] = Lock::new(());
}

/// The ABI gives no alignment. A value that needs more than 16 bytes makes its holder at least 64
/// bytes long, unless it is shorter than its alignment of 32. That is not worth the cost of an
/// aligned allocation for every small block.
pub(crate) fn layout(size: usize, contents: usize) -> Layout {
    Layout::from_size_align(size, if contents < 64 { 16 } else { 64 })
        .unwrap_or_else(|_| too_large())
}

fn too_large() -> ! {
    platform::fatal(format_args!("a block's descriptor gives an impossible size"))
}

fn layout_of_order(order: u32) -> Layout {
    layout(1 << order, (1 << order) - size_of::<EntryLink>())
}

pub(crate) fn allocate(layout: Layout) -> *mut u8 {
    // SAFETY: I8. Every layout here has room for a header, so its size is not zero.
    let memory = unsafe { std::alloc::alloc(layout) };
    if memory.is_null() {
        std::alloc::handle_alloc_error(layout);
    }
    memory
}

/// A copy of a literal's bytes, with an empty weak entry. The caller gives it a state.
pub(crate) unsafe fn copy(literal: *mut Block) -> *mut Block {
    // SAFETY: I1. The caller keeps the literal, and so its descriptor.
    let size = unsafe { (*(*literal).descriptor).size }.max(size_of::<Block>());
    let needed = size.saturating_add(size_of::<EntryLink>());
    let order = needed.checked_next_power_of_two().unwrap_or_else(|| too_large()).ilog2();
    let (block, reserved) = match pop_retired(order) {
        Some(memory) => (memory.cast::<Block>(), order | WAS_RETIRED),
        None => (allocate(layout_of_order(order)).cast(), order),
    };
    // SAFETY: I12. The memory is this call's, and has room for the literal and then the link. The
    // first word is left out because another thread may be reading it (I10).
    unsafe {
        let first = size_of::<usize>();
        block
            .cast::<u8>()
            .add(first)
            .copy_from_nonoverlapping(literal.cast::<u8>().add(first), size - first);
        (*block).reserved = reserved;
        entry_link(block).write(EntryLink::new());
    }
    block
}

/// A heap block's link to its weak entry. It ends the memory, since the ABI fills the header.
pub(crate) unsafe fn entry_link(block: *mut Block) -> *mut EntryLink {
    // SAFETY: I12. The caller keeps the block, whose reserved field gives its memory's size.
    unsafe { block.byte_add(1 << ((*block).reserved & !WAS_RETIRED)).cast::<EntryLink>().sub(1) }
}

/// Frees or retires a heap block's memory.
pub(crate) unsafe fn free(block: *mut Block, was_weakly_held: bool) {
    // SAFETY: I2. The caller is ending the block's teardown, and has not freed it.
    let reserved = unsafe { (*block).reserved };
    let order = reserved & !WAS_RETIRED;
    let may_have_owners = || platform::HAS_SEQUENCES && !platform::memory_is_checked();
    if reserved & WAS_RETIRED != 0 || was_weakly_held && may_have_owners() {
        let retired = block.cast::<Retired>();
        _ = RETIRED[order as usize].fetch_update(Release, Relaxed, |top| {
            // SAFETY: I2. Nothing but its state can be reached any more, and this is another word.
            unsafe { (*retired).next = top };
            Some(retired)
        });
    } else {
        // SAFETY: I12. It was allocated with this layout, and no weak load can be on its way here.
        unsafe { std::alloc::dealloc(block.cast(), layout_of_order(order)) };
    }
}

fn pop_retired(order: u32) -> Option<*mut Retired> {
    let stack = &RETIRED[order as usize];
    if stack.load(Relaxed).is_null() {
        return None;
    }
    let _popping = POPPING[0].lock();
    // SAFETY: I7. Only the lock's holder pops, so the top stays retired, with the same successor.
    let next = |top: *mut Retired| (!top.is_null()).then(|| unsafe { (*top).next });
    stack.fetch_update(Acquire, Acquire, next).ok()
}

#[cfg(not(arcspec_loom))]
pub(crate) fn lock_all() -> impl Sized {
    POPPING[0].lock()
}
