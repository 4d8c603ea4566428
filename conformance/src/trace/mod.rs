//! What a run leaves behind: its events, the rules that they can break, and failures.

mod event;
mod examples;
mod failure;
mod known;
mod naming;
mod progress;
mod rule;

pub use event::{Call, Event, Member, Object, Observer, Slot, Step};
pub use failure::{Check, Failure, Poison, Position, Stack, Symptom};
pub use known::KnownFailures;
pub use naming::Naming;
pub use progress::{Gauge, Progress, Tally, Words};
pub use rule::{Basis, Rule, Rules};
