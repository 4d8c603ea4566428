//! The standalone C: exported suites and reproducers, built and run as their readers would.

mod common;

use arcspec::c::{self, Selection, Test};
use arcspec::failure::{Failure, Position, Symptom};
use arcspec::feature::{Feature, Features};
use arcspec::generate::{Generator, Suite};
use arcspec::report::{Finding, Report};
use arcspec::{Rule, Script};
use common::{Ran, arcspec, cc, libarcrt, program, run, test_port, variants};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::{TempDir, tempdir};

const WARNINGS: [&str; 5] = ["-std=c11", "-trigraphs", "-Wall", "-Wextra", "-Werror"];

/// Text that would end a comment, a string or a shell word if it were not kept as text.
const AWKWARD: &str = "<a&b> \"c\" 'd' */ /* ??/\n e\\\n*\\\n/ \r%s%n é\u{202e}\\";

/// A C file that has been compiled.
struct Built(TempDir);

impl Built {
    fn new(source: &Path) -> Self {
        let folder = tempdir().unwrap();
        let object = folder.path().join("test.o");
        run(cc().args(WARNINGS).arg("-c").arg(source).arg("-o").arg(object)).succeeds();
        Self(folder)
    }

    fn from_files(files: &[(&str, String)]) -> Self {
        let folder = tempdir().unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        Self::new(&folder.path().join(files[0].0))
    }

    fn export(options: &[&str]) -> Self {
        let folder = tempdir().unwrap();
        run(arcspec().arg("export").arg(folder.path()).args(options)).succeeds();
        Self::new(&folder.path().join("tests.c"))
    }

    fn link(&self, library: &Path) -> PathBuf {
        let executable = self.0.path().join(library.file_stem().unwrap());
        let mut cc = cc();
        cc.arg(self.0.path().join("test.o")).arg(library);
        cc.args(["-pthread", "-Xlinker", "-rpath", "-Xlinker"]);
        run(cc.arg(library.parent().unwrap()).arg("-o").arg(&executable)).succeeds();
        executable
    }
}

fn varied(mut command: Command, variant: &str, arguments: &[&str]) -> Ran {
    run(command.env("ARC_TEST_VARIANT", variant).args(arguments))
}

/// The passed, failed and skipped of a suite's closing line.
fn totals(ran: &Ran) -> [usize; 3] {
    let line = ran.stdout.lines().last().unwrap();
    let mut parts = line.split(", ");
    ["passed", "failed", "skipped"].map(|word| {
        let count = parts.next().unwrap().strip_suffix(word).unwrap();
        count.trim().parse().unwrap()
    })
}

fn objc_only() -> Features {
    Feature::OwnCount | Feature::Block | Feature::Send | Feature::Associate
}

fn test(name: &str, script: &str) -> Test {
    let (name, script) = (name.into(), script.parse().unwrap());
    Test { name, script }
}

/// The report of a check on the test port that found `script` to break `rule`.
fn report(rule: Rule, script: Script) -> Report {
    let failure = Failure {
        rule,
        symptom: Symptom::Early,
        expected: AWKWARD.into(),
        observed: AWKWARD.into(),
        position: Position::default(),
    };
    let finding = Finding { failure, script, modes: Vec::new(), mode: 0, reproducible: true };
    Report {
        unselected: Vec::new(),
        target: test_port().display().to_string(),
        family: "C port".into(),
        seed: 0,
        strict: true,
        programs: 1,
        calls: 1,
        seconds: 0.0,
        rules: Vec::new(),
        findings: vec![finding],
    }
}

fn reproducer(report: &Report) -> String {
    c::reproducer(&report.findings[0], report)
}

/// Runs the commands in a reproducer's opening comment.
fn follow_instructions(file: &Path, variant: &str) -> Ran {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().skip_while(|line| !line.starts_with(" *     cc "));
    let commands: Vec<_> = lines.take(2).map(|line| &line[2..]).collect();
    let mut shell = Command::new("bash");
    shell.current_dir(file.parent().unwrap());
    varied(shell, variant, &["-ec", &commands.join("\n")])
}

