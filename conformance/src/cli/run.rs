//! `arcspec run`.

use super::say;
use super::target::{self, Wrapper};
use crate::lang::{Plan, Script};
use crate::report::Policy;
use crate::run::{Evidence, Reference};
use crate::search::Workers;
use crate::trace::{Event, Observer, Tally};
use anyhow::{Result, bail};
use std::num::NonZeroUsize;
use std::path::PathBuf;

/// Replay scripts on a runtime
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  arcspec run example.arc\n  arcspec run faults/*.arc --port build/libobjc.so"
)]
pub struct Args {
    /// The scripts
    #[arg(required = true, value_name = "FILE.arc")]
    files: Vec<PathBuf>,
    /// The library to run them on [default: the built-in runtime, strictly]
    #[arg(long, value_name = "LIB")]
    port: Option<PathBuf>,
    /// Fail on any difference from the model
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    wrapper: Wrapper,
}

pub fn main(args: &Args) -> Result<bool> {
    let scripts =
        args.files.iter().map(|path| Script::load(path)).collect::<Result<Vec<_>, _>>()?;
    let mut workers =
        Workers::start(&args.wrapper.launch(args.port.as_deref())?, NonZeroUsize::MIN)?;
    let description = workers.description().clone();
    let strict = args.strict || args.port.is_none();
    let policy = Policy::every_rule(strict);
    let (mut conforms, mut skipped) = (true, 0);
    for (path, script) in args.files.iter().zip(&scripts) {
        let path = path.display();
        if let Some(reason) = description.lacks(script.features()) {
            say(format_args!("{path}: skipped: {reason}"));
            skipped += 1;
            continue;
        }
        for (worker, mode) in workers.modes().iter_mut().zip(description.family.modes()) {
            let mode = if description.family.modes().len() > 1 {
                format!(" ({mode})")
            } else {
                String::new()
            };
            let failure = worker.check(script, policy.strictness(), Evidence::Full)?;
            let Tally { schedules, rounds, .. } = worker.tally;
            let race = script.program().race();
            match failure {
                None if race.is_some_and(|race| {
                    schedules == 0 && rounds < u64::from(race.parallel / 4).max(1)
                }) =>
                {
                    say(format_args!(
                        "{path}{mode}: skipped: only {rounds} rounds had two threads running at once, or a weak variable that they share was not registered"
                    ));
                    skipped += 1;
                }
                None if race.is_some() => {
                    say(format_args!(
                        "{path}{mode}: ok under {schedules} schedules, and in {rounds} parallel rounds"
                    ));
                }
                None => say(format_args!("{path}{mode}: ok{}", skipped_statements(script, strict))),
                Some(failure) => {
                    let verdict = policy.verdict_if_broken(failure.rule);
                    say(format_args!("{path}{mode}: {}: {failure}", verdict.label()));
                    conforms &= !verdict.fails();
                }
            }
        }
    }
    if conforms && skipped > 0 {
        bail!("some scripts could not be checked on {}", target::name(args.port.as_deref()));
    }
    Ok(conforms)
}

/// Tells a script's author that some of it did nothing.
fn skipped_statements(script: &Script, strict: bool) -> String {
    struct Unwatched;
    impl Observer for Unwatched {
        fn event(&mut self, _: Event) -> bool {
            true
        }
    }
    match Reference::default().execute(&Plan::new(script.program()), strict, Unwatched).skipped {
        0 => String::new(),
        count => format!(", but {count} of its statements would be invalid and were skipped"),
    }
}
