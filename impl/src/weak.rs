//! Zeroing weak references.

use crate::bias::{self, Visit};
use crate::id::{Id, is_object, stripe};
use crate::object::Object;
use crate::platform::out_of_line;
use crate::weak_table::{Table, Variable, WeakEntry, hold, with_table};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Works on a variable's object with its table held, or else gives the null or tagged value that
/// the variable holds.
#[inline(always)]
unsafe fn with_target<R>(
    variable: &Variable,
    work: impl Fn(Object, &mut Table, &Visit) -> R,
) -> Result<R, Id> {
    loop {
        let id = variable.load(Acquire);
        if !is_object(id) {
            return Err(id);
        }
        let visit = bias::visit([stripe(id)]);
        // SAFETY: I9. The visit has just begun, and is to this object's stripe.
        let held = unsafe { hold(id, &visit) };
        if variable.load(Relaxed) == id {
            // SAFETY: I5. The variable still holds the object with its table held, so it is not
            // freed.
            return Ok(work(unsafe { Object::from_id_unchecked(id) }, held.table, &visit));
        }
    }
}

/// What storing `id` stores: null in place of a dying object.
#[inline(always)]
unsafe fn storable(id: Id) -> Id {
    // SAFETY: I1. The caller keeps the object that it is storing from being freed.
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
            Some(object) => with_table(
                id,
                #[inline(always)]
                move |table| {
                    table.add(object.weak(), variable);
                    variable.store(object.id(), Release);
                },
            ),
            None => variable.store(id, Release),
        }
        id
    }
}

#[inline(always)]
pub(crate) unsafe fn store(variable: &Variable, id: Id) -> Id {
    // SAFETY: I1. The caller keeps the new object, and the variable is null or registered.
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
    // SAFETY: I1 for the new object, and I5 for the old one once it is seen with its table held.
    unsafe {
        let target = Object::from_id(new);
        if !is_object(old) {
            // No table covers a variable without an object, so rival stores meet in the exchange.
            let exchange = move || variable.compare_exchange(old, new, AcqRel, Relaxed).is_ok();
            let Some(target) = target else {
                return exchange();
            };
            return with_table(
                new,
                #[inline(always)]
                move |table| exchange().then(|| table.add(target.weak(), variable)).is_some(),
            );
        }
        if target.is_some() && stripe(old) != stripe(new) {
            return try_replace_across(variable, old, new);
        }
        with_table(
            old,
            #[inline(always)]
            move |table| replace_held(variable, (old, table), (new, None)),
        )
    }
}

#[inline(never)]
unsafe fn try_replace_across(variable: &Variable, old: Id, new: Id) -> bool {
    let visit = bias::visit([stripe(old), stripe(new)]);
    // Tables are held in order of stripe, so stores that cross cannot deadlock.
    // SAFETY: I9. The visit includes both stripes, and the caller has seen that they differ.
    let (old_held, new_held) = unsafe {
        if stripe(old) < stripe(new) {
            (hold(old, &visit), hold(new, &visit))
        } else {
            let new_held = hold(new, &visit);
            (hold(old, &visit), new_held)
        }
    };
    // SAFETY: I5. Both objects' tables are held until the call returns.
    unsafe { replace_held(variable, (old, old_held.table), (new, Some(new_held.table))) }
}

/// `new` comes with a table if it has another than `old`'s.
#[inline(always)]
unsafe fn replace_held(
    variable: &Variable,
    (old, old_table): (Id, &mut Table),
    (new, new_table): (Id, Option<&mut Table>),
) -> bool {
    if variable.load(Relaxed) != old {
        return false;
    }
    variable.store(new, Release);
    // SAFETY: I5. The variable held the old object with its table held, so that is not freed. The
    // caller keeps the new one (I1).
    unsafe {
        old_table.remove(Object::from_id_unchecked(old).weak(), variable);
        if let Some(target) = Object::from_id(new) {
            new_table.unwrap_or(old_table).add(target.weak(), variable);
        }
    }
    true
}

#[inline(always)]
pub(crate) unsafe fn load_retained(variable: &Variable) -> Id {
    let retain = |object: Object, visit: &Visit| {
        if object.try_retain(visit) { object.id() } else { null_mut() }
    };
    let id = variable.load(Acquire);
    if !is_object(id) {
        return id;
    }
    // SAFETY: I1, I5 and I9. Only this thread can bias a stripe to itself, so a stripe that is its
    // own now was so at the load, and the variable has not changed.
    unsafe {
        if let Some(visit) = bias::exclusive_visit(id) {
            return retain(Object::from_id_unchecked(id), &visit);
        }
        out_of_line(move || {
            with_target(variable, |object, _, visit| retain(object, visit)).unwrap_or_else(|id| id)
        })
    }
}

#[inline(always)]
pub(crate) unsafe fn destroy(variable: &Variable) {
    if !variable.load(Acquire).is_null() {
        // SAFETY: I1. The variable is registered, and storing null needs no object.
        out_of_line(move || unsafe { store(variable, null_mut()) });
    }
}

#[inline]
pub(crate) unsafe fn copy(destination: &Variable, source: &Variable) {
    // SAFETY: I1, and the variable and the entry change together with the table held (I5).
    let copied =
        unsafe { with_target(source, |object, table, _| copy_held(destination, object, table)) };
    copied.unwrap_or_else(|id| destination.store(id, Release));
}

#[inline]
pub(crate) unsafe fn relocate(destination: &Variable, source: &Variable) {
    // SAFETY: I1, and the variables and the entry change together with the table held (I5).
    unsafe {
        let move_held = |object: Object, table: &mut Table, _: &Visit| {
            copy_held(destination, object, table);
            source.store(null_mut(), Release);
            table.remove(object.weak(), source);
        };
        while let Err(id) = with_target(source, move_held) {
            if id.is_null() || try_replace(source, id, null_mut()) {
                return destination.store(id, Release);
            }
        }
    }
}

#[inline(always)]
unsafe fn copy_held(destination: &Variable, object: Object, table: &mut Table) {
    if object.is_dying() {
        return destination.store(null_mut(), Release);
    }
    // SAFETY: I5. If the last release comes now, its zeroing waits for the lock.
    unsafe { table.add(object.weak(), destination) };
    destination.store(object.id(), Release);
}

/// An object's entry in its weak table, if it has one.
///
/// # Safety
///
/// The object is null, tagged or not yet freed.
pub unsafe fn weak_entry(object: Id) -> Option<WeakEntry> {
    // SAFETY: I1 keeps the object, and the work only reads its entry, with the table held (I5).
    unsafe {
        let target = Object::from_id(object)?;
        with_table(object, |table| table.describe(target.weak()))
    }
}

#[cfg(all(test, not(arcspec_loom)))]
mod tests;
