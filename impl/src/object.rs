//! Objects and their counts.

use crate::association_table::{self, Associations};
use crate::block_abi::{Block, IS_GLOBAL};
use crate::block_memory;
use crate::heap::{free_cell, new_cell, objects};
use crate::id::{Callback, Id, is_object};
use crate::owner::{self, Owner};
use crate::platform::{CELL_SIZE, RaceCheck, out_of_line, slow_path, unusual};
use crate::state::{State, StateWord};
use crate::weak_entry::EntryLink;
use crate::weak_table::zero_variables;
use std::ffi::{c_int, c_void};
use std::mem::{MaybeUninit, transmute};
use std::ptr::NonNull;

#[repr(C)]
pub(crate) struct Header {
    state: StateWord,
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
///
/// It may be a block, which shares only the first word of a [`Header`] (I12).
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub(crate) struct Object(NonNull<Header>);

impl Object {
    /// A block for a new object. This is where a thread first needs a number.
    fn allocate() -> *mut u8 {
        #[cfg(not(arcspec_loom))]
        crate::fork::register_handlers();
        owner::start();
        objects().allocate()
    }

    #[inline(always)]
    unsafe fn in_block(
        block: *mut u8,
        state: State,
        on_dealloc: Option<Callback>,
        context: *mut c_void,
    ) -> Self {
        let header = block.cast::<Header>();
        // SAFETY: I6. The caller gives an unused block, and a header fits one. The fields are
        // written one by one because another thread may be reading the state (I10).
        unsafe {
            StateWord::of(block.cast()).begin(state);
            (&raw mut (*header).weak).write(EntryLink::new());
            (&raw mut (*header).on_dealloc).write(on_dealloc);
            (&raw mut (*header).context).write(context);
            (&raw mut (*header).race_check).write(RaceCheck::new());
            Self::from_id_unchecked(block.cast())
        }
    }

    #[inline(always)]
    pub(crate) fn new(on_dealloc: Option<Callback>, context: *mut c_void) -> Self {
        let state = State::new(false);
        // SAFETY: I6. Either way the block has just left the cache, so nothing else uses it.
        unsafe {
            match objects().take() {
                Some(block) => Self::in_block(block, state, on_dealloc, context),
                None => slow_path(move || {
                    Self::in_block(Self::allocate(), State::new(false), on_dealloc, context)
                }),
            }
        }
    }

    pub(crate) fn immortal(on_dealloc: Option<Callback>, context: *mut c_void) -> Self {
        // SAFETY: I6. The block has just been allocated, so nothing else uses it.
        unsafe { Self::in_block(Self::allocate(), State::IMMORTAL, on_dealloc, context) }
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
        // SAFETY: I6. The block has just been allocated, so nothing else uses it.
        unsafe { Self::in_block(Self::allocate(), State::new(true), Some(finish), tracer.cast()) }
    }

    /// The flags of a stack or global block.
    pub(crate) fn literal_flags(self) -> Option<c_int> {
        // loom's programs have no blocks, and this load would multiply their schedules.
        let is_literal = !cfg!(arcspec_loom) && self.state().load().is_literal();
        // SAFETY: I12. The state shows that it is a block, and its maker keeps it (I1).
        is_literal.then(|| unsafe { (*self.id().cast::<Block>()).flags })
    }

