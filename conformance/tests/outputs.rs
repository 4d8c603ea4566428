//! The files that a check writes, and the files of the user's that it must not.

mod common;

use common::{arcspec, check, file, files_in, run, test_port};
use rstest::rstest;
use std::fs::{self, read_to_string};
use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use tempfile::tempdir;

const FAULT: &str = "store_dying_returns_it";
const SCRIPT: &str = "weak.store-dying-1.arc";

fn quick(variant: &str) -> Command {
    let mut command = check(variant);
    command.arg("--without=bulk,races,soaks");
    command
}

fn names(folder: &Path) -> Vec<String> {
    files_in(folder, "arc")
        .iter()
        .map(|path| path.file_name().unwrap().display().to_string())
        .collect()
}

#[rstest]
fn a_report_replaces_only_a_report_of_its_own_kind(
    #[values("--json", "--junit", "--html")] option: &str,
) {
    let folder = tempdir().unwrap();
    let library = folder.path().join("libobjc.so");
    fs::copy(test_port(), &library).unwrap();
    let others = [
        ("a.json", "{\"format\": 1}"),
        ("a.xml", "<?xml version=\"1.0\"?>"),
        ("a.html", "<!DOCTYPE html>"),
    ];
    for path in others.map(|(name, text)| file(&folder, name, text)).into_iter().chain([library]) {
        let before = fs::read(&path).unwrap();
        let ran =
            run(arcspec().args(["check", option]).arg(&path)).exits(2).says("would overwrite");
        assert!(!ran.stdout.contains("seed"), "the search began");
        assert_eq!(fs::read(&path).unwrap(), before);
    }
    let report = folder.path().join("new/report");
    for variant in ["", FAULT] {
        run(quick(variant).arg(option).arg(&report)).exits((!variant.is_empty()).into());
    }
    assert!(read_to_string(report).unwrap().contains("weak self"));
}

#[test]
fn every_path_is_tried_before_the_search() {
    let folder = tempdir().unwrap();
    let (taken, same) = (file(&folder, "taken", "mine"), folder.path().join("same"));
    let refused = |options: &[(&str, &Path)], cause: &str| {
        let mut command = quick("");
        options.iter().for_each(|(option, path)| _ = command.arg(option).arg(path));
        assert_eq!(run(&mut command).exits(2).says(cause).stdout, "");
    };
    refused(&[("--out", &taken)], "cannot write in");
    refused(&[("--html", &taken.join("report.html"))], "cannot write");
    refused(&[("--junit", folder.path())], "cannot write");
    refused(&[("--json", &same), ("--junit", &same)], "--junit would overwrite");
    run(quick("").args(["--json", "/dev/stdout"])).succeeds().says("\"format\": 1");
}

#[rstest]
#[case::no_such_library(&["missing.so"])]
#[case::no_such_rule(&["--rule", "wek"])]
#[case::no_such_file(&["--known-failures", "missing.txt"])]
#[case::no_such_option(&["--no-such-option"])]
#[case::another_output_is_refused(&["--html", "Cargo.toml"])]
fn an_old_green_report_does_not_outlive_exit_2(#[case] arguments: &[&str]) {
    let folder = tempdir().unwrap();
    let xml = folder.path().join("report.xml");
    run(quick("").arg("--junit").arg(&xml)).succeeds();
    assert!(!read_to_string(&xml).unwrap().contains("<error"));
    run(arcspec().arg("check").args(arguments).arg("--junit").arg(&xml)).exits(2);
    let xml = read_to_string(xml).unwrap();
    assert!(xml.contains("<error") && !xml.contains("pool.drain"), "{xml}");
}

#[test]
fn out_keeps_a_script_that_was_annotated_and_moves_aside_those_that_are_stale() {
    let out = tempdir().unwrap();
    let check = |variant| run(quick(variant).arg("--out").arg(out.path()));
    check(FAULT).exits(1).says(SCRIPT);
    check(FAULT).exits(1);
    assert_eq!(names(out.path()), [SCRIPT]);
    assert!(!out.path().join("earlier").exists());
    let script = read_to_string(out.path().join(SCRIPT)).unwrap();

    check("").succeeds();
    assert_eq!((names(out.path()), files_in(out.path(), "c")), (vec![], vec![]));
    assert_eq!(read_to_string(&files_in(&out.path().join("earlier"), "arc")[0]).unwrap(), script);

    check(FAULT).exits(1);
    let annotated = format!("# Reported upstream.\n{script}");
    file(&out, SCRIPT, &annotated);
    check(FAULT).exits(1).says("weak.store-dying-2.arc");
    check("").succeeds().says(&format!("{SCRIPT} is not from this check"));
    assert_eq!(names(out.path()), [SCRIPT]);
    assert_eq!(read_to_string(out.path().join(SCRIPT)).unwrap(), annotated);
}

