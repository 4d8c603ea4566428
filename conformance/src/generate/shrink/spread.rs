//! Failures that depend on addresses, such as two objects that share a hash bucket or a lock.
//!
//! Such a script has lines that only arrange the heap, and may not fail in another process. A
//! *spread* script leaves nothing to luck: it repeats, and keeps each round's objects, so that every
//! round has new addresses. Its other lines can then be deleted.

use crate::lang::{
    Feature, Index, Operation, Plan, Program, Script, Sort, Statement, Var, walk, walk_mut,
};

/// Enough for two objects to meet in any usual number of stripes.
const ROUNDS: u32 = 1000;

/// How many other addresses are tried, to see whether a failure depends on them at all, and to see
/// whether it is safe from them.
pub(super) const FEW_PLACES: u32 = 3;
pub(super) const MANY_PLACES: u32 = 12;

/// A repeat with fewer rounds than this fills no table.
pub(super) const FILLING: u32 = 32;

/// `program` after some objects and weak variables that it never uses, which move its own to other
/// addresses, in this many ways.
pub(super) fn displaced(program: &Program, places: u32) -> impl Iterator<Item = Script> {
    let plan = Plan::new(program);
    let uses_weak = plan.features.contains(Feature::Weak);
    plan.unused_name().into_iter().flat_map(move |name| {
        (1..=places).map(move |place| {
            let (times, each) = (2 * (3 * place * place * place % 509), Var::each(name));
            // The destroy is skipped, but its variables take up room.
            let body = [Statement::plain_object(each)]
                .into_iter()
                .chain(uses_weak.then(|| Operation::Destroy.of(each)));
            // Holes change the distances between later objects too.
            let holes = Statement::Repeat {
                times,
                stride: 6 * place + 4,
                body: vec![Operation::Release.of(each)],
            };
            let padding = [Statement::repeat(times, body.collect())]
                .into_iter()
                .chain((place > 1).then_some(holes));
            Script::Program(Vec::from_iter(padding.chain(program.statements.clone())).into())
        })
    })
}

/// The longest repeat of `program`, if it may fill a table of weak variables or of associations.
pub(super) fn table_size(program: &Program) -> Option<u32> {
    let times = |statement: &Statement| {
        if let Statement::Repeat { times, .. } = *statement { times } else { 0 }
    };
    let (longest, plan) = (program.statements.iter().map(times).max()?, Plan::new(program));
    (longest >= FILLING
        && !plan.expects
        && program.race().is_none()
        && !plan.features.is_disjoint(Feature::Weak | Feature::Attach))
    .then_some(longest)
}

/// `program`, with another count for each of its outermost repeats.
pub(super) fn with_counts(program: &Program, count: impl Fn(u32) -> u32) -> Program {
    let mut program = program.clone();
    for statement in &mut program.statements {
        if let Statement::Repeat { times, .. } = statement {
            *times = count(*times);
        }
    }
    program
}

/// The ways to spread `program`: keeping every object, one variable's objects while the others
/// reuse their addresses, or the weak variables too; or making one variable's objects apart.
pub fn spreads(program: &Program) -> Vec<Script> {
    let Plan { arrays, expects, .. } = Plan::new(program);
    // `expect` lines would no longer hold, and a race cannot be repeated.
    if expects || program.race().is_some() {
        return Vec::new();
    }
    let strong = arrays.iter().filter(|array| array.sort == Sort::Strong);
    let mut scripts = vec![spread(program, |sort, _| sort == Sort::Strong)];
    scripts.extend(
        strong.map(|one| spread(program, |sort, name| (sort, name) == (one.sort, one.name))),
    );
    scripts.push(spread(program, |sort, _| matches!(sort, Sort::Strong | Sort::Weak)));
    let apart = Vec::from_iter(scripts.first().into_iter().flat_map(made_apart));
    scripts.extend(apart);
    scripts.retain(is_spread);
    scripts
}

/// Objects that are made in one round are the same distance apart in every round. So for each `new`
/// of a spread script, this makes those objects first, and has the rounds take them in another order.
fn made_apart(script: &Script) -> Vec<Script> {
    let [Statement::Repeat { body, .. }] = &script.program().statements[..] else {
        return Vec::new();
    };
    let apart = |index: usize| {
        let mut rest = body.clone();
        let first = Statement::repeat(ROUNDS, vec![rest.remove(index)]);
        let statements = vec![first, Statement::Repeat { times: ROUNDS, stride: 7, body: rest }];
        Script::Program(Program { statements, names: script.program().names.clone() })
    };
    (0..body.len())
        .filter(|&index| matches!(body[index], Statement::New { .. }))
        .map(apart)
        .collect()
}

fn spread(program: &Program, keeps: impl Fn(Sort, u16) -> bool) -> Script {
    let mut body = once(program.statements.clone());
    walk_mut(&mut body, &mut |statement| {
        statement.vars_mut(|sort, var| {
            var.index = if keeps(sort, var.name) { Index::Loop } else { Index::At(0) }
        })
    });
    let statements = vec![Statement::Repeat { times: ROUNDS, stride: 1, body }];
    Script::Program(Program { statements, names: program.names.clone() })
}

/// `statements`, with each repeat's block in its place.
fn once(statements: Vec<Statement>) -> Vec<Statement> {
    let flatten = |mut statement| match statement {
        Statement::Repeat { body, .. } => once(body),
        _ => {
            statement.body_mut().into_iter().for_each(|body| *body = once(std::mem::take(body)));
            vec![statement]
        }
    };
    statements.into_iter().flat_map(flatten).collect()
}

/// Whether `script` still has all its rounds, and keeps an object from each.
pub fn is_spread(script: &Script) -> bool {
    let body = &script.program().statements;
    if !body.iter().all(|statement| matches!(statement, Statement::Repeat { times: ROUNDS, .. })) {
        return false;
    }
    let mut keeps = false;
    walk(body, &mut |statement| {
        keeps |= matches!(statement, Statement::New { to, .. } if to.index == Index::Loop)
    });
    keeps
}
