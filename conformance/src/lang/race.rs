//! Races: blocks of ordinary statements that run at the same time, each on a thread of its own.

use super::{Effect, Form, Index, Operand, Operation, Sort, Statement, Var, walk};
use serde::{Deserialize, Serialize};

/// `race { side { ... } side { ... } }`, with the ways in which it is to be run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Race {
    /// Each is a [`Statement::Side`].
    pub sides: Vec<Statement>,
    /// The schedule to try first.
    pub schedule: Vec<Turn>,
    /// The most preemptions that a schedule of the search has.
    pub preemptions: u32,
    /// How many rounds to run in parallel after the search.
    pub parallel: u32,
}

/// A stretch of a schedule in which one side runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    /// Which, from 0.
    pub side: usize,
    /// It is preempted once it has made this many memory accesses in all. With none, it runs until
    /// it ends or has to wait.
    pub until: Option<u32>,
}

/// What a statement does with a variable, as far as another thread is concerned.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    /// Clang's document makes a weak store atomic with loads, copies, moves and other stores.
    WeakStore,
    /// It makes a move atomic only with stores.
    MoveFrom,
    Exclusive,
}

impl Race {
    /// The most sides.
    pub const MAX_SIDES: usize = 3;
    /// The most preemptions that a script can ask for.
    pub const MAX_PREEMPTIONS: u32 = 3;
    /// The most parallel rounds that a script can ask for.
    pub const MAX_ROUNDS: u32 = 10_000_000;

    /// A race of these blocks, to be searched with one preemption.
    pub fn of(sides: impl IntoIterator<Item = Vec<Statement>>) -> Self {
        let sides = sides.into_iter().map(Statement::Side).collect();
        Self { sides, schedule: Vec::new(), preemptions: 1, parallel: 0 }
    }

    /// The side that its schedule preempts first.
    pub fn preempted_side(&self) -> Option<&Statement> {
        self.sides.get(self.schedule.iter().find(|turn| turn.until.is_some())?.side)
    }

    /// A variable that two sides use in ways that no runtime has to make atomic.
    pub fn conflict(&self) -> Option<(Sort, Var)> {
        use Access::{MoveFrom, Read, WeakStore};
        let is_atomic = |one, other| {
            matches!((one, other), (Read, Read) | (WeakStore, Read | WeakStore | MoveFrom))
        };
        let mut shared = self.shared().into_iter();
        let found =
            shared.find(|&(.., one, other)| !is_atomic(one, other) && !is_atomic(other, one));
        found.map(|(sort, var, ..)| (sort, var))
    }

    /// The weak variables that two sides use. An init is not atomic, so these must be registered
    /// before the race.
    pub fn shared_weak_variables(&self) -> impl Iterator<Item = Var> {
        self.shared().into_iter().filter(|it| it.0 == Sort::Weak).map(|it| it.1)
    }

    /// Each pair of accesses that two sides make to one variable.
    fn shared(&self) -> Vec<(Sort, Var, Access, Access)> {
        let sides = Vec::from_iter(self.sides.iter().map(|side| accesses(side.body())));
        let mut shared = Vec::new();
        for (number, side) in sides.iter().enumerate() {
            for &(sort, one, access) in side {
                for &(other_sort, other, other_access) in sides[..number].iter().flatten() {
                    let var = if one.index == Index::Loop { other } else { one };
                    let may_meet =
                        one.index == other.index || [one.index, other.index].contains(&Index::Loop);
                    if (sort, one.name) == (other_sort, other.name) && may_meet {
                        shared.push((sort, var, access, other_access));
                    }
                }
            }
        }
        shared
    }
}

fn accesses(statements: &[Statement]) -> Vec<(Sort, Var, Access)> {
    let mut all = Vec::new();
    walk(statements, &mut |statement| {
        let &Statement::Do { operation, to, from, .. } = statement else {
            return statement.vars(|sort, var| all.push((sort, *var, Access::Exclusive)));
        };
        let of_target = match operation.row().form {
            Form::Assigns(Sort::Weak, Sort::Strong | Sort::Unretained) => Access::WeakStore,
            // Only the executor can tell whether two sides use one member.
            Form::Sets => Access::Read,
            _ => Access::Exclusive,
        };
        let of_source = match operation {
            Operation::Move => Access::MoveFrom,
            Operation::Destroy | Operation::Clear | Operation::Pop => Access::Exclusive,
            _ if operation.has(Effect::Consumes) => Access::Exclusive,
            _ => Access::Read,
        };
        let operands = [(to, of_target), (from, of_source)].into_iter().zip(operation.row().sorts);
        for ((operand, access), sort) in operands {
            if let (Operand::Var(var), Some(sort)) = (operand, sort)
                && !all.contains(&(sort, var, access))
            {
                all.push((sort, var, access));
            }
        }
    });
    all
}
