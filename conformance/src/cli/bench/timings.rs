//! The figures of a benchmark run, as a table or as JSON.

use super::rows::Row;
use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;
use std::fmt;

/// One port's result in one row. Times are nanoseconds for one unit of the work.
#[derive(Serialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub enum Cell {
    Timed {
        median_ns: f64,
        min_ns: f64,
        max_ns: f64,
    },
    /// Of calls that were timed one by one.
    Percentiles {
        median_ns: f64,
        p99_ns: f64,
        max_ns: f64,
    },
    Skipped {
        reason: String,
    },
    Failed {
        reason: String,
    },
}

impl Cell {
    /// Summarises one or more samples.
    pub fn of(samples: &mut [f64]) -> Self {
        samples.sort_by(f64::total_cmp);
        let last = samples.len() - 1;
        Self::Timed {
            median_ns: samples[last / 2].midpoint(samples[last.div_ceil(2)]),
            min_ns: samples[0],
            max_ns: samples[last],
        }
    }

    /// Summarises the times of one or more calls, by nearest rank.
    pub fn of_calls(times: &mut [f64]) -> Self {
        times.sort_by(f64::total_cmp);
        let percentile = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
        Self::Percentiles {
            median_ns: percentile(50),
            p99_ns: percentile(99),
            max_ns: percentile(100),
        }
    }

    /// The time that ports are compared by.
    fn figure(&self) -> Option<f64> {
        match *self {
            Self::Timed { median_ns, .. } => Some(median_ns),
            Self::Percentiles { p99_ns, .. } => Some(p99_ns),
            _ => None,
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Timed { median_ns, .. } => write!(f, "{median_ns:.1}"),
            Self::Percentiles { median_ns, p99_ns, max_ns } => {
                write!(f, "{median_ns:.0} / {p99_ns:.0} / {max_ns:.0}")
            }
            Self::Skipped { .. } => f.write_str("skipped"),
            Self::Failed { .. } => f.write_str("FAILED"),
        }
    }
}

/// One row at one size.
#[derive(Serialize)]
pub struct Measured {
    name: &'static str,
    size: Option<u32>,
    /// In the order of the ports.
    results: Vec<Cell>,
    /// How many times as fast as the fastest other port the first is.
    ratio: Option<f64>,
}

impl Measured {
    pub fn new(name: &'static str, size: Option<u32>, results: Vec<Cell>) -> Self {
        let best_other = results[1..].iter().filter_map(Cell::figure).reduce(f64::min);
        let ratio = best_other.zip(results[0].figure()).map(|(other, first)| other / first);
        Self { name, size, results, ratio }
    }

    fn has_percentiles(&self) -> bool {
        self.results.iter().any(|cell| matches!(cell, Cell::Percentiles { .. }))
    }
}

#[derive(Serialize)]
pub struct Timings {
    ports: Vec<String>,
    samples: u32,
    rows: Vec<Measured>,
    /// Of the rows that have a ratio, and no percentiles.
    geometric_mean: Option<f64>,
}

impl Timings {
    pub fn new(ports: Vec<String>, samples: u32, rows: Vec<Measured>) -> Self {
        let loops = rows.iter().filter(|row| !row.has_percentiles());
        let logs: Vec<_> = loops.filter_map(|row| row.ratio).map(f64::ln).collect();
        let mean = || (logs.iter().sum::<f64>() / logs.len() as f64).exp();
        Self { ports, samples, geometric_mean: (!logs.is_empty()).then(mean), rows }
    }

    pub fn has_failures(&self) -> bool {
        let mut cells = self.rows.iter().flat_map(|row| &row.results);
        cells.any(|cell| matches!(cell, Cell::Failed { .. }))
    }

    /// The ports' file names, or their paths if that is what tells them apart.
    fn headings(&self) -> impl Iterator<Item = &str> {
        fn file_name(path: &str) -> &str {
            path.rsplit_once('/').map_or(path, |(_, name)| name)
        }
        self.ports.iter().map(|path| {
            let namesakes = self.ports.iter().filter(|other| file_name(other) == file_name(path));
            if namesakes.count() == 1 { file_name(path) } else { path }
        })
    }

