//! Every scenario, on the runtime and the C library.

mod common;

use arcspec::{Builtin, Checker, Script, Strictness};
use common::{arcspec, libarcrt, run};
use rstest::rstest;
use std::path::PathBuf;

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
