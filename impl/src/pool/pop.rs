//! Checking a token, draining its pool, and giving pages back.

use super::page::{HEADER_SIZE, Page, SCRIBBLE, SLOTS_PER_PAGE, Slot, offset};
use super::token::{BadPop, Marker};
use super::{FAST, Pools, owned_object};
use crate::id::Token;
use crate::options::Options;
use crate::platform::{log, thread_id};
use std::ptr::null_mut;

/// A pop that leaves the cursor at this offset or beyond keeps one empty child.
const KEEP_CHILD_FROM: usize = HEADER_SIZE + SLOTS_PER_PAGE / 2 * size_of::<Slot>();
/// How far a peak must pass the last one to be logged.
const HIGH_WATER_STEP: usize = 256;

impl Pools {
    /// Pops the pool if that takes nothing but moving the cursor.
    #[inline(always)]
    pub(crate) fn pop_if_empty(&self, token: Token) -> bool {
        let cursor = self.cursor.get();
        let top = cursor.wrapping_sub(1);
        let marker = Marker::from_token(token);
        let empty = self.hand_off.get() == FAST
            && !cursor.is_null()
            // SAFETY: I4. Below the cursor is a used slot, or the end of the header.
            && unsafe { top.read() } == marker.0
            && marker.is_open_boundary()
            && offset(cursor) != KEEP_CHILD_FROM;
        if empty {
            // SAFETY: I4. The top slot is in use, and is a boundary, which owns nothing.
            unsafe { self.vacate::<{ cfg!(debug_assertions) }>(top) };
        }
        empty
    }

    #[inline(always)]
    pub(crate) unsafe fn pop(&self, token: Token) -> Result<(), BadPop> {
        let marker = Marker::from_token(token);
        // SAFETY: I4. `hot_boundary` gives only the boundary of an open pool, and `pop_slowly`
        // checks the marker itself.
        unsafe {
            match self.hot_boundary(marker) {
                Some(boundary) => self.drain_pool::<{ cfg!(debug_assertions) }>(marker, boundary),
                None => return self.pop_slowly(marker),
            }
        }
        Ok(())
    }

    /// The boundary of an open pool that begins in the hot page, if there is nothing else to do.
    #[inline(always)]
    fn hot_boundary(&self, marker: Marker) -> Option<*mut Slot> {
        let boundary = self.hot()?.slot_at(marker.offset());
        let found = self.hand_off.get() == FAST
            && marker.is_token()
            && boundary < self.cursor.get()
            // SAFETY: I4. The slot lies past the hot page's header and below the cursor, so it is
            // in use.
            && unsafe { boundary.read() } == marker.0
            && marker.position() > self.draining.get();
        found.then_some(boundary)
    }

    #[cold]
    #[inline(never)]
    unsafe fn pop_slowly(&self, marker: Marker) -> Result<(), BadPop> {
        if marker != Marker::NONE && marker == self.placeholder.get() {
            self.flush_return();
            if self.placeholder.replace(Marker::NONE) == marker {
                return Ok(());
            }
        }
        let boundary = self.find_boundary(marker)?;
        self.flush_return();
        let options = Options::get();
        if options.print_high_water {
            self.log_high_water();
        }
        // SAFETY: I4. The boundary has been found, and a page that it began is left empty.
        unsafe {
            if cfg!(debug_assertions) || options.any() {
                self.drain_pool::<true>(marker, boundary);
            } else {
                self.drain_pool::<false>(marker, boundary);
            }
            if options.page_per_pool {
                self.free_hot_page();
            }
        }
        Ok(())
    }

    /// Reads only this thread's live pages, and no more of them than the pop will drain.
    fn find_boundary(&self, marker: Marker) -> Result<*mut Slot, BadPop> {
        if marker == Marker::NONE {
            return Err(BadPop::Null);
        } else if !marker.is_token() {
            return Err(BadPop::NotAToken);
        } else if self.last_marker.get() == Marker::NONE
            || !marker.same_thread(self.last_marker.get())
        {
            return Err(BadPop::OtherThread);
        }
        let Some(hot) = self.hot() else {
            return Err(match marker.depth() {
                0 if self.placeholder.get().position() == marker.position() => BadPop::SlotReused,
                0 => BadPop::AlreadyPopped,
                _ => BadPop::PageGone,
            });
        };
        let newest = hot.child().unwrap_or(hot);
        let steps = newest.depth().checked_sub(marker.depth());
        let page =
            steps.and_then(|steps| newest.and_parents().nth(steps)).ok_or(BadPop::PageGone)?;
        let boundary = page.slot_at(marker.offset());
        if boundary >= self.end_of(page) {
            return Err(BadPop::AlreadyPopped);
        }
        // SAFETY: I4. The slot lies past a live page's header and below its end, so it is in use.
        if Marker(unsafe { boundary.read() }).draining() != marker.draining() {
            Err(BadPop::SlotReused)
        } else if marker.position() <= self.draining.get() {
            Err(BadPop::Draining)
        } else {
            Ok(boundary)
        }
    }

