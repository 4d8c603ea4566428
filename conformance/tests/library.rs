//! Opening shared libraries: what is refused, with which cause.

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const RELEASE: &str = "void objc_release(void *object) {}";
const NEW: &str = "void *arc_port_new(void *on_dealloc, void *context) { return 0; }";

fn compile(folder: &TempDir, source: &str, flag: &str) -> PathBuf {
    let (input, output) = (folder.path().join("port.c"), folder.path().join("port.so"));
    fs::write(&input, source).unwrap();
    let include = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/include");
    let mut cc = common::cc();
    cc.args([flag, "-fPIC", "-pthread", include]);
    assert!(cc.arg(input).arg("-o").arg(&output).status().unwrap().success());
    output
}

#[track_caller]
fn assert_refused(path: &Path, cause: &str) {
    common::run(common::arcspec().arg("check").arg(path))
        .exits(2)
        .says(cause)
        .says(path.to_str().unwrap());
}

#[test]
fn a_partial_port_says_what_it_lacks() {
    let folder = TempDir::new().unwrap();
    let port = compile(&folder, &[RELEASE, NEW].concat(), "-shared");
    for (script, lack) in [
        ("w = weak nil", "no objc_storeWeak or objc_initWeak"),
        ("a = new traced", "no arc_port_new_traced"),
    ] {
        let script = common::file(&folder, "script.arc", script);
        common::run(common::arcspec().arg("run").arg(script).arg("--port").arg(&port))
            .exits(2)
            .says(lack);
    }
}

#[test]
fn files_that_are_not_libraries_are_refused() {
    let folder = TempDir::new().unwrap();
    assert_refused(&folder.path().join("missing.so"), "cannot read");
    assert_refused(folder.path(), "not a regular file");
    // The system has a library of this name, but the current folder does not.
    assert_refused(Path::new("libc.so.6"), "cannot read");
}

#[test]
#[cfg(target_os = "linux")]
fn damaged_and_foreign_files_are_refused() {
    let folder = TempDir::new().unwrap();
    assert_refused(&compile(&folder, RELEASE, "-c"), "not linked with -shared");
    assert_refused(&folder.path().join("port.c"), "not a complete ELF file");

    let path = compile(&folder, RELEASE, "-shared");
    let mut bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
    assert_refused(&path, "not a complete ELF file");

    const MACHINE: std::ops::Range<usize> = 18..20;
    bytes[MACHINE].copy_from_slice(&elf::abi::EM_SPARCV9.to_ne_bytes());
    fs::write(&path, bytes).unwrap();
    assert_refused(&path, "-bit sparcv9, and arcspec for");
}

#[test]
fn libraries_that_are_not_ports_are_refused() {
    let undefined = "extern int absent; int *needs = &absent;";
    for (source, cause) in [
        (NEW.to_owned(), "no ARC entry points"),
        (RELEASE.to_owned(), "but not arc_port_new"),
        ([RELEASE, NEW, undefined].concat(), "absent"),
    ] {
        let folder = TempDir::new().unwrap();
        assert_refused(&compile(&folder, &source, "-shared"), cause);
    }
}