#[test]
fn shrink_replaces_only_what_it_wrote() {
    let folder = tempdir().unwrap();
    let text = "push p; a = new { w = weak self }; release a";
    let (long, short) = (file(&folder, "long.arc", text), folder.path().join("short.arc"));
    let shrink = |out: &Path| {
        let mut command = arcspec();
        command
            .env("ARC_TEST_VARIANT", FAULT)
            .arg("shrink")
            .arg(&long)
            .arg("--port")
            .arg(test_port());
        run(command.arg("--out").arg(out))
    };
    shrink(&short).exits(1);
    shrink(&short).exits(1);
    shrink(&long).exits(2).says("is not a file that arcspec wrote");
    assert_eq!(read_to_string(&long).unwrap(), text);
}

/// Starts a long check, and gives it once it has printed a finding.
fn long_check(folder: &Path) -> (std::process::Child, impl Iterator<Item = String>) {
    // A background job inherits an ignored SIGINT.
    let (mut command, arcspec) = (Command::new("env"), arcspec());
    command.arg("--default-signal").arg(arcspec.get_program()).args(arcspec.get_args());
    command.env("ARC_TEST_VARIANT", FAULT).arg("check").arg(test_port()).current_dir(folder);
    command.args(["--time=10m", "--out=out", "--json=first/report.json", "--junit=report.xml"]);
    let mut child = command.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("found weak.store-dying")));
    (child, lines)
}

fn signal_group(child: &std::process::Child, signal: i32) {
    run(Command::new("sh").args(["-c", &format!("kill -{signal} -{}", child.id())])).succeeds();
}

#[rstest]
fn an_interrupted_check_keeps_what_it_found(#[values(2, 15, 9)] signal: i32) {
    let folder = tempdir().unwrap();
    let (mut child, lines) = long_check(folder.path());
    signal_group(&child, signal);
    let rest = Vec::from_iter(lines).join("\n");
    assert_eq!(child.wait().unwrap().signal(), Some(signal));
    assert_eq!(names(&folder.path().join("out")), [SCRIPT]);
    let xml = read_to_string(folder.path().join("report.xml")).unwrap();
    assert!(xml.contains("<error"), "{xml}");
    if signal != 9 {
        assert!(rest.contains("): weak.store-dying") && !rest.contains("): safety"), "{rest}");
        assert!(xml.contains("<failure") && xml.contains("interrupted"), "{xml}");
    }
}

#[test]
fn an_output_that_fails_stops_no_other() {
    let folder = tempdir().unwrap();
    let (mut child, lines) = long_check(folder.path());
    fs::remove_dir_all(folder.path().join("first")).unwrap();
    file(&folder, "first", "no folder");
    signal_group(&child, 15);
    lines.for_each(drop);
    child.wait().unwrap();
    assert!(read_to_string(folder.path().join("report.xml")).unwrap().contains("<failure"));
}

#[test]
fn reports_are_written_after_a_crash_and_an_error() {
    let folder = tempdir().unwrap();
    let [xml, page] = ["new/report.xml", "other/report.html"].map(|name| folder.path().join(name));
    let mut check = quick("release_null_crashes");
    run(check.args(["missing<&>.so", "--fail-fast", "--junit"]).arg(&xml).arg("--html").arg(&page))
        .exits(2);
    let xml = read_to_string(xml).unwrap();
    let document = roxmltree::Document::parse(&xml).unwrap();
    let case_of =
        |tag| document.descendants().find(|it| it.has_tag_name(tag))?.parent()?.attribute("name");
    assert_eq!([case_of("failure"), case_of("error")], [Some("safety.crash"), Some("check")]);
    let page = read_to_string(page).unwrap();
    for part in [
        "The check did not finish",
        "missing&lt;&amp;&gt;.so",
        "Does not conform",
        "SIGSEGV",
        "<mark>",
    ] {
        assert!(page.contains(part), "{part}");
    }
}
