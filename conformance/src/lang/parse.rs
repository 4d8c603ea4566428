//! Turns text into a script.

use super::lex::{Lexer, Token};
use super::text::SyntaxError;
use super::{Context, Effect, Expectation, Feature, Form, Index, Operand, Operation};
use super::{MAX_NESTING, MAX_STEPS, MAX_VARIABLES};
use super::{Plan, Program, Race, Script, Sort, Statement, Turn, Var, first_races};
use std::collections::{HashMap, HashSet};

type Parsed<T> = Result<T, SyntaxError>;

/// The only words that cannot name a variable. Adding one would break stored scripts, so an
/// operation's word is not among them: what stands around it tells which is meant.
const KEYWORDS: [&str; 18] = [
    "alive", "count", "dealloc", "declare", "expect", "gone", "live", "local", "new", "nil",
    "none", "on", "race", "repeat", "result", "run-loop", "self", "soak",
];

pub(super) fn script(text: &str) -> Parsed<Script> {
    let mut parser = Parser {
        lexer: Lexer::new(text),
        verbs_used_as_names: verbs_used_as_names(text),
        numbers: HashMap::new(),
        names: Vec::new(),
        depth: 0,
    };
    parser.lexer.skip_breaks();
    let start = parser.lexer.offset;
    let mut ahead = parser.lexer.clone();
    if ahead.eat_word("race") && ahead.word().starts_with(|c: char| c.is_ascii_digit()) {
        return script(&first_races::migrate(&mut ahead)?);
    }
    if !parser.lexer.eat_word("soak") {
        return parser.program(start).map(Script::Program);
    }
    let repeats = parser.lexer.number(Script::MAX_REPEATS)?;
    parser.end_of_statement()?;
    let program = parser.program(start)?;
    if !Plan::new(&program).features.is_disjoint(Feature::Threads | Feature::Races) {
        return Err(parser
            .lexer
            .error(start, "a soak runs on one thread, so it cannot name others"));
    }
    if Plan::new(&program).expects {
        return Err(parser
            .lexer
            .error(start, "a soak measures the heap, so it takes no `expect` lines"));
    }
    Ok(Script::Soak { repeats, program })
}

/// The operations whose words `text` assigns to or declares, anywhere, as variables.
fn verbs_used_as_names(text: &str) -> HashSet<Operation> {
    let (mut lexer, mut found, mut declaring) = (Lexer::new(text), HashSet::new(), false);
    while lexer.next != Token::End {
        let operation = Operation::spelled(lexer.word());
        declaring = lexer.word() == "declare" || declaring && !lexer.at_statement_end();
        lexer.advance();
        found.extend(operation.filter(|_| declaring || lexer.continues_a_variable()));
    }
    found
}

/// Names the verb that `word` is nearest to, if it looks like a slip of the pen.
fn suggestion(word: &str) -> String {
    let verbs = Operation::ALL.iter().filter_map(|operation| operation.row().word);
    let others = ["new", "repeat", "run-loop", "race", "expect", "declare"];
    let word = String::from_iter(word.chars().take(40));
    let distances = verbs.chain(others).map(|verb| (strsim::osa_distance(&word, verb), verb));
    match distances.min() {
        Some((distance, verb)) if distance <= verb.len() / 3 => format!("; did you mean `{verb}`?"),
        _ => String::new(),
    }
}

struct Name<'t> {
    spelling: &'t str,
    first_seen: usize,
    /// Unknown while it has only been declared, or only stood before an `=`.
    sort: Option<Sort>,
    assigned: bool,
}

struct Parser<'t> {
    lexer: Lexer<'t>,
    verbs_used_as_names: HashSet<Operation>,
    numbers: HashMap<String, u16>,
    names: Vec<Name<'t>>,
    depth: usize,
}

