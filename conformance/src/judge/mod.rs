//! The *allowed* oracle: whether a trace breaks a spec or implied rule.
//!
//! It can assume no drain order and no hand-off, so it reasons with bounds. Each reference to an
//! object is in one of three states:
//!
//! - *owned* by a variable;
//! - *pooled*, in a pool that is not draining;
//! - *loose*, in a pool that is draining or whose thread has exited, so perhaps released already.
//!
//! An object must be alive while it has owned or pooled references, less those that a claim may
//! have taken. It must be gone once it has no references of any kind. Only [`weak`] needs more.

mod pools;
#[cfg(test)]
mod tests;
mod weak;

use crate::failure::{Failure, Symptom};
use crate::port::Kind;
use crate::program::{Plan, Sort};
use crate::progress::Progress;
use crate::rule::{Rule, Rules};
use crate::trace::{Call, Event, Naming, Object, Slot};

/// A broken rule, boxed to keep the passing path small.
type Verdict = Result<(), Box<Failure>>;

/// The rules that explain a wrong lifetime, the most particular first. An object's failure is put
/// down to the first that it took part in.
const SUSPECTS: [Rule; 9] = [
    Rule::ReturnUnsafeClaim,
    Rule::ReturnClaim,
    Rule::PoolDeallocPool,
    Rule::PoolDeallocAutorelease,
    Rule::ReturnPool,
    Rule::WeakCopy,
    Rule::WeakMove,
    Rule::WeakLoad,
    Rule::CountStoreStrong,
];

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Alive,
    Immortal,
    Deallocating,
    Gone,
}

/// What is known of one object.
#[derive(Clone, Copy)]
struct Bounds {
    owned: u32,
    pooled: u32,
    loose: u32,
    /// How many of the pooled references came from returns.
    returned: u32,
    /// How many of those a claim may have taken. Assuming the oldest gives the weakest promise.
    claimed: u32,
    /// Bit sets of the threads that have pooled it, and that have returned it.
    poolers: u32,
    returners: u32,
    origin: Slot,
    phase: Phase,
    /// The rule that any call on it exercises.
    special: Option<Rule>,
    /// The rules that it has taken part in.
    history: Rules,
}

impl Bounds {
    fn new(kind: Kind, origin: Slot) -> Self {
        Self {
            owned: 1,
            pooled: 0,
            loose: 0,
            returned: 0,
            claimed: 0,
            poolers: 0,
            returners: 0,
            origin,
            phase: if kind.is_mortal() { Phase::Alive } else { Phase::Immortal },
            special: match kind {
                Kind::Tagged | Kind::Immortal => Some(Rule::CountImmortal),
                Kind::OwnCount => Some(Rule::CountOwn),
                _ => None,
            },
            history: Rules::empty(),
        }
    }

    fn suspect(&self) -> Option<Rule> {
        SUSPECTS.into_iter().find(|&rule| self.history.contains(rule))
    }
}

/// Work in flight.
enum Frame {
    /// A pop or thread exit. Its entries start at `start`, and those before `loose` are loose.
    Drain { start: usize, loose: usize },
    /// A dealloc, the call that began it, and how many pools were open then.
    Dealloc { object: Object, within: Call, pools: usize },
}

/// Judges one run, event by event.
pub(crate) struct Judge<'a> {
    plan: &'a Plan<'a>,
    progress: &'a Progress,
    /// Whether the trace is also compared with the model's, which exercises the reference rules.
    comparing: bool,
    objects: Vec<Bounds>,
    weak: Vec<weak::Variable>,
    /// The running thread's pools.
    pools: pools::Stack,
    thread: usize,
    /// Each other thread's pools.
    parked: Vec<pools::Stack>,
    frames: Vec<Frame>,
    /// The innermost call.
    call: Call,
}

impl<'a> Judge<'a> {
    pub fn new(plan: &'a Plan<'a>, progress: &'a Progress, comparing: bool) -> Self {
        let mut objects = Vec::with_capacity(32);
        objects.push(Bounds { special: None, ..Bounds::new(Kind::Immortal, 0) });
        Self {
            plan,
            progress,
            comparing,
            objects,
            weak: vec![weak::Variable::EMPTY; plan.slots(Sort::Weak)],
            pools: pools::Stack::new(),
            thread: 0,
            parked: Vec::new(),
            frames: Vec::with_capacity(8),
            call: Call::Exit,
        }
    }

