//! A script as C functions, with one call for each statement.

use super::support::constant;
use super::text::{literal, remark};
use crate::feature::Feature;
use crate::program::{
    Expectation, Gain, Index, Move, Op, Operand, Place, Plan, Race, Sort, Transfer, Var, Verb,
    WeakVerb,
};
use crate::script::{Script, statement};
use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

/// The C for one script.
pub struct Translation {
    /// The identifiers of its variables. Tests run in separate processes, so they can share them.
    pub variables: BTreeSet<String>,
    /// The function that holds its statements, after those of its blocks.
    pub functions: String,
    /// The statements that declare its variables and run it.
    pub start: String,
}

impl Translation {
    /// Each function's name ends in `suffix`.
    pub fn new(script: &Script, suffix: &str) -> Self {
        let (program, repeats) = match script {
            Script::Program(program) => (program, None),
            Script::Soak { repeats, program } => (program, Some(*repeats.max(&1))),
            Script::Race(race) => return Self::of_race(race, suffix),
        };
        let plan = Plan::new(program);
        let mut writer = Writer {
            plan: &plan,
            suffix,
            identifiers: HashMap::new(),
            functions: String::new(),
            blocks: 0,
        };
        let (mut variables, mut start) = (BTreeSet::new(), String::new());
        for (rank, array) in plan.arrays.iter().enumerate() {
            let sort = match array.sort {
                Sort::Strong => "STRONG",
                Sort::Weak => "WEAK",
                Sort::Pool => "POOL",
                Sort::Thread => "THREAD",
                Sort::Unretained => continue,
            };
            // Nothing else in the file starts with `v_`, or with `v` and a number.
            let name = plan.name(array.sort, array.name);
            let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let identifier = match format!("v_{plain}") {
                taken if variables.contains(&taken) => format!("v{rank}_{plain}"),
                free => free,
            };
            let (name, length) = (literal(&name), array.length);
            _ = writeln!(start, "    {identifier} = declare({sort}, {name}, {length});");
            variables.insert(identifier.clone());
            writer.identifiers.insert((array.sort, array.name), identifier);
        }
        let name = format!("script{suffix}");
        writer.function(&name, &program.ops);
        _ = match repeats {
            None => writeln!(start, "    run_program({name}, {});", plan.steps),
            Some(repeats) => writeln!(start, "    run_soak({name}, {}, {repeats});", plan.steps),
        };
        Self { variables, functions: writer.functions, start }
    }

    fn of_race(race: &Race, suffix: &str) -> Self {
        let mut body = String::new();
        for (side, moves) in race.sides.iter().enumerate() {
            for &step in moves {
                let (name, calls) = spell(step);
                body += &line(1, &format!("will_call({side}, {name});"), calls);
            }
        }
        let (kind, rounds) = (constant(race.kind), race.rounds);
        let uses_weak = race.features().contains(Feature::Weak);
        Self {
            variables: BTreeSet::new(),
            functions: format!("\nstatic void script{suffix}(void) {{\n{body}}}\n"),
            start: format!("    script{suffix}();\n    run_race({kind}, {uses_weak}, {rounds});\n"),
        }
    }
}

/// The declaration of these variables.
pub fn declare(variables: &BTreeSet<String>) -> String {
    let variables: Vec<_> = variables.iter().map(String::as_str).collect();
    let declare = |some: &[&str]| format!("static Variable *{};\n", some.join(", *"));
    variables.chunks(8).map(declare).collect()
}

/// A move's name in C, and the calls that it makes.
fn spell(step: Move) -> (&'static str, &'static str) {
    match step {
        Move::Release => ("RELEASE_A", "objc_release(a)"),
        Move::Autorelease => ("AUTORELEASE_A", "objc_autorelease(a), in a pool of its own"),
        Move::Retain => ("RETAIN_A", "objc_release(objc_retain(a))"),
        Move::Load => ("LOAD_W", "objc_release(objc_loadWeakRetained(&w))"),
        Move::LoadAutorelease => ("LOAD_AUTORELEASE_W", "objc_loadWeak(&w), in a pool of its own"),
        Move::StoreA => ("STORE_A", "objc_storeWeak(&w, a)"),
        Move::StoreB => ("STORE_B", "objc_storeWeak(&w, b)"),
        Move::StoreNil => ("STORE_NIL", "objc_storeWeak(&w, nil)"),
        Move::Init => ("INIT_X", "objc_initWeak(&x, a), and a load of x"),
        Move::Copy => ("COPY_TO_X", "objc_copyWeak(&x, &w), and a load of x"),
        Move::Move => ("MOVE_TO_X", "objc_moveWeak(&x, &w), and a load of x"),
        Move::Destroy => ("DESTROY_X", "objc_destroyWeak(&x)"),
    }
}

fn line(depth: usize, code: &str, meaning: &str) -> String {
    let code = format!("{}{code}", "    ".repeat(depth));
    format!("{code:59} /* {} */\n", remark(meaning))
}

struct Writer<'a> {
    plan: &'a Plan<'a>,
    suffix: &'a str,
    identifiers: HashMap<(Sort, u16), String>,
    functions: String,
    blocks: usize,
}

