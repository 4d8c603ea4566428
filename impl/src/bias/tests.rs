use super::*;

/// The requests in a row that it takes to earn a stripe.
fn requests_to_earn(requests: &Requests) -> usize {
    let visitor = Visitor::new();
    let earned = |_: &usize| matches!(requests.request(&visitor), Answer::Earned);
    (1..1 << 20).find(earned).unwrap()
}

#[test]
fn the_slabs_take_the_64_stripes_in_turn() {
    let at = |address| stripe(std::ptr::without_provenance_mut(address));
    let addresses = [0xFFE0, 0x1_0000, 0x3F_FFE0, 0x40_0000, 0x7F00_0045_0020];
    assert_eq!(addresses.map(at), [0, 1, 63, 0, 5]);
}

#[test]
fn two_requests_in_a_row_earn_a_stripe_and_a_rival_restarts_the_count() {
    let (requests, ours, theirs) = (Requests::new(), Visitor::new(), Visitor::new());
    assert!(matches!(requests.request(&ours), Answer::NotYet));
    assert!(matches!(requests.request(&theirs), Answer::Contested));
    assert!(matches!(requests.request(&ours), Answer::Contested));
    assert!(matches!(requests.request(&ours), Answer::Earned));
    assert!(matches!(requests.request(&ours), Answer::NotYet));
}

#[test]
fn each_taking_back_doubles_the_requests_up_to_1024() {
    let requests = Requests::new();
    for needed in [4, 8, 16, 32, 64, 128, 256, 512, 1024, 1024] {
        requests.back_off(Duration::ZERO);
        assert_eq!(requests_to_earn(&requests), needed);
    }
}

#[test]
fn a_slow_taking_back_is_repaid_sixteenfold_up_to_a_limit() {
    let requests = Requests::new();
    for (microseconds, needed) in [(100, 1600), (1_000_000, 131_072), (0, 1024)] {
        requests.back_off(Duration::from_micros(microseconds));
        assert_eq!(requests.needed.load(Relaxed), needed);
    }
}

#[test]
fn a_pop_releases_a_run_of_equal_entries_in_one_visit() {
    crate::tests::alone(|| {
        let (object, left) = (crate::Strong::new(()), &Bias::current().visits_to_request);
        let before = crate::autoreleasepool(|pool| {
            (0..10).for_each(|_| _ = pool.retain(&object));
            left.get()
        });
        assert_eq!(before - left.get(), 1);
    });
}

#[cfg(target_os = "linux")]
mod with_a_heavy_fence {
    use super::*;
    use crate::tests::{alone, on_new_thread, pause, while_held};

    fn id_in(stripe: usize) -> Id {
        std::ptr::without_provenance_mut(stripe * platform::CELL_SLAB_SIZE)
    }

    fn own(stripe: usize) {
        drop(visit([stripe]));
        take_stripe(stripe);
        assert!(is_biased(id_in(stripe)));
    }

    #[test]
    fn a_stripe_is_earned_in_502_visits_and_its_owners_exit_resets_the_number() {
        alone(|| {
            on_new_thread(|| {
                own(3);
                REQUESTS[3].back_off(Duration::ZERO);
            });
            assert!(exclusive_visit(id_in(3)).is_none());
            assert_eq!((0..1000).position(|_| visit([3]).exclusive), Some(502));
            assert!(exclusive_visit(id_in(3)).is_some());
            assert!(exclusive_visit(id_in(4)).is_none());
        });
    }

    #[test]
    fn a_visit_announces_its_stripes_until_it_ends_and_is_exclusive_if_it_owns_all() {
        alone(|| {
            own(5);
            for (stripes, bits, is_exclusive) in [([5, 5], 0x20, true), ([5, 6], 0x60, false)] {
                let visit = visit(stripes);
                let announced = &visit.visitor.stripes;
                assert_eq!((announced.load(Relaxed), visit.exclusive), (bits, is_exclusive));
                drop(visit);
                assert_eq!(announced.load(Relaxed), 0);
            }
            assert!(is_biased(id_in(5)));
        });
    }

    #[test]
    fn another_threads_visit_takes_a_stripe_back_and_makes_it_harder_to_earn() {
        alone(|| {
            own(7);
            on_new_thread(|| {
                own(8);
                take_stripe(7);
                assert!(!is_biased(id_in(7)));
            });
            assert!(is_biased(id_in(7)));
            on_new_thread(|| assert!(!visit([8, 7]).exclusive));
            assert!(!is_biased(id_in(7)));
            assert!(REQUESTS[7].needed.load(Relaxed) >= 4);
            assert!(!registry().revoke(7));
        });
    }

    #[test]
    fn taking_a_stripe_back_waits_for_its_owners_visit() {
        alone(|| {
            own(10);
            std::thread::scope(|scope| {
                let ours = visit([10]);
                let rival = scope.spawn(|| registry().revoke(10));
                while OWNERS[10].load(Relaxed) == ours.visitor.address() && !rival.is_finished() {
                    std::thread::yield_now();
                }
                pause();
                assert_eq!(OWNERS[10].load(Relaxed), CLOSED);
                drop(ours);
                assert!(rival.join().unwrap());
            });
            assert_eq!(OWNERS[10].load(Relaxed), SHARED);
        });
    }

    #[test]
    fn a_change_of_owner_does_not_wait_for_visits_to_other_stripes() {
        alone(|| while_held(|| visit([0, 12]), || own(11)));
    }

    #[test]
    fn a_thread_reuses_the_visitor_of_one_that_has_gone() {
        let visitor = || on_new_thread(|| visit([13]).visitor.address());
        alone(|| assert_eq!(visitor(), visitor()));
    }
}
