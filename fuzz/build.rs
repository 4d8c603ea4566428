//! Lets an instrumented library find the sanitizer and libFuzzer, which are in the executable.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("CARGO_CFG_FUZZING").is_some() {
        println!("cargo::rustc-link-arg-bin=port=-rdynamic");
    }
}
