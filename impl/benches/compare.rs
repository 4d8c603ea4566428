//! Times the Rust API beside what a Rust program would otherwise write with `Arc`. The work that
//! any runtime can do through the C entry points is timed by `arcspec bench`.

use arcspec_runtime::{Strong, autoreleasepool};
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

const TURNS: usize = 21;
const TURN: Duration = Duration::from_millis(15);
/// Calls between looks at the clock, so that reading it does not count.
const BATCH: usize = 4000;

/// Nanoseconds for one call of `work`, whose result is dropped.
fn time<R>(work: &mut impl FnMut() -> R) -> f64 {
    let (start, mut calls) = (Instant::now(), 0);
    while calls == 0 || start.elapsed() < TURN {
        (0..BATCH).for_each(|_| drop(black_box(work())));
        calls += BATCH;
    }
    start.elapsed().as_nanos() as f64 / calls as f64
}

/// Prints a row. The two sides take turns, so that a change in the machine's speed falls on both.
fn compare<A, B>(name: &str, mut ours: impl FnMut() -> A, mut with_arc: impl FnMut() -> B) {
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    if filter.is_some_and(|part| !name.contains(&part)) {
        return;
    }
    let turns = [(); TURNS].map(|()| (time(&mut ours), time(&mut with_arc)));
    let median = |value: fn((f64, f64)) -> f64| {
        let mut values = turns.map(value);
        values.sort_by(f64::total_cmp);
        values[TURNS / 2]
    };
    let (ours, arc, ratio) = (median(|t| t.0), median(|t| t.1), median(|t| t.1 / t.0));
    println!("{name:24}{ours:10.2}{arc:10.2}{ratio:12.2}");
}

fn main() {
    if !std::env::args().any(|word| word == "--bench") {
        return println!("Nothing is compared outside `cargo bench`.");
    }
    println!(
        "Nanoseconds, with the drop of the result, as the median of {TURNS} turns. A ratio is"
    );
    println!("the median of the turns' own ratios, and above 1 it favours Strong.\n");
    println!("{:24}{:>10}{:>10}{:>12}", "row", "Strong", "Arc", "Arc/Strong");

    // A value lies in its object, in a second block, or in a box.
    compare("new, 8 bytes", || Strong::new(0u64), || Arc::new(0u64));
    compare("new, 32 bytes", || Strong::new([0u64; 4]), || Arc::new([0u64; 4]));
    compare("new, 64 bytes", || Strong::new([0u64; 8]), || Arc::new([0u64; 8]));

    let (strong, arc) = (Strong::new(0u64), Arc::new(0u64));
    compare("clone", || strong.clone(), || arc.clone());
    compare("downgrade", || Strong::downgrade(&strong), || Arc::downgrade(&arc));

    let (weak, arc_weak) = (Strong::downgrade(&strong), Arc::downgrade(&arc));
    compare("upgrade", || weak.load(), || arc_weak.upgrade());

    let _others = (vec![weak.clone(); 4000], vec![arc_weak.clone(); 4000]);
    compare("downgrade, beside 4000", || Strong::downgrade(&strong), || Arc::downgrade(&arc));

    autoreleasepool(|pool| {
        compare("return a clone", || pool.returning(strong.clone()).claim(), || arc.clone());
    });

    let mut kept = Vec::new();
    compare(
        "keep 16 temporaries",
        || autoreleasepool(|pool| (0..16u64).for_each(|n| _ = pool.autorelease(Strong::new(n)))),
        || {
            kept.extend((0..16u64).map(Arc::new));
            black_box(&mut kept).clear();
        },
    );
}
