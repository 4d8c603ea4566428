//! `arcspec bench`: times ports side by side.
//!
//! Each sample is taken in a fresh process, so that no two ports share symbols or a heap. The ports
//! take turns, one sample at a time, so that a change in the machine's load falls on all alike.

mod owning;
mod rows;
mod timer;
mod timings;
mod waits;
mod work;

pub use timer::run_task;

use super::target::Wrapper;
use crate::search::worker::Worker;
use anyhow::{Result, bail, ensure};
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};
use rows::{ROWS, Row};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use timer::Timer;
use timings::{Cell, Measured, Timings};

const MAX_SIZE: i64 = 10_000_000;

/// Time runtimes side by side
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  arcspec bench libarcrt.so libobjc.so libobjfwrt.so
  arcspec bench libmine.so --only weak --size 10,1000 --json")]
pub struct Args {
    /// C ports or Objective-C runtimes. The first is compared with the fastest of the others
    /// [default: the built-in runtime]
    #[arg(value_name = "LIB")]
    libraries: Vec<PathBuf>,
    /// Time only the rows whose name contains one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    only: Vec<String>,
    /// Use these sizes in each row that has a size
    #[arg(long = "size", value_name = "N", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u32).range(1..=MAX_SIZE))]
    sizes: Vec<u32>,
    /// Samples for each median
    #[arg(long, value_name = "N", default_value_t = 9)]
    #[arg(value_parser = value_parser!(u32).range(1..=1000))]
    samples: u32,
    /// The length of a sample, in milliseconds. A `wait` row times ten calls for each
    #[arg(long, value_name = "MS", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u64).range(1..=10_000))]
    sample_ms: u64,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Describe the rows, and time nothing
    #[arg(long)]
    list: bool,
}

/// Runs `arcspec bench`.
///
/// If a port fails a row, the other figures are printed before the error is returned.
pub fn main(args: &Args) -> Result<()> {
    let rows = args.rows()?;
    let mut out = std::io::stdout();
    if args.list {
        return Ok(writeln!(out, "{}", timings::describe(&rows))?);
    }
    let timings = args.measure(&rows)?;
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&timings)?)?;
    } else {
        write!(out, "{timings}")?;
    }
    ensure!(!timings.has_failures(), "a port failed some of the work");
    Ok(())
}

impl Args {
    fn rows(&self) -> Result<Vec<&'static Row>> {
        let matched = |text: &&String| ROWS.iter().any(|row| row.name.contains(*text));
        if let Some(text) = self.only.iter().find(|text| !matched(text)) {
            bail!("no row's name contains `{text}`; --list shows the rows");
        }
        let wanted = |row: &&Row| {
            self.only.is_empty() || self.only.iter().any(|text| row.name.contains(text))
        };
        Ok(ROWS.iter().filter(wanted).collect())
    }

    fn sizes_of(&self, row: &Row) -> Vec<Option<u32>> {
        match (row.sizes, self.sizes.as_slice()) {
            ([], _) => vec![None],
            (sizes, []) | (_, sizes) => sizes.iter().copied().map(Some).collect(),
        }
    }

    fn measure(&self, rows: &[&'static Row]) -> Result<Timings> {
        let mut libraries = Vec::from_iter(self.libraries.iter().map(|path| Some(path.as_path())));
        libraries.resize(libraries.len().max(1), None);
        let start = |&library| {
            let mut launch = Wrapper::default().launch(library)?;
            launch.poisons_heap = false;
            Ok(Worker::start(&launch, 0)?)
        };
        let mut workers = libraries.iter().map(start).collect::<Result<Vec<_>>>()?;
        let sized = |&row| self.sizes_of(row).into_iter().map(move |size| (row, size));
        let work: Vec<(&Row, _)> = rows.iter().flat_map(sized).collect();
        let progress = ProgressBar::new(work.len() as u64)
            .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?);
        let mut measured = Vec::new();
        for (row, size) in work {
            progress.set_message(row.name);
            let cells = self.time_row(&mut workers, row, size.unwrap_or(1) as usize)?;
            measured.push(Measured::new(row.name, size, cells));
            progress.inc(1);
        }
        progress.finish_and_clear();
        let name =
            |it: &Option<&Path>| it.map_or("built-in".into(), |path| path.display().to_string());
        let names = libraries.iter().map(name).collect();
        Ok(Timings::new(names, self.samples, measured))
    }

    fn time_row(&self, workers: &mut [Worker], row: &Row, size: usize) -> Result<Vec<Cell>> {
        let length = Duration::from_millis(self.sample_ms);
        let start = |worker| Timer::start(worker, row, size, length);
        let mut timers = workers.iter_mut().map(start).collect::<Result<Vec<_>>>()?;
        for _ in 0..self.samples {
            timers.iter_mut().try_for_each(Timer::sample)?;
        }
        Ok(timers.into_iter().map(Timer::finish).collect())
    }
}
