//! What a run loop's two pool observers do.

use super::{BadPop, Pools};
use crate::id::Token;
use std::cell::Cell;
use std::mem::ManuallyDrop;

/// The pool of each run loop that is running on a thread, outermost first.
#[expect(clippy::box_collection, reason = "all zeros must be a valid value")]
pub(super) struct RunLoops(ManuallyDrop<Cell<Option<Box<Vec<Token>>>>>);

impl RunLoops {
    fn with<R>(&self, change: impl FnOnce(&mut Vec<Token>) -> R) -> R {
        let mut pools = self.0.take().unwrap_or_default();
        let result = change(&mut pools);
        self.0.set(Some(pools));
        result
    }

    pub(super) fn clear(&self) {
        self.0.take();
    }
}

impl Pools {
    pub(crate) fn enter_run_loop(&self) {
        let token = self.push();
        self.run_loops.with(|pools| pools.push(token));
    }

    pub(crate) fn leave_run_loop(&self) -> Result<Token, BadPop> {
        self.start();
        self.run_loops.with(Vec::pop).ok_or(BadPop::NoRunLoop)
    }
}
