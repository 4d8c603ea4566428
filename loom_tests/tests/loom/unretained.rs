//! A weak store of an object that the storing thread holds no reference to. A table of unretained
//! pointers makes that valid: each dealloc takes its object out, under the table's lock.

use arcspec_loom::raw::{self, Id};
use arcspec_loom::simulation::{self, AtomicPtr};
use loom::sync::Mutex;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

type Table = Mutex<Id>;

extern "C" fn leave_table(_: Id, table: *mut c_void) {
    // SAFETY: the table outlives its object.
    *unsafe { &*table.cast::<Table>() }.lock().unwrap() = null_mut();
}

/// A reference to the table's object, or null if its last release has come.
fn look_up(table: &Table) -> Id {
    let weak = AtomicPtr::<c_void>::new(null_mut());
    let variable = std::ptr::from_ref(&weak).cast_mut().cast();
    let object = table.lock().unwrap();
    // SAFETY: the object is not freed while the lock is held.
    unsafe {
        raw::init_weak(variable, *object);
        let found = raw::load_weak_retained(variable);
        raw::destroy_weak(variable);
        found
    }
}

#[test]
fn the_first_weak_store_against_the_only_owners_release() {
    for biased in [false, true] {
        crate::on_runtime::search(Some(crate::PREEMPTIONS)).check(move || {
            simulation::exit_thread();
            let table = Rc::new(Table::new(null_mut()));
            let object = raw::new_object(Some(leave_table), Rc::as_ptr(&table).cast_mut().cast());
            *table.lock().unwrap() = object;
            // Every static is made here: loom would order its maker before all its users.
            // SAFETY: balanced.
            unsafe { raw::release(look_up(&table)) };
            let first = std::mem::replace(&mut *table.lock().unwrap(), null_mut());
            // SAFETY: it is ours.
            unsafe { raw::release(first) };

            let object = raw::new_object(Some(leave_table), Rc::as_ptr(&table).cast_mut().cast());
            *table.lock().unwrap() = object;
            if biased {
                simulation::claim_stripe(object);
            }
            let other = loom::thread::spawn({
                let table = table.clone();
                move || {
                    let found = look_up(&table);
                    let gone = table.lock().unwrap().is_null();
                    assert!(found.is_null() || !gone, "deallocated under a reference");
                    // SAFETY: the load gave the reference.
                    unsafe { raw::release(found) };
                    simulation::exit_thread();
                }
            });
            // SAFETY: it is ours.
            unsafe { raw::release(object) };
            other.join().unwrap();
            simulation::exit_thread();
            assert!(table.lock().unwrap().is_null());
        });
    }
}
