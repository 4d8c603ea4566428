//! What a run loop's task autoreleases outlives the task and the observers, and goes before the
//! loop sleeps.

use arcspec_runtime::run_loop::{Activity, POP_ORDER, RunLoop};
use arcspec_runtime::{Strong, Weak};
use std::sync::Arc;

fn main() {
    let run_loop = RunLoop::new();
    let event = Arc::new(Weak::new());

    for (order, alive) in [(0, true), (POP_ORDER, false)] {
        let event = event.clone();
        run_loop.observe(order, move |run_loop, activity| {
            if activity == Activity::BeforeWaiting {
                println!("the observer of order {order} sees {:?}", event.load());
                assert_eq!(event.load().is_some(), alive);
                run_loop.stop();
            }
        });
    }

    let handle = run_loop.handle();
    let posted = std::thread::spawn(move || {
        handle.post(move |_, pool| {
            let click = pool.autorelease(Strong::new("click"));
            println!("the task handles a {click}");
            event.store(Some(click.as_strong()));
        })
    });
    posted.join().unwrap().expect("the loop exists");
    run_loop.run();
}
