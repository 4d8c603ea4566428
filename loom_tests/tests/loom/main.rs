//! Two-thread programs, run on the runtime's own source under loom's schedules and weak-memory
//! behaviours, and on the model under every interleaving of their steps.

mod generated;
mod on_model;
mod on_runtime;
mod program;
mod reduction;
mod scenarios;
mod search;
mod unretained;

use on_runtime::Bias;
use program::Program;
use std::sync::Arc;

/// Whoever has the stripes, the runtime gives all the model's outcomes and no others. Returns how
/// many there are.
#[track_caller]
fn check(program: &Program) -> usize {
    let allowed = on_model::outcomes(program);
    for bias in [Bias::None, Bias::To(0), Bias::To(1), Bias::Sought] {
        let seen = search::outcomes({
            let program = Arc::new(program.clone());
            move || on_runtime::execute(&program, bias)
        });
        let (wrong, missed) = (seen.difference(&allowed).next(), allowed.difference(&seen).next());
        assert_eq!(wrong, None, "the model does not allow this: {program:?}, {bias:?}");
        assert_eq!(missed, None, "the search missed this: {program:?}, {bias:?}");
    }
    allowed.len()
}
