//! From failing cases to findings: one for each fault, however often and in whatever way it was met.
//!
//! A case that has a known fault's [`Trigger`] is put down to that fault. One without must have
//! another cause, and is shrunk. If a fault is met so often that it slows the search, most cases
//! with its trigger are *masked*, which leaves the budget to the others.

use super::Campaign;
use super::replay::{Limit, Replayer, is_outright};
use super::worker::Error;
use super::workers::{FailedCase, Workers};
use crate::generate::{Profile, Suite, Trigger};
use crate::lang::{Features, Kind, Script, Statement, walk_mut};
use crate::report::{Finding, Findings, Policy};
use crate::run::{Evidence, Reference, Strictness};
use crate::trace::{Failure, Rule, Rules, Symptom};
use std::collections::HashMap;
use strum::VariantArray;

/// The [work](Replayer::work) that shrinking one failure may take.
const SHRINKING: Limit = Limit::Work(8000);
/// A difference fails no check, and most sound ports have several.
const SHRINKING_A_DIFFERENCE: Limit = Limit::Work(120);

/// How many cases with one symptom and rule are shrunk in vain, to a fault that was known, before
/// the others are taken for that too. One that has a known trigger gets fewer tries.
const TRIES: u32 = 4;
const TRIES_WITH_TRIGGER: u32 = 1;
/// Once this much work has been in vain, only a new symptom or rule with no known trigger is shrunk.
const MOST_IN_VAIN: u64 = 12_000;

/// The strongest mask lets one case in this many through.
const STRONGEST_MASK: u64 = 1024;

struct Fault {
    finding: Finding,
    trigger: Trigger,
    /// That of its script.
    profile: Profile,
    /// One case in this many that have the trigger is run.
    odds: u64,
    /// What meeting it has cost in this round.
    cost: u64,
}

impl Fault {
    /// Whether it may be why a script with this profile has broken this rule.
    fn explains(&self, profile: &Profile, rule: Rule) -> bool {
        let own = self.finding.failure.rule;
        match own.is_binding() {
            true => self.finding.is_shrunk && self.trigger.is_in(profile),
            // One example describes a difference.
            false => own == rule,
        }
    }
}

pub(super) struct Triage<'c> {
    campaign: &'c Campaign,
    policy: Policy,
    features: Features,
    faults: Vec<Fault>,
    /// The known failures whose scripts pass.
    stale: Vec<String>,
    /// The rules that any case has broken, shrunk or not.
    broken: Rules,
    /// By symptom, rule, and whether the case had a known trigger.
    tries: HashMap<(Symptom, Rule, bool), u32>,
    work_in_vain: u64,
    evidence: Evidence,
    reference: Reference,
}

type OnFinding<'a> = dyn FnMut(&Finding, &Findings) + 'a;

impl<'c> Triage<'c> {
    pub fn new(campaign: &'c Campaign, features: Features) -> Self {
        Self {
            campaign,
            policy: campaign.policy(),
            features,
            faults: Vec::new(),
            stale: Vec::new(),
            broken: Rules::empty(),
            tries: HashMap::new(),
            work_in_vain: 0,
            evidence: Evidence::Quick,
            reference: Reference::default(),
        }
    }

    pub fn findings(&self) -> Findings {
        let all = self.faults.iter().map(|fault| fault.finding.clone()).collect();
        Findings { all, stale: self.stale.clone(), broken: self.broken }
    }

    pub fn evidence(&self) -> Evidence {
        self.evidence
    }

    pub fn masks(&self) -> Vec<(Trigger, u64)> {
        let frequent = self.faults.iter().filter(|fault| fault.odds > 1);
        frequent.map(|fault| (fault.trigger.clone(), fault.odds)).collect()
    }

    pub fn should_stop(&self) -> bool {
        // A later case may well give a short script where this one did not.
        let is_enough =
            |fault: &Fault| fault.finding.is_shrunk && self.policy.fails(&fault.finding);
        self.campaign.fail_fast && (!self.stale.is_empty() || self.faults.iter().any(is_enough))
    }

