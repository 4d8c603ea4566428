//! Prints how the Rust API compares with the C path and with `Arc`, on each row of the speed table.
//! The paths take turns, so that a change in the machine's speed falls on all of them.

mod work;

use std::time::{Duration, Instant};
use work::{ROWS, Work};

const TURNS: usize = 21;
const TURN: Duration = Duration::from_millis(15);

/// Nanoseconds for one unit, after a round to warm up.
fn time(work: Work, turn: Duration) -> f64 {
    let mut nanoseconds = f64::NAN;
    work(&mut |units, round| {
        round();
        let (start, mut done) = (Instant::now(), 0);
        while done == 0 || start.elapsed() < turn {
            round();
            done += units;
        }
        nanoseconds = start.elapsed().as_nanos() as f64 / done as f64;
    });
    nanoseconds
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let (flags, filters): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|word| word.starts_with('-'));
    // Under `cargo test` it only shows that each row works.
    let measuring = flags.iter().any(|flag| flag == "--bench");
    let (turns, turn) = if measuring {
        (TURNS, TURN)
    } else {
        (1, Duration::ZERO)
    };
    println!(
        "Nanoseconds for each unit: the median of {turns} turns. A ratio above 1 favours Rust.\n"
    );
    println!(
        "{:24}{:>9}{:>9}{:>9}{:>9}{:>10}",
        "row", "Rust", "C", "Arc", "C/Rust", "Arc/Rust"
    );
    let mut behind = Vec::new();
    for row in ROWS {
        if !filters.is_empty() && !filters.iter().any(|filter| row.name.contains(filter)) {
            continue;
        }
        let paths = [Some(row.rust), Some(row.c), row.std];
        let times = Vec::from_iter((0..turns).map(|_| paths.map(|work| Some(time(work?, turn)))));
        let column = |value: &dyn Fn(&[Option<f64>; 3]) -> Option<f64>| {
            times.iter().map(value).collect::<Option<_>>().map(median)
        };
        let [rust, c, std] = [0, 1, 2].map(|path| column(&|turn| turn[path]));
        let [by_c, by_std] = [1, 2].map(|path| column(&|turn| Some(turn[path]? / turn[0]?)));
        if by_c < Some(1.0) {
            behind.push(row.name);
        }
        let [rust, c, std, by_c, by_std] = [rust, c, std, by_c, by_std]
            .map(|value| value.map_or("-".into(), |value| format!("{value:.2}")));
        println!(
            "{:24}{rust:>9}{c:>9}{std:>9}{by_c:>9}{by_std:>10}",
            row.name
        );
    }
    println!("\nRows on which the Rust API is behind the C path: {behind:?}");
}
