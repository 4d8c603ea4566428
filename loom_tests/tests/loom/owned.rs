//! Associations and atomic properties. Each race lists its outcomes itself.

use crate::search;
use arcspec_loom::raw::{self, Id};
use arcspec_loom::simulation::{self, AtomicPtr, Kernel};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{null, null_mut};

const RETAIN: usize = 1;
const ATOMIC_RETAIN: usize = 0o1401;

/// Counts the objects that are not yet deallocated.
#[derive(Default)]
struct Live(Cell<usize>);

impl Live {
    fn object(&self) -> Id {
        extern "C" fn count_dealloc(_: Id, live: *mut c_void) {
            // SAFETY: the count outlives its objects.
            unsafe { &*live.cast::<Live>() }.0.update(|live| live - 1);
        }
        self.0.update(|live| live + 1);
        raw::new_object(Some(count_dealloc), std::ptr::from_ref(self).cast_mut().cast())
    }
}

/// Searches a program with and without owners. It must leave no object and no weak entry.
#[track_caller]
fn check<const N: usize>(program: fn(&Live) -> bool, outcomes: [bool; N]) {
    for kernel in [Kernel::Lacking, Kernel::Sound] {
        let seen = search::outcomes(move || {
            simulation::start_machine();
            simulation::start_side_tables();
            simulation::set_kernel(kernel);
            let live = Live::default();
            let outcome = program(&live);
            simulation::exit_thread();
            assert_eq!((live.0.get(), raw::weak_entry_count()), (0, 0));
            outcome
        });
        assert_eq!(seen, outcomes.into(), "{kernel:?}");
    }
}

/// Races the thread that made the objects against another, and gives the other's result.
fn race<R: 'static>(ours: impl FnOnce(), theirs: impl FnOnce() -> R + 'static) -> R {
    let other = loom::thread::spawn(|| {
        let result = theirs();
        simulation::exit_thread();
        result
    });
    simulation::race(|| {
        ours();
        other.join().unwrap()
    })
}

/// Whether `get` gives `old`. Whatever it gives must be live until the pop.
fn gets(old: Id, get: impl FnOnce() -> Id) -> bool {
    let pool = raw::push();
    let value = get();
    // SAFETY: the pool keeps the value, unless the runtime is at fault, which loom reports.
    unsafe {
        assert_ne!(raw::retain_count(value), 0);
        raw::pop(pool).unwrap();
    }
    value == old
}

#[test]
fn an_atomic_get_against_a_set() {
    // SAFETY: the owner is kept until the race is over, and each release is of our own reference.
    let program = |live: &Live| unsafe {
        let (owner, old) = (live.object(), live.object());
        raw::set_associated(owner, null(), old, ATOMIC_RETAIN);
        raw::release(old);
        let got_old = race(
            || raw::set_associated(owner, null(), raw::tagged(1), ATOMIC_RETAIN),
            move || gets(old, || raw::get_associated(owner, null())),
        );
        raw::release(owner);
        got_old
    };
    check(program, [false, true]);
}

#[test]
fn an_atomic_getter_against_a_setter() {
    // SAFETY: the slot outlives the race, and has the only reference.
    let program = |live: &Live| unsafe {
        let old = live.object();
        // Its address decides a stripe, so it must be the same in each execution.
        static mut SLOT: Id = null_mut();
        let slot = &raw mut SLOT;
        *slot = old;
        race(
            || raw::set_property(slot, raw::tagged(1), true, false),
            move || gets(old, || raw::get_property(slot, true)),
        )
    };
    check(program, [false, true]);
}

#[test]
fn two_first_associations_on_one_owner() {
    // SAFETY: the owner and the values are kept until the race is over.
    let program = |live: &Live| unsafe {
        let [owner, ours, theirs] = [(); 3].map(|()| live.object());
        race(
            || raw::set_associated(owner, null(), ours, RETAIN),
            move || raw::set_associated(owner, null(), theirs, RETAIN),
        );
        let ours_stays = raw::get_associated(owner, null()) == ours;
        [ours, theirs, owner].into_iter().for_each(|object| raw::release(object));
        ours_stays
    };
    check(program, [false, true]);
}

/// Both set a flag in the owner's state, and the teardown needs both.
fn associate_against_weak_store(live: &Live, maker_associates: bool) -> bool {
    let (owner, weak) = (live.object(), AtomicPtr::<c_void>::new(null_mut()));
    let variable = std::ptr::from_ref(&weak).cast_mut().cast();
    // SAFETY: the owner and the variable are kept until the race is over.
    unsafe {
        let step = move |associates| match associates {
            true => raw::set_associated(owner, null(), raw::tagged(1), RETAIN),
            false => _ = raw::init_weak(variable, owner),
        };
        race(|| step(maker_associates), move || step(!maker_associates));
        raw::release(owner);
        raw::load_weak_retained(variable).is_null() && raw::get_associated(owner, null()).is_null()
    }
}

#[test]
fn a_first_association_against_a_first_weak_store() {
    check(|live| associate_against_weak_store(live, true), [true]);
    check(|live| associate_against_weak_store(live, false), [true]);
}

#[test]
fn a_first_association_against_a_release_is_seen_by_either_threads_teardown() {
    // SAFETY: each thread releases a reference of its own, and a get never reads its owner.
    let program = |live: &Live| unsafe {
        let owner = raw::retain(live.object());
        race(
            || raw::release(owner),
            move || {
                // Retaining a real value would pause the maker, and so hide a race on the flag.
                raw::set_associated(owner, null(), raw::tagged(1), RETAIN);
                raw::release(owner);
            },
        );
        raw::get_associated(owner, null()).is_null()
    };
    check(program, [true]);
}
