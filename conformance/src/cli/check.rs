//! `arcspec check`.

use super::outputs::{Outputs, SavedFindings, all_of};
use super::target::{self, Wrapper};
use super::{rules, say};
use crate::lang::{Feature, Features};
use crate::report::{Finding, Report, grouped};
use crate::search::{Campaign, Shard};
use crate::trace::{KnownFailures, Rule};
use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::hash::{BuildHasher, RandomState};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

/// How many programs a check under a wrapper runs, unless it is given a budget.
const WRAPPED_CASES: u64 = 2000;

/// Check runtimes on generated programs, and shrink each failure to a few lines
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  arcspec check
  arcspec check build/libobjc.so --out faults
  arcspec check build/libobjc.so --known-failures known --junit arcspec.xml
  arcspec check build/libobjc.so --rule weak --time 10m --shard 2/4
  arcspec check build/libobjc.so --wrapper valgrind
  arcspec check old/libobjc.so new/libobjc.so --html report.html

Exit status: 0 conforms, 1 does not, 2 could not check.")]
pub struct Args {
    /// Objective-C runtimes or C ports [default: the built-in runtime, strictly]
    #[arg(value_name = "LIB")]
    libraries: Vec<PathBuf>,
    /// Fail on any difference from the model, not only on violations
    #[arg(long)]
    strict: bool,
    /// Decides every program [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Report only on these rule ids or areas
    #[arg(long = "rule", value_name = "ID", value_delimiter = ',')]
    rules: Vec<String>,
    /// Leave these features out of every program, such as threads, bulk, races or soaks
    #[arg(long, value_name = "FEATURE", value_delimiter = ',', value_parser = feature)]
    without: Vec<Feature>,
    /// Run this many programs [default: 40000, or 2000 under a wrapper]
    #[arg(long, value_name = "N")]
    cases: Option<NonZeroU64>,
    /// Search for this long, as in 90s, 10m or 2h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// Run this many workers at once [default: one for each processor]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run the i-th of n disjoint sets of programs; give every shard the same seed
    #[arg(long, value_name = "i/n", default_value = "1/1")]
    shard: Shard,
    /// Stop at the first failure
    #[arg(long)]
    fail_fast: bool,
    /// Fail if the library lacks an entry point of Clang's that --without does not name
    #[arg(long)]
    require_all: bool,
    /// Excuse the fault of each script in this folder, such as --out writes, and fail if one passes.
    /// A file of rule ids excuses every fault under those rules
    #[arg(long, value_name = "DIR")]
    known_failures: Option<PathBuf>,
    #[command(flatten)]
    wrapper: Wrapper,
    #[command(flatten)]
    outputs: Outputs,
}

pub fn feature(name: &str) -> Result<Feature, String> {
    name.trim().parse().map_err(|_| {
        let all: Vec<_> = Features::all().iter().map(|feature| feature.to_string()).collect();
        format!("expected one of {}", all.join(", "))
    })
}

pub fn main(args: &Args) -> Result<bool> {
    // `--out` may be the folder of known failures, which are read before it is cleared.
    let campaign = args.campaign();
    let mut saved = args.outputs.prepare(args.libraries.len())?;
    // The first signal ends the search, and what it has found is still reported.
    let interrupt = Arc::new(AtomicUsize::new(0));
    for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)) {
        signal_hook::flag::register_usize(signal, Arc::clone(&interrupt), signal as usize)?;
    }
    let (mut reports, mut results) = (Vec::new(), Vec::new());
    let checked = campaign.and_then(|campaign| {
        args.check_all(&campaign, &interrupt, &mut saved, &mut reports, &mut results)
    });
    saved.summary().into_iter().for_each(say);
    let trouble = checked.as_ref().err().map(|error| format!("{error:#}"));
    results.extend([args.outputs.write(&reports, trouble.as_deref()), checked]);
    if let signal @ 1.. = interrupt.load(Ordering::Relaxed) {
        all_of(results).unwrap_or_else(|error| eprintln!("error: {error}"));
        // A shell stops a script only if the command itself dies of the signal.
        signal_hook::low_level::emulate_default_handler(signal as i32)?;
        return Ok(false);
    }
    all_of(results).map(|()| reports.iter().all(Report::conforms))
}

