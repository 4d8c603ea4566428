//! The model, held to the behaviour that it documents.

use arcspec_model::{Client, Entry, Id, Model, Policy, Pool};
use std::cell::{Cell, RefCell};

type Body = Box<dyn FnOnce(&Model<Log>, Id)>;

/// Records callbacks, and runs one body in the next dealloc.
#[derive(Default)]
struct Log {
    deallocs: RefCell<Vec<Id>>,
    releases: Cell<u32>,
    body: Cell<Option<Body>>,
}

impl Client for Log {
    fn dealloc(&self, model: &Model<Self>, object: Id) {
        self.deallocs.borrow_mut().push(object);
        if let Some(body) = self.body.take() {
            body(model, object);
        }
    }

    fn will_release(&self, _: Id) {
        self.releases.set(self.releases.get() + 1);
    }
}

/// A model with two objects.
fn start() -> (Model<Log>, Id, Id) {
    let model = Model::new(Log::default());
    let (a, b) = (model.new_object(), model.new_object());
    (model, a, b)
}

fn gone(model: &Model<Log>) -> Vec<Id> {
    model.client().deallocs.take()
}

fn in_next_dealloc(model: &Model<Log>, body: impl FnOnce(&Model<Log>, Id) + 'static) {
    model.client().body.set(Some(Box::new(body)));
}

#[test]
fn the_last_release_deallocates() {
    let (model, a, b) = start();
    assert_eq!((a, b), (Id::Object(0), Id::Object(1)));
    model.retain(model.retain(a));
    model.release(a);
    assert_eq!((model.count(a), gone(&model)), (Some(2), vec![]));
    model.release(a);
    model.release(a);
    assert_eq!((gone(&model), model.client().releases.get()), (vec![a], 3));
    model.forget_objects();
    assert_eq!(model.new_object(), Id::Object(0));
}

#[test]
fn a_strong_store_retains_before_it_releases() {
    let (model, a, b) = start();
    model.store_strong(a, |_| a);
    model.store_strong(a, |_| b);
    assert_eq!((model.count(a), gone(&model)), (Some(2), vec![b]));
}

#[test]
fn a_dying_object_ignores_counts_pools_and_weak_stores() {
    let (model, a, _) = start();
    model.store_weak(1, a);
    in_next_dealloc(&model, |model, this| {
        model.release(model.autorelease(model.autorelease_return(model.retain(this))));
        model.release(this);
        assert_eq!(model.entries(), []);
        assert_eq!((model.load_weak_retained(1), model.store_weak(2, this)), (Id::Nil, Id::Nil));
        assert_eq!(model.weak_bits(1), this);
    });
    model.release(a);
    assert_eq!((gone(&model), model.weak_bits(1)), (vec![a], Id::Nil));
}

#[test]
fn a_pop_drains_newest_first_with_what_deallocs_add() {
    let (model, a, b) = start();
    let (kept, c) = (model.new_object(), model.new_object());
    model.autorelease(kept);
    let pool = model.push();
    model.autorelease(a);
    model.push();
    model.autorelease(b);
    in_next_dealloc(&model, move |model, _| _ = model.autorelease_return(c));
    model.pop(pool);
    assert_eq!((gone(&model), model.entries()), (vec![b, c, a], vec![Entry::Release(kept)]));
}

#[test]
fn only_counted_and_immortal_objects_enter_pools() {
    let (model, a, _) = start();
    model.autorelease_return(a);
    for id in [Id::Nil, Id::Tagged(1)] {
        model.unsafe_claim(model.claim(model.autorelease_return(model.autorelease(id))));
    }
    assert_eq!(model.entries(), [Entry::Release(a)]);
    model.autorelease(Id::Immortal);
    assert_eq!(model.entries(), [Entry::Release(a), Entry::Release(Id::Immortal)]);
}

#[test]
fn a_claim_at_the_call_site_takes_the_reference() {
    let (model, a, b) = start();
    assert_eq!((model.return_and_claim(a), model.return_and_unsafe_claim(b)), (a, b));
    assert_eq!((model.count(a), model.entries(), gone(&model)), (Some(1), vec![], vec![b]));
}

#[test]
fn a_claim_in_a_later_call_leaves_a_return_in_the_pool() {
    let (model, a, _) = start();
    assert_eq!(model.unsafe_claim(model.autorelease_return(a)), a);
    model.release(model.claim(a));
    assert_eq!((model.count(a), model.entries()), (Some(1), vec![Entry::Release(a)]));
}

