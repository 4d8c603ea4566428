//! Names the call that a port was in when loading it crashed, exited or hung.
//!
//! # Safety
//!
//! This runs in a child that is about to end, so a handler that fails costs only the name.

use crate::run::WHERE_SIGNAL;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};
use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

type Report = Box<dyn Fn(String) + Send + Sync>;
static REPORT: OnceLock<Report> = OnceLock::new();

/// Has `report` told which call this process was in, if it ends or is asked where it hangs.
pub fn name_last_call(report: impl Fn(String) + Send + Sync + 'static) {
    use Signal::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    _ = REPORT.set(Box::new(report));
    let flags = SaFlags::SA_ONSTACK | SaFlags::SA_NODEFER | SaFlags::SA_RESETHAND;
    let action = SigAction::new(SigHandler::Handler(on_signal), flags, SigSet::empty());
    // SAFETY: see the module's invariant.
    unsafe {
        for signal in [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, WHERE_SIGNAL] {
            _ = sigaction(signal, &action);
        }
        libc::atexit(on_end);
    }
}

extern "C" fn on_signal(signal: c_int) {
    on_end();
    _ = Signal::try_from(signal).map(raise);
}

extern "C" fn on_end() {
    // SAFETY: see the module's invariant. What the library printed may still be in a buffer.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    let mut outermost = None;
    backtrace::trace(|frame| {
        outermost = call_at(frame.ip().wrapping_byte_sub(1)).or(outermost);
        true
    });
    if let (Some(name), Some(report)) = (outermost, REPORT.get()) {
        report(name.to_string_lossy().into_owned());
    }
}

/// The exported function that holds this address, if it is `dlopen` or not the system's.
fn call_at(address: *const c_void) -> Option<&'static CStr> {
    // SAFETY: zeros are a valid `Dl_info`, `dladdr` takes any address, and its strings last as
    // long as their library, which is never closed.
    let (file, name) = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address, &raw mut info) == 0 || info.dli_sname.is_null() {
            return None;
        }
        (CStr::from_ptr(info.dli_fname).to_string_lossy(), CStr::from_ptr(info.dli_sname))
    };
    let is_system = ["/libc.so", "/ld-"].iter().any(|it| file.contains(it));
    (name == c"dlopen" || !is_system && name != c"_start" && name != c"main").then_some(name)
}
