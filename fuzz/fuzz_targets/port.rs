//! The library that `ARCSPEC_PORT` names, or else the built-in runtime.

#![cfg_attr(fuzzing, no_main)]
#[cfg(not(fuzzing))]
use arcspec_fuzz::main;
use arcspec_fuzz::{Input, Target, start};
use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(init: start(Target::Port), |input: Input| -> Corpus { input.check() });
