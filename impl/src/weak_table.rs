//! The weak tables, and each object's entry in one: the variables that hold the object.

use crate::bias::{self, Visit};
use crate::heap::{free_cell, new_cell};
use crate::id::{Id, stripe};
use crate::lock::{Guard, Lock};
use crate::platform::{AtomicPtr, STRIPES, out_of_line, shared_array};
use rustc_hash::FxHashSet;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The memory of a weak variable.
pub(crate) type Variable = AtomicPtr<c_void>;

#[repr(align(128))]
struct Stripe(Lock<Table>);

shared_array! {
    static TABLES: [Stripe; STRIPES] = Stripe(Lock::new(Table { entries: 0 }));
}

/// Sole use of a table: by its lock, or by a visit that is exclusive.
pub(crate) struct Held<'a> {
    pub(crate) table: &'a mut Table,
    _guard: Option<Guard<'static, Table>>,
}

/// Holds an object's table.
///
/// # Safety
///
/// The visit includes the object's stripe, and the thread does not hold that table already.
#[inline(always)]
pub(crate) unsafe fn hold(id: Id, visit: &Visit) -> Held<'_> {
    let lock = &TABLES[stripe(id)].0;
    let _guard = (!visit.exclusive).then(|| lock.lock());
    // SAFETY: I7 if there is a guard, and otherwise I9: no other thread is in the stripe. The
    // caller has no other reference to the table.
    let table = unsafe { lock.get_unchecked() };
    Held { table, _guard }
}

/// Works on an object's table. The work is compiled twice, so that a biased stripe pays nothing
/// for the lock.
///
/// # Safety
///
/// The thread is not visiting already, and `work` begins no visit.
#[inline(always)]
pub(crate) unsafe fn with_table<R>(id: Id, work: impl FnOnce(&mut Table) -> R) -> R {
    // SAFETY: I9. Each visit is to the object's stripe, and is the thread's only one.
    unsafe {
        match bias::exclusive_visit(id) {
            Some(visit) => work(hold(id, &visit).table),
            None => out_of_line(move || {
                let visit = bias::visit([stripe(id)]);
                work(hold(id, &visit).table)
            }),
        }
    }
}

/// Zeroes the variables in an object's entry, as the last step before the dying object is freed.
#[inline(always)]
pub(crate) unsafe fn zero_variables(id: Id, link: &EntryLink) {
    // SAFETY: I5. The link is this object's, so its table is the one held. A variable stays valid
    // while it is registered (I1).
    unsafe {
        with_table(
            id,
            #[inline(always)]
            move |table| table.drain(link, |variable| (*variable).store(null_mut(), Release)),
        );
    }
}

#[cfg(not(arcspec_loom))]
pub(crate) fn lock_all() -> impl Sized {
    TABLES.each_ref().map(|stripe| stripe.0.lock())
}

/// Takes the lock of a stripe's table, as a visit that is not exclusive does.
#[cfg(all(test, not(arcspec_loom)))]
pub(crate) fn lock(stripe: usize) -> Guard<'static, Table> {
    TABLES[stripe].0.lock()
}

/// The number of objects, across all tables, that some weak variable holds.
pub fn weak_entry_count() -> usize {
    let registry = bias::registry();
    let count = |stripe| {
        registry.revoke(stripe);
        TABLES[stripe].0.lock().entries
    };
    (0..STRIPES).map(count).sum()
}

const INLINE: usize = 4;

/// Up to four referrers, packed at the front.
type Inline = [*const Variable; INLINE];
type Spilled = FxHashSet<*const Variable>;

/// Marks the link to a [`Spilled`] entry.
const MARK: usize = 1;

enum Entry {
    None,
    Inline(*mut Inline),
    Spilled(*mut Spilled),
}

/// The word of an object that leads to its entry. It is null if there is none.
pub(crate) struct EntryLink(AtomicPtr<u8>);

impl EntryLink {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// Once this is false for a dying object, no other thread touches the object again.
    #[inline(always)]
    pub(crate) fn has_entry(&self) -> bool {
        !self.0.load(Acquire).is_null()
    }

    #[inline(always)]
    fn get(&self) -> Entry {
        let link = self.0.load(Relaxed);
        match link.addr() {
            0 => Entry::None,
            address if address & MARK == 0 => Entry::Inline(link.cast()),
            _ => Entry::Spilled(link.wrapping_sub(MARK).cast()),
        }
    }

    #[inline(always)]
    fn clear(&self) {
        self.0.store(null_mut(), Release);
    }
}

/// One side table. Entries are reached from their objects, so it has only to count them. Its
/// methods take the link of an object that belongs to it.
pub(crate) struct Table {
    entries: usize,
}

