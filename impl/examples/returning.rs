//! Two ways out of a function: a return, which skips the pool if it is claimed at once, and an
//! autoreleasing out-parameter.

use arcspec_runtime::{Out, Pool, Returned, Strong, autoreleasepool, describe_pools};

fn label(pool: &Pool, number: u32) -> Returned<'_, String> {
    pool.returning(Strong::new(format!("label {number}")))
}

fn open(name: &str, error: &mut Out<String>) -> bool {
    // The error belongs to the caller's pool, although this one is open.
    autoreleasepool(|_| error.set(Strong::new(format!("{name} is missing"))));
    false
}

fn main() {
    autoreleasepool(|pool| {
        let claimed = [1, 2].map(|number| label(pool, number).claim());
        println!("claimed {claimed:?}\n{}", describe_pools());
        assert_eq!(claimed.each_ref().map(Strong::count), [1, 1]);

        let borrowed = [3, 4].map(|number| label(pool, number).unclaimed());
        println!("left {borrowed:?} unclaimed\n{}", describe_pools());
    });

    let watcher = autoreleasepool(|pool| {
        let mut error = Out::new(pool);
        assert!(!open("notes.txt", &mut error));
        let error = error.get().expect("a failure sets the error");
        println!("error: {error}");
        Strong::downgrade(error.as_strong())
    });
    println!("after the caller's pool: {:?}", watcher.load());
    assert!(watcher.load().is_none());
}
