//! `arcspec shrink`.

use super::folder::Folder;
use super::say;
use super::target::{self, Wrapper};
use crate::generate::fuzz::{self, Settings, Target};
use crate::lang::{Script, text};
use crate::search::{Limit, Workers, shrink_script};
use anyhow::{Context, Result, bail};
use arbitrary::{Arbitrary, Unstructured};
use clap::ValueEnum;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// About two minutes on a usual port.
const WORK: Limit = Limit::Work(120_000);

/// Shrink a fuzzer's artifact or a failing script to a few lines
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  arcspec shrink fuzz/artifacts/single_thread/crash-1f0c
  arcspec shrink fuzz/artifacts/port/crash-1f0c --port build/libobjc.so --wrapper valgrind
  arcspec shrink long.arc --port build/libobjc.so --out short.arc

An artifact of the port target needs the ARCSPEC_* variables that the fuzzer had.

Exit status: 1 it fails and was shrunk, 2 it does not fail or could not be run.")]
pub struct Args {
    /// An artifact, or a script whose name ends in .arc
    file: PathBuf,
    /// The fuzz target that made the artifact [default: the name of its folder]
    #[arg(long, value_name = "NAME")]
    target: Option<Target>,
    /// The library to run it on [default: the target's, or the built-in runtime, strictly]
    #[arg(long, value_name = "LIB")]
    port: Option<PathBuf>,
    /// Fail on any difference from the model
    #[arg(long)]
    strict: bool,
    /// Where to save the script [default: beside FILE, with the extension .min.arc]
    #[arg(long, value_name = "FILE.arc")]
    out: Option<PathBuf>,
    /// Settle for the shortest script so far after this long [default: after a fixed amount of work]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    #[command(flatten)]
    wrapper: Wrapper,
}

enum Input {
    Script(Script),
    Artifact(fuzz::Input),
}

pub fn main(args: &Args) -> Result<bool> {
    let (input, mut settings) = args.read()?;
    let out = args.out.clone().unwrap_or_else(|| args.file.with_extension("min.arc"));
    let name =
        Path::new(out.file_name().with_context(|| format!("{} names no file", out.display()))?);
    let folder = Folder::open(out.parent().unwrap_or(&out), "shrink")?;
    folder.require_may_write(name, None)?;
    settings.library = args.port.clone().or(settings.library);
    settings.strict |= args.strict;
    let (file, library) = (args.file.display(), settings.library.as_deref());
    let mut workers = Workers::start(&args.wrapper.launch(library)?, NonZeroUsize::MIN)?;
    let modes = workers.description().family.modes();
    if settings.mode >= modes.len() {
        bail!("{} has no mode {}", target::name(library), settings.mode);
    }
    for (mode, worker) in workers.modes().iter_mut().enumerate() {
        let script = match &input {
            Input::Script(script) => script.clone(),
            Input::Artifact(_) if mode != settings.mode => continue,
            Input::Artifact(input) => {
                Script::Program(settings.decode(input, worker.description.features))
            }
        };
        if let Some(reason) = worker.description.lacks(script.features()) {
            bail!("{file} cannot run on {}: {reason}", target::name(library));
        }
        let deadline = args.time.and_then(|time| Instant::now().checked_add(time));
        let limit = deadline.map_or(WORK, Limit::Deadline);
        let shrunk = shrink_script(worker, &script, settings.strictness(), limit)?;
        let Some((script, failure)) = shrunk else {
            continue;
        };
        say(format_args!("FAILED: {failure}"));
        if modes.len() > 1 {
            say(format_args!("  mode:        {}", modes[mode]));
        }
        say(format_args!("\n{script}"));
        folder.write(name, &script.to_string())?;
        say(format_args!("saved as {}", out.display()));
        return Ok(false);
    }
    let advice = match args.wrapper.is_given() {
        true => "",
        false => "; if only a sanitizer sees the fault, try --wrapper valgrind",
    };
    bail!("{file} does not fail on {}{advice}", target::name(library))
}

impl Args {
    fn read(&self) -> Result<(Input, Settings)> {
        if self.target.is_none() && self.file.extension() == Some("arc".as_ref()) {
            let script = Script::load(&self.file)?;
            return Ok((Input::Script(script), Settings::default()));
        }
        let (file, mut bytes) = (self.file.display(), Vec::new());
        // The generator reads far less than this.
        let limit = text::MAX_BYTES as u64;
        std::fs::File::open(&self.file)
            .and_then(|file| file.take(limit).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {file}"))?;
        let target = self.target.or_else(|| target_of_folder(&self.file));
        let target = target.with_context(|| {
            format!("{file} is not in the folder of a target that runs programs; give --target")
        })?;
        let input = fuzz::Input::arbitrary_take_rest(Unstructured::new(&bytes))?;
        Ok((Input::Artifact(input), Settings::of(target)?))
    }
}

/// cargo-fuzz keeps a target's artifacts, and its corpus, in a folder of its name.
fn target_of_folder(file: &Path) -> Option<Target> {
    let file = std::path::absolute(file).ok()?;
    Target::from_str(file.parent()?.file_name()?.to_str()?, false).ok()
}
