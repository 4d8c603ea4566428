//! The two pool observers, in a form that any event loop can call.

use crate::safe::nesting;
use crate::safe::unwind::PanicMark;
use std::fmt;
use std::marker::PhantomData;

/// The pool of one run of an event loop.
///
/// Call [`enter`](Self::enter) before anything else when the loop starts, and
/// [`before_waiting`](Self::before_waiting) after everything else each time that it is about to
/// sleep. Drop it when the loop ends. Callbacks reach it with [`Pool::current`](crate::Pool::current).
///
/// ```
/// use arcspec_runtime::Strong;
/// use arcspec_runtime::run_loop::RunLoopPool;
///
/// let mut pool = RunLoopPool::enter();
/// for event in ["down", "up"] {
///     let event = Strong::new(event);
///     let weak = Strong::downgrade(&event);
///     Strong::autorelease(event);
///     pool.before_waiting()?;
///     assert!(weak.load().is_none());
/// }
/// # Ok::<(), arcspec_runtime::run_loop::OutOfTurn>(())
/// ```
///
/// No order of calls is unsafe. One that is leaked, or dropped while it is
/// [in use](OutOfTurn::InUse), is drained with the pool around it or at thread exit.
#[derive(Debug)]
#[must_use = "dropping it pops the pool"]
pub struct RunLoopPool {
    name: u64,
    thread: PhantomData<*const ()>,
}

impl RunLoopPool {
    /// The loop starts: pushes its pool.
    pub fn enter() -> Self {
        let name = nesting::new_loop_name();
        nesting::enter_loop(name);
        Self { name, thread: PhantomData }
    }

    /// The loop is about to wait: pops its pool, ending any loops inside it, and pushes another.
    ///
    /// # Panics
    ///
    /// With the first panic of a value's `Drop`, once the new pool is in place.
    pub fn before_waiting(&mut self) -> Result<(), OutOfTurn> {
        let mark = self.pop()?;
        nesting::enter_loop(self.name);
        mark.resume();
        Ok(())
    }

    /// The loop ends: pops its pool. Dropping it does the same, but cannot report a refusal.
    pub fn exit(self) -> Result<(), OutOfTurn> {
        self.pop().map(PanicMark::resume)
    }

    fn pop(&self) -> Result<PanicMark, OutOfTurn> {
        let (level, in_use) = nesting::find_loop(self.name).ok_or(OutOfTurn::Ended)?;
        if in_use {
            return Err(OutOfTurn::InUse);
        }
        let mark = PanicMark::new();
        // SAFETY: S3. No scope is open inside the loop.
        unsafe {
            level.end_loops();
            level.leave();
        }
        Ok(mark)
    }
}

impl Drop for RunLoopPool {
    fn drop(&mut self) {
        let _ = self.pop().map(PanicMark::resume);
    }
}

/// Why a [`RunLoopPool`] was not popped. Nothing has been released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutOfTurn {
    /// A [`Pool`](crate::Pool) inside it is still lent out, or a pool inside it is draining.
    InUse,
    /// It ended with the closure or the loop in which it was entered.
    Ended,
}

impl fmt::Display for OutOfTurn {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::InUse => "the run loop's pool, or one inside it, is still in use",
            Self::Ended => "the run loop's pool ended with the pool around it",
        })
    }
}

impl std::error::Error for OutOfTurn {}
