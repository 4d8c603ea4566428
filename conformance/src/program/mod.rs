//! Programs: lists of operations on variables, as in ARC source.
//!
//! Every list is a valid program. A strong variable owns one reference, an operation on an empty
//! variable is the null case, and the executor skips what would break a precondition. So a
//! generator never rejects anything, and a shrinker may delete any part.

mod context;
mod plan;
mod race;

pub(crate) use context::Context;
pub use plan::{Array, Plan};
pub use race::{Move, Race};

use crate::feature::{Feature, Features};
use crate::port::Kind;

/// The most threads that one program can name, besides the one that it starts on.
pub const MAX_THREADS: usize = 31;

/// The most statements that one program can run, counting each repetition.
pub const MAX_STEPS: u64 = 5_000_000;

/// The most variables that one program can have, counting each element of an array.
pub const MAX_VARIABLES: u64 = 5_000_000;

/// How deeply blocks can nest.
pub const MAX_NESTING: usize = 64;

/// A list of operations.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// The statements, in order.
    pub ops: Vec<Op>,
    /// The author's spelling of each [`Var::name`]. A generated program has none.
    pub names: Vec<String>,
}

/// What a variable holds. Each sort has names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::VariantArray)]
pub enum Sort {
    /// One reference to an object, or nil.
    #[strum(to_string = "a strong variable")]
    Strong,
    /// A zeroing weak reference.
    #[strum(to_string = "a weak variable")]
    Weak,
    /// An address that is only ever compared.
    #[strum(to_string = "an unretained variable")]
    Unretained,
    /// A pool's token.
    #[strum(to_string = "a pool")]
    Pool,
    /// A thread.
    #[strum(to_string = "a thread")]
    Thread,
}

/// An element of an array of variables. A plain name is element 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Var {
    /// Which array.
    pub name: u16,
    /// Which element.
    pub index: Index,
}

impl Var {
    /// Element 0 of the array `name`.
    pub fn plain(name: u16) -> Self {
        let index = Index::At(0);
        Self { name, index }
    }

    /// Element `i` of the array `name`.
    pub fn each(name: u16) -> Self {
        let index = Index::Loop;
        Self { name, index }
    }
}

/// A position in an array of variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// A fixed one.
    At(u32),
    /// `i`: the index of the innermost repeat. A dealloc body keeps the one it was made under.
    Loop,
}

/// Something that can own a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A strong variable.
    Var(Var),
    /// A dealloc body's own strong variable, released when it ends. Only it can hold `self`.
    Local,
}

/// An object to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The null object.
    Nil,
    /// What a strong variable holds.
    Place(Place),
    /// `self`: the object whose dealloc is running.
    Dying,
    /// The object that this thread last returned or autoreleased, while that is safe to borrow.
    Result,
}

impl From<Var> for Operand {
    fn from(var: Var) -> Self {
        Self::Place(Place::Var(var))
    }
}

/// A call that takes one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Verb {
    /// `objc_release`.
    Release,
    /// `objc_autorelease`.
    Autorelease,
    /// `objc_retainAutorelease`.
    RetainAutorelease,
    /// `objc_autoreleaseReturnValue`.
    Return,
    /// `objc_retainAutoreleaseReturnValue`.
    RetainReturn,
    /// `objc_unsafeClaimAutoreleasedReturnValue`.
    UnsafeClaim,
    /// Reads the retain count.
    Count,
    /// Sends a message.
    Send,
    /// Attaches an associated object.
    Associate,
}

impl Verb {
    /// Whether it gives up the operand's reference, which empties the variable.
    pub fn consumes(self) -> bool {
        matches!(self, Self::Release | Self::Autorelease | Self::Return)
    }
}

/// A way for a strong variable to gain a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gain {
    /// `objc_retain`.
    Retain,
    /// `objc_storeStrong`.
    Store,
    /// `objc_retainAutoreleasedReturnValue`.
    Claim,
}

/// A call that takes one weak variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum WeakVerb {
    /// `objc_loadWeakRetained`, then a release of what it gave.
    Load,
    /// `objc_loadWeak`.
    LoadAutorelease,
    /// `objc_destroyWeak`.
    Destroy,
    /// Reads the variable's bits.
    Peek,
}

/// A way to initialise one weak variable from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Transfer {
    /// `objc_copyWeak`.
    Copy,
    /// `objc_moveWeak`.
    Move,
}

