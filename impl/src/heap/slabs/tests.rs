#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each test gives back only blocks that it took"
)]

use super::*;
use crate::heap::{Cells, Objects, Pages};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Takes whole slabs of pages, 256 KiB each, and gives the first block of each.
fn take_whole(slabs: &mut Slabs, count: usize) -> Vec<*mut u8> {
    (0..count).map(|_| slabs.take::<Pages>().fresh).collect()
}

fn give_whole(slabs: &mut Slabs, taken: Vec<*mut u8>) {
    for fresh in taken {
        unsafe { slabs.give_fresh::<Pages>(fresh) };
    }
}

/// The bytes that stay mapped after this many slabs were in use at once.
fn spike(slabs: &mut Slabs, count: usize) -> usize {
    let taken = take_whole(slabs, count);
    give_whole(slabs, taken);
    assert_eq!(slabs.statistics::<Pages>().taken, 0);
    slabs.statistics::<Pages>().mapped
}

fn give_cells(slabs: &mut Slabs, cells: &[*mut u8]) {
    let link = |next, cell: &*mut u8| {
        unsafe { (*cell.cast::<Free>()).next = next };
        cell.cast()
    };
    unsafe { slabs.give_list::<Cells>(cells.iter().fold(null_mut(), link)) };
}

#[test]
fn a_new_slab_is_aligned_and_gives_every_block_but_its_header() {
    let mut slabs = Slabs::new();
    let blocks = slabs.take::<Cells>();
    assert!(blocks.list.is_null());
    assert_eq!((blocks.listed, blocks.fresh.addr() % (64 * KIB)), (0, 32));
    let MemoryStatistics { mapped, taken } = slabs.statistics::<Cells>();
    assert_eq!((mapped, taken), (64 * KIB, 64 * KIB - 32));
}

#[test]
fn blocks_go_back_to_their_own_slabs_and_are_taken_again_before_any_spare() {
    let mut slabs = Slabs::new();
    let [a, b, spare] = [(); 3].map(|()| slabs.take::<Cells>().fresh);
    let cell = |first: *mut u8, index: usize| first.wrapping_add(32 * index);
    give_cells(&mut slabs, &[a, cell(a, 1), b, cell(a, 2), cell(a, 3)]);
    for fresh in [cell(a, 10), spare, cell(b, 2047)] {
        unsafe { slabs.give_fresh::<Cells>(fresh) };
    }
    assert_eq!(slabs.statistics::<Cells>().taken, (6 + 2046) * 32);

    for expected in [(1, cell(b, 2047)), (4, cell(a, 10)), (0, spare)] {
        let blocks = slabs.take::<Cells>();
        assert_eq!((blocks.listed, blocks.fresh), expected);
        let next = |&block: &*mut Free| unsafe { block.as_ref() }.map(|block| block.next);
        let links = std::iter::successors(Some(blocks.list), next);
        assert_eq!(links.count(), blocks.listed + 1);
    }
    assert_eq!(slabs.statistics::<Cells>().mapped, 3 * 64 * KIB);
}

#[test]
fn partly_used_slabs_may_empty_in_any_order() {
    let mut slabs = Slabs::new();
    let firsts = [(); 4].map(|()| slabs.take::<Cells>().fresh);
    for first in firsts {
        unsafe { slabs.give_fresh::<Cells>(first.add(32)) };
    }
    for (emptied, left) in [(1, 3), (3, 2), (0, 1), (2, 0)] {
        give_cells(&mut slabs, &[firsts[emptied]]);
        assert_eq!(slabs.statistics::<Cells>().taken, left * 32);
        assert_eq!((slabs.partial.len(), slabs.spare.len()), (left, 4 - left));
    }
}

#[test]
fn slabs_that_stay_mapped_are_readable_when_given_back_and_are_used_again() {
    enum Kept {}
    impl Class for Kept {
        const PART: crate::thread::Part = Objects::PART;
        const HEAP: usize = Objects::HEAP;
        const BLOCK: usize = Objects::BLOCK;
        const SLAB: usize = Objects::SLAB;
        const STAYS_MAPPED: bool = true;
    }
    let mut slabs = Slabs::new();
    // 16 MiB, so that half of it comes in huge pages.
    let rounds = [(); 2].map(|()| {
        let taken = BTreeSet::from_iter((0..256).map(|_| slabs.take::<Kept>().fresh));
        assert_eq!((taken.len(), slabs.statistics::<Kept>().mapped), (256, 16 * MIB));
        taken.iter().for_each(|&fresh| unsafe { slabs.give_fresh::<Kept>(fresh) });
        slabs.forget_spikes::<Kept>();
        assert_eq!(slabs.statistics::<Kept>().mapped, 256 * KIB);
        assert!(taken.iter().all(|fresh| unsafe { fresh.read_volatile() } == 0));
        taken
    });
    assert_eq!(rounds[0], rounds[1]);
}

#[test]
fn past_8_mib_the_heap_grows_by_2_mib_of_distinct_slabs() {
    let (mut slabs, mut taken) = (Slabs::new(), Vec::new());
    for (more, mapped) in [(1, 256), (31, 8192), (1, 10240), (7, 10240), (1, 12288)] {
        taken.extend(take_whole(&mut slabs, more));
        assert_eq!(slabs.statistics::<Pages>().mapped, mapped * KIB);
    }
    let huge = Vec::from_iter(taken[32..40].iter().map(|page| page.addr() % (2 * MIB)));
    assert_eq!(huge, Vec::from_iter((0..8).map(|n| (n * 256 + 4) * KIB)));
    give_whole(&mut slabs, taken);
}

#[test]
fn spares_are_kept_for_a_spike_that_recurs_until_it_is_forgotten() {
    let mut slabs = Slabs::new();
    for _ in 0..2 {
        let kept = [10, 6, 10, 20].map(|count| spike(&mut slabs, count) / KIB);
        assert_eq!(kept, [256, 6 * 256, 10 * 256, 10 * 256]);
        slabs.forget_spikes::<Pages>();
        assert_eq!(slabs.statistics::<Pages>().mapped, 256 * KIB);
    }
}

#[test]
fn at_most_32_mib_of_spares_are_kept() {
    let mut slabs = Slabs::new();
    spike(&mut slabs, 144);
    assert_eq!(spike(&mut slabs, 144), 32 * MIB);
    slabs.forget_spikes::<Pages>();
}
