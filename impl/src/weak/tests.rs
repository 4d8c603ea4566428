#![expect(clippy::undocumented_unsafe_blocks, reason = "each test is balanced ARC code")]

use super::*;
use crate::id::stripe;
use crate::tests::{alone, pause, plain, share};
use crate::{raw, weak_table};
use std::thread;

/// Runs `body` on two shared objects, the first of which has the lower stripe.
fn with_two_stripes(body: impl FnOnce([Variable; 2]) + Send) {
    alone(|| {
        let mut objects = [plain(), plain()];
        objects.sort_by_key(|&id| stripe(id));
        assert!(stripe(objects[0]) < stripe(objects[1]));
        for id in objects {
            share(id);
            assert_eq!(unsafe { storable(id) }, id);
        }
        body(objects.map(Variable::new));
        objects.into_iter().for_each(|id| unsafe { raw::release(id) });
    });
}

/// `fork` takes the tables lowest first too, so the other order would deadlock with it.
#[test]
fn a_store_across_shared_stripes_waits_for_the_lower_table_before_it_takes_the_higher() {
    with_two_stripes(|objects| {
        let id = |index: usize| objects[index].load(Relaxed);
        for (old, new) in [(0, 1), (1, 0)] {
            let variable = Variable::default();
            unsafe { init(&variable, id(old)) };
            thread::scope(|scope| {
                let lower = weak_table::lock(stripe(id(0)));
                let storer = scope.spawn(|| unsafe { _ = store(&variable, id(new)) });
                pause();
                drop(weak_table::lock(stripe(id(1))));
                assert_eq!(variable.load(Relaxed), id(old));
                drop(lower);
                storer.join().unwrap();
            });
            assert_eq!(variable.load(Relaxed), id(new));
            unsafe { destroy(&variable) };
        }
    });
}

#[test]
fn a_store_that_lost_a_race_changes_nothing() {
    with_two_stripes(|objects| unsafe {
        let [low, high] = objects.map(Variable::into_inner);
        let (winner, ids) = (raw::tagged(1), [null_mut(), low, high]);
        let variable = Variable::new(winner);
        for (old, new) in ids.into_iter().flat_map(|old| ids.map(|new| (old, new))) {
            assert!(!try_replace(&variable, old, new));
            assert_eq!((variable.load(Relaxed), weak_entry(new)), (winner, None));
        }
    });
}
