use crate::*;
use raw::WeakEntry;
use std::cell::Cell;
use std::rc::Rc;

fn variables_on(object: Id, count: usize) -> Vec<Id> {
    let mut variables = vec![raw::tagged(0xBAD); count];
    for variable in &mut variables {
        assert_eq!(unsafe { raw::init_weak(variable, object) }, object);
    }
    variables
}

#[test]
fn four_referrers_are_inline_more_spill_and_all_are_zeroed() {
    for (referrers, spilled) in [(1, false), (4, false), (5, true), (40, true), (5000, true)] {
        let object = plain();
        let variables = variables_on(object, referrers);
        assert_eq!(unsafe { raw::weak_entry(object) }, Some(WeakEntry { referrers, spilled }));
        unsafe { raw::release(object) };
        assert_eq!(variables, vec![null_mut(); referrers]);
    }
}

#[test]
fn a_destroyed_variable_is_never_touched_and_the_rest_are_zeroed() {
    for count in 1..8 {
        for destroyed in 0..count {
            let object = plain();
            let mut variables = variables_on(object, count);
            unsafe { raw::destroy_weak(&mut variables[destroyed]) };
            variables[destroyed] = object;
            unsafe { raw::release(object) };
            assert_eq!(variables.remove(destroyed), object);
            assert_eq!(variables, vec![null_mut(); count - 1]);
        }
    }
}

#[test]
fn an_entry_lasts_from_the_first_referrer_to_the_last() {
    for count in [1, 4, 5, 1000] {
        unsafe {
            let object = plain();
            for variable in &mut variables_on(object, count) {
                assert!(raw::weak_entry(object).is_some());
                raw::destroy_weak(variable);
            }
            assert_eq!(raw::weak_entry(object), None);
            raw::release(object);
        }
    }
}

#[test]
fn variables_are_zeroed_after_the_dealloc_body() {
    unsafe {
        let seen = Rc::new(Cell::new(None));
        let variable = Rc::new(Cell::new(null_mut()));
        let (record, weak) = (seen.clone(), variable.as_ptr());
        let object =
            with_dealloc(move |_| record.set(Some((*weak, raw::load_weak_retained(weak)))));
        raw::init_weak(weak, object);
        raw::release(object);
        assert_eq!(seen.get(), Some((object, null_mut())));
        assert_eq!(variable.get(), null_mut());
    }
}
