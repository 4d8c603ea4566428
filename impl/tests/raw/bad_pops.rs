use crate::*;
use raw::{BadPop, Token};
use std::cell::RefCell;
use std::rc::Rc;

/// The pop fails for this cause, and changes nothing: not even a pending return is settled.
#[track_caller]
fn assert_refused(token: Token, cause: BadPop) {
    for _ in 0..2 {
        let before = raw::describe_pools();
        assert_eq!(unsafe { raw::pop(token) }, Err(cause));
        assert_eq!(raw::describe_pools(), before);
        unsafe { raw::autorelease_return_to(plain(), SITE) };
    }
}

fn popped_pool() -> Token {
    let pool = raw::push();
    unsafe { raw::pop(pool) }.unwrap();
    pool
}

/// Runs with no pool in place, with only a placeholder, and at several fills of a page.
fn in_each_state(body: impl Fn() + Sync) {
    on_new_thread(&body);
    for entries in [0, 1, 503, 504, 1200] {
        on_new_thread(|| {
            raw::push();
            autorelease_new(entries);
            body();
        });
    }
}

#[test]
fn null() {
    in_each_state(|| assert_refused(null_mut(), BadPop::Null));
}

#[test]
fn an_object_even_the_newest_entry() {
    in_each_state(|| assert_refused(unsafe { raw::autorelease(plain()) }, BadPop::NotAToken));
    in_each_state(|| assert_refused(raw::tagged(0), BadPop::NotAToken));
}

#[test]
fn another_threads_token() {
    in_each_state(|| {
        let token = Sent(raw::push());
        in_each_state(|| assert_refused(token.get(), BadPop::OtherThread));
    });
}

#[test]
fn the_token_of_a_thread_that_has_gone() {
    let token = on_new_thread(|| Sent(raw::push()));
    in_each_state(|| assert_refused(token.get(), BadPop::OtherThread));
}

#[test]
fn a_token_popped_already() {
    in_each_state(|| assert_refused(popped_pool(), BadPop::AlreadyPopped));
}

#[test]
fn a_token_inside_a_popped_pool() {
    on_new_thread(|| unsafe {
        let (outer, inner) = (raw::push(), raw::push());
        raw::pop(outer).unwrap();
        assert_refused(inner, BadPop::AlreadyPopped);
    });
}

#[test]
fn a_token_whose_page_is_gone() {
    in_each_state(|| unsafe {
        let outer = raw::push();
        autorelease_new(1100);
        let inner = raw::push();
        raw::pop(outer).unwrap();
        assert_refused(inner, BadPop::PageGone);
    });
}

#[test]
fn a_token_whose_slot_has_been_reused() {
    let reuses: [fn(); 2] = [|| _ = raw::push(), || autorelease_new(1)];
    for reuse in reuses {
        in_each_state(|| {
            let stale = popped_pool();
            reuse();
            assert_refused(stale, BadPop::SlotReused);
        });
    }
}

#[test]
fn the_generation_wraps_after_2_to_the_18_pushes() {
    on_new_thread(|| {
        let first = popped_pool();
        assert!((1..1 << 18).all(|_| popped_pool() != first));
        assert_eq!(popped_pool(), first);
    });
}

#[test]
fn a_deallocs_pop_of_the_draining_pool_or_one_around_it() {
    in_each_state(|| unsafe {
        let log = Deallocs::default();
        let outer = raw::push();
        log.autorelease([1]);
        let draining = raw::push();
        let results = Rc::new(RefCell::new(Vec::new()));
        let record = results.clone();
        raw::autorelease(with_dealloc(move |_| {
            let tokens = [draining, outer, raw::push(), draining];
            record.replace(tokens.map(|token| raw::pop(token)).to_vec());
        }));
        raw::pop(draining).unwrap();
        let refused = Err(BadPop::Draining);
        assert_eq!(results.take(), [refused, refused, Ok(()), refused]);
        assert_eq!(log.take(), []);
        raw::pop(outer).unwrap();
        assert_eq!(log.take(), [1]);
    });
}

#[test]
fn the_marker_that_a_drain_leaves_in_its_slot() {
    in_each_state(|| unsafe {
        let (pool, result) = (raw::push(), Rc::new(RefCell::new(None)));
        let record = result.clone();
        raw::autorelease(with_dealloc(move |_| {
            record.replace(Some(raw::pop(pool.map_addr(|bits| bits | 2))));
        }));
        raw::pop(pool).unwrap();
        assert_eq!(result.take(), Some(Err(BadPop::NotAToken)));
    });
}

#[test]
fn a_run_loop_that_is_not_running() {
    on_new_thread(|| unsafe {
        assert_eq!(raw::run_loop_before_waiting(), Err(BadPop::NoRunLoop));
        raw::run_loop_entry();
        assert_eq!(raw::run_loop_exit(), Ok(()));
        assert_eq!(raw::run_loop_exit(), Err(BadPop::NoRunLoop));
    });
}
