//! Tokens, and the reasons for refusing one.

use super::page::{HEADER_SIZE, MAX_PAGES};
use crate::id::Token;
use crate::platform::PAGE_SIZE;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const DEPTH_SHIFT: u32 = PAGE_SIZE.ilog2();
const THREAD_SHIFT: u32 = DEPTH_SHIFT + MAX_PAGES.ilog2();
const GENERATION_SHIFT: u32 = 46;

const THREADS: usize = 1 << (GENERATION_SHIFT - THREAD_SHIFT);

const BOUNDARY: usize = 1;
const DRAINING: usize = 2;
const OFFSET: usize = PAGE_SIZE - size_of::<usize>();
const DEPTH: usize = (MAX_PAGES - 1) << DEPTH_SHIFT;
const THREAD: usize = (THREADS - 1) << THREAD_SHIFT;

/// A pool's token, which is also the boundary marker in its slot.
///
/// | Bits | Hold |
/// |---|---|
/// | 0 | 1, which no entry has, since tagged pointers never enter a pool |
/// | 1 | in the slot alone, whether the pool is being drained |
/// | 3 to 11 | the slot within its page |
/// | 12 to 33 | the page's depth |
/// | 34 to 45 | the thread's number |
/// | 46 to 63 | the generation, which each push advances |
///
/// It holds no address, so checking a stale one reads no freed memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Marker(pub(super) usize);

impl Marker {
    pub(super) const NONE: Self = Self(0);

    /// What the markers of a new thread are made from.
    pub(super) fn for_new_thread() -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        // Numbers that wrap carry into the generation, which keeps such threads apart as well.
        Self(STARTED.fetch_add(1, Relaxed).wrapping_add(1) << THREAD_SHIFT | BOUNDARY)
    }

    #[inline(always)]
    pub(super) fn from_token(token: Token) -> Self {
        Self(token.addr())
    }

    #[inline(always)]
    pub(super) fn token(self) -> Token {
        std::ptr::without_provenance_mut(self.0)
    }

    #[inline(always)]
    pub(super) fn next_generation(self) -> Self {
        Self(self.0.wrapping_add(1 << GENERATION_SHIFT))
    }

    pub(super) fn with_depth(self, depth: usize) -> Self {
        Self(self.0 & !DEPTH | depth << DEPTH_SHIFT)
    }

    /// Fills in the slot, which must not be set yet.
    #[inline(always)]
    pub(super) fn at_offset(self, offset: usize) -> Self {
        Self(self.0 | offset)
    }

    #[inline(always)]
    pub(super) fn draining(self) -> Self {
        Self(self.0 | DRAINING)
    }

    #[inline(always)]
    pub(super) fn is_boundary(self) -> bool {
        self.0 & BOUNDARY != 0
    }

    /// Whether it is a boundary that is not being drained.
    #[inline(always)]
    pub(super) fn is_open_boundary(self) -> bool {
        self.0.wrapping_sub(BOUNDARY) & (BOUNDARY | DRAINING) == 0
    }

    /// Whether a push could have returned it.
    pub(super) fn is_token(self) -> bool {
        self.0 % size_of::<usize>() == BOUNDARY && self.offset() >= HEADER_SIZE
    }

    /// The slot's distance in bytes from the start of its page.
    #[inline(always)]
    pub(super) fn offset(self) -> usize {
        self.0 & OFFSET
    }

    #[inline(always)]
    pub(super) fn depth(self) -> usize {
        (self.0 & DEPTH) >> DEPTH_SHIFT
    }

    /// Orders the slots of one thread, oldest first. It is zero only for [`Marker::NONE`].
    #[inline(always)]
    pub(super) fn position(self) -> usize {
        self.0 & (DEPTH | OFFSET)
    }

    pub(super) fn same_thread(self, other: Self) -> bool {
        (self.0 ^ other.0) & THREAD == 0
    }
}

/// Why a pop was refused. Nothing has been released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BadPop {
    /// The token is null.
    Null,
    /// No push returns such a value.
    NotAToken,
    /// Another thread pushed the pool.
    OtherThread,
    /// The pool, or one around it, has been popped.
    AlreadyPopped,
    /// The pool has been popped, and its page freed.
    PageGone,
    /// The pool has been popped, and its slot holds something newer.
    SlotReused,
    /// A dealloc popped the pool that is being drained, or one around it.
    Draining,
    /// A run loop's pool was to be popped, but the thread is in no run loop.
    NoRunLoop,
}

impl fmt::Display for BadPop {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Null => "the token is null",
            Self::NotAToken => "the token did not come from a push",
            Self::OtherThread => "the pool belongs to another thread",
            Self::AlreadyPopped => "the pool was popped already",
            Self::PageGone => "the pool was popped already, and its page is gone",
            Self::SlotReused => "the pool was popped already, and its slot has been reused",
            Self::Draining => "the pool, or one inside it, is being drained",
            Self::NoRunLoop => "no run loop is running on this thread",
        })
    }
}

impl std::error::Error for BadPop {}

#[cfg(all(test, not(arcspec_loom)))]
mod tests {
    use super::*;

    #[test]
    fn each_field_has_its_documented_bits() {
        let full = Marker(usize::MAX);
        assert_eq!((full.offset(), full.depth()), (0xFF8, (1 << 22) - 1));
        assert_eq!((MAX_PAGES, full.position()), (1 << 22, 0x3_FFFF_FFF8));
        assert_eq!(full.with_depth(5).0, 0xFFFF_FFFC_0000_5FFF);
        assert_eq!(full.next_generation().0, (1 << 46) - 1);
        for bit in 0..64 {
            let differs = !full.same_thread(Marker(full.0 ^ 1 << bit));
            assert_eq!(differs, (34..46).contains(&bit), "bit {bit}");
        }
    }

    #[test]
    fn a_token_has_only_the_boundary_flag_and_a_slot_past_the_header() {
        let tokens = Vec::from_iter((0..80).filter(|&bits| Marker(bits).is_token()));
        assert_eq!(tokens, [57, 65, 73]);
    }
}
