//! The exports that synthesised accessors call. They name a slot by its offset from an object.

use arcspec_runtime::raw::{self, Id};
use std::ffi::{c_schar, c_void};

type Selector = *const c_void;

/// The slot may lie outside the object's allocation, so its pointer is not derived from `object`.
fn slot(object: Id, offset: isize) -> *mut Id {
    std::ptr::with_exposed_provenance_mut(object.addr().wrapping_add_signed(offset))
}

/// See [`raw::get_property`].
///
/// # Safety
///
/// The contract of [`raw`], for the slot at `offset` bytes from `object`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objc_getProperty(
    object: Id,
    _: Selector,
    offset: isize,
    atomic: bool,
) -> Id {
    // SAFETY: I1 of the runtime. The C caller has the same contract as a Rust one.
    unsafe { raw::get_property(slot(object, offset), atomic) }
}

/// See [`raw::set_property`].
///
/// # Safety
///
/// The contract of [`raw`], for the slot at `offset` bytes from `object`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn objc_setProperty(
    object: Id,
    _: Selector,
    offset: isize,
    value: Id,
    atomic: bool,
    copy: c_schar,
) {
    // SAFETY: I1 of the runtime. The C caller has the same contract as a Rust one.
    unsafe { raw::set_property(slot(object, offset), value, atomic, copy != 0) }
}

macro_rules! export_setters {
    ($($name:ident(atomic: $atomic:literal, copy: $copy:literal);)*) => {$(
        /// See [`raw::set_property`].
        ///
        /// # Safety
        ///
        /// The contract of [`raw`], for the slot at `offset` bytes from `object`.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(object: Id, _: Selector, value: Id, offset: isize) {
            // SAFETY: I1 of the runtime. The C caller has the same contract as a Rust one.
            unsafe { raw::set_property(slot(object, offset), value, $atomic, $copy) }
        }
    )*};
}

export_setters! {
    objc_setProperty_atomic(atomic: true, copy: false);
    objc_setProperty_nonatomic(atomic: false, copy: false);
    objc_setProperty_atomic_copy(atomic: true, copy: true);
    objc_setProperty_nonatomic_copy(atomic: false, copy: true);
}
