//! The timed loops. Each proves that it did its work, by counting deallocs and checking loads.
//!
//! # Safety
//!
//! - **B1.** Each loop is balanced ARC code: it uses only objects that it owns, pops the pools
//!   that it pushed, and does not move a weak variable between its init and its destroy.

use super::rows::Work;
use crate::port::{Claim, Id, Kind, Life, Listener, Port, Return, listen};
use anyhow::{Result, ensure};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::{Barrier, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// How much work one thread did, or each of several.
pub struct Sample {
    pub units: usize,
    pub elapsed: Duration,
}

/// Does `rounds` rounds of the work. A round is `size` units.
pub fn run<P: Port + Sync>(port: &P, work: Work, size: usize, rounds: usize) -> Result<Sample> {
    let units = size * rounds;
    let alone = |body: &dyn Fn(&Thread<P>) -> Duration| Thread::run(port, body);
    let tally = match work {
        Work::EmptyPool => alone(&|t| t.empty_pool(units)),
        Work::RetainRelease => alone(&|t| t.with_object(|o| t.retain_release(o, units))),
        Work::PoolDistinct => alone(&|t| t.pool_distinct(size, rounds)),
        Work::PoolRepeated => alone(&|t| t.with_object(|o| t.pool_live(&vec![o; size], rounds))),
        Work::PoolCreate => alone(&|t| t.pool_create(size, rounds)),
        Work::ReturnClaim => alone(&|t| t.return_claim(units)),
        Work::WeakLoad => alone(&|t| t.with_object(|o| t.weak_load(o, units))),
        Work::WeakStore => alone(&|t| t.weak_store(units)),
        Work::WeakVariables => alone(&|t| t.weak_lives(1, size, rounds)),
        Work::WeakTargets => alone(&|t| t.weak_lives(size, 1, rounds)),
        Work::ParallelWeakLoad => on_two(port, |t| t.with_object(|o| t.weak_load(o, units))),
        Work::ParallelWeakVariables => on_two(port, |t| t.weak_lives(1, size, rounds)),
        Work::SharedRetainRelease => sharing(port, |t, o| t.retain_release(o, units)),
        Work::SharedWeakLoad => sharing(port, |t, o| t.weak_load(o, units)),
        Work::PassObjects => pass_objects(port, size, rounds),
        Work::StartThread => start_threads(port, units),
        Work::NeighbourWeakLoad => neighbours(port, |t, o| t.weak_load(o, units)),
        Work::NeighbourWeakInit => neighbours(port, |t, o| t.weak_init(o, units)),
        Work::CrowdedRetainRelease => {
            crowded(port, |t, _| t.with_object(|o| t.retain_release(o, units)))
        }
        Work::CrowdedWeakVariables => crowded(port, |t, _| t.weak_lives(1, size, rounds)),
        Work::CrowdedSharedRetainRelease => crowded(port, |t, o| t.retain_release(o, units)),
        Work::CrowdedSharedWeakLoad => crowded(port, |t, o| t.weak_load(o, units)),
        Work::Associations => alone(&|t| t.with_object(|o| t.associations(o, size, rounds))),
        Work::AssociationGet => alone(&|t| t.with_object(|o| t.association_get(o, units))),
        Work::PropertySet => alone(&|t| t.with_object(|o| t.property_set(o, units))),
        Work::PropertyGet => alone(&|t| t.with_object(|o| t.property_get(o, units))),
        Work::Synchronize => alone(&|t| t.with_object(|o| t.synchronize(o, units))),
        Work::BlockLife => alone(&|t| t.block_lives(units)),
    };
    Ok(Sample { units, elapsed: tally.check()? })
}

#[derive(Default)]
pub struct Tally {
    created: usize,
    deallocated: usize,
    wrong_loads: usize,
    elapsed: Duration,
}

impl Tally {
    /// Gives the time, if all the work was done.
    pub fn check(self) -> Result<Duration> {
        let Self { created, deallocated, wrong_loads, elapsed } = self;
        ensure!(
            created == deallocated,
            "{created} objects were created, but {deallocated} deallocated"
        );
        ensure!(wrong_loads == 0, "{wrong_loads} loads gave the wrong value");
        Ok(elapsed)
    }

    /// The tally of two threads that ran at the same time.
    pub fn and(self, other: Self) -> Self {
        Self {
            created: self.created + other.created,
            deallocated: self.deallocated + other.deallocated,
            wrong_loads: self.wrong_loads + other.wrong_loads,
            elapsed: self.elapsed.max(other.elapsed),
        }
    }
}

/// An object on its way to another thread.
#[derive(Clone, Copy)]
pub struct Shared(pub Id);

// SAFETY: any thread may retain and release an object.
unsafe impl Send for Shared {}
// SAFETY: as for `Send`.
unsafe impl Sync for Shared {}

fn side_by_side(first: impl FnOnce() -> Tally + Send, second: impl FnOnce() -> Tally) -> Tally {
    let start = Barrier::new(2);
    thread::scope(|scope| {
        let other = scope.spawn(|| {
            start.wait();
            first()
        });
        start.wait();
        second().and(join(other))
    })
}

fn on_two<P: Port + Sync>(port: &P, body: impl Fn(&Thread<P>) -> Duration + Sync) -> Tally {
    let each = || Thread::run(port, &body);
    side_by_side(each, each)
}

fn sharing<P: Port + Sync>(port: &P, body: impl Fn(&Thread<P>, Id) -> Duration + Sync) -> Tally {
    let mut users = Tally::default();
    let owner = Thread::run(port, |owner| {
        owner.with_object(|object| {
            let shared = &Shared(object);
            users = on_two(port, |thread| body(thread, { *shared }.0));
            users.elapsed
        })
    });
    owner.and(users)
}

fn neighbours<P: Port + Sync>(port: &P, body: impl Fn(&Thread<P>, Id) -> Duration + Sync) -> Tally {
    let mut users = Tally::default();
    let maker = Thread::run(port, |maker| {
        let objects = [maker.create(), maker.create()].map(Shared);
        let user = |index: usize| Thread::run(port, |thread| body(thread, objects[index].0));
        // Both users are new threads, so that neither is the maker.
        let both = || side_by_side(|| user(0), || user(1));
        users = thread::scope(|scope| join(scope.spawn(both)));
        maker.release_all(&objects.map(|object| object.0));
        users.elapsed
    });
    maker.and(users)
}

/// Enough threads that some are always preempted, wherever they happen to be.
pub fn crowd() -> usize {
    4 * thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `body` on a [`crowd`] of threads, with one object for them all. They take turns on the
/// cores, so the time runs from the first one's start to the last one's end.
fn crowded<P: Port + Sync>(port: &P, body: impl Fn(&Thread<P>, Id) -> Duration + Sync) -> Tally {
    let (mut users, threads) = (Tally::default(), crowd());
    let (ready, start) = (Barrier::new(threads), OnceLock::new());
    let maker = Thread::run(port, |maker| {
        maker.with_object(|object| {
            let shared = &Shared(object);
            let user = || {
                ready.wait();
                let start = start.get_or_init(Instant::now);
                let tally = Thread::run(port, |thread| body(thread, { *shared }.0));
                Tally { elapsed: start.elapsed(), ..tally }
            };
            users = thread::scope(|scope| {
                let running = Vec::from_iter((0..threads).map(|_| scope.spawn(user)));
                running.into_iter().map(join).fold(Tally::default(), Tally::and)
            });
            users.elapsed
        })
    });
    maker.and(users)
}

pub fn join<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().expect("the loops do not panic")
}

fn pass_objects<P: Port + Sync>(port: &P, size: usize, rounds: usize) -> Tally {
    let (sender, batches) = mpsc::sync_channel::<Vec<Shared>>(2);
    let produce = move |thread: &Thread<P>| {
        timed(rounds, || {
            let batch = (0..size).map(|_| Shared(thread.create())).collect();
            sender.send(batch).expect("the consumer takes every batch");
        })
    };
    let consume = |_: &Thread<P>| {
        timed(1, || {
            for Shared(object) in batches.iter().flatten() {
                // SAFETY: B1; the batch owned the object.
                unsafe {
                    port.release(port.retain(object));
                    port.release(object);
                }
            }
        })
    };
    side_by_side(|| Thread::run(port, produce), || Thread::run(port, consume))
}

fn start_threads<P: Port + Sync>(port: &P, count: usize) -> Tally {
    let mut tally = Tally::default();
    let elapsed = timed(count, || {
        let body = || Thread::run(port, |thread| thread.pool_create(4, 1));
        let joined = thread::scope(|scope| join(scope.spawn(body)));
        tally = std::mem::take(&mut tally).and(joined);
    });
    Tally { elapsed, ..tally }
}

pub fn timed(times: usize, mut body: impl FnMut()) -> Duration {
    let start = Instant::now();
    for _ in 0..times {
        body();
    }
    start.elapsed()
}

/// One thread's use of a port.
pub struct Thread<'a, P> {
    pub port: &'a P,
    created: Cell<usize>,
    deallocated: Cell<usize>,
    wrong_loads: Cell<usize>,
}

