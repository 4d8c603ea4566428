//! The runtime against the model, and the model against the judge, on generated programs.

use arcspec::checker::Reference;
use arcspec::generate::{Generator, Suite};
use arcspec::port::ModelPort;
use arcspec::program::{Op, Verb, walk};
use arcspec::{Builtin, Checker, Script, Strictness};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        max_shrink_iters: 100_000,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config(3000))]

    #[test]
    fn the_runtime_is_identical_to_the_model(script in Generator::for_port(&Builtin, true)) {
        Checker::new(&Builtin).check(&script, Strictness::Identical)?;
    }

    #[test]
    fn the_runtime_is_allowed(script in Generator::for_port(&Builtin, false)) {
        Checker::new(&Builtin).check(&script, Strictness::Allowed)?;
    }

    #[test]
    fn the_model_is_allowed(script in Generator::for_port(&ModelPort::default(), false)) {
        Reference::default().check(script.program().unwrap())?;
    }
}

#[test]
fn the_runtime_survives_races() {
    let generator = Generator::for_port(&Builtin, true);
    for number in 0..12 {
        let race = generator.case(0, Suite::Races, number);
        Checker::new(&Builtin)
            .check(&race, Strictness::Identical)
            .unwrap_or_else(|failure| panic!("{failure}{race:?}"));
    }
}

#[test]
fn a_failing_property_prints_the_shrunk_script() {
    let returns_in_dealloc = |script: &Script| {
        let mut found = false;
        walk(&script.program().unwrap().ops, &mut |op| {
            found |= matches!(op, Op::New { body, .. } if body.iter().any(|op| matches!(op, Op::Use(Verb::Return, _))));
        });
        found
    };
    let outcome =
        TestRunner::new(config(3000)).run(&Generator::for_port(&Builtin, true), |script| {
            prop_assert!(!returns_in_dealloc(&script));
            Ok(())
        });
    let message = outcome.unwrap_err().to_string();
    assert!(message.ends_with("input: \na = new { return nil }\n"), "{message}");
}
