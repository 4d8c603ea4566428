//! Leaks: heap growth across repeats of a balanced program.
//!
//! The heap is measured in bytes, never in time, so load cannot raise an alarm. Each window of
//! repeats is twice as long as the last. A cache fills and then a window is flat, which passes;
//! only growth in every window, up to a total that no cache reaches, is a leak. A port that searches
//! what it has leaked would take hours to get there, so that counts as a leak sooner.

use super::execute::Options;
use super::{Checker, Evidence, verdict};
use crate::lang::{Plan, Program, Statement, Var};
use crate::port::Port;
use crate::trace::{Check, Failure, Position, Rule, Symptom};
use nix::time::ClockId;
use std::time::Duration;

/// Less growth than this, in bytes for each repeat, cannot be a lost pointer or allocation.
const FLAT: u64 = 4;

/// A port is choking on its heap once a window takes this much processor time, and each repeat so
/// many times as long as in the first window.
const CHOKED: (Duration, u32) = (Duration::from_secs(3), 32);

impl Evidence {
    /// The growth, in bytes, that makes a leak.
    fn leak(self) -> u64 {
        match self {
            Self::Quick => 96 << 10,
            Self::Full => 32 << 20,
        }
    }

    /// Growth that is a leak at once, since waiting for more windows would fill the machine.
    fn runaway(self) -> u64 {
        match self {
            Self::Quick => 16 << 20,
            Self::Full => 256 << 20,
        }
    }
}

/// The bytes that malloc has handed out and not had back.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn heap_in_use() -> u64 {
    // glibc counts its per-thread cache as in use. Left alone, that fills slowly enough to look like
    // a leak for a long time, so it is filled to the brim: seven chunks each of 64 sizes.
    for size in (24..=1032).step_by(16) {
        std::hint::black_box([(); 7].map(|()| Vec::<u8>::with_capacity(size)));
    }
    // SAFETY: `mallinfo2` has no precondition.
    let heap = unsafe { libc::mallinfo2() };
    (heap.uordblks + heap.hblkhd) as u64
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn heap_in_use() -> u64 {
    0
}

/// Whether soaks work here. They need glibc's own malloc, which memory checkers replace.
pub fn heap_is_measurable() -> bool {
    let before = heap_in_use();
    let block = std::hint::black_box(Vec::<u8>::with_capacity(1 << 16));
    heap_in_use() >= before + block.capacity() as u64
}

fn processor_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}

/// Fills a cache of freed objects in a few repeats, which a soak that frees few would take long to do.
fn churn() -> Program {
    vec![Statement::repeat(1 << 8, vec![Statement::plain_object(Var::plain(0))])].into()
}

impl<P: Port + Sync> Checker<'_, P> {
    pub(super) fn soak(&self, plan: &Plan, repeats: u32) -> Result<(), Failure> {
        let measure = || heap_in_use() + self.port.memory_outside_malloc() as u64;
        let run = |plan: &Plan, times: u64| {
            let (options, mut first) = (Options { strict: false, probe: false }, 0);
            for done in 1..=times {
                self.progress().begin_run();
                verdict(self.judge(plan, options, None), |_| true)?;
                if done == 1 {
                    first = measure();
                } else if done.is_power_of_two()
                    && let growth = measure().saturating_sub(first)
                    && growth >= self.evidence.runaway()
                {
                    return Err(leak(growth / (done - 1), growth));
                }
            }
            Ok(measure())
        };
        let mut window = u64::from(repeats.max(1));
        let began = processor_time();
        let mut start = run(plan, window)?;
        let first_repeat = (processor_time() - began).div_f64(window as f64);
        let (mut heap, mut windows) = (start, 0);
        self.progress().exercise(Rule::SafetyLeak, 1);
        loop {
            let began = processor_time();
            let growth = run(plan, window)?.saturating_sub(heap);
            let is_choked = (processor_time() - began)
                > CHOKED.0.max((first_repeat * CHOKED.1).mul_f64(window as f64));
            if growth < FLAT * window {
                return Ok(());
            }
            if windows == 2 && !self.caches_are_full.replace(true) {
                run(&Plan::new(&churn()), 1 << 8)?;
                start = run(plan, 1)?;
                (heap, windows) = (start, 0);
                continue;
            }
            heap += growth;
            windows += 1;
            if (heap - start >= self.evidence.leak() || is_choked) && windows >= 3 {
                return Err(leak((growth + window / 2) / window, heap - start));
            }
            window *= 2;
        }
    }
}

fn leak(each: u64, all: u64) -> Failure {
    Failure::new(
        (Rule::SafetyLeak, Symptom::Leak, Check::Flat),
        "the heap stops growing",
        format!("it grows by about {each} bytes for each repeat, {} KiB in all", all >> 10),
        Position::default(),
    )
}
