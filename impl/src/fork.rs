//! Keeps the runtime usable in the child of a `fork`, by holding every lock across it. This is
//! also where the runtime sets itself up when it is loaded.

use crate::{association_table, block_memory, heap, monitor, owner, slot_lock, weak_table};
use std::any::Any;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        crate::platform::prepare_sequences();
        register_handlers();
        crate::platform::stay_loaded();
    }
    at_load
};

/// Registers the fork handlers, once. The sooner the better: a handler that is registered before
/// ours runs while ours hold every lock, and so cannot use the runtime.
///
/// Slow paths call it too, for systems where nothing runs at load. Those calls also make a linker
/// take this module, and so `AT_LOAD`, from a static library.
#[inline(never)]
pub(crate) fn register_handlers() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.load(Relaxed) && !REGISTERED.swap(true, Relaxed) {
        // SAFETY: I8. The handlers take no arguments and do not unwind.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
}

thread_local! {
    /// The guards, from just before a fork until just after it.
    static HELD: ManuallyDrop<Cell<Option<Box<dyn Any>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Takes the locks in the order that every thread does.
extern "C" fn before() {
    let guards = Box::new((
        monitor::lock_all(),
        slot_lock::lock_all(),
        association_table::lock_all(),
        block_memory::lock_all(),
        owner::pause_all(),
        weak_table::lock_all(),
        heap::lock_all(),
    ));
    HELD.with(|held| held.set(Some(guards)));
}

extern "C" fn in_parent() {
    HELD.with(|held| held.take());
}

extern "C" fn in_child() {
    in_parent();
    owner::forget_other_threads();
    monitor::forget_other_threads();
}
