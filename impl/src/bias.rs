//! Lets a thread that has a stripe of objects to itself work on them without atomic instructions.
//!
//! Every change to a count or a weak table is made during a [`Visit`] to the object's stripe. A
//! stripe is *shared*, and its visitors use atomic instructions and the table's lock; or it is
//! *biased* to one thread, which is then its only visitor and needs neither.
//!
//! A visitor announces itself and then reads the stripe's owner. Whoever changes the owner writes
//! it and then waits for the announced visitors to leave. Each side needs a fence between its
//! write and its read, and the rare side pays for both with [`platform::heavy_fence`].

use crate::heap;
use crate::id::{Id, stripe};
use crate::lock::{Guard, Lock};
use crate::platform::{self, AtomicUsize, STRIPES, constructor, shared_array, slow_path};
use crate::thread::{Part, PerThread};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{self as advisory};
use std::time::{Duration, Instant};

/// In [`OWNERS`]: any thread may visit. Other values are the address of a [`Visitor`].
const SHARED: usize = 0;
/// In [`OWNERS`]: the owner is being made to give the stripe up.
const CLOSED: usize = 1;

/// After this many visits to shared stripes, a thread requests the one that it is visiting.
const VISITS_PER_REQUEST: usize = if cfg!(fuzzing) { 3 } else { 251 };
/// How many requests in a row, with no rival's between, win a stripe that was never taken back.
const FEWEST_REQUESTS: usize = 2;
/// The number doubles each time that the stripe is taken back, up to this.
const DOUBLING_LIMIT: usize = 1 << 10;
/// Taking it back is slow if its owner was preempted in a visit. The next bias then has to be
/// earned for about sixteen times as long as that took, a request being about a microsecond.
const REQUESTS_PER_MICROSECOND: usize = 16;
const MOST_REQUESTS: usize = 1 << 17;

shared_array! {
    static OWNERS: [AtomicUsize; STRIPES] = AtomicUsize::new(SHARED);
}
shared_array! {
    static REQUESTS: [Requests; STRIPES] = Requests::new();
}
shared_array! {
    static REGISTRY: [Lock<Registry>; 1] = Lock::new(Registry { visitors: Vec::new(), idle: Vec::new() });
}

/// Who last requested a stripe, how often in a row, and how many requests it takes to win it.
/// This decides only speed, so its races are harmless.
#[repr(align(64))]
struct Requests {
    requester: advisory::AtomicUsize,
    in_a_row: advisory::AtomicUsize,
    needed: advisory::AtomicUsize,
}

enum Answer {
    NotYet,
    Earned,
    /// Another thread asked last.
    Contested,
}

impl Requests {
    const fn new() -> Self {
        Self {
            requester: advisory::AtomicUsize::new(0),
            in_a_row: advisory::AtomicUsize::new(0),
            needed: advisory::AtomicUsize::new(FEWEST_REQUESTS),
        }
    }

    fn request(&self, visitor: &Visitor) -> Answer {
        let rival = self.requester.load(Relaxed);
        self.requester.store(visitor.address(), Relaxed);
        let again = rival == visitor.address();
        let requests = if again { self.in_a_row.load(Relaxed) + 1 } else { 1 };
        let earned = requests >= self.needed.load(Relaxed);
        self.in_a_row.store(if earned { 0 } else { requests }, Relaxed);
        match rival {
            _ if earned => Answer::Earned,
            _ if again => Answer::NotYet,
            0 => Answer::NotYet,
            _ => Answer::Contested,
        }
    }

    /// Makes the stripe harder to win again, after taking it back took this long.
    fn back_off(&self, cost: Duration) {
        let doubled = DOUBLING_LIMIT.min(2 * self.needed.load(Relaxed));
        let repaid = cost.as_micros() as usize * REQUESTS_PER_MICROSECOND;
        self.needed.store(repaid.clamp(doubled, MOST_REQUESTS), Relaxed);
    }
}

/// Where a thread announces its visits. It is never freed, since other threads read it.
#[repr(align(128))]
struct Visitor {
    /// A bit for each stripe that the thread is visiting.
    stripes: AtomicUsize,
}