fn passes_on_legal_ports(suite: &Built, at_least: usize) {
    let on_test_port = suite.link(&test_port());
    let mut runs = vec![run(&mut program(suite.link(&libarcrt())))];
    let legal = variants("LEGAL").into_iter();
    runs.extend(legal.map(|variant| varied(program(&on_test_port), variant, &[])));
    for ran in runs {
        let ran = ran.succeeds().says(": no own-count objects");
        let [passed, failed, skipped] = totals(&ran);
        assert!(passed >= at_least && failed == 0, "{}", ran.stdout);
        let shown = ran.stdout.lines().filter(|line| line.starts_with("skip "));
        assert_eq!(shown.count(), skipped);
    }
}

#[test]
fn a_suite_passes_on_every_legal_port() {
    let options = ["--cases", "40", "--soaks", "4", "--races", "1"];
    passes_on_legal_ports(&Built::export(&options), 40);
}

#[test]
#[ignore = "needs two minutes"]
fn measure_the_default_suite_on_every_variant() {
    let suite = Built::export(&[]);
    passes_on_legal_ports(&suite, 350);
    let executable = suite.link(&test_port());
    let escapes = |fault: &&str| {
        varied(program(&executable), fault, &["--fail-fast", "--hang", "2"]).status != Some(1)
    };
    let faults = variants("FAULT");
    let missed: Vec<_> = faults.iter().copied().filter(escapes).collect();
    println!("{} of {} are missed: {missed:?}", missed.len(), faults.len());
    assert!(missed.len() * 5 < faults.len());
}

#[test]
#[ignore = "needs clang"]
fn clang_has_no_warnings_either() {
    let folder = tempdir().unwrap();
    run(arcspec().arg("export").arg(folder.path())).succeeds();
    let strict = report(Rule::PoolOrder, "push p; repeat 2 { a = new }".parse().unwrap());
    fs::write(folder.path().join("reproducer.c"), reproducer(&strict)).unwrap();
    let mut clang = Command::new("clang");
    clang.current_dir(&folder).args(WARNINGS);
    run(clang.args(["-fsyntax-only", "tests.c", "reproducer.c"])).succeeds();
}

/// For each test that fails: the rule, what was expected, and what was observed.
fn failures(
    output: &str,
    heading: impl Fn(&str) -> Option<(&str, &str)>,
) -> BTreeMap<&str, Vec<&str>> {
    let (mut failures, mut current) = (BTreeMap::<_, Vec<_>>::new(), "");
    for line in output.lines() {
        if let Some((name, rule)) = heading(line) {
            failures.insert(name, vec![rule]);
            current = name;
        } else if !line.starts_with(' ') {
            current = "";
        } else if let Some(("  expected" | "  observed", text)) = line.split_once(':')
            && let Some(failure) = failures.get_mut(current)
            && !failure[0].starts_with("safety.")
        {
            failure.push(text.trim());
        }
    }
    failures
}