/// What an `expect` line claims. An object is named by the variable it was last made into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expectation {
    /// Exactly these were deallocated, in this order, since the last such line.
    Deallocs(Vec<Var>),
    /// This object's deallocation has not begun.
    Alive(Var),
    /// This object's deallocation has begun.
    Gone(Var),
    /// This many mortal objects are alive.
    Live(u32),
    /// This object has this retain count.
    Count(Var, u32),
    /// This variable gives that object, or nil.
    Holds(Sort, Var, Option<Var>),
}

/// One statement. Assigning to a strong variable releases its old value afterwards.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant shows its fields in script form")]
pub enum Op {
    /// `push p`
    Push(Var),
    /// `pop p`
    Pop(Var),
    /// `to = new kind { body }`, where the body runs in the object's dealloc
    New { to: Var, kind: Kind, body: Vec<Op> },
    /// `to = retain from`, `to = from` or `to = claim from`
    Assign { to: Place, how: Gain, from: Operand },
    /// `release a` and the like
    Use(Verb, Operand),
    /// `to = weak from`, which initialises an unregistered variable and stores to any other
    Weak { to: Var, from: Operand, or_nil: bool },
    /// `to = load from`
    Load { to: Place, from: Var },
    /// `destroy w` and the like
    UseWeak(WeakVerb, Var),
    /// `to = copy from` or `to = move from`
    Transfer { to: Var, how: Transfer, from: Var },
    /// `to = unretained from`
    Unretained { to: Var, from: Operand },
    /// `repeat times step stride { body }`, where `i` goes up by `stride`, modulo `times`
    Repeat { times: u32, stride: u32, body: Vec<Op> },
    /// `on thread { body }`, which starts the thread if need be, and waits for the body
    On { thread: Var, body: Vec<Op> },
    /// `exit thread`
    Exit(Var),
    /// `run-loop { body }`
    RunLoop(Vec<Op>),
    /// `wait`, which is the innermost run loop going to sleep
    Wait,
    /// `expect ...`
    Expect(Box<Expectation>),
}

