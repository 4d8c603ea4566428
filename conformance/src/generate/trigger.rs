//! Tells whether a failure is another symptom of a fault that is known already.
//!
//! A shrunk script has no call that it can fail without. The least ordinary of them, with the
//! circumstance that it is made in, is taken for its fault's *trigger*. A program that makes such a
//! call may fail by that fault, in any way and under any rule, and one that does not must have
//! another. Both are worked out on the model, so they depend on nothing but a script's text.

use super::shrink::is_spread;
use crate::lang::{
    Effect, Feature, Features, Form, Kind, Operation, Plan, Script, Sort, Statement,
};
use crate::lang::{statement_text, walk};
use crate::run::Reference;
use crate::trace::{Call, Event, Member, Object, Observer, Position, Step};
use enumset::{EnumSet, EnumSetType};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// A script with fewer calls than this of any one sort needs no table or page to fill.
const FEW: u32 = 32;
/// The same fault may be met at a size this many times smaller than its script's.
const SLACK: u32 = 8;

/// What sets a call apart from others of its operation, the most ordinary first.
#[derive(Debug, EnumSetType, PartialOrd, Ord, Serialize, Deserialize)]
enum Circumstance {
    Any,
    /// A weak store whose object has another weak variable, a set of a member that has a value, or a pop of a pool inside another.
    Second,
    /// A destroy whose object is alive, or a pop with pools still open inside.
    Early,
    InDealloc,
    /// A claim at the call site of a return, and one that is not.
    AtCallSite,
    Later,
    /// A store of what the variable holds already.
    Same,
    OfNil,
    /// Its object's dealloc is running.
    OfDying,
    /// Only reference behaviour makes it valid.
    Unspecified,
    /// In a side of a race.
    Racing,
}

/// What a script does when it runs on the model.
pub struct Profile {
    /// By operation, and by the kind of its object.
    calls: [[EnumSet<Circumstance>; Kind::VARIANTS.len()]; Operation::ALL.len()],
    features: Features,
    /// The most calls of one sort: objects made, pool slots filled, retains or weak stores.
    size: u32,
}

/// What a program must do in order to meet a fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trigger {
    operation: Operation,
    circumstance: Circumstance,
    /// The call's object is of one of these kinds. The first is that of the fault's own script.
    pub kinds: Vec<Kind>,
    features: Features,
    size: u32,
    /// The call, and the statement that makes it.
    #[serde(skip)]
    pub cause: String,
}

impl Profile {
    /// `strict` also runs the calls that only reference behaviour makes valid. With the place of a
    /// failure, later calls are left out, since they cannot have caused it.
    pub fn new(
        script: &Script,
        until: Option<Position>,
        strict: bool,
        reference: &Reference,
    ) -> Self {
        let plan = Plan::new(script.program());
        reference
            .execute(&plan, strict, Profiler::new(script, &plan, until, false))
            .observer
            .finish()
    }

    fn add(&mut self, operation: Operation, kind: Kind, circumstances: EnumSet<Circumstance>) {
        let known = &mut self.calls[operation as usize][kind as usize];
        if !known.is_superset(circumstances) {
            *known |= circumstances;
            // These faults often need two areas, such as an association and a change of class.
            self.features |= operation.row().needs & Feature::OWNING;
            for &part in parts(operation) {
                self.add(part, kind, circumstances);
            }
            for kind in special_kinds(kind) {
                self.add(operation, kind, circumstances);
            }
        }
    }
}

/// The other kinds whose path a runtime may take for this one. Whether a fault of plain objects
/// reaches a kind is found by trying.
fn special_kinds(kind: Kind) -> impl Iterator<Item = Kind> {
    kind.plainer().iter().copied().filter(|&it| it != Kind::Plain)
}

/// The calls that a library makes in order to make an object of this kind.
fn made_by(kind: Kind) -> &'static [Operation] {
    match kind {
        Kind::StoredBlock => &[Operation::AttachAtomicCopy, Operation::FusedAtomicCopy],
        Kind::ArcBlock => &[Operation::RetainBlock],
        _ => &[],
    }
}

