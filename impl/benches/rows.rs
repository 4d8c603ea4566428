//! Each row of the speed table under divan: the Rust API, the C path, and `Arc`.

mod work;

use divan::Bencher;
use divan::counter::ItemsCount;
use std::fmt;
use work::{NEW_WEAK_ROWS, ROWS, Work};

struct Case(&'static str, &'static str, Work);

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.0, self.1)
    }
}

fn cases() -> impl Iterator<Item = Case> {
    ROWS.iter().chain(NEW_WEAK_ROWS).flat_map(|row| {
        [("rust", Some(row.rust)), ("c", Some(row.c)), ("std", row.std)]
            .into_iter()
            .filter_map(|(path, work)| Some(Case(row.name, path, work?)))
    })
}

#[divan::bench(args = cases(), min_time = 0.1, max_time = 0.5)]
fn row(bencher: Bencher, Case(.., work): &Case) {
    let mut bencher = Some(bencher);
    work(&mut |units, round| {
        let bencher = bencher.take().expect("a row is timed once");
        bencher.counter(ItemsCount::new(units)).bench_local(round);
    });
}

fn main() {
    divan::main();
}
