//! Writes statements one at a time.
//!
//! Any statement would be valid anywhere. But a rough belief about which variables are in use
//! steers most of them away from the null case and from being skipped.

use super::bulk::Arrays;
use super::dice::Dice;
use super::mix::Mix;
use crate::lang::{Context, Effect, Feature, Form, Index, Kind, Operand, Operation, Sort};
use crate::lang::{Statement, Var};
use strum::VariantArray;

#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Do(Operation),
    New,
    Repeat,
    On,
    RunLoop,
}

/// The statements that can have blocks, with the weight of each and the feature that it needs.
const BLOCKS: [(Choice, usize, Option<Feature>); 4] = [
    (Choice::New, 5, None),
    (Choice::Repeat, 5, Some(Feature::Bulk)),
    (Choice::On, 4, Some(Feature::Threads)),
    (Choice::RunLoop, 1, Some(Feature::RunLoop)),
];

/// How many threads a case can have besides its first, and how many pool names each one has.
const THREADS: usize = 3;
const POOL_NAMES: u32 = 5;
/// How deeply generated blocks nest.
pub(super) const NESTING: u32 = 4;

/// What is probably true when the next statement runs.
#[derive(Clone, Copy, Default)]
pub(super) struct Belief {
    /// Bit sets of the strong names that hold an object, and of the registered weak names.
    pub strong: u32,
    pub weak: u32,
    /// How many pools the running block has open, and whether there is one around it.
    pub pools: u32,
    pub has_outer_pool: bool,
    pub has_result: bool,
}

/// Where the next statement goes.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub context: Context,
    pub nesting: u32,
    /// How many times a statement here runs.
    pub runs: u32,
    /// Of every four variables, how many take the index `i`.
    pub indexed: u32,
    /// The first of this block's pool names.
    pub pool_base: u32,
}

pub(super) struct Writer<W> {
    pub mix: Mix,
    words: W,
    menu: Vec<Choice>,
    claims: Vec<Operation>,
    /// The operations on members.
    pub accessors: Vec<Operation>,
    pub kinds: Vec<Kind>,
    pub belief: Belief,
    pub arrays: Arrays,
    /// The owner and key that were last used, which the next statements will probably use too.
    pub focus: Option<(Var, Index)>,
    /// How many pools each other thread has open.
    thread_pools: [u32; THREADS],
}

impl<W: Iterator<Item = u64>> Writer<W> {
    pub fn new(mix: Mix, words: W) -> Self {
        let mut menu = Vec::with_capacity(128);
        for (choice, weight, needs) in BLOCKS {
            if needs.is_none_or(|feature| mix.features.contains(feature)) {
                let boost = if mix.threaded && choice == Choice::On { 4 } else { 1 };
                menu.extend(std::iter::repeat_n(choice, weight * boost));
            }
        }
        let (mut claims, mut accessors) = (Vec::new(), Vec::new());
        for &operation in Operation::ALL {
            let row = operation.row();
            if mix.features.is_superset(row.needs) {
                menu.extend(std::iter::repeat_n(Choice::Do(operation), row.weight));
                if operation.has(Effect::Claims) {
                    claims.extend(std::iter::repeat_n(operation, row.weight));
                } else if operation.has_owner() {
                    accessors.extend(std::iter::repeat_n(operation, row.weight));
                }
            }
        }
        let mut kinds = Vec::with_capacity(32);
        for &kind in Kind::VARIANTS.iter().filter(|kind| mix.features.is_superset(kind.needs())) {
            let weight = match kind {
                Kind::Plain => 8,
                Kind::Traced | Kind::OwnCount => 6,
                Kind::Block => 3,
                _ => 1,
            };
            kinds.extend(std::iter::repeat_n(kind, weight));
        }
        Self {
            mix,
            words,
            menu,
            claims,
            accessors,
            focus: None,
            kinds,
            belief: Belief::default(),
            arrays: Arrays::default(),
            thread_pools: [0; THREADS],
        }
    }

    pub fn program(mut self) -> Vec<Statement> {
        let mut statements = Vec::with_capacity(self.words.size_hint().0 * 3 / 2 + 1);
        if self.mix.outer_pool && self.has(Feature::Pools) {
            statements.push(Statement::push(Var::plain(0)));
            self.belief.has_outer_pool = true;
        }
        let site =
            Site { context: Context::default(), nesting: 0, runs: 1, indexed: 0, pool_base: 1 };
        self.statements(&mut statements, u32::MAX, site);
        statements
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.mix.features.contains(feature)
    }

