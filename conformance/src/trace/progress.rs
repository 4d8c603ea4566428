//! Counters that a running check keeps where they survive a crash.

use super::{Position, Rule};
use crate::lang::Operation;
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

/// How far a check has come. A worker keeps this in memory that it shares with its children.
#[derive(Debug)]
pub struct Progress {
    /// The number of the generated case that is running.
    pub case: Gauge,
    pub programs: Gauge,
    pub calls: Gauge,
    /// Moves whenever the port calls back, or a race finishes a round.
    pub pulse: Gauge,
    /// Not zero while the port is being loaded.
    pub loading: Gauge,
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
            pulse: zero(),
            loading: zero(),
            step: zero(),
            in_cleanup: zero(),
            operation: zero(),
            blame: zero(),
            exercised: std::array::from_fn(|_| zero()),
        }
    }
}

impl Progress {
    pub fn begin_run(&self) {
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
        let sum = |&rule| self.exercised(rule) + other.exercised(rule);
        self.exercised = Rule::ALL.iter().map(sum).collect();
    }
}
