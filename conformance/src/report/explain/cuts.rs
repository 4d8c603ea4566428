//! Runs a script on the model, and chooses the moments that are worth showing.

use super::Frame;
use crate::lang::{Operand, Operation, Plan, Sort, Statement, statement_text, walk};
use crate::report::grouped;
use crate::run::Reference;
use crate::trace::{Event, Object, Observer, Position, Slot, Step};
use std::collections::HashMap;

/// The most frames that a script gets, besides those of its marks and its clean-up.
const FRAMES: usize = 1000;

/// A frame may have to look at as many things as there have been events, so a run of more than
/// this many gets fewer frames in proportion. That keeps the time linear.
const SMALL_RUN: usize = 400_000;

/// Counts the beginnings and ends of steps, which are the same on every port.
pub(super) type Tick = u64;

/// The end of a frame.
pub(super) struct Cut {
    /// The frame, as yet without what happened in it.
    pub frame: Frame,
    /// How many events came before.
    pub events: usize,
    /// When it was made.
    pub tick: Tick,
    /// Each running thread, and the last tick on it.
    pub threads: Vec<(usize, Tick)>,
}

/// A run on the model.
#[derive(Default)]
pub(super) struct Run {
    pub trace: Vec<Event>,
    pub cuts: Vec<Cut>,
}

pub(super) fn record(plan: &Plan, strict: bool, marks: &[Position]) -> Run {
    let mut statements = HashMap::new();
    walk(&plan.program.statements, &mut |statement| {
        statements.insert(std::ptr::from_ref(statement), (statements.len(), statement));
    });
    let cutter = Cutter {
        plan,
        statements,
        marks,
        run: Run::default(),
        open: Vec::new(),
        folding: None,
        folded: false,
        is_returning: false,
        budget: FRAMES * SMALL_RUN,
        step: 0,
        tick: 0,
        thread: 0,
        last_ticks: vec![None; plan.slots(Sort::Thread) + 1],
    };
    let outcome = Reference::default().execute(plan, strict, cutter);
    outcome.observer.run
}

/// What a thread is called. The script's own is 0.
pub(super) fn thread_name(plan: &Plan, thread: usize) -> String {
    match thread.checked_sub(1) {
        None => "main".into(),
        Some(slot) => plan.slot_name(Sort::Thread, slot as Slot),
    }
}

/// A statement that is running.
#[derive(Clone, Copy)]
struct Open<'a> {
    statement: &'a Statement,
    place: usize,
    i: u32,
    /// How often its block has begun.
    rounds: u32,
    /// How many events came before it.
    events: usize,
}

struct Cutter<'a> {
    plan: &'a Plan<'a>,
    /// Each statement and its place in a walk, by its address.
    statements: HashMap<*const Statement, (usize, &'a Statement)>,
    marks: &'a [Position],
    run: Run,
    open: Vec<Open<'a>>,
    /// The place in `open` of the outermost `repeat` that is past its first round.
    folding: Option<usize>,
    /// Whether a step has gone unshown since the last cut.
    folded: bool,
    /// Whether this step has left its return to the claim that follows.
    is_returning: bool,
    budget: usize,
    step: u64,
    tick: Tick,
    thread: usize,
    last_ticks: Vec<Option<Tick>>,
}

