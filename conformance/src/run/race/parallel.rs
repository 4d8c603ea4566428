//! Runs a race's sides on several processors at once, round after round.
//!
//! This works on any system, and can show a mistake of memory ordering, which a schedule cannot.
//! But what it finds is luck. A loaded machine can only make calls miss each other, so only the
//! rounds in which two overlapped are counted.

use super::thread_sanitizer;
use super::threads::{Work, this_side, with_side_threads};
use crate::lang::Plan;
use crate::port::{Listener, Port};
use crate::run::execute::Overlap;
use crate::run::{Checker, Evidence, idly};
use crate::trace::{Failure, Progress, Rule};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

/// A thread that has polled this often is waiting for one that is not running.
const POLLS: u32 = 4096;

#[derive(Default)]
struct Parallel {
    sides: usize,
    work: Work,
    /// Whether a side has the turn.
    is_taken: AtomicBool,
    /// The number of the round, from 1.
    round: AtomicUsize,
    /// How many sides have started, and how many have ended, in all rounds.
    started: AtomicUsize,
    ended: AtomicUsize,
    is_over: AtomicBool,
    /// How many sides are in the port, and whether that has been two in this round.
    inside: AtomicU32,
    has_overlapped: AtomicBool,
    /// Decides how long each call is put off.
    noise: AtomicU32,
}

impl<P: Port + Sync> Checker<'_, P> {
    /// Goes on until this many rounds have overlapped, or many in a row have not.
    pub(super) fn run_in_parallel(
        &self,
        plan: &Plan,
        rounds: u32,
        rule: Rule,
    ) -> Result<(), Failure> {
        let Some(race) = plan.program.race().filter(|_| rounds > 0) else { return Ok(()) };
        let parallel = Parallel { sides: race.sides.len(), ..Parallel::default() };
        let patience = if self.effort == Evidence::Full { 2000 } else { 40 };
        let play = |_| {
            let (scratch, mut overlapped, mut missed) = (Progress::default(), 0, 0);
            while overlapped < rounds && missed < patience {
                self.run_overlapping(plan, &parallel, &scratch)?;
                let has_overlapped = parallel.has_overlapped.swap(false, Relaxed);
                (overlapped, missed) =
                    if has_overlapped { (overlapped + 1, 0) } else { (overlapped, missed + 1) };
                self.progress().rounds.add(has_overlapped.into());
                self.progress().exercise(rule, has_overlapped.into());
            }
            Ok(())
        };
        with_side_threads(
            parallel.sides,
            || parallel.serve(),
            play,
            |_| parallel.is_over.store(true, Release),
        )
    }
}

fn wait_until(is_ready: impl Fn() -> bool) {
    let mut polls = 0_u32;
    while !is_ready() {
        polls = polls.saturating_add(1);
        if polls > POLLS { idly(std::thread::yield_now) } else { std::hint::black_box(()) }
    }
}

impl Parallel {
    fn serve(&self) {
        for round in 1.. {
            wait_until(|| self.round.load(Acquire) == round || self.is_over.load(Acquire));
            if self.round.load(Acquire) != round {
                return;
            }
            self.run_side(round);
        }
    }

    fn run_side(&self, round: usize) {
        self.started.fetch_add(1, Relaxed);
        wait_until(|| self.started.load(Relaxed) >= round * self.sides);
        self.take_turn();
        self.work.run_side();
        self.give_turn();
        self.ended.fetch_add(1, AcqRel);
    }

    fn take_turn(&self) {
        wait_until(|| !self.is_taken.load(Relaxed) && !self.is_taken.swap(true, Acquire));
        thread_sanitizer::acquire(&self.is_taken);
    }

    fn give_turn(&self) {
        thread_sanitizer::release(&self.is_taken);
        self.is_taken.store(false, Release);
    }

    /// Gives up the turn while `job` runs.
    fn without_turn(&self, job: impl FnOnce()) {
        struct Retake<'a>(&'a Parallel);
        impl Drop for Retake<'_> {
            fn drop(&mut self) {
                self.0.take_turn();
            }
        }
        self.give_turn();
        let _retake = Retake(self);
        job();
    }
}

impl Overlap for Parallel {
    fn run_sides(&self, listener: &dyn Listener, job: &dyn Fn(usize)) {
        let run = || {
            thread_sanitizer::release(&self.is_taken);
            let round = self.round.fetch_add(1, AcqRel) + 1;
            self.run_side(round);
            wait_until(|| self.ended.load(Acquire) == round * self.sides);
            thread_sanitizer::acquire(&self.is_taken);
        };
        // SAFETY: no other side runs between rounds, and `run` waits for each to end.
        unsafe { self.work.offer(listener, job, run) };
    }

    fn call_port(&self, call: &mut dyn FnMut()) {
        let noise = self.noise.load(Relaxed).wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        self.noise.store(noise, Relaxed);
        self.has_overlapped.fetch_or(self.inside.fetch_add(1, Relaxed) > 0, Relaxed);
        self.without_turn(|| {
            // The other side needs a moment to get its turn and reach its own call.
            (0..noise >> 21).for_each(|spin| _ = std::hint::black_box(spin));
            call();
            self.inside.fetch_sub(1, Relaxed);
        });
    }

    fn call_back(&self, callback: &dyn Fn(usize)) {
        self.take_turn();
        callback(this_side());
        self.give_turn();
    }

    fn wait(&self) {
        self.without_turn(std::thread::yield_now);
    }
}
