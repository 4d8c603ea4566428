//! Objects and their counts.

use crate::bias::{self, Visit};
use crate::heap::{cells, free_cell, new_cell};
use crate::id::{Callback, Id, is_object};
use crate::platform::{AtomicUsize, CELL_SIZE, RaceCheck, out_of_line, slow_path};
use crate::weak_table::{EntryLink, zero_variables};
use std::ffi::c_void;
use std::mem::{MaybeUninit, transmute};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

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
    race_check: RaceCheck,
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

#[inline(always)]
fn is_dying(state: usize) -> bool {
    state & DYING != 0 || state < ONE
}

impl Object {
    #[inline(always)]
    fn with_flags(flags: usize, on_dealloc: Option<Callback>, context: *mut c_void) -> Self {
        #[cfg(not(arcspec_loom))]
        crate::fork::register_handlers();
        let cell = cells().allocate();
        // SAFETY: I6. The cell has just been allocated, so nothing else uses it.
        unsafe { Self::in_cell(cell, flags, on_dealloc, context) }
    }

    #[inline(always)]
    unsafe fn in_cell(
        cell: *mut u8,
        flags: usize,
        on_dealloc: Option<Callback>,
        context: *mut c_void,
    ) -> Self {
        let header = Header {
            state: AtomicUsize::new(ONE | flags),
            weak: EntryLink::new(),
            on_dealloc,
            context,
            race_check: RaceCheck::new(),
        };
        // SAFETY: I6. The caller gives an unused cell, and a header fits one.
        unsafe {
            cell.cast::<Header>().write(header);
            Self::from_id_unchecked(cell.cast())
        }
    }

    #[inline(always)]
    pub(crate) fn new(on_dealloc: Option<Callback>, context: *mut c_void) -> Self {
        match cells().take() {
            // SAFETY: I6. The cell has just left the cache, so nothing else uses it.
            Some(cell) => unsafe { Self::in_cell(cell, 0, on_dealloc, context) },
            None => slow_path(move || Self::with_flags(0, on_dealloc, context)),
        }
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
        let tracer = new_cell(Tracer { on_dealloc, on_release, context });
        Self::with_flags(TRACED, Some(finish), tracer.cast())
    }

    /// The caller answers for the object's life, for as long as it uses the result.
    #[inline(always)]
    pub(crate) unsafe fn from_id(id: Id) -> Option<Self> {
        // SAFETY: I1. The test has ruled out null and a tag, and the caller keeps the object.
        is_object(id).then(|| unsafe { Self::from_id_unchecked(id) })
    }

    /// Like [`Object::from_id`], for an `id` that is known to be an object.
    #[inline(always)]
    pub(crate) unsafe fn from_id_unchecked(id: Id) -> Self {
        // SAFETY: I1. The caller has seen that it is an object, so it is not null.
        Self(unsafe { NonNull::new_unchecked(id.cast()) })
    }

    #[inline(always)]
    pub(crate) fn id(self) -> Id {
        self.0.as_ptr().cast()
    }

    /// A field at a time: a reference to the whole header would cover a value kept in `context`.
    #[inline(always)]
    fn state(&self) -> &AtomicUsize {
        // SAFETY: I1. Whoever made this `Object` keeps its header from being freed.
        unsafe {
            (*self.0.as_ptr()).race_check.read();
            &(*self.0.as_ptr()).state
        }
    }

    #[inline(always)]
    pub(crate) fn weak(&self) -> &EntryLink {
        // SAFETY: I1. Whoever made this `Object` keeps its header from being freed.
        unsafe {
            (*self.0.as_ptr()).race_check.read();
            &(*self.0.as_ptr()).weak
        }
    }

