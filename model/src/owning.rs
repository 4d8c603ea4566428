//! What objects own: associations and properties.
//!
//! Every setter keeps the order of `objc_storeStrong`. So the old value's dealloc, which may use
//! the same object again, sees the new value.

use crate::{Client, Id, Model};
use std::collections::BTreeMap;

/// The address that names an association. Any number serves.
pub type Key = usize;

/// How an association holds its value. The numbers are those of `objc_AssociationPolicy`.
///
/// Objects here are immutable, so a copy of one is another reference to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// It does not own the value, which may dangle.
    Assign = 0,
    /// It owns the value.
    RetainNonatomic = 1,
    /// It owns a copy.
    CopyNonatomic = 3,
    /// It owns the value, and a get is safe against another thread's set.
    Retain = 0o1401,
    /// It owns a copy, and a get is safe against another thread's set.
    Copy = 0o1403,
}

impl Policy {
    fn owns(self) -> bool {
        self != Self::Assign
    }

    fn is_atomic(self) -> bool {
        matches!(self, Self::Retain | Self::Copy)
    }
}

/// One owner's.
pub(crate) type Associations = BTreeMap<Key, (Id, Policy)>;

impl<C: Client> Model<C> {
    /// `objc_setAssociatedObject`. The policy of each set decides whether its own value is owned.
    pub fn set_associated(&self, owner: Id, key: Key, value: Id, policy: Policy) {
        if policy.owns() {
            self.retain(value);
        }
        let old =
            self.associations.borrow_mut().entry(owner).or_default().insert(key, (value, policy));
        self.release_owned(old);
    }

    /// `objc_getAssociatedObject`.
    pub fn get_associated(&self, owner: Id, key: Key) -> Id {
        let found = self.associations.borrow().get(&owner).and_then(|all| all.get(&key).copied());
        found.map_or(Id::Nil, |(value, policy)| self.get_property(value, policy.is_atomic()))
    }

    /// `objc_removeAssociatedObjects`, and the step of teardown that follows the dealloc body. All
    /// keys go at once, and then their values are released in order of key.
    pub fn remove_associated(&self, owner: Id) {
        let all = self.associations.borrow_mut().remove(&owner);
        self.release_owned(all.into_iter().flat_map(Associations::into_values));
    }

    /// `objc_setProperty` and its fused forms. `exchange` writes the slot and gives back its old
    /// value. The owner's dealloc releases what is left there, as compiled code does.
    pub fn set_property(&self, value: Id, exchange: impl FnOnce(Id) -> Id) {
        self.store_strong(value, exchange);
    }

    /// `objc_getProperty`, of a slot that holds `value`. An atomic getter's result lives until the
    /// pop, whatever another thread stores meanwhile.
    pub fn get_property(&self, value: Id, is_atomic: bool) -> Id {
        if is_atomic { self.autorelease(self.retain(value)) } else { value }
    }

    fn release_owned(&self, values: impl IntoIterator<Item = (Id, Policy)>) {
        for (value, policy) in values {
            if policy.owns() {
                self.release(value);
            }
        }
    }
}
