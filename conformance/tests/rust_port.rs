//! `port_tests!`, on a port that is written in Rust.

mod common;

use arcspec::{Builtin, Feature, Features, Id, Kind, Life, Port, Rule};

mod sound {
    arcspec::port_tests!(arcspec::Builtin, |campaign| {
        campaign.strict = true;
        campaign.cases = Some(2000);
    });
}

/// Has only counts, and forgets one retain in a hundred if it is told to.
struct Forgetful(bool);

impl Port for Forgetful {
    fn features(&self) -> Features {
        Feature::Retain.into()
    }

    fn new_object(&self, kind: Kind, life: Life) -> Id {
        Builtin.new_object(kind, life)
    }

    unsafe fn retain(&self, object: Id) -> Id {
        // SAFETY: the trait's contract.
        unsafe {
            if self.0 && !object.is_null() && Builtin.retain_count(object) == 100 {
                object
            } else {
                Builtin.retain(object)
            }
        }
    }

    unsafe fn release(&self, object: Id) {
        // SAFETY: the trait's contract.
        unsafe { Builtin.release(object) }
    }
}

mod partial {
    arcspec::port_tests!(super::Forgetful(std::env::var_os("FORGET").is_some()), |campaign| {
        campaign.cases = Some(1000)
    });
}

#[test]
fn a_fault_fails_its_rules_test_with_a_script_and_skips_are_shown() {
    let mut tests = common::program(std::env::current_exe().unwrap());
    let ran =
        common::run(tests.env("FORGET", "1").args(["partial::", "--test-threads=1"])).exits(101);
    ran.says("test partial::count_dealloc ... FAILED")
        .says("repeat 100 { b[i] = retain a }")
        .says("weak.load: skipped: no objc_initWeak")
        .says(" 1 failed");
}

#[test]
fn there_is_a_test_for_each_rule() {
    let list =
        common::run(common::program(std::env::current_exe().unwrap()).args(["sound::", "--list"]))
            .succeeds();
    let rules = Rule::checked() - Rule::SafetyMemory;
    assert_eq!(list.stdout.matches(": test").count(), rules.len());
    for rule in rules {
        assert!(
            list.stdout.contains(&format!("::{}: test", rule.id().replace(['.', '-'], "_"))),
            "{rule}"
        );
    }
}
