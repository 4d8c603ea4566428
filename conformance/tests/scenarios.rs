//! Every scenario, on the model, the runtime and the C library.

mod common;

use arcspec::checker::Reference;
use arcspec::{Builtin, Checker, Script, Strictness, scenarios};
use common::{arcspec, libarcrt, run};
use rstest::rstest;
use std::path::PathBuf;

#[rstest]
fn on_the_model(#[files("scenarios/*.arc")] path: PathBuf) {
    let script = Script::load(&path).unwrap();
    Reference::default().check(script.program().unwrap()).unwrap();
}

#[rstest]
fn on_the_runtime(#[files("scenarios/*.arc")] path: PathBuf) {
    Checker::new(&Builtin).check(&Script::load(&path).unwrap(), Strictness::Identical).unwrap();
}

#[rstest]
fn on_the_c_library(#[files("scenarios/*.arc")] path: PathBuf) {
    run(arcspec().args(["run", "--strict", "--port"]).arg(libarcrt()).arg(path))
        .succeeds()
        .says(": ok\n");
}

#[test]
fn the_library_lists_every_scenario_file() {
    let files = std::fs::read_dir(format!("{}/scenarios", common::PACKAGE)).unwrap();
    let mut names: Vec<_> =
        files.map(|file| file.unwrap().path().file_stem().unwrap().to_owned()).collect();
    names.sort();
    assert_eq!(names, scenarios::ALL.iter().map(|scenario| scenario.name).collect::<Vec<_>>());
    assert!(scenarios::ALL.iter().all(|scenario| scenario.script().steps() > 0));
}
