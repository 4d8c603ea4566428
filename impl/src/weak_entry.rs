//! An object's entry in a weak table: the variables that hold the object.

use crate::heap::{free_cell, new_cell};
use crate::platform::{AtomicPtr, RaceCheck, out_of_line};
use rustc_hash::FxHashSet;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{null, null_mut};

/// The memory of a weak variable.
pub(crate) type Variable = AtomicPtr<c_void>;

type Referrer = *const Variable;

const INLINE: usize = 4;

/// Up to four referrers, packed at the front.
type Inline = [Referrer; INLINE];

/// The marks in a link's low bits. A variable is aligned, so a link to one has neither.
const INLINE_MARK: usize = 1;
const SPILLED_MARK: usize = 2;

enum Entry {
    None,
    /// Most objects never have a second referrer, so the first takes no memory.
    One(Referrer),
    Inline(*mut Inline),
    Spilled(*mut Spilled),
}

/// The word of an object that leads to its entry.
///
/// # Safety
///
/// The caller of each `unsafe` method holds the entry (I5).
pub(crate) struct EntryLink {
    link: Cell<*mut u8>,
    race_check: RaceCheck,
}

impl EntryLink {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self { link: Cell::new(null_mut()), race_check: RaceCheck::new() }
    }

    #[inline(always)]
    fn get(&self) -> Entry {
        self.race_check.write();
        let link = self.link.get();
        match link.addr() {
            0 => Entry::None,
            bits if bits & (INLINE_MARK | SPILLED_MARK) == 0 => Entry::One(link.cast()),
            bits if bits & INLINE_MARK != 0 => Entry::Inline(link.wrapping_sub(INLINE_MARK).cast()),
            _ => Entry::Spilled(link.wrapping_sub(SPILLED_MARK).cast()),
        }
    }

    #[inline(always)]
    fn set(&self, entry: Entry) {
        self.link.set(match entry {
            Entry::None => null_mut(),
            Entry::One(variable) => variable.cast_mut().cast(),
            Entry::Inline(inline) => inline.cast::<u8>().wrapping_add(INLINE_MARK),
            Entry::Spilled(spilled) => spilled.cast::<u8>().wrapping_add(SPILLED_MARK),
        });
    }

    /// Adds a referrer, and returns whether it is the first.
    #[inline(always)]
    pub(crate) unsafe fn add(&self, variable: Referrer) -> bool {
        match self.get() {
            Entry::None => {
                self.set(Entry::One(variable));
                return true;
            }
            Entry::One(first) => {
                self.set(Entry::Inline(new_cell([first, variable, null(), null()])));
            }
            // SAFETY: I5. The entry is held, so no other thread uses its cell.
            Entry::Inline(inline) => unsafe {
                match (*inline).iter_mut().find(|place| place.is_null()) {
                    Some(place) => *place = variable,
                    None => self.spill(inline, variable),
                }
            },
            // SAFETY: I5. The entry is held, so no other thread uses its box.
            Entry::Spilled(spilled) => unsafe { (*spilled).recent.push(variable) },
        }
        false
    }

    #[cold]
    unsafe fn spill(&self, inline: *mut Inline, fifth: Referrer) {
        let mut recent = Vec::with_capacity(SEARCHED);
        // SAFETY: I5. The entry is held, and the box takes the cell's place.
        unsafe {
            recent.extend(*inline);
            free_cell(inline);
        }
        recent.push(fifth);
        let spilled = Spilled { recent, hashed: FxHashSet::default() };
        self.set(Entry::Spilled(Box::into_raw(Box::new(spilled))));
    }

    /// Removes a referrer, and returns whether it was the last.
    #[inline(always)]
    pub(crate) unsafe fn remove(&self, variable: Referrer) -> bool {
        match self.get() {
            Entry::One(only) if only == variable => {}
            Entry::None | Entry::One(_) => unregistered(variable),
            // SAFETY: I5. The entry is held, and the link to a freed cell is cleared below.
            Entry::Inline(inline) => unsafe {
                *inline = match *inline {
                    [a, b, c, d] if a == variable => [b, c, d, null()],
                    [a, b, c, d] if b == variable => [a, c, d, null()],
                    [a, b, c, d] if c == variable => [a, b, d, null()],
                    [a, b, c, d] if d == variable => [a, b, c, null()],
                    _ => unregistered(variable),
                };
                if !(*inline)[0].is_null() {
                    return false;
                }
                free_cell(inline);
            },
            // SAFETY: I5. The entry is held, and the link to a freed box is cleared below.
            Entry::Spilled(spilled) => unsafe {
                (*spilled).remove(variable);
                if (*spilled).len() > 0 {
                    return false;
                }
                drop(Box::from_raw(spilled));
            },
        }
        self.set(Entry::None);
        true
    }

    /// Visits and removes every referrer, and returns whether there were any.
    #[inline(always)]
    pub(crate) unsafe fn drain(&self, mut visit: impl FnMut(Referrer)) -> bool {
        match self.get() {
            Entry::None => return false,
            Entry::One(only) => visit(only),
            // SAFETY: I5. The entry is held, and the link to the freed cell is cleared below.
            Entry::Inline(inline) => unsafe {
                (*inline).iter().copied().take_while(|v| !v.is_null()).for_each(visit);
                free_cell(inline);
            },
            Entry::Spilled(spilled) => out_of_line(move || {
                // SAFETY: I5. The entry is held, and the link to the freed box is cleared below.
                let spilled = unsafe { Box::from_raw(spilled) };
                spilled.recent.iter().chain(&spilled.hashed).copied().for_each(visit);
            }),
        }
        self.set(Entry::None);
        true
    }

    pub(crate) unsafe fn describe(&self) -> Option<WeakEntry> {
        // SAFETY: I5. The entry is held, so it cannot change or go.
        let (referrers, spilled) = unsafe {
            match self.get() {
                Entry::None => return None,
                Entry::One(_) => (1, false),
                Entry::Inline(inline) => ((*inline).iter().filter(|v| !v.is_null()).count(), false),
                Entry::Spilled(spilled) => ((*spilled).len(), true),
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
    /// Whether they have outgrown the four inline places.
    pub spilled: bool,
}

/// How many of the newest referrers a removal searches before it hashes them.
const SEARCHED: usize = 16;
/// A collection shrinks when it has this many places for each referrer.
const SPARSE: usize = 16;

/// Referrers are hashed only once a removal needs that. Many never are: they go newest first, or
/// all together when their object dies.
struct Spilled {
    recent: Vec<Referrer>,
    hashed: FxHashSet<Referrer>,
}

impl Spilled {
    fn len(&self) -> usize {
        self.recent.len() + self.hashed.len()
    }

    #[inline(never)]
    fn remove(&mut self, variable: Referrer) {
        let Self { recent, hashed } = self;
        match recent.iter().rev().take(SEARCHED).position(|&other| other == variable) {
            Some(age) => _ = recent.swap_remove(recent.len() - 1 - age),
            None => {
                hashed.extend(recent.drain(..));
                if !hashed.remove(&variable) {
                    unregistered(variable);
                }
            }
        }
        if recent.capacity() > SPARSE * (recent.len() + 1) {
            recent.shrink_to(SEARCHED.max(2 * recent.len()));
        }
        if hashed.capacity() > SPARSE * (hashed.len() + 1) {
            hashed.shrink_to(2 * hashed.len());
        }
    }
}

#[cold]
pub(crate) fn unregistered(variable: Referrer) -> ! {
    crate::platform::fatal(format_args!(
        "the weak variable at {variable:p} holds an object that no weak store put there"
    ))
}