impl Cutter<'_> {
    fn tick(&mut self) {
        self.tick += 1;
        self.last_ticks[self.thread] = Some(self.tick);
    }

    fn is_marked(&self, step: u64) -> bool {
        self.marks.iter().any(|mark| mark.step == step)
    }

    fn cut(&mut self, title: String, remarks: Vec<String>, statement: Option<usize>) {
        let events = self.run.trace.len();
        self.budget = self.budget.saturating_sub(events.max(SMALL_RUN));
        self.folded = false;
        let ticks = self.last_ticks.iter().enumerate();
        self.run.cuts.push(Cut {
            frame: Frame { step: self.step, title, remarks, statement, ..Frame::default() },
            events,
            tick: self.tick,
            threads: ticks.filter_map(|(thread, tick)| Some((thread, (*tick)?))).collect(),
        });
    }

    /// Gives a statement a frame, unless it is folded away.
    fn show(&mut self, open: Open, remark: Option<&str>) {
        if !self.is_marked(self.step) && (self.folding.is_some() || self.budget == 0) {
            self.folded = true;
            return;
        }
        let mut remarks = Vec::from_iter(remark.map(String::from));
        if self.thread != 0 {
            remarks.push(format!("on {}", thread_name(self.plan, self.thread)));
        }
        if let [race, side, ..] = self.open[..]
            && let Statement::Race(race) = race.statement
            && let Some(number) = race.sides.iter().position(|it| std::ptr::eq(it, side.statement))
        {
            remarks.push(format!("side {}", number + 1));
        }
        let is_repeat = |open: &Open| matches!(open.statement, Statement::Repeat { .. });
        if self.open.iter().any(is_repeat) {
            remarks.push(format!("i = {}", open.i));
        }
        self.cut(statement_text(self.plan, open.statement), remarks, Some(open.place));
    }

    /// Gives one frame to all the steps that have gone unshown.
    fn catch_up(&mut self) {
        if !self.folded {
            return;
        }
        let shown = self.run.cuts.last().map_or(0, |cut| cut.frame.step);
        let steps = format!("{} steps folded", grouped(self.step - shown));
        match self.folding.map(|depth| self.open[depth]) {
            Some(repeat) if self.budget > 0 => {
                let round = format!("on to round {}", grouped(repeat.rounds));
                let title = statement_text(self.plan, repeat.statement);
                self.cut(title, vec![round, steps], Some(repeat.place));
            }
            _ => self.cut("…".into(), vec![steps, "too many to show".into()], None),
        }
    }

    /// Notes that the innermost open statement is about to run `statement` from its block.
    fn enter_block(&mut self, statement: &Statement) {
        let Some(depth) = self.open.len().checked_sub(1) else {
            return;
        };
        let outer = &mut self.open[depth];
        if !std::ptr::eq(statement, &outer.statement.body()[0]) {
            return;
        }
        outer.rounds += 1;
        match *outer {
            outer if matches!(outer.statement, Statement::RunLoop(_)) => {
                self.show(outer, Some("starts"))
            }
            Open { rounds: 2, .. } => _ = self.folding.get_or_insert(depth),
            _ => {}
        }
    }
}

impl Observer for Cutter<'_> {
    fn event(&mut self, event: Event) -> bool {
        match event {
            Event::Switch(thread) => self.thread = thread.into(),
            Event::Leave(call, _) if call.operation == Operation::Exit => {
                self.last_ticks[self.thread] = None
            }
            _ => {}
        }
        self.run.trace.event(event)
    }

    fn step(&mut self, step: Option<Step>) {
        self.tick();
        if let Some(step) = step {
            self.enter_block(step.statement);
        }
        if step.is_none() || self.is_marked(self.step + 1) {
            self.catch_up();
        }
        self.step += 1;
        self.is_returning = false;
        let Some(Step { statement, i, .. }) = step else { return };
        let (place, statement) = self.statements[&std::ptr::from_ref(statement)];
        self.open.push(Open { statement, place, i, rounds: 0, events: self.run.trace.len() });
    }

    fn visit_done(&mut self) {
        self.tick();
    }

    fn returning(&mut self, _: Object) {
        self.is_returning = true;
    }

    fn step_done(&mut self) {
        self.tick();
        let Some(&open) = self.open.last() else {
            self.last_ticks.fill(None);
            return self.cut("the clean-up".into(), Vec::new(), None);
        };
        match open.statement {
            Statement::Repeat { .. } if self.folding == Some(self.open.len() - 1) => {
                if self.budget > 0 {
                    self.catch_up();
                }
                self.folding = None;
            }
            Statement::Repeat { .. }
            | Statement::On { .. }
            | Statement::Synchronized { .. }
            | Statement::Race(_)
            | Statement::Side(_) => {}
            Statement::RunLoop(_) => self.show(open, Some("ends")),
            Statement::Expect(_)
            | Statement::Do { operation: Operation::Unretained | Operation::Later, .. } => {
                self.show(open, None);
            }
            _ if self.is_returning => self.show(open, None),
            _ if open.events == self.run.trace.len() => {
                self.show(open, Some("skipped, as it would be invalid"));
            }
            Statement::Do {
                from: from @ (Operand::Var(_) | Operand::Local | Operand::Result),
                ..
            } => {
                let first = self.run.trace[open.events];
                let is_nil = matches!(first, Event::Enter(call) if call.takes_an_object() && call.object == Object::NIL);
                let name = match *from {
                    Operand::Var(var) if is_nil => {
                        self.plan.slot_name(Sort::Strong, self.plan.slot(Sort::Strong, var, open.i))
                    }
                    Operand::Result => "result".into(),
                    _ => "local".into(),
                };
                self.show(
                    open,
                    is_nil.then(|| format!("{name} is empty, so this acts on nil")).as_deref(),
                );
            }
            _ => self.show(open, None),
        }
        self.open.pop();
    }
}
