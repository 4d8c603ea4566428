//! A check counts faults and not symptoms, excuses each by its script, and gives the same on any machine.

mod common;

use common::{arcspec, check, file, files_in, on_one_processor, report, run, test_port};
use common::{faults, violations};
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use rstest::rstest;
use std::fs::read_to_string;
use std::path::Path;
use std::process::{Child, Command};
use tempfile::tempdir;

fn seeded(variants: &str, seed: u64) -> Command {
    let mut command = arcspec();
    command.env("ARC_TEST_VARIANT", variants).arg("check").arg(test_port());
    command.arg(format!("--seed={seed}"));
    command
}

#[rstest]
#[case("claim_takes_any_return", "objc_retainAutoreleasedReturnValue, in `")]
#[case("store_keeps_old_target", "objc_storeWeak, in `w = weak ")]
#[case("copy_not_registered", "objc_copyWeak, in `x = copy w`")]
fn a_fault_with_many_symptoms_is_counted_once_and_its_call_is_named(
    #[case] fault: &str,
    #[case] cause: &str,
) {
    run(&mut check(fault))
        .exits(1)
        .says("does not conform: 1 fault")
        .says(&format!("cause:       {cause}"));
}

#[test]
fn a_folder_excuses_its_own_fault_on_any_seed_and_no_other_under_the_same_rule() {
    let (known, fault) = (tempdir().unwrap(), "fifth_referrer_dropped");
    run(check(fault).arg("--out").arg(known.path())).exits(1).says("replay:      arcspec run ");
    let excusing = |variants: &str, seed| {
        run(seeded(variants, seed).args(["--cases=1500", "--known-failures"]).arg(known.path()))
    };
    for seed in 2..5 {
        excusing(fault, seed).succeeds().says("conforms: 1 known fault");
    }
    excusing(&format!("{fault},load_returns_dying"), 2).exits(1).says("1 fault, 1 known fault");
    excusing("", 2).exits(1).says("UNEXPECTED PASS").says(".arc no longer fails");
}

#[test]
fn out_can_be_the_folder_of_known_failures() {
    let folder = tempdir().unwrap();
    for status in [1, 0, 0] {
        let mut check = check("store_dying_returns_it");
        run(check.arg("--known-failures").arg(folder.path()).arg("--out").arg(folder.path()))
            .exits(status);
        assert_eq!(files_in(folder.path(), "arc").len(), 1);
    }
}

#[test]
fn a_file_of_rule_ids_excuses_those_rules_and_an_unexpected_pass_fails() {
    let folder = tempdir().unwrap();
    let known = file(&folder, "known.txt", "weak.store-dying  # not yet fixed\n");
    run(check("store_dying_returns_it").arg("--known-failures").arg(&known))
        .succeeds()
        .says("1 known fault");
    run(check("").arg("--known-failures").arg(&known)).exits(1).says("UNEXPECTED PASS");
}

#[test]
fn a_known_script_that_cannot_be_read_or_run_is_an_error() {
    for (text, cause) in [("a = nwe", "x.arc:1:5: "), ("a = new own-count", "x.arc cannot run: ")] {
        let folder = tempdir().unwrap();
        file(&folder, "x.arc", text);
        run(check("").arg("--known-failures").arg(folder.path())).exits(2).says(cause);
    }
}

struct Busy(Child);

impl Drop for Busy {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
#[cfg_attr(
    not(all(target_arch = "x86_64", target_os = "linux")),
    ignore = "needs controlled races"
)]
fn the_same_scripts_are_saved_on_one_busy_processor() {
    let saved = |command: &mut Command| {
        let out = tempdir().unwrap();
        run(command.args(["--cases=600", "--out"]).arg(out.path())).exits(1);
        Vec::from_iter(files_in(out.path(), "arc").iter().map(|it| read_to_string(it).unwrap()))
    };
    let check = || seeded("race_release,store_dying_aborts,return_outlives_pop", 6);
    let idle = saved(check().arg("--jobs=3"));
    let mut spin = on_one_processor(Command::new("sh").args(["-c", "while :; do :; done"]));
    let _busy = [(); 4].map(|()| Busy(spin.spawn().unwrap()));
    assert_eq!(saved(&mut on_one_processor(&check())), idle);
    assert_eq!(idle.len(), 3, "{idle:?}");
}

#[test]
#[ignore = "takes half an hour"]
fn measure_faults_and_pairs_of_faults() {
    let (all, folders) = ([faults(false), faults(true)].concat(), tempdir().unwrap());
    let folder = |fault: &str| folders.path().join(fault);
    let is_one = |fault: &&&str| {
        violations(&report(seeded(fault, 1).arg("--out").arg(folder(fault))).1).len() == 1
    };
    let once = all.iter().filter(is_one).count();
    let status = |variants: &str, seed, known: &Path| {
        run(seeded(variants, seed).args(["--fail-fast", "--known-failures"]).arg(known)).status
    };
    let (mut random, mut caught, mut alarms) = (SplitMix64::seed_from_u64(0), 0, Vec::new());
    for seed in 2..62 {
        let first = random.next_u64() as usize % all.len();
        let second = (first + 1 + random.next_u64() as usize % (all.len() - 1)) % all.len();
        let (first, second) = (all[first], all[second]);
        caught += u32::from(status(&format!("{first},{second}"), seed, &folder(first)) == Some(1));
        alarms.extend((status(first, seed, &folder(first)) != Some(0)).then_some(first));
    }
    println!(
        "{once} of {} are reported once; {caught} of 60 second faults fail; alarms: {alarms:?}",
        all.len()
    );
    assert!(once * 10 >= all.len() * 9 && caught >= 57 && alarms.is_empty());
}
