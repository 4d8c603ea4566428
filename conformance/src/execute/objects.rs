//! Statements on objects and strong variables, and the dealloc callback.

use super::{MAX_DEALLOC_DEPTH, Machine, Ref, Scope};
use crate::port::{Id, Kind, Life, Listener, Port};
use crate::program::{Gain, Op, Operand, Place, Verb};
use crate::rule::Rule;
use crate::trace::{Call, Event, Object, Observer, Slot};
use std::cell::Cell;

/// A strong variable.
#[derive(Default)]
pub(super) struct Strong {
    pub value: Cell<Ref>,
    /// The last object made into it, which is what its name means in an `expect` line.
    pub made: Cell<Ref>,
}

/// What the executor remembers of an object.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    body: &'a [Op],
    i: u32,
    pub id: Id,
    pub origin: Slot,
    pub kind: Kind,
    pub gone: bool,
}

impl Record<'_> {
    /// Like a tagged pointer, nil has no count and takes no messages.
    pub const NIL: Self = Self {
        body: &[],
        i: 0,
        id: std::ptr::null_mut(),
        origin: 0,
        kind: Kind::Tagged,
        gone: false,
    };
}

impl<'a, P: Port, O: Observer> Machine<'a, P, O> {
    pub(super) fn new_object(&self, slot: Slot, kind: Kind, body: &'a [Op], i: u32) {
        let object = Object(self.objects.borrow().len() as u32);
        let mut made = Ref { object, ..Ref::NIL };
        self.call(Call::New(kind, slot), |port| {
            made.id = match kind {
                Kind::Immortal => self.immortal(),
                _ => port.new_object(kind, self.first_life.nth(object.index())),
            };
            made.recognise(made.id)
        });
        let record = Record { body, i, id: made.id, origin: slot, kind, gone: false };
        self.objects.borrow_mut().push(record);
        self.live.set(self.live.get() + u32::from(kind.is_mortal()));
        let variable = &self.strong[slot as usize];
        variable.made.set(made);
        self.release_any(variable.value.replace(made));
    }

    fn immortal(&self) -> Id {
        if self.immortal.get().is_null() {
            self.immortal.set(self.port.new_object(Kind::Immortal, Life::IMMORTAL));
        }
        self.immortal.get()
    }

    pub(super) fn assign(&self, to: Place, how: Gain, value: Ref, scope: &Scope) {
        // A block's dispose helper has no `self`, so compiled code never retains a dying block.
        if scope.is_dying(value) && (to != Place::Local || self.kind(value) == Kind::Block) {
            return self.skip();
        }
        let Ref { id, object } = value;
        let place = self.place(to, scope);
        match how {
            Gain::Retain => {
                // SAFETY: invariant 1.
                let retain = |port: &P| value.recognise(unsafe { port.retain(id) });
                self.call(Call::Retain(object), retain);
            }
            Gain::Claim => {
                self.result.take();
                // SAFETY: invariant 1.
                let claim = |port: &P| value.recognise(unsafe { port.claim(id) });
                self.call(Call::Claim(object), claim);
            }
            Gain::Store => return self.store_strong(place.replace(value), value),
        }
        self.release_any(place.replace(value));
    }

    /// The port works on a copy of the variable, since a dealloc body may change the real one.
    fn store_strong(&self, old: Ref, new: Ref) {
        let variable = Cell::new(old.id);
        self.result.take();
        self.call_void(Call::StoreStrong { old: old.object, new: new.object }, |port| {
            self.storing.set(Some((variable.as_ptr(), new)));
            // SAFETY: invariant 1, for both objects.
            unsafe { port.store_strong(variable.as_ptr(), new.id) };
            self.check_stored();
        });
    }

    fn check_stored(&self) {
        let Some((variable, new)) = self.storing.take() else {
            return;
        };
        // SAFETY: `storing` is set only while `store_strong`'s variable is on the stack.
        if unsafe { variable.read() } != new.id {
            self.emit(Event::NotStored(new.object));
        }
    }

