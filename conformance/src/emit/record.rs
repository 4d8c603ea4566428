//! What each statement of a program does, each time that it runs on the model.

use crate::lang::{
    Effect, Form, Gives, Kind, Operand, Operation, Plan, Program, Sort, Statement, Var,
};
use crate::lang::{walk, walk_mut, with_cleanup};
use crate::oracle::{Certainty, Fate};
use crate::run::Reference;
use crate::trace::{Call, Event, Object, Observer, Progress, Step};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// A statement's number, in the order of a [`walk`].
pub type Number = usize;

/// One run of one statement.
#[derive(Clone, Copy, Debug, Default)]
pub struct Execution {
    pub statement: Number,
    pub i: u32,
    /// The [step](crate::trace::Position::step) that it is, or is within.
    pub step: u64,
    /// Its own call, unless it was skipped or left that to the claim that follows.
    pub call: Option<Call>,
    /// The call that began the dealloc which it is in.
    pub within: Option<Operation>,
    /// Whether its operand was nil, or its weak variable was last given nil.
    pub had_nil: bool,
    /// Whether its call gave nil.
    pub gave_nil: bool,
    /// Whether every legal port gives the same.
    pub is_certain: bool,
    /// The object that its weak variable was last given.
    pub target: Object,
    /// The retain count that it read.
    pub count: u32,
    /// Whether it then released a reference: its variable's old one, or the one that it loaded.
    pub released: bool,
    /// Whether its weak variable, or a copy's destination, was unregistered.
    pub was_unregistered: bool,
    /// Whether it went to another thread.
    pub switched: bool,
}

impl Execution {
    pub fn was_skipped(&self) -> bool {
        self.call.is_none() && !self.switched
    }
}

/// The moment before or after an execution.
#[derive(Clone, Copy, Debug)]
pub struct Boundary {
    pub execution: usize,
    pub is_end: bool,
    /// How many steps have begun.
    pub step: u64,
    /// How many [`Recording::changes`] and [`Recording::callbacks`] have come before.
    pub changes: usize,
    pub callbacks: usize,
}

/// Where an object came from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub statement: Number,
    pub i: u32,
    pub kind: Kind,
}

/// A run of a program, up to the executor's own clean-up.
#[derive(Debug, Default)]
pub struct Recording {
    /// In the order in which they began.
    pub executions: Vec<Execution>,
    pub boundaries: Vec<Boundary>,
    /// Each change of an object's fate, with the old one and the new.
    pub changes: Vec<(Object, Fate, Fate)>,
    /// Each [`Event::Dealloc`] and [`Event::Released`].
    pub callbacks: Vec<Event>,
    /// By [`Object`].
    pub origins: Vec<Origin>,
    /// The statements whose object a later one borrowed as `result`.
    pub lenders: BTreeSet<Number>,
    /// The statements that may make other calls on another legal port: loads, and the `new` and
    /// the setters of an object that is deallocated when the port chooses.
    pub indeterminate: BTreeSet<Number>,
    /// What the executor's clean-up still had to give up.
    pub left_over: Vec<Operation>,
}

impl Recording {
    /// The statements that make the owners in the calls that `sets` accepts.
    pub fn owners(&self, sets: impl Fn(Call) -> bool) -> BTreeSet<Number> {
        let calls = self.executions.iter().filter_map(|it| it.call);
        let calls = calls.filter(|&call| call.operation.row().form == Form::Sets && sets(call));
        calls.map(|call| self.origins[call.owner().index()].statement).collect()
    }

