//! Which programs are determinate, and what their C looks like.

use super::Reproducer;
use super::record::Recording;
use crate::lang::Script;
use crate::port::library::Family;
use crate::trace::{Check, Failure, Object, Position, Rule, Symptom};
use rstest::rstest;
use std::io::Write;
use std::process::{Command, Stdio};

#[rstest]
#[case::direct_release("a = new { b = new { load w }; release b }; w = weak a; release a", true)]
#[case::one_body_in_a_drain(
    "push p; a = new { b = new; autorelease b }; c = new; autorelease a; autorelease c; pop p",
    true
)]
#[case::a_chain_in_a_drain(
    "push p; a = new { b = new { c = new }; autorelease b }; autorelease a; pop p",
    true
)]
#[case::load_after_the_pop(
    "push p; a = new; w = weak a; return a; a = claim; release a; pop p; load w",
    true
)]
#[case::two_bodies_in_a_drain(
    "push p; a = new { c = new }; b = new { c = nil }; autorelease a; autorelease b; pop p",
    false
)]
#[case::load_of_a_sibling(
    "push p; b = new; w = weak b; a = new { load w }; autorelease a; autorelease b; pop p",
    false
)]
#[case::load_after_a_hand_off(
    "push p; a = new; w = weak a; return a; a = claim; release a; load w",
    false
)]
#[case::body_after_a_hand_off("push p; a = new { b = new }; return a; a = claim; release a", false)]
#[case::body_let_go_by_a_sibling(
    "push p; b = new { c = new }; a = new { release b }; autorelease a; retain-autorelease b; pop p",
    false
)]
#[case::owner_in_a_drain(
    "push p; a = new; b = new { c = new }; attach a b; release b; autorelease a; pop p",
    true
)]
#[case::owner_before_a_body_in_a_drain(
    "push p; a = new { c = new }; b = new; d = new; attach b d; autorelease a; autorelease b; pop p",
    false
)]
#[case::owner_after_a_hand_off(
    "push p; a = new; b = new; attach a b; return a; a = claim; release a",
    false
)]
#[case::source_of_a_move("a = new; w = weak a; x = move w; load w", false)]
#[case::body_at_thread_exit("on t { push p; a = new { b = new }; autorelease a }; exit t", false)]
#[case::load_after_thread_exit(
    "a = new; w = weak a; on t { push p; autorelease a }; exit t; load w",
    false
)]
fn a_program_is_determinate_only_if_no_legal_choice_changes_its_calls(
    #[case] text: &str,
    #[case] is_determinate: bool,
) {
    let script: Script = text.parse().unwrap();
    let indeterminate = Recording::new(script.program(), false).indeterminate;
    assert_eq!(indeterminate.is_empty(), is_determinate, "{indeterminate:?}");
}

fn reproducer(
    text: &str,
    (symptom, check, step): (Symptom, Check, u64),
    family: Family,
    mode: usize,
) -> String {
    let position = Position { step, in_cleanup: false };
    let failure = Failure::new((Rule::PoolDrain, symptom, check), "x", "y", position);
    let script = &text.parse().unwrap();
    Reproducer {
        name: "fault",
        script,
        failure: &failure,
        strict: false,
        library: "lib.so",
        family,
        mode,
    }
    .to_c()
}

#[test]
fn a_reproducer_is_the_scripts_calls_and_one_check() {
    let script = "push p; repeat 505 { a = new; autorelease a; w = weak nil }; pop p";
    let text =
        reproducer(script, (Symptom::Late, Check::Gone(Object(505)), 1518), Family::CPort, 0);
    let expected = "\
int main(void) {
    p = objc_autoreleasePoolPush();
    for (long i = 0; i < 505; i++) {
        a = arc_port_new(dealloc_a, NULL);
        objc_autorelease(a);
        if (i == 0) objc_initWeak(&w, NULL);
        else objc_storeWeak(&w, NULL);
    }
    objc_autoreleasePoolPop(p);
    assert(deallocs == 505);
}
";
    assert!(text.ends_with(expected), "{text}");
}

#[test]
fn a_missing_dealloc_is_not_checked_only_from_inside_itself() {
    let script = "push p; a = new { b = new; release b }; autorelease a; pop p";
    let text = reproducer(script, (Symptom::Late, Check::Gone(Object(1)), 4), Family::CPort, 0);
    assert!(text.ends_with("Pop(p);\n    assert(deallocs == 1);\n}\n"), "{text}");
}

/// No such runtime is at hand to link with, but the compiler sees whatever is missing or unused.
#[rstest]
fn a_reproducer_has_all_of_the_adapter_that_it_needs_and_no_more(
    #[values((Family::Libobjc2, 0), (Family::Libobjc2, 1), (Family::ObjFw, 0), (Family::ObjFwWithoutCounts, 0))]
    target: (Family, usize),
) {
    let scripts = [
        "release nil",
        "a = new; w = weak a",
        "a = new own-count; w = weak a; send a",
        "a = new tagged; w = weak a",
        "a = new immortal; w = weak a",
        "a = new block; associate a",
        "on t { a = new; associate a; attach a nil }",
        "push p; a = new; b = new { get a; on t { w = weak self } }; set a b; attach-copy a.1 b; release b",
        "a = new; on t { synchronize a { a = new { b = new }; repeat 2 { b[i] = new } } }",
        "b = new { local = retain self[1] }; a = new { release b }; zero w; release a",
        "soak 4; a = new; w = weak a",
        "race 100 { release a; x = copy w; claim a } { autorelease a; w = weak b }",
        "race 100 own-count { release a } { }",
        "a = new; u = unretained a; race { side { release a } side { w = weak-unretained u } }",
    ];
    for script in
        scripts.into_iter().filter(|it| !it.contains("block") || target.0 == Family::Libobjc2)
    {
        let text = reproducer(script, (Symptom::Crash, Check::Returns, 1), target.0, target.1);
        let mut cc = Command::new("cc");
        cc.args(["-std=c11", "-Wall", "-Wextra", "-Werror", "-S", "-o/dev/null", "-xc", "-"]);
        let mut cc = cc.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        cc.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        let output = cc.wait_with_output().unwrap();
        assert!(output.status.success(), "{}{text}", String::from_utf8_lossy(&output.stderr));
    }
}
