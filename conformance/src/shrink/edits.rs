//! The changes that the shrinker tries.

use super::SHORT;
use crate::port::Kind;
use crate::program::{
    Gain, Index, Op, Operand, Place, Plan, Program, Race, Sort, Transfer, Var, Verb, WeakVerb,
    walk, walk_mut,
};
use crate::script::Script;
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
    Replace { at: usize, with: Op },
    /// Moves a block's statements out of it.
    Unwrap { at: usize },
    /// Uses one name for two.
    Merge { sort: Sort, from: u16, into: u16 },
    /// Makes an array a single variable.
    Flatten { sort: Sort, name: u16 },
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
    /// Deletes a move of a race.
    DeleteMove { side: usize, at: usize },
    /// Makes a race's objects plain.
    PlainRace,
}

impl Edit {
    /// The order of trying: large deletions first.
    pub fn rank(&self) -> (u8, usize, usize) {
        match *self {
            Self::Delete { at, count } => (0, usize::MAX - count, at),
            Self::Replace { at, .. } => (1, at, 0),
            Self::Unwrap { at }
            | Self::Fuse { at }
            | Self::Alias { at, .. }
            | Self::Swap { at } => (2, at, 0),
            Self::Pair { .. } => (5, 0, 0),
            Self::Flatten { .. } | Self::Merge { .. } => (3, 0, 0),
            Self::Absorb { .. } | Self::DeleteMove { .. } | Self::PlainRace => (4, 0, 0),
        }
    }
}

pub(super) fn edits(script: &Script) -> Vec<Edit> {
    let mut edits = match script {
        Script::Program(program) | Script::Soak { program, .. } => program_edits(program),
        Script::Race(Race { sides, .. }) => {
            let moves = (0..2).flat_map(|side| {
                (0..sides[side].len()).map(move |at| Edit::DeleteMove { side, at })
            });
            moves.chain([Edit::PlainRace]).collect()
        }
    };
    edits.sort_by_key(Edit::rank);
    edits
}