    /// Runs the script of each known failure. Those that fail excuse their faults from now on.
    pub fn replay_known(
        &mut self,
        workers: &mut Workers,
        on_finding: &mut OnFinding,
    ) -> Result<(), Error> {
        let strictness =
            if self.campaign.strict { Strictness::Identical } else { Strictness::Allowed };
        'scripts: for (path, script) in &self.campaign.known.scripts {
            let path = path.display().to_string();
            if let Some(reason) = workers.description().lacks(script.features()) {
                return Err(Error::Open(format!("the known failure {path} cannot run: {reason}")));
            }
            for mode in 0..workers.modes().len() {
                if let Some(failure) =
                    workers.modes()[mode].check(script, strictness, Evidence::Full)?
                {
                    let mut fault =
                        self.describe(workers, (script.clone(), failure), mode, strictness)?;
                    fault.finding.excused_by = Some(path);
                    let finding = fault.finding.clone();
                    self.faults.push(fault);
                    on_finding(&finding, &self.findings());
                    continue 'scripts;
                }
            }
            self.stale.push(path);
        }
        Ok(())
    }

    /// Looks at the failures of a round of this many batches: violations first, the cheapest first.
    /// `on_finding` is given each new finding, and all that there now are.
    pub fn examine(
        &mut self,
        workers: &mut Workers,
        failed_cases: Vec<FailedCase>,
        batches: usize,
        on_finding: &mut OnFinding,
    ) -> Result<(), Error> {
        let mut failed_cases =
            Vec::from_iter(failed_cases.into_iter().map(|it| (it.batch.script(it.case), it)));
        failed_cases
            .sort_by_cached_key(|(script, it)| (!it.failure.rule.is_binding(), script.steps()));
        let gathered = self.evidence;
        for (script, failed) in failed_cases {
            let Failure { symptom, rule, .. } = failed.failure;
            self.broken |= rule;
            if symptom == Symptom::Difference
                && self.faults.iter().any(|it| it.finding.failure.rule == rule)
            {
                continue;
            }
            let profile = self.profile(&script, &failed.failure);
            let is_explained = self.explanation(&profile, rule).is_some();
            let key = (symptom, rule, is_explained);
            let allowed = match (is_explained, self.work_in_vain < MOST_IN_VAIN) {
                _ if self.should_stop() => 0,
                (true, has_room) => {
                    if has_room && rule.is_binding() {
                        TRIES_WITH_TRIGGER
                    } else {
                        0
                    }
                }
                (false, has_room) => {
                    if has_room && rule.is_binding() {
                        TRIES
                    } else {
                        1
                    }
                }
            };
            if self.tries.get(&key).copied().unwrap_or(0) < allowed {
                match self.investigate(workers, script, &failed, gathered)? {
                    Ok(finding) => on_finding(&finding, &self.findings()),
                    Err(work) => {
                        self.work_in_vain += work;
                        *self.tries.entry(key).or_default() += u32::from(self.evidence == gathered);
                    }
                }
            }
            if let Some(index) = self.explanation(&profile, rule) {
                self.faults[index].cost += failed.cost();
            }
        }
        for fault in &mut self.faults {
            let excess = std::mem::take(&mut fault.cost).div_ceil(batches.max(1) as u64);
            if excess > 1 {
                fault.odds = (fault.odds * 2 * excess).next_power_of_two().min(STRONGEST_MASK);
            }
        }
        Ok(())
    }

    fn profile(&self, script: &Script, failure: &Failure) -> Profile {
        Profile::new(script, Some(failure.position), self.campaign.strict, &self.reference)
    }

    /// The fault that a failure is put down to. One that the user has not selected explains none
    /// that the user has.
    fn explanation(&self, profile: &Profile, rule: Rule) -> Option<usize> {
        let is_as_visible =
            |fault: &Fault| self.policy.covers(&fault.finding) || !self.policy.rules.contains(rule);
        self.faults.iter().position(|fault| fault.explains(profile, rule) && is_as_visible(fault))
    }

    /// Gives a new finding, or else the work that was in vain. `gathered` is the evidence with which
    /// the case was found.
    fn investigate(
        &mut self,
        workers: &mut Workers,
        script: Script,
        failed: &FailedCase,
        gathered: Evidence,
    ) -> Result<Result<Finding, u64>, Error> {
        let original = &failed.failure;
        let strictness = match failed.batch.strictness(failed.case) {
            Strictness::Compared if original.rule.is_binding() => Strictness::Allowed,
            strictness => strictness,
        };
        let mut replayer =
            Replayer::new(&mut workers.modes()[failed.mode], strictness, self.evidence);
        let mut confirmed = None;
        if let Some(mut found) = replayer.reproduce(&script, failed)? {
            let unshrunk = found.0.clone();
            let can_fail = original.rule.is_binding() || self.campaign.strict;
            let limit = if can_fail { SHRINKING } else { SHRINKING_A_DIFFERENCE };
            // Keeping the symptom keeps to the fault. After that, any violation will do, which takes
            // a fault's several symptoms to one script.
            for is_alike in [Failure::resembles, stays_a_violation] {
                replayer.was_cut_short = false;
                found = replayer.shrink(found, self.features, is_alike, limit)?;
                let known = self.explanation(&self.profile(&found.0, &found.1), found.1.rule);
                if known.is_some_and(|known| !improves_on(&found.0, &self.faults[known].finding)) {
                    return Ok(Err(replayer.work));
                }
            }
            confirmed = replayer.confirm(found, &unshrunk)?;
        }
        let Replayer { work, was_cut_short, .. } = replayer;
        let reproducible = confirmed.is_some();
        let found = match confirmed {
            Some(found) => found,
            // The port is slow or has a large cache. From now on, only the full evidence will do.
            None if matches!(original.symptom, Symptom::Hang | Symptom::Leak)
                && gathered == Evidence::Quick =>
            {
                self.evidence = Evidence::Full;
                return Ok(Err(work));
            }
            // An earlier case in that process may have left the specification, and corrupted it.
            None if self.campaign.strict
                && original.rule.is_binding()
                && failed.batch.suite == Suite::Programs =>
            {
                (script, Failure { rule: Rule::ModelTrace, ..original.clone() })
            }
            None => (script, original.clone()),
        };
        let mut fault = self.describe(workers, found, failed.mode, strictness)?;
        fault.finding.reproducible = reproducible;
        fault.finding.is_shrunk =
            reproducible && !(was_cut_short && length(&fault.finding.script) > 2 * SHORT);
        let finding = fault.finding.clone();
        Ok(if self.record(fault) { Ok(finding) } else { Err(work) })
    }

    /// Finds out in which modes, and with which kinds of object, a script fails.
    fn describe(
        &self,
        workers: &mut Workers,
        (script, failure): (Script, Failure),
        mode: usize,
        strictness: Strictness,
    ) -> Result<Fault, Error> {
        let mut trigger = Trigger::new(&script, Some(failure.position), self.campaign.strict);
        let features = workers.description().features;
        let mut replayer = Replayer::new(&mut workers.modes()[mode], strictness, self.evidence);
        // A runtime has a path for each kind, so a fault of any other kind is one of its own.
        if trigger.kinds == [Kind::Plain] && failure.rule.is_binding() {
            for &kind in &Kind::VARIANTS[1..] {
                let other = with_kind(&script, kind)
                    .filter(|it| kind != Kind::Traced && features.is_superset(it.features()));
                let again = other.and_then(|other| replayer.check(&other).ok().flatten());
                let is_alike = |again: &Failure| {
                    again.rule.is_binding() && preempted_at(again) == preempted_at(&failure)
                };
                trigger.kinds.extend(again.filter(is_alike).map(|_| kind));
            }
        }
        let names = workers.description().family.modes();
        let mut modes = Vec::new();
        for (other, worker) in workers.modes().iter_mut().enumerate().filter(|_| names.len() > 1) {
            let mut replayer = Replayer::new(worker, strictness, self.evidence);
            if other == mode || matches!(replayer.run(&script, &failure), Ok(Some(_))) {
                modes.push(names[other].into());
            }
        }
        let profile = self.profile(&script, &failure);
        let finding = Finding {
            cause: failure.rule.is_binding().then(|| trigger.cause.clone()),
            modes,
            mode,
            strict: strictness == Strictness::Identical,
            ..Finding::new(failure, script)
        };
        Ok(Fault { finding, trigger, profile, odds: 1, cost: 0 })
    }

    /// Keeps `new` in place of the findings that it explains, and says so, unless it adds nothing.
    fn record(&mut self, mut new: Fault) -> bool {
        let rule = new.finding.failure.rule;
        // A long script may be an after-effect of any fault, and its rule says little.
        let hides_long = |one: &Finding, long: &Finding| {
            !long.is_shrunk
                && (one.failure.rule.is_binding() || one.failure.rule == long.failure.rule)
        };
        if self.faults.iter().any(|old| hides_long(&old.finding, &new.finding)) {
            return false;
        }
        let policy = self.policy;
        let is_replaced = |old: &Fault| {
            let is_as_visible = policy.covers(&new.finding) || !policy.covers(&old.finding);
            let is_explained = new.explains(&old.profile, old.finding.failure.rule);
            old.finding.excused_by.is_none()
                && is_as_visible
                && (is_explained || hides_long(&new.finding, &old.finding))
        };
        if self
            .explanation(&new.profile, rule)
            .is_some_and(|known| !is_replaced(&self.faults[known]))
        {
            return false;
        }
        let replaced = Vec::from_iter(self.faults.extract_if(.., |old| is_replaced(old)));
        new.odds = replaced.iter().map(|old| old.odds).max().unwrap_or(1);
        self.faults.push(new);
        true
    }
}

