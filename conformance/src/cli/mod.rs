//! The `arcspec` command.

mod bench;
mod check;
mod explain;
mod export;
mod folder;
mod frame;
mod outputs;
mod rules;
mod run;
mod shrink;
mod target;
mod worker;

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
    /// Exit with 125 in place of 2, so that `git bisect run` skips a build that cannot be checked
    #[arg(long, global = true)]
    bisect: bool,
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
    Bench(bench::Args),
    /// Serves a port to another arcspec process.
    #[command(hide = true)]
    Worker(worker::Args),
}

/// Runs the command. Each subcommand gives whether the port conforms.
pub fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os());
    let cli = Cli::try_parse_from(&arguments).unwrap_or_else(|error| {
        if error.use_stderr() && arguments.get(1).is_some_and(|command| command == "check") {
            // An earlier check's reports must not pass for this one's.
            _ = outputs::Outputs::named_in(&arguments).write(&[], Some(&error.to_string()));
        }
        error.exit()
    });
    let conforms = match cli.command {
        Command::Check(args) => check::main(&args),
        Command::Run(args) => run::main(&args),
        Command::Explain(args) => explain::main(&args),
        Command::Shrink(args) => shrink::main(&args),
        Command::Rules(args) => rules::main(&args).map(|()| true),
        Command::Export(args) => export::main(&args).map(|()| true),
        Command::Bench(args) => bench::main(&args).map(|()| true),
        Command::Worker(args) => worker::main(&args).map(|()| true),
    };
    match conforms {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(if cli.bisect { 125 } else { 2 })
        }
    }
}

/// Prints a line. A reader that has gone, such as `head`, must not cost the files or the verdict.
fn say(line: impl std::fmt::Display) {
    use std::io::Write;
    _ = writeln!(std::io::stdout(), "{line}");
}
