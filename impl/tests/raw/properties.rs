//! The accessors of properties.

use crate::{Deallocs, Sent, in_pool, plain, with_dealloc};
use arcspec_runtime::raw::{self, Id, retain_count};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// Whether a setter is atomic, and whether it copies.
const SETTERS: [(bool, bool); 4] = [(false, false), (false, true), (true, false), (true, true)];

#[test]
fn a_setter_owns_its_value_and_only_an_atomic_getter_autoreleases() {
    for (atomic, copy) in SETTERS {
        let (mut slot, value) = (null_mut(), plain());
        unsafe {
            assert_eq!(raw::get_property(&mut slot, atomic), null_mut());
            raw::set_property(&mut slot, value, atomic, copy);
            in_pool(|| {
                assert_eq!(raw::get_property(&mut slot, atomic), value);
                assert_eq!(retain_count(value), 2 + usize::from(atomic));
            });
            raw::set_property(&mut slot, raw::tagged(1), atomic, copy);
            assert_eq!(raw::get_property(&mut slot, atomic), raw::tagged(1));
            assert_eq!(retain_count(value), 1);
            raw::release(value);
        }
    }
}

#[test]
fn setting_the_same_value_again_retains_it_and_then_releases_it() {
    extern "C" fn note_count(object: Id, count: *mut c_void) {
        unsafe { *count.cast() = retain_count(object) };
    }
    for (atomic, copy) in SETTERS {
        let mut count = 0usize;
        let mut slot = raw::new_traced(None, Some(note_count), (&raw mut count).cast());
        unsafe {
            raw::set_property(&mut slot, slot, atomic, copy);
            assert_eq!((count, retain_count(slot)), (2, 1));
            raw::release(slot);
        }
    }
}

#[test]
fn an_old_values_dealloc_sees_the_new_value_and_may_replace_it() {
    for (atomic, copy) in SETTERS {
        let (deallocs, mut storage) = (Deallocs::default(), null_mut());
        let (slot, new) = (&raw mut storage, deallocs.object(1));
        unsafe {
            *slot = with_dealloc(move |_| {
                in_pool(|| assert_eq!(raw::get_property(slot, atomic), new));
                raw::set_property(slot, null_mut(), atomic, copy);
            });
            raw::set_property(slot, new, atomic, copy);
            raw::release(new);
        }
        assert_eq!((storage, deallocs.take()), (null_mut(), vec![1]));
    }
}

#[test]
fn an_atomic_getter_never_gives_a_value_that_a_setter_has_released() {
    static DEALLOCS: AtomicUsize = AtomicUsize::new(0);
    let mut storage: Id = null_mut();
    let slot = Sent((&raw mut storage).cast());
    let work = || {
        for _ in 0..10_000 {
            let value = with_dealloc(|_| _ = DEALLOCS.fetch_add(1, Relaxed));
            in_pool(|| unsafe {
                raw::set_property(slot.get().cast(), value, true, false);
                raw::release(value);
                assert_ne!(retain_count(raw::get_property(slot.get().cast(), true)), 0);
            });
        }
    };
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work)));
    unsafe { raw::release(storage) };
    assert_eq!(DEALLOCS.load(Relaxed), 30_000);
}