impl Parser<'_> {
    fn program(&mut self, start: usize) -> Parsed<Program> {
        let statements = self.statements(Context::default())?;
        if self.lexer.next != Token::End {
            return Err(self.lexer.error(self.lexer.offset, "this `}` closes nothing"));
        }
        // It would run as the null case, but is nearly always a slip of the pen.
        if let Some(name) = self.names.iter().find(|name| !name.assigned) {
            let cause = format!(
                "nothing gives `{0}` a value; if that is meant, write `declare {0}`",
                name.spelling
            );
            return Err(self.lexer.error(name.first_seen, cause));
        }
        let names = self.names.iter().map(|name| name.spelling.into()).collect();
        let program = Program { statements, names };
        match Plan::new(&program).excess() {
            Some(excess) => Err(self.lexer.error(start, excess)),
            None => Ok(program),
        }
    }

    fn statements(&mut self, context: Context) -> Parsed<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            self.lexer.skip_breaks();
            if self.lexer.at_statement_end() {
                return Ok(statements);
            }
            if self.lexer.eat_word("declare") {
                for name in self.list(Self::name)? {
                    self.names[usize::from(name)].assigned = true;
                }
            } else {
                statements.push(self.statement(context)?);
            }
            self.end_of_statement()?;
        }
    }

    fn end_of_statement(&self) -> Parsed<()> {
        match self.lexer.at_statement_end() {
            true => Ok(()),
            false => Err(self.lexer.expected("a new line or `;`")),
        }
    }

    fn statement(&mut self, context: Context) -> Parsed<Statement> {
        let start = self.lexer.offset;
        let mut statement = self.head()?;
        let inside = context.inside(&statement);
        let takes_block = !matches!(statement, Statement::New { .. }) || self.block_follows();
        if let Statement::Race(race) = &mut statement {
            self.block(|parser| parser.race(race, inside))?;
            if let Some((_, var)) = race.conflict() {
                let name = self.names[usize::from(var.name)].spelling;
                let cause = format!("two sides use `{name}` in ways that need not be atomic");
                return Err(self.lexer.error(start, cause));
            }
        } else if takes_block && let Some(body) = statement.body_mut() {
            *body = self.block(|parser| parser.statements(inside))?;
        }
        if let Some(objection) = context.objection(&statement) {
            return Err(self.lexer.error(start, objection));
        }
        if let Some((_, var)) = statement.target() {
            self.names[usize::from(var.name)].assigned = true;
        }
        Ok(statement)
    }

    fn block_follows(&self) -> bool {
        let mut ahead = self.lexer.clone();
        ahead.skip_breaks();
        ahead.next == Token::Mark('{')
    }

    fn block<T>(&mut self, contents: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.lexer.skip_breaks();
        let open = self.lexer.offset;
        self.lexer.mark('{')?;
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(self
                .lexer
                .error(open, format!("blocks nest more than {MAX_NESTING} deep")));
        }
        let contents = contents(self)?;
        self.depth -= 1;
        match self.lexer.eat_mark('}') {
            true => Ok(contents),
            false => Err(self.lexer.error(open, "this `{` is never closed")),
        }
    }

    /// A statement without its block.
    fn head(&mut self) -> Parsed<Statement> {
        let body = Vec::new();
        Ok(if let Some(operation) = self.verb(|form| !matches!(form, Form::Assigns(..))) {
            match operation.row().form {
                Form::Defines(sort) => operation.assign(self.var(sort)?, Operand::Nil),
                Form::Sets => operation.with_key(self.operand()?, self.key()?, self.operand()?),
                Form::Gets => {
                    let owner = self.operand()?;
                    operation.with_key(Operand::Nil, self.key()?, owner)
                }
                _ => match self.source(operation)? {
                    Operand::Var(object)
                        if operation == Operation::Synchronize && self.block_follows() =>
                    {
                        Statement::Synchronized { object, body }
                    }
                    from => operation.of(from),
                },
            }
        } else if self.lexer.eat_word("repeat") {
            let times = self.lexer.number(MAX_STEPS as u32)?;
            let stepped = self.lexer.eat_word("step");
            let stride = if stepped { self.lexer.number(u32::MAX)? } else { 1 };
            Statement::Repeat { times, stride, body }
        } else if self.lexer.eat_word("on") {
            Statement::On { thread: self.var(Sort::Thread)?, body }
        } else if self.lexer.eat_word("run-loop") {
            Statement::RunLoop(body)
        } else if self.lexer.eat_word("race") {
            Statement::Race(Box::new(Race::of([])))
        } else if self.lexer.eat_word("expect") {
            Statement::Expect(Box::new(self.expectation()?))
        } else {
            self.assignment()?
        })
    }

    /// Takes the next word if it is the verb of an operation whose form `fits`, and no variable.
    fn verb(&mut self, fits: impl Fn(Form) -> bool) -> Option<Operation> {
        let operation = Operation::spelled(self.lexer.word())?;
        let mut ahead = self.lexer.clone();
        ahead.advance();
        let form = operation.row().form;
        // `a = claim` copies a variable of that name, if the script has one.
        let is_copied = matches!(form, Form::Assigns(..) | Form::MayAssign(..))
            && ahead.at_statement_end()
            && self.verbs_used_as_names.contains(&operation);
        if !fits(form) || ahead.continues_a_variable() || is_copied {
            return None;
        }
        self.lexer = ahead;
        Some(operation)
    }

    fn assignment(&mut self) -> Parsed<Statement> {
        let (start, first) = (self.lexer.offset, self.lexer.next.clone());
        let unknown = match self.lexer.word() {
            "soak" => "must be the first statement of its script".into(),
            "side" | "schedule" | "preemptions" | "parallel" => {
                "belongs directly inside `race`".into()
            }
            word if word == "new" || Operation::spelled(word).is_some() => {
                "needs a variable and `=` before it".into()
            }
            word => format!("is no statement, and no `=` follows it{}", suggestion(word)),
        };
        let to = match self.lexer.eat_word("local") {
            true => Some(Operand::Local),
            false if self.at_name() => Some(self.unsorted_var()?.into()),
            false => None,
        };
        let Some(to) = to.filter(|_| self.lexer.eat_mark('=')) else {
            return Err(self.lexer.error(start, format!("{first} {unknown}")));
        };
        let variable = |parser: &mut Self, sort| match to {
            Operand::Var(var) => parser.sort(var, sort, start),
            _ => Err(parser.lexer.error(start, "`local` can only retain, store, claim or load")),
        };
        if self.lexer.eat_word("new") {
            let kind = self.lexer.eat().unwrap_or_default();
            return Ok(Statement::New {
                to: variable(self, Sort::Strong)?,
                kind,
                body: Vec::new(),
            });
        }
        let assigns = |form| matches!(form, Form::Assigns(..) | Form::MayAssign(..));
        let operation = self.verb(assigns).unwrap_or(Operation::StoreStrong);
        if let [Some(sort), _] = operation.row().sorts
            && (to, sort) != (Operand::Local, Sort::Strong)
        {
            variable(self, sort)?;
        }
        let (start, word) = (self.lexer.offset, self.lexer.word().to_owned());
        let statement = operation.assign(to, self.source(operation)?);
        if operation == Operation::StoreStrong && !self.lexer.word().is_empty() {
            return Err(self
                .lexer
                .error(start, format!("`{word:.40}` is no verb{}", suggestion(&word))));
        }
        Ok(statement)
    }

    fn expectation(&mut self) -> Parsed<Expectation> {
        let object = |parser: &mut Self| parser.var(Sort::Strong);
        Ok(if self.lexer.eat_word("dealloc") {
            let none = self.lexer.eat_word("none");
            Expectation::Deallocs(if none { Vec::new() } else { self.list(object)? })
        } else if self.lexer.eat_word("alive") {
            Expectation::Alive(object(self)?)
        } else if self.lexer.eat_word("gone") {
            Expectation::Gone(object(self)?)
        } else if self.lexer.eat_word("live") {
            Expectation::Live(self.lexer.number(u32::MAX)?)
        } else if self.lexer.eat_word("count") {
            Expectation::Count(object(self)?, self.lexer.number(u32::MAX)?)
        } else {
            let start = self.lexer.offset;
            let var = self.unsorted_var()?;
            let name = &self.names[usize::from(var.name)];
            let Some(sort @ (Sort::Strong | Sort::Weak | Sort::Unretained)) = name.sort else {
                let cause = format!(
                    "expected `dealloc`, `alive`, `gone`, `live`, `count` or an object variable \
                     that is named above, found `{}`",
                    name.spelling
                );
                return Err(self.lexer.error(start, cause));
            };
            let nil = self.lexer.eat_word("nil");
            Expectation::Holds(sort, var, if nil { None } else { Some(object(self)?) })
        })
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.lexer.eat_mark(',') {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// The operand that follows an operation's verb.
    fn source(&mut self, operation: Operation) -> Parsed<Operand> {
        match operation.row().sorts[1] {
            None => Ok(Operand::Nil),
            _ if operation.has(Effect::Claims) && self.lexer.at_statement_end() => {
                Ok(Operand::Result)
            }
            Some(Sort::Strong) => self.operand(),
            Some(sort) => Ok(self.var(sort)?.into()),
        }
    }

    fn operand(&mut self) -> Parsed<Operand> {
        let operand = match self.lexer.word() {
            "nil" => Operand::Nil,
            "self" => Operand::Dying,
            "result" => Operand::Result,
            "local" => Operand::Local,
            _ => return Ok(self.var(Sort::Strong)?.into()),
        };
        self.lexer.advance();
        if operand != Operand::Dying || !self.lexer.eat_mark('[') {
            return Ok(operand);
        }
        let level = self.lexer.number(1)?;
        self.lexer.mark(']')?;
        Ok(if level == 0 { Operand::Dying } else { Operand::Parent })
    }

    /// What may follow an owner.
    fn key(&mut self) -> Parsed<Index> {
        if self.lexer.eat_mark('.') { self.index() } else { Ok(Index::At(0)) }
    }

    fn index(&mut self) -> Parsed<Index> {
        match self.lexer.eat_word("i") {
            true => Ok(Index::Loop),
            false => self.lexer.number(MAX_VARIABLES as u32).map(Index::At),
        }
    }

    fn var(&mut self, sort: Sort) -> Parsed<Var> {
        let start = self.lexer.offset;
        if !self.at_name() {
            return Err(self.lexer.expected(&format!("the name of {sort}")));
        }
        let var = self.unsorted_var()?;
        self.sort(var, sort, start)
    }

    /// Settles what `var` holds, or checks that against its earlier use.
    fn sort(&mut self, var: Var, sort: Sort, offset: usize) -> Parsed<Var> {
        let name = &mut self.names[usize::from(var.name)];
        match *name.sort.get_or_insert(sort) {
            known if known == sort => Ok(var),
            known => {
                let cause = format!("`{}` is {known}, but {sort} is needed here", name.spelling);
                Err(self.lexer.error(offset, cause))
            }
        }
    }

    fn unsorted_var(&mut self) -> Parsed<Var> {
        let name = self.name()?;
        if !self.lexer.eat_mark('[') {
            return Ok(Var::plain(name));
        }
        let index = self.index()?;
        self.lexer.mark(']')?;
        Ok(Var { name, index })
    }

    fn at_name(&self) -> bool {
        let word = self.lexer.word();
        word.starts_with(|c: char| c.is_alphabetic() || c == '_') && !KEYWORDS.contains(&word)
    }

    fn name(&mut self) -> Parsed<u16> {
        if !self.at_name() {
            return Err(self.lexer.expected("a name"));
        }
        let number = match self.numbers.get(self.lexer.word()) {
            Some(&number) => number,
            None => {
                let first_seen = self.lexer.offset;
                let number = u16::try_from(self.names.len()).map_err(|_| {
                    self.lexer
                        .error(first_seen, "more than 65536 names; use an array, as in `a[7]`")
                })?;
                let spelling = self.lexer.spelling();
                self.numbers.insert(self.lexer.word().into(), number);
                self.names.push(Name { spelling, first_seen, sort: None, assigned: false });
                number
            }
        };
        self.lexer.advance();
        Ok(number)
    }

    /// The inside of a race's block.
    fn race(&mut self, race: &mut Race, context: Context) -> Parsed<()> {
        self.lexer.skip_breaks();
        while !self.lexer.at_statement_end() {
            if self.lexer.eat_word("side") {
                let inside = context.inside(&Statement::Side(Vec::new()));
                race.sides.push(Statement::Side(self.block(|parser| parser.statements(inside))?));
            } else if self.lexer.eat_word("schedule") {
                race.schedule = self.list(|parser| parser.turn(race.sides.len()))?;
            } else if self.lexer.eat_word("preemptions") {
                race.preemptions = self.lexer.number(Race::MAX_PREEMPTIONS)?;
            } else if self.lexer.eat_word("parallel") {
                race.parallel = self.lexer.number(Race::MAX_ROUNDS)?;
            } else {
                return Err(self.lexer.expected("`side`, `schedule`, `preemptions` or `parallel`"));
            }
            self.lexer.skip_breaks();
        }
        Ok(())
    }

    fn turn(&mut self, sides: usize) -> Parsed<Turn> {
        let number = self.lexer.word().parse().ok().filter(|number| (1..=sides).contains(number));
        let number: usize =
            number.ok_or_else(|| self.lexer.expected("the number of a side above, from 1"))?;
        self.lexer.advance();
        let until =
            self.lexer.eat_word("until").then(|| self.lexer.number(u32::MAX)).transpose()?;
        Ok(Turn { side: number - 1, until })
    }
}
