//! A program as C: its real calls, with loops kept as loops and dealloc bodies as functions.

mod calls;
mod members;

use super::checks::Checks;
use super::conditions::{block, choose, indent};
use super::race::OBJECTS;
use super::record::{Execution, Explicit, Number, Recording};
use super::source::mentions;
use super::target::Target;
use crate::lang::{
    Effect, Gives, Index, Kind, Operand, Operation, Plan, Sort, Statement, Var, walk,
};
use crate::trace::Object;
use calls::Site;
use std::collections::BTreeSet;

/// A statement whose runs fall into more ranges than this reads badly, and compiles slowly.
const REGULAR: usize = 6;

/// Stands in a [`Translation::body`] where its race is.
pub const RACE_MARK: &str = "RACE\n";

/// Whether a race's C can tell its objects by their numbers, since no statement makes two.
pub fn tracks_objects(recording: &Recording) -> bool {
    recording.origins[1..].is_sorted_by(|one, next| one.statement < next.statement)
}

/// A program in C.
#[derive(Debug, Default)]
pub struct Translation {
    /// Its variables, and the functions for its deallocs and threads.
    pub definitions: String,
    /// Its statements.
    pub body: String,
    /// The statements of each side of its race.
    pub sides: Vec<String>,
    /// The statements whose C needs a long condition.
    pub irregular: BTreeSet<Number>,
}

/// Translates a program from its `recording`. `suffix` follows each name that it defines.
pub fn translate(
    explicit: &Explicit,
    recording: &Recording,
    checks: &Checks,
    target: Target,
    suffix: &str,
) -> Translation {
    let plan = Plan::new(&explicit.program);
    let mut statements = Vec::new();
    walk(&explicit.program.statements, &mut |statement| statements.push(statement));
    let mut runs = vec![Vec::new(); statements.len()];
    recording.executions.iter().for_each(|execution| runs[execution.statement].push(execution));
    // The executor's clean-up releases only what a variable holds.
    let is_race = explicit.program.race().is_some();
    for runs in runs[explicit.cleanup..].iter_mut().filter(|_| !is_race) {
        let is_idle = |run: &&Execution| {
            run.had_nil && run.call.is_some_and(|it| it.operation == Operation::Release)
        };
        runs.retain({
            let is_needless = runs.iter().all(is_idle);
            move |_| !is_needless
        });
    }
    let mut translator = Translator {
        emptied: emptied_variables(&statements, &runs, recording),
        keeps_last: !checks.untouched.is_empty() || needs_last(&statements, &runs, checks),
        keeps_members: checks.results.iter().flat_map(|&it| &runs[it]).any(|run| {
            !run.gave_nil && run.call.is_some_and(|it| it.operation.row().gives == Gives::Member)
        }),
        slot_owners: recording.owners(|call| call.member().is_slot),
        names_parent: statements.iter().any(|it| {
            matches!(
                it,
                Statement::Do { to: Operand::Parent, .. }
                    | Statement::Do { from: Operand::Parent, .. }
            )
        }),
        explicit,
        plan: &plan,
        recording,
        checks,
        target,
        suffix,
        runs,
        next: 0,
        loops: 0,
        uses_i: false,
        functions: Vec::new(),
        is_race,
        sides: Vec::new(),
        in_side: false,
        irregular: BTreeSet::new(),
    };
    let body = translator.block(&explicit.program.statements);
    let functions = String::from_iter(translator.functions.iter().map(|(name, body)| {
        let head = format!("static void {name}(id self, void *context)");
        let unused = ["self", "context"].into_iter().filter(|name| !mentions(body, name));
        let unused = Vec::from_iter(unused.map(|name| format!("(void){name}"))).join(", ");
        let body = if unused.is_empty() { body.clone() } else { format!("{unused};\n{body}") };
        match body.lines().count() {
            ..=2 => format!("{head} {{ {} }}\n", body.trim_end().replace('\n', " ")),
            _ => format!("\n{head} {{\n{}}}\n", indent(&body)),
        }
    }));
    let (variables, poisoning) =
        translator.variables(&format!("{functions}{body}{}", translator.sides.concat()));
    Translation {
        definitions: variables + &functions,
        body: poisoning + &body,
        sides: translator.sides,
        irregular: translator.irregular,
    }
}

