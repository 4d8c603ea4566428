//! Strong and unretained references.

use super::Weak;
use super::unwind::{self, PanicMark};
use crate::id::is_object;
use crate::object::Object;
use crate::raw::{self, Id};
use crate::value::{drop_value, new_with_value, value};
use std::ffi::c_void;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Deref;
use std::ptr::NonNull;

/// A counted reference to a value, like a `__strong` variable or an [`Arc`](std::sync::Arc).
///
/// Cloning retains and dropping releases. The last release drops the value, on whichever thread
/// makes it. As with `Arc`, the operations are associated functions, so that none hides a method
/// of `T`.
///
/// ```
/// use arcspec_runtime::Strong;
///
/// let name = Strong::new(String::from("Ada"));
/// let same = name.clone();
/// assert_eq!((same.len(), Strong::count(&name)), (3, 2));
/// ```
#[repr(transparent)]
pub struct Strong<T> {
    object: NonNull<c_void>,
    value: PhantomData<T>,
}

// SAFETY: I2. Counts are atomic, and any holder may read the value or be the one to drop it.
unsafe impl<T: Send + Sync> Send for Strong<T> {}
// SAFETY: I2 again. A shared `Strong` gives a `&T` or a clone, which needs the same of `T`.
unsafe impl<T: Send + Sync> Sync for Strong<T> {}

extern "C" fn dealloc<T>(object: Id, _: MaybeUninit<Id>) {
    // SAFETY: S1. `Strong::new` pairs this callback with a `T`, and a dealloc runs once (I2).
    unwind::catch(|| unsafe { drop_value::<T>(object) });
}

/// Apart, so that only a last release pays for watching for a panic.
#[inline(never)]
unsafe fn finish(object: Object) {
    let mark = PanicMark::new();
    // SAFETY: I2. The caller took the count to zero.
    unsafe { object.dealloc() };
    mark.resume();
}

impl<T> Strong<T> {
    /// Moves a value into a new object, with a count of one.
    #[inline]
    pub fn new(value: T) -> Self {
        // SAFETY: S1. The new object holds a `T`, and its one reference becomes this `Strong`'s.
        unsafe { Self::from_id(new_with_value(value, dealloc::<T>)) }
    }

    /// The number of references, counting those that pools hold.
    #[inline]
    pub fn count(this: &Self) -> usize {
        // SAFETY: S1. `this` keeps the object alive during the call.
        unsafe { raw::retain_count(Self::as_id(this)) }
    }

    /// Whether both refer to one object.
    #[inline]
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        this.object == other.object
    }

    /// A new weak variable that holds this object.
    #[inline]
    pub fn downgrade(this: &Self) -> Weak<T> {
        Weak::holding(Some(this))
    }

    /// The object's address, with no claim on its life.
    #[inline]
    pub fn unretained(this: &Self) -> Unretained<T> {
        Unretained { object: this.object, value: PhantomData }
    }

    /// Gives the reference to the thread's innermost pool, or with no pool keeps it until the
    /// thread exits. To go on using the value, see [`Pool::autorelease`](super::Pool::autorelease).
    #[inline]
    pub fn autorelease(this: Self)
    where
        T: 'static,
    {
        // SAFETY: S1 gives the reference that the pool takes over, and `T` is `'static` (S4).
        unsafe { raw::autorelease(Self::into_id(this)) };
    }

    /// The object as [`raw`] and C know it. The reference stays with `this`.
    #[inline(always)]
    pub fn as_id(this: &Self) -> Id {
        let id = this.object.as_ptr();
        // SAFETY: S1. A `Strong` is never null or tagged. Saying so spares each entry point's test.
        unsafe { std::hint::assert_unchecked(is_object(id)) };
        id
    }

    #[inline(always)]
    pub(super) fn into_id(this: Self) -> Id {
        Self::as_id(&ManuallyDrop::new(this))
    }

    /// Takes over a reference to an object that holds a `T`.
    #[inline(always)]
    pub(super) unsafe fn from_id(id: Id) -> Self {
        Self {
            // SAFETY: S1. The caller passes an object, which is not null.
            object: unsafe { NonNull::new_unchecked(id) },
            value: PhantomData,
        }
    }
}

impl<T> Clone for Strong<T> {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: S1. `self` keeps the object alive, and the retain makes the clone's reference.
        unsafe { Self::from_id(raw::retain(Self::as_id(self))) }
    }
}

impl<T> Drop for Strong<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: S1 gives the reference, and `finish` runs only if it was the last (I2).
        unsafe {
            let object = Object::from_id_unchecked(Self::as_id(self));
            if object.release_or(1, |_| true) {
                finish(object);
            }
        }
    }
}

impl<T> Deref for Strong<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: S1. The object holds a `T`, and `self` keeps it for as long as the borrow.
        unsafe { &*value(Self::as_id(self)) }
    }
}

impl<T> Unpin for Strong<T> {}

impl<T> AsRef<T> for Strong<T> {
    fn as_ref(&self) -> &T {
        self
    }
}

impl<T> From<T> for Strong<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: Default> Default for Strong<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: PartialEq> PartialEq for Strong<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Eq> Eq for Strong<T> {}

impl<T: Hash> Hash for Strong<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        T::hash(self, state);
    }
}

impl<T: fmt::Debug> fmt::Debug for Strong<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        T::fmt(self, out)
    }
}

impl<T: fmt::Display> fmt::Display for Strong<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        T::fmt(self, out)
    }
}

/// An object's address, like an `__unsafe_unretained` variable. It neither keeps the object nor
/// learns of its end, so safe code can only compare it. A later object may have the same address.
pub struct Unretained<T> {
    object: NonNull<c_void>,
    value: PhantomData<fn() -> T>,
}

// SAFETY: S1 does not apply: it owns no reference, and safe code gets only a number from it.
unsafe impl<T> Send for Unretained<T> {}
// SAFETY: S1 does not apply here either, for the same reason.
unsafe impl<T> Sync for Unretained<T> {}

impl<T> Unretained<T> {
    /// Where the object is, or was.
    pub fn address(self) -> usize {
        self.object.addr().get()
    }

    /// A new strong reference.
    ///
    /// # Safety
    ///
    /// The object has a reference throughout the call, and a `Strong<T>` may be on this thread.
    pub unsafe fn retain(self) -> Strong<T> {
        // SAFETY: S1. The caller keeps the object alive, and the retain makes the new reference.
        unsafe { Strong::from_id(raw::retain(self.object.as_ptr())) }
    }
}

impl<T> Clone for Unretained<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Unretained<T> {}

impl<T> PartialEq for Unretained<T> {
    fn eq(&self, other: &Self) -> bool {
        self.object == other.object
    }
}

impl<T> Eq for Unretained<T> {}

impl<T> Hash for Unretained<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.object.hash(state);
    }
}

impl<T> fmt::Debug for Unretained<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Unretained({:p})", self.object)
    }
}
