//! Two-thread programs, run on the runtime's own source under loom's schedules and weak-memory
//! behaviours, and on the model under every interleaving of their steps.

mod generated;
mod on_model;
mod on_runtime;
mod owned;
mod owners;
mod program;
mod reduction;
mod scenarios;
mod search;
mod unretained;

use arcspec_loom::simulation::Kernel;
use on_runtime::Owners;
use program::Program;
use std::sync::Arc;

/// Whoever owns the objects, the runtime gives all the model's outcomes and no others. Returns how
/// many there are.
#[track_caller]
fn check(program: &Program) -> usize {
    check_on(program, Kernel::Sound, Owners::Thread(0));
    check_on(program, Kernel::Sound, Owners::Thread(1));
    check_on(program, Kernel::Lacking, Owners::Thread(0))
}

#[track_caller]
fn check_on(program: &Program, kernel: Kernel, owners: Owners) -> usize {
    let allowed = on_model::outcomes(program);
    let seen = search::outcomes({
        let program = Arc::new(program.clone());
        move || on_runtime::execute(&program, kernel, owners)
    });
    let (wrong, missed) = (seen.difference(&allowed).next(), allowed.difference(&seen).next());
    assert_eq!(wrong, None, "the model does not allow this: {program:?}, {kernel:?}, {owners:?}");
    assert_eq!(missed, None, "the search missed this: {program:?}, {kernel:?}, {owners:?}");
    allowed.len()
}
