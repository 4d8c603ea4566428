//! loom's machine. It has what `native.rs` has, in sizes so small that a few calls fill a slab.

#[path = "simulated_atomic.rs"]
pub(crate) mod atomic;

pub(crate) use atomic::{AtomicPtr, AtomicUsize};

use super::{PAGE_SIZE, THREAD_BLOCK_WORDS};
use std::alloc::Layout;
use std::cell::{Cell, RefCell, UnsafeCell};
use std::ffi::c_void;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub(crate) const CELL_SIZE: usize = 128;
pub(crate) const CELL_SLAB_SIZE: usize = 4 * CELL_SIZE;
pub(crate) const PAGE_SLAB_SIZE: usize = 2 * PAGE_SIZE;
pub(crate) const SPARE_FLOOR: usize = 0;
pub(crate) const STRIPES: usize = 2;
pub(crate) const SIDE_STRIPES: usize = 2;
pub(crate) const OWNERS: usize = 3;
pub(crate) const HAS_SEQUENCES: bool = true;

/// What the machine does about restartable sequences.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kernel {
    /// All that Linux does.
    #[default]
    Sound,
    /// It has no sequences.
    Lacking,
    /// It has sequences, and refuses the fence.
    Refusing,
    /// A fault, as if the runtime did not ask for the fence.
    FenceRemoved,
    /// A fault, as if the runtime asked for a fence that restarts nothing.
    RestartRemoved,
    /// A fault, as if a sequence did not test its guard.
    TestRemoved,
}

/// Chooses the kernel for this execution.
pub fn set_kernel(kernel: Kernel) {
    MACHINE.kernel.set(kernel);
}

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
    /// Of the arena's halves, one for each thread. Heaps have different locks, so a shared count
    /// would let one thread affect the other's addresses unseen.
    used: [Cell<usize>; 2],
    kernel: Cell<Kernel>,
    /// One for each thread. See [`light_fence`]. It is not zero inside a sequence.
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
        kernel: Cell::default(),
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

pub(crate) fn out_of_line_with<A, B, R>(a: A, b: B, work: impl FnOnce(A, B) -> R) -> R {
    work(a, b)
}

pub(crate) fn back_off() {}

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

/// A light fence is ordered against each heavy one, and not against other light ones. A `SeqCst`
/// fence would order those too, and so hide a missing ordering elsewhere.
pub(crate) fn light_fence() {
    MACHINE.gates[thread_id()].fetch_add(0, AcqRel);
}

/// Fences the other thread, and returns whether that is inside a sequence.
fn heavy_fence() -> bool {
    MACHINE.gates[1 - thread_id()].fetch_add(0, AcqRel) != 0
}

/// A sequence that is restarted has no effect, as if it had begun after the fence. So it is enough
/// to search the schedules in which no fence falls inside one.
pub(crate) fn restart_fence() -> bool {
    match MACHINE.kernel.get() {
        Kernel::Lacking | Kernel::Refusing => return false,
        Kernel::FenceRemoved => {}
        Kernel::RestartRemoved => _ = heavy_fence(),
        Kernel::Sound | Kernel::TestRemoved => {
            while heavy_fence() {
                wait_for_unlock(&MACHINE.gates[1 - thread_id()]);
            }
        }
    }
    true
}

pub(crate) fn has_restart_fence() -> bool {
    MACHINE.kernel.get() != Kernel::Lacking
}

pub(crate) fn wait_for_pending_stores() {
    heavy_fence();
}

#[derive(Clone, Copy)]
pub(crate) struct Sequences;

impl Sequences {
    pub(crate) fn of_this_thread() -> Option<Self> {
        has_restart_fence().then_some(Self)
    }

    pub(crate) fn store_if(
        self,
        guard: &AtomicUsize,
        expected: usize,
        target: &AtomicUsize,
        value: usize,
        storing: &AtomicUsize,
    ) -> bool {
        let (kernel, gate) = (MACHINE.kernel.get(), &MACHINE.gates[thread_id()]);
        // Nothing reads `storing` under another kernel, and writing it would lengthen the search.
        let announce = |flag| {
            if kernel == Kernel::Refusing {
                storing.store(flag, Release);
                wake(storing);
            }
        };
        announce(1);
        gate.fetch_add(1, AcqRel);
        let stores = kernel == Kernel::TestRemoved || guard.load(Relaxed) == expected;
        if stores {
            target.store(value, Release);
        }
        gate.fetch_sub(1, AcqRel);
        wake(gate);
        announce(0);
        stores
    }
}

pub(crate) fn map(size: usize) -> *mut u8 {
    let (half, length) = (thread_id(), ARENA.size() / 2);
    let start = MACHINE.used[half].get().next_multiple_of(size);
    MACHINE.used[half].set(start + size);
    assert!(start + size <= length, "the arena is used up");
    let slab = MACHINE.arena.wrapping_add(half * length + start);
    // Real zeros are a valid state word (I10), and one of loom's atomics has to be made.
    for offset in (CELL_SIZE..size).step_by(CELL_SIZE).filter(|_| size == CELL_SLAB_SIZE) {
        // SAFETY: I6. The slab is new, and each of its cells has room for an atomic.
        unsafe { slab.add(offset).cast::<AtomicUsize>().write(AtomicUsize::new(0)) };
    }
    slab
}

pub(crate) fn prefer_huge_pages(_start: *mut u8, _size: usize) {}

pub(crate) unsafe fn unmap(start: *mut u8, size: usize) {
    // SAFETY: I6. Nothing in it is in use, and loom fails on whatever finds this pattern.
    unsafe { start.write_bytes(0xDE, size) };
}

/// The state words stay as they are, which like zeros is dying and not weakly held.
pub(crate) unsafe fn discard(_start: *mut u8, _size: usize) {}

pub(crate) fn memory_is_checked() -> bool {
    false
}
