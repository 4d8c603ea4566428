//! Has glibc's malloc fill fresh and freed memory, so that a port which reads either goes wrong.

use crate::port::library::POISONED_HEAP;
use crate::trace::Poison;
use std::process::Command;

/// Tells a worker to poison its heap.
const VARIABLE: &str = "ARCSPEC_POISON_HEAP";

/// Has the worker that this command starts poison its heap.
pub fn ask_of(command: &mut Command) {
    // Later settings win, so the user's are kept.
    let tunables = [POISONED_HEAP.into()].into_iter().chain(std::env::var("GLIBC_TUNABLES"));
    command.env(VARIABLE, "1").env("GLIBC_TUNABLES", Vec::from_iter(tunables).join(":"));
}

/// Changes the poison, if this worker was asked for any. No tunable can ask for all ones, and a port
/// that died of them while it loaded could not be checked at all.
pub fn choose(poison: Poison) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if std::env::var_os(VARIABLE).is_some() {
        // SAFETY: `mallopt` has no precondition.
        unsafe { libc::mallopt(libc::M_PERTURB, poison as libc::c_int) };
    }
}
