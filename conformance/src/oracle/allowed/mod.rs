//! The *allowed* oracle: whether a trace breaks a spec or implied rule.
//!
//! It can assume no drain order and no hand-off, so it reasons with bounds. Each reference to an
//! object is in one of three states:
//!
//! - *owned* by a variable, or by an object whose dealloc has not ended;
//! - *pooled*, in a pool that is not draining;
//! - *loose*, and so perhaps given up already: it is in a pool that is draining or whose thread
//!   has exited, it is a return that a claim may have taken or a getter may have made, or the
//!   running call has taken it from its owner.
//!
//! An object must be alive while it has owned or pooled references. It must be gone once it has no
//! references of any kind. Only [`weak`] needs more.

mod certainty;
mod messages;
mod owners;
mod pools;
#[cfg(test)]
mod tests;
mod threads;
mod weak;

pub use certainty::{Certainty, Fate};

use crate::lang::{Kind, Operation, Plan, Sort, setters};
use crate::trace::{
    Call, Check, Event, Failure, Member, Object, Progress, Rule, Rules, Slot, Symptom,
};
use std::collections::BTreeMap;

/// A broken rule, boxed to keep the passing path small.
type Verdict = Result<(), Box<Failure>>;

/// The rules that explain a wrong lifetime, the most particular first. An object's failure is put
/// down to the first that it took part in.
const SUSPECTS: [Rule; 18] = [
    Rule::BlockCount,
    Rule::AssociationAssign,
    Rule::AssociationGet,
    Rule::PropertyGet,
    Rule::PropertySet,
    Rule::CountAttached,
    Rule::ObjectLock,
    Rule::ObjectClass,
    Rule::ReturnUnsafeClaim,
    Rule::ReturnClaim,
    Rule::PoolDeallocPool,
    Rule::PoolDeallocAutorelease,
    Rule::ReturnPool,
    Rule::WeakCopy,
    Rule::WeakMove,
    Rule::WeakLoad,
    Rule::CountStoreStrong,
    Rule::BlockCapture,
];

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Alive,
    Immortal,
    /// A weak load has shown that a drain has made its last release. Its dealloc is still to come.
    Released,
    Deallocating,
    Gone,
}

/// What is known of one object.
#[derive(Clone, Copy)]
struct Bounds {
    owned: u32,
    pooled: u32,
    loose: u32,
    /// How many of the loose references a drain that is running will give up.
    draining: u32,
    /// A bit set of the threads that have pooled it.
    poolers: u32,
    /// Whether `objc_removeAssociatedObjects` is running on it.
    is_detaching: bool,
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
            draining: 0,
            poolers: 0,
            is_detaching: false,
            origin,
            phase: if kind.is_mortal() { Phase::Alive } else { Phase::Immortal },
            special: match kind {
                Kind::Tagged | Kind::Immortal | Kind::GlobalBlock | Kind::Class => {
                    Some(Rule::CountImmortal)
                }
                Kind::OwnCount | Kind::Subclass => Some(Rule::CountOwn),
                Kind::Plain | Kind::Traced | Kind::Block | Kind::ArcBlock | Kind::StoredBlock => {
                    None
                }
                Kind::ByrefBlock | Kind::NestedBlock | Kind::CapturingBlock | Kind::DataBlock => {
                    Some(Rule::BlockCapture)
                }
            },
            history: Rules::empty(),
        }
    }

    /// Whether a reference that is not loose keeps it alive.
    #[inline(always)]
    fn is_held(&self) -> bool {
        self.owned | self.pooled != 0
    }

    #[inline(always)]
    fn is_unreferenced(&self) -> bool {
        self.owned | self.pooled | self.loose == 0
    }

    #[inline(always)]
    fn awaits_dealloc(&self) -> bool {
        matches!(self.phase, Phase::Alive | Phase::Released)
    }

    fn suspect(&self) -> Option<Rule> {
        SUSPECTS.into_iter().find(|&rule| self.history.contains(rule) || self.special == Some(rule))
    }
}

/// Work in flight.
#[derive(Clone)]
enum Frame {
    /// A pop or thread exit. Its entries start at `start`, and those before `loose` are loose.
    Drain { start: usize, loose: usize },
    /// A dealloc, the call that began it, and how many pools were open then.
    Dealloc { object: Object, within: Call, pools: usize },
}

