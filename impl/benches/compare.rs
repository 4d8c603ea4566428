//! Prints how the Rust API compares with the C path and with `Arc`, on each row of the speed table.
//! The paths take turns, so that a change in the machine's speed falls on all of them.

mod work;

use std::time::{Duration, Instant};
use work::{NEW_WEAK_ROWS, ROWS, Row, Work};

const TURNS: usize = 21;
const TURN: Duration = Duration::from_millis(15);

/// Nanoseconds for one unit, after a round to warm up.
fn time(work: Work) -> f64 {
    let mut nanoseconds = f64::NAN;
    work(&mut |units, round| {
        round();
        let (start, mut done) = (Instant::now(), 0);
        while done == 0 || start.elapsed() < TURN {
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

fn print_line(name: &str, columns: [&str; 5]) {
    println!("{name:24}{}", columns.map(|text| format!("{text:>10}")).concat());
}

/// Prints the row, and returns whether the Rust API kept up with the C path.
fn compare(row: &Row) -> bool {
    let paths = [Some(row.rust), Some(row.c), row.std];
    let turns = [(); TURNS].map(|()| paths.map(|work| work.map(time)));
    let column = |value: &dyn Fn(&[Option<f64>; 3]) -> Option<f64>| {
        turns.iter().map(value).collect::<Option<_>>().map(median)
    };
    let [rust, c, std] = [0, 1, 2].map(|path| column(&|turn| turn[path]));
    let [by_c, by_std] = [1, 2].map(|path| column(&|turn| Some(turn[path]? / turn[0]?)));
    let texts = [rust, c, std, by_c, by_std]
        .map(|value| value.map_or("-".into(), |value| format!("{value:.2}")));
    print_line(row.name, texts.each_ref().map(String::as_str));
    by_c >= Some(1.0)
}

fn main() {
    if !std::env::args().any(|word| word == "--bench") {
        return println!("Nothing is compared outside `cargo bench`.");
    }
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let chosen = |row: &&Row| filter.as_ref().is_none_or(|part| row.name.contains(part));
    assert!(ROWS.iter().chain(NEW_WEAK_ROWS).any(|row| chosen(&row)), "no row matches {filter:?}");

    println!("Nanoseconds for each unit, as the median of {TURNS} turns. A ratio is the median of");
    println!("the turns' own ratios, and above 1 it favours Rust.\n");
    print_line("row", ["Rust", "C", "Arc", "C/Rust", "Arc/Rust"]);
    let behind = ROWS.iter().filter(chosen).filter(|row| !compare(row));
    let behind = Vec::from_iter(behind.map(|row| row.name));
    println!("\nRows on which the Rust API is behind the C path: {behind:?}");

    println!("\nWith a new `Weak` for each variable, whose place the C path does not allocate:");
    NEW_WEAK_ROWS.iter().filter(chosen).for_each(|row| _ = compare(row));
}