/// Writes a visitor of an operation's own variables, for shared and for mutable access.
macro_rules! visit_vars {
    ($(#[$doc:meta])* $name:ident $(, $mut:tt)?) => {
        $(#[$doc])*
        #[inline]
        pub fn $name(&$($mut)? self, mut visit: impl FnMut(Sort, &$($mut)? Var)) {
            if let Self::Assign { from, .. }
            | Self::Use(_, from)
            | Self::Weak { from, .. }
            | Self::Unretained { from, .. } = self
                && let Operand::Place(Place::Var(from)) = from
            {
                visit(Sort::Strong, from);
            }
            if let Self::Load { from, .. } | Self::Transfer { from, .. } = self {
                visit(Sort::Weak, from);
            }
            match self {
                Self::Push(var) | Self::Pop(var) => visit(Sort::Pool, var),
                Self::New { to, .. }
                | Self::Assign { to: Place::Var(to), .. }
                | Self::Load { to: Place::Var(to), .. } => visit(Sort::Strong, to),
                Self::Weak { to: var, .. } | Self::Transfer { to: var, .. } | Self::UseWeak(_, var) => {
                    visit(Sort::Weak, var);
                }
                Self::Unretained { to, .. } => visit(Sort::Unretained, to),
                Self::On { thread, .. } | Self::Exit(thread) => visit(Sort::Thread, thread),
                Self::Expect(expectation) => match &$($mut)? **expectation {
                    Expectation::Deallocs(objects) => {
                        for object in objects {
                            visit(Sort::Strong, object);
                        }
                    }
                    Expectation::Alive(object)
                    | Expectation::Gone(object)
                    | Expectation::Count(object, _) => visit(Sort::Strong, object),
                    Expectation::Holds(sort, var, object) => {
                        visit(*sort, var);
                        if let Some(object) = object {
                            visit(Sort::Strong, object);
                        }
                    }
                    Expectation::Live(_) => {}
                },
                _ => {}
            }
        }
    };
}

impl Op {
    visit_vars!(
        /// Visits each variable that this statement names, apart from those in its block.
        vars
    );
    visit_vars!(
        /// [`Op::vars`], with the right to change them.
        vars_mut,
        mut
    );

    /// The statements in its block, if it has one.
    pub fn body(&self) -> &[Op] {
        match self {
            Self::New { body, .. }
            | Self::Repeat { body, .. }
            | Self::On { body, .. }
            | Self::RunLoop(body) => body,
            _ => &[],
        }
    }

    /// Its block, if it can have one.
    pub fn body_mut(&mut self) -> Option<&mut Vec<Op>> {
        match self {
            Self::New { body, .. }
            | Self::Repeat { body, .. }
            | Self::On { body, .. }
            | Self::RunLoop(body) => Some(body),
            _ => None,
        }
    }

    /// The object that it acts on, if it takes one.
    pub fn operand(&self) -> Option<Operand> {
        match *self {
            Self::Assign { from, .. }
            | Self::Use(_, from)
            | Self::Weak { from, .. }
            | Self::Unretained { from, .. } => Some(from),
            _ => None,
        }
    }

    /// The variable that it gives a value to.
    pub fn target(&self) -> Option<(Sort, Var)> {
        match *self {
            Self::Push(var) => Some((Sort::Pool, var)),
            Self::New { to, .. }
            | Self::Assign { to: Place::Var(to), .. }
            | Self::Load { to: Place::Var(to), .. } => Some((Sort::Strong, to)),
            Self::Weak { to, .. } | Self::Transfer { to, .. } => Some((Sort::Weak, to)),
            Self::Unretained { to, .. } => Some((Sort::Unretained, to)),
            Self::On { thread, .. } => Some((Sort::Thread, thread)),
            _ => None,
        }
    }

    /// What this statement uses, apart from its block.
    #[inline]
    pub fn features(&self) -> Features {
        let feature = match self {
            Self::Push(_) | Self::Pop(_) => Feature::Pools.into(),
            Self::New { kind, body, .. } if body.is_empty() => kind.needs(),
            Self::New { kind, .. } => kind.needs() | Feature::Bodies,
            Self::Assign { how, .. } => Features::only(match how {
                Gain::Retain => Feature::Retain,
                Gain::Store => Feature::StoreStrong,
                Gain::Claim => Feature::Claim,
            }),
            Self::Use(verb, _) => match verb {
                Verb::Release => Features::empty(),
                Verb::Autorelease => Feature::Autorelease.into(),
                Verb::RetainAutorelease => Feature::RetainAutorelease.into(),
                Verb::Return => Feature::Return.into(),
                Verb::RetainReturn => Feature::RetainReturn.into(),
                Verb::UnsafeClaim => Feature::UnsafeClaim.into(),
                Verb::Count => Feature::Count.into(),
                Verb::Send => Feature::Send.into(),
                Verb::Associate => Feature::Associate.into(),
            },
            Self::Weak { or_nil: false, .. } => Feature::Weak.into(),
            Self::Weak { or_nil: true, .. } => Feature::WeakOrNil.into(),
            Self::Load { .. } => Feature::Load.into(),
            Self::UseWeak(verb, _) => Features::only(match verb {
                WeakVerb::Load => Feature::Load,
                WeakVerb::LoadAutorelease => Feature::LoadAutorelease,
                WeakVerb::Destroy => Feature::Destroy,
                WeakVerb::Peek => Feature::Peek,
            }),
            Self::Transfer { how: Transfer::Copy, .. } => Feature::Copy.into(),
            Self::Transfer { how: Transfer::Move, .. } => Feature::Move.into(),
            Self::Repeat { .. } => Feature::Bulk.into(),
            Self::On { .. } | Self::Exit(_) => Feature::Threads.into(),
            Self::RunLoop(_) | Self::Wait => Feature::RunLoop.into(),
            Self::Expect(expectation) => match **expectation {
                Expectation::Count(..) => Feature::Count.into(),
                Expectation::Holds(Sort::Weak, ..) => Feature::Load.into(),
                _ => Features::empty(),
            },
            Self::Unretained { .. } => Features::empty(),
        };
        match self.operand() {
            Some(Operand::Dying) => feature | Feature::DyingSelf,
            _ => feature,
        }
    }
}

/// Calls `visit` on each statement, before those in its block.
pub fn walk<'a>(ops: &'a [Op], visit: &mut impl FnMut(&'a Op)) {
    for op in ops {
        visit(op);
        walk(op.body(), visit);
    }
}

/// [`walk`], with the right to change them.
pub fn walk_mut(ops: &mut [Op], visit: &mut impl FnMut(&mut Op)) {
    for op in ops {
        visit(op);
        if let Some(body) = op.body_mut() {
            walk_mut(body, visit);
        }
    }
}
