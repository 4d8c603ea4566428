//! Turns a script into text that parses back to it.

use super::{Effect, Expectation, Form, Index, Kind, Operand, Plan, Program, Race, Script, Sort};
use super::{Statement, Var, walk};
use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

/// A block goes on one line if it fits in this many columns.
const WIDTH: usize = 72;

impl Display for Script {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Program(program) => write!(f, "{program}"),
            Self::Soak { repeats, program } => write!(f, "soak {repeats}\n{program}"),
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plan = Plan::new(self);
        let mut assigned = HashSet::new();
        walk(&self.statements, &mut |statement| {
            assigned.extend(statement.target().map(|(sort, var)| (sort, var.name)))
        });
        let unassigned =
            plan.arrays.iter().filter(|array| !assigned.contains(&(array.sort, array.name)));
        let unassigned: Vec<_> =
            unassigned.map(|array| plan.name(array.sort, array.name)).collect();
        if !unassigned.is_empty() {
            writeln!(f, "declare {}", unassigned.join(", "))?;
        }
        lines(f, &plan, &self.statements, 0)
    }
}

fn lines(
    f: &mut Formatter<'_>,
    plan: &Plan,
    statements: &[Statement],
    indent: usize,
) -> fmt::Result {
    for statement in statements {
        match one_line(plan, statement, WIDTH.saturating_sub(indent)) {
            Some(line) => writeln!(f, "{:indent$}{line}", "")?,
            None => {
                writeln!(f, "{:indent$}{} {{", "", statement_text(plan, statement))?;
                lines(f, plan, statement.body(), indent + 2)?;
                if let Statement::Race(race) = statement {
                    settings(f, race)?;
                }
                writeln!(f, "{:indent$}}}", "")?;
            }
        }
    }
    Ok(())
}

/// The lines that say how a race is run.
fn settings(f: &mut Formatter<'_>, race: &Race) -> fmt::Result {
    let turns = race.schedule.iter().map(|turn| match turn.until {
        Some(accesses) => format!("{} until {accesses}", turn.side + 1),
        None => (turn.side + 1).to_string(),
    });
    if let Some(turns) = turns.reduce(|all, turn| format!("{all}, {turn}")) {
        writeln!(f, "  schedule {turns}")?;
    }
    if race.preemptions != 1 {
        writeln!(f, "  preemptions {}", race.preemptions)?;
    }
    if race.parallel > 0 {
        writeln!(f, "  parallel {}", race.parallel)?;
    }
    Ok(())
}

/// A statement with its block, unless the block makes it wider than `width`.
fn one_line(plan: &Plan, statement: &Statement, width: usize) -> Option<String> {
    let head = statement_text(plan, statement);
    match statement {
        Statement::Race(_) => return None,
        Statement::Do { .. } | Statement::Expect(_) => return Some(head),
        Statement::New { body, .. } if body.is_empty() => return Some(head),
        _ => {}
    }
    let mut room = width.checked_sub(head.len() + 3)?;
    let mut body = Vec::new();
    for statement in statement.body() {
        let text = one_line(plan, statement, room)?;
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
pub fn statement_text(plan: &Plan, statement: &Statement) -> String {
    let var = |sort, var: Var| match (plan.name(sort, var.name), var.index) {
        (name, Index::At(0)) => name,
        (name, Index::At(index)) => format!("{name}[{index}]"),
        (name, Index::Loop) => format!("{name}[i]"),
    };
    let strong = |name| var(Sort::Strong, name);
    let operand = |sort, operand| match operand {
        Operand::Nil => "nil".into(),
        Operand::Var(name) => var(sort, name),
        Operand::Local => "local".into(),
        Operand::Dying => "self".into(),
        Operand::Parent => "self[1]".into(),
        Operand::Result => "result".into(),
    };
    match *statement {
        Statement::Do { operation, to, from, key } => {
            let key = match key {
                Index::At(0) => String::new(),
                Index::At(key) => format!(".{key}"),
                Index::Loop => ".i".into(),
            };
            let row = operation.row();
            let verb = row.word.expect("a statement's operation has a word");
            // Alone, the verb would be read as a variable of the same name.
            let is_implied = operation.has(Effect::Claims)
                && from == Operand::Result
                && !plan.program.names.iter().any(|name| name.eq_ignore_ascii_case(verb));
            let source = match row.sorts[1] {
                Some(sort) if !is_implied => operand(sort, from),
                _ => String::new(),
            };
            let call = format!("{verb} {source}").trim().to_owned();
            match row.form {
                Form::Sets => format!("{verb} {}{key} {source}", operand(Sort::Strong, to)),
                Form::Gets => call + &key,
                Form::Defines(sort) => format!("{verb} {}", operand(sort, to)),
                Form::Assigns(sort, _) | Form::MayAssign(sort, _) if to != Operand::Nil => {
                    format!("{} = {call}", operand(sort, to))
                }
                _ => call,
            }
        }
        Statement::New { to, kind, .. } => format!("{} = new{}", strong(to), kind_suffix(kind)),
        Statement::Repeat { times, stride: 1, .. } => format!("repeat {times}"),
        Statement::Repeat { times, stride, .. } => format!("repeat {times} step {stride}"),
        Statement::On { thread, .. } => format!("on {}", var(Sort::Thread, thread)),
        Statement::Synchronized { object, .. } => format!("synchronize {}", strong(object)),
        Statement::RunLoop(_) => "run-loop".into(),
        Statement::Race(_) => "race".into(),
        Statement::Side(_) => "side".into(),
        Statement::Expect(ref expectation) => match **expectation {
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
