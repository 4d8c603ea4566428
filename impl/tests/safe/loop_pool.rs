//! The pool observers as another event loop calls them, in and out of turn.

use crate::{Log, on_a_thread, on_drop, panic_of, slots};
use arcspec_runtime::run_loop::{OutOfTurn, RunLoopPool};
use arcspec_runtime::{Pool, Strong, autoreleasepool};
use std::cell::RefCell;
use std::mem::forget;

#[test]
fn it_drains_before_each_wait_and_on_exit() {
    let log = Log::default();
    let mut pool = RunLoopPool::enter();
    Strong::autorelease(log.object("first"));
    assert_eq!((pool.before_waiting(), log.take()), (Ok(()), "first".into()));
    Strong::autorelease(log.object("second"));
    assert_eq!((pool.exit(), log.take()), (Ok(()), "second".into()));
    assert_eq!(slots(), 0);
}

#[test]
fn it_is_not_popped_while_it_or_a_pool_inside_it_is_lent() {
    let log = Log::default();
    autoreleasepool(|_| {
        let mut outer = RunLoopPool::enter();
        autoreleasepool(|_| assert_eq!(outer.before_waiting(), Err(OutOfTurn::InUse)));
        Pool::current(|pool| {
            pool.autorelease(log.object("borrowed"));
            let _inner = RunLoopPool::enter();
            assert_eq!(outer.before_waiting(), Err(OutOfTurn::InUse));
            assert_eq!(outer.exit(), Err(OutOfTurn::InUse));
        });
        assert_eq!(log.take(), "");
    });
    assert_eq!(log.take(), "borrowed");
}

#[test]
fn a_borrow_made_outside_it_survives_its_pops() {
    let log = Log::default();
    autoreleasepool(|scope| {
        let mut pool = RunLoopPool::enter();
        scope.autorelease(log.object("borrowed"));
        pool.before_waiting().unwrap();
        pool.exit().unwrap();
        assert_eq!(log.take(), "");
    });
    assert_eq!(log.take(), "borrowed");
}

#[test]
fn one_that_escapes_its_scope_has_ended_and_pops_no_other() {
    let log = Log::default();
    let mut escaped = autoreleasepool(|_| RunLoopPool::enter());
    let mut lent = Pool::current(|_| RunLoopPool::enter());
    let _newer = RunLoopPool::enter();
    Strong::autorelease(log.object("newer"));
    assert_eq!(escaped.before_waiting(), Err(OutOfTurn::Ended));
    assert_eq!(lent.before_waiting(), Err(OutOfTurn::Ended));
    drop((escaped, lent));
    assert_eq!(log.take(), "");
}

#[test]
fn an_outer_loop_ends_inner_ones_that_are_forgotten_or_still_held() {
    let log = Log::default();
    let mut outer = RunLoopPool::enter();
    Strong::autorelease(log.object("outer"));
    forget(RunLoopPool::enter());
    Strong::autorelease(log.object("forgotten"));
    let held = RunLoopPool::enter();
    Strong::autorelease(log.object("held"));
    outer.before_waiting().unwrap();
    assert_eq!(log.take(), "held forgotten outer");
    assert_eq!(held.exit(), Err(OutOfTurn::Ended));
    assert_eq!((outer.exit(), slots()), (Ok(()), 0));
}

#[test]
fn a_drop_cannot_pop_round_the_drain_that_runs_it() {
    thread_local!(static OUTER: RefCell<RunLoopPool> = RefCell::new(RunLoopPool::enter()));
    let log = Log::default();
    OUTER.with(|_| ());
    let mut inner = RunLoopPool::enter();
    Strong::autorelease(log.object_then("drop", |log| {
        let refused = OUTER.with_borrow_mut(RunLoopPool::before_waiting);
        log.note(format_args!("{refused:?}"));
        forget(RunLoopPool::enter());
        Strong::autorelease(log.object("in-forgotten-loop"));
    }));
    inner.before_waiting().unwrap();
    assert_eq!(log.take(), "drop Err(InUse) in-forgotten-loop");
    Strong::autorelease(log.object("next"));
    assert_eq!((inner.exit(), log.take()), (Ok(()), "next".into()));
}

#[test]
fn a_panic_in_its_drain_leaves_a_new_pool_in_place() {
    let log = Log::default();
    let mut pool = RunLoopPool::enter();
    Strong::autorelease(log.object("rest"));
    Strong::autorelease(log.bomb("bomb"));
    assert_eq!(panic_of(|| pool.before_waiting()), Some("bomb"));
    Strong::autorelease(log.bomb("at-exit"));
    assert_eq!(panic_of(|| drop(pool)), Some("at-exit"));
    assert_eq!((log.take().as_str(), slots()), ("bomb rest at-exit", 0));
}

#[test]
fn thread_exit_drains_a_loop_that_its_own_pool_holds() {
    let log = Log::default();
    let (below, above) = (log.object("below"), log.object("above"));
    on_a_thread(|| {
        Strong::autorelease(below);
        let pool = RunLoopPool::enter();
        Strong::autorelease(above);
        Strong::autorelease(Strong::new(pool));
        Strong::autorelease(on_drop(|| forget(RunLoopPool::enter())));
    });
    assert_eq!(log.take(), "above below");
}
