//! Where the built-in runtime puts its page edges.

use super::Page;
use super::cuts::{Cut, Tick};
use super::pager::Pager;
use crate::lang::{Plan, Program};
use crate::report::grouped;
use crate::run::Checker;
use crate::trace::{Event, Observer, Step};
use arcspec_runtime::raw::{self, PageStatistics};
use std::collections::BTreeMap;
use std::ops::Range;

/// The pages of the thread that was running at each tick, as yet without their slots.
pub(super) type Measured = BTreeMap<Tick, Vec<Page>>;

/// Of many pages, this many of the newest are drawn one by one, and so is the oldest.
const NEWEST: usize = 3;

/// Runs `program` on the built-in runtime, and measures it at the ticks that the cuts name.
pub(super) fn measure(program: &Program, strict: bool, cuts: &[Cut]) -> Measured {
    let program = program.clone();
    let ticks = cuts.iter().flat_map(|cut| &cut.threads);
    let measured = ticks.map(|&(_, tick)| (tick, Vec::new())).collect();
    // A new thread has no page left over from an earlier run.
    let run = std::thread::spawn(move || {
        let gauge = Gauge { tick: 0, measured };
        let outcome = Checker::new(&Pager).execute(&Plan::new(&program), strict, gauge);
        outcome.observer.measured
    });
    run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

struct Gauge {
    tick: Tick,
    measured: Measured,
}

impl Observer for Gauge {
    fn event(&mut self, _: Event) -> bool {
        true
    }

    fn step(&mut self, _: Option<Step>) {
        self.step_done();
    }

    fn visit_done(&mut self) {
        self.step_done();
    }

    fn step_done(&mut self) {
        self.tick += 1;
        if let Some(pages) = self.measured.get_mut(&self.tick) {
            *pages = group(&raw::pool_statistics().pages);
        }
    }
}

fn group(pages: &[PageStatistics]) -> Vec<Page> {
    let page = |numbers: Range<usize>| Page {
        used: pages[numbers.clone()].iter().map(|page| page.slots_in_use).sum(),
        hot: pages[numbers.clone()].iter().any(|page| page.hot),
        slots: Vec::new(),
        numbers,
    };
    let newest = pages.len().saturating_sub(NEWEST);
    let mut edges = vec![0, newest.min(1)];
    edges.extend(newest..=pages.len());
    edges.dedup();
    edges.windows(2).map(|edge| page(edge[0]..edge[1])).collect()
}

impl Page {
    /// How many slots it has.
    pub fn capacity(&self) -> usize {
        self.numbers.len() * raw::SLOTS_PER_PAGE
    }

    /// `page 1`, or `pages 2–137`.
    pub fn name(&self) -> String {
        match self.numbers.len() {
            1 => format!("page {}", self.numbers.end),
            _ => format!("pages {}–{}", self.numbers.start + 1, self.numbers.end),
        }
    }

    /// `3/505 hot`, and the like.
    pub fn usage(&self) -> String {
        let hot = if self.hot { " hot" } else { "" };
        match self.used == self.capacity() {
            true => format!("full{hot}"),
            false => {
                let [used, capacity] = [self.used, self.capacity()].map(grouped);
                format!("{used}/{capacity}{hot}")
            }
        }
    }
}
