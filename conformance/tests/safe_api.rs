//! The safe Rust API and the real run loop against the model, on generated programs.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` choose another campaign.

#![forbid(unsafe_code)]

#[path = "safe_api/modelled.rs"]
mod modelled;
#[path = "safe_api/program.rs"]
mod program;
#[path = "safe_api/real.rs"]
mod real;

use program::{Event, Program, programs, simplifications};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use std::collections::BTreeSet;

fn runner() -> TestRunner {
    let mut config =
        Config { failure_persistence: None, max_shrink_iters: 50_000, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 4000;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    TestRunner::new(config)
}

/// The smallest program found on which `subject` departs from the model, and where it does.
fn departure(subject: impl Fn(&Program) -> Vec<Event>) -> Option<String> {
    let difference = |program: &Program| {
        let (expected, observed) = (modelled::run(program), subject(program));
        let at = (0..=expected.len()).find(|&at| expected.get(at) != observed.get(at))?;
        let (expected, observed) = (expected.get(at), observed.get(at));
        Some(format!("event {at}: the model gives {expected:?}, and the API {observed:?}"))
    };
    let compare = |program| difference(&program).map_or(Ok(()), |at| Err(TestCaseError::fail(at)));
    let (mut cause, mut program) = match runner().run(&programs(), compare).err()? {
        TestError::Fail(cause, program) => (cause.to_string(), program),
        TestError::Abort(cause) => panic!("{cause}"),
    };
    let failing = |program| Some((difference(&program)?, program));
    while let Some(simpler) = simplifications(&program.0).into_iter().map(Program).find_map(failing)
    {
        (cause, program) = simpler;
    }
    Some(format!("{cause}\n{program:?}"))
}

#[test]
fn the_safe_api_is_identical_to_the_model() {
    if let Some(report) = departure(real::run) {
        panic!("{report}");
    }
}

#[test]
fn a_departure_is_shrunk_to_a_few_readable_lines() {
    let loses_weak_loads = |program: &Program| {
        let mut events = real::run(program);
        events.retain(|event| !matches!(event, Event::Loaded(Some(_))));
        events
    };
    let report = departure(loses_weak_loads).expect("the fault is found");
    assert!(report.contains("the model gives Some(Loaded(Some("), "{report}");
    assert!(report.contains("= new") && report.lines().count() <= 4, "{report}");
}

#[test]
fn the_generator_reaches_each_situation() {
    let (mut runner, programs) = (runner(), programs());
    let mut reached = BTreeSet::new();
    for _ in 0..1000 {
        let program = programs.new_tree(&mut runner).unwrap().current();
        reached.extend(modelled::situations(&program));
    }
    assert_eq!(
        Vec::from_iter(reached),
        [
            "a borrow through an outer pool",
            "a claim that comes too late",
            "a claim that is handed the reference",
            "a drop at thread exit",
            "a drop before a run loop waits",
            "a drop during unwinding",
            "a drop inside a drop",
            "a load of a dying object",
            "a load of a live object",
            "a panic in a drop",
            "a pop of more than a page",
            "a run loop inside a run loop",
            "a second panic in one pop",
        ]
    );
}
