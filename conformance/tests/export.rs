//! The standalone C: exported suites and reproducers, built and run as their readers would.
//! `power.rs` runs a reproducer of every planted fault.

mod common;

use common::{LEGAL_PORTS, Ran, arcspec, check, example_port, faults, files_in, libarcrt, link};
use common::{program, run, test_port, variants};
use rstest::rstest;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::{TempDir, tempdir};

fn export(options: &[&str]) -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    run(arcspec().arg("export").arg(folder.path()).args(options)).succeeds();
    let source = folder.path().join("tests.c");
    (folder, source)
}

fn varied(mut command: Command, variant: &str, arguments: &[&str]) -> Ran {
    run(command.env("ARC_TEST_VARIANT", variant).args(arguments))
}

/// The passed, failed and skipped of a suite's closing line.
fn totals(ran: &Ran) -> [usize; 3] {
    let mut parts = ran.stdout.lines().last().unwrap().split(", ");
    ["passed", "failed", "skipped"]
        .map(|word| parts.next().unwrap().strip_suffix(word).unwrap().trim().parse().unwrap())
}

/// Runs the commands in a reproducer's opening comment.
fn follow_instructions(file: &Path, variant: &str) -> Ran {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().skip_while(|line| !line.starts_with(" *     cc "));
    let commands = Vec::from_iter(lines.take(2).map(|line| &line[2..]));
    let mut shell = Command::new("bash");
    shell.current_dir(file.parent().unwrap());
    varied(shell, variant, &["-ec", &commands.join("\n")])
}

fn passes_on(ports: &[&str], source: &Path, at_least: usize) -> PathBuf {
    let on_test_port = link(source, &test_port());
    let mut runs = vec![run(&mut program(link(source, &libarcrt())))];
    runs.extend(ports.iter().map(|variant| varied(program(&on_test_port), variant, &[])));
    for ran in runs {
        let ran = ran.succeeds().says("\n  no objects.new_own_count\n");
        let [passed, failed, skipped] = totals(&ran);
        assert!(passed >= at_least && failed == 0, "{}", ran.stdout);
        assert_eq!(ran.stdout.lines().filter(|line| line.starts_with("skip ")).count(), skipped);
    }
    on_test_port
}

#[test]
fn a_suite_passes_on_every_legal_port() {
    let (_folder, source) =
        export(&["--seed", "5", "--cases", "60", "--soaks", "10", "--races", "1"]);
    passes_on(&LEGAL_PORTS, &source, 90);
}

/// The faults that the default check catches, and the default suite is known to miss.
const MISSED: [&str; 24] = [
    "claim_takes_older_return",
    "unsafe_claim_clears_flag_last",
    "batch_load_resurrects",
    "association_remove_all_in_place",
    "association_remove_all_clears_flag_last",
    "association_sweep_skips_repeats",
    "association_sweep_not_reentrant",
    "association_of_dying_hidden",
    "property_releases_first",
    "monitor_reentry_never_left",
    "block_count_saturates",
    "block_loaded_during_dispose",
    "block_release_skips_zeroing",
    "ancestor_loaded",
    "ancestor_associations_hidden",
    "deep_dealloc_dropped",
    "deep_associations_kept",
    "freed_association_read",
    "exit_dealloc_has_no_state",
    "dealloc_holds_own_monitor",
    "pop_holds_global_lock",
    "foreign_load_awaits_zeroing",
    "leak_monitors_of_dying",
    "leak_plain_blocks",
];

/// The leaks that slow the test port down so much that a soak does not end in good time.
const SLOW: [&str; 3] = ["leak_empty_boundary", "leak_weak_entries", "leak_plain_byrefs"];

