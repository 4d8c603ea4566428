//! What the generator reaches, judged by what its programs do on the model.

use super::fuzz::{Fuzzer, Input, Settings, Target, check_parser};
use super::{Generator, Profile, Suite, Trigger};
use crate::lang::{
    Effect, Feature, Features, Kind, Operation, Operations, Plan, Script, Statement, walk,
};
use crate::port::{Builtin, Port, usable_features};
use crate::run::{Checker, Reference, Strictness};
use crate::trace::{Call, Event, Object, Observer, Position, Rule};
use arbitrary::{Arbitrary, Unstructured};
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use rstest::rstest;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::PathBuf;
use strum::VariantArray;

const EVERYTHING: Generator = Generator { features: Features::all(), strict: true };

/// The peaks of one run, and the names of what it did.
#[derive(Default)]
struct Reach {
    seen: BTreeSet<String>,
    peaks: HashMap<&'static str, usize>,
    operations: Operations,
    /// Slots in use on the first thread when each of its pools was pushed, and now.
    pools: Vec<usize>,
    slots: usize,
    on_first_thread: bool,
    /// Objects that are in their dealloc.
    dying: Vec<Object>,
    retains: HashMap<u32, usize>,
    targets: HashMap<u32, u32>,
    referrers: HashMap<u32, usize>,
}

impl Reach {
    fn peak(&mut self, name: &'static str, value: usize) {
        let peak = self.peaks.entry(name).or_default();
        *peak = value.max(*peak);
    }

    fn see(&mut self, name: impl ToString) {
        self.seen.insert(name.to_string());
    }

    fn retarget(&mut self, variable: u32, object: Object) {
        if let Some(old) = self.targets.remove(&variable)
            && let Some(count) = self.referrers.remove(&old).filter(|&count| count > 1)
        {
            self.referrers.insert(old, count - 1);
        }
        if object != Object::NIL {
            self.targets.insert(variable, object.0);
            let count = self.referrers.entry(object.0).or_default();
            *count += 1;
            let count = *count;
            self.peak("variables on one target", count);
            self.peak("weak targets", self.referrers.len());
        }
    }

    fn call(&mut self, call: Call) {
        let Call { operation, object, .. } = call;
        self.operations |= operation;
        if let Some(returned_by) = call.returned_by {
            self.see(format!("{operation} after {returned_by}"));
        }
        if self.dying.last() == Some(&object) {
            self.see(format!("{operation} of self"));
        }
        let depth = call.depth();
        match operation {
            Operation::New => self.see(call.kind),
            Operation::Retain if object != Object::NIL => {
                let count = self.retains.entry(object.0).or_default();
                *count += 1;
                let count = *count;
                self.peak("count", count);
            }
            Operation::Release => {
                _ = self
                    .retains
                    .entry(object.0)
                    .and_modify(|count| *count = count.saturating_sub(1))
            }
            Operation::InitWeak | Operation::StoreWeak => self.retarget(call.to, object),
            Operation::Destroy => self.retarget(call.from, Object::NIL),
            _ if !self.on_first_thread || !self.dying.is_empty() => {}
            Operation::Autorelease | Operation::RetainAutorelease if object != Object::NIL => {
                self.slots += 1
            }
            Operation::Push => {
                self.peak("nested pools", depth as usize);
                self.pools.resize(depth as usize, self.slots);
                self.pools.push(self.slots);
                self.slots += 1;
                if self.slots == 505 || self.slots == 506 {
                    self.see(format!("a boundary in slot {}", self.slots));
                }
            }
            Operation::Pop => {
                let start =
                    self.pools.get(depth as usize).copied().unwrap_or(self.slots).min(self.slots);
                self.peak("pool", self.slots - start);
                if (504..=506).contains(&self.slots) {
                    self.see(format!("a pop from slot {}", self.slots));
                }
                self.slots = start;
            }
            _ => {}
        }
    }
}

impl Observer for &mut Reach {
    fn event(&mut self, event: Event) -> bool {
        match event {
            Event::Enter(call) => self.call(call),
            Event::Dealloc(object) => {
                self.dying.push(object);
                self.peak("nested deallocs", self.dying.len());
            }
            Event::DeallocEnd => _ = self.dying.pop(),
            Event::Switch(thread) => {
                self.on_first_thread = thread == 0;
                self.peak("threads", thread.into());
            }
            Event::Unspecified(rule) => self.see(rule),
            _ => {}
        }
        true
    }
}

