//! A script, step by step: what each step does, and the state that it leaves.
//!
//! It takes three passes, each linear in the run. The model runs the script, and `cuts` chooses
//! the steps to show. `pages` runs it on the built-in runtime, to see where the page edges fall.
//! Then the model runs it again, and `states` reads the model's state at each cut.
//!
//! ```
//! let script: arcspec::Script = "push p; a = new; autorelease a; pop p".parse()?;
//! let frames = arcspec::explain::frames(&script, true, &[]);
//! assert_eq!(frames[3].title, "pop p");
//! assert_eq!(frames[3].deallocs, ["a"]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cuts;
mod names;
mod pager;
mod pages;
mod states;
#[cfg(test)]
mod tests;

use crate::lang::{Plan, Script};
use crate::trace::Position;
use std::ops::Range;

/// One step, or many that are folded into one, and the state afterwards.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    /// The number of its last step, as a [`Position`] counts them.
    pub step: u64,
    /// The statement, or what it stands for.
    pub title: String,
    /// Its thread, its value of `i`, and the like.
    pub remarks: Vec<String>,
    /// The place of its statement among all of the script's, in the order of its text.
    pub statement: Option<usize>,
    /// What its reads gave and what its dealloc bodies called, if it made only a few calls.
    pub calls: Vec<String>,
    /// The objects that it deallocated, in order.
    pub deallocs: Vec<String>,
    /// What it left.
    pub state: State,
}

/// The state between two steps. Each list has its runs collapsed, and its middle cut if long.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct State {
    /// The threads that are running, the script's own first.
    pub threads: Vec<Thread>,
    /// The live objects and their counts.
    pub counts: Vec<String>,
    /// The registered weak variables and their objects.
    pub weak: Vec<String>,
}

/// One thread's pools.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    /// Its name in the script, or `main`.
    pub name: String,
    /// Its pages in the built-in runtime, oldest first.
    pub pages: Vec<Page>,
    /// Its one pool, if that is unused and has no page yet.
    pub placeholder: Option<String>,
    /// The object that it has returned, and that the next statement claims.
    pub pending: Option<String>,
}

/// One page, or several neighbours that are drawn as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    /// Which, from 0.
    pub numbers: Range<usize>,
    /// The slots in use.
    pub used: usize,
    /// Whether the next entry goes here, room permitting.
    pub hot: bool,
    /// What the slots hold, oldest first.
    pub slots: Vec<Slots>,
}

/// One or more slots of a page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Slots {
    /// The start of these pools.
    Boundary(String),
    /// Releases that are owed to these objects.
    Entry(String),
    /// Says how many slots are left out.
    Omitted(String),
}

/// Steps through `script`, which for a soak means one repeat. The sides of a race take
/// their steps one after the other.
///
/// All rounds of a `repeat` but the first are folded into one frame, and so is the end of a very
/// long script, but the step at each of `marks` always has a frame of its own. The last frame is
/// the clean-up. `strict` also runs the calls that only reference behaviour makes valid.
///
/// # Panics
///
/// If the script is over a limit.
pub fn frames(script: &Script, strict: bool, marks: &[Position]) -> Vec<Frame> {
    let program = script.program();
    let strict = strict && matches!(script, Script::Program(_));
    let plan = Plan::new(program);
    let run = cuts::record(&plan, strict, marks);
    let pages = pages::measure(program, strict, &run.cuts);
    states::frames(&plan, strict, run, &pages)
}

/// The frames of a marked position. A leak belongs to no step, and so has none.
///
/// A run loop's end counts as part of its last statement's step, so there may be several.
pub fn locate(frames: &[Frame], position: Position) -> Range<usize> {
    let start = frames.partition_point(|frame| frame.step < position.step);
    match frames.get(start) {
        Some(first) if position.step > 0 => {
            start..frames.partition_point(|frame| frame.step <= first.step)
        }
        _ => 0..0,
    }
}
