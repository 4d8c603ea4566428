//! Tasks, observers, nesting and stopping.

use crate::{Log, explode, panic_of, slots};
use arcspec_runtime::Strong;
use arcspec_runtime::run_loop::{Activity, Closed, Outcome, POP_ORDER, PUSH_ORDER, RunLoop};
use std::cell::Cell;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

fn post_note(run_loop: &RunLoop, log: &Log, note: &'static str) {
    let log = log.clone();
    run_loop.post(move |_, _| log.note(note));
}

#[test]
fn tasks_run_in_order_of_posting_up_to_a_stop() {
    let (log, run_loop) = (Log::default(), RunLoop::new());
    let sent = log.clone();
    post_note(&run_loop, &log, "a");
    run_loop.handle().post(move |_, _| sent.note("b")).unwrap();
    post_note(&run_loop, &log, "c");
    run_loop.stop();
    post_note(&run_loop, &log, "d");
    assert_eq!(run_loop.run_until_idle(), Outcome::Stopped);
    assert_eq!(log.take(), "a b c");
    assert_eq!(run_loop.run_until_idle(), Outcome::Idle);
    assert_eq!(log.take(), "d");
}

#[test]
fn other_threads_wake_the_loop_and_their_tasks_run_on_its_thread() {
    let run_loop = RunLoop::new();
    let here = thread::current().id();
    let post_and_wait = |handle: arcspec_runtime::run_loop::Handle| {
        for _ in 0..200 {
            let (reply, replies) = mpsc::channel();
            let task = move |_: &_, _: &_| reply.send(thread::current().id()).unwrap();
            handle.post(task).unwrap();
            assert_eq!(replies.recv(), Ok(here));
        }
        handle.stop().unwrap();
    };
    thread::scope(|scope| {
        for handle in [run_loop.handle(), run_loop.handle()] {
            scope.spawn(move || post_and_wait(handle));
        }
        run_loop.run();
        run_loop.run();
    });
}

#[test]
fn observers_go_by_order_and_then_by_age_around_the_pool_observers() {
    let (log, run_loop) = (Log::default(), RunLoop::new());
    Strong::autorelease(Strong::new(()));
    for (order, name) in [(POP_ORDER, "z"), (0, "b"), (0, "c"), (PUSH_ORDER - 1, "a")] {
        let log = log.clone();
        run_loop.observe(order, move |_, _| log.note(format!("{name}{}", slots())));
    }
    let (activities, object) = (log.clone(), Strong::new(()));
    run_loop.observe(i32::MIN, move |_, at| activities.note(format!("{at:?}")));
    run_loop.post(|_, pool| _ = pool.autorelease(object));
    run_loop.run_until_idle();
    assert_eq!(
        log.take(),
        "a1 Entry b2 c2 z2 a3 BeforeWaiting b3 c3 z2 a2 AfterWaiting b2 c2 z2 a2 Exit b2 c2 z1"
    );
}

#[test]
fn an_observer_may_remove_and_add_observers() {
    let (log, run_loop) = (Log::default(), RunLoop::new());
    let (removed, added) = (log.clone(), log.clone());
    let later = run_loop.observe(2, move |_, _| removed.note("removed"));
    let own = Rc::new(Cell::new(later));
    let id = own.clone();
    own.set(run_loop.observe(1, move |run_loop, _| {
        assert!(run_loop.remove_observer(later) && run_loop.remove_observer(id.get()));
        let log = added.clone();
        run_loop.observe(3, move |_, activity| log.note(format!("{activity:?}")));
    }));
    run_loop.run_until_idle();
    assert_eq!(log.take(), "BeforeWaiting AfterWaiting Exit");
    assert!(!run_loop.remove_observer(later));
}

#[test]
fn a_nested_run_has_its_own_pool_and_its_own_stop() {
    let (log, run_loop) = (Log::default(), RunLoop::new());
    let (outer, inner) = (log.clone(), log.object("inner"));
    run_loop.post(move |run_loop, pool| {
        pool.autorelease(outer.object("outer"));
        run_loop.run();
        outer.note("back");
    });
    run_loop.post(|_, pool| _ = pool.autorelease(inner));
    run_loop.stop();
    post_note(&run_loop, &log, "last");
    assert_eq!(run_loop.run_until_idle(), Outcome::Idle);
    assert_eq!(log.take(), "inner back last outer");
}

#[test]
fn a_loop_that_is_never_idle_still_drains_and_times_out() {
    fn again(run_loop: &RunLoop, turns: Rc<Cell<u32>>) {
        run_loop.post(move |run_loop, pool| {
            pool.autorelease(Strong::new(()));
            assert_eq!(slots(), 2);
            turns.update(|turns| turns + 1);
            if turns.get() == 1000 {
                run_loop.stop();
            }
            again(run_loop, turns);
        });
    }
    let (run_loop, turns) = (RunLoop::new(), Rc::new(Cell::new(0)));
    again(&run_loop, turns.clone());
    run_loop.run();
    assert_eq!(run_loop.run_for(Duration::ZERO), Outcome::TimedOut);
    assert_eq!(turns.get(), 1001);
}

#[test]
fn an_idle_loop_sleeps_once_and_times_out() {
    let (log, run_loop) = (Log::default(), RunLoop::new());
    let seen = log.clone();
    run_loop.observe(0, move |_, activity| {
        if activity == Activity::AfterWaiting {
            seen.note("woke");
        }
    });
    let outcome = run_loop.run_for(Duration::from_millis(2));
    assert_eq!((outcome, log.take().as_str()), (Outcome::TimedOut, "woke"));
}

#[test]
fn a_panicking_task_drains_the_pool_and_leaves_the_rest_queued() {
    let (log, run_loop) = (Log::default(), RunLoop::new());
    let object = log.object("pooled");
    run_loop.post(|_, pool| {
        pool.autorelease(object);
        explode("task");
    });
    post_note(&run_loop, &log, "next");
    assert_eq!(panic_of(|| run_loop.run()), Some("task"));
    assert_eq!((log.take().as_str(), slots()), ("pooled", 0));
    run_loop.run_until_idle();
    assert_eq!(log.take(), "next");
}

#[test]
fn a_dropped_loop_drops_its_tasks_and_refuses_more() {
    let (log, run_loop) = (Log::default(), RunLoop::new());
    let (handle, from_drop) = (run_loop.handle(), run_loop.handle());
    let queued = log.object_then("queued", move |log| log.note(format!("{:?}", from_drop.stop())));
    handle.post(|_, _| drop(queued)).unwrap();
    drop(run_loop);
    assert_eq!(log.take(), "queued Err(Closed)");
    let refused = log.object_then("refused", {
        let handle = handle.clone();
        move |_| assert_eq!(handle.stop(), Err(Closed))
    });
    assert_eq!(handle.post(|_, _| drop(refused)), Err(Closed));
    assert_eq!(log.take(), "refused");
}
