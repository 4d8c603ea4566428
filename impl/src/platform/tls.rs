//! Finds the calling thread's state.
//!
//! In a shared library `thread_local!` calls `__tls_get_addr` on each access. The initial-exec
//! model is two loads, but stable Rust reaches it only through assembly.

use crate::thread::Thread;

#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod storage {
    use super::Thread;
    use std::arch::{asm, global_asm};

    /// Lends its mangled name to the variable, so that each copy of this crate has its own.
    static NAME: u8 = 0;

    global_asm!(
        ".pushsection .tbss.arcspec_thread,\"awT\",%nobits",
        ".balign {align}",
        ".globl {name}.thread",
        ".hidden {name}.thread",
        ".type {name}.thread,%tls_object",
        ".size {name}.thread,{size}",
        "{name}.thread:",
        ".zero {size}",
        ".popsection",
        name = sym NAME,
        size = const size_of::<Thread>(),
        align = const align_of::<Thread>(),
    );

    #[inline(always)]
    pub(super) fn address() -> *const Thread {
        let thread;
        // SAFETY: I8. This is the ABI's initial-exec sequence, and what it reads never changes.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(
                "movq %fs:0, {thread}",
                "addq {name}.thread@GOTTPOFF(%rip), {thread}",
                thread = out(reg) thread,
                name = sym NAME,
                options(att_syntax, pure, nomem, nostack),
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                "mrs {thread}, tpidr_el0",
                "adrp {offset}, :gottprel:{name}.thread",
                "ldr {offset}, [{offset}, :gottprel_lo12:{name}.thread]",
                "add {thread}, {thread}, {offset}",
                thread = out(reg) thread,
                offset = out(reg) _,
                name = sym NAME,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        thread
    }
}

#[cfg(not(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
mod storage {
    use super::Thread;

    thread_local! {
        // SAFETY: I3.
        static THREAD: Thread = const { unsafe { std::mem::zeroed() } };
    }

    #[inline(always)]
    pub(super) fn address() -> *const Thread {
        THREAD.with(std::ptr::from_ref)
    }
}

#[inline(always)]
pub(crate) fn current_thread() -> &'static Thread {
    const { assert!(!std::mem::needs_drop::<Thread>()) };
    // SAFETY: I3. `Thread` is not `Sync`, so the reference cannot leave the thread.
    unsafe { &*storage::address() }
}