/// The C judge is a second implementation, so it must give the first one's verdicts, word for word.
#[test]
fn the_c_judge_agrees_with_the_rust_judge() {
    // None of these uses freed memory or depends on addresses, which differ between the two.
    let faults = [
        "pop_stops_at_inner_pool",
        "empty_pop_overruns",
        "pop_counts_entries_once",
        "nested_pop_ends_pop",
        "merge_crosses_boundary",
        "dealloc_reentered",
        "retain_tagged_returns_null",
        "release_null_crashes",
        "store_strong_stores_last",
        "store_strong_same_retains",
        "claim_takes_autorelease",
        "return_enters_inner_pool",
        "return_outlives_pop",
        "unsafe_claim_never_releases",
        "store_null_ignored",
        "store_returns_old",
        "store_dying_returns_it",
        "destroy_stays_registered",
        "load_returns_dying",
        "load_weak_not_autoreleased",
        "foreign_release_never_deallocs",
    ];
    let selection = Selection {
        seed: 2,
        programs: 80,
        soaks: 0,
        races: 0,
        without: objc_only() | Feature::Bulk | Feature::RunLoop,
    };
    let tests = selection.tests();
    let built = Built::from_files(&c::suite(&tests, ""));
    let executable = built.link(&test_port());
    let scripts = tempdir().unwrap();
    for Test { name, script } in &tests {
        fs::write(scripts.path().join(name), script.to_string()).unwrap();
    }
    let names: Vec<_> = tests.iter().map(|test| test.name.as_str()).collect();
    let mut rules = BTreeSet::new();
    for fault in faults {
        let mut replay = arcspec();
        replay.current_dir(&scripts).args(["run", "--port"]).arg(test_port());
        let (rust, c) = (varied(replay, fault, &names), varied(program(&executable), fault, &[]));
        let rust = failures(&rust.stdout, |line| {
            let (name, rest) = line.split_once(": FAILED: ")?;
            Some((name, rest.split(' ').next()?))
        });
        let c = failures(&c.stdout, |line| line.strip_prefix("FAIL ")?.split_once(": "));
        for name in &names {
            assert_eq!(c.get(name), rust.get(name), "{name} on {fault}");
        }
        rules.extend(c.into_values().map(|failure| failure[0].to_owned()));
    }
    assert!(rules.len() >= 15, "only {rules:?} were compared");
}

