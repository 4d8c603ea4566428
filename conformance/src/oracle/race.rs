//! The *allowed* oracle for calls that overlap: whether some order of them breaks no rule.
//!
//! A call on a weak variable, or an atomic one on a member, must take effect at one moment between its start and its return, which
//! is linearizability. The judge gives a call its effect when it returns, so this tries each earlier
//! moment for that return. Counts need no search, since the judge keeps bounds on them.

use super::allowed::Judge;
use crate::lang::{Effect, Operation, Plan, Race};
use crate::trace::{Call, Event, Failure, Observer, Progress, Step};
use rustc_hash::FxHashSet;

/// Judges one run of a program that has a race.
pub struct RaceJudge<'a> {
    progress: &'a Progress,
    /// One for each order that is still possible. Later calls show which it was.
    judges: Vec<Judge<'a>>,
    /// While the sides run: each event, with its thread.
    overlapping: Option<Vec<(usize, Event)>>,
    thread: usize,
    /// What no order explains.
    pub violation: Option<Box<Failure>>,
}

impl<'a> RaceJudge<'a> {
    /// The judges count the rules that they exercise in `scratch`, since they repeat each other.
    pub fn new(plan: &'a Plan<'a>, progress: &'a Progress, scratch: &'a Progress) -> Self {
        let judges = vec![Judge::new(plan, scratch, false)];
        Self { progress, judges, overlapping: None, thread: 0, violation: None }
    }

    /// Gives whether the program goes on.
    fn settle(&mut self, failure: Option<Box<Failure>>) -> bool {
        if self.judges.is_empty() {
            self.violation = failure;
            self.violation.iter_mut().for_each(|it| it.position = self.progress.position());
        }
        !self.judges.is_empty()
    }
}

impl Observer for RaceJudge<'_> {
    const WATCHES_RACES: bool = true;

    fn event(&mut self, event: Event) -> bool {
        if let Event::Enter(call) = event {
            self.progress.calls.add(1);
            self.progress.set_operation(Some(call.operation));
        }
        match (&mut self.overlapping, event) {
            (Some(_), Event::Switch(thread)) => self.thread = thread.into(),
            (Some(events), _) => events.push((self.thread, event)),
            (None, _) => {
                let mut first = None;
                self.judges.retain_mut(|judge| {
                    judge.event(event).map_err(|failure| _ = first.get_or_insert(failure)).is_ok()
                });
                return self.settle(first);
            }
        }
        true
    }

    fn step(&mut self, step: Option<Step>) {
        self.progress.begin_step(step.is_none());
    }

    fn begin_race(&mut self) {
        self.overlapping = Some(Vec::with_capacity(32));
        self.judges.iter_mut().for_each(Judge::begin_race);
    }

    fn end_race(&mut self) -> bool {
        let events = self.overlapping.take().unwrap_or_default();
        let start = |judge| State { judge, next: 0, early: Vec::new() };
        let open = Vec::from_iter(self.judges.drain(..).map(start));
        let mut search = Search { events: &events, open, ..Search::default() };
        while let Some(state) = search.open.pop() {
            search.follow(state);
        }
        self.judges = search.legal;
        self.settle(search.furthest.map(|(_, failure)| failure))
    }
}

#[derive(Clone)]
struct State<'a> {
    judge: Judge<'a>,
    /// How many events it has passed.
    next: usize,
    /// The later ones, each a return, that it has been given already.
    early: Vec<usize>,
}

#[derive(Default)]
struct Search<'e, 'a> {
    events: &'e [(usize, Event)],
    open: Vec<State<'a>>,
    /// Many orders lead to one state, which is followed once.
    seen: FxHashSet<(usize, Vec<usize>, u64)>,
    legal: Vec<Judge<'a>>,
    /// The failure of the order that explained most.
    furthest: Option<(usize, Box<Failure>)>,
}

impl<'a> Search<'_, 'a> {
    /// Gives a state the remaining events in their order, and opens a state for each other choice.
    fn follow(&mut self, mut state: State<'a>) {
        loop {
            let next = state.next;
            if !self.seen.insert((next, state.early.clone(), state.judge.choices())) {
                return;
            } else if next == self.events.len() {
                break;
            } else if let Some(place) = state.early.iter().position(|&index| index == next) {
                state.early.remove(place);
            } else {
                for index in self.running_calls(&state) {
                    let mut other = state.clone();
                    other.early.push(index);
                    if self.give(&mut other, index) {
                        self.open.push(other);
                    }
                }
                if !self.give(&mut state, next) {
                    return;
                }
            }
            state.next += 1;
        }
        match state.judge.end_race() {
            Ok(()) => self.legal.push(state.judge),
            Err(failure) => self.fail(state.next, failure),
        }
    }

    /// The returns of the atomic calls that may take effect before the next event.
    fn running_calls(&self, state: &State) -> Vec<usize> {
        let (mut seen, mut returns) = (0_u32, Vec::new());
        for (index, &(other, later)) in self.events.iter().enumerate().skip(state.next) {
            // A thread whose next start or return is a return is in a call.
            if matches!(later, Event::Enter(_) | Event::Leave(..)) && seen & 1 << other == 0 {
                seen |= 1 << other;
                let can_move = matches!(later, Event::Leave(call, _) if is_atomic(call));
                let is_new = index > state.next && !state.early.contains(&index);
                returns.extend((can_move && is_new).then_some(index));
            }
            if seen.count_ones() as usize == Race::MAX_SIDES {
                break;
            }
        }
        returns
    }

    fn give(&mut self, state: &mut State, index: usize) -> bool {
        let (thread, event) = self.events[index];
        state.judge.switch_to(thread);
        state.judge.event(event).map_err(|failure| self.fail(state.next, failure)).is_ok()
    }

    fn fail(&mut self, explained: usize, failure: Box<Failure>) {
        if self.furthest.as_ref().is_none_or(|(most, _)| explained > *most) {
            self.furthest = Some((explained, failure));
        }
    }
}

fn is_atomic(call: Call) -> bool {
    let operation = call.operation;
    call.variables().count() > 0
        || operation.has(Effect::Atomic)
        || operation == Operation::Attached
}
