//! Looking at the calling thread's pools without changing them.

use super::page::{Page, SLOTS_PER_PAGE};
use super::token::Marker;
use super::{FAST, Pools};
use crate::platform::thread_id;
use crate::thread::PerThread;
use std::fmt;
use std::io::Write;

/// One page of a thread's pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageStatistics {
    /// Where the page begins.
    pub address: usize,
    /// Its slots that hold an entry or a boundary.
    pub slots_in_use: usize,
    /// Whether the next entry goes here, room permitting.
    pub hot: bool,
}

/// The state of a thread's pools.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolStatistics {
    /// Its pages, oldest first. An empty page that is kept for reuse comes last.
    pub pages: Vec<PageStatistics>,
    /// The slots that hold an entry or a boundary.
    pub slots_in_use: usize,
    /// Whether it has one unused pool, and no page for it.
    pub placeholder: bool,
    /// Whether a returned object is waiting for its claim. That takes no slot.
    pub pending_return: bool,
}

impl Pools {
    /// Oldest first.
    fn pages(&self) -> impl Iterator<Item = Page> {
        let cold = self.hot().and_then(|hot| hot.and_parents().last());
        std::iter::successors(cold, |page| page.child())
    }
}

/// Measures the calling thread's pools, in time proportional to its pages.
pub fn pool_statistics() -> PoolStatistics {
    let pools = Pools::current();
    let measure = |page: Page| PageStatistics {
        address: page.address(),
        slots_in_use: pools.used_in(page),
        hot: pools.hot() == Some(page),
    };
    PoolStatistics {
        pages: pools.pages().map(measure).collect(),
        slots_in_use: pools.slots_in_use(),
        placeholder: pools.placeholder.get() != Marker::NONE,
        pending_return: pools.hand_off.get() > FAST,
    }
}

impl fmt::Display for Pools {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "AUTORELEASE POOLS for thread {:#x}", thread_id())?;
        writeln!(out, "{} slots in use", self.slots_in_use())?;
        if self.placeholder.get() != Marker::NONE {
            writeln!(out, "POOL {:#x} (placeholder)", self.placeholder.get().0)?;
        }
        for page in self.pages() {
            let used = self.used_in(page);
            let mark = |applies, text| if applies { text } else { "" };
            let full = mark(used == SLOTS_PER_PAGE, " (full)");
            let hot = mark(self.hot() == Some(page), " (hot)");
            let cold = mark(page.parent().is_none(), " (cold)");
            writeln!(out, "[{:#x}] PAGE{full}{hot}{cold}", page.address())?;
            for slot in (0..used).map(|index| page.first_slot().wrapping_add(index)) {
                // SAFETY: I4. The index is below the number of slots that this live page uses.
                let contents = unsafe { slot.read() };
                let kind = if Marker(contents).is_boundary() { "POOL" } else { "  object" };
                writeln!(out, "[{slot:p}]   {kind} {contents:#x}")?;
            }
        }
        match self.hand_off.get() & !FAST {
            0 => Ok(()),
            object => writeln!(out, "object {object:#x} is returned and not yet claimed"),
        }
    }
}

/// The calling thread's pages, boundaries and entries as text, oldest first.
pub fn describe_pools() -> String {
    Pools::current().to_string()
}

/// `_objc_autoreleasePoolPrint`: writes [`describe_pools`] to standard error.
pub fn print_pools() {
    let _ = std::io::stderr().write_all(describe_pools().as_bytes());
}