impl<P> Listener for Thread<'_, P> {
    fn dealloc(&self, _: Life) {
        self.deallocated.update(|count| count + 1);
    }

    fn will_release(&self, _: Life) {}

    fn damaged(&self, _: Life) {}
}

impl<'a, P: Port> Thread<'a, P> {
    pub fn run(port: &'a P, body: impl FnOnce(&Self) -> Duration) -> Tally {
        let thread = Self {
            port,
            created: Cell::new(0),
            deallocated: Cell::new(0),
            wrong_loads: Cell::new(0),
        };
        // SAFETY: the guard is dropped before `thread`.
        let _listening = unsafe { listen(&thread) };
        Tally {
            elapsed: body(&thread),
            created: thread.created.get(),
            deallocated: thread.deallocated.get(),
            wrong_loads: thread.wrong_loads.get(),
        }
    }

    #[inline]
    pub fn create(&self) -> Id {
        self.create_of_kind(Kind::Plain)
    }

    #[inline]
    pub fn create_of_kind(&self, kind: Kind) -> Id {
        self.created.update(|count| count + 1);
        self.port.new_object(kind, Life(1))
    }

    pub fn with_object(&self, body: impl FnOnce(Id) -> Duration) -> Duration {
        let object = self.create();
        let elapsed = body(object);
        // SAFETY: B1.
        unsafe { self.port.release(object) };
        elapsed
    }

