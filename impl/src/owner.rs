//! Lets the thread that made an object work on it without atomic instructions.
//!
//! An object carries the number of its *owner*. While the owner is not paused, it changes the
//! object's count with a plain store, and its weak entry with no lock. Any other thread must first
//! [`pause`] the owner, and then takes the number off the object, which is *shared* from then on.
//!
//! Pausing waits for nobody. The owner tests its permit and stores the count in one restartable
//! sequence, and [`platform::restart_fence`] makes a sequence that has not stored yet give up.
//!
//! A paused owner uses atomic instructions, and makes shared objects. It resumes after
//! [`CALLS_PER_RESUME`] such calls, so a stream of objects to another thread costs few fences.

use crate::id::Id;
use crate::lock::Lock;
use crate::platform::{self, AtomicUsize, OWNERS, Sequences, constructor, shared_array};
use crate::thread::{Part, PerThread};
use std::cell::Cell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// The bits that hold an owner's number, in a permit and in an object's state.
pub(crate) const NUMBER: usize = 0xFFFF;
/// The number of a shared object. No thread has it.
pub(crate) const NOBODY: usize = 0;
/// One [`Pause`], in a permit.
const PAUSE: usize = NUMBER + 1;

/// These calls take several times as long as a fence, so fences never dominate. The fuzzers' programs
/// are short, and should resume too.
const CALLS_PER_RESUME: usize = if cfg!(fuzzing) { 3 } else { 1 << 14 };

shared_array! {
    static RECORDS: [Record; OWNERS] = Record::new();
}
shared_array! {
    static NUMBERS: [Lock<Numbers>; 1] = Lock::new(Numbers { highest: NOBODY, idle: Vec::new() });
}

/// What other threads see of an owner.
#[repr(align(128))]
struct Record {
    /// The owner's fast paths are open while this equals its number. Each [`Pause`] adds to it,
    /// which closes them, and clears the number once the owner is certain to see that.
    permit: AtomicUsize,
    /// Not zero around each restartable sequence. It matters only if the fence is refused.
    storing: AtomicUsize,
    /// The objects whose weak entries the owner is working on, or zeros.
    held: [AtomicUsize; 2],
}

impl Record {
    constructor! {
        fn new() -> Self {
            Self {
                permit: AtomicUsize::new(NOBODY),
                storing: AtomicUsize::new(0),
                held: [AtomicUsize::new(0), AtomicUsize::new(0)],
            }
        }
    }
}

/// The numbers that have been given out. A thread that gets a used one inherits its objects.
struct Numbers {
    highest: usize,
    idle: Vec<usize>,
}

/// A thread that has a number.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    record: &'static Record,
    sequences: Sequences,
}

#[repr(C)]
struct Ownership {
    record: Cell<Option<&'static Record>>,
    /// It means nothing without a record.
    sequences: Cell<Sequences>,
    number: Cell<usize>,
    calls_to_resume: Cell<usize>,
}

// SAFETY: I3. Zeros are a thread with no number, and only this type names the part.
unsafe impl PerThread for Ownership {
    const PART: Part = Part::Ownership;

    /// Pauses the thread for good. That needs no fence, since it is not in a fast path.
    fn clean_up(&self) {
        if let Some(record) = self.record.take() {
            record.permit.fetch_and(!NUMBER, Release);
            NUMBERS[0].lock().idle.push(self.number.take());
        }
    }
}

/// Gives the calling thread a number, if it has none and the system has what the fast paths need.
pub(crate) fn start() {
    let this = Ownership::current();
    // A checker would report the fast paths' look at an object that has just been freed (I10).
    if this.record.get().is_some() || platform::memory_is_checked() {
        return;
    }
    let Some(sequences) = Sequences::of_this_thread() else { return };
    let mut numbers = NUMBERS[0].lock();
    let number = numbers.idle.pop().unwrap_or(numbers.highest + 1);
    let Some(record) = RECORDS.get(number) else { return };
    numbers.highest = numbers.highest.max(number);
    this.record.set(Some(record));
    this.sequences.set(sequences);
    this.number.set(number);
    // The lock is still held, so that a fork sees every owner that may be running.
    resume();
    drop(numbers);
    this.clean_up_at_exit();
}

/// Opens the calling thread's fast paths, unless a [`Pause`] of it is under way.
pub(crate) fn resume() {
    let this = Ownership::current();
    this.calls_to_resume.set(CALLS_PER_RESUME);
    if let Some(record) = this.record.get()
        && platform::has_restart_fence()
    {
        _ = record.permit.compare_exchange(NOBODY, this.number.get(), Acquire, Relaxed);
    }
}

/// Counts a call that uses atomic instructions towards the end of the thread's pause.
#[inline(always)]
pub(crate) fn count_atomic_call() {
    if !try_count_atomic_call() {
        platform::slow_path(resume);
    }
}

/// Does nothing, and fails, if it is time to resume.
#[inline(always)]
pub(crate) fn try_count_atomic_call() -> bool {
    // loom's programs resume by themselves, and this load would multiply their schedules.
    let is_paused =
        |owner: Owner| !cfg!(arcspec_loom) && owner.record.permit.load(Relaxed) == NOBODY;
    let left = &Ownership::current().calls_to_resume;
    !Owner::current().is_some_and(is_paused)
        || left.get().checked_sub(1).map(|n| left.set(n)).is_some()
}

