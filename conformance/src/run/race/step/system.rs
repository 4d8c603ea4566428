//! What the C library and the kernel do for a stepped thread.

use super::{Access, Monitor, RAX, RCX, RDI, RDX, RSI, RSP, Thread, escape, read};
use crate::port::global_symbol;
use crate::run::CannotStep;
use nix::time::ClockId;
use std::ffi::CStr;
use std::sync::LazyLock;
use std::time::Duration;

/// Functions that run as one step. A thread that stopped in malloc would hold locks that the suite
/// itself needs, and a new thread cannot start in the stepper.
const NATIVE: [&CStr; 9] = [
    c"free",
    c"realloc",
    c"malloc",
    c"calloc",
    c"posix_memalign",
    c"aligned_alloc",
    c"memalign",
    c"malloc_usable_size",
    c"pthread_create",
];

fn find(name: &CStr) -> usize {
    global_symbol(name).expose_provenance()
}

static ADDRESSES: LazyLock<[usize; NATIVE.len()]> = LazyLock::new(|| NATIVE.map(find));

pub(super) struct State {
    pub thread_pointer: usize,
    native: [usize; NATIVE.len()],
    /// Where the thread tells the kernel which restartable sequence it is in, and what it last said.
    /// The kernel may clear the word at any time, since it never sees the thread inside one.
    sequence_word: usize,
    sequence: usize,
}

impl State {
    pub fn of_this_thread() -> Self {
        let thread_pointer: usize;
        // SAFETY: the ABI keeps the thread pointer at this address.
        unsafe {
            std::arch::asm!("mov {}, fs:0", out(reg) thread_pointer, options(nostack, readonly))
        };
        let sequence_word = match find(c"__rseq_offset") {
            0 => 0,
            // SAFETY: glibc declares it as a `ptrdiff_t`.
            offset => thread_pointer.wrapping_add(unsafe { read(offset) }) + size_of::<u64>(),
        };
        Self { thread_pointer, native: *ADDRESSES, sequence_word, sequence: 0 }
    }

    #[inline]
    pub fn note_store(&mut self, address: usize, value: usize) {
        if address == self.sequence_word {
            self.sequence = value;
        }
    }
}

impl Thread {
    /// Other threads have run, so this does what the kernel does to a restartable sequence.
    pub(super) fn restart_sequence(&mut self) {
        if self.system.sequence != 0 {
            // SAFETY: S1: the code has given this `struct rseq_cs` to the kernel to read.
            let [_, start, length, abort] = unsafe { read::<[usize; 4]>(self.system.sequence) };
            if (start..start + length).contains(&self.next()) {
                self.jump(abort);
            }
        }
    }

    /// If the thread is entering a function that is not stepped, runs that, and says so.
    #[inline(always)]
    pub(super) fn call_natively(&mut self, monitor: &impl Monitor) -> bool {
        let function = self.next();
        let is_callback = function == escape as *const () as usize;
        if !is_callback && !self.system.native.contains(&function) {
            return false;
        }
        let [first, second, third, fourth] =
            [RDI, RSI, RDX, RCX].map(|it| self.registers.general[it]);
        // SAFETY: S1: the function would return by this word.
        let instruction = unsafe { read(self.registers.general[RSP]) };
        let [free, realloc, ..] = self.system.native;
        if (function == free || function == realloc) && first != 0 {
            // SAFETY: S1: `free` would read the same header.
            let size =
                unsafe { libc::malloc_usable_size(std::ptr::with_exposed_provenance_mut(first)) };
            let block = Access { instruction, address: first, size, writes: true };
            if monitor.before_access(block, self) {
                return true;
            }
            if function == realloc {
                // SAFETY: S1: this is what `realloc` does when it moves a block, as it always may.
                let moved = unsafe {
                    let moved = libc::malloc(second).cast::<u8>();
                    moved.copy_from(std::ptr::with_exposed_provenance(first), size.min(second));
                    moved
                };
                self.registers.general[RAX] = moved.expose_provenance();
            }
            monitor.free(block);
        } else if is_callback && monitor.before_callback(instruction, self) {
            return true;
        } else {
            type Function = unsafe extern "sysv64" fn(usize, usize, usize, usize) -> usize;
            // SAFETY: S1. None of these takes more than four arguments, and all are integers.
            self.registers.general[RAX] = unsafe {
                std::mem::transmute::<usize, Function>(function)(first, second, third, fourth)
            };
        }
        self.return_to_caller();
        true
    }

