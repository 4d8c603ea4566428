//! The Rust API and the run loop, used as a program with no `unsafe` uses them.

#![forbid(unsafe_code)]

mod classic;
mod loop_pool;
mod panics;
mod pools;
mod references;
mod run_loop;
mod traits;

use arcspec_runtime::{Strong, pool_statistics};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

/// A value that runs a closure when it is dropped.
struct OnDrop(Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.get_mut().unwrap().take().unwrap()();
    }
}

fn on_drop(body: impl FnOnce() + Send + 'static) -> Strong<OnDrop> {
    Strong::new(OnDrop(Mutex::new(Some(Box::new(body)))))
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn note(&self, event: impl ToString) {
        self.0.lock().unwrap().push(event.to_string());
    }

    /// What has happened since the last call.
    fn take(&self) -> String {
        std::mem::take(&mut *self.0.lock().unwrap()).join(" ")
    }

    /// An object that notes its name when it is dropped.
    fn object(&self, name: &'static str) -> Strong<OnDrop> {
        self.object_then(name, |_| {})
    }

    fn object_then(
        &self,
        name: &'static str,
        then: impl FnOnce(&Self) + Send + 'static,
    ) -> Strong<OnDrop> {
        let log = self.clone();
        on_drop(move || {
            log.note(name);
            then(&log);
        })
    }

    /// An object that notes its name, and then panics with it.
    fn bomb(&self, name: &'static str) -> Strong<OnDrop> {
        self.object_then(name, move |_| explode(name))
    }
}

/// Panics without a message.
fn explode(name: &'static str) {
    resume_unwind(Box::new(name));
}

/// The name that `body` panics with.
fn panic_of<R>(body: impl FnOnce() -> R) -> Option<&'static str> {
    let panic = catch_unwind(AssertUnwindSafe(body)).err()?;
    Some(*panic.downcast().unwrap_or_else(|other| resume_unwind(other)))
}

fn slots() -> usize {
    pool_statistics().slots_in_use
}

/// Returns once the thread has exited.
fn on_a_thread(body: impl FnOnce() + Send + 'static) {
    std::thread::spawn(body).join().unwrap();
}