/// The strong variables that must be set to null when they are emptied, since that is looked at.
/// Any other reads better without.
fn emptied_variables(
    statements: &[&Statement],
    runs: &[Vec<&Execution>],
    recording: &Recording,
) -> BTreeSet<u16> {
    let mut emptied = BTreeSet::new();
    for (statement, runs) in statements.iter().zip(runs) {
        if let Statement::Do { operation, from: Operand::Var(from), .. } = statement
            && operation.row().sorts[1] == Some(Sort::Strong)
            && runs.iter().any(|run| run.had_nil)
        {
            emptied.insert(from.name);
        } else if let Statement::Synchronized { object, .. } = statement {
            emptied.insert(object.name);
        }
        let calls = || runs.iter().filter_map(|run| Some((run.call?, run.released)));
        let ever_releases = calls().any(|(_, released)| released);
        let finds_nil =
            calls().any(|(call, released)| match call.operation == Operation::StoreStrong {
                true => call.replaced() == Object::NIL,
                false => !released && ever_releases,
            });
        if let Some((Sort::Strong, to)) = statement.target()
            && (finds_nil || !recording.indeterminate.is_empty())
        {
            emptied.insert(to.name);
        }
    }
    emptied
}

/// Whether the C must remember what each weak variable was last given: to check what a load gives,
/// or to leave it in a variable that is destroyed and then used again.
fn needs_last(statements: &[&Statement], runs: &[Vec<&Execution>], checks: &Checks) -> bool {
    let gives_an_object = |run: &&Execution| {
        (!run.gave_nil || !run.is_certain)
            && run.call.is_some_and(|it| it.operation.row().gives == Gives::Loaded)
    };
    let mut destroyed = BTreeSet::new();
    let mut all =
        Vec::from_iter(runs.iter().flatten().filter_map(|run| Some((run.step, run.call?))));
    all.sort_by_key(|(step, _)| *step);
    let is_reused =
        all.into_iter().any(|(_, call)| match call.operation.has(Effect::Unregisters) {
            true => !destroyed.insert(call.from),
            false => call.variables().any(|slot| destroyed.contains(&slot)),
        });
    is_reused
        || (0..statements.len())
            .any(|it| checks.results.contains(&it) && runs[it].iter().any(gives_an_object))
}

struct Translator<'a> {
    explicit: &'a Explicit,
    plan: &'a Plan<'a>,
    recording: &'a Recording,
    checks: &'a Checks,
    target: Target,
    suffix: &'a str,
    /// By statement.
    runs: Vec<Vec<&'a Execution>>,
    emptied: BTreeSet<u16>,
    /// Whether each weak variable `w` has a `w_last` beside it.
    keeps_last: bool,
    /// Whether the last value of each member is remembered.
    keeps_members: bool,
    /// The statements whose objects have slots to clear.
    slot_owners: BTreeSet<Number>,
    names_parent: bool,
    /// The number of the next statement.
    next: Number,
    /// How many loops are open in the function that is being written.
    loops: u32,
    /// Whether that function uses the `i` that it was made under.
    uses_i: bool,
    /// The name and body of each callback.
    functions: Vec<(String, String)>,
    /// If so, each variable has an element for each round.
    is_race: bool,
    sides: Vec<String>,
    in_side: bool,
    irregular: BTreeSet<Number>,
}

