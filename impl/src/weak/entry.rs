//! An object's weak entry: the variables that hold it.

use super::Variable;
use crate::heap::{free_cell, new_cell};
use crate::platform::AtomicPtr;
use rustc_hash::FxHashSet;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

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
pub(super) struct Table {
    pub(super) entries: usize,
}

impl Table {
    #[inline(always)]
    pub(super) unsafe fn add(&mut self, link: &EntryLink, variable: *const Variable) {
        // SAFETY: I5. The table is held.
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
    pub(super) unsafe fn remove(&mut self, link: &EntryLink, variable: *const Variable) {
        // SAFETY: I5. The table is held.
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
        // SAFETY: I5. The table is held.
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
    pub(super) unsafe fn drain(&mut self, link: &EntryLink, visit: impl FnMut(*const Variable)) {
        // SAFETY: I5. The table is held.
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

    pub(super) unsafe fn describe(&self, link: &EntryLink) -> Option<WeakEntry> {
        // SAFETY: I5. The table is held.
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
