//! Opening shared libraries: what is refused, with which cause.

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const RELEASE: &str = "void objc_release(void *object) {}";
const NEW: &str = "void *arc_port_new(void *on_dealloc, void *context) { return 0; }";
const OFFERS_BLOCKS: &str = "unsigned arc_port_options(void) { return 2; }";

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
        ([RELEASE, NEW, OFFERS_BLOCKS].concat(), "it has blocks, but no _Block_copy"),
        ("void _Block_copy() {} void _Block_release() {}".into(), "no _Block_object_assign"),
    ] {
        let folder = TempDir::new().unwrap();
        assert_refused(&compile(&folder, &source, "-shared"), cause);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_failure_to_load_names_the_call_and_shows_what_was_printed() {
    for (function, ending, call) in [
        ("unsigned arc_port_options", "abort()", "in arc_port_options"),
        ("unsigned arc_port_options", "exit(3)", "in arc_port_options"),
        ("__attribute__((constructor)) static void start", "abort()", "in dlopen"),
    ] {
        let folder = TempDir::new().unwrap();
        let source = format!(
            "#include <stdio.h>\n#include <stdlib.h>\n{RELEASE}{NEW}\n\
             {function}(void) {{ puts(\"last words\"); {ending}; }}"
        );
        common::run(common::arcspec().arg("check").arg(compile(&folder, &source, "-shared")))
            .exits(2)
            .says(&format!("while loading the port, {call}"))
            .says("| last words");
    }
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn fresh_and_freed_memory_is_poisoned_from_before_a_library_loads() {
    let source = r#"
        #include <assert.h>
        #include <stdlib.h>
        #include <string.h>
        __attribute__((constructor)) static void expect_poison(void) {
            volatile char *block = malloc(64);
            assert(block[32] != 0 && block[32] != 'x');
            memset((char *)block, 'x', 64);
            free((char *)block);
            assert(block[32] != 'x');
        }
        void *arc_port_new(void (*on_dealloc)(void *, void *), void *context) {
            expect_poison();
            void **object = malloc(64);
            assert(object[4] != (void *)-1 || !getenv("DIES_OF_ONES"));
            object[0] = on_dealloc, object[1] = context;
            return object;
        }
        void objc_release(void **object) {
            if (object) ((void (*)(void *, void *))object[0])(object, object[1]), free(object);
        }"#;
    let folder = TempDir::new().unwrap();
    let port = compile(&folder, source, "-shared");
    let script = common::file(&folder, "script.arc", "a = new; release a");
    let mut run = common::arcspec();
    common::run(run.arg("run").arg(script).arg("--port").arg(port)).succeeds();
    common::run(run.env("DIES_OF_ONES", "1")).exits(1).says("DIES_OF_ONES");
}

#[test]
#[cfg(target_os = "linux")]
fn a_blocks_runtime_alone_is_a_partial_port() {
    let folder = TempDir::new().unwrap();
    let exports = "{ global: _Block_*; _NSConcrete*; local: *; };";
    let exports = common::file(&folder, "exports.map", exports);
    let mut arguments = common::files_in(&Path::new(common::PACKAGE).join("tests/ports"), "c");
    arguments.push(format!("-Wl,--version-script={}", exports.display()).into());
    let library = common::compile("blocks-alone", &arguments);
    common::run(common::arcspec().arg("check").arg(library).args(["--seed=1", "--cases=200"]))
        .succeeds()
        .says("blocks runtime")
        .says("not checked: autorelease pools");
}
