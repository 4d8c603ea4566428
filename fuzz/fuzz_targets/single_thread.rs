//! The built-in runtime against the model, on one thread.

#![cfg_attr(fuzzing, no_main)]
#[cfg(not(fuzzing))]
use arcspec_fuzz::main;
use arcspec_fuzz::{Input, Target, start};
use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(init: start(Target::SingleThread), |input: Input| -> Corpus { input.check() });
