//! Turns a script into text that parses back to it.

use super::Script;
use crate::port::Kind;
use crate::program::{
    Expectation, Gain, Index, Op, Operand, Place, Plan, Program, Sort, Var, Verb, walk,
};
use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

/// A block goes on one line if it fits in this many columns.
const WIDTH: usize = 72;

impl Display for Script {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Program(program) => write!(f, "{program}"),
            Self::Soak { repeats, program } => write!(f, "soak {repeats}\n{program}"),
            Self::Race(race) => {
                writeln!(f, "race {}{}", race.rounds, kind_suffix(race.kind))?;
                race.sides.iter().try_for_each(|side| {
                    writeln!(f, "{}", braced(side.iter().map(ToString::to_string)))
                })
            }
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plan = Plan::new(self);
        let mut assigned = HashSet::new();
        walk(&self.ops, &mut |op| assigned.extend(op.target().map(|(sort, var)| (sort, var.name))));
        let unassigned =
            plan.arrays.iter().filter(|array| !assigned.contains(&(array.sort, array.name)));
        let unassigned: Vec<_> =
            unassigned.map(|array| plan.name(array.sort, array.name)).collect();
        if !unassigned.is_empty() {
            writeln!(f, "declare {}", unassigned.join(", "))?;
        }
        lines(f, &plan, &self.ops, 0)
    }
}

fn lines(f: &mut Formatter<'_>, plan: &Plan, ops: &[Op], indent: usize) -> fmt::Result {
    for op in ops {
        match one_line(plan, op, WIDTH.saturating_sub(indent)) {
            Some(line) => writeln!(f, "{:indent$}{line}", "")?,
            None => {
                writeln!(f, "{:indent$}{} {{", "", statement(plan, op))?;
                lines(f, plan, op.body(), indent + 2)?;
                writeln!(f, "{:indent$}}}", "")?;
            }
        }
    }
    Ok(())
}

/// A statement with its block, unless the block makes it wider than `width`.
fn one_line(plan: &Plan, op: &Op, width: usize) -> Option<String> {
    let head = statement(plan, op);
    if op.body().is_empty() && !matches!(op, Op::Repeat { .. } | Op::On { .. } | Op::RunLoop(_)) {
        return Some(head);
    }
    let mut room = width.checked_sub(head.len() + 3)?;
    let mut body = Vec::new();
    for op in op.body() {
        let text = one_line(plan, op, room)?;
        room = room.checked_sub(text.len() + 2)?;
        body.push(text);
    }
    Some(format!("{head} {}", braced(body.into_iter())))
}

fn braced(statements: impl Iterator<Item = String>) -> String {
    match statements.collect::<Vec<_>>().join("; ") {
        none if none.is_empty() => "{ }".into(),
        some => format!("{{ {some} }}"),
    }
}

fn kind_suffix(kind: Kind) -> String {
    match kind {
        Kind::Plain => String::new(),
        kind => format!(" {kind}"),
    }
}

/// The text of one statement of `plan`'s program, without its block.
pub fn statement(plan: &Plan, op: &Op) -> String {
    let var = |sort, var: Var| match (plan.name(sort, var.name), var.index) {
        (name, Index::At(0)) => name,
        (name, Index::At(index)) => format!("{name}[{index}]"),
        (name, Index::Loop) => format!("{name}[i]"),
    };
    let strong = |name| var(Sort::Strong, name);
    let weak = |name| var(Sort::Weak, name);
    let place = |place| match place {
        Place::Var(name) => strong(name),
        Place::Local => "local".into(),
    };
    let operand = |operand| match operand {
        Operand::Nil => "nil".into(),
        Operand::Place(owner) => place(owner),
        Operand::Dying => "self".into(),
        Operand::Result => "result".into(),
    };
    match *op {
        Op::Push(pool) => format!("push {}", var(Sort::Pool, pool)),
        Op::Pop(pool) => format!("pop {}", var(Sort::Pool, pool)),
        Op::New { to, kind, .. } => format!("{} = new{}", strong(to), kind_suffix(kind)),
        Op::Assign { to, how, from } => match (how, from) {
            (Gain::Store, _) => format!("{} = {}", place(to), operand(from)),
            (Gain::Retain, _) => format!("{} = retain {}", place(to), operand(from)),
            (Gain::Claim, Operand::Result) => format!("{} = claim", place(to)),
            (Gain::Claim, _) => format!("{} = claim {}", place(to), operand(from)),
        },
        Op::Use(verb @ Verb::UnsafeClaim, Operand::Result) => verb.to_string(),
        Op::Use(verb, object) => format!("{verb} {}", operand(object)),
        Op::Weak { to, from, or_nil } => {
            let verb = if or_nil { "weak-or-nil" } else { "weak" };
            format!("{} = {verb} {}", weak(to), operand(from))
        }
        Op::Load { to, from } => format!("{} = load {}", place(to), weak(from)),
        Op::UseWeak(verb, variable) => format!("{verb} {}", weak(variable)),
        Op::Transfer { to, how, from } => format!("{} = {how} {}", weak(to), weak(from)),
        Op::Unretained { to, from } => {
            format!("{} = unretained {}", var(Sort::Unretained, to), operand(from))
        }
        Op::Repeat { times, stride: 1, .. } => format!("repeat {times}"),
        Op::Repeat { times, stride, .. } => format!("repeat {times} step {stride}"),
        Op::On { thread, .. } => format!("on {}", var(Sort::Thread, thread)),
        Op::Exit(thread) => format!("exit {}", var(Sort::Thread, thread)),
        Op::RunLoop(_) => "run-loop".into(),
        Op::Wait => "wait".into(),
        Op::Expect(ref expectation) => match **expectation {
            Expectation::Deallocs(ref none) if none.is_empty() => "expect dealloc none".into(),
            Expectation::Deallocs(ref objects) => {
                let objects: Vec<_> = objects.iter().copied().map(strong).collect();
                format!("expect dealloc {}", objects.join(", "))
            }
            Expectation::Alive(object) => format!("expect alive {}", strong(object)),
            Expectation::Gone(object) => format!("expect gone {}", strong(object)),
            Expectation::Live(count) => format!("expect live {count}"),
            Expectation::Count(object, count) => format!("expect count {} {count}", strong(object)),
            Expectation::Holds(sort, variable, object) => {
                format!("expect {} {}", var(sort, variable), object.map_or("nil".into(), strong))
            }
        },
    }
}
