//! The runtime against the model and the rules, on generated programs.

use arcspec::generate::Generator;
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
}

#[test]
fn a_failing_property_prints_the_shrunk_script() {
    let returns_in_dealloc = |script: &Script| {
        let text = script.to_string().replace('\n', ";");
        let mut blocks = Vec::new();
        text.split_inclusive([';', '{', '}']).any(|part| {
            let found = blocks.last() == Some(&true) && part.trim().starts_with("return ");
            match part.chars().last() {
                Some('{') => blocks.push(part.contains("= new")),
                Some('}') => _ = blocks.pop(),
                _ => {}
            }
            found
        })
    };
    let outcome =
        TestRunner::new(config(3000)).run(&Generator::for_port(&Builtin, true), |script| {
            prop_assert!(!returns_in_dealloc(&script));
            Ok(())
        });
    let message = outcome.unwrap_err().to_string();
    assert!(message.ends_with("input: \na = new { return nil }\n"), "{message}");
}