    /// Adds up to `count` statements, with any that they need before them.
    pub fn statements(&mut self, out: &mut Vec<Statement>, count: u32, site: Site) {
        for _ in 0..count {
            let Some(word) = self.words.next() else {
                return;
            };
            let mut dice = Dice(word);
            let choice = dice.pick(&self.menu);
            if site.context.in_run_loop && dice.one_in(4) {
                out.push(Operation::Wait.of(Operand::Nil));
                self.belief.pools = 0;
            }
            self.statement(out, choice, &mut dice, site);
        }
    }

    fn statement(&mut self, out: &mut Vec<Statement>, choice: Choice, dice: &mut Dice, site: Site) {
        // Switching threads takes as long as a hundred calls.
        let may_switch = !site.context.on_thread && site.runs <= 4;
        let statement = match choice {
            Choice::Repeat | Choice::On | Choice::RunLoop if site.nesting >= NESTING => return,
            Choice::On | Choice::Do(Operation::Exit) if !may_switch => return,
            Choice::Do(Operation::Exit) if site.context.in_dealloc => return,
            Choice::Do(Operation::Synchronize) if site.nesting < NESTING && dice.one_in(2) => {
                let object = self.strong_source(out, dice, site);
                self.focus = Some((object, Index::At(0)));
                self.block(
                    Statement::Synchronized { object, body: Vec::new() },
                    dice.between(1, 4),
                    site,
                )
            }
            Choice::Do(operation) if operation.has_owner() => {
                return self.member(out, operation, dice, site);
            }
            Choice::Do(operation) => return self.operation(out, operation, dice, site),
            Choice::Repeat => return self.bulk(out, dice, site),
            Choice::New => self.new_object(dice, site),
            Choice::On => self.on(dice, site),
            Choice::RunLoop => {
                let outside = self.belief;
                self.belief = Belief { pools: 0, has_outer_pool: true, ..outside };
                let site = Site { pool_base: site.pool_base + outside.pools % POOL_NAMES, ..site };
                let statement =
                    self.block(Statement::RunLoop(Vec::new()), dice.between(1, 8), site);
                self.belief =
                    Belief { strong: self.belief.strong, weak: self.belief.weak, ..outside };
                statement
            }
        };
        out.push(statement);
    }

    /// Chooses an operation's operands by their sorts.
    fn operation(
        &mut self,
        out: &mut Vec<Statement>,
        operation: Operation,
        dice: &mut Dice,
        site: Site,
    ) {
        if operation.has(Effect::Pools) {
            self.ensure_pool(out, site);
        }
        let from = match operation.row().sorts {
            _ if operation.has(Effect::TakesBlock) && dice.one_in(2) => {
                self.new_block(out, dice, site).into()
            }
            [_, Some(Sort::Strong)] => self.object(out, operation, dice, site),
            [_, Some(Sort::Weak)] => self.weak_source(out, dice, site).into(),
            [_, Some(Sort::Pool)] if self.belief.pools > 0 => {
                let open = self.belief.pools;
                self.belief.pools = if dice.one_in(4) { dice.below(open) } else { open - 1 };
                self.belief.has_result = false;
                self.pool(site).into()
            }
            [_, Some(Sort::Pool)] | [Some(Sort::Pool), _] => return self.push(out, site),
            [_, Some(Sort::Thread)] => {
                let thread = dice.below(THREADS as u32);
                self.thread_pools[thread as usize] = 0;
                Var::plain(thread as u16).into()
            }
            [_, None | Some(Sort::Unretained)] => Operand::Nil,
        };
        self.finish(out, operation, from, dice, site);
        if operation.has(Effect::Returns)
            && !self.claims.is_empty()
            && dice.one_in(self.mix.claim_odds)
        {
            if dice.one_in(4) {
                out.push(Operation::Later.of(Operand::Nil));
            }
            self.finish(out, dice.pick(&self.claims), Operand::Result, dice, site);
        }
    }