#[test]
fn programs_reach_every_operation_and_every_region() {
    let (reference, mut reach) = (Reference::default(), Reach::default());
    for number in 0..20_000 {
        let Reach { seen, peaks, operations, .. } = reach;
        reach = Reach { seen, peaks, operations, on_first_thread: true, ..Reach::default() };
        let script = EVERYTHING.case(0, Suite::Programs, number);
        reference.execute(&Plan::new(script.program()), true, &mut reach);
    }
    assert_eq!(
        reach.operations.complement(),
        Operation::Later | Operation::Unretained | Operation::StoreUnretained
    );
    for claim in Operation::ALL.iter().filter(|it| it.has(Effect::Claims)) {
        for returned_by in [Operation::Return, Operation::RetainReturn] {
            assert!(reach.seen.contains(&format!("{claim} after {returned_by}")));
        }
    }
    let kinds = Kind::VARIANTS.iter().map(Kind::to_string);
    let on_self = [
        Operation::Retain,
        Operation::StoreStrong,
        Operation::InitWeak,
        Operation::StoreWeak,
        Operation::Return,
    ];
    let edges = [
        "a boundary in slot 505",
        "a boundary in slot 506",
        "a pop from slot 504",
        "a pop from slot 505",
        "a pop from slot 506",
    ];
    let unspecified = [Rule::PoolMissing, Rule::CountUnbalancedSelf].map(|rule| rule.to_string());
    for name in kinds
        .chain(on_self.map(|function| format!("{function} of self")))
        .chain(edges.map(String::from))
        .chain(unspecified)
    {
        assert!(reach.seen.contains(&name), "no program has {name}");
    }
    for (region, least) in [
        ("pool", 1 << 16),
        ("count", 1 << 16),
        ("nested pools", 2000),
        ("weak targets", 4000),
        ("variables on one target", 4000),
        ("nested deallocs", 400),
        ("threads", 2),
    ] {
        assert!(reach.peaks[region] > least, "{region} reaches only {}", reach.peaks[region]);
    }
}

#[test]
fn every_case_is_a_script_within_the_limits_and_the_features() {
    for without in [
        Features::empty(),
        Feature::Weak.into(),
        Feature::Pools.into(),
        Feature::Retain | Feature::Threads | Feature::Bulk,
    ] {
        let generator = Generator { features: Feature::usable(without.complement()), strict: true };
        let suites = [Suite::Programs, Suite::Soaks, Suite::Races, Suite::Pairs];
        for suite in suites
            .into_iter()
            .filter(|&suite| suite < Suite::Races || generator.features.contains(Feature::Races))
        {
            for number in 0..if suite == Suite::Pairs { generator.pairs() } else { 1000 } {
                let script = generator.case(1, suite, number);
                assert!(
                    generator.features.is_superset(script.features()),
                    "without {without}:{script:?}"
                );
                let text = script.to_string();
                assert_eq!(text.parse::<Script>().map(String::from), Ok(text));
            }
        }
    }
}

#[test]
fn every_pair_of_calls_races_on_every_kind_of_object() {
    let mut met = std::collections::HashSet::new();
    for number in 0..EVERYTHING.pairs() {
        let script = EVERYTHING.case(0, Suite::Pairs, number);
        let outcome = Reference::default().execute(&Plan::new(script.program()), false, Vec::new());
        let Statement::New { kind, .. } = script.program().statements[0] else {
            panic!("{script:?}")
        };
        assert!(outcome.observer.len() > 4, "{script:?}");
        let [one, other] = &script.program().race().unwrap().sides[..] else {
            panic!("{script:?}")
        };
        for one in one.body().iter().filter_map(Statement::operation) {
            let others = other.body().iter().filter_map(Statement::operation);
            met.extend(others.flat_map(|other| [(kind, one, other), (kind, other, one)]));
        }
    }
    use Operation::*;
    let all_meet = |operations: Operations, kinds: &[Kind]| {
        // A move need not be atomic with another read of its source.
        let reads = Load | LoadAutorelease | Copy | Move;
        for (one, other) in
            operations.iter().flat_map(|one| operations.iter().map(move |other| (one, other)))
        {
            let is_excluded = (one | other).contains(Move) && reads.is_superset(one | other);
            for &kind in kinds {
                assert_eq!(
                    met.contains(&(kind, one, other)),
                    !is_excluded,
                    "{kind} {one:?} {other:?}"
                );
            }
        }
    };
    let of_blocks = BlockCopy | BlockRelease | RetainBlock;
    let alone = Later | Peek | Count | Unretained | Wait | Exit | Zero | Clear;
    let spelled = Operations::all().iter().filter(|it| it.row().word.is_some());
    let (owning, others): (Operations, Operations) =
        spelled.partition(|it| !it.row().needs.is_disjoint(Feature::OWNING));
    all_meet(
        others - alone - of_blocks,
        &[Kind::Plain, Kind::OwnCount, Kind::Block, Kind::Tagged, Kind::Immortal],
    );
    all_meet(of_blocks | Release | StoreWeak | Load, &[Kind::Block]);
    let atomic = owning.iter().filter(|it| it.has(Effect::Atomic)).collect::<Operations>();
    all_meet(
        atomic | Attach | Attached | Detach | Synchronize | Release | StoreWeak | Load,
        &[Kind::Plain],
    );
}

