//! Memory for objects, weak entries and pool pages: a bounded cache for each thread, over slabs
//! that all threads share.
//!
//! A freed block joins the cache of the thread that frees it, and a full cache goes back to the
//! slabs, where any thread finds it. Under a memory checker the caches stay empty and each block
//! comes from the system allocator, so that the checker sees every use after free.

mod slabs;

use crate::id::stripe;
use crate::lock::{Guard, Lock};
use crate::platform::{self, shared_array, slow_path};
use crate::thread::{Part, PerThread};
use slabs::{Free, FreeBlocks, Slabs};
use std::alloc::Layout;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::null_mut;

shared_array! {
    static HEAPS: [Lock<Slabs>; 2] = Lock::new(Slabs::new());
}

/// A size of block. Blocks and slabs are aligned to their size.
pub(crate) trait Class: 'static {
    const PART: Part;
    const HEAP: usize;
    const BLOCK: usize;
    const SLAB: usize;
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

/// Objects, weak entries and small values.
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
    /// other threads may take, so allocating them would put two threads in one stripe.
    returning: Cell<bool>,
    /// A stripe that the next refill avoids, as a bit.
    avoided_stripes: Cell<usize>,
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
        Some(block)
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
        unsafe { block.write(Free { next }) };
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
        let FreeBlocks { list, listed, fresh } =
            slabs::<C>().take::<C>(self.avoided_stripes.take());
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
        self.start_returning();
    }

    fn start_returning(&self) {
        self.give_back();
        self.returning.set(true);
        self.room.set(C::RETURNED_AT_ONCE);
    }

    /// Stops allocating from a stripe that another thread is using too. Otherwise two threads
    /// could recycle neighbouring blocks for ever, and neither would get the stripe.
    pub(crate) fn avoid_stripe(&self, contested: usize) {
        let list = self.list.get().cast::<u8>();
        let next = if list.is_null() { self.fresh.get() } else { list };
        if !next.is_null() && stripe(next.cast()) == contested {
            self.start_returning();
            self.avoided_stripes.set(1 << contested);
        }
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
        let (list, fresh) = (self.list.replace(null_mut()), self.fresh.replace(null_mut()));
        self.room.set(0);
        if !list.is_null() || !fresh.addr().is_multiple_of(C::SLAB) {
            let mut slabs = slabs::<C>();
            // SAFETY: I6. The cache has given both up.
            unsafe {
                slabs.give_list::<C>(list);
                slabs.give_fresh::<C>(fresh);
            }
        }
    }
}

fn slabs<C: Class>() -> Guard<'static, Slabs> {
    HEAPS[C::HEAP].lock()
}

#[cfg(not(arcspec_loom))]
pub(crate) fn lock_all() -> impl Sized {
    (slabs::<Cells>(), slabs::<Pages>())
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
    /// Bytes that are mapped.
    pub mapped: usize,
    /// Those of them that are in use, or in some thread's cache.
    pub taken: usize,
}

/// Measures the runtime's memory.
pub fn memory_statistics() -> MemoryStatistics {
    let cells = slabs::<Cells>().statistics::<Cells>();
    let pages = slabs::<Pages>().statistics::<Pages>();
    MemoryStatistics { mapped: cells.mapped + pages.mapped, taken: cells.taken + pages.taken }
}

/// The bytes of objects, weak entries and pages that are in use, to the block. The free blocks that
/// other live threads have cached count as in use.
pub fn memory_in_use() -> usize {
    memory_statistics().taken - cells().bytes() - pages().bytes()
}

#[cfg(all(test, not(arcspec_loom)))]
mod tests;
