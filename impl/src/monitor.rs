//! A recursive lock for any address, as `@synchronized` needs. It exists only while it is held.
//!
//! Its holder runs the program's code for any length of time, so waiters sleep on a condition
//! variable, where those of the runtime's other locks poll.

use crate::id::{Id, side_stripe};
use crate::lock::OwnLine;
use crate::platform::{SIDE_STRIPES, keeping_errno, thread_id};
use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

struct Monitor {
    holder: usize,
    depth: usize,
    /// Spares an uncontended exit the system call that wakes waiters.
    is_awaited: bool,
}

/// The monitors that are held, by address.
type Table = BTreeMap<usize, Monitor>;

struct Stripe {
    table: Mutex<Table>,
    freed: Condvar,
}

static STRIPES: [OwnLine<Stripe>; SIDE_STRIPES] =
    [const { OwnLine(Stripe { table: Mutex::new(Table::new()), freed: Condvar::new() }) }; _];

impl Stripe {
    fn of(address: Id) -> &'static Self {
        &STRIPES[side_stripe(address)].0
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        keeping_errno(|| self.table.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

/// Blocks until no other thread holds the monitor, and enters it.
pub(crate) fn enter(address: Id) {
    let (stripe, thread) = (Stripe::of(address), thread_id());
    let mut table = stripe.lock();
    loop {
        let free = Monitor { holder: thread, depth: 0, is_awaited: false };
        let monitor = table.entry(address.addr()).or_insert(free);
        if monitor.holder == thread {
            monitor.depth += 1;
            return;
        }
        monitor.is_awaited = true;
        table = keeping_errno(|| stripe.freed.wait(table)).unwrap_or_else(PoisonError::into_inner);
    }
}

/// Undoes one [`enter`]. Returns whether the calling thread held the monitor.
pub(crate) fn exit(address: Id) -> bool {
    let stripe = Stripe::of(address);
    let mut table = stripe.lock();
    let Some(monitor) = table.get_mut(&address.addr()).filter(|it| it.holder == thread_id()) else {
        return false;
    };
    monitor.depth -= 1;
    if monitor.depth == 0 {
        let is_awaited = monitor.is_awaited;
        table.remove(&address.addr());
        free_if_empty(&mut table);
        drop(table);
        if is_awaited {
            stripe.freed.notify_all();
        }
    }
    true
}

/// An emptied tree would keep its root.
fn free_if_empty(table: &mut Table) {
    if table.is_empty() {
        table.clear();
    }
}

/// Keeps every thread from entering or leaving a monitor. It does not wait for their holders.
pub(crate) fn lock_all() -> impl Sized {
    STRIPES.each_ref().map(|stripe| stripe.0.lock())
}

/// Frees the monitors of the threads that a fork has left behind.
pub(crate) fn forget_other_threads() {
    for OwnLine(stripe) in &STRIPES {
        let mut table = stripe.lock();
        table.retain(|_, monitor| monitor.holder == thread_id());
        free_if_empty(&mut table);
    }
}
