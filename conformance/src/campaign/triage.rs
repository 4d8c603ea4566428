//! From failing cases to findings: one for each fault, however often it was met.
//!
//! The features of a shrunk script are its fault's *signature*. A later failure with the same
//! symptom and rule, in a case that has the whole signature, is put down to that fault. A failure
//! without it must have another cause, and is shrunk. If a fault is met so often that it slows the
//! search, most cases with its signature are *masked*, which leaves the time to the others.

use super::Campaign;
use super::crew::{Crew, Suspect};
use crate::checker::{Patience, Strictness};
use crate::execute::spell_out_cleanup;
use crate::failure::{Failure, Symptom};
use crate::feature::{Feature, Features};

use crate::generate::Suite;
use crate::program::{Op, Plan, Program, Race, Var};
use crate::report::Finding;
use crate::rule::Rule;
use crate::script::Script;
use crate::shrink::{Shrinker, shrink};
use crate::worker::{Error, Worker};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// How many violations with one symptom and rule are shrunk. One example describes a difference.
const ATTEMPTS: u32 = 4;
/// How many findings one rule can have.
const FINDINGS: usize = 3;
/// How long shrinking may take, for one failure and for all. After that, scripts are left longer.
const SHRINK_TIME: Duration = Duration::from_secs(12);
const TOTAL_SHRINK_TIME: Duration = Duration::from_secs(35);
/// How many rounds a saved race has.
const REPLAYED_ROUNDS: u32 = 200_000;
/// The least that a mask lets through is one case in this many.
const STRONGEST_MASK: u64 = 1024;

/// A way of failing that has been shrunk already.
struct Known {
    symptom: Symptom,
    /// The rule that the case was charged with before it was shrunk.
    rule: Rule,
    signature: Features,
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
            let is_new = !self.known.iter().any(|known| explains(known) && known.rule == rule);
            let allowed = if rule.is_binding() { ATTEMPTS } else { 1 };
            if is_new && attempts < allowed && !self.should_stop() {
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
        let time = SHRINK_TIME.min(TOTAL_SHRINK_TIME.saturating_sub(self.shrinking));
        let reproduced = trial.reproduce(&script, suspect)?;
        let shrunk = match reproduced {
            Some((script, failure)) => trial.shrink(script, failure, self.features, time)?,
            None => None,
        };
        self.shrinking += began.elapsed();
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
    let length = |finding: &Finding| finding.script.to_string().split(['\n', ';']).count();
    let (rule, other_rule) = (one.failure.rule, other.failure.rule);
    let no_longer = length(one) <= length(other);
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

/// Runs scripts on one worker.
pub(super) struct Trial<'w> {
    pub worker: &'w mut Worker,
    pub strictness: Strictness,
    pub patience: Patience,
}

impl Trial<'_> {
    /// How `script` fails, if that resembles `like`.
    fn run(&mut self, script: &Script, like: &Failure) -> Result<Option<Failure>, Error> {
        let failure = self.worker.check(script, self.strictness, self.patience)?;
        Ok(failure.filter(|failure| failure.resembles(like)))
    }

    /// Makes a suspect fail again in a fresh process: alone, or after the cases before it.
    fn reproduce(
        &mut self,
        script: &Script,
        suspect: &Suspect,
    ) -> Result<Option<(Script, Failure)>, Error> {
        let mut attempts = provocations(script);
        if let Script::Program(_) = script {
            attempts.push(with_history(suspect));
        }
        for script in attempts.into_iter().filter(is_within_limits) {
            // Memory that is corrupt can show it differently each time.
            let failure = self.worker.check(&script, self.strictness, self.patience)?;
            let alike = |again: &Failure| {
                again.resembles(&suspect.failure)
                    || again.rule.is_binding() && suspect.failure.rule.is_binding()
            };
            if let Some(failure) = failure.filter(alike) {
                return Ok(Some((script, failure)));
            }
        }
        Ok(None)
    }

