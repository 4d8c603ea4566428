//! Where a port's code was when it crashed or hung, and the names of such places.

use crate::trace::{Gauge, Progress, Stack, Words};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};
use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::path::Path;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

/// Asks a thread of a process that hangs where it is.
pub const WHERE_SIGNAL: Signal = Signal::SIGXCPU;

const FATAL: [Signal; 6] = [
    Signal::SIGSEGV,
    Signal::SIGBUS,
    Signal::SIGILL,
    Signal::SIGFPE,
    Signal::SIGABRT,
    Signal::SIGTRAP,
];

/// The most frames that are shown.
const SHOWN: usize = 10;

pub type Frames = Words<{ Progress::FRAMES }>;

/// Where a stepped thread is. A signal handler may read it, so it never allocates.
#[derive(Default)]
pub struct Position {
    /// The address of its next instruction.
    pub next: Gauge,
    /// How many calls it is in, and what the outermost of them will return to.
    depth: Gauge,
    returns: [Gauge; 32],
}

impl Position {
    pub fn call(&self, return_address: usize) {
        self.returns.get(self.depth.get() as usize).inspect(|it| it.set(return_address as u64));
        self.depth.add(1);
    }

    pub fn leave(&self) {
        self.depth.set(self.depth.get().saturating_sub(1));
    }

    /// Adds an address within each call, the innermost first.
    pub fn write_to(&self, frames: &Frames) {
        frames.push(self.next.get() as usize);
        let calls = self.returns.iter().take(self.depth.get() as usize);
        calls.rev().for_each(|call| _ = frames.push(call.get() as usize - 1));
    }
}

thread_local! {
    /// While this thread's code is stepped, which no unwinder can follow: where it is.
    pub static STEPPED: Cell<Option<*const Position>> = const { Cell::new(None) };
    static IS_IDLE: Cell<bool> = const { Cell::new(false) };
}

static PROGRESS: AtomicPtr<Progress> = AtomicPtr::new(std::ptr::null_mut());

/// Runs a wait of the suite's own, during which this thread's stack is of no interest.
pub fn idly<T>(wait: impl FnOnce() -> T) -> T {
    IS_IDLE.set(true);
    let result = wait();
    IS_IDLE.set(false);
    result
}

/// Has each thread leave its stack in `progress` when it crashes, or gets the [`WHERE_SIGNAL`].
///
/// # Safety
///
/// `progress` lives until the process ends.
pub unsafe fn keep_stacks(progress: &Progress) {
    PROGRESS.store(std::ptr::from_ref(progress).cast_mut(), Ordering::Release);
    // The unwinder may allocate when it first runs, which a handler must not.
    backtrace::trace(|_| false);
    let flags = SaFlags::SA_ONSTACK | SaFlags::SA_NODEFER;
    for signal in FATAL.into_iter().chain([WHERE_SIGNAL]) {
        let flags = if signal == WHERE_SIGNAL { flags } else { flags | SaFlags::SA_RESETHAND };
        let action = SigAction::new(SigHandler::Handler(on_signal), flags, SigSet::empty());
        // SAFETY: the handler reads its own thread's state, and writes only to atomics.
        let Ok(old) = (unsafe { sigaction(signal, &action) }) else { continue };
        // A handler of the port's own may be part of how it works. Rust's only names an overflow.
        let address = match old.handler() {
            SigHandler::Handler(function) => function as usize,
            SigHandler::SigAction(function) => function as usize,
            _ => continue,
        };
        if module(address).map(|it| it.1) != module(on_signal as *const () as usize).map(|it| it.1)
        {
            // SAFETY: this puts back what was there.
            _ = unsafe { sigaction(signal, &old) };
        }
    }
}

extern "C" fn on_signal(signal: c_int) {
    static TAKEN: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: by the contract of `keep_stacks`, it is still alive.
    let progress = unsafe { &*PROGRESS.load(Ordering::Acquire) };
    let is_wanted = STEPPED.get().is_some() || !IS_IDLE.get();
    let next = || progress.stacks.get(TAKEN.fetch_add(1, Ordering::Relaxed));
    match (is_wanted.then(next).flatten(), STEPPED.get()) {
        (None, _) => {}
        // SAFETY: the stepper takes the pointer away before it lets go of the position.
        (Some(frames), Some(position)) => unsafe { (*position).write_to(frames) },
        (Some(frames), None) => unwind(frames),
    }
    progress.answers.fetch_add(1, Ordering::Release);
    if let Ok(signal) = Signal::try_from(signal)
        && signal != WHERE_SIGNAL
    {
        _ = raise(signal);
    }
}

#[inline(never)]
fn unwind(frames: &Frames) {
    // The first frames are the unwinder's, the handler's and the kernel's way back from it.
    let mut after_handler = None;
    let visit = |frame: &backtrace::Frame| {
        after_handler = after_handler.map(|count: usize| count + 1);
        if frame.symbol_address().addr() == on_signal as *const () as usize {
            after_handler = Some(0);
        }
        match after_handler {
            None | Some(0 | 1) => true,
            Some(2) => frames.push(frame.ip().addr()),
            Some(_) => frames.push(frame.ip().addr().saturating_sub(1)),
        }
    };
    // SAFETY: the system's unwinder can run on several threads at once.
    unsafe { backtrace::trace_unsynchronized(visit) };
}

/// The file name of the module that holds this address, and where that module starts.
fn module(address: usize) -> Option<(String, usize)> {
    // SAFETY: zeros are a valid `Dl_info`, `dladdr` takes any address, and it gives a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(std::ptr::without_provenance(address), &raw mut info) != 0).then(|| {
            let path = CStr::from_ptr(info.dli_fname).to_string_lossy();
            (file_name(Path::new(&*path)), info.dli_fbase.addr())
        })
    }
}

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
pub fn is_in_c_library(address: usize) -> bool {
    module(address).is_some_and(|(file, _)| file.starts_with("libc.so") || file.starts_with("ld-"))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

impl Stack {
    /// Names its frames, as far as the suite's own. The port must be loaded where it was.
    pub(crate) fn name_frames(&mut self) {
        for &address in &self.addresses {
            let in_module =
                module(address).map(|(file, start)| format!("{file}+{:#x}", address - start));
            let mut frames = Vec::new();
            // It takes this for an address to return to, and looks just before it.
            backtrace::resolve(std::ptr::without_provenance_mut::<c_void>(address + 1), |symbol| {
                let line = symbol.filename().zip(symbol.lineno());
                let place = line.map(|(path, line)| format!("{}:{line}", file_name(path)));
                let place = place.or(in_module.clone()).unwrap_or_default();
                frames.extend(
                    symbol.name().map(|name| format!("{:.160} ({place})", format!("{name:#}"))),
                );
            });
            if frames.is_empty() {
                frames.push(in_module.unwrap_or("an address in no library".into()));
            }
            let is_suite = |frame: &String| frame.contains("arcspec::");
            self.frames.extend(frames.iter().take_while(|frame| !is_suite(frame)).cloned());
            if frames.iter().any(is_suite) && !self.frames.is_empty() {
                break;
            }
        }
        self.frames.truncate(SHOWN);
    }
}
