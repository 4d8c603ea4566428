//! Nesting, returning, `Drop` code that uses pools, and thread exit.

use crate::{Log, OnDrop, on_a_thread, on_drop, slots};
use arcspec_runtime::{Pool, PooledIterator, Strong, autoreleasepool, pool_statistics, raw};
use std::cell::RefCell;
use std::rc::Rc;

#[test]
fn a_borrow_made_through_an_outer_pool_outlives_the_inner_one() {
    let log = Log::default();
    autoreleasepool(|outer| {
        let (text, loaded) = autoreleasepool(|inner| {
            let weakly_held = inner.autorelease(Strong::new(String::from("loaded")));
            let loaded = Strong::downgrade(weakly_held.as_strong()).load_in(outer);
            outer.autorelease(log.object("first"));
            outer.returning(log.object("second")).unclaimed();
            (outer.autorelease(Strong::new(String::from("kept"))), loaded)
        });
        assert_eq!([text.as_str(), loaded.unwrap().as_str()], ["kept", "loaded"]);
        assert_eq!(log.take(), "");
    });
    assert_eq!(log.take(), "second first");
}

#[test]
fn the_current_pool_is_the_innermost_and_outlasts_its_loan() {
    let log = Log::default();
    autoreleasepool(|_| {
        autoreleasepool(|_| {
            Pool::current(|pool| {
                pool.autorelease(log.object("direct"));
                autoreleasepool(|_| _ = pool.autorelease(log.object("set-aside")));
            });
            assert_eq!(log.take(), "");
        });
        assert_eq!(log.take(), "set-aside direct");
    });
}

#[test]
fn a_return_skips_the_pool_only_if_it_is_claimed_at_once() {
    autoreleasepool(|pool| {
        let prompt = pool.returning(Strong::new(1)).claim();
        assert_eq!((Strong::count(&prompt), slots()), (1, 0));
        let returned = pool.returning(Strong::new(2));
        assert!(pool_statistics().pending_return);
        let late = autoreleasepool(|_| returned.claim());
        assert_eq!((Strong::count(&late), slots()), (2, 2));
    });
}

#[test]
fn discarding_an_older_return_does_not_take_a_newer_one_of_the_same_object() {
    let log = Log::default();
    autoreleasepool(|pool| {
        let object = log.object("twice");
        let older = pool.returning(object.clone());
        let newer = pool.returning(object).unclaimed();
        older.discard();
        assert_eq!(Strong::count(newer.as_strong()), 2);
        pool.returning(log.object("once")).discard();
        assert_eq!(log.take(), "once");
    });
    assert_eq!(log.take(), "twice");
}

#[test]
fn forgetting_a_return_leaks_nothing() {
    let log = Log::default();
    #[expect(clippy::forget_non_drop, reason = "that it has no `Drop` is the point")]
    autoreleasepool(|pool| std::mem::forget(pool.returning(log.object("returned"))));
    assert_eq!(log.take(), "returned");
}

#[test]
fn a_raw_pool_that_is_left_open_goes_with_the_scope() {
    let log = Log::default();
    autoreleasepool(|pool| {
        raw::push();
        pool.autorelease(log.object("a"));
    });
    assert_eq!((log.take().as_str(), slots()), ("a", 0));
}

#[test]
fn a_drop_may_use_the_draining_pool_and_pools_of_its_own() {
    let log = Log::default();
    autoreleasepool(|pool| {
        pool.autorelease(log.object("oldest"));
        pool.autorelease(log.object_then("busy", |log| {
            Pool::current(|draining| {
                draining.autorelease(log.object("added"));
                autoreleasepool(|own| _ = own.autorelease(log.object("own")));
                (0..1200).for_each(|n| _ = draining.autorelease(Strong::new(n)));
            });
            log.note("done");
        }));
    });
    assert_eq!(log.take(), "busy own done added oldest");
}

#[test]
fn an_elements_pool_covers_the_iterators_own_temporaries() {
    let log = Log::default();
    let source = ["a", "b"].into_iter();
    source
        .inspect(|name| Strong::autorelease(log.object(name)))
        .for_each_pooled(|_, _| log.note("body"));
    assert_eq!(log.take(), "body a body b");
}

#[test]
fn thread_exit_drops_what_has_no_pool_on_its_own_thread() {
    thread_local!(static LATE: RefCell<Option<Strong<OnDrop>>> = const { RefCell::new(None) });
    let log = Log::default();
    let theirs = log.clone();
    on_a_thread(move || {
        let here = raw::describe_pools().lines().next().unwrap().to_owned();
        let object = theirs.object_then("not-send", move |log| {
            assert!(raw::describe_pools().starts_with(&here));
            autoreleasepool(|pool| _ = pool.autorelease(log.object("pool-at-exit")));
            Strong::autorelease(log.object("added-at-exit"));
        });
        Strong::autorelease(Strong::new(Rc::new(object)));
        let from_destructor = theirs.object("from-thread-local");
        LATE.set(Some(on_drop(|| Strong::autorelease(from_destructor))));
        theirs.note("end");
    });
    assert_eq!(log.take(), "end from-thread-local not-send pool-at-exit added-at-exit");
}
