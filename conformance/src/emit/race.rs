//! A race as C functions that threads call at once, round after round.
//!
//! The C has no schedule, so its checks are those that hold in every order of the sides' statements,
//! which the model is run in to find them.

use super::checks::Checks;
use super::conditions::indent;
use super::program::{self, RACE_MARK};
use super::record::{Explicit, Recording};
use super::target::Target;
use crate::lang::{Effect, Gives, Operation, Plan, Program, Sort, Statement, Var, walk};
use crate::run::Reference;
use crate::trace::{Event, Object, Observer, Slot, Step};
use std::collections::{BTreeMap, BTreeSet};

/// How many of a round's objects the C keeps track of.
pub const OBJECTS: usize = 8;

/// With more orders than this, what weak variables hold is not checked.
const MOST_ORDERS: usize = 500;

/// The variables and functions of a race, and the statements that play this many batches of rounds.
/// `suffix` follows each name.
pub fn translate(
    program: &Program,
    target: Target,
    batches: u32,
    suffix: &str,
) -> (String, String) {
    let explicit = Explicit::balanced(program, false, false);
    let mut recording = Recording::new(&explicit.program, false);
    // Any load may give another result in another order.
    recording.indeterminate.insert(0);
    let mut checks = Checks::default();
    for execution in &recording.executions {
        let is_store = execution.call.is_some_and(|it| it.operation.row().gives == Gives::Stored);
        checks.results.extend(is_store.then_some(execution.statement));
        let is_last = execution.was_unregistered && execution.statement >= explicit.cleanup;
        checks.untouched.extend(is_last.then_some(execution.statement));
    }
    let outcomes = outcomes(program);
    checks.loads_give_objects =
        outcomes.as_ref().is_some_and(|all| all.iter().all(|it| !it.loaded_nil));
    let it = program::translate(&explicit, &recording, &checks, target, suffix);
    let (set_up, rest) = it.body.split_once(RACE_MARK).unwrap_or((&it.body, ""));

    let mortals = recording
        .origins
        .iter()
        .zip(0..)
        .skip(1)
        .take(OBJECTS)
        .filter(|(it, _)| it.kind.is_mortal());
    let gone =
        Vec::from_iter(mortals.map(|(_, number)| format!("lives[k][{}].is_gone", number - 1)));
    let mut settle = final_state(program, &outcomes.unwrap_or_default(), suffix) + rest;
    if !gone.is_empty() && recording.left_over.is_empty() && program::tracks_objects(&recording) {
        settle += &format!("assert({});\n", gone.join(" && "));
    }
    let function =
        |name, body| format!("\nstatic void {name}{suffix}(void) {{\n{}}}\n", indent(body));
    let mut code = it.definitions + &function("set_up", set_up);
    let mut calls = String::new();
    for (side, body) in it.sides.iter().enumerate() {
        code += &format!("\nstatic void side_{}{suffix}(void) {{\n{}}}\n", side + 1, indent(body));
        calls += &format!("sides[{side}] = side_{}{suffix};\n", side + 1);
    }
    (
        code + &function("settle", &settle),
        format!("{calls}race({batches}, set_up{suffix}, settle{suffix});\n"),
    )
}

/// What one order of a race leaves.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Outcome {
    /// For each registered weak variable: the object that it was last given, and whether a move may
    /// have made it null since.
    weak: BTreeMap<Slot, (u32, bool)>,
    loaded_nil: bool,
    is_over: bool,
}

impl Observer for Outcome {
    fn event(&mut self, event: Event) -> bool {
        let Event::Leave(call, result) = event else { return true };
        let source = self.weak.get(&call.from).copied().unwrap_or_default();
        match (call.operation.row().sorts, call.operation.row().gives) {
            _ if self.is_over => {}
            (_, Gives::Loaded) => self.loaded_nil |= result == Object::NIL,
            (_, Gives::Stored) => _ = self.weak.insert(call.to, (call.object.0, false)),
            ([Some(Sort::Weak), _], _) => {
                self.weak.insert(call.to, source);
                self.weak
                    .insert(call.from, (source.0, source.1 || call.operation == Operation::Move));
            }
            _ if call.operation.has(Effect::Unregisters) => _ = self.weak.remove(&call.from),
            _ => {}
        }
        true
    }

    fn step(&mut self, step: Option<Step>) {
        self.is_over |= step.is_none();
    }
}

/// What each order leaves, unless there are too many, or objects would be numbered differently.
fn outcomes(program: &Program) -> Option<BTreeSet<Outcome>> {
    let at = program.statements.iter().position(|it| matches!(it, Statement::Race(_)))?;
    let (set_up, race) = (&program.statements[..at], &program.statements[at]);
    let mut is_plain = true;
    walk(race.body(), &mut |it| {
        is_plain &= matches!(it, Statement::Do { .. } | Statement::Side(_))
    });
    // Nothing comes between a return and its claim.
    let sides = race
        .body()
        .iter()
        .map(|side| Vec::from_iter(side.body().chunk_by(Statement::is_claimed_by)));
    let sides = Vec::from_iter(sides);
    // A race that never runs keeps the variables in the slots that they have in `program`.
    let start = [set_up, &[Statement::repeat(0, vec![race.clone()])]].concat();
    let (mut open, mut outcomes, mut orders) =
        (vec![(start, vec![0; sides.len()])], BTreeSet::new(), 0);
    while let Some((statements, done)) = open.pop() {
        let before = open.len();
        for (side, calls) in sides.iter().enumerate() {
            if let Some(next) = calls.get(done[side]) {
                let (mut statements, mut done) = (statements.clone(), done.clone());
                statements
                    .push(Statement::On { thread: Var::plain(side as u16), body: next.to_vec() });
                done[side] += 1;
                open.push((statements, done));
            }
        }
        if open.len() == before {
            orders += 1;
            let plan_of = Program::from(statements);
            outcomes.insert(
                Reference::default()
                    .execute(&Plan::new(&plan_of), false, Outcome::default())
                    .observer,
            );
        }
        if orders > MOST_ORDERS || !is_plain {
            return None;
        }
    }
    Some(outcomes)
}

/// Asserts that the weak variables hold what one of the orders leaves, if there is a choice.
fn final_state(program: &Program, outcomes: &BTreeSet<Outcome>, suffix: &str) -> String {
    let plan = Plan::new(program);
    let is_simple = plan.arrays.iter().all(|it| it.sort != Sort::Weak || it.length == 1);
    let holds = |(&slot, &(object, may_be_nil)): (&Slot, &(u32, bool))| {
        let variable = format!("&{}{suffix}[k]", plan.slot_name(Sort::Weak, slot));
        let nil = format!("holds({variable}, OBJECTS)");
        match object.checked_sub(1) {
            None => nil,
            Some(number) if may_be_nil => format!("(holds({variable}, {number}) || {nil})"),
            Some(number) => format!("holds({variable}, {number})"),
        }
    };
    let states = BTreeSet::from_iter(
        outcomes.iter().map(|it| Vec::from_iter(it.weak.iter().map(holds)).join(" && ")),
    );
    let is_tracked =
        outcomes.iter().flat_map(|it| it.weak.values()).all(|it| it.0 as usize <= OBJECTS);
    let can_check =
        is_simple && is_tracked && program::tracks_objects(&Recording::new(program, false));
    match Vec::from_iter(states).as_slice() {
        states if !can_check || states.is_empty() || states[0].is_empty() => String::new(),
        [state] => format!("assert({state});\n"),
        states => format!("assert(({}));\n", states.join(") ||\n       (")),
    }
}
