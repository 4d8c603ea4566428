//! The two oracles, which are functions of the trace alone: is it [`allowed`] by the rules, and is
//! it [`identical`] to the model's?

#![deny(clippy::wildcard_enum_match_arm)]

mod allowed;
mod identical;
mod race;

pub use allowed::{Certainty, Fate};
pub use race::RaceJudge;

use crate::lang::{Operation, Plan};
use crate::trace::{Event, Failure, Observer, Position, Progress, Step};
use allowed::Judge;
use identical::Comparison;

/// The observer that puts both oracles to work on one run.
pub struct Oracles<'a> {
    plan: &'a Plan<'a>,
    progress: &'a Progress,
    on_failure: &'a dyn Fn(&Failure),
    judge: Judge<'a>,
    /// False once the program has left the specification.
    judging: bool,
    /// `None` once the traces have parted.
    comparison: Option<Comparison<'a>>,
    /// The calls that the running deallocs are within.
    suspended: Vec<Option<Operation>>,
    /// The rule that halted the program.
    pub violation: Option<Box<Failure>>,
    /// Where the trace first left the model's.
    pub difference: Option<Failure>,
    /// Where each `expect` line that failed first did so.
    pub missed_at: Vec<Position>,
}

impl<'a> Oracles<'a> {
    pub fn new(
        plan: &'a Plan<'a>,
        progress: &'a Progress,
        expected: Option<&'a [Event]>,
        on_failure: &'a dyn Fn(&Failure),
    ) -> Self {
        Self {
            plan,
            progress,
            on_failure,
            judge: Judge::new(plan, progress, expected.is_some()),
            judging: true,
            comparison: expected.map(Comparison::new),
            suspended: Vec::new(),
            violation: None,
            difference: None,
            missed_at: Vec::new(),
        }
    }

    /// Keeps the supervisor of this process informed.
    #[inline(always)]
    fn note(&mut self, event: Event) {
        let progress = self.progress;
        match event {
            Event::Enter(call) => {
                progress.calls.add(1);
                progress.set_operation(Some(call.operation));
            }
            Event::Leave(..) => progress.set_operation(None),
            Event::Dealloc(_) => {
                progress.pulse.add(1);
                self.suspended.push(progress.operation());
            }
            Event::DeallocEnd => progress.set_operation(self.suspended.pop().flatten()),
            Event::Unspecified(rule) => {
                progress.exercise(rule, 1);
                progress.set_blame(Some(rule));
                self.judging = false;
            }
            Event::Released(_)
            | Event::Count(..)
            | Event::Switch(_)
            | Event::NotStored(_)
            | Event::Touched(_)
            | Event::Damaged(_) => {}
        }
    }

    #[cold]
    fn depart(&mut self, event: Event) {
        let position = self.progress.position();
        self.difference =
            self.comparison.take().map(|from| from.departure(self.plan, event, position));
        self.difference.iter().for_each(self.on_failure);
    }

    #[cold]
    fn violate(&mut self, failure: Box<Failure>) {
        (self.on_failure)(&failure);
        self.violation = Some(failure);
    }
}

impl Observer for Oracles<'_> {
    #[inline(always)]
    fn event(&mut self, event: Event) -> bool {
        if let Some(comparison) = &mut self.comparison
            && !comparison.agrees(event)
        {
            self.depart(event);
        }
        self.note(event);
        if !self.judging {
            // With no judge, only agreement with the model shows that it is safe to go on.
            return self.difference.is_none();
        }
        self.judge.event(event).map_err(|failure| self.violate(failure)).is_ok()
    }

    #[inline(always)]
    fn step(&mut self, step: Option<Step>) {
        self.progress.begin_step(step.is_none());
    }

    fn missed(&mut self) {
        self.missed_at.push(self.progress.position());
    }
}
