//! The state that each thread owns, and its clean-up when the thread exits.
//!
//! Each module above keeps its state in a [`Part`] of one thread-local block, so that a fast path
//! which uses several of them finds them all with one look-up.

use crate::platform::{self, THREAD_BLOCK_WORDS};
use std::cell::Cell;
use std::ffi::c_void;

/// The parts of a thread's block, in the order of their clean-up.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    /// First, because draining runs deallocs, and they use all the others.
    Pools,
    Ownership,
    Objects,
    Cells,
    Pages,
    #[cfg_attr(arcspec_loom, expect(dead_code, reason = "loom builds no safe API"))]
    SafeApi,
}

/// The room for each part, in words.
const WORDS: [usize; 6] = [9, 4, 4, 4, 4, 4];

/// The clean-up that each part has asked for. These follow the parts in the block.
type CleanUps = [Cell<Option<fn()>>; WORDS.len()];

/// The words that the first `parts` parts take.
const fn words_before(parts: usize) -> usize {
    if parts == 0 { 0 } else { words_before(parts - 1) + WORDS[parts - 1] }
}

/// State of which each thread has its own.
///
/// # Safety
///
/// All zeros is a valid value, the type is not `Sync`, and no other type has the same part.
pub(crate) unsafe trait PerThread: Sized + 'static {
    const PART: Part;

    /// Gives up all that it holds. A later destructor of the thread may use it again.
    fn clean_up(&self);

    /// The calling thread's.
    #[inline(always)]
    fn current() -> &'static Self {
        let offset = const {
            assert!(size_of::<Self>() <= WORDS[Self::PART as usize] * size_of::<usize>());
            assert!(align_of::<Self>() <= align_of::<usize>() && !std::mem::needs_drop::<Self>());
            words_before(Self::PART as usize)
        };
        // SAFETY: I3. The part began as zeros, fits this type, and is used as no other.
        unsafe { &*platform::thread_block().add(offset).cast() }
    }

    /// Has [`clean_up`](Self::clean_up) called at thread exit, and returns whether that is new.
    /// Each slow path calls this before it leaves anything to clean up.
    #[inline]
    fn clean_up_at_exit(&self) -> bool {
        let clean_up = &clean_ups()[Self::PART as usize];
        let is_new = clean_up.get().is_none();
        if is_new {
            clean_up.set(Some(|| Self::current().clean_up()));
            platform::call_at_thread_exit(on_exit);
        }
        is_new
    }
}

#[inline]
fn clean_ups() -> &'static CleanUps {
    const OFFSET: usize = words_before(WORDS.len());
    const { assert!(OFFSET + WORDS.len() == THREAD_BLOCK_WORDS) };
    // SAFETY: I3. These last words of the block began as zeros, which is `None` in each.
    unsafe { &*platform::thread_block().add(OFFSET).cast() }
}

extern "C" fn on_exit(_: *mut c_void) {
    exit();
}

/// Drains the calling thread's pools, and gives up its number and memory. A part that is used
/// after its clean-up asks for another, which the C library's next round of destructors runs.
pub(crate) fn exit() {
    for clean_up in clean_ups() {
        if let Some(run) = clean_up.get() {
            run();
            clean_up.set(None);
        }
    }
}
