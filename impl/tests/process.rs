//! What the whole process holds: memory and weak tables. The tests take turns.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each test is balanced ARC code")]

use arcspec_runtime::raw::{self, Id, memory_statistics};
use std::ptr::null_mut;
use std::sync::{Mutex, mpsc};
use std::thread;

const MIB: usize = 1 << 20;

fn on_new_thread<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(body).join().unwrap())
}

/// Runs a test with the runtime to itself, and checks that its thread strands nothing.
fn alone(test: impl FnOnce() + Send) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    on_new_thread(test);
    assert_eq!((memory_statistics().taken, raw::weak_entry_count()), (0, 0));
    assert!(memory_statistics().mapped <= MIB);
}

fn plain() -> Id {
    raw::new_object(None, null_mut())
}

fn in_pool(body: impl FnOnce()) {
    let pool = raw::push();
    body();
    unsafe { raw::pop(pool) }.unwrap();
}

fn autorelease_new(count: usize) {
    (0..count).for_each(|_| unsafe { _ = raw::autorelease(plain()) });
}

#[test]
fn an_unused_outermost_pool_allocates_nothing() {
    alone(|| in_pool(|| assert_eq!(memory_statistics().taken, 0)));
}

#[test]
fn memory_in_use_is_exact_to_the_block() {
    alone(|| {
        for (objects, pages) in [(1, 1), (504, 1), (505, 2), (10_000, 20)] {
            in_pool(|| {
                autorelease_new(objects);
                assert_eq!(raw::memory_in_use(), objects * 32 + pages * raw::PAGE_SIZE);
            });
            assert_eq!(raw::memory_in_use(), raw::PAGE_SIZE);
        }
    });
}

#[test]
fn a_pending_entry_costs_about_eight_bytes() {
    const ENTRIES: usize = 10_000_000;
    alone(|| unsafe {
        let object = raw::autorelease(plain());
        (0..ENTRIES).for_each(|_| _ = raw::retain_autorelease(object));
        let each = memory_statistics().mapped as f64 / ENTRIES as f64;
        assert!((8.0..8.6).contains(&each), "{each} bytes");
    });
}

#[test]
fn memory_goes_back_after_a_spike() {
    alone(|| {
        in_pool(|| {
            autorelease_new(1_000_000);
            assert!(memory_statistics().mapped > 38 * MIB);
        });
        assert!(memory_statistics().mapped < 2 * MIB, "{:?}", memory_statistics());
    });
}

#[test]
fn memory_goes_back_when_weak_targets_die_in_scattered_order() {
    const TARGETS: usize = 500_000;
    alone(|| unsafe {
        let mut variables = vec![null_mut(); TARGETS];
        for variable in &mut variables {
            raw::init_weak(variable, plain());
        }
        assert_eq!(raw::weak_entry_count(), TARGETS);
        (0..TARGETS).for_each(|index| raw::release(variables[index * 7919 % TARGETS]));
        assert!(variables.iter().all(|variable| variable.is_null()));
        assert!(memory_statistics().mapped < 5 * MIB, "{:?}", memory_statistics());
    });
}

#[test]
fn memory_is_kept_for_a_recurring_spike_up_to_a_limit() {
    alone(|| {
        for (objects, kept) in [(200_000, 7..9), (2_000_000, 32..50)] {
            (0..2).for_each(|_| in_pool(|| autorelease_new(objects)));
            assert!(
                kept.contains(&(memory_statistics().mapped / MIB)),
                "{:?}",
                memory_statistics()
            );
        }
    });
}

#[test]
fn threads_that_exit_leave_their_memory_to_the_next() {
    alone(|| {
        let survivor = || {
            raw::push();
            autorelease_new(600);
            plain().expose_provenance()
        };
        let survivors: Vec<_> = (0..200).map(|_| on_new_thread(survivor)).collect();
        assert_eq!(memory_statistics().taken, 200 * 32);
        assert!(memory_statistics().mapped <= MIB);
        survivors.into_iter().for_each(|object| unsafe { raw::release(object as Id) });
    });
}

#[test]
fn a_producer_reuses_what_its_consumer_frees() {
    alone(|| {
        let (sender, batches) = mpsc::sync_channel::<Vec<usize>>(2);
        let consume = || {
            batches.into_iter().flatten().for_each(|object| unsafe { raw::release(object as Id) })
        };
        let consumer = thread::spawn(consume);
        for _ in 0..1000 {
            sender.send((0..1000).map(|_| plain().expose_provenance()).collect()).unwrap();
            assert!(memory_statistics().mapped < 2 * MIB);
        }
        drop(sender);
        consumer.join().unwrap();
    });
}

#[test]
fn only_objects_that_are_weakly_referenced_are_in_a_table() {
    alone(|| unsafe {
        let (object, mut variable) = (plain(), null_mut());
        raw::init_weak(&mut variable, raw::tagged(1));
        assert_eq!(raw::load_weak(&mut variable), raw::tagged(1));
        assert_eq!(raw::weak_entry_count(), 0);
        raw::store_weak(&mut variable, object);
        assert_eq!(raw::weak_entry_count(), 1);
        raw::release(object);
    });
}
