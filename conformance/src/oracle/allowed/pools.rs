//! When pooled references become loose, and when they are gone.

use super::{Frame, Judge, Phase, Verdict};
use crate::trace::{Object, Rule};

#[derive(Clone, Copy)]
struct Entry {
    object: Object,
    /// Whether a claim may have taken it, or a getter may not have made it, which makes it loose from the start.
    is_loose: bool,
}

/// One thread's pools.
#[derive(Clone, Default)]
pub(super) struct Stack {
    entries: Vec<Entry>,
    /// Where each open pool's entries start.
    starts: Vec<usize>,
}

impl Stack {
    pub fn new() -> Self {
        Self { entries: Vec::with_capacity(32), starts: Vec::with_capacity(16) }
    }

    pub fn depth(&self) -> usize {
        self.starts.len()
    }
}

impl Judge<'_> {
    pub(super) fn push(&mut self, depth: u32) {
        self.pools.starts.truncate(depth as usize);
        self.pools.starts.push(self.pools.entries.len());
    }

    pub(super) fn add_entry(&mut self, object: Object, is_loose: bool) {
        let thread = 1 << self.thread;
        let bounds = self.bounds(object);
        if bounds.phase != Phase::Alive {
            return;
        }
        bounds.pooled += u32::from(!is_loose);
        bounds.loose += u32::from(is_loose);
        bounds.poolers |= thread;
        self.pools.entries.push(Entry { object, is_loose });
        self.progress.exercise(Rule::PoolKeep, 1);
        if let Some(&Frame::Dealloc { pools, .. }) = self.frames.last() {
            if self.pools.depth() > pools {
                self.exercise(Rule::PoolDeallocPool, object);
            } else if self.is_draining() {
                self.exercise(Rule::PoolDeallocAutorelease, object);
            }
        }
    }

    pub(super) fn is_draining(&self) -> bool {
        self.frames.iter().any(|frame| matches!(frame, Frame::Drain { .. }))
    }

    pub(super) fn begin_pop(&mut self, depth: u32) {
        let start = self.pools.starts[depth as usize];
        if self.pools.entries.len() > start + 1 {
            self.offer(Rule::PoolOrder);
        }
        self.begin_drain(start);
    }

    pub(super) fn begin_exit(&mut self) {
        if !self.pools.entries.is_empty() {
            self.offer(Rule::PoolThreadExit);
        }
        self.pools.starts.clear();
        self.begin_drain(0);
    }

    fn begin_drain(&mut self, start: usize) {
        if self.parked.iter().any(|other| !other.pools.entries.is_empty()) {
            self.progress.exercise(Rule::PoolThread, 1);
        }
        self.frames.push(Frame::Drain { start, loose: start });
        self.resume_drain();
    }

    /// If control is back in a drain, the port may release any of its entries next. Until then,
    /// what a dealloc body has autoreleased must stay alive.
    #[inline]
    pub(super) fn resume_drain(&mut self) {
        let Some(Frame::Drain { loose, .. }) = self.frames.last_mut() else {
            return;
        };
        let added = &self.pools.entries[*loose..];
        for entry in added {
            let bounds = &mut self.objects[entry.object.index()];
            bounds.pooled -= u32::from(!entry.is_loose);
            bounds.loose += u32::from(!entry.is_loose);
            bounds.draining += 1;
        }
        if let Some(drained) = &mut self.drained {
            drained.extend(added.iter().map(|entry| entry.object));
        }
        *loose = self.pools.entries.len();
    }

    pub(super) fn end_pop(&mut self, depth: u32) -> Verdict {
        let Some(Frame::Drain { start, .. }) = self.frames.pop() else {
            unreachable!("each dealloc has ended before its pop returns")
        };
        self.progress.exercise(Rule::PoolDrain, (self.pools.entries.len() - start) as u64);
        for index in start..self.pools.entries.len() {
            let object = self.pools.entries[index].object;
            let bounds = self.bounds(object);
            bounds.loose -= 1;
            bounds.draining -= 1;
            self.check_gone(object, Rule::PoolDrain)?;
        }
        if let Some(drained) = &mut self.drained {
            drained.extend(self.pools.entries[start..].iter().map(|entry| entry.object));
        }
        self.pools.entries.truncate(start);
        self.pools.starts.truncate(depth as usize);
        Ok(())
    }

    /// A port may drain an exiting thread's pools or leak them, so their entries stay loose.
    /// But an object that it has released for the last time must be deallocated.
    pub(super) fn end_exit(&mut self) -> Verdict {
        self.frames.pop();
        for Entry { object, .. } in std::mem::take(&mut self.pools).entries {
            self.bounds(object).draining -= 1;
            if self.bounds(object).phase == Phase::Released {
                return self.outlived(object, Rule::WeakLoad);
            }
        }
        Ok(())
    }
}
