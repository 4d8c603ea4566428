//! Programs: lists of statements on variables, as in ARC source.
//!
//! Every list is a valid program. A strong variable owns one reference, an operation on an empty
//! variable is the null case, and the executor skips what would break a precondition. So a
//! generator never rejects anything, and a shrinker may delete any part.

use super::{Effect, Feature, Features, Kind, Operation, Race, Sort};

/// The most threads that one program can name, besides the one that it starts on.
pub const MAX_THREADS: usize = 31;

/// The most statements that one program can run, counting each repetition.
pub const MAX_STEPS: u64 = 5_000_000;

/// The most variables that one program can have, counting each element of an array.
pub const MAX_VARIABLES: u64 = 5_000_000;

/// How deeply blocks can nest.
pub const MAX_NESTING: usize = 64;

/// How many slots each object has. A slot's key is taken modulo this.
pub const SLOTS: u32 = 4;

/// A list of statements.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// The statements, in order.
    pub statements: Vec<Statement>,
    /// The author's spelling of each [`Var::name`]. A generated program has none.
    pub names: Vec<String>,
}

impl Program {
    /// Its race, if it has one.
    pub fn race(&self) -> Option<&Race> {
        self.statements.iter().find_map(|statement| match statement {
            Statement::Race(race) => Some(&**race),
            _ => None,
        })
    }

    /// [`Program::race`], with the right to change it.
    pub fn race_mut(&mut self) -> Option<&mut Race> {
        self.statements.iter_mut().find_map(|statement| match statement {
            Statement::Race(race) => Some(&mut **race),
            _ => None,
        })
    }
}

impl From<Vec<Statement>> for Program {
    fn from(statements: Vec<Statement>) -> Self {
        Self { statements, names: Vec::new() }
    }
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
    pub const fn plain(name: u16) -> Self {
        let index = Index::At(0);
        Self { name, index }
    }

    /// Element `i` of the array `name`.
    pub const fn each(name: u16) -> Self {
        let index = Index::Loop;
        Self { name, index }
    }
}

/// A position in an array of variables, or the key of an object's member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// A fixed one.
    At(u32),
    /// `i`: the index of the innermost repeat. A dealloc body keeps the one it was made under.
    Loop,
}

impl Index {
    /// Its value when `i` has this one.
    #[inline]
    pub fn value(self, i: u32) -> u32 {
        match self {
            Self::At(index) => index,
            Self::Loop => i,
        }
    }
}

/// What an operation acts on, or assigns to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The null object. It also stands where an operation has no operand.
    Nil,
    /// A variable of the sort that the operation's row gives.
    Var(Var),
    /// A dealloc body's own strong variable, released when it ends. Only it can hold `self`.
    Local,
    /// `self`: the object whose dealloc is running.
    Dying,
    /// `self[1]`: the object in whose dealloc body this one's is running, or nil.
    Parent,
    /// The object that this thread last returned or autoreleased, while that is safe to borrow.
    Result,
}

impl Operand {
    /// Whether it names an object whose dealloc is running.
    #[inline]
    pub fn is_dying(self) -> bool {
        matches!(self, Self::Dying | Self::Parent)
    }
}

impl From<Var> for Operand {
    fn from(var: Var) -> Self {
        Self::Var(var)
    }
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
pub enum Statement {
    /// `to = word from`, or whichever part of that the operation's form has. Only a member has a
    /// `key` other than 0.
    Do { operation: Operation, to: Operand, from: Operand, key: Index },
    /// `to = new kind { body }`, where the body runs in the object's dealloc
    New { to: Var, kind: Kind, body: Vec<Statement> },
    /// `repeat times step stride { body }`, where `i` goes up by `stride`, modulo `times`
    Repeat { times: u32, stride: u32, body: Vec<Statement> },
    /// `on thread { body }`, which starts the thread if need be, and waits for the body
    On { thread: Var, body: Vec<Statement> },
    /// `run-loop { body }`
    RunLoop(Vec<Statement>),
    /// `synchronize object { body }`, which holds the object's lock while the body runs
    Synchronized { object: Var, body: Vec<Statement> },
    /// `race { sides }`, which waits for them all
    Race(Box<Race>),
    /// `side { body }`, which has pools of its own, and pops them when it ends
    Side(Vec<Statement>),
    /// `expect ...`
    Expect(Box<Expectation>),
}

impl Operation {
    /// The statement that applies this operation to `from`, and assigns to nothing.
    pub fn of(self, from: impl Into<Operand>) -> Statement {
        self.assign(Operand::Nil, from)
    }

    /// The statement `to = word from`.
    pub fn assign(self, to: impl Into<Operand>, from: impl Into<Operand>) -> Statement {
        self.with_key(to, Index::At(0), from)
    }

