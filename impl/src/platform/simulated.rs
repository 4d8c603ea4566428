//! loom's machine. It has what `native.rs` has, in sizes so small that a few calls fill a slab.

#[path = "simulated_atomic.rs"]
pub(crate) mod atomic;

pub(crate) use atomic::{AtomicPtr, AtomicUsize};

use super::{PAGE_SIZE, THREAD_BLOCK_WORDS};
use std::alloc::Layout;
use std::any::Any;
use std::cell::{Cell, RefCell, UnsafeCell};
use std::ffi::c_void;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

pub(crate) const CELL_SIZE: usize = 128;
pub(crate) const CELL_SLAB_SIZE: usize = 4 * CELL_SIZE;
pub(crate) const PAGE_SLAB_SIZE: usize = 2 * PAGE_SIZE;
pub(crate) const SPARE_FLOOR: usize = 0;
pub(crate) const STRIPES: usize = 2;

macro_rules! shared_array {
    (static $name:ident: [$element:ty; $length:expr] = $new:expr;) => {
        loom::lazy_static! {
            static ref $name: [$element; $length] = std::array::from_fn(|_| $new);
        }
    };
}
pub(crate) use shared_array;

macro_rules! constructor {
    ($($function:tt)*) => { $($function)* };
}
pub(crate) use constructor;

/// Fails an access that races with a write, or that follows the free.
pub(crate) struct RaceCheck(loom::cell::Cell<bool>);

impl RaceCheck {
    pub(crate) fn new() -> Self {
        Self(loom::cell::Cell::new(true))
    }

    pub(crate) fn read(&self) {
        assert!(self.0.get(), "use after free");
    }

    pub(crate) fn write(&self) {
        assert!(self.0.replace(true), "use after free");
    }

    pub(crate) fn free(&self) {
        assert!(self.0.replace(false), "double free");
    }
}

/// What lasts for one execution.
struct Machine {
    /// Addresses decide stripes, so each execution must get the same offsets.
    arena: *mut u8,
    /// Of the arena's halves, for cells and for pages. Their heaps have different locks, so neither
    /// may affect the other's addresses.
    used: [Cell<usize>; 2],
    leaked: RefCell<Vec<Box<dyn Any>>>,
    /// One for each thread. See [`light_fence`].
    gates: [AtomicUsize; 2],
    threads: Cell<usize>,
    waiters: RefCell<Vec<(*const AtomicUsize, loom::thread::Thread)>>,
}

const ARENA: Layout = match Layout::from_size_align(16 * PAGE_SLAB_SIZE, PAGE_SLAB_SIZE) {
    Ok(layout) => layout,
    Err(_) => panic!("a slab's size is a power of two"),
};

impl Drop for Machine {
    fn drop(&mut self) {
        // SAFETY: I8. The execution is over.
        unsafe { std::alloc::dealloc(self.arena, ARENA) };
    }
}

loom::lazy_static! {
    static ref MACHINE: Machine = Machine {
        // SAFETY: I8. The arena's size is not zero.
        arena: unsafe { std::alloc::alloc(ARENA) },
        used: Default::default(),
        leaked: RefCell::default(),
        gates: std::array::from_fn(|_| AtomicUsize::new(0)),
        threads: Cell::new(0),
        waiters: RefCell::default(),
    };
}

loom::thread_local! {
    static BLOCK: UnsafeCell<[usize; THREAD_BLOCK_WORDS]> = UnsafeCell::new([0; _]);
    static NUMBER: usize = MACHINE.threads.replace(MACHINE.threads.get() + 1);
}

pub(crate) fn thread_block() -> *mut usize {
    BLOCK.with(UnsafeCell::get).cast()
}

pub(crate) fn thread_id() -> usize {
    NUMBER.with(|number| *number)
}

/// loom's `join` does not wait for destructors, so tests call `simulation::exit_thread`.
pub(crate) fn call_at_thread_exit(_: extern "C" fn(*mut c_void)) {}

pub(crate) fn out_of_line<R>(work: impl FnOnce() -> R) -> R {
    work()
}

pub(crate) use out_of_line as slow_path;

/// Blocks where the real machine polls, since each poll would multiply the schedules. The caller
/// has just seen the word's newest value.
pub(crate) fn wait_for_unlock(word: &AtomicUsize) {
    atomic::mark_repeat();
    MACHINE.waiters.borrow_mut().push((word, loom::thread::current()));
    loom::thread::park();
}

pub(crate) fn wait_until(word: &AtomicUsize, done: impl Fn(usize) -> bool) {
    // The first look may be stale, as a real one may.
    if !done(word.load(Acquire)) {
        atomic::mark_repeat();
        // An exchange that fails reads the newest value, as polling would in the end.
        while word
            .compare_exchange(usize::MAX, 0, Acquire, Acquire)
            .is_err_and(|newest| !done(newest))
        {
            wait_for_unlock(word);
        }
    }
}

pub(crate) fn wake(word: &AtomicUsize) {
    let mut waiters = MACHINE.waiters.borrow_mut();
    let woken = Vec::from_iter(waiters.extract_if(.., |waiter| std::ptr::eq(waiter.0, word)));
    drop(waiters);
    woken.into_iter().for_each(|(_, thread)| thread.unpark());
}

pub(crate) fn leak<T>(value: T) -> &'static T {
    let value = Box::new(value);
    let place = &raw const *value;
    MACHINE.leaked.borrow_mut().push(value);
    // SAFETY: I8. The box lasts as long as the execution.
    unsafe { &*place }
}

/// A light fence is ordered against each heavy one, and not against other light ones. A `SeqCst`
/// fence would order those too, and so hide a missing ordering elsewhere.
pub(crate) fn light_fence() {
    MACHINE.gates[thread_id()].fetch_add(1, AcqRel);
}

pub(crate) fn heavy_fence() -> bool {
    for gate in &MACHINE.gates {
        gate.fetch_add(1, AcqRel);
    }
    true
}

pub(crate) fn has_heavy_fence() -> bool {
    true
}

pub(crate) fn map(size: usize) -> *mut u8 {
    let (half, length) = (usize::from(size == PAGE_SLAB_SIZE), ARENA.size() / 2);
    let start = MACHINE.used[half].replace(MACHINE.used[half].get() + size);
    assert!(start + size <= length, "the arena is used up");
    MACHINE.arena.wrapping_add(half * length + start)
}

pub(crate) fn prefer_huge_pages(_start: *mut u8, _size: usize) {}

pub(crate) unsafe fn unmap(start: *mut u8, size: usize) {
    // SAFETY: I6. Nothing in it is in use, and loom fails on whatever finds this pattern.
    unsafe { start.write_bytes(0xDE, size) };
}

pub(crate) fn memory_is_checked() -> bool {
    false
}
