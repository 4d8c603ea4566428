//! Chooses loom for this package alone. A Cargo feature would reach the other members too.

fn main() {
    println!("cargo::rustc-cfg=arcspec_loom");
    println!("cargo::rerun-if-changed=build.rs");
}