fn program_edits(program: &Program) -> Vec<Edit> {
    let mut edits = Vec::new();
    deletions(&program.ops, &mut 0, &mut edits);
    let mut ops = Vec::new();
    walk(&program.ops, &mut |op| ops.push(op));
    let Plan { arrays, steps, .. } = Plan::new(program);
    let objects = arrays.iter().filter(|array| array.sort == Sort::Strong && ops.len() <= SHORT);
    let objects: Vec<_> = objects.map(|array| Var::plain(array.name).into()).collect();
    for (at, op) in ops.iter().enumerate() {
        edits.extend(simpler(op, &objects).into_iter().map(|with| Edit::Replace { at, with }));
        if !op.body().is_empty() {
            edits.push(Edit::Unwrap { at });
        }
        match op {
            Op::Repeat { body, .. } if matches!(body[..], [Op::Repeat { .. }]) => {
                edits.push(Edit::Fuse { at })
            }
            Op::Assign { to: Place::Var(to), from: Operand::Place(Place::Var(from)), .. } => {
                edits.push(Edit::Alias { at, from: to.name, into: from.name });
            }
            _ => {}
        }
    }
    for (position, array) in arrays.iter().enumerate() {
        let (sort, name) = (array.sort, array.name);
        edits.push(Edit::Flatten { sort, name });
        let earlier =
            arrays[..position].iter().filter(|other| other.sort == sort && ops.len() <= SHORT);
        edits.extend(earlier.map(|other| Edit::Merge { sort, from: name, into: other.name }));
    }
    if PAIRED_LENGTH.contains(&ops.len()) && steps <= PAIRED_STEPS {
        let single = |edit: &&Edit| {
            !matches!(
                edit,
                Edit::Delete { count: 2.., .. }
                    | Edit::Flatten { .. }
                    | Edit::Replace { with: Op::Repeat { .. }, .. }
            )
        };
        let swaps = (0..ops.len()).map(|at| Edit::Swap { at });
        let firsts: Vec<_> = edits.iter().filter(single).cloned().chain(swaps).collect();
        for first in firsts {
            edits
                .extend((0..ops.len()).map(|at| Edit::Pair { first: Box::new(first.clone()), at }));
        }
    }
    for (repeat, op) in ops.iter().enumerate() {
        if ops.len() <= SHORT && matches!(op, Op::Repeat { .. }) {
            for (at, other) in ops.iter().enumerate().filter(|&(at, _)| at != repeat) {
                let runs = if let Op::Repeat { times, .. } = other { *times } else { 1 };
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
fn deletions(ops: &[Op], number: &mut usize, edits: &mut Vec<Edit>) {
    for (position, op) in ops.iter().enumerate() {
        let sizes = (0..=ops.len().ilog2()).map(|power| 1 << power);
        let sizes = sizes.filter(|&count| count <= 2 || position % count == 0);
        edits.extend(sizes.map(|count| Edit::Delete { at: *number, count }));
        *number += 1;
        deletions(op.body(), number, edits);
    }
}

/// Plainer statements that might do in place of `op`, with empty blocks.
fn simpler(op: &Op, objects: &[Operand]) -> Vec<Op> {
    let body = Vec::new;
    let mut simpler = match *op {
        Op::Repeat { times, stride, .. } => {
            let cuts = (0..times.max(1).ilog2()).map(|power| times - (times >> (power + 1)));
            // A fault may need a certain remainder, which halving would lose.
            let low_bits =
                (3..times.max(1).ilog2()).map(|power| (1 << power) + times % (1 << power));
            let counts = [2, 5].into_iter().filter(|&few| few < times).chain(low_bits).chain(cuts);
            let counts = counts.map(|times| Op::Repeat { times, stride, body: body() });
            [Op::Repeat { times, stride: 1, body: body() }].into_iter().chain(counts).collect()
        }
        Op::New { to, .. } => {
            vec![Op::Use(Verb::Release, to.into()), Op::New { to, kind: Kind::Plain, body: body() }]
        }
        Op::Assign { to, how, from } => {
            let mut plainer = vec![Op::Use(Verb::Release, Operand::Place(to))];
            plainer.extend((how != Gain::Retain).then_some(Op::Assign {
                to,
                how: Gain::Retain,
                from,
            }));
            plainer
        }
        Op::Use(verb, operand) => {
            let verbs: &[Verb] = match verb {
                Verb::RetainReturn => &[Verb::Autorelease, Verb::Return, Verb::RetainAutorelease],
                Verb::Return | Verb::RetainAutorelease => &[Verb::Autorelease],
                Verb::Autorelease => &[Verb::Release],
                _ => &[],
            };
            verbs.iter().map(|&verb| Op::Use(verb, operand)).collect()
        }
        Op::Weak { to, from, or_nil: true } => vec![Op::Weak { to, from, or_nil: false }],
        Op::Load { to, from } => {
            vec![Op::UseWeak(WeakVerb::Load, from), Op::Use(Verb::Release, Operand::Place(to))]
        }
        Op::UseWeak(WeakVerb::LoadAutorelease | WeakVerb::Peek, variable) => {
            vec![Op::UseWeak(WeakVerb::Load, variable)]
        }
        Op::Transfer { to, how: Transfer::Move, from } => {
            vec![Op::Transfer { to, how: Transfer::Copy, from }]
        }
        _ => Vec::new(),
    };
    if let Some(Operand::Place(_) | Operand::Result | Operand::Dying) = op.operand() {
        simpler.push(with_operand(op, Operand::Nil));
    }
    // Naming an object directly can make the statements that led to it needless.
    simpler.extend(objects.iter().filter_map(|&from| match *op {
        Op::Transfer { to, .. } => Some(Op::Weak { to, from, or_nil: false }),
        Op::UseWeak(WeakVerb::LoadAutorelease, _) => Some(Op::Use(Verb::RetainAutorelease, from)),
        Op::Load { to, .. } => Some(Op::Assign { to, how: Gain::Retain, from }),
        Op::Assign { how: Gain::Claim, .. } | Op::Use(Verb::UnsafeClaim, _) => None,
        _ => (op.operand() == Some(Operand::Result)).then(|| with_operand(op, from)),
    }));
    simpler
}

fn with_operand(op: &Op, operand: Operand) -> Op {
    let mut op = op.clone();
    if let Op::Assign { from, .. }
    | Op::Use(_, from)
    | Op::Weak { from, .. }
    | Op::Unretained { from, .. } = &mut op
    {
        *from = operand;
    }
    op
}

pub(super) fn apply(edit: &Edit, mut script: Script) -> Script {
    match (&mut script, edit) {
        (Script::Race(race), &Edit::DeleteMove { side, at }) => _ = race.sides[side].remove(at),
        (Script::Race(race), _) => race.kind = Kind::Plain,
        (Script::Program(program) | Script::Soak { program, .. }, _) => {
            edit_program(edit, &mut program.ops)
        }
    }
    script
}

fn edit_program(edit: &Edit, ops: &mut Vec<Op>) {
    let mut each_var = |sort, name, change: &dyn Fn(&mut Var)| {
        walk_mut(ops, &mut |op| {
            op.vars_mut(|other, var| {
                if (other, var.name) == (sort, name) {
                    change(var)
                }
            })
        });
    };
    match *edit {
        Edit::Merge { sort, from, into } => each_var(sort, from, &|var| var.name = into),
        Edit::Flatten { sort, name } => each_var(sort, name, &|var| var.index = Index::At(0)),
        Edit::Delete { at, count } => {
            change(ops, at, |block, index| _ = block.drain(index..block.len().min(index + count)))
        }
        Edit::Replace { at, ref with } => change(ops, at, |block, index| {
            let body = block[index].body_mut().map(std::mem::take);
            block[index] = with.clone();
            if let (Some(body), Some(block)) = (body, block[index].body_mut()) {
                *block = body;
            }
        }),
        Edit::Unwrap { at } => change(ops, at, unwrap),
        Edit::Absorb { at, repeat, more } => {
            change(ops, repeat, |block, index| {
                if let Op::Repeat { times, .. } = &mut block[index] {
                    *times = times.saturating_add(more);
                }
            });
            change(ops, at, |block, index| _ = block.remove(index));
        }
        Edit::Alias { at, from, into } => {
            each_var(Sort::Strong, from, &|var| var.name = into);
            edit_program(&Edit::Delete { at, count: 1 }, ops);
        }
        Edit::Fuse { at } => change(ops, at, |block, index| {
            if let Op::Repeat { times: outer, body, .. } = &mut block[index]
                && let Some(Op::Repeat { times, stride, body }) = body.pop()
            {
                block[index] = Op::Repeat { times: times.saturating_mul(*outer), stride, body };
            }
        }),
        Edit::Swap { at } => change(ops, at, |block, index| {
            let next = (index + 1).min(block.len() - 1);
            block.swap(index, next);
        }),
        Edit::Pair { ref first, at } => {
            edit_program(first, ops);
            edit_program(&Edit::Delete { at, count: 1 }, ops);
        }
        Edit::DeleteMove { .. } | Edit::PlainRace => {}
    }
}

/// Puts a block's statements in its place, or after it if it makes an object.
fn unwrap(block: &mut Vec<Op>, index: usize) {
    let mut body = block[index].body_mut().map(std::mem::take).unwrap_or_default();
    match block[index] {
        Op::New { .. } => body.insert(0, block[index].clone()),
        Op::Repeat { .. } => walk_mut(&mut body, &mut |op| {
            op.vars_mut(|_, var| {
                if var.index == Index::Loop {
                    var.index = Index::At(0)
                }
            });
        }),
        _ => {}
    }
    block.splice(index..=index, body);
}

/// Calls `change` with the block that holds statement number `at`, and its index there, if there is
/// such a statement.
fn change(ops: &mut Vec<Op>, mut at: usize, change: impl FnOnce(&mut Vec<Op>, usize)) {
    let (mut block, mut index) = (ops, 0);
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
