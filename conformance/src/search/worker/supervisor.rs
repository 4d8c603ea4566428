//! Forks a child to call into the port, and says how it ended.
//!
//! A hang is never judged by the clock alone. Time counts against a call only while the child is
//! using the processor, or while all of its threads are asleep. So a loaded machine, on which the
//! child merely waits its turn, raises no alarm.

use crate::run::{CannotStep, NoThread, WHERE_SIGNAL, keep_stacks};
use crate::trace::Progress;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};
use serde::de::DeserializeOwned;
use std::io::{self, PipeWriter, Read};
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// How often the child is looked at, in milliseconds.
const TICK: u8 = 10;

/// How long a port may take to load.
const LOAD_TIME: Duration = Duration::from_secs(45);

/// The exit statuses of a child that could not go on, through no fault of the port.
const NO_THREAD: i32 = 96;
const CANNOT_STEP: i32 = 95;

/// How a child ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Killed(Signal),
    /// It met code that cannot be stepped.
    CannotStep,
    /// It was killed, after one call had taken this long.
    Hung(Duration),
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "the process exits with status {status}"),
            Self::Killed(signal) => write!(f, "the process dies of {signal}"),
            Self::CannotStep => f.write_str("its code cannot be stepped"),
            Self::Hung(limit) => write!(f, "no progress for {limit:?}"),
        }
    }
}

/// A [`Progress`] that a forked child shares.
pub struct SharedProgress(NonNull<Progress>);

impl SharedProgress {
    const SIZE: NonZeroUsize = NonZeroUsize::new(size_of::<Progress>()).unwrap();

    pub fn new() -> io::Result<Self> {
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new mapping aliases nothing.
        let memory =
            unsafe { mmap_anonymous(None, Self::SIZE, access, MapFlags::MAP_SHARED) }?.cast();
        // SAFETY: the mapping is writable, large enough, and aligned to a page.
        unsafe { memory.write(Progress::default()) };
        Ok(Self(memory))
    }
}

impl std::ops::Deref for SharedProgress {
    type Target = Progress;

    fn deref(&self) -> &Progress {
        // SAFETY: it is mapped until `drop`, and holds only atomics.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for SharedProgress {
    fn drop(&mut self) {
        // SAFETY: `new` mapped it, and no borrow is left.
        _ = unsafe { munmap(self.0.cast(), Self::SIZE.get()) };
    }
}

/// Has the kernel end this process when its parent does. Elsewhere than Linux, the closing of
/// the worker's socket does that.
pub fn die_with_parent() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
}

/// Undoes an ignored `SIGCHLD`, which a process inherits, and with which the kernel throws away
/// the status of each child that ends.
pub fn keep_statuses_of_children() {
    // SAFETY: the default action runs no code of this process.
    _ = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) };
}

/// Has a worker get the same addresses each time, if the system allows, so that a fault which
/// depends on them shrinks to the same script.
pub fn fix_addresses(_command: &mut std::process::Command) {
    #[cfg(target_os = "linux")]
    {
        use nix::sys::personality::{Persona, get, set};
        use std::os::unix::process::CommandExt;
        let fix = || {
            _ = get().and_then(|persona| set(persona | Persona::ADDR_NO_RANDOMIZE));
            Ok(())
        };
        // SAFETY: it makes two system calls, and takes no lock.
        unsafe { _command.pre_exec(fix) };
    }
}

/// Calls `serve` again and again, each time in a new fork, until it gives false. Each child of
/// those then starts from the same heap, whatever this process has served before.
pub fn serve_in_forks(serve: impl Fn() -> io::Result<bool>) -> io::Result<()> {
    const DONE: i32 = 3;
    loop {
        // SAFETY: as in `supervise`.
        let ForkResult::Parent { child } = unsafe { fork() }? else {
            die_with_parent();
            let served = serve().inspect_err(|error| eprintln!("{error}"));
            exit_at_once(served.map_or(1, |goes_on| if goes_on { 0 } else { DONE }));
        };
        match waitpid(child, None)? {
            WaitStatus::Exited(_, 0) => {}
            WaitStatus::Exited(_, DONE) => return Ok(()),
            _ => exit_at_once(1),
        }
    }
}

/// Exits without running the port's exit handlers, which may be as broken as the rest of it.
pub fn exit_at_once(status: i32) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(status) }
}

