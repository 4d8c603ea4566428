//! The slabs of one class of block. Everything here runs under that class's lock.

use super::{Class, MemoryStatistics};
use crate::platform::{self, AtomicUsize, SPARE_FLOOR};
use std::collections::BTreeSet;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

/// Bytes of empty slabs that may be kept when a peak in use has recurred.
const SPARE_CEILING: usize = 32 << 20;

const LARGE_HEAP: usize = 8 << 20;
const HUGE_PAGE: usize = 2 << 20;

/// A block that is not in use.
#[repr(C)]
pub(super) struct Free {
    /// An object's state, which other threads may still read (I10).
    _untouched: MaybeUninit<AtomicUsize>,
    pub(super) next: *mut Free,
}

/// The header in a slab's first block.
struct Slab {
    list: *mut Free,
    /// The slab's place in `Slabs::partial`, while `free` is not zero.
    index: u32,
    /// The length of `list`.
    listed: u32,
    /// The number of blocks in the untouched end.
    fresh: u32,
}

impl Slab {
    fn free(&self) -> usize {
        (self.listed + self.fresh) as usize
    }
}

/// All the free blocks of one slab, on their way to a thread's cache.
pub(super) struct FreeBlocks {
    pub(super) list: *mut Free,
    pub(super) listed: usize,
    pub(super) fresh: *mut u8,
}

pub(super) struct Slabs {
    /// Slabs with some blocks free, and some not.
    partial: Vec<*mut Slab>,
    /// Empty slabs.
    spare: Vec<*mut Slab>,
    /// Slabs that count as unmapped, but must stay readable. They take no memory.
    discarded: BTreeSet<*mut u8>,
    mapped: usize,
    /// Slabs that were unmapped, and have not been needed again.
    unmapped: usize,
    /// Slabs that were unmapped and then needed again. That many more spares are kept.
    remapped: usize,
}

// SAFETY: I6. Slabs belong to no thread.
unsafe impl Send for Slabs {}

const fn capacity<C: Class>() -> usize {
    C::SLAB / C::BLOCK - 1
}

fn slab_of<C: Class>(block: *mut u8) -> *mut Slab {
    block.map_addr(|address| address & !(C::SLAB - 1)).cast()
}

impl Slabs {
    pub(super) const fn new() -> Self {
        Self {
            partial: Vec::new(),
            spare: Vec::new(),
            discarded: BTreeSet::new(),
            mapped: 0,
            unmapped: 0,
            remapped: 0,
        }
    }

    /// Takes every free block of one slab, so that threads seldom share a slab.
    pub(super) fn take<C: Class>(&mut self) -> FreeBlocks {
        let (slab, list, listed, fresh) = if let Some(index) = self.partial.len().checked_sub(1) {
            let slab = self.remove_partial(index);
            // SAFETY: I6. A slab in `partial` is mapped, and `&mut self` shows that the lock is
            // held.
            unsafe { (slab, (*slab).list, (*slab).listed, (*slab).fresh as usize) }
        } else {
            (self.spare.pop().unwrap_or_else(|| self.map::<C>()), null_mut(), 0, capacity::<C>())
        };
        // SAFETY: I6. The slab is mapped, and its first block is never given out.
        unsafe { slab.write(Slab { list: null_mut(), index: 0, listed: 0, fresh: 0 }) };
        let fresh = slab.cast::<u8>().wrapping_add(C::SLAB - fresh * C::BLOCK);
        FreeBlocks { list, listed: listed as usize, fresh }
    }

    /// Returns each block of a list to its slab.
    pub(super) unsafe fn give_list<C: Class>(&mut self, mut list: *mut Free) {
        while !list.is_null() {
            let slab = slab_of::<C>(list.cast());
            // SAFETY: I6. The caller gives the blocks up, and they have kept their slabs mapped.
            unsafe {
                // Neighbours in the list are mostly of one slab, and move as one piece.
                let (mut last, mut length) = (list, 1);
                while slab_of::<C>((*last).next.cast()) == slab {
                    last = (*last).next;
                    length += 1;
                }
                let rest = std::mem::replace(&mut (*last).next, (*slab).list);
                (*slab).list = list;
                (*slab).listed += length;
                self.update_lists::<C>(slab, length as usize);
                list = rest;
            }
        }
    }

