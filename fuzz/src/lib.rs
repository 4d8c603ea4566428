//! Joins [`arcspec::fuzz`] to libFuzzer.

pub use arcspec::fuzz::Target;

use arbitrary::Arbitrary;
use arcspec::fuzz::{Fuzzer, Settings};
use libfuzzer_sys::Corpus;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

/// A line of progress is printed each time this many programs have run.
const REPORT_EVERY: u64 = 20_000;

thread_local! {
    /// Never dropped, or LeakSanitizer would report the immortal object that it keeps.
    static FUZZER: Cell<Option<&'static RefCell<Fuzzer>>> = const { Cell::new(None) };
    static PROGRAMS: Cell<u64> = const { Cell::new(0) };
}

static IS_FOREIGN: AtomicBool = AtomicBool::new(false);

/// LeakSanitizer asks this before each search. A library may leak what an exiting thread leaves
/// in its pools, and may disguise the pointers that it keeps, so a report would prove nothing.
#[unsafe(no_mangle)]
extern "C" fn __lsan_is_turned_off() -> std::ffi::c_int {
    IS_FOREIGN.load(Ordering::Relaxed).into()
}

/// Opens the target's port. A bad setting ends the process here, before it could pass for a crash.
pub fn start(target: Target) {
    let fuzzer = Settings::of(target).and_then(|settings| {
        IS_FOREIGN.store(settings.library.is_some(), Ordering::Relaxed);
        Fuzzer::new(settings)
    });
    let fuzzer = fuzzer.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        std::process::exit(2)
    });
    FUZZER.set(Some(Box::leak(Box::new(fuzzer.into()))));
}

fn fuzzer() -> &'static RefCell<Fuzzer> {
    FUZZER.get().expect("the target calls `start` first")
}

/// A program. `Debug` gives its script, which cargo-fuzz prints after a crash.
#[derive(Arbitrary)]
pub struct Input(arcspec::fuzz::Input);

impl Input {
    /// Runs the program, and panics if it breaks a rule.
    pub fn check(&self) -> Corpus {
        let verdict = fuzzer().borrow_mut().run(&self.0);
        if !verdict.unwrap_or_else(|failure| panic!("{failure}\n\n{self:?}")) {
            return Corpus::Reject;
        }
        PROGRAMS.set(PROGRAMS.get() + 1);
        if PROGRAMS.get().is_multiple_of(REPORT_EVERY) {
            eprintln!("arcspec: {} programs have passed", PROGRAMS.get());
        }
        Corpus::Keep
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", fuzzer().borrow().decode(&self.0))
    }
}

/// A target's entry point in a build that has no libFuzzer.
pub fn main() -> std::process::ExitCode {
    eprintln!("error: this is a fuzz target; start it with `cargo +nightly fuzz run`");
    2.into()
}