    /// Chooses where the result goes, and notes what the statement will have done.
    fn finish(
        &mut self,
        out: &mut Vec<Statement>,
        operation: Operation,
        from: Operand,
        dice: &mut Dice,
        site: Site,
    ) {
        let to = match operation.row().form {
            Form::Bare | Form::Takes(_) | Form::Sets | Form::Gets => Operand::Nil,
            Form::MayAssign(..) if dice.one_in(2) => Operand::Nil,
            // A copy or a move needs a variable that is not registered, and so does filling with zeros.
            Form::Assigns(Sort::Weak, Sort::Weak) | Form::Defines(_) => {
                self.weak_target(dice, site, !self.belief.weak).into()
            }
            Form::Assigns(Sort::Weak, _) => self.weak_target(dice, site, 0).into(),
            Form::Assigns(..) | Form::MayAssign(..) => {
                match from.is_dying() || site.context.in_dealloc && dice.one_in(6) {
                    true => Operand::Local,
                    false => self.strong_target(dice, site).into(),
                }
            }
        };
        match (to, from) {
            (Operand::Var(emptied), Operand::Nil)
                if operation.row().form.assigns() == Some(Sort::Strong) =>
            {
                self.belief.strong &= !(1 << emptied.name);
            }
            (_, Operand::Var(emptied))
                if operation.has(Effect::Consumes) && !self.arrays.is_strong(emptied) =>
            {
                self.belief.strong &= !(1 << emptied.name);
            }
            (_, Operand::Var(destroyed))
                if operation.has(Effect::Unregisters) && !self.arrays.is_weak(destroyed) =>
            {
                self.belief.weak &= !(1 << destroyed.name);
            }
            _ => {}
        }
        let clears_result = operation.has(Effect::Claims) || operation.has(Effect::Consumes);
        self.belief.has_result =
            operation.has(Effect::Pools) || self.belief.has_result && !clears_result;
        out.push(operation.assign(to, from));
    }

    /// Adds `count` statements to the block of `statement`.
    pub fn block(&mut self, mut statement: Statement, count: u32, site: Site) -> Statement {
        let site = site.inside(&statement);
        let body = statement.body_mut().expect("it has a block");
        body.reserve(count as usize + 2);
        self.statements(body, count, site);
        statement
    }

    fn on(&mut self, dice: &mut Dice, site: Site) -> Statement {
        let thread = dice.below(THREADS as u32).min(self.mix.width - 1);
        let outside = self.belief;
        let pools = self.thread_pools[thread as usize];
        self.belief = Belief { pools, has_outer_pool: false, has_result: false, ..outside };
        let site = Site { pool_base: 1 + (2 + thread) * POOL_NAMES, ..site };
        let statement = self.block(
            Statement::On { thread: Var::plain(thread as u16), body: Vec::new() },
            dice.between(1, 8),
            site,
        );
        self.thread_pools[thread as usize] = self.belief.pools;
        self.belief = Belief { strong: self.belief.strong, weak: self.belief.weak, ..outside };
        statement
    }

    fn pool(&self, site: Site) -> Var {
        Var::plain((site.pool_base + self.belief.pools % POOL_NAMES) as u16)
    }

    fn push(&mut self, out: &mut Vec<Statement>, site: Site) {
        if self.arrays.may_nest(site.runs) {
            out.push(Statement::push(self.pool(site)));
            self.belief.pools += 1;
        }
    }

    pub fn ensure_pool(&mut self, out: &mut Vec<Statement>, site: Site) {
        if self.belief.pools == 0 && !self.belief.has_outer_pool && !self.mix.reckless {
            self.push(out, site);
        }
    }

    pub fn new_object(&mut self, dice: &mut Dice, site: Site) -> Statement {
        let to = self.strong_target(dice, site);
        self.new_object_in(to, dice, site)
    }

    pub fn new_object_in(&mut self, to: Var, dice: &mut Dice, site: Site) -> Statement {
        let kind = dice.pick(&self.kinds);
        let statement = Statement::New { to, kind, body: Vec::new() };
        let may_have_body = self.has(Feature::Bodies) && kind.is_mortal() && site.nesting < NESTING;
        if !may_have_body || site.runs > super::bulk::LARGE || !dice.one_in(4) {
            return statement;
        }
        let count = dice.pick(&[1, 1, 2, 2, 3, 4, 6]);
        self.with_body(to, kind, site, |writer, body, site| writer.statements(body, count, site))
    }

    /// `to = new kind`, with the dealloc body that `write` gives it.
    pub fn with_body(
        &mut self,
        to: Var,
        kind: Kind,
        site: Site,
        write: impl FnOnce(&mut Self, &mut Vec<Statement>, Site),
    ) -> Statement {
        let (outside, mut body) = (self.belief, Vec::with_capacity(4));
        self.belief = Belief { pools: 0, has_outer_pool: true, has_result: false, ..outside };
        let site = Site { pool_base: 1 + (2 + THREADS as u32) * POOL_NAMES + site.nesting, ..site };
        write(self, &mut body, site.inside(&Statement::plain_object(to)));
        self.belief = outside;
        Statement::New { to, kind, body }
    }

    /// A variable that has just been given a block.
    pub fn new_block(&mut self, out: &mut Vec<Statement>, dice: &mut Dice, site: Site) -> Var {
        let (to, kind) = (self.strong_target(dice, site), dice.pick(&self.kinds));
        out.push(Statement::New {
            to,
            kind: if kind.is_block() { kind } else { Kind::Block },
            body: Vec::new(),
        });
        to
    }

