//! Zeroing weak references.

mod entry;

pub(crate) use entry::EntryLink;
pub use entry::WeakEntry;

use crate::lock::{Guard, Lock};
use crate::object::{Object, is_object};
use crate::platform::{AtomicPtr, CELL_SLAB_SIZE, STRIPES, shared_array};
use crate::raw::Id;
use entry::Table;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// The memory of a weak variable.
pub(crate) type Variable = AtomicPtr<c_void>;

#[repr(align(128))]
struct Stripe(Lock<Table>);

shared_array! {
    static TABLES: [Stripe; STRIPES] = Stripe(Lock::new(Table { entries: 0 }));
}

/// Objects of one slab share a table, so threads that keep to their own objects seldom meet.
#[inline(always)]
fn stripe(id: Id) -> usize {
    id.addr() / CELL_SLAB_SIZE % STRIPES
}

#[inline(always)]
fn lock(id: Id) -> Guard<'static, Table> {
    TABLES[stripe(id)].0.lock()
}

/// Gives a variable's object with its table locked, or else the null or tagged value that it holds.
#[inline(always)]
unsafe fn lock_target(variable: &Variable) -> Result<(Object, Guard<'static, Table>), Id> {
    loop {
        let id = variable.load(Acquire);
        if !is_object(id) {
            return Err(id);
        }
        let table = lock(id);
        if variable.load(Relaxed) == id {
            // SAFETY: I5.
            return Ok((unsafe { Object::from_id_unchecked(id) }, table));
        }
    }
}

/// What storing `id` stores: null in place of a dying object.
#[inline(always)]
unsafe fn storable(id: Id) -> Id {
    // SAFETY: I1.
    match unsafe { Object::from_id(id) } {
        Some(object) if object.is_dying() => null_mut(),
        _ => id,
    }
}

#[inline(always)]
pub(crate) unsafe fn init(variable: &Variable, id: Id) -> Id {
    // SAFETY: I1, and the variable and the entry change together under the lock (I5).
    unsafe {
        let id = storable(id);
        match Object::from_id(id) {
            Some(object) => {
                let mut table = lock(id);
                table.add(object.weak(), variable);
                variable.store(id, Release);
            }
            None => variable.store(id, Release),
        }
        id
    }
}

#[inline(always)]
pub(crate) unsafe fn store(variable: &Variable, id: Id) -> Id {
    // SAFETY: I1.
    unsafe {
        let new = storable(id);
        loop {
            let old = variable.load(Acquire);
            if old == new || try_replace(variable, old, new) {
                return new;
            }
        }
    }
}

/// Fails if the variable no longer holds `old`.
#[inline(always)]
unsafe fn try_replace(variable: &Variable, old: Id, new: Id) -> bool {
    // SAFETY: I1 for the new object, and I5 for the old one once it is seen under its lock.
    unsafe {
        let target = Object::from_id(new);
        if !is_object(old) {
            // No lock covers a variable without an object, so rival stores meet in the exchange.
            let mut table = target.map(|_| lock(new));
            let won = variable.compare_exchange(old, new, AcqRel, Relaxed).is_ok();
            if let (true, Some(target), Some(table)) = (won, target, &mut table) {
                table.add(target.weak(), variable);
            }
            return won;
        }
        // Locks are taken in order of stripe, so stores that cross cannot deadlock.
        let (mut old_table, mut new_table);
        if target.is_none() || stripe(old) == stripe(new) {
            (old_table, new_table) = (lock(old), None);
        } else if stripe(old) < stripe(new) {
            (old_table, new_table) = (lock(old), Some(lock(new)));
        } else {
            (new_table, old_table) = (Some(lock(new)), lock(old));
        }
        if variable.load(Relaxed) != old {
            return false;
        }
        old_table.remove(Object::from_id_unchecked(old).weak(), variable);
        if let Some(target) = target {
            new_table
                .as_mut()
                .unwrap_or(&mut old_table)
                .add(target.weak(), variable);
        }
        variable.store(new, Release);
        true
    }
}

#[inline(always)]
pub(crate) unsafe fn load_retained(variable: &Variable) -> Id {
    // SAFETY: I1.
    match unsafe { lock_target(variable) } {
        Ok((object, _table)) if object.try_retain() => object.id(),
        Ok(_) => null_mut(),
        Err(id) => id,
    }
}

#[inline]
pub(crate) unsafe fn copy(destination: &Variable, source: &Variable) {
    // SAFETY: I1, and the variable and the entry change together under the lock (I5).
    unsafe {
        match lock_target(source) {
            Ok((object, mut table)) => copy_locked(destination, object, &mut table),
            Err(id) => destination.store(id, Release),
        }
    }
}

#[inline]
pub(crate) unsafe fn relocate(destination: &Variable, source: &Variable) {
    loop {
        // SAFETY: I1, and the variables and the entry change together under the lock (I5).
        unsafe {
            match lock_target(source) {
                Ok((object, mut table)) => {
                    copy_locked(destination, object, &mut table);
                    table.remove(object.weak(), source);
                    return source.store(null_mut(), Release);
                }
                Err(id) if id.is_null() || try_replace(source, id, null_mut()) => {
                    return destination.store(id, Release);
                }
                Err(_) => {}
            }
        }
    }
}

#[inline(always)]
unsafe fn copy_locked(destination: &Variable, object: Object, table: &mut Table) {
    if object.is_dying() {
        return destination.store(null_mut(), Release);
    }
    // SAFETY: I5. If the last release comes now, its zeroing waits for the lock.
    unsafe { table.add(object.weak(), destination) };
    destination.store(object.id(), Release);
}

/// The last step before a dying object is freed.
#[inline(never)]
pub(crate) unsafe fn zero_variables(object: Object) {
    // SAFETY: I5, and a registered variable is valid (I1).
    unsafe {
        lock(object.id()).drain(object.weak(), |variable| {
            (*variable).store(null_mut(), Release)
        })
    }
}

/// The number of objects, across all tables, that some weak variable holds.
pub fn weak_entry_count() -> usize {
    TABLES.iter().map(|stripe| stripe.0.lock().entries).sum()
}

/// An object's entry in its weak table, if it has one.
///
/// # Safety
///
/// The object is null, tagged or not yet freed.
pub unsafe fn weak_entry(object: Id) -> Option<WeakEntry> {
    // SAFETY: I1, and the table is locked (I5).
    unsafe { Object::from_id(object).and_then(|target| lock(object).describe(target.weak())) }
}
