//! A lock for short critical sections: one atomic exchange to take, and a plain store to drop.

use crate::platform::{AtomicUsize, Witness, constructor, wait_for_unlock, wake};
use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const FREE: usize = 0;
const HELD: usize = 1;

pub(crate) struct Lock<T> {
    held: AtomicUsize,
    witness: Witness,
    value: UnsafeCell<T>,
}

// SAFETY: I7.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    constructor! {
        pub(crate) fn new(value: T) -> Self {
            Self { held: AtomicUsize::new(FREE), witness: Witness::new(), value: UnsafeCell::new(value) }
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        if !self.try_take() {
            self.contend();
        }
        self.witness.write();
        Guard(self)
    }

    /// The value, for a caller that holds the lock or keeps all others out by other means.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the caller vouches for exclusion")]
    pub(crate) unsafe fn bypass(&self) -> &mut T {
        self.witness.write();
        // SAFETY: I7.
        unsafe { &mut *self.value.get() }
    }

    #[inline]
    fn try_take(&self) -> bool {
        self.held.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok()
    }

    #[cold]
    fn contend(&self) {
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
        // SAFETY: I7.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: I7.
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
