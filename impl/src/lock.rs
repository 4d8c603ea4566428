//! A lock for short critical sections: one atomic exchange to take, and a plain store to drop.

use crate::platform::{AtomicUsize, RaceCheck, constructor, wait_for_unlock, wake};
use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const FREE: usize = 0;
const HELD: usize = 1;

/// Keeps neighbouring stripes out of each other's cache lines.
#[repr(align(64))]
pub(crate) struct OwnLine<T>(pub(crate) T);

pub(crate) struct Lock<T> {
    held: AtomicUsize,
    race_check: RaceCheck,
    value: UnsafeCell<T>,
}

// SAFETY: I7. One thread at a time reaches the value, so it is only ever sent, never shared.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    constructor! {
        pub(crate) fn new(value: T) -> Self {
            let value = UnsafeCell::new(value);
            Self { held: AtomicUsize::new(FREE), race_check: RaceCheck::new(), value }
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        if !self.try_take() {
            self.wait_and_take();
        }
        self.race_check.write();
        Guard(self)
    }

    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.try_take().then(|| {
            self.race_check.write();
            Guard(self)
        })
    }

    #[inline]
    fn try_take(&self) -> bool {
        self.held.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn wait_and_take(&self) {
        wait_for_unlock(&self.held);
        while !self.try_take() {
            wait_for_unlock(&self.held);
        }
    }
}

pub(crate) struct Guard<'a, T>(&'a Lock<T>);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: I7. The guard holds the lock, and outlives the borrow.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: I7. The guard holds the lock, and is itself borrowed exclusively.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.held.store(FREE, Release);
        wake(&self.0.held);
    }
}
