//! Which assertions the C makes, and where.

use super::conditions::{choose, linear};
use super::record::{Boundary, Execution, Number, Recording};
use crate::lang::{Gives, Kind};
use crate::oracle::Fate;
use crate::trace::{Call, Check, Event, Failure, Object, Symptom};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

/// The assertions of one C function and its deallocs.
#[derive(Debug, Default)]
pub struct Checks {
    /// The statements whose calls' results are checked.
    pub results: BTreeSet<Number>,
    /// The statements that check that their weak variable is untouched, when it is unregistered.
    pub untouched: BTreeSet<Number>,
    /// Whether `objc_storeStrong`'s variable is checked in each dealloc, and when the call returns.
    pub stored: bool,
    /// The statements whose objects' deallocs are counted.
    pub counted: BTreeSet<Number>,
    /// Whether results are held to the model's, even where the rules leave them open.
    pub exact: bool,
    /// Whether every dealloc and release is noted, in order.
    pub noted: bool,
    /// Whether no load in a race may give null.
    pub loads_give_objects: bool,
    /// The C to put before a statement (`false`) or after it (`true`).
    pub lines: BTreeMap<(Number, bool), String>,
}

/// How many of the counted objects have been deallocated, on any legal port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Deallocs {
    least: u32,
    most: u32,
}

impl Checks {
    /// Every check that holds on all legal ports.
    pub fn all(recording: &Recording) -> Self {
        let statements = BTreeSet::from_iter(recording.executions.iter().map(|it| it.statement));
        let mut checks = Self {
            results: statements.clone(),
            untouched: statements.clone(),
            stored: true,
            counted: statements,
            ..Self::default()
        };
        // Between two changes the bounds are the same, and the last check sees all that others would.
        let bounds = checks.bounds(recording);
        let mut places = BTreeMap::<_, (Vec<_>, bool)>::new();
        for (index, boundary) in recording.boundaries.iter().enumerate() {
            let execution = &recording.executions[boundary.execution];
            let (runs, is_needed) =
                places.entry((execution.statement, boundary.is_end)).or_default();
            runs.push((execution.i, bounds[index]));
            let is_last = bounds.get(index + 1) != Some(&bounds[index]);
            let is_first = index > 0 && bounds[index - 1].least < bounds[index].least;
            *is_needed |= is_first
                || is_last && (boundary.is_end || !recording.boundaries[index.max(1) - 1].is_end);
            // The end of one statement is the same moment as the start of the next.
            *is_needed |= boundary.is_end
                && recording.boundaries.get(index + 1).is_some_and(|next| !next.is_end)
                && bounds.get(index + 2) != Some(&bounds[index]);
        }
        for (place, (runs, _)) in places.into_iter().filter(|(_, (_, is_needed))| *is_needed) {
            checks.lines.extend(assertion(&runs, true, true).map(|line| (place, line)));
        }
        checks
    }

    /// The one check that `failure` broke, in these steps of a run.
    pub fn broken_by(failure: &Failure, steps: RangeInclusive<u64>, recording: &Recording) -> Self {
        let mut checks = Self { exact: failure.symptom == Symptom::Difference, ..Self::default() };
        let executions = || recording.executions.iter().filter(|it| steps.contains(&it.step));
        match failure.check {
            Check::Alive(object) | Check::Gone(object) => {
                checks.count(failure, object, steps, recording)
            }
            Check::Gives(broken) => {
                let is_alike = |call: Call| {
                    call.operation == broken.operation && call.variables().eq(broken.variables())
                };
                checks.check_results(
                    executions().filter(|it| it.call.is_some_and(is_alike)),
                    recording,
                );
            }
            // A load that follows a dangling pointer crashes only if the memory has been reused.
            Check::Returns if failure.symptom == Symptom::Crash => {
                let loads = |call: Call| {
                    matches!(call.operation.row().gives, Gives::Loaded | Gives::Member)
                };
                checks
                    .check_results(executions().filter(|it| it.call.is_some_and(loads)), recording);
            }
            Check::Stored => checks.stored = true,
            Check::Untouched(_) => {
                checks
                    .untouched
                    .extend(executions().filter(|it| it.was_unregistered).map(|it| it.statement));
            }
            Check::Order => checks.note(steps, recording),
            Check::Flat | Check::Returns => {}
        }
        checks
    }

