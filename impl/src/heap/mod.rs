//! Memory for objects, weak entries and pool pages: a bounded cache for each thread, over slabs
//! that all threads share.
//!
//! A freed block joins the cache of the thread that frees it, and a full cache goes back to the
//! slabs, where any thread finds it. Under a memory checker the caches stay empty and each block
//! comes from the system allocator, so that the checker sees every use after free.

mod slabs;

use crate::lock::{Guard, Lock};
use crate::platform::{self, shared_array, slow_path};
use crate::thread::{Part, PerThread};
use slabs::{Free, FreeBlocks, Slabs};
use std::alloc::Layout;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::null_mut;

shared_array! {
    static HEAPS: [Lock<Slabs>; 3] = Lock::new(Slabs::new());
}

/// A size of block. Blocks and slabs are aligned to their size.
pub(crate) trait Class: 'static {
    const PART: Part;
    const HEAP: usize;
    const BLOCK: usize;
    const SLAB: usize;
    /// Whether a block may be read after its free, so that its slab is never unmapped (I10).
    const STAYS_MAPPED: bool = false;
    /// The most blocks that a thread keeps.
    const CACHED: usize = 2 * Self::SLAB / Self::BLOCK;
    /// The smaller limit from when a cache overflows until the thread next allocates. Each cached
    /// block keeps a slab mapped, so a thread that frees a great many must end up with few.
    const RETURNED_AT_ONCE: usize = Self::CACHED.div_ceil(64);
    const LAYOUT: Layout = match Layout::from_size_align(Self::BLOCK, Self::BLOCK) {
        Ok(layout) => layout,
        Err(_) => panic!("a block's size is a power of two"),
    };
}

/// Objects, and nothing else (I10).
pub(crate) enum Objects {}

impl Class for Objects {
    const PART: Part = Part::Objects;
    const HEAP: usize = 2;
    const BLOCK: usize = platform::CELL_SIZE;
    const SLAB: usize = platform::CELL_SLAB_SIZE;
    const STAYS_MAPPED: bool = platform::HAS_SEQUENCES;
}

/// Weak entries and small values.
pub(crate) enum Cells {}

impl Class for Cells {
    const PART: Part = Part::Cells;
    const HEAP: usize = 0;
    const BLOCK: usize = platform::CELL_SIZE;
    const SLAB: usize = platform::CELL_SLAB_SIZE;
}

/// Pool pages.
pub(crate) enum Pages {}

impl Class for Pages {
    const PART: Part = Part::Pages;
    const HEAP: usize = 1;
    const BLOCK: usize = platform::PAGE_SIZE;
    const SLAB: usize = platform::PAGE_SLAB_SIZE;
}

/// One thread's free blocks.
#[repr(C)]
pub(crate) struct Cache<C> {
    list: Cell<*mut Free>,
    /// How many more blocks `list` may take.
    room: Cell<usize>,
    /// The untouched end of a slab. It is used up when it reaches a multiple of the slab size.
    fresh: Cell<*mut u8>,
    /// Whether the cache only collects blocks to give back. Its blocks then come from slabs that
    /// other threads may take, so allocating them would mix two threads in one cache line.
    returning: Cell<bool>,
    class: PhantomData<C>,
}

// SAFETY: I3. Zeros are an empty cache with no room, and each class names a part of its own.
unsafe impl<C: Class> PerThread for Cache<C> {
    const PART: Part = C::PART;

    fn clean_up(&self) {
        let used = self.returning.take() || !self.fresh.get().is_null();
        self.give_back();
        if used {
            slabs::<C>().forget_spikes::<C>();
        }
    }
}

impl<C: Class> Cache<C> {
    #[inline(always)]
    pub(crate) fn allocate(&self) -> *mut u8 {
        self.take().unwrap_or_else(|| slow_path(move || self.refill()))
    }

    #[inline(always)]
    pub(crate) fn take(&self) -> Option<*mut u8> {
        if self.returning.get() {
            return None;
        }
        let block = self.list.get();
        if !block.is_null() {
            // SAFETY: I6. The block is in this cache.
            self.list.set(unsafe { (*block).next });
            self.room.set(self.room.get() + 1);
            return Some(block.cast());
        }
        let block = self.fresh.get();
        if block.addr().is_multiple_of(C::SLAB) {
            return None;
        }
        self.fresh.set(block.wrapping_add(C::BLOCK));
        // Blocks that are made in a row often go to different threads, so they are taken from
        // different cache lines. This only reorders each eight cells, and leaves larger blocks.
        Some(block.map_addr(|address| address ^ (address & 32) << 2))
    }

    /// Takes back a block that any thread allocated.
    #[inline(always)]
    pub(crate) unsafe fn free(&self, block: *mut u8) {
        // SAFETY: I6. The caller gives the block up.
        unsafe {
            match self.room.get().checked_sub(1) {
                Some(room) => {
                    self.room.set(room);
                    self.link(block);
                }
                None => slow_path(move || self.overflow(block)),
            }
        }
    }

