//! What the executor sees a port do.

use super::Rule;
use crate::lang::{Effect, Kind, Operation, Sort, Statement};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// An object, numbered from 1 in order of creation.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Object(pub u32);

impl Object {
    /// The null object.
    pub const NIL: Self = Self(0);
    /// A pointer that the call had no reason to give.
    pub const STRAY: Self = Self(u32::MAX);

    /// Its position in a table that starts with nil.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A variable's slot in a [`Plan`](crate::lang::Plan).
pub type Slot = u32;

/// A place in which one object can hold another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Member {
    pub owner: Object,
    /// If not, it is an association.
    pub is_slot: bool,
    pub key: u32,
}

impl Member {
    /// All of an owner's slots, or all of its associations, in order of key.
    pub fn all(owner: Object, is_slot: bool) -> RangeInclusive<Self> {
        Self { owner, is_slot, key: 0 }..=Self { owner, is_slot, key: u32::MAX }
    }
}

/// A call into a port. Its operation's row says which of the other fields it uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// The entry point or hook.
    pub operation: Operation,
    /// For a claim at the call site of a return: that return, which the same call makes first.
    pub returned_by: Option<Operation>,
    /// The kind of object that it makes.
    pub kind: Kind,
    /// The object that it is given, or nil.
    pub object: Object,
    /// The variable that it gives a value to, or the number of an [owner](Self::owner).
    pub to: Slot,
    /// The weak variable that it reads. Others keep their [`depth`](Self::depth), a member's key or
    /// the object that they [replace](Self::replaced) here, since a small event is a fast one.
    pub from: Slot,
}

impl Call {
    /// A call that is given only this object, or nothing if that is nil.
    #[inline(always)]
    pub const fn of(operation: Operation, object: Object) -> Self {
        Self { operation, returned_by: None, kind: Kind::Plain, object, to: 0, from: 0 }
    }

    /// A call that reads a weak variable, or acts on the pool at a depth.
    #[inline(always)]
    pub const fn at(operation: Operation, from: Slot) -> Self {
        Self { from, ..Self::of(operation, Object::NIL) }
    }

    /// The pool that it pushes or pops, as the number of open pools around that one.
    #[inline(always)]
    pub fn depth(self) -> u32 {
        self.from
    }

    /// The object that `objc_storeStrong` puts another in the place of.
    #[inline(always)]
    pub fn replaced(self) -> Object {
        Object(self.from)
    }

    /// The object whose members it acts on.
    #[inline(always)]
    pub fn owner(self) -> Object {
        Object(self.to)
    }

    /// The member that it sets or gets.
    pub fn member(self) -> Member {
        let is_slot = !self.operation.has(Effect::Associates);
        Member { owner: self.owner(), is_slot, key: self.from }
    }

    /// Whether `object` is one of its arguments.
    pub fn takes_an_object(self) -> bool {
        self.operation.row().sorts[1] == Some(Sort::Strong)
    }

    /// The weak variables that it is given, the destination first.
    pub fn variables(self) -> impl Iterator<Item = Slot> {
        let operands = self.operation.row().sorts.into_iter().zip([self.to, self.from]);
        operands.filter_map(|(sort, slot)| (sort == Some(Sort::Weak)).then_some(slot))
    }
}

/// One step of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A call begins.
    Enter(Call),
    /// A call returns this object, or nil if it returns none.
    Leave(Call, Object),
    /// A dealloc begins.
    Dealloc(Object),
    /// The innermost dealloc's body has run.
    DeallocEnd,
    /// A traced object is about to be released.
    Released(Object),
    /// An object has this retain count.
    Count(Object, u32),
    /// Later events are on this thread. The first is 0, and the others follow their slots or sides.
    Switch(u8),
    /// `objc_storeStrong` has released or returned, and its variable does not hold this object.
    NotStored(Object),
    /// An unregistered weak variable has been written to.
    Touched(Slot),
    /// The canaries around an object have been overwritten.
    Damaged(Object),
    /// The next call is valid only under this reference rule, so nothing after it is a violation.
    Unspecified(Rule),
}

/// A statement that is about to run.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    /// The statement.
    pub statement: &'a Statement,
    /// The value of `i`.
    pub i: u32,
}

/// Watches a program run.
pub trait Observer {
    /// Whether the statements of dealloc bodies are steps too. A [position](super::Position) does
    /// not count them, since ports run them in different orders.
    const STEPS_INTO_DEALLOCS: bool = false;

    /// Whether the sides of a race may overlap. If not, they run one after the other.
    const WATCHES_RACES: bool = false;

    /// Takes one event. `false` halts the program, which then leaks whatever it holds.
    fn event(&mut self, event: Event) -> bool;

    /// A step begins: a statement, or with `None` the clean-up.
    fn step(&mut self, _step: Option<Step>) {}

    /// The innermost step has ended. This runs on the thread that the step ran on.
    fn step_done(&mut self) {}

    /// A thread has run a block that a dealloc waited for, and whose statements may be no steps.
    /// This runs on that thread.
    fn visit_done(&mut self) {}

    /// This step makes no call, because the claim in the next one will return this object too.
    fn returning(&mut self, _object: Object) {}

    /// The sides of a race are about to start, if they overlap.
    fn begin_race(&mut self) {}

    /// They have all ended. `false` halts the program.
    fn end_race(&mut self) -> bool {
        true
    }

    /// An `expect` line has failed for the first time.
    fn missed(&mut self) {}
}

impl Observer for Vec<Event> {
    #[inline(always)]
    fn event(&mut self, event: Event) -> bool {
        self.push(event);
        true
    }
}
