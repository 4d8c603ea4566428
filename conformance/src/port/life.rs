//! The way back from a runtime into the program that is running on it.
//!
//! A [`Life`] is only a number, and the program is found through the calling thread. So a faulty
//! runtime that calls back twice, late or on a thread of its own cannot corrupt the suite.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

/// An object's link to the suite. A port keeps it with the object, and reports through it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Life(pub(crate) usize);

impl Life {
    /// The life of the one immortal object, which every run shares.
    pub(crate) const IMMORTAL: Self = Self(0);

    /// The first of 2^24 lives that no recent run has used, so that an object left over from an
    /// earlier run is not taken for one of this run's.
    pub(crate) fn reserve() -> Self {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        Self((RUNS.fetch_add(1, Ordering::Relaxed) % 0xFFFF + 1) << 24)
    }

    pub(crate) fn nth(self, number: usize) -> Self {
        Self(self.0 + number)
    }

    /// The number of its object within its run.
    pub(crate) fn number(self) -> u32 {
        (self.0 % (1 << 24)) as u32
    }

    /// The inverse of [`Life::nth`].
    pub(crate) fn after(self, first: Self) -> usize {
        self.0.wrapping_sub(first.0)
    }

    /// Call this where `-dealloc` would run. It may call the port again.
    pub fn dealloc(self) {
        notify(|listener| listener.dealloc(self));
    }

    /// A traced object calls this just before each release takes effect.
    pub fn will_release(self) {
        notify(|listener| listener.will_release(self));
    }

    /// Call this if the runtime has overwritten the canaries around the object.
    pub fn damaged(self) {
        notify(|listener| listener.damaged(self));
    }

    /// A number that differs from object to object, such as a tagged pointer's payload needs.
    pub fn serial(self) -> usize {
        self.0
    }

    /// This life as the `context` of a C callback.
    pub fn into_context(self) -> *mut c_void {
        std::ptr::without_provenance_mut(self.0)
    }

    /// The inverse of [`Life::into_context`].
    pub fn from_context(context: *mut c_void) -> Self {
        Self(context.addr())
    }

    /// [`Life::dealloc`] as the callback of `arc_port_new`.
    pub extern "C" fn on_dealloc(_object: *mut c_void, context: *mut c_void) {
        Self::from_context(context).dealloc();
    }

    /// [`Life::will_release`] as the callback of `arc_port_new_traced`.
    pub extern "C" fn on_release(_object: *mut c_void, context: *mut c_void) {
        Self::from_context(context).will_release();
    }
}

/// Whatever is running a program on this thread.
pub(crate) trait Listener {
    fn dealloc(&self, life: Life);
    fn will_release(&self, life: Life);
    fn damaged(&self, life: Life);
}

thread_local! {
    /// Has no destructor, so it still works while an exiting thread drains its pools.
    static LISTENER: Cell<Option<NonNull<dyn Listener>>> = const { Cell::new(None) };
}

fn notify(event: impl FnOnce(&dyn Listener)) {
    if let Some(listener) = LISTENER.get() {
        // SAFETY: by the contract of `listen`, a listener is alive for as long as it is set.
        event(unsafe { listener.as_ref() });
    }
}

/// Stops listening when dropped.
pub(crate) struct Listening(Option<NonNull<dyn Listener>>);

impl Drop for Listening {
    fn drop(&mut self) {
        LISTENER.set(self.0);
    }
}

/// Sends this thread's callbacks to `listener`.
///
/// # Safety
///
/// The listener outlives the guard or, if the guard is forgotten, the thread.
pub(crate) unsafe fn listen(listener: &dyn Listener) -> Listening {
    // SAFETY: only the lifetime changes, and the caller vouches for that.
    let listener: &'static dyn Listener = unsafe { std::mem::transmute(listener) };
    Listening(LISTENER.replace(Some(listener.into())))
}
