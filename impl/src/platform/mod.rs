//! The one place that chooses between the real machine and loom's simulation of it.

#[cfg_attr(arcspec_loom, path = "simulated.rs")]
#[cfg_attr(not(arcspec_loom), path = "native.rs")]
mod chosen;

pub(crate) use chosen::*;
#[cfg(arcspec_loom)]
pub use chosen::{Kernel, set_kernel};

use std::io::Write;

/// The size and alignment of a page, in bytes.
pub const PAGE_SIZE: usize = 4096;
/// The size of the zero-filled block that each thread has, in words.
pub(crate) const THREAD_BLOCK_WORDS: usize = 35;

/// Has the compiler move the calling branch out of the usual path. Unlike [`slow_path`], it leaves
/// what the branch calls optimised for speed.
#[cold]
#[inline(always)]
pub(crate) fn unusual() {}

/// Writes a line to standard error. Unlike `eprintln!` it cannot panic, and it needs no
/// thread-local state, which may be gone while a thread exits.
pub(crate) fn log(message: std::fmt::Arguments) {
    let _ = std::io::stderr().write_all(format!("arcrt: {message}\n").as_bytes());
}

/// Reports damage or misuse that the process cannot survive.
#[cold]
pub(crate) fn fatal(message: std::fmt::Arguments) -> ! {
    log(message);
    std::process::abort()
}