impl Table {
    #[inline(always)]
    pub(crate) unsafe fn add(&mut self, link: &EntryLink, variable: *const Variable) {
        // SAFETY: I5. `&mut self` shows that the table is held, so no other thread uses the entry.
        unsafe {
            match link.get() {
                Entry::None => {
                    let inline = new_cell::<Inline>([variable, null(), null(), null()]);
                    link.0.store(inline.cast(), Relaxed);
                    self.entries += 1;
                }
                Entry::Inline(inline) => match (*inline).iter_mut().find(|place| place.is_null()) {
                    Some(place) => *place = variable,
                    None => spill(link, inline, variable),
                },
                Entry::Spilled(set) => insert(&mut *set, variable),
            }
        }
    }

    /// The object may be freed, and its address reused, as soon as this has removed its last
    /// referrer. So the variable must have been overwritten already.
    #[inline(always)]
    pub(crate) unsafe fn remove(&mut self, link: &EntryLink, variable: *const Variable) {
        // SAFETY: I5. `&mut self` shows that the table is held, so no other thread uses the entry.
        unsafe {
            match link.get() {
                Entry::None => unregistered(variable),
                Entry::Inline(inline) => {
                    *inline = match *inline {
                        [a, b, _, _] if a == variable && b.is_null() => {
                            link.clear();
                            self.entries -= 1;
                            return free_cell(inline);
                        }
                        [a, b, c, d] if a == variable => [b, c, d, null()],
                        [a, b, c, d] if b == variable => [a, c, d, null()],
                        [a, b, c, d] if c == variable => [a, b, d, null()],
                        [a, b, c, d] if d == variable => [a, b, c, null()],
                        _ => unregistered(variable),
                    }
                }
                Entry::Spilled(set) => self.remove_spilled(link, set, variable),
            }
        }
    }

    #[inline(never)]
    unsafe fn remove_spilled(
        &mut self,
        link: &EntryLink,
        set: *mut Spilled,
        variable: *const Variable,
    ) {
        // SAFETY: I5. The set is the object's entry, and `&mut self` shows that its table is held.
        let referrers = unsafe { &mut *set };
        if !referrers.remove(&variable) {
            unregistered(variable);
        }
        if referrers.is_empty() {
            link.clear();
            self.entries -= 1;
            // SAFETY: I5. Nothing leads to the set any more.
            drop(unsafe { Box::from_raw(set) });
        } else if referrers.len() < referrers.capacity() / 16 {
            referrers.shrink_to(2 * referrers.len());
        }
    }

    /// Removes the entry, and visits each of its referrers.
    #[inline(always)]
    unsafe fn drain(&mut self, link: &EntryLink, visit: impl FnMut(*const Variable)) {
        // SAFETY: I5. The table is held, and the link is cleared before anything can follow it
        // again.
        unsafe {
            match link.get() {
                Entry::None => return,
                Entry::Inline(inline) => {
                    (*inline).iter().copied().take_while(|v| !v.is_null()).for_each(visit);
                    free_cell(inline);
                }
                Entry::Spilled(set) => Box::from_raw(set).into_iter().for_each(visit),
            }
        }
        link.clear();
        self.entries -= 1;
    }

    pub(crate) unsafe fn describe(&self, link: &EntryLink) -> Option<WeakEntry> {
        // SAFETY: I5. `&self` shows that the table is held, so the entry cannot change or go.
        let (referrers, spilled) = unsafe {
            match link.get() {
                Entry::None => return None,
                Entry::Inline(inline) => ((*inline).iter().filter(|v| !v.is_null()).count(), false),
                Entry::Spilled(set) => ((*set).len(), true),
            }
        };
        Some(WeakEntry { referrers, spilled })
    }
}

/// What a weak table holds for one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WeakEntry {
    /// The number of weak variables that hold the object.
    pub referrers: usize,
    /// Whether they have outgrown the four inline places, and are in a hash set.
    pub spilled: bool,
}

#[inline(never)]
fn insert(set: &mut Spilled, variable: *const Variable) {
    // Growing fourfold moves each referrer a third as often as doubling does.
    if set.len() == set.capacity() {
        set.reserve(3 * set.len());
    }
    set.insert(variable);
}

#[cold]
unsafe fn spill(link: &EntryLink, inline: *mut Inline, fifth: *const Variable) {
    let mut set = Spilled::with_capacity_and_hasher(3 * INLINE, Default::default());
    // SAFETY: I5. The table is held, and the set takes the cell's place.
    unsafe {
        set.extend(*inline);
        free_cell(inline);
    }
    set.insert(fifth);
    let set = Box::into_raw(Box::new(set));
    link.0.store(set.cast::<u8>().wrapping_add(MARK), Relaxed);
}

#[cold]
fn unregistered(variable: *const Variable) -> ! {
    crate::platform::fatal(format_args!(
        "the weak variable at {variable:p} holds an object that no weak store put there"
    ))
}
