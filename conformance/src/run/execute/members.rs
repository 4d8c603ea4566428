//! Statements on an object's members, which are its associations and its slots, and on its lock.

use super::{Executor, Ref, Scope};
use crate::lang::{Effect, Feature, Kind, Operand, Operation, SLOTS, Sort, Statement};
use crate::port::{Id, Policy, Port, Setter};
use crate::trace::{Call, Member, Object, Observer};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::rc::Rc;

/// The longest chain of owners. A port may tear one down by recursion.
pub const MAX_OWNERS: i16 = 500;

/// What the executor remembers of a member.
#[derive(Clone, Default)]
struct Known {
    /// The last value that was set, and the operation that set it.
    last: Ref,
    set_by: Option<Operation>,
    /// Whether that counts among its owner's [`Links::values`].
    is_linked: bool,
    /// Whether it was set while its owner's associations were being removed.
    may_be_removed: bool,
    /// A slot's memory, which the port is given.
    bits: Rc<Cell<Id>>,
    users: Users,
}

/// The sides of a race that have used something.
#[derive(Clone, Copy, Default)]
pub(super) struct Users {
    /// A bit for each.
    sides: u8,
    /// Whether any use was not atomic.
    is_exclusive: bool,
}

impl Users {
    /// These with one more use, unless that need not be safe beside the others. Side 0 is no race.
    fn with(self, side: u8, is_exclusive: bool) -> Option<Self> {
        let all =
            Self { sides: self.sides | 1 << side, is_exclusive: self.is_exclusive | is_exclusive };
        if side == 0 {
            Some(self)
        } else {
            (all.sides.count_ones() == 1 || !all.is_exclusive).then_some(all)
        }
    }
}

/// An object's place among owners and their values.
#[derive(Clone, Copy)]
pub(super) struct Links {
    /// An owner ranks above all that it owns, so no cycle forms.
    rank: i16,
    /// It owns no more mortal objects than this.
    values: u32,
    pub was_owned: bool,
    pub has_slots: bool,
    /// Whether `objc_removeAssociatedObjects` is running on it.
    is_detaching: bool,
    /// Of its associations as a whole.
    users: Users,
}

impl Links {
    pub const NONE: Self = Self {
        rank: 0,
        values: 0,
        was_owned: false,
        has_slots: false,
        is_detaching: false,
        users: Users { sides: 0, is_exclusive: false },
    };
}

#[derive(Default)]
pub(super) struct Members {
    known: BTreeMap<Member, Known>,
    /// The objects whose locks are held, each with its thread.
    locks: Vec<(Object, usize)>,
    /// The first immortal object and the first class, once they have been looked for.
    singletons: [Option<Object>; 2],
    immortal_owners: BTreeSet<Object>,
    /// The owners that have died in the running race, and still have values in their slots.
    uncleared: Vec<Ref>,
    lowest_rank: i16,
    highest_rank: i16,
}

impl Members {
    /// No chain of owners has more links than this.
    pub fn longest_chain(&self) -> u32 {
        self.highest_rank.abs_diff(self.lowest_rank).into()
    }
}

/// Like a number that is cast to a key, this is unmapped and is not null. Keys 0 and 1 differ only
/// in their high half, and keys 0 and 2 in their lowest bit.
fn address(member: Member) -> *const c_void {
    let key = member.key as usize;
    std::ptr::without_provenance(0x1000 + key / 2 + ((key % 2) << (usize::BITS / 2)))
}

fn policy(operation: Operation) -> Policy {
    match (operation.has(Effect::Copies), operation.has(Effect::Atomic)) {
        _ if operation == Operation::AttachAssign => Policy::Assign,
        (false, false) => Policy::RetainNonatomic,
        (false, true) => Policy::Retain,
        (true, false) => Policy::CopyNonatomic,
        (true, true) => Policy::Copy,
    }
}

fn setter(operation: Operation) -> Setter {
    Setter {
        is_atomic: operation.has(Effect::Atomic),
        copies: operation.has(Effect::Copies),
        is_fused: operation.is_fused(),
    }
}

