//! The one place that decides whether a finding fails a check.

use super::{Finding, Verdict};
use crate::lang::{Feature, Features};
use crate::port::Description;
use crate::run::Strictness;
use crate::trace::{Rule, Rules, Symptom};

/// What the user holds a port to.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Whether differences from the model fail.
    pub strict: bool,
    /// The rules to report on.
    pub rules: Rules,
    /// The rules that the port is known to break.
    pub known: Rules,
    /// The features that the user has left out.
    pub without: Features,
    /// Whether any other entry point that is missing fails.
    pub require_all: bool,
}

impl Policy {
    /// Every rule, with none excused.
    pub fn every_rule(strict: bool) -> Self {
        let (known, without) = (Rules::empty(), Features::empty());
        Self { strict, rules: Rules::all(), known, without, require_all: false }
    }

    /// How to run a script whose differences are to be shown.
    pub fn strictness(&self) -> Strictness {
        if self.strict { Strictness::Identical } else { Strictness::Compared }
    }

    /// Whether a finding is reported. A crash or a hang keeps a script from being judged, so it is
    /// reported whenever the script makes calls that a selected rule needs.
    pub fn covers(&self, finding: &Finding) -> bool {
        let rule = finding.failure.rule;
        let is_fatal =
            matches!(finding.failure.symptom, Symptom::Crash | Symptom::Hang | Symptom::Memory);
        let used = finding.script.features() - Feature::SHAPES;
        let is_concerned = |selected: Rule| {
            let needs = selected.needs() - Feature::SHAPES;
            // Every rule needs objects to be made and released.
            used.is_empty() || needs.is_empty() || !needs.is_disjoint(used)
        };
        self.rules.contains(rule)
            || is_fatal && rule.is_binding() && self.rules.iter().any(is_concerned)
    }

    /// Whether a finding fails the check.
    pub fn fails(&self, finding: &Finding) -> bool {
        self.covers(finding) && self.verdict_of(finding).fails()
    }

    pub fn verdict_of(&self, finding: &Finding) -> Verdict {
        match finding.excused_by {
            Some(_) => Verdict::Known,
            None => self.verdict_if_broken(finding.failure.rule),
        }
    }

    pub fn verdict_if_broken(&self, rule: Rule) -> Verdict {
        match (self.strict || rule.is_binding(), self.known.contains(rule)) {
            (false, _) => Verdict::Differs,
            (true, true) => Verdict::Known,
            (true, false) => Verdict::Failed,
        }
    }

    pub fn verdict_if_held(&self, rule: Rule) -> Verdict {
        if self.known.contains(rule) { Verdict::UnexpectedPass } else { Verdict::Passed }
    }

    /// Whether the port fails the check by what it lacks.
    pub fn requires_more_of(&self, port: &Description) -> bool {
        let wanted = Feature::usable(self.without.complement());
        self.require_all && !port.features.is_superset(Feature::SPECIFIED & wanted)
    }
}
