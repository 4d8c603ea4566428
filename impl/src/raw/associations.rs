//! Associated objects.

use super::{autorelease, release, retain, retain_or_copy};
use crate::association_table::{self, Association};
use crate::id::Id;
use crate::object::{Object, release_owned};
use std::ffi::c_void;
use std::ptr::null_mut;

/// The bits of a policy.
const OWNS: usize = 1;
const COPIES: usize = 2;
const ATOMIC: usize = 0o1400;

/// `objc_setAssociatedObject`. The policy is 0 to assign, 1 to retain or 3 to copy, and `0o1401`
/// and `0o1403` are the atomic forms. A null value removes the key, and a null owner has no keys.
pub unsafe fn set_associated(owner: Id, key: *const c_void, value: Id, policy: usize) {
    if owner.is_null() {
        return;
    }
    super::prepare_for_fork();
    let old = if value.is_null() {
        association_table::remove(owner, key.addr())
    } else {
        let is_owned = policy & OWNS != 0;
        let copies = policy & COPIES != 0;
        // SAFETY: I1. The caller keeps the value from being freed during the call.
        let value = if is_owned { unsafe { retain_or_copy(value, copies) } } else { value };
        // SAFETY: I1. The caller keeps the owner too.
        if let Some(owner) = unsafe { Object::from_id(owner) } {
            owner.state().mark_associated();
        }
        let is_atomic = is_owned && policy & ATOMIC != 0;
        association_table::insert(owner, key.addr(), Association { value, is_owned, is_atomic })
    };
    if let Some(old) = old.filter(|old| old.is_owned) {
        // SAFETY: I11. The association had a reference, and only this call has taken it out.
        unsafe { release(old.value) };
    }
}

/// `objc_getAssociatedObject`. A value with an atomic policy is retained and autoreleased.
pub unsafe fn get_associated(owner: Id, key: *const c_void) -> Id {
    super::prepare_for_fork();
    let found = association_table::with(owner, key.addr(), |association| {
        if association.is_atomic {
            // SAFETY: I11. The association has a reference, and the lock keeps it in the table.
            unsafe { retain(association.value) };
        }
        association
    });
    match found {
        // SAFETY: I1. The retain above made the reference that this gives up.
        Some(Association { value, is_atomic: true, .. }) => unsafe { autorelease(value) },
        Some(Association { value, .. }) => value,
        None => null_mut(),
    }
}

/// `objc_removeAssociatedObjects`. It takes every key out, and then releases the owned values in
/// ascending order of key.
pub unsafe fn remove_associated(owner: Id) {
    super::prepare_for_fork();
    if let Some(associations) = association_table::take_all(owner) {
        // SAFETY: I11. Only this call has taken them out.
        unsafe { release_owned(associations) };
    }
}
