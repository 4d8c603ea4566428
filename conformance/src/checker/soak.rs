//! Leaks: heap growth across repeats of a balanced program.
//!
//! The heap is measured in bytes, never in time, so load cannot raise an alarm. Each window of
//! repeats is twice as long as the last. A cache fills and then a window is flat, which passes;
//! only growth in every window, up to a total that no cache reaches, is a leak.

use super::{Checker, Patience, watch};
use crate::execute::Options;
use crate::failure::{Failure, Position, Symptom};
use crate::port::Port;
use crate::program::Plan;
use crate::rule::Rule;

/// Less growth than this, in bytes for each repeat, cannot be a lost pointer or allocation.
const FLAT: u64 = 4;

impl Patience {
    /// The growth, in bytes, that makes a leak.
    fn leak(self) -> u64 {
        match self {
            Self::Quick => 96 << 10,
            Self::Thorough => 32 << 20,
        }
    }
}

/// The bytes that malloc has handed out and not had back.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn heap_in_use() -> u64 {
    // SAFETY: `mallinfo2` has no precondition.
    let heap = unsafe { libc::mallinfo2() };
    (heap.uordblks + heap.hblkhd) as u64
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn heap_in_use() -> u64 {
    0
}

/// Whether soaks work here. They need glibc's own malloc, which memory checkers replace.
pub fn heap_is_measurable() -> bool {
    let before = heap_in_use();
    let block = std::hint::black_box(Vec::<u8>::with_capacity(1 << 16));
    heap_in_use() >= before + block.capacity() as u64
}

impl<P: Port + Sync> Checker<'_, P> {
    pub(super) fn soak(&self, plan: &Plan, repeats: u32) -> Result<(), Failure> {
        let run = |times: u64| {
            (0..times).try_for_each(|_| {
                self.progress().begin_run();
                watch::verdict(
                    self.watch(
                        plan,
                        Options {
                            strict: false,
                            probe: false,
                        },
                        None,
                    ),
                    |_| true,
                )
            })?;
            Ok(heap_in_use() + self.port.memory_outside_malloc() as u64)
        };
        let mut window = u64::from(repeats.max(1));
        let start = run(window)?;
        let (mut heap, mut windows) = (start, 0);
        self.progress().exercise(Rule::SafetyLeak, 1);
        loop {
            let growth = run(window)?.saturating_sub(heap);
            if growth < FLAT * window {
                return Ok(());
            }
            heap += growth;
            windows += 1;
            if heap - start >= self.patience.leak() && windows >= 3 {
                return Err(Failure {
                    rule: Rule::SafetyLeak,
                    symptom: Symptom::Leak,
                    expected: "the heap stops growing".into(),
                    observed: format!(
                        "it grows by about {} bytes for each repeat, {} KiB in all",
                        (growth + window / 2) / window,
                        (heap - start) >> 10
                    ),
                    position: Position::default(),
                });
            }
            window *= 2;
        }
    }
}
