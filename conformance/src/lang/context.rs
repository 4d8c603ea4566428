//! Where each statement makes sense.
//!
//! The executor skips a misplaced statement, so no program is invalid. But one in a script is a
//! mistake, so the parser refuses it, and the generator and shrinker never write one.

use super::{Effect, Index, Operand, Operation, Sort, Statement};

/// The blocks that a statement is inside.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context {
    pub in_dealloc: bool,
    pub on_thread: bool,
    pub in_run_loop: bool,
    pub in_repeat: bool,
}

impl Context {
    /// The context of the statements in `statement`'s block.
    pub fn inside(self, statement: &Statement) -> Self {
        let outside_loop = Self { in_run_loop: false, ..self };
        match statement {
            Statement::New { .. } => Self { in_dealloc: true, ..outside_loop },
            Statement::On { .. } => Self { on_thread: true, ..outside_loop },
            Statement::RunLoop(_) => Self { in_run_loop: true, ..self },
            Statement::Repeat { .. } => Self { in_repeat: true, ..self },
            Statement::Do { .. } | Statement::Expect(_) => self,
        }
    }

    /// Why `statement` cannot stand here, apart from what its block holds.
    pub fn objection(self, statement: &Statement) -> Option<&'static str> {
        let mut uses_i = false;
        statement.vars(|_, var| uses_i |= var.index == Index::Loop);
        let (to, from) = match *statement {
            Statement::Do { to, from, .. } => (to, from),
            _ => (Operand::Nil, Operand::Nil),
        };
        let operation = statement.operation();
        let names_dealloc = to == Operand::Local || matches!(from, Operand::Dying | Operand::Local);
        let changes_thread =
            matches!(statement, Statement::On { .. }) || operation == Some(Operation::Exit);
        let is_body_of_immortal = matches!(statement, Statement::New { kind, body, .. } if !kind.is_mortal() && !body.is_empty());
        let objections = [
            (uses_i && !self.in_repeat, "`i` has a value only inside `repeat`"),
            (names_dealloc && !self.in_dealloc, "`self` and `local` exist only in a dealloc body"),
            (
                from == Operand::Dying && matches!(statement.target(), Some((Sort::Strong, _))),
                "`self` must not outlive its dealloc, so only `local` can hold it",
            ),
            (
                from == Operand::Result && operation.is_some_and(|it| it.has(Effect::Consumes)),
                "`result` is borrowed, so it has no reference to give up; claim it first",
            ),
            (is_body_of_immortal, "this kind of object is never deallocated, so it takes no body"),
            (changes_thread && self.in_dealloc, "a dealloc body cannot switch or end threads"),
            (
                changes_thread && self.on_thread,
                "threads are switched and ended from outside any `on` block",
            ),
            (
                operation == Some(Operation::Wait) && !self.in_run_loop,
                "`wait` belongs inside `run-loop`",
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
