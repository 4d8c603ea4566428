//! What the executor sees a port do.

use crate::port::{Activity, Kind};
use crate::program::{Op, Plan, Sort};
use crate::rule::Rule;

/// An object, numbered from 1 in order of creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object(pub u32);

impl Object {
    /// The null object.
    pub const NIL: Self = Self(0);
    /// A pointer that the call had no reason to give.
    pub const STRAY: Self = Self(u32::MAX);

    /// Its position in a table that starts with nil.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A variable's slot in a [`Plan`].
pub type Slot = u32;

/// A call into a port. A pool is known by its depth: the number of open pools around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumDiscriminants)]
#[strum_discriminants(name(Function), repr(u8), derive(strum::Display, strum::FromRepr))]
#[strum_discriminants(doc = "Which entry point or hook a [`Call`] is to.", allow(missing_docs))]
#[expect(missing_docs, reason = "each variant carries the name of its entry point")]
pub enum Call {
    #[strum_discriminants(strum(to_string = "new"))]
    New(Kind, Slot),
    #[strum_discriminants(strum(to_string = "objc_autoreleasePoolPush"))]
    Push(u32),
    #[strum_discriminants(strum(to_string = "objc_autoreleasePoolPop"))]
    Pop(u32),
    #[strum_discriminants(strum(to_string = "objc_retain"))]
    Retain(Object),
    #[strum_discriminants(strum(to_string = "objc_release"))]
    Release(Object),
    #[strum_discriminants(strum(to_string = "objc_autorelease"))]
    Autorelease(Object),
    #[strum_discriminants(strum(to_string = "objc_retainAutorelease"))]
    RetainAutorelease(Object),
    #[strum_discriminants(strum(to_string = "objc_storeStrong"))]
    StoreStrong { old: Object, new: Object },
    #[strum_discriminants(strum(to_string = "objc_autoreleaseReturnValue"))]
    Return(Object),
    #[strum_discriminants(strum(to_string = "objc_retainAutoreleaseReturnValue"))]
    RetainReturn(Object),
    #[strum_discriminants(strum(to_string = "objc_retainAutoreleasedReturnValue"))]
    Claim(Object),
    #[strum_discriminants(strum(to_string = "objc_unsafeClaimAutoreleasedReturnValue"))]
    UnsafeClaim(Object),
    #[strum_discriminants(strum(to_string = "objc_initWeak"))]
    InitWeak(Slot, Object),
    #[strum_discriminants(strum(to_string = "objc_storeWeak"))]
    StoreWeak(Slot, Object),
    #[strum_discriminants(strum(to_string = "objc_initWeakOrNil"))]
    InitWeakOrNil(Slot, Object),
    #[strum_discriminants(strum(to_string = "objc_storeWeakOrNil"))]
    StoreWeakOrNil(Slot, Object),
    #[strum_discriminants(strum(to_string = "objc_loadWeakRetained"))]
    Load(Slot),
    #[strum_discriminants(strum(to_string = "objc_loadWeak"))]
    LoadAutorelease(Slot),
    #[strum_discriminants(strum(to_string = "objc_copyWeak"))]
    Copy { to: Slot, from: Slot },
    #[strum_discriminants(strum(to_string = "objc_moveWeak"))]
    Move { to: Slot, from: Slot },
    #[strum_discriminants(strum(to_string = "objc_destroyWeak"))]
    Destroy(Slot),
    #[strum_discriminants(strum(to_string = "peek"))]
    Peek(Slot),
    #[strum_discriminants(strum(to_string = "count"))]
    Count(Object),
    #[strum_discriminants(strum(to_string = "send"))]
    Send(Object),
    #[strum_discriminants(strum(to_string = "associate"))]
    Associate(Object),
    #[strum_discriminants(strum(to_string = "the run loop's observer"))]
    RunLoop(Activity, u32),
    #[strum_discriminants(strum(to_string = "thread exit"))]
    Exit,
}

impl Call {
    /// The object that it is given, if any.
    #[inline(always)]
    pub fn object(self) -> Option<Object> {
        match self {
            Self::Retain(object)
            | Self::Release(object)
            | Self::Autorelease(object)
            | Self::RetainAutorelease(object)
            | Self::StoreStrong { new: object, .. }
            | Self::Return(object)
            | Self::RetainReturn(object)
            | Self::Claim(object)
            | Self::UnsafeClaim(object)
            | Self::InitWeak(_, object)
            | Self::StoreWeak(_, object)
            | Self::InitWeakOrNil(_, object)
            | Self::StoreWeakOrNil(_, object)
            | Self::Count(object)
            | Self::Send(object)
            | Self::Associate(object) => Some(object),
            _ => None,
        }
    }

    /// The weak variables that it is given, the destination first.
    pub fn variables(self) -> Vec<Slot> {
        match self {
            Self::InitWeak(slot, _)
            | Self::StoreWeak(slot, _)
            | Self::InitWeakOrNil(slot, _)
            | Self::StoreWeakOrNil(slot, _)
            | Self::Load(slot)
            | Self::LoadAutorelease(slot)
            | Self::Destroy(slot)
            | Self::Peek(slot) => vec![slot],
            Self::Copy { to, from } | Self::Move { to, from } => vec![to, from],
            _ => Vec::new(),
        }
    }