impl Translator<'_> {
    fn block(&mut self, statements: &[Statement]) -> String {
        let mut code = String::new();
        for (index, statement) in statements.iter().enumerate() {
            let number = self.next;
            self.next += 1;
            let check =
                |is_end| self.checks.lines.get(&(number, is_end)).map_or("", String::as_str);
            let (before, after) = (check(false), check(true));
            let own =
                self.statement(statement, number, index.checked_sub(1).map(|it| &statements[it]));
            // An inner block has already accounted for its own statements.
            let is_block = matches!(
                statement,
                Statement::Repeat { .. } | Statement::RunLoop(_) | Statement::Synchronized { .. }
            );
            let texts = [before, if is_block { "" } else { &own }, after];
            self.uses_i |= self.loops == 0 && texts.iter().any(|text| mentions(text, "i"));
            code += &format!("{before}{own}{after}");
        }
        code
    }

    fn statement(
        &mut self,
        statement: &Statement,
        number: Number,
        previous: Option<&Statement>,
    ) -> String {
        let needs_a_call = matches!(statement, Statement::New { .. } | Statement::On { .. });
        if self.runs[number].iter().all(|run| needs_a_call && run.was_skipped()) {
            walk(statement.body(), &mut |_| self.next += 1);
            return String::new();
        }
        match statement {
            &Statement::Do { operation, to, from, key } => {
                let site = Site { number, operation, to, from, key, previous };
                let checked = self.each_run(&site, self.checks.results.contains(&number));
                let is_one_of_many = self.target == Target::Any && checked.1 > REGULAR;
                let (code, ranges) =
                    if is_one_of_many { self.each_run(&site, false) } else { checked };
                self.irregular.extend((ranges > REGULAR).then_some(number));
                code
            }
            Statement::New { to, kind, body } => {
                let code = self.new_object(number, *to, *kind, body);
                self.unless_skipped(number, &code)
            }
            Statement::Repeat { times, stride, body } => {
                self.loops += 1;
                let body = self.block(body);
                self.loops -= 1;
                let head = match stride % times.max(&1) {
                    1 => format!("for (long i = 0; i < {times}; i++)"),
                    step => format!(
                        "for (long n = 0, i = 0; n < {times}; n++, i = (i + {step}) % {times})"
                    ),
                };
                if body.is_empty() { body } else { block(&head, &body) }
            }
            Statement::On { thread, body } => {
                let name = format!("on_{}", self.plan.name(Sort::Thread, thread.name));
                let (function, context) = self.callback(&name, Default::default(), body, false);
                let uses_self = self
                    .functions
                    .iter()
                    .any(|(name, body)| *name == function && mentions(body, "self"));
                let code = format!(
                    "on_thread(&{}, {function}, {}, {context});\n",
                    self.variable(Sort::Thread, *thread),
                    if uses_self { "self" } else { "NULL" }
                );
                self.unless_skipped(number, &code)
            }
            Statement::Synchronized { object, body } => {
                let object = self.variable(Sort::Strong, *object);
                let [enter, exit] = [Operation::Synchronize, Operation::Unsynchronize]
                    .map(|call| self.unless_skipped(number, &format!("{call}({object});\n")));
                self.uses_i |= self.loops == 0 && mentions(&enter, "i");
                enter + &self.block(body) + &exit
            }
            Statement::RunLoop(body) => {
                format!("arc_port_run_loop(ENTRY);\n{}arc_port_run_loop(EXIT);\n", self.block(body))
            }
            Statement::Race(race) => self.block(&race.sides) + RACE_MARK,
            Statement::Side(body) => {
                self.in_side = true;
                let mut code = self.block(body);
                self.in_side = false;
                if self.runs[number].iter().any(|run| run.call.is_some()) {
                    code = format!(
                        "id pool = objc_autoreleasePoolPush();\n{code}objc_autoreleasePoolPop(pool);\n"
                    );
                }
                self.sides.push(code);
                String::new()
            }
            Statement::Expect(_) => String::new(),
        }
    }

    /// `code`, in those runs of a statement that the executor did not skip.
    fn unless_skipped(&mut self, number: Number, code: &str) -> String {
        let runs =
            self.runs[number].iter().map(|run| (run.i, if run.was_skipped() { "" } else { code }));
        let (code, ranges) = choose(&Vec::from_iter(runs));
        self.irregular.extend((ranges > REGULAR).then_some(number));
        code
    }

    fn new_object(&mut self, number: Number, to: Var, kind: Kind, body: &[Statement]) -> String {
        let name = self.plan.name(Sort::Strong, to.name);
        let is_noted = self.checks.noted && kind.is_mortal();
        let notes_i = is_noted && self.runs[number].iter().any(|run| run.i > 0);
        let has_parent = self.names_parent && !body.is_empty();
        let first = [
            (self.checks.counted.contains(&number), "deallocs++;\n".into()),
            (self.checks.stored, "check_stored();\n".into()),
            (is_noted, format!("note(\"{number}\", context);\n")),
            (has_parent, "id parent = innermost;\ninnermost = self;\n".into()),
        ];
        let has_slots = self.slot_owners.contains(&number);
        let last = [
            (has_parent, "innermost = parent;\n".into()),
            (has_slots, "clear_slots(self);\n".into()),
        ];
        let needed = |lines: &[(bool, String)]| {
            String::from_iter(lines.iter().filter(|it| it.0).map(|it| &it.1[..]))
        };
        let ends = [needed(&first), needed(&last)];
        let place = self.recording.origins[1..].iter().position(|it| it.statement == number);
        let place =
            place.filter(|&it| self.is_race && it < OBJECTS && tracks_objects(self.recording));
        let life = place.map(|place| format!("&lives[k][{place}]"));
        let (on_dealloc, context) = match kind {
            Kind::Tagged | Kind::GlobalBlock | Kind::Class => Default::default(),
            _ if self.is_race => {
                let name = match has_slots {
                    true => self.function(
                        "dealloc_owner",
                        "on_dealloc(self, context);\nclear_slots(self);\n".into(),
                    ),
                    false => "on_dealloc".into(),
                };
                (name, life.as_ref().map_or("NULL", |it| &it[..]))
            }
            _ if ends.iter().all(String::is_empty)
                && body.is_empty()
                && self.target.takes_null_callback() =>
            {
                ("NULL".into(), "NULL")
            }
            _ => self.callback(&format!("dealloc_{name}"), ends, body, notes_i),
        };
        let on_release = match (kind, is_noted) {
            (Kind::Traced, true) => self
                .function(&format!("release_{name}"), format!("note(\"-{number}\", context);\n")),
            (Kind::Traced, false) => self.function("ignore", String::new()),
            _ => String::new(),
        };
        let made = self.target.new_object(kind, &on_dealloc, &on_release, context);
        let made =
            String::from_iter(place.map(|place| format!("lives[k][{place}].object = "))) + &made;
        match self.checks.results.contains(&number) {
            true if self.target != Target::Any => {
                format!(
                    "{{\n    id made = {made};\n    assert(made);\n    {}}}\n",
                    self.assign(number, to.into(), "made")
                )
            }
            _ => self.assign(number, to.into(), &made),
        }
    }

    /// Defines a function that runs `statements` between `first` and `last`. Gives its name, and the context
    /// to call it with.
    fn callback(
        &mut self,
        name: &str,
        [first, last]: [String; 2],
        statements: &[Statement],
        needs_i: bool,
    ) -> (String, &'static str) {
        let outside = (std::mem::take(&mut self.loops), std::mem::take(&mut self.uses_i));
        let mut body = self.block(statements);
        if mentions(&body, "local") {
            body = format!("id local = NULL;\n{body}if (local) objc_release(local);\n");
        }
        let uses_i = self.uses_i;
        (self.loops, self.uses_i) = outside;
        let index = if uses_i { "long i = (long)context;\n" } else { "" };
        let has_i = uses_i || needs_i;
        let body = format!("{index}{first}{body}{last}");
        let name = if body.is_empty() { "ignore" } else { name };
        (self.function(name, body), if has_i { "(void *)i" } else { "NULL" })
    }

    /// The name of a function with this body, which is defined unless there is one already.
    fn function(&mut self, name: &str, body: String) -> String {
        if let Some((name, _)) = self.functions.iter().find(|(_, other)| *other == body) {
            return name.clone();
        }
        let numbered = |count| {
            if count == 1 {
                format!("{name}{}", self.suffix)
            } else {
                format!("{name}_{count}{}", self.suffix)
            }
        };
        let is_free = |name: &String| self.functions.iter().all(|(other, _)| other != name);
        let name = (1..).map(numbered).find(is_free).expect("there are only so many functions");
        self.functions.push((name.clone(), body));
        name
    }
}

