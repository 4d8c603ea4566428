//! Each entry point's own effect. The conformance suite checks them in combination.

use crate::*;

/// The object's count, the slots in use, and whether a return is pending.
fn state(object: Id) -> (usize, usize, bool) {
    let pools = raw::pool_statistics();
    let count = unsafe { raw::retain_count(object) };
    (count, pools.slots_in_use, pools.pending_return)
}

#[test]
fn each_strong_entry_point_returns_its_argument_and_has_its_effect() {
    type Step = (unsafe fn(Id) -> Id, (usize, usize, bool));
    let steps: [Step; 16] = [
        (raw::retain, (2, 0, false)),
        (raw::autorelease, (2, 1, false)),
        (raw::retain_autorelease, (3, 2, false)),
        (|id| unsafe { raw::retain_autorelease_return_to(id, SITE) }, (4, 2, true)),
        (|id| unsafe { raw::claim_at(id, SITE) }, (4, 2, false)),
        (|id| unsafe { raw::claim_at(id, SITE) }, (5, 2, false)),
        (|id| unsafe { raw::autorelease_return_to(id, SITE) }, (5, 2, true)),
        (|id| unsafe { raw::unsafe_claim_at(id, SITE) }, (4, 2, false)),
        (|id| unsafe { raw::unsafe_claim_at(id, SITE) }, (4, 2, false)),
        (|id| unsafe { raw::autorelease_return_to(id, SITE) }, (4, 2, true)),
        (|id| unsafe { raw::retain_autorelease_return_to(id, SITE) }, (5, 3, true)),
        (raw::unsafe_claim, (5, 3, true)),
        (raw::claim, (6, 3, true)),
        (raw::autorelease_return, (6, 5, false)),
        (raw::retain_autorelease_return, (7, 6, false)),
        (raw::retain_autorelease, (8, 7, false)),
    ];
    on_new_thread(|| unsafe {
        let object = plain();
        for (step, (call, after)) in steps.into_iter().enumerate() {
            for id in [object, null_mut(), raw::tagged(1)] {
                assert_eq!((call(id), state(object)), (id, after), "step {step}");
            }
        }
        raw::release(object);
    });
}

/// Each kind of claim, and the count that it leaves an object with if it gets no hand-off.
type Claim = (unsafe fn(Id, CallSite) -> Id, usize);
const CLAIMS: [Claim; 2] = [(raw::claim_at, 2), (raw::unsafe_claim_at, 1)];

#[test]
fn a_claim_of_another_object_puts_the_return_in_the_pool() {
    for (claim, count) in CLAIMS {
        on_new_thread(|| unsafe {
            let (returned, other) = (raw::autorelease_return_to(plain(), SITE), plain());
            assert_eq!(claim(other, SITE), other);
            assert_eq!(state(other), (count, 1, false));
            assert_eq!(raw::retain_count(returned), 1);
            (0..count).for_each(|_| raw::release(other));
        });
    }
}

#[test]
fn a_claim_at_another_site_or_at_zero_puts_the_return_in_the_pool() {
    for (claim, count) in CLAIMS {
        for [returned_to, claimed_at] in [[1, 2], [0, 0]].map(|sites| sites.map(CallSite::new)) {
            on_new_thread(|| unsafe {
                let object = claim(raw::autorelease_return_to(plain(), returned_to), claimed_at);
                assert_eq!(state(object), (count, 1, false));
                (1..count).for_each(|_| raw::release(object));
            });
        }
    }
}

#[test]
fn a_strong_store_retains_before_it_releases() {
    unsafe {
        let log = Deallocs::default();
        let (mut variable, second) = (log.object(1), log.object(2));
        raw::store_strong(&mut variable, variable);
        assert_eq!(log.take(), []);
        raw::store_strong(&mut variable, second);
        assert_eq!((variable, state(second).0, log.take()), (second, 2, vec![1]));
        (0..2).for_each(|_| raw::release(second));
    }
}

#[test]
fn a_dying_object_enters_no_pool_and_no_weak_variable_and_dies_once() {
    on_new_thread(|| unsafe {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let record = seen.clone();
        raw::release(with_dealloc(move |dying| {
            let mut seen = record.lock().unwrap();
            for call in [
                raw::retain,
                raw::autorelease,
                raw::retain_autorelease,
                |id| raw::autorelease_return_to(id, SITE),
                |id| raw::retain_autorelease_return_to(id, SITE),
            ] {
                seen.push((call(dying) == dying, state(dying)));
                raw::release(dying);
            }
            let mut variable = raw::tagged(1);
            for store in [raw::init_weak, raw::store_weak] {
                seen.push((store(&mut variable, dying).is_null(), state(variable)));
            }
        }));
        assert_eq!(*seen.lock().unwrap(), [(true, (0, 0, false)); 7]);
    });
}

#[test]
fn weak_stores_loads_copies_and_moves_handle_each_kind_of_id() {
    on_new_thread(|| unsafe {
        let [first, second] = [plain(), plain()];
        let ids = [null_mut(), raw::tagged(1), first, second];
        for (old, new) in ids.into_iter().flat_map(|old| ids.map(|new| (old, new))) {
            let [mut source, mut copy, mut moved] = [raw::tagged(0xBAD); 3];
            raw::init_weak(&mut source, old);
            assert_eq!(raw::store_weak(&mut source, new), new);
            raw::copy_weak(&mut copy, &mut source);
            raw::move_weak(&mut moved, &mut source);
            assert_eq!([source, copy, moved], [null_mut(), new, new]);

            let pool = raw::push();
            assert_eq!(raw::load_weak(&mut copy), new);
            assert_eq!(raw::load_weak_retained(&mut moved), new);
            for object in [first, second] {
                let referrers = raw::weak_entry(object).map(|entry| entry.referrers);
                let expected = if object == new { (3, Some(2)) } else { (1, None) };
                assert_eq!((raw::retain_count(object), referrers), expected);
            }
            raw::release(new);
            raw::pop_or_abort(pool);
            raw::destroy_weak(&mut copy);
            raw::destroy_weak(&mut moved);
            assert_eq!([copy, moved], [null_mut(); 2]);
        }
        raw::release(first);
        raw::release(second);
    });
}
