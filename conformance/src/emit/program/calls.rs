//! The C of a statement that has no block: its call, and the checks of what that gives.

use super::Translator;
use crate::emit::conditions::{choose, indent};
use crate::emit::record::{Execution, Number};
use crate::emit::source::is_given_its_variable;
use crate::lang::{Effect, Form, Gives, Index, Kind, Operand, Operation, Sort, Statement};
use rustc_hash::FxHashMap;

/// A statement without a block, and the one before it.
pub(super) struct Site<'a> {
    pub number: Number,
    pub operation: Operation,
    pub to: Operand,
    pub from: Operand,
    pub key: Index,
    pub previous: Option<&'a Statement>,
}

/// The part of an [`Execution`] that decides its C.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path {
    operation: Option<Operation>,
    returned_by: Option<Operation>,
    had_nil: bool,
    gave_nil: bool,
    is_certain: bool,
    was_unregistered: bool,
    kind: Kind,
    count: u32,
}

impl Translator<'_> {
    /// The C for all the runs of a statement, and how many ranges of them it tells apart.
    pub(super) fn each_run(&self, site: &Site, is_checked: bool) -> (String, usize) {
        let path = |run: &Execution| Path {
            operation: run.call.map(|call| call.operation),
            returned_by: run.call.and_then(|call| call.returned_by),
            had_nil: run.had_nil,
            gave_nil: run.gave_nil,
            is_certain: run.is_certain || self.checks.exact,
            was_unregistered: run.was_unregistered,
            kind: self.recording.origins[run.call.map_or(0, |call| call.object.index())].kind,
            count: run.count,
        };
        let runs = &self.runs[site.number];
        let mut texts = FxHashMap::default();
        for path in runs.iter().copied().map(path) {
            texts.entry(path).or_insert_with(|| self.one_run(site, path, is_checked));
        }
        choose(&Vec::from_iter(runs.iter().map(|run| (run.i, texts[&path(run)].as_str()))))
    }

    fn one_run(&self, site: &Site, path: Path, is_checked: bool) -> String {
        let Site { number, to, from, .. } = *site;
        let [to_sort, from_sort] = site.operation.row().sorts;
        let weak = if to_sort == Some(Sort::Weak) { to } else { from };
        let untouched = match path.was_unregistered && self.checks.untouched.contains(&number) {
            true => format!(
                "assert({} == {});\n",
                self.operand(Sort::Weak, weak, false),
                self.last(weak)
            ),
            false => String::new(),
        };
        // A needless destroy can repair a leak.
        let ends_soak = self.explicit.is_soak && number >= self.explicit.cleanup;
        let is_needless =
            |operation: &Operation| *operation == Operation::Destroy && path.had_nil && ends_soak;
        if site.operation == Operation::Unretained && self.is_race {
            let [to, from] = [(Sort::Unretained, to), (Sort::Strong, from)]
                .map(|(sort, it)| self.operand(sort, it, false));
            return format!("{to} = {from};\n");
        }
        let Some(operation) = path.operation.filter(|it| !is_needless(it)) else {
            return untouched;
        };
        // At a call site, the object is the one that the statement before returns.
        let (giver, from) = match (path.returned_by, site.previous) {
            (Some(returner), Some(&Statement::Do { from, .. })) => (returner, from),
            _ => (operation, from),
        };
        let mut source =
            from_sort.map_or(String::new(), |sort| self.operand(sort, from, path.had_nil));
        let mut local = String::new();
        if giver.has(Effect::Consumes) && self.is_emptied(from) {
            source = format!("take(&{source})");
            if is_checked && operation.row().gives == Gives::Argument {
                local =
                    format!("id object = {};\n", std::mem::replace(&mut source, "object".into()));
            }
        }
        if site.operation == Operation::StoreUnretained {
            let call =
                self.call(site, operation, path, &format!("borrow({source})")).unwrap_or_default();
            return format!("{call};\ngive_back({source});\n")
                + &self.remember(operation, to, from, &source);
        }
        let checks_life = self.is_race && from_sort == Some(Sort::Strong) && source != "NULL";
        let argument = if checks_life { format!("alive({source})") } else { source.clone() };
        let Some(mut call) = self.call(site, operation, path, &argument) else { return untouched };
        if self.is_race && operation.row().gives == Gives::Member {
            call = format!("alive({call})");
        } else if self.is_race
            && operation.row().gives == Gives::Loaded
            && operation != Operation::Peek
        {
            let is_never_nil = self.in_side && self.checks.loads_give_objects;
            call =
                format!("alive({})", if is_never_nil { format!("not_null({call})") } else { call });
        }
        let mut expected =
            is_checked.then(|| self.expected(site, operation, path, from, &source)).flatten();
        if self.recording.lenders.contains(&number) && source != "result" {
            call = if expected.is_some() {
                format!("(result = {call})")
            } else {
                format!("result = {call}")
            };
        }
        if !path.is_certain && expected.take().is_some() {
            let origins = self.recording.origins[1..].iter();
            let made = origins.filter(|it| self.checks.counted.contains(&it.statement)).count();
            let is_alive = format!("loaded == {} && deallocs < {made}", self.last(from));
            local = format!("id loaded = {call};\nassert(!loaded || ({is_alive}));\n");
            call = "loaded".into();
        }
        let is_assigned = to_sort.is_some() && !is_given_its_variable(operation);
        let code = match expected {
            None if is_assigned => self.assign(number, to, &call),
            None if operation == Operation::Peek || call == "loaded" => String::new(),
            None => format!("{call};\n"),
            Some(value) if is_assigned && (to != Operand::Nil || value != "NULL") => {
                format!("assert({call} == {value});\n{}", self.assign(number, to, &value))
            }
            Some(value) => format!("assert({call} == {value});\n"),
        };
        let code =
            if local.is_empty() { code } else { format!("{{\n{}}}\n", indent(&(local + &code))) };
        // The old value's dealloc may get the member.
        let is_noted = self.keeps_members && operation.row().form == Form::Sets && !path.had_nil;
        let note =
            if is_noted { format!("{} = {source};\n", self.last_set(site)) } else { String::new() };
        untouched + &note + &code + &self.remember(operation, to, from, &source)
    }

    /// What a call must give, if anything is demanded.
    fn expected(
        &self,
        site: &Site,
        operation: Operation,
        path: Path,
        from: Operand,
        source: &str,
    ) -> Option<String> {
        match operation.row().gives {
            Gives::Nothing => None,
            // No violation is ever judged by a weak variable's bits, or by a count.
            Gives::Loaded if operation == Operation::Peek && !self.checks.exact => None,
            Gives::Value => {
                (operation == Operation::Count && self.checks.exact).then(|| path.count.to_string())
            }
            Gives::Argument => Some(source.into()),
            Gives::Stored if path.gave_nil && !path.had_nil => Some("NULL".into()),
            Gives::Stored => Some(source.into()),
            Gives::Loaded | Gives::Member if path.gave_nil => Some("NULL".into()),
            Gives::Loaded => Some(self.last(from)),
            Gives::Member => Some(self.last_set(site)),
        }
    }

    /// The expression that makes an operation's call, if it makes one.
    fn call(&self, site: &Site, operation: Operation, path: Path, source: &str) -> Option<String> {
        let [to_sort, from_sort] = operation.row().sorts;
        let variable = to_sort.filter(|_| is_given_its_variable(operation));
        let variable = variable.map(|sort| format!("&{}", self.operand(sort, site.to, false)));
        let argument =
            from_sort.map(|sort| format!("{}{source}", if sort == Sort::Weak { "&" } else { "" }));
        let arguments = Vec::from_iter(variable.into_iter().chain(argument)).join(", ");
        Some(match (operation, path.returned_by) {
            (_, Some(returner)) => self.target.hand_off(operation, returner, source),
            _ if operation.has(Effect::Claims) => format!("claim_later({operation}, {source})"),
            (Operation::StoreStrong, _) if self.checks.stored => {
                format!("STORE_STRONG({arguments})")
            }
            _ if operation.row().form.has_key() => self.access(site, source),
            (Operation::Synchronize, _) => {
                format!("{operation}({source}), objc_sync_exit({source})")
            }
            _ if operation.symbol().is_some() => format!("{operation}({arguments})"),
            (Operation::Clear, _) => format!("objc_storeWeak({arguments}, NULL)"),
            (Operation::Peek, _) => source.into(),
            (Operation::Count, _) => format!("arc_port_retain_count({source})"),
            (Operation::Send, _) => self.target.send(source),
            (Operation::Associate, _) => self.target.associate(source, path.kind)?,
            (Operation::SetClass, _) => self.target.set_class(source),
            (Operation::Zero, _) => format!("{} = NULL", self.operand(Sort::Weak, site.to, false)),
            (Operation::Wait, _) => "arc_port_run_loop(BEFORE_WAITING)".into(),
            (Operation::Exit, _) => format!("exit_thread(&{source})"),
            _ => unreachable!("{operation} is no entry point, and has no C of its own"),
        })
    }

    /// Gives `value` to a variable, and releases what the model found there.
    pub(super) fn assign(&self, number: Number, to: Operand, value: &str) -> String {
        let runs = || self.runs[number].iter().filter(|run| run.call.is_some());
        let is_uncertain = !self.recording.indeterminate.is_empty();
        let is_pool =
            runs().any(|run| run.call.is_some_and(|call| call.operation == Operation::Push));
        let variable = self.operand(if is_pool { Sort::Pool } else { Sort::Strong }, to, false);
        let releases = is_uncertain && !is_pool || runs().any(|run| run.released);
        match (to, releases) {
            (Operand::Nil, true) => format!("objc_release({value});\n"),
            (Operand::Nil, false) => format!("{value};\n"),
            (_, true) => format!("replace(&{variable}, {value});\n"),
            (_, false) if variable == value => String::new(),
            (_, false) => format!("{variable} = {value};\n"),
        }
    }

    /// Keeps a weak variable's `_last` up to date. A destroyed variable is left holding it, as a
    /// reused stack slot might be.
    fn remember(&self, operation: Operation, to: Operand, from: Operand, source: &str) -> String {
        match operation.row().sorts {
            _ if !self.keeps_last => String::new(),
            [Some(Sort::Weak), Some(Sort::Weak)] => {
                format!("{} = {};\n", self.last(to), self.last(from))
            }
            [Some(Sort::Weak), _] if source == "NULL" || operation == Operation::Zero => {
                format!("{} = POISON;\n", self.last(to))
            }
            [Some(Sort::Weak), _] if self.is_emptied(from) => {
                format!("{} = {source} ? {source} : POISON;\n", self.last(to))
            }
            [Some(Sort::Weak), _] => format!("{} = {source};\n", self.last(to)),
            _ if operation.has(Effect::Unregisters) => format!("{source} = {};\n", self.last(from)),
            _ => String::new(),
        }
    }
}