    fn check_results<'r>(
        &mut self,
        executions: impl Iterator<Item = &'r Execution>,
        recording: &Recording,
    ) {
        for execution in executions {
            self.results.insert(execution.statement);
            // A load that may give the object or null must not give it once it has been deallocated.
            if !execution.is_certain && !self.exact {
                self.counted.insert(recording.origins[execution.target.index()].statement);
            }
        }
    }

    /// The boundaries in these steps. The end of a loop is left out, so that a check that is made
    /// in its last round is made in all.
    fn window(steps: RangeInclusive<u64>, recording: &Recording) -> Vec<(usize, Boundary)> {
        let is_own = |boundary: &Boundary| {
            let execution = &recording.executions[boundary.execution];
            execution.step == boundary.step || execution.call.is_some()
        };
        let all = recording.boundaries.iter().copied().enumerate();
        all.filter(|(_, boundary)| steps.contains(&boundary.step) && is_own(boundary)).collect()
    }

    /// Counts the deallocs of all that `object`'s statement makes, since a fault that depends on
    /// addresses may strike another of them in another process.
    fn count(
        &mut self,
        failure: &Failure,
        object: Object,
        steps: RangeInclusive<u64>,
        recording: &Recording,
    ) {
        let Some(origin) = recording.origins.get(object.index()) else { return };
        // Every `new immortal` gives the same object.
        let is_same = |kind| kind == Kind::Immortal && origin.kind == kind;
        let makers = recording.origins.iter().filter(|other| is_same(other.kind));
        self.counted.extend(makers.map(|it| it.statement).chain([origin.statement]));

        let changes = recording.changes.iter().enumerate().filter(|(_, change)| change.0 == object);
        let changes = Vec::from_iter(changes);
        let fate = |boundary: &Boundary| {
            let last = changes.iter().rfind(|(index, _)| *index < boundary.changes);
            last.map_or(Fate::Alive, |(_, change)| change.2)
        };
        let window = Self::window(steps, recording);
        let is_gone = |(_, it): &&(usize, Boundary)| fate(it) == Fate::Gone;
        let is_outside_deallocs =
            |(_, it): &&(usize, Boundary)| recording.executions[it.execution].within.is_none();
        let found = match failure.symptom {
            Symptom::Late => window.iter().find(is_gone),
            Symptom::Early => window.iter().rfind(|(_, it)| fate(it) == Fate::Alive),
            _ => None,
        };
        // A check inside a dealloc is never reached if that dealloc is the one that is missing.
        let backstop = window.iter().filter(is_gone).find(is_outside_deallocs);
        let backstop = backstop.filter(|_| failure.symptom == Symptom::Late);
        for &(failing, boundary) in found.or(window.last()).into_iter().chain(backstop) {
            self.check_count(failure, failing, boundary, recording);
        }
    }

    /// Checks the count of deallocs at `boundary`, which is the recording's number `failing`.
    fn check_count(
        &mut self,
        failure: &Failure,
        failing: usize,
        boundary: Boundary,
        recording: &Recording,
    ) {
        let place = (recording.executions[boundary.execution].statement, boundary.is_end);
        let bounds = self.bounds(recording);
        let runs = recording.boundaries.iter().enumerate().filter_map(|(index, boundary)| {
            let execution = &recording.executions[boundary.execution];
            ((execution.statement, boundary.is_end) == place).then_some((index, execution.i))
        });
        let runs = Vec::from_iter(runs);
        let is_late = failure.symptom == Symptom::Late;
        let check = |runs: &[(usize, u32)]| {
            assertion(
                &Vec::from_iter(runs.iter().map(|&(index, i)| (i, bounds[index]))),
                is_late,
                !is_late,
            )
        };
        let line = check(&runs).unwrap_or_else(|| {
            let once = check(&[(failing, 0)]).expect("one value is linear");
            let text =
                |&(index, i): &(usize, u32)| (i, if index == failing { once.as_str() } else { "" });
            choose(&Vec::from_iter(runs.iter().map(text))).0
        });
        self.lines.insert(place, line);
    }

    fn note(&mut self, steps: RangeInclusive<u64>, recording: &Recording) {
        self.noted = true;
        let Some(&(failing, boundary)) = Self::window(steps, recording).last() else { return };
        let note = |event: &Event| match *event {
            Event::Dealloc(object) => Some(("", object)),
            Event::Released(object) => Some(("-", object)),
            _ => None,
        };
        let notes = recording.callbacks[..boundary.callbacks].iter().filter_map(note).map(
            |(sign, object)| {
                let origin = recording.origins[object.index()];
                format!("{sign}{}:{} ", origin.statement, origin.i)
            },
        );
        let check = format!("assert(strcmp(notes, \"{}\") == 0);\n", String::from_iter(notes));
        let place = (recording.executions[boundary.execution].statement, boundary.is_end);
        let runs = recording.boundaries.iter().enumerate().filter_map(|(index, boundary)| {
            let execution = &recording.executions[boundary.execution];
            let text = if index == failing { check.as_str() } else { "" };
            ((execution.statement, boundary.is_end) == place).then_some((execution.i, text))
        });
        self.lines.insert(place, choose(&Vec::from_iter(runs)).0);
    }

    /// The bounds at each boundary.
    fn bounds(&self, recording: &Recording) -> Vec<Deallocs> {
        let (mut bounds, mut applied) = (Deallocs::default(), 0);
        let at = |boundary: &Boundary| {
            let changes = &recording.changes
                [std::mem::replace(&mut applied, boundary.changes)..boundary.changes];
            for &(object, old, new) in changes {
                if self.counted.contains(&recording.origins[object.index()].statement) {
                    bounds.least =
                        bounds.least + u32::from(new == Fate::Gone) - u32::from(old == Fate::Gone);
                    bounds.most =
                        bounds.most + u32::from(new != Fate::Alive) - u32::from(old != Fate::Alive);
                }
            }
            bounds
        };
        recording.boundaries.iter().map(at).collect()
    }
}

/// An assertion of the lower bound, the upper or both, in each of `runs`, if it has a short form.
fn assertion(runs: &[(u32, Deallocs)], lower: bool, upper: bool) -> Option<String> {
    let bound =
        |of: fn(Deallocs) -> u32| linear(&Vec::from_iter(runs.iter().map(|&(i, it)| (i, of(it)))));
    let condition = match (bound(|it| it.least), bound(|it| it.most)) {
        (Some(least), Some(most)) if least == most => format!("deallocs == {least}"),
        (least, most) => {
            let least = least.filter(|_| lower).map(|least| format!("deallocs >= {least}"));
            let most = most.filter(|_| upper).map(|most| format!("deallocs <= {most}"));
            least.into_iter().chain(most).reduce(|one, other| format!("{one} && {other}"))?
        }
    };
    Some(format!("assert({condition});\n"))
}
