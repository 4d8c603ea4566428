//! Associated objects.

use crate::{Deallocs, Sent, in_pool, on_new_thread, plain, with_dealloc};
use arcspec_runtime::raw::{self, Id, retain_count};
use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance as key};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

const ASSIGN: usize = 0;
const RETAIN: usize = 1;
const ATOMIC_RETAIN: usize = 0o1401;
/// Each policy, with the references that a set and a get add.
const POLICIES: [(usize, usize, usize); 5] =
    [(0, 0, 0), (1, 1, 0), (3, 1, 0), (0o1401, 1, 1), (0o1403, 1, 1)];

/// Hands the caller's reference to the owner.
fn give(owner: Id, number: usize, value: Id) {
    unsafe {
        raw::set_associated(owner, key(number), value, ATOMIC_RETAIN);
        raw::release(value);
    }
}

#[test]
fn the_policy_decides_what_a_set_and_a_get_retain() {
    for (policy, by_set, by_get) in POLICIES {
        let (owner, value) = (plain(), plain());
        unsafe {
            raw::set_associated(owner, key(0), value, policy);
            assert_eq!(retain_count(value), 1 + by_set);
            in_pool(|| {
                assert_eq!(raw::get_associated(owner, key(0)), value);
                assert_eq!(raw::get_associated(owner, key(1)), null_mut());
                assert_eq!(raw::get_associated(value, key(0)), null_mut());
                assert_eq!(retain_count(value), 1 + by_set + by_get);
            });
            assert_eq!(retain_count(owner), 1);
            raw::release(owner);
            assert_eq!(retain_count(value), 1);
            raw::release(value);
        }
    }
}

#[test]
fn the_old_policy_decides_whether_the_old_value_is_released() {
    let (owner, value) = (plain(), plain());
    for (old, ..) in POLICIES {
        for (new, by_set, _) in POLICIES {
            unsafe {
                raw::set_associated(owner, key(0), value, old);
                raw::set_associated(owner, key(0), value, new);
                assert_eq!(retain_count(value), 1 + by_set);
                raw::set_associated(owner, key(0), null_mut(), old);
                assert_eq!(retain_count(value), 1);
                assert_eq!(raw::get_associated(owner, key(0)), null_mut());
            }
        }
    }
    [owner, value].into_iter().for_each(|object| unsafe { raw::release(object) });
}

#[test]
fn setting_the_same_value_again_retains_it_and_then_releases_it() {
    extern "C" fn note_count(object: Id, count: *mut c_void) {
        unsafe { *count.cast() = retain_count(object) };
    }
    let mut count = 0usize;
    let (owner, value) =
        (plain(), raw::new_traced(None, Some(note_count), (&raw mut count).cast()));
    give(owner, 0, value);
    unsafe {
        (&raw mut count).write(0);
        raw::set_associated(owner, key(0), value, RETAIN);
        assert_eq!((count, retain_count(value)), (2, 1));
        raw::release(owner);
    }
}

#[test]
fn an_old_values_dealloc_sees_the_new_value_and_may_replace_it() {
    let (deallocs, owner) = (Deallocs::default(), plain());
    let (second, third) = (deallocs.object(2), deallocs.object(3));
    let first = with_dealloc(move |_| {
        in_pool(|| assert_eq!(unsafe { raw::get_associated(owner, key(0)) }, second));
        give(owner, 0, third);
    });
    give(owner, 0, first);
    give(owner, 0, second);
    assert_eq!(deallocs.take(), [2]);
    unsafe { raw::release(owner) };
    assert_eq!(deallocs.take(), [3]);
}

#[test]
fn removing_all_takes_every_key_out_first_and_releases_in_order_of_key() {
    let (deallocs, owner) = (Deallocs::default(), plain());
    for number in [30, usize::MAX, 10, 20] {
        give(owner, number, deallocs.object(number));
    }
    let late = deallocs.object(5);
    let first = with_dealloc(move |_| {
        assert_eq!(unsafe { raw::get_associated(owner, key(30)) }, null_mut());
        give(owner, 5, late);
    });
    give(owner, 0, first);
    unsafe { raw::remove_associated(owner) };
    assert_eq!(deallocs.take(), [10, 20, 30, usize::MAX]);
    unsafe { raw::release(owner) };
    assert_eq!(deallocs.take(), [5]);
}

