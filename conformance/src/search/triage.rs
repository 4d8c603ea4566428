//! From failing cases to findings: one for each fault, however often it was met.
//!
//! The features of a shrunk script are its fault's *signature*. A later failure with the same
//! symptom and rule, in a case that has the whole signature, is put down to that fault. A failure
//! without it must have another cause, and is shrunk. If a fault is met so often that it slows the
//! search, most cases with its signature are *masked*, which leaves the time to the others.

use super::Campaign;
use super::replay::Replayer;
use super::worker::Error;
use super::workers::{FailedCase, Workers};
use crate::generate::Suite;
use crate::lang::{Feature, Features, Script};
use crate::report::{Finding, Policy};
use crate::run::{Evidence, Strictness};
use crate::trace::{Failure, Rule, Symptom};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// How many violations with one symptom and rule are shrunk. One example describes a difference.
const ATTEMPTS: u32 = 4;
/// The statements that a script may have before another case of its fault is shrunk too.
const SHORT_ENOUGH: usize = 8;
/// How many findings one rule can have.
const FINDINGS: usize = 3;
/// How long shrinking may take, for one failure and for all. After that, scripts are left longer.
/// Both grow with the [slowdown](Replayer::slowdown).
const SHRINK_TIME: Duration = Duration::from_secs(12);
const TOTAL_SHRINK_TIME: Duration = Duration::from_secs(35);

/// The least that a mask lets through is one case in this many.
const STRONGEST_MASK: u64 = 1024;

/// A way of failing that has been shrunk already.
struct Known {
    symptom: Symptom,
    /// The rule that the case was charged with before it was shrunk.
    rule: Rule,
    signature: Features,
    /// If not, shrinking may have stuck, and another case of the same fault may do better.
    is_short: bool,
    /// One case in this many that have the signature is run.
    odds: u64,
    /// What meeting it has cost in this round.
    cost: u64,
}

pub(super) struct Triage<'c> {
    campaign: &'c Campaign,
    policy: Policy,
    features: Features,
    known: Vec<Known>,
    attempts: HashMap<(Symptom, Rule), u32>,
    findings: Vec<Finding>,
    evidence: Evidence,
    shrinking: Duration,
}

impl<'c> Triage<'c> {
    pub fn new(campaign: &'c Campaign, features: Features) -> Self {
        Self {
            campaign,
            policy: campaign.policy(),
            features,
            known: Vec::new(),
            attempts: HashMap::new(),
            findings: Vec::new(),
            evidence: Evidence::Quick,
            shrinking: Duration::ZERO,
        }
    }

    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    pub fn evidence(&self) -> Evidence {
        self.evidence
    }

    pub fn masks(&self) -> Vec<(Features, u64)> {
        self.known
            .iter()
            .filter(|known| known.odds > 1)
            .map(|known| (known.signature, known.odds))
            .collect()
    }

    pub fn should_stop(&self) -> bool {
        // A failure that does not repeat has no short script, and a later case may well give one.
        let is_enough = |finding: &Finding| finding.reproducible && self.policy.fails(finding);
        self.campaign.fail_fast && self.findings.iter().any(is_enough)
    }

    /// Looks at the failures of a round of this many batches: violations first, the cheapest first.
    /// `on_finding` is given each new finding, and all that there now are.
    pub fn examine(
        &mut self,
        workers: &mut Workers,
        failed_cases: Vec<FailedCase>,
        batches: usize,
        on_finding: &mut dyn FnMut(&Finding, &[Finding]),
    ) -> Result<(), Error> {
        let mut failed_cases: Vec<_> =
            failed_cases.into_iter().map(|one| (one.batch.script(one.case), one)).collect();
        failed_cases.sort_by_cached_key(|(script, one)| {
            (!one.failure.rule.is_binding(), script.steps(), one.case)
        });
        let gathered = self.evidence;
        for (script, failed) in failed_cases {
            let (features, Failure { symptom, rule, .. }) =
                (script.features(), failed.failure.clone());
            let explains =
                |known: &Known| known.symptom == symptom && features.is_superset(known.signature);
            let attempts = self.attempts.get(&(symptom, rule)).copied().unwrap_or(0);
            let settles = |known: &Known| explains(known) && known.rule == rule && known.is_short;
            let is_new = !self.known.iter().any(settles);
            let allowed = if rule.is_binding() { ATTEMPTS } else { 1 };
            let stopping = self.should_stop() && self.known.iter().any(|known| known.is_short);
            if is_new && attempts < allowed && !stopping {
                self.attempts.insert((symptom, rule), attempts + 1);
                let finding = self.investigate(workers, script, &failed, gathered)?;
                if let Some(finding) = finding.filter(|finding| self.record(finding)) {
                    on_finding(&finding, &self.findings);
                }
            }
            if let Some(known) = self.known.iter_mut().find(|known| explains(known)) {
                known.cost += failed.cost();
            }
        }
        for known in &mut self.known {
            let excess = std::mem::take(&mut known.cost).div_ceil(batches as u64);
            if excess > 1 {
                known.odds = (known.odds * 2 * excess).next_power_of_two().min(STRONGEST_MASK);
            }
        }
        Ok(())
    }

