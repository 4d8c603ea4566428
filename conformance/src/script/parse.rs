//! Turns text into a script.

use super::Script;
use super::lex::{Lexer, Token};
use crate::feature::Feature;
use crate::port::Kind;
use crate::program::{
    Context, Expectation, Gain, Index, MAX_NESTING, MAX_STEPS, MAX_VARIABLES, Move, Op, Operand,
    Place, Plan, Program, Race, Sort, Transfer, Var, Verb, WeakVerb,
};
use crate::text::SyntaxError;
use std::collections::HashMap;

type Parsed<T> = Result<T, SyntaxError>;

/// Words that cannot name a variable, besides the verbs. Adding one would break stored scripts.
const KEYWORDS: [&str; 26] = [
    "alive",
    "claim",
    "dealloc",
    "declare",
    "exit",
    "expect",
    "gone",
    "live",
    "local",
    "new",
    "nil",
    "none",
    "on",
    "pop",
    "push",
    "race",
    "repeat",
    "result",
    "retain",
    "run-loop",
    "self",
    "soak",
    "unretained",
    "wait",
    "weak",
    "weak-or-nil",
];

pub(super) fn script(text: &str) -> Parsed<Script> {
    let mut parser =
        Parser { lexer: Lexer::new(text), numbers: HashMap::new(), names: Vec::new(), depth: 0 };
    parser.lexer.skip_breaks();
    let start = parser.lexer.offset;
    if parser.lexer.eat_word("race") {
        return parser.race().map(Script::Race);
    }
    if !parser.lexer.eat_word("soak") {
        return parser.program(start).map(Script::Program);
    }
    let repeats = parser.lexer.number(Script::MAX_REPEATS)?;
    parser.end_of_statement()?;
    let program = parser.program(start)?;
    if Plan::new(&program).features.contains(Feature::Threads) {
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

struct Name<'t> {
    spelling: &'t str,
    first_seen: usize,
    /// Unknown while it has only been declared, or only stood before an `=`.
    sort: Option<Sort>,
    assigned: bool,
}

struct Parser<'t> {
    lexer: Lexer<'t>,
    numbers: HashMap<String, u16>,
    names: Vec<Name<'t>>,
    depth: usize,
}

