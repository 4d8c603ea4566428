//! One page of a thread's pools.

use crate::heap::pages;
use crate::platform::{PAGE_SIZE, fatal, thread_block};
use std::cell::Cell;
use std::ptr::NonNull;

/// The most pages that one thread can have. A token has 22 bits for the depth.
pub(super) const MAX_PAGES: usize = 1 << 22;
/// The number of entries and boundaries that a page holds.
pub const SLOTS_PER_PAGE: usize = (PAGE_SIZE - HEADER_SIZE) / size_of::<Slot>();
pub(super) const HEADER_SIZE: usize = size_of::<Header>();

const _: () = assert!(HEADER_SIZE == 56 && SLOTS_PER_PAGE == 505);

/// What a vacated slot is filled with.
pub(super) const SCRIBBLE: Slot = usize::from_ne_bytes([0xA3; 8]);
const MAGIC: usize = 0xA1A1_A1A1_4152_4321;

/// A boundary marker, or the address of an object.
pub(super) type Slot = usize;

#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    /// A sum over the page's address and every field that is followed.
    check: usize,
    /// The next free slot. While the page is hot, the thread's cursor stands in for it.
    next: *mut Slot,
    /// The block of the thread that has the page.
    owner: *mut usize,
    depth: usize,
    /// The last peak of slots in use that was logged.
    high_water: usize,
    parent: Option<Page>,
    /// Last, because a look at the slot below the first lands here, and must find neither a
    /// marker nor an object.
    child: Option<Page>,
}

/// A live page of the calling thread (I4).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Page(NonNull<Cell<Header>>);

/// The distance in bytes from the start of a page. It is zero for the cursor of a full page.
#[inline(always)]
pub(super) fn offset(slot: *mut Slot) -> usize {
    slot.addr() % PAGE_SIZE
}

impl Page {
    /// Allocates an empty page, and links it below `parent`.
    pub(super) fn new(parent: Option<Page>) -> Self {
        let depth = parent.map_or(0, |parent| parent.depth() + 1);
        if depth == MAX_PAGES {
            fatal(format_args!("a thread's pools cannot take more than {MAX_PAGES} pages"));
        }
        let owner = thread_block();
        // SAFETY: I6. A block is never null.
        let page = Self(unsafe { NonNull::new_unchecked(pages().allocate().cast()) });
        let next = page.first_slot();
        page.write(Header { check: 0, next, owner, depth, high_water: 0, parent, child: None });
        if let Some(parent) = parent {
            parent.write(Header { child: Some(page), ..parent.read() });
        }
        page
    }

    /// The page that a cursor is in.
    #[inline(always)]
    pub(super) unsafe fn of_cursor(cursor: *mut Slot) -> Option<Self> {
        let start =
            |cursor: NonNull<Slot>| cursor.as_ptr().map_addr(|at| (at - 1) & !(PAGE_SIZE - 1));
        NonNull::new(start(NonNull::new(cursor)?).cast()).map(Self)
    }

    /// Frees this page and all below it, which are empty. They must not be used again.
    pub(super) unsafe fn free(self) {
        if let Some(parent) = self.parent() {
            parent.write(Header { child: None, ..parent.read() });
        }
        let mut next = Some(self);
        while let Some(page) = next {
            next = page.child();
            // SAFETY: I4. Nothing leads to the page any more.
            unsafe { pages().free(page.0.as_ptr().cast()) };
        }
    }

    #[inline(always)]
    fn check_value(self, header: &Header) -> usize {
        let link = |page: Option<Page>| page.map_or(0, Page::address);
        let links = link(header.parent) ^ link(header.child).rotate_left(16);
        let place = header.next.addr().rotate_left(32) ^ header.depth.rotate_left(48);
        MAGIC ^ self.address().rotate_left(8) ^ header.owner.addr() ^ links ^ place
    }

    /// Every field is read through here, so a damaged one is never followed.
    #[inline(always)]
    fn read(self) -> Header {
        // SAFETY: I4. A `Page` is a live page of this thread, and `new` wrote its header.
        let header = unsafe { self.0.as_ref() }.get();
        if header.check != self.check_value(&header) {
            self.damaged();
        }
        header
    }

    #[cold]
    #[inline(never)]
    fn damaged(self) -> ! {
        fatal(format_args!("the header of the pool page at {:#x} is damaged", self.address()))
    }

    fn write(self, header: Header) {
        let check = self.check_value(&header);
        // SAFETY: I4. A `Page` is a live page of this thread, and no reference to its header is
        // kept.
        unsafe { self.0.write(Cell::new(Header { check, ..header })) };
    }

    #[inline(always)]
    pub(super) fn address(self) -> usize {
        self.0.addr().get()
    }

    #[inline(always)]
    pub(super) fn slot_at(self, offset: usize) -> *mut Slot {
        self.0.as_ptr().wrapping_byte_add(offset).cast()
    }

    pub(super) fn first_slot(self) -> *mut Slot {
        self.slot_at(HEADER_SIZE)
    }

    pub(super) fn parent(self) -> Option<Page> {
        self.read().parent
    }

    #[inline(always)]
    pub(super) fn child(self) -> Option<Page> {
        self.read().child
    }

    pub(super) fn depth(self) -> usize {
        self.read().depth
    }

    pub(super) fn next(self) -> *mut Slot {
        self.read().next
    }

    pub(super) fn set_next(self, next: *mut Slot) {
        self.write(Header { next, ..self.read() });
    }

    pub(super) fn high_water(self) -> usize {
        self.read().high_water
    }

    pub(super) fn set_high_water(self, high_water: usize) {
        self.write(Header { high_water, ..self.read() });
    }

    /// This page and those above it, newest first.
    pub(super) fn and_parents(self) -> impl Iterator<Item = Page> {
        std::iter::successors(Some(self), |page| page.parent())
    }
}

#[cfg(all(test, not(arcspec_loom)))]
mod tests {
    use super::*;
    use std::ptr::without_provenance_mut as at;

    #[test]
    fn the_check_value_changes_with_any_bit_of_the_address_or_of_a_followed_field() {
        let page = |address| NonNull::new(at(address)).map(Page);
        let check = |[address, next, owner, depth, parent, child]: [usize; 6]| {
            page(address).unwrap().check_value(&Header {
                check: 0,
                next: at(next),
                owner: at::<usize>(owner),
                depth,
                high_water: 0,
                parent: page(parent),
                child: page(child),
            })
        };
        for sound in [[3, 0, 0, 0, 0, 0], [usize::MAX; 6]] {
            for (field, bit) in (0..6 * 64).map(|index| (index / 64, index % 64)) {
                let mut damaged = sound;
                damaged[field] ^= 1 << bit;
                assert_ne!(check(damaged), check(sound), "field {field}, bit {bit}");
            }
        }
    }
}
