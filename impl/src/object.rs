//! Objects and their counts.

use crate::heap::{free_cell, new_cell};
use crate::platform::{AtomicUsize, CELL_SIZE, Witness};
use crate::raw::{Callback, Id};
use crate::weak::{self, EntryLink};
use std::ffi::c_void;
use std::mem::{MaybeUninit, transmute};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// Its dealloc has begun.
const DYING: usize = 1;
/// Its context is a [`Tracer`].
const TRACED: usize = 2;
/// Its count means nothing, and it is never freed.
const IMMORTAL: usize = 4;
const FLAGS: usize = DYING | TRACED | IMMORTAL;
/// One reference. The count lies above the flags.
const ONE: usize = 8;
/// A count that reaches this bit makes its object immortal, long before it could wrap.
const SATURATED: usize = 1 << 63;

#[repr(C)]
pub(crate) struct Header {
    state: AtomicUsize,
    weak: EntryLink,
    on_dealloc: Option<Callback>,
    context: *mut c_void,
    witness: Witness,
}

const _: () = assert!(size_of::<Header>() <= CELL_SIZE);

/// The callbacks of a traced object, which do not fit in its header.
#[derive(Clone, Copy)]
struct Tracer {
    on_dealloc: Option<Callback>,
    on_release: Option<Callback>,
    context: *mut c_void,
}

/// An `id` that is neither null nor tagged. Its methods may be used only until it is freed.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub(crate) struct Object(NonNull<Header>);

/// Whether an `id` points to an object.
#[inline(always)]
pub(crate) fn is_object(id: Id) -> bool {
    !id.is_null() && id.addr() & 1 == 0
}

#[inline(always)]
fn is_dying(state: usize) -> bool {
    state & DYING != 0 || state < ONE
}

impl Object {
    #[inline(always)]
    fn with_flags(flags: usize, on_dealloc: Option<Callback>, context: *mut c_void) -> Self {
        let header = new_cell(Header {
            state: AtomicUsize::new(ONE | flags),
            weak: EntryLink::new(),
            on_dealloc,
            context,
            witness: Witness::new(),
        });
        // SAFETY: I6. A block is never null.
        Self(unsafe { NonNull::new_unchecked(header) })
    }

    #[inline(always)]
    pub(crate) fn new(on_dealloc: Option<Callback>, context: *mut c_void) -> Self {
        Self::with_flags(0, on_dealloc, context)
    }

    pub(crate) fn immortal(on_dealloc: Option<Callback>, context: *mut c_void) -> Self {
        Self::with_flags(IMMORTAL, on_dealloc, context)
    }

    pub(crate) fn traced(
        on_dealloc: Option<Callback>,
        on_release: Option<Callback>,
        context: *mut c_void,
    ) -> Self {
        extern "C" fn finish(object: Id, tracer: *mut c_void) {
            let cell = tracer.cast::<Tracer>();
            // SAFETY: I2. This runs once, and a dying object's releases skip its tracer.
            let tracer = unsafe {
                let tracer = cell.read();
                free_cell(cell);
                tracer
            };
            if let Some(on_dealloc) = tracer.on_dealloc {
                on_dealloc(object, tracer.context);
            }
        }
        let tracer = new_cell(Tracer {
            on_dealloc,
            on_release,
            context,
        });
        Self::with_flags(TRACED, Some(finish), tracer.cast())
    }

    /// The caller answers for the object's life, for as long as it uses the result.
    #[inline(always)]
    pub(crate) unsafe fn from_id(id: Id) -> Option<Self> {
        // SAFETY: I1.
        is_object(id).then(|| unsafe { Self::from_id_unchecked(id) })
    }

    /// Like [`Object::from_id`], for an `id` that is known to be an object.
    #[inline(always)]
    pub(crate) unsafe fn from_id_unchecked(id: Id) -> Self {
        // SAFETY: I1.
        Self(unsafe { NonNull::new_unchecked(id.cast()) })
    }

    #[inline(always)]
    pub(crate) fn id(self) -> Id {
        self.0.as_ptr().cast()
    }

    /// A field at a time: a reference to the whole header would cover a value kept in `context`.
    #[inline(always)]
    fn state(&self) -> &AtomicUsize {
        // SAFETY: I1, as vouched for in `from_id`.
        unsafe {
            (*self.0.as_ptr()).witness.read();
            &(*self.0.as_ptr()).state
        }
    }

    #[inline(always)]
    pub(crate) fn weak(&self) -> &EntryLink {
        // SAFETY: I1, as vouched for in `from_id`.
        unsafe {
            (*self.0.as_ptr()).witness.read();
            &(*self.0.as_ptr()).weak
        }
    }

