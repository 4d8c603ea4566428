//! The *identical* oracle: where a trace first departs from the model's, and what to call that.

use crate::lang::{Effect, Operation, Plan};
use crate::trace::{Call, Check, Event, Failure, Naming, Object, Position, Rule, Rules, Symptom};

/// Follows a port's events along the model's trace.
pub struct Comparison<'a> {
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
        // Each caller knows its kind of event, so inlining the usual ones leaves no dispatch.
        let agrees = match (event, self.rest.as_slice().first()) {
            (Event::Enter(call), Some(Event::Enter(expected))) => call == *expected,
            (Event::Leave(call, result), Some(Event::Leave(expected, gives))) => {
                (call, result) == (*expected, *gives)
            }
            (_, expected) => expected == Some(&event),
        };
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
        let check = match (expected, observed) {
            (Some(Event::Leave(call, _)), Event::Leave(..)) => Check::Gives(call),
            (Some(Event::Count(object, _)), Event::Count(..)) => {
                Check::Gives(Call::of(Operation::Count, object))
            }
            _ => Check::Order,
        };
        Failure::new(
            (rule, Symptom::Difference, check),
            expected.map_or("nothing more".into(), |event| naming.event(event)) + &during,
            format!("{} instead{remark}", naming.event(observed)),
            position,
        )
    }
}

/// The calls that have not returned by the end of `trace`, outermost first.
fn open_calls(trace: &[Event]) -> Vec<Call> {
    let mut calls = Vec::new();
    for event in trace {
        if let Event::Enter(call) = event {
            calls.push(*call);
        } else if let Event::Leave(..) = event {
            calls.pop();
        }
    }
    calls
}

/// The first object to be autoreleased, unless a return makes the order a matter of hand-off too.
fn oldest_entry(trace: &[Event]) -> Option<Object> {
    let calls = || {
        trace.iter().filter_map(|event| {
            if let Event::Leave(call, result) = *event { Some((call, result)) } else { None }
        })
    };
    let returns = |call: Call| call.returned_by.is_some() || call.operation.has(Effect::Returns);
    let pools =
        |&(call, result): &(Call, _)| call.operation.has(Effect::Pools) && result != Object::NIL;
    let (_, oldest) = calls().find(pools)?;
    (!calls().any(|(call, _)| returns(call))).then_some(oldest)
}

/// The object whose lifetime an event speaks of.
fn subject(event: Event) -> Option<Object> {
    let (Event::Dealloc(object) | Event::Released(object) | Event::Count(object, _)) = event else {
        return None;
    };
    Some(object)
}

/// The reference rules that have had a say in `object`'s lifetime.
fn history(trace: &[Event], object: Object) -> Rules {
    let (mut rules, mut relying_on) = (Rules::empty(), None);
    for event in trace {
        match *event {
            Event::Unspecified(rule) => relying_on = Some(rule),
            Event::Enter(call) if call.object == object && call.returned_by.is_some() => {
                rules |= match call.operation == Operation::UnsafeClaim {
                    true => Rule::ReturnUnsafeHandOff,
                    false => Rule::ReturnHandOff,
                };
            }
            Event::Leave(call, result) => {
                rules.extend(relying_on.take().filter(|_| [call.object, result].contains(&object)));
            }
            Event::Enter(_)
            | Event::Dealloc(_)
            | Event::DeallocEnd
            | Event::Released(_)
            | Event::Count(..)
            | Event::Switch(_)
            | Event::NotStored(_)
            | Event::Touched(_)
            | Event::Damaged(_) => {}
        }
    }
    rules
}

fn classify(before: &[Event], within: &[Call], expected: Event, observed: Event) -> Rule {
    let is_move =
        |event: &Event| matches!(event, Event::Enter(call) if call.operation == Operation::Move);
    if let Event::Leave(call, result) = expected {
        let kept = matches!(observed, Event::Leave(_, kept) if kept != Object::STRAY);
        if result == Object::NIL && kept && before.iter().any(is_move) {
            return Rule::WeakMoveSource;
        } else if call.operation == Operation::Peek {
            return Rule::WeakBits;
        }
    }
    let subjects = [subject(expected), subject(observed)];
    let history: Rules =
        subjects.into_iter().flatten().flat_map(|object| history(before, object)).collect();
    let first_of = |rules: &[Rule]| rules.iter().copied().find(|&rule| history.contains(rule));
    let pops = Operation::Pop | Operation::Wait | Operation::ExitRunLoop;
    let is_exit = |call: &Call| call.operation == Operation::Exit;
    let popping = within.iter().any(|call| pops.contains(call.operation));
    let exiting = within.iter().any(is_exit);
    let reordered =
        (popping || exiting) && matches!(subjects, [Some(one), Some(other)] if one != other);
    let counted = |event| matches!(event, Event::Count(..) | Event::Released(_));
    let is_associated = |object| {
        let gives_it =
            |call: &Call| call.operation.has(Effect::Associates) && call.object == object;
        before.iter().any(|event| matches!(event, Event::Enter(call) if gives_it(call)))
    };
    let are_associated = matches!(subjects, [Some(one), Some(other)] if one != other && is_associated(one) && is_associated(other));
    let particular =
        first_of(&[Rule::CountUnbalancedSelf, Rule::ReturnUnsafeHandOff, Rule::ReturnHandOff]);
    particular.unwrap_or(match () {
        () if are_associated => Rule::AssociationOrder,
        () if reordered => Rule::PoolOrder,
        () if history.contains(Rule::PoolMissing) => Rule::PoolMissing,
        () if within.last().is_some_and(is_exit) => Rule::PoolThreadExit,
        () if within.len() > 1 && (popping || exiting) => Rule::PoolOrder,
        () if counted(expected) || counted(observed) => Rule::CountExact,
        () if popping => Rule::PoolOrder,
        () => Rule::ModelTrace,
    })
}
