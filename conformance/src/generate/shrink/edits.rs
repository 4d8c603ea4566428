//! The changes that the shrinker tries.

use super::SHORT;
use crate::lang::{
    Effect, Form, Index, Kind, Operand, Operation, Plan, Program, Race, Script, Sort,
};
use crate::lang::{Statement, Var, walk, walk_mut};
use std::ops::RangeInclusive;

/// Pairs of edits are many, so they are tried only on quick programs that are nearly short enough.
const PAIRED_LENGTH: RangeInclusive<usize> = 6..=13;
const PAIRED_STEPS: u64 = 2500;

/// Statements are numbered in the order that [`walk`] visits them.
#[derive(Clone, Debug)]
pub(super) enum Edit {
    /// Deletes a statement and those after it in its block, up to this many in all.
    Delete { at: usize, count: usize },
    /// Replaces a statement, but keeps its block.
    Replace { at: usize, with: Statement },
    /// Moves a block's statements out of it.
    Unwrap { at: usize },
    /// Puts `later` in place of a statement, and that statement's block after it.
    Later { at: usize },
    /// Uses one name for two.
    Merge { sort: Sort, from: u16, into: u16 },
    /// Deletes every statement that names a variable, such as a push with its pop.
    Forget { sort: Sort, name: u16 },
    /// Makes an array a single variable.
    Flatten { sort: Sort, name: u16 },
    /// Puts key 0 in the place of this one.
    Rekey { key: Index },
    /// Deletes a statement, and makes up for it with more repetitions of another.
    Absorb { at: usize, repeat: usize, more: u32 },
    /// Deletes a copy from one strong variable to another, and uses one name for both.
    Alias { at: usize, from: u16, into: u16 },
    /// Makes one repeat of a repeat that holds only another.
    Fuse { at: usize },
    /// Swaps a statement with the next. That is no simpler, so it is only ever the first of a pair.
    Swap { at: usize },
    /// Makes an edit, and then deletes a statement that the edit may have made needless.
    Pair { first: Box<Edit>, at: usize },
    /// Puts plainer calls in the place of a statement, which keep their result in `spare`. The
    /// script is longer, but shows that the fault is in none of the fused calls.
    Expand { at: usize, spare: Var },
}

impl Edit {
    /// The order of trying: large deletions first.
    pub fn rank(&self) -> (u8, usize, usize) {
        match *self {
            Self::Delete { at, count } => (0, usize::MAX - count, at),
            Self::Replace { at, .. } => (1, at, 0),
            Self::Unwrap { at }
            | Self::Later { at }
            | Self::Fuse { at }
            | Self::Alias { at, .. }
            | Self::Swap { at } => (2, at, 0),
            Self::Pair { .. } => (5, 0, 0),
            Self::Forget { .. }
            | Self::Flatten { .. }
            | Self::Rekey { .. }
            | Self::Merge { .. } => (3, 0, 0),
            Self::Absorb { .. } | Self::Expand { .. } => (4, 0, 0),
        }
    }
}

pub(super) fn edits(script: &Script) -> Vec<Edit> {
    let mut edits = program_edits(script.program());
    edits.sort_by_key(Edit::rank);
    edits
}

