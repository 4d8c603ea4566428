//! Statements on objects and strong variables, and the dealloc callback.

use super::{Executor, MAX_DEALLOC_DEPTH, Ref, Scope};
use crate::lang::{Kind, Operand, Operation, Statement};
use crate::port::{Id, Life, Listener, Port};
use crate::trace::{Call, Event, Object, Observer, Rule, Slot};
use std::cell::Cell;

/// The longest chain of owners. A port may tear one down by recursion.
const MAX_OWNERS: u8 = 32;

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
    /// The object that it owns, and the most owners that there have been above it.
    attached: Object,
    owners: u8,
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
        attached: Object::NIL,
        owners: 0,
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

    pub(super) fn retain(&self, to: Operand, value: Ref, scope: &Scope) {
        if !self.may_hold(to, value, scope) {
            return self.skip();
        }
        // SAFETY: invariant 1: the value has just been read from an operand.
        let retain = |port: &P| unsafe { port.retain(value.id) };
        self.call_giving(Call::of(Operation::Retain, value.object), value, retain);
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
            None if operand != Operand::Dying || scope.dying.is_nil() => self.release(Ref::NIL),
            None if self.rely_on(Rule::CountUnbalancedSelf) => self.release(scope.dying),
            None => self.skip(),
        }
    }

    /// Makes one object own another. The value must own nothing yet, so that no cycle forms, which
    /// the clean-up could not break. The one that it replaces must run no statements as it goes,
    /// since they could release the owner while the call is using it.
    pub(super) fn attach(&self, owner: Ref, value: Ref, scope: &Scope) {
        let [of_owner, of_value] =
            [owner, value].map(|it| self.objects.borrow()[it.object.index()]);
        let can_own =
            matches!(of_owner.kind, Kind::Plain | Kind::Traced) && of_owner.owners < MAX_OWNERS;
        let is_leaf = of_value.attached == Object::NIL && value.object != owner.object;
        let old = self.objects.borrow()[of_owner.attached.index()];
        let goes_quietly = old.body.is_empty() && old.attached == Object::NIL;
        if !can_own || of_owner.borrowers != 0 || !goes_quietly || !is_leaf || scope.is_dying(value)
        {
            return self.skip();
        }
        self.objects.borrow_mut()[owner.object.index()].attached = value.object;
        self.objects.borrow_mut()[value.object.index()].owners =
            of_value.owners.max(of_owner.owners + 1);
        self.result.take();
        let call = Call {
            to: owner.object.0,
            from: of_owner.attached.0,
            ..Call::of(Operation::Attach, value.object)
        };
        // SAFETY: invariant 1: both have just been read from operands. The owner is plain, and is
        // not `self`, which no variable holds.
        let attach = |port: &P| unsafe { port.attach(owner.id, value.id) };
        self.borrowing(owner, || self.call_void(call, attach));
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
