//! The shape of the runtime, seen through `raw`: what the model cannot say about it.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each test is balanced ARC code")]

mod associations;
mod bad_pops;
mod blocks;
mod counts;
mod entry_points;
mod literal;
mod pages;
mod properties;
mod sync;
mod threads;
mod weak;

use arcspec_runtime::raw::{self, CallSite, Id};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

const SITE: CallSite = CallSite::new(1);

/// Runs on a thread that has never used the runtime, and waits until it has wholly gone.
fn on_new_thread<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| scope.spawn(body).join().unwrap())
}

fn plain() -> Id {
    raw::new_object(None, null_mut())
}

/// An object whose dealloc runs `body` on it.
fn with_dealloc(body: impl FnOnce(Id) + 'static) -> Id {
    type Body = Box<dyn FnOnce(Id)>;
    extern "C" fn run(object: Id, body: *mut c_void) {
        unsafe { Box::from_raw(body.cast::<Body>())(object) }
    }
    raw::new_object(Some(run), Box::into_raw(Box::new(Box::new(body) as Body)).cast())
}

fn in_pool(body: impl FnOnce()) {
    let pool = raw::push();
    body();
    unsafe { raw::pop(pool) }.unwrap();
}

fn autorelease_new(count: usize) {
    for _ in 0..count {
        unsafe { raw::autorelease(plain()) };
    }
}

/// The slots in use in each of this thread's pages.
fn page_fill() -> Vec<usize> {
    raw::pool_statistics().pages.iter().map(|page| page.slots_in_use).collect()
}

/// The order in which numbered objects are deallocated.
#[derive(Clone, Default)]
struct Deallocs(Arc<Mutex<Vec<usize>>>);

impl Deallocs {
    fn object(&self, number: usize) -> Id {
        let log = self.clone();
        with_dealloc(move |_| log.0.lock().unwrap().push(number))
    }

    fn autorelease(&self, numbers: impl IntoIterator<Item = usize>) {
        for number in numbers {
            unsafe { raw::autorelease(self.object(number)) };
        }
    }

    fn take(&self) -> Vec<usize> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// A pointer on its way to another thread.
#[derive(Clone, Copy)]
struct Sent(Id);

unsafe impl Send for Sent {}
unsafe impl Sync for Sent {}

impl Sent {
    fn get(self) -> Id {
        self.0
    }
}
