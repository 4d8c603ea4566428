//! Linux's restartable sequences, on x86-64 with glibc 2.35 or later, which registers each thread.
//!
//! The kernel sends a thread that is preempted or signalled inside a sequence to the sequence's
//! failure exit, and `membarrier` does the same to the threads that are running.

use std::arch::asm;
use std::ffi::{CStr, c_int};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};

/// Whether this target can have restartable sequences at all.
pub(crate) const HAS_SEQUENCES: bool = true;

/// glibc has told the kernel to expect this before each failure exit.
const SIGNATURE: u32 = 0x5305_3053;

const FENCE: c_int = 1 << 7;
const REGISTER: c_int = 1 << 8;

/// Whether the process has registered for the fence, and has never been refused it.
static AVAILABLE: AtomicBool = AtomicBool::new(false);
/// From the thread pointer to the thread's [`Area`], once [`AVAILABLE`] is set.
static AREA_OFFSET: AtomicIsize = AtomicIsize::new(0);

/// The start of the kernel's `struct rseq`.
#[repr(C)]
struct Area {
    cpu_id_start: u32,
    /// Negative if the thread is not registered.
    cpu_id: i32,
    sequence: u64,
}

/// Finds glibc's areas, and registers for the fence. That is instant while the process has one
/// thread, and takes milliseconds later.
pub(crate) fn prepare_sequences() {
    // SAFETY: I8. Each name ends in a nul. Looking them up lets an older glibc load this library.
    let find = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    let (offset, size) =
        (find(c"__rseq_offset").cast::<isize>(), find(c"__rseq_size").cast::<u32>());
    // SAFETY: I8. glibc declares the two constants with these types.
    if let (Some(&offset), Some(1..)) = unsafe { (offset.as_ref(), size.as_ref()) } {
        AREA_OFFSET.store(offset, Relaxed);
        AVAILABLE.store(membarrier(REGISTER), Release);
    }
}

/// Whether [`restart_fence`] is expected to work.
pub(crate) fn has_restart_fence() -> bool {
    AVAILABLE.load(Acquire)
}

/// Has every other thread leave any sequence and execute a full fence, before it does anything
/// more. Returns whether that worked: a sandbox can begin to refuse it at any time.
#[must_use]
pub(crate) fn restart_fence() -> bool {
    // The child of a fork may have to register again.
    let done = membarrier(FENCE) || membarrier(REGISTER) && membarrier(FENCE);
    if !done {
        AVAILABLE.store(false, Relaxed);
    }
    done
}

fn membarrier(command: c_int) -> bool {
    // SAFETY: I8. The call takes no pointer, and fails on a command that it does not know.
    super::keeping_errno(|| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }) == 0
}

/// Where one thread tells the kernel which sequence it is in. It is not `Send`.
#[derive(Clone, Copy)]
pub(crate) struct Sequences(*mut u64);

impl Sequences {
    pub(crate) fn of_this_thread() -> Option<Self> {
        if !has_restart_fence() {
            return None;
        }
        let area: *mut Area;
        // SAFETY: I8. The ABI keeps the thread pointer at %fs:0, and glibc keeps an area at this
        // offset from it for the thread's whole life. The kernel writes to it, hence `volatile`.
        unsafe {
            asm!(
                "addq %fs:0, {}",
                inout(reg) AREA_OFFSET.load(Relaxed) => area,
                options(att_syntax, nostack, readonly),
            );
            let registered = (&raw const (*area).cpu_id).read_volatile() >= 0;
            registered.then_some(Self(&raw mut (*area).sequence))
        }
    }

    /// Stores `value` in `target`, with release ordering, if `guard` holds `expected`. No
    /// [`restart_fence`] ends between the test and the store. Returns whether it stored.
    ///
    /// `storing` is not zero from before the test until after the store.
    #[inline(always)]
    pub(crate) fn store_if(
        self,
        guard: &AtomicUsize,
        expected: usize,
        target: &AtomicUsize,
        value: usize,
        storing: &AtomicUsize,
    ) -> bool {
        // SAFETY: I8. `self` is this thread's area, and the other accesses are aligned words of
        // atomics. The descriptor is the kernel's `struct rseq_cs`, the store is the sequence's last
        // instruction, and the kernel may go on reading the descriptor since we are never unloaded.
        unsafe {
            asm!(
                ".pushsection .data.rel.ro.arcspec_sequences,\"aw?\",@progbits",
                ".balign 32",
                "2: .long 0, 0",
                "   .quad 3f, 4f - 3f, 5f",
                ".popsection",
                "   movq $1, ({storing})",
                "   leaq 2b(%rip), {scratch}",
                "   movq {scratch}, ({area})",
                "3: cmpq {expected}, ({guard})",
                "   jne 5f",
                "   movq {value}, ({target})",
                "4: movq $0, ({storing})",
                ".pushsection .text.unlikely.arcspec_sequences,\"ax?\",@progbits",
                // The signature is the operand of a `ud1`, so that disassemblers keep in step.
                "   .byte 0x0F, 0xB9, 0x3D",
                "   .long {signature}",
                "5: movq $0, ({storing})",
                "   jmp {failed}",
                ".popsection",
                area = in(reg) self.0,
                guard = in(reg) guard.as_ptr(),
                expected = in(reg) expected,
                target = in(reg) target.as_ptr(),
                value = in(reg) value,
                storing = in(reg) storing.as_ptr(),
                scratch = out(reg) _,
                signature = const SIGNATURE,
                failed = label { return false },
                options(att_syntax, nostack),
            );
        }
        true
    }
}
