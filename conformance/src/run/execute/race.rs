//! The statements of a race.

use super::{Executor, Ref, Scope};
use crate::lang::{Race, Sort, Statement};
use crate::port::{Id, Listener, Port};
use crate::trace::{Object, Observer, Slot};

/// Runs sides so that their calls into the port overlap, while one at a time uses the executor.
pub trait Overlap {
    /// Runs `job` with each side's number, on that side's thread, and waits for them all.
    fn run_sides(&self, listener: &dyn Listener, job: &dyn Fn(usize));

    /// Lets the other sides use the executor while `call` runs.
    fn call_port(&self, call: &mut dyn FnMut());

    /// Has the executor back, inside such a call, while `callback` runs. That is given the side.
    fn call_back(&self, callback: &dyn Fn(usize));

    /// Lets the other sides go on, since this one cannot.
    fn wait(&self);
}

impl<'a, P: Port, O: Observer> Executor<'a, P, O> {
    /// What lets calls overlap, while they do.
    #[inline(always)]
    pub(super) fn overlap(&self) -> Option<&'a dyn Overlap> {
        if O::WATCHES_RACES && self.overlapping.get() { self.overlap } else { None }
    }

    pub(super) fn race(&self, race: &'a Race, scope: &Scope) {
        let is_registered = |var| {
            let array = self.plan.arrays.iter().find(|it| (it.sort, it.name) == (Sort::Weak, var));
            array.is_some_and(|it| {
                (it.base..it.base + it.length).all(|slot| self.is_registered(slot))
            })
        };
        if !race.shared_weak_variables().all(|var| is_registered(var.name)) {
            return self.skip();
        }
        let run_side = |side: usize| {
            self.side.set(side as u8 + 1);
            self.run(&race.sides[side..=side], scope);
            self.side.set(0);
        };
        let Some(overlap) = self.overlap.filter(|_| O::WATCHES_RACES) else {
            return (0..race.sides.len()).for_each(run_side);
        };
        // Another side's release may end the borrow.
        self.result.take();
        self.observer.borrow_mut().begin_race();
        self.overlapping.set(true);
        overlap.run_sides(self, &|side| {
            self.resume(side + 1);
            run_side(side);
        });
        self.overlapping.set(false);
        if !self.observer.borrow_mut().end_race() {
            self.halted.set(true);
        }
        self.resume(0);
        self.clear_slots_after_race();
    }

    pub(super) fn side(&self, body: &'a [Statement], i: u32) {
        let (floor, local) = (self.depth(), Default::default());
        self.side_floor.set(floor);
        self.result.take();
        self.run(body, &Scope { floor, ..Scope::outermost(&local, i) });
        if self.depth() > floor {
            self.pop_at(floor);
        }
        self.result.take();
        self.side_floor.set(0);
    }

    /// Puts back this thread's part of the executor, if another has used it since.
    fn resume(&self, thread: usize) {
        if self.thread.get() != thread {
            self.switch_to(thread);
        }
    }

    pub(super) fn call_in_race(&self, overlap: &dyn Overlap, invoke: impl FnOnce(&P) -> Id) -> Id {
        let (thread, port) = (self.thread.get(), self.port);
        let (mut invoke, mut result) = (Some(invoke), std::ptr::null_mut());
        overlap.call_port(&mut || result = invoke.take().map_or(result, |invoke| invoke(port)));
        self.resume(thread);
        result
    }

    pub(super) fn call_back_in_race(&self, overlap: &dyn Overlap, handle: &dyn Fn()) {
        overlap.call_back(&|side| {
            self.resume(side + 1);
            handle();
        });
    }

    /// The last object that was made at this address.
    pub(super) fn object_at(&self, id: Id) -> Object {
        let found = self.objects.borrow().iter().rposition(|record| record.id == id);
        found.map_or(Object::STRAY, |number| Object(number as u32))
    }

    /// Notes that this thread is using an object while `call` runs. Its dealloc waits for that.
    #[inline(always)]
    pub(super) fn borrowing(&self, value: Ref, call: impl FnOnce()) {
        let toggle = || {
            if self.overlap().is_some() && !value.is_nil() {
                self.objects.borrow_mut()[value.object.index()].borrowers ^= 1 << self.thread.get();
            }
        };
        toggle();
        call();
        toggle();
    }

    /// A weak store by a thread that holds no reference. It must be atomic with the object's last
    /// release, and is valid until the object's dealloc has ended. After that it stores null.
    pub(super) fn store_unretained(&self, slot: Slot, unretained: Slot) {
        let value = self.unretained[unretained as usize].get();
        let is_invalid = self.objects.borrow()[value.object.index()].is_invalid;
        match is_invalid {
            true => self.store_weak(slot, Ref::NIL),
            false => self.borrowing(value, || self.store_weak(slot, value)),
        }
    }

    #[inline(always)]
    pub(super) fn wait_for_borrowers(&self, object: Object) {
        let thread = self.thread.get();
        while let Some(overlap) = self.overlap()
            && self.objects.borrow()[object.index()].borrowers & !(1 << thread) != 0
        {
            overlap.wait();
            self.resume(thread);
        }
    }
}
