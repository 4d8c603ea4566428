//! Searches the schedules of a race, up to a number of preemptions.
//!
//! Preempting a side matters only just before it uses memory that another side also uses, where one
//! of them writes. Each run shows more such instructions, and the search ends when every one has
//! been tried.

use super::controlled::{Controlled, Log, Schedule, Stop};
use super::step;
use super::threads::with_side_threads;
use crate::lang::{Kind, Plan, Race};
use crate::port::{Life, Port};
use crate::run::{Checker, Evidence};
use crate::trace::{Check, Failure, Progress, Rule, Stack, Symptom};
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// An instruction in a loop is tried only in this many of its rounds.
const MOST_ROUNDS: u32 = 6;

impl Evidence {
    /// How many schedules with more than one preemption are run.
    fn schedules(self) -> usize {
        match self {
            Self::Quick => 200,
            Self::Full => 5000,
        }
    }

    /// How often the search is made. A fault may need two objects to share a lock, or not to.
    fn searches(self) -> usize {
        match self {
            Self::Quick => 1,
            Self::Full => 6,
        }
    }
}

/// Keeps this thread, and those that it starts, on one processor. Waking a thread on another takes
/// ten times as long.
struct Pinned(CpuSet);

impl Pinned {
    fn new() -> nix::Result<Self> {
        let (before, mut one) = (sched_getaffinity(Pid::from_raw(0))?, CpuSet::new());
        one.set(sched_getcpu()?)?;
        sched_setaffinity(Pid::from_raw(0), &one).map(|()| Self(before))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        _ = sched_setaffinity(Pid::from_raw(0), &self.0);
    }
}

impl<P: Port + Sync> Checker<'_, P> {
    /// `None` if code cannot be stepped here.
    pub(super) fn search_schedules(&self, plan: &Plan, rule: Rule) -> Option<Result<(), Failure>> {
        let race =
            plan.program.race().filter(|_| self.may_step && step::is_possible(&self.code))?;
        let (_pinned, scratch) = (Pinned::new(), Progress::default());
        let controlled = Controlled::new(race.sides.len(), &self.code, self.progress());
        let run = |schedule| {
            let (verdict, log) =
                controlled.under(schedule, || self.run_overlapping(plan, &controlled, &scratch));
            // The executor skips a race whose shared weak variables are not registered.
            let has_run = u64::from(!log.turns.is_empty());
            self.progress().schedules.add(has_run);
            self.progress().exercise(rule, has_run);
            self.verdict_of_run(verdict, &log, rule).map(|()| log)
        };
        let search_all = |threads| {
            _ = controlled.threads.set(threads);
            // These move the next search's objects to other addresses.
            let mut padding = Vec::new();
            for _ in 0..self.effort.searches() {
                search(race, self.effort.schedules(), run)?;
                padding.push(self.port.new_object(Kind::Plain, Life::reserve()));
            }
            // SAFETY: each has just been made at +1.
            padding.into_iter().for_each(|object| unsafe { self.port.release(object) });
            Ok(())
        };
        let stop = |threads: &[_]| controlled.stop(threads);
        Some(with_side_threads(race.sides.len(), || controlled.serve(), search_all, stop))
    }

    /// Adds the schedule to the judge's verdict. A touch of freed memory counts if that found nothing.
    fn verdict_of_run(
        &self,
        verdict: Result<(), Failure>,
        log: &Log,
        rule: Rule,
    ) -> Result<(), Failure> {
        let touch = log.touched_freed.as_ref().map(|(_, side, writes)| {
            let observed =
                format!("side {} {} it", side + 1, if *writes { "writes to" } else { "reads" });
            let expected = "memory that has been freed is left alone";
            Failure::new(
                (rule, Symptom::Memory, Check::Returns),
                expected,
                observed,
                Default::default(),
            )
        });
        let Some(failure) = verdict.err().or(touch) else { return Ok(()) };
        let stack =
            |(frames, ..): &(Vec<_>, _, _)| Stack::new("it touches freed memory", frames.clone());
        Err(failure.locate(self.progress(), log.touched_freed.iter().map(stack)))
    }
}

/// Runs the race's own schedule, and then the others, those with the fewest preemptions first.
fn search(
    race: &Race,
    mut budget: usize,
    run: impl Fn(Schedule) -> Result<Log, Failure>,
) -> Result<(), Failure> {
    let sides = race.sides.len();
    // The first run binds symbols and fills caches, which the others would not.
    run(Vec::new())?;
    if !race.schedule.is_empty() {
        let turns = race.schedule.iter().filter(|turn| turn.side < sides);
        run(turns.map(|turn| (turn.side, turn.until.map(Stop::After))).collect())?;
    }
    let firsts = (0..sides).flat_map(|first| (0..sides).map(move |second| [first, second]));
    let mut queue = VecDeque::from_iter(
        firsts
            .filter(|[first, second]| first != second)
            .map(|order| Vec::from(order.map(|side| (side, None)))),
    );
    let (mut logs, mut conflicting, mut seen) =
        (Vec::new(), FxHashSet::default(), FxHashSet::default());
    while !queue.is_empty() {
        while let Some(schedule) = queue.pop_front() {
            let count = preemptions(&schedule);
            if count > 1 && budget == 0 {
                continue;
            }
            budget -= usize::from(count > 1);
            let log = run(schedule)?;
            conflicting.extend(log.conflicting.iter().copied());
            logs.extend((count < race.preemptions as usize).then_some(log));
        }
        for log in &logs {
            let last = log.schedule.iter().rposition(|turn| turn.1.is_some());
            let points = log
                .points
                .iter()
                .filter(|point| Some(point.turn) > last && point.count <= MOST_ROUNDS);
            for point in points.filter(|point| conflicting.contains(&point.instruction)) {
                let side = log.schedule[point.turn].0;
                let stop = Stop::At(point.instruction, point.count);
                for next in (0..sides)
                    .filter(|&next| next != side && log.ended[point.turn] & 1 << next == 0)
                {
                    let schedule =
                        [&log.schedule[..point.turn], &[(side, Some(stop)), (next, None)]].concat();
                    queue.extend(seen.insert(schedule.clone()).then_some(schedule));
                }
            }
        }
    }
    Ok(())
}

fn preemptions(schedule: &Schedule) -> usize {
    schedule.iter().filter(|turn| turn.1.is_some()).count()
}