    pub(super) fn apply(&self, verb: Verb, operand: Operand, scope: &Scope) {
        let owned = matches!(operand, Operand::Place(_));
        let value = match operand {
            Operand::Result if verb.consumes() => Ref::NIL,
            _ => self.read(operand, scope),
        };
        let dying = scope.is_dying(value);
        let allowed = match verb {
            Verb::Release if owned => true,
            Verb::UnsafeClaim => !dying || self.kind(value) != Kind::Block,
            Verb::Count | Verb::Send | Verb::Associate => !dying && self.kind(value).is_mortal(),
            _ if dying => self.rely_on(Rule::CountUnbalancedSelf),
            _ => verb == Verb::Release || value.is_nil() || self.may_autorelease(),
        };
        if !allowed {
            return self.skip();
        }
        if let Operand::Place(place) = operand
            && verb.consumes()
        {
            self.place(place, scope).take();
        }
        let Ref { id, object } = value;
        let seen = |result| value.recognise(result);
        // SAFETY: invariant 1, in each arm.
        unsafe {
            match verb {
                Verb::Release => return self.release(value),
                Verb::Count => return self.count(value),
                Verb::Send => {
                    return self
                        .call_void(Call::Send(object), |port| port.send(id, self.kind(value)));
                }
                Verb::Associate => {
                    return self.call_void(Call::Associate(object), |port| {
                        port.associate(id, self.kind(value))
                    });
                }
                Verb::UnsafeClaim => {
                    self.result.take();
                    self.call(Call::UnsafeClaim(object), |port| seen(port.unsafe_claim(id)));
                    return;
                }
                Verb::Autorelease => {
                    self.call(Call::Autorelease(object), |port| seen(port.autorelease(id)))
                }
                Verb::RetainAutorelease => self.call(Call::RetainAutorelease(object), |port| {
                    seen(port.retain_autorelease(id))
                }),
                Verb::Return => {
                    self.call(Call::Return(object), |port| seen(port.autorelease_return(id)))
                }
                Verb::RetainReturn => self.call(Call::RetainReturn(object), |port| {
                    seen(port.retain_autorelease_return(id))
                }),
            };
        }
        self.result.set(if dying { Ref::NIL } else { value });
    }

    /// Whether to make a call that only this reference rule makes valid.
    pub(super) fn rely_on(&self, rule: Rule) -> bool {
        self.options.strict && self.emit(Event::Unspecified(rule))
    }

    fn kind(&self, value: Ref) -> Kind {
        self.objects.borrow()[value.object.index()].kind
    }

    fn count(&self, value: Ref) {
        self.call_void(Call::Count(value.object), |_| {
            self.emit(Event::Count(value.object, self.retain_count(value)));
        });
    }

    /// The count of a mortal object whose deallocation has not begun.
    pub(super) fn retain_count(&self, value: Ref) -> u32 {
        // SAFETY: the caller knows that the object is alive.
        unsafe { self.port.retain_count(value.id) }.try_into().unwrap_or(u32::MAX)
    }

    #[inline(never)]
    fn release(&self, value: Ref) {
        self.result.take();
        // SAFETY: invariant 1.
        self.call_void(Call::Release(value.object), |port| unsafe { port.release(value.id) });
    }

    /// Releases what a variable held, if anything.
    #[inline(always)]
    pub(super) fn release_any(&self, value: Ref) {
        if !value.is_nil() {
            self.release(value);
        }
    }

    /// The object of this run that has this life.
    fn object(&self, life: Life) -> Option<Object> {
        let objects = self.objects.borrow();
        let number = match life {
            Life::IMMORTAL => objects.iter().rposition(|record| record.kind == Kind::Immortal)?,
            _ => life.after(self.first_life),
        };
        (1..objects.len()).contains(&number).then_some(Object(number as u32))
    }

    fn run_body(&self, object: Object, record: Record<'a>) {
        let depth = self.dealloc_depth.get();
        if depth >= MAX_DEALLOC_DEPTH {
            return self.skip();
        }
        let local = Cell::default();
        let dying = Ref { id: record.id, object };
        let scope = Scope { dying, floor: self.depth(), ..Scope::outermost(&local, record.i) };
        self.dealloc_depth.set(depth + 1);
        self.run(record.body, &scope);
        self.release_any(local.take());
        self.dealloc_depth.set(depth);
        self.result.take();
        if self.exiting.get() && depth == 0 {
            // The exit may drain a pool that the body left open, so later bodies cannot use it.
            self.pools.borrow_mut().clear();
        }
    }
}

impl<P: Port, O: Observer> Listener for Machine<'_, P, O> {
    fn dealloc(&self, life: Life) {
        let Some(object) = self.object(life) else {
            return;
        };
        if !self.emit(Event::Dealloc(object)) {
            return;
        }
        self.check_stored();
        let record = self.objects.borrow()[object.index()];
        if !record.gone {
            self.objects.borrow_mut()[object.index()].gone = true;
            self.live.set(self.live.get().saturating_sub(1));
            if self.plan.expects {
                self.deallocs.borrow_mut().push(object);
            }
            if !record.body.is_empty() {
                self.run_body(object, record);
            }
        }
        self.emit(Event::DeallocEnd);
    }

    fn will_release(&self, life: Life) {
        if let Some(object) = self.object(life) {
            self.emit(Event::Released(object));
        }
    }

    fn damaged(&self, life: Life) {
        if let Some(object) = self.object(life) {
            self.emit(Event::Damaged(object));
        }
    }
}
