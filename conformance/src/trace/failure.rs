//! What went wrong in one run.

use super::{Call, Object, Rule, Slot};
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
    /// A memory checker reported an error.
    Memory,
    /// The trace is legal, but not the model's.
    Difference,
    /// An `expect` line did not hold.
    Unmet,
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
    /// Each round of a race leaves what some order of its calls would.
    Race,
    /// The calls return. They are their own check, as are the canaries around an object.
    Returns,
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
    pub(crate) check: Check,
}

impl Failure {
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
        Ok(())
    }
}

impl std::error::Error for Failure {}
