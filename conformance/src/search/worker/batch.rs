//! Runs the cases of a batch, within a bound on the memory that a leaking port can take.

use super::Batch;
use crate::lang::{Plan, Script};
use crate::port::Port;
use crate::run::{Checker, Evidence, Reference, heap_in_use};
use crate::trace::Failure;

/// A port that has kept this many bytes is leaking, and a case is passed over if the port would by
/// then have kept the second number.
const LEAKING: u64 = 8 << 20;
const MOST_KEPT: u64 = 128 << 20;

/// Gives each case's verdict to `judge`.
pub fn check<P: Port + Sync>(
    checker: &mut Checker<P>,
    batch: &Batch,
    mut judge: impl FnMut(Result<(), Failure>),
) {
    // A port that needs more evidence of a hang or leak needs no more of a race.
    checker.effort = Evidence::Quick;
    let (reference, start) = (Reference::default(), heap_in_use());
    // Measuring takes time, so it is done whenever the statements that have run have doubled.
    let (mut steps, mut measured, mut bytes_a_step) = (0, 64, 0);
    for number in batch.numbers() {
        checker.progress().case.set(number);
        let script = batch.script(number);
        if batch.masks(number, &script, &reference) {
            continue;
        }
        let plan = Plan::new(script.program());
        if steps + plan.steps > 2 * measured {
            let kept = heap_in_use().saturating_sub(start);
            (measured, bytes_a_step) =
                (steps.max(64), if kept < LEAKING { 0 } else { kept / steps.max(1) });
        }
        if (steps + plan.steps) * bytes_a_step > MOST_KEPT {
            continue;
        }
        steps += plan.steps;
        judge(match script {
            Script::Program(_) => checker.check_plan(&plan, batch.strictness(number)),
            Script::Soak { .. } => checker.check(&script, batch.strictness(number)),
        });
    }
}
