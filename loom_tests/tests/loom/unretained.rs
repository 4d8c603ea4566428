//! A weak store of an object that the storing thread holds no reference to. A table of unretained
//! pointers makes that valid: each dealloc takes its object out, under the table's lock.

use crate::search;
use arcspec_loom::raw::{self, Id};
use arcspec_loom::simulation::{self, AtomicPtr, Kernel, Mutex};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

type Table = Mutex<Id>;

extern "C" fn leave_table(_: Id, table: *mut c_void) {
    // SAFETY: the table outlives its object.
    *unsafe { &*table.cast::<Table>() }.lock() = null_mut();
}

/// A reference to the table's object, or null if its last release has come.
fn look_up(table: &Table) -> Id {
    let weak = AtomicPtr::<c_void>::new(null_mut());
    let variable = std::ptr::from_ref(&weak).cast_mut().cast();
    let object = table.lock();
    // SAFETY: the object is not freed while the lock is held.
    unsafe {
        raw::init_weak(variable, *object);
        let found = raw::load_weak_retained(variable);
        raw::destroy_weak(variable);
        found
    }
}

/// Gives whether the other thread found the object.
fn execute(kernel: Kernel) -> bool {
    simulation::start_machine();
    simulation::set_kernel(kernel);
    let table = Rc::new(Table::new(null_mut()));

    let object = raw::new_object(Some(leave_table), Rc::as_ptr(&table).cast_mut().cast());
    *table.lock() = object;
    let other = loom::thread::spawn({
        let table = table.clone();
        move || {
            let found = look_up(&table);
            let gone = table.lock().is_null();
            assert!(found.is_null() || !gone, "deallocated under a reference");
            // SAFETY: the load gave the reference.
            unsafe { raw::release(found) };
            simulation::exit_thread();
            !found.is_null()
        }
    });
    let found = simulation::race(|| {
        // SAFETY: it is ours.
        unsafe { raw::release(object) };
        other.join().unwrap()
    });
    simulation::exit_thread();
    assert!(table.lock().is_null());
    found
}

#[test]
fn the_first_weak_store_against_the_only_owners_release() {
    for kernel in [Kernel::Lacking, Kernel::Sound, Kernel::Refusing] {
        assert_eq!(search::outcomes(move || execute(kernel)), [false, true].into());
    }
}
