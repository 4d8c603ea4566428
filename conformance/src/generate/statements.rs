//! Writes statements one at a time.
//!
//! Any statement would be valid anywhere. But a rough belief about which variables are in use
//! steers most of them away from the null case and from being skipped.

use super::bulk::Arrays;
use super::dice::Dice;
use crate::feature::{Feature, Features};
use crate::port::Kind;
use crate::program::{Context, Gain, Index, Op, Operand, Place, Transfer, Var, Verb, WeakVerb};
use strum::VariantArray;

/// The character of one case.
#[derive(Clone, Copy)]
pub(super) struct Mix {
    pub features: Features,
    /// The most times that any statement runs.
    pub scale: u32,
    /// How many strong names, and how many weak ones, it uses.
    pub width: u32,
    /// Whether it starts with a pool that it never pops.
    pub outer_pool: bool,
    /// Whether it makes calls that only reference behaviour makes valid.
    pub reckless: bool,
    /// Whether it switches threads far more often than usual.
    pub threaded: bool,
    /// A return is claimed at once, one time in this many.
    pub eager_claims: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Choice {
    Push,
    Pop,
    New,
    Gain(Gain),
    Use(Verb),
    Weak { or_nil: bool },
    Load,
    UseWeak(WeakVerb),
    Transfer(Transfer),
    Repeat,
    On,
    Exit,
    RunLoop,
}

/// Each choice, its weight, and the feature that it needs.
const MENU: [(Choice, usize, Option<Feature>); 28] = [
    (Choice::New, 5, None),
    (Choice::Use(Verb::Release), 4, None),
    (Choice::Push, 4, Some(Feature::Pools)),
    (Choice::Pop, 4, Some(Feature::Pools)),
    (Choice::Gain(Gain::Retain), 2, Some(Feature::Retain)),
    (Choice::Gain(Gain::Store), 3, Some(Feature::StoreStrong)),
    (Choice::Gain(Gain::Claim), 2, Some(Feature::Claim)),
    (Choice::Use(Verb::Autorelease), 5, Some(Feature::Autorelease)),
    (Choice::Use(Verb::RetainAutorelease), 3, Some(Feature::RetainAutorelease)),
    (Choice::Use(Verb::Return), 3, Some(Feature::Return)),
    (Choice::Use(Verb::RetainReturn), 3, Some(Feature::RetainReturn)),
    (Choice::Use(Verb::UnsafeClaim), 1, Some(Feature::UnsafeClaim)),
    (Choice::Use(Verb::Count), 2, Some(Feature::Count)),
    (Choice::Use(Verb::Send), 2, Some(Feature::Send)),
    (Choice::Use(Verb::Associate), 2, Some(Feature::Associate)),
    (Choice::Weak { or_nil: false }, 6, Some(Feature::Weak)),
    (Choice::Weak { or_nil: true }, 2, Some(Feature::WeakOrNil)),
    (Choice::Load, 2, Some(Feature::Load)),
    (Choice::UseWeak(WeakVerb::Load), 2, Some(Feature::Load)),
    (Choice::UseWeak(WeakVerb::LoadAutorelease), 2, Some(Feature::LoadAutorelease)),
    (Choice::UseWeak(WeakVerb::Destroy), 3, Some(Feature::Destroy)),
    (Choice::UseWeak(WeakVerb::Peek), 1, Some(Feature::Peek)),
    (Choice::Transfer(Transfer::Copy), 2, Some(Feature::Copy)),
    (Choice::Transfer(Transfer::Move), 2, Some(Feature::Move)),
    (Choice::Repeat, 5, Some(Feature::Bulk)),
    (Choice::On, 4, Some(Feature::Threads)),
    (Choice::Exit, 1, Some(Feature::Threads)),
    (Choice::RunLoop, 1, Some(Feature::RunLoop)),
];

/// How many threads a case can have besides its first, and how many pool names each one has.
const THREADS: usize = 3;
const POOL_NAMES: u32 = 5;
/// How deeply generated blocks nest.
const NESTING: u32 = 4;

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
    kinds: Vec<Kind>,
    pub belief: Belief,
    pub arrays: Arrays,
    /// How many pools each other thread has open.
    thread_pools: [u32; THREADS],
}

impl<W: Iterator<Item = u64>> Writer<W> {
    pub fn new(mix: Mix, words: W) -> Self {
        let mut menu = Vec::with_capacity(96);
        for (choice, weight, needs) in MENU {
            if needs.is_none_or(|feature| mix.features.contains(feature)) {
                let boost = if mix.threaded && choice == Choice::On { 4 } else { 1 };
                menu.extend(std::iter::repeat_n(choice, weight * boost));
            }
        }
        let mut kinds = Vec::with_capacity(24);
        for &kind in Kind::VARIANTS.iter().filter(|kind| mix.features.is_superset(kind.needs())) {
            kinds.extend(std::iter::repeat_n(kind, if kind.is_mortal() { 4 } else { 1 }));
        }
        Self {
            mix,
            words,
            menu,
            kinds,
            belief: Belief::default(),
            arrays: Arrays::default(),
            thread_pools: [0; THREADS],
        }
    }