/// Judges one run, event by event.
#[derive(Clone)]
pub struct Judge<'a> {
    plan: &'a Plan<'a>,
    progress: &'a Progress,
    /// Whether the trace is also compared with the model's, which exercises the reference rules.
    comparing: bool,
    objects: Vec<Bounds>,
    weak: Vec<weak::Variable>,
    /// The running thread's pools.
    pools: pools::Stack,
    thread: usize,
    /// What each other thread was doing.
    parked: Vec<threads::Parked>,
    /// Whether calls overlap. Any of them may then hold a reference for a moment, as a copy may, and
    /// a release takes effect at some time before it returns.
    racing: bool,
    frames: Vec<Frame>,
    members: BTreeMap<Member, owners::Value>,
    /// The references that running calls have taken from their owners, and how many frames there were then.
    orphans: Vec<(Object, usize)>,
    /// The innermost call.
    call: Call,
    /// The objects whose references a drain has changed, if a [`Certainty`] wants to know.
    drained: Option<Vec<Object>>,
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
            racing: false,
            frames: Vec::with_capacity(8),
            call: Call::of(Operation::New, Object::NIL),
            members: BTreeMap::new(),
            orphans: Vec::new(),
            drained: None,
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
            Event::NotStored(_) => {
                let expected = "the new value is stored before the old is released";
                let broken = (Rule::CountStoreStrong, Symptom::WrongResult, Check::Stored);
                return self.reported(event, broken, expected);
            }
            Event::Touched(slot) => {
                let broken = (Rule::WeakDestroy, Symptom::Scribble, Check::Untouched(slot));
                return self.reported(
                    event,
                    broken,
                    "an unregistered weak variable keeps its bits",
                );
            }
            Event::Damaged(_) => {
                let broken = (Rule::CountOwn, Symptom::Scribble, Check::Returns);
                return self.reported(event, broken, "the memory around the object is left alone");
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn enter(&mut self, call: Call) {
        self.call = call;
        let object = call.object;
        if let Some(rule) = self.bounds(object).special {
            self.progress.exercise(rule, 1);
        }
        match call.operation {
            Operation::New => self.objects.push(Bounds::new(call.kind, call.to)),
            Operation::Retain => self.gain(object),
            Operation::Release => self.lose(object),
            Operation::StoreStrong => {
                self.gain(object);
                self.lose(call.replaced());
                self.exercise(Rule::CountStoreStrong, object);
                self.exercise(Rule::CountStoreStrong, call.replaced());
            }
            Operation::Pop | Operation::Wait | Operation::ExitRunLoop => {
                self.begin_pop(call.depth());
            }
            Operation::Autorelease => {
                self.lose(object);
                self.add_entry(object, false);
            }
            Operation::RetainAutorelease => self.add_entry(object, false),
            Operation::Return | Operation::RetainReturn => {
                self.add_return(call.operation, object, false);
            }
            Operation::Claim | Operation::UnmarkedClaim => {
                self.claim(call, Rule::ReturnClaim, Rule::ReturnHandOff);
                self.gain(object);
            }
            Operation::UnsafeClaim => {
                self.claim(call, Rule::ReturnUnsafeClaim, Rule::ReturnUnsafeHandOff);
            }
            Operation::InitWeak
            | Operation::StoreWeak
            | Operation::InitWeakOrNil
            | Operation::StoreWeakOrNil => self.begin_weak_store(object),
            setters!() => self.begin_set(call),
            Operation::Detach => {
                self.bounds(call.owner()).is_detaching = true;
                self.remove_associations(call.owner());
            }
            Operation::BlockCopy | Operation::RetainBlock => {
                self.gain(object);
                self.exercise(Rule::BlockCount, object);
            }
            Operation::BlockRelease => {
                self.lose(object);
                self.exercise(Rule::BlockCount, object);
            }
            Operation::Synchronize => self.exercise(Rule::ObjectLock, object),
            Operation::SetClass => self.exercise(Rule::ObjectClass, object),
            Operation::Exit => self.begin_exit(),
            Operation::Push
            | Operation::EnterRunLoop
            | Operation::Later
            | Operation::Load
            | Operation::LoadAutorelease
            | Operation::Copy
            | Operation::Move
            | Operation::Destroy
            | Operation::Clear
            | Operation::Peek
            | Operation::Unretained
            | Operation::StoreUnretained
            | Operation::Count
            | Operation::Send
            | Operation::Associate
            | Operation::Zero
            | Operation::Unsynchronize
            | Operation::Attached
            | Operation::Get
            | Operation::GetAtomic => {}
        }
    }

    #[inline(always)]
    fn leave(&mut self, call: Call, result: Object) -> Verdict {
        if !self.orphans.is_empty() {
            self.end_orphans()?;
        }
        match call.operation {
            Operation::New if result != Object::NIL => self.check_result(result, result)?,
            Operation::New => self.check_result(Object(self.objects.len() as u32 - 1), result)?,
            Operation::Release | Operation::BlockRelease => {
                self.check_gone(call.object, Rule::CountDealloc)?
            }
            Operation::StoreStrong => self.check_gone(call.replaced(), Rule::CountDealloc)?,
            Operation::Push | Operation::EnterRunLoop => self.push(call.depth()),
            Operation::Pop | Operation::ExitRunLoop => self.end_pop(call.depth())?,
            Operation::Wait => {
                self.end_pop(call.depth())?;
                self.push(call.depth());
            }
            Operation::Retain
            | Operation::Autorelease
            | Operation::RetainAutorelease
            | Operation::Return
            | Operation::RetainReturn
            | Operation::Claim
            | Operation::UnmarkedClaim
            | Operation::BlockCopy
            | Operation::RetainBlock
            | Operation::UnsafeClaim => self.check_result(call.object, result)?,
            Operation::InitWeak
            | Operation::StoreWeak
            | Operation::InitWeakOrNil
            | Operation::StoreWeakOrNil => self.store_weak(call.to, call.object, result)?,
            Operation::Load => {
                self.load_weak(call.from, result)?;
                self.gain(result);
            }
            Operation::LoadAutorelease => {
                self.load_weak(call.from, result)?;
                self.add_entry(result, false);
            }
            Operation::Copy => self.copy_weak(call.to, call.from, Rule::WeakCopy),
            Operation::Move => self.move_weak(call.to, call.from),
            Operation::Destroy | Operation::Clear => self.progress.exercise(Rule::WeakDestroy, 1),
            Operation::Peek => self.offer(Rule::WeakBits),
            Operation::Exit => self.end_exit()?,
            Operation::Zero => self.zero_weak(call.to),
            setters!() => self.end_set(call)?,
            Operation::Attached | Operation::Get | Operation::GetAtomic => {
                self.get(call, result)?
            }
            Operation::Detach => self.bounds(call.owner()).is_detaching = false,
            Operation::Synchronize
            | Operation::Unsynchronize
            | Operation::SetClass
            | Operation::Later
            | Operation::Unretained
            | Operation::StoreUnretained
            | Operation::Count
            | Operation::Send
            | Operation::Associate => {}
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

    /// A return's reference is in the pool, unless a claim at its call site may have taken it.
    fn add_return(&mut self, operation: Operation, object: Object, is_claimed: bool) {
        if operation == Operation::Return {
            self.lose(object);
        }
        self.exercise(Rule::ReturnPool, object);
        self.add_entry(object, is_claimed);
    }

    fn claim(&mut self, call: Call, rule: Rule, hand_off: Rule) {
        self.exercise(rule, call.object);
        if let Some(returned_by) = call.returned_by {
            self.add_return(returned_by, call.object, true);
            if self.bounds(call.object).phase == Phase::Alive {
                self.offer(hand_off);
            }
        }
    }

    fn dealloc(&mut self, object: Object) -> Verdict {
        self.progress.exercise(Rule::CountDealloc, 1);
        let bounds = self.bounds(object);
        if !bounds.awaits_dealloc() || bounds.is_held() {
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
            if !self.members.is_empty() {
                self.remove_associations(object);
            }
        }
        self.resume_drain();
    }

    /// A call that gave up a reference to `object` has returned.
    #[inline(always)]
    fn check_gone(&self, object: Object, plain: Rule) -> Verdict {
        let bounds = &self.objects[object.index()];
        match bounds.awaits_dealloc() && bounds.is_unreferenced() && !self.racing {
            true => {
                let is_pooled = plain == Rule::CountDealloc && bounds.poolers != 0;
                let plain = if is_pooled { Rule::PoolDrain } else { plain };
                self.outlived(object, bounds.suspect().unwrap_or(plain))
            }
            false => Ok(()),
        }
    }

    #[inline(always)]
    fn check_result(&self, expected: Object, result: Object) -> Verdict {
        self.progress.exercise(Rule::CallResult, 1);
        match result == expected {
            true => Ok(()),
            false => {
                let special = self.objects[expected.index()]
                    .special
                    .filter(|&rule| rule != Rule::CountOwn && rule != Rule::BlockCapture);
                self.wrong_result(
                    special.unwrap_or(Rule::CallResult),
                    Symptom::WrongResult,
                    expected,
                    result,
                )
            }
        }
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