    /// Copies a stack block to the heap, and retains anything else.
    pub(crate) fn copy(self) -> Self {
        if self.literal_flags().is_none_or(|flags| flags & IS_GLOBAL != 0) {
            return self.retain();
        }
        let literal = self.id().cast::<Block>();
        #[cfg(not(arcspec_loom))]
        crate::fork::register_handlers();
        owner::start();
        // SAFETY: I12. The copy is this call's, and is a whole object before the helper sees it.
        unsafe {
            let block = block_memory::copy(literal);
            StateWord::of(block.cast()).begin(State::new_heap_block());
            if let Some(helpers) = Block::helpers(literal) {
                (helpers.copy)(block, literal);
            }
            Self::from_id_unchecked(block.cast())
        }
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
    pub(crate) fn state<'a>(self) -> &'a StateWord {
        // SAFETY: I1. Whoever made this `Object` keeps its header from being freed.
        unsafe {
            (*self.0.as_ptr()).race_check.read();
            &(*self.0.as_ptr()).state
        }
    }

    /// The link to its weak entry. A literal has none.
    #[inline(always)]
    pub(crate) fn weak<'a>(self) -> Option<&'a EntryLink> {
        // loom's programs have no blocks, and this load would multiply their schedules.
        if !cfg!(arcspec_loom) {
            let seen = self.state().load();
            if seen.is_literal() {
                return None;
            } else if seen.is_heap_block() {
                // SAFETY: I12. The state shows that it is a heap block, and its maker keeps it.
                return Some(unsafe { &*block_memory::entry_link(self.id().cast()) });
            }
        }
        Some(self.link_in_header())
    }

    /// For an object that is not a block.
    #[inline(always)]
    fn link_in_header<'a>(self) -> &'a EntryLink {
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
        self.state().load().is_dying()
    }

    /// Whether a pool may hold it. A dying object or a stack block could be gone before the pop.
    #[inline(always)]
    pub(crate) fn is_live(self) -> bool {
        self.state().load().is_live()
    }

    pub(crate) fn count(self) -> usize {
        self.state().load().count()
    }

    #[inline(always)]
    pub(crate) fn retain(self) -> Self {
        self.retain_then(|object| object)
    }

    /// Retains it and passes it on, if it [is live](Object::is_live).
    #[inline(always)]
    pub(crate) fn retain_then(self, pass_on: impl FnOnce(Self) -> Self) -> Self {
        let seen = self.state().load();
        if !seen.counts_retains() {
            return slow_path(move || if seen.is_live() { pass_on(self) } else { self });
        }
        self.state().retain_then(
            seen,
            #[inline(always)]
            move || pass_on(self),
        )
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
        !self.state().load().releases_slowly()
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
        let seen = self.state().load();
        if !seen.counts_releases() {
            return R::default();
        } else if seen.releases_slowly() {
            // SAFETY: I1 gives the reference, and the object is live, and traced or a heap block.
            slow_path(move || unsafe { self.release_slowly() });
            return R::default();
        }
        // Even the only reference is subtracted: a thread with none may be making a weak one.
        self.state().release_then(
            seen,
            references,
            #[inline(always)]
            move |last| if last { dealloc(self) } else { R::default() },
        )
    }

    unsafe fn release_slowly(self) {
        let seen = self.state().load();
        // SAFETY: I1 gives the reference. `dealloc_block` runs only if it was the last (I2).
        unsafe {
            if !seen.is_heap_block() {
                self.release_traced();
            } else if self.state().release_then(seen, 1, |last| last) {
                self.dealloc_block();
            }
        }
    }

    unsafe fn release_traced(self) {
        // SAFETY: I1. The caller's reference keeps the object and its tracer until the subtraction,
        // and `dealloc` runs only if it was the last (I2).
        unsafe {
            let tracer = self.context().read().cast::<Tracer>().read();
            if let Some(on_release) = tracer.on_release {
                on_release(self.id(), tracer.context);
            }
            if self.state().release_then(self.state().load(), 1, |last| last) {
                self.dealloc();
            }
        }
    }

    /// For an object that is not a block.
    #[inline(always)]
    pub(crate) unsafe fn dealloc(self) {
        let header = self.0.as_ptr();
        // SAFETY: I2. The caller took the count to zero, so this runs once, and only weak variables
        // still lead to the header.
        unsafe {
            if let Some(on_dealloc) = (*header).on_dealloc {
                // A value kept in the context may have padding, so it is passed as it is.
                let on_dealloc: extern "C" fn(Id, MaybeUninit<Id>) = transmute(on_dealloc);
                on_dealloc(self.id(), self.context().cast::<MaybeUninit<Id>>().read());
            }
            let seen = self.state().load();
            if seen.is_in_tables() {
                unusual();
                out_of_line(move || self.leave_tables(seen, self.link_in_header()));
            }
            (*header).race_check.free();
            objects().free(header.cast());
        }
    }

    /// Like [`Object::dealloc`], with the dispose helper for a callback.
    unsafe fn dealloc_block(self) {
        let block = self.id().cast::<Block>();
        // SAFETY: I2. The caller took the count to zero, so this runs once, and only weak variables
        // still lead to the block.
        unsafe {
            if let Some(helpers) = Block::helpers(block) {
                (helpers.dispose)(block);
            }
            let seen = self.state().load();
            self.leave_tables(seen, &*block_memory::entry_link(block));
            block_memory::free(block, seen.is_weakly_held());
        }
    }

    /// The part of a teardown between the dealloc callback and the free. `seen` is the state after
    /// the callback.
    #[inline(always)]
    unsafe fn leave_tables(self, seen: State, link: &EntryLink) {
        if seen.is_associated() {
            slow_path(move || {
                // A value's dealloc may give the object new associations.
                while let Some(associations) = association_table::take_all(self.id()) {
                    // SAFETY: I11. Only this call has taken them out.
                    unsafe { release_owned(associations) };
                }
            });
        }
        if seen.is_weakly_held() {
            // SAFETY: I2. The caller is tearing the object down, and frees it next.
            unsafe { zero_variables(self.id(), link) };
        }
    }
}

/// Releases the owned values of associations that have left their table, in order of key.
pub(crate) unsafe fn release_owned(associations: Associations) {
    for association in associations.into_values().filter(|association| association.is_owned) {
        // SAFETY: I11. The association's reference keeps the value until this release.
        unsafe {
            if let Some(value) = Object::from_id(association.value) {
                value.release();
            }
        }
    }
}

/// Whether the calling thread owns this object and is not paused, and so changes its count and its
/// weak variables without atomic instructions.
///
/// # Safety
///
/// The object is null, tagged or not yet freed.
pub unsafe fn is_biased(object: Id) -> bool {
    // SAFETY: I1. The caller keeps the object from being freed while its state is read.
    let state = unsafe { Object::from_id(object) }.map(|object| object.state().load());
    let number = state.filter(|state| !state.is_literal()).map(State::owner);
    Owner::current().zip(number).is_some_and(|(owner, number)| owner.is_running_as(number))
}