    #[inline(always)]
    pub(crate) fn context(self) -> *mut *mut c_void {
        // SAFETY: I1, as vouched for in `from_id`.
        unsafe { &raw mut (*self.0.as_ptr()).context }
    }

    /// Whether its last reference has gone.
    #[inline(always)]
    pub(crate) fn is_dying(self) -> bool {
        is_dying(self.state().load(Relaxed))
    }

    /// Like [`Object::is_dying`], for a caller that holds a reference or is inside the dealloc.
    #[inline(always)]
    pub(crate) fn is_in_dealloc(self) -> bool {
        self.state().load(Relaxed) & DYING != 0
    }

    pub(crate) fn count(self) -> usize {
        match self.state().load(Relaxed) {
            state if state & DYING != 0 => 0,
            state if state & IMMORTAL != 0 => usize::MAX,
            state => state / ONE,
        }
    }

    /// Returns whether the object is live. The count of one that is not means nothing.
    #[inline(always)]
    pub(crate) fn retain(self) -> bool {
        let state = self.state().fetch_add(ONE, Relaxed);
        if state & SATURATED != 0 {
            self.saturate();
        }
        state & DYING == 0
    }

    #[cold]
    fn saturate(self) {
        let pin = |state| Some(state & FLAGS | IMMORTAL | SATURATED >> 1);
        let _ = self.state().fetch_update(Relaxed, Relaxed, pin);
    }

    /// Retains it unless its last reference has gone.
    #[inline(always)]
    pub(crate) fn try_retain(self) -> bool {
        let raise = |state| (!is_dying(state)).then(|| state + ONE);
        let before = self.state().fetch_update(Acquire, Relaxed, raise);
        if before.is_ok_and(|state| state & SATURATED != 0) {
            self.saturate();
        }
        before.is_ok()
    }

    /// Gives up one reference.
    #[inline(always)]
    pub(crate) unsafe fn release(self) {
        // SAFETY: I1.
        unsafe { self.release_many(1) }
    }

    /// Whether several releases may be made in one step, with nobody able to tell.
    #[inline(always)]
    pub(crate) fn merges_releases(self) -> bool {
        self.state().load(Relaxed) & TRACED == 0
    }

    /// Gives up `references`, which is 1 unless the object [merges](Object::merges_releases).
    #[inline(always)]
    pub(crate) unsafe fn release_many(self, references: usize) {
        let owned = references * ONE;
        let state = self.state().load(Acquire);
        // SAFETY: I2. With every reference in hand, and no weak variable ever to make another
        // from, nobody else can reach the count.
        unsafe {
            if state == owned && self.weak().never_used() {
                self.dealloc();
            } else if state & FLAGS != 0 {
                self.release_flagged(state);
            } else if self.state().fetch_sub(owned, AcqRel) == owned {
                self.dealloc();
            }
        }
    }

    #[cold]
    #[inline(never)]
    unsafe fn release_flagged(self, state: usize) {
        if state & (DYING | IMMORTAL) != 0 {
            return;
        }
        // SAFETY: I1 keeps the object and its tracer alive, and I2 allows the dealloc.
        unsafe {
            let tracer = self.context().read().cast::<Tracer>().read();
            if let Some(on_release) = tracer.on_release {
                on_release(self.id(), tracer.context);
            }
            if self.state().fetch_sub(ONE, AcqRel) == ONE | TRACED {
                self.dealloc();
            }
        }
    }

    #[inline(always)]
    unsafe fn dealloc(self) {
        self.state().store(DYING, Relaxed);
        let header = self.0.as_ptr();
        // SAFETY: I2. The caller took the count to zero.
        unsafe {
            if let Some(on_dealloc) = (*header).on_dealloc {
                // A value kept in the context may have padding, so it is passed as it is.
                let on_dealloc: extern "C" fn(Id, MaybeUninit<Id>) = transmute(on_dealloc);
                on_dealloc(self.id(), self.context().cast::<MaybeUninit<Id>>().read());
            }
            if self.weak().has_entry() {
                weak::zero_variables(self);
            }
            (*header).witness.free();
            free_cell(header);
        }
    }
}

#[cfg(all(test, not(arcspec_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_count_saturates_instead_of_wrapping() {
        for retain in [Object::retain, Object::try_retain] {
            let object = Object::new(None, std::ptr::null_mut());
            object.state().store(SATURATED - ONE, Relaxed);
            assert!(retain(object));
            assert_eq!(object.count(), SATURATED / ONE);
            assert!(retain(object));
            // SAFETY: I1.
            unsafe { object.release() };
            assert_eq!(object.count(), usize::MAX);
            assert_eq!(object.state().load(Relaxed) & SATURATED, 0);
        }
    }
}
