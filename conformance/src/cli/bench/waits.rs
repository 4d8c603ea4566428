//! Calls that are timed one by one, where a runtime might wait for another thread. An average
//! would hide such a wait. Each time includes one reading of the clock.

use super::rows::Wait;
use super::work::{Shared, Tally, Thread, crowd, join, timed};
use crate::port::{Id, Port};
use anyhow::Result;
use std::os::raw::c_int;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// The time between the wakings of a thread that has a deadline, such as an audio thread.
const PERIOD: Duration = Duration::from_millis(2);
/// A suspension ends when the timed call does, or after this long if the call waits for it.
const LONGEST_SUSPENSION: Duration = Duration::from_millis(20);
/// Enough use for a runtime to decide that an object is one thread's own.
const WARM_UP: usize = 2000;

/// Times `calls` calls.
pub fn run<P: Port + Sync>(
    port: &P,
    wait: Wait,
    size: usize,
    calls: usize,
) -> Result<Vec<Duration>> {
    let mut times = Vec::with_capacity(calls);
    let tally = match wait {
        Wait::AfterWaking => after_waking(port, size, calls, &mut times),
        Wait::ForSuspendedOwner => (0..calls).fold(Tally::default(), |tally, _| {
            tally.and(while_suspended(port, |thread, object| {
                times.push(time_retain(thread, object));
                Tally::default()
            }))
        }),
        Wait::BesideSuspendedOwner => (0..calls).fold(Tally::default(), |tally, _| {
            tally.and(while_suspended(port, |_, object| beside_a_retain(port, object, &mut times)))
        }),
    };
    tally.check()?;
    Ok(times)
}

/// Times a retain, and undoes it.
fn time_retain<P: Port>(thread: &Thread<P>, object: Id) -> Duration {
    // The clock's own code may have left the caches.
    std::hint::black_box(Instant::now());
    // SAFETY: B1 of `work`. The caller keeps the object, and the release balances the retain.
    let elapsed = timed(1, || unsafe { _ = thread.port.retain(object) });
    thread.release_all(&[object]);
    elapsed
}

/// Makes an object and uses it until `stop`. `ready` gets it after the warm-up.
fn keep_busy<P: Port>(port: &P, stop: &AtomicBool, ready: impl FnOnce(Id)) -> Tally {
    Thread::run(port, |thread| {
        thread.with_object(|object| {
            thread.retain_release(object, WARM_UP);
            ready(object);
            while !stop.load(SeqCst) {
                thread.retain_release(object, WARM_UP);
            }
            Duration::ZERO
        })
    })
}

fn after_waking<P: Port + Sync>(
    port: &P,
    size: usize,
    calls: usize,
    times: &mut Vec<Duration>,
) -> Tally {
    let (stop, mut busy) = (AtomicBool::new(false), Tally::default());
    let waker = Thread::run(port, |waker| {
        let objects = Vec::from_iter((0..size).map(|_| waker.create()));
        thread::scope(|scope| {
            let spawn = |_| scope.spawn(|| keep_busy(port, &stop, |_| ()));
            let running = Vec::from_iter((0..crowd()).map(spawn));
            for call in 0..calls {
                thread::sleep(PERIOD);
                // A large prime step scatters the calls over the objects.
                times.push(time_retain(waker, objects[call * 104_729 % size]));
            }
            stop.store(true, SeqCst);
            busy = running.into_iter().map(join).fold(Tally::default(), Tally::and);
        });
        waker.release_all(&objects);
        Duration::ZERO
    });
    waker.and(busy)
}

/// Whether a thread is in [`suspend`], and should stay there.
static SUSPENDED: AtomicBool = AtomicBool::new(false);

extern "C" fn suspend(_signal: c_int) {
    let start = Instant::now();
    SUSPENDED.store(true, SeqCst);
    while SUSPENDED.load(SeqCst) && start.elapsed() < LONGEST_SUSPENSION {
        thread::sleep(Duration::from_micros(100));
    }
}

/// Runs `body` on the object of a new thread, which a signal has suspended as it used that object.
fn while_suspended<P: Port + Sync>(port: &P, body: impl FnOnce(&Thread<P>, Id) -> Tally) -> Tally {
    let (stop, (sender, receiver)) = (AtomicBool::new(false), mpsc::channel());
    let mut others = Tally::default();
    let ours = Thread::run(port, |thread| {
        thread::scope(|scope| {
            // SAFETY: asking for a thread's own name has no precondition.
            let name = || unsafe { libc::pthread_self() } as usize;
            let ready = move |object| _ = sender.send((Shared(object), name()));
            let owner = scope.spawn(|| keep_busy(port, &stop, ready));
            let (Shared(object), name) = receiver.recv().expect("the owner sends its object");
            // Let it get back from sending to its loop.
            thread::sleep(Duration::from_micros(100));
            // SAFETY: the process is this task's alone, the handler only reads the clock and
            // sleeps, and the owner runs until `stop`.
            unsafe {
                libc::signal(libc::SIGUSR1, suspend as *const () as libc::sighandler_t);
                libc::pthread_kill(name as libc::pthread_t, libc::SIGUSR1);
            }
            while !SUSPENDED.load(SeqCst) {
                thread::yield_now();
            }
            let meanwhile = body(thread, object);
            stop.store(true, SeqCst);
            SUSPENDED.store(false, SeqCst);
            others = meanwhile.and(join(owner));
        });
        Duration::ZERO
    });
    ours.and(others)
}

/// Times a new thread's retain of its own object, just after another has begun to retain `object`.
fn beside_a_retain<P: Port + Sync>(port: &P, object: Id, times: &mut Vec<Duration>) -> Tally {
    let shared = &Shared(object);
    let rival = || Thread::run(port, |thread| thread.retain_release({ *shared }.0, 1));
    let newcomer = || {
        Thread::run(port, |thread| {
            times.push(thread.with_object(|own| time_retain(thread, own)));
            Duration::ZERO
        })
    };
    thread::scope(|scope| {
        let rival = scope.spawn(rival);
        thread::sleep(Duration::from_micros(200));
        join(scope.spawn(newcomer)).and(join(rival))
    })
}
