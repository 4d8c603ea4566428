//! Stands in for `sequences.rs` on other targets. No thread becomes an owner, so all use atomics.

use std::sync::atomic::AtomicUsize;

pub(crate) const HAS_SEQUENCES: bool = false;

#[cfg(target_os = "linux")]
pub(crate) fn prepare_sequences() {}

pub(crate) fn has_restart_fence() -> bool {
    false
}

pub(crate) fn restart_fence() -> bool {
    false
}

#[derive(Clone, Copy)]
pub(crate) struct Sequences;

impl Sequences {
    pub(crate) fn of_this_thread() -> Option<Self> {
        None
    }

    pub(crate) fn store_if(
        self,
        _guard: &AtomicUsize,
        _expected: usize,
        _target: &AtomicUsize,
        _value: usize,
        _storing: &AtomicUsize,
    ) -> bool {
        false
    }
}
