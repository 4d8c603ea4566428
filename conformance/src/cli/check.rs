//! `arcspec check`.

use super::target::{self, Wrapper};
use super::{rules, say};
use anyhow::{Context, Result, bail};
use arcspec::campaign::{Campaign, Shard};
use arcspec::feature::Feature;
use arcspec::report::{KnownFailures, Report};
use arcspec::rule::{Rule, Rules};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use std::hash::{BuildHasher, RandomState};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// How long a check under a wrapper may search, unless it is given a budget.
const WRAPPED_TIME: Duration = Duration::from_secs(30);

/// Check runtimes on generated programs, and shrink each failure to a few lines
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  arcspec check
  arcspec check build/libobjc.so --out faults
  arcspec check build/libobjc.so --known-failures known.txt --junit arcspec.xml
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
    /// Run this many programs [default: 40000, or as many as fit in 8 s]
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
    /// Excuse the rules that this file lists, and fail if one of them passes
    #[arg(long, value_name = "FILE")]
    known_failures: Option<PathBuf>,
    #[command(flatten)]
    wrapper: Wrapper,
    #[command(flatten)]
    outputs: super::outputs::Outputs,
}

pub fn feature(name: &str) -> Result<Feature, String> {
    name.trim().parse().map_err(|_| {
        let all: Vec<_> =
            arcspec::feature::Features::all().iter().map(|feature| feature.to_string()).collect();
        format!("expected one of {}", all.join(", "))
    })
}

pub fn main(args: &Args) -> Result<bool> {
    let known =
        args.known_failures.as_deref().map(KnownFailures::load).transpose()?.unwrap_or_default();
    let campaign = args.campaign(&known)?;
    args.outputs.prepare()?;
    say(format_args!("seed {}", campaign.seed));
    let mut libraries: Vec<_> = args.libraries.iter().map(|path| Some(path.as_path())).collect();
    libraries.resize(libraries.len().max(1), None);
    let (mut reports, mut trouble) = (Vec::new(), None);
    for library in libraries {
        match args.check(&campaign, library) {
            Ok(mut report) => {
                report.expect(&known);
                say(&report);
                reports.push(report);
            }
            Err(error) => {
                trouble = Some(error);
                break;
            }
        }
    }
    args.outputs.write(&reports, trouble.as_ref())?;
    trouble.map_or(Ok(()), Err)?;
    if let Some(report) = reports.iter().find(|report| !report.checked_anything()) {
        bail!("every selected rule was skipped on {}", report.target);
    }
    Ok(reports.iter().all(Report::conforms))
}

impl Args {
    fn campaign(&self, known: &KnownFailures) -> Result<Campaign> {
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
            campaign.time = Some(WRAPPED_TIME);
        }
        if self.fail_fast {
            let failing = Rules::all().iter().filter(|rule| campaign.strict || rule.is_binding());
            campaign.stop_at = failing.collect::<Rules>() - known.rules;
        }
        Ok(campaign)
    }

    fn check(&self, campaign: &Campaign, library: Option<&Path>) -> Result<Report> {
        // It draws only on a terminal.
        let bar = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("{spinner} {elapsed} {msg}")?);
        bar.enable_steady_tick(Duration::from_millis(120));
        let report = campaign.run(
            &self.wrapper.launch(library)?,
            &target::name(library),
            &|tally, findings| {
                let (programs, calls) = (HumanCount(tally.programs), HumanCount(tally.calls));
                bar.set_message(format!("{programs} programs, {calls} calls, {findings} findings"));
            },
        );
        bar.finish_and_clear();
        report.context("could not check")
    }
}
