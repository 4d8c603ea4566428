//! `arcspec bench`: what it times, skips and refuses. No test looks at how long anything takes.

mod common;

use common::Ran;
use serde_json::Value;
use std::path::PathBuf;

fn bench(libraries: &[PathBuf], variant: Option<&str>, options: &str) -> Ran {
    let mut command = common::arcspec();
    command.args(["bench", "--samples=1", "--sample-ms=1", "--size=3"]);
    command.envs(variant.map(|variant| ("ARC_TEST_VARIANT", variant)));
    common::run(command.args(libraries).args(options.split_whitespace()))
}

#[test]
fn every_row_is_timed_and_compared() {
    let ran = bench(&[common::libarcrt(), common::test_port()], None, "--json").succeeds();
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let rows = report["rows"].as_array().unwrap();
    assert_eq!(rows.len(), 31);
    let waits = rows.iter().filter(|row| row["results"][0]["p99_ns"].is_f64());
    assert_eq!(waits.count(), 3);
    assert!(rows.iter().all(|row| row["ratio"].is_f64()), "{report:#}");
    assert!(report["geometric_mean"].is_f64());
}

#[test]
fn the_default_is_the_built_in_runtime() {
    bench(&[], None, "--only=pool-create").succeeds().says("built-in");
}

#[test]
fn a_port_that_leaves_work_undone_gets_no_time() {
    bench(&[common::test_port()], Some("repeat_dropped"), "--only=pool-repeated")
        .exits(2)
        .says("pool-repeated FAILED: 2 objects were created, but 1 deallocated");
}

#[test]
fn a_port_that_ends_its_process_fails_that_size_alone() {
    let options = "--only=pool-create --size=100000 --json";
    let ran = bench(&[common::test_port()], Some("full_stack_exits"), options).exits(2);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let status = |row: usize| &report["rows"][row]["results"][0]["status"];
    assert_eq!([status(0), status(1)], ["timed", "failed"]);
}

#[test]
fn a_row_that_a_port_lacks_is_skipped() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("bare.c");
    std::fs::write(&source, "void objc_release(void) {} void arc_port_new(void) {}").unwrap();
    bench(&[common::compile("bare", &[source])], None, "--only=retain-release")
        .succeeds()
        .says("retain-release skipped: no objc_retain");
}

#[test]
fn mistakes_are_named() {
    bench(&[], None, "--only=sleep").exits(2).says("no row's name contains `sleep`");
    bench(&["absent.so".into()], None, "").exits(2).says("cannot read absent.so");
}