/// A call on the member of `owner` that has this key.
fn call_on(operation: Operation, owner: Ref, key: u32, object: Object) -> Call {
    let key = if operation.has(Effect::Associates) { key } else { key % SLOTS };
    Call { to: owner.object.0, from: key, ..Call::of(operation, object) }
}

impl<P: Port, O: Observer> Executor<'_, P, O> {
    /// The object in `operand`, if it can have members or a lock.
    fn owner(&self, operand: Operand, scope: &Scope) -> Option<Ref> {
        let owner = self.read(operand, scope);
        let kind = self.kind(owner);
        match [Kind::Immortal, Kind::Class].iter().position(|&it| it == kind) {
            // Each `new` of this kind gives the same object, which goes by its first number here.
            Some(index) => {
                let find = || self.objects.borrow().iter().position(|record| record.kind == kind);
                let first = &mut self.members.borrow_mut().singletons[index];
                *first = first.or_else(|| Some(Object(find()? as u32)));
                first.map(|first| self.reference(first))
            }
            // A block's dispose helper has no `self`.
            None => {
                (kind.is_mortal() && !(kind.is_block() && scope.is_dying(owner))).then_some(owner)
            }
        }
    }

    /// The owner of the member that `operation` names. One that is never deallocated needs the
    /// clean-up to remove what it has, which that can do only for associations.
    fn owner_for(&self, operation: Operation, operand: Operand, scope: &Scope) -> Option<Ref> {
        let is_removable =
            operation.has(Effect::Associates) && self.plan.features.contains(Feature::Associations);
        self.owner(operand, scope).filter(|&owner| {
            operand != Operand::Result && (is_removable || self.kind(owner).is_mortal())
        })
    }

    /// Runs `body` with an object's lock held. If another thread has that and is waiting for this
    /// one, the body runs without it.
    pub(super) fn synchronize(&self, operand: Operand, body: impl FnOnce(), scope: &Scope) {
        let is_nil = self.read(operand, scope).is_nil();
        let thread = self.thread.get();
        let is_free = |it: &Ref| {
            self.side.get() != 0
                || self
                    .members
                    .borrow()
                    .locks
                    .iter()
                    .all(|&(object, holder)| object != it.object || holder == thread)
        };
        let Some(value) = self.owner(operand, scope).filter(is_free).or(is_nil.then_some(Ref::NIL))
        else {
            self.skip();
            return body();
        };
        // SAFETY: invariant 1: the value has just been read from an operand.
        let enter = |port: &P| unsafe { port.sync_enter(value.id) };
        self.call_void(Call::of(Operation::Synchronize, value.object), enter);
        self.members.borrow_mut().locks.push((value.object, thread));
        self.keeping(operand, scope, body);
        self.members.borrow_mut().locks.pop();
        // SAFETY: invariant 5 has kept the object, and this thread has its lock.
        let exit = |port: &P| unsafe { port.sync_exit(value.id) };
        self.call_void(Call::of(Operation::Unsynchronize, value.object), exit);
    }

    fn links(&self, object: Object) -> Links {
        self.objects.borrow()[object.index()].links
    }

    fn set_links(&self, object: Object, links: Links) {
        self.objects.borrow_mut()[object.index()].links = links;
    }

    pub(super) fn set(
        &self,
        operation: Operation,
        to: Operand,
        key: u32,
        from: Operand,
        scope: &Scope,
    ) {
        let value = self.read(from, scope);
        let Some(owner) = self.owner_for(operation, to, scope).filter(|_| !scope.is_dying(value))
        else {
            return self.skip();
        };
        let call = call_on(operation, owner, key, value.object);
        if !self.may_share(call)
            || self.will_own(operation, value) && !self.link(owner.object, value.object)
        {
            return self.skip();
        }
        if !self.kind(owner).is_mortal() {
            self.members.borrow_mut().immortal_owners.insert(owner.object);
        }
        self.keeping(to, scope, || self.store(call, owner, value));
    }

    fn will_own(&self, setter: Operation, value: Ref) -> bool {
        setter != Operation::AttachAssign && self.kind(value).is_mortal()
    }

    fn store(&self, call: Call, owner: Ref, value: Ref) {
        let (operation, member) = (call.operation, call.member());
        let slot = {
            let mut members = self.members.borrow_mut();
            let known = members.known.entry(member).or_default();
            // The sets of a race may take effect in another order.
            if known.is_linked && self.side.get() == 0 {
                self.objects.borrow_mut()[owner.object.index()].links.values -= 1;
            }
            known.is_linked = self.will_own(operation, value);
            (known.last, known.set_by) = (value, Some(operation));
            known.may_be_removed = !member.is_slot && self.links(owner.object).is_detaching;
            Rc::clone(&known.bits)
        };
        self.objects.borrow_mut()[owner.object.index()].links.has_slots |= member.is_slot;
        self.result.take();
        self.call_void(call, |port| {
            // SAFETY: invariant 1 for the value and invariant 5 for the owner. A slot is null or owns
            // its value, and a `Cell` may be written through its pointer.
            unsafe {
                match member.is_slot {
                    false => {
                        port.set_associated(owner.id, address(member), value.id, policy(operation))
                    }
                    true if operation == Operation::StoreSlot => {
                        port.store_strong(slot.as_ptr(), value.id)
                    }
                    true => port.set_property(owner.id, slot.as_ptr(), value.id, setter(operation)),
                }
            }
        });
    }

    pub(super) fn get(&self, operation: Operation, from: Operand, key: u32, scope: &Scope) {
        let Some(owner) = self.owner_for(operation, from, scope) else { return self.skip() };
        let call = call_on(operation, owner, key, owner.object);
        let member = call.member();
        let known = self.members.borrow_mut().known.entry(member).or_default().clone();
        let (last, slot) = (known.last, known.bits);
        let is_owned = known.set_by != Some(Operation::AttachAssign);
        // A port may remove keys one by one, so only that of a value which is going is sure to be gone.
        let record = self.objects.borrow()[last.object.index()];
        let is_going = is_owned && record.gone && !record.is_invalid;
        let is_removing = !member.is_slot && self.links(owner.object).is_detaching && !is_going;
        let is_unsure = !last.is_nil() && (known.may_be_removed || is_removing);
        if is_unsure || !self.may_share(call) || !self.may_autorelease() {
            return self.skip();
        }
        // In a race, another side may have set an object that has the same address.
        let expected = if O::WATCHES_RACES && is_owned { Ref::NIL } else { last };
        let given = self.call_giving(call, expected, |port| {
            // SAFETY: invariant 5 for the owner, since a get runs no dealloc. A slot is null or owns
            // its value.
            unsafe {
                match member.is_slot {
                    false => port.get_associated(owner.id, address(member)),
                    true => {
                        port.get_property(owner.id, slot.as_ptr(), operation.has(Effect::Atomic))
                    }
                }
            }
        });
        self.got.set(given);
        self.result.set(if is_owned { self.reference(given) } else { Ref::NIL });
    }

    pub(super) fn detach(&self, from: Operand, scope: &Scope) {
        match self.owner_for(Operation::Detach, from, scope) {
            Some(owner) => self.keeping(from, scope, || self.remove_associations(owner)),
            None => self.skip(),
        }
    }

    fn remove_associations(&self, owner: Ref) {
        let (links, all) = (self.links(owner.object), Member::all(owner.object, false));
        let Some(users) = links.users.with(self.side.get(), true).filter(|_| !links.is_detaching)
        else {
            return self.skip();
        };
        self.set_links(owner.object, Links { users, is_detaching: true, ..links });
        self.members
            .borrow_mut()
            .known
            .range_mut(all.clone())
            .for_each(|(_, it)| it.may_be_removed = false);
        self.result.take();
        // SAFETY: invariant 5: the caller keeps the owner, or it is never deallocated.
        let remove = |port: &P| unsafe { port.remove_associated(owner.id) };
        self.call_void(call_on(Operation::Detach, owner, 0, owner.object), remove);
        self.objects.borrow_mut()[owner.object.index()].links.is_detaching = false;
        self.members.borrow_mut().known.extract_if(all, |_, it| !it.may_be_removed).for_each(drop);
    }

    /// Removes the associations of the owners that are never deallocated. Gives whether any had some.
    pub(super) fn detach_immortals(&self) -> bool {
        let owners = std::mem::take(&mut self.members.borrow_mut().immortal_owners);
        owners.iter().for_each(|&owner| self.remove_associations(self.reference(owner)));
        !owners.is_empty()
    }

    /// Releases what is in a dying object's slots, as the `.cxx_destruct` of ARC code does.
    #[cold]
    pub(super) fn clear_slots(&self, owner: Ref) {
        // A side can be in only one call at a time, so the values are kept until the race has ended.
        if self.overlap().is_some() {
            return self.members.borrow_mut().uncleared.push(owner);
        }
        for key in 0..SLOTS {
            let call = call_on(Operation::StoreSlot, owner, key, Object::NIL);
            let is_set = self
                .members
                .borrow()
                .known
                .get(&call.member())
                .is_some_and(|it| !it.bits.get().is_null());
            if is_set {
                self.store(call, owner, Ref::NIL);
            }
        }
    }

    pub(super) fn clear_slots_after_race(&self) {
        let owners = std::mem::take(&mut self.members.borrow_mut().uncleared);
        owners.into_iter().for_each(|owner| self.clear_slots(owner));
    }

    /// Whether this side of a race may make the call beside the other sides' calls, which is noted.
    fn may_share(&self, call: Call) -> bool {
        let (side, member) = (self.side.get(), call.member());
        if side == 0 {
            return true;
        }
        let (mut members, links) = (self.members.borrow_mut(), self.links(member.owner));
        let known = members.known.entry(member).or_default();
        // It is an association's policy that makes a get atomic, and a get may meet the old one.
        let was_atomic = member.is_slot || known.set_by.is_none_or(|it| it.has(Effect::Atomic));
        let is_atomic = was_atomic
            && (call.operation.has(Effect::Atomic) || call.operation == Operation::Attached);
        let of_owner =
            if member.is_slot { Some(links.users) } else { links.users.with(side, false) };
        let (Some(of_member), Some(users)) = (known.users.with(side, !is_atomic), of_owner) else {
            return false;
        };
        known.users = of_member;
        self.set_links(member.owner, Links { users, ..links });
        true
    }

    /// Ranks `owner` above `value`, unless that could close a cycle, which the clean-up could not
    /// break, or would make a chain too long.
    fn link(&self, owner: Object, value: Object) -> bool {
        let (mut above, mut below) = (self.links(owner), self.links(value));
        if !above.was_owned {
            above.rank = above.rank.max(below.rank + 1);
        } else if below.values == 0 {
            below.rank = below.rank.min(above.rank - 1);
        }
        let mut members = self.members.borrow_mut();
        let (lowest, highest) =
            (members.lowest_rank.min(below.rank), members.highest_rank.max(above.rank));
        if owner == value || above.rank <= below.rank || highest - lowest > MAX_OWNERS {
            return false;
        }
        (members.lowest_rank, members.highest_rank) = (lowest, highest);
        self.set_links(owner, Links { values: above.values + 1, ..above });
        self.set_links(value, Links { was_owned: true, ..below });
        true
    }

    /// Upholds invariant 5 while `call` runs: no dealloc body may empty the owner's variable.
    fn keeping(&self, owner: Operand, scope: &Scope, call: impl FnOnce()) {
        let Operand::Var(var) = owner else { return call() };
        let variable = &self.strong[self.plan.slot(Sort::Strong, var, scope.i) as usize];
        for pins in [&variable.pins, &self.pins] {
            pins.update(|pins| pins + 1);
        }
        call();
        for pins in [&variable.pins, &self.pins] {
            pins.update(|pins| pins - 1);
        }
    }

    /// Whether `statement` would change a variable that is [keeping](Self::keeping) an owner.
    #[inline(always)]
    pub(super) fn is_pinned(&self, statement: &Statement, scope: &Scope) -> bool {
        let is_pinned =
            |var| self.strong[self.plan.slot(Sort::Strong, var, scope.i) as usize].pins.get() > 0;
        self.pins.get() > 0 && statement.changed_variable().is_some_and(is_pinned)
    }
}
