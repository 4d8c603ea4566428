//! From failing cases to findings: one for each fault, however often it was met.
//!
//! The features of a shrunk script are its fault's *signature*. A later failure with the same
//! symptom and rule, in a case that has the whole signature, is put down to that fault. A failure
//! without it must have another cause, and is shrunk. If a fault is met so often that it slows the
//! search, most cases with its signature are *masked*, which leaves the time to the others.

use super::Campaign;
use super::crew::{Crew, Suspect};
use super::trial::Trial;
use crate::checker::{Patience, Strictness};
use crate::failure::{Failure, Symptom};
use crate::feature::{Feature, Features};
use crate::generate::Suite;
use crate::report::Finding;
use crate::rule::Rule;
use crate::script::Script;
use crate::worker::Error;
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// How many violations with one symptom and rule are shrunk. One example describes a difference.
const ATTEMPTS: u32 = 4;
/// The statements that a script may have before another case of its fault is shrunk too.
const SHORT_ENOUGH: usize = 8;
/// How many findings one rule can have.
const FINDINGS: usize = 3;
/// How long shrinking may take, for one failure and for all. After that, scripts are left longer.
/// Both grow with the [slowdown](Trial::slowdown).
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
    features: Features,
    known: Vec<Known>,
    attempts: HashMap<(Symptom, Rule), u32>,
    findings: Vec<Finding>,
    patience: Patience,
    shrinking: Duration,
}

impl<'c> Triage<'c> {
    pub fn new(campaign: &'c Campaign, features: Features) -> Self {
        Self {
            campaign,
            features,
            known: Vec::new(),
            attempts: HashMap::new(),
            findings: Vec::new(),
            patience: Patience::Quick,
            shrinking: Duration::ZERO,
        }
    }

    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    pub fn into_findings(mut self) -> Vec<Finding> {
        self.findings.sort_by_key(|finding| finding.failure.rule);
        self.findings
    }

    pub fn patience(&self) -> Patience {
        self.patience
    }

    pub fn masks(&self) -> Vec<(Features, u64)> {
        self.known
            .iter()
            .filter(|known| known.odds > 1)
            .map(|known| (known.signature, known.odds))
            .collect()
    }

    pub fn should_stop(&self) -> bool {
        let stop_at = self.campaign.stop_at & self.campaign.rules;
        // A failure that does not repeat has no short script, and a later case may well give one.
        self.findings
            .iter()
            .any(|finding| finding.reproducible && stop_at.contains(finding.failure.rule))
    }

    /// Looks at the failures of a round of this many batches: violations first, the cheapest first.
    pub fn examine(
        &mut self,
        crew: &mut Crew,
        suspects: Vec<Suspect>,
        batches: usize,
    ) -> Result<(), Error> {
        let mut suspects: Vec<_> =
            suspects.into_iter().map(|one| (one.batch.script(one.case), one)).collect();
        suspects.sort_by_cached_key(|(script, one)| {
            (!one.failure.rule.is_binding(), script.steps(), one.case)
        });
        let gathered = self.patience;
        for (script, suspect) in suspects {
            let (features, Failure { symptom, rule, .. }) =
                (script.features(), suspect.failure.clone());
            let explains =
                |known: &Known| known.symptom == symptom && features.is_superset(known.signature);
            let attempts = self.attempts.get(&(symptom, rule)).copied().unwrap_or(0);
            let settles = |known: &Known| explains(known) && known.rule == rule && known.is_short;
            let is_new = !self.known.iter().any(settles);
            let allowed = if rule.is_binding() { ATTEMPTS } else { 1 };
            let stopping = self.should_stop() && self.known.iter().any(|known| known.is_short);
            if is_new && attempts < allowed && !stopping {
                self.attempts.insert((symptom, rule), attempts + 1);
                self.investigate(crew, script, &suspect, gathered)?;
            }
            if let Some(known) = self.known.iter_mut().find(|known| explains(known)) {
                known.cost += suspect.cost();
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

    /// `gathered` is the patience with which the suspect was found.
    fn investigate(
        &mut self,
        crew: &mut Crew,
        script: Script,
        suspect: &Suspect,
        gathered: Patience,
    ) -> Result<(), Error> {
        let (began, original) = (Instant::now(), &suspect.failure);
        let strictness = match suspect.batch.strictness(suspect.case) {
            Strictness::Compared if original.rule.is_binding() => Strictness::Allowed,
            strictness => strictness,
        };
        let mut trial =
            Trial { worker: &mut crew.modes()[suspect.mode], strictness, patience: self.patience };
        let slowdown = trial.slowdown()?;
        let time = SHRINK_TIME.min(TOTAL_SHRINK_TIME.saturating_sub(self.shrinking)) * slowdown;
        let reproduced = trial.reproduce(&script, suspect)?;
        let shrunk = match reproduced {
            Some((script, failure)) => trial.shrink(script, failure, self.features, time)?,
            None => None,
        };
        self.shrinking += began.elapsed() / slowdown;
        let (script, failure, reproducible) = match shrunk {
            Some((script, failure)) => (script, failure, true),
            // The port is slow or has a large cache. From now on, only the full evidence will do.
            None if matches!(original.symptom, Symptom::Hang | Symptom::Leak)
                && gathered == Patience::Quick =>
            {
                self.patience = Patience::Thorough;
                self.attempts.remove(&(original.symptom, original.rule));
                return Ok(());
            }
            // An earlier case in that process may have left the specification, and corrupted it.
            None if self.campaign.strict
                && original.rule.is_binding()
                && suspect.batch.suite == Suite::Programs =>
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
        let names = crew.description().modes.clone();
        let mut modes = Vec::new();
        for (mode, worker) in crew.modes().iter_mut().enumerate().filter(|_| names.len() > 1) {
            let mut trial = Trial { worker, strictness, patience: self.patience };
            if mode == suspect.mode || trial.run(&script, &failure)?.is_some() {
                modes.push(names[mode].clone());
            }
        }
        self.record(Finding { failure, script, modes, mode: suspect.mode, reproducible });
        Ok(())
    }

    /// Keeps `new` unless it is another face of a finding that is there.
    fn record(&mut self, new: Finding) {
        let selected = self.campaign.rules;
        let subsumes = |one: &Finding, other: &Finding| {
            let rule = one.failure.rule;
            (selected.contains(rule) || rule == other.failure.rule) && subsumes(one, other)
        };
        if self.findings.iter().any(|old| subsumes(old, &new)) {
            return;
        }
        self.findings.retain(|old| !subsumes(&new, old));
        if self.findings.iter().filter(|old| old.failure.rule == new.failure.rule).count()
            < FINDINGS
        {
            self.findings.push(new);
        }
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
