//! Statements on objects and strong variables, and the dealloc callback.

use super::members::Links;
use super::{Executor, Method, Ref, Scope};
use crate::lang::{Kind, Operand, Operation, Statement};
use crate::port::{Id, Life, Listener, Port};
use crate::trace::{Call, Event, Object, Observer, Rule, Slot};
use std::cell::Cell;

/// A dealloc this deep inside others runs no body, so that no port overflows the stack.
const MAX_DEALLOC_DEPTH: u32 = 600;
/// Nor does one that may be inside the teardowns of this many owners.
const MAX_TEARDOWN_DEPTH: u32 = 2100;

/// A level of dealloc takes far less stack than this, even unoptimised. Without that much, a
/// deep one goes on in a new segment, since a caller's thread may have only 2 MiB.
const STACK_MARGIN: usize = 256 << 10;

/// A strong variable.
#[derive(Default)]
pub(super) struct Strong {
    pub value: Cell<Ref>,
    /// The last object made into it, which is what its name means in an `expect` line.
    pub made: Cell<Ref>,
    /// How many running calls need it to keep its object.
    pub pins: Cell<u32>,
}

/// What the executor remembers of an object.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    body: &'a [Statement],
    i: u32,
    pub id: Id,
    pub origin: Slot,
    pub kind: Kind,
    pub gone: bool,
    /// Whether its dealloc has ended, after which the port may free it.
    pub is_invalid: bool,
    /// A bit set of the threads that are in a call which [borrows](Executor::borrowing) it.
    pub borrowers: u8,
    pub links: Links,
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
        is_invalid: false,
        borrowers: 0,
        links: Links::NONE,
    };
}

impl<'a, P: Port, O: Observer> Executor<'a, P, O> {
    pub(super) fn new_object(&self, slot: Slot, kind: Kind, body: &'a [Statement], i: u32) {
        // A race tells objects by their addresses.
        let is_same = |record: &Record| record.kind == kind;
        if O::WATCHES_RACES && kind.is_singleton() && self.objects.borrow().iter().any(is_same) {
            return self.skip();
        }
        let object = Object(self.objects.borrow().len() as u32);
        self.objects.borrow_mut().push(Record { body, i, origin: slot, kind, ..Record::NIL });
        let (life, immortal) = match kind == Kind::Immortal {
            true => (Life::IMMORTAL, self.immortal.get()),
            false => (self.first_life.nth(object.index()), std::ptr::null_mut()),
        };
        let mut made = Ref { object, ..Ref::NIL };
        let call = Call { kind, to: slot, ..Call::of(Operation::New, Object::NIL) };
        let new =
            |port: &P| if immortal.is_null() { port.new_object(kind, life) } else { immortal };
        self.call(call, new, |id| {
            made.id = id;
            made.recognise(id)
        });
        self.objects.borrow_mut()[object.index()].id = made.id;
        if kind == Kind::Immortal && immortal.is_null() {
            self.immortal.set(made.id);
        }
        self.live.set(self.live.get() + u32::from(kind.is_mortal()));
        let variable = &self.strong[slot as usize];
        variable.made.set(made);
        self.release_any(variable.value.replace(made));
    }

    /// Gives a reference to a strong variable, and releases what that held. With no variable, the
    /// reference itself is released.
    #[inline(always)]
    pub(super) fn assign(&self, to: Operand, value: Ref, scope: &Scope) {
        self.release_any(self.place(to, scope).map_or(value, |place| place.replace(value)));
    }

    /// Whether `to` may take a reference to `value`. Only `local` is sure to let go of `self` in
    /// time. A block's dispose helper has no `self`, so compiled code never retains a dying block.
    #[inline(always)]
    pub(super) fn may_hold(&self, to: Operand, value: Ref, scope: &Scope) -> bool {
        !scope.is_dying(value) || !matches!(to, Operand::Var(_)) && !self.kind(value).is_block()
    }

    #[inline(always)]
    pub(super) fn retain(
        &self,
        operation: Operation,
        method: Method<P>,
        to: Operand,
        from: Operand,
        scope: &Scope,
    ) {
        let value = self.read(from, scope);
        if !self.may_hold(to, value, scope) {
            return self.skip();
        }
        // SAFETY: invariant 1: the value has just been read from an operand.
        let retain = |port: &P| unsafe { method(port, value.id) };
        self.call_giving(Call::of(operation, value.object), value, retain);
        self.assign(to, value, scope);
    }

    pub(super) fn store_strong(&self, to: Operand, new: Ref, scope: &Scope) {
        let Some(place) = self.place(to, scope).filter(|_| self.may_hold(to, new, scope)) else {
            return self.skip();
        };
        // The port writes the pointer, and is held to this object.
        let old = place.replace(Ref { object: new.object, ..place.get() });
        self.result.take();
        let call = Call { from: old.object.0, ..Call::of(Operation::StoreStrong, new.object) };
        let store = |port: &P| {
            // SAFETY: invariant 1: the variable owns its old value, and the new one has just been
            // read from an operand. A `Cell` may be written through its pointer.
            unsafe { port.store_strong(&raw mut (*place.as_ptr()).id, new.id) };
            std::ptr::null_mut()
        };
        self.storing.set(Some(place));
        self.call(call, store, |_| {
            self.storing.set(Some(place));
            self.check_stored();
            Object::NIL
        });
        self.storing.take();
    }

    /// Checks the variable of a running `objc_storeStrong`. That is done before a dealloc body can
    /// change it, and again when the call returns.
    fn check_stored(&self) {
        let Some(place) = self.storing.take() else {
            return;
        };
        // SAFETY: `storing` is set only while `store_strong` borrows the variable.
        let Ref { id, object } = unsafe { (*place).get() };
        if id != self.objects.borrow()[object.index()].id {
            self.emit(Event::NotStored(object));
        }
    }

