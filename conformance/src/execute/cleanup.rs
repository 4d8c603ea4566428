//! The clean-up that follows every program and balances it.

use super::Machine;
use crate::port::Port;
use crate::program::{Array, Op, Operand, Plan, Program, Sort, Var, Verb, WeakVerb};
use crate::trace::{Observer, Slot};

impl<P: Port, O: Observer> Machine<'_, P, O> {
    /// Releases every strong variable, pops every pool and ends every other thread. Dealloc
    /// bodies may undo some of that, but each runs only once, so this ends.
    pub(super) fn give_up_references(&self) {
        let pop_all = || {
            if self.depth() > 0 {
                self.pop_at(0);
            }
        };
        while !self.halted.get() {
            for variable in &self.strong {
                self.release_any(variable.value.take());
            }
            for thread in 1..=self.plan.slots(Sort::Thread) {
                if self.has_started(thread) {
                    self.visit(thread, &pop_all);
                    self.end_thread(thread);
                }
            }
            pop_all();
            if self.strong.iter().all(|variable| variable.value.get().is_nil()) {
                return;
            }
        }
    }

    /// Destroys every weak variable, and checks that no other has been written to.
    pub(super) fn give_up_weak_variables(&self) {
        for slot in 0..self.weak.len() as Slot {
            if self.is_registered(slot) {
                if self.options.probe {
                    self.apply_weak(WeakVerb::Load, slot);
                }
                // A needless destroy, like a load, can repair a leak.
                if self.options.probe || !self.is_cleared(slot) {
                    self.destroy(slot);
                }
            }
        }
    }
}

/// `program`, followed by statements that do much of what the clean-up would.
///
/// A failure is easier to read when the line that causes it is in the script.
pub fn spell_out_cleanup(program: &Program) -> Program {
    let load = |var| Op::UseWeak(WeakVerb::Load, var);
    let destroy = |var| Op::UseWeak(WeakVerb::Destroy, var);
    with_cleanup(program, &[&load, &destroy])
}

/// The same, but weak variables end with a store of null, which must do all that a destroy does.
pub(crate) fn clear_weak_variables_last(program: &Program) -> Program {
    let clear = |to| Op::Weak { to, from: Operand::Nil, or_nil: false };
    with_cleanup(program, &[&clear])
}

fn with_cleanup(program: &Program, weak_steps: &[&dyn Fn(Var) -> Op]) -> Program {
    let plan = Plan::new(program);
    let each = |sort: Sort, op: &dyn Fn(Var) -> Op| -> Vec<Op> {
        let statement = |array: &Array| match array.length {
            1 => op(Var::plain(array.name)),
            times => Op::Repeat { times, stride: 1, body: vec![op(Var::each(array.name))] },
        };
        plan.arrays.iter().filter(|array| array.sort == sort).map(statement).collect()
    };
    let releases = each(Sort::Strong, &|var| Op::Use(Verb::Release, var.into()));
    let pops = each(Sort::Pool, &Op::Pop);
    let parts = [
        releases.clone(),
        each(Sort::Thread, &|thread| Op::On { thread, body: pops.clone() }),
        each(Sort::Thread, &Op::Exit),
        pops,
        releases,
        weak_steps.iter().flat_map(|step| each(Sort::Weak, step)).collect(),
    ];
    let mut program = program.clone();
    program.ops.extend(parts.into_iter().flatten());
    program
}
