//! loom's atomics, arranged so that two racing threads meet every behaviour, and few of them twice.
//!
//! Left alone, loom misses some schedules. It remembers only an atomic's last access, so when one
//! thread loads and the other then loads and writes, it never tries that write first. Here each
//! atomic has *shadows*, which remember each thread's last load.
//!
//! It also repeats itself, thousands of times over. So an execution is run to its end, but not
//! branched from, once it is bound to repeat another:
//!
//! - loom preempts a thread only after it has searched all that follows from letting it go on. The
//!   delay gains something only if the other thread writes that atomic meanwhile and, for a load,
//!   if it sees that write. This is a sleep set (Godefroid, 1996), in which a load does not wake a
//!   write while loom would let a later load see the older value too.
//! - A thread that has to wait has changed nothing by trying, and might as well have come later.
//!
//! `reduction.rs`, among loom's tests, holds this to a search of every interleaving.

use super::thread_id;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{self, Relaxed};

/// How many of an atomic's values loom remembers.
const HISTORY: usize = 7;

/// As in `std`.
pub type AtomicUsize = Atomic<usize>;
/// As in `std`.
pub type AtomicPtr<T> = Atomic<*mut T>;

/// What an [`Atomic`] holds.
pub trait Word: Copy {
    /// Its bits.
    fn bits(self) -> usize;
    /// The reverse.
    fn from_bits(bits: usize) -> Self;
}

impl Word for usize {
    fn bits(self) -> usize {
        self
    }

    fn from_bits(bits: usize) -> Self {
        bits
    }
}

impl<T> Word for *mut T {
    fn bits(self) -> usize {
        self.expose_provenance()
    }

    fn from_bits(bits: usize) -> Self {
        std::ptr::with_exposed_provenance_mut(bits)
    }
}

/// An access that a thread is about to make.
struct Intent {
    address: usize,
    /// What the other thread has written there since, while this one was preempted.
    written: Vec<usize>,
    /// Whether it has loaded a value that one more write may make loom forget.
    fading: bool,
}

#[derive(Default)]
struct Race {
    running: Cell<bool>,
    /// Moves as each access begins and ends.
    clock: Cell<usize>,
    intents: RefCell<[Option<Intent>; 2]>,
}

impl Race {
    fn tick(&self) -> usize {
        self.clock.replace(self.clock.get() + 1)
    }
}

thread_local! {
    /// loom's threads take turns on one real thread, so they share this.
    static RACE: Race = Race::default();
}

/// Searches the schedules of `work` against one other thread, whose own work must begin and end
/// within it. They may affect each other only through these atomics, and both must have seen all
/// that came before.
pub fn race<R>(work: impl FnOnce() -> R) -> R {
    struct Running;

    impl Drop for Running {
        fn drop(&mut self) {
            RACE.with(|race| race.running.set(false));
        }
    }

    RACE.with(|race| race.running.set(true));
    let _running = Running;
    loom::explore();
    let result = work();
    loom::stop_exploring();
    result
}

/// Says that this execution has nothing to show that another does not.
pub(super) fn mark_repeat() {
    if RACE.with(|race| race.running.get()) {
        loom::skip_branch();
    }
}

/// What an access did, with the bits concerned.
enum Effect {
    Loaded(usize),
    /// An exchange that fails counts as a write, since it cannot see an older value.
    Wrote(usize),
}

/// An atomic word. Its methods are as in `std`.
pub struct Atomic<T> {
    word: loom::sync::atomic::AtomicUsize,
    /// For each thread, what its loads and the other's writes both touch.
    shadows: [loom::sync::atomic::AtomicBool; 2],
    /// How many writes it has had in the race.
    writes: std::sync::atomic::AtomicUsize,
    holds: PhantomData<fn(T) -> T>,
}

impl<T: Word> Atomic<T> {
    pub fn new(value: T) -> Self {
        Self {
            word: value.bits().into(),
            shadows: Default::default(),
            writes: 0.into(),
            holds: PhantomData,
        }
    }

    /// `operation` is one of loom's, which may run the other thread before it takes effect.
    fn access<R>(&self, operation: impl FnOnce() -> (R, Effect)) -> R {
        RACE.with(|race| {
            if !race.running.get() {
                return operation().0;
            }
            let address = std::ptr::from_ref(self).addr();
            let (ours, theirs) = (thread_id(), 1 - thread_id());
            race.intents.borrow_mut()[ours] =
                Some(Intent { address, written: Vec::new(), fading: false });
            let began = race.tick();

            let (result, effect) = operation();

            let preempted = race.tick() != began + 1;
            let mut intents = race.intents.borrow_mut();
            let intent = intents[ours].take().expect("it was set above");
            let rival = intents[theirs].as_mut().filter(|rival| rival.address == address);
            let (gained, shadow) = match effect {
                Effect::Loaded(bits) => {
                    let fading = self.writes.load(Relaxed) + 1 >= HISTORY;
                    rival.into_iter().for_each(|rival| rival.fading |= fading);
                    (intent.written.contains(&bits), ours)
                }
                Effect::Wrote(bits) => {
                    self.writes.fetch_add(1, Relaxed);
                    rival.into_iter().for_each(|rival| rival.written.push(bits));
                    (!intent.written.is_empty() || intent.fading, theirs)
                }
            };
            drop(intents);
            if preempted && !gained {
                mark_repeat();
            }
            // loom cannot preempt here, so it reverses a race on the shadow at the access itself.
            loom::stop_exploring();
            self.shadows[shadow].store(true, Relaxed);
            loom::explore();
            result
        })
    }

    pub fn load(&self, order: Ordering) -> T {
        self.access(|| {
            let bits = self.word.load(order);
            (T::from_bits(bits), Effect::Loaded(bits))
        })
    }

    pub fn store(&self, value: T, order: Ordering) {
        self.access(|| (self.word.store(value.bits(), order), Effect::Wrote(value.bits())));
    }

    pub fn fetch_add(&self, amount: usize, order: Ordering) -> T {
        self.access(|| {
            let old = self.word.fetch_add(amount, order);
            (T::from_bits(old), Effect::Wrote(old.wrapping_add(amount)))
        })
    }

    pub fn fetch_sub(&self, amount: usize, order: Ordering) -> T {
        self.fetch_add(amount.wrapping_neg(), order)
    }

    pub fn fetch_and(&self, mask: usize, order: Ordering) -> T {
        self.access(|| {
            let old = self.word.fetch_and(mask, order);
            (T::from_bits(old), Effect::Wrote(old & mask))
        })
    }

    pub fn fetch_or(&self, mask: usize, order: Ordering) -> T {
        self.access(|| {
            let old = self.word.fetch_or(mask, order);
            (T::from_bits(old), Effect::Wrote(old | mask))
        })
    }

    pub fn compare_exchange(&self, old: T, new: T, set: Ordering, get: Ordering) -> Result<T, T> {
        self.access(|| match self.word.compare_exchange(old.bits(), new.bits(), set, get) {
            Ok(_) => (Ok(old), Effect::Wrote(new.bits())),
            Err(bits) => (Err(T::from_bits(bits)), Effect::Wrote(bits)),
        })
    }

    pub fn fetch_update(
        &self,
        set: Ordering,
        get: Ordering,
        mut update: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let mut seen = self.load(get);
        while let Some(new) = update(seen) {
            match self.compare_exchange(seen, new, set, get) {
                Ok(old) => return Ok(old),
                Err(newer) => seen = newer,
            }
        }
        Err(seen)
    }
}
