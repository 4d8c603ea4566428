//! The weak tables, which decide who may use an object's entry (I5).
//!
//! A running owner has a table of its own for its objects, and takes no lock. Every other use goes
//! through the table of the object's stripe, under its lock.

use crate::id::{Id, stripe};
use crate::lock::Lock;
use crate::owner::{self, Owner};
use crate::platform::{OWNERS, STRIPES, out_of_line_with, shared_array};
use crate::state::{State, StateWord};
use crate::weak_entry::{EntryLink, Variable, unregistered};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A variable's object is unmarked only if it was put there without a weak store, or if its owner
/// has freed it and stored another of the same address between two of our loads. That does not
/// happen this many times in a row.
const LOOKS_AT_UNMARKED: usize = 1 << 16;

#[repr(align(64))]
struct Stripe {
    lock: Lock<()>,
    table: Table,
}

#[repr(align(128))]
struct OwnTable(Table);

shared_array! {
    static STRIPED: [Stripe; STRIPES] = Stripe { lock: Lock::new(()), table: Table::new() };
}
shared_array! {
    static OWN: [OwnTable; OWNERS] = OwnTable(Table::new());
}

/// Entries are reached from their objects, so a table has only to count them.
///
/// # Safety
///
/// Each `unsafe` method takes the link of an object that [`with_entries`] holds. A global block
/// has none: it never dies, so its variables need no record.
pub(crate) struct Table {
    /// An entry may be made in one table and removed in another, so only the sum means anything.
    entries: AtomicIsize,
}

impl Table {
    const fn new() -> Self {
        Self { entries: AtomicIsize::new(0) }
    }

    /// One thread at a time uses a table, so this needs no atomic addition.
    #[inline(always)]
    fn count(&self, change: isize) {
        self.entries.store(self.entries.load(Relaxed).wrapping_add(change), Relaxed);
    }

    #[inline(always)]
    pub(crate) unsafe fn add(&self, link: Option<&EntryLink>, variable: &Variable) {
        // SAFETY: I5. The caller holds the entry.
        if link.is_some_and(|link| unsafe { link.add(variable) }) {
            self.count(1);
        }
    }

    #[inline(always)]
    pub(crate) unsafe fn remove(&self, link: Option<&EntryLink>, variable: &Variable) {
        // SAFETY: I5. The caller holds the entry.
        if link.is_some_and(|link| unsafe { link.remove(variable) }) {
            self.count(-1);
        }
    }
}

/// Holds the entries of one or two objects during `work`. That gets them back, since a closure
/// which held them too would not fit in registers.
///
/// `source` is the variable that the first object was read from, if it was. Nothing is done, and
/// `None` is returned, if the variable may have changed since.
///
/// # Safety
///
/// Each object was read from `source` in this call, or is a literal or marked as weakly held, and
/// is not freed meanwhile. The thread holds no entry already, and `work` holds no other.
#[inline(always)]
pub(crate) unsafe fn with_entries<const N: usize, R>(
    source: Option<&Variable>,
    ids: [Id; N],
    work: impl FnOnce(&Table, [Id; N]) -> R,
) -> Option<R> {
    if let Some(owner) = Owner::current() {
        // SAFETY: I10. This thread is an owner, so even a freed object's word may be read.
        let states = ids.map(|id| unsafe { StateWord::of(id) }.load());
        let numbers = states.map(State::owner);
        // Another thread takes an object from its owner before it changes a variable that holds
        // it, and never gives an object this thread's number. So `source` needs no second look.
        if numbers[0] == numbers[N - 1]
            && !states.into_iter().any(State::is_literal)
            && let Some(_hold) = owner.hold_as(numbers[0], ids)
        {
            return Some(work(&OWN[numbers[0] % OWNERS].0, ids));
        }
    }
    // SAFETY: I5. The caller's promises are passed on.
    out_of_line_with(source, ids, move |source, ids| unsafe { with_locks(source, ids, work) })
}

#[inline(always)]
unsafe fn with_locks<const N: usize, R>(
    source: Option<&Variable>,
    ids: [Id; N],
    work: impl FnOnce(&Table, [Id; N]) -> R,
) -> Option<R> {
    owner::count_atomic_call();
    let (first, last) = (stripe(ids[0]), stripe(ids[N - 1]));
    // Tables are held in order of stripe, so stores that cross cannot deadlock.
    let lower = &STRIPED[first.min(last)];
    let _lower = lower.lock.lock();
    let _higher = (first != last).then(|| STRIPED[first.max(last)].lock.lock());

    let unchanged = || source.is_none_or(|variable| variable.load(Acquire) == ids[0]);
    // SAFETY: I10. An object that is in a variable under this lock can be freed only by an owner.
    let take = |id| unsafe { StateWord::of(id) }.take_entry_from_owner();
    for _ in 0..LOOKS_AT_UNMARKED {
        if !unchanged() {
            return None;
        } else if ids.into_iter().all(take) {
            return unchanged().then(|| work(&lower.table, ids));
        }
    }
    unregistered(source.map_or(null(), std::ptr::from_ref))
}

/// Zeroes the variables of a dying object that was weakly held, as the last step before its free.
#[inline(always)]
pub(crate) unsafe fn zero_variables(id: Id, link: &EntryLink) {
    // SAFETY: I5. The link is this object's, so its entry is the one held, and with no source the
    // work always runs. A variable stays valid while it is registered (I1).
    unsafe {
        with_entries(
            None,
            [id],
            #[inline(always)]
            move |table, [id]| {
                if link.drain(|variable| (*variable).store(null_mut(), Release)) {
                    table.count(-1);
                }
                StateWord::of(id).end();
            },
        );
    }
}

#[cfg(not(arcspec_loom))]
pub(crate) fn lock_all() -> impl Sized {
    Vec::from_iter((0..STRIPES).map(lock))
}

#[cfg(not(arcspec_loom))]
pub(crate) fn lock(stripe: usize) -> impl Sized {
    STRIPED[stripe].lock.lock()
}

/// The number of objects, across all tables, that some weak variable holds. It is exact while no
/// other thread is changing weak variables.
pub fn weak_entry_count() -> usize {
    let tables = STRIPED.iter().map(|stripe| &stripe.table).chain(OWN.iter().map(|own| &own.0));
    let sum = tables.map(|table| table.entries.load(Relaxed)).fold(0, isize::wrapping_add);
    sum.try_into().unwrap_or(0)
}
