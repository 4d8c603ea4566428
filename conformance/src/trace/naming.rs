//! Events in the words of a script.

use super::{Call, Event, Object, Slot};
use crate::lang::{Form, Operation, Plan, Sort};

/// Puts objects and calls into the words of a script.
pub struct Naming<'a> {
    plan: &'a Plan<'a>,
    /// The strong variable that each object was made into, from object 1.
    origins: Vec<Slot>,
}

impl<'a> Naming<'a> {
    /// Names objects by the strong variables they were made into, in order of creation.
    pub fn new(plan: &'a Plan<'a>, origins: impl IntoIterator<Item = Slot>) -> Self {
        Self { plan, origins: origins.into_iter().collect() }
    }

    /// Names the objects of a trace.
    pub fn of_trace(plan: &'a Plan<'a>, trace: &[Event]) -> Self {
        let origin = |event: &Event| match event {
            Event::Enter(call) if call.operation == Operation::New => Some(call.to),
            _ => None,
        };
        Self::new(plan, trace.iter().filter_map(origin))
    }

    /// `a`, or `a#3` for the third object that was made into `a`.
    pub fn object(&self, object: Object) -> String {
        if object == Object::NIL {
            return "nil".into();
        }
        let Some(&slot) = self.origins.get(object.index() - 1) else {
            return "some other pointer".into();
        };
        let name = self.plan.slot_name(Sort::Strong, slot);
        match self.origins[..object.index()].iter().filter(|&&other| other == slot).count() {
            1 => name,
            ordinal => format!("{name}#{ordinal}"),
        }
    }

    /// The name of a weak variable.
    pub fn weak(&self, slot: Slot) -> String {
        self.plan.slot_name(Sort::Weak, slot)
    }

    /// A call with its arguments.
    pub fn call(&self, call: Call) -> String {
        let variables = call.variables().map(|slot| format!("&{}", self.weak(slot)));
        let form = call.operation.row().form;
        let member =
            form.has_key().then(|| format!("{}.{}", self.object(call.owner()), call.member().key));
        let object =
            (call.takes_an_object() && form != Form::Gets).then(|| self.object(call.object));
        let arguments = Vec::from_iter(variables.chain(member).chain(object)).join(", ");
        match call.returned_by {
            Some(returned_by) => format!("{}({returned_by}({arguments}))", call.operation),
            None if arguments.is_empty() => call.operation.to_string(),
            None => format!("{}({arguments})", call.operation),
        }
    }

    /// An event as a clause.
    pub fn event(&self, event: Event) -> String {
        match event {
            Event::Enter(call) => format!("{} is called", self.call(call)),
            Event::Leave(call, Object::NIL)
                if call.variables().next().is_none() && call.operation.row().form != Form::Gets =>
            {
                format!("{} returns", self.call(call))
            }
            Event::Leave(call, result) => {
                format!("{} gives {}", self.call(call), self.object(result))
            }
            Event::Dealloc(object) => format!("{} is deallocated", self.object(object)),
            Event::DeallocEnd => "the dealloc ends".into(),
            Event::Released(object) => format!("{} is released", self.object(object)),
            Event::Count(object, count) => {
                format!("{} has a count of {count}", self.object(object))
            }
            Event::Switch(thread) => format!("thread {thread} runs"),
            Event::NotStored(object) => {
                format!("the variable does not hold {}", self.object(object))
            }
            Event::Touched(slot) => format!("{} is written to while unregistered", self.weak(slot)),
            Event::Damaged(object) => {
                format!("the canaries around {} are overwritten", self.object(object))
            }
            Event::Unspecified(rule) => format!("the program relies on {rule}"),
        }
    }
}
