//! Races: programs whose sides run at once, under each of many schedules or in parallel.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod controlled;
mod parallel;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod search;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod step;
mod thread_sanitizer;
mod threads;

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
pub use step::Code;

use super::Checker;
use super::execute::{Options, Overlap, Runner};
use crate::lang::{Feature, Features, Plan, walk};
use crate::oracle::RaceJudge;
use crate::port::Port;
use crate::trace::{Failure, Progress, Rule};

/// How many rounds a race has in parallel, where its schedules cannot be searched.
const ROUNDS: u32 = 200;

/// The payload of a panic at an instruction that cannot be stepped, which is no fault of the port.
pub struct CannotStep;

/// Only x86-64 Linux has code to step through.
#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
#[derive(Default)]
pub struct Code {}

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
impl Code {
    pub fn prepare() {}
}

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
impl<P: Port + Sync> Checker<'_, P> {
    fn search_schedules(&self, _: &Plan, _: Rule) -> Option<Result<(), Failure>> {
        None
    }
}

impl<P: Port + Sync> Checker<'_, P> {
    pub(super) fn race(&self, plan: &Plan) -> Result<(), Failure> {
        let race = plan.program.race().expect("the plan has a race");
        let mut features = Features::empty();
        walk(&race.sides, &mut |statement| features |= statement.features());
        let uses_weak = Feature::with_prerequisites(features).contains(Feature::Weak);
        let rule = match features.is_disjoint(
            Feature::Attach | Feature::Associations | Feature::Properties | Feature::FusedSetters,
        ) {
            false => Rule::PropertyRace,
            true if uses_weak => Rule::WeakRace,
            true => Rule::CountRace,
        };
        // A fault that needs no race keeps its own rule, and is easier to read.
        let options = Options { strict: false, probe: true };
        super::verdict(self.judge(plan, options, None), |_| true)?;

        self.progress().set_blame(Some(rule));
        let rounds = match self.search_schedules(plan, rule) {
            Some(verdict) => verdict.map(|()| race.parallel),
            None => Ok(race.parallel.max(ROUNDS)),
        };
        let verdict = rounds.and_then(|rounds| self.run_in_parallel(plan, rounds, rule));
        self.progress().set_operation(None);
        verdict.map_err(|failure| Failure { rule, ..failure })
    }

    /// Runs the program once. The judges keep their counts in `scratch`.
    fn run_overlapping(
        &self,
        plan: &Plan,
        overlap: &dyn Overlap,
        scratch: &Progress,
    ) -> Result<(), Failure> {
        let blame = self.progress().blame();
        self.progress().begin_run();
        self.progress().set_blame(blame);
        let runner = Runner { overlap: Some(overlap), ..self.runner() };
        let judge = RaceJudge::new(plan, self.progress(), scratch);
        let outcome = runner.execute(plan, Options { strict: false, probe: true }, judge);
        outcome.observer.violation.map_or(Ok(()), |failure| Err(*failure))
    }
}
