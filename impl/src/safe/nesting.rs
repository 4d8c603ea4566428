//! How a thread's scopes and run loops nest, which is what upholds S3.
//!
//! A scope is the closure of a [`Pool`](super::Pool), and ends in order because it is a call. A
//! run loop's pool belongs to a value, which may be leaked or dropped out of order.

use super::counters;
use crate::raw;
use crate::thread::PerThread;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

#[derive(Clone, Copy)]
struct Loop {
    name: u64,
    depth: usize,
}

// Neither has a destructor, since pools are still used after those have run.
thread_local! {
    /// One for each unmatched `raw::run_loop_entry` of this module, outermost first.
    static LOOPS: ManuallyDrop<RefCell<Vec<Loop>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    static LAST_NAME: Cell<u64> = const { Cell::new(0) };
}

/// The depth of an open scope or loop, counting from 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Level(usize);

impl Level {
    #[inline(always)]
    pub(super) fn enter() -> Self {
        let depth = counters().depth.get() + 1;
        counters().depth.set(depth);
        Self(depth)
    }

    #[inline(always)]
    pub(super) fn is_innermost(self) -> bool {
        counters().depth.get() == self.0
    }

    /// Ends this level, and any loops that were left open in it. No scope inside it may be open.
    #[inline(always)]
    pub(crate) unsafe fn leave(self) {
        if !self.is_innermost() {
            // SAFETY: S3. The caller has no scope open inside this level, so only loops are left.
            unsafe { self.end_loops() };
        }
        counters().depth.set(self.0 - 1);
    }

    /// Pops the pool of each loop at this level or deeper. No scope inside it may be open.
    #[cold]
    #[inline(never)]
    pub(crate) unsafe fn end_loops(self) {
        let inside = |open: &mut Loop| open.depth >= self.0;
        while let Some(ended) = LOOPS.with(|loops| loops.borrow_mut().pop_if(inside)) {
            // With a depth but no record it counts as a scope, so no `Drop` can pop round it.
            counters().depth.set(ended.depth);
            // SAFETY: S3. The pop is refused if one around it has taken the pool already.
            let _ = unsafe { raw::run_loop_exit() };
        }
        counters().depth.set(self.0);
    }
}

/// A name that no other loop of this thread has had.
pub(crate) fn new_loop_name() -> u64 {
    LAST_NAME.set(LAST_NAME.get() + 1);
    LAST_NAME.get()
}

/// Pushes a loop's pool.
pub(crate) fn enter_loop(name: u64) {
    counters().clean_up_at_exit();
    raw::run_loop_entry();
    let Level(depth) = Level::enter();
    LOOPS.with(|loops| loops.borrow_mut().push(Loop { name, depth }));
}

/// The level of a loop that has not ended, and whether a scope is open inside it.
pub(crate) fn find_loop(name: u64) -> Option<(Level, bool)> {
    LOOPS.with(|loops| {
        let loops = loops.borrow();
        let mut innermost_first = loops.iter().rev().enumerate();
        let (loops_inside, found) = innermost_first.find(|(_, open)| open.name == name)?;
        Some((Level(found.depth), counters().depth.get() > found.depth + loops_inside))
    })
}

/// Thread exit has drained their pools.
pub(super) fn forget_loops() {
    LOOPS.with(|loops| loops.take());
    counters().depth.set(0);
}
