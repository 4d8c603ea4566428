//! Opening shared libraries: what is recognised, and what is refused with which cause.

mod common;

use arcspec::feature::Feature;
use arcspec::library::Library;
use arcspec::port::Port;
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

fn open(source: &str) -> Library {
    Library::open(&compile(&TempDir::new().unwrap(), source, "-shared"), 0).unwrap()
}

#[track_caller]
fn assert_refused(path: &Path, mode: usize, cause: &str) {
    let error = Library::open(path, mode).err().unwrap().to_string();
    assert!(error.contains(cause), "{error}");
    assert!(error.contains(path.to_str().unwrap()), "{error}");
}

#[test]
fn the_example_port_has_all_of_clangs_entry_points() {
    let library = open(include_str!("../ports/example.c"));
    assert_eq!(library.features(), Feature::CLANG);
    assert_eq!((library.family(), library.modes().len()), ("C port", 1));
}

#[test]
fn a_partial_port_says_what_it_lacks() {
    let tagged = "void *arc_port_tagged(void *payload) { return payload; }";
    let library = open(&[RELEASE, NEW, tagged].concat());
    assert_eq!(library.features(), Feature::Tagged);
    assert_eq!(library.lacks(Feature::Move), "no objc_moveWeak");
    assert_eq!(library.lacks(Feature::Traced), "no arc_port_new_traced");
}

#[test]
fn files_that_are_not_libraries_are_refused() {
    let folder = TempDir::new().unwrap();
    assert_refused(&folder.path().join("missing.so"), 0, "cannot read");
    assert_refused(folder.path(), 0, "not a regular file");
    // The system has a library of this name, but the current folder does not.
    assert_refused(Path::new("libc.so.6"), 0, "cannot read");
}

#[test]
#[cfg(target_os = "linux")]
fn damaged_and_foreign_files_are_refused() {
    let folder = TempDir::new().unwrap();
    assert_refused(&compile(&folder, RELEASE, "-c"), 0, "not linked with -shared");
    assert_refused(&folder.path().join("port.c"), 0, "not a complete ELF file");

    let path = compile(&folder, RELEASE, "-shared");
    let mut bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
    assert_refused(&path, 0, "not a complete ELF file");

    const MACHINE: std::ops::Range<usize> = 18..20;
    bytes[MACHINE].copy_from_slice(&elf::abi::EM_SPARCV9.to_ne_bytes());
    fs::write(&path, bytes).unwrap();
    assert_refused(&path, 0, "-bit sparcv9, and arcspec for");
}

#[test]
fn libraries_that_are_not_ports_are_refused() {
    let undefined = "extern int absent; int *needs = &absent;";
    for (source, mode, cause) in [
        (NEW.to_owned(), 0, "no ARC entry points"),
        (RELEASE.to_owned(), 0, "but not arc_port_new"),
        ([RELEASE, NEW].concat(), 1, "has no mode 1"),
        ([RELEASE, NEW, undefined].concat(), 0, "absent"),
    ] {
        let folder = TempDir::new().unwrap();
        assert_refused(&compile(&folder, &source, "-shared"), mode, cause);
    }
}
