//! Runs scripts on a port, in this process: a program in turns, as a soak, or as a race.
//!
//! A port that crashes or hangs takes the process with it. A [search](crate::search) runs its
//! checkers in workers to turn that into a verdict.

mod execute;
mod race;
mod soak;
mod stacks;
#[cfg(test)]
mod tests;
mod threads;

pub use execute::{MAX_OWNERS, Outcome};
pub use race::{CannotStep, Code};
pub use soak::{heap_in_use, heap_is_measurable};
pub use stacks::{WHERE_SIGNAL, keep_stacks};
pub use threads::NoThread;

use crate::lang::{Feature, Features, Plan, Script};
use crate::oracle::Oracles;
use crate::port::{Id, ModelPort, Port};
use crate::trace::{Check, Event, Failure, Observer, Progress, Rule, Symptom};
use execute::{Miss, Options, Runner};
use serde::{Deserialize, Serialize};
use stacks::idly;
use std::cell::Cell;
use threads::OsThreads;

/// What a port is held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Strictness {
    /// The spec and implied rules.
    Allowed,
    /// Those, and the model's trace, on calls that are valid for every port.
    Compared,
    /// Those, and the model's trace, with the calls that only reference behaviour makes valid.
    Identical,
}

/// How much it takes to call something a hang or a leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Evidence {
    /// Enough to raise a suspicion while searching and shrinking.
    Quick,
    /// Enough to report.
    Full,
}

/// Runs programs on the model.
#[derive(Default)]
pub struct Reference {
    pub model: ModelPort,
    immortal: Cell<Id>,
}

impl Reference {
    /// Runs a program under `observer`, which must not halt it. `strict` also runs the calls that
    /// only reference behaviour makes valid.
    pub fn execute<O: Observer>(&self, plan: &Plan, strict: bool, observer: O) -> Outcome<O> {
        let runner = Runner {
            port: &self.model,
            threads: &self.model,
            immortal: &self.immortal,
            overlap: None,
        };
        let outcome = runner.execute(plan, Options { strict, probe: true }, observer);
        self.model.forget_objects();
        outcome
    }

    /// Checks the model itself: its trace is allowed, and the `expect` lines hold.
    #[cfg(test)]
    pub fn check(&self, program: &crate::lang::Program) -> Result<(), Failure> {
        let (plan, progress) = (Plan::new(program), Progress::default());
        let outcome = self.execute(&plan, true, Oracles::new(&plan, &progress, None, &|_| {}));
        verdict(outcome, |_| true)
    }
}

/// Checks scripts on a port.
///
/// ```
/// use arcspec::{Builtin, Checker, Script, Strictness};
///
/// let script: Script = "push p; a = new; autorelease a; pop p; expect dealloc a".parse()?;
/// Checker::new(&Builtin).check(&script, Strictness::Identical)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Checker<'a, P> {
    port: &'a P,
    threads: OsThreads,
    immortal: Cell<Id>,
    reference: Reference,
    /// The model's trace, kept for its memory.
    expected: Vec<Event>,
    progress: Option<&'a Progress>,
    own_progress: Progress,
    on_failure: &'a dyn Fn(&Failure),
    evidence: Evidence,
    /// How hard a race is tried.
    pub(crate) effort: Evidence,
    /// If not, races run only in parallel.
    pub(crate) may_step: bool,
    caches_are_full: Cell<bool>,
    /// Kept from race to race, since decoding takes time.
    code: race::Code,
}

impl<'a, P: Port + Sync> Checker<'a, P> {
    /// A checker for `port`.
    pub fn new(port: &'a P) -> Self {
        Self {
            port,
            threads: OsThreads::default(),
            immortal: Cell::default(),
            reference: Reference::default(),
            expected: Vec::new(),
            progress: None,
            own_progress: Progress::default(),
            on_failure: &|_| {},
            evidence: Evidence::Full,
            effort: Evidence::Full,
            may_step: true,
            caches_are_full: false.into(),
            code: race::Code::default(),
        }
    }

    /// A checker in a worker. `on_failure` is told of a violation or a first difference before
    /// control goes back into the port, where a crash might hide it.
    pub(crate) fn in_worker(
        port: &'a P,
        progress: &'a Progress,
        evidence: Evidence,
        on_failure: &'a dyn Fn(&Failure),
    ) -> Self {
        Self { progress: Some(progress), on_failure, evidence, effort: evidence, ..Self::new(port) }
    }

