//! What weak stores and loads must give.
//!
//! A load gives null from the moment of an object's last release. That is when its dealloc begins,
//! except in a drain, which may make a batch of releases before it runs their deallocs. So every
//! answer is exact, apart from that and from a move, which may keep or null its source.

use super::{Judge, Phase, Verdict};
use crate::trace::{Object, Rule, Slot, Symptom};

#[derive(Clone, Copy)]
pub(super) struct Variable {
    /// The last object stored.
    pub object: Object,
    /// Whether it is, or came from, the source of a move, and so may be null instead.
    pub maybe_nil: bool,
    /// The rule of the call that gave it its value.
    set_by: Rule,
}

impl Variable {
    pub const EMPTY: Self = Self { object: Object::NIL, maybe_nil: false, set_by: Rule::WeakStore };
}

impl Judge<'_> {
    /// What a weak reference to `object` gives.
    fn unless_dying(&self, object: Object) -> Object {
        match self.objects[object.index()].phase {
            Phase::Alive | Phase::Immortal => object,
            Phase::Released | Phase::Deallocating | Phase::Gone => Object::NIL,
        }
    }

    /// A call has given null for `object`. If its last release may have been made, that shows it.
    fn note_if_released(&mut self, object: Object) {
        let racing = self.racing;
        let bounds = self.bounds(object);
        if bounds.phase == Phase::Alive && !bounds.is_held() && (bounds.draining > 0 || racing) {
            bounds.phase = Phase::Released;
        }
    }

    fn unless_immortal(&self, object: Object, rule: Rule) -> Rule {
        let special = self.objects[object.index()].special;
        special.filter(|&rule| rule == Rule::CountImmortal).unwrap_or(rule)
    }

    /// Apple's runtime aborts on a dying object, and that crash belongs to this rule.
    pub(super) fn begin_weak_store(&self, object: Object) {
        self.progress
            .set_blame((self.unless_dying(object) != object).then_some(Rule::WeakStoreDying));
    }

    pub(super) fn store_weak(&mut self, slot: Slot, object: Object, result: Object) -> Verdict {
        if result == Object::NIL {
            self.note_if_released(object);
        }
        let stored = self.unless_dying(object);
        let (set_by, symptom) = match stored == object {
            true => (Rule::WeakStore, Symptom::WrongResult),
            false => (Rule::WeakStoreDying, Symptom::StoredDying),
        };
        self.progress.exercise(set_by, 1);
        self.progress.set_blame(None);
        self.weak[slot as usize] = Variable { object: stored, maybe_nil: false, set_by };
        match result == stored {
            true => Ok(()),
            false => {
                self.wrong_result(self.unless_immortal(object, set_by), symptom, stored, result)
            }
        }
    }

    pub(super) fn load_weak(&mut self, slot: Slot, result: Object) -> Verdict {
        let Variable { object, maybe_nil, set_by } = self.weak[slot as usize];
        if result == Object::NIL && !maybe_nil {
            self.note_if_released(object);
        }
        let expected = self.unless_dying(object);
        let rule = if expected == object { Rule::WeakLoad } else { Rule::WeakZero };
        self.exercise(rule, object);
        if maybe_nil && expected != Object::NIL {
            self.offer(Rule::WeakMoveSource);
            // Having seen which way the move went, hold the port to it.
            self.weak[slot as usize] = Variable { object: result, maybe_nil: false, set_by };
        }
        if result == expected || result == Object::NIL && maybe_nil {
            return Ok(());
        }
        let rule = if set_by == Rule::WeakStore && object != Object::NIL { rule } else { set_by };
        let symptom = if result == Object::NIL { Symptom::LostWeak } else { Symptom::DanglingWeak };
        self.wrong_result(self.unless_immortal(object, rule), symptom, expected, result)
    }

    pub(super) fn zero_weak(&mut self, slot: Slot) {
        self.progress.exercise(Rule::WeakZeroed, 1);
        self.weak[slot as usize] = Variable { set_by: Rule::WeakZeroed, ..Variable::EMPTY };
    }

    pub(super) fn copy_weak(&mut self, to: Slot, from: Slot, set_by: Rule) {
        let source = self.weak[from as usize];
        self.exercise(set_by, source.object);
        self.weak[to as usize] = Variable { set_by, ..source };
    }

    pub(super) fn move_weak(&mut self, to: Slot, from: Slot) {
        self.copy_weak(to, from, Rule::WeakMove);
        self.weak[from as usize] = Variable { maybe_nil: true, ..self.weak[to as usize] };
    }
}
