//! The part of a run loop that other threads reach.

use super::RunLoop;
use crate::safe::Pool;
use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub(super) type Task = dyn FnOnce(&RunLoop, &Pool);
type SentTask = dyn FnOnce(&RunLoop, &Pool) + Send;

pub(super) enum Message {
    Task(Box<SentTask>),
    /// Keeps the place of the loop's oldest task that is not `Send`.
    LocalTask,
    Stop,
}

#[derive(Default)]
struct Inbox {
    messages: VecDeque<Message>,
    closed: bool,
    /// Whether a post needs a system call to wake the loop.
    asleep: bool,
}

#[derive(Default)]
pub(super) struct Queue {
    inbox: Mutex<Inbox>,
    posted: Condvar,
}

impl Queue {
    /// No task is run or dropped under the lock, so it guards nothing that a panic could break.
    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn send(&self, message: Message) -> Result<(), Closed> {
        let mut inbox = self.inbox();
        if inbox.closed {
            return Err(Closed);
        }
        inbox.messages.push_back(message);
        if std::mem::take(&mut inbox.asleep) {
            self.posted.notify_one();
        }
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.inbox().messages.len()
    }

    pub(super) fn next(&self) -> Option<Message> {
        self.inbox().messages.pop_front()
    }

    /// Sleeps until there is a message, or for `limit`.
    pub(super) fn wait(&self, limit: Duration) {
        let empty = |inbox: &mut Inbox| {
            inbox.asleep = inbox.messages.is_empty();
            inbox.asleep
        };
        drop(self.posted.wait_timeout_while(self.inbox(), limit, empty));
    }

    /// Refuses further messages, and gives up those that are left.
    pub(super) fn close(&self) -> VecDeque<Message> {
        let mut inbox = self.inbox();
        inbox.closed = true;
        std::mem::take(&mut inbox.messages)
    }
}

/// Reaches a [`RunLoop`] from any thread.
#[derive(Clone)]
pub struct Handle(pub(super) Arc<Queue>);

impl Handle {
    /// Queues a task for the loop's thread, and wakes the loop.
    pub fn post(&self, task: impl FnOnce(&RunLoop, &Pool) + Send + 'static) -> Result<(), Closed> {
        self.0.send(Message::Task(Box::new(task)))
    }

    /// Like [`RunLoop::stop`], and wakes the loop.
    pub fn stop(&self) -> Result<(), Closed> {
        self.0.send(Message::Stop)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Handle").finish_non_exhaustive()
    }
}

/// The run loop has been dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Closed;

impl fmt::Display for Closed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the run loop has been dropped")
    }
}

impl std::error::Error for Closed {}
