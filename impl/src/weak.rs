//! Zeroing weak references.

use crate::block_abi::{IS_GLOBAL, IS_NOESCAPE};
use crate::id::{Id, is_object};
use crate::object::Object;
use crate::owner::Owner;
use crate::platform::{out_of_line, slow_path, unusual};
use crate::state::StateWord;
use crate::weak_entry::{EntryLink, Variable, WeakEntry};
use crate::weak_table::{Table, with_entries};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// In a variable that holds a stack block. Nothing zeroes the variable when the block goes, so the
/// address is never followed (I10).
const ON_STACK: usize = 2;

/// Whether a variable's bits are the address of an object that may be read.
#[inline(always)]
fn is_followed(bits: Id) -> bool {
    is_object(bits) && bits.addr() & ON_STACK == 0
}

/// What a variable with these bits holds.
#[inline(always)]
fn value_of(bits: Id) -> Id {
    if is_object(bits) { bits.map_addr(|address| address & !ON_STACK) } else { bits }
}

/// Works on a variable's object with its entry held, or else gives bits that are not
/// [followed](is_followed).
#[inline(always)]
unsafe fn with_target<R>(
    variable: &Variable,
    work: impl Fn(Object, &Table) -> R + Copy,
) -> Result<R, Id> {
    loop {
        let id = variable.load(Acquire);
        if !is_followed(id) {
            return Err(id);
        }
        // SAFETY: I5. The work runs only while the variable holds the object with its entry held,
        // so the object is not freed.
        let done = unsafe {
            with_entries(
                Some(variable),
                [id],
                #[inline(always)]
                move |table, [id]| work(Object::from_id_unchecked(id), table),
            )
        };
        if let Some(result) = done {
            return Ok(result);
        }
    }
}

/// The entry of an object that is not yet freed.
#[inline(always)]
unsafe fn entry_of<'a>(id: Id) -> Option<&'a EntryLink> {
    // SAFETY: I1. The caller has seen that it is an object, and keeps it.
    unsafe { Object::from_id_unchecked(id) }.weak()
}

/// The bits that storing `id` stores: null for a dying object. A live one is marked as weakly held.
#[inline(always)]
unsafe fn storable(id: Id) -> Id {
    // SAFETY: I1. The caller keeps the object that it is storing from being freed.
    match unsafe { Object::from_id(id) } {
        Some(object) if !object.state().try_mark_weakly_held() => {
            slow_path(move || match object.literal_flags() {
                None => null_mut(),
                Some(flags) if flags & (IS_GLOBAL | IS_NOESCAPE) == IS_GLOBAL => id,
                Some(_) => id.map_addr(|address| address | ON_STACK),
            })
        }
        _ => id,
    }
}

#[inline(always)]
pub(crate) unsafe fn init(variable: &Variable, id: Id) -> Id {
    // SAFETY: I1 keeps the object, `storable` marks it, and the variable and the entry change
    // together while that is held (I5).
    unsafe {
        let id = storable(id);
        if is_followed(id) {
            with_entries(
                None,
                [id],
                #[inline(always)]
                move |table, [id]| {
                    table.add(entry_of(id), variable);
                    variable.store(id, Release);
                },
            );
        } else {
            variable.store(id, Release);
        }
        value_of(id)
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
                return value_of(new);
            }
        }
    }
}

/// Fails if the variable may no longer hold `old`, which was just read from it. `new` has come
/// from [`storable`].
#[inline(always)]
unsafe fn try_replace(variable: &Variable, old: Id, new: Id) -> bool {
    // No entry covers a variable without an object, so rival stores meet in the exchange.
    let exchange = move |new| variable.compare_exchange(old, new, AcqRel, Relaxed).is_ok();
    // SAFETY: I1 keeps the new object. The old one is used only once its entry is held, and each
    // variable and entry change together (I5).
    unsafe {
        let done = match (is_followed(old), is_followed(new)) {
            (false, false) => return exchange(new),
            (false, true) => with_entries(
                None,
                [new],
                #[inline(always)]
                move |table, [new]| exchange(new).then(|| table.add(entry_of(new), variable)),
            )
            .flatten(),
            (true, false) => with_entries(
                Some(variable),
                [old],
                #[inline(always)]
                move |table, [old]| {
                    variable.store(new, Release);
                    table.remove(entry_of(old), variable);
                },
            ),
            (true, true) => with_entries(
                Some(variable),
                [old, new],
                #[inline(always)]
                move |table, [old, new]| {
                    variable.store(new, Release);
                    table.remove(entry_of(old), variable);
                    table.add(entry_of(new), variable);
                },
            ),
        };
        done.is_some()
    }
}

#[inline(always)]
pub(crate) unsafe fn load_retained(variable: &Variable) -> Id {
    let id = variable.load(Acquire);
    // SAFETY: I10. An owner may read even a freed object's word. If the retain succeeds, the object
    // is this thread's, so no other has freed it or changed the variable.
    let retain_own = |owner| unsafe { StateWord::of(id) }.retain_as(owner);
    if !is_followed(id) {
        return value_of(id);
    } else if Owner::current().is_some_and(retain_own) {
        return id;
    }
    unusual();
    out_of_line(move || {
        let retain = |object: Object, _: &Table| {
            if object.state().try_retain() { object.id() } else { null_mut() }
        };
        // SAFETY: I1. The variable is null or registered.
        unsafe { with_target(variable, retain) }.unwrap_or_else(value_of)
    })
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
    // SAFETY: I1, and the variable and the entry change together while that is held (I5).
    let copied =
        unsafe { with_target(source, |object, table| copy_held(destination, object, table)) };
    copied.unwrap_or_else(|id| destination.store(id, Release));
}

#[inline]
pub(crate) unsafe fn relocate(destination: &Variable, source: &Variable) {
    // SAFETY: I1, and the variables and the entry change together while that is held (I5).
    unsafe {
        let move_held = |object: Object, table: &Table| {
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
unsafe fn copy_held(destination: &Variable, object: Object, table: &Table) {
    if object.is_dying() {
        return destination.store(null_mut(), Release);
    }
    // SAFETY: I5. The caller holds the entry. If the last release comes now, its zeroing waits.
    unsafe { table.add(object.weak(), destination) };
    destination.store(object.id(), Release);
}

/// An object's entry in its weak table, if it has one.
///
/// # Safety
///
/// The object is null, tagged or not yet freed.
pub unsafe fn weak_entry(object: Id) -> Option<WeakEntry> {
    // SAFETY: I1 keeps the object, it is marked, and the work only reads the held entry (I5).
    unsafe {
        let target = Object::from_id(object).filter(|it| it.state().load().is_weakly_held())?;
        with_entries(None, [object], |_, _| target.weak()?.describe())?
    }
}

#[cfg(all(test, not(arcspec_loom)))]
mod tests;