    #[inline]
    pub fn in_pool<T>(&self, body: impl FnOnce() -> T) -> T {
        let pool = self.port.push();
        let result = body();
        // SAFETY: B1.
        unsafe { self.port.pop(pool) };
        result
    }

    /// Times `body` inside an outer pool that is in use, as a program's inner pools are.
    fn timed_in_pool(&self, times: usize, body: impl FnMut()) -> Duration {
        self.in_pool(|| {
            // SAFETY: B1.
            unsafe { self.port.autorelease(self.create()) };
            timed(times, body)
        })
    }

    #[inline]
    pub fn expect(&self, loaded: Id, expected: Id) {
        if loaded != expected {
            self.wrong_loads.update(|count| count + 1);
        }
    }

    fn empty_pool(&self, times: usize) -> Duration {
        self.timed_in_pool(times, || self.in_pool(|| ()))
    }

    pub fn retain_release(&self, object: Id, times: usize) -> Duration {
        // SAFETY: B1.
        timed(times, || unsafe { self.port.release(self.port.retain(object)) })
    }

    fn pool_distinct(&self, size: usize, rounds: usize) -> Duration {
        let objects: Vec<_> = (0..size).map(|_| self.create()).collect();
        let elapsed = self.pool_live(&objects, rounds);
        self.release_all(&objects);
        elapsed
    }

