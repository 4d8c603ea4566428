//! Times one row on one port, a sample at a time.

use super::rows::{Row, Timing};
use super::timings::Cell;
use super::waits;
use super::work::{self, Sample};
use crate::port::Port;
use crate::search::worker::Worker;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::Duration;

/// How many calls are timed one by one for each millisecond of a sample's length.
const CALLS_PER_MILLISECOND: usize = 10;

/// What a worker is asked to time.
#[derive(Serialize, Deserialize)]
struct Task {
    timing: Timing,
    size: usize,
    /// How long a sample should take.
    length: Duration,
    /// How many rounds of a loop fill that time. With none, the answer is that number, and not a time.
    rounds: Option<usize>,
}

pub struct Timer<'w> {
    worker: &'w mut Worker,
    task: Task,
    samples: Vec<f64>,
    /// Why there will be no more samples.
    stopped: Option<Cell>,
}

impl<'w> Timer<'w> {
    pub fn start(worker: &'w mut Worker, row: &Row, size: usize, length: Duration) -> Result<Self> {
        let stopped = worker.description.lacks(row.needs).map(|reason| Cell::Skipped { reason });
        let task = Task { timing: row.timing, size, length, rounds: None };
        let mut timer = Self { worker, task, samples: Vec::new(), stopped };
        if let Timing::Loop(_) = row.timing {
            timer.task.rounds = timer.ask()?.first().map(|rounds| rounds.ceil() as usize);
        }
        Ok(timer)
    }

    pub fn sample(&mut self) -> Result<()> {
        let nanoseconds = self.ask()?;
        self.samples.extend(nanoseconds);
        Ok(())
    }

    pub fn finish(mut self) -> Cell {
        self.stopped.unwrap_or_else(|| match self.task.timing {
            Timing::Loop(_) => Cell::of(&mut self.samples),
            Timing::Calls(_) => Cell::of_calls(&mut self.samples),
        })
    }

    fn ask(&mut self) -> Result<Vec<f64>> {
        if self.stopped.is_some() {
            return Ok(Vec::new());
        }
        let answer = self.worker.run_task::<Result<Vec<f64>, String>>(&self.task)?.flatten();
        Ok(answer
            .map_err(|reason| self.stopped = Some(Cell::Failed { reason }))
            .unwrap_or_default())
    }
}

/// The worker's side.
pub fn run_task<P: Port + Sync>(port: &P, task: &Value) -> Value {
    // Until a process has had a second thread, the C library leaves out its locks.
    _ = std::thread::spawn(|| ()).join();
    serde_json::json!(measure(port, task).map_err(|error| error.to_string()))
}

fn measure<P: Port + Sync>(port: &P, task: &Value) -> Result<Vec<f64>> {
    let Task { timing, size, length, rounds } = Task::deserialize(task)?;
    let work = match timing {
        Timing::Loop(work) => work,
        Timing::Calls(wait) => {
            let calls = CALLS_PER_MILLISECOND * length.as_millis() as usize;
            // The first call warms up, as the first run of a loop does.
            let times = waits::run(port, wait, size, 1 + calls)?;
            return Ok(times[1..].iter().map(|time| time.as_nanos() as f64).collect());
        }
    };
    let run = |rounds| work::run(port, work, size, rounds);
    // This warms up the caches and the allocator, which may keep memory only for a peak that recurs.
    for _ in 0..2 {
        run(rounds.unwrap_or(1).div_ceil(4))?;
    }
    if let Some(rounds) = rounds {
        let Sample { units, elapsed } = run(rounds)?;
        return Ok(vec![elapsed.as_nanos() as f64 / units as f64]);
    }
    let mut rounds = 1;
    loop {
        match run(rounds)?.elapsed {
            elapsed if elapsed < length / 2 => rounds *= 2,
            elapsed => return Ok(vec![rounds as f64 * length.div_duration_f64(elapsed)]),
        }
    }
}
