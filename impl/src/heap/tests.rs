#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each test frees only blocks that it allocated"
)]

use super::*;
use crate::tests::{alone, on_new_thread};

fn cached<C>(cache: &Cache<C>) -> usize {
    let next = |&block: &*mut Free| unsafe { block.as_ref() }.map(|block| block.next);
    std::iter::successors(Some(cache.list.get()), next).count() - 1
}

fn allocate<C: Class>(cache: &Cache<C>, count: usize) -> Vec<*mut u8> {
    (0..count).map(|_| cache.allocate()).collect()
}

fn free<C: Class>(cache: &Cache<C>, blocks: impl IntoIterator<Item = *mut u8>) {
    for block in blocks {
        unsafe { cache.free(block) };
    }
}

#[test]
fn a_thread_caches_4096_cells_and_128_pages_and_then_few_until_it_allocates() {
    fn check<C: Class>(cache: &Cache<C>, most: usize, few: usize) {
        // One block keeps its slab partly used, so that the second round starts from a list.
        let pin = cache.allocate();
        for _ in 0..2 {
            let mut blocks = allocate(cache, most + few + 2).into_iter();
            let room = most - cached(cache);
            for (freed, held) in [(room, most), (1, 0), (few, few), (1, 0)] {
                free(cache, blocks.by_ref().take(freed));
                assert_eq!(cached(cache), held);
            }
            free(cache, blocks);
            assert_eq!(cache.take(), None);
        }
        free(cache, [pin]);
    }
    alone(|| {
        check(cells(), 4096, 64);
        check(pages(), 128, 2);
    });
}

#[test]
fn a_freed_block_is_the_next_to_be_allocated_and_leaves_the_room_as_it_was() {
    alone(|| {
        let cells = cells();
        let cell = cells.allocate();
        for _ in 0..3 {
            free(cells, [cell]);
            assert_eq!(cells.allocate(), cell);
            assert_eq!(cells.room.get() + cached(cells), 4096);
        }
        free(cells, [cell]);
    });
}

#[test]
fn fresh_cells_are_all_used_and_no_two_in_a_row_share_a_cache_line() {
    alone(|| {
        let cells = cells();
        let blocks = allocate(cells, 2047);
        assert!(blocks.windows(2).all(|pair| pair[0].addr() / 64 != pair[1].addr() / 64));
        let offsets = blocks.iter().map(|block| block.addr() % (64 << 10) / 32);
        assert!(std::collections::BTreeSet::from_iter(offsets).into_iter().eq(1..2048));
        free(cells, blocks);
    });
}

#[test]
fn spares_go_at_the_exit_of_a_thread_that_used_the_heap_and_of_no_other() {
    let mapped = || slabs::<Pages>().statistics::<Pages>().mapped;
    let use_pages = |count| {
        let pages = pages();
        free(pages, allocate(pages, count));
    };
    // The last thread ends with a cache that is allocating, or with one that is returning.
    for count in [1, 200] {
        alone(|| {
            (0..3).for_each(|_| use_pages(500));
            on_new_thread(|| pages().clean_up_at_exit());
            assert!(mapped() >= 2 << 20);
            on_new_thread(|| use_pages(count));
            assert!(mapped() <= 1 << 20);
        });
    }
}

#[test]
fn the_statistics_add_cells_and_pages_and_count_what_a_cache_holds() {
    alone(|| {
        let before = memory_statistics();
        let (held_cells, held_pages) = (allocate(cells(), 3), allocate(pages(), 1));
        assert!(memory_statistics().taken > before.taken + 256 * 1024);
        free(cells(), allocate(cells(), 2));
        free(pages(), allocate(pages(), 2));
        assert_eq!(memory_in_use() - before.taken, 3 * 32 + 4096);
        crate::thread::exit();
        let now = memory_statistics();
        assert_eq!(now.taken - before.taken, 3 * 32 + 4096);
        assert!((320 << 10..=2 << 20).contains(&now.mapped), "{now:?}");
        free(cells(), held_cells);
        free(pages(), held_pages);
    });
}

#[test]
fn the_blocks_of_a_refill_count_against_the_limit() {
    alone(|| {
        let cells = cells();
        let mut blocks = allocate(cells, 4);
        free(cells, blocks.drain(1..));
        cells.clean_up();
        blocks.push(cells.allocate());
        assert!(cached(cells) >= 2);
        assert_eq!(cells.room.get() + cached(cells), 4096);
        free(cells, blocks);
    });
}
