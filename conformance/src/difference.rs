//! The *identical* oracle: where a trace first departs from the model's, and what to call that.

use crate::failure::{Failure, Position, Symptom};
use crate::program::Plan;
use crate::rule::{Rule, Rules};
use crate::trace::{Call, Event, Naming, Object};

/// Follows a port's events along the model's trace.
pub(crate) struct Comparison<'a> {
    expected: &'a [Event],
    /// The part of `expected` that is still to come.
    rest: std::slice::Iter<'a, Event>,
}

impl<'a> Comparison<'a> {
    pub fn new(expected: &'a [Event]) -> Self {
        Self { expected, rest: expected.iter() }
    }

    /// Whether `event` is the model's next one.
    #[inline(always)]
    pub fn agrees(&mut self, event: Event) -> bool {
        let agrees = self.rest.as_slice().first() == Some(&event);
        if agrees {
            self.rest.next();
        }
        agrees
    }

    /// Describes `observed`, which did not agree.
    #[cold]
    pub fn departure(&self, plan: &Plan, observed: Event, position: Position) -> Failure {
        let before = &self.expected[..self.expected.len() - self.rest.len()];
        let expected = self.rest.as_slice().first().copied();
        let naming = Naming::of_trace(plan, before);
        let within = open_calls(before);
        let rule = expected
            .map_or(Rule::ModelTrace, |expected| classify(before, &within, expected, observed));
        let during = match (within.last().copied(), expected) {
            (Some(call), Some(Event::Dealloc(_) | Event::Released(_))) => {
                format!(" during {}", naming.call(call))
            }
            _ => String::new(),
        };
        let remark = match (rule, subject(observed)) {
            (Rule::PoolOrder, Some(object)) if oldest_entry(before) == Some(object) => {
                ": the port drains oldest first"
            }
            _ => "",
        };
        Failure {
            rule,
            symptom: Symptom::Difference,
            expected: expected.map_or("nothing more".into(), |event| naming.event(event)) + &during,
            observed: format!("{} instead{remark}", naming.event(observed)),
            position,
        }
    }
}

/// The calls that have not returned by the end of `trace`, outermost first.
fn open_calls(trace: &[Event]) -> Vec<Call> {
    let mut calls = Vec::new();
    for event in trace {
        match event {
            Event::Enter(call) => calls.push(*call),
            Event::Leave(..) => drop(calls.pop()),
            _ => {}
        }
    }
    calls
}

/// The first object to be autoreleased, unless a return makes the order a matter of hand-off too.
fn oldest_entry(trace: &[Event]) -> Option<Object> {
    let returns =
        |event: &Event| matches!(event, Event::Enter(Call::Return(_) | Call::RetainReturn(_)));
    let entry = |event: &Event| match *event {
        Event::Leave(
            Call::Autorelease(_) | Call::RetainAutorelease(_) | Call::LoadAutorelease(_),
            object,
        ) => Some(object).filter(|&object| object != Object::NIL),
        _ => None,
    };
    trace.iter().find_map(entry).filter(|_| !trace.iter().any(returns))
}

/// The object whose lifetime an event speaks of.
fn subject(event: Event) -> Option<Object> {
    match event {
        Event::Dealloc(object) | Event::Released(object) | Event::Count(object, _) => Some(object),
        _ => None,
    }
}

/// The reference rules that have had a say in `object`'s lifetime.
fn history(trace: &[Event], object: Object) -> Rules {
    let (mut rules, mut returned, mut relying_on) = (Rules::empty(), false, None);
    for event in trace {
        match *event {
            Event::Unspecified(rule) => relying_on = Some(rule),
            Event::Leave(call, result) => {
                let relied_on = relying_on.take();
                if call.object().unwrap_or(result) == object {
                    returned |= matches!(call, Call::Return(_) | Call::RetainReturn(_));
                    rules.extend(match call {
                        Call::Claim(_) if returned => Some(Rule::ReturnHandOff),
                        Call::UnsafeClaim(_) if returned => Some(Rule::ReturnUnsafeHandOff),
                        _ => relied_on,
                    });
                }
            }
            _ => {}
        }
    }
    rules
}

fn classify(before: &[Event], within: &[Call], expected: Event, observed: Event) -> Rule {
    let moved = before.iter().any(|event| matches!(event, Event::Enter(Call::Move { .. })));
    match (expected, observed) {
        (Event::Leave(_, Object::NIL), Event::Leave(_, kept)) if moved && kept != Object::STRAY => {
            return Rule::WeakMoveSource;
        }
        (Event::Leave(Call::Peek(_), _), _) => return Rule::WeakBits,
        _ => {}
    }
    let subjects = [subject(expected), subject(observed)];
    let history: Rules =
        subjects.into_iter().flatten().flat_map(|object| history(before, object)).collect();
    let first_of = |rules: &[Rule]| rules.iter().copied().find(|&rule| history.contains(rule));
    let popping = within.iter().any(|call| call.pops().is_some());
    let exiting = within.contains(&Call::Exit);
    let reordered =
        (popping || exiting) && matches!(subjects, [Some(one), Some(other)] if one != other);
    let counted = |event| matches!(event, Event::Count(..) | Event::Released(_));
    let particular =
        first_of(&[Rule::CountUnbalancedSelf, Rule::ReturnUnsafeHandOff, Rule::ReturnHandOff]);
    particular.unwrap_or(match () {
        () if reordered => Rule::PoolOrder,
        () if history.contains(Rule::PoolMissing) => Rule::PoolMissing,
        () if within.last() == Some(&Call::Exit) => Rule::PoolThreadExit,
        () if within.len() > 1 && (popping || exiting) => Rule::PoolOrder,
        () if counted(expected) || counted(observed) => Rule::CountExact,
        () if popping => Rule::PoolOrder,
        () => Rule::ModelTrace,
    })
}
