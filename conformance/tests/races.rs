//! Races under controlled schedules, which need no second processor and no luck.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

mod common;

use common::{Ran, arcspec, example_port, file, files_in, libarcrt, on_one_processor, report, run};
use common::{check, test_port, violations};
use rstest::rstest;
use std::fs::read_to_string;
use std::path::Path;
use tempfile::tempdir;

fn replay(variant: &str, script: &Path, port: &Path) -> Ran {
    let mut command = arcspec();
    command.env("ARC_TEST_VARIANT", variant).arg("run").arg(script).arg("--port").arg(port);
    run(&mut on_one_processor(&command))
}

fn run_text(variant: &str, text: &str, port: &Path) -> Ran {
    let folder = tempdir().unwrap();
    replay(variant, &file(&folder, "race.arc", text), port)
}

const LOAD_AND_RELEASE: &str = "a = new; w = weak a; race { side { release a } side { load w } }";

#[test]
fn a_finding_holds_its_schedule_names_its_place_and_is_searched_again_on_another_build() {
    let (out, fault) = (tempdir().unwrap(), "race_release_rereads");
    run(on_one_processor(&check(fault)).args(["--fail-fast", "--out"]).arg(out.path()))
        .exits(1)
        .says("is preempted:\n               decrement (objects.c:");
    let [script, source] = ["arc", "c"].map(|it| files_in(out.path(), it).remove(0));
    assert!(read_to_string(&source).unwrap().contains("is preempted: decrement (objects.c:"));
    let text = read_to_string(&script).unwrap();
    assert!(text.contains(" until "), "{text}");
    replay(fault, &script, &test_port()).exits(1);
    run_text(fault, &text.replace(" until ", " until 900"), &test_port()).exits(1);
    replay("", &script, &test_port()).succeeds().says(" schedules");
}

#[rstest]
fn every_kind_of_lock_works_and_a_deadlock_is_a_verdict(
    #[values("", "spin_lock", "yielding_lock", "sleeping_lock", "reader_writer_lock")] lock: &str,
) {
    let crossing = "repeat 4 { a[i] = new; b[i] = new; w[i] = weak a[i]; x[i] = weak b[i] }
        race { side { repeat 4 { w[i] = weak b[i] } } side { repeat 4 { x[i] = weak a[i] } } }";
    run_text(lock, crossing, &test_port()).succeeds();
    run_text(&format!("{lock},race_load_check_then_retain"), LOAD_AND_RELEASE, &test_port())
        .exits(1);
    run_text(&format!("{lock},race_store_lock_order"), crossing, &test_port())
        .exits(1)
        .says("no progress")
        .says("lock_both (weak.c:");
}

#[test]
fn a_touch_of_a_freed_object_is_a_verdict_though_no_result_changes() {
    let both = "a = new; b = retain a; race { side { release a } side { release b } }";
    run_text("race_release_reads_freed", both, &test_port())
        .exits(1)
        .says("where it touches freed memory");
}

