//! A return and its claim, with the very instructions that Clang puts between them.
//!
//! A runtime decides on a hand-off by looking at its caller: Apple's reads the instructions that
//! follow the call, and others compare return addresses. Two calls through function pointers would
//! never take that path.

use crate::port::Id;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(super) type EntryPoint = unsafe extern "C" fn(Id) -> Id;

pub(super) type Site = unsafe fn(Id, EntryPoint, EntryPoint) -> Id;

/// The claim of each site, as a global offset table would hold it.
static TABLE: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

/// Makes `returner`'s call and gives its result to `claim`. The second call goes through a stub
/// that jumps by a table, as it would through the procedure linkage table. On aarch64, a site that
/// is `MARKED` has the instruction between them that says that a claim follows.
///
/// # Safety
///
/// Both are entry points that may be called on `object`, and no other thread is here with another
/// `claim` for the same `SITE`.
#[inline(never)]
pub(super) unsafe fn call<const SITE: usize, const MARKED: bool>(
    object: Id,
    returner: EntryPoint,
    claim: EntryPoint,
) -> Id {
    // Threads that only read the table do not slow each other down.
    if TABLE[SITE].load(Ordering::Relaxed) != claim as usize {
        TABLE[SITE].store(claim as usize, Ordering::Relaxed);
    }
    let claimed;
    // SAFETY: both calls follow the C ABI, for which `asm!` has aligned the stack and given up the
    // registers that a call may change. The caller vouches for the functions.
    #[cfg(target_arch = "x86_64")]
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
    // SAFETY: as on x86-64. The stub uses only x16, which any call may change.
    #[cfg(all(target_arch = "aarch64", target_os = "linux"))]
    unsafe {
        std::arch::asm!(
            "blr {returner}",
            ".if {marked}",
            "mov x29, x29",
            ".endif",
            "bl 2f",
            "b 3f",
            "2: adrp x16, {table} + {offset}",
            "ldr x16, [x16, :lo12:{table} + {offset}]",
            "br x16",
            "3:",
            returner = in(reg) returner,
            marked = const MARKED as u8,
            table = sym TABLE,
            offset = const SITE * size_of::<usize>(),
            inlateout("x0") object => claimed,
            clobber_abi("C"),
        );
    }
    // SAFETY: the caller vouches for the functions. Here the two calls are only neighbours.
    #[cfg(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_os = "linux"))))]
    unsafe {
        claimed = std::hint::black_box(claim(returner(object)));
    }
    claimed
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