impl Visitor {
    constructor! {
        fn new() -> Self {
            Self { stripes: AtomicUsize::new(0) }
        }
    }

    #[inline(always)]
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

/// What a thread needs for its visits.
#[repr(C)]
struct Bias {
    visitor: Cell<Option<&'static Visitor>>,
    visits_to_request: Cell<usize>,
}

/// While it lasts, its stripes do not change hands (I9). Visits do not nest, and run no callback.
pub(crate) struct Visit {
    visitor: &'static Visitor,
    /// Whether no other thread can be visiting.
    pub(crate) exclusive: bool,
}

impl Drop for Visit {
    #[inline(always)]
    fn drop(&mut self) {
        self.visitor.stripes.store(0, Release);
        platform::wake(&self.visitor.stripes);
    }
}

/// Visits an object's stripe. The work is compiled twice, so that the usual case calls nothing
/// and needs no stack frame.
#[inline(always)]
pub(crate) fn visiting<R>(id: Id, work: impl FnOnce(Visit) -> R) -> R {
    match try_visit([stripe(id)]) {
        Some(visit) => work(visit),
        None => slow_path(move || work(prepared_visit([stripe(id)]))),
    }
}

/// Visits an object's stripe if it is biased to this thread.
#[inline(always)]
pub(crate) fn exclusive_visit(id: Id) -> Option<Visit> {
    announce([stripe(id)]).filter(|(visit, _)| visit.exclusive).map(|(visit, _)| visit)
}

/// Visits one stripe, or two.
#[inline(always)]
pub(crate) fn visit<const N: usize>(stripes: [usize; N]) -> Visit {
    try_visit(stripes).unwrap_or_else(|| prepared_visit(stripes))
}

/// Follows a [`try_visit`] that failed.
#[inline(always)]
fn prepared_visit<const N: usize>(stripes: [usize; N]) -> Visit {
    loop {
        stripes.into_iter().for_each(|stripe| slow_path(move || prepare_visit(stripe)));
        if let Some(visit) = try_visit(stripes) {
            return visit;
        }
    }
}

/// Fails if the visit takes a call of [`prepare_visit`] first.
#[inline(always)]
fn try_visit<const N: usize>(stripes: [usize; N]) -> Option<Visit> {
    let (visit, owners) = announce(stripes)?;
    if !visit.exclusive {
        if owners.iter().any(|&owner| owner != SHARED && owner != visit.visitor.address()) {
            return None;
        }
        let left = &Bias::current().visits_to_request;
        left.set(left.get().checked_sub(1)?);
    }
    Some(visit)
}

/// Begins a visit, which holds only if the owners that it then finds allow it.
#[inline(always)]
fn announce<const N: usize>(stripes: [usize; N]) -> Option<(Visit, [usize; N])> {
    let visitor = Bias::current().visitor.get()?;
    let bits = stripes.iter().fold(0, |bits, stripe| bits | 1 << stripe);
    visitor.stripes.store(bits, Release);
    platform::light_fence();
    let owners = stripes.map(|stripe| OWNERS[stripe].load(Acquire));
    let exclusive = owners.iter().all(|&owner| owner == visitor.address());
    Some((Visit { visitor, exclusive }, owners))
}

/// Clears the way for a visit: starts the thread, takes the stripe from its owner, or asks for it.
fn prepare_visit(stripe: usize) {
    let bias = Bias::current();
    let Some(visitor) = bias.visitor.get() else {
        return bias.start();
    };
    let owner = OWNERS[stripe].load(Relaxed);
    if owner == visitor.address() {
        return;
    } else if owner != SHARED {
        let start = Instant::now();
        if registry().revoke(stripe) {
            REQUESTS[stripe].back_off(start.elapsed());
        }
        return heap::cells().avoid_stripe(stripe);
    }
    if bias.visits_to_request.get() == 0 {
        bias.visits_to_request.set(VISITS_PER_REQUEST);
        match REQUESTS[stripe].request(visitor) {
            Answer::NotYet => {}
            Answer::Earned => take_stripe(stripe),
            Answer::Contested => heap::cells().avoid_stripe(stripe),
        }
    }
}

/// Biases a stripe to this thread, if it is shared and the system has a heavy fence.
pub(crate) fn take_stripe(stripe: usize) {
    if let Some(visitor) = Bias::current().visitor.get()
        && platform::has_heavy_fence()
    {
        let registry = registry();
        if OWNERS[stripe].load(Relaxed) == SHARED
            && !registry.change_owner(stripe, visitor.address())
        {
            OWNERS[stripe].store(SHARED, Release);
        }
    }
}

impl Bias {
    /// Whether a value of [`OWNERS`] names this thread.
    fn is(&self, owner: usize) -> bool {
        self.visitor.get().map(Visitor::address) == Some(owner)
    }

