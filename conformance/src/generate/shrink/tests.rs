//! The shrinker, on faults that are stated as a test of the model's calls.

use super::shrink;
use crate::lang::{Features, Operation, Plan, Script};
use crate::run::Reference;
use crate::trace::{Call, Check, Event, Failure, Position, Rule, Symptom};

fn shrunk(text: &str, is_faulty: impl Fn(&[Call]) -> bool) -> String {
    let test = |script: &Script| {
        let plan = Plan::new(script.program());
        let events = Reference::default().execute(&plan, false, Vec::new()).observer;
        let call = |event| if let Event::Enter(call) = event { Some(call) } else { None };
        is_faulty(&Vec::from_iter(events.into_iter().filter_map(call))).then(|| {
            Failure::new(
                (Rule::SafetyHang, Symptom::Hang, Check::Returns),
                "",
                "",
                Position::default(),
            )
        })
    };
    let script: Script = text.parse().unwrap();
    let failure = test(&script).expect("the script shows the fault");
    shrink(script, failure, Features::all(), Failure::resembles, test).0.to_string()
}

/// An object's number stands for its address.
fn stores_to_one_bucket(calls: &[Call]) -> bool {
    calls.iter().any(|call| call.operation == Operation::StoreWeak && call.object.0 % 97 == 4)
}

#[test]
fn a_failure_that_needs_a_lucky_address_becomes_one_that_does_not() {
    let lucky = "b = new; w = weak b; b = new; push p; b = new; a = new; w = weak a; pop p";
    assert_eq!(shrunk(lucky, stores_to_one_bucket), "repeat 1000 { a[i] = new; w = weak a[i] }\n");
}

#[test]
fn a_repeat_of_many_objects_is_not_cut_to_a_lucky_few() {
    let many = "push p; repeat 300 { a[i] = new; w = weak a[i]; load w }";
    assert_eq!(shrunk(many, stores_to_one_bucket), "repeat 1000 { a[i] = new; w = weak a[i] }\n");
}

#[test]
fn a_failure_that_needs_no_luck_stays_plain() {
    let stores = |calls: &[Call]| calls.iter().any(|call| call.operation == Operation::StoreWeak);
    let script = "push p; a = new; w = weak a; b = new; w = weak b; pop p";
    assert_eq!(shrunk(script, stores), "w = weak nil\nw = weak nil\n");
}

#[test]
fn a_count_keeps_the_remainder_that_its_fault_needs() {
    let odd_depth = |calls: &[Call]| {
        let pushes = calls.iter().filter(|call| call.operation == Operation::Push).count();
        pushes > 64 && pushes % 8 == 7
    };
    let script: Script = shrunk("repeat 44703 { push p }", odd_depth).parse().unwrap();
    assert!(script.steps() < 128, "{script}");
}

#[test]
fn whatever_keeps_a_claim_from_its_call_site_becomes_later() {
    let claims_later = |calls: &[Call]| {
        let returned =
            calls.iter().find(|call| call.operation == Operation::Return && call.object.0 > 0);
        let is_claim =
            |call: &Call| call.operation == Operation::Claim && call.returned_by.is_none();
        calls
            .iter()
            .any(|call| is_claim(call) && returned.is_some_and(|it| it.object == call.object))
    };
    for between in ["b = new; a = claim", "repeat 2 { a = claim }"] {
        let script = shrunk(&format!("push p; a = new; return a; {between}"), claims_later);
        assert_eq!(script, "push p\na = new\nreturn a\nlater\na = claim\n");
    }
}
