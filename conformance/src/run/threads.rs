//! The threads that programs run on: real ones, or the model's.

use super::idly;
use crate::port::{Listener, ModelPort, listen};
use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

/// Numbered threads, of which one runs at a time.
pub trait Threads {
    /// Runs `job` on a thread, which starts if need be, and waits for it. The thread's callbacks
    /// go to `listener`, which the caller keeps alive until it has called `exit`.
    fn run(&self, thread: usize, listener: &dyn Listener, job: &dyn Fn());

    /// Ends a thread if it has started, and waits for its thread-local destructors.
    fn exit(&self, thread: usize);
}

impl Threads for ModelPort {
    fn run(&self, thread: usize, _: &dyn Listener, job: &dyn Fn()) {
        self.as_thread(thread, job);
    }

    fn exit(&self, thread: usize) {
        self.as_thread(thread, || self.model().exit_thread());
    }
}

/// The payload of a panic that is the system's doing, and not the port's.
pub struct NoThread(pub io::Error);

impl NoThread {
    pub fn raise<T>(error: io::Error) -> T {
        std::panic::panic_any(Self(error))
    }
}

/// Real threads. Use them only with a port that is `Sync`.
#[derive(Default)]
pub struct OsThreads(RefCell<Vec<Option<OsThread>>>);

struct OsThread {
    job: Arc<Mutex<Option<Job>>>,
    /// A byte each way starts and ends a job. ThreadSanitizer knows that a socket orders memory.
    /// It cannot see into Rust's channels, and would report turns that are taken as races.
    socket: UnixStream,
    handle: JoinHandle<()>,
}

struct Job(&'static dyn Listener, &'static dyn Fn());

// SAFETY: the sender waits while the job runs, so what it refers to is used by one thread at a time.
unsafe impl Send for Job {}

impl OsThread {
    /// What a C program's threads get by default on Linux.
    const STACK: usize = 8 << 20;

    fn start() -> io::Result<Self> {
        let (socket, mut theirs) = UnixStream::pair()?;
        let job = Arc::new(Mutex::new(None));
        let inbox = Arc::clone(&job);
        let serve = move || {
            while idly(|| theirs.read_exact(&mut [0])).is_ok()
                && let Some(Job(listener, job)) = take(&inbox)
            {
                // SAFETY: by the contract of `Threads::run`, the listener outlives this thread.
                // Forgetting the guard lets deallocs be heard while the thread exits.
                std::mem::forget(unsafe { listen(listener) });
                job();
                _ = theirs.write_all(&[0]);
            }
        };
        let handle = std::thread::Builder::new().stack_size(Self::STACK).spawn(serve)?;
        Ok(Self { job, socket, handle })
    }
}

fn take(job: &Mutex<Option<Job>>) -> Option<Job> {
    job.lock().ok()?.take()
}

impl OsThreads {
    fn take(&self, thread: usize) -> Option<OsThread> {
        self.0.borrow_mut().get_mut(thread)?.take()
    }
}

impl Threads for OsThreads {
    fn run(&self, thread: usize, listener: &dyn Listener, job: &dyn Fn()) {
        let mut running =
            self.take(thread).unwrap_or_else(|| OsThread::start().unwrap_or_else(NoThread::raise));
        // SAFETY: only the lifetimes change. The job is awaited below, and the listener is kept
        // alive by this method's contract.
        let job = unsafe {
            Job(
                std::mem::transmute::<&dyn Listener, &'static dyn Listener>(listener),
                std::mem::transmute::<&dyn Fn(), &'static dyn Fn()>(job),
            )
        };
        *running.job.lock().expect("no job runs under the lock") = Some(job);
        let socket = &mut running.socket;
        if socket.write_all(&[0]).and_then(|()| idly(|| socket.read_exact(&mut [0]))).is_err() {
            std::panic::resume_unwind(
                running.handle.join().expect_err("only a panic ends it early"),
            );
        }
        let mut threads = self.0.borrow_mut();
        let length = threads.len().max(thread + 1);
        threads.resize_with(length, || None);
        threads[thread] = Some(running);
    }

    fn exit(&self, thread: usize) {
        if let Some(OsThread { mut socket, handle, job: _job }) = self.take(thread) {
            // A turn with no job ends the thread.
            _ = socket.write_all(&[0]);
            idly(|| handle.join()).expect("an idle thread does not panic");
        }
    }
}