/// The calls that a runtime may build this one from, and whose faults it may so share.
fn parts(operation: Operation) -> &'static [Operation] {
    use Operation::*;
    match operation {
        RetainAutorelease => &[Retain, Autorelease],
        StoreStrong | Attach => &[Retain, Release],
        Clear => &[Destroy, StoreWeak],
        StoreSlot => &[StoreStrong],
        LoadAutorelease => &[Load, Autorelease],
        StoreWeak | InitWeakOrNil | Copy => &[InitWeak],
        Associate => &[Attach],
        EnterRunLoop => &[Push],
        Wait | ExitRunLoop => &[Pop],
        _ => operation.row().plainer,
    }
}

impl Trigger {
    /// The trigger of the fault that a shrunk script shows.
    pub fn new(script: &Script, until: Option<Position>, strict: bool) -> Self {
        let plan = Plan::new(script.program());
        let profiler = Profiler::new(script, &plan, until, true);
        let mut profiler = Reference::default().execute(&plan, strict, profiler).observer;
        let mut calls = profiler.calls.take().unwrap_or_default();
        // A race is lost by the call that is preempted. But nearly every race has a release.
        let mut preempted = Vec::new();
        let side = script.program().race().and_then(|race| race.preempted_side());
        walk(side.map_or(&[], Statement::body), &mut |it| preempted.push(std::ptr::from_ref(it)));
        let is_preempted = |call: &Made| preempted.contains(&call.statement);
        let releasing =
            Operation::Release | Operation::Push | Operation::Autorelease | Operation::Pop;
        if calls.iter().any(|call| is_preempted(call) && !releasing.contains(call.operation)) {
            calls.retain(is_preempted);
        }
        let key = calls.into_iter().max_by_key(Made::rarity).unwrap_or_default();
        let mut cause = key.operation.to_string();
        walk(&script.program().statements, &mut |statement| {
            if std::ptr::eq(statement, key.statement) {
                cause += &format!(", in `{}`", statement_text(&plan, statement));
            }
        });
        let Profile { features, size, .. } = profiler.finish();
        let Made { operation, circumstance, kind, .. } = key;
        let features = match circumstance {
            Circumstance::Racing => Feature::Races.into(),
            _ => features,
        };
        // A spread script is long only so that it meets a coincidence, which a short one can too.
        let size = if size < FEW || is_spread(script) { 0 } else { size / SLACK };
        Self { operation, circumstance, kinds: vec![kind], features, size, cause }
    }

    /// Takes a fault of plain objects to be one of every kind.
    pub fn on_every_kind(self) -> Self {
        let kinds = if self.kinds == [Kind::Plain] { Kind::VARIANTS.into() } else { self.kinds };
        Self { kinds, ..self }
    }

    /// Whether a script with this profile may meet the fault.
    pub fn is_in(&self, profile: &Profile) -> bool {
        let calls = &profile.calls[self.operation as usize];
        profile.features.is_superset(self.features)
            && profile.size >= self.size
            && self.kinds.iter().any(|&kind| calls[kind as usize].contains(self.circumstance))
    }
}

/// How seldom a script needs this operation for any reason but a fault in it.
fn rarity(operation: Operation) -> usize {
    use Operation::*;
    let ordinary = [
        New,
        Unsynchronize,
        Destroy,
        Release,
        Retain,
        Push,
        Autorelease,
        Pop,
        Load,
        InitWeak,
        StoreWeak,
    ];
    let fused = [RetainAutorelease, Return, RetainReturn];
    let place = ordinary.into_iter().chain(fused).position(|it| it == operation);
    place.unwrap_or(ordinary.len() + fused.len() + operation as usize)
}

/// A call that a statement has made.
#[derive(Clone, Copy, PartialEq)]
struct Made {
    operation: Operation,
    circumstance: Circumstance,
    kind: Kind,
    statement: *const Statement,
}

impl Default for Made {
    fn default() -> Self {
        let (operation, circumstance) = (Operation::New, Circumstance::Any);
        Self { operation, circumstance, kind: Kind::Plain, statement: std::ptr::null() }
    }
}

impl Made {
    fn rarity(&self) -> impl Ord + use<> {
        let operation = rarity(self.operation);
        let is_special = operation > rarity(Operation::StoreWeak);
        let first =
            (self.circumstance >= Circumstance::OfDying, is_special, self.kind != Kind::Plain);
        (self.circumstance == Circumstance::Racing, first, self.circumstance, operation)
    }
}

#[derive(Clone, Copy, Default)]
struct Known {
    kind: Kind,
    is_dying: bool,
    is_gone: bool,
    weak_variables: u32,
}

