//! Statements on associations and slots.
//!
//! Their faults need several calls on one member, so most use the one that was used last.

use super::dice::Dice;
use super::statements::{NESTING, Site, Writer};
use crate::lang::{Effect, Feature, Form, Index, Kind, Operand, Operation, Statement, Var};

/// Holds a value only until it has been given to its owner. No other statement has this name.
pub(super) const VALUE: u16 = 7;

impl<W: Iterator<Item = u64>> Writer<W> {
    pub fn member(
        &mut self,
        out: &mut Vec<Statement>,
        operation: Operation,
        dice: &mut Dice,
        site: Site,
    ) {
        let is_usable = |(owner, key): &(Var, Index)| {
            site.context.in_repeat || ![owner.index, *key].contains(&Index::Loop)
        };
        let (owner, key) = match self.focus.filter(is_usable).filter(|_| !dice.one_in(3)) {
            Some((owner, _)) if dice.one_in(4) => (owner, self.key(dice, site)),
            Some(focus) => focus,
            None => (self.strong_source(out, dice, site), self.key(dice, site)),
        };
        self.focus = Some((owner, key));
        let owner = match site.context.in_dealloc && self.has(Feature::DyingSelf) && dice.one_in(3)
        {
            true => dice.pick(&[Operand::Dying, Operand::Dying, Operand::Parent]),
            false => owner.into(),
        };
        self.access(out, operation, (owner, key), dice, site);
    }

    fn key(&self, dice: &mut Dice, site: Site) -> Index {
        match dice.below(8) {
            _ if self.has(Feature::Attach) && !self.has(Feature::Associations) => Index::At(0),
            choice if choice < 2 * site.indexed => Index::Loop,
            0..4 => Index::At(0),
            4..7 => Index::At(dice.between(1, 2)),
            _ => Index::At(dice.below(self.arrays.keys.max(4))),
        }
    }

    pub fn access(
        &mut self,
        out: &mut Vec<Statement>,
        operation: Operation,
        (owner, key): (Operand, Index),
        dice: &mut Dice,
        site: Site,
    ) {
        match operation.row().form {
            Form::Sets if dice.one_in(2) => {
                out.extend(self.give_new_value(operation, (owner, key), dice, site));
                if dice.one_in(2) && site.nesting < NESTING {
                    let next = self.accessor_like(operation, dice);
                    self.access(
                        out,
                        next,
                        (owner, key),
                        dice,
                        Site { nesting: site.nesting + 1, ..site },
                    );
                }
            }
            Form::Sets => {
                let value = self.object(out, operation, dice, site);
                out.push(operation.with_key(owner, key, value));
            }
            Form::Gets => {
                self.ensure_pool(out, site);
                out.push(operation.with_key(Operand::Nil, key, owner));
                // Storing the same value again frees it, if the release comes first.
                let next = self.accessor_like(operation, dice);
                if next.row().form == Form::Sets && dice.one_in(2) {
                    out.push(next.with_key(owner, key, Operand::Result));
                }
            }
            _ => out.push(operation.of(owner)),
        }
        self.belief.has_result = operation.has(Effect::Pools);
    }

    /// Statements that leave the member with the only reference to a new object. Its dealloc may
    /// use that member again.
    pub fn give_new_value(
        &mut self,
        setter: Operation,
        (owner, key): (Operand, Index),
        dice: &mut Dice,
        site: Site,
    ) -> [Statement; 3] {
        let value = Var::plain(VALUE);
        let may_look_back =
            self.has(Feature::Bodies) && !owner.is_dying() && site.nesting < NESTING;
        let new = match may_look_back && site.runs <= 16 && dice.one_in(3) {
            true => self.with_body(value, Kind::Plain, site, |writer, body, site| {
                let accessor = writer.accessor_like(setter, dice);
                writer.access(body, accessor, (owner, key), dice, site);
            }),
            false => self.new_object_in(value, dice, site),
        };
        [new, setter.with_key(owner, key, value), Operation::Release.of(value)]
    }

    /// An operation on the same sort of member, and often the very same one.
    pub fn accessor_like(&self, operation: Operation, dice: &mut Dice) -> Operation {
        let is_alike =
            |other: &&Operation| other.has(Effect::Associates) == operation.has(Effect::Associates);
        let skipped = dice.below(self.accessors.iter().filter(is_alike).count() as u32);
        let other = self.accessors.iter().filter(is_alike).nth(skipped as usize);
        other.copied().filter(|_| !dice.one_in(4)).unwrap_or(operation)
    }

    /// An operation that sets a member, if the case has any.
    pub fn setter(&self, dice: &mut Dice) -> Option<Operation> {
        let setters = || self.accessors.iter().filter(|it| it.row().form == Form::Sets);
        setters().nth(dice.below(setters().count() as u32) as usize).copied()
    }
}
