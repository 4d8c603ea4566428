#![expect(clippy::undocumented_unsafe_blocks, reason = "each test is balanced ARC code")]

use super::*;
use crate::raw;
use crate::tests::{alone, plain};
use crate::thread::PerThread;

const SITE: raw::CallSite = raw::CallSite::new(1);

#[test]
fn with_no_debug_option_the_fast_paths_stay_open_after_each_kind_of_return() {
    alone(|| unsafe {
        let pools = Pools::current();
        raw::autorelease(plain());
        assert!(pools.free_slot().is_some());
        raw::unsafe_claim_at(raw::autorelease_return_to(plain(), SITE), SITE);
        assert!(pools.free_slot().is_some());
        raw::autorelease_return_to(plain(), SITE);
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

#[test]
fn a_pop_across_pages_scribbles_in_a_debug_build_and_keeps_the_count_of_slots() {
    alone(|| unsafe {
        let pools = [0, 1, 2].map(|_| {
            let pool = raw::push();
            (0..599).for_each(|_| _ = raw::autorelease(plain()));
            pool
        });
        for (outer, pool) in pools.into_iter().enumerate().rev() {
            raw::pop(pool).unwrap();
            assert_eq!(raw::pool_statistics().slots_in_use, 600 * outer);
            let vacated = Pools::current().cursor.get().read();
            assert_eq!(vacated == SCRIBBLE, cfg!(debug_assertions));
        }
    });
}

#[test]
fn the_high_water_mark_follows_the_hot_page_down_and_up() {
    alone(|| unsafe {
        let (pools, pool) = (Pools::current(), raw::push());
        let fill = |count| (0..count).for_each(|_| _ = raw::autorelease(plain()));
        fill(1);
        pools.hot().unwrap().set_high_water(300);
        fill(600);
        assert_eq!(pools.hot().unwrap().high_water(), 300);
        pools.hot().unwrap().set_high_water(602);
        raw::pop(pool).unwrap();
        assert_eq!(pools.hot().unwrap().high_water(), 602);
    });
}
