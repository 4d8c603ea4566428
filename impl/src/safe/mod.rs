//! The Rust API, which needs no `unsafe` of its callers.
//!
//! # Safety invariants
//!
//! - **S1, owners.** A [`Strong<T>`] owns one reference to an object that holds a `T`.
//! - **S2, borrows.** Each [`Autoreleased`] and [`Returned`] is backed by a reference that is not
//!   released before the closure of its [`Pool`] ends. Each return has a call site of its own, so
//!   only the claim that consumes its `Returned` can take that reference.
//! - **S3, nesting.** A pool is popped only when every [`Pool`] made since its push has ended.
//! - **S4, lifetimes.** Only `'static` values enter a pool, and a pool never leaves its thread.
//! - **S5, variables.** A [`Weak<T>`] owns a cell, which is a weak variable that holds null or an
//!   object with a `T`.

mod borrow;
mod iter;
pub(crate) mod nesting;
mod pool;
#[cfg(doctest)]
mod rules;
mod strong;
pub(crate) mod unwind;
mod weak;

pub use crate::raw::{PageStatistics, PoolStatistics, describe_pools, pool_statistics};
pub use borrow::{Autoreleased, Out, Returned};
pub use iter::PooledIterator;
pub use pool::{Pool, autoreleasepool};
pub use strong::{Strong, Unretained};
pub use weak::Weak;

use crate::raw::CallSite;
use crate::thread::{Part, PerThread};
use std::cell::Cell;

// Packaging copies the manual into the package, and changes this variable to match.
#[cfg(doctest)]
#[doc = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", env!("CARGO_PKG_README")))]
struct Manual;

/// What the fast paths keep for each thread. Beside the pools, it needs no lookup of its own.
struct Counters {
    /// The scopes and loops that are open or draining.
    depth: Cell<usize>,
    /// The panics that have been caught and not yet resumed.
    caught: Cell<usize>,
    /// The values that are being dropped, each inside a call that catches its panic.
    dropping: Cell<usize>,
    /// The number of the latest return's call site.
    last_site: Cell<usize>,
}

// SAFETY: I3. Each counter starts at zero, and only this type names the part.
unsafe impl PerThread for Counters {
    const PART: Part = Part::SafeApi;

    fn clean_up(&self) {
        nesting::forget_loops();
        unwind::discard_all();
    }
}

#[inline(always)]
fn counters() -> &'static Counters {
    Counters::current()
}

/// A site that no other return of this thread has had. The numbers count down from the top, far
/// from the addresses and small numbers that callers of `raw` use.
#[inline(always)]
fn new_call_site() -> CallSite {
    let last = &counters().last_site;
    last.set(last.get().wrapping_sub(1));
    CallSite::new(last.get())
}