/// Whether the objects with this number are another thread's, or were.
#[inline(always)]
pub(crate) fn is_other(number: usize) -> bool {
    number != NOBODY && number != Ownership::current().number.get()
}

/// The number for an object that the calling thread makes now.
#[inline(always)]
pub(crate) fn number_for_new_object() -> usize {
    Owner::current().map_or(NOBODY, |owner| owner.record.permit.load(Relaxed) & NUMBER)
}

impl Owner {
    /// The calling thread, if it has a number.
    #[inline(always)]
    pub(crate) fn current() -> Option<Self> {
        let this = Ownership::current();
        let record = this.record.get().filter(|_| platform::HAS_SEQUENCES)?;
        Some(Self { record, sequences: this.sequences.get() })
    }

    /// Whether `number` is this thread's, and it is not paused.
    ///
    /// Only the thread itself resumes. So if this is true, no other thread has changed an object
    /// since this one read the number from it, in the same call.
    #[inline(always)]
    pub(crate) fn is_running_as(self, number: usize) -> bool {
        number != NOBODY && self.record.permit.load(Relaxed) == number
    }

    /// Stores `value` only if [`is_running_as`](Self::is_running_as) holds, with no [`pause`]
    /// between the two. It may fail for no reason.
    #[inline(always)]
    pub(crate) fn store_as(self, number: usize, target: &AtomicUsize, value: usize) -> bool {
        let Record { permit, storing, .. } = self.record;
        number != NOBODY && self.sequences.store_if(permit, number, target, value, storing)
    }

    /// Holds the weak entries of one or two objects that carry `number`, if
    /// [`is_running_as`](Self::is_running_as) holds.
    #[inline(always)]
    pub(crate) fn hold_as<const N: usize>(self, number: usize, ids: [Id; N]) -> Option<Hold<N>> {
        if number == NOBODY {
            return None;
        }
        // Either a pause sees these writes after its fence, or the test below sees the pause.
        for (place, id) in self.record.held.iter().zip(ids) {
            place.store(id.addr(), Release);
        }
        let hold = Hold(self.record);
        platform::light_fence();
        self.is_running_as(number).then_some(hold)
    }
}

/// While it lasts, no other thread uses these objects' weak entries (I5). Holds do not nest, and
/// run no callback.
pub(crate) struct Hold<const N: usize>(&'static Record);

impl<const N: usize> Drop for Hold<N> {
    #[inline(always)]
    fn drop(&mut self) {
        for place in &self.0.held[..N] {
            place.store(0, Release);
            platform::wake(place);
        }
    }
}

/// While it lasts, an owner stores no count and begins no [`Hold`] (I9).
pub(crate) struct Pause(&'static Record);

/// Pauses the owner with this number. Pauses may overlap, and none waits for another.
pub(crate) fn pause(number: usize) -> Pause {
    let record = &RECORDS[number];
    if record.permit.fetch_add(PAUSE, AcqRel) & NUMBER != NOBODY {
        if !platform::restart_fence() {
            // A sandbox has begun to refuse the fence. Nothing can restart the owner now, so this
            // waits for it instead. That happens once for each owner, since none resumes again.
            platform::wait_for_pending_stores();
            platform::wait_until(&record.storing, |storing| storing == 0);
        }
        record.permit.fetch_and(!NUMBER, AcqRel);
    }
    Pause(record)
}

impl Pause {
    /// Whether the owner may still be in a [`Hold`] of this object, begun before the pause.
    pub(crate) fn is_held(&self, id: Id) -> bool {
        self.0.held.iter().any(|place| place.load(Acquire) == id.addr())
    }

    /// Waits for the end of such a hold.
    pub(crate) fn wait_for_hold(&self, id: Id) {
        for place in &self.0.held {
            platform::wait_until(place, |held| held != id.addr());
        }
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.0.permit.fetch_sub(PAUSE, Release);
    }
}

/// Keeps every other thread out of its fast paths, and from getting a number.
#[cfg(not(arcspec_loom))]
pub(crate) fn pause_all() -> impl Sized {
    let numbers = NUMBERS[0].lock();
    let pauses = Vec::from_iter((1..=numbers.highest).filter(|&n| is_other(n)).map(pause));
    for place in pauses.iter().flat_map(|pause| &pause.0.held) {
        platform::wait_until(place, |held| held == 0);
    }
    (pauses, numbers)
}

/// Frees the numbers, and ends the pauses, of the threads that a fork has left behind.
#[cfg(not(arcspec_loom))]
pub(crate) fn forget_other_threads() {
    let mut numbers = NUMBERS[0].lock();
    numbers.idle = Vec::from_iter((1..=numbers.highest).filter(|&number| is_other(number)));
    for Record { permit, storing, held } in &RECORDS[1..=numbers.highest] {
        [permit, storing, &held[0], &held[1]].iter().for_each(|word| word.store(0, Relaxed));
    }
    resume();
}

/// loom makes a static at its first use.
#[cfg(arcspec_loom)]
pub(crate) fn make_statics() {
    let _ = (&RECORDS[0], &NUMBERS[0]);
}

#[cfg(all(test, not(arcspec_loom)))]
mod tests;
