//! The standard traits of the public types.

use arcspec_runtime::raw::BadPop;
use arcspec_runtime::run_loop::{Closed, OutOfTurn, RunLoop};
use arcspec_runtime::{Strong, autoreleasepool};
use std::hash::{BuildHasher, RandomState};

#[test]
fn strong_references_compare_and_hash_by_value() {
    let [one, other_one, two] = [1, 1, 2].map(Strong::new);
    assert!(one == other_one && one != two);
    assert!(Strong::ptr_eq(&one, &one.clone()) && !Strong::ptr_eq(&one, &other_one));
    let hasher = RandomState::new();
    assert_eq!(hasher.hash_one(&two), hasher.hash_one(2));
}

#[test]
fn unretained_references_compare_hash_and_print_by_address() {
    let objects = [1, 1].map(Strong::new);
    let [first, again, second] = [0, 0, 1].map(|index| Strong::unretained(&objects[index]));
    assert!(first == again && first != second);
    let (hasher, id) = (RandomState::new(), Strong::as_id(&objects[0]));
    assert_eq!(hasher.hash_one(first), hasher.hash_one(id));
    assert_eq!(first.address(), id.addr());
    assert_eq!(format!("{first:?}"), format!("Unretained({id:p})"));
}

#[test]
fn references_print_their_value_unless_they_are_weak() {
    autoreleasepool(|pool| {
        let strong = Strong::new("a");
        let (borrowed, weak) = (pool.retain(&strong), Strong::downgrade(&strong));
        assert_eq!(format!("{strong:>2} {strong:?}"), r#" a "a""#);
        assert_eq!(format!("{borrowed:>2} {borrowed:?}"), r#" a "a""#);
        assert_eq!(format!("{weak:?} {pool:?}"), "(Weak) Pool(Level(1))");
        assert_eq!(weak.load_in(pool).as_deref(), Some(&"a"));
    });
}

#[test]
fn a_run_loop_prints_the_length_of_its_queue() {
    let run_loop = RunLoop::new();
    run_loop.stop();
    assert_eq!(format!("{run_loop:?}"), "RunLoop { queued: 1, .. }");
    assert_eq!(format!("{:?}", run_loop.handle()), "Handle { .. }");
}

#[test]
fn errors_say_their_cause() {
    assert_eq!(Closed.to_string(), "the run loop has been dropped");
    assert!(OutOfTurn::InUse.to_string().ends_with("is still in use"));
    assert!(OutOfTurn::Ended.to_string().contains("ended with the pool"));
    assert_eq!(BadPop::Null.to_string(), "the token is null");
}