fn program_edits(program: &Program) -> Vec<Edit> {
    let mut edits = Vec::new();
    deletions(&program.statements, &mut 0, &mut edits);
    let mut statements = Vec::new();
    walk(&program.statements, &mut |statement| statements.push(statement));
    let plan = Plan::new(program);
    let spare =
        plan.unused_name().filter(|_| program.names.is_empty() && statements.len() <= SHORT);
    let Plan { arrays, steps, .. } = plan;
    let objects =
        arrays.iter().filter(|array| array.sort == Sort::Strong && statements.len() <= SHORT);
    let objects: Vec<_> = objects.map(|array| Var::plain(array.name).into()).collect();
    for (at, statement) in statements.iter().enumerate() {
        let mut simpler = simpler(statement, &objects);
        // A race that plain objects lose too may be another fault.
        simpler.retain(|it| {
            program.race().is_none() || !matches!(it, Statement::New { kind: Kind::Plain, .. })
        });
        edits.extend(simpler.into_iter().map(|with| Edit::Replace { at, with }));
        if !statement.body().is_empty() {
            edits.push(Edit::Unwrap { at });
        }
        let spare = spare.map(Var::plain).filter(|&spare| expansion(statement, spare).is_some());
        edits.extend(spare.map(|spare| Edit::Expand { at, spare }));
        // It may be there only to keep a claim from the call site of the return before it.
        let previous = at.checked_sub(1).and_then(|at| statements[at].operation());
        let may_be_pending = previous.is_some_and(|operation| operation.has(Effect::Returns));
        if may_be_pending && statement.operation() != Some(Operation::Later) {
            edits.push(Edit::Later { at });
        }
        match statement {
            Statement::Repeat { body, .. } if matches!(body[..], [Statement::Repeat { .. }]) => {
                edits.push(Edit::Fuse { at })
            }
            Statement::Do { operation, to: Operand::Var(to), from: Operand::Var(from), .. }
                if operation.row().form == Form::Assigns(Sort::Strong, Sort::Strong) =>
            {
                edits.push(Edit::Alias { at, from: to.name, into: from.name });
            }
            &&Statement::Do { key, .. } if key != Index::At(0) => edits.push(Edit::Rekey { key }),
            _ => {}
        }
    }
    for (position, array) in arrays.iter().enumerate() {
        let (sort, name) = (array.sort, array.name);
        edits.extend([Edit::Forget { sort, name }, Edit::Flatten { sort, name }]);
        let earlier = arrays[..position]
            .iter()
            .filter(|other| other.sort == sort && statements.len() <= SHORT);
        edits.extend(earlier.map(|other| Edit::Merge { sort, from: name, into: other.name }));
    }
    if PAIRED_LENGTH.contains(&statements.len())
        && steps <= PAIRED_STEPS
        && program.race().is_none()
    {
        let single = |edit: &&Edit| {
            !matches!(
                edit,
                Edit::Delete { count: 2.., .. }
                    | Edit::Flatten { .. }
                    | Edit::Rekey { .. }
                    | Edit::Forget { .. }
                    | Edit::Expand { .. }
                    | Edit::Replace { with: Statement::Repeat { .. }, .. }
            )
        };
        let swaps = (0..statements.len()).map(|at| Edit::Swap { at });
        let firsts: Vec<_> = edits.iter().filter(single).cloned().chain(swaps).collect();
        for first in firsts {
            edits.extend(
                (0..statements.len()).map(|at| Edit::Pair { first: Box::new(first.clone()), at }),
            );
        }
    }
    for (repeat, statement) in statements.iter().enumerate() {
        if statements.len() <= SHORT && matches!(statement, Statement::Repeat { .. }) {
            for (at, other) in statements.iter().enumerate().filter(|&(at, _)| at != repeat) {
                let runs = if let Statement::Repeat { times, .. } = other { *times } else { 1 };
                edits.extend([1, 2, 3].map(|weight| Edit::Absorb {
                    at,
                    repeat,
                    more: runs * weight,
                }));
            }
        }
    }
    edits
}

/// Halves, quarters and so on of each block, and every pair of neighbours.
fn deletions(statements: &[Statement], number: &mut usize, edits: &mut Vec<Edit>) {
    for (position, statement) in statements.iter().enumerate() {
        let sizes = (0..=statements.len().ilog2()).map(|power| 1 << power);
        let sizes = sizes.filter(|&count| count <= 2 || position % count == 0);
        edits.extend(sizes.map(|count| Edit::Delete { at: *number, count }));
        *number += 1;
        deletions(statement.body(), number, edits);
    }
}

/// Plainer statements that might do in place of `statement`, with empty blocks.
fn simpler(statement: &Statement, objects: &[Operand]) -> Vec<Statement> {
    let body = Vec::new;
    match *statement {
        Statement::Repeat { times, stride, .. } => {
            let cuts = (0..times.max(1).ilog2()).map(|power| times - (times >> (power + 1)));
            // A fault may need a certain remainder, which halving would lose.
            let low_bits =
                (3..times.max(1).ilog2()).map(|power| (1 << power) + times % (1 << power));
            let counts = [2, 5].into_iter().filter(|&few| few < times).chain(low_bits).chain(cuts);
            let counts = counts.map(|times| Statement::Repeat { times, stride, body: body() });
            [Statement::Repeat { times, stride: 1, body: body() }]
                .into_iter()
                .chain(counts)
                .collect()
        }
        Statement::New { to, kind, .. } => {
            let plainer =
                kind.plainer().iter().map(|&kind| Statement::New { to, kind, body: body() });
            [Operation::Release.of(to)].into_iter().chain(plainer).collect()
        }
        Statement::Do { operation, to, from, key } if operation.row().form.has_key() => {
            simpler_accesses(operation, to, key, from, objects)
        }
        Statement::Do { operation, to, from, .. } => simpler_calls(operation, to, from, objects),
        Statement::Race(ref race) => {
            let settings = [(1, 0), (race.preemptions, 0)].into_iter();
            let lesser = settings.filter(|&it| it < (race.preemptions, race.parallel));
            let race = |(preemptions, parallel)| Race { preemptions, parallel, ..Race::of([]) };
            lesser.map(|it| Statement::Race(Box::new(race(it)))).collect()
        }
        Statement::Synchronized { object, .. } => vec![Operation::Synchronize.of(object)],
        Statement::On { .. }
        | Statement::RunLoop(_)
        | Statement::Side(_)
        | Statement::Expect(_) => Vec::new(),
    }
}

