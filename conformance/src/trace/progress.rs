//! Counters that a running check keeps where they survive a crash.

use super::{Position, Rule};
use crate::lang::{Operation, Turn};
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A number with one writer at a time, which another process may read.
#[derive(Debug, Default)]
pub struct Gauge(AtomicU64);

impl Gauge {
    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.set(self.get() + amount);
    }
}

/// A list of numbers with one writer at a time. It keeps the first `N`, and never allocates.
#[derive(Debug)]
pub struct Words<const N: usize> {
    length: Gauge,
    words: [Gauge; N],
}

impl<const N: usize> Default for Words<N> {
    fn default() -> Self {
        Self { length: Gauge::default(), words: std::array::from_fn(|_| Gauge::default()) }
    }
}

impl<const N: usize> Words<N> {
    pub fn clear(&self) {
        self.length.set(0);
    }

    /// Gives whether there was room.
    pub fn push(&self, word: usize) -> bool {
        let place = self.words.get(self.length.get() as usize);
        place.inspect(|place| place.set(word as u64)).inspect(|_| self.length.add(1)).is_some()
    }

    pub fn get(&self) -> Vec<usize> {
        self.words.iter().take(self.length.get() as usize).map(|it| it.get() as usize).collect()
    }
}

/// How far a check has come. A worker keeps this in memory that it shares with its children.
#[derive(Debug)]
pub struct Progress {
    /// The number of the generated case that is running.
    pub case: Gauge,
    pub programs: Gauge,
    pub calls: Gauge,
    /// The schedules that races have been run under, and their parallel rounds that overlapped.
    pub schedules: Gauge,
    pub rounds: Gauge,
    /// Moves whenever the port calls back.
    pub pulse: Gauge,
    /// Not zero while the port is being loaded.
    pub loading: Gauge,
    /// The schedule of the race that is running, so far.
    schedule: Words<{ 2 * Self::TURNS }>,
    /// Where that race was last preempted.
    pub preempted: Words<{ Self::FRAMES }>,
    /// Where each thread was when the process crashed, or was stopped for hanging.
    pub stacks: [Words<{ Self::FRAMES }>; 4],
    /// How many threads have said where they were.
    pub answers: AtomicU64,
    step: Gauge,
    in_cleanup: Gauge,
    /// One more than the [`Operation`] that the port is in, or 0.
    operation: Gauge,
    /// One more than the [`Rule`] that a crash would now break, or 0 for the usual one.
    blame: Gauge,
    exercised: [Gauge; Rule::ALL.len()],
}

impl Default for Progress {
    fn default() -> Self {
        let zero = Gauge::default;
        Self {
            case: zero(),
            programs: zero(),
            calls: zero(),
            schedules: zero(),
            rounds: zero(),
            pulse: zero(),
            loading: zero(),
            schedule: Words::default(),
            preempted: Words::default(),
            stacks: Default::default(),
            answers: 0.into(),
            step: zero(),
            in_cleanup: zero(),
            operation: zero(),
            blame: zero(),
            exercised: std::array::from_fn(|_| zero()),
        }
    }
}

impl Progress {
    const TURNS: usize = 12;
    pub const FRAMES: usize = 24;

    pub fn set_schedule(&self, turns: &[Turn]) {
        self.schedule.clear();
        for Turn { side, until } in turns {
            self.schedule.push(*side);
            self.schedule.push(until.map_or(0, |accesses| accesses as usize + 1));
        }
    }

    pub fn schedule(&self) -> Vec<Turn> {
        let turn =
            |it: &[usize]| Turn { side: it[0], until: it[1].checked_sub(1).map(|it| it as u32) };
        self.schedule.get().chunks_exact(2).map(turn).collect()
    }

    pub fn begin_run(&self) {
        self.schedule.clear();
        self.preempted.clear();
        for gauge in [&self.step, &self.in_cleanup, &self.operation, &self.blame] {
            gauge.set(0);
        }
    }

    #[inline(always)]
    pub fn begin_step(&self, is_cleanup: bool) {
        self.step.add(1);
        self.in_cleanup.set(is_cleanup.into());
    }

    pub fn position(&self) -> Position {
        Position { step: self.step.get(), in_cleanup: self.in_cleanup.get() != 0 }
    }

    #[inline(always)]
    pub fn set_operation(&self, operation: Option<Operation>) {
        self.operation.set(operation.map_or(0, |operation| operation as u64 + 1));
    }

    #[inline(always)]
    pub fn operation(&self) -> Option<Operation> {
        Operation::ALL.get(self.operation.get().checked_sub(1)? as usize).copied()
    }

    pub fn set_blame(&self, rule: Option<Rule>) {
        self.blame.set(rule.map_or(0, |rule| rule as u64 + 1));
    }

    pub fn blame(&self) -> Option<Rule> {
        Rule::ALL.get(self.blame.get().checked_sub(1)? as usize).copied()
    }

    #[inline(always)]
    pub fn exercise(&self, rule: Rule, times: u64) {
        self.exercised[rule as usize].add(times);
    }

    /// The totals so far.
    pub fn tally(&self) -> Tally {
        Tally {
            programs: self.programs.get(),
            calls: self.calls.get(),
            schedules: self.schedules.get(),
            rounds: self.rounds.get(),
            exercised: self.exercised.iter().map(Gauge::get).collect(),
        }
    }
}

/// How much has been checked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Programs, soaks and races.
    pub programs: u64,
    /// Calls into the port.
    pub calls: u64,
    /// Runs of races under a schedule.
    pub schedules: u64,
    /// Runs of races in parallel, in which calls overlapped.
    pub rounds: u64,
    exercised: Vec<u64>,
}

impl Tally {
    /// How often this rule could have been broken.
    pub fn exercised(&self, rule: Rule) -> u64 {
        self.exercised.get(rule as usize).copied().unwrap_or(0)
    }

    /// Adds `other` to this.
    pub fn absorb(&mut self, other: &Self) {
        self.programs += other.programs;
        self.calls += other.calls;
        self.schedules += other.schedules;
        self.rounds += other.rounds;
        let sum = |&rule| self.exercised(rule) + other.exercised(rule);
        self.exercised = Rule::ALL.iter().map(sum).collect();
    }
}
