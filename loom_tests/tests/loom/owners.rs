//! The protocol that lets owners do without atomic instructions: its rarer paths change no outcome,
//! and the search notices each part that is missing.

use crate::check_on;
use crate::on_runtime::Owners;
use crate::program::{Program, Step::*};
use crate::scenarios::program;
use arcspec_loom::simulation::Kernel;

fn retain_against_release() -> Program {
    program(["a", "a"], "", &[Retain], &[Release])
}

/// Races on a count, on a free and on an entry, each with the number of its outcomes.
fn basic_races() -> [(Program, usize); 4] {
    [
        (retain_against_release(), 1),
        (program(["a", "a"], "", &[Release], &[Release]), 2),
        (program(["a", ""], "a", &[Release], &[Load(0)]), 2),
        (program(["a", "b"], "a", &[StoreTagged(0)], &[Store(0)]), 2),
    ]
}

#[test]
fn an_owner_may_resume_at_any_moment() {
    for (program, outcomes) in basic_races() {
        assert_eq!(check_on(&program, Kernel::Sound, Owners::Resuming), outcomes);
    }
}

#[test]
fn a_refused_fence_changes_no_outcome() {
    for (program, outcomes) in basic_races() {
        assert_eq!(check_on(&program, Kernel::Refusing, Owners::Thread(0)), outcomes);
    }
}

/// The owner's store overwrites the other thread's release.
fn lose_a_release(kernel: Kernel) {
    check_on(&retain_against_release(), kernel, Owners::Thread(0));
}

#[test]
#[should_panic = "objects have leaked"]
fn without_the_fence_a_release_is_lost() {
    lose_a_release(Kernel::FenceRemoved);
}

#[test]
#[should_panic = "objects have leaked"]
fn with_a_fence_that_restarts_nothing_a_release_is_lost() {
    lose_a_release(Kernel::RestartRemoved);
}

#[test]
#[should_panic = "objects have leaked"]
fn without_the_test_of_the_permit_a_release_is_lost() {
    lose_a_release(Kernel::TestRemoved);
}