/// The statements that Clang's document gives as equivalent to this one, or nearly so.
fn expansion(statement: &Statement, spare: Var) -> Option<Vec<Statement>> {
    use Operation::*;
    let &Statement::Do { operation, to, from, .. } = statement else {
        let Statement::RunLoop(body) = statement else { return None };
        let in_pool =
            |part: &[Statement]| [&[Statement::push(spare)], part, &[Pop.of(spare)]].concat();
        return Some(body.split(|it| it.operation() == Some(Wait)).flat_map(in_pool).collect());
    };
    let held = if from.is_dying() { Operand::Local } else { spare.into() };
    Some(match operation {
        RetainAutorelease => vec![Retain.assign(held, from), Autorelease.of(held)],
        RetainReturn => vec![Retain.assign(held, from), Return.of(held)],
        LoadAutorelease => vec![Load.assign(held, from), Autorelease.of(held)],
        Associate if matches!(from, Operand::Var(_)) => vec![Attach.assign(from, Operand::Nil)],
        UnsafeClaim => vec![Claim.assign(held, from), Release.of(held)],
        Copy => vec![Load.assign(held, from), StoreWeak.assign(to, held), Release.of(held)],
        // A fault that needs no member shows with a variable in its place too.
        StoreSlot => vec![StoreStrong.assign(held, from)],
        _ => return None,
    })
}

fn simpler_calls(
    operation: Operation,
    to: Operand,
    from: Operand,
    objects: &[Operand],
) -> Vec<Statement> {
    let [to_sort, from_sort] = operation.row().sorts;
    let mut simpler = Vec::new();
    if operation.row().form.assigns() == Some(Sort::Strong) && to != Operand::Nil {
        simpler.extend((operation == Operation::Load).then(|| operation.of(from)));
        simpler.push(Operation::Release.of(to));
    }
    simpler.extend(operation.row().plainer.iter().map(|plainer| plainer.assign(to, from)));
    if from_sort == Some(Sort::Strong) && from != Operand::Nil {
        simpler.push(operation.assign(to, Operand::Nil));
    }
    simpler.extend(
        (operation == Operation::Clear).then(|| Operation::StoreWeak.assign(from, Operand::Nil)),
    );
    simpler.extend((from == Operand::Parent).then(|| operation.assign(to, Operand::Dying)));
    // Naming an object directly can make the statements that led to it needless.
    let direct = match (to_sort, from_sort) {
        (Some(Sort::Weak), Some(Sort::Weak)) => Some(Operation::StoreWeak),
        (_, Some(Sort::Weak)) if operation.has(Effect::Pools) => Some(Operation::RetainAutorelease),
        (_, Some(Sort::Weak)) => (to != Operand::Nil).then_some(Operation::Retain),
        _ => (from == Operand::Result && !operation.has(Effect::Claims)).then_some(operation),
    };
    simpler.extend(
        direct.iter().flat_map(|direct| objects.iter().map(|&from| direct.assign(to, from))),
    );
    simpler
}

fn simpler_accesses(
    operation: Operation,
    to: Operand,
    key: Index,
    from: Operand,
    objects: &[Operand],
) -> Vec<Statement> {
    let mut simpler =
        Vec::from_iter(operation.row().plainer.iter().map(|it| it.with_key(to, key, from)));
    let keys = [0, 1].into_iter().take_while(|&least| key != Index::At(least));
    simpler.extend(keys.map(|key| operation.with_key(to, Index::At(key), from)));
    simpler.extend((to == Operand::Parent).then(|| operation.with_key(Operand::Dying, key, from)));
    simpler.extend((from == Operand::Parent).then(|| operation.with_key(to, key, Operand::Dying)));
    if operation.row().form == Form::Gets {
        // A getter may end in either, and so share its faults.
        for direct in [Operation::RetainAutorelease, Operation::RetainReturn] {
            simpler.extend(objects.iter().map(|&object| direct.of(object)));
        }
    } else if from != Operand::Nil {
        simpler.push(operation.with_key(to, key, Operand::Nil));
        let direct = objects.iter().filter(|_| from == Operand::Result);
        simpler.extend(direct.map(|&object| operation.with_key(to, key, object)));
    }
    simpler
}

pub(super) fn apply(edit: &Edit, mut script: Script) -> Script {
    edit_program(edit, &mut script.program_mut().statements);
    script
}

