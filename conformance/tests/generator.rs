//! What the generator reaches, judged by what its programs do on the model.

use arcspec::checker::Reference;
use arcspec::generate::{Generator, Suite};
use arcspec::program::{Move, Op, Plan};
use arcspec::trace::{Call, Event, Function, Object, Observer};
use arcspec::{Feature, Features, Kind, Rule, Script};
use std::collections::{BTreeSet, HashMap};
use strum::VariantArray;

const EVERYTHING: Generator = Generator { features: Features::all(), strict: true };

/// The peaks of one run, and the names of what it did.
#[derive(Default)]
struct Reach {
    seen: BTreeSet<String>,
    peaks: HashMap<&'static str, usize>,
    functions: [bool; 32],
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
        self.functions[Function::from(call) as usize] = true;
        if call.object().is_some_and(|object| self.dying.last() == Some(&object)) {
            self.see(format!("{} of self", Function::from(call)));
        }
        match call {
            Call::New(kind, _) => self.see(kind),
            Call::Retain(object) if object != Object::NIL => {
                let count = self.retains.entry(object.0).or_default();
                *count += 1;
                let count = *count;
                self.peak("count", count);
            }
            Call::Release(object) => {
                _ = self
                    .retains
                    .entry(object.0)
                    .and_modify(|count| *count = count.saturating_sub(1))
            }
            Call::InitWeak(variable, object) | Call::StoreWeak(variable, object) => {
                self.retarget(variable, object)
            }
            Call::Destroy(variable) => self.retarget(variable, Object::NIL),
            _ if !self.on_first_thread || !self.dying.is_empty() => {}
            Call::Autorelease(object) | Call::RetainAutorelease(object)
                if object != Object::NIL =>
            {
                self.slots += 1
            }
            Call::Push(depth) => {
                self.peak("nested pools", depth as usize);
                self.pools.resize(depth as usize, self.slots);
                self.pools.push(self.slots);
                self.slots += 1;
                if self.slots == 505 || self.slots == 506 {
                    self.see(format!("a boundary in slot {}", self.slots));
                }
            }
            Call::Pop(depth) => {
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
    for number in 0..10_000 {
        let Reach { seen, peaks, functions, .. } = reach;
        reach = Reach { seen, peaks, functions, on_first_thread: true, ..Reach::default() };
        let script = EVERYTHING.case(0, Suite::Programs, number);
        reference.execute(&Plan::new(script.program().unwrap()), true, &mut reach);
    }
    for function in (0..).map_while(Function::from_repr) {
        assert!(reach.functions[function as usize], "no program calls {function}");
    }
    let kinds = Kind::VARIANTS.iter().map(Kind::to_string);
    let on_self = [
        Function::Retain,
        Function::StoreStrong,
        Function::InitWeak,
        Function::StoreWeak,
        Function::Return,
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
        ("nested deallocs", 2),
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
        let suites = [Suite::Programs, Suite::Soaks, Suite::Races];
        for suite in suites
            .into_iter()
            .filter(|&suite| suite != Suite::Races || generator.features.contains(Feature::Races))
        {
            for number in 0..1000 {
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
fn races_use_every_move() {
    let moves: Vec<_> = (0..200)
        .flat_map(|number| match EVERYTHING.case(0, Suite::Races, number) {
            Script::Race(race) => race.sides.concat(),
            other => panic!("not a race:{other:?}"),
        })
        .collect();
    assert!(Move::VARIANTS.iter().all(|step| moves.contains(step)));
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
        let ops =
            Generator { features: Feature::CLANG, strict: false }.from_bytes(bytes, false).ops;
        arcspec::program::walk(&ops, &mut |op: &Op| verbs.push(op.features()));
        verbs
    };
    let bytes: Vec<u8> = (0..100).flat_map(word).collect();
    let original = verbs(&bytes);
    let mut changes: Vec<_> = (16..bytes.len())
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