    /// `strict` also runs the calls that only reference behaviour makes valid.
    pub fn new(program: &Program, strict: bool) -> Self {
        let (plan, progress) = (Plan::new(program), Progress::default());
        let mut numbers = FxHashMap::default();
        walk(&program.statements, &mut |it| {
            _ = numbers.insert(std::ptr::from_ref(it), numbers.len())
        });
        let recorder = Recorder {
            plan: &plan,
            certainty: Certainty::new(&plan, &progress),
            numbers,
            recording: Self { origins: vec![Origin::default()], ..Self::default() },
            open: Vec::new(),
            calls: Vec::new(),
            deallocs: Vec::new(),
            has_body: vec![false],
            weak: vec![None; plan.slots(Sort::Weak)],
            lenders: vec![0; plan.slots(Sort::Thread) + 1],
            thread: 0,
            step: 0,
            in_cleanup: false,
        };
        let Recorder { mut recording, certainty, .. } =
            Reference::default().execute(&plan, strict, recorder).observer;
        let makers = certainty.unordered_bodies().map(|it| recording.origins[it.index()].statement);
        recording.indeterminate.extend(makers);
        let unordered = FxHashSet::from_iter(certainty.unordered_bodies());
        let gives_unordered = |call: Call| {
            call.operation.row().form == Form::Sets && unordered.contains(&call.owner())
        };
        let attaches =
            recording.executions.iter().filter(|it| it.call.is_some_and(gives_unordered));
        recording.indeterminate.extend(attaches.map(|it| it.statement));
        recording
    }
}

/// A statement that is running.
struct Open {
    execution: usize,
    /// How many calls were running when it began. Its own calls are made at that depth.
    depth: usize,
    has_body: bool,
    borrows_result: bool,
}

struct Recorder<'a> {
    plan: &'a Plan<'a>,
    certainty: Certainty<'a>,
    numbers: FxHashMap<*const Statement, Number>,
    recording: Recording,
    open: Vec<Open>,
    calls: Vec<Operation>,
    /// Each running dealloc, with how many executions had begun before it.
    deallocs: Vec<(Object, usize)>,
    /// By [`Object`].
    has_body: Vec<bool>,
    /// What each weak variable that is registered was last given.
    weak: Vec<Option<Object>>,
    /// For each thread, the statement that last put an object in a pool.
    lenders: Vec<Number>,
    thread: usize,
    step: u64,
    in_cleanup: bool,
}

impl Recorder<'_> {
    fn boundary(&mut self, execution: usize, is_end: bool) {
        let Recording { boundaries, changes, callbacks, .. } = &mut self.recording;
        changes.extend(self.certainty.changes());
        let (step, changes, callbacks) = (self.step, changes.len(), callbacks.len());
        boundaries.push(Boundary { execution, is_end, step, changes, callbacks });
    }

    /// The statement that is making the innermost call, if one is.
    fn caller(&mut self) -> Option<(&Open, &mut Execution)> {
        let open = self.open.last().filter(|open| open.depth == self.calls.len())?;
        Some((open, &mut self.recording.executions[open.execution]))
    }

    fn enter(&mut self, call: Call) {
        let is_certain = call.operation.row().gives != Gives::Loaded
            || self.certainty.load_is_certain(call.from);
        let target = call.variables().last().and_then(|slot| self.weak[slot as usize]);
        let lender = self.lenders[self.thread];
        let Some((open, execution)) = self.caller() else { return };
        if execution.call.is_some() {
            execution.released |= call.operation == Operation::Release;
            return;
        }
        let (has_body, borrows_result) = (open.has_body, open.borrows_result);
        execution.call = Some(call);
        execution.is_certain = is_certain;
        execution.had_nil = match call.takes_an_object() {
            true => call.object == Object::NIL,
            false => target == Some(Object::NIL),
        };
        execution.target = target.unwrap_or(Object::NIL);
        let Execution { statement, i, had_nil, .. } = *execution;
        if borrows_result && !had_nil && call.returned_by.is_none() {
            self.recording.lenders.insert(lender);
        }
        if call.operation.has(Effect::Pools) {
            self.lenders[self.thread] = statement;
        }
        if !is_certain {
            self.recording.indeterminate.insert(statement);
        }
        if call.operation == Operation::New {
            self.recording.origins.push(Origin { statement, i, kind: call.kind });
            self.has_body.push(has_body);
        } else if call.operation.has(Effect::Unregisters) {
            self.weak[call.from as usize] = None;
        } else if call.operation.row().sorts[0] == Some(Sort::Weak) {
            self.weak[call.to as usize] = if call.operation.row().sorts[1] == Some(Sort::Weak) {
                target
            } else {
                Some(call.object)
            };
        }
    }

    fn leave(&mut self, call: Call, result: Object) {
        if call.operation == Operation::New && self.has_body[result.index()] {
            self.certainty.give_body(result);
        }
        if let Some((_, execution)) = self.caller().filter(|(_, it)| it.call == Some(call)) {
            execution.gave_nil = result == Object::NIL;
        }
    }
}

