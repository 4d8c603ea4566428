//! Repeats, which reach page edges, large counts and full tables in one statement.

use super::dice::Dice;
use super::members::VALUE;
use super::statements::{Site, Writer};
use crate::lang::{Effect, Feature, Index, Kind, Operand, Operation, Statement, Var};
use crate::run::MAX_OWNERS;

/// The most weak variables in one array. Some ports take quadratic time over them.
pub(super) const LARGE: u32 = 8200;
/// Enough to take a pool or a count well past 2^16.
pub(super) const HUGE: u32 = 80_000;
/// The most owners in one array, or keys on one owner. Some ports take quadratic time over them.
const MEMBERS: u32 = 1100;
/// The most pushes in one case. Foundation takes 10,000 nested pools for a mistake.
const PUSHES: u32 = 6000;

/// What the repeats so far have built.
#[derive(Default)]
pub(super) struct Arrays {
    /// The length of each name's array.
    pub strong: [u32; 8],
    pub weak: [u32; 8],
    /// How many keys an owner has been given.
    pub keys: u32,
    pushes: u32,
    /// The repetitions so far, which bound the case's cost.
    spent: u32,
}

impl Arrays {
    pub fn is_strong(&self, var: Var) -> bool {
        self.strong[usize::from(var.name)] > 1
    }

    pub fn is_weak(&self, var: Var) -> bool {
        self.weak[usize::from(var.name)] > 1
    }

