#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each test is balanced ARC code"
)]

use super::*;
use crate::raw;
use crate::tests::{alone, plain};

#[test]
fn with_no_debug_option_the_fast_paths_stay_open_after_each_kind_of_return() {
    alone(|| unsafe {
        let pools = Pools::current();
        raw::autorelease(plain());
        assert!(pools.free_slot().is_some());
        raw::unsafe_claim(raw::autorelease_return(plain()));
        assert!(pools.free_slot().is_some());
        raw::autorelease_return(plain());
        assert!(pools.free_slot().is_none());
        let pool = pools.push();
        assert!(pools.hot_boundary(Marker::from_token(pool)).is_some());
        assert!(pools.pop_if_empty(pool));
    });
}

#[test]
fn a_marker_that_is_left_in_a_vacated_slot_is_not_an_open_pool() {
    alone(|| unsafe {
        raw::autorelease(plain());
        let pool = raw::push();
        raw::pop(pool).unwrap();
        // A release build does not scribble.
        Pools::current().cursor.get().write(pool.addr());
        assert_eq!(raw::pop(pool), Err(BadPop::AlreadyPopped));
    });
}
