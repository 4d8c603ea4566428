//! Statements that switch and end threads.

use super::pools::Open;
use super::{Executor, Ref, Scope};
use crate::lang::{Operation, Statement};
use crate::port::Port;
use crate::trace::{Call, Event, Object, Observer, Slot};
use std::cell::Cell;

/// A thread's part of the executor, while another thread runs.
#[derive(Default)]
pub(super) struct Parked {
    pools: Vec<Open>,
    result: Ref,
    dying: Ref,
    side: u8,
    storing: Option<*const Cell<Ref>>,
}

impl<'a, P: Port, O: Observer> Executor<'a, P, O> {
    pub(super) fn on(&self, slot: Slot, body: &'a [Statement], scope: &Scope) {
        if self.thread.get() != 0 || self.exiting.get() {
            return self.skip();
        }
        self.visit(slot as usize + 1, &|| {
            self.run_outermost(body, scope.i, scope.dying);
            if !scope.dying.is_nil() {
                self.observer.borrow_mut().visit_done();
            }
        });
    }

    pub(super) fn exit(&self, slot: Slot, scope: &Scope) {
        match self.thread.get() == 0 && scope.dying.is_nil() && self.has_started(slot as usize + 1)
        {
            true => self.end_thread(slot as usize + 1),
            false => self.skip(),
        }
    }

    pub(super) fn has_started(&self, thread: usize) -> bool {
        matches!(self.parked.borrow().get(thread), Some(Some(_)))
    }

    /// Runs `job` on another thread than 0.
    pub(super) fn visit(&self, thread: usize, job: &dyn Fn()) {
        self.switch_to(thread);
        self.threads.run(thread, self, job);
        self.switch_to(0);
    }

    /// Ends another thread than 0.
    pub(super) fn end_thread(&self, thread: usize) {
        self.switch_to(thread);
        self.end_current_thread();
        self.switch_to(0);
        self.parked.borrow_mut()[thread] = None;
    }

    /// A port may drain the thread's pools or leak them, so no dealloc can count on one.
    pub(super) fn end_current_thread(&self) {
        self.pools.borrow_mut().clear();
        self.result.take();
        self.exiting.set(true);
        let exit = Call::of(Operation::Exit, Object::NIL);
        self.call_void(exit, |_| self.threads.exit(self.thread.get()));
        self.exiting.set(false);
    }

    pub(super) fn switch_to(&self, thread: usize) {
        if self.result.get().object == self.got.take() {
            self.result.take();
        }
        let mut parked = self.parked.borrow_mut();
        let length = parked.len().max(thread + 1);
        parked.resize_with(length, || None);
        let next = parked[thread].take().unwrap_or_default();
        let (pools, result) = (self.pools.replace(next.pools), self.result.replace(next.result));
        let (dying, side) = (self.dying.replace(next.dying), self.side.replace(next.side));
        let storing = self.storing.replace(next.storing);
        parked[self.thread.replace(thread)] = Some(Parked { pools, result, dying, side, storing });
        self.emit(Event::Switch(thread as u8));
    }
}
