//! The results of a check, and their forms for people and for tools.

pub mod explain;
#[cfg(feature = "cli")]
mod html;
#[cfg(feature = "cli")]
mod junit;
mod policy;
#[cfg(all(test, feature = "cli"))]
mod tests;
mod text;

pub use policy::Policy;
#[cfg(feature = "cli")]
pub use {html::html, junit::junit};

use crate::lang::{Feature, Script};
use crate::port::Description;
use crate::port::library::Family;
use crate::trace::{Basis, Failure, Rule, Rules, Stack, Tally};
use serde::{Serialize, Serializer};
use std::time::Instant;
use thousands::Separable;

/// One fault or difference, with the shortest script that was found to show it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// What happened.
    #[serde(flatten, serialize_with = "without_check")]
    pub failure: Failure,
    /// The script.
    pub script: Script,
    /// The port's modes in which the script fails, if it has more than one.
    pub modes: Vec<String>,
    /// The number of the mode in which it was found.
    #[serde(skip)]
    pub mode: usize,
    /// Whether the script made the calls that only reference behaviour makes valid.
    #[serde(skip)]
    pub strict: bool,
    /// False if the script failed once, but not again in a fresh process, and so is not shrunk.
    pub reproducible: bool,
    /// If not, its script is long, and its rule may not be the one at fault.
    #[serde(rename = "shrunk")]
    pub is_shrunk: bool,
    /// The least ordinary call without which the script passes, unless this is a difference.
    pub cause: Option<String>,
    /// The known failure's script that this is, and which excuses it.
    pub excused_by: Option<String>,
    /// Where its script has been saved, and the command that replays that.
    pub saved: Option<String>,
    pub replay: Option<String>,
    /// Whether it fails the check. Only a report knows that.
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl Finding {
    pub fn new(failure: Failure, script: Script) -> Self {
        Self {
            failure,
            script,
            modes: Vec::new(),
            mode: 0,
            strict: false,
            reproducible: true,
            is_shrunk: true,
            cause: None,
            excused_by: None,
            saved: None,
            replay: None,
            verdict: Verdict::Failed,
        }
    }

    /// Whether it is a fault, and not a legal difference.
    pub fn is_fault(&self) -> bool {
        self.failure.rule.is_binding()
    }
}

/// What a search has found.
pub struct Findings {
    pub all: Vec<Finding>,
    /// The known failures whose scripts pass.
    pub stale: Vec<String>,
    /// The rules that any case has broken, whichever finding it was put down to.
    pub broken: Rules,
}

/// A check is in the terms of one run, which are no part of the stored format.
fn without_check<S: Serializer>(failure: &Failure, serializer: S) -> Result<S::Ok, S::Error> {
    let Failure {
        rule,
        symptom,
        expected,
        observed,
        position,
        stacks,
        check: _,
        poison: _,
        schedule: _,
    } = failure;
    let stack = |Stack { title, frames, .. }: &Stack| serde_json::json!({ "title": title, "frames": frames });
    serde_json::json!({
        "rule": rule, "symptom": symptom, "expected": expected, "observed": observed, "position": position,
        "stacks": Vec::from_iter(stacks.iter().map(stack)),
    })
    .serialize(serializer)
}

fn as_text<S: Serializer>(
    value: &impl std::fmt::Display,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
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
    /// It was broken, by known failures only.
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
    #[serde(serialize_with = "as_text")]
    pub family: Family,
    /// The check's seed.
    pub seed: u64,
    /// Whether differences fail.
    pub strict: bool,
    /// How many programs, soaks and races ran.
    pub programs: u64,
    /// How many calls they made.
    pub calls: u64,
    /// How many schedules its races were run under.
    pub schedules: u64,
    /// How many of their parallel rounds overlapped.
    pub parallel_rounds: u64,
    /// How long it all took.
    pub seconds: f64,
    /// Each selected rule, in the catalogue's order.
    pub rules: Vec<RuleResult>,
    /// The findings: those that fail the check first, and the worst of them first.
    pub findings: Vec<Finding>,
    /// The known failures whose scripts pass, which fails the check.
    pub stale: Vec<String>,
    /// The rules that were violated but not selected.
    pub unselected: Vec<Rule>,
    /// The entry points of Clang's document, or whole families of them, that were not checked.
    pub not_checked: Vec<String>,
    /// Whether that fails the check.
    pub lacks_required: bool,
    /// Why the search ended before its budget did.
    pub unfinished: Option<String>,
}

/// What a report is about.
pub struct Subject<'a> {
    pub target: &'a str,
    pub port: &'a Description,
    pub seed: u64,
    pub policy: Policy,
    pub started: Instant,
}

