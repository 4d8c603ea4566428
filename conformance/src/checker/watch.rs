//! The observer that puts both oracles to work on one run.

use crate::difference::Comparison;
use crate::execute::{Miss, Outcome};
use crate::failure::{Failure, Position, Symptom};
use crate::judge::Judge;
use crate::program::{Op, Plan};
use crate::progress::Progress;
use crate::rule::Rule;
use crate::trace::{Event, Function, Observer};

pub(super) struct Watch<'a> {
    plan: &'a Plan<'a>,
    progress: &'a Progress,
    on_failure: &'a dyn Fn(&Failure),
    judge: Judge<'a>,
    /// False once the program has left the specification.
    judging: bool,
    /// `None` once the traces have parted.
    comparison: Option<Comparison<'a>>,
    /// The calls that the running deallocs are within.
    suspended: Vec<Option<Function>>,
    violation: Option<Box<Failure>>,
    difference: Option<Failure>,
    missed_at: Vec<Position>,
}

impl<'a> Watch<'a> {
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

    /// Keeps the watchdog informed.
    #[inline(always)]
    fn note(&mut self, event: Event) {
        let progress = self.progress;
        match event {
            Event::Enter(call) => {
                progress.calls.add(1);
                progress.set_function(Some(call.into()));
            }
            Event::Leave(..) => progress.set_function(None),
            Event::Dealloc(_) => {
                progress.pulse.add(1);
                self.suspended.push(progress.function());
            }
            Event::DeallocEnd => progress.set_function(self.suspended.pop().flatten()),
            Event::Unspecified(rule) => {
                progress.exercise(rule, 1);
                progress.set_blame(Some(rule));
                self.judging = false;
            }
            _ => {}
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

impl Observer for Watch<'_> {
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
    fn step(&mut self, statement: Option<(&Op, u32)>) {
        self.progress.begin_step(statement.is_none());
    }

    fn missed(&mut self) {
        self.missed_at.push(self.progress.position());
    }
}

/// The worst failure of a run. A missed `expect` line that `counts` is a violation, and any other
/// is a difference.
pub(super) fn verdict(
    outcome: Outcome<Watch>,
    counts: impl Fn(&Miss) -> bool,
) -> Result<(), Failure> {
    let Watch { violation, difference, missed_at, .. } = outcome.observer;
    let missed = |counted, rule, symptom| {
        let (miss, &position) =
            outcome.misses.iter().zip(&missed_at).find(|(miss, _)| counts(miss) == counted)?;
        Some(Failure {
            rule,
            symptom,
            expected: miss.line.clone(),
            observed: miss.observed.clone(),
            position,
        })
    };
    let worst = violation
        .map(|failure| *failure)
        .or_else(|| missed(true, Rule::ScriptExpect, Symptom::Unmet))
        .or(difference)
        .or_else(|| missed(false, Rule::ModelTrace, Symptom::Difference));
    worst.map_or(Ok(()), Err)
}