    pub(super) fn system_call(&mut self, after: usize, monitor: &impl Monitor) {
        let number = self.registers.general[RAX];
        let arguments = [RDI, RSI, RDX, 10, 8, 9].map(|it| self.registers.general[it]);
        let call = |second: usize| {
            let result;
            // SAFETY: S1: the code has asked for this very call.
            unsafe {
                std::arch::asm!(
                    "syscall",
                    inlateout("rax") number => result,
                    in("rdi") arguments[0], in("rsi") second, in("rdx") arguments[2],
                    in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
                    lateout("rcx") _, lateout("r11") _,
                );
            }
            result
        };
        const FUTEX_PI: [i32; 2] = [libc::FUTEX_LOCK_PI, libc::FUTEX_LOCK_PI2];
        let command = arguments[1] as i32 & libc::FUTEX_CMD_MASK;
        // A sleep may be cut short, and a futex may wake for no reason, so others run instead.
        let result = match (number as libc::c_long, command) {
            (libc::SYS_futex, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET) => {
                // SAFETY: S1: the code has given these arguments to the kernel.
                let times_out = || monitor.is_stuck() && unsafe { is_due(arguments) };
                if !times_out() && monitor.wait() { 0 } else { call(arguments[1]) }
            }
            (libc::SYS_futex, _) if FUTEX_PI.contains(&command) => {
                let try_lock = arguments[1] & libc::FUTEX_PRIVATE_FLAG as usize
                    | libc::FUTEX_TRYLOCK_PI as usize;
                match call(try_lock) {
                    0 => 0,
                    _ if monitor.wait() => return,
                    _ => call(arguments[1]),
                }
            }
            (libc::SYS_sched_yield | libc::SYS_nanosleep | libc::SYS_clock_nanosleep, _)
                if monitor.wait() =>
            {
                0
            }
            (number, _) if UNSUPPORTED.contains(&number) => std::panic::panic_any(CannotStep),
            _ => call(arguments[1]),
        };
        self.registers.general[RAX] = result;
        self.jump(after);
    }
}

/// Whether a futex wait has a timeout that ends within a millisecond.
///
/// # Safety
///
/// These are the arguments of such a wait.
unsafe fn is_due([_, operation, _, timeout, ..]: [usize; 6]) -> bool {
    let clock = match operation as i32 {
        it if it & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT => None,
        it if it & libc::FUTEX_CLOCK_REALTIME != 0 => Some(ClockId::CLOCK_REALTIME),
        _ => Some(ClockId::CLOCK_MONOTONIC),
    };
    let now = clock.and_then(|clock| clock.now().ok()).map_or(Duration::ZERO, Duration::from);
    // SAFETY: S1: the kernel would read this `timespec`.
    let end = (timeout != 0).then(|| unsafe { read::<[u64; 2]>(timeout) });
    end.is_some_and(|[seconds, nanoseconds]| {
        u128::from(seconds) * 1_000_000_000 + u128::from(nanoseconds) <= now.as_nanos() + 1_000_000
    })
}

/// The system calls that start a process, and others that may wait for a side which is not running.
const UNSUPPORTED: [libc::c_long; 18] = [
    libc::SYS_clone,
    libc::SYS_clone3,
    libc::SYS_vfork,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_poll,
    libc::SYS_ppoll,
    libc::SYS_select,
    libc::SYS_pselect6,
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_flock,
    libc::SYS_fcntl,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_futex_waitv,
];
