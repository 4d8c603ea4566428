//! Tells ThreadSanitizer, if it is there, of the order that the suite's own atomics give. It sees
//! the suite's calls to malloc, but not the suite's code, and would take the one for a race.

use crate::port::global_symbol;
use std::ffi::{CStr, c_void};
use std::sync::LazyLock;

type Annotation = Option<extern "C" fn(*const c_void)>;

fn find(name: &CStr) -> Annotation {
    // SAFETY: both functions have this type, and use their argument only as a key. Null becomes `None`.
    unsafe { std::mem::transmute::<*mut c_void, Annotation>(global_symbol(name)) }
}

/// What this thread has done comes before whatever follows an [`acquire`] of `lock`.
pub fn release<T>(lock: &T) {
    static RELEASE: LazyLock<Annotation> = LazyLock::new(|| find(c"__tsan_release"));
    RELEASE.inspect(|release| release(std::ptr::from_ref(lock).cast()));
}

pub fn acquire<T>(lock: &T) {
    static ACQUIRE: LazyLock<Annotation> = LazyLock::new(|| find(c"__tsan_acquire"));
    ACQUIRE.inspect(|acquire| acquire(std::ptr::from_ref(lock).cast()));
}
