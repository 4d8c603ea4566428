//! The real machine: atomics, memory and thread exit.
//!
//! What is worked out on first use is kept in cells that never block, so the child of a fork cannot
//! wait for a thread that has been left behind.

#[path = "tls.rs"]
mod tls;

#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
#[path = "sequences.rs"]
mod sequences;
#[cfg(not(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64")))]
#[path = "no_sequences.rs"]
mod sequences;

pub(crate) use sequences::*;
pub(crate) use std::sync::atomic::{AtomicPtr, AtomicUsize};
pub(crate) use tls::thread_block;

use super::fatal;
use once_cell::race::{OnceBool, OnceBox};
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::compiler_fence;
use std::time::{Duration, Instant};

/// The size of the block that holds an object or a weak entry.
pub(crate) const CELL_SIZE: usize = 32;
/// The size of a slab of cells.
pub(crate) const CELL_SLAB_SIZE: usize = 64 << 10;
/// The size of a slab of pool pages.
pub(crate) const PAGE_SLAB_SIZE: usize = 256 << 10;
/// The empty slabs of each class that are always kept, in bytes.
pub(crate) const SPARE_FLOOR: usize = 256 << 10;
/// The number of stripes, each with its weak table.
pub(crate) const STRIPES: usize = 512;
/// The number of stripes for associations, for properties and for monitors. A fork takes them all.
pub(crate) const SIDE_STRIPES: usize = 64;
/// One more than the number of threads that can own objects at once.
pub(crate) const OWNERS: usize = 1024;

/// Declares a static array whose elements hold atomics.
macro_rules! shared_array {
    (static $name:ident: [$element:ty; $length:expr] = $new:expr;) => {
        static $name: [$element; $length] = [const { $new }; $length];
    };
}
pub(crate) use shared_array;

/// Declares a constructor that is `const` except under loom, whose atomics are made at run time.
macro_rules! constructor {
    ($visibility:vis fn $($rest:tt)*) => { $visibility const fn $($rest)* };
}
pub(crate) use constructor;

/// Stands for memory that threads share without atomics, so that loom can check each access.
/// Here it is nothing.
pub(crate) struct RaceCheck;

impl RaceCheck {
    pub(crate) const fn new() -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn read(&self) {}

    #[inline(always)]
    pub(crate) fn write(&self) {}

    #[inline(always)]
    pub(crate) fn free(&self) {}
}

/// Runs `work` out of line, so that its caller needs no stack frame. As `extern "C"` it is known
/// not to unwind, which lets the call be a jump.
#[inline(never)]
pub(crate) extern "C" fn out_of_line<R, F: FnOnce() -> R>(work: F) -> R {
    work()
}

/// Like [`out_of_line`], with two more arguments in registers. A closure that holds more than two
/// words is passed on the stack.
#[inline(never)]
pub(crate) extern "C" fn out_of_line_with<A, B, R, F: FnOnce(A, B) -> R>(a: A, b: B, work: F) -> R {
    work(a, b)
}

/// Like [`out_of_line`], for a slow path.
#[cold]
#[inline(never)]
pub(crate) extern "C" fn slow_path<R, F: FnOnce() -> R>(work: F) -> R {
    work()
}

/// Waits until another thread leaves a short critical section. It ends by sleeping, so that a
/// holder of lower priority gets to run.
pub(crate) fn wait_until(word: &AtomicUsize, done: impl Fn(usize) -> bool) {
    let mut attempts = 0u64;
    while !done(word.load(Acquire)) {
        attempts += 1;
        match attempts {
            // Looking less and less often leaves the cache line with the thread that is working.
            ..8 => (0..2 << attempts).for_each(|_| std::hint::spin_loop()),
            8..24 => std::thread::yield_now(),
            _ => sleep_briefly(),
        }
    }
}

/// Makes a system call that may fail. What the compiler calls by itself, such as a release, must
/// leave `errno` as the program had it.
pub(crate) fn keeping_errno<T>(call: impl FnOnce() -> T) -> T {
    let before = errno::errno();
    let result = call();
    errno::set_errno(before);
    result
}

/// The C library's sleep is a cancellation point, which would unwind the thread with locks held.
#[cfg(target_os = "linux")]
fn sleep_briefly() {
    let time = libc::timespec { tv_sec: 0, tv_nsec: 50_000 };
    // SAFETY: I8. `time` outlives the call, and null asks for no remainder.
    keeping_errno(|| unsafe { libc::syscall(libc::SYS_nanosleep, &raw const time, 0usize) });
}