    /// Whether this many more pushes fit, which are then counted.
    pub fn may_nest(&mut self, pushes: u32) -> bool {
        let fits = self.pushes + pushes <= PUSHES;
        self.pushes += if fits { pushes } else { 0 };
        fits
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Pattern {
    /// Many new objects in a pool.
    Temporaries,
    /// One object many times in a pool.
    Entries,
    /// Many references to one object.
    References,
    /// Many nested pools.
    Nest,
    /// Many objects with a weak variable each.
    Targets,
    /// Many weak variables on one object.
    Fan,
    /// One call on each element of an array, in some order.
    Sweep,
    /// An array of weak targets or owners, of which a scattered part is replaced again and again.
    Churn,
    /// A list, in which each object's dealloc releases the next.
    Chain,
    /// Many associations on one owner, and then a call on each.
    Keys,
    /// Many owners with a member each.
    Owners,
    /// Statements at random.
    Free,
}

impl<W: Iterator<Item = u64>> Writer<W> {
    pub fn bulk(&mut self, out: &mut Vec<Statement>, dice: &mut Dice, site: Site) {
        let weight = |feature, weight| if self.has(feature) { weight } else { 0 };
        let has_arrays =
            self.arrays.strong.iter().chain(&self.arrays.weak).any(|&length| length > 1);
        let setter = self.setter(dice);
        let keyed =
            setter.filter(|it| it.has(Effect::Associates) && self.has(Feature::Associations));
        let can_chain = setter.is_some() || self.has(Feature::Bodies);
        let pattern = dice.weighted(&[
            (Pattern::Free, 3),
            (Pattern::Temporaries, weight(Feature::Autorelease, 4)),
            (Pattern::Entries, weight(Feature::RetainAutorelease, 2)),
            (Pattern::References, weight(Feature::Retain, 2)),
            (Pattern::Nest, weight(Feature::Pools, 1)),
            (Pattern::Targets, weight(Feature::Weak, 3)),
            (Pattern::Fan, weight(Feature::Weak, 3)),
            (Pattern::Sweep, if has_arrays { 8 } else { 0 }),
            (Pattern::Churn, if self.has(Feature::Weak) || setter.is_some() { 1 } else { 0 }),
            (Pattern::Chain, if can_chain { weight(Feature::Retain, 1) } else { 0 }),
            (Pattern::Keys, if keyed.is_some() { 6 } else { 0 }),
            (Pattern::Owners, if setter.is_some() { 3 } else { 0 }),
        ]);
        let most = self.mix.scale.min(match pattern {
            Pattern::Temporaries | Pattern::Entries | Pattern::References => HUGE,
            Pattern::Chain => MAX_OWNERS as u32,
            Pattern::Churn | Pattern::Keys | Pattern::Owners => MEMBERS,
            _ => LARGE,
        });
        let affordable = (4 * self.mix.scale + 64).saturating_sub(self.arrays.spent);
        let mut times = count(dice, most.min(affordable) / site.runs);
        let mut stride = 1;

        let site_of = |times: u32, indexed| {
            let repeat = Statement::repeat(times, Vec::new());
            Site { runs: site.runs * times.max(1), indexed, ..site.inside(&repeat) }
        };
        let inner = site_of(times, 0);
        let (mut body, mut after) = (Vec::new(), Vec::new());
        match pattern {
            Pattern::Free => {}
            Pattern::Temporaries => {
                self.ensure_pool(out, site);
                let each = self.strong_target(dice, site);
                let operation = if self.has(Feature::Return) && dice.one_in(4) {
                    Operation::Return
                } else {
                    Operation::Autorelease
                };
                body = vec![self.new_object_in(each, dice, inner), operation.of(each)];
                self.belief.strong &= !(1 << each.name);
            }
            Pattern::Entries => {
                self.ensure_pool(out, site);
                for _ in 0..dice.pick(&[1, 1, 2]) {
                    body.push(Operation::RetainAutorelease.of(self.strong_source(out, dice, site)));
                }
            }
            Pattern::References => {
                let (retain, from) = match self.has(Feature::BlockCalls) && dice.one_in(2) {
                    true => (Operation::BlockCopy, self.new_block(out, dice, site)),
                    false => (Operation::Retain, self.strong_source(out, dice, site)),
                };
                body.push(retain.assign(self.strong_array(dice, site, times), from));
            }
            Pattern::Nest => {
                times = times.min(PUSHES * 2 / 3);
                if !self.arrays.may_nest(times * site.runs) {
                    return;
                }
                body.push(Statement::push(Var::each(site.pool_base as u16 + dice.below(2) as u16)));
                self.belief.pools = self.belief.pools.max(2);
            }
            Pattern::Targets => {
                let each = self.strong_array(dice, site, times);
                body.push(self.new_object_in(each, dice, site_of(times, 4)));
                body.push(Operation::StoreWeak.assign(self.weak_array(dice, site, times), each));
            }
            Pattern::Fan if self.has(Feature::Copy) && dice.one_in(3) => {
                let from = self.weak_source(out, dice, site);
                body.push(Operation::Copy.assign(self.weak_array(dice, site, times), from));
            }
            Pattern::Fan => {
                let from = self.strong_source(out, dice, site);
                body.push(Operation::StoreWeak.assign(self.weak_array(dice, site, times), from));
            }
            Pattern::Sweep => {
                let (statement, length) = self.sweep(out, dice, site);
                times = (if dice.one_in(3) { dice.between(1, length) } else { length })
                    .min(affordable / site.runs);
                stride = dice.pick(&[1, times.saturating_sub(1), 7, 61, 2, 4099]);
                body.push(statement);
            }
            Pattern::Churn => {
                let rounds = dice.between(3, 8);
                self.arrays.spent += times * rounds * site.runs;
                body = self.churn(setter, times, dice, site_of(times * rounds, 4));
                times = rounds;
            }
            Pattern::Chain => {
                let head = self.strong_source(out, dice, site);
                let head = if head.index == Index::Loop { Var::plain(head.name) } else { head };
                body = self.link(setter, head, dice, site_of(times, 4));
                after.push(Operation::Release.of(head));
            }
            Pattern::Keys => {
                let (setter, owner) =
                    (keyed.unwrap_or(Operation::Attach), self.strong_source(out, dice, site));
                let member = (Var::plain(owner.name).into(), Index::Loop);
                (self.arrays.keys, self.focus) =
                    (times, Some((Var::plain(owner.name), Index::At(times - 1))));
                body.extend(self.give_new_value(setter, member, dice, inner));
                // Removing some keys must not hide the others.
                for _ in 0..dice.below(3) {
                    let (mut sweep, accessor) = (Vec::new(), self.accessor_like(setter, dice));
                    self.ensure_pool(out, site);
                    self.access(&mut sweep, accessor, member, dice, inner);
                    self.arrays.spent += times * site.runs;
                    after.push(Statement::Repeat {
                        times,
                        stride: dice.pick(&[1, 2, 3, 7]),
                        body: sweep,
                    });
                }
            }
            Pattern::Owners => {
                let each = self.strong_array(dice, site, times);
                body.push(self.new_object_in(each, dice, site_of(times, 4)));
                let setter = setter.unwrap_or(Operation::Attach);
                body.extend(self.give_new_value(setter, (each.into(), Index::At(0)), dice, inner));
                self.focus = Some((each, Index::At(0)));
            }
        }
        self.arrays.spent += times * site.runs;
        let extra = match pattern {
            _ if times * site.runs > LARGE => 0,
            Pattern::Free => dice.between(1, 5),
            Pattern::Churn | Pattern::Chain => 0,
            _ => dice.pick(&[0, 0, 0, 1, 2]),
        };
        self.statements(&mut body, extra, site_of(times, dice.pick(&[0, 2, 4])));
        out.push(Statement::Repeat { times, stride, body });
        out.append(&mut after);
    }

    /// One round of churn on an array of this length. Tables that are only filled and emptied never
    /// reuse a hole, or collect tombstones.
    fn churn(
        &mut self,
        setter: Option<Operation>,
        length: u32,
        dice: &mut Dice,
        site: Site,
    ) -> Vec<Statement> {
        let each = self.strong_array(dice, site, length);
        let mut refill = vec![Statement::plain_object(each)];
        match setter.filter(|_| !self.has(Feature::Weak) || dice.one_in(2)) {
            Some(setter) => {
                refill.extend(self.give_new_value(setter, (each.into(), Index::At(0)), dice, site))
            }
            None => {
                refill.push(Operation::StoreWeak.assign(self.weak_array(dice, site, length), each))
            }
        }
        // A stride that divides the length visits only a part of the array.
        let body = vec![Operation::Release.of(each)];
        let release =
            Statement::Repeat { times: length / 2 * 2, stride: dice.pick(&[2, 6, 14]), body };
        vec![Statement::repeat(length, refill), release]
    }

    /// Statements that put a new object in front of the list in `head`.
    fn link(
        &mut self,
        setter: Option<Operation>,
        head: Var,
        dice: &mut Dice,
        site: Site,
    ) -> Vec<Statement> {
        let kind =
            Some(dice.pick(&self.kinds)).filter(|kind| kind.is_mortal()).unwrap_or(Kind::Plain);
        if let Some(setter) = setter.filter(|_| !self.has(Feature::Bodies) || dice.one_in(2)) {
            let new = Var::plain(VALUE);
            let made = Statement::New { to: new, kind, body: Vec::new() };
            return vec![
                made,
                setter.assign(new, head),
                Operation::Retain.assign(head, new),
                Operation::Release.of(new),
            ];
        }
        let next = Var::each(VALUE + 1);
        let (has_pool, extra) =
            (self.has(Feature::Autorelease) && dice.one_in(3), dice.pick(&[0, 0, 1]));
        let made = self.with_body(head, kind, site, |writer, body, site| {
            writer.statements(body, extra, site);
            let pool = Var::plain(site.pool_base as u16);
            match has_pool {
                true => body.extend([
                    Statement::push(pool),
                    Operation::Autorelease.of(next),
                    Operation::Pop.of(pool),
                ]),
                false => body.push(Operation::Release.of(next)),
            }
        });
        vec![Operation::Retain.assign(next, head), made]
    }

    fn strong_array(&mut self, dice: &mut Dice, site: Site, length: u32) -> Var {
        let name = self.strong_target(dice, site).name;
        self.arrays.strong[usize::from(name)] = length;
        Var::each(name)
    }

    fn weak_array(&mut self, dice: &mut Dice, site: Site, length: u32) -> Var {
        let name = self.weak_target(dice, site, !self.belief.weak).name;
        self.arrays.weak[usize::from(name)] = length;
        Var::each(name)
    }

    /// A statement on element `i` of an array, and that array's length.
    fn sweep(&mut self, out: &mut Vec<Statement>, dice: &mut Dice, site: Site) -> (Statement, u32) {
        let lengths = self.arrays.strong.into_iter().chain(self.arrays.weak).enumerate();
        let (position, length) =
            dice.pick(&lengths.filter(|&(_, length)| length > 1).collect::<Vec<_>>());
        let each = Var::each((position % self.arrays.strong.len()) as u16);
        let statement = match dice.below(6) {
            0 if position < self.arrays.strong.len() && self.has(Feature::Autorelease) => {
                self.ensure_pool(out, site);
                Operation::Autorelease.of(each)
            }
            _ if position < self.arrays.strong.len() => Operation::Release.of(each),
            0 if self.has(Feature::Move) => {
                Operation::Move.assign(self.weak_array(dice, site, length), each)
            }
            1 => Operation::StoreWeak.assign(each, self.strong_source(out, dice, site)),
            2 => Operation::StoreWeak.assign(each, Operand::Nil),
            3 => Operation::Load.of(each),
            _ => Operation::Destroy.of(each),
        };
        (statement, length)
    }
}

/// A count of up to `most`. Limits tend to sit a header's worth below a multiple of a power of
/// two, whatever the page size, so half of all counts are near one.
fn count(dice: &mut Dice, most: u32) -> u32 {
    let most = most.max(2);
    let power = 1 << most.ilog2().saturating_sub(dice.pick(&[0, 0, 0, 1, 1, 1, 2, 2, 3, 5]));
    let count = match dice.below(8) {
        0 => dice.between(2, 12),
        1 | 2 => dice.between(most / 2, most),
        3 => dice.between(power / 2, power),
        4 | 5 => (power + 4).saturating_sub(dice.below(24)),
        6 => (power + 2).saturating_sub(dice.below(6)),
        _ => dice.between(power, power + power / 8),
    };
    count.clamp(2, most)
}
