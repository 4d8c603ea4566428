//! Switching threads, which during a race happens in the middle of calls.

use super::{Frame, Judge, Verdict, pools};
use crate::lang::Operation;
use crate::trace::{Call, Object};
use rustc_hash::FxHasher;
use std::hash::{Hash, Hasher};
use std::mem::{replace, take};

/// A thread's part of the judge, while another thread runs.
#[derive(Clone)]
pub(super) struct Parked {
    pub pools: pools::Stack,
    frames: Vec<Frame>,
    orphans: Vec<(Object, usize)>,
    call: Call,
}

impl Default for Parked {
    fn default() -> Self {
        let call = Call::of(Operation::New, Object::NIL);
        Self { pools: pools::Stack::default(), frames: Vec::new(), orphans: Vec::new(), call }
    }
}

impl Judge<'_> {
    pub fn switch_to(&mut self, thread: usize) {
        if thread == self.thread {
            return;
        }
        let length = self.parked.len().max(thread + 1);
        self.parked.resize_with(length, Parked::default);
        let next = take(&mut self.parked[thread]);
        self.parked[replace(&mut self.thread, thread)] = Parked {
            pools: replace(&mut self.pools, next.pools),
            frames: replace(&mut self.frames, next.frames),
            orphans: replace(&mut self.orphans, next.orphans),
            call: replace(&mut self.call, next.call),
        };
    }

    /// A hash of all that depends on the order in which overlapping calls took effect.
    pub fn choices(&self) -> u64 {
        let mut hasher = FxHasher::default();
        self.weak.iter().for_each(|it| (it.object, it.maybe_nil).hash(&mut hasher));
        self.objects.iter().for_each(|it| (it.phase as u8).hash(&mut hasher));
        self.members.hash(&mut hasher);
        hasher.finish()
    }

    pub fn begin_race(&mut self) {
        self.racing = true;
    }

    /// Every call has returned, so whatever has no reference left must be gone.
    pub fn end_race(&mut self) -> Verdict {
        for thread in (0..self.parked.len()).rev() {
            self.switch_to(thread);
            self.end_orphans()?;
        }
        self.racing = false;
        let late = self.objects.iter().position(|it| it.awaits_dealloc() && it.is_unreferenced());
        late.map_or(Ok(()), |number| self.outlived_race(Object(number as u32)))
    }
}
