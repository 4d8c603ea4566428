//! The clean-up that follows every program, written out as statements.

use super::{Array, Feature, Kind, Operand, Operation, Plan, Program, Sort, Statement, Var};

/// `program`, followed by statements that do much of what the clean-up would.
///
/// A failure is easier to read when the line that causes it is in the script.
pub fn spell_out_cleanup(program: &Program) -> Program {
    with_cleanup(program, &[&|var| Operation::Load.of(var), &|var| Operation::Destroy.of(var)])
}

/// The same, but weak variables end with a store of null, which must do all that a destroy does.
pub fn clear_weak_variables_last(program: &Program) -> Program {
    with_cleanup(program, &[&|to| Operation::StoreWeak.assign(to, Operand::Nil)])
}

/// `program`, and then statements that release its strong variables, pop its pools, end its
/// threads, and take each of `weak_steps` on each of its weak variables.
pub fn with_cleanup(program: &Program, weak_steps: &[&dyn Fn(Var) -> Statement]) -> Program {
    let plan = Plan::new(program);
    let each = |sort: Sort, step: &dyn Fn(Var) -> Statement| -> Vec<Statement> {
        let statement = |array: &Array| match array.length {
            1 => step(Var::plain(array.name)),
            times => Statement::repeat(times, vec![step(Var::each(array.name))]),
        };
        plan.arrays.iter().filter(|array| array.sort == sort).map(statement).collect()
    };
    let releases = each(Sort::Strong, &|var| Operation::Release.of(var));
    let pops = each(Sort::Pool, &|var| Operation::Pop.of(var));
    // What a class or an immortal object owns outlives every variable.
    let owner = plan.arrays.iter().find(|it| it.sort == Sort::Strong).map(|it| Var::plain(it.name));
    let detaches = [Kind::Immortal, Kind::Class]
        .into_iter()
        .filter(|kind| plan.features.is_superset(kind.needs() | Feature::Associations));
    let detaches = detaches.zip(owner.into_iter().cycle()).flat_map(|(kind, to)| {
        [Statement::New { to, kind, body: Vec::new() }, Operation::Detach.of(to)]
    });
    let parts = [
        releases.clone(),
        each(Sort::Thread, &|thread| Statement::On { thread, body: pops.clone() }),
        each(Sort::Thread, &|thread| Operation::Exit.of(thread)),
        pops,
        detaches.collect(),
        releases,
        weak_steps.iter().flat_map(|step| each(Sort::Weak, step)).collect(),
    ];
    let mut program = program.clone();
    program.statements.extend(parts.into_iter().flatten());
    program
}