impl Observer for Recorder<'_> {
    const STEPS_INTO_DEALLOCS: bool = true;

    fn event(&mut self, event: Event) -> bool {
        if self.in_cleanup {
            if let Event::Enter(call) = event {
                self.recording.left_over.push(call.operation);
            }
            return true;
        }
        if let Event::Enter(call) = event {
            self.enter(call);
        }
        self.certainty.event(event);
        match event {
            Event::Enter(call) => self.calls.push(call.operation),
            Event::Leave(call, result) => {
                self.calls.pop();
                self.leave(call, result);
            }
            Event::Dealloc(object) => {
                self.deallocs.push((object, self.recording.executions.len()));
                self.recording.callbacks.push(event);
                // An owner's teardown acts as a body does, but has no statement to look before.
                if self.certainty.has_body(object) {
                    self.recording.changes.extend(self.certainty.changes());
                }
            }
            Event::DeallocEnd => {
                // The executor runs no body that is too deep inside others, and C would.
                if let Some((object, before)) = self.deallocs.pop()
                    && self.has_body[object.index()]
                    && before == self.recording.executions.len()
                {
                    self.recording
                        .indeterminate
                        .insert(self.recording.origins[object.index()].statement);
                }
            }
            Event::Released(_) => self.recording.callbacks.push(event),
            Event::Count(_, count) => {
                let open = self.open.last().expect("a statement reads each count");
                self.recording.executions[open.execution].count = count;
            }
            Event::Switch(thread) => {
                self.thread = thread.into();
                self.caller().into_iter().for_each(|(_, execution)| execution.switched = true);
            }
            Event::NotStored(_) | Event::Touched(_) | Event::Damaged(_) | Event::Unspecified(_) => {
            }
        }
        true
    }

    fn step(&mut self, step: Option<Step>) {
        self.in_cleanup |= step.is_none();
        let Some(Step { statement, i }) = step.filter(|_| !self.in_cleanup) else { return };
        self.step += u64::from(self.deallocs.is_empty());
        let mut was_unregistered = false;
        statement.vars(|sort, var| {
            if sort == Sort::Weak {
                was_unregistered = self.weak[self.plan.slot(sort, *var, i) as usize].is_none();
            }
        });
        let execution = self.recording.executions.len();
        self.recording.executions.push(Execution {
            statement: self.numbers[&std::ptr::from_ref(statement)],
            i,
            step: self.step,
            within: self.calls.last().copied(),
            was_unregistered,
            ..Execution::default()
        });
        self.open.push(Open {
            execution,
            depth: self.calls.len(),
            has_body: !statement.body().is_empty(),
            borrows_result: matches!(statement, Statement::Do { from: Operand::Result, .. }),
        });
        self.boundary(execution, false);
    }

    fn step_done(&mut self) {
        if let Some(open) = self.open.pop_if(|_| !self.in_cleanup) {
            self.boundary(open.execution, true);
        }
    }

    fn returning(&mut self, object: Object) {
        let lender = self.lenders[self.thread];
        if let Some((open, execution)) = self.caller() {
            execution.had_nil = object == Object::NIL;
            if open.borrows_result && !execution.had_nil {
                self.recording.lenders.insert(lender);
            }
        }
    }
}

