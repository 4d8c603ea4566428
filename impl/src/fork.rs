//! Keeps the runtime usable in the child of a `fork`, by holding every lock across it.

use crate::platform::STRIPES;
use crate::{bias, heap, weak};
use std::any::Any;
use std::cell::Cell;
use std::mem::ManuallyDrop;

thread_local! {
    /// The guards, from just before a fork until just after it.
    static HELD: ManuallyDrop<Cell<Option<Box<dyn Any>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Takes the locks in the order that every thread does.
pub(crate) extern "C" fn before() {
    let registry = bias::registry();
    (0..STRIPES).for_each(|stripe| _ = registry.revoke(stripe));
    let guards = Box::new((registry, weak::lock_all(), heap::lock_all()));
    HELD.with(|held| held.set(Some(guards)));
}

pub(crate) extern "C" fn in_parent() {
    HELD.with(|held| held.take());
}

pub(crate) extern "C" fn in_child() {
    in_parent();
    bias::registry().forget_visits();
}
