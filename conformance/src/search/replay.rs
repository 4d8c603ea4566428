//! Making a failure repeat on one worker, shrinking it, and confirming what is left.

use super::worker::{Error, Worker};
use super::workers::FailedCase;
use crate::generate::shrink::{Likeness, Shrinker, shrink, spreads, with_margin};
use crate::lang::{
    Context, Feature, Features, Operation, Plan, Program, Script, Statement, Var, spell_out_cleanup,
};
use crate::run::{Evidence, Reference, Strictness};
use crate::trace::{Failure, Poison, Rule, Symptom};
use std::cell::Cell;
use std::time::Instant;

/// How many parallel rounds a saved race has, if no schedule shows its fault.
const REPLAYED_ROUNDS: u32 = 200_000;

/// The longest text of a script whose verdict is kept.
const REMEMBERED: usize = 600;

/// When to settle for the shortest script so far.
#[derive(Clone, Copy)]
pub enum Limit {
    /// After this much [work](Replayer::work), which is the same on any machine.
    Work(u64),
    Deadline(Instant),
}

/// Runs scripts on one worker.
pub(super) struct Replayer<'w> {
    pub worker: &'w mut Worker,
    pub strictness: Strictness,
    pub evidence: Evidence,
    /// That of the failure which it is working on. Until there is one, each is tried.
    poison: Option<Poison>,
    /// What its runs have cost, in units of about a millisecond on a usual port.
    pub work: u64,
    /// Whether shrinking has stopped at its limit.
    pub was_cut_short: bool,
}

impl<'w> Replayer<'w> {
    pub fn new(worker: &'w mut Worker, strictness: Strictness, evidence: Evidence) -> Self {
        Self { worker, strictness, evidence, poison: None, work: 0, was_cut_short: false }
    }

    pub fn check(&mut self, script: &Script) -> Result<Option<Failure>, Error> {
        // Many failures shrink by way of the same scripts. Only a parallel race is left to luck.
        let key = (script.to_string(), self.strictness, self.evidence, self.poison);
        if let Some(verdict) = self.worker.verdicts.get(&key) {
            return Ok(verdict.clone());
        }
        let failure = match self.poison {
            Some(poison) => {
                self.worker.check_under(poison, script, self.strictness, self.evidence)?
            }
            None => self.worker.check(script, self.strictness, self.evidence)?,
        };
        if self.worker.tally.rounds == 0 && key.0.len() <= REMEMBERED {
            self.worker.verdicts.insert(key, failure.clone());
        }
        let tally = &self.worker.tally;
        self.work += match failure.as_ref().map(|failure| failure.symptom) {
            // How far these get depends on the clock, or on the heap.
            Some(Symptom::Hang) => 70,
            Some(Symptom::Leak) => 20,
            _ => 1 + tally.calls / 10_000 + tally.schedules.div_ceil(8),
        };
        Ok(failure)
    }

    /// How `script` fails, if that resembles `like`.
    pub fn run(&mut self, script: &Script, like: &Failure) -> Result<Option<Failure>, Error> {
        Ok(self.check(script)?.filter(|failure| failure.resembles(like)))
    }

    /// Makes a case fail again in a fresh process: alone, or after the cases before it.
    pub fn reproduce(
        &mut self,
        script: &Script,
        failed: &FailedCase,
    ) -> Result<Option<(Script, Failure)>, Error> {
        self.poison = Some(failed.batch.poison());
        let mut attempts = variations(script);
        if matches!(script, Script::Program(program) if program.race().is_none()) {
            attempts.push(with_history(failed));
        }
        for script in attempts.into_iter().filter(is_within_limits) {
            // Memory that is corrupt can show it differently each time.
            let failure = self.check(&script)?;
            let alike = |again: &Failure| {
                again.resembles(&failed.failure)
                    || again.rule.is_binding() && failed.failure.rule.is_binding()
            };
            if let Some(failure) = failure.filter(alike) {
                return Ok(Some((script, failure)));
            }
        }
        Ok(None)
    }

