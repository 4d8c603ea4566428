//! The workers of one check, and running a round on them.

use crate::checker::Patience;
use crate::failure::{Failure, Symptom};
use crate::generate::Suite;
use crate::progress::Tally;
use crate::worker::{Batch, Description, Error, Found, Launch, Worker};
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

/// A batch gives up once its failures have cost this much. Masks keep later ones from doing so.
const GIVE_UP: u64 = 8;

/// Workers for each job and each mode of a port.
pub struct Crew {
    jobs: Vec<Vec<Worker>>,
}

/// A case that failed.
pub(super) struct Suspect {
    /// The batch as it was run, from the first case that the failing process ran.
    pub batch: Batch,
    pub mode: usize,
    pub case: u64,
    pub failure: Failure,
}

impl Suspect {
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
pub(super) struct Round {
    pub tally: Tally,
    pub suspects: Vec<Suspect>,
}

impl Crew {
    /// Starts the workers. On Linux they die with the calling thread.
    pub fn start(launch: &Launch, jobs: NonZeroUsize) -> Result<Self, Error> {
        let job = |_| {
            let mut workers = vec![Worker::start(launch, 0)?];
            for mode in 1..workers[0].description.modes.len() {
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

    /// Runs batches, on the port's modes in turn, until the deadline. `show` is told `so_far` plus
    /// the round's own totals.
    pub(super) fn run(
        &mut self,
        batches: &[Batch],
        so_far: &Tally,
        deadline: Option<Instant>,
        patience: Patience,
        show: &(dyn Fn(&Tally) + Sync),
    ) -> Result<Round, Error> {
        // A race needs two processors to itself.
        let racing = batches.first().is_some_and(|batch| batch.suite == Suite::Races);
        let jobs = if racing { self.jobs.len().div_ceil(2) } else { self.jobs.len() };
        let (next, round) = (AtomicUsize::new(0), Mutex::new(Round::default()));
        let job = |workers: &mut Vec<Worker>| loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(batch) = batches
                .get(index)
                .filter(|_| deadline.is_none_or(|deadline| Instant::now() < deadline))
            else {
                return Ok(());
            };
            let mode = index % workers.len();
            let part = run_batch(&mut workers[mode], mode, batch.clone(), patience)?;
            let mut round = round.lock().expect("no job panics");
            round.tally.absorb(&part.tally);
            round.suspects.extend(part.suspects);
            let mut total = so_far.clone();
            total.absorb(&round.tally);
            show(&total);
        };
        std::thread::scope(|scope| {
            let jobs: Vec<_> =
                self.jobs[..jobs].iter_mut().map(|workers| scope.spawn(|| job(workers))).collect();
            jobs.into_iter().try_for_each(|job| job.join().expect("no job panics"))
        })?;
        Ok(round.into_inner().expect("no job panics"))
    }
}

/// Goes on after each failure, in a fresh process.
fn run_batch(
    worker: &mut Worker,
    mode: usize,
    mut batch: Batch,
    patience: Patience,
) -> Result<Round, Error> {
    let mut round = Round::default();
    while !batch.cases.is_empty() && round.suspects.iter().map(Suspect::cost).sum::<u64>() < GIVE_UP
    {
        let reply = worker.check_batch(batch.clone(), patience)?;
        let resume = reply
            .stopped
            .as_ref()
            .map_or(batch.cases.end, |found| found.case.max(batch.cases.start) + batch.stride);
        let suspect =
            |Found { case, failure }| Suspect { batch: batch.clone(), mode, case, failure };
        round.suspects.extend(reply.differences.into_iter().chain(reply.stopped).map(suspect));
        round.tally.absorb(&reply.tally);
        batch.cases.start = resume;
    }
    Ok(round)
}
