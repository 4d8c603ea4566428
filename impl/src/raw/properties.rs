//! The accessors of strong and copying properties.

use super::{autorelease, release, retain, retain_or_copy};
use crate::id::Id;
use crate::slot_lock;

fn lock(slot: *mut Id) -> impl Sized {
    super::prepare_for_fork();
    slot_lock::lock(slot)
}

/// `objc_getProperty`. An atomic getter retains and autoreleases the value.
#[inline]
pub unsafe fn get_property(slot: *mut Id, atomic: bool) -> Id {
    if !atomic {
        // SAFETY: I1. The slot is valid, and no setter races with a nonatomic getter.
        return unsafe { slot.read() };
    }
    let guard = lock(slot);
    // SAFETY: I11. The slot has a reference, and the lock keeps setters from taking it out.
    let value = unsafe { retain(slot.read()) };
    drop(guard);
    // SAFETY: I1. The retain above made the reference that this gives up.
    unsafe { autorelease(value) }
}

/// `objc_setProperty`. It retains or copies the value, stores it, and releases the old one.
#[inline]
pub unsafe fn set_property(slot: *mut Id, value: Id, atomic: bool, copy: bool) {
    // SAFETY: I1. The caller keeps the value from being freed during the call.
    let value = unsafe { retain_or_copy(value, copy) };
    let guard = atomic.then(|| lock(slot));
    // SAFETY: I1. The slot is valid, and only atomic accessors race, which the lock keeps apart.
    let old = unsafe { slot.replace(value) };
    drop(guard);
    // SAFETY: I11. The slot had a reference, and only this call has taken it out.
    unsafe { release(old) };
}
