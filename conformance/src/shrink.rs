//! The one shrinker behind the command, proptest, quickcheck and libFuzzer.
//!
//! Every edit makes a script strictly simpler: fewer statements; or else fewer names, indices or
//! repetitions, or a plainer call. So shrinking ends. Edits are tried in turn, and after one is
//! kept the next try goes on from the same place, until a whole lap keeps none.

use crate::execute::spell_out_cleanup;
use crate::failure::Failure;
use crate::feature::Features;
use crate::port::Kind;
use crate::program::{
    Context, Gain, Index, Op, Operand, Plan, Program, Race, Sort, Transfer, Var, Verb, WeakVerb,
    walk, walk_mut,
};
use crate::script::Script;

/// Edits that take time in proportion to the square of a program's length wait until it is this short.
const SHORT: usize = 32;

/// Shrinks a script that has this failure, on a port with these features.
/// `test` runs a candidate, and gives how it fails.
///
/// If the failure shows only in the clean-up, the lines that cause it are added to the script.
pub fn shrink(
    script: Script,
    failure: Failure,
    features: Features,
    mut test: impl FnMut(&Script) -> Option<Failure>,
) -> (Script, Failure) {
    let (script, failure) = minimise(Shrinker::new(script, features), failure, &mut test);
    if let Script::Program(program) = &script
        && failure.position.in_cleanup
    {
        let mut explicit =
            |script: &Script| test(script).filter(|failure| !failure.position.in_cleanup);
        let spelled = Script::Program(spell_out_cleanup(program));
        if is_sensible(&spelled)
            && let Some(again) = explicit(&spelled).filter(|again| again.resembles(&failure))
        {
            return minimise(Shrinker::new(spelled, features), again, &mut explicit);
        }
    }
    (script, failure)
}

fn minimise(
    mut shrinker: Shrinker,
    mut failure: Failure,
    test: &mut dyn FnMut(&Script) -> Option<Failure>,
) -> (Script, Failure) {
    let mut still_fails = |candidate: &Script| {
        let again = test(candidate).filter(|again| again.resembles(&failure));
        again.map(|again| failure = again).is_some()
    };
    while let Some(candidate) = shrinker.propose() {
        if still_fails(&candidate) {
            shrinker.keep(candidate);
        }
    }
    // Sharing names helps to lose statements, but a reader wants a name for each thing.
    let mut script = shrinker.best;
    for at in 1..SHORT {
        if let Some(candidate) = with_fresh_name(&script, at).filter(&mut still_fails) {
            script = candidate;
        }
    }
    (script, failure)
}

/// If statement number `at` gives a name to a second object or pool, `script` with a new name from
/// there on.
fn with_fresh_name(script: &Script, at: usize) -> Option<Script> {
    let mut script = script.clone();
    let (Script::Program(program) | Script::Soak { program, .. }) = &mut script else {
        return None;
    };
    let mut ops = Vec::new();
    walk(&program.ops, &mut |op| ops.push(op));
    let (sort, Var { name, .. }) = ops
        .get(at)
        .filter(|op| matches!(op, Op::New { .. } | Op::Push(_)))?
        .target()?;
    ops[..at]
        .iter()
        .filter_map(|op| op.target())
        .find(|&(other, var)| (other, var.name) == (sort, name))?;
    let names = Plan::new(program)
        .arrays
        .into_iter()
        .map(|array| array.name);
    let fresh = names
        .max()?
        .checked_add(1)
        .filter(|_| program.names.is_empty())?;
    let mut numbers = 0..;
    walk_mut(&mut program.ops, &mut |op| {
        if numbers.next() >= Some(at) {
            op.vars_mut(|other, var| {
                if (other, var.name) == (sort, name) {
                    var.name = fresh
                }
            });
        }
    });
    Some(script)
}

/// Proposes ever simpler scripts.
#[derive(Clone, Debug)]
pub struct Shrinker {
    best: Script,
    features: Features,
    edits: Vec<Edit>,
    next: usize,
    /// How many edits have been tried since one was kept.
    tried: usize,
}

impl Shrinker {
    /// Starts from a script that fails. No proposal needs more than `features`.
    pub fn new(script: Script, features: Features) -> Self {
        Self {
            edits: edits(&script),
            features,
            best: script,
            next: 0,
            tried: 0,
        }
    }

    /// The simplest script that is known to fail.
    pub fn best(&self) -> &Script {
        &self.best
    }

    /// The next script to try, or `None` when no edit is left.
    pub fn propose(&mut self) -> Option<Script> {
        while self.tried < self.edits.len() {
            self.next %= self.edits.len();
            let candidate = apply(&self.edits[self.next], self.best.clone());
            self.next += 1;
            self.tried += 1;
            if candidate != self.best
                && is_sensible(&candidate)
                && self.features.is_superset(candidate.features())
            {
                return Some(candidate);
            }
        }
        None
    }

    /// Says that the last proposal fails too.
    pub fn keep(&mut self, candidate: Script) {
        let rank = self.edits[self.next - 1].rank();
        self.edits = edits(&candidate);
        self.next = self
            .edits
            .iter()
            .position(|edit| edit.rank() >= rank)
            .unwrap_or(0);
        self.best = candidate;
        self.tried = 0;
    }
}

fn is_sensible(script: &Script) -> bool {
    script.program().is_none_or(|program| {
        Context::default().allows(&program.ops) && Plan::new(program).excess().is_none()
    })
}