/// A program with no `expect` lines and no names of its author's, and with a clean-up of its own.
#[derive(Clone, Debug)]
pub struct Explicit {
    pub program: Program,
    /// The first statement of its clean-up.
    pub cleanup: Number,
    /// How many steps have been put in front of the original's.
    pub added_steps: u64,
    pub is_soak: bool,
}

impl Explicit {
    /// `original` as it stands, with no clean-up.
    pub fn unbalanced(original: &Program) -> Self {
        let mut statements = original.statements.clone();
        remove(&mut statements, &mut |_, statement| matches!(statement, Statement::Expect(_)));
        let mut cleanup = 0;
        walk(&statements, &mut |_| cleanup += 1);
        Self { program: statements.into(), cleanup, added_steps: 0, is_soak: false }
    }

    /// `original`, followed by statements that do what the executor's clean-up would.
    pub fn balanced(original: &Program, is_soak: bool, strict: bool) -> Self {
        // Dealloc bodies can undo a round of the clean-up.
        const ROUNDS: usize = 4;
        let bare = Self::unbalanced(original);
        let attempt = |program: &Program, rounds| {
            let released = (1..rounds).fold(program.clone(), |it, _| with_cleanup(&it, &[]));
            let (load, destroy) = (|var| Operation::Load.of(var), |var| Operation::Destroy.of(var));
            match is_soak {
                true => with_cleanup(&released, &[&destroy]),
                false => with_cleanup(&released, &[&load, &destroy]),
            }
        };
        let mut explicit = Self { is_soak, ..bare.clone() };
        let mut program = bare.program;
        for rounds in 1..=ROUNDS {
            explicit.program = attempt(&program, rounds);
            let left_over = Recording::new(&explicit.program, strict).left_over;
            if left_over.contains(&Operation::Pop) && explicit.added_steps == 0 {
                // A pool whose variable has been reused can be popped only through one around it.
                let unused = Plan::new(&program).unused_name().unwrap_or_default();
                program.statements.insert(0, Statement::push(Var::plain(unused)));
                (explicit.cleanup, explicit.added_steps) = (explicit.cleanup + 1, 1);
                explicit.program = attempt(&program, rounds);
            } else if !left_over.contains(&Operation::Release) {
                break;
            }
        }
        explicit
    }

    /// Removes these statements. One that makes an object loses only its dealloc body.
    pub fn prune(&mut self, numbers: &BTreeSet<Number>) {
        let (mut number, mut kept_before_cleanup) = (0, 0);
        // A walk would not visit a body once it has been emptied, and so would lose count.
        let mut doomed = BTreeSet::new();
        walk_mut(&mut self.program.statements, &mut |statement| {
            let mut inside = 0;
            walk(statement.body(), &mut |_| inside += 1);
            if numbers.contains(&number) {
                let is_kept = matches!(statement, Statement::New { .. });
                doomed.extend(number + usize::from(is_kept)..=number + inside);
            }
            kept_before_cleanup += usize::from(number < self.cleanup && !doomed.contains(&number));
            number += 1;
        });
        remove(&mut self.program.statements, &mut |number, _| doomed.contains(&number));
        self.cleanup = kept_before_cleanup;
    }
}

/// Removes each statement that `is_doomed`, which is given its number.
fn remove(statements: &mut Vec<Statement>, is_doomed: &mut dyn FnMut(Number, &Statement) -> bool) {
    fn from(
        block: &mut Vec<Statement>,
        next: &mut Number,
        is_doomed: &mut dyn FnMut(Number, &Statement) -> bool,
    ) {
        block.retain_mut(|statement| {
            let is_kept = !is_doomed(*next, statement);
            *next += 1;
            statement.body_mut().into_iter().for_each(|body| from(body, next, is_doomed));
            is_kept
        });
    }
    from(statements, &mut 0, is_doomed);
}