    /// The statement `word to.key from`, or `word from.key`.
    pub fn with_key(
        self,
        to: impl Into<Operand>,
        key: Index,
        from: impl Into<Operand>,
    ) -> Statement {
        Statement::Do { operation: self, to: to.into(), from: from.into(), key }
    }
}

/// Writes a visitor of a statement's own variables, for shared and for mutable access.
macro_rules! visit_vars {
    ($(#[$doc:meta])* $name:ident $(, $mut:tt)?) => {
        $(#[$doc])*
        #[inline]
        pub fn $name(&$($mut)? self, mut visit: impl FnMut(Sort, &$($mut)? Var)) {
            match self {
                Self::Do { operation, to, from, .. } => {
                    let [to_sort, from_sort] = operation.row().sorts;
                    if let (Operand::Var(var), Some(sort)) = (from, from_sort) {
                        visit(sort, var);
                    }
                    if let (Operand::Var(var), Some(sort)) = (to, to_sort) {
                        visit(sort, var);
                    }
                }
                Self::New { to: object, .. } | Self::Synchronized { object, .. } => visit(Sort::Strong, object),
                Self::On { thread, .. } => visit(Sort::Thread, thread),
                Self::Repeat { .. } | Self::RunLoop(_) | Self::Race(_) | Self::Side(_) => {}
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
            }
        }
    };
}

impl Statement {
    visit_vars!(
        /// Visits each variable that this statement names, apart from those in its block.
        vars
    );
    visit_vars!(
        /// [`Statement::vars`], with the right to change them.
        vars_mut,
        mut
    );

    /// `push pool`
    pub fn push(pool: Var) -> Self {
        Operation::Push.assign(pool, Operand::Nil)
    }

    /// `to = new`
    pub fn plain_object(to: Var) -> Self {
        Self::New { to, kind: Kind::Plain, body: Vec::new() }
    }

    /// `repeat times { body }`
    pub fn repeat(times: u32, body: Vec<Self>) -> Self {
        Self::Repeat { times, stride: 1, body }
    }

    /// Its operation, unless it can have a block or is an `expect` line.
    #[inline]
    pub fn operation(&self) -> Option<Operation> {
        if let Self::Do { operation, .. } = *self { Some(operation) } else { None }
    }

    /// The statements in its block, if it has one.
    #[inline]
    pub fn body(&self) -> &[Self] {
        match self {
            Self::New { body, .. }
            | Self::Repeat { body, .. }
            | Self::On { body, .. }
            | Self::Synchronized { body, .. }
            | Self::RunLoop(body)
            | Self::Side(body) => body,
            Self::Race(race) => &race.sides,
            Self::Do { .. } | Self::Expect(_) => &[],
        }
    }

    /// Its block, if it can have one.
    pub fn body_mut(&mut self) -> Option<&mut Vec<Self>> {
        match self {
            Self::New { body, .. }
            | Self::Repeat { body, .. }
            | Self::On { body, .. }
            | Self::Synchronized { body, .. }
            | Self::RunLoop(body)
            | Self::Side(body) => Some(body),
            Self::Race(race) => Some(&mut race.sides),
            Self::Do { .. } | Self::Expect(_) => None,
        }
    }

    /// The variable that it gives a value to.
    pub fn target(&self) -> Option<(Sort, Var)> {
        match *self {
            Self::Do { operation, to: Operand::Var(to), .. } => {
                Some((operation.row().form.assigns()?, to))
            }
            Self::New { to, .. } => Some((Sort::Strong, to)),
            Self::On { thread, .. } => Some((Sort::Thread, thread)),
            Self::Do { .. }
            | Self::Repeat { .. }
            | Self::RunLoop(_)
            | Self::Synchronized { .. }
            | Self::Race(_)
            | Self::Side(_)
            | Self::Expect(_) => None,
        }
    }

    /// The strong variable that it gives a value to, or empties.
    pub fn changed_variable(&self) -> Option<Var> {
        match *self {
            Self::Do { operation, from: Operand::Var(from), .. }
                if operation.has(Effect::Consumes) =>
            {
                Some(from)
            }
            _ => self.target().filter(|(sort, _)| *sort == Sort::Strong).map(|(_, var)| var),
        }
    }

    /// Whether this is a return whose object `next` claims, so that the two make one call site.
    #[inline]
    pub fn is_claimed_by(&self, next: &Self) -> bool {
        let (
            &Self::Do { operation, from: returned, .. },
            &Self::Do { operation: claim, from: claimed, .. },
        ) = (self, next)
        else {
            return false;
        };
        let is_still_named = claimed == returned && !operation.has(Effect::Consumes);
        operation.has(Effect::Returns)
            && claim.has(Effect::Claims)
            && (claimed == Operand::Result || is_still_named)
    }

    /// What this statement uses, apart from its block.
    #[inline]
    pub fn features(&self) -> Features {
        match self {
            &Self::Do { operation, to, from, key } => {
                let mut needs = operation.row().needs;
                if to.is_dying() || from.is_dying() {
                    needs |= Feature::DyingSelf;
                }
                if key != Index::At(0) && operation.has(Effect::Associates) {
                    needs |= Feature::Associations;
                }
                needs
            }
            Self::New { kind, body, .. } if body.is_empty() => kind.needs(),
            Self::New { kind, .. } => kind.needs() | Feature::Bodies,
            Self::Repeat { .. } => Feature::Bulk.into(),
            Self::On { .. } => Feature::Threads.into(),
            Self::Synchronized { .. } => Feature::Synchronize.into(),
            Self::RunLoop(_) => Feature::RunLoop.into(),
            Self::Race(_) | Self::Side(_) => Feature::Races.into(),
            Self::Expect(expectation) => match **expectation {
                Expectation::Count(..) => Feature::Count.into(),
                Expectation::Holds(Sort::Weak, ..) => Feature::Load.into(),
                _ => Features::empty(),
            },
        }
    }
}

/// Calls `visit` on each statement, before those in its block.
pub fn walk<'a>(statements: &'a [Statement], visit: &mut impl FnMut(&'a Statement)) {
    for statement in statements {
        visit(statement);
        walk(statement.body(), visit);
    }
}

/// [`walk`], with the right to change them.
pub fn walk_mut(statements: &mut [Statement], visit: &mut impl FnMut(&mut Statement)) {
    for statement in statements {
        visit(statement);
        if let Some(body) = statement.body_mut() {
            walk_mut(body, visit);
        }
    }
}
