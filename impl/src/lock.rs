//! A lock for short critical sections: one atomic exchange to take, and a plain store to drop.

use crate::platform::{AtomicBool, Witness, constructor, wait_until};
use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(crate) struct Lock<T> {
    held: AtomicBool,
    witness: Witness,
    value: UnsafeCell<T>,
}

// SAFETY: I7.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    constructor! {
        pub(crate) fn new(value: T) -> Self {
            Self { held: AtomicBool::new(false), witness: Witness::new(), value: UnsafeCell::new(value) }
        }
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        if self.held.swap(true, Acquire) {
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

    #[cold]
    fn contend(&self) {
        wait_until(|| !self.held.load(Relaxed) && !self.held.swap(true, Acquire));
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
        self.0.held.store(false, Release);
    }
}