/// Retains in three steps: reads the count, takes a ticket, and writes the count if the ticket is
/// still the newest or is two behind. So only two other retains in that window lose one.
const NEEDS_THREE: &str = "void *objc_retain(void *value) {
    static atomic_uint tickets;
    struct object *object = value;
    if (!object) return NULL;
    unsigned mine = ++tickets;
    size_t count = object->count;
    if (tickets == mine + 2) object->count = count + 1;
    else adjust(object, +1);
    return object;
}
void *unused_retain(void *object) {";

#[test]
fn three_sides_find_what_two_cannot() {
    let port =
        example_port("needs-three", &[("void *objc_retain(void *object) {", NEEDS_THREE)], &[]);
    let race = |third| {
        format!("a = new; race {{ side {{ b = retain a }} side {{ c = retain a }} {third} }}")
    };
    run_text("", &race(""), &port).succeeds();
    run_text("", &race("side { d = retain a }"), &port).exits(1).says("count.race");
}

/// Takes a lock by looking at a flag and then setting it, which lets two threads in only if one is
/// preempted between the two. The other must then be preempted too, for any harm to come.
const NEEDS_TWO: &str = "void *objc_retain(void *value) {
    static atomic_bool busy;
    struct object *object = value;
    if (!object) return NULL;
    while (busy) {}
    busy = 1;
    object->count = object->count + 1;
    busy = 0;
    return object;
}
void *unused_retain(void *object) {";

#[test]
fn two_preemptions_find_what_one_cannot() {
    let port = example_port("needs-two", &[("void *objc_retain(void *object) {", NEEDS_TWO)], &[]);
    let race = |count| {
        format!(
            "a = new; race {{ side {{ b = retain a }} side {{ c = retain a }} preemptions {count} }}"
        )
    };
    run_text("", &race(1), &port).succeeds();
    run_text("", &race(2), &port).exits(1).says("count.race");
}

#[test]
fn the_runtimes_owner_can_be_preempted_anywhere() {
    let owner_first = "a = new; b = retain a
        race { side { c = retain a; release c; release a } side { d = retain b; release b }; preemptions 2 }";
    run_text("", owner_first, &libarcrt()).succeeds().says("ok under ");
}

#[test]
fn under_a_sanitizer_races_run_in_parallel_and_one_that_never_overlaps_is_skipped() {
    let folder = tempdir().unwrap();
    let stub =
        common::compile("stub-tsan", &[file(&folder, "stub.c", "void __tsan_init(void) {}")]);
    let mut command = arcspec();
    command.arg("run").arg(file(&folder, "race.arc", "race 4000 { retain a } { retain a }"));
    command.arg(format!("--wrapper=env LD_PRELOAD={}", stub.display()));
    run(&mut on_one_processor(&command)).exits(2).says("skipped: only ");
}

#[test]
fn a_report_says_how_races_ran() {
    let (ran, report) = report(&mut check(""));
    ran.succeeds().says(" schedules, and not in parallel");
    assert!(report["schedules"].as_u64() > Some(1000) && violations(&report).is_empty());
}

fn with_retain(name: &str, body: &str) -> std::path::PathBuf {
    let head = "void *objc_retain(void *object) {";
    let retain = format!(
        "void *objc_retain(void *value) {{ struct object *object = value; if (object) {{ {body} }} return object; }} void *unused(void *object) {{"
    );
    example_port(
        name,
        &[(head, &retain)],
        &["-D_GNU_SOURCE", "-includeunistd.h", "-includepthread.h"],
    )
}

const TWO_RETAINS: &str =
    "a = new; race { side { b = retain a } side { c = retain a } preemptions 2 }";

#[test]
fn one_instruction_that_adds_without_a_lock_loses_a_race() {
    let add = |lock| format!(r#"__asm__ volatile("{lock} addq $1, %0" : "+m"(object->count));"#);
    run_text("", TWO_RETAINS, &with_retain("unlocked-add", &add(""))).exits(1).says("count.race");
    run_text("", TWO_RETAINS, &with_retain("locked-add", &add("lock"))).succeeds();
}

#[rstest]
#[case::priority_inheritance(
    "static pthread_mutex_t mutex = {.__data.__kind = 32};
     pthread_mutex_lock(&mutex); object->count = object->count + 1; pthread_mutex_unlock(&mutex);"
)]
#[case::spinning_on_the_stack(
    "static _Atomic(atomic_int *) waiter; static atomic_int users; atomic_int go = 0;
     if (users++) { waiter = &go; while (!go) {} }
     object->count = object->count + 1;
     if (--users) { atomic_int *next; while (!(next = atomic_exchange(&waiter, 0))) {} *next = 1; }"
)]
fn an_unusual_lock_raises_no_alarm(#[case] body: &str) {
    run_text("", TWO_RETAINS, &with_retain(&format!("lock-{}", body.len()), body))
        .succeeds()
        .says("ok under ");
}

#[test]
fn code_that_cannot_be_stepped_runs_in_parallel() {
    let port = with_retain("reads", "char byte; if (read(-1, &byte, 1) < 0) adjust(object, 1);");
    run_text("", TWO_RETAINS, &port).exits(2).says("two threads running at once");
}

#[test]
fn an_address_that_is_used_again_raises_no_alarm_and_a_race_that_cannot_run_is_no_pass() {
    let port = example_port("race-example", &[], &[]);
    let race = "race { side { w = weak c } side { load w } }";
    run_text("", &format!("a = new; w = weak a; release a; c = new; {race}"), &port).succeeds();
    run_text("", &format!("c = new; {race}"), &port).exits(2).says("not registered");
}
