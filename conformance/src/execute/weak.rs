//! Statements on weak variables.

use super::{Machine, Ref};
use crate::port::{Id, Port};
use crate::program::{Transfer, WeakVerb};
use crate::trace::{Call, Event, Object, Observer, Slot};
use std::cell::Cell;

/// Fills a weak variable that has never been used. It is aligned, untagged and unmapped, so a
/// port that follows it crashes.
pub(crate) const POISON: Id = std::ptr::without_provenance_mut((usize::MAX / 0xFF * 0x5A) & !0xF);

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

impl<P: Port, O: Observer> Machine<'_, P, O> {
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

    pub(super) fn store_weak(&self, slot: Slot, value: Ref, or_nil: bool) {
        let variable = &self.weak[slot as usize];
        let (Ref { id, object }, bits) = (value, variable.bits.as_ptr());
        let seen = |result| value.recognise(result);
        // SAFETY: invariants 1 and 3, in each arm.
        unsafe {
            match (self.is_registered(slot), or_nil) {
                (false, false) => {
                    self.call(Call::InitWeak(slot, object), |port| seen(port.init_weak(bits, id)))
                }
                (true, false) => {
                    self.call(Call::StoreWeak(slot, object), |port| seen(port.store_weak(bits, id)))
                }
                (false, true) => self.call(Call::InitWeakOrNil(slot, object), |port| {
                    seen(port.init_weak_or_nil(bits, id))
                }),
                (true, true) => self.call(Call::StoreWeakOrNil(slot, object), |port| {
                    seen(port.store_weak_or_nil(bits, id))
                }),
            };
        }
        variable.last.set(value);
        variable.registered.set(true);
    }

    /// Gives a reference that the caller owns, or `None` if the load is skipped.
    pub(super) fn load(&self, slot: Slot) -> Option<Ref> {
        if !self.is_registered(slot) {
            self.skip();
            return None;
        }
        // SAFETY: invariant 3.
        Some(self.read_weak(Call::Load(slot), slot, |port, bits| unsafe {
            port.load_weak_retained(bits)
        }))
    }

    #[inline(always)]
    fn read_weak(&self, call: Call, slot: Slot, read: impl FnOnce(&P, *mut Id) -> Id) -> Ref {
        let variable = &self.weak[slot as usize];
        let last = variable.last.get();
        match self.call(call, |port| last.recognise(read(port, variable.bits.as_ptr()))) {
            Object::NIL | Object::STRAY => Ref::NIL,
            _ => last,
        }
    }

    pub(super) fn apply_weak(&self, verb: WeakVerb, slot: Slot) {
        match verb {
            _ if !self.is_registered(slot) => self.skip(),
            WeakVerb::Load => self.release_any(self.load(slot).unwrap_or_default()),
            WeakVerb::LoadAutorelease if !self.may_autorelease() => self.skip(),
            WeakVerb::LoadAutorelease => {
                // SAFETY: invariant 3.
                let load = |port: &P, bits| unsafe { port.load_weak(bits) };
                self.result.set(self.read_weak(Call::LoadAutorelease(slot), slot, load));
            }
            WeakVerb::Peek => {
                // SAFETY: invariant 3.
                self.read_weak(Call::Peek(slot), slot, |port, bits| unsafe {
                    port.peek_weak(bits)
                });
            }
            WeakVerb::Destroy => self.destroy(slot),
        }
    }

    /// Leaves the old object's address in the variable, as a reused stack slot might. A port that
    /// zeroes only variables that still point at the dying object would pass over mere poison.
    pub(super) fn destroy(&self, slot: Slot) {
        let variable = &self.weak[slot as usize];
        // SAFETY: invariant 3.
        self.call_void(Call::Destroy(slot), |port| unsafe {
            port.destroy_weak(variable.bits.as_ptr())
        });
        let last = variable.last.get();
        let id = if last.is_nil() { POISON } else { last.id };
        variable.bits.set(id);
        variable.last.set(Ref { id, ..Ref::NIL });
        variable.registered.set(false);
    }

    pub(super) fn transfer(&self, to: Slot, how: Transfer, from: Slot) {
        if self.is_registered(to) || !self.is_registered(from) {
            return self.skip();
        }
        let (destination, source) = (&self.weak[to as usize], &self.weak[from as usize]);
        let bits = (destination.bits.as_ptr(), source.bits.as_ptr());
        // SAFETY: invariant 3, in each arm.
        unsafe {
            match how {
                Transfer::Copy => {
                    self.call_void(Call::Copy { to, from }, |port| port.copy_weak(bits.0, bits.1))
                }
                Transfer::Move => {
                    self.call_void(Call::Move { to, from }, |port| port.move_weak(bits.0, bits.1))
                }
            }
        }
        destination.last.set(source.last.get());
        destination.registered.set(true);
    }
}
