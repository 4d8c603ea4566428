//! Builds and runs programs for the target, which may be another processor's.

use std::env::{self, consts};
use std::ffi::OsStr;
use std::process::Command;

/// Cargo's linker or runner for this target, which a cross build sets.
fn target_tool(kind: &str) -> Option<Command> {
    let setting =
        env::var(format!("CARGO_TARGET_{}_UNKNOWN_LINUX_GNU_{kind}", consts::ARCH.to_uppercase()))
            .ok()?;
    let mut words = setting.split_whitespace();
    let mut command = Command::new(words.next()?);
    command.args(words);
    Some(command)
}

/// The C compiler for the target.
pub fn cc() -> Command {
    target_tool("LINKER").unwrap_or_else(|| Command::new("cc"))
}

/// Runs a program that was built for the target.
pub fn program(path: impl AsRef<OsStr>) -> Command {
    let Some(mut runner) = target_tool("RUNNER") else {
        return Command::new(path);
    };
    runner.arg(path);
    runner
}