/// Whether whoever started the command, such as `nohup`, has asked it not to heed a signal.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`. With no new action, the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

impl Args {
    /// Adds a report on each library until one cannot be checked, and what came of saving its findings.
    fn check_all(
        &self,
        campaign: &Campaign,
        interrupt: &Arc<AtomicUsize>,
        saved: &mut SavedFindings,
        reports: &mut Vec<Report>,
        savings: &mut Vec<Result<()>>,
    ) -> Result<()> {
        say(format_args!("seed {}", campaign.seed));
        let mut libraries = Vec::from_iter(self.libraries.iter().map(|path| Some(path.as_path())));
        libraries.resize(libraries.len().max(1), None);
        for (library, number) in libraries.into_iter().zip(1..) {
            // An error here is met again below, and reported there.
            let mut report =
                self.check(campaign, library, interrupt, &mut |it| _ = saved.save(number, it))?;
            savings.push(saved.save(number, &report));
            saved.name_files(number, &mut report, &self.wrapper.options());
            say(&report);
            let is_unfinished = report.unfinished.is_some();
            reports.push(report);
            if is_unfinished {
                break;
            }
        }
        let trouble = reports.iter().find_map(Report::trouble);
        trouble.map_or(Ok(()), |trouble| Err(anyhow!(trouble).context("could not check")))
    }

    fn campaign(&self) -> Result<Campaign> {
        // Short enough to type, and exact in any JSON reader.
        let random = || RandomState::new().hash_one(()) >> 32;
        let mut campaign = Campaign::new(self.seed.unwrap_or_else(random));
        campaign.strict = self.strict || self.libraries.is_empty();
        campaign.rules = rules::select(&self.rules, Rule::checked())?;
        campaign.without = self.without.iter().copied().collect();
        campaign.shard = self.shard;
        campaign.jobs = self.jobs.unwrap_or(campaign.jobs);
        if self.cases.is_some() || self.time.is_some() {
            (campaign.cases, campaign.time) = (self.cases.map(NonZeroU64::get), self.time);
        } else if self.wrapper.is_given() {
            campaign.cases = Some(WRAPPED_CASES);
        }
        (campaign.fail_fast, campaign.require_all) = (self.fail_fast, self.require_all);
        if let Some(path) = &self.known_failures {
            campaign.known = KnownFailures::load(path)?;
        }
        Ok(campaign)
    }

    /// `save` is given the report so far, at each new finding.
    fn check(
        &self,
        campaign: &Campaign,
        library: Option<&Path>,
        interrupt: &Arc<AtomicUsize>,
        save: &mut dyn FnMut(&Report),
    ) -> Result<Report> {
        let mut launch = self.wrapper.launch(library)?;
        launch.interrupt = Arc::clone(interrupt);
        // It draws only on a terminal.
        let bar = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("{spinner} {elapsed} {msg}")?);
        bar.enable_steady_tick(Duration::from_millis(120));
        let report = campaign.run(
            &launch,
            &target::name(library),
            &|tally, findings| {
                let (programs, calls) = (grouped(tally.programs), grouped(tally.calls));
                bar.set_message(format!("{programs} programs, {calls} calls, {findings} found"));
            },
            &mut |finding, report| {
                save(report);
                let is_it = |it: &&Finding| it.script == finding.script;
                if report
                    .findings
                    .iter()
                    .find(is_it)
                    .is_some_and(|it| it.verdict.fails() && it.is_shrunk)
                {
                    bar.suspend(|| say(in_brief(finding)));
                }
            },
        );
        bar.finish_and_clear();
        report.context("could not check")
    }
}

/// A finding in two lines. The report that follows has it in full, unless a shorter one replaces it.
fn in_brief(finding: &Finding) -> String {
    let observed = finding.failure.observed.lines().next().unwrap_or_default();
    let script = Vec::from_iter(finding.script.to_string().lines().map(|it| it.trim().to_owned()))
        .join("; ");
    let script = script.replace("{;", "{").replace("; }", " }");
    format!("found {}: {observed}\n    {script:.400}", finding.failure.rule)
}