    pub(super) fn release_operand(&self, operand: Operand, scope: &Scope) {
        match self.place(operand, scope) {
            Some(place) => self.release(place.take()),
            None if !scope.is_dying(self.read(operand, scope)) => self.release(Ref::NIL),
            None if self.rely_on(Rule::CountUnbalancedSelf) => {
                self.release(self.read(operand, scope))
            }
            None => self.skip(),
        }
    }

    pub(super) fn is_live_block_or_nil(&self, value: Ref, scope: &Scope) -> bool {
        value.is_nil() || self.kind(value).is_block() && !scope.is_dying(value)
    }

    pub(super) fn release_block(&self, operand: Operand, scope: &Scope) {
        let block = self.place(operand, scope).map_or(Ref::NIL, Cell::take);
        self.result.take();
        // SAFETY: invariant 1: the reference has just been taken out of a variable.
        let release = |port: &P| unsafe { port.block_release(block.id) };
        self.call_void(Call::of(Operation::BlockRelease, block.object), release);
    }

    pub(super) fn set_class(&self, value: Ref, scope: &Scope) {
        match self.kind(value) == Kind::Plain {
            // SAFETY: `message` passes only a live object, and this one is plain.
            true => self.message(
                Operation::SetClass,
                |port, id, _| unsafe { port.set_class(id) },
                value,
                scope,
            ),
            false => self.skip(),
        }
    }

    /// The pointer of an object that a call has given.
    pub(super) fn reference(&self, object: Object) -> Ref {
        self.objects
            .borrow()
            .get(object.index())
            .map_or(Ref::NIL, |record| Ref { id: record.id, object })
    }

    /// Whether it is a mortal object whose deallocation has not begun.
    fn takes_messages(&self, value: Ref, scope: &Scope) -> bool {
        !scope.is_dying(value) && self.kind(value).is_mortal()
    }

    pub(super) fn message(
        &self,
        operation: Operation,
        method: unsafe fn(&P, Id, Kind),
        value: Ref,
        scope: &Scope,
    ) {
        let Record { kind, borrowers, .. } = self.objects.borrow()[value.object.index()];
        if !self.takes_messages(value, scope) || borrowers != 0 {
            return self.skip();
        }
        // SAFETY: invariant 1, and the object has just been found to be live and mortal.
        let send = |port: &P| unsafe { method(port, value.id, kind) };
        self.borrowing(value, || self.call_void(Call::of(operation, value.object), send));
    }

    /// Whether to make a call that only this reference rule makes valid.
    pub(super) fn rely_on(&self, rule: Rule) -> bool {
        self.options.strict && self.emit(Event::Unspecified(rule))
    }

    pub(super) fn kind(&self, value: Ref) -> Kind {
        self.objects.borrow()[value.object.index()].kind
    }

    pub(super) fn count(&self, value: Ref, scope: &Scope) {
        if !self.takes_messages(value, scope) {
            return self.skip();
        }
        self.call_void(Call::of(Operation::Count, value.object), |_| {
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
        // SAFETY: invariant 1: the caller has taken this reference out of a variable or a load.
        let release = |port: &P| unsafe { port.release(value.id) };
        self.call_void(Call::of(Operation::Release, value.object), release);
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
        // The owners above it may all be in teardown, which the executor does not see.
        let owners = if record.links.was_owned { self.members.borrow().longest_chain() } else { 0 };
        if depth >= MAX_DEALLOC_DEPTH || self.teardown_depth.get() + owners > MAX_TEARDOWN_DEPTH {
            return self.skip();
        }
        let local = Cell::default();
        let dying = Ref { id: record.id, object };
        let parent = self.dying.replace(dying);
        let scope =
            Scope { dying, parent, floor: self.depth(), ..Scope::outermost(&local, record.i) };
        self.dealloc_depth.set(depth + 1);
        self.teardown_depth.update(|all| all + owners);
        stacker::maybe_grow(STACK_MARGIN, 8 * STACK_MARGIN, || {
            self.run(record.body, &scope);
            self.release_any(local.take());
        });
        self.dealloc_depth.set(depth);
        self.teardown_depth.update(|all| all - owners);
        self.dying.set(parent);
        self.result.take();
        if self.exiting.get() && depth == 0 {
            // The exit may drain a pool that the body left open, so later bodies cannot use it.
            self.pools.borrow_mut().clear();
        }
    }
}

impl<P: Port, O: Observer> Executor<'_, P, O> {
    /// Handles a callback about one of this run's objects.
    #[inline(always)]
    fn called_back(&self, life: Life, handle: impl Fn(Object)) {
        let handle = || self.object(life).into_iter().for_each(&handle);
        match self.overlap() {
            None => handle(),
            Some(overlap) => self.call_back_in_race(overlap, &handle),
        }
    }

    fn run_dealloc(&self, object: Object) {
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
            if self.objects.borrow()[object.index()].links.has_slots {
                let clear = || self.clear_slots(Ref { id: record.id, object });
                stacker::maybe_grow(STACK_MARGIN, 8 * STACK_MARGIN, clear);
            }
        }
        self.objects.borrow_mut()[object.index()].is_invalid = true;
        self.wait_for_borrowers(object);
        self.emit(Event::DeallocEnd);
    }
}

impl<P: Port, O: Observer> Listener for Executor<'_, P, O> {
    fn dealloc(&self, life: Life) {
        self.called_back(life, |object| self.run_dealloc(object));
    }

    fn will_release(&self, life: Life) {
        self.called_back(life, |object| _ = self.emit(Event::Released(object)));
    }

    fn damaged(&self, life: Life) {
        self.called_back(life, |object| _ = self.emit(Event::Damaged(object)));
    }
}
