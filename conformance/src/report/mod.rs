//! The results of a check, and their forms for people and for tools.

mod html;
mod junit;
mod known;
mod text;

pub use html::html;
pub use junit::junit;
pub use known::KnownFailures;

use crate::campaign::Campaign;
use crate::failure::Failure;
use crate::feature::Feature;
use crate::progress::Tally;
use crate::rule::{Basis, Rule, Rules};
use crate::script::Script;
use crate::worker::Description;
use serde::Serialize;
use std::time::Duration;

/// One fault or difference, with the shortest script that was found to show it.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What happened.
    #[serde(flatten)]
    pub failure: Failure,
    /// The script.
    pub script: Script,
    /// The port's modes in which the script fails, if it has more than one.
    pub modes: Vec<String>,
    /// The number of the mode in which it was found.
    #[serde(skip)]
    pub mode: usize,
    /// False if the script failed once, but not again in a fresh process, and so is not shrunk.
    pub reproducible: bool,
}

/// How a rule fared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "verdict", content = "reason")]
pub enum Verdict {
    /// It was exercised, and held.
    Passed,
    /// It was broken, and that fails the check.
    Failed,
    /// The port departs from this reference rule, and the check is not strict.
    Differs,
    /// It was broken, as the known-failures file says.
    Known,
    /// It held, although the known-failures file lists it. That fails the check.
    UnexpectedPass,
    /// It was not exercised, for this reason.
    Skipped(String),
}

impl Verdict {
    /// Whether it fails the check.
    pub fn fails(&self) -> bool {
        matches!(self, Self::Failed | Self::UnexpectedPass)
    }

    /// A word or two for it.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Passed => "ok",
            Self::Failed => "FAILED",
            Self::Differs => "differs",
            Self::Known => "known failure",
            Self::UnexpectedPass => "UNEXPECTED PASS",
            Self::Skipped(_) => "skipped",
        }
    }
}

/// One line of the table of rules.
#[derive(Clone, Debug, Serialize)]
pub struct RuleResult {
    /// The rule.
    pub rule: Rule,
    /// Its basis.
    pub basis: Basis,
    /// How it fared.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// How often it could have been broken.
    pub exercised: u64,
}

/// All that a check found on one port. `Display` gives the text that the command prints.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The library's path, or another name for the port.
    pub target: String,
    /// What kind of port it is.
    pub family: String,
    /// The check's seed.
    pub seed: u64,
    /// Whether differences fail.
    pub strict: bool,
    /// How many programs, soaks and races ran.
    pub programs: u64,
    /// How many calls they made.
    pub calls: u64,
    /// How long it all took.
    pub seconds: f64,
    /// Each selected rule, in the catalogue's order.
    pub rules: Vec<RuleResult>,
    /// The findings, in the order of their rules.
    pub findings: Vec<Finding>,
    /// The rules that were violated but not selected.
    pub unselected: Vec<Rule>,
}

impl Report {
    pub(crate) fn new(
        campaign: &Campaign,
        target: &str,
        port: &Description,
        wrapped: bool,
        tally: Tally,
        mut findings: Vec<Finding>,
        elapsed: Duration,
    ) -> Self {
        let broken: Rules = findings.iter().map(|finding| finding.failure.rule).collect();
        findings.retain(|finding| campaign.rules.contains(finding.failure.rule));
        let result = |rule: Rule| {
            let exercised = match rule {
                Rule::SafetyMemory if !wrapped => 0,
                Rule::SafetyCrash | Rule::SafetyHang | Rule::SafetyMemory => tally.programs,
                _ => tally.exercised(rule),
            };
            let verdict = match broken.contains(rule) {
                true if rule.is_binding() || campaign.strict => Verdict::Failed,
                true => Verdict::Differs,
                false if exercised >= enough(rule) => Verdict::Passed,
                false => Verdict::Skipped(why_skipped(rule, campaign, port)),
            };
            RuleResult { rule, basis: rule.basis(), verdict, exercised }
        };
        Self {
            target: target.into(),
            family: port.family.clone(),
            seed: campaign.seed,
            strict: campaign.strict,
            programs: tally.programs,
            calls: tally.calls,
            seconds: elapsed.as_secs_f64(),
            rules: campaign.rules.iter().map(result).collect(),
            findings,
            unselected: (broken - campaign.rules).iter().filter(|rule| rule.is_binding()).collect(),
        }
    }

    /// Whether no rule fails the check.
    pub fn conforms(&self) -> bool {
        !self.rules.iter().any(|result| result.verdict.fails())
    }

    /// Whether any rule was exercised.
    pub fn checked_anything(&self) -> bool {
        self.rules.iter().any(|result| !matches!(result.verdict, Verdict::Skipped(_)))
    }

    /// Excuses the known failures, and objects to those that no longer fail.
    pub fn expect(&mut self, known: &KnownFailures) {
        for result in self.rules.iter_mut().filter(|result| known.rules.contains(result.rule)) {
            match result.verdict {
                Verdict::Failed => result.verdict = Verdict::Known,
                Verdict::Passed => result.verdict = Verdict::UnexpectedPass,
                _ => {}
            }
        }
    }

    /// The findings of one rule.
    pub fn findings_of(&self, rule: Rule) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.failure.rule == rule)
    }

    /// Each finding with its name, which is `<rule>-<n>`.
    pub fn named_findings(&self) -> impl Iterator<Item = (String, &Finding)> {
        self.rules.iter().flat_map(|&RuleResult { rule, .. }| {
            self.findings_of(rule)
                .zip(1..)
                .map(move |(finding, number)| (format!("{rule}-{number}"), finding))
        })
    }
}

/// `text`, with escapes such as `\u{1b}` for the characters that XML and HTML cannot hold.
fn printable(text: &str) -> String {
    let mut printed = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => printed.push(c),
            _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => {
                printed.extend(c.escape_default());
            }
            _ => printed.push(c),
        }
    }
    printed
}

/// How often a rule must be exercised before it can be said to pass.
fn enough(rule: Rule) -> u64 {
    match rule {
        Rule::CountRace | Rule::WeakRace => 1000,
        _ => 1,
    }
}

fn why_skipped(rule: Rule, campaign: &Campaign, port: &Description) -> String {
    let left_out = (rule.needs() & campaign.without).iter().next();
    let has_immortals = !port.features.is_disjoint(Feature::Tagged | Feature::Immortal);
    match (rule, port.lacks(rule.needs()), left_out) {
        (_, Some(reason), _) => reason.into(),
        (_, _, Some(feature)) => format!("{feature} was left out"),
        (Rule::CountImmortal, ..) if !has_immortals => {
            "the port has no tagged pointers or immortal objects".into()
        }
        (Rule::PoolMissing | Rule::CountUnbalancedSelf, ..) if !campaign.strict => {
            "only a strict check runs it".into()
        }
        (Rule::SafetyMemory, ..) => "no wrapper was given".into(),
        (Rule::WeakRace | Rule::CountRace, ..) => {
            "too few rounds had two threads running at once".into()
        }
        _ => "no case reached it".into(),
    }
}