    /// Shrinks a script for as long as its failure `is_alike`.
    pub fn shrink(
        &mut self,
        (mut script, mut failure): (Script, Failure),
        features: Features,
        is_alike: Likeness,
        limit: Limit,
    ) -> Result<(Script, Failure), Error> {
        self.poison = Some(failure.poison);
        let (start, mut lost) = (Cell::new(None), None);
        // A schedule would not fit the script once that has changed.
        script.program_mut().race_mut().into_iter().for_each(|race| race.schedule.clear());
        let mut test = |candidate: &Script| {
            start.set(start.get().or(Some(self.work)));
            let has_room = match limit {
                Limit::Work(most) => self.work - start.get().unwrap_or(0) < most,
                Limit::Deadline(deadline) => Instant::now() < deadline,
            };
            self.was_cut_short |= !has_room;
            let verdict = (has_room && lost.is_none()).then(|| self.check(candidate))?;
            verdict.unwrap_or_else(|error| lost.replace(error).and(None))
        };
        (script, failure) = shrink(script, failure, features, is_alike, &mut test);
        if !failure.rule.is_binding()
            && let Some(pooled) = in_a_pool(&script)
            && let Some(cause) = test(&pooled).filter(|cause| cause.rule.is_binding())
        {
            (script, failure) = shrink(pooled, cause, features, is_alike, &mut test);
        }
        // A crash that depends on the heap shrinks slowly, and must leave room to find its cause.
        start.set(None);
        if failure.symptom == Symptom::Crash
            && let Some((simpler, cause)) = cause_of_crash(&script, features, &mut test)
        {
            (script, failure) = shrink(simpler, cause, features, is_alike, &mut test);
        }
        // A failure that has repeated is worth keeping, however long its script still is.
        match lost.filter(|error| !matches!(error, Error::Interrupted)) {
            Some(error) => Err(error),
            None => Ok((with_schedule(script, &failure), failure)),
        }
    }

    /// Makes a shrunk script safe from luck, and names the places in its failure. Gives `None` if the
    /// full evidence does not bear the failure out, even on the `unshrunk` script.
    pub fn confirm(
        &mut self,
        (script, failure): (Script, Failure),
        unshrunk: &Script,
    ) -> Result<Option<(Script, Failure)>, Error> {
        let safer = with_margin(&script, &failure, &mut |it| self.check(it).ok().flatten());
        let (script, mut failure) = safer.unwrap_or((script, failure));
        if !matches!(failure.symptom, Symptom::Hang | Symptom::Leak) {
            return match self.worker.name_frames(&mut failure) {
                Ok(()) | Err(Error::Interrupted) => Ok(Some((script, failure))),
                Err(error) => Err(error),
            };
        }
        // A deadlock may depend on addresses, so one clean run does not acquit the port.
        let mut candidates = vec![script.clone()];
        if let Script::Program(program) = &script {
            candidates.extend(
                [repeated(program, 8), unshrunk.clone()].into_iter().filter(is_within_limits),
            );
        }
        let mut confirming = Replayer::new(self.worker, self.strictness, Evidence::Full);
        for script in candidates {
            if let Some(failure) = confirming.run(&script, &failure)? {
                return Ok(Some((with_schedule(script, &failure), failure)));
            }
        }
        Ok(None)
    }
}

/// `script`, with what makes its race fail again at once.
fn with_schedule(mut script: Script, failure: &Failure) -> Script {
    if let Some(race) = script.program_mut().race_mut() {
        race.schedule = failure.schedule.to_vec();
        if race.schedule.is_empty() && Rule::RACES.contains(failure.rule) {
            race.parallel = race.parallel.max(REPLAYED_ROUNDS);
        }
    }
    script
}

/// Makes a script from outside a check fail on a worker, shrinks it, and confirms the result as a
/// check would. Gives `None` if it does not fail.
pub fn shrink_script(
    worker: &mut Worker,
    script: &Script,
    strictness: Strictness,
    limit: Limit,
) -> Result<Option<(Script, Failure)>, Error> {
    let features = worker.description.features;
    // Quick evidence may miss a leak, or take a slow port for a hung one.
    for evidence in [Evidence::Quick, Evidence::Full] {
        let mut replayer = Replayer::new(worker, strictness, evidence);
        for script in variations(script).into_iter().filter(is_within_limits) {
            let Some(failure) = replayer.check(&script)? else {
                continue;
            };
            let shrunk =
                replayer.shrink((script.clone(), failure), features, Failure::resembles, limit)?;
            match replayer.confirm(shrunk, &script)? {
                None => break,
                confirmed => return Ok(confirmed),
            }
        }
    }
    Ok(None)
}

/// Whether a violation shows its cause at once, and is not an effect that may come much later.
pub(super) fn is_outright(failure: &Failure) -> bool {
    use Symptom::{Crash, Hang, Leak, Memory};
    failure.rule.is_binding() && !matches!(failure.symptom, Crash | Hang | Leak | Memory)
}