/// Runs `work` in a child, and gives the lines of JSON that it wrote to the pipe. The child is
/// killed if one call takes longer than `limit`, or if the worker's `supervisor` has gone.
pub fn supervise<M: DeserializeOwned>(
    progress: &Progress,
    supervisor: &UnixStream,
    limit: Duration,
    work: impl FnOnce(&PipeWriter),
) -> io::Result<(Vec<M>, Ending)> {
    let (mut pipe, reports) = io::pipe()?;
    let worker = Pid::this();
    // SAFETY: a worker starts no thread, and loads no port that does, so the child inherits no
    // lock that another thread holds.
    let ForkResult::Parent { child } = unsafe { fork() }? else {
        die_with_parent();
        _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        // SAFETY: the child exits below, while `progress` is still borrowed.
        unsafe { keep_stacks(progress) };
        // The side that gives up may hold a lock, so no other must go on.
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| match panic.payload().is::<CannotStep>() {
            true => exit_at_once(CANNOT_STEP),
            false => usual(panic),
        }));
        if Pid::parent() == worker
            && let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(&reports)))
        {
            let no_thread = panic.downcast_ref().inspect(|NoThread(error)| eprintln!("{error}"));
            exit_at_once(if no_thread.is_some() { NO_THREAD } else { 101 });
        }
        exit_at_once(0);
    };
    drop(reports);

    let mut stall = Stall::default();
    let mut said = Vec::new();
    let hung = loop {
        let mut waiting =
            [pipe.as_fd(), supervisor.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        _ = poll(&mut waiting, TICK);
        let [spoke, abandoned] = waiting.map(|fd| fd.any() == Some(true));
        let limit = if progress.loading.get() == 0 { limit } else { LOAD_TIME };
        if abandoned || stall.measure(child, progress) > limit {
            if !abandoned {
                ask_where(child, progress);
            }
            kill(child, Signal::SIGKILL)?;
            break Some(limit);
        }
        if spoke {
            let mut chunk = [0; 4096];
            match pipe.read(&mut chunk)? {
                0 => break None,
                length => said.extend(&chunk[..length]),
            }
        }
    };
    let ending = match (waitpid(child, None)?, hung) {
        (_, Some(limit)) => Ending::Hung(limit),
        (WaitStatus::Exited(_, NO_THREAD), _) => {
            return Err(io::Error::other("its child cannot start a thread"));
        }
        (WaitStatus::Exited(_, CANNOT_STEP), _) => Ending::CannotStep,
        (WaitStatus::Signaled(_, Signal::SIGKILL, _), _) => {
            let cause = "its child was killed from outside, perhaps for lack of memory";
            return Err(io::Error::other(cause));
        }
        (WaitStatus::Exited(_, status), _) => Ending::Exited(status),
        (WaitStatus::Signaled(_, signal, _), _) => Ending::Killed(signal),
        (other, _) => return Err(io::Error::other(format!("its child ended with {other:?}"))),
    };
    let messages = serde_json::Deserializer::from_slice(&said).into_iter().map_while(Result::ok);
    Ok((messages.collect(), ending))
}

/// Has each thread of a child that hangs leave its stack in `progress`, and waits a little for that.
fn ask_where(child: Pid, progress: &Progress) {
    let tasks = std::fs::read_dir(format!("/proc/{child}/task")).into_iter().flatten().flatten();
    let threads = tasks.filter_map(|task| task.file_name().to_str()?.parse::<i32>().ok());
    // One at a time, so that their stacks come in one order.
    for (_thread, asked) in threads.zip(1..).take(8) {
        // SAFETY: the call takes no pointer, and the child has not been waited for, so it is ours.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::syscall(libc::SYS_tgkill, child.as_raw(), _thread, WHERE_SIGNAL as i32)
        };
        let is_answered = || progress.answers.load(Ordering::Acquire) >= asked;
        (0..500)
            .take_while(|_| !is_answered())
            .for_each(|_| std::thread::sleep(Duration::from_millis(1)));
    }
}

/// How long a child has been stuck in one call.
#[derive(Default)]
struct Stall {
    pulse: [u64; 3],
    processor_time: Duration,
    stuck: Duration,
}

impl Stall {
    fn measure(&mut self, child: Pid, progress: &Progress) -> Duration {
        let pulse = [&progress.calls, &progress.pulse, &progress.loading].map(|gauge| gauge.get());
        let now = processor_time(child);
        let used = now.saturating_sub(std::mem::replace(&mut self.processor_time, now));
        let moved = std::mem::replace(&mut self.pulse, pulse) != pulse;
        // Between calls the child may be busy with the model, but it has no reason to sleep.
        self.stuck = match () {
            () if moved => Duration::ZERO,
            () if is_asleep(child) => self.stuck + Duration::from_millis(TICK.into()),
            () if progress.operation().is_some() || progress.loading.get() != 0 => {
                self.stuck + used
            }
            () => self.stuck + used / 20,
        };
        self.stuck
    }
}

#[cfg(target_os = "linux")]
fn processor_time(process: Pid) -> Duration {
    nix::time::clock_getcpuclockid(process)
        .and_then(|clock| clock.now())
        .map(Duration::from)
        .unwrap_or_default()
}

#[cfg(target_os = "linux")]
fn is_asleep(process: Pid) -> bool {
    let sleeps = |task: io::Result<std::fs::DirEntry>| {
        let stat = task
            .and_then(|task| std::fs::read_to_string(task.path().join("stat")))
            .unwrap_or_default();
        stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('S'))
    };
    std::fs::read_dir(format!("/proc/{process}/task")).is_ok_and(|mut tasks| tasks.all(sleeps))
}

/// Without Linux's accounting, all time in one call counts.
#[cfg(not(target_os = "linux"))]
fn processor_time(_: Pid) -> Duration {
    Duration::ZERO
}

#[cfg(not(target_os = "linux"))]
fn is_asleep(_: Pid) -> bool {
    true
}