    /// An object for `operation` to act on.
    pub fn object(
        &mut self,
        out: &mut Vec<Statement>,
        operation: Operation,
        dice: &mut Dice,
        site: Site,
    ) -> Operand {
        let result_odds = if operation.has(Effect::Claims) { 2 } else { 12 };
        let may_borrow = self.belief.has_result && !operation.has(Effect::Consumes);
        let unbalances = operation.has(Effect::Consumes) || operation.has(Effect::Pools);
        match dice.below(12) {
            11 => Operand::Nil,
            0..4 if site.context.in_dealloc && self.has(Feature::DyingSelf) => {
                match dice.one_in(4) {
                    _ if unbalances && !self.mix.reckless => Operand::Local,
                    true => Operand::Parent,
                    false => Operand::Dying,
                }
            }
            0..8 if site.context.beside_dealloc
                && !site.context.in_dealloc
                && self.has(Feature::DyingSelf)
                && operation.needs_no_reference() =>
            {
                Operand::Dying
            }
            4 if site.context.in_dealloc => Operand::Local,
            _ if may_borrow && dice.one_in(result_odds) => Operand::Result,
            _ => self.strong_source(out, dice, site).into(),
        }
    }

    /// A strong variable that probably holds an object, which is made first if none does.
    pub fn strong_source(&mut self, out: &mut Vec<Statement>, dice: &mut Dice, site: Site) -> Var {
        if self.belief.strong == 0 {
            let to = self.strong_target(dice, site);
            out.push(self.new_object_in(to, dice, site));
            return to;
        }
        let name = self.name(dice, self.belief.strong);
        self.element(name, self.arrays.strong[usize::from(name)], dice, site)
    }

    pub fn strong_target(&mut self, dice: &mut Dice, site: Site) -> Var {
        let preferred = if dice.one_in(4) { 0 } else { !self.belief.strong };
        let name = self.name(dice, preferred);
        self.belief.strong |= 1 << name;
        self.element(name, self.arrays.strong[usize::from(name)], dice, site)
    }

    /// A weak variable that is probably registered, which is initialised first if none is.
    pub fn weak_source(&mut self, out: &mut Vec<Statement>, dice: &mut Dice, site: Site) -> Var {
        if self.belief.weak == 0 && self.has(Feature::Zeroed) && dice.one_in(6) {
            let to = self.weak_target(dice, site, 0);
            out.push(Operation::Zero.assign(to, Operand::Nil));
            return to;
        } else if self.belief.weak == 0 {
            let from = self.strong_source(out, dice, site);
            let to = self.weak_target(dice, site, 0);
            out.push(Operation::StoreWeak.assign(to, from));
            return to;
        }
        // Now and then an unregistered one, whose poison is then checked.
        let preferred = if dice.one_in(16) { 0 } else { self.belief.weak };
        let name = self.name(dice, preferred);
        self.element(name, self.arrays.weak[usize::from(name)], dice, site)
    }

    pub fn weak_target(&mut self, dice: &mut Dice, site: Site, preferred: u32) -> Var {
        let mut name = self.name(dice, preferred);
        if preferred != 0 && preferred & 1 << name == 0 {
            name = self.mix.width as u16; // All are taken, so use a spare.
        }
        self.belief.weak |= 1 << name;
        self.element(name, self.arrays.weak[usize::from(name)], dice, site)
    }

    /// A name at random, or the next one from there that is in `preferred`.
    fn name(&self, dice: &mut Dice, preferred: u32) -> u16 {
        let start = dice.below(self.mix.width);
        let preferred = preferred & ((2 << self.mix.width) - 1);
        // The first of: a preferred name from `start` on, any preferred name, and `start` itself.
        let candidates = preferred >> start << start | preferred << 8 | 1 << (16 + start);
        (candidates.trailing_zeros() % 8) as u16
    }

    fn element(&self, name: u16, length: u32, dice: &mut Dice, site: Site) -> Var {
        let index = match () {
            () if site.indexed > 0 && dice.below(4) < site.indexed => Index::Loop,
            () if length > 1 && dice.one_in(2) => Index::At(dice.below(length)),
            () => Index::At(0),
        };
        Var { name, index }
    }
}

impl Site {
    /// The site of the statements in `statement`'s block.
    pub fn inside(self, statement: &Statement) -> Self {
        Self { context: self.context.inside(statement), nesting: self.nesting + 1, ..self }
    }
}