fn explains(fault: &str, other: &str) -> bool {
    let profile = Profile::new(&other.parse().unwrap(), None, false, &Reference::default());
    Trigger::new(&fault.parse().unwrap(), None, false).is_in(&profile)
}

#[test]
fn a_trigger_is_in_the_other_symptoms_of_its_fault_and_not_in_other_faults() {
    let claim = "push p; a = new; autorelease a; a = claim; release a";
    assert!(explains(
        claim,
        "push p; a = new; retain-autorelease a; b = new; push q; a = claim a; autorelease b; pop q"
    ));
    assert!(!explains(claim, "push p; a = new; return a; a = claim; release a"));
    let observed = "a = new; b = new; attach a b; set-class a; release a; release b";
    assert!(!explains(observed, "a = new; b = new; attach a b; release a; release b"));
    let block = "a = new block; b = new; attach a b; release a";
    assert!(explains(block, "a = new byref-block; b = new; attach-atomic a.2 b"));
    let associated = "a = new; attach a nil; w = weak a; release a; load w";
    assert!(!explains(associated, "a = new; w = weak a; x = weak a; release a; load w"));
    let dying = |kind| format!("a = new {kind} {{ w = weak self }}; release a");
    assert!(explains(&dying("own-count"), &dying("own-count")));
    assert!(!explains(&dying("own-count"), &dying("block")));
    let many = |count| format!("push p; repeat {count} {{ a = new; autorelease a }}; pop p");
    assert!(explains(&many(505), &many(480)) && !explains(&many(505), &many(3)));
}

#[test]
fn a_call_that_comes_after_a_failure_does_not_explain_it() {
    let trigger = Trigger::new(&"a = new block; release a".parse().unwrap(), None, false);
    let script = "a = new byref-block; b = new; release a".parse().unwrap();
    let explained = [1, 2, 3].map(|step| {
        let until = Some(Position { step, in_cleanup: false });
        trigger.is_in(&Profile::new(&script, until, false, &Reference::default()))
    });
    assert_eq!(explained, [false, false, true]);
}

#[test]
fn a_case_depends_on_its_seed_and_number() {
    let case = |seed, number| EVERYTHING.case(seed, Suite::Programs, number);
    assert_eq!(case(3, 4), case(3, 4));
    assert_ne!(case(3, 4), case(3, 5));
    assert_ne!(case(3, 4), case(4, 4));
}

