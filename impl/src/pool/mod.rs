//! A thread's stack of autorelease pools: adding to it, and the return-value handshake.

mod inspect;
mod page;
mod pop;
mod run_loop;
mod token;

pub use inspect::{PageStatistics, PoolStatistics, describe_pools, pool_statistics, print_pools};
pub use page::SLOTS_PER_PAGE;
pub use token::BadPop;

use crate::id::Token;
use crate::object::Object;
use crate::options::{MissingPools, Options};
use crate::platform::{fatal, log, out_of_line, slow_path, thread_id};
use crate::thread::{Part, PerThread};
use page::{HEADER_SIZE, Page, Slot, offset};
use run_loop::RunLoops;
use std::cell::Cell;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use token::Marker;

/// In [`Pools::hand_off`]: the thread has started, and no debug option is on.
const FAST: usize = 1;

/// The place that a function returns an object to. Only a claim at the same site can take the
/// reference, since any other caller may be relying on the pool to keep the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct CallSite(usize);

impl CallSite {
    /// Any number but zero names a site. A claim at zero takes nothing.
    #[inline(always)]
    pub const fn new(number: usize) -> Self {
        Self(number)
    }

    /// The number that it was made with.
    #[inline(always)]
    pub const fn get(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub(crate) fn is(self, other: Self) -> bool {
        self == other && self.0 != 0
    }
}

#[repr(C)]
pub(crate) struct Pools {
    /// The next free slot of the hot page. Null, for no page, looks like a page that is full.
    cursor: Cell<*mut Slot>,
    /// The address of the pending return, if any, plus [`FAST`]. One comparison with `FAST` thus
    /// rules out everything that a fast path does not handle.
    hand_off: Cell<usize>,
    /// Where the pending return was returned to. It means nothing while there is none.
    site: Cell<CallSite>,
    /// The latest marker, with the hot page's depth and no slot.
    last_marker: Cell<Marker>,
    /// The position of the innermost pool that is being drained, or zero.
    draining: Cell<usize>,
    /// The outermost pool, while the thread has no page for it.
    placeholder: Cell<Marker>,
    /// The slots in use in the pages before the hot one, which is the one being filled.
    cold_slots: Cell<usize>,
    /// The last peak that was logged, while the thread has no page to keep it in.
    high_water: Cell<usize>,
    run_loops: RunLoops,
}

/// The object in a slot, or in a pending return.
#[inline(always)]
unsafe fn owned_object(address: usize) -> Object {
    // SAFETY: I4. The caller read the address from an entry, whose reference keeps the object.
    unsafe { Object::from_id_unchecked(with_exposed_provenance_mut(address)) }
}

#[inline(always)]
fn entry_for(object: Object) -> Slot {
    object.id().expose_provenance()
}

// SAFETY: I3. Zeros are no page, no pending return and closed fast paths, and only this type names
// the part.
unsafe impl PerThread for Pools {
    const PART: Part = Part::Pools;

    fn clean_up(&self) {
        self.drain_all();
        // Closing the fast paths makes a later use ask for another clean-up.
        self.hand_off.set(0);
        self.run_loops.clear();
    }
}

impl Pools {
    /// Opens the fast paths, at the thread's first use of pools and at the first after a clean-up.
    fn start(&self) {
        if !self.clean_up_at_exit() {
            return;
        }
        #[cfg(not(arcspec_loom))]
        crate::fork::register_handlers();
        if self.last_marker.get() == Marker::NONE {
            self.last_marker.set(Marker::for_new_thread());
        }
        self.hand_off.set(if Options::get().any() { 0 } else { FAST });
    }

    /// The cursor, if a slot can be filled with nothing else to do.
    #[inline(always)]
    fn free_slot(&self) -> Option<*mut Slot> {
        let cursor = self.cursor.get();
        (self.hand_off.get() == FAST && offset(cursor) != 0).then_some(cursor)
    }

    #[inline(always)]
    unsafe fn fill(&self, cursor: *mut Slot, contents: Slot) {
        // SAFETY: I4. The caller has seen that the hot page has room.
        unsafe { cursor.write(contents) };
        self.cursor.set(cursor.wrapping_add(1));
    }

    #[inline(always)]
    fn new_marker(&self, offset: usize) -> Marker {
        self.last_marker.set(self.last_marker.get().next_generation());
        self.last_marker.get().at_offset(offset)
    }

    #[inline(always)]
    unsafe fn fill_boundary(&self, cursor: *mut Slot) -> Token {
        let marker = self.new_marker(offset(cursor));
        // SAFETY: I4. The caller has seen that the hot page has room.
        unsafe { self.fill(cursor, marker.0) };
        marker.token()
    }

    #[inline(always)]
    pub(crate) fn push(&self) -> Token {
        match self.free_slot() {
            // SAFETY: I4. `free_slot` gives the cursor only if the hot page has room.
            Some(cursor) => unsafe { self.fill_boundary(cursor) },
            None => slow_path(move || self.push_slowly()),
        }
    }

    fn push_slowly(&self) -> Token {
        self.start();
        self.flush_return();
        if Options::get().page_per_pool {
            self.move_to_child();
        } else if self.hot().is_none() && self.placeholder.get() == Marker::NONE {
            self.placeholder.set(self.new_marker(HEADER_SIZE));
            return self.placeholder.get().token();
        }
        // SAFETY: I4. `make_room` gives the cursor, on a page with room.
        unsafe { self.fill_boundary(self.make_room()) }
    }