    /// `gathered` is the evidence with which the case was found.
    fn investigate(
        &mut self,
        workers: &mut Workers,
        script: Script,
        failed: &FailedCase,
        gathered: Evidence,
    ) -> Result<Option<Finding>, Error> {
        let (began, original) = (Instant::now(), &failed.failure);
        let strictness = match failed.batch.strictness(failed.case) {
            Strictness::Compared if original.rule.is_binding() => Strictness::Allowed,
            strictness => strictness,
        };
        let mut replayer = Replayer {
            worker: &mut workers.modes()[failed.mode],
            strictness,
            evidence: self.evidence,
        };
        let slowdown = replayer.slowdown()?;
        let time = SHRINK_TIME.min(TOTAL_SHRINK_TIME.saturating_sub(self.shrinking)) * slowdown;
        let reproduced = replayer.reproduce(&script, failed)?;
        let shrunk = match reproduced {
            Some((script, failure)) => replayer.shrink(script, failure, self.features, time)?,
            None => None,
        };
        self.shrinking += began.elapsed() / slowdown;
        let (script, failure, reproducible) = match shrunk {
            Some((script, failure)) => (script, failure, true),
            // The port is slow or has a large cache. From now on, only the full evidence will do.
            None if matches!(original.symptom, Symptom::Hang | Symptom::Leak)
                && gathered == Evidence::Quick =>
            {
                self.evidence = Evidence::Full;
                self.attempts.remove(&(original.symptom, original.rule));
                return Ok(None);
            }
            // An earlier case in that process may have left the specification, and corrupted it.
            None if self.campaign.strict
                && original.rule.is_binding()
                && failed.batch.suite == Suite::Programs =>
            {
                (script, Failure { rule: Rule::ModelTrace, ..original.clone() }, false)
            }
            None => (script, original.clone(), false),
        };
        let signature = script.features();
        self.known.push(Known {
            symptom: original.symptom,
            rule: original.rule,
            signature,
            is_short: length(&script) <= SHORT_ENOUGH,
            odds: 1,
            cost: 0,
        });
        let names = workers.description().family.modes();
        let mut modes = Vec::new();
        for (mode, worker) in workers.modes().iter_mut().enumerate().filter(|_| names.len() > 1) {
            let mut replayer = Replayer { worker, strictness, evidence: self.evidence };
            if mode == failed.mode || matches!(replayer.run(&script, &failure), Ok(Some(_))) {
                modes.push(names[mode].into());
            }
        }
        let strict = strictness == Strictness::Identical;
        Ok(Some(Finding { failure, script, modes, mode: failed.mode, strict, reproducible }))
    }

    /// Keeps `new`, and says so, unless it is another face of a finding that is there.
    fn record(&mut self, new: &Finding) -> bool {
        // A finding that is not reported must not hide one that is.
        let subsumes = |one: &Finding, other: &Finding| {
            let is_as_visible = self.policy.covers(one) || !self.policy.covers(other);
            is_as_visible && subsumes(one, other)
        };
        if self.findings.iter().any(|old| subsumes(old, new)) {
            return false;
        }
        self.findings.retain(|old| !subsumes(new, old));
        let of_rule = self.findings.iter().filter(|old| old.failure.rule == new.failure.rule);
        let has_room = of_rule.count() < FINDINGS;
        self.findings.extend(has_room.then(|| new.clone()));
        has_room
    }
}

/// Whether `other` is likely to be the fault that `one` shows, by a longer way round.
fn subsumes(one: &Finding, other: &Finding) -> bool {
    let (rule, other_rule) = (one.failure.rule, other.failure.rule);
    let no_longer = length(&one.script) <= length(&other.script);
    let (signature, other_signature) = (one.script.features(), other.script.features());
    match (one.reproducible, other.reproducible) {
        // A race may well not repeat. Anything else that does not is likely to be an after-effect.
        (_, false) => {
            let is_race = matches!(other.script, Script::Race(_));
            rule == other_rule || one.reproducible && rule.is_binding() && !is_race
        }
        (false, true) => false,
        // One example describes a difference.
        _ if rule == other_rule && !rule.is_binding() => no_longer,
        _ if rule == other_rule => match essence(signature) == essence(other_signature) {
            true => no_longer,
            false => essence(signature).is_subset(essence(other_signature)),
        },
        _ => {
            let alike = one.failure.symptom == other.failure.symptom
                || !other_rule.is_binding() && other.failure.symptom != Symptom::Difference;
            rule.is_binding() && alike && no_longer && signature.is_subset(other_signature)
        }
    }
}

fn length(script: &Script) -> usize {
    script.to_string().trim_end().split(['\n', ';']).count()
}

/// A signature, with each fused call counted as the call that it is built on.
fn essence(signature: Features) -> Features {
    let plain = |feature| match feature {
        Feature::RetainAutorelease | Feature::LoadAutorelease => Feature::Autorelease,
        Feature::RetainReturn => Feature::Return,
        Feature::WeakOrNil => Feature::Weak,
        feature => feature,
    };
    (signature - Feature::Bulk).iter().map(plain).collect()
}
