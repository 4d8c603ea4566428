//! Has glibc's malloc fill fresh and freed memory, so that a port which reads either goes wrong.

use crate::port::library::POISONED_HEAP;
use std::process::Command;

/// Tells a worker to poison its heap.
const VARIABLE: &str = "ARCSPEC_POISON_HEAP";

/// Has the worker that this command starts poison its heap.
pub fn ask_of(command: &mut Command) {
    // Later settings win, so the user's are kept.
    let tunables = [POISONED_HEAP.into()].into_iter().chain(std::env::var("GLIBC_TUNABLES"));
    command.env(VARIABLE, "1").env("GLIBC_TUNABLES", Vec::from_iter(tunables).join(":"));
}

/// Changes the pattern to all ones, if this worker was asked to poison. A port that dies of those
/// while it loads could not be checked at all, so this comes after that.
pub fn use_all_ones() {
    // The low byte fills freed memory, and its complement fills fresh memory. Only all ones make
    // every flag set and every count overflow, and no tunable can ask for that.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if std::env::var_os(VARIABLE).is_some() {
        // SAFETY: `mallopt` has no precondition.
        unsafe { libc::mallopt(libc::M_PERTURB, 0x100) };
    }
}
