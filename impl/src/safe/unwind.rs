//! Carries a panic from a value's `Drop` round the runtime's C frames.
//!
//! The dealloc callback catches it, so the release or pop runs to its end. The Rust call that
//! started the release or pop then resumes it.

use super::counters;
use crate::platform::in_thread_local_destructor;
use crate::thread::PerThread;
use std::any::Any;
use std::cell::RefCell;
use std::mem::{ManuallyDrop, forget};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

type Panic = Box<dyn Any + Send>;

// It has no destructor, since values are still dropped after those have run.
thread_local! {
    /// Oldest first.
    static CAUGHT: ManuallyDrop<RefCell<Vec<Panic>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// Runs `body`, and keeps its panic for the innermost [`PanicMark`].
#[inline(always)]
pub(crate) fn catch(body: impl FnOnce()) {
    #[cold]
    #[inline(never)]
    fn keep(panic: Panic) {
        counters().clean_up_at_exit();
        CAUGHT.with(|caught| caught.borrow_mut().push(panic));
        counters().caught.update(|count| count + 1);
    }
    let dropping = &counters().dropping;
    let outer = dropping.replace(dropping.get() + 1);
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(keep);
    dropping.set(outer);
}

/// Tells the panics of one release or pop from those that a pop around it has already caught.
#[derive(Clone, Copy)]
pub(crate) struct PanicMark(usize);

impl PanicMark {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(counters().caught.get())
    }

    /// Resumes the first panic since the mark, unless that would abort the process: while the
    /// thread is unwinding already, or from the destructor of a `thread_local!`. The panic hook has
    /// reported each one that is not resumed.
    #[inline(always)]
    pub(crate) fn resume(self) {
        if counters().caught.get() != self.0 {
            self.resume_first();
        }
    }

    #[cold]
    #[inline(never)]
    fn resume_first(self) {
        let mut panics = self.take().into_iter();
        // Inside another value's `Drop` it is caught again, so a chain searches the stack once.
        let leaves_destructor = || counters().dropping.get() == 0 && in_thread_local_destructor();
        let would_abort = std::thread::panicking() || leaves_destructor();
        let first = if would_abort { None } else { panics.next() };
        panics.for_each(discard);
        if let Some(first) = first {
            resume_unwind(first);
        }
    }

    fn take(self) -> Vec<Panic> {
        counters().caught.set(self.0);
        CAUGHT.with(|caught| match self.0 {
            0 => caught.take(),
            older => caught.borrow_mut().split_off(older),
        })
    }
}

/// A payload's own `Drop` may panic too.
fn discard(panic: Panic) {
    catch_unwind(AssertUnwindSafe(|| drop(panic))).unwrap_or_else(forget);
}

/// At thread exit there is no caller left to reach.
pub(super) fn discard_all() {
    PanicMark(0).take().into_iter().for_each(discard);
}
