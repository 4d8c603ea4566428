//! Making a failure repeat on one worker, shrinking it, and confirming what is left.

use super::worker::{Error, Worker};
use super::workers::FailedCase;
use crate::generate::shrink::{Shrinker, shrink, spreads, with_margin};
use crate::lang::{
    Feature, Features, Operation, Plan, Program, Race, Script, Statement, Var, spell_out_cleanup,
};
use crate::run::{Evidence, Strictness};
use crate::trace::{Failure, Symptom};
use std::cell::Cell;
use std::time::{Duration, Instant};

/// How many rounds a saved race has.
const REPLAYED_ROUNDS: u32 = 200_000;

/// Runs scripts on one worker.
pub(super) struct Replayer<'w> {
    pub worker: &'w mut Worker,
    pub strictness: Strictness,
    pub evidence: Evidence,
}

impl Replayer<'_> {
    /// How many times slower than usual each run is, as under an emulator or a wrapper. At most ten.
    pub fn slowdown(&mut self) -> Result<u32, Error> {
        let mut least = 10;
        for _ in 0..3 {
            let began = Instant::now();
            self.worker.check(
                &Script::Program(Program::default()),
                self.strictness,
                self.evidence,
            )?;
            least = least.min(began.elapsed().as_millis());
        }
        Ok(least.max(1) as u32)
    }

    /// How `script` fails, if that resembles `like`.
    pub fn run(&mut self, script: &Script, like: &Failure) -> Result<Option<Failure>, Error> {
        let failure = self.worker.check(script, self.strictness, self.evidence)?;
        Ok(failure.filter(|failure| failure.resembles(like)))
    }

    /// Makes a case fail again in a fresh process: alone, or after the cases before it.
    pub fn reproduce(
        &mut self,
        script: &Script,
        failed: &FailedCase,
    ) -> Result<Option<(Script, Failure)>, Error> {
        let mut attempts = variations(script);
        if let Script::Program(_) = script {
            attempts.push(with_history(failed));
        }
        for script in attempts.into_iter().filter(is_within_limits) {
            // Memory that is corrupt can show it differently each time.
            let failure = self.worker.check(&script, self.strictness, self.evidence)?;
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

    /// Gives `None` if the full evidence does not bear the failure out.
    pub fn shrink(
        &mut self,
        script: Script,
        failure: Failure,
        features: Features,
        time: Duration,
    ) -> Result<Option<(Script, Failure)>, Error> {
        let (began, mut lost) = (Cell::new(Instant::now()), None);
        let unshrunk = script.clone();
        let mut test = |candidate: &Script| {
            let going = lost.is_none() && began.get().elapsed() < time;
            let verdict =
                going.then(|| self.worker.check(candidate, self.strictness, self.evidence))?;
            verdict.unwrap_or_else(|error| lost.replace(error).and(None))
        };
        let (mut script, mut failure) = shrink(script, failure, features, &mut test);
        if !failure.rule.is_binding()
            && let Some(pooled) = in_a_pool(&script)
            && let Some(cause) = test(&pooled).filter(|cause| cause.rule.is_binding())
        {
            (script, failure) = shrink(pooled, cause, features, &mut test);
        }
        // A crash that depends on the heap shrinks slowly, and must leave time to find its cause.
        began.set(Instant::now());
        if failure.symptom == Symptom::Crash
            && let Some((simpler, cause)) = cause_of_crash(&script, features, &mut test)
        {
            (script, failure) = shrink(simpler, cause, features, &mut test);
        }
        began.set(Instant::now());
        if let Some(safer) = with_margin(&script, &failure, &mut test) {
            (script, failure) = safer;
        }
        // A failure that has repeated is worth keeping, however long its script still is.
        if let Some(error) = lost.filter(|error| !matches!(error, Error::Interrupted)) {
            return Err(error);
        }
        if let Script::Race(race) = &mut script {
            race.rounds = race.rounds.max(REPLAYED_ROUNDS); // So that it fails again when it is replayed.
        }
        if !matches!(failure.symptom, Symptom::Hang | Symptom::Leak) {
            return Ok(Some((script, failure)));
        }
        let mut confirming = Replayer { evidence: Evidence::Full, worker: self.worker, ..*self };
        // A deadlock may depend on addresses, so one clean run does not acquit the port.
        let mut candidates = vec![script.clone()];
        if let Script::Program(program) = &script {
            let longer = [repeated(program, 8), unshrunk];
            candidates.extend(longer.into_iter().filter(is_within_limits));
        }
        for script in candidates {
            if let Some(failure) = confirming.run(&script, &failure)? {
                return Ok(Some((script, failure)));
            }
        }
        Ok(None)
    }
}

/// Makes a script from outside a check fail on a worker, shrinks it for up to `time`, and confirms
/// the result as a check would. Gives `None` if it does not fail.
pub fn shrink_script(
    worker: &mut Worker,
    script: &Script,
    strictness: Strictness,
    time: Duration,
) -> Result<Option<(Script, Failure)>, Error> {
    let features = worker.description.features;
    // Quick evidence may miss a leak, or take a slow port for a hung one.
    for evidence in [Evidence::Quick, Evidence::Full] {
        for script in variations(script).into_iter().filter(is_within_limits) {
            let Some(failure) = worker.check(&script, strictness, evidence)? else {
                continue;
            };
            let mut replayer = Replayer { worker, strictness, evidence };
            match replayer.shrink(script, failure, features, time)? {
                None => break,
                shrunk => return Ok(shrunk),
            }
        }
    }
    Ok(None)
}

/// A crash is often the late effect of a dangling pointer, and then needs lines that only arrange
/// the heap. If a script much like it breaks a rule outright, that is the better account.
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
    // A pool whose variable has been reused can be popped only through one around it.
    let scripts = [Some(script.clone()), in_a_pool(script)].into_iter().flatten();
    let holding = scripts.filter(|_| features.contains(Feature::Retain));
    let holding = holding.flat_map(|it| it.program().map(holding_each_object).unwrap_or_default());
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
        Script::Program(program) => {
            let plain = [script.clone(), repeated(program, 8), repeated(program, 64)];
            plain.into_iter().chain(spreads(program)).collect()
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
    let unused = plan.unused_name()?;
    let statements = [Statement::push(Var::plain(unused))]
        .into_iter()
        .chain(program.statements.clone())
        .collect();
    let applies = program.names.is_empty() && plan.features.contains(Feature::Pools);
    applies.then_some(Script::Program(Program { statements, names: Vec::new() }))
}

fn is_within_limits(script: &Script) -> bool {
    script.program().is_none_or(|program| Plan::new(program).excess().is_none())
}

fn lengthened(race: &Race, times: u32) -> Script {
    Script::Race(Race { rounds: race.rounds * times, ..race.clone() })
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
        if let Some(program) = script.program().filter(|_| !batch.masks(number, script.features()))
        {
            all.statements.extend(spell_out_cleanup(program).statements);
        }
    }
    Script::Program(all)
}
