//! The threads of a race's sides, which last for all of its runs. The first side has the caller's.
//!
//! # Invariant
//!
//! **R1.** A side uses the executor, and whatever else the sides share, only while it has the turn.
//! Passing the turn orders memory.

use crate::port::{Listener, listen};
use crate::run::{NoThread, idly};
use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;

thread_local! {
    static SIDE: Cell<usize> = const { Cell::new(0) };
}

/// The side that this thread runs.
pub fn this_side() -> usize {
    SIDE.get()
}

/// Data that a side touches only while it has the turn.
#[derive(Default)]
pub struct InTurn<T>(pub T);

// SAFETY: R1: one thread uses it at a time.
unsafe impl<T> Sync for InTurn<T> {}

type Job = (&'static dyn Listener, &'static dyn Fn(usize));

/// What the sides are to do in the current run.
#[derive(Default)]
pub struct Work {
    job: InTurn<Cell<Option<Job>>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Work {
    /// Offers a job while `run` runs. A side's panic goes on from here.
    ///
    /// # Safety
    ///
    /// The caller has the turn, and every side has ended by the time that `run` returns.
    pub unsafe fn offer(&self, listener: &dyn Listener, job: &dyn Fn(usize), run: impl FnOnce()) {
        // SAFETY: only the lifetimes change, and no side is left when they end.
        self.job.0.set(Some(unsafe {
            std::mem::transmute::<(&dyn Listener, &dyn Fn(usize)), Job>((listener, job))
        }));
        run();
        self.job.0.set(None);
        let panic = self.panic.lock().expect("nothing panics under the lock").take();
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }

    /// Runs this thread's side, which has the turn.
    pub fn run_side(&self) {
        let (listener, job) = self.job.0.get().expect("a side gets its turn only during a run");
        // SAFETY: by the contract of `offer`, the listener outlives this side.
        let _listening = unsafe { listen(listener) };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job(this_side()))) {
            self.panic.lock().expect("nothing panics under the lock").get_or_insert(panic);
        }
    }
}

/// Runs `serve` on a thread for each side but the first, while `body` runs on this one. It is given
/// every side's thread. `stop` must make `serve` return.
pub fn with_side_threads<T>(
    sides: usize,
    serve: impl Fn() + Sync,
    body: impl FnOnce(Vec<std::thread::Thread>) -> T,
    stop: impl FnOnce(&[std::thread::Thread]),
) -> T {
    std::thread::scope(|scope| {
        let (serve, mut handles) = (&serve, Vec::new());
        let mut threads = vec![std::thread::current()];
        let result = catch_unwind(AssertUnwindSafe(|| {
            for side in 1..sides {
                let handle = std::thread::Builder::new().spawn_scoped(scope, move || {
                    SIDE.set(side);
                    serve();
                });
                handles.push(handle.unwrap_or_else(NoThread::raise));
            }
            threads.extend(handles.iter().map(|handle| handle.thread().clone()));
            body(threads.clone())
        }));
        stop(&Vec::from_iter(handles.iter().map(|handle| handle.thread().clone())));
        // A scope alone would not wait for their thread-local destructors.
        handles.into_iter().for_each(|handle| _ = idly(|| handle.join()));
        result.unwrap_or_else(|panic| resume_unwind(panic))
    })
}
