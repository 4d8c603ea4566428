//! Strong and weak references, on one thread and on several.

use crate::{Log, on_a_thread};
use arcspec_runtime::{Strong, Weak, autoreleasepool};
use std::cell::Cell;
use std::fmt::Debug;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

#[test]
fn values_of_any_size_and_alignment_keep_their_place() {
    #[derive(Clone, Debug, PartialEq)]
    #[repr(align(256))]
    struct Aligned<T>(T);

    fn check<T: Clone + Debug + PartialEq + 'static>(value: T) {
        let object = Strong::new(value.clone());
        let place = &raw const *object;
        assert!(place.is_aligned());
        autoreleasepool(|pool| {
            let borrowed = pool.autorelease(object).into_ref();
            assert_eq!((borrowed, &raw const *borrowed), (&value, place));
        });
    }
    check(());
    check((1u8, 2u32));
    check(u128::MAX);
    check([7u64; 4]);
    check([7u8; 33]);
    check(Aligned(()));
    check(Aligned(String::from("text")));
    check(Box::<str>::from("unsized"));
}

#[test]
fn a_value_outside_pools_may_borrow_from_the_stack() {
    let total = Cell::new(0);
    let object = Strong::new(&total);
    Strong::downgrade(&object).load().unwrap().set(3);
    assert_eq!(total.get(), 3);
}

#[test]
fn weak_variables_may_move_and_their_clones_are_separate() {
    let (a, b) = (Strong::new('a'), Strong::new('b'));
    let mut variables = vec![Strong::downgrade(&a)];
    (0..40).for_each(|index| variables.push(variables[index].clone()));
    variables[0].store(Some(&b));
    variables[1].set(Some(&b));
    variables[2].store(None);
    variables.reverse();
    let read = || String::from_iter(variables.iter().filter_map(Weak::load).map(|c| *c));
    assert_eq!(read(), "a".repeat(38) + "bb");
    drop(a);
    assert_eq!(read(), "bb");
}

#[test]
fn a_forgotten_weak_variable_can_still_be_zeroed() {
    let log = Log::default();
    std::mem::forget(Strong::downgrade(&log.object("gone")));
    assert_eq!(log.take(), "gone");
}

#[test]
fn a_drop_finds_weak_references_to_itself_empty() {
    struct Node(Weak<Node>, Rc<Weak<Node>>, Rc<Cell<bool>>);

    impl Drop for Node {
        fn drop(&mut self) {
            assert!(self.0.load().is_none() && self.0.clone().load().is_none());
            autoreleasepool(|pool| assert!(self.1.load_in(pool).is_none()));
            self.1.store(None);
            self.2.set(true);
        }
    }

    let (outside, dropped) = (Rc::new(Weak::new()), Rc::new(Cell::new(false)));
    let node = Strong::new(Node(Weak::new(), outside.clone(), dropped.clone()));
    node.0.store(Some(&node));
    outside.store(Some(&node));
    autoreleasepool(|pool| _ = pool.autorelease(node));
    assert!(dropped.get());
}

#[test]
fn references_and_borrows_cross_threads() {
    let log = Log::default();
    let object = log.object("shared");
    let weak = Strong::downgrade(&object);
    let kept = autoreleasepool(|pool| {
        let borrowed = pool.autorelease(object);
        thread::scope(|scope| scope.spawn(move || borrowed.as_strong().clone()).join()).unwrap()
    });
    assert_eq!(log.take(), "");
    on_a_thread(move || {
        autoreleasepool(|pool| _ = pool.autorelease(kept));
        assert!(weak.load().is_none());
    });
    assert_eq!(log.take(), "shared");
}

#[test]
fn loads_that_race_stores_and_last_releases_see_only_live_values() {
    struct Counted<'a>(Box<usize>, &'a AtomicUsize);

    impl Drop for Counted<'_> {
        fn drop(&mut self) {
            *self.0 = 0;
            self.1.fetch_add(1, Relaxed);
        }
    }

    const EACH: usize = 20_000;
    let dropped = AtomicUsize::new(0);
    let variable = Weak::new();
    let race = || {
        for number in 1..=EACH {
            let object = Strong::new(Counted(Box::new(number), &dropped));
            variable.store(Some(&object));
            drop(object);
            assert!(variable.clone().load().is_none_or(|seen| *seen.0 != 0));
        }
    };
    thread::scope(|scope| {
        scope.spawn(race);
        race();
    });
    assert_eq!(dropped.load(Relaxed), 2 * EACH);
}

#[test]
fn values_of_any_size_and_alignment_are_held_and_dropped() {
    #[derive(Clone, Debug, PartialEq)]
    #[repr(align(256))]
    struct Aligned(u8);

    fn check<T: Clone + PartialEq + std::fmt::Debug>(value: T) {
        let object = Strong::new(value.clone());
        assert!((&raw const *object).is_aligned());
        assert_eq!(*object, value);
    }
    let owned = std::rc::Rc::new(0);
    check(());
    check(7u8);
    check(owned.clone());
    check((owned.clone(), [1usize; 3]));
    check((owned.clone(), [1usize; 4]));
    check((owned.clone(), Aligned(9)));
    assert_eq!(std::rc::Rc::strong_count(&owned), 1);
}
