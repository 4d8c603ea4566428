//! What a worker is asked and answers, as lines of JSON.

use crate::generate::{Generator, Profile, Suite, Trigger};
use crate::lang::Script;
use crate::run::{Evidence, Reference, Strictness};
use crate::trace::{Failure, Poison, Stack, Tally};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};
use std::ops::Range;

/// Set in a worker's environment, to the mode of the port that it is to open.
pub const MODE_VARIABLE: &str = "ARCSPEC_WORKER";

/// The exit status with which a memory checker is told to report an error.
pub const MEMORY_ERROR: i32 = 97;

/// Cases that a worker generates and checks in one child, until one is a violation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub generator: Generator,
    pub seed: u64,
    pub suite: Suite,
    pub cases: Range<u64>,
    /// The step from one case's number to the next, which is the number of shards.
    pub stride: u64,
    /// Of the cases that have this trigger, only one in this many is run.
    pub masks: Vec<(Trigger, u64)>,
}

impl Batch {
    /// A check that is not strict compares one case in this many with the model, which is enough
    /// to describe a port's differences.
    const COMPARED: u64 = 8;

    pub fn numbers(&self) -> impl Iterator<Item = u64> + use<> {
        self.cases.clone().step_by(self.stride as usize)
    }

    pub fn script(&self, number: u64) -> Script {
        self.generator.case(self.seed, self.suite, number)
    }

    /// Whether this case is passed over.
    pub fn masks(&self, number: u64, script: &Script, reference: &Reference) -> bool {
        let profile = std::cell::LazyCell::new(|| {
            Profile::new(script, None, self.generator.strict, reference)
        });
        let masked = |(trigger, odds): &(Trigger, u64)| {
            !(number / self.stride).is_multiple_of(*odds) && trigger.is_in(&profile)
        };
        self.masks.iter().any(masked)
    }

    /// About a quarter of the batches of programs have all ones. A batch keeps its end when it resumes.
    pub fn poison(&self) -> Poison {
        let is_chosen = self.suite == Suite::Programs && self.cases.end.count_ones() % 4 == 1;
        if is_chosen { Poison::Ones } else { Poison::Pattern }
    }

    pub fn strictness(&self, number: u64) -> Strictness {
        match self.generator.strict {
            true => Strictness::Identical,
            false if self.suite == Suite::Examples => Strictness::Compared,
            false if (number / self.stride).is_multiple_of(Self::COMPARED) => Strictness::Compared,
            false => Strictness::Allowed,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Work {
    Script(Script, Strictness),
    Batch(Batch),
    /// Names the frames of these stacks.
    Name(Vec<Stack>),
    /// Something for the function that [`serve`](super::serve) was given, such as a benchmark.
    Task(serde_json::Value),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub work: Work,
    pub evidence: Evidence,
    pub poison: Poison,
    pub wrapped: bool,
}

/// A failure, and the number of its case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub case: u64,
    pub failure: Failure,
}

/// What came of a request.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    pub tally: Tally,
    /// What ended the child early.
    pub stopped: Option<Found>,
    /// The first difference of each rule.
    pub differences: Vec<Found>,
    /// Where a lone script first left the model.
    pub departure: Option<Failure>,
    /// What a task gave.
    pub answer: serde_json::Value,
}

pub fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}