    #[inline(always)]
    unsafe fn link(&self, block: *mut u8) {
        let block = block.cast::<Free>();
        let next = self.list.replace(block);
        // SAFETY: I6. The block is now in this cache.
        unsafe { (*block).next = next };
    }

    fn refill(&self) -> *mut u8 {
        if platform::memory_is_checked() {
            // SAFETY: I8. The size is not zero.
            let block = unsafe { std::alloc::alloc(C::LAYOUT) };
            if block.is_null() {
                std::alloc::handle_alloc_error(C::LAYOUT);
            }
            return block;
        }
        self.clean_up_at_exit();
        self.give_back();
        self.returning.set(false);
        let FreeBlocks { list, listed, fresh } = slabs::<C>().take::<C>();
        self.list.set(list);
        self.room.set(C::CACHED - listed);
        self.fresh.set(fresh);
        self.allocate()
    }

    unsafe fn overflow(&self, block: *mut u8) {
        if platform::memory_is_checked() {
            // SAFETY: I6. The answer never changes, so the block came from the system allocator.
            return unsafe { std::alloc::dealloc(block, C::LAYOUT) };
        }
        self.clean_up_at_exit();
        // SAFETY: I6. The caller gives the block up.
        unsafe { self.link(block) };
        // A release must not wait, so if the heap is busy the blocks stay for the next overflow.
        if let Some(mut slabs) = HEAPS[C::HEAP].try_lock() {
            self.give_back_to(&mut slabs);
        }
        self.returning.set(true);
        self.room.set(C::RETURNED_AT_ONCE);
    }

    /// The size of all its blocks.
    fn bytes(&self) -> usize {
        let (mut block, mut listed) = (self.list.get(), 0);
        while !block.is_null() {
            // SAFETY: I6. The block is in this cache.
            block = unsafe { (*block).next };
            listed += C::BLOCK;
        }
        listed + self.fresh.get().addr().wrapping_neg() % C::SLAB
    }

    fn give_back(&self) {
        self.room.set(0);
        if !self.list.get().is_null() || !self.fresh.get().addr().is_multiple_of(C::SLAB) {
            self.give_back_to(&mut slabs::<C>());
        }
        self.fresh.set(null_mut());
    }

    fn give_back_to(&self, slabs: &mut Slabs) {
        // SAFETY: I6. The cache gives both up.
        unsafe {
            slabs.give_list::<C>(self.list.replace(null_mut()));
            slabs.give_fresh::<C>(self.fresh.replace(null_mut()));
        }
    }
}

fn slabs<C: Class>() -> Guard<'static, Slabs> {
    HEAPS[C::HEAP].lock()
}

#[cfg(not(arcspec_loom))]
pub(crate) fn lock_all() -> impl Sized {
    HEAPS.each_ref().map(Lock::lock)
}

/// The calling thread's cache of blocks for objects.
#[inline(always)]
pub(crate) fn objects() -> &'static Cache<Objects> {
    Cache::current()
}

/// The calling thread's cache of cells.
#[inline(always)]
pub(crate) fn cells() -> &'static Cache<Cells> {
    Cache::current()
}

/// The calling thread's cache of pages.
#[inline(always)]
pub(crate) fn pages() -> &'static Cache<Pages> {
    Cache::current()
}

/// Moves a value into a cell. It does not compile for a type that would not fit.
#[inline(always)]
pub(crate) fn new_cell<T>(value: T) -> *mut T {
    const { assert!(size_of::<T>() <= Cells::BLOCK && align_of::<T>() <= Cells::BLOCK) };
    let cell = cells().allocate().cast::<T>();
    // SAFETY: I6. The block has just been allocated, and the assertion shows that `T` fits it.
    unsafe { cell.write(value) };
    cell
}

/// Frees a cell without dropping its value.
#[inline(always)]
pub(crate) unsafe fn free_cell<T>(cell: *mut T) {
    // SAFETY: I6. The caller gives the cell up.
    unsafe { cells().free(cell.cast()) }
}

/// The memory that the runtime holds for objects, weak entries and pages, across all threads.
/// Under a memory checker it holds none of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryStatistics {
    /// Bytes that are mapped, and have not been given back to the system.
    pub mapped: usize,
    /// Those of them that are in use, or in some thread's cache.
    pub taken: usize,
}

/// Measures the runtime's memory.
pub fn memory_statistics() -> MemoryStatistics {
    fn of<C: Class>() -> MemoryStatistics {
        slabs::<C>().statistics::<C>()
    }
    let classes = [of::<Objects>(), of::<Cells>(), of::<Pages>()];
    MemoryStatistics {
        mapped: classes.iter().map(|class| class.mapped).sum(),
        taken: classes.iter().map(|class| class.taken).sum(),
    }
}

/// The bytes of objects, weak entries and pages that are in use, to the block. The free blocks that
/// other live threads have cached count as in use.
pub fn memory_in_use() -> usize {
    memory_statistics().taken - objects().bytes() - cells().bytes() - pages().bytes()
}

#[cfg(all(test, not(arcspec_loom)))]
mod tests;
