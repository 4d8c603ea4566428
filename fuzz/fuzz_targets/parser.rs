//! The script parser never panics, and reads back what is printed.

#![cfg_attr(fuzzing, no_main)]
#[cfg(not(fuzzing))]
use arcspec_fuzz::main;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    arcspec::fuzz::check_parser(bytes);
});
