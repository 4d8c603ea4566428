//! A page-based runtime for Objective-C's autorelease pools, reference counts, return-value
//! handshake and zeroing weak references. [`raw`] has one function for each of Clang's ARC entry
//! points. [`autoreleasepool`], [`Strong`], [`Weak`] and [`run_loop`] offer the same to safe Rust.
//! [`raw`] also has associations, property accessors, `@synchronized` and blocks.
//!
//! # Safety invariants
//!
//! Each `unsafe` block of the core cites one of these, and says why it holds there.
//!
//! - **I1, callers.** An object passed in is null, tagged or not yet freed, and stays so during
//!   the call. A call that consumes a reference is given one. A weak variable is valid, aligned
//!   memory, and is null or registered unless it is being initialised. A property's slot is valid
//!   and aligned too, and only atomic accessors race on it.
//! - **I2, counts.** An object is freed only by the release that takes its count to zero, after
//!   its weak variables are zeroed. A count never rises from zero.
//! - **I3, threads.** A thread's state and pages are reached by that thread alone. All zeros is a
//!   valid state, and it stays in place until the thread has gone.
//! - **I4, pages.** A thread's cursor is null or lies just past the last used slot of its hot
//!   page. A page's links lead to live pages of the same thread. Each used slot is a boundary
//!   marker or owns one reference, as does a pending return.
//! - **I5, weak variables.** A variable that holds an object with an entry is in it, and the
//!   reverse. Both change only while the entry is *held*: by the object's running owner, or under
//!   the lock of its stripe once no other owner can hold it. So an object that is seen in a
//!   variable while its entry is held is not freed until the hold ends.
//! - **I6, blocks.** A block of the heap is in use, in one thread's cache, or in its slab. A slab
//!   stays mapped while any of its blocks is outside it, and its header is under the heap's lock.
//! - **I7, locks.** What a lock guards is reached by one thread at a time.
//! - **I8, the system.** A system call or instruction is used as its manual says.
//! - **I9, owners.** An object's state changes by a plain store only on the thread whose number it
//!   carries, while that thread is not paused. Another thread changes it only during a pause of
//!   that owner, or once the number is gone. An object never gains a number.
//! - **I10, stale objects.** Where threads can be owners, a block that has been an object stays
//!   mapped and is never anything else, and its first word is always an atomic state. A free block's
//!   state is dying and not weakly held. The memory of a heap block of Clang's is like that from
//!   when a weak variable first holds it, since only a weak variable leads to a stale object.
//!   None leads to a stack block: a variable holds its address with a mark, and is not followed.
//! - **I11, owned values.** An association that owns its value has one reference to it, as has a
//!   property's slot. The call that takes the value out releases it, after dropping the lock. An
//!   object is marked before its first association, and is not freed while it has any.
//! - **I12, closures.** The first word tells a block of Clang's from other objects. In a stack or
//!   global one it is an address from 2^20 to 2^62, and nothing there is ever written, pooled or
//!   registered. In a heap one it is a state with a flag, and the reserved field gives the size of
//!   the memory, whose last word is the link to the weak entry.
//! - **I13, `__block` variables.** One moves to the heap once, under its monitor. Its owners there
//!   are its scope and each heap block that captures it, and the last of them frees it.

#[cfg(not(all(unix, target_pointer_width = "64")))]
compile_error!("arcspec-runtime needs a 64-bit Unix");

mod association_table;
mod block_abi;
mod block_memory;
#[cfg(not(arcspec_loom))]
mod byref;
#[cfg(not(arcspec_loom))]
mod fork;
mod heap;
mod id;
mod lock;
#[cfg(not(arcspec_loom))]
mod monitor;
mod object;
mod options;
mod owner;
mod platform;
mod pool;
pub mod raw;
mod slot_lock;
mod state;
mod thread;
#[cfg(not(arcspec_loom))]
mod value;
mod weak;
mod weak_entry;
mod weak_table;

#[cfg(not(arcspec_loom))]
pub mod run_loop;
#[cfg(not(arcspec_loom))]
mod safe;
#[cfg(not(arcspec_loom))]
pub use safe::{
    Autoreleased, Out, PageStatistics, Pool, PoolStatistics, PooledIterator, Returned, Strong,
    Unretained, Weak, autoreleasepool, describe_pools, pool_statistics,
};

#[cfg(arcspec_loom)]
pub mod simulation;

#[cfg(all(test, not(arcspec_loom)))]
mod tests;
