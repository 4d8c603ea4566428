//! `arcspec explain`, and the frames that it and the HTML report draw.

mod common;

use arcspec::Position;
use arcspec::explain::{Frame, Slots, frames, locate};
use common::{Ran, arcspec, run, test_port};

fn at(step: u64) -> Position {
    Position { step, in_cleanup: false }
}

fn steps(script: &str, marks: &[Position]) -> Vec<Frame> {
    frames(&script.parse().unwrap(), true, marks)
}

/// Each page of a thread, as `name usage: slots`.
fn pages(frame: &Frame, thread: usize) -> Vec<String> {
    let slot = |slots: &Slots| match slots {
        Slots::Boundary(pools) => format!(" <{pools}>"),
        Slots::Entry(text) | Slots::Omitted(text) => format!(" {text}"),
    };
    let pages = frame.state.threads[thread].pages.iter();
    pages
        .map(|page| {
            format!(
                "{} {}:{}",
                page.name(),
                page.usage(),
                String::from_iter(page.slots.iter().map(slot))
            )
        })
        .collect()
}

fn explain(script: &str, variant: Option<&str>, options: &[&str]) -> Ran {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    let mut command = arcspec();
    command.arg("explain").arg(file.path()).args(options);
    if let Some(variant) = variant {
        command.arg("--port").arg(test_port()).env("ARC_TEST_VARIANT", variant);
    }
    run(&mut command)
}

/// The heading of the step under which `mark` stands.
#[track_caller]
fn marked<'a>(ran: &'a Ran, mark: &str) -> &'a str {
    let step = ran.stdout.split("\n\n").find(|step| step.contains(mark));
    step.unwrap_or_else(|| panic!("no {mark:?} in:\n{}", ran.stdout)).lines().next().unwrap()
}

#[test]
fn each_step_shows_what_it_changed() {
    let script =
        "push p; a = new { c = new; autorelease c }; w = weak a; return a; load w; pop p; pop p";
    let expected = "\
step 1  push p
  * main     no page yet  [p]

step 2  a = new
    main     no page yet  [p]
  * counts   a: 1

step 3  w = weak a
    main     no page yet  [p]
    counts   a: 1
  * weak     w → a

step 4  return a
  * main     page 1 (2/505 hot)  [p]  a
    counts   a: 1
    weak     w → a

step 5  load w
    call     objc_loadWeakRetained(&w) gives a

step 6  pop p
    call     in a's dealloc, c is made
    call     in a's dealloc, objc_autorelease(c)
    dealloc  a, c
  * main     page 1 (0/505 hot)
  * counts   none
  * weak     w → nil

step 7  pop p  (skipped, as it would be invalid)

step 8  the clean-up
    call     objc_loadWeakRetained(&w) gives nil

the built-in runtime: ok
";
    assert_eq!(explain(script, None, &[]).succeeds().stdout, expected);
}

#[test]
fn a_return_is_pending_only_until_the_claim_that_directly_follows() {
    let frames = steps("push p; a = new; return a; b = claim; return b; later; c = claim", &[]);
    let pending = frames[..7].iter().map(|frame| frame.state.threads[0].pending.as_deref());
    assert_eq!(Vec::from_iter(pending), [None, None, Some("a"), None, None, None, None]);
    assert!(frames.iter().all(|frame| frame.remarks.is_empty()));
    assert_eq!(frames[3].state.counts, ["a: 1"]);
    assert_eq!(frames[6].state.counts, ["a: 2"]);
}

#[test]
fn the_505th_object_opens_a_second_page() {
    let frames =
        steps("push p; repeat 504 { a[i] = new; autorelease a[i] }; b = new; autorelease b", &[]);
    let full = " <p> a[0]…a[503] (504)";
    assert_eq!(pages(&frames[3], 0), [format!("page 1 full hot:{full}")]);
    assert_eq!(pages(&frames[5], 0), [format!("page 1 full:{full}"), "page 2 1/505 hot: b".into()]);
}

#[test]
fn a_folded_repeat_shows_the_pages_of_every_thread() {
    let frames = steps(
        "a = new; on t { push p }; repeat 600 { on t { retain-autorelease a } }; exit t",
        &[],
    );
    let [.., repeated, exited, _] = frames.as_slice() else { panic!("{frames:?}") };
    assert_eq!(pages(repeated, 0), [""; 0]);
    assert_eq!(pages(repeated, 1), ["page 1 full: <p> a ×504", "page 2 96/505 hot: a ×96"]);
    assert_eq!(repeated.state.counts, ["a: 601"]);
    assert_eq!(exited.state.threads.len(), 1);
    assert_eq!(exited.state.counts, ["a: 1"]);
}

#[test]
fn objects_that_the_builtin_runtime_lacks_are_drawn_too() {
    let frames = steps(
        "push p; a = new own-count; send a; associate a; b = new block; autorelease a; autorelease b",
        &[],
    );
    assert_eq!(pages(&frames[6], 0), ["page 1 3/505 hot: <p> a b"]);
}

