//! The timed loops for what objects own. They keep invariant B1 of [`work`](super::work).

use super::work::{Thread, timed};
use crate::port::{Id, Kind, Policy, Port, Setter};
use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance};
use std::time::Duration;

/// The call that every compiler can make for an atomic property.
const ATOMIC: Setter = Setter { is_atomic: true, copies: false, is_fused: false };

fn key(number: usize) -> *const c_void {
    without_provenance(8 * (number + 1))
}

impl<P: Port> Thread<'_, P> {
    pub fn associations(&self, value: Id, keys: usize, rounds: usize) -> Duration {
        timed(rounds, || {
            let owner = self.create();
            // SAFETY: B1: the loop owns both objects, and a getter that autoreleases has a pool.
            self.in_pool(|| unsafe {
                for key in (0..keys).map(key) {
                    self.port.set_associated(owner, key, value, Policy::RetainNonatomic);
                    self.expect(self.port.get_associated(owner, key), value);
                }
                self.port.release(owner);
            });
        })
    }

    pub fn association_get(&self, value: Id, times: usize) -> Duration {
        // SAFETY: B1: the loop owns both objects, and each get has a pool.
        self.with_object(|owner| unsafe {
            self.port.set_associated(owner, key(0), value, Policy::Retain);
            self.timed_with_pops(times, || {
                self.expect(self.port.get_associated(owner, key(0)), value)
            })
        })
    }

    /// Runs `body` with a slot of `owner` that holds a new object, and then clears the slot.
    fn with_slot(&self, owner: Id, body: impl FnOnce(*mut Id, Id) -> Duration) -> Duration {
        let mut storage = null_mut();
        let slot = &raw mut storage;
        // SAFETY: B1: the loop owns both objects, and the slot stays in place until it is cleared.
        self.with_object(|value| unsafe {
            self.port.set_property(owner, slot, value, ATOMIC);
            let elapsed = body(slot, value);
            self.port.set_property(owner, slot, null_mut(), ATOMIC);
            elapsed
        })
    }

    pub fn property_set(&self, owner: Id, times: usize) -> Duration {
        self.with_object(|other| {
            self.with_slot(owner, |slot, value| {
                let mut values = [value, other];
                timed(times, || {
                    values.swap(0, 1);
                    // SAFETY: B1: the loop owns all three objects.
                    unsafe { self.port.set_property(owner, slot, values[0], ATOMIC) };
                })
            })
        })
    }

    pub fn property_get(&self, owner: Id, times: usize) -> Duration {
        self.with_slot(owner, |slot, value| {
            // SAFETY: B1: the loop owns the owner, and each get has a pool.
            let get = || unsafe { self.port.get_property(owner, slot, true) };
            self.timed_with_pops(times, || self.expect(get(), value))
        })
    }

    pub fn synchronize(&self, object: Id, times: usize) -> Duration {
        // SAFETY: B1: the loop owns the object, and unlocks what it has locked.
        timed(times, || unsafe {
            self.port.sync_enter(object);
            self.port.sync_exit(object);
        })
    }

    pub fn block_lives(&self, times: usize) -> Duration {
        timed(times, || self.release_all(&[self.create_of_kind(Kind::Block)]))
    }
}
