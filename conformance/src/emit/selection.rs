//! Chooses the tests of an exported suite, which can hold far fewer programs than a check runs.

use super::checks::Checks;
use super::program::translate;
use super::record::{Explicit, Recording};
use super::target::Target;
use crate::generate::{Generator, Suite};
use crate::lang::{Feature, Features, Kind, Operation, Program, Script, scenarios};
use crate::port::usable_features;
use crate::trace::Object;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

/// How many programs are looked at for each one that is chosen.
const CANDIDATES: u64 = 16;

/// What a test costs besides its statements, in as many statements.
const OVERHEAD: usize = 24;

/// How often a program is pruned and run again before it is given up.
const PRUNINGS: usize = 6;

/// One test of a suite.
#[derive(Clone, Debug)]
pub struct Test {
    /// What the suite prints, and what its arguments select.
    pub name: String,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    /// A determinate program, and how often to repeat it at first if it is a soak.
    Program(Explicit, Option<u32>),
    Race(Program),
}

impl Test {
    /// What is left of `script` when all that depends on a port's legal choices is taken out.
    pub fn new(name: String, script: &Script) -> Option<Self> {
        let body = match script {
            Script::Program(program) if program.race().is_some() => Body::Race(program.clone()),
            Script::Program(program) => Body::Program(determinate(program, false)?.0, None),
            Script::Soak { repeats, program } => {
                Body::Program(determinate(program, true)?.0, Some(*repeats))
            }
        };
        Some(Self { name, body })
    }

    pub fn script(&self) -> Script {
        match self.body.clone() {
            Body::Program(Explicit { program, .. }, None) => Script::Program(program),
            Body::Program(Explicit { program, .. }, Some(repeats)) => {
                Script::Soak { repeats, program }
            }
            Body::Race(program) => Script::Program(program),
        }
    }
}

/// Prunes a program until it makes the same calls on every legal port, and has short C.
fn determinate(program: &Program, is_soak: bool) -> Option<(Explicit, Recording)> {
    let mut explicit = Explicit::balanced(program, is_soak, false);
    for _ in 0..PRUNINGS {
        let recording = Recording::new(&explicit.program, false);
        let mut doomed = recording.indeterminate.clone();
        if doomed.is_empty() {
            doomed =
                translate(&explicit, &recording, &Checks::default(), Target::Any, "").irregular;
        }
        if doomed.is_empty() {
            // A soak that is not balanced would leak on any port.
            return (!is_soak || recording.left_over.is_empty()).then_some((explicit, recording));
        }
        explicit.prune(&doomed);
    }
    None
}

/// Which scripts go into a suite.
#[derive(Clone, Copy, Debug)]
pub struct Selection {
    /// Decides every script.
    pub seed: u64,
    /// How many generated programs there are.
    pub programs: u64,
    /// How many soaks there are.
    pub soaks: u64,
    /// How many races there are.
    pub races: u64,
    /// What no script may use.
    pub without: Features,
}

impl Selection {
    /// The scenarios and the rules' examples, and then `program-<n>`, `soak-<n>` and `race-<n>`.
    pub fn tests(&self) -> Vec<Test> {
        let everything = self.generator(Features::all());
        let scenarios = scenarios::ALL.iter().map(|it| (it.name.into(), it.script()));
        let examples = everything
            .examples()
            .into_iter()
            .zip(0..)
            .map(|(it, n)| (format!("example-{n:02}"), it));
        let written = scenarios
            .chain(examples)
            .filter(|(_, it)| everything.features.is_superset(it.features()));
        let mut tests =
            Vec::from_iter(written.filter_map(|(name, script)| Test::new(name, &script)));

        for (suite, name, count) in
            [(Suite::Programs, "program", self.programs), (Suite::Soaks, "soak", self.soaks)]
        {
            let mixes = mixes();
            let chosen = mixes.iter().zip(0..).flat_map(|(&mix, turn)| {
                let share = (count + mixes.len() as u64 - 1 - turn) / mixes.len() as u64;
                self.choose(self.generator(mix), suite, turn, share)
            });
            tests.extend(
                chosen.zip(0..).map(|(body, n)| Test { name: format!("{name}-{n:04}"), body }),
            );
        }
        let racer = self.generator(Feature::CLANG | Feature::OwnCount | Feature::Block);
        let races = (0..self.races).filter(|_| racer.features.contains(Feature::Races));
        tests.extend(races.filter_map(|n| {
            Test::new(format!("race-{n:04}"), &racer.case(self.seed, Suite::Races, n))
        }));
        tests
    }

    fn generator(&self, mix: Features) -> Generator {
        // Only reference rules speak of counts, and of a weak variable's bits.
        let features = usable_features(mix) - self.without - Feature::Peek - Feature::Count;
        Generator { features: Feature::usable(features), strict: false }
    }