#[test]
fn large_runs_stay_short() {
    // Two arrays take turns, so no run collapses and the lists have to be cut.
    let script = "push p; repeat 70000 { a[i] = new; b[i] = new; autorelease a[i]; autorelease b[i] }; pop p";
    let ran =
        explain(script, None, &[]).succeeds().says("pages 2–275 (full)").says("… 139,988 more …");
    assert!(ran.stdout.len() < 4000, "{}", ran.stdout);

    let frames = steps(&"a = new\n".repeat(5000), &[at(3000)]);
    let last: Vec<_> =
        frames[999..].iter().map(|frame| (frame.step, frame.title.as_str())).collect();
    assert_eq!(
        last,
        [(1000, "a = new"), (2999, "…"), (3000, "a = new"), (5000, "…"), (5001, "the clean-up")]
    );
    assert_eq!(frames[1000].deallocs, ["a#1000…a#2998 (1,999)"]);
}

const TWO_ENTRIES: &str = "push p; a = new; b = new; autorelease a; autorelease b; pop p";

#[test]
fn a_difference_is_marked_and_fails_only_when_strict() {
    let ran = explain(TWO_ENTRIES, Some("oldest_first"), &[]).succeeds();
    assert_eq!(marked(&ran, "> differs here: pool.order"), "step 6  pop p");
    let ran = explain(TWO_ENTRIES, Some("oldest_first"), &["--strict"]).exits(1);
    assert_eq!(marked(&ran, "> FAILED here: pool.order"), "step 6  pop p");
    let ran = explain(TWO_ENTRIES, Some(""), &["--strict"]).succeeds().says(": ok");
    assert!(!ran.stdout.contains("  > "));
}

#[test]
fn a_violation_does_not_hide_an_earlier_difference() {
    let script = format!("on t {{ {TWO_ENTRIES}; c = new {{ w = weak self }}; release c }}");
    let ran = explain(&script, Some("oldest_first,store_dying_returns_it"), &[]).exits(1);
    assert_eq!(marked(&ran, "> differs here: pool.order"), "step 7  pop p  (on t)");
    assert_eq!(marked(&ran, "> FAILED here: weak.store-dying"), "step 9  release c  (on t)");
}

#[test]
fn a_crash_does_not_hide_a_difference_in_the_same_round() {
    let script =
        format!("repeat 5 step 2 {{ {TWO_ENTRIES}; c = new {{ w = weak self }}; release c }}");
    let ran = explain(&script, Some("oldest_first,store_dying_aborts"), &[]).exits(1);
    assert_eq!(marked(&ran, "> differs here: pool.order"), "step 7  pop p  (i = 0)");
    assert_eq!(marked(&ran, "> FAILED here: weak.store-dying"), "step 9  release c  (i = 0)");
}

#[test]
fn a_failing_round_is_taken_out_of_its_repeat() {
    let script = "push p; a = new; repeat 70000 { retain-autorelease a }; pop p";
    let ran = explain(script, Some("full_stack_exits"), &[]).exits(1);
    let heading = marked(&ran, "> FAILED here: safety.crash");
    let (step, rest) = heading.strip_prefix("step ").unwrap().split_once("  ").unwrap();
    let i = step.parse::<u32>().unwrap() - 4;
    assert!(i > 1000);
    assert_eq!(rest, format!("retain-autorelease a  (i = {i})"));
}

#[test]
fn a_hang_is_marked() {
    let script = "a = new { load w; load w }; w = weak a; release a";
    let ran = explain(script, Some("load_dying_keeps_lock"), &[]).exits(1);
    assert_eq!(marked(&ran, "> FAILED here: safety.hang"), "step 3  release a");
}

#[test]
fn a_failure_at_the_end_of_a_run_loop_names_both_places() {
    let script = "run-loop { a = new }";
    let frames = steps(script, &[at(2)]);
    let titles: Vec<_> = frames[locate(&frames, at(2))].iter().map(|frame| &frame.title).collect();
    assert_eq!(titles, ["a = new", "run-loop"]);
}

#[test]
fn an_unmet_expectation_is_marked() {
    let ran = explain("a = new; expect gone a; release a", None, &[]).exits(1);
    assert_eq!(marked(&ran, "> FAILED here: script.expect"), "step 2  expect gone a");
}

#[test]
fn soaks_and_races_get_a_verdict() {
    let soak = "soak 10\npush p; repeat 2000 { a = new; autorelease a }; pop p";
    explain(soak, Some("leak_pages"), &[])
        .exits(1)
        .says("This is one repeat")
        .says("FAILED: safety.leak")
        .says("it grows by about");
    explain("race 10\n{ load w }\n{ release a }", None, &[]).succeeds().says("load w  (side 1)");
}

#[test]
fn a_statement_on_an_empty_variable_says_so_and_the_ports_lines_are_labelled() {
    explain("a = new; release a; release a", Some(""), &[])
        .says("step 3  release a  (a is empty, so this acts on nil)")
        .says("Each step shows what the model does.");
}

#[test]
fn what_cannot_be_checked_exits_2() {
    explain("pop", None, &[]).exits(2).says(":1:4: expected");
    explain("a = new", None, &["--port", "missing.so"]).exits(2).says("missing.so");
    explain("a = new block", None, &[])
        .exits(2)
        .says("step 1  a = new block")
        .says("the built-in runtime lacks");
}