fn edit_program(edit: &Edit, statements: &mut Vec<Statement>) {
    let mut each_var = |sort, name, change: &dyn Fn(&mut Var)| {
        walk_mut(statements, &mut |statement| {
            statement.vars_mut(|other, var| {
                if (other, var.name) == (sort, name) {
                    change(var)
                }
            })
        });
    };
    match *edit {
        Edit::Merge { sort, from, into } => each_var(sort, from, &|var| var.name = into),
        Edit::Flatten { sort, name } => each_var(sort, name, &|var| var.index = Index::At(0)),
        Edit::Rekey { key } => walk_mut(statements, &mut |statement| rekey(statement, key)),
        Edit::Forget { sort, name } => {
            statements.retain(|statement| {
                let mut names_it = false;
                statement.vars(|other, var| names_it |= (other, var.name) == (sort, name));
                !names_it
            });
            statements
                .iter_mut()
                .filter_map(Statement::body_mut)
                .for_each(|body| edit_program(edit, body));
        }
        Edit::Delete { at, count } => change(statements, at, |block, index| {
            _ = block.drain(index..block.len().min(index + count))
        }),
        Edit::Replace { at, ref with } => change(statements, at, |block, index| {
            let body = block[index].body_mut().map(std::mem::take);
            block[index] = with.clone();
            if let (Some(body), Some(block)) = (body, block[index].body_mut()) {
                *block = body;
            }
        }),
        Edit::Unwrap { at } => change(statements, at, unwrap),
        Edit::Later { at } => change(statements, at, |block, index| {
            let body = block[index].body().to_vec();
            block
                .splice(index..=index, [Operation::Later.of(Operand::Nil)].into_iter().chain(body));
        }),
        Edit::Absorb { at, repeat, more } => {
            change(statements, repeat, |block, index| {
                if let Statement::Repeat { times, .. } = &mut block[index] {
                    *times = times.saturating_add(more);
                }
            });
            change(statements, at, |block, index| _ = block.remove(index));
        }
        Edit::Alias { at, from, into } => {
            each_var(Sort::Strong, from, &|var| var.name = into);
            edit_program(&Edit::Delete { at, count: 1 }, statements);
        }
        Edit::Fuse { at } => change(statements, at, |block, index| {
            if let Statement::Repeat { times: outer, body, .. } = &mut block[index]
                && let Some(Statement::Repeat { times, stride, body }) = body.pop()
            {
                block[index] =
                    Statement::Repeat { times: times.saturating_mul(*outer), stride, body };
            }
        }),
        Edit::Swap { at } => change(statements, at, |block, index| {
            let next = (index + 1).min(block.len() - 1);
            block.swap(index, next);
        }),
        Edit::Pair { ref first, at } => {
            edit_program(first, statements);
            edit_program(&Edit::Delete { at, count: 1 }, statements);
        }
        Edit::Expand { at, spare } => change(statements, at, |block, index| {
            block.splice(index..=index, expansion(&block[index], spare).unwrap_or_default());
        }),
    }
}

/// Puts a block's statements in its place, or after it if it makes an object.
fn unwrap(block: &mut Vec<Statement>, index: usize) {
    let mut body = block[index].body_mut().map(std::mem::take).unwrap_or_default();
    match block[index] {
        Statement::New { .. } => body.insert(0, block[index].clone()),
        Statement::Race(_) => body = body.iter().flat_map(Statement::body).cloned().collect(),
        Statement::Repeat { .. } => take_first_round(&mut body),
        _ => {}
    }
    block.splice(index..=index, body);
}

/// Puts 0 for `i`, except where an inner repeat gives it another value.
fn take_first_round(statements: &mut [Statement]) {
    for statement in statements.iter_mut().filter(|it| !matches!(it, Statement::Repeat { .. })) {
        statement.vars_mut(|_, var| {
            if var.index == Index::Loop {
                var.index = Index::At(0)
            }
        });
        rekey(statement, Index::Loop);
        statement.body_mut().into_iter().for_each(|body| take_first_round(body));
    }
}

fn rekey(statement: &mut Statement, old: Index) {
    if let Statement::Do { key, .. } = statement
        && *key == old
    {
        *key = Index::At(0);
    }
}

/// Calls `change` with the block that holds statement number `at`, and its index there, if there is
/// such a statement.
fn change(
    statements: &mut Vec<Statement>,
    mut at: usize,
    change: impl FnOnce(&mut Vec<Statement>, usize),
) {
    let (mut block, mut index) = (statements, 0);
    while at > 0 && index < block.len() {
        let mut inside = 0;
        walk(block[index].body(), &mut |_| inside += 1);
        at -= 1;
        if at < inside {
            (block, index) = (block[index].body_mut().expect("it has statements inside"), 0);
        } else {
            (at, index) = (at - inside, index + 1);
        }
    }
    if index < block.len() {
        change(block, index);
    }
}