    /// Gives `None` if the full evidence does not bear the failure out.
    pub fn shrink(
        &mut self,
        script: Script,
        failure: Failure,
        features: Features,
        time: Duration,
    ) -> Result<Option<(Script, Failure)>, Error> {
        let (began, mut lost) = (Instant::now(), None);
        let unshrunk = script.clone();
        let mut test = |candidate: &Script| {
            let going = lost.is_none() && began.elapsed() < time;
            let verdict =
                going.then(|| self.worker.check(candidate, self.strictness, self.patience))?;
            verdict.unwrap_or_else(|error| lost.replace(error).and(None))
        };
        let (mut script, mut failure) = shrink(script, failure, features, &mut test);
        if !failure.rule.is_binding()
            && let Some(pooled) = in_a_pool(&script)
            && let Some(cause) = test(&pooled).filter(|cause| cause.rule.is_binding())
        {
            (script, failure) = shrink(pooled, cause, features, &mut test);
        }
        if failure.symptom == Symptom::Crash
            && let Some((simpler, cause)) = cause_of_crash(&script, features, &mut test)
        {
            (script, failure) = shrink(simpler, cause, features, &mut test);
        }
        if let Some(error) = lost {
            return Err(error);
        }
        if let Script::Race(race) = &mut script {
            race.rounds = race.rounds.max(REPLAYED_ROUNDS); // So that it fails again when it is replayed.
        }
        if !matches!(failure.symptom, Symptom::Hang | Symptom::Leak) {
            return Ok(Some((script, failure)));
        }
        let mut thorough = Trial { patience: Patience::Thorough, worker: self.worker, ..*self };
        // A deadlock may depend on addresses, so one clean run does not acquit the port.
        let mut candidates = vec![script.clone()];
        if let Script::Program(program) = &script {
            let longer = [repeated(program, 8), unshrunk];
            candidates.extend(longer.into_iter().filter(is_within_limits));
        }
        for script in candidates {
            if let Some(failure) = thorough.run(&script, &failure)? {
                return Ok(Some((script, failure)));
            }
        }
        Ok(None)
    }
}

/// A crash is often the late effect of a dangling pointer, and then needs lines that only arrange
/// the heap. If part of its minimal script breaks a rule outright, that is the better account.
fn cause_of_crash(
    script: &Script,
    features: Features,
    mut test: impl FnMut(&Script) -> Option<Failure>,
) -> Option<(Script, Failure)> {
    let is_outright = |failure: &Failure| {
        use Symptom::{DanglingWeak, Early, Late, Scribble, Twice};
        matches!(failure.symptom, DanglingWeak | Early | Late | Scribble | Twice)
    };
    let mut shrinker = Shrinker::new(script.clone(), features);
    std::iter::from_fn(|| shrinker.propose())
        .find_map(|simpler| test(&simpler).filter(is_outright).map(|cause| (simpler, cause)))
}

/// Scripts that may show the fault that `script` once did, the plainest first.
pub(super) fn provocations(script: &Script) -> Vec<Script> {
    match script {
        Script::Program(program) => {
            vec![script.clone(), repeated(program, 8), repeated(program, 64)]
        }
        // A plain program is the better script, if it fails too.
        Script::Soak { program, .. } => {
            vec![Script::Program(program.clone()), repeated(program, 64), script.clone()]
        }
        // A race that was lost once by luck may take many more rounds to lose again.
        Script::Race(race) => {
            let longer = [1, 4, 16].map(|times| lengthened(race, times));
            [Script::Program(race.in_series())].into_iter().chain(longer).collect()
        }
    }
}

/// After an autorelease with no pool, even a violation can only be called a difference. If the
/// same generated program breaks a rule inside a pool, that is the better account.
fn in_a_pool(script: &Script) -> Option<Script> {
    let Script::Program(program) = script else { return None };
    let plan = Plan::new(program);
    let unused = plan.arrays.iter().map(|array| array.name).max()?.checked_add(1)?;
    let ops = [Op::Push(Var::plain(unused))].into_iter().chain(program.ops.clone()).collect();
    let applies = program.names.is_empty() && plan.features.contains(Feature::Pools);
    applies.then_some(Script::Program(Program { ops, names: Vec::new() }))
}

pub(super) fn is_within_limits(script: &Script) -> bool {
    script.program().is_none_or(|program| Plan::new(program).excess().is_none())
}

fn lengthened(race: &Race, times: u32) -> Script {
    Script::Race(Race { rounds: race.rounds * times, ..race.clone() })
}

/// A fault may need an address to be reused, or a table to have grown.
fn repeated(program: &Program, times: u32) -> Script {
    let ops = vec![Op::Repeat { times, stride: 1, body: spell_out_cleanup(program).ops }];
    Script::Program(Program { ops, names: Vec::new() })
}

/// The last cases that the failing process ran, as one program.
fn with_history(suspect: &Suspect) -> Script {
    const CASES: usize = 48;
    let batch = &suspect.batch;
    let numbers: Vec<_> = batch.numbers().take_while(|&number| number <= suspect.case).collect();
    let mut all = Program::default();
    for &number in &numbers[numbers.len().saturating_sub(CASES)..] {
        let script = batch.script(number);
        if let Some(program) = script.program().filter(|_| !batch.masks(number, script.features()))
        {
            all.ops.extend(spell_out_cleanup(program).ops);
        }
    }
    Script::Program(all)
}
