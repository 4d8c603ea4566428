//! From a fuzzer's artifact to a script, with `arcspec shrink`.

mod common;

use arbitrary::{Arbitrary, Unstructured};
use arcspec::fuzz::{Fuzzer, Input, Settings};
use arcspec::{Feature, Script};
use common::{PACKAGE, Ran, arcspec, compile, run, test_port};
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use rstest::rstest;
use std::fs;
use std::path::{Path, PathBuf};

fn random_inputs(count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut random = SplitMix64::seed_from_u64(0);
    (0..count).map(move |_| {
        let mut bytes = vec![0; 400];
        random.fill_bytes(&mut bytes);
        bytes
    })
}

/// The test port with this fault built in, so that this process can open it too.
fn faulty_port(fault: &str) -> PathBuf {
    let mut arguments = common::files_in(&Path::new(PACKAGE).join("tests/ports"), "c");
    arguments.push(format!("-DARC_TEST_VARIANT=\"{fault}\"").into());
    compile(&format!("fuzz-{fault}"), &arguments)
}

fn shrink(file: &Path, arguments: &[&str], variables: &[(&str, &str)]) -> Ran {
    let mut command = arcspec();
    command.arg("shrink").arg(file).args(arguments);
    run(command.envs(variables.iter().copied()))
}

#[test]
fn an_artifact_becomes_a_short_script_that_fails() {
    let port = faulty_port("store_null_ignored");
    let settings = Settings {
        library: Some(port.clone()),
        without: Feature::Threads | Feature::Copy,
        ..Settings::default()
    };
    let input = |bytes: &[u8]| Input::arbitrary_take_rest(Unstructured::new(bytes)).unwrap();
    let mut fuzzer = Fuzzer::new(settings.clone()).unwrap();
    let (bytes, failure) = random_inputs(2000)
        .find_map(|bytes| fuzzer.run(&input(&bytes)).err().map(|failure| (bytes, failure)))
        .unwrap();
    let decoded = fuzzer.decode(&input(&bytes)).to_string();

    let folder = tempfile::tempdir().unwrap();
    let artifact = folder.path().join("port/crash-0");
    let saved = artifact.with_extension("min.arc");
    fs::create_dir(folder.path().join("port")).unwrap();
    fs::write(&artifact, &bytes).unwrap();
    let port = port.to_str().unwrap();
    let variables = [("ARCSPEC_PORT", port), ("ARCSPEC_WITHOUT", "threads, copy")];
    // With no time to shrink, the script is what the command decoded.
    shrink(&artifact, &["--time", "0s"], &variables).exits(1);
    assert_eq!(fs::read_to_string(&saved).unwrap(), decoded);
    shrink(&artifact, &[], &variables).exits(1).says("FAILED: weak.");
    assert!(Script::load(&saved).unwrap().steps() <= 6);
    run(arcspec().arg("run").arg(&saved).args(["--port", port])).exits(1);

    let excusing = Settings { known: failure.rule.into(), ..settings };
    assert_eq!(Fuzzer::new(excusing).unwrap().run(&input(&bytes)), Ok(false));
}

#[test]
fn a_script_that_crashes_is_shrunk() {
    let folder = tempfile::tempdir().unwrap();
    let (long, short) = (folder.path().join("long.arc"), folder.path().join("short.arc"));
    let text = "push p; a = new; w = weak a; b = new { x = weak self }; autorelease b; pop p";
    fs::write(&long, text).unwrap();
    let port = test_port();
    let arguments = ["--port", port.to_str().unwrap(), "--out", short.to_str().unwrap()];
    shrink(&long, &arguments, &[]).exits(2).says("does not fail");
    assert!(!short.exists());
    shrink(&long, &arguments, &[("ARC_TEST_VARIANT", "store_dying_aborts")]).exits(1);
    assert!(Script::load(&short).unwrap().steps() <= 3);
}

#[rstest]
#[case("parser/seed-race", "ARCSPEC_PORT", "", "give --target")]
#[case("port/missing", "ARCSPEC_PORT", "", "cannot read")]
#[case("port/seed-short", "ARCSPEC_PORT", "", "does not fail on the built-in runtime")]
#[case("port/seed-short", "ARCSPEC_PORT", "missing.so", "cannot read missing.so")]
#[case("port/seed-short", "ARCSPEC_MODE", "1", "has no mode 1")]
#[case("port/seed-short", "ARCSPEC_STRICT", "yes", "ARCSPEC_STRICT: expected 0 or 1")]
#[case("port/seed-short", "ARCSPEC_WITHOUT", "weak,wek", "`wek` is no feature")]
#[case("port/seed-short", "ARCSPEC_KNOWN_FAILURES", "missing.txt", "missing.txt")]
fn what_cannot_be_shrunk_is_explained(
    #[case] file: &str,
    #[case] name: &str,
    #[case] value: &str,
    #[case] message: &str,
) {
    let file = Path::new(PACKAGE).join("../fuzz/corpus").join(file);
    shrink(&file, &[], &[(name, value)]).exits(2).says(message);
}
