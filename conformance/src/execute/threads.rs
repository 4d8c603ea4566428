//! Statements that switch and end threads, and the threads themselves.

use super::pools::Open;
use super::{Machine, Ref, Scope};
use crate::port::{Listener, Port, listen};
use crate::program::Op;
use crate::trace::{Call, Event, Observer, Slot};
use std::cell::RefCell;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

/// Numbered threads, of which one runs at a time.
pub(crate) trait Threads {
    /// Runs `job` on a thread, which starts if need be, and waits for it. The thread's callbacks
    /// go to `listener`, which the caller keeps alive until it has called `exit`.
    fn run(&self, thread: usize, listener: &dyn Listener, job: &dyn Fn());

    /// Ends a thread if it has started, and waits for its thread-local destructors.
    fn exit(&self, thread: usize);
}

/// The payload of a panic that is the system's doing, and not the port's.
pub(crate) struct NoThread(pub std::io::Error);

impl NoThread {
    pub fn raise<T>(error: std::io::Error) -> T {
        std::panic::panic_any(Self(error))
    }
}

/// Real threads. Use them only with a port that is `Sync`.
#[derive(Default)]
pub(crate) struct OsThreads(RefCell<Vec<Option<OsThread>>>);

struct OsThread {
    jobs: SyncSender<Job>,
    done: Receiver<()>,
    handle: JoinHandle<()>,
}

struct Job(&'static dyn Listener, &'static dyn Fn());

// SAFETY: invariant 4. The sender waits while the job runs, and the channels order their memory.
unsafe impl Send for Job {}

impl OsThread {
    /// What a C program's threads get by default on Linux.
    const STACK: usize = 8 << 20;

    fn start() -> Self {
        let (jobs, inbox) = sync_channel(1);
        let (outbox, done) = sync_channel(1);
        let serve = move || {
            for Job(listener, job) in inbox {
                // SAFETY: the contract of `Threads::run`. Forgetting the guard lets deallocs be
                // heard while the thread exits.
                std::mem::forget(unsafe { listen(listener) });
                job();
                let _ = outbox.send(());
            }
        };
        let handle = std::thread::Builder::new().stack_size(Self::STACK).spawn(serve);
        Self { jobs, done, handle: handle.unwrap_or_else(NoThread::raise) }
    }
}

impl OsThreads {
    fn take(&self, thread: usize) -> Option<OsThread> {
        self.0.borrow_mut().get_mut(thread)?.take()
    }
}

impl Threads for OsThreads {
    fn run(&self, thread: usize, listener: &dyn Listener, job: &dyn Fn()) {
        let running = self.take(thread).unwrap_or_else(OsThread::start);
        // SAFETY: only the lifetimes change. The job is awaited below, and the listener is kept
        // alive by this method's contract.
        let job = unsafe {
            Job(
                std::mem::transmute::<&dyn Listener, &'static dyn Listener>(listener),
                std::mem::transmute::<&dyn Fn(), &'static dyn Fn()>(job),
            )
        };
        let _ = running.jobs.send(job);
        if running.done.recv().is_err() {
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
        if let Some(OsThread { jobs, handle, .. }) = self.take(thread) {
            drop(jobs);
            handle.join().expect("an idle thread does not panic");
        }
    }
}

/// A thread's part of the machine, while another thread runs.
#[derive(Default)]
pub(super) struct Parked {
    pools: Vec<Open>,
    result: Ref,
}

impl<'a, P: Port, O: Observer> Machine<'a, P, O> {
    pub(super) fn on(&self, slot: Slot, body: &'a [Op], scope: &Scope) {
        match self.may_switch(scope) {
            true => self.visit(slot as usize + 1, &|| self.run_outermost(body, scope.i)),
            false => self.skip(),
        }
    }

    pub(super) fn exit(&self, slot: Slot, scope: &Scope) {
        match self.may_switch(scope) && self.has_started(slot as usize + 1) {
            true => self.end_thread(slot as usize + 1),
            false => self.skip(),
        }
    }

    fn may_switch(&self, scope: &Scope) -> bool {
        self.thread.get() == 0 && scope.dying.is_nil()
    }

    pub(super) fn has_started(&self, thread: usize) -> bool {
        matches!(self.parked.borrow().get(thread), Some(Some(_)))
    }

    /// Runs `job` on another thread than 0.
    pub(super) fn visit(&self, thread: usize, job: &dyn Fn()) {
        self.switch_to(thread);
        self.threads.run(thread, self, job);
        self.switch_to(0);
    }

    /// Ends another thread than 0.
    pub(super) fn end_thread(&self, thread: usize) {
        self.switch_to(thread);
        self.end_current_thread();
        self.switch_to(0);
        self.parked.borrow_mut()[thread] = None;
    }

    /// A port may drain the thread's pools or leak them, so no dealloc can count on one.
    pub(super) fn end_current_thread(&self) {
        self.pools.borrow_mut().clear();
        self.result.take();
        self.exiting.set(true);
        self.call_void(Call::Exit, |_| self.threads.exit(self.thread.get()));
        self.exiting.set(false);
    }

    fn switch_to(&self, thread: usize) {
        let mut parked = self.parked.borrow_mut();
        let length = parked.len().max(thread + 1);
        parked.resize_with(length, || None);
        let next = parked[thread].take().unwrap_or_default();
        let (pools, result) = (self.pools.replace(next.pools), self.result.replace(next.result));
        parked[self.thread.replace(thread)] = Some(Parked { pools, result });
        self.emit(Event::Switch(thread as u8));
    }
}