    pub fn program(mut self) -> Vec<Op> {
        let mut ops = Vec::with_capacity(self.words.size_hint().0 * 3 / 2 + 1);
        if self.mix.outer_pool && self.has(Feature::Pools) {
            ops.push(Op::Push(Var::plain(0)));
            self.belief.has_outer_pool = true;
        }
        let site =
            Site { context: Context::default(), nesting: 0, runs: 1, indexed: 0, pool_base: 1 };
        self.statements(&mut ops, u32::MAX, site);
        ops
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.mix.features.contains(feature)
    }

    /// Adds up to `count` statements, with any that they need before them.
    pub fn statements(&mut self, out: &mut Vec<Op>, count: u32, site: Site) {
        for _ in 0..count {
            let Some(word) = self.words.next() else {
                return;
            };
            let mut dice = Dice(word);
            let choice = dice.pick(&self.menu);
            if site.context.in_run_loop && dice.one_in(4) {
                out.push(Op::Wait);
                self.belief.pools = 0;
            }
            self.statement(out, choice, &mut dice, site);
        }
    }

    fn statement(&mut self, out: &mut Vec<Op>, choice: Choice, dice: &mut Dice, site: Site) {
        let outermost = !site.context.in_dealloc && !site.context.on_thread;
        let op = match choice {
            Choice::Repeat | Choice::On | Choice::RunLoop if site.nesting >= NESTING => return,
            // Switching threads takes as long as a hundred calls.
            Choice::On | Choice::Exit if !outermost || site.runs > 4 => return,
            Choice::Repeat => return self.bulk(out, dice, site),
            Choice::Pop if self.belief.pools > 0 => {
                self.belief.pools = if dice.one_in(4) {
                    dice.below(self.belief.pools)
                } else {
                    self.belief.pools - 1
                };
                self.belief.has_result = false;
                Op::Pop(self.pool(site))
            }
            Choice::Push | Choice::Pop => return self.push(out, site),
            Choice::New => self.new_object(dice, site),
            Choice::Gain(how) => {
                let from = self.operand(out, dice, site, if how == Gain::Claim { 2 } else { 12 });
                self.assign(how, from, dice, site)
            }
            Choice::Use(verb) => return self.apply(out, verb, dice, site),
            Choice::Weak { or_nil } => {
                let from = self.operand(out, dice, site, 12);
                Op::Weak { to: self.weak_target(dice, site, 0), from, or_nil }
            }
            Choice::Load => {
                Op::Load { from: self.weak_source(out, dice, site), to: self.place(dice, site) }
            }
            Choice::UseWeak(verb) => {
                if verb == WeakVerb::LoadAutorelease {
                    self.ensure_pool(out, site);
                }
                let variable = self.weak_source(out, dice, site);
                if verb == WeakVerb::Destroy && !self.arrays.is_weak(variable) {
                    self.belief.weak &= !(1 << variable.name);
                }
                Op::UseWeak(verb, variable)
            }
            Choice::Transfer(how) => {
                let from = self.weak_source(out, dice, site);
                Op::Transfer { to: self.weak_target(dice, site, !self.belief.weak), how, from }
            }
            Choice::On => self.on(dice, site),
            Choice::Exit => {
                let thread = dice.below(THREADS as u32);
                self.thread_pools[thread as usize] = 0;
                Op::Exit(Var::plain(thread as u16))
            }
            Choice::RunLoop => {
                let outside = self.belief;
                self.belief = Belief { pools: 0, has_outer_pool: true, ..outside };
                let site = Site { pool_base: site.pool_base + outside.pools % POOL_NAMES, ..site };
                let op = self.block(Op::RunLoop(Vec::new()), dice.between(1, 8), site);
                self.belief =
                    Belief { strong: self.belief.strong, weak: self.belief.weak, ..outside };
                op
            }
        };
        out.push(op);
    }

    /// Adds `count` statements to the block of `op`.
    pub fn block(&mut self, mut op: Op, count: u32, site: Site) -> Op {
        let site = site.inside(&op);
        let body = op.body_mut().expect("it has a block");
        body.reserve(count as usize + 2);
        self.statements(body, count, site);
        op
    }

    fn on(&mut self, dice: &mut Dice, site: Site) -> Op {
        let thread = dice.below(THREADS as u32).min(self.mix.width - 1);
        let outside = self.belief;
        let pools = self.thread_pools[thread as usize];
        self.belief = Belief { pools, has_outer_pool: false, has_result: false, ..outside };
        let site = Site { pool_base: 1 + (2 + thread) * POOL_NAMES, ..site };
        let op = self.block(
            Op::On { thread: Var::plain(thread as u16), body: Vec::new() },
            dice.between(1, 8),
            site,
        );
        self.thread_pools[thread as usize] = self.belief.pools;
        self.belief = Belief { strong: self.belief.strong, weak: self.belief.weak, ..outside };
        op
    }