impl Parser<'_> {
    fn program(&mut self, start: usize) -> Parsed<Program> {
        let ops = self.statements(Context::default())?;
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
        let program = Program { ops, names };
        match Plan::new(&program).excess() {
            Some(excess) => Err(self.lexer.error(start, excess)),
            None => Ok(program),
        }
    }

    fn statements(&mut self, context: Context) -> Parsed<Vec<Op>> {
        let mut ops = Vec::new();
        loop {
            self.lexer.skip_breaks();
            if self.lexer.at_statement_end() {
                return Ok(ops);
            }
            if self.lexer.eat_word("declare") {
                for name in self.list(Self::name)? {
                    self.names[usize::from(name)].assigned = true;
                }
            } else {
                ops.push(self.statement(context)?);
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

    fn statement(&mut self, context: Context) -> Parsed<Op> {
        let start = self.lexer.offset;
        let mut op = self.head()?;
        let inside = context.inside(&op);
        let takes_block = !matches!(op, Op::New { .. }) || self.block_follows();
        if takes_block && let Some(body) = op.body_mut() {
            *body = self.block(|parser| parser.statements(inside))?;
        }
        if let Some(objection) = context.objection(&op) {
            return Err(self.lexer.error(start, objection));
        }
        if let Some((_, var)) = op.target() {
            self.names[usize::from(var.name)].assigned = true;
        }
        Ok(op)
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
    fn head(&mut self) -> Parsed<Op> {
        let body = Vec::new();
        Ok(if let Some(verb) = self.lexer.eat::<Verb>() {
            Op::Use(verb, self.operand_or_result(verb == Verb::UnsafeClaim)?)
        } else if let Some(verb) = self.lexer.eat::<WeakVerb>() {
            Op::UseWeak(verb, self.var(Sort::Weak)?)
        } else if self.lexer.eat_word("push") {
            Op::Push(self.var(Sort::Pool)?)
        } else if self.lexer.eat_word("pop") {
            Op::Pop(self.var(Sort::Pool)?)
        } else if self.lexer.eat_word("repeat") {
            let times = self.lexer.number(MAX_STEPS as u32)?;
            let stepped = self.lexer.eat_word("step");
            let stride = if stepped { self.lexer.number(u32::MAX)? } else { 1 };
            Op::Repeat { times, stride, body }
        } else if self.lexer.eat_word("on") {
            Op::On { thread: self.var(Sort::Thread)?, body }
        } else if self.lexer.eat_word("exit") {
            Op::Exit(self.var(Sort::Thread)?)
        } else if self.lexer.eat_word("run-loop") {
            Op::RunLoop(body)
        } else if self.lexer.eat_word("wait") {
            Op::Wait
        } else if self.lexer.eat_word("expect") {
            Op::Expect(Box::new(self.expectation()?))
        } else {
            self.assignment()?
        })
    }

    fn assignment(&mut self) -> Parsed<Op> {
        let (start, first) = (self.lexer.offset, self.lexer.next.clone());
        let unknown = match self.lexer.word() {
            "soak" | "race" => "must be the first statement of its script",
            "new" | "retain" | "claim" | "weak" | "copy" | "move" => {
                "needs a variable and `=` before it"
            }
            _ => "is no statement, and no `=` follows it",
        };
        let to = match self.lexer.eat_word("local") {
            true => Some(Place::Local),
            false if self.at_name() => Some(Place::Var(self.unsorted_var()?)),
            false => None,
        };
        let Some(to) = to.filter(|_| self.lexer.eat_mark('=')) else {
            return Err(self.lexer.error(start, format!("{first} {unknown}")));
        };
        let variable = |parser: &mut Self, sort| match to {
            Place::Var(var) => parser.sort(var, sort, start),
            Place::Local => {
                Err(parser.lexer.error(start, "`local` can only retain, store, claim or load"))
            }
        };
        let or_nil = self.lexer.eat_word("weak-or-nil");
        if or_nil || self.lexer.eat_word("weak") {
            return Ok(Op::Weak { to: variable(self, Sort::Weak)?, from: self.operand()?, or_nil });
        } else if let Some(how) = self.lexer.eat::<Transfer>() {
            return Ok(Op::Transfer {
                to: variable(self, Sort::Weak)?,
                how,
                from: self.var(Sort::Weak)?,
            });
        } else if self.lexer.eat_word("unretained") {
            return Ok(Op::Unretained {
                to: variable(self, Sort::Unretained)?,
                from: self.operand()?,
            });
        } else if self.lexer.eat_word("new") {
            let kind = self.lexer.eat().unwrap_or_default();
            return Ok(Op::New { to: variable(self, Sort::Strong)?, kind, body: Vec::new() });
        }
        if to != Place::Local {
            variable(self, Sort::Strong)?;
        }
        let how = if self.lexer.eat_word("load") {
            return Ok(Op::Load { to, from: self.var(Sort::Weak)? });
        } else if self.lexer.eat_word("retain") {
            Gain::Retain
        } else if self.lexer.eat_word("claim") {
            Gain::Claim
        } else {
            Gain::Store
        };
        Ok(Op::Assign { to, how, from: self.operand_or_result(how == Gain::Claim)? })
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

    fn operand_or_result(&mut self, optional: bool) -> Parsed<Operand> {
        match optional && self.lexer.at_statement_end() {
            true => Ok(Operand::Result),
            false => self.operand(),
        }
    }

    fn operand(&mut self) -> Parsed<Operand> {
        let operand = match self.lexer.word() {
            "nil" => Operand::Nil,
            "self" => Operand::Dying,
            "result" => Operand::Result,
            "local" => Operand::Place(Place::Local),
            _ => return Ok(self.var(Sort::Strong)?.into()),
        };
        self.lexer.advance();
        Ok(operand)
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
        let index = match self.lexer.eat_word("i") {
            true => Index::Loop,
            false => Index::At(self.lexer.number(MAX_VARIABLES as u32)?),
        };
        self.lexer.mark(']')?;
        Ok(Var { name, index })
    }

    fn at_name(&self) -> bool {
        let word = self.lexer.word();
        word.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && !KEYWORDS.contains(&word)
            && word.parse::<Verb>().is_err()
            && word.parse::<WeakVerb>().is_err()
            && word.parse::<Transfer>().is_err()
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

    fn race(&mut self) -> Parsed<Race> {
        let rounds = self.lexer.number(Race::MAX_ROUNDS)?;
        let start = self.lexer.offset;
        let kind: Kind = self.lexer.eat().unwrap_or_default();
        if !kind.is_mortal() {
            return Err(self.lexer.error(start, "a race needs objects that can be deallocated"));
        }
        let sides = [self.block(Self::moves)?, self.block(Self::moves)?];
        self.lexer.skip_breaks();
        match self.lexer.next {
            Token::End => Ok(Race { rounds, kind, sides }),
            _ => Err(self.lexer.expected("nothing after a race's two blocks")),
        }
    }

    fn moves(&mut self) -> Parsed<Vec<Move>> {
        let mut moves = Vec::new();
        self.lexer.skip_breaks();
        while !self.lexer.at_statement_end() {
            let start = self.lexer.offset;
            let mut words = Vec::new();
            while !self.lexer.at_statement_end() {
                words.push(self.lexer.spelling().to_lowercase());
                self.lexer.advance();
            }
            moves.push(words.join(" ").parse().map_err(|_| {
                let all = <Move as strum::VariantArray>::VARIANTS.iter().map(Move::to_string);
                let all = all.collect::<Vec<_>>().join("; ");
                self.lexer.error(start, format!("a race can only use these steps: {all}"))
            })?);
            self.lexer.skip_breaks();
        }
        Ok(moves)
    }
}
