//! Unwinding through pools, and out of `Drop`.

use crate::{Log, explode, on_a_thread, on_drop, panic_of, slots};
use arcspec_runtime::{Strong, autoreleasepool};

#[test]
fn pools_drain_when_their_closures_unwind() {
    let log = Log::default();
    let panic = panic_of(|| {
        autoreleasepool(|outer| {
            outer.autorelease(log.object("outer"));
            autoreleasepool(|inner| {
                inner.autorelease(log.object("inner"));
                outer.autorelease(log.object("set-aside"));
                explode("body");
            })
        })
    });
    assert_eq!((panic, slots()), (Some("body"), 0));
    assert_eq!(log.take(), "inner set-aside outer");
}

#[test]
fn a_pop_drains_past_panics_and_passes_on_the_first() {
    let log = Log::default();
    let panic = panic_of(|| {
        autoreleasepool(|pool| {
            pool.autorelease(log.object("d"));
            pool.autorelease(log.bomb("c"));
            (0..1200).for_each(|n| _ = pool.autorelease(Strong::new(n)));
            pool.autorelease(log.bomb("b"));
            pool.autorelease(log.object("a"));
        })
    });
    assert_eq!((panic, slots()), (Some("b"), 0));
    assert_eq!(log.take(), "a b c d");
    assert_eq!(panic_of(|| drop(log.object("later"))), None);
}

#[test]
fn a_panic_does_not_surface_in_the_next_values_drop() {
    let log = Log::default();
    let panic = panic_of(|| {
        autoreleasepool(|pool| {
            pool.autorelease(log.object_then("next", |log| {
                drop(log.object("field"));
                autoreleasepool(|pool| _ = pool.autorelease(log.object("pooled")));
                assert_eq!(panic_of(|| drop(log.bomb("caught"))), Some("caught"));
                log.note("finished");
            }));
            pool.autorelease(log.bomb("first"));
        })
    });
    assert_eq!(panic, Some("first"));
    assert_eq!(log.take(), "first next field pooled caught finished");
}

#[test]
fn a_release_passes_on_a_panic_and_still_frees_the_object() {
    let log = Log::default();
    let nested = Strong::new((log.bomb("a"), log.bomb("b"), log.object("c"), [0u8; 100]));
    let weak = Strong::downgrade(&nested);
    assert_eq!(panic_of(|| drop(nested)), Some("a"));
    assert_eq!(log.take(), "a b c");
    assert!(weak.load().is_none());

    let discard = || autoreleasepool(|pool| panic_of(|| pool.returning(log.bomb("r")).discard()));
    assert_eq!(discard(), Some("r"));
}

#[test]
fn a_drop_that_panics_during_unwinding_does_not_abort() {
    let log = Log::default();
    let panic = panic_of(|| {
        autoreleasepool(|pool| {
            pool.autorelease(log.bomb("pooled"));
            let _local = log.bomb("local");
            explode("body");
        })
    });
    assert_eq!((panic, log.take().as_str()), (Some("body"), "local pooled"));
}

#[test]
fn a_payload_that_panics_when_it_is_discarded_does_not_abort() {
    let log = Log::default();
    let payload = log.bomb("payload");
    let panic = panic_of(|| {
        autoreleasepool(|pool| {
            pool.autorelease(on_drop(|| std::panic::resume_unwind(Box::new(payload))));
            pool.autorelease(log.bomb("first"));
        })
    });
    assert_eq!((panic, log.take().as_str()), (Some("first"), "first payload"));
}

#[test]
fn thread_exit_drains_past_a_panic_and_drops_its_payload() {
    let log = Log::default();
    let (last, payload) = (log.object("last"), log.object("payload"));
    on_a_thread(|| {
        Strong::autorelease(last);
        Strong::autorelease(on_drop(|| std::panic::resume_unwind(Box::new(payload))));
    });
    assert_eq!(log.take(), "last payload");
}

/// Ends a thread with what `make` gives in a `thread_local!`, whose destructor may not unwind.
#[cfg(target_env = "gnu")]
fn left_in_a_thread_local<T: 'static>(make: impl FnOnce(&Log) -> T + Send + 'static) -> String {
    use std::any::Any;
    use std::cell::Cell;
    thread_local!(static LEFT: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) });
    let log = Log::default();
    let theirs = log.clone();
    on_a_thread(move || {
        LEFT.set(Some(Box::new(make(&theirs))));
        assert_eq!(panic_of(|| drop(theirs.bomb("early"))), Some("early"));
    });
    log.take()
}

#[test]
#[cfg(target_env = "gnu")]
fn a_panic_does_not_leave_the_destructor_of_a_thread_local() {
    use arcspec_runtime::run_loop::{RunLoop, RunLoopPool};

    let loop_pool = |log: &Log| {
        let pool = RunLoopPool::enter();
        Strong::autorelease(log.object("rest"));
        Strong::autorelease(log.bomb("bomb"));
        pool
    };
    assert_eq!(left_in_a_thread_local(loop_pool), "early bomb rest");

    let references = |log: &Log| (log.bomb("bomb"), log.object("rest"));
    assert_eq!(left_in_a_thread_local(references), "early bomb rest");

    let nested = |log: &Log| {
        log.object_then("owner", |log| {
            assert_eq!(panic_of(|| drop(log.bomb("field"))), Some("field"));
            log.note("caught");
        })
    };
    assert_eq!(left_in_a_thread_local(nested), "early owner field caught");

    let queued_task = |log: &Log| {
        let (run_loop, bomb) = (RunLoop::new(), log.bomb("bomb"));
        run_loop.post(|_, _| drop(bomb));
        run_loop
    };
    assert_eq!(left_in_a_thread_local(queued_task), "early bomb");

    struct UsesPools(Log);
    impl Drop for UsesPools {
        fn drop(&mut self) {
            autoreleasepool(|pool| {
                pool.autorelease(self.0.bomb("popped"));
                pool.returning(self.0.bomb("discarded")).discard();
            });
            self.0.note("end");
        }
    }
    assert_eq!(left_in_a_thread_local(|log| UsesPools(log.clone())), "early discarded popped end");
}
