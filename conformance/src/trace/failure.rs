//! What went wrong in one run.

use super::{Call, Object, Progress, Rule, Slot};
use crate::lang::Turn;
use serde::{Deserialize, Serialize};

/// How a failure showed itself. The shrinker keeps this; the rule is read off the result, since
/// only a minimal script says which of its calls is to blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Symptom {
    /// An object was deallocated while something still held it.
    Early,
    /// An object outlived its last reference.
    Late,
    /// An object was deallocated again.
    Twice,
    /// A call returned or stored the wrong object.
    WrongResult,
    /// A weak store accepted a deallocating object.
    StoredDying,
    /// A weak load gave null for a live object.
    LostWeak,
    /// A weak load gave something that it should not have.
    DanglingWeak,
    /// Memory that is not the runtime's was written to.
    Scribble,
    /// The process was killed by a signal, or exited.
    Crash,
    /// A call never returned.
    Hang,
    /// The heap kept growing.
    Leak,
    /// A memory checker reported an error, or a race touched memory that had been freed.
    Memory,
    /// The trace is legal, but not the model's.
    Difference,
    /// An `expect` line did not hold.
    Unmet,
}

impl Symptom {
    /// Its place among the kinds of harm, the worst first, and that kind's name.
    pub(crate) fn harm(self) -> (u8, &'static str) {
        match self {
            Self::Early | Self::Twice | Self::DanglingWeak | Self::StoredDying => {
                (0, "use after free")
            }
            Self::Memory | Self::Scribble => (1, "bad memory access"),
            Self::Crash => (2, "crash"),
            Self::Hang => (3, "hang"),
            Self::WrongResult | Self::LostWeak | Self::Unmet => (4, "wrong result"),
            Self::Late | Self::Leak => (5, "leak"),
            Self::Difference => (6, "difference"),
        }
    }
}

/// The assertion that a run broke. A reproducer makes the script's calls, and then this one check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Check {
    /// This object has not been deallocated, or not a second time.
    Alive(Object),
    /// This object has been deallocated.
    Gone(Object),
    /// This call gives what the rules, or the model, say that it does.
    Gives(Call),
    /// `objc_storeStrong` has stored its object by the time that it releases or returns.
    Stored,
    /// This unregistered weak variable keeps its bits.
    Untouched(Slot),
    /// Deallocs and releases come in the model's order.
    Order,
    /// The heap stops growing.
    Flat,
    /// The calls return. They are their own check, as are the canaries around an object.
    Returns,
}

/// What malloc fills memory with in a worker. Each shows faults that the other hides. The numbers
/// are glibc's `M_PERTURB`, whose low byte fills freed memory and whose complement fills fresh memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Poison {
    /// A pointer that is read from either is unmapped.
    #[default]
    Pattern = 0xA5,
    /// Fresh memory has every flag set and every count about to overflow. Freed memory is zeros.
    Ones = 0x100,
}

/// A place in a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// How many statements outside dealloc bodies had begun, counting the clean-up as one.
    pub step: u64,
    /// Whether the last of them was the clean-up that follows the script.
    pub in_cleanup: bool,
}

/// A broken rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The rule.
    pub rule: Rule,
    /// How it showed.
    pub symptom: Symptom,
    /// What should have happened.
    pub expected: String,
    /// What did.
    pub observed: String,
    /// Where.
    pub position: Position,
    /// Places in the port's code, such as where it crashed or was preempted.
    pub stacks: Box<[Stack]>,
    pub(crate) check: Check,
    pub(crate) poison: Poison,
    /// The schedule under which a race was lost, unless that was in a parallel run.
    pub(crate) schedule: Box<[Turn]>,
}

/// The calls that a thread was in, innermost first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stack {
    /// What happened there, as a clause that can follow "where".
    pub title: String,
    /// Each function, with its file and line where there is debug information.
    pub frames: Vec<String>,
    /// An address within the instruction that each was running.
    pub(crate) addresses: Vec<usize>,
}

impl Stack {
    /// A stack whose frames have yet to be named, which takes time.
    pub(crate) fn new(title: impl Into<String>, addresses: Vec<usize>) -> Self {
        Self { title: title.into(), frames: Vec::new(), addresses }
    }
}

impl Failure {
    pub(crate) fn new(
        (rule, symptom, check): (Rule, Symptom, Check),
        expected: impl Into<String>,
        observed: impl Into<String>,
        position: Position,
    ) -> Self {
        let (expected, observed) = (expected.into(), observed.into());
        let (stacks, schedule, poison) = Default::default();
        Self { rule, symptom, expected, observed, position, stacks, check, poison, schedule }
    }

    /// Adds `stacks`, after the schedule of any race that was running, and where it was preempted.
    pub(crate) fn locate(self, progress: &Progress, stacks: impl Iterator<Item = Stack>) -> Self {
        let mut schedule = progress.schedule();
        let last = schedule.iter().rposition(|turn| turn.until.is_some());
        let title = last.map(|last| format!("side {} is preempted", schedule[last].side + 1));
        let preempted = title.map(|title| Stack::new(title, progress.preempted.get()));
        // The turns after the next one follow by themselves.
        schedule.truncate(last.unwrap_or(0) + 2);
        Self {
            schedule: schedule.into(),
            stacks: preempted.into_iter().chain(stacks).collect(),
            ..self
        }
    }

    /// Whether `other` is the same failure, as far as shrinking is concerned.
    pub(crate) fn resembles(&self, other: &Self) -> bool {
        self.symptom == other.symptom
            && (self.rule == other.rule || self.rule.is_binding() && other.rule.is_binding())
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { rule, expected, observed, position, .. } = self;
        writeln!(f, "{rule} ({}; {})", rule.basis(), rule.source())?;
        writeln!(f, "  requirement: {}", rule.requirement())?;
        writeln!(f, "  expected:    {expected}")?;
        write!(f, "  observed:    {}", observed.replace('\n', "\n               "))?;
        if position.in_cleanup {
            write!(f, "\n  where:       in the clean-up after the last line")?;
        }
        for stack in self.stacks.iter().filter(|stack| !stack.frames.is_empty()) {
            write!(f, "\n  where {}:", stack.title)?;
            stack.frames.iter().try_for_each(|frame| write!(f, "\n               {frame}"))?;
        }
        Ok(())
    }
}

impl std::error::Error for Failure {}