/// Statements are numbered in the order that [`walk`] visits them.
#[derive(Clone, Debug)]
enum Edit {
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
    /// Deletes a move of a race.
    DeleteMove { side: usize, at: usize },
    /// Makes a race's objects plain.
    PlainRace,
}

impl Edit {
    /// The order of trying: large deletions first.
    fn rank(&self) -> (u8, usize, usize) {
        match *self {
            Self::Delete { at, count } => (0, usize::MAX - count, at),
            Self::Replace { at, .. } => (1, at, 0),
            Self::Unwrap { at } => (2, at, 0),
            Self::Flatten { .. } | Self::Merge { .. } => (3, 0, 0),
            Self::Absorb { .. } | Self::DeleteMove { .. } | Self::PlainRace => (4, 0, 0),
        }
    }
}

fn edits(script: &Script) -> Vec<Edit> {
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
    let arrays = Plan::new(program).arrays;
    let objects = arrays
        .iter()
        .filter(|array| array.sort == Sort::Strong && ops.len() <= SHORT);
    let objects: Vec<_> = objects.map(|array| Var::plain(array.name).into()).collect();
    for (at, op) in ops.iter().enumerate() {
        edits.extend(
            simpler(op, &objects)
                .into_iter()
                .map(|with| Edit::Replace { at, with }),
        );
        if !op.body().is_empty() {
            edits.push(Edit::Unwrap { at });
        }
    }
    for (position, array) in arrays.iter().enumerate() {
        let (sort, name) = (array.sort, array.name);
        edits.push(Edit::Flatten { sort, name });
        let earlier = arrays[..position]
            .iter()
            .filter(|other| other.sort == sort && ops.len() <= SHORT);
        edits.extend(earlier.map(|other| Edit::Merge {
            sort,
            from: name,
            into: other.name,
        }));
    }
    for (repeat, op) in ops.iter().enumerate() {
        if ops.len() <= SHORT && matches!(op, Op::Repeat { .. }) {
            for (at, other) in ops.iter().enumerate().filter(|&(at, _)| at != repeat) {
                let runs = if let Op::Repeat { times, .. } = other {
                    *times
                } else {
                    1
                };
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
            let counts = [2, 5].into_iter().filter(|&few| few < times).chain(cuts);
            let counts = counts.map(|times| Op::Repeat {
                times,
                stride,
                body: body(),
            });
            [Op::Repeat {
                times,
                stride: 1,
                body: body(),
            }]
            .into_iter()
            .chain(counts)
            .collect()
        }
        Op::New { to, .. } => vec![Op::New {
            to,
            kind: Kind::Plain,
            body: body(),
        }],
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
        Op::Weak {
            to,
            from,
            or_nil: true,
        } => vec![Op::Weak {
            to,
            from,
            or_nil: false,
        }],
        Op::Load { to, from } => vec![
            Op::UseWeak(WeakVerb::Load, from),
            Op::Use(Verb::Release, Operand::Place(to)),
        ],
        Op::UseWeak(WeakVerb::LoadAutorelease | WeakVerb::Peek, variable) => {
            vec![Op::UseWeak(WeakVerb::Load, variable)]
        }
        Op::Transfer {
            to,
            how: Transfer::Move,
            from,
        } => vec![Op::Transfer {
            to,
            how: Transfer::Copy,
            from,
        }],
        _ => Vec::new(),
    };
    if let Some(Operand::Place(_) | Operand::Result | Operand::Dying) = op.operand() {
        simpler.push(with_operand(op, Operand::Nil));
    }
    // Naming an object directly can make the statements that led to it needless.
    simpler.extend(objects.iter().filter_map(|&from| match *op {
        Op::Transfer { to, .. } => Some(Op::Weak {
            to,
            from,
            or_nil: false,
        }),
        Op::UseWeak(WeakVerb::LoadAutorelease, _) => Some(Op::Use(Verb::RetainAutorelease, from)),
        Op::Load { to, .. } => Some(Op::Assign {
            to,
            how: Gain::Retain,
            from,
        }),
        Op::Assign {
            how: Gain::Claim, ..
        }
        | Op::Use(Verb::UnsafeClaim, _) => None,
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

fn apply(edit: &Edit, mut script: Script) -> Script {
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
        Edit::Delete { at, count } => change(ops, at, |block, index| {
            _ = block.drain(index..block.len().min(index + count))
        }),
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
        Edit::DeleteMove { .. } | Edit::PlainRace => {}
    }
}

/// Puts a block's statements in its place, or after it if it makes an object.
fn unwrap(block: &mut Vec<Op>, index: usize) {
    let mut body = block[index]
        .body_mut()
        .map(std::mem::take)
        .unwrap_or_default();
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

/// Calls `change` with the block that holds statement number `at`, and its index there.
fn change(ops: &mut Vec<Op>, mut at: usize, change: impl FnOnce(&mut Vec<Op>, usize)) {
    let (mut block, mut index) = (ops, 0);
    while at > 0 {
        let mut inside = 0;
        walk(block[index].body(), &mut |_| inside += 1);
        at -= 1;
        if at < inside {
            (block, index) = (
                block[index].body_mut().expect("it has statements inside"),
                0,
            );
        } else {
            (at, index) = (at - inside, index + 1);
        }
    }
    change(block, index);
}
