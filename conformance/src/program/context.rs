//! Where each statement makes sense.
//!
//! The executor skips a misplaced statement, so no program is invalid. But one in a script is a
//! mistake, so the parser refuses it, and the generator and shrinker never write one.

use super::{Index, Op, Operand, Place};

/// The blocks that a statement is inside.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Context {
    pub in_dealloc: bool,
    pub on_thread: bool,
    pub in_run_loop: bool,
    pub in_repeat: bool,
}

impl Context {
    /// The context of the statements in `op`'s block.
    pub fn inside(self, op: &Op) -> Self {
        let apart = Self { in_run_loop: false, ..self };
        match op {
            Op::New { .. } => Self { in_dealloc: true, ..apart },
            Op::On { .. } => Self { on_thread: true, ..apart },
            Op::RunLoop(_) => Self { in_run_loop: true, ..self },
            Op::Repeat { .. } => Self { in_repeat: true, ..self },
            _ => self,
        }
    }

    /// Why `op` cannot stand here, apart from what its block holds.
    pub fn objection(self, op: &Op) -> Option<&'static str> {
        let mut uses_i = false;
        op.vars(|_, var| uses_i |= var.index == Index::Loop);
        let names_dealloc =
            matches!(op.operand(), Some(Operand::Dying | Operand::Place(Place::Local)))
                || matches!(
                    op,
                    Op::Assign { to: Place::Local, .. } | Op::Load { to: Place::Local, .. }
                );
        Some(match op {
            _ if uses_i && !self.in_repeat => "`i` has a value only inside `repeat`",
            _ if names_dealloc && !self.in_dealloc => {
                "`self` and `local` exist only in a dealloc body"
            }
            Op::Assign { to: Place::Var(_), from: Operand::Dying, .. } => {
                "`self` must not outlive its dealloc, so only `local` can hold it"
            }
            Op::Use(verb, Operand::Result) if verb.consumes() => {
                "`result` is borrowed, so it has no reference to give up; claim it first"
            }
            Op::New { kind, body, .. } if !kind.is_mortal() && !body.is_empty() => {
                "this kind of object is never deallocated, so it takes no body"
            }
            Op::On { .. } | Op::Exit(_) if self.in_dealloc => {
                "a dealloc body cannot switch or end threads"
            }
            Op::On { .. } | Op::Exit(_) if self.on_thread => {
                "threads are switched and ended from outside any `on` block"
            }
            Op::Wait if !self.in_run_loop => "`wait` belongs inside `run-loop`",
            _ => return None,
        })
    }

    /// Whether every statement of `ops`, at any depth, can stand where it does.
    pub fn allows(self, ops: &[Op]) -> bool {
        ops.iter().all(|op| self.objection(op).is_none() && self.inside(op).allows(op.body()))
    }
}
