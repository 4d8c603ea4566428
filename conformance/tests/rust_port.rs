//! `port_tests!`, on ports that are written in Rust, and what it prints.

mod common;

use arcspec::{Builtin, Feature, Features, Id, Kind, Life, Port, Rule};
use libtest_mimic::{Arguments, Trial};

mod ports {
    use super::{Builtin, Forgetful};

    arcspec::port_tests! {
        sound => Builtin, |campaign| (campaign.strict, campaign.cases) = (true, Some(2000));
        forgetful => Forgetful, |campaign| campaign.cases = Some(1000);
    }

    pub fn run() -> std::process::ExitCode {
        main()
    }
}

/// The tests start this program again, to be the one that the macro has written.
fn main() -> std::process::ExitCode {
    if std::env::var_os("AS_PORT_TESTS").is_some() {
        return ports::run();
    }
    let trial = |name, test: fn()| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    let trials = vec![
        trial("each_rule_has_a_test_and_a_skipped_one_is_ignored", each_rule_has_a_test),
        trial("a_fault_fails_its_rules_test_with_a_script", a_fault_fails_its_rules_test),
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn port_tests(port: &str) -> common::Ran {
    let mut tests = common::program(std::env::current_exe().unwrap());
    let mut ran = common::run(tests.env("AS_PORT_TESTS", "1").arg(port));
    ran.stdout = Vec::from_iter(ran.stdout.split(' ').filter(|word| !word.is_empty())).join(" ");
    ran
}

fn each_rule_has_a_test() {
    let ran = port_tests("sound::").succeeds().says("test sound::weak_store_dying ... ok");
    let ran = ran.says("test sound::count_own ... ignored");
    assert_eq!(ran.stdout.matches("test sound::").count(), Rule::checked().len());
}

fn a_fault_fails_its_rules_test() {
    port_tests("forgetful::")
        .exits(101)
        .says("test forgetful::count_dealloc ... FAILED")
        .says("[i] = retain ")
        .says("test forgetful::weak_load ... ignored (no objc_storeWeak")
        .says(" 1 failed");
}

/// Has only counts, and forgets one retain in a hundred.
struct Forgetful;

impl Port for Forgetful {
    fn features(&self) -> Features {
        Feature::Retain.into()
    }

    fn new_object(&self, kind: Kind, life: Life) -> Id {
        Builtin.new_object(kind, life)
    }

    unsafe fn retain(&self, object: Id) -> Id {
        // SAFETY: the caller meets the trait's contract, which is the same for these calls.
        unsafe {
            if !object.is_null() && Builtin.retain_count(object) == 100 {
                object
            } else {
                Builtin.retain(object)
            }
        }
    }

    unsafe fn release(&self, object: Id) {
        // SAFETY: the caller meets the trait's contract, which is the same for these calls.
        unsafe { Builtin.release(object) }
    }
}
