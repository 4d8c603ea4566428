//! References that one object holds to another.

use super::{Judge, Verdict};
use crate::trace::{Call, Object, Rule};

impl Judge<'_> {
    pub(super) fn attach(&mut self, call: Call) {
        self.bounds(call.owner()).attached = call.object;
        self.gain(call.object);
        self.lose(call.replaced());
        self.exercise(Rule::CountAttached, call.object);
    }

    /// An owner's dealloc has ended. The port may give up what it owned at any time until the
    /// running call returns, as it may the entries of a drain.
    #[inline(always)]
    pub(super) fn begin_teardown(&mut self, owner: Object) {
        let orphan = self.bounds(owner).attached;
        if orphan != Object::NIL {
            self.lose(orphan);
            let bounds = self.bounds(orphan);
            bounds.loose += 1;
            bounds.draining += 1;
            self.orphans.push((orphan, self.frames.len()));
            self.drained.iter_mut().for_each(|drained| drained.push(orphan));
        }
    }

    /// A call is returning, so the teardowns that began in it are over.
    #[cold]
    pub(super) fn end_teardowns(&mut self) -> Verdict {
        let depth = self.frames.len();
        while let Some((orphan, _)) = self.orphans.pop_if(|(_, began)| *began >= depth) {
            let bounds = self.bounds(orphan);
            bounds.loose -= 1;
            bounds.draining -= 1;
            self.drained.iter_mut().for_each(|drained| drained.push(orphan));
            self.check_gone(orphan, Rule::CountAttached)?;
        }
        Ok(())
    }
}
