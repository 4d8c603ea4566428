//! What loom's tests need beyond [`raw`](crate::raw).

pub use crate::platform::atomic::{AtomicPtr, AtomicUsize, race};

use crate::id::{self, Id};
use crate::lock::Lock;
use crate::{bias, heap, platform, thread, weak_table};
use std::ops::DerefMut;

/// The runtime's own lock, which may be used in a [`race`].
pub struct Mutex<T>(Lock<T>);

impl<T> Mutex<T> {
    /// As in `std`.
    pub fn new(value: T) -> Self {
        Self(Lock::new(value))
    }

    /// As in `std`.
    pub fn lock(&self) -> impl DerefMut<Target = T> {
        self.0.lock()
    }
}

/// Makes every static. loom orders the maker of each before all its users, which in a race
/// could hide a missing ordering.
pub fn start_machine() {
    platform::thread_id();
    weak_table::weak_entry_count();
    heap::memory_statistics();
    drop(bias::visit([0]));
    exit_thread();
}

/// What the end of a real thread does.
pub fn exit_thread() {
    thread::exit();
}

/// The stripe of an object.
pub fn stripe(object: Id) -> usize {
    id::stripe(object)
}

/// What a thread does when it has earned an object's stripe.
pub fn claim_stripe(object: Id) {
    bias::take_stripe(stripe(object));
}