    /// Returns what is left of a [`FreeBlocks`]'s untouched end.
    pub(super) unsafe fn give_fresh<C: Class>(&mut self, fresh: *mut u8) {
        let blocks = fresh.addr().wrapping_neg() % C::SLAB / C::BLOCK;
        if blocks > 0 {
            let slab = slab_of::<C>(fresh);
            // SAFETY: I6. The caller gives the blocks up, and they have kept their slab mapped.
            unsafe {
                (*slab).fresh = blocks as u32;
                self.update_lists::<C>(slab, blocks);
            }
        }
    }

    /// Moves a slab that has just gained free blocks to `partial`, or to `spare` if it is empty.
    unsafe fn update_lists<C: Class>(&mut self, slab: *mut Slab, gained: usize) {
        // SAFETY: I6. The caller's slab is mapped until `trim`, and is not read after that.
        unsafe {
            if (*slab).free() == gained {
                (*slab).index = self.partial.len() as u32;
                self.partial.push(slab);
            }
            if (*slab).free() == capacity::<C>() {
                self.remove_partial((*slab).index as usize);
                self.spare.push(slab);
                self.trim::<C>();
            }
        }
    }

    fn remove_partial(&mut self, index: usize) -> *mut Slab {
        let slab = self.partial.swap_remove(index);
        if let Some(&moved) = self.partial.get(index) {
            // SAFETY: I6. A slab in `partial` is mapped, and `&mut self` shows that the lock is
            // held.
            unsafe { (*moved).index = index as u32 };
        }
        slab
    }

    /// A large heap grows by a huge page at a time, since faults would cost more than the work.
    fn map<C: Class>(&mut self) -> *mut Slab {
        let large = self.mapped * C::SLAB >= LARGE_HEAP;
        let wanted = if large { HUGE_PAGE } else { C::SLAB };
        let (start, size) =
            self.reuse::<C>(wanted).unwrap_or_else(|| (platform::map(wanted), wanted));
        if size == HUGE_PAGE {
            platform::prefer_huge_pages(start, size);
        }
        let slabs = size / C::SLAB;
        let again = slabs.min(self.unmapped);
        self.unmapped -= again;
        self.remapped += again;
        self.mapped += slabs;
        self.spare.extend((1..slabs).rev().map(|index| start.wrapping_add(index * C::SLAB).cast()));
        start.cast()
    }

    /// Takes discarded slabs: `wanted` bytes if the lowest begin an aligned run so long, else one.
    fn reuse<C: Class>(&mut self, wanted: usize) -> Option<(*mut u8, usize)> {
        let start = self.discarded.pop_first()?;
        let rest = wanted / C::SLAB - 1;
        let followers = self.discarded.range(..start.wrapping_add(wanted)).count();
        if rest == 0 || !start.addr().is_multiple_of(wanted) || followers < rest {
            return Some((start, C::SLAB));
        }
        (0..rest).for_each(|_| _ = self.discarded.pop_first());
        // SAFETY: I6. Every slab of the run was discarded already. Doing it again in one piece lets
        // the kernel drop their page table, which would rule out a huge page.
        unsafe { platform::discard(start, wanted) };
        Some((start, wanted))
    }

    fn trim<C: Class>(&mut self) {
        let limit = (SPARE_FLOOR / C::SLAB + self.remapped).min(SPARE_CEILING / C::SLAB);
        for slab in self.spare.drain(limit.min(self.spare.len())..) {
            if C::STAYS_MAPPED {
                // SAFETY: I6. All its blocks are in it.
                unsafe { platform::discard(slab.cast(), C::SLAB) };
                self.discarded.insert(slab.cast());
            } else {
                // SAFETY: I6. All its blocks are in it.
                unsafe { platform::unmap(slab.cast(), C::SLAB) };
            }
            self.mapped -= 1;
            self.unmapped += 1;
        }
    }

    /// Drops the spares that were kept for a recurring spike, which may have been this thread's.
    pub(super) fn forget_spikes<C: Class>(&mut self) {
        self.remapped = 0;
        self.trim::<C>();
        self.unmapped = 0;
    }

    pub(super) fn statistics<C: Class>(&self) -> MemoryStatistics {
        // SAFETY: I6. A slab in `partial` is mapped, and `&self` shows that the lock is held.
        let free: usize = self.partial.iter().map(|&slab| unsafe { (*slab).free() }).sum();
        MemoryStatistics {
            mapped: self.mapped * C::SLAB,
            taken: ((self.mapped - self.spare.len()) * capacity::<C>() - free) * C::BLOCK,
        }
    }
}

#[cfg(all(test, not(arcspec_loom)))]
mod tests;
