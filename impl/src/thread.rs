//! Everything that one thread owns, and its start and exit.

use crate::bias::Bias;
use crate::heap::{Cache, Cells, Pages};
use crate::platform;
use crate::pool::Pools;
use std::cell::Cell;

/// All zeros is a thread that has not used the runtime, and every fast path fails for it (I3).
#[repr(C)]
pub(crate) struct Thread {
    pub(crate) bias: Bias,
    pub(crate) pools: Pools,
    pub(crate) cells: Cache<Cells>,
    pub(crate) pages: Cache<Pages>,
    #[cfg(not(arcspec_loom))]
    pub(crate) safe: crate::safe::Counters,
    started: Cell<bool>,
}

impl Thread {
    #[inline(always)]
    pub(crate) fn current() -> &'static Self {
        platform::current_thread()
    }

    /// Each slow path calls this before it leaves the thread anything to clean up.
    #[inline]
    pub(crate) fn start(&self) {
        if !self.started.replace(true) {
            platform::watch_thread_exit(self);
            self.pools.start();
        }
    }

    /// Drains the pools and gives up all memory. A later destructor may start the thread again.
    pub(crate) fn exit(&self) {
        self.pools.exit();
        self.bias.exit();
        self.cells.exit();
        self.pages.exit();
        self.started.set(false);
        #[cfg(not(arcspec_loom))]
        crate::safe::exit_thread();
    }
}