#[cfg(not(target_os = "linux"))]
fn sleep_briefly() {
    std::thread::sleep(Duration::from_micros(50));
}

/// Follows a failed attempt at a lock, whose word is zero when it is free.
pub(crate) fn wait_for_unlock(word: &AtomicUsize) {
    // Even the first look waits, or two threads would pass the lock's cache line to and fro.
    (0..64).for_each(|_| std::hint::spin_loop());
    wait_until(word, |held| held == 0);
}

/// Follows a write that may end a [`wait_until`]. Here waiters poll, so it is nothing.
#[inline(always)]
pub(crate) fn wake(_word: &AtomicUsize) {}

/// Steps aside for a moment after losing a race for a word. The winner then makes many changes for
/// one move of the cache line, and both threads finish sooner.
pub(crate) fn back_off() {
    (0..32).for_each(|_| std::hint::spin_loop());
}

/// Costs nothing, yet acts as a full fence towards a [`restart_fence`].
#[inline(always)]
pub(crate) fn light_fence() {
    compiler_fence(SeqCst);
}

/// Stands in for the fence of a [`restart_fence`] that was refused, and restarts nothing.
///
/// No manual bounds the time that a store takes to leave a processor's buffer. In practice it is
/// under a microsecond, and an interrupt or an exit to the hypervisor empties the buffer. This
/// spins, since the sandbox may refuse to sleep too.
pub(crate) fn wait_for_pending_stores() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(1) {
        std::hint::spin_loop();
    }
}

/// Makes `dlclose` keep whichever shared library holds this code, since exiting threads call it.
#[cfg(target_os = "linux")]
pub(crate) fn stay_loaded() {
    // SAFETY: I8. `dladdr` takes any address, and all zeros is a valid `Dl_info`.
    unsafe {
        let file_of = |address: *const c_void| {
            let mut file: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut file) != 0).then_some(file)
        };
        let program = file_of(libc::getauxval(libc::AT_PHDR) as *const c_void);
        if let Some(ours) = file_of(stay_loaded as *const c_void)
            && program.is_none_or(|program| program.dli_fbase != ours.dli_fbase)
        {
            let keep = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
            libc::dlopen(ours.dli_fname, keep);
        }
    }
}

/// Maps `size` bytes, aligned to `size`. The system allocator would spend as much again on the
/// alignment, and might keep the memory when it is freed.
pub(crate) fn map(size: usize) -> *mut u8 {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: I8. A new anonymous mapping aliases nothing.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), 2 * size, access, kind, -1, 0) };
    if start == libc::MAP_FAILED {
        let cause = std::io::Error::last_os_error();
        fatal(format_args!("cannot map {size} bytes: {cause}"));
    }
    // Mappings grow downwards, so keeping the upper part leaves no gaps between slabs.
    let start = start.cast::<u8>();
    let before = size - start.addr() % size;
    // SAFETY: I8. Both ends lie in the new mapping.
    unsafe {
        unmap(start, before);
        if before < size {
            unmap(start.add(before + size), size - before);
        }
        start.add(before)
    }
}

/// Only a hint, and only on Linux.
pub(crate) fn prefer_huge_pages(_start: *mut u8, _size: usize) {
    #[cfg(target_os = "linux")]
    // SAFETY: I8. The advice changes no contents.
    unsafe {
        libc::madvise(_start.cast(), _size, libc::MADV_HUGEPAGE);
    }
}

/// Gives memory from [`map`] back to the system.
pub(crate) unsafe fn unmap(start: *mut u8, size: usize) {
    // SAFETY: I6. Nothing in it is in use.
    unsafe { libc::munmap(start.cast(), size) };
}

/// Gives the memory of part of a mapping back to the system, and leaves it readable.
pub(crate) unsafe fn discard(start: *mut u8, size: usize) {
    // SAFETY: I6. Nothing in it is in use, and zeros are the state of a free block (I10).
    let advise = |advice| keeping_errno(|| unsafe { libc::madvise(start.cast(), size, advice) });
    // The usual advice is refused for memory that `mlockall` has locked.
    if advise(libc::MADV_DONTNEED) != 0 {
        #[cfg(target_os = "linux")]
        advise(libc::MADV_DONTNEED_LOCKED);
    }
}