/// The faults that the default suite misses, once it has passed on `ports`.
fn missed_by_default(ports: &[&str], faults: &[&'static str]) -> Vec<&'static str> {
    let (_folder, source) = export(&["--races", "0"]);
    let executable = passes_on(ports, &source, 400);
    let escapes = |fault: &&str| {
        varied(program(&executable), fault, &["--fail-fast", "--hang", "2"]).status != Some(1)
    };
    let missed = Vec::from_iter(faults.iter().copied().filter(escapes));
    println!("{} of {} are missed: {missed:?}", missed.len(), faults.len());
    missed
}

#[test]
#[ignore = "needs three minutes"]
fn the_default_suite_passes_legal_ports_and_catches_the_faults_that_are_not_listed() {
    println!("skipped: {MISSED:?} and {SLOW:?}");
    let mut faults = faults(false);
    faults.retain(|fault| !MISSED.contains(fault) && !SLOW.contains(fault));
    // A few faults of hash tables depend on addresses, which differ from run to run.
    assert!(missed_by_default(&LEGAL_PORTS, &faults).len() <= 4);
}

#[test]
#[ignore = "takes ten minutes, and the suite falls short of it"]
fn measure_the_default_suite_on_every_legal_variant_and_95_percent_of_faults() {
    let (slow, rest): (Vec<_>, Vec<_>) =
        faults(false).into_iter().partition(|it| SLOW.contains(it));
    let missed = slow.len() + missed_by_default(&variants("LEGAL"), &rest).len();
    assert!(missed * 100 <= (slow.len() + rest.len()) * 5);
}

#[test]
#[ignore = "needs clang"]
fn clang_has_no_warnings_either() {
    let (folder, _) = export(&["--cases", "60", "--soaks", "10"]);
    run(check("claim_ignores_site,store_null_ignored,leak_pages").arg("--out").arg(folder.path()))
        .exits(1);
    let mut clang = Command::new("clang");
    clang.args(["-std=c11", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]);
    run(clang.args(files_in(folder.path(), "c"))).succeeds();
}

#[test]
fn a_failure_of_any_kind_is_shown_and_stops_no_other_test() {
    let (_folder, source) = export(&["--cases", "0", "--soaks", "0", "--races", "0"]);
    let executable = link(&source, &test_port());
    for (fault, tests, message) in [
        ("pop_stops_at_inner_pool", "example", "Assertion `deallocs == 2' failed."),
        ("store_dying_aborts", "example", "  it dies of signal 6\n    a = new { w = weak self }\n"),
        ("full_stack_exits,tiny_pages", "04", "  it exits with status "),
        ("load_dying_keeps_lock", "example", "  it hangs\n"),
    ] {
        let ran = varied(program(&executable), fault, &["--hang", "1", tests, "01"])
            .exits(1)
            .says(message);
        assert!(totals(&ran)[0] > 0, "{}", ran.stdout);
    }
    varied(program(&executable), "", &["no-such-test"]).exits(2);
    varied(program(&executable), "", &["--no-such-option"]).exits(2);
    let incomplete =
        example_port("export-incomplete", &[("objc_moveWeak(", "lost_moveWeak(")], &[]);
    run(&mut program(link(&source, &incomplete)))
        .exits(2)
        .says("has no objc_moveWeak, but has others");
}

#[rstest]
#[case("oldest_first", "pool.order")]
#[case("hand_off_never", "return.hand-off")]
#[case("move_keeps_source", "weak.move-source")]
#[case("opaque_weak", "weak.bits")]
#[case("exit_leaks_pools", "pool.thread-exit")]
#[case("no_pool_aborts", "pool.missing")]
#[case("over_release_aborts", "count.unbalanced-self")]
fn a_difference_that_fails_a_strict_check_has_a_reproducer(
    #[case] variant: &str,
    #[case] rule: &str,
) {
    let out = tempdir().unwrap();
    run(check(variant)
        .args(["--strict", "--without", "races,soaks,bulk", "--out"])
        .arg(out.path()))
    .exits(1);
    assert!(out.path().join(format!("{rule}-1.c")).exists());
    for source in files_in(out.path(), "c") {
        let (executable, text) =
            (link(&source, &test_port()), fs::read_to_string(&source).unwrap());
        assert_ne!(varied(program(&executable), variant, &[]).status, Some(0), "{text}");
        assert_eq!(varied(program(&executable), "", &[]).status, Some(0), "{text}");
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs a native cc")]
fn a_reproducers_own_commands_work_whatever_the_librarys_path() {
    // It would end a comment, a string or a shell word if it were not kept as text.
    const AWKWARD: &str = "<a&b> \"c\" 'd' */ /* ??/\n e\\\n*\\\n/ \r%s%n é\u{202e}\\";
    let (folder, fault) = (tempdir().unwrap(), "store_null_ignored");
    for name in ["plain", AWKWARD] {
        let (library, out) = (folder.path().join(name).join("port.so"), folder.path().join("out"));
        fs::create_dir_all(library.parent().unwrap()).unwrap();
        fs::copy(test_port(), &library).unwrap();
        let mut check = arcspec();
        check.arg("check").arg(&library).arg("--out").arg(&out);
        varied(check, fault, &["--fail-fast", "--seed=1"]).exits(1);
        let source = &files_in(&out, "c")[0];
        link(source, &test_port());
        follow_instructions(source, fault).says("Assertion");
        follow_instructions(source, "").succeeds();
    }
}

#[test]
fn export_is_seeded_leaves_features_out_and_spares_other_files() {
    let folder = tempdir().unwrap();
    let export = |options: &[&str]| {
        run(arcspec()
            .arg("export")
            .arg(folder.path())
            .args(["--cases", "20", "--soaks", "2"])
            .args(options))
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
    for left_out in ["Weak", "race("] {
        assert!(first.contains(left_out) && !narrow.contains(left_out));
    }
    link(&folder.path().join("tests.c"), &test_port());
    export(&["--races", "10001"]).exits(2).says("10001");
    fs::write(folder.path().join("README.md"), "mine").unwrap();
    export(&[]).exits(2).says("README.md is not a file that arcspec wrote");
    assert_eq!(fs::read_to_string(folder.path().join("tests.c")).unwrap(), narrow);
}
