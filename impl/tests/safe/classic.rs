//! The classic examples that need the Rust API or a run loop.

use crate::{Log, slots};
use arcspec_runtime::run_loop::{Activity, POP_ORDER, RunLoop};
use arcspec_runtime::{Out, Pool, PooledIterator, Strong, Weak, autoreleasepool};
use std::sync::Mutex;

#[test]
fn enumerating_with_a_pool_around_each_element_has_a_flat_peak() {
    let words = vec!["word"; 2000];
    let shout = |pool: &Pool, word: &&str| {
        pool.autorelease(Strong::new(word.to_uppercase()));
        slots()
    };
    let piled = autoreleasepool(|pool| words.iter().map(|word| shout(pool, word)).max());
    assert_eq!(piled, Some(2001));
    assert_eq!(words.iter().map_pooled(shout).max(), Some(2));
    assert_eq!(slots(), 0);
}

#[test]
fn a_callbacks_object_outlives_it_and_the_observers_and_goes_before_the_loop_sleeps() {
    let (log, run_loop) = (Log::default(), RunLoop::new());
    for (order, when, name) in [
        (POP_ORDER - 1, Activity::BeforeWaiting, "observer"),
        (POP_ORDER, Activity::BeforeWaiting, "sleep"),
    ] {
        let log = log.clone();
        run_loop.observe(order, move |_, activity| {
            if activity == when {
                log.note(name);
            }
        });
    }
    let (object, next) = (log.object("object"), log.clone());
    run_loop.post(|_, pool| _ = pool.autorelease(object));
    run_loop.post(move |_, _| next.note("next-task"));
    run_loop.run_until_idle();
    assert_eq!(log.take(), "next-task observer object sleep");
}

#[test]
fn a_weak_variable_reads_null_while_an_unretained_one_keeps_the_address() {
    let object = Strong::new(8);
    let address = Strong::as_id(&object).addr();
    let (weak, unretained) = (Strong::downgrade(&object), Strong::unretained(&object));
    assert_eq!(weak.load().as_ref().map(Strong::unretained), Some(unretained));
    drop(object);
    assert_eq!(weak.load(), None);
    assert_eq!(unretained.address(), address);
}

#[test]
fn an_error_written_through_an_out_parameter_lives_until_the_callers_pool_ends() {
    let log = Log::default();
    autoreleasepool(|pool| {
        let mut error = Out::new(pool);
        assert!(error.get().is_none());
        error.set(log.object("direct"));
        autoreleasepool(|callee| {
            callee.autorelease(log.object("temporary"));
            error.set(log.object("from-inner-pool"));
        });
        assert_eq!(log.take(), "temporary");
        assert_eq!(Strong::count(error.get().unwrap().as_strong()), 1);
    });
    assert_eq!(log.take(), "from-inner-pool direct");
}

#[test]
fn a_strong_cycle_leaks_and_one_weak_link_frees_both() {
    #[derive(Default)]
    struct Node(Mutex<Option<Strong<Node>>>, Weak<Node>);

    let link = |from: &Node, to: &Strong<Node>| *from.0.lock().unwrap() = Some(to.clone());
    let [a, b] = [(); 2].map(|()| Strong::<Node>::default());
    link(&a, &b);
    link(&b, &a);
    let watchers = [a, b].map(|node| Strong::downgrade(&node));
    let [a, b] = watchers.each_ref().map(|node| node.load().expect("a leak"));

    b.1.store(b.0.lock().unwrap().take().as_ref());
    assert!(Strong::ptr_eq(&b.1.load().unwrap(), &a));
    drop((b, a));
    assert!(watchers.iter().all(|node| node.load().is_none()));
}
