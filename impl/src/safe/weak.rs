//! Zeroing weak references.

use super::{Autoreleased, Pool, Strong};
use crate::heap::{free_cell, new_cell};
use crate::raw::{self, Id};
use std::fmt;
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};

/// A `__weak` variable: it holds an object without keeping it, and is empty from the moment that
/// the object's last reference goes.
///
/// Unlike [`std::sync::Weak`], it does not keep the object's memory, and it can be changed through
/// a shared reference. Loads, stores and clones are atomic.
///
/// ```
/// use arcspec_runtime::Strong;
///
/// let answer = Strong::new(42);
/// let weak = Strong::downgrade(&answer);
/// assert_eq!(weak.load().as_deref(), Some(&42));
/// drop(answer);
/// assert!(weak.load().is_none());
/// ```
pub struct Weak<T> {
    /// The runtime knows the variable by its address, so it lies in a cell and this may move.
    variable: NonNull<Id>,
    /// Invariant, because of `store`.
    value: PhantomData<fn(T) -> T>,
}

// SAFETY: I5 makes each operation atomic, and a load gives a `Strong<T>`.
unsafe impl<T: Send + Sync> Send for Weak<T> {}
// SAFETY: I5 again. A shared `Weak` offers the same atomic operations.
unsafe impl<T: Send + Sync> Sync for Weak<T> {}

#[inline(always)]
fn id_of<T>(object: Option<&Strong<T>>) -> Id {
    object.map_or(null_mut(), Strong::as_id)
}

impl<T> Weak<T> {
    /// An empty variable.
    #[inline]
    pub fn new() -> Self {
        Self {
            // SAFETY: I6. A block is never null.
            variable: unsafe { NonNull::new_unchecked(new_cell(null_mut())) },
            value: PhantomData,
        }
    }

    #[inline(always)]
    pub(super) fn holding(object: Option<&Strong<T>>) -> Self {
        let weak = Self::new();
        // SAFETY: S5. The variable is new.
        unsafe { raw::init_weak(weak.variable.as_ptr(), id_of(object)) };
        weak
    }

    /// `objc_loadWeakRetained`: the object, unless its last reference has gone.
    #[inline]
    pub fn load(&self) -> Option<Strong<T>> {
        // SAFETY: S5. The load gives a reference.
        unsafe {
            let id = raw::load_weak_retained(self.variable.as_ptr());
            (!id.is_null()).then(|| Strong::from_id(id))
        }
    }

    /// `objc_loadWeak`: like [`load`](Self::load), and the object then lives until the pool ends.
    #[inline]
    pub fn load_in<'pool>(&self, pool: &'pool Pool) -> Option<Autoreleased<'pool, T>>
    where
        T: 'static,
    {
        self.load().map(|object| pool.autorelease(object))
    }

    /// `objc_storeWeak`: holds this object, or none, from now on.
    #[inline]
    pub fn store(&self, object: Option<&Strong<T>>) {
        // SAFETY: S5. The variable is null or registered, and the borrow keeps a new object alive.
        unsafe { raw::store_weak(self.variable.as_ptr(), id_of(object)) };
    }

    /// `objc_destroyWeak` and then `objc_initWeak`: a [`store`](Self::store) that is quicker for
    /// an empty variable, since it has no rival.
    #[inline]
    pub fn set(&mut self, object: Option<&Strong<T>>) {
        // SAFETY: S5. Nothing else can use the variable in between.
        unsafe {
            raw::destroy_weak(self.variable.as_ptr());
            raw::init_weak(self.variable.as_ptr(), id_of(object));
        }
    }
}

impl<T> Default for Weak<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Weak<T> {
    /// `objc_copyWeak`: a separate variable that starts with the same object.
    #[inline]
    fn clone(&self) -> Self {
        let copy = Self::new();
        // SAFETY: S5. The destination is new.
        unsafe { raw::copy_weak(copy.variable.as_ptr(), self.variable.as_ptr()) };
        copy
    }
}

impl<T> Drop for Weak<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: S5. After a destroy the runtime never touches the variable.
        unsafe {
            raw::destroy_weak(self.variable.as_ptr());
            free_cell(self.variable.as_ptr());
        }
    }
}

impl<T> fmt::Debug for Weak<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("(Weak)")
    }
}
