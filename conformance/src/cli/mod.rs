//! The `arcspec` command.

mod check;
mod explain;
mod export;
mod outputs;
mod rules;
mod run;
mod shrink;
mod target;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// Checks Objective-C runtimes against the rules of ARC: autorelease pools, reference counts, the
/// return-value handshake and zeroing weak references.
#[derive(Parser)]
#[command(
    name = "arcspec",
    version,
    after_help = "\
Examples:
  arcspec check                      hold the built-in runtime to the model
  arcspec check build/libobjc.so     check a runtime, and shrink what it breaks
  arcspec run fault.arc --port build/libobjc.so
  arcspec explain fault.arc          step through a script
  arcspec rules weak                 list the rules for weak references

Exit status: 0 conforms, 1 does not, 2 could not check."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Args),
    Run(run::Args),
    Explain(explain::Args),
    Shrink(shrink::Args),
    Rules(rules::Args),
    Export(export::Args),
    Bench(arcspec::bench::Args),
    /// Serves a port to another arcspec process.
    #[command(hide = true)]
    Worker(target::WorkerArgs),
}

/// Runs the command. Each subcommand gives whether the port conforms.
pub fn main() -> ExitCode {
    let conforms = match Cli::parse().command {
        Command::Check(args) => check::main(&args),
        Command::Run(args) => run::main(&args),
        Command::Explain(args) => explain::main(&args),
        Command::Shrink(args) => shrink::main(&args),
        Command::Rules(args) => rules::main(&args).map(|()| true),
        Command::Export(args) => export::main(&args).map(|()| true),
        Command::Bench(args) => arcspec::bench::main(args).map(|()| true),
        Command::Worker(args) => target::serve(&args).map(|()| true),
    };
    match conforms {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Prints a line. A reader that has gone, such as `head`, must not cost the files or the verdict.
fn say(line: impl std::fmt::Display) {
    use std::io::Write;
    _ = writeln!(std::io::stdout(), "{line}");
}