/// Whether AddressSanitizer or valgrind's memcheck is watching the system allocator.
pub(crate) fn memory_is_checked() -> bool {
    static CHECKED: OnceBool = OnceBool::new();
    CHECKED.get_or_init(|| {
        let preloaded = std::env::var("LD_PRELOAD").unwrap_or_default();
        preloaded.contains("vgpreload_memcheck") || has_address_sanitizer()
    })
}

fn has_address_sanitizer() -> bool {
    // A sanitizer that is linked statically need not export its symbols, but a weak reference
    // finds it.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    {
        let address: usize;
        // SAFETY: I8. It reads the global offset table.
        unsafe {
            std::arch::asm!(
                ".weak __asan_init",
                "mov {}, qword ptr [rip + __asan_init@GOTPCREL]",
                out(reg) address,
                options(nostack, readonly, preserves_flags),
            );
        }
        address != 0
    }
    #[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
    // SAFETY: I8. The name ends in a nul, and the result is only compared with null.
    unsafe {
        !libc::dlsym(libc::RTLD_DEFAULT, c"__asan_init".as_ptr()).is_null()
    }
}

/// A pthread key whose destructor cleans up after a thread.
///
/// A key's destructor runs after those of Rust's and C++'s thread-locals, runs again if a later
/// destructor sets the key again, and does not run when `main` returns.
struct ExitKey(libc::pthread_key_t);

impl ExitKey {
    fn new(on_exit: extern "C" fn(*mut c_void)) -> Self {
        let mut key = 0;
        // SAFETY: I8. `key` may be written, and the destructor does not unwind.
        if unsafe { libc::pthread_key_create(&mut key, Some(on_exit)) } != 0 {
            fatal(format_args!("the process has no pthread key left"));
        }
        Self(key)
    }
}

/// For a thread that has lost the race to make the key.
impl Drop for ExitKey {
    fn drop(&mut self) {
        // SAFETY: I8. The key is live, and no thread has set it.
        unsafe { libc::pthread_key_delete(self.0) };
    }
}

/// Has `on_exit` called when this thread ends. Every call passes the same function.
pub(crate) fn call_at_thread_exit(on_exit: extern "C" fn(*mut c_void)) {
    static KEY: OnceBox<ExitKey> = OnceBox::new();
    let ExitKey(key) = KEY.get_or_init(|| Box::new(ExitKey::new(on_exit)));
    // SAFETY: I8. The key is never deleted. Any value but null has its destructor called.
    if unsafe { libc::pthread_setspecific(*key, std::ptr::dangling()) } != 0 {
        fatal(format_args!("no memory is left for a pthread key"));
    }
}

/// Whether glibc's loop over the destructors of thread-locals is among the callers.
///
/// Only the stack can tell. Destructors run newest first, so one of ours could not set a flag in
/// time for a thread-local that was made after it.
pub(crate) fn in_thread_local_destructor() -> bool {
    type Visitor = extern "C" fn(frame: *mut c_void, wanted: *mut c_void) -> c_int;
    unsafe extern "C" {
        fn _Unwind_Backtrace(visitor: Visitor, argument: *mut c_void) -> c_int;
        fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
    }
    extern "C" fn visit(frame: *mut c_void, wanted: *mut c_void) -> c_int {
        // SAFETY: I8. The unwinder passes a live frame, and the pair that it was given below.
        let (start, (function, found)) =
            unsafe { (_Unwind_GetRegionStart(frame), &mut *wanted.cast::<(usize, bool)>()) };
        *found |= start == *function;
        // Anything but zero ends the walk.
        c_int::from(*found)
    }
    // SAFETY: I8. The name ends in a nul.
    let function = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__call_tls_dtors".as_ptr()) };
    let mut wanted = (function.addr(), false);
    if !function.is_null() {
        // SAFETY: I8. `visit` does not unwind, and `wanted` outlives the walk.
        unsafe { _Unwind_Backtrace(visit, (&raw mut wanted).cast()) };
    }
    wanted.1
}

/// The system's name for this thread, as a debugger shows it.
pub(crate) fn thread_id() -> usize {
    // SAFETY: I8. The call has no precondition.
    unsafe { libc::pthread_self() as usize }
}

#[cfg(all(test, target_os = "linux"))]
#[path = "tests.rs"]
mod tests;