    /// The depth of the pool that it pops, if it pops one.
    #[inline(always)]
    pub fn pops(self) -> Option<u32> {
        match self {
            Self::Pop(depth) | Self::RunLoop(Activity::BeforeWaiting | Activity::Exit, depth) => {
                Some(depth)
            }
            _ => None,
        }
    }

    /// The depth of the pool that it pushes, if it pushes one.
    #[inline(always)]
    pub fn pushes(self) -> Option<u32> {
        match self {
            Self::Push(depth) | Self::RunLoop(Activity::Entry | Activity::BeforeWaiting, depth) => {
                Some(depth)
            }
            _ => None,
        }
    }
}

/// One step of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A call begins.
    Enter(Call),
    /// A call returns this object, or nil if it returns none.
    Leave(Call, Object),
    /// A dealloc begins.
    Dealloc(Object),
    /// The innermost dealloc's body has run.
    DeallocEnd,
    /// A traced object is about to be released.
    Released(Object),
    /// An object has this retain count.
    Count(Object, u32),
    /// Later events are on this thread. The first is 0, and the others follow their slots.
    Switch(u8),
    /// `objc_storeStrong` has released or returned, and its variable does not hold this object.
    NotStored(Object),
    /// An unregistered weak variable has been written to.
    Touched(Slot),
    /// The canaries around an object have been overwritten.
    Damaged(Object),
    /// The next call is valid only under this reference rule, so nothing after it is a violation.
    Unspecified(Rule),
}

/// Watches a program run.
pub trait Observer {
    /// Takes one event. `false` halts the program, which then leaks whatever it holds.
    fn event(&mut self, event: Event) -> bool;

    /// A step begins: a statement outside any dealloc, with the value of `i`, or the clean-up.
    fn step(&mut self, _statement: Option<(&Op, u32)>) {}

    /// The innermost step has ended. This runs on the thread that the step ran on.
    fn step_done(&mut self) {}

    /// An `expect` line has failed for the first time.
    fn missed(&mut self) {}
}

impl Observer for Vec<Event> {
    #[inline(always)]
    fn event(&mut self, event: Event) -> bool {
        self.push(event);
        true
    }
}

/// Puts objects and calls into the words of a script.
pub struct Naming<'a> {
    plan: &'a Plan<'a>,
    /// The strong variable that each object was made into, from object 1.
    origins: Vec<Slot>,
}

impl<'a> Naming<'a> {
    /// Names objects by the strong variables they were made into, in order of creation.
    pub fn new(plan: &'a Plan<'a>, origins: impl IntoIterator<Item = Slot>) -> Self {
        Self { plan, origins: origins.into_iter().collect() }
    }

    /// Names the objects of a trace.
    pub fn of_trace(plan: &'a Plan<'a>, trace: &[Event]) -> Self {
        let origin = |event: &Event| match event {
            Event::Enter(Call::New(_, slot)) => Some(*slot),
            _ => None,
        };
        Self::new(plan, trace.iter().filter_map(origin))
    }

    /// `a`, or `a#3` for the third object that was made into `a`.
    pub fn object(&self, object: Object) -> String {
        if object == Object::NIL {
            return "nil".into();
        }
        let Some(&slot) = self.origins.get(object.index() - 1) else {
            return "some other pointer".into();
        };
        let name = self.plan.slot_name(Sort::Strong, slot);
        match self.origins[..object.index()].iter().filter(|&&other| other == slot).count() {
            1 => name,
            ordinal => format!("{name}#{ordinal}"),
        }
    }

    /// The name of a weak variable.
    pub fn weak(&self, slot: Slot) -> String {
        self.plan.slot_name(Sort::Weak, slot)
    }

    /// A call with its arguments.
    pub fn call(&self, call: Call) -> String {
        let variables = call.variables().into_iter().map(|slot| format!("&{}", self.weak(slot)));
        let arguments: Vec<_> =
            variables.chain(call.object().map(|object| self.object(object))).collect();
        match arguments.is_empty() {
            true => Function::from(call).to_string(),
            false => format!("{}({})", Function::from(call), arguments.join(", ")),
        }
    }

    /// An event as a clause.
    pub fn event(&self, event: Event) -> String {
        match event {
            Event::Enter(call) => format!("{} is called", self.call(call)),
            Event::Leave(call, Object::NIL) if call.variables().is_empty() => {
                format!("{} returns", self.call(call))
            }
            Event::Leave(call, result) => {
                format!("{} gives {}", self.call(call), self.object(result))
            }
            Event::Dealloc(object) => format!("{} is deallocated", self.object(object)),
            Event::DeallocEnd => "the dealloc ends".into(),
            Event::Released(object) => format!("{} is released", self.object(object)),
            Event::Count(object, count) => {
                format!("{} has a count of {count}", self.object(object))
            }
            Event::Switch(thread) => format!("thread {thread} runs"),
            Event::NotStored(object) => {
                format!("the variable does not hold {}", self.object(object))
            }
            Event::Touched(slot) => format!("{} is written to while unregistered", self.weak(slot)),
            Event::Damaged(object) => {
                format!("the canaries around {} are overwritten", self.object(object))
            }
            Event::Unspecified(rule) => format!("the program relies on {rule}"),
        }
    }
}