    /// Takes, again and again, the candidate with the most situations that no earlier one has had,
    /// for its length. Once they have all been had, it starts on them afresh.
    fn choose(&self, generator: Generator, suite: Suite, turn: u64, count: u64) -> Vec<Body> {
        if suite == Suite::Soaks && !generator.features.contains(Feature::Soaks) {
            return Vec::new();
        }
        let candidate = |number| {
            let script = generator.case(self.seed, suite, turn << 32 | number);
            let (explicit, recording) = determinate(script.program(), suite == Suite::Soaks)?;
            let repeats =
                if let Script::Soak { repeats, .. } = script { Some(repeats) } else { None };
            let length = explicit.cleanup;
            Some((Body::Program(explicit, repeats), length, situations(&recording)))
        };
        let candidates = Vec::from_iter((0..count * CANDIDATES).filter_map(candidate));
        let (mut chosen, mut seen) = (Vec::new(), FxHashSet::<u64>::default());
        let news = |index: usize, seen: &FxHashSet<u64>| {
            let (_, length, situations) = &candidates[index];
            (1000 * situations.difference(seen).count() / (length + OVERHEAD), index)
        };
        let mut heap = BinaryHeap::from_iter((0..candidates.len()).map(|index| news(index, &seen)));
        while chosen.len() < count as usize
            && let Some((promised, index)) = heap.pop()
        {
            // A candidate's worth only falls, so one that is still worth what it promised is the best.
            let worth = news(index, &seen);
            if worth.0 < promised {
                heap.push(worth);
            } else if worth.0 == 0 && !seen.is_empty() {
                seen.clear();
                heap = heap
                    .into_iter()
                    .map(|(_, index)| index)
                    .chain([index])
                    .map(|it| news(it, &seen))
                    .collect();
            } else {
                seen.extend(&candidates[index].2);
                chosen.push(candidates[index].0.clone());
            }
        }
        chosen
    }
}

/// What programs may use, in turn. A test is skipped if its library lacks anything that it uses,
/// and no library has everything, so each mix keeps to features that come together.
fn mixes() -> Vec<Features> {
    use Feature::*;
    let associations = Attach | Associations | Synchronize;
    let properties = Properties | FusedSetters | CopyValues;
    let blocks = Block
        | ByrefBlock
        | NestedBlock
        | CapturingBlock
        | DataBlock
        | GlobalBlock
        | BlockCalls
        | RetainBlock;
    let together = [
        Tagged | Immortal,
        OwnCount | Send | Associate,
        OwnCount | Subclass | Class | SetClass | associations,
        Traced | WeakOrNil | RunLoop,
        associations,
        associations | Tagged | Immortal | CopyValues,
        associations | Properties,
        properties,
        blocks,
        blocks | ArcBlock | StoredBlock | associations | properties,
    ];
    let mixed =
        together.into_iter().fold(Feature::CLANG | Feature::SHAPES | Count, |all, mix| all | mix);
    let alone = mixed.complement().iter().map(Features::only);
    let extras = [Features::empty(); 3].into_iter().chain(together).chain(alone);
    extras.map(|extra| Feature::CLANG | extra).chain([Pools | Retain | Autorelease]).collect()
}

/// What a fault could depend on, in each call of a run: what was last done to its object and its
/// variable, where it is made, and how much has piled up.
fn situations(recording: &Recording) -> FxHashSet<u64> {
    let mut situations = FxHashSet::default();
    let mut objects = FxHashMap::<Object, Operation>::default();
    let mut variables = FxHashMap::<u32, Operation>::default();
    let (mut previous, mut runs) = (None, FxHashMap::<usize, u32>::default());
    for run in &recording.executions {
        let Some(call) = run.call else { continue };
        let origin = recording.origins[call.object.index()];
        let kind = if call.object == Object::NIL { Kind::Tagged } else { origin.kind };
        let own = (call.operation, call.returned_by, run.had_nil, run.gave_nil);
        let of_object = objects.insert(call.object, call.operation).filter(|_| !run.had_nil);
        let of_variable = call.variables().last().and_then(|slot| variables.get(&slot).copied());
        variables.extend(call.variables().map(|slot| (slot, call.operation)));
        let times = runs.entry(run.statement).and_modify(|times| *times += 1).or_insert(1).ilog2();
        let hash = FxBuildHasher;
        situations.extend([
            hash.hash_one((0, own, kind, run.within)),
            hash.hash_one((1, own, of_object, of_variable)),
            hash.hash_one((2, own, previous.replace(call.operation), run.within.is_some())),
            hash.hash_one((3, call.operation, of_object, of_variable, times)),
        ]);
    }
    situations
}