    #[inline(always)]
    unsafe fn drain_pool<const SCRIBBLES: bool>(&self, marker: Marker, boundary: *mut Slot) {
        let outer = self.draining.replace(marker.position());
        // SAFETY: I4. No dealloc can pop this pool or one around it, so its page stays.
        unsafe {
            // The changed marker keeps a dealloc's pop of this pool off the fast path.
            boundary.write(marker.draining().0);
            self.drain::<SCRIBBLES>(boundary);
            // Only an empty page is freed, and this one has just held the boundary.
            let page = Page::of_cursor(boundary).unwrap_unchecked();
            if let Some(child) = page.child()
                && marker.offset() < KEEP_CHILD_FROM
            {
                child.free();
            }
        }
        self.draining.set(outer);
    }

    /// Releases newest first, down to and including `boundary`, or until no page is left. A
    /// dealloc may do anything to the pools, so each round starts again from the cursor.
    #[inline(always)]
    unsafe fn drain<const SCRIBBLES: bool>(&self, boundary: *mut Slot) {
        loop {
            let cursor = self.cursor.get();
            if boundary.is_null() && cursor.is_null() {
                return;
            } else if offset(cursor) == HEADER_SIZE {
                self.leave_empty_page();
                continue;
            }
            let mut slot = cursor.wrapping_sub(1);
            // SAFETY: I4. The page is not empty, and below its first slot lies no object.
            unsafe {
                let entry = slot.read();
                self.vacate::<SCRIBBLES>(slot);
                if Marker(entry).is_boundary() {
                    if slot == boundary {
                        return;
                    }
                    continue;
                }
                let object = owned_object(entry);
                if slot.sub(1).read() == entry && object.merges_releases() {
                    while slot.sub(1).read() == entry {
                        slot = slot.sub(1);
                        self.vacate::<SCRIBBLES>(slot);
                    }
                    object.release_many(cursor.offset_from_unsigned(slot));
                } else {
                    object.release_many(1);
                }
            }
            self.flush_return();
        }
    }

    #[inline(always)]
    unsafe fn vacate<const SCRIBBLES: bool>(&self, top: *mut Slot) {
        self.cursor.set(top);
        if SCRIBBLES {
            // SAFETY: I4. The caller passes the top used slot of the hot page.
            unsafe { top.write(SCRIBBLE) };
        }
    }

    /// Keeps the page as its parent's one empty child, if the parent may keep one.
    #[cold]
    #[inline(never)]
    fn leave_empty_page(&self) {
        let Some(hot) = self.hot() else { return };
        // SAFETY: I4. The hot page is empty, and so is any below it.
        unsafe {
            if hot.parent().is_none() || Options::get().page_per_pool {
                return self.free_hot_page();
            } else if let Some(child) = hot.child() {
                child.free();
            }
        }
        self.move_to_parent(hot);
    }

    unsafe fn free_hot_page(&self) {
        if let Some(hot) = self.hot() {
            self.move_to_parent(hot);
            // SAFETY: I4. The caller has seen that it is empty, and the cursor has left it.
            unsafe { hot.free() };
        }
    }

    fn log_high_water(&self) {
        let slots = self.slots_in_use();
        if let Some(hot) = self.hot()
            && slots > hot.high_water() + HIGH_WATER_STEP
        {
            hot.set_high_water(slots);
            let thread = thread_id();
            log(format_args!(
                "new pool high-water mark of {slots} slots in use on thread {thread:#x}"
            ));
        }
    }

    /// Releases all that is left, and frees every page.
    pub(super) fn drain_all(&self) {
        self.flush_return();
        // SAFETY: I4. With no boundary, the drain reads only used slots until no page is left.
        unsafe { self.drain::<true>(null_mut()) };
        self.placeholder.set(Marker::NONE);
        self.draining.set(0);
    }
}

#[cfg(all(test, not(arcspec_loom)))]
mod tests;