#[test]
fn teardown_runs_the_callback_then_releases_values_then_zeroes_weak_variables() {
    let (deallocs, mut weak) = (Deallocs::default(), null_mut());
    let (variable, log) = (&raw mut weak, deallocs.clone());
    let owner = with_dealloc(move |owner| {
        assert_eq!(unsafe { raw::get_associated(owner, key(9)) }, raw::tagged(9));
        give(owner, 2, log.object(2));
        unsafe { raw::release(log.object(0)) };
    });
    let late = deallocs.object(4);
    let last = with_dealloc(move |_| {
        assert_eq!(unsafe { (*variable, raw::load_weak(variable)) }, (owner, null_mut()));
        give(owner, 0, late);
    });
    give(owner, 9, raw::tagged(9));
    give(owner, 3, last);
    give(owner, 1, deallocs.object(1));
    unsafe {
        raw::init_weak(variable, owner);
        raw::release(owner);
    }
    assert_eq!((deallocs.take(), weak), (vec![0, 1, 2, 4], null_mut()));
}

#[test]
fn a_first_association_may_come_from_the_owners_dealloc_on_any_thread() {
    let deallocs = Deallocs::default();
    let [here, there] = [1, 2].map(|number| {
        let value = deallocs.object(number);
        Sent(with_dealloc(move |owner| give(owner, 0, value)))
    });
    unsafe { raw::release(here.get()) };
    on_new_thread(|| unsafe { raw::release(there.get()) });
    assert_eq!(deallocs.take(), [1, 2]);
}

#[test]
fn owners_and_values_may_be_tagged_or_immortal_and_null_owns_nothing() {
    let specials = [raw::tagged(usize::MAX), raw::new_immortal(None, null_mut())];
    let value = plain();
    in_pool(|| unsafe {
        for owner in specials {
            for special in specials {
                raw::set_associated(owner, key(0), special, ATOMIC_RETAIN);
                assert_eq!(raw::get_associated(owner, key(0)), special);
            }
            raw::set_associated(owner, key(0), value, RETAIN);
            assert_eq!(retain_count(value), 2);
            raw::remove_associated(owner);
        }
        raw::set_associated(null_mut(), key(0), value, RETAIN);
        assert_eq!(raw::get_associated(null_mut(), key(0)), null_mut());
        raw::remove_associated(null_mut());
        assert_eq!(retain_count(value), 1);
        raw::release(value);
    });
}

#[test]
fn an_assigned_value_is_never_read() {
    let (owner, unmapped) = (plain(), key::<c_void>(16).cast_mut());
    unsafe {
        raw::set_associated(owner, key(0), unmapped, ASSIGN);
        assert_eq!(raw::get_associated(owner, key(0)), unmapped);
        raw::release(owner);
    }
}

#[test]
fn an_owner_may_have_100_000_keys() {
    const KEYS: usize = 100_000;
    let (deallocs, owner) = (Deallocs::default(), plain());
    for number in (0..KEYS).map(|index| index * 7919 % KEYS) {
        give(owner, number, deallocs.object(number));
    }
    unsafe { raw::release(owner) };
    assert!(deallocs.take().into_iter().eq(0..KEYS));
}

#[test]
fn a_chain_of_600_owners_tears_down_on_a_2_mib_stack() {
    let chain = || {
        let deallocs = Deallocs::default();
        let head = (0..600).rev().fold(null_mut(), |next, number| {
            let owner = deallocs.object(number);
            give(owner, 0, next);
            owner
        });
        unsafe { raw::release(head) };
        deallocs.take()
    };
    let order = thread::Builder::new().stack_size(2 << 20).spawn(chain).unwrap().join().unwrap();
    assert!(order.into_iter().eq(0..600));
}

#[test]
fn an_atomic_get_never_gives_a_value_that_a_set_has_released() {
    static DEALLOCS: AtomicUsize = AtomicUsize::new(0);
    let owner = Sent(plain());
    let work = || {
        for _ in 0..10_000 {
            give(owner.get(), 0, with_dealloc(|_| _ = DEALLOCS.fetch_add(1, Relaxed)));
            in_pool(|| unsafe {
                assert_ne!(retain_count(raw::get_associated(owner.get(), key(0))), 0);
            });
        }
    };
    thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work)));
    unsafe { raw::release(owner.get()) };
    assert_eq!(DEALLOCS.load(Relaxed), 30_000);
}
