//! What loom's tests need beyond [`raw`](crate::raw).

pub use crate::platform::atomic::{AtomicPtr, AtomicUsize, race};
pub use crate::platform::{Kernel, set_kernel};

use crate::id::{self, Id};
use crate::lock::Lock;
use crate::{association_table, heap, owner, platform, slot_lock, thread, weak_table};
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
    owner::make_statics();
}

/// Makes the statics of associations and properties too. Other programs are faster without them.
pub fn start_side_tables() {
    drop((association_table::lock_all(), slot_lock::lock_all()));
}

/// What the end of a real thread does.
pub fn exit_thread() {
    thread::exit();
}

/// The stripe of an object.
pub fn stripe(object: Id) -> usize {
    id::stripe(object)
}

/// Leaves the calling thread as another thread's pause of it would.
pub fn pause() {
    drop(owner::pause(owner::number_for_new_object()));
}

/// What a paused owner does when it has made enough calls.
pub fn resume() {
    owner::resume();
}