impl Report {
    pub fn new(
        subject: &Subject,
        tally: &Tally,
        found: &Findings,
        unfinished: Option<String>,
    ) -> Self {
        let Subject { port, policy, .. } = subject;
        let (mut findings, unselected): (Vec<_>, Vec<_>) =
            found.all.iter().cloned().partition(|finding| policy.covers(finding));
        for finding in &mut findings {
            finding.verdict = policy.verdict_of(finding);
        }
        findings.sort_by_key(|it| {
            (!it.verdict.fails(), !it.is_fault(), it.failure.symptom.harm(), it.failure.rule)
        });
        let rules_of = |all: &[Finding]| Rules::from_iter(all.iter().map(|it| it.failure.rule));
        let broken = rules_of(&findings);
        let result = |rule: Rule| {
            let exercised = match rule {
                Rule::SafetyMemory if !port.has_memory_checker => 0,
                Rule::SafetyCrash | Rule::SafetyHang | Rule::SafetyMemory => tally.programs,
                _ => tally.exercised(rule),
            };
            let worst = findings.iter().find(|finding| finding.failure.rule == rule);
            let verdict = match worst {
                Some(finding) => finding.verdict.clone(),
                // It was broken by a fault whose finding is under another rule.
                None if (policy.known & found.broken).contains(rule) => Verdict::Known,
                None if exercised < enough(rule, tally) => {
                    Verdict::Skipped(why_skipped(rule, policy, port))
                }
                None if unfinished.is_some() && policy.known.contains(rule) => {
                    Verdict::Skipped("the check ended before it found this known failure".into())
                }
                None => policy.verdict_if_held(rule),
            };
            RuleResult { rule, basis: rule.basis(), verdict, exercised }
        };
        Self {
            target: subject.target.into(),
            family: port.family,
            seed: subject.seed,
            strict: policy.strict,
            programs: tally.programs,
            calls: tally.calls,
            schedules: tally.schedules,
            parallel_rounds: tally.rounds,
            seconds: subject.started.elapsed().as_secs_f64(),
            rules: (policy.rules | broken).iter().map(result).collect(),
            unselected: rules_of(&unselected).iter().filter(|rule| rule.is_binding()).collect(),
            findings,
            stale: found.stale.clone(),
            not_checked: port.not_checked(policy.without),
            lacks_required: policy.requires_more_of(port),
            unfinished,
        }
    }

    /// Whether nothing fails the check.
    pub fn conforms(&self) -> bool {
        !self.lacks_required
            && self.stale.is_empty()
            && !self.rules.iter().any(|result| result.verdict.fails())
    }

    /// Why it gives no verdict, if it gives none.
    pub fn trouble(&self) -> Option<String> {
        let skipped = || format!("every selected rule was skipped on {}", self.target);
        self.unfinished.clone().or_else(|| (!self.checked_anything()).then(skipped))
    }

    /// Whether any rule was exercised.
    pub fn checked_anything(&self) -> bool {
        self.rules.iter().any(|result| !matches!(result.verdict, Verdict::Skipped(_)))
    }

    /// How many faults, known faults and differences there are, in words.
    pub fn counts(&self) -> String {
        let count = |verdict: Verdict, is_fault: bool| {
            self.findings
                .iter()
                .filter(|it| it.is_fault() == is_fault && (it.verdict == verdict || !is_fault))
                .count()
        };
        let counts = [
            (count(Verdict::Failed, true), "fault", "faults"),
            (count(Verdict::Known, true), "known fault", "known faults"),
            (self.stale.len(), "known failure that passes", "known failures that pass"),
            (count(Verdict::Differs, false), "difference", "differences"),
        ];
        let words = counts
            .into_iter()
            .filter(|it| it.0 > 0)
            .map(|(count, one, many)| format!("{count} {}", if count == 1 { one } else { many }));
        words.reduce(|all: String, next| format!("{all}, {next}")).unwrap_or("no faults".into())
    }

    /// How its races were run, if any was.
    pub fn races(&self) -> Option<String> {
        let (schedules, rounds) = (grouped(self.schedules), grouped(self.parallel_rounds));
        match (self.schedules, self.parallel_rounds) {
            (0, 0) => None,
            (_, 0) => Some(format!("races ran under {schedules} schedules, and not in parallel")),
            (0, _) => {
                Some(format!("races ran in parallel for {rounds} rounds, and under no schedule"))
            }
            _ => Some(format!(
                "races ran under {schedules} schedules, and in parallel for {rounds} rounds"
            )),
        }
    }

    /// The findings of one rule.
    pub fn findings_of(&self, rule: Rule) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.failure.rule == rule)
    }

    /// The C file of the finding with this name.
    #[cfg(feature = "cli")]
    pub fn reproducer(&self, name: &str, finding: &Finding) -> String {
        let Finding { ref failure, ref script, mode, strict, .. } = *finding;
        let (library, family) = (self.target.as_str(), self.family);
        crate::emit::Reproducer { name, script, failure, strict, library, family, mode }.to_c()
    }

    /// Each finding with its name, which is `<rule>-<n>`.
    pub fn named_findings(&self) -> impl Iterator<Item = (String, &Finding)> {
        self.findings.iter().enumerate().map(|(index, finding)| {
            let rule = finding.failure.rule;
            let number =
                self.findings[..=index].iter().filter(|it| it.failure.rule == rule).count();
            (format!("{rule}-{number}"), finding)
        })
    }
}

/// A number with commas between its thousands.
pub fn grouped(number: impl Separable) -> String {
    number.separate_with_commas()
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
fn enough(rule: Rule, tally: &Tally) -> u64 {
    match rule {
        _ if Rule::RACES.contains(rule) && tally.schedules == 0 => 200,
        _ => 1,
    }
}

fn why_skipped(rule: Rule, policy: &Policy, port: &Description) -> String {
    let left_out = (rule.needs() & policy.without).iter().next();
    let has_immortals = !port.features.is_disjoint(Feature::Tagged | Feature::Immortal);
    match (rule, port.lacks(rule.needs()), left_out) {
        (_, Some(reason), _) => reason,
        (_, _, Some(feature)) => format!("{feature} was left out"),
        (Rule::CountImmortal, ..) if !has_immortals => {
            "the port has no tagged pointers or immortal objects".into()
        }
        (Rule::PoolMissing | Rule::CountUnbalancedSelf, ..) if !policy.strict => {
            "only a strict check runs it".into()
        }
        (Rule::SafetyMemory, ..) => "neither valgrind nor AddressSanitizer watches the port".into(),
        _ if Rule::RACES.contains(rule) => "too few rounds had two threads running at once".into(),
        _ => "no case reached it".into(),
    }
}