/// Variables.
impl Translator<'_> {
    fn is_emptied(&self, operand: Operand) -> bool {
        operand == Operand::Local
            || matches!(operand, Operand::Var(var) if self.emptied.contains(&var.name))
    }

    fn operand(&self, sort: Sort, operand: Operand, is_nil: bool) -> String {
        match operand {
            Operand::Var(var) => self.variable(sort, var),
            Operand::Local => "local".into(),
            Operand::Dying => "self".into(),
            Operand::Parent => "parent".into(),
            Operand::Result if !is_nil => "result".into(),
            Operand::Result | Operand::Nil => "NULL".into(),
        }
    }

    fn variable(&self, sort: Sort, var: Var) -> String {
        self.element(sort, var, "")
    }

    /// What a weak variable was last given.
    fn last(&self, weak: Operand) -> String {
        let Operand::Var(var) = weak else { unreachable!("a weak operand is a variable") };
        self.element(Sort::Weak, var, "_last")
    }

    fn element(&self, sort: Sort, var: Var, tail: &str) -> String {
        let round = if self.is_race { "[k]" } else { "" };
        let name = format!("{}{tail}{}{round}", self.plan.name(sort, var.name), self.suffix);
        let is_array = self
            .plan
            .arrays
            .iter()
            .any(|it| (it.sort, it.name) == (sort, var.name) && it.length > 1);
        match var.index {
            _ if !is_array => name,
            Index::At(index) => format!("{name}[{index}]"),
            Index::Loop => format!("{name}[i]"),
        }
    }

    /// Declares the variables that `code` uses. Also gives the statements that poison weak ones.
    fn variables(&self, code: &str) -> (String, String) {
        let (mut objects, mut threads, mut poisoning) = (Vec::new(), Vec::new(), String::new());
        for array in &self.plan.arrays {
            let tails: &[&str] = if array.sort == Sort::Weak { &["", "_last"] } else { &[""] };
            for tail in tails {
                let name =
                    format!("{}{tail}{}", self.plan.name(array.sort, array.name), self.suffix);
                if !mentions(code, &name) {
                    continue;
                }
                let length = array.length;
                let [declared, name] =
                    ["[ROUNDS]", "[k]"].map(|it| name.clone() + if self.is_race { it } else { "" });
                let declared = if length > 1 { format!("{declared}[{length}]") } else { declared };
                match array.sort {
                    Sort::Thread => threads.push(declared),
                    Sort::Weak if length == 1 && !self.explicit.is_soak && !self.is_race => {
                        objects.push(format!("{name} = POISON"))
                    }
                    Sort::Weak => {
                        poisoning += &match length {
                            1 => format!("{name} = POISON;\n"),
                            _ => {
                                format!("for (long i = 0; i < {length}; i++) {name}[i] = POISON;\n")
                            }
                        };
                        objects.push(declared);
                    }
                    Sort::Strong | Sort::Unretained | Sort::Pool => objects.push(declared),
                }
            }
        }
        let declare = |kind, names: Vec<String>| {
            String::from_iter(
                names.chunks(8).map(|line| format!("static {kind} {};\n", line.join(", "))),
            )
        };
        (declare("id", objects) + &declare("Thread", threads), poisoning)
    }
}