struct Profiler {
    profile: Profile,
    /// Each different call before the clean-up, if a trigger is wanted.
    calls: Option<Vec<Made>>,
    objects: Vec<Known>,
    /// What each weak variable holds.
    weak: Vec<Object>,
    members: FxHashMap<Member, Object>,
    deallocs: Vec<Object>,
    /// The statements that are running, and whether each is a side of a race.
    statements: Vec<(*const Statement, bool)>,
    /// The operation of a statement that has begun, until a dealloc does.
    running: Option<Operation>,
    /// As a [`Position`] counts them.
    step: u64,
    last_step: u64,
    is_unspecified: bool,
    /// How many pools each thread has open.
    pools: Vec<u32>,
    thread: usize,
    sizes: [u32; 4],
}

impl Profiler {
    fn new(script: &Script, plan: &Plan, until: Option<Position>, keeps_calls: bool) -> Self {
        // A soak and a race run their steps again, or in other orders.
        let runs_once = matches!(script, Script::Program(program) if program.race().is_none());
        let until = until.filter(|it| runs_once && !it.in_cleanup && it.step > 0);
        let shapes = plan.features & (Feature::Threads | Feature::Races);
        let soak = matches!(script, Script::Soak { .. }).then_some(Feature::Soaks);
        let features = shapes | Features::from_iter(soak);
        Self {
            profile: Profile {
                calls: [Default::default(); Operation::ALL.len()],
                features,
                size: 0,
            },
            calls: keeps_calls.then(Vec::new),
            objects: vec![Known::default()],
            weak: vec![Object::NIL; plan.slots(Sort::Weak)],
            members: FxHashMap::default(),
            deallocs: Vec::new(),
            statements: Vec::new(),
            running: None,
            step: 0,
            last_step: until.map_or(u64::MAX, |it| it.step),
            is_unspecified: false,
            pools: vec![0; plan.slots(Sort::Thread) + 1],
            thread: 0,
            sizes: [0; 4],
        }
    }

    fn finish(self) -> Profile {
        Profile { size: self.sizes.into_iter().max().unwrap_or(0), ..self.profile }
    }