    /// How much it has checked.
    pub(crate) fn progress(&self) -> &Progress {
        self.progress.unwrap_or(&self.own_progress)
    }

    /// Gives the first violation, or else the first failed `expect` line or difference.
    ///
    /// After a violation the port may be corrupt. A soak measures the whole process's heap, so
    /// nothing else should be running.
    ///
    /// # Panics
    ///
    /// If the script is over a limit, or needs a feature that the port lacks, or if its race meets
    /// code that cannot be stepped.
    pub fn check(&mut self, script: &Script, strictness: Strictness) -> Result<(), Failure> {
        match script {
            Script::Program(program) => self.check_plan(&Plan::new(program), strictness),
            Script::Soak { repeats, program } => {
                let plan = Plan::new(program);
                self.admit(plan.features, plan.excess());
                self.soak(&plan, *repeats)
            }
        }
    }

    /// [`Checker::check`] for a program that has been planned.
    pub(crate) fn check_plan(
        &mut self,
        plan: &Plan,
        strictness: Strictness,
    ) -> Result<(), Failure> {
        self.admit(plan.features, plan.excess());
        if plan.features.contains(Feature::Races) {
            return self.race(plan);
        }
        let strict = strictness == Strictness::Identical;
        let options = Options { strict, probe: true };
        if strictness == Strictness::Allowed && !plan.expects {
            return verdict(self.judge(plan, options, None), |_| true);
        }
        self.expected.clear();
        let on_model = self.reference.execute(plan, strict, std::mem::take(&mut self.expected));
        self.expected = on_model.observer;
        self.progress().exercise(Rule::ModelTrace, 1);
        self.progress().exercise(Rule::ScriptExpect, plan.expects.into());
        let outcome = self.judge(plan, options, Some(&self.expected));
        // A line that holds on the model and fails on a legal port is only a difference.
        let counts =
            |miss: &Miss| strict || on_model.misses.iter().any(|too| too.address == miss.address);
        match verdict(outcome, counts) {
            Err(failure)
                if failure.symptom == Symptom::Difference && strictness == Strictness::Allowed =>
            {
                Ok(())
            }
            verdict => verdict,
        }
    }

    /// Runs a program on the port under an observer of your own, with no judging.
    pub(crate) fn execute<O: Observer>(
        &self,
        plan: &Plan,
        strict: bool,
        observer: O,
    ) -> Outcome<O> {
        self.admit(plan.features, plan.excess());
        self.runner().execute(plan, Options { strict, probe: true }, observer)
    }

    fn admit(&self, needed: Features, excess: Option<String>) {
        if let Some(excess) = excess {
            panic!("{excess}");
        }
        let lacking = needed - Feature::SHAPES - self.port.features();
        assert!(lacking.is_empty(), "the script needs features that the port lacks: {lacking}");
        self.progress().programs.add(1);
        self.progress().begin_run();
    }

    fn judge<'w>(
        &'w self,
        plan: &'w Plan,
        options: Options,
        expected: Option<&'w [Event]>,
    ) -> Outcome<Oracles<'w>> {
        self.runner().execute(
            plan,
            options,
            Oracles::new(plan, self.progress(), expected, self.on_failure),
        )
    }

    fn runner(&self) -> Runner<'_, P> {
        Runner { port: self.port, threads: &self.threads, immortal: &self.immortal, overlap: None }
    }
}

/// The worst failure of a run. A missed `expect` line that `counts` is a violation, and any other
/// is a difference.
fn verdict(outcome: Outcome<Oracles>, counts: impl Fn(&Miss) -> bool) -> Result<(), Failure> {
    let Oracles { violation, difference, missed_at, .. } = outcome.observer;
    let missed = |counted, rule, symptom| {
        let (miss, &position) =
            outcome.misses.iter().zip(&missed_at).find(|(miss, _)| counts(miss) == counted)?;
        Some(Failure::new((rule, symptom, Check::Returns), &miss.line, &miss.observed, position))
    };
    let worst = violation
        .map(|failure| *failure)
        .or_else(|| missed(true, Rule::ScriptExpect, Symptom::Unmet))
        .or(difference)
        .or_else(|| missed(false, Rule::ModelTrace, Symptom::Difference));
    worst.map_or(Ok(()), Err)
}