    fn pool_live(&self, objects: &[Id], rounds: usize) -> Duration {
        self.timed_in_pool(rounds, || {
            self.in_pool(|| {
                for &object in objects {
                    // SAFETY: B1.
                    unsafe { self.port.retain_autorelease(object) };
                }
            })
        })
    }

    fn pool_create(&self, size: usize, rounds: usize) -> Duration {
        timed(rounds, || {
            self.in_pool(|| {
                for _ in 0..size {
                    // SAFETY: B1.
                    unsafe { self.port.autorelease(self.create()) };
                }
            })
        })
    }

    fn return_claim(&self, times: usize) -> Duration {
        // Without a hand-off the objects die at a pop, which is then part of the work.
        self.timed_with_pops(times, || {
            // SAFETY: B1.
            unsafe {
                let claimed =
                    self.port.return_and_claim(self.create(), Return::Autorelease, Claim::Retain);
                self.port.release(claimed);
            }
        })
    }

    /// Times `body`, and the pops that keep what it autoreleases from piling up.
    #[inline]
    pub fn timed_with_pops(&self, times: usize, body: impl Fn()) -> Duration {
        const IN_A_POOL: usize = 256;
        let mut left = times;
        timed(times.div_ceil(IN_A_POOL), || {
            self.in_pool(|| (0..left.min(IN_A_POOL)).for_each(|_| body()));
            left = left.saturating_sub(IN_A_POOL);
        })
    }

    fn with_weak(&self, object: Id, body: impl FnOnce(*mut Id) -> Duration) -> Duration {
        let mut storage = null_mut();
        let variable = &raw mut storage;
        // SAFETY: B1.
        unsafe { self.port.init_weak(variable, object) };
        let elapsed = body(variable);
        // SAFETY: B1.
        unsafe { self.port.destroy_weak(variable) };
        elapsed
    }

    fn weak_load(&self, object: Id, times: usize) -> Duration {
        self.with_weak(object, |variable| {
            // SAFETY: B1.
            timed(times, || unsafe {
                let loaded = self.port.load_weak_retained(variable);
                self.expect(loaded, object);
                self.port.release(loaded);
            })
        })
    }

    fn weak_init(&self, object: Id, times: usize) -> Duration {
        self.with_weak(object, |variable| {
            // SAFETY: B1.
            timed(times, || unsafe {
                self.port.destroy_weak(variable);
                self.expect(self.port.init_weak(variable, object), object);
            })
        })
    }

    fn weak_store(&self, times: usize) -> Duration {
        let objects = [self.create(), self.create()];
        let mut turn = 0;
        let elapsed = self.with_weak(objects[turn], |variable| {
            timed(times, || {
                turn ^= 1;
                // SAFETY: B1.
                let stored = unsafe { self.port.store_weak(variable, objects[turn]) };
                self.expect(stored, objects[turn]);
            })
        });
        self.release_all(&objects);
        elapsed
    }

    fn weak_lives(&self, targets: usize, each: usize, rounds: usize) -> Duration {
        let mut objects = vec![null_mut(); targets];
        let mut storage: Vec<Id> = vec![null_mut(); targets * each];
        let variables = storage.as_mut_ptr();
        timed(rounds, || {
            for (target, object) in objects.iter_mut().enumerate() {
                *object = self.create();
                for index in target * each..(target + 1) * each {
                    // SAFETY: B1, and the index is within the storage.
                    let stored = unsafe { self.port.init_weak(variables.add(index), *object) };
                    self.expect(stored, *object);
                }
            }
            self.release_all(&objects);
            for index in 0..targets * each {
                // SAFETY: B1, and the index is within the storage.
                unsafe {
                    self.expect(self.port.load_weak_retained(variables.add(index)), null_mut());
                    self.port.destroy_weak(variables.add(index));
                }
            }
        })
    }

    #[inline]
    pub fn release_all(&self, objects: &[Id]) {
        for &object in objects {
            // SAFETY: B1.
            unsafe { self.port.release(object) };
        }
    }
}