    fn table(&self, rows: &[&Measured]) -> Table {
        let compares = self.ports.len() > 1;
        let headings = ["work", "size"].into_iter().chain(self.headings());
        let mut table = plain_table(headings.chain(compares.then_some("ratio")));
        for row in rows {
            let size = row.size.map(|size| size.to_string()).unwrap_or_default();
            let times = row.results.iter().map(Cell::to_string);
            let ratio = row.ratio.map(|ratio| format!("{ratio:.2}"));
            table.add_row([row.name.into(), size].into_iter().chain(times).chain(ratio));
        }
        for column in table.column_iter_mut().skip(1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        table
    }
}

impl fmt::Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (calls, loops): (Vec<_>, Vec<_>) =
            self.rows.iter().partition(|row| row.has_percentiles());
        for rows in [&loops, &calls].into_iter().filter(|rows| !rows.is_empty()) {
            writeln!(f, "{}\n", self.table(rows))?;
        }
        let mut notes = Vec::new();
        for row in &self.rows {
            for (port, cell) in self.headings().zip(&row.results) {
                if let Cell::Skipped { reason } | Cell::Failed { reason } = cell {
                    let note = format!("{port}: {} {cell}: {reason}", row.name);
                    if !notes.contains(&note) {
                        writeln!(f, "{note}")?;
                        notes.push(note);
                    }
                }
            }
        }
        writeln!(f, "Nanoseconds for one unit of work (see --list), median of {}.", self.samples)?;
        if !calls.is_empty() {
            writeln!(f, "A wait is the median / 99th percentile / longest of single calls.")?;
            writeln!(f, "Waits are compared by that percentile, and are in no mean.")?;
        }
        if let (Some(mean), Some(first)) = (self.geometric_mean, self.headings().next()) {
            writeln!(f, "The ratio is the fastest other port's time over {first}'s.")?;
            writeln!(f, "Geometric mean of the ratios: {mean:.2}")?;
        }
        Ok(())
    }
}

/// The table that `--list` prints.
pub fn describe(rows: &[&Row]) -> Table {
    let mut table = plain_table(["work", "sizes", "one unit"].into_iter());
    for row in rows {
        let sizes: Vec<_> = row.sizes.iter().map(u32::to_string).collect();
        table.add_row([row.name, &sizes.join(", "), row.unit]);
    }
    table
}

fn plain_table<'a>(headings: impl Iterator<Item = &'a str>) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN).set_header(headings);
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(times: &[Option<f64>]) -> Measured {
        let skipped = || Cell::Skipped { reason: "no objc_retain".into() };
        let cell = |time: &Option<f64>| time.map_or_else(skipped, |time| Cell::of(&mut [time]));
        Measured::new("work", None, times.iter().map(cell).collect())
    }

    #[test]
    fn a_median_ignores_outliers() {
        assert_eq!(Cell::of(&mut [900.0, 1.0, 2.0]).figure(), Some(2.0));
        assert_eq!(Cell::of(&mut [900.0, 1.0, 2.0, 4.0]).figure(), Some(3.0));
    }

    #[test]
    fn waits_are_compared_by_their_99th_percentile_and_left_out_of_the_mean() {
        let calls = |scale| {
            Cell::of_calls(&mut Vec::from_iter((1..=200).rev().map(|n| f64::from(n * scale))))
        };
        let wait = Measured::new("wait", None, vec![calls(1), calls(9)]);
        let rows = vec![row(&[Some(1.0), Some(2.0)]), wait];
        let text = Timings::new(vec!["a".into(), "b".into()], 1, rows).to_string();
        assert!(text.contains("100 / 198 / 200 | 900 / 1782 / 1800 |  9.00 |"), "{text}");
        assert!(text.ends_with("Geometric mean of the ratios: 2.00\n"), "{text}");
    }

    #[test]
    fn the_mean_is_of_ratios_to_the_fastest_port_that_ran() {
        let rows = vec![
            row(&[Some(1.0), Some(9.0), Some(2.0)]),
            row(&[Some(1.0), None, Some(8.0)]),
            row(&[None, Some(1.0), Some(1.0)]),
        ];
        let ports = ["a/x.so", "b/x.so", "c/y.so"].map(String::from).into();
        let text = Timings::new(ports, 1, rows).to_string();
        assert!(text.contains("a/x.so |  b/x.so | y.so |"), "{text}");
        assert!(text.contains("b/x.so: work skipped: no objc_retain"), "{text}");
        assert!(text.ends_with("Geometric mean of the ratios: 4.00\n"), "{text}");
    }
}
