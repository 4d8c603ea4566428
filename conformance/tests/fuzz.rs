//! The fuzz targets' logic on the seed corpus, and `arcspec shrink`.

mod common;

use arcspec::fuzz::{Fuzzer, Settings, Target, check_parser};
use arcspec::library::Library;
use arcspec::program::{Op, Plan, walk};
use arcspec::{Builtin, Feature, Port, Script};
use common::{PACKAGE, Ran, arcspec, compile, run, test_port};
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use rstest::rstest;
use std::fs;
use std::path::{Path, PathBuf};

fn seeds(target: &str) -> Vec<(PathBuf, Vec<u8>)> {
    let files = fs::read_dir(format!("{PACKAGE}/../fuzz/corpus/{target}")).unwrap();
    let seeds: Vec<_> = files
        .map(Result::unwrap)
        .filter(|file| file.file_name().to_string_lossy().starts_with("seed-"))
        .map(|file| (file.path(), fs::read(file.path()).unwrap()))
        .collect();
    assert!(seeds.len() >= 5);
    seeds
}

fn random_inputs(count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut random = SplitMix64::seed_from_u64(0);
    (0..count).map(move |_| {
        let mut bytes = vec![0; 400];
        random.fill_bytes(&mut bytes);
        bytes
    })
}

#[rstest]
fn seeds_run_and_pass(
    #[values(Target::SingleThread, Target::MultiThread, Target::Port)] target: Target,
) {
    let mut fuzzer = Fuzzer::new(Settings::of(target).unwrap()).unwrap();
    let mut longest = 0;
    for (path, bytes) in seeds(&target.to_string()) {
        assert_eq!(fuzzer.run(&bytes), Ok(true), "{}", path.display());
        longest = longest.max(Plan::new(&fuzzer.decode(&bytes)).steps);
    }
    assert!(longest > 1000, "no seed could fill a page");
}

#[test]
fn the_parsers_seeds_round_trip() {
    for (path, bytes) in seeds("parser") {
        assert!(check_parser(&bytes), "{}", path.display());
    }
    assert!(!check_parser(b"a = \xFF"));
}

#[rstest]
#[case(Target::SingleThread, 0..=0)]
#[case(Target::MultiThread, 35..=70)]
fn threads_take_their_share_of_statements(
    #[case] target: Target,
    #[case] percent: std::ops::RangeInclusive<usize>,
) {
    let settings = Settings::of(target).unwrap();
    let (mut all, mut elsewhere) = (0, 0);
    for bytes in random_inputs(300) {
        walk(&settings.decode(&bytes, Builtin.features()).ops, &mut |op| {
            all += 1;
            if let Op::On { body, .. } = op {
                walk(body, &mut |_| elsewhere += 1);
            }
        });
    }
    assert!(percent.contains(&(100 * elsewhere / all)), "{elsewhere} of {all}");
}

#[test]
fn costly_inputs_are_run_rarely_but_not_never() {
    let mut fuzzer = Fuzzer::new(Settings::of(Target::SingleThread).unwrap()).unwrap();
    let (mut offered, mut spent, mut longest) = (0, 0, 0);
    for mut bytes in random_inputs(2000) {
        bytes[0] = 0xF8; // Repeats of a page or two.
        let steps = Plan::new(&fuzzer.decode(&bytes)).steps;
        offered += steps;
        if fuzzer.run(&bytes).unwrap() {
            spent += steps;
            longest = longest.max(steps);
        }
    }
    assert!(offered > 2000 * 1000 && spent < 2000 * 300, "{spent} of {offered}");
    assert!(longest > 2000);
}

/// The test port with this fault built in, so that this process can open it too.
fn faulty_port(fault: &str) -> PathBuf {
    let files = fs::read_dir(format!("{PACKAGE}/tests/ports")).unwrap();
    let mut arguments: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    arguments.retain(|path| path.extension() == Some("c".as_ref()));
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
    let mut settings = Settings {
        library: Some(port.clone()),
        without: Feature::Threads | Feature::Copy,
        ..Settings::default()
    };
    let mut fuzzer = Fuzzer::new(settings.clone()).unwrap();
    let (bytes, failure) = random_inputs(2000)
        .find_map(|bytes| fuzzer.run(&bytes).err().map(|failure| (bytes, failure)))
        .unwrap();
    let features = Library::open(&port, 0).unwrap().features();
    let decoded = settings.decode(&bytes, features).to_string();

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

    settings.known.rules.insert(failure.rule);
    assert_eq!(Fuzzer::new(settings).unwrap().run(&bytes), Ok(false));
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
