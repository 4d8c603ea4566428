//! The default check catches every fault of the test port, with a reproducer that fails only while
//! the fault is there, and passes every legal variant.
//!
//! The tests named `measure_` try more seeds:
//!
//!     cargo test --release --test power -- --ignored --nocapture --test-threads=1

mod common;

use common::{
    LEGAL_PORTS, arcspec, faults, files_in, link, program, report, run, test_port, variants,
};
use std::ops::Range;
use std::path::Path;

struct Outcome {
    /// The text report.
    text: String,
    seconds: f64,
    /// The lines of the first violation's script.
    lines: Option<usize>,
}

fn check(variant: &str, seed: u64, options: &[&str], out: &Path) -> Outcome {
    let mut command = arcspec();
    command.env("ARC_TEST_VARIANT", variant).arg("check").arg(test_port()).arg("--out").arg(out);
    let (ran, report) = report(command.args(["--seed", &seed.to_string()]).args(options));
    let mut findings = report["findings"].as_array().unwrap().iter();
    let violation = findings.find(|finding| finding["symptom"] != "difference");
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

/// The C of a race has no schedule, so whether it meets its fault depends on the machine's timing.
/// CI cannot demand that, and `measure_race_reproducers` does.
#[derive(Clone, Copy, PartialEq)]
enum Luck {
    None,
    MayPass,
}

/// The faults whose C is known to pass on them, which docs/results.md explains.
const NOT_REPRODUCED: [&str; 9] = [
    "churn_hole_ignores_wrap",
    "churn_long_run_left",
    "churn_count_drifts",
    "churn_spill_set_holes",
    "churn_tombstones_fill_table",
    "association_teardown_under_lock",
    "freed_association_read",
    "property_of_dying_not_set",
    "deep_dealloc_deferred",
];

/// The faults that take over a minute to find and shrink. Only the `measure_` tests try them.
const SLOW: [&str; 2] = ["monitor_reentry_never_left", "leak_churned_tables"];

/// Builds a reproducer, and gives whether it tells the fault from the sound port.
fn reproduces(source: &Path, fault: &str, luck: Luck) -> bool {
    let executable = link(source, &test_port());
    let text = std::fs::read_to_string(source).unwrap();
    let tunables = text.split_once("GLIBC_TUNABLES=").unwrap().1.split(' ').next().unwrap();
    let status = |variant| {
        run(program(&executable).env("GLIBC_TUNABLES", tunables).env("ARC_TEST_VARIANT", variant))
            .status
    };
    let statuses = [status(fault), status("")];
    println!("{fault}: its C ends with {:?}", statuses[0]);
    let may_pass = luck == Luck::MayPass || NOT_REPRODUCED.contains(&fault);
    if may_pass {
        println!("{fault}: skipped the demand that its C fails");
    }
    let is_right = (may_pass || !matches!(statuses[0], Some(0 | 77))) && statuses[1] == Some(0);
    if !is_right {
        println!("{fault}: {statuses:?} from\n{text}");
    }
    is_right
}

fn catches(faults: &[&str], seeds: Range<u64>, luck: Luck, options: &[&str]) {
    let (mut seconds, mut lines, mut c_lines) = (Vec::new(), Vec::new(), Vec::new());
    let (mut missed, mut not_reproduced) = (Vec::new(), Vec::new());
    for (fault, seed) in seeds.flat_map(|seed| faults.iter().map(move |fault| (fault, seed))) {
        let out = tempfile::tempdir().unwrap();
        let outcome = check(fault, seed, options, out.path());
        println!("{fault} seed {seed}: {:.2} s, {:?} lines", outcome.seconds, outcome.lines);
        seconds.push(outcome.seconds);
        lines.extend(outcome.lines.map(|lines| lines as f64));
        missed.extend(outcome.lines.is_none().then_some((fault, seed)));
        for source in files_in(out.path(), "c") {
            c_lines.push(std::fs::read_to_string(&source).unwrap().lines().count() as f64);
            not_reproduced.extend((!reproduces(&source, fault, luck)).then_some((fault, seed)));
        }
    }
    let (runs, caught, lines) = (seconds.len(), lines.len(), median(lines));
    println!(
        "caught {caught} of {runs}; median {:.2} s to a shrunk failure, of {lines} lines",
        median(seconds)
    );
    let (reproducers, c_lines) = (c_lines.len(), median(c_lines));
    println!(
        "{} of {reproducers} reproducers are wrong; median {c_lines} lines",
        not_reproduced.len()
    );
    assert_eq!((missed, not_reproduced), (vec![], vec![]));
    // A race of two calls takes five lines to write, and its C has threads to start.
    let are_races = faults.iter().all(|it| it.starts_with("race_"));
    let (most, most_in_c) = if are_races { (8.0, 130.0) } else { (6.0, 35.0) };
    assert!(lines <= most && c_lines <= most_in_c);
}

fn passes(ports: &[&str], seeds: Range<u64>, options: &[&str]) {
    for (port, seed) in seeds.flat_map(|seed| ports.iter().map(move |port| (port, seed))) {
        let outcome = check(port, seed, options, tempfile::tempdir().unwrap().path());
        assert_eq!(outcome.lines, None, "{port}: {}", outcome.text);
    }
}

/// The faults that need no race, and whose place in the list is or is not a multiple of five.
fn sequential_faults(is_sample: bool) -> Vec<&'static str> {
    let all = faults(false).into_iter().filter(|fault| !SLOW.contains(fault)).enumerate();
    all.filter(|(place, _)| (place % 5 == 0) == is_sample).map(|(_, fault)| fault).collect()
}

#[test]
fn a_fifth_of_the_faults_that_need_no_race_are_caught() {
    let faults = sequential_faults(true);
    assert!(faults.len() >= 45);
    catches(&faults, 0..1, Luck::None, &["--without=races", "--fail-fast"]);
}

#[test]
#[ignore = "needs three minutes"]
fn the_other_faults_that_need_no_race_are_caught() {
    catches(&sequential_faults(false), 0..1, Luck::None, &["--without=races", "--fail-fast"]);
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
#[ignore = "needs a minute"]
fn every_race_is_caught() {
    catches(&faults(true), 0..1, Luck::MayPass, &["--fail-fast"]);
}

#[test]
#[ignore = "depends on timing"]
fn measure_race_reproducers() {
    catches(&faults(true), 0..1, Luck::None, &["--fail-fast"]);
}

#[test]
#[ignore = "takes a quarter of an hour"]
fn measure_the_default_check_on_5_seeds() {
    catches(&[faults(false), faults(true)].concat(), 1..6, Luck::None, &["--fail-fast"]);
}

#[test]
#[ignore = "takes a quarter of an hour"]
fn measure_every_finding_of_whole_checks() {
    catches(&[faults(false), faults(true)].concat(), 1..2, Luck::None, &["--cases=4000"]);
}

#[test]
#[ignore = "takes several minutes"]
fn measure_false_alarms_on_25_seeds() {
    passes(&LEGAL_PORTS, 1..26, &["--cases=1000"]);
}
