//! A search that nothing can cut short.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

/// All that `execute` gives, under every schedule of the part of it that loom is told to explore.
pub fn outcomes<T: Ord + Send + 'static>(
    execute: impl Fn() -> T + Send + Sync + 'static,
) -> BTreeSet<T> {
    // loom counts a search that has run out of time or of permutations as a pass, so it gets no
    // limit, even from the environment. Too many branches is a failure.
    let mut search = loom::model::Builder::new();
    search.preemption_bound = None;
    search.max_permutations = None;
    search.max_duration = None;
    search.checkpoint_file = None;
    search.max_branches = 5_000;
    search.expect_explicit_explore = true;

    let seen = Arc::new(Mutex::new((BTreeSet::new(), 0)));
    let record = seen.clone();
    search.check(move || {
        let outcome = execute();
        let (outcomes, executions) = &mut *record.lock().unwrap();
        outcomes.insert(outcome);
        *executions += 1;
    });
    let (outcomes, executions) = std::mem::take(&mut *seen.lock().unwrap());
    println!("{executions} executions");
    outcomes
}