/// A script with more statements than this is worth replacing.
const SHORT: usize = 8;

fn improves_on(script: &Script, old: &Finding) -> bool {
    old.excused_by.is_none() && length(&old.script) > SHORT && length(script) < length(&old.script)
}

fn length(script: &Script) -> usize {
    script.to_string().trim_end().split(['\n', ';']).count()
}

fn stays_a_violation(failure: &Failure, earlier: &Failure) -> bool {
    failure.resembles(earlier) || earlier.rule.is_binding() && is_outright(failure)
}

/// A race that is lost at another instruction may be another fault.
fn preempted_at(failure: &Failure) -> Option<usize> {
    let is_preempted = failure.schedule.iter().any(|turn| turn.until.is_some());
    failure.stacks.first().filter(|_| is_preempted)?.addresses.first().copied()
}

/// `script`, with objects of this kind in place of plain ones, unless it has none that can change.
fn with_kind(script: &Script, new: Kind) -> Option<Script> {
    let mut other = script.clone();
    walk_mut(&mut other.program_mut().statements, &mut |statement| {
        if let Statement::New { kind: kind @ Kind::Plain, body, .. } = statement
            && (new.is_mortal() || body.is_empty())
        {
            *kind = new;
        }
    });
    (other != *script).then_some(other)
}