#[test]
fn weak_variables_are_copied_moved_and_destroyed() {
    let (model, a, _) = start();
    assert_eq!(model.store_weak(1, a), a);
    model.copy_weak(2, 1);
    model.move_weak(3, 1);
    assert_eq!([1, 2, 3].map(|variable| model.weak_bits(variable)), [Id::Nil, a, a]);
    assert_eq!((model.load_weak(2), model.load_weak_retained(3)), (a, a));
    assert_eq!((model.count(a), model.entries()), (Some(3), vec![Entry::Release(a)]));
    model.destroy_weak(2);
    assert_eq!(model.weak_bits(2), Id::Nil);
}

#[test]
fn each_thread_has_its_own_pools_which_its_exit_drains() {
    let (model, a, b) = start();
    model.autorelease(a);
    model.switch_to(2);
    model.autorelease_return(b);
    model.exit_thread();
    assert_eq!(gone(&model), [b]);
    model.switch_to(0);
    assert_eq!(model.entries(), [Entry::Release(a)]);
}

#[test]
fn a_run_loop_drains_before_it_waits_and_when_it_ends() {
    let (model, a, b) = start();
    model.run_loop_entry();
    model.autorelease(a);
    model.run_loop_before_waiting();
    assert_eq!((gone(&model), model.entries()), (vec![a], vec![Entry::Boundary]));
    model.autorelease(b);
    model.run_loop_exit();
    assert_eq!((gone(&model), model.entries()), (vec![b], vec![]));
}

#[test]
#[should_panic = "is not open"]
fn a_pop_of_a_closed_pool_panics() {
    start().0.pop(Pool(0));
}

#[test]
#[should_panic = "after it was freed"]
fn a_use_after_free_panics() {
    let (model, a, _) = start();
    model.release(a);
    model.retain(a);
}

#[test]
fn an_owner_keeps_its_value_until_it_is_replaced_or_the_dealloc_has_run() {
    let (model, owner, value) = start();
    let replaced = model.new_object();
    for object in [replaced, value] {
        model.set_associated(owner, 0, object, Policy::RetainNonatomic);
        model.release(object);
    }
    assert_eq!(gone(&model), [replaced]);
    in_next_dealloc(&model, move |model, _| assert_eq!(model.count(value), Some(1)));
    model.release(owner);
    assert_eq!(gone(&model), [owner, value]);
}

#[test]
fn the_policy_of_a_set_decides_whether_its_value_is_owned_and_how_it_is_got() {
    use Policy::{Assign, Copy, CopyNonatomic, Retain, RetainNonatomic};
    for (policy, owned, pooled) in [
        (Assign, 0, 0),
        (RetainNonatomic, 1, 0),
        (CopyNonatomic, 1, 0),
        (Retain, 1, 1),
        (Copy, 1, 1),
    ] {
        let (model, owner, value) = start();
        let pool = model.push();
        model.set_associated(owner, 7, value, policy);
        assert_eq!(model.count(value), Some(1 + owned));
        assert_eq!([7, 8].map(|key| model.get_associated(owner, key)), [value, Id::Nil]);
        model.set_associated(owner, 7, Id::Nil, if policy == Assign { Retain } else { Assign });
        assert_eq!(model.count(value), Some(1 + pooled));
        model.pop(pool);
        assert_eq!(model.count(value), Some(1));
    }
}

#[test]
fn every_key_is_removed_before_the_values_go_in_order_of_key() {
    let (model, owner, last) = start();
    let first = model.new_object();
    for (key, value) in [(9, last), (2, first)] {
        model.set_associated(owner, key, value, Policy::Retain);
        model.release(value);
    }
    in_next_dealloc(&model, move |model, _| assert_eq!(model.get_associated(owner, 9), Id::Nil));
    model.remove_associated(owner);
    assert_eq!(gone(&model), [first, last]);
}

#[test]
fn a_setter_owns_its_new_value_before_it_releases_the_old() {
    let (model, old, new) = start();
    in_next_dealloc(&model, move |model, _| assert_eq!(model.count(new), Some(2)));
    model.set_property(new, |_| old);
    assert_eq!(gone(&model), [old]);
}