    fn pool(&self, site: Site) -> Var {
        Var::plain((site.pool_base + self.belief.pools % POOL_NAMES) as u16)
    }

    fn push(&mut self, out: &mut Vec<Op>, site: Site) {
        if self.arrays.may_nest(site.runs) {
            out.push(Op::Push(self.pool(site)));
            self.belief.pools += 1;
        }
    }

    pub fn ensure_pool(&mut self, out: &mut Vec<Op>, site: Site) {
        if self.belief.pools == 0 && !self.belief.has_outer_pool && !self.mix.reckless {
            self.push(out, site);
        }
    }

    pub fn new_object(&mut self, dice: &mut Dice, site: Site) -> Op {
        let to = self.strong_target(dice, site);
        self.new_object_in(to, dice, site)
    }

    pub fn new_object_in(&mut self, to: Var, dice: &mut Dice, site: Site) -> Op {
        let kind = dice.pick(&self.kinds);
        let op = Op::New { to, kind, body: Vec::new() };
        let may_have_body = self.has(Feature::Bodies) && kind.is_mortal() && site.nesting < NESTING;
        if !may_have_body || site.runs > super::bulk::LARGE || !dice.one_in(4) {
            return op;
        }
        let outside = self.belief;
        self.belief = Belief { pools: 0, has_outer_pool: true, has_result: false, ..outside };
        let site = Site { pool_base: 1 + (2 + THREADS as u32) * POOL_NAMES + site.nesting, ..site };
        let op = self.block(op, dice.pick(&[1, 1, 2, 2, 3, 4, 6]), site);
        self.belief = outside;
        op
    }

    fn assign(&mut self, how: Gain, from: Operand, dice: &mut Dice, site: Site) -> Op {
        self.belief.has_result &= how != Gain::Claim;
        let to = if from == Operand::Dying { Place::Local } else { self.place(dice, site) };
        if let (Operand::Nil, Place::Var(emptied)) = (from, to) {
            self.belief.strong &= !(1 << emptied.name);
        }
        Op::Assign { to, how, from }
    }

    fn apply(&mut self, out: &mut Vec<Op>, verb: Verb, dice: &mut Dice, site: Site) {
        let returns = matches!(verb, Verb::Return | Verb::RetainReturn);
        let pools = returns || matches!(verb, Verb::Autorelease | Verb::RetainAutorelease);
        if pools {
            self.ensure_pool(out, site);
        }
        let operand =
            match self.operand(out, dice, site, if verb == Verb::UnsafeClaim { 2 } else { 12 }) {
                Operand::Result if verb.consumes() => self.strong_source(out, dice, site).into(),
                Operand::Dying if verb != Verb::UnsafeClaim && !self.mix.reckless => {
                    Operand::Place(Place::Local)
                }
                operand => operand,
            };
        if let Operand::Place(Place::Var(emptied)) = operand
            && verb.consumes()
            && !self.arrays.is_strong(emptied)
        {
            self.belief.strong &= !(1 << emptied.name);
        }
        self.belief.has_result = pools;
        out.push(Op::Use(verb, operand));
        if returns && dice.one_in(self.mix.eager_claims) {
            if self.has(Feature::UnsafeClaim) && dice.one_in(4) {
                out.push(Op::Use(Verb::UnsafeClaim, Operand::Result));
            } else if self.has(Feature::Claim) {
                out.push(self.assign(Gain::Claim, Operand::Result, dice, site));
            }
        }
    }

    /// Takes `result`, if there is one, one time in `result_odds`.
    fn operand(
        &mut self,
        out: &mut Vec<Op>,
        dice: &mut Dice,
        site: Site,
        result_odds: u32,
    ) -> Operand {
        match dice.below(12) {
            11 => Operand::Nil,
            0..4 if site.context.in_dealloc && self.has(Feature::DyingSelf) => Operand::Dying,
            4 if site.context.in_dealloc => Operand::Place(Place::Local),
            _ if self.belief.has_result && dice.one_in(result_odds) => Operand::Result,
            _ => self.strong_source(out, dice, site).into(),
        }
    }

    fn place(&mut self, dice: &mut Dice, site: Site) -> Place {
        match site.context.in_dealloc && dice.one_in(6) {
            true => Place::Local,
            false => Place::Var(self.strong_target(dice, site)),
        }
    }

    /// A strong variable that probably holds an object, which is made first if none does.
    pub fn strong_source(&mut self, out: &mut Vec<Op>, dice: &mut Dice, site: Site) -> Var {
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
    pub fn weak_source(&mut self, out: &mut Vec<Op>, dice: &mut Dice, site: Site) -> Var {
        if self.belief.weak == 0 {
            let from = self.strong_source(out, dice, site).into();
            let to = self.weak_target(dice, site, 0);
            out.push(Op::Weak { to, from, or_nil: false });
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
    /// The site of the statements in `op`'s block.
    pub fn inside(self, op: &Op) -> Self {
        Self { context: self.context.inside(op), nesting: self.nesting + 1, ..self }
    }
}