#[test]
fn a_crash_exit_hang_or_leak_is_named_and_stops_no_other_test() {
    let tests = [
        test("crash", "release nil"),
        test("exit", "push p; repeat 9000 { a = new; autorelease a }"),
        test("hang", "a = new { load w; load w }; w = weak a; release a"),
        test("leak", "soak 16\nrepeat 50 { a = new; w = weak a; release a; destroy w }"),
        test("sound", "a = new; expect gone a"),
    ];
    let built = Built::from_files(&c::suite(&tests, ""));
    let executable = built.link(&test_port());
    let faults = "release_null_crashes,full_stack_exits,load_dying_keeps_lock";
    let ran =
        varied(program(&executable), faults, &["--hang", "1", "crash", "exit", "hang", "sound"])
            .exits(1)
            .says("FAIL crash: safety.crash")
            .says("during objc_release\n    release nil\n")
            .says("FAIL exit: safety.crash")
            .says("FAIL hang: safety.hang")
            .says("ok   sound");
    assert_eq!(totals(&ran), [1, 3, 0]);
    let leak = varied(program(&executable), "leak_weak_targets", &["leak"]);
    if !leak.stdout.contains("skip leak: ") {
        leak.exits(1).says("FAIL leak: safety.leak");
    }
    varied(program(&executable), "", &["no-such-test"]).exits(2);
    varied(program(&executable), "", &["--no-such-option"]).exits(2);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs a native cc")]
fn check_saves_reproducers_that_fail_only_while_the_fault_is_there() {
    for (variant, rule) in [("fifth_referrer_dropped", "weak"), ("oldest_first", "pool.order")] {
        let out = tempdir().unwrap();
        let mut check = arcspec();
        check.arg("check").arg(test_port()).arg("--out").arg(out.path());
        let options =
            ["--strict", "--seed", "1", "--cases", "1500", "--without", "races,soaks,threads"];
        varied(check, variant, &options).says(rule);
        let files = fs::read_dir(&out).unwrap().map(|file| file.unwrap().path());
        let files: Vec<_> = files.filter(|path| path.extension() == Some("c".as_ref())).collect();
        assert!(!files.is_empty());
        for file in files {
            assert_ne!(follow_instructions(&file, variant).status, Some(0), "{file:?}");
            follow_instructions(&file, "").succeeds().says("ok   ");
        }
    }
}

/// A strict reproducer runs every skip rule of the executor against the model's own trace.
#[test]
fn the_c_executor_follows_the_model_event_for_event() {
    let generator =
        Generator { features: Features::all() - objc_only() - Feature::Bulk, strict: true };
    let reckless = "a = new { release self; autorelease self }; autorelease a; count result\n\
                    on t { b = new traced { c = new; return c }; autorelease b }; exit t\n\
                    run-loop { repeat 5 step 2 { d[i] = new; w[i] = weak d[i] }; wait }; peek w[3]";
    let generated = (0..4).map(|number| generator.case(3, Suite::Programs, number));
    for script in generated.chain([reckless.parse().unwrap()]) {
        let text = reproducer(&report(Rule::ModelTrace, script));
        let built = Built::from_files(&[("test.c", text)]);
        run(&mut program(built.link(&libarcrt()))).succeeds();
    }
}

#[test]
fn a_reproducer_holds_only_what_its_script_needs_and_builds_without_warnings() {
    let race = "race 100 own-count\n{ release a; x = copy w }\n{ autorelease a }";
    let parts = ["pthread_create", "objc_destroyWeak", "mallinfo2", "objc_msg_lookup"];
    for (family, script, expected) in [
        ("C port", "a = new", [false; 4]),
        ("C port", "race 100\n{ release a }\n{ }", [true, false, false, false]),
        ("ObjFW", "on t { a = new tagged; send a }", [true, false, false, true]),
        ("ObjFW 1.3", "soak 4\na = new; w = weak a", [false, true, true, true]),
        ("libobjc2", "a = new block; associate a; b = new immortal", [false, false, false, true]),
        ("libobjc2", race, [true, true, false, true]),
    ] {
        let mut report = report(Rule::SafetyCrash, script.parse().unwrap());
        (report.family, report.findings[0].mode) = (family.into(), 1);
        let text = reproducer(&report);
        assert_eq!(parts.map(|part| text.contains(part)), expected, "{script}");
        Built::from_files(&[("test.c", text)]);
    }
}

#[test]
fn users_text_and_names_stay_text() {
    let script = "push main; int = new; objc_release = retain int; a-b = new; a_b = new\n\
                  été = weak a-b; script = new; errno = new; autorelease a-b; release a_b; pop main";
    let built = Built::from_files(&c::suite(&[test(AWKWARD, script)], AWKWARD));
    run(&mut program(built.link(&test_port()))).succeeds().says(&format!("ok   {AWKWARD}\n"));

    let folder = tempdir().unwrap();
    let library = folder.path().join(AWKWARD).join("port.so");
    fs::create_dir_all(library.parent().unwrap()).unwrap();
    fs::copy(test_port(), &library).unwrap();
    let mut report = report(Rule::PoolDrain, script.parse().unwrap());
    report.target = library.display().to_string();
    let file = folder.path().join("pool.drain.c");
    fs::write(&file, reproducer(&report)).unwrap();
    Built::new(&file);
    if cfg!(target_arch = "x86_64") {
        follow_instructions(&file, "").succeeds();
    }
}

#[test]
fn export_is_seeded_leaves_features_out_and_spares_other_files() {
    let folder = tempdir().unwrap();
    let export = |options: &[&str]| {
        let mut export = arcspec();
        export.arg("export").arg(folder.path());
        run(export.args(["--cases", "20", "--soaks", "2"]).args(options))
    };
    let tests = |options| {
        export(options).succeeds();
        fs::read_to_string(folder.path().join("tests.c")).unwrap()
    };
    let first = tests(&[]);
    assert_eq!(first, tests(&[]));
    let body = |text: &str| text.split_once("#include").unwrap().1.to_owned();
    assert_ne!(body(&first), body(&tests(&["--seed", "2"])));
    let narrow = tests(&["--without", "weak,races"]);
    for left_out in ["Weak", "run_race"] {
        assert!(first.contains(left_out) && !narrow.contains(left_out));
    }
    export(&["--races", "10001"]).exits(2).says("10001");
    fs::write(folder.path().join("README.md"), "mine").unwrap();
    export(&[]).exits(2).says("README.md is not from an earlier export");
}
