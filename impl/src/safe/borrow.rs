//! Values that are borrowed from a pool.

use super::unwind::PanicMark;
use super::{Pool, Strong};
use crate::raw::{self, CallSite, Id};
use crate::value::value;
use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;

/// A value that a pool keeps alive. It is free to copy, and cannot outlive the pool's closure.
pub struct Autoreleased<'pool, T> {
    object: NonNull<c_void>,
    borrow: PhantomData<&'pool Strong<T>>,
}

// SAFETY: S2. It can do what a `&'pool Strong<T>` can, and no more.
unsafe impl<T: Send + Sync> Send for Autoreleased<'_, T> {}
// SAFETY: S2. A shared one can only be copied or read, which `Send` allows already.
unsafe impl<T: Send + Sync> Sync for Autoreleased<'_, T> {}

impl<'pool, T> Autoreleased<'pool, T> {
    /// The object holds a `T`, and lives for `'pool`.
    #[inline(always)]
    pub(super) unsafe fn new(id: Id) -> Self {
        Self {
            // SAFETY: S2. The caller passes an object, which is not null.
            object: unsafe { NonNull::new_unchecked(id) },
            borrow: PhantomData,
        }
    }

    /// The value, for as long as the pool lasts.
    #[inline]
    pub fn into_ref(self) -> &'pool T {
        // SAFETY: S2. The object holds a `T`, and the pool's reference keeps it for all of `'pool`.
        unsafe { &*value(self.object.as_ptr()) }
    }

    /// The pool's reference: clone it to keep the object beyond the pool, or downgrade it.
    #[inline]
    pub fn as_strong(&self) -> &Strong<T> {
        // SAFETY: S2 stands in for S1, and a `Strong` is a transparent pointer.
        unsafe { NonNull::from(&self.object).cast().as_ref() }
    }
}

impl<T> Clone for Autoreleased<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Autoreleased<'_, T> {}

impl<T> Deref for Autoreleased<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.into_ref()
    }
}

impl<T: fmt::Debug> fmt::Debug for Autoreleased<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        T::fmt(self, out)
    }
}

impl<T: fmt::Display> fmt::Display for Autoreleased<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        T::fmt(self, out)
    }
}

/// A value on its way back from a function. Left unclaimed, it is as if autoreleased.
///
/// ```
/// use arcspec_runtime::{Pool, Returned, Strong, autoreleasepool};
///
/// fn greeting(pool: &Pool) -> Returned<'_, String> {
///     pool.returning(Strong::new("hello".into()))
/// }
///
/// autoreleasepool(|pool| {
///     let owned = greeting(pool).claim();
///     assert_eq!(Strong::count(&owned), 1); // The pool never had it.
/// });
/// ```
#[derive(Debug)]
pub struct Returned<'pool, T> {
    object: Autoreleased<'pool, T>,
    site: CallSite,
    /// The hand-off is within one thread.
    thread: PhantomData<&'pool Pool>,
}

impl<'pool, T> Returned<'pool, T> {
    /// Its reference has just been returned to `site` or set aside, and backs nothing else.
    #[inline(always)]
    pub(super) unsafe fn new(object: Autoreleased<'pool, T>, site: CallSite) -> Self {
        Self { object, site, thread: PhantomData }
    }

    /// `objc_retainAutoreleasedReturnValue`: takes the reference if it has not yet entered the
    /// pool, and otherwise makes a new one.
    #[inline]
    pub fn claim(self) -> Strong<T> {
        // SAFETY: S2 keeps the object alive. The claim gives a reference: a new one, or the one
        // that backed only `self`.
        unsafe { Strong::from_id(raw::claim_at(Strong::as_id(self.object.as_strong()), self.site)) }
    }

    /// `objc_unsafeClaimAutoreleasedReturnValue`: releases the reference now, if it has not yet
    /// entered the pool.
    #[inline]
    pub fn discard(self) {
        let mark = PanicMark::new();
        // SAFETY: S2. A reference that this releases backed only `self`, which is consumed.
        unsafe { raw::unsafe_claim_at(Strong::as_id(self.object.as_strong()), self.site) };
        mark.resume();
    }

    /// Leaves the reference to the pool, and borrows the value.
    #[inline]
    pub fn unclaimed(self) -> Autoreleased<'pool, T> {
        self.object
    }
}

/// An `__autoreleasing` out-parameter, such as an `NSError **`.
///
/// What is written lives until the caller's pool ends. In Objective-C a write from inside the
/// callee's own pool dangles; here it does not.
///
/// ```
/// use arcspec_runtime::{Out, Strong, autoreleasepool};
///
/// fn parse(text: &str, error: &mut Out<String>) -> Option<u32> {
///     text.parse().map_err(|cause| error.set(Strong::new(format!("{text}: {cause}")))).ok()
/// }
///
/// autoreleasepool(|pool| {
///     let mut error = Out::new(pool);
///     assert_eq!(parse("six", &mut error), None);
///     assert!(error.get().unwrap().starts_with("six: "));
/// });
/// ```
#[derive(Debug)]
pub struct Out<'pool, T> {
    pool: &'pool Pool,
    written: Option<Autoreleased<'pool, T>>,
}

impl<'pool, T: 'static> Out<'pool, T> {
    /// An empty parameter whose values go to this pool.
    pub fn new(pool: &'pool Pool) -> Self {
        Self { pool, written: None }
    }

    /// Autoreleases the object and writes it. An earlier one stays in the pool.
    pub fn set(&mut self, object: Strong<T>) {
        self.written = Some(self.pool.autorelease(object));
    }

    /// What was written last.
    pub fn get(&self) -> Option<Autoreleased<'pool, T>> {
        self.written
    }
}