    fn start(&self) {
        self.clean_up_at_exit();
        let mut registry = registry();
        let visitor = registry.idle.pop().unwrap_or_else(|| {
            let visitor = platform::leak(Visitor::new());
            registry.visitors.push(visitor);
            visitor
        });
        self.visitor.set(Some(visitor));
        self.visits_to_request.set(VISITS_PER_REQUEST);
    }
}

// SAFETY: I3. Zeros are a thread with no visitor, and only this type names the part.
unsafe impl PerThread for Bias {
    const PART: Part = Part::Bias;

    /// Gives up the thread's stripes. That needs no fence, as it is not visiting them.
    fn clean_up(&self) {
        let Some(visitor) = self.visitor.take() else {
            return;
        };
        let mut registry = registry();
        for (owner, requests) in OWNERS.iter().zip(REQUESTS.iter()) {
            if owner.load(Relaxed) == visitor.address() {
                owner.store(SHARED, Release);
                requests.requester.store(0, Relaxed);
                requests.needed.store(FEWEST_REQUESTS, Relaxed);
            }
        }
        registry.idle.push(visitor);
    }
}

/// Its lock covers every write to [`OWNERS`], and is never taken during a visit.
pub(crate) struct Registry {
    visitors: Vec<&'static Visitor>,
    /// Those of them that belong to no thread.
    idle: Vec<&'static Visitor>,
}

pub(crate) fn registry() -> Guard<'static, Registry> {
    REGISTRY[0].lock()
}

impl Registry {
    /// Changes a stripe's owner, and waits for every visit that began under the old one. It cannot
    /// wait, and returns false, if the system refuses the fence.
    #[must_use]
    fn change_owner(&self, stripe: usize, owner: usize) -> bool {
        OWNERS[stripe].store(owner, Relaxed);
        if !platform::heavy_fence() {
            return false;
        }
        for visitor in &self.visitors {
            platform::wait_until(&visitor.stripes, |stripes| stripes & 1 << stripe == 0);
        }
        true
    }

    /// Makes a stripe shared, and returns whether it was not.
    pub(crate) fn revoke(&self, stripe: usize) -> bool {
        let owner = OWNERS[stripe].load(Relaxed);
        if owner == SHARED {
            return false;
        }
        // The caller is not visiting, so a stripe of its own needs no fence.
        if !Bias::current().is(owner) && !self.change_owner(stripe, CLOSED) {
            let cause = std::io::Error::last_os_error();
            platform::fatal(format_args!("membarrier has stopped working: {cause}"));
        }
        OWNERS[stripe].store(SHARED, Release);
        true
    }

    /// Ends the visits of threads that a fork has left behind.
    #[cfg(not(arcspec_loom))]
    pub(crate) fn forget_visits(&self) {
        self.visitors.iter().for_each(|visitor| visitor.stripes.store(0, Relaxed));
    }
}

/// Whether the calling thread has this object's stripe to itself, and so changes its count and
/// its weak variables without atomic instructions.
pub fn is_biased(object: Id) -> bool {
    let owner = OWNERS[stripe(object)].load(Relaxed);
    Bias::current().is(owner)
}

#[cfg(all(test, not(arcspec_loom)))]
mod tests;
