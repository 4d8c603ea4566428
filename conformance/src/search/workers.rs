//! The workers of one check, and running a round on them.

use super::worker::{Batch, Error, Found, Launch, Worker};
use crate::port::Description;
use crate::run::Evidence;
use crate::trace::{Failure, Symptom, Tally};
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

/// A batch gives up once its failures have cost this much. Masks keep later ones from doing so.
const GIVE_UP: u64 = 8;

/// Workers for each job and each mode of a port.
pub struct Workers {
    jobs: Vec<Vec<Worker>>,
}

/// A case that failed.
pub struct FailedCase {
    /// The batch as it was run, from the first case that the failing process ran.
    pub batch: Batch,
    pub mode: usize,
    pub case: u64,
    pub failure: Failure,
}

impl FailedCase {
    /// How much it slows a search to meet this failure again.
    pub fn cost(&self) -> u64 {
        match self.failure.symptom {
            Symptom::Difference => 0,
            Symptom::Hang => GIVE_UP,
            Symptom::Leak => GIVE_UP / 2,
            _ => 1,
        }
    }
}

#[derive(Default)]
struct BatchResult {
    tally: Tally,
    failed: Vec<FailedCase>,
}

impl Workers {
    /// Starts the workers. On Linux they die with the calling thread.
    pub fn start(launch: &Launch, jobs: NonZeroUsize) -> Result<Self, Error> {
        let job = |_| {
            let mut workers = vec![Worker::start(launch, 0)?];
            for mode in 1..workers[0].description.family.modes().len() {
                workers.push(Worker::start(launch, mode)?);
            }
            Ok(workers)
        };
        Ok(Self { jobs: (0..jobs.get()).map(job).collect::<Result<_, Error>>()? })
    }

    /// What they have loaded.
    pub fn description(&self) -> &Description {
        &self.jobs[0][0].description
    }

    /// One worker for each mode.
    pub fn modes(&mut self) -> &mut [Worker] {
        &mut self.jobs[0]
    }

    /// Runs batches, on the port's modes in turn, until the deadline, and gives the cases that
    /// failed. What they check is added to `total`, which `show` is told of as it grows.
    pub fn run(
        &mut self,
        batches: &[Batch],
        total: &mut Tally,
        deadline: Option<Instant>,
        evidence: Evidence,
        show: &(dyn Fn(&Tally) + Sync),
    ) -> Result<Vec<FailedCase>, Error> {
        let (next, round) = (AtomicUsize::new(0), Mutex::new((total, Vec::new())));
        let job = |workers: &mut Vec<Worker>| loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(batch) = batches
                .get(index)
                .filter(|_| deadline.is_none_or(|deadline| Instant::now() < deadline))
            else {
                return Ok(());
            };
            let mode = index % workers.len();
            let part = run_batch(&mut workers[mode], mode, batch.clone(), evidence)?;
            let (total, failed) = &mut *round.lock().expect("no job panics");
            total.absorb(&part.tally);
            failed.extend(part.failed);
            show(total);
        };
        std::thread::scope(|scope| {
            let jobs: Vec<_> =
                self.jobs.iter_mut().map(|workers| scope.spawn(|| job(workers))).collect();
            jobs.into_iter().try_for_each(|job| job.join().expect("no job panics"))
        })?;
        let mut failed = round.into_inner().expect("no job panics").1;
        failed.sort_by_key(|it: &FailedCase| (it.case, it.mode));
        Ok(failed)
    }
}

/// Goes on after each failure, in a fresh process.
fn run_batch(
    worker: &mut Worker,
    mode: usize,
    mut batch: Batch,
    evidence: Evidence,
) -> Result<BatchResult, Error> {
    let mut round = BatchResult::default();
    while !batch.cases.is_empty()
        && round.failed.iter().map(FailedCase::cost).sum::<u64>() < GIVE_UP
    {
        let reply = worker.check_batch(batch.clone(), evidence)?;
        let resume = reply
            .stopped
            .as_ref()
            .map_or(batch.cases.end, |found| found.case.max(batch.cases.start) + batch.stride);
        let failed_case =
            |Found { case, failure }| FailedCase { batch: batch.clone(), mode, case, failure };
        round.failed.extend(reply.differences.into_iter().chain(reply.stopped).map(failed_case));
        round.tally.absorb(&reply.tally);
        batch.cases.start = resume;
    }
    Ok(round)
}