    #[inline(always)]
    pub fn event(&mut self, event: Event) -> Verdict {
        match event {
            Event::Enter(call) => self.enter(call),
            Event::Leave(call, result) => return self.leave(call, result),
            Event::Dealloc(object) => return self.dealloc(object),
            Event::DeallocEnd => self.dealloc_end(),
            Event::Switch(thread) => self.switch_to(thread.into()),
            Event::Released(_) | Event::Count(..) => self.offer(Rule::CountExact),
            Event::Unspecified(_) => {}
            Event::NotStored(_) | Event::Touched(_) | Event::Damaged(_) => {
                return self.reported(event);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn enter(&mut self, call: Call) {
        self.call = call;
        if let Some(rule) = call.object().and_then(|object| self.bounds(object).special) {
            self.progress.exercise(rule, 1);
        }
        if let Some(depth) = call.pops() {
            self.begin_pop(depth);
        }
        match call {
            Call::New(kind, slot) => self.objects.push(Bounds::new(kind, slot)),
            Call::Retain(object) => self.gain(object),
            Call::Release(object) => self.lose(object),
            Call::StoreStrong { old, new } => {
                self.gain(new);
                self.lose(old);
                self.exercise(Rule::CountStoreStrong, new);
                self.exercise(Rule::CountStoreStrong, old);
            }
            Call::Autorelease(object) | Call::Return(object) => {
                self.lose(object);
                self.add_entry(object, matches!(call, Call::Return(_)));
            }
            Call::RetainAutorelease(object) => self.add_entry(object, false),
            Call::RetainReturn(object) => self.add_entry(object, true),
            Call::Claim(object) => {
                self.gain(object);
                self.claim(object, Rule::ReturnClaim, Rule::ReturnHandOff);
            }
            Call::UnsafeClaim(object) => {
                self.claim(object, Rule::ReturnUnsafeClaim, Rule::ReturnUnsafeHandOff);
            }
            Call::InitWeak(_, object)
            | Call::StoreWeak(_, object)
            | Call::InitWeakOrNil(_, object)
            | Call::StoreWeakOrNil(_, object) => self.begin_weak_store(object),
            Call::Exit => self.begin_exit(),
            _ => {}
        }
    }

    #[inline(always)]
    fn leave(&mut self, call: Call, result: Object) -> Verdict {
        if let Some(depth) = call.pops() {
            self.end_pop(depth)?;
        }
        if let Some(depth) = call.pushes() {
            self.push(depth);
        }
        match call {
            Call::New(..) => {
                return self.check_result(Object(self.objects.len() as u32 - 1), result);
            }
            Call::Release(object) | Call::StoreStrong { old: object, .. } => {
                return self.check_gone(object, Rule::CountDealloc);
            }
            Call::Retain(object)
            | Call::Autorelease(object)
            | Call::RetainAutorelease(object)
            | Call::Return(object)
            | Call::RetainReturn(object)
            | Call::Claim(object)
            | Call::UnsafeClaim(object) => return self.check_result(object, result),
            Call::InitWeak(slot, object)
            | Call::StoreWeak(slot, object)
            | Call::InitWeakOrNil(slot, object)
            | Call::StoreWeakOrNil(slot, object) => return self.store_weak(slot, object, result),
            Call::Load(slot) => {
                self.load_weak(slot, result)?;
                self.gain(result);
            }
            Call::LoadAutorelease(slot) => {
                self.load_weak(slot, result)?;
                self.add_entry(result, false);
            }
            Call::Copy { to, from } => self.copy_weak(to, from, Rule::WeakCopy),
            Call::Move { to, from } => self.move_weak(to, from),
            Call::Destroy(_) => self.progress.exercise(Rule::WeakDestroy, 1),
            Call::Peek(_) => self.offer(Rule::WeakBits),
            Call::Exit => self.end_exit(),
            _ => {}
        }
        Ok(())
    }

    /// Counts wrap, since nil's and an immortal's mean nothing.
    #[inline(always)]
    fn gain(&mut self, object: Object) {
        let owned = &mut self.bounds(object).owned;
        *owned = owned.wrapping_add(1);
    }

    #[inline(always)]
    fn lose(&mut self, object: Object) {
        let owned = &mut self.bounds(object).owned;
        *owned = owned.wrapping_sub(1);
    }

    /// Any return of this object on this thread that is still pooled may be handed off.
    fn claim(&mut self, object: Object, rule: Rule, hand_off: Rule) {
        self.exercise(rule, object);
        let thread = 1 << self.thread;
        let bounds = self.bounds(object);
        if bounds.claimed < bounds.returned && bounds.returners & thread != 0 {
            bounds.claimed += 1;
            self.offer(hand_off);
        }
    }

    fn dealloc(&mut self, object: Object) -> Verdict {
        self.progress.exercise(Rule::CountDealloc, 1);
        let bounds = self.bounds(object);
        if bounds.phase != Phase::Alive || bounds.owned > 0 || bounds.pooled > bounds.claimed {
            return self.wrong_dealloc(object);
        }
        bounds.phase = Phase::Deallocating;
        bounds.special = Some(Rule::CountDyingSelf);
        self.frames.push(Frame::Dealloc { object, within: self.call, pools: self.pools.depth() });
        Ok(())
    }

    fn dealloc_end(&mut self) {
        if let Some(Frame::Dealloc { object, within, .. }) = self.frames.pop() {
            self.bounds(object).phase = Phase::Gone;
            self.call = within;
        }
        self.resume_drain();
    }

    #[cold]
    fn wrong_dealloc(&self, object: Object) -> Verdict {
        let bounds = self.objects[object.index()];
        let name = self.naming().object(object);
        let (rule, symptom, expected) = match bounds.phase {
            Phase::Immortal => (Rule::CountImmortal, Symptom::Early, "is never deallocated"),
            Phase::Deallocating => (Rule::CountDyingSelf, Symptom::Twice, "is deallocated once"),
            Phase::Gone => (
                bounds.suspect().unwrap_or(Rule::CountDealloc),
                Symptom::Twice,
                "is deallocated once",
            ),
            Phase::Alive if bounds.owned > 0 => {
                let plain = if bounds.poolers == 0 { Rule::CountDealloc } else { Rule::PoolDrain };
                (
                    bounds.suspect().unwrap_or(plain),
                    Symptom::Early,
                    "stays alive while a variable holds it",
                )
            }
            Phase::Alive => {
                let elsewhere = bounds.poolers != 1 << self.thread && self.is_draining();
                let rule = if elsewhere {
                    Rule::PoolThread
                } else {
                    bounds.suspect().unwrap_or(Rule::PoolKeep)
                };
                (rule, Symptom::Early, "stays alive until the pool that holds it is popped")
            }
        };
        let again = if symptom == Symptom::Twice { " again" } else { "" };
        let observed =
            format!("{name} is deallocated{again} during {}", self.naming().call(self.call));
        self.fail(rule, symptom, format!("{name} {expected}"), observed)
    }

    /// A call that gave up a reference to `object` has returned.
    #[inline(always)]
    fn check_gone(&self, object: Object, plain: Rule) -> Verdict {
        let bounds = &self.objects[object.index()];
        match bounds.phase == Phase::Alive && bounds.owned | bounds.pooled | bounds.loose == 0 {
            true => self.outlived(object, bounds.suspect().unwrap_or(plain)),
            false => Ok(()),
        }
    }

    #[cold]
    fn outlived(&self, object: Object, rule: Rule) -> Verdict {
        let (name, call) = (self.naming().object(object), self.naming().call(self.call));
        let expected =
            format!("{name} is deallocated by {call}, which gives up its last reference");
        self.fail(rule, Symptom::Late, expected, format!("{name} is still alive when that returns"))
    }

    #[inline(always)]
    fn check_result(&self, expected: Object, result: Object) -> Verdict {
        self.progress.exercise(Rule::CallResult, 1);
        match result == expected {
            true => Ok(()),
            false => {
                let special =
                    self.objects[expected.index()].special.filter(|&rule| rule != Rule::CountOwn);
                self.wrong_result(
                    special.unwrap_or(Rule::CallResult),
                    Symptom::WrongResult,
                    expected,
                    result,
                )
            }
        }
    }

    #[cold]
    fn wrong_result(
        &self,
        rule: Rule,
        symptom: Symptom,
        expected: Object,
        result: Object,
    ) -> Verdict {
        let naming = self.naming();
        let remark = match self.objects.get(result.index()).map(|bounds| bounds.phase) {
            Some(Phase::Deallocating) => ", whose deallocation has begun",
            Some(Phase::Gone) => ", which has been deallocated",
            _ => "",
        };
        let expected = format!("{} gives {}", naming.call(self.call), naming.object(expected));
        self.fail(rule, symptom, expected, format!("it gives {}{remark}", naming.object(result)))
    }

    /// A fault that the executor or the port has seen for itself.
    #[cold]
    fn reported(&self, event: Event) -> Verdict {
        let (rule, symptom, expected) = match event {
            Event::NotStored(_) => (
                Rule::CountStoreStrong,
                Symptom::WrongResult,
                "the new value is stored before the old is released",
            ),
            Event::Touched(_) => (
                Rule::WeakDestroy,
                Symptom::Scribble,
                "an unregistered weak variable keeps its bits",
            ),
            _ => (Rule::CountOwn, Symptom::Scribble, "the memory around the object is left alone"),
        };
        self.fail(rule, symptom, expected.into(), self.naming().event(event))
    }

    fn fail(&self, rule: Rule, symptom: Symptom, expected: String, observed: String) -> Verdict {
        Err(Box::new(Failure {
            rule,
            symptom,
            expected,
            observed,
            position: self.progress.position(),
        }))
    }

    fn naming(&self) -> Naming<'a> {
        Naming::new(self.plan, self.objects[1..].iter().map(|bounds| bounds.origin))
    }

    #[inline(always)]
    fn bounds(&mut self, object: Object) -> &mut Bounds {
        &mut self.objects[object.index()]
    }

    #[inline(always)]
    fn exercise(&mut self, rule: Rule, object: Object) {
        self.progress.exercise(rule, (object != Object::NIL).into());
        self.bounds(object).history |= rule;
    }

    /// Notes a chance to depart from a reference rule.
    #[inline(always)]
    fn offer(&self, rule: Rule) {
        self.progress.exercise(rule, self.comparing.into());
    }
}