#[test]
fn a_small_change_in_the_bytes_is_a_small_change_in_the_program() {
    let word = |number: u64| {
        (number + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(23).to_be_bytes()
    };
    let verbs = |bytes: &[u8]| {
        let mut verbs = Vec::new();
        let program = Settings::default().decode(&input(bytes), Feature::CLANG);
        walk(&program.statements, &mut |statement| verbs.push(statement.features()));
        verbs
    };
    let bytes = Vec::from_iter([0; HEADER].into_iter().chain((0..98).flat_map(word)));
    let original = verbs(&bytes);
    let mut changes: Vec<_> = (HEADER..bytes.len())
        .map(|position| {
            let mut bytes = bytes.clone();
            bytes[position] ^= 0x55;
            let changed = verbs(&bytes);
            let same_start = original.iter().zip(&changed).take_while(|(a, b)| a == b).count();
            let same_end =
                original.iter().rev().zip(changed.iter().rev()).take_while(|(a, b)| a == b).count();
            original.len().saturating_sub(same_start + same_end)
        })
        .collect();
    changes.sort();
    assert!(original.len() >= 98);
    assert!(changes[changes.len() - 1] > 0, "no byte matters");
    assert!(changes[changes.len() * 9 / 10] <= 4, "{changes:?}");
}

/// How many of a fuzzer's bytes choose the character of a case.
const HEADER: usize = 17;

fn input(bytes: &[u8]) -> Input {
    Input::arbitrary_take_rest(Unstructured::new(bytes)).unwrap()
}

fn seeds(target: &str) -> Vec<(PathBuf, Vec<u8>)> {
    let files =
        fs::read_dir(format!("{}/../fuzz/corpus/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let seeds: Vec<_> = files
        .map(Result::unwrap)
        .filter(|file| file.file_name().to_string_lossy().starts_with("seed-"))
        .map(|file| (file.path(), fs::read(file.path()).unwrap()))
        .collect();
    assert!(seeds.len() >= 5);
    seeds
}

fn random_inputs(count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut random = SplitMix64::seed_from_u64(0);
    (0..count).map(move |_| {
        let mut bytes = vec![0; 400];
        random.fill_bytes(&mut bytes);
        bytes
    })
}

#[rstest]
fn seeds_run_and_pass(
    #[values(Target::SingleThread, Target::MultiThread, Target::Port)] target: Target,
) {
    let mut fuzzer = Fuzzer::new(Settings::of(target).unwrap()).unwrap();
    let mut longest = 0;
    for (path, bytes) in seeds(&target.to_string()) {
        assert_eq!(fuzzer.run(&input(&bytes)), Ok(true), "{}", path.display());
        longest = longest.max(fuzzer.decode(&input(&bytes)).steps());
    }
    assert!(longest > 1000, "no seed could fill a page");
}

#[test]
fn the_parsers_seeds_round_trip() {
    for (path, bytes) in seeds("parser") {
        assert!(check_parser(&bytes), "{}", path.display());
    }
    assert!(!check_parser(b"a = \xFF"));
}

#[rstest]
#[case(Target::SingleThread, 0..=0)]
#[case(Target::MultiThread, 35..=70)]
fn threads_take_their_share_of_statements(
    #[case] target: Target,
    #[case] percent: std::ops::RangeInclusive<usize>,
) {
    let settings = Settings::of(target).unwrap();
    let (mut all, mut elsewhere) = (0, 0);
    for bytes in random_inputs(300) {
        walk(&settings.decode(&input(&bytes), Builtin.features()).statements, &mut |op| {
            all += 1;
            if let Statement::On { body, .. } = op {
                walk(body, &mut |_| elsewhere += 1);
            }
        });
    }
    assert!(percent.contains(&(100 * elsewhere / all)), "{elsewhere} of {all}");
}

#[test]
fn costly_inputs_are_run_rarely_but_not_never() {
    let mut fuzzer = Fuzzer::new(Settings::of(Target::SingleThread).unwrap()).unwrap();
    let (mut offered, mut spent, mut longest) = (0, 0, 0);
    for mut bytes in random_inputs(2000) {
        bytes[3] = 0x90; // Repeats of a page or two.
        let steps = fuzzer.decode(&input(&bytes)).steps();
        offered += steps;
        if fuzzer.run(&input(&bytes)).unwrap() {
            spent += steps;
            longest = longest.max(steps);
        }
    }
    assert!(offered > 2000 * 1000 && spent < 2000 * 300, "{spent} of {offered}");
    assert!(longest > 2000);
}

#[test]
fn the_examples_exercise_every_rule_that_the_runtime_supports() {
    let mut checker = Checker::new(&Builtin);
    // Other tests in this process would disturb a soak's heap, and keep a race's threads apart.
    let features = usable_features(Builtin.features()) - Feature::Soaks - Feature::Races;
    for example in (Generator { features, strict: true }).examples() {
        assert_eq!(checker.check(&example, Strictness::Identical), Ok(()), "{example:?}");
    }
    let tally = checker.progress().tally();
    let is_possible =
        |rule: &Rule| features.is_superset(rule.needs()) && rule.examples().next().is_some();
    for rule in Rule::checked().iter().filter(is_possible) {
        assert!(tally.exercised(rule) > 0, "{rule}");
    }
}
