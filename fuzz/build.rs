//! Lets an instrumented library find the sanitizer and libFuzzer, which are in the executable.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if var("CARGO_CFG_FUZZING").is_ok() && var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux") {
        // To export everything would keep all dead code, whose counters every input must scan.
        for prefix in ["__asan_", "__sanitizer_", "__sancov_"] {
            println!("cargo::rustc-link-arg-bin=port=-Wl,--export-dynamic-symbol={prefix}*");
        }
    }
}