    #[inline(always)]
    pub(crate) fn context(self) -> *mut *mut c_void {
        // SAFETY: I1. The header has not been freed, and this only computes an address in it.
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

    /// Adds to the state, wrapping, and returns what it was.
    #[inline(always)]
    fn add(self, amount: usize, visit: &Visit) -> usize {
        if visit.exclusive {
            let state = self.state().load(Relaxed);
            self.state().store(state.wrapping_add(amount), Release);
            state
        } else {
            self.state().fetch_add(amount, AcqRel)
        }
    }

    #[inline(always)]
    pub(crate) fn retain(self) -> Self {
        self.retain_then(|object| object)
    }

    /// Retains it, and passes it on unless it is dying. Then its count means nothing.
    #[inline(always)]
    pub(crate) fn retain_then(self, pass_on: impl FnOnce(Self) -> Self) -> Self {
        bias::visiting(
            self.id(),
            #[inline(always)]
            move |visit| {
                let live = self.retain_during(&visit);
                drop(visit);
                if live { pass_on(self) } else { self }
            },
        )
    }

    /// Returns whether the object is live.
    #[inline(always)]
    fn retain_during(self, visit: &Visit) -> bool {
        let state = self.add(ONE, visit);
        self.saturate(state);
        state & DYING == 0
    }

    #[inline(always)]
    fn saturate(self, state: usize) {
        if state & SATURATED != 0 {
            self.state().store(state & FLAGS | IMMORTAL | SATURATED >> 1, Relaxed);
        }
    }

    /// Retains it unless its last reference has gone.
    #[inline(always)]
    pub(crate) fn try_retain(self, visit: &Visit) -> bool {
        if visit.exclusive {
            return !self.is_dying() && self.retain_during(visit);
        }
        let raise = |state| (!is_dying(state)).then(|| state + ONE);
        let before = self.state().fetch_update(Acquire, Relaxed, raise);
        before.map(|state| self.saturate(state)).is_ok()
    }

    /// Gives up one reference.
    #[inline(always)]
    pub(crate) unsafe fn release(self) {
        // SAFETY: I1 gives the reference. `dealloc` runs only if it was the last (I2).
        unsafe { self.release_or(1, |object| out_of_line(move || object.dealloc())) }
    }

    /// Whether several releases may be made in one step, with nobody able to tell.
    #[inline(always)]
    pub(crate) fn merges_releases(self) -> bool {
        self.state().load(Relaxed) & TRACED == 0
    }

    /// Gives up `references`, which is 1 unless the object [merges](Object::merges_releases).
    #[inline(always)]
    pub(crate) unsafe fn release_many(self, references: usize) {
        // SAFETY: I1 gives the references. `dealloc` runs only if they were the last (I2).
        unsafe {
            self.release_or(
                references,
                #[inline(always)]
                |object| object.dealloc(),
            )
        }
    }

    /// Gives what `dealloc` does if that was called. It must not unwind.
    #[inline(always)]
    pub(crate) unsafe fn release_or<R: Default>(
        self,
        references: usize,
        dealloc: impl FnOnce(Self) -> R,
    ) -> R {
        let owned = references * ONE;
        let state = self.state().load(Relaxed);
        // Even the only owner subtracts: a thread with no reference may be making a weak one.
        if state & FLAGS == 0 {
            return self.subtract(owned, dealloc);
        } else if state & (DYING | IMMORTAL) == 0 {
            // SAFETY: I1 gives the reference, and the only flag left is `TRACED`.
            slow_path(move || unsafe { self.release_traced() });
        }
        R::default()
    }

    #[inline(always)]
    fn subtract<R: Default>(self, owned: usize, dealloc: impl FnOnce(Self) -> R) -> R {
        bias::visiting(
            self.id(),
            #[inline(always)]
            move |visit| {
                let before = self.add(owned.wrapping_neg(), &visit);
                drop(visit);
                if before & !TRACED == owned {
                    return dealloc(self);
                }
                R::default()
            },
        )
    }

    unsafe fn release_traced(self) {
        // SAFETY: I1. The caller's reference keeps the object and its tracer until the subtraction,
        // and `dealloc` runs only if it was the last (I2).
        unsafe {
            let tracer = self.context().read().cast::<Tracer>().read();
            if let Some(on_release) = tracer.on_release {
                on_release(self.id(), tracer.context);
            }
            self.subtract(ONE, |object| object.dealloc());
        }
    }

    #[inline(always)]
    pub(crate) unsafe fn dealloc(self) {
        self.state().store(DYING, Relaxed);
        let header = self.0.as_ptr();
        // SAFETY: I2. The caller took the count to zero, so this runs once, and only weak variables
        // still lead to the header.
        unsafe {
            if let Some(on_dealloc) = (*header).on_dealloc {
                // A value kept in the context may have padding, so it is passed as it is.
                let on_dealloc: extern "C" fn(Id, MaybeUninit<Id>) = transmute(on_dealloc);
                on_dealloc(self.id(), self.context().cast::<MaybeUninit<Id>>().read());
            }
            if self.weak().has_entry() {
                out_of_line(move || zero_variables(self.id(), self.weak()));
            }
            (*header).race_check.free();
            free_cell(header);
        }
    }
}

#[cfg(all(test, not(arcspec_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_count_saturates_instead_of_wrapping() {
        let _turn = crate::tests::turn();
        for retain in [Object::retain_during, Object::try_retain] {
            let object = Object::new(None, std::ptr::null_mut());
            let retain = || bias::visiting(object.id(), |visit| retain(object, &visit));
            object.state().store(SATURATED - ONE, Relaxed);
            assert!(retain());
            assert_eq!(object.count(), SATURATED / ONE);
            assert!(retain());
            // SAFETY: I1. The test owns the object's first reference.
            unsafe { object.release() };
            assert_eq!(object.count(), usize::MAX);
            assert_eq!(object.state().load(Relaxed), IMMORTAL | SATURATED >> 1);
        }
        crate::thread::exit();
    }
}
