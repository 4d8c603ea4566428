//! Where each statement makes sense.
//!
//! The executor skips a misplaced statement, so no program is invalid. But one in a script is a
//! mistake, so the parser refuses it, and the generator and shrinker never write one.

use super::{Effect, Form, Index, Operand, Operation, Race, Sort, Statement};

/// The blocks that a statement is inside.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context {
    pub in_dealloc: bool,
    /// Whether this is on a thread that a dealloc is waiting for.
    pub beside_dealloc: bool,
    pub on_thread: bool,
    pub in_run_loop: bool,
    pub in_repeat: bool,
    pub in_lock: bool,
    pub in_race: bool,
    pub in_side: bool,
}

impl Context {
    /// The context of the statements in `statement`'s block.
    pub fn inside(self, statement: &Statement) -> Self {
        let outside_loop = Self { in_run_loop: false, ..self };
        match statement {
            Statement::New { .. } => Self { in_dealloc: true, ..outside_loop },
            Statement::On { .. } => Self {
                on_thread: true,
                in_dealloc: false,
                beside_dealloc: self.in_dealloc,
                ..outside_loop
            },
            Statement::RunLoop(_) => Self { in_run_loop: true, ..self },
            Statement::Repeat { .. } => Self { in_repeat: true, ..self },
            Statement::Race(_) => Self { in_race: true, ..self },
            Statement::Side(_) => Self { in_side: true, ..self },
            Statement::Synchronized { .. } => Self { in_lock: true, ..self },
            Statement::Do { .. } | Statement::Expect(_) => self,
        }
    }

    /// Why `statement` cannot stand here, apart from what its block holds.
    pub fn objection(self, statement: &Statement) -> Option<&'static str> {
        let (to, from, mut uses_i) = match *statement {
            Statement::Do { to, from, key, .. } => (to, from, key == Index::Loop),
            _ => (Operand::Nil, Operand::Nil, false),
        };
        statement.vars(|_, var| uses_i |= var.index == Index::Loop);
        let operation = statement.operation();
        let names_dealloc = [to, from].iter().any(|&it| it == Operand::Local || it.is_dying());
        let form = operation.map(|it| it.row().form);
        let owner = if form == Some(Form::Sets) { to } else { from };
        let changes_thread =
            matches!(statement, Statement::On { .. }) || operation == Some(Operation::Exit);
        let is_body_of_immortal = matches!(statement, Statement::New { kind, body, .. } if !kind.is_mortal() && !body.is_empty());
        let race = if let Statement::Race(race) = statement { Some(race) } else { None };
        let is_nested = self.in_dealloc
            || self.on_thread
            || self.in_run_loop
            || self.in_repeat
            || self.in_lock
            || self.in_race;
        let objections = [
            (uses_i && !self.in_repeat, "`i` has a value only inside `repeat`"),
            (
                names_dealloc && !self.in_dealloc && !self.beside_dealloc,
                "`self` and `local` exist only in a dealloc body",
            ),
            (
                names_dealloc
                    && !self.in_dealloc
                    && !(from == Operand::Dying
                        && operation.is_some_and(Operation::needs_no_reference)),
                "another thread has no `local`, and can only lock `self` or store it weakly",
            ),
            (
                from.is_dying() && matches!(statement.target(), Some((Sort::Strong, _))),
                "`self` must not outlive its dealloc, so only `local` can hold it",
            ),
            (
                from == Operand::Result && operation.is_some_and(|it| it.has(Effect::Consumes)),
                "`result` is borrowed, so it has no reference to give up; claim it first",
            ),
            (is_body_of_immortal, "this kind of object is never deallocated, so it takes no body"),
            (
                owner == Operand::Result && operation.is_some_and(Operation::has_owner),
                "`result` is borrowed, so nothing would keep it during this call; claim it first",
            ),
            (
                operation == Some(Operation::Exit) && self.in_dealloc,
                "a dealloc body cannot end a thread",
            ),
            (
                changes_thread && self.on_thread,
                "threads are switched and ended from outside any `on` block",
            ),
            (
                operation == Some(Operation::Wait) && !self.in_run_loop,
                "`wait` belongs inside `run-loop`",
            ),
            (race.is_some() && is_nested, "a race cannot be inside another block"),
            (
                race.is_some_and(|race| !(2..=Race::MAX_SIDES).contains(&race.sides.len())),
                "a race has two or three sides",
            ),
            (race.is_some_and(|race| race.conflict().is_some()), "its sides share a variable"),
            (
                matches!(statement, Statement::Side(_)) != (self.in_race && !self.in_side),
                "a race holds sides, and nothing else does",
            ),
            (
                matches!(operation, Some(Operation::Count | Operation::Peek)) && self.in_side,
                "what this reads means nothing during a race",
            ),
            (
                matches!(statement, Statement::Synchronized { .. }) && self.in_side,
                "sides that hold locks could deadlock, so `synchronize` takes no block in a race",
            ),
            (
                operation == Some(Operation::SetClass) && self.in_side,
                "changing a class need not be atomic, so it cannot be in a race",
            ),
            (
                operation == Some(Operation::StoreUnretained) && !self.in_side,
                "`weak-unretained` belongs in a side of a race",
            ),
        ];
        objections.into_iter().find_map(|(applies, objection)| applies.then_some(objection))
    }

    /// Whether every statement of `statements`, at any depth, can stand where it does.
    pub fn allows(self, statements: &[Statement]) -> bool {
        statements.iter().all(|statement| {
            self.objection(statement).is_none() && self.inside(statement).allows(statement.body())
        })
    }
}
