//! Two-thread programs, run on the runtime's own source under loom's schedules and weak-memory
//! behaviours, and on the model under every interleaving of their steps.

mod generated;
mod on_model;
mod on_runtime;
mod program;
mod scenarios;
mod unretained;

use on_runtime::Bias;
use program::Program;

const PREEMPTIONS: usize = 2;

/// The runtime gives only the model's outcomes and, in a search with no bound, all of them. Returns
/// how many the model has.
#[track_caller]
fn check_with(program: &Program, bias: Bias, preemptions: Option<usize>) -> usize {
    let allowed = on_model::outcomes(program);
    let seen = on_runtime::outcomes(program, bias, preemptions);
    let (wrong, missed) = (seen.difference(&allowed).next(), allowed.difference(&seen).next());
    assert_eq!(wrong, None, "the model does not allow this: {program:?}, {bias:?}");
    if preemptions.is_none() {
        assert_eq!(missed, None, "the search missed this: {program:?}, {bias:?}");
    }
    allowed.len()
}

/// Searches every schedule with shared stripes. A stripe that changes hands multiplies the
/// schedules by thousands, so those searches have a bound on preemptions.
#[track_caller]
fn check(program: &Program) -> usize {
    for bias in [Bias::To(0), Bias::To(1), Bias::Sought] {
        check_with(program, bias, Some(PREEMPTIONS));
    }
    check_with(program, Bias::None, None)
}
