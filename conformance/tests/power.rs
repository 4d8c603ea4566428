//! The default check catches every fault of the test port, and passes every legal variant.
//!
//! The ignored tests measure that on many seeds:
//!
//!     cargo test --release --test power -- --ignored --nocapture --test-threads=1

mod common;

use common::{arcspec, run, test_port, variants};
use serde_json::Value;
use std::ops::Range;

/// Between them these have every legal variant, and no two in one contradict each other.
const LEGAL_PORTS: [&str; 5] = [
    "oldest_first,no_pages,equal_tokens,null_tokens,hand_off_never,exit_leaks_pools,copy_by_load",
    "random_order,odd_pages,hand_off_sometimes,move_keeps_source,quarantine,no_pool_aborts",
    "merge_recent,tiny_pages,hand_off_always,opaque_weak,over_release_aborts,autoreleased_self_aborts",
    "hand_off_survives_push,zero_before_dealloc,destroy_leaves_garbage,sleeping_lock",
    "hand_off_takes_older,random_order,equal_tokens,opaque_weak,move_keeps_source",
];

struct Outcome {
    /// The text report.
    text: String,
    seconds: f64,
    /// The lines of the first violation's script.
    lines: Option<usize>,
}

fn check(variant: &str, seed: u64, options: &[&str]) -> Outcome {
    let json = tempfile::NamedTempFile::new().unwrap();
    let mut command = arcspec();
    command
        .env("ARC_TEST_VARIANT", variant)
        .arg("check")
        .arg(test_port())
        .arg("--json")
        .arg(json.path());
    let ran = run(command.args(["--fail-fast", "--seed", &seed.to_string()]).args(options));
    let json: Value = serde_json::from_slice(&std::fs::read(json).unwrap()).unwrap();
    let report = &json["reports"][0];
    let violation = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["symptom"] != "difference");
    let lines = violation.map(|finding| finding["script"].as_str().unwrap().lines().count());
    Outcome {
        text: ran.exits(lines.is_some().into()).stdout,
        seconds: report["seconds"].as_f64().unwrap(),
        lines,
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn catches(faults: &[&str], seeds: Range<u64>, options: &[&str]) {
    let (mut seconds, mut lines, mut missed) = (Vec::new(), Vec::new(), Vec::new());
    for seed in seeds {
        for fault in faults {
            let outcome = check(fault, seed, options);
            println!("{fault} seed {seed}: {:.2} s, {:?} lines", outcome.seconds, outcome.lines);
            seconds.push(outcome.seconds);
            lines.extend(outcome.lines.map(|lines| lines as f64));
            missed.extend(outcome.lines.is_none().then_some((fault, seed)));
        }
    }
    let (runs, caught, lines) = (seconds.len(), lines.len(), median(lines));
    println!(
        "caught {caught} of {runs}; median {:.2} s to a shrunk failure, of {lines} lines",
        median(seconds)
    );
    assert_eq!(missed, []);
    assert!(lines <= 6.0);
}

fn passes(ports: &[&str], seeds: Range<u64>, options: &[&str]) {
    for (port, seed) in seeds.flat_map(|seed| ports.iter().map(move |port| (port, seed))) {
        let outcome = check(port, seed, options);
        assert_eq!(outcome.lines, None, "{port}: {}", outcome.text);
    }
}

/// Races need two idle processors, which other tests do not leave.
#[test]
fn every_fault_that_is_no_race_is_caught() {
    let faults: Vec<_> =
        variants("FAULT").into_iter().filter(|name| !name.starts_with("race_")).collect();
    assert!(faults.len() >= 40);
    catches(&faults, 0..1, &["--cases=40000", "--without=races"]);
}

#[test]
fn every_legal_freedom_passes() {
    for variant in variants("LEGAL") {
        assert!(
            LEGAL_PORTS.iter().any(|port| port.split(',').any(|name| name == variant)),
            "{variant}"
        );
    }
    passes(&LEGAL_PORTS, 0..1, &["--cases=3000"]);
}

#[test]
#[ignore = "needs two idle processors"]
fn every_race_is_caught() {
    let races: Vec<_> =
        variants("FAULT").into_iter().filter(|name| name.starts_with("race_")).collect();
    catches(&races, 0..1, &["--cases=40000"]);
}

#[test]
#[ignore = "takes a quarter of an hour"]
fn measure_the_default_check_on_20_seeds() {
    catches(&variants("FAULT"), 1..21, &[]);
}

#[test]
#[ignore = "takes several minutes"]
fn measure_false_alarms_on_100_seeds() {
    passes(&LEGAL_PORTS, 1..101, &["--cases=1000"]);
}
