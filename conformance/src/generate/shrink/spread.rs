//! Failures that depend on addresses, such as two objects that share a hash bucket or a lock.
//!
//! Such a script has lines that only arrange the heap, and may not fail in another process. A
//! *spread* script leaves nothing to luck: it repeats, and keeps each round's objects, so that every
//! round has new addresses. Its other lines can then be deleted.

use crate::lang::{Index, Plan, Program, Script, Sort, Statement, Var, walk, walk_mut};

/// Enough for two objects to meet in any usual number of stripes.
const ROUNDS: u32 = 1000;

/// `program` after some objects that it never uses, which move its own to other addresses.
pub(super) fn displaced(program: &Program) -> impl Iterator<Item = Script> {
    Plan::new(program).unused_name().into_iter().flat_map(|name| {
        [3, 10, 41].map(|times| {
            let padding = Statement::repeat(times, vec![Statement::plain_object(Var::each(name))]);
            let statements = [padding].into_iter().chain(program.statements.clone()).collect();
            Script::Program(Program { statements, names: Vec::new() })
        })
    })
}

/// The ways to spread `program`: keeping every object, one variable's objects while the others
/// reuse their addresses, or the weak variables too.
pub fn spreads(program: &Program) -> Vec<Script> {
    let Plan { arrays, expects, .. } = Plan::new(program);
    if expects {
        return Vec::new(); // Its `expect` lines would no longer hold.
    }
    let strong = arrays.iter().filter(|array| array.sort == Sort::Strong);
    let mut scripts = vec![spread(program, |sort, _| sort == Sort::Strong)];
    scripts.extend(
        strong.map(|one| spread(program, |sort, name| (sort, name) == (one.sort, one.name))),
    );
    scripts.push(spread(program, |sort, _| matches!(sort, Sort::Strong | Sort::Weak)));
    scripts.retain(is_spread);
    scripts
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
pub(super) fn is_spread(script: &Script) -> bool {
    let Some([Statement::Repeat { times: ROUNDS, body, .. }]) =
        script.program().map(|it| &it.statements[..])
    else {
        return false;
    };
    let mut keeps = false;
    walk(body, &mut |statement| {
        keeps |= matches!(statement, Statement::New { to, .. } if to.index == Index::Loop)
    });
    keeps
}
