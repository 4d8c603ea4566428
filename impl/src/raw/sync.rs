//! `@synchronized`. The object is only an address here, so it is neither read nor retained.

use crate::id::Id;
use crate::monitor;
use std::ffi::c_int;

const SUCCESS: c_int = 0;
const NOT_HELD: c_int = -1;

/// `objc_sync_enter`. It takes the object's recursive lock, and gives 0. Null has no lock.
pub unsafe fn sync_enter(object: Id) -> c_int {
    if !object.is_null() {
        super::prepare_for_fork();
        monitor::enter(object);
    }
    SUCCESS
}

/// `objc_sync_exit`. It gives 0, or -1 if the calling thread does not hold the lock.
pub unsafe fn sync_exit(object: Id) -> c_int {
    if object.is_null() || monitor::exit(object) { SUCCESS } else { NOT_HELD }
}
