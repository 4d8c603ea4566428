//! `arcspec explain`.

use super::target::{self, Wrapper};
use super::{frame, say};
use crate::lang::Script;
use crate::report::Policy;
use crate::report::explain::{self, Frame, State};
use crate::run::Evidence;
use crate::search::Workers;
use crate::trace::Failure;
use anyhow::{Result, bail};
use console::{Key, Term, style};
use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::PathBuf;

/// Step through a script, showing pools, pages, counts, weak variables and deallocs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  arcspec explain example.arc
  arcspec explain faults/pool.drain-1.arc --port build/libobjc.so

The state shown is the model's, on the built-in runtime's pages. [p] is where pool p starts,
a#2 is the second object that was made into a, and * marks a line that the step changed.

Exit status: 0 conforms, 1 does not, 2 could not check.")]
pub struct Args {
    /// The script
    #[arg(value_name = "FILE.arc")]
    file: PathBuf,
    /// Mark where this library departs from the model [default: the built-in runtime, strictly]
    #[arg(long, value_name = "LIB")]
    port: Option<PathBuf>,
    /// Fail on any difference from the model
    #[arg(long)]
    strict: bool,
    /// Do not wait for a key after each step, even on a terminal
    #[arg(long)]
    no_pause: bool,
    #[command(flatten)]
    wrapper: Wrapper,
}

/// A place where the port leaves the model.
struct Departure {
    failure: Failure,
    fails: bool,
    /// The modes that show it, if the port has more than one.
    modes: Vec<String>,
}

impl Departure {
    fn heading(&self, place: &str) -> String {
        let heading = match self.fails {
            true => style(format!("FAILED{place}")).red(),
            false => style(format!("differs{place}")).yellow(),
        };
        match self.modes.as_slice() {
            [] => heading.bold().to_string(),
            modes => format!("{} ({})", heading.bold(), modes.join(", ")),
        }
    }
}

pub fn main(args: &Args) -> Result<bool> {
    let script = Script::load(&args.file)?;
    let strict = args.strict || args.port.is_none();
    let mut workers =
        Workers::start(&args.wrapper.launch(args.port.as_deref())?, NonZeroUsize::MIN)?;
    let name = target::name(args.port.as_deref());
    let lacking = workers.description().lacks(script.features());
    let departures = match lacking {
        None => departures(&mut workers, &script, strict)?,
        Some(_) => Vec::new(),
    };
    drop(workers);

    if args.port.is_some() {
        say(format_args!(
            "Each step shows what the model does. Lines with `>` say what {name} did instead.\n"
        ));
    }
    if let Script::Soak { .. } = script {
        say("A soak runs again and again while the heap is measured. This is one repeat.\n");
    } else if script.program().race().is_some() {
        say("The sides of a race run at once. Here they run one after the other.\n");
    }
    let marks: Vec<_> = departures.iter().map(|departure| departure.failure.position).collect();
    let frames = explain::frames(&script, strict, &marks);
    let pausing = !args.no_pause && std::io::stdin().is_terminal() && Term::stdout().is_term();
    let shown = step_through(&frames, &departures, pausing);

    if let Some(reason) = lacking {
        bail!("the script needs what {name} lacks: {reason}");
    }
    if departures.is_empty() {
        say(format_args!("{name}: {}", style("ok").green().bold()));
    }
    for departure in &departures {
        let failure = &departure.failure;
        let place = explain::locate(&frames, failure.position);
        let heading = match place.is_empty() {
            true => departure.heading(""),
            false => departure.heading(&format!(" at step {}", frames[place.start].step)),
        };
        match (1..=shown).contains(&place.end) {
            true => say(format_args!("{name}: {heading}: {}", failure.rule)),
            false => say(format_args!("{name}: {heading}: {failure}")),
        }
    }
    Ok(!departures.iter().any(|departure| departure.fails))
}

/// Each mode's first difference and worst failure, in the order of their steps.
fn departures(workers: &mut Workers, script: &Script, strict: bool) -> Result<Vec<Departure>> {
    let policy = Policy::every_rule(strict);
    let modes = workers.description().family.modes();
    let mut departures = Vec::<Departure>::new();
    for (worker, mode) in workers.modes().iter_mut().zip(modes) {
        let Some(worst) = worker.check(script, policy.strictness(), Evidence::Full)? else {
            continue;
        };
        let first = worker.departure.take().filter(|it| it.position.step < worst.position.step);
        for failure in first.into_iter().chain([worst]) {
            let mode = (modes.len() > 1).then(|| mode.to_string());
            match departures.iter_mut().find(|other| other.failure == failure) {
                Some(same) => same.modes.extend(mode),
                None => departures.push(Departure {
                    fails: policy.verdict_if_broken(failure.rule).fails(),
                    modes: Vec::from_iter(mode),
                    failure,
                }),
            }
        }
    }
    departures.sort_by_key(|departure| departure.failure.position.step);
    Ok(departures)
}

/// Prints frames until the reader quits, and gives how many that was.
fn step_through(frames: &[Frame], departures: &[Departure], mut pausing: bool) -> usize {
    let mut before = &State::default();
    for (frame, shown) in frames.iter().zip(1..) {
        say(frame::draw(frame, before));
        before = &frame.state;
        for departure in departures {
            let place = explain::locate(frames, departure.failure.position);
            if place.end == shown {
                let here = match place.len() {
                    1 => " here".into(),
                    _ => format!(" here or at `{}`", frames[place.start].title),
                };
                let text = format!("{}: {}", departure.heading(&here), departure.failure);
                text.lines().for_each(|line| say(format_args!("  > {line}")));
            }
        }
        say("");
        if pausing && shown < frames.len() {
            match ask() {
                Ok(Key::Char('q') | Key::Escape) => return shown,
                Ok(Key::Char('c')) | Err(_) => pausing = false,
                Ok(_) => {}
            }
        }
    }
    frames.len()
}

fn ask() -> std::io::Result<Key> {
    let terminal = Term::stdout();
    let prompt = style("Enter: next step   c: continue to the end   q: quit").dim();
    terminal.write_str(&prompt.to_string())?;
    let key = terminal.read_key();
    terminal.clear_line()?;
    key
}
