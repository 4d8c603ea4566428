//! The clean-up that follows every program and balances it.

use super::Executor;
use crate::lang::{Operation, Sort};
use crate::port::Port;
use crate::trace::{Observer, Slot};

impl<P: Port, O: Observer> Executor<'_, P, O> {
    /// Releases every strong variable, pops every pool, ends every other thread, and removes what
    /// immortal objects own. Dealloc
    /// bodies may undo some of that, but each runs only once, so this ends.
    pub(super) fn give_up_references(&self) {
        let pop_all = || {
            if self.depth() > 0 {
                self.pop_at(0);
            }
        };
        while !self.halted.get() {
            for variable in &self.strong {
                self.release_any(variable.value.take());
            }
            let mut threads = 1..=self.plan.slots(Sort::Thread);
            for thread in threads.clone() {
                if self.has_started(thread) {
                    self.visit(thread, &pop_all);
                    self.end_thread(thread);
                }
            }
            pop_all();
            let has_detached = self.detach_immortals();
            let is_empty = self.strong.iter().all(|variable| variable.value.get().is_nil());
            if is_empty && !has_detached && !threads.any(|thread| self.has_started(thread)) {
                return;
            }
        }
    }

    /// Destroys every weak variable, and checks that no other has been written to.
    pub(super) fn give_up_weak_variables(&self) {
        for slot in 0..self.weak.len() as Slot {
            if self.is_registered(slot) {
                if self.options.probe {
                    self.release_any(self.load(slot).unwrap_or_default());
                }
                // A needless destroy, like a load, can repair a leak.
                if self.options.probe || !self.is_cleared(slot) {
                    self.destroy(Operation::Destroy, slot);
                }
            }
        }
    }
}
