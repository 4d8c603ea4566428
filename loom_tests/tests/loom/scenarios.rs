//! The races that the design depends on. Each states how many outcomes the model allows.

use crate::check;
use crate::program::{Program, Step, Step::*};

pub fn program(
    hands: [&'static str; 2],
    shared: &'static str,
    first: &[Step],
    second: &[Step],
) -> Program {
    Program { hands, shared, steps: [first.to_vec(), second.to_vec()], ..Program::default() }
}

#[test]
fn two_threads_use_their_own_pages_and_release_newest_first() {
    let steps = |name| [Push, Autorelease, New(name), Autorelease, Pop];
    assert_eq!(check(&program(["a", "b"], "", &steps('x'), &steps('y'))), 1);
}

#[test]
fn an_object_in_two_pools_is_deallocated_once_after_both_threads_writes() {
    let steps = [Push, Autorelease, Pop];
    assert_eq!(check(&program(["a", "a"], "", &steps, &steps)), 2);
}

#[test]
fn the_sole_owners_release_against_the_release_before_it() {
    assert_eq!(check(&program(["a", "a"], "", &[Release], &[Release])), 2);
}

#[test]
fn a_merged_run_against_a_release() {
    let run = [Push, Autorelease, Autorelease, Pop];
    assert_eq!(check(&program(["aa", "a"], "", &run, &[Release])), 2);
}

#[test]
fn retain_against_release() {
    assert_eq!(check(&program(["a", "a"], "", &[Retain, Release, Release], &[Release])), 2);
}

#[test]
fn a_claim_leaves_another_threads_return_of_the_object() {
    let steps: [&[_]; 2] = [&[Push, Return, Pop], &[ReturnAndClaim, Release]];
    assert_eq!(check(&program(["a", "a"], "", steps[0], steps[1])), 2);
}

#[test]
fn separate_hand_offs_of_one_object() {
    assert_eq!(
        check(&program(["a", "a"], "", &[ReturnAndClaim, Release], &[ReturnAndClaim, Release])),
        2
    );
}

#[test]
fn weak_load_against_last_release() {
    assert_eq!(check(&program(["a", ""], "a", &[Release], &[Load(0), Release])), 3);
}

#[test]
fn weak_load_against_last_release_and_reuse_of_the_address() {
    assert_eq!(check(&program(["a", ""], "a", &[Release, New('x'), Store(0)], &[Load(0)])), 3);
}

#[test]
fn the_first_weak_store_against_a_release_that_may_be_the_sole_owners() {
    assert_eq!(check(&program(["a", "a"], "", &[Release], &[Store(0), Release, Load(0)])), 3);
}

#[test]
fn store_against_store_in_a_null_variable() {
    assert_eq!(check(&program(["a", "b"], "", &[Store(0)], &[Store(0)])), 2);
}

#[test]
fn store_against_store_in_a_variable_with_an_object() {
    assert_eq!(check(&program(["a", "b"], "a", &[StoreTagged(0)], &[Store(0)])), 2);
}

#[test]
fn stores_that_cross_two_stripes_in_opposite_orders() {
    assert_eq!(check(&program(["b", "a"], "ab", &[Store(0)], &[Store(1)])), 1);
}

#[test]
fn store_against_dealloc_of_the_old_value() {
    assert_eq!(check(&program(["a", "b"], "a", &[Release], &[Store(0)])), 1);
}

#[test]
fn copy_against_dealloc() {
    assert_eq!(check(&program(["a", ""], "a", &[Release], &[Copy(0), LoadOwn])), 2);
}

#[test]
fn move_against_dealloc() {
    assert_eq!(check(&program(["a", ""], "a", &[Release], &[Move(0)])), 1);
}

#[test]
fn move_against_dealloc_and_a_store_of_the_reused_address() {
    let reuse = [Release, New('x'), Store(0)];
    assert_eq!(check(&program(["a", ""], "a", &reuse, &[Move(0)])), 2);
}

#[test]
fn destroy_against_dealloc() {
    assert_eq!(
        check(&Program { own: " a", ..program(["a", ""], "", &[Release], &[DestroyOwn]) }),
        1
    );
}

#[test]
fn copy_and_move_against_store() {
    for step in [Copy(0), Move(0)] {
        assert_eq!(check(&program(["ab", ""], "a", &[Store(0)], &[step])), 2);
    }
}

#[test]
fn move_of_a_tagged_pointer_against_store() {
    assert_eq!(check(&program(["a", ""], "", &[Store(0)], &[StoreTagged(0), Move(0)])), 3);
}

#[test]
fn the_spill_from_inline_referrers_against_a_load() {
    let spill = program(["a", ""], "a", &[Copy(0), Release], &[Load(0)]);
    assert_eq!(check(&Program { crowded: true, ..spill }), 2);
}

#[test]
fn thread_exit_against_a_weak_load() {
    assert_eq!(check(&program(["a", ""], "a", &[Autorelease, Exit], &[Load(0)])), 2);
}

#[test]
fn a_thread_that_starts_again_against_a_release() {
    assert_eq!(check(&program(["a", "a"], "", &[Release], &[Exit, Release])), 2);
}

#[test]
fn memory_freed_on_one_thread_against_allocation_on_the_other() {
    let allocate = [Exit, New('x'), New('y')];
    assert_eq!(check(&program(["ab", ""], "", &[Release, Release, Exit], &allocate)), 1);
}

#[test]
fn retain_against_retain() {
    assert_eq!(check(&program(["a", "a"], "", &[Retain], &[Retain])), 1);
}

#[test]
fn a_release_of_one_object_against_the_owners_use_of_another() {
    assert_eq!(check(&program(["a", "b"], "a", &[Retain, StoreNil(0)], &[Release])), 1);
}

#[test]
fn a_last_release_against_the_owners_copy() {
    assert_eq!(check(&program(["", "a"], "a", &[Copy(0), DestroyOwn], &[Release])), 1);
}
