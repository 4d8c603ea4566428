//! Objects that hold a Rust value: in the header if it fits a word, else in a cell, else in a box.

use crate::heap::{cells, free_cell};
use crate::id::{Callback, Id};
use crate::object::Object;
use crate::platform::CELL_SIZE;
use std::mem::MaybeUninit;

/// The dealloc callback of an object that holds a value. The second argument means nothing.
pub(crate) type ValueCallback = extern "C" fn(object: Id, unused: MaybeUninit<Id>);

const fn fits<T>(size: usize) -> bool {
    size_of::<T>() <= size && align_of::<T>() <= size
}

const fn is_inline<T>() -> bool {
    fits::<T>(size_of::<Id>())
}

/// A new object at +1 that holds `value`. `on_dealloc` should call [`drop_value`].
#[inline]
pub(crate) fn new_with_value<T>(value: T, on_dealloc: ValueCallback) -> Id {
    // SAFETY: I8. `MaybeUninit` has the ABI of its contents, and a dealloc calls it as this type.
    let on_dealloc = unsafe { std::mem::transmute::<ValueCallback, Callback>(on_dealloc) };
    let object = Object::new(Some(on_dealloc), std::ptr::null_mut());
    // SAFETY: I1. The object is new, and the value fits where it is put.
    unsafe {
        if is_inline::<T>() {
            object.context().cast::<T>().write(value);
        } else if fits::<T>(CELL_SIZE) {
            let cell = cells().allocate().cast::<T>();
            cell.write(value);
            object.context().write(cell.cast());
        } else {
            object.context().write(Box::into_raw(Box::new(value)).cast());
        }
    }
    object.id()
}

/// Where an object's value is. It never moves.
///
/// # Safety
///
/// The object came from [`new_with_value`] with this `T`, and has not been freed.
#[inline]
pub(crate) unsafe fn value<T>(object: Id) -> *mut T {
    // SAFETY: I1. The caller keeps the object, whose context `new_with_value` filled for this `T`.
    unsafe {
        let context = Object::from_id_unchecked(object).context();
        if is_inline::<T>() { context.cast() } else { context.read().cast() }
    }
}

/// Drops an object's value in place, and frees its storage even if the drop panics.
///
/// # Safety
///
/// As for [`value`]. Call it once, from the object's `on_dealloc`.
#[inline]
pub(crate) unsafe fn drop_value<T>(object: Id) {
    struct Storage<T>(*mut T);

    impl<T> Drop for Storage<T> {
        #[inline]
        fn drop(&mut self) {
            // SAFETY: I6. The same tests of `T` chose this storage in `new_with_value`, and the
            // value has been dropped.
            unsafe {
                if !fits::<T>(CELL_SIZE) {
                    drop(Box::from_raw(self.0.cast::<MaybeUninit<T>>()));
                } else if !is_inline::<T>() {
                    free_cell(self.0);
                }
            }
        }
    }

    // SAFETY: I2. A dealloc runs once, with no reference left, so this is the value's last use.
    unsafe {
        let storage = Storage(value::<T>(object));
        storage.0.drop_in_place();
    }
}