/// A crash is often the late effect of a dangling pointer, and then needs lines that only arrange
/// the heap. If a script much like it breaks a rule outright, that is the better account.
fn cause_of_crash(
    script: &Script,
    features: Features,
    mut test: impl FnMut(&Script) -> Option<Failure>,
) -> Option<(Script, Failure)> {
    let mut shrinker = Shrinker::new(script.clone(), features);
    // A pool whose variable has been reused can be popped only through one around it.
    let scripts = [Some(script.clone()), in_a_pool(script)].into_iter().flatten();
    let holding = scripts.filter(|_| features.contains(Feature::Retain));
    let holding = holding.flat_map(|it| holding_each_object(it.program()));
    let holding = holding.filter(is_within_limits);
    let mut others = holding.chain(std::iter::from_fn(|| shrinker.propose()));
    others.find_map(|other| test(&other).filter(is_outright).map(|cause| (other, cause)))
}

/// For each statement that makes objects, `program` with a variable that holds them until the rest
/// has been cleaned up. A release too many then frees an object that is held, and not one that has
/// been freed already.
fn holding_each_object(program: &Program) -> Vec<Script> {
    fn hold(block: &mut Vec<Statement>, which: &mut Option<usize>, holder: Var) {
        for index in 0..block.len() {
            let is_repeat = matches!(block[index], Statement::Repeat { .. });
            if let (Statement::New { to, .. }, Some(before)) = (&block[index], *which) {
                *which = before.checked_sub(1);
                if before == 0 {
                    return block.insert(index + 1, Operation::Retain.assign(holder, *to));
                }
            }
            let holder = if is_repeat { Var::each(holder.name) } else { holder };
            block[index].body_mut().into_iter().for_each(|body| hold(body, which, holder));
        }
    }
    let Some(name) = Plan::new(program).unused_name().filter(|_| program.names.is_empty()) else {
        return Vec::new();
    };
    let holding = |which| {
        let (mut program, mut which) = (spell_out_cleanup(program), Some(which));
        hold(&mut program.statements, &mut which, Var::plain(name));
        which.is_none().then_some(Script::Program(program))
    };
    (0..).map_while(holding).collect()
}

/// Scripts that may show the fault that `script` once did, the plainest first.
fn variations(script: &Script) -> Vec<Script> {
    match script {
        // A race that was lost once by luck may take many more rounds to lose again.
        Script::Program(program) if program.race().is_some() => {
            let longer = |rounds| {
                let mut longer = script.clone();
                longer
                    .program_mut()
                    .race_mut()
                    .into_iter()
                    .for_each(|race| race.parallel = race.parallel.max(rounds));
                longer
            };
            [0, 4000, 32_000].map(longer).into()
        }
        Script::Program(program) => {
            let plain = [script.clone(), repeated(program, 8), repeated(program, 64)];
            plain.into_iter().chain(spreads(program)).collect()
        }
        // A plain program is the better script, if it fails too.
        Script::Soak { program, .. } => {
            vec![Script::Program(program.clone()), repeated(program, 64), script.clone()]
        }
    }
}

/// After an autorelease with no pool, even a violation can only be called a difference. If the
/// same generated program breaks a rule inside a pool, that is the better account.
fn in_a_pool(script: &Script) -> Option<Script> {
    let Script::Program(program) = script else { return None };
    let plan = Plan::new(program);
    let unused = plan.unused_name()?;
    let statements = [Statement::push(Var::plain(unused))]
        .into_iter()
        .chain(program.statements.clone())
        .collect();
    let applies = program.names.is_empty() && plan.features.contains(Feature::Pools);
    applies.then_some(Script::Program(Program { statements, names: Vec::new() }))
}

fn is_within_limits(script: &Script) -> bool {
    let program = script.program();
    Context::default().allows(&program.statements) && Plan::new(program).excess().is_none()
}

/// A fault may need an address to be reused, or a table to have grown.
fn repeated(program: &Program, times: u32) -> Script {
    let statements =
        vec![Statement::Repeat { times, stride: 1, body: spell_out_cleanup(program).statements }];
    Script::Program(Program { statements, names: Vec::new() })
}

/// The last cases that the failing process ran, as one program.
fn with_history(failed: &FailedCase) -> Script {
    const CASES: usize = 48;
    let batch = &failed.batch;
    let numbers: Vec<_> = batch.numbers().take_while(|&number| number <= failed.case).collect();
    let mut all = Program::default();
    for &number in &numbers[numbers.len().saturating_sub(CASES)..] {
        let script = batch.script(number);
        if script.program().race().is_none() && !batch.masks(number, &script, &Reference::default())
        {
            all.statements.extend(spell_out_cleanup(script.program()).statements);
        }
    }
    Script::Program(all)
}
