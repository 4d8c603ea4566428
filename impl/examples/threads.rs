//! A thread with no pool does not leak: it holds its temporaries, on its own pages, until it exits.

use arcspec_runtime::{Strong, pool_statistics};

fn main() {
    let shared = Strong::new("shared");
    let sent = shared.clone();
    let worker = std::thread::spawn(move || {
        (0..3).for_each(|_| Strong::autorelease(sent.clone()));
        pool_statistics().slots_in_use
    });
    let (theirs, ours) = (worker.join().unwrap(), pool_statistics().slots_in_use);
    println!("the worker used {theirs} slots, and this thread {ours}");
    assert_eq!((theirs, ours), (3, 0));

    println!("after its exit the count is {}", Strong::count(&shared));
    assert_eq!(Strong::count(&shared), 1);
}
