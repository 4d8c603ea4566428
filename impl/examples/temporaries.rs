//! A long loop of temporaries piles up in one pool, and stays flat with a pool for each turn.

use arcspec_runtime::{Pool, PooledIterator, Strong, autoreleasepool, pool_statistics};

const TURNS: usize = 2000;

/// Makes a temporary, and gives the slots and pages that the thread then has.
fn turn(pool: &Pool, number: usize) -> (usize, usize) {
    pool.autorelease(Strong::new(number.to_string()));
    let now = pool_statistics();
    (now.slots_in_use, now.pages.len())
}

fn expect(way: &str, peak: Option<(usize, usize)>, expected: (usize, usize)) {
    let (slots, pages) = peak.unwrap();
    println!("{way}: a peak of {slots} slots on {pages} page(s)");
    assert_eq!((slots, pages), expected);
}

fn main() {
    // Each pool takes one slot for its boundary, and a page has 505.
    let peak = autoreleasepool(|pool| (0..TURNS).map(|number| turn(pool, number)).max());
    expect("one pool", peak, (1 + TURNS, 4));

    let peaks = (0..TURNS).map(|number| autoreleasepool(|pool| turn(pool, number)));
    expect("a pool in the loop", peaks.max(), (2, 1));

    expect("map_pooled", (0..TURNS).map_pooled(turn).max(), (2, 1));
}
