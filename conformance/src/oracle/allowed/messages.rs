//! Puts a violation into words, and charges it to a rule.

use super::owners::keeping_rule;
use super::{Judge, Phase, Verdict};
use crate::trace::{Check, Event, Failure, Naming, Object, Rule, Symptom};

/// The rule that was broken, how that showed, and the check that shows it.
type Broken = (Rule, Symptom, Check);

impl<'a> Judge<'a> {
    #[cold]
    pub(super) fn wrong_dealloc(&self, object: Object) -> Verdict {
        let bounds = self.objects[object.index()];
        let name = self.naming().object(object);
        let suspect_or = |rule| bounds.suspect().unwrap_or(rule);
        let mut members = self.members.iter();
        let owner = members
            .find(|(_, it)| it.is_owned && !it.may_be_removed && it.object == object)
            .map(|(&it, _)| keeping_rule(it));
        let (rule, symptom, expected) = match bounds.phase {
            Phase::Immortal => (Rule::CountImmortal, Symptom::Early, "is never deallocated"),
            Phase::Deallocating => (Rule::CountDyingSelf, Symptom::Twice, "is deallocated once"),
            Phase::Gone => (suspect_or(Rule::CountDealloc), Symptom::Twice, "is deallocated once"),
            Phase::Alive if owner.is_some() => (
                owner.unwrap_or(Rule::CountAttached),
                Symptom::Early,
                "stays alive while another object owns it",
            ),
            Phase::Alive | Phase::Released if bounds.owned > 0 => {
                let plain = if bounds.poolers == 0 { Rule::CountDealloc } else { Rule::PoolDrain };
                (suspect_or(plain), Symptom::Early, "stays alive while a variable holds it")
            }
            Phase::Alive | Phase::Released => {
                let elsewhere = bounds.poolers != 1 << self.thread && self.is_draining();
                let rule = if elsewhere { Rule::PoolThread } else { suspect_or(Rule::PoolKeep) };
                (rule, Symptom::Early, "stays alive until the pool that holds it is popped")
            }
        };
        let again = if symptom == Symptom::Twice { " again" } else { "" };
        let observed =
            format!("{name} is deallocated{again} during {}", self.naming().call(self.call));
        self.fail((rule, symptom, Check::Alive(object)), format!("{name} {expected}"), observed)
    }

    #[cold]
    pub(super) fn outlived(&self, object: Object, rule: Rule) -> Verdict {
        let (name, call) = (self.naming().object(object), self.naming().call(self.call));
        self.fail(
            (rule, Symptom::Late, Check::Gone(object)),
            format!("{name} is deallocated by {call}, which gives up its last reference"),
            format!("{name} is still alive when that returns"),
        )
    }

    #[cold]
    pub(super) fn wrong_result(
        &self,
        rule: Rule,
        symptom: Symptom,
        expected: Object,
        result: Object,
    ) -> Verdict {
        let naming = self.naming();
        let remark = match self.objects.get(result.index()).map(|bounds| bounds.phase) {
            Some(Phase::Released) => ", although an earlier load gave nil",
            Some(Phase::Deallocating) => ", whose deallocation has begun",
            Some(Phase::Gone) => ", which has been deallocated",
            Some(Phase::Alive | Phase::Immortal) | None => "",
        };
        self.fail(
            (rule, symptom, Check::Gives(self.call)),
            format!("{} gives {}", naming.call(self.call), naming.object(expected)),
            format!("it gives {}{remark}", naming.object(result)),
        )
    }

    /// A fault that the executor or the port has seen for itself.
    #[cold]
    pub(super) fn reported(&self, event: Event, broken: Broken, expected: &str) -> Verdict {
        self.fail(broken, expected.into(), self.naming().event(event))
    }

    fn fail(&self, broken: Broken, expected: String, observed: String) -> Verdict {
        Err(Box::new(Failure::new(broken, expected, observed, self.progress.position())))
    }

    /// An object is still alive when a race has ended.
    #[cold]
    pub(super) fn outlived_race(&self, object: Object) -> Verdict {
        let name = self.naming().object(object);
        self.fail(
            (Rule::CountDealloc, Symptom::Late, Check::Gone(object)),
            format!("{name} is deallocated during the race, which gives up its last reference"),
            format!("{name} is still alive when the race has ended"),
        )
    }

    fn naming(&self) -> Naming<'a> {
        Naming::new(self.plan, self.objects[1..].iter().map(|bounds| bounds.origin))
    }
}
