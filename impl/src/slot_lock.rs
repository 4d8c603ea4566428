//! The striped locks of atomic properties.

use crate::id::{Id, side_stripe};
use crate::lock::{Lock, OwnLine};
use crate::platform::{SIDE_STRIPES, shared_array};

shared_array! {
    static LOCKS: [OwnLine<Lock<()>>; SIDE_STRIPES] = OwnLine(Lock::new(()));
}

/// Keeps other atomic getters and setters from the slot until the result is dropped.
pub(crate) fn lock(slot: *mut Id) -> impl Sized {
    LOCKS[side_stripe(slot.cast())].0.lock()
}

/// Also makes the locks under loom, which makes a static at its first use.
pub(crate) fn lock_all() -> impl Sized {
    LOCKS.each_ref().map(|lock| lock.0.lock())
}
