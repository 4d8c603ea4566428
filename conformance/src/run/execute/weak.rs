//! Statements on weak variables.

use super::{Executor, Ref};
use crate::lang::Operation;
use crate::port::{Id, Port};
use crate::trace::{Call, Event, Object, Observer, Slot};
use std::cell::Cell;

/// Fills a weak variable that has never been used. It is aligned, untagged and unmapped, so a
/// port that follows it crashes.
const POISON: Id = std::ptr::without_provenance_mut((usize::MAX / 0xFF * 0x5A) & !0xF);

pub(super) struct Variable {
    /// The memory that the port is given.
    bits: Cell<Id>,
    /// While registered, the last object stored. Otherwise its `id` is what `bits` must still hold.
    last: Cell<Ref>,
    registered: Cell<bool>,
}

impl Default for Variable {
    fn default() -> Self {
        Self {
            bits: POISON.into(),
            last: Ref { id: POISON, ..Ref::NIL }.into(),
            registered: false.into(),
        }
    }
}

impl<P: Port, O: Observer> Executor<'_, P, O> {
    /// Whether the variable is registered. If not, checks that nothing has written to it.
    #[inline(always)]
    pub(super) fn is_registered(&self, slot: Slot) -> bool {
        let variable = &self.weak[slot as usize];
        if !variable.registered.get() && variable.bits.get() != variable.last.get().id {
            self.emit(Event::Touched(slot));
        }
        variable.registered.get()
    }

    /// Whether null was the last thing stored, which the specification equates with a destroy.
    pub(super) fn is_cleared(&self, slot: Slot) -> bool {
        self.weak[slot as usize].last.get().is_nil()
    }

    /// Fills an unregistered variable with zeros, after which any call may be made on it.
    pub(super) fn zero(&self, slot: Slot) {
        if self.is_registered(slot) {
            return self.skip();
        }
        let variable = &self.weak[slot as usize];
        self.call_void(Call { to: slot, ..Call::of(Operation::Zero, Object::NIL) }, |_| {});
        variable.bits.set(Ref::NIL.id);
        variable.last.set(Ref::NIL);
        variable.registered.set(true);
    }

    pub(super) fn store_weak(&self, slot: Slot, value: Ref) {
        match self.is_registered(slot) {
            true => self.write_weak(Operation::StoreWeak, P::store_weak, slot, value),
            false => self.write_weak(Operation::InitWeak, P::init_weak, slot, value),
        }
    }

    pub(super) fn store_weak_or_nil(&self, slot: Slot, value: Ref) {
        match self.is_registered(slot) {
            true => self.write_weak(Operation::StoreWeakOrNil, P::store_weak_or_nil, slot, value),
            false => self.write_weak(Operation::InitWeakOrNil, P::init_weak_or_nil, slot, value),
        }
    }

    #[inline(always)]
    fn write_weak(
        &self,
        operation: Operation,
        method: unsafe fn(&P, *mut Id, Id) -> Id,
        slot: Slot,
        value: Ref,
    ) {
        let variable = &self.weak[slot as usize];
        self.call_giving(Call { to: slot, ..Call::of(operation, value.object) }, value, |port| {
            // SAFETY: invariant 1 for the value, which has just been read from an operand, and
            // invariant 3: the caller chose an init or a store by whether it is registered.
            unsafe { method(port, variable.bits.as_ptr(), value.id) }
        });
        variable.last.set(value);
        variable.registered.set(true);
    }

    /// Whether the variable is registered. If not, the statement is skipped.
    #[inline(always)]
    fn may_use(&self, slot: Slot) -> bool {
        let is_registered = self.is_registered(slot);
        if !is_registered {
            self.skip();
        }
        is_registered
    }

    /// Gives a reference that the caller owns, or `None` if the load is skipped.
    pub(super) fn load(&self, slot: Slot) -> Option<Ref> {
        self.may_use(slot).then(|| self.read_weak(Operation::Load, P::load_weak_retained, slot))
    }

    pub(super) fn load_autorelease(&self, slot: Slot) {
        match self.is_registered(slot) && self.may_autorelease() {
            true => self.result.set(self.read_weak(Operation::LoadAutorelease, P::load_weak, slot)),
            false => self.skip(),
        }
    }

    pub(super) fn peek(&self, slot: Slot) {
        if self.may_use(slot) {
            self.read_weak(Operation::Peek, P::peek_weak, slot);
        }
    }

    #[inline(always)]
    fn read_weak(
        &self,
        operation: Operation,
        method: unsafe fn(&P, *mut Id) -> Id,
        slot: Slot,
    ) -> Ref {
        let variable = &self.weak[slot as usize];
        // In a race, another side may have stored since, even an object at the same address.
        let last = if O::WATCHES_RACES { Ref::NIL } else { variable.last.get() };
        // SAFETY: invariant 3: each caller has found the variable registered.
        let read = |port: &P| unsafe { method(port, variable.bits.as_ptr()) };
        match self.call_giving(Call::at(operation, slot), last, read) {
            object if object == last.object => last,
            object => self.reference(object),
        }
    }

    /// Leaves the old object's address in the variable, as a reused stack slot might. A port that
    /// zeroes only variables that still point at the dying object would pass over mere poison.
    pub(super) fn destroy(&self, operation: Operation, slot: Slot) {
        if !self.may_use(slot) {
            return;
        }
        let variable = &self.weak[slot as usize];
        // SAFETY: invariant 3: the variable has just been found registered.
        let destroy = |port: &P| unsafe {
            match operation == Operation::Clear {
                true => _ = port.store_weak(variable.bits.as_ptr(), Ref::NIL.id),
                false => port.destroy_weak(variable.bits.as_ptr()),
            }
        };
        self.call_void(Call::at(operation, slot), destroy);
        let last = variable.last.get();
        let id = if last.is_nil() { POISON } else { last.id };
        variable.bits.set(id);
        variable.last.set(Ref { id, ..Ref::NIL });
        variable.registered.set(false);
    }

    /// Initialises one variable from another.
    #[inline(always)]
    pub(super) fn transfer(
        &self,
        operation: Operation,
        method: unsafe fn(&P, *mut Id, *mut Id),
        to: Slot,
        from: Slot,
    ) {
        if self.is_registered(to) || !self.is_registered(from) {
            return self.skip();
        }
        let (destination, source) = (&self.weak[to as usize], &self.weak[from as usize]);
        self.call_void(Call { to, ..Call::at(operation, from) }, |port| {
            // SAFETY: invariant 3: the source has just been found registered, and the destination not.
            unsafe { method(port, destination.bits.as_ptr(), source.bits.as_ptr()) }
        });
        destination.last.set(source.last.get());
        destination.registered.set(true);
    }
}