    /// Takes over a reference to an object that is not dying, and returns the object.
    #[inline(always)]
    pub(crate) unsafe fn autorelease(&self, object: Object) -> Object {
        match self.free_slot() {
            // SAFETY: I4. `free_slot` has seen room, and the caller's reference becomes the
            // entry's.
            Some(cursor) => unsafe { self.fill(cursor, entry_for(object)) },
            None => return slow_path(move || self.autorelease_slowly(object)),
        }
        object
    }

    fn autorelease_slowly(&self, object: Object) -> Object {
        self.start();
        self.flush_return();
        self.add(entry_for(object));
        object
    }

    /// Like [`Pools::autorelease`], but the reference waits for a claim at `site`.
    #[inline(always)]
    pub(crate) unsafe fn hold_return(&self, object: Object, site: CallSite) -> Object {
        if self.hand_off.get() != FAST {
            return slow_path(move || Self::current().hold_return_slowly(object, site));
        }
        self.hand_off.set(entry_for(object) + FAST);
        self.site.set(site);
        object
    }

    fn hold_return_slowly(&self, object: Object, site: CallSite) -> Object {
        self.start();
        self.flush_return();
        self.hand_off.set(self.hand_off.get() + entry_for(object));
        self.site.set(site);
        object
    }

    /// Takes the pending return if it is this object, returned to a site that `is_here` accepts.
    /// If not, the caller must flush it.
    #[inline(always)]
    pub(crate) fn take_return(
        &self,
        object: Object,
        is_here: impl FnOnce(CallSite) -> bool,
    ) -> bool {
        let hand_off = self.hand_off.get();
        let accepted = hand_off & !FAST == entry_for(object) && is_here(self.site.get());
        if accepted {
            self.hand_off.set(hand_off & FAST);
        }
        accepted
    }

    /// Turns a pending return into an ordinary entry.
    #[inline(always)]
    pub(crate) fn flush_return(&self) {
        let hand_off = self.hand_off.get();
        if hand_off > FAST {
            self.hand_off.set(hand_off & FAST);
            out_of_line(move || self.add(hand_off & !FAST));
        }
    }

    fn add(&self, entry: Slot) {
        if let Some(cursor) = self.free_slot() {
            // SAFETY: I4. `free_slot` has seen room, and the entry comes with its reference.
            return unsafe { self.fill(cursor, entry) };
        }
        let missing_pools = Options::get().missing_pools;
        // Under this option nothing is ever added outside a pool, so any slot in use implies one.
        if missing_pools != MissingPools::Silent
            && self.placeholder.get() == Marker::NONE
            && self.slots_in_use() == 0
        {
            let thread = thread_id();
            let what = format_args!(
                "object {entry:#x} autoreleased with no pool in place on thread {thread:#x}"
            );
            if missing_pools == MissingPools::Fatal {
                fatal(what);
            }
            return log(format_args!("{what}: leaking it"));
        }
        // SAFETY: I4. `make_room` has made room, and the entry comes with its reference.
        unsafe { self.fill(self.make_room(), entry) };
    }

    #[inline(always)]
    fn hot(&self) -> Option<Page> {
        // SAFETY: I4. The cursor is null, or just past the used part of a live page.
        unsafe { Page::of_cursor(self.cursor.get()) }
    }

    /// The next free slot of any of this thread's pages.
    #[inline(always)]
    fn end_of(&self, page: Page) -> *mut Slot {
        if self.hot() == Some(page) { self.cursor.get() } else { page.next() }
    }

    fn used_in(&self, page: Page) -> usize {
        (self.end_of(page).addr() - page.first_slot().addr()) / size_of::<Slot>()
    }

    fn slots_in_use(&self) -> usize {
        self.cold_slots.get() + self.hot().map_or(0, |hot| self.used_in(hot))
    }

    /// Returns the cursor, on a page that is not full.
    fn make_room(&self) -> *mut Slot {
        if offset(self.cursor.get()) == 0 {
            self.move_to_child();
        }
        self.cursor.get()
    }

    /// Makes an empty page hot: the hot page's child, or the thread's first.
    fn move_to_child(&self) {
        let parent = self.hot();
        if let Some(parent) = parent {
            parent.set_next(self.cursor.get());
            self.cold_slots.set(self.slots_in_use());
        }
        let page = parent.and_then(Page::child).unwrap_or_else(|| Page::new(parent));
        page.set_high_water(parent.map_or(self.high_water.get(), Page::high_water));
        self.move_to(page.first_slot(), page.depth());
        let placeholder = self.placeholder.replace(Marker::NONE);
        if placeholder != Marker::NONE {
            // SAFETY: I4. The page is empty.
            unsafe { self.fill(page.first_slot(), placeholder.0) };
        }
    }

    /// Leaves the hot page, which is empty, for its parent or for no page.
    fn move_to_parent(&self, hot: Page) {
        hot.set_next(hot.first_slot());
        let Some(parent) = hot.parent() else {
            self.high_water.set(hot.high_water());
            return self.move_to(null_mut(), 0);
        };
        parent.set_high_water(hot.high_water());
        self.move_to(parent.next(), parent.depth());
        self.cold_slots.set(self.cold_slots.get() - self.used_in(parent));
    }

    fn move_to(&self, cursor: *mut Slot, depth: usize) {
        self.cursor.set(cursor);
        self.last_marker.set(self.last_marker.get().with_depth(depth));
    }
}
