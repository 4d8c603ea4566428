//! References that one object holds to another, in its associations and its slots.

use super::{Judge, Verdict};
use crate::lang::{Effect, Operation};
use crate::trace::{Call, Member, Object, Rule, Symptom};

/// What a member holds.
#[derive(Clone, Copy, Default, Hash)]
pub(super) struct Value {
    pub object: Object,
    pub is_owned: bool,
    is_atomic: bool,
    /// Whether it was set while its owner's associations were being removed, and so may have gone
    /// with them. Its reference is loose.
    pub may_be_removed: bool,
}

/// The rule by which a member keeps the value that it owns.
pub(super) fn keeping_rule(member: Member) -> Rule {
    if member.is_slot { Rule::PropertySet } else { Rule::CountAttached }
}

impl Judge<'_> {
    /// Whether a call takes effect at a moment that the race's judge chooses, by when it gives us
    /// the return. Any other set has stored its value before the old one's dealloc can look.
    fn may_be_overtaken(&self, call: Call) -> bool {
        self.racing && call.operation.has(Effect::Atomic)
    }

    pub(super) fn begin_set(&mut self, call: Call) {
        if call.operation == Operation::AttachAssign {
            self.exercise(Rule::AssociationAssign, call.object);
        } else {
            self.gain(call.object);
            self.exercise(keeping_rule(call.member()), call.object);
        }
        if !call.member().is_slot {
            self.bounds(call.owner()).history |= Rule::CountAttached;
        }
        if !self.may_be_overtaken(call) {
            self.replace(call);
        }
    }

    pub(super) fn end_set(&mut self, call: Call) -> Verdict {
        if self.may_be_overtaken(call) {
            self.replace(call);
        }
        self.end_orphans()
    }

    fn replace(&mut self, call: Call) {
        let new = Value {
            object: call.object,
            is_owned: call.operation != Operation::AttachAssign,
            is_atomic: call.operation.has(Effect::Atomic),
            may_be_removed: !call.member().is_slot && self.bounds(call.owner()).is_detaching,
        };
        if new.is_owned && new.may_be_removed {
            self.loosen(new.object);
        }
        let old = self.members.insert(call.member(), new);
        self.orphan(old.unwrap_or_default());
    }

    pub(super) fn get(&mut self, call: Call, result: Object) -> Verdict {
        let member = call.member();
        let Value { object, is_owned, is_atomic, .. } =
            self.members.get(&member).copied().unwrap_or_default();
        let (rule, is_atomic) = match member.is_slot {
            true => (Rule::PropertyGet, call.operation.has(Effect::Atomic)),
            false => (Rule::AssociationGet, is_atomic),
        };
        self.exercise(rule, object);
        if result != object {
            return self.wrong_result(rule, Symptom::WrongResult, object, result);
        } else if is_owned {
            // A getter that is not atomic may retain and autorelease too, and libobjc2's do.
            self.add_entry(object, !is_atomic);
        }
        Ok(())
    }

    /// The running call removes them, or their owner's dealloc has ended in it.
    pub(super) fn remove_associations(&mut self, owner: Object) {
        let removed =
            Vec::from_iter(self.members.extract_if(Member::all(owner, false), |_, _| true));
        if removed.len() > 1 {
            self.offer(Rule::AssociationOrder);
        }
        removed.into_iter().for_each(|(_, value)| self.orphan(value));
    }

    /// The port may give up this reference at any time until the running call returns, as it may
    /// the entries of a drain.
    fn orphan(&mut self, Value { object, is_owned, may_be_removed, .. }: Value) {
        if is_owned && object != Object::NIL {
            if !may_be_removed {
                self.loosen(object);
            }
            self.orphans.push((object, self.frames.len()));
        }
    }

    fn loosen(&mut self, object: Object) {
        self.lose(object);
        let bounds = self.bounds(object);
        bounds.loose += 1;
        bounds.draining += 1;
        self.drained.iter_mut().for_each(|drained| drained.push(object));
    }

    /// A call is returning, so it has given up the references that it took from their owners.
    #[cold]
    pub(super) fn end_orphans(&mut self) -> Verdict {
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
