use crate::*;

#[test]
fn a_thread_with_no_pool_holds_its_temporaries_in_its_own_pages_until_it_exits() {
    on_new_thread(|| {
        let log = Deallocs::default();
        log.autorelease([0]);
        let ours = raw::pool_statistics();
        on_new_thread(|| {
            assert_eq!(page_fill(), []);
            log.autorelease(1..=600);
            assert_eq!(page_fill(), [505, 95]);
            assert!(
                raw::pool_statistics()
                    .pages
                    .iter()
                    .all(|page| page.address != ours.pages[0].address)
            );
            assert_eq!(log.take(), []);
        });
        assert_eq!(log.take(), Vec::from_iter((1..=600).rev()));
        assert_eq!(raw::pool_statistics(), ours);
    });
}

#[test]
fn exit_drains_a_return_that_is_all_the_thread_ever_did() {
    let log = Deallocs::default();
    let object = Sent(log.object(1));
    on_new_thread(|| unsafe { _ = raw::autorelease_return_to(object.get(), SITE) });
    assert_eq!(log.take(), [1]);
}

#[test]
fn exit_drains_what_deallocs_and_thread_local_destructors_add() {
    struct Late(Deallocs);

    impl Drop for Late {
        fn drop(&mut self) {
            let log = self.0.clone();
            unsafe { raw::autorelease(with_dealloc(move |_| log.autorelease(1..=600))) };
        }
    }
    thread_local!(static LATE: std::cell::Cell<Option<Late>> = const { std::cell::Cell::new(None) });

    let log = Deallocs::default();
    on_new_thread(|| {
        LATE.set(Some(Late(log.clone())));
        raw::push();
        log.autorelease([0]);
    });
    let mut deallocs = log.take();
    deallocs.sort();
    assert_eq!(deallocs, Vec::from_iter(0..=600));
}

#[test]
fn run_loops_nest() {
    on_new_thread(|| unsafe {
        let log = Deallocs::default();
        for number in [1, 2] {
            raw::run_loop_entry();
            log.autorelease([number]);
        }
        raw::run_loop_before_waiting().unwrap();
        assert_eq!(log.take(), [2]);
        log.autorelease([3]);
        for expected in [3, 1] {
            raw::run_loop_exit().unwrap();
            assert_eq!(log.take(), [expected]);
        }
    });
}
