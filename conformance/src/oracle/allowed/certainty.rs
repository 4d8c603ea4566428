//! What holds of a program on every legal port, worked out from its trace on one of them.
//!
//! A port chooses when it gives up a loose reference, and so when an object that has only loose
//! ones dies. That changes a program's later calls in two ways: a weak load may give the object or
//! null, and the object's dealloc body may run sooner or later. A program with neither is
//! *determinate*: it makes the same calls on every legal port.

use super::{Judge, Phase};
use crate::lang::{Form, Operation, Plan};
use crate::trace::{Event, Object, Progress, Slot};
use std::collections::BTreeSet;

/// Whether an object's dealloc has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It has not, on any legal port.
    Alive,
    /// That is the port's choice.
    Unknown,
    /// It has, on every legal port.
    Gone,
}

#[derive(Clone, Copy)]
struct Known {
    /// As it was at the last call of [`Certainty::changes`].
    fate: Fate,
    has_body: bool,
}

/// Follows a legal trace, and tells what every other legal trace has in common with it.
pub struct Certainty<'a> {
    judge: Judge<'a>,
    objects: Vec<Known>,
    /// The objects whose fate may have changed.
    touched: Vec<Object>,
    /// For each call that is running, the objects with bodies that have died in it.
    calls: Vec<Vec<Object>>,
    /// The objects with bodies whose fate is unknown.
    undecided: BTreeSet<u32>,
    unordered: BTreeSet<u32>,
}

impl<'a> Certainty<'a> {
    pub fn new(plan: &'a Plan<'a>, progress: &'a Progress) -> Self {
        Self {
            judge: Judge { drained: Some(Vec::new()), ..Judge::new(plan, progress, false) },
            objects: vec![Known { fate: Fate::Alive, has_body: false }],
            touched: Vec::new(),
            calls: Vec::new(),
            undecided: BTreeSet::new(),
            unordered: BTreeSet::new(),
        }
    }

    /// Takes the next event. A trace that relies on reference behaviour may break the rules, and
    /// what is said of it afterwards means little.
    pub fn event(&mut self, event: Event) {
        _ = self.judge.event(event);
        match event {
            Event::Enter(call) => {
                self.calls.push(Vec::new());
                self.touched.push(call.object);
                if call.operation == Operation::StoreStrong {
                    self.touched.push(call.replaced());
                } else if call.operation.row().form == Form::Sets {
                    // Its teardown makes a release, as a body might.
                    self.give_body(call.owner());
                } else if call.operation == Operation::New {
                    self.objects.push(Known { fate: Fate::Alive, has_body: false });
                }
            }
            Event::Leave(_, result) => {
                self.touched.push(result);
                // With a loose reference left, another port may run the body after this call.
                let died = self.calls.pop().unwrap_or_default().into_iter();
                let is_early = |object: &Object| self.judge.objects[object.index()].loose > 0;
                self.unordered.extend(died.filter(is_early).map(|object| object.0));
            }
            Event::Dealloc(object) => {
                self.touched.push(object);
                if self.objects[object.index()].has_body
                    && let Some(died) = self.calls.last_mut()
                {
                    died.push(object);
                }
            }
            Event::DeallocEnd
            | Event::Released(_)
            | Event::Count(..)
            | Event::Switch(_)
            | Event::NotStored(_)
            | Event::Touched(_)
            | Event::Damaged(_)
            | Event::Unspecified(_) => {}
        }
    }

    /// Notes that this object's dealloc makes calls of its own.
    pub fn give_body(&mut self, object: Object) {
        self.objects[object.index()].has_body = true;
    }

    pub fn has_body(&self, object: Object) -> bool {
        self.objects[object.index()].has_body
    }

    /// Each object whose fate has changed since the last time, with its old fate and its new one.
    /// Call this before and after each statement.
    pub fn changes(&mut self) -> Vec<(Object, Fate, Fate)> {
        let mut changes = Vec::new();
        let mut touched = std::mem::take(&mut self.touched);
        touched.extend(self.judge.drained.iter_mut().flat_map(std::mem::take));
        for object in touched {
            let fate = self.fate(object);
            let known = &mut self.objects[object.index()];
            if known.fate != fate {
                changes.push((object, std::mem::replace(&mut known.fate, fate), fate));
                match known.has_body && fate == Fate::Unknown {
                    true => self.undecided.insert(object.0),
                    false => self.undecided.remove(&object.0),
                };
            }
        }
        // Another port may have run these bodies by now.
        self.unordered.append(&mut self.undecided);
        changes
    }

    /// The objects whose dealloc bodies run at a moment of the port's choosing.
    pub fn unordered_bodies(&self) -> impl Iterator<Item = Object> {
        self.unordered.iter().copied().map(Object)
    }

    pub fn fate(&self, object: Object) -> Fate {
        let bounds = &self.judge.objects[object.index()];
        match bounds.phase {
            Phase::Immortal => Fate::Alive,
            // Whatever a determinate program does next follows from this body.
            Phase::Deallocating | Phase::Gone if self.objects[object.index()].has_body => {
                Fate::Gone
            }
            Phase::Alive | Phase::Released | Phase::Deallocating | Phase::Gone => {
                match (bounds.is_held(), bounds.is_unreferenced()) {
                    (true, _) => Fate::Alive,
                    (false, true) => Fate::Gone,
                    (false, false) => Fate::Unknown,
                }
            }
        }
    }

    /// Whether a load of this weak variable gives the same on every legal port.
    pub fn load_is_certain(&self, slot: Slot) -> bool {
        let variable = self.judge.weak[slot as usize];
        match self.fate(variable.object) {
            Fate::Alive => !variable.maybe_nil || variable.object == Object::NIL,
            Fate::Unknown => false,
            Fate::Gone => true,
        }
    }
}