    fn enter(&mut self, call: Call) {
        let (operation, [to_sort, from_sort]) = (call.operation, call.operation.row().sorts);
        let (writes_weak, reads_weak) =
            (to_sort == Some(Sort::Weak), from_sort == Some(Sort::Weak));
        let is_set = operation.row().form == Form::Sets;
        let object = if reads_weak { self.weak[call.from as usize] } else { call.object };
        let old = match () {
            () if writes_weak => self.weak[call.to as usize],
            () if operation == Operation::StoreStrong => call.replaced(),
            () if is_set => self.members.insert(call.member(), object).unwrap_or_default(),
            () => Object::NIL,
        };
        let mut known = self.objects[object.index()];
        if operation == Operation::New {
            // A traced object is a plain one that is watched more closely.
            known.kind = if call.kind == Kind::Traced { Kind::Plain } else { call.kind };
            self.objects.push(known);
            for &made_by in made_by(known.kind) {
                self.profile.add(made_by, Kind::Block, Circumstance::Any | Circumstance::Second);
                self.profile.add(made_by, Kind::Plain, Circumstance::Any | Circumstance::Second);
            }
        }
        let (is_nil, is_claim) = (object == Object::NIL, operation.has(Effect::Claims));
        let (is_pop, pools) = (operation == Operation::Pop, self.pools[self.thread]);
        let circumstances = [
            (Circumstance::Any, true),
            (
                Circumstance::Second,
                writes_weak && known.weak_variables > 0 && old != object
                    || is_set && old != Object::NIL
                    || is_pop && call.depth() > 0,
            ),
            (
                Circumstance::Early,
                operation.has(Effect::Unregisters) && !is_nil && !known.is_gone
                    || is_pop && pools > call.depth() + 1,
            ),
            (Circumstance::InDealloc, !self.deallocs.is_empty()),
            (Circumstance::AtCallSite, call.returned_by.is_some()),
            (Circumstance::Later, is_claim && call.returned_by.is_none()),
            (Circumstance::Same, !is_nil && old == object),
            (
                Circumstance::OfNil,
                is_nil && (call.takes_an_object() || writes_weak) && !is_set
                    || operation == Operation::Clear,
            ),
            // A port may tear an object down while it runs other deallocs.
            (Circumstance::OfDying, known.is_dying || known.is_gone && !self.deallocs.is_empty()),
            (Circumstance::Unspecified, std::mem::take(&mut self.is_unspecified)),
            (Circumstance::Racing, self.statements.iter().any(|it| it.1)),
        ];
        let circumstances: EnumSet<_> =
            circumstances.into_iter().filter_map(|(it, holds)| holds.then_some(it)).collect();
        let is_teardown = operation == Operation::StoreSlot && self.running != Some(operation);
        for operation in call.returned_by.into_iter().chain([operation]) {
            self.profile.add(operation, known.kind, circumstances);
            if let (Some(calls), Some(&(statement, _))) =
                (&mut self.calls, self.statements.last().filter(|_| !is_teardown))
            {
                let circumstance = circumstances.iter().max().unwrap_or(Circumstance::Any);
                let made = Made { operation, circumstance, kind: known.kind, statement };
                calls.extend((!calls.contains(&made)).then_some(made));
            }
        }

        // These take a variable off its object's list, as a destroy does.
        let left = if operation == Operation::Move { object } else { old };
        if writes_weak && left != Object::NIL && (is_nil || operation == Operation::Move) {
            let circumstances = Circumstance::Any | Circumstance::Early;
            self.profile.add(Operation::Destroy, self.objects[left.index()].kind, circumstances);
        }
        // In another order than the model's, an object that the side does not hold may be dying.
        if self.running == Some(Operation::StoreUnretained)
            || reads_weak && circumstances.contains(Circumstance::Racing)
        {
            for known in self.objects[1..].iter().filter(|known| known.kind.is_mortal()) {
                self.profile.add(operation, known.kind, Circumstance::OfDying.into());
            }
        }

        let fills_pool = operation.has(Effect::Pools) || call.returned_by.is_some();
        let retains = to_sort == Some(Sort::Strong) && operation != Operation::New;
        let grows = [
            operation == Operation::New,
            fills_pool || operation == Operation::Push,
            retains,
            writes_weak,
        ];
        self.sizes.iter_mut().zip(grows).for_each(|(size, grows)| *size += u32::from(grows));
        self.profile
            .features
            .extend(special_kinds(known.kind).chain([known.kind]).flat_map(Kind::needs));
        self.profile.features.extend(fills_pool.then_some(Feature::Pools));
        self.profile.features.extend(writes_weak.then_some(Feature::Weak));
        match operation {
            Operation::Push | Operation::EnterRunLoop | Operation::Wait => {
                self.pools[self.thread] = call.depth() + 1
            }
            Operation::Pop | Operation::ExitRunLoop => self.pools[self.thread] = call.depth(),
            Operation::Destroy | Operation::Clear => self.store(call.from, Object::NIL),
            Operation::Move => {
                self.store(call.to, object);
                self.store(call.from, Object::NIL);
            }
            _ if writes_weak => self.store(call.to, object),
            _ => {}
        }
    }

    fn store(&mut self, slot: u32, object: Object) {
        let old = std::mem::replace(&mut self.weak[slot as usize], object);
        self.objects[old.index()].weak_variables -= u32::from(old != Object::NIL);
        self.objects[object.index()].weak_variables += u32::from(object != Object::NIL);
    }
}

impl Observer for Profiler {
    const STEPS_INTO_DEALLOCS: bool = true;

    fn event(&mut self, event: Event) -> bool {
        match event {
            _ if self.step > self.last_step => {}
            Event::Enter(call) => self.enter(call),
            Event::Dealloc(object) => {
                self.running = None;
                self.deallocs.push(object);
                self.objects[object.index()].is_dying = true;
            }
            Event::DeallocEnd => {
                let known = &mut self.objects[self.deallocs.pop().unwrap_or_default().index()];
                (known.is_dying, known.is_gone) = (false, true);
            }
            Event::Switch(thread) => self.thread = thread.into(),
            Event::Unspecified(_) => self.is_unspecified = true,
            _ => {}
        }
        true
    }

    fn step(&mut self, step: Option<Step>) {
        self.step += u64::from(self.deallocs.is_empty());
        if let Some(Step { statement, .. }) = step {
            self.statements.push((statement, matches!(statement, Statement::Side(_))));
            self.running = statement.operation();
        }
    }

    fn step_done(&mut self) {
        self.statements.pop();
        self.running = None;
    }
}
