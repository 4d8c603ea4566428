//! A small run loop that drains its pool before it sleeps.
//!
//! ```
//! use arcspec_runtime::Strong;
//! use arcspec_runtime::run_loop::RunLoop;
//!
//! let main = RunLoop::new();
//! let handle = main.handle();
//! let worker = std::thread::spawn(move || {
//!     handle.post(|_, pool| println!("{}", pool.autorelease(Strong::new("hello"))))?;
//!     handle.stop()
//! });
//! main.run();
//! worker.join().unwrap().unwrap();
//! ```

mod pool;
mod queue;

pub use pool::{OutOfTurn, RunLoopPool};
pub use queue::{Closed, Handle};

use crate::safe::Pool;
use queue::{Message, Queue, Task};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The order of the observer that pushes a run's pool on entry.
pub const PUSH_ORDER: i32 = -2147483647;
/// The order of the observer that renews a run's pool before it waits, and pops it on exit.
pub const POP_ORDER: i32 = 2147483647;

/// A point in a run that observers are told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// The run starts.
    Entry,
    /// A pass has run its tasks. The wait that follows is over at once if more are queued.
    BeforeWaiting,
    /// The wait is over.
    AfterWaiting,
    /// The run ends.
    Exit,
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It reached a [stop](RunLoop::stop).
    Stopped,
    /// Nothing was left to do.
    Idle,
    /// Its time was up.
    TimedOut,
}

/// Names an observer within its loop. They sort as they are called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObserverId {
    order: i32,
    serial: u64,
}

type Callback = dyn Fn(&RunLoop, Activity);

#[derive(Clone)]
enum Observer {
    PushPool,
    PopPool,
    Callback(Rc<Callback>),
}

/// A queue of tasks that one thread runs, and that any thread adds to through a [`Handle`].
///
/// A run makes passes. Each runs the tasks that were queued when it began, drains the pool, and
/// waits for more, so even a loop that is never idle drains. A task or observer may run the loop
/// again, and the nested run has a pool of its own.
///
/// A panic in a task, an observer or a `Drop` unwinds out of the run. Its pool drains, observers
/// are not told of the exit, and the other tasks stay queued.
pub struct RunLoop {
    queue: Arc<Queue>,
    local_tasks: RefCell<VecDeque<Box<Task>>>,
    observers: RefCell<BTreeMap<ObserverId, Observer>>,
    observers_added: Cell<u64>,
}

impl RunLoop {
    /// A loop for this thread, with the two pool observers and no tasks.
    pub fn new() -> Self {
        let run_loop = Self {
            queue: Arc::default(),
            local_tasks: RefCell::default(),
            observers: RefCell::default(),
            observers_added: Cell::new(0),
        };
        run_loop.add(PUSH_ORDER, Observer::PushPool);
        run_loop.add(POP_ORDER, Observer::PopPool);
        run_loop
    }

    /// The way to this loop from other threads.
    pub fn handle(&self) -> Handle {
        Handle(self.queue.clone())
    }

    /// Queues a task, which is lent the loop and the run's pool. Tasks run in the order posted.
    pub fn post(&self, task: impl FnOnce(&Self, &Pool) + 'static) {
        self.local_tasks.borrow_mut().push_back(Box::new(task));
        self.send(Message::LocalTask);
    }

    /// Queues a stop behind the tasks posted so far. It ends the one run that reaches it.
    pub fn stop(&self) {
        self.send(Message::Stop);
    }

    /// Calls `observer` at each activity: lowest order first, and equal orders oldest first.
    ///
    /// The pool observers are the oldest. So one at [`POP_ORDER`] sees the pool drained, and one
    /// below [`PUSH_ORDER`] is told of the entry before the run has a pool.
    pub fn observe(&self, order: i32, observer: impl Fn(&Self, Activity) + 'static) -> ObserverId {
        self.add(order, Observer::Callback(Rc::new(observer)))
    }

