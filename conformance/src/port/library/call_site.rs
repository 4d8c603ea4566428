//! A return and its claim, with the very instructions that Clang puts between them.
//!
//! A runtime decides on a hand-off by looking at its caller: Apple's reads the instructions that
//! follow the call, and others compare return addresses. Two calls through function pointers would
//! never take that path.

use crate::port::Id;

pub(super) type EntryPoint = unsafe extern "C" fn(Id) -> Id;

/// Makes `returner`'s call and gives its result to `claim`. On x86-64 the second call goes through
/// a stub that jumps by a table, as it would through the procedure linkage table.
///
/// # Safety
///
/// Both are entry points that may be called on `object`, and no other thread is here with another
/// `claim` for the same `SITE`.
#[cfg(target_arch = "x86_64")]
#[inline(never)]
pub(super) unsafe fn call<const SITE: usize>(
    object: Id,
    returner: EntryPoint,
    claim: EntryPoint,
) -> Id {
    use std::sync::atomic::{AtomicUsize, Ordering};
    static TABLE: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];
    // Threads that only read the table do not slow each other down.
    if TABLE[SITE].load(Ordering::Relaxed) != claim as usize {
        TABLE[SITE].store(claim as usize, Ordering::Relaxed);
    }
    let claimed;
    // SAFETY: both calls follow the C ABI, for which `asm!` has aligned the stack and given up the
    // registers that a call may change. The caller vouches for the functions.
    unsafe {
        std::arch::asm!(
            "call {returner}",
            "mov rdi, rax",
            "call 2f",
            "jmp 3f",
            "2: jmp qword ptr [rip + {table} + {offset}]",
            "3:",
            returner = in(reg) returner,
            table = sym TABLE,
            offset = const SITE * size_of::<usize>(),
            in("rdi") object,
            lateout("rax") claimed,
            clobber_abi("C"),
        );
    }
    claimed
}

/// Makes `returner`'s call and gives its result to `claim`, after the instruction that marks a
/// caller that will claim.
///
/// # Safety
///
/// Both are entry points that may be called on `object`.
#[cfg(target_arch = "aarch64")]
#[inline(never)]
pub(super) unsafe fn call<const SITE: usize>(
    object: Id,
    returner: EntryPoint,
    claim: EntryPoint,
) -> Id {
    let claimed;
    // SAFETY: both calls follow the C ABI, for which `asm!` has given up the registers that a call
    // may change. x20 is not among them. The caller vouches for the functions.
    unsafe {
        std::arch::asm!(
            "blr {returner}",
            "mov x29, x29",
            "bl 2f",
            "b 3f",
            "2: mov x16, x20",
            "br x16",
            "3:",
            returner = in(reg) returner,
            in("x20") claim,
            inlateout("x0") object => claimed,
            clobber_abi("C"),
        );
    }
    claimed
}

/// Elsewhere the two calls are only neighbours.
///
/// # Safety
///
/// Both are entry points that may be called on `object`.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
#[inline(never)]
pub(super) unsafe fn call<const SITE: usize>(
    object: Id,
    returner: EntryPoint,
    claim: EntryPoint,
) -> Id {
    // SAFETY: the caller vouches for the functions.
    std::hint::black_box(unsafe { claim(returner(object)) })
}

/// Calls `claim` from a frame of its own, which began after any return that is still unclaimed.
///
/// # Safety
///
/// It is an entry point that may be called on `object`.
#[inline(never)]
pub(super) unsafe fn from_later_call(claim: EntryPoint, object: Id) -> Id {
    // SAFETY: the caller vouches for the function. `black_box` keeps this from being a tail call.
    std::hint::black_box(unsafe { claim(object) })
}
