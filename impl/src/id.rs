//! The words that C passes to the runtime.

use crate::platform::{CELL_SIZE, CELL_SLAB_SIZE, SIDE_STRIPES, STRIPES};
use std::ffi::c_void;

/// An object pointer, a tagged pointer or null.
pub type Id = *mut c_void;

/// What a push returns. It is not an address.
pub type Token = *mut c_void;

/// A call from the runtime about an object, with the context that the object was made with.
pub type Callback = extern "C" fn(object: *mut c_void, context: *mut c_void);

/// Whether an `id` points to an object.
#[inline(always)]
pub(crate) fn is_object(id: Id) -> bool {
    // The tag becomes the sign, so one comparison rules out both a tagged pointer and null.
    id.addr().rotate_right(1).cast_signed() > 0
}

/// The stripe of an address. Any run of [`STRIPES`] objects in a slab has no two in one stripe.
#[inline(always)]
pub(crate) fn stripe(id: Id) -> usize {
    // Adding the slab's number parts the first objects of different slabs. The odd factor keeps
    // neighbours' tables out of neighbouring cache lines, which are fetched together.
    (id.addr() / CELL_SIZE + id.addr() / CELL_SLAB_SIZE) % STRIPES * 37 % STRIPES
}

/// The stripe of an address, for associations, properties and monitors.
#[inline(always)]
pub(crate) fn side_stripe(id: Id) -> usize {
    stripe(id) % SIDE_STRIPES
}
