//! Every owner's associations, in striped tables. Nothing here retains or releases.
//!
//! The maps are trees, since growing a hash table would make one call linear in its size.

use crate::id::{Id, side_stripe};
use crate::lock::{Guard, Lock, OwnLine};
use crate::platform::{SIDE_STRIPES, shared_array};
use std::collections::BTreeMap;

/// A value, and what the policy of its set says about it.
#[derive(Clone, Copy)]
pub(crate) struct Association {
    pub(crate) value: Id,
    pub(crate) is_owned: bool,
    pub(crate) is_atomic: bool,
}

// SAFETY: I9. Any thread may retain and release an object.
unsafe impl Send for Association {}

/// One owner's associations, by the address of their key.
pub(crate) type Associations = BTreeMap<usize, Association>;

/// By the address of their owner. No owner's map is empty.
type Table = BTreeMap<usize, Associations>;

shared_array! {
    static TABLES: [OwnLine<Lock<Table>>; SIDE_STRIPES] = OwnLine(Lock::new(Table::new()));
}

fn table_of(owner: Id) -> Guard<'static, Table> {
    TABLES[side_stripe(owner)].0.lock()
}

/// Gives the key's association to `read`, during which no thread can replace it.
pub(crate) fn with<R>(owner: Id, key: usize, read: impl FnOnce(Association) -> R) -> Option<R> {
    let table = table_of(owner);
    table.get(&owner.addr())?.get(&key).copied().map(read)
}

/// Returns the association that this one replaces.
pub(crate) fn insert(owner: Id, key: usize, new: Association) -> Option<Association> {
    table_of(owner).entry(owner.addr()).or_default().insert(key, new)
}

pub(crate) fn remove(owner: Id, key: usize) -> Option<Association> {
    let mut table = table_of(owner);
    let associations = table.get_mut(&owner.addr())?;
    let old = associations.remove(&key);
    if associations.is_empty() {
        remove_owner(&mut table, owner);
    }
    old
}

/// Takes all of an owner's associations out, if it has any.
pub(crate) fn take_all(owner: Id) -> Option<Associations> {
    remove_owner(&mut table_of(owner), owner)
}

fn remove_owner(table: &mut Table, owner: Id) -> Option<Associations> {
    let associations = table.remove(&owner.addr());
    if table.is_empty() {
        // An emptied tree would keep its root.
        table.clear();
    }
    associations
}

/// Also makes the tables under loom, which makes a static at its first use.
pub(crate) fn lock_all() -> impl Sized {
    TABLES.each_ref().map(|table| table.0.lock())
}