impl Writer<'_> {
    fn function(&mut self, name: &str, ops: &[Op]) {
        let body = self.statements(ops, 1);
        _ = write!(self.functions, "\nstatic void {name}(void) {{\n{body}}}\n");
    }

    /// Writes a block as a function of its own, and gives its name.
    fn block(&mut self, role: &str, ops: &[Op]) -> String {
        self.blocks += 1;
        let name = format!("{role}_{}{}", self.blocks, self.suffix);
        self.function(&name, ops);
        name
    }

    fn statements(&mut self, ops: &[Op], depth: usize) -> String {
        let mut text = String::new();
        for op in ops {
            text += &line(depth, &self.call(op), &statement(self.plan, op));
            if let Op::Repeat { body, .. } = op {
                text += &self.statements(body, depth + 1);
                _ = writeln!(text, "{}}}", "    ".repeat(depth));
            }
        }
        text
    }

    fn call(&mut self, op: &Op) -> String {
        let block = match op {
            Op::New { body, .. } if !body.is_empty() => self.block("dealloc", body),
            Op::On { body, .. } => self.block("thread_block", body),
            Op::RunLoop(body) => self.block("run_loop_block", body),
            _ => "0".into(),
        };
        let weak = |var| self.variable(Sort::Weak, var);
        let (function, arguments) = match *op {
            Op::Push(pool) => {
                ("call_objc_autoreleasePoolPush", vec![self.variable(Sort::Pool, pool)])
            }
            Op::Pop(pool) => {
                ("call_objc_autoreleasePoolPop", vec![self.variable(Sort::Pool, pool)])
            }
            Op::New { to, kind, .. } => {
                ("new_object", vec![self.operand(to.into()), constant(kind), block])
            }
            Op::Assign { to, how, from } => (
                match how {
                    Gain::Retain => "call_objc_retain",
                    Gain::Store => "call_objc_storeStrong",
                    Gain::Claim => "call_objc_retainAutoreleasedReturnValue",
                },
                vec![self.operand(Operand::Place(to)), self.operand(from)],
            ),
            Op::Use(verb, object) => (function_of(verb), vec![self.operand(object)]),
            Op::Weak { to, from, or_nil } => (
                match or_nil {
                    false => "call_objc_initWeak_or_storeWeak",
                    true => "call_objc_initWeakOrNil_or_storeWeakOrNil",
                },
                vec![weak(to), self.operand(from)],
            ),
            Op::Load { to, from } => {
                ("call_objc_loadWeakRetained", vec![self.operand(Operand::Place(to)), weak(from)])
            }
            Op::UseWeak(verb, variable) => (weak_function_of(verb), vec![weak(variable)]),
            Op::Transfer { to, how, from } => (
                match how {
                    Transfer::Copy => "call_objc_copyWeak",
                    Transfer::Move => "call_objc_moveWeak",
                },
                vec![weak(to), weak(from)],
            ),
            Op::Repeat { times, stride, .. } => return format!("REPEAT({times}, {stride}) {{"),
            Op::On { thread, .. } => {
                ("on_thread", vec![self.variable(Sort::Thread, thread), block])
            }
            Op::Exit(thread) => ("exit_thread", vec![self.variable(Sort::Thread, thread)]),
            Op::RunLoop(_) => ("run_loop", vec![block]),
            Op::Wait => ("run_loop_wait", Vec::new()),
            // An `expect` line speaks of reference behaviour, and the judge already demands as much
            // of it as binds every port. Only the load that it may make is left to do.
            Op::Expect(ref expectation) => match **expectation {
                Expectation::Holds(Sort::Weak, variable, _) => {
                    (weak_function_of(WeakVerb::Load), vec![weak(variable)])
                }
                _ => return String::new(),
            },
            Op::Unretained { .. } => return String::new(),
        };
        format!("{function}({});", arguments.join(", "))
    }

    fn variable(&self, sort: Sort, var: Var) -> String {
        let array = &self.identifiers[&(sort, var.name)];
        match var.index {
            Index::At(0) => array.clone(),
            Index::At(index) => format!("at({array}, {index})"),
            Index::Loop => format!("at({array}, i)"),
        }
    }

    fn operand(&self, operand: Operand) -> String {
        match operand {
            Operand::Place(Place::Var(var)) => self.variable(Sort::Strong, var),
            Operand::Place(Place::Local) => "LOCAL".into(),
            Operand::Nil => "NIL".into(),
            Operand::Dying => "SELF".into(),
            Operand::Result => "RESULT".into(),
        }
    }
}

fn function_of(verb: Verb) -> &'static str {
    match verb {
        Verb::Release => "call_objc_release",
        Verb::Autorelease => "call_objc_autorelease",
        Verb::RetainAutorelease => "call_objc_retainAutorelease",
        Verb::Return => "call_objc_autoreleaseReturnValue",
        Verb::RetainReturn => "call_objc_retainAutoreleaseReturnValue",
        Verb::UnsafeClaim => "call_objc_unsafeClaimAutoreleasedReturnValue",
        Verb::Count => "call_arc_port_retain_count",
        Verb::Send => "send_message",
        Verb::Associate => "call_objc_setAssociatedObject",
    }
}

fn weak_function_of(verb: WeakVerb) -> &'static str {
    match verb {
        WeakVerb::Load => "call_objc_loadWeakRetained_and_release",
        WeakVerb::LoadAutorelease => "call_objc_loadWeak",
        WeakVerb::Destroy => "call_objc_destroyWeak",
        WeakVerb::Peek => "peek",
    }
}
