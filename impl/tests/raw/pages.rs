use crate::*;

#[test]
fn the_first_page_holds_a_boundary_and_504_objects() {
    on_new_thread(|| {
        raw::push();
        autorelease_new(504);
        assert_eq!(page_fill(), [505]);
        autorelease_new(1);
        assert_eq!(page_fill(), [505, 1]);
        for page in raw::pool_statistics().pages {
            assert_eq!(page.address % 4096, 0);
            assert_eq!(page.hot, page.slots_in_use == 1);
        }
    });
}

#[test]
fn a_push_writes_its_token_into_the_slot_after_the_56_byte_header() {
    on_new_thread(|| unsafe {
        let (outer, inner) = (raw::push(), raw::push());
        let object = raw::autorelease(plain());
        let slots = (raw::pool_statistics().pages[0].address + 56) as *const [Id; 3];
        assert_eq!(*slots, [outer, inner, object]);
    });
}

#[test]
fn three_nested_pools_drain_from_the_inside_out_across_a_page_edge() {
    on_new_thread(|| unsafe {
        let log = Deallocs::default();
        let pools = [0..300, 300..700, 700..710].map(|numbers| {
            let pool = raw::push();
            log.autorelease(numbers.clone());
            (pool, numbers)
        });
        assert_eq!(page_fill(), [505, 208]);
        let fills: [&[usize]; 3] = [&[505, 197], &[301, 0], &[0]];
        for ((pool, numbers), fill) in pools.into_iter().rev().zip(fills) {
            raw::pop(pool).unwrap();
            assert_eq!(log.take(), Vec::from_iter(numbers.rev()));
            assert_eq!(page_fill(), fill);
        }
    });
}

#[test]
fn an_unused_outermost_pool_has_no_page() {
    on_new_thread(|| unsafe {
        let pool = raw::push();
        assert!(raw::pool_statistics().placeholder);
        assert_eq!(page_fill(), []);
        raw::pop(pool).unwrap();
        assert_eq!(raw::pool_statistics(), raw::PoolStatistics::default());
    });
}

#[test]
fn a_placeholder_becomes_a_boundary_when_its_pool_is_used() {
    let uses: [fn(); 3] = [
        || autorelease_new(1),
        || _ = raw::push(),
        || unsafe { _ = [plain(), plain()].map(|object| raw::autorelease_return_to(object, SITE)) },
    ];
    for use_pool in uses {
        on_new_thread(|| unsafe {
            let pool = raw::push();
            use_pool();
            assert!(!raw::pool_statistics().placeholder);
            assert_eq!(page_fill(), [2]);
            raw::pop(pool).unwrap();
            assert_eq!(page_fill(), [0]);
        });
    }
}

#[test]
fn popping_a_placeholder_releases_an_unclaimed_return() {
    on_new_thread(|| unsafe {
        let (log, pool) = (Deallocs::default(), raw::push());
        raw::autorelease_return_to(log.object(1), SITE);
        assert!(raw::pool_statistics().pending_return);
        raw::pop(pool).unwrap();
        assert_eq!(log.take(), [1]);
    });
}

#[test]
fn claimed_returns_and_tagged_pointers_take_no_slot() {
    on_new_thread(|| unsafe {
        raw::push();
        raw::release(raw::claim_at(raw::autorelease_return_to(plain(), SITE), SITE));
        raw::autorelease(raw::tagged(5));
        raw::retain_autorelease_return_to(raw::tagged(5), SITE);
        let pools = raw::pool_statistics();
        assert!(pools.placeholder && !pools.pending_return && pools.pages.is_empty());
    });
}

#[test]
fn a_pop_keeps_one_empty_child_from_252_slots_in_use() {
    for (used, fill) in
        [(251, vec![251]), (252, vec![252, 0]), (504, vec![504, 0]), (505, vec![505, 0])]
    {
        on_new_thread(|| unsafe {
            autorelease_new(used);
            let pool = raw::push();
            autorelease_new(2000);
            raw::pop(pool).unwrap();
            assert_eq!(page_fill(), fill);
        });
    }
}

#[test]
fn popping_an_empty_pool_frees_the_child_too() {
    on_new_thread(|| unsafe {
        autorelease_new(251);
        let (outer, inner) = (raw::push(), raw::push());
        autorelease_new(600);
        raw::pop(inner).unwrap();
        assert_eq!(page_fill(), [252, 0]);
        raw::pop(outer).unwrap();
        assert_eq!(page_fill(), [251]);
    });
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "needs a debug build")]
fn vacated_slots_are_scribbled() {
    on_new_thread(|| unsafe {
        let pool = raw::push();
        raw::retain_autorelease(raw::autorelease(plain()));
        raw::pop(raw::push()).unwrap();
        raw::pop(pool).unwrap();
        let slots = (raw::pool_statistics().pages[0].address + 56) as *const [u8; 32];
        assert_eq!(*slots, [0xA3; 32]);
    });
}

#[test]
fn a_million_entries_drain_on_a_small_stack() {
    /// Each dealloc autoreleases the next object.
    fn chain(left: usize, log: Deallocs) {
        match left {
            0 => log.autorelease([0]),
            _ => unsafe { _ = raw::autorelease(with_dealloc(move |_| chain(left - 1, log))) },
        }
    }
    let body = || unsafe {
        let (log, pool) = (Deallocs::default(), raw::push());
        chain(1 << 20, log.clone());
        log.autorelease(1..=1 << 20);
        raw::pop(pool).unwrap();
        assert!(log.take().into_iter().eq((0..=1 << 20).rev()));
    };
    std::thread::Builder::new().stack_size(64 << 10).spawn(body).unwrap().join().unwrap();
}

#[test]
fn the_dump_shows_each_page_boundary_and_object() {
    on_new_thread(|| unsafe {
        let pool = raw::push();
        assert!(
            raw::describe_pools()
                .ends_with(&format!("0 slots in use\nPOOL {pool:p} (placeholder)\n"))
        );
        autorelease_new(504);
        let object = raw::autorelease(plain());
        let returned = raw::autorelease_return_to(plain(), SITE);

        let dump = raw::describe_pools();
        let lines: Vec<_> = dump.lines().collect();
        let [first, second] = [0, 1].map(|page| raw::pool_statistics().pages[page].address);
        assert_eq!(
            lines[0],
            format!("AUTORELEASE POOLS for thread {:#x}", libc::pthread_self() as usize)
        );
        assert_eq!(lines[1], "506 slots in use");
        assert_eq!(lines[2], format!("[{first:#x}] PAGE (full) (cold)"));
        assert_eq!(lines[3], format!("[{:#x}]   POOL {pool:p}", first + 56));
        assert_eq!(
            lines[508..],
            [
                format!("[{second:#x}] PAGE (hot)"),
                format!("[{:#x}]     object {object:p}", second + 56),
                format!("object {returned:p} is returned and not yet claimed"),
            ]
        );
    });
}