    /// Stops calling an observer of this loop, at once. Returns whether it was there.
    pub fn remove_observer(&self, id: ObserverId) -> bool {
        let removed = self.observers.borrow_mut().remove(&id);
        removed.is_some()
    }

    /// Runs until it is stopped.
    pub fn run(&self) {
        self.run_for(Duration::MAX);
    }

    /// Runs until it is stopped, or a pass ends after `limit`. There is always one pass.
    pub fn run_for(&self, limit: Duration) -> Outcome {
        let start = Instant::now();
        self.run_with(|| {
            self.queue.wait(limit.saturating_sub(start.elapsed()));
            (start.elapsed() >= limit).then_some(Outcome::TimedOut)
        })
    }

    /// Runs until it is stopped, or would sleep.
    pub fn run_until_idle(&self) -> Outcome {
        self.run_with(|| (self.queue.len() == 0).then_some(Outcome::Idle))
    }

    fn run_with(&self, wait: impl Fn() -> Option<Outcome>) -> Outcome {
        let mut pool = None;
        self.notify(Activity::Entry, &mut pool);
        let outcome = loop {
            if self.pass().is_break() {
                break Outcome::Stopped;
            }
            self.notify(Activity::BeforeWaiting, &mut pool);
            let outcome = wait();
            self.notify(Activity::AfterWaiting, &mut pool);
            if let Some(outcome) = outcome {
                break outcome;
            }
        };
        self.notify(Activity::Exit, &mut pool);
        outcome
    }

    fn pass(&self) -> ControlFlow<()> {
        for message in std::iter::from_fn(|| self.queue.next()).take(self.queue.len()) {
            let task: Option<Box<Task>> = match message {
                Message::Task(task) => Some(task),
                Message::LocalTask => self.local_tasks.borrow_mut().pop_front(),
                Message::Stop => return ControlFlow::Break(()),
            };
            if let Some(task) = task {
                Pool::current(|pool| task(self, pool));
            }
        }
        ControlFlow::Continue(())
    }

    fn notify(&self, activity: Activity, pool: &mut Option<RunLoopPool>) {
        // An observer may add and remove others. One that is added now starts with the next activity.
        let existing = self.observers_added.get();
        let next = |after| {
            let observers = self.observers.borrow();
            let mut later = observers.range((after, Unbounded));
            let (id, observer) = later.find(|(id, _)| id.serial < existing)?;
            Some((*id, observer.clone()))
        };
        let mut after = Unbounded;
        while let Some((id, observer)) = next(after) {
            after = Excluded(id);
            match (observer, activity) {
                (Observer::Callback(callback), _) => callback(self, activity),
                (Observer::PushPool, Activity::Entry) => *pool = Some(RunLoopPool::enter()),
                (Observer::PopPool, Activity::BeforeWaiting) => {
                    // Other code may have ended an outer loop's pool, and this one with it.
                    let renewed = pool.as_mut().is_some_and(|p| p.before_waiting().is_ok());
                    if !renewed {
                        *pool = Some(RunLoopPool::enter());
                    }
                }
                (Observer::PopPool, Activity::Exit) => *pool = None,
                _ => {}
            }
        }
    }

    fn add(&self, order: i32, observer: Observer) -> ObserverId {
        let serial = self.observers_added.get();
        self.observers_added.set(serial + 1);
        let id = ObserverId { order, serial };
        self.observers.borrow_mut().insert(id, observer);
        id
    }

    fn send(&self, message: Message) {
        let sent = self.queue.send(message);
        sent.expect("only dropping the loop closes its queue");
    }
}

impl Default for RunLoop {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for RunLoop {
    /// Drops the tasks that have not run.
    fn drop(&mut self) {
        self.queue.close();
    }
}

impl fmt::Debug for RunLoop {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = out.debug_struct("RunLoop");
        fields.field("queued", &self.queue.len());
        fields.finish_non_exhaustive()
    }
}
