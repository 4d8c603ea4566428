//! Forks a child to call into the port, and says how it ended.
//!
//! A hang is never judged by the clock alone. Time counts against a call only while the child is
//! using the processor, or while all of its threads are asleep. So a loaded machine, on which the
//! child merely waits its turn, raises no alarm.

use super::serve::Report;
use super::{Found, MEMORY_ERROR, Reply, Request, receive, send};
use crate::checker::Patience;
use crate::execute::NoThread;
use crate::failure::{Failure, Symptom};
use crate::progress::Progress;
use crate::rule::Rule;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};
use std::io::{self, PipeWriter, Read};
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::time::Duration;

/// How often the child is looked at, in milliseconds.
const TICK: u8 = 10;

/// How many times slower a wrapper may make a call.
const WRAPPER_SLOWDOWN: u32 = 20;

impl Patience {
    /// How long one call may take.
    fn hang(self) -> Duration {
        Duration::from_millis(match self {
            Self::Quick => 60,
            Self::Thorough => 2000,
        })
    }
}

/// A [`Progress`] that a forked child shares.
pub(super) struct SharedProgress(NonNull<Progress>);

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
pub(super) fn die_with_parent() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
}

/// Exits without running the port's exit handlers, which may be as broken as the rest of it.
pub(super) fn exit_at_once(status: i32) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(status) }
}

/// Runs `work` in a child, which reports through the pipe that it is given.
pub(super) fn supervise(
    request: &Request,
    progress: &Progress,
    supervisor: &UnixStream,
    work: impl FnOnce(&PipeWriter),
) -> io::Result<Reply> {
    let (mut pipe, reports) = io::pipe()?;
    let worker = Pid::this();
    // SAFETY: no other thread of a worker is running, so the child inherits no held lock.
    let ForkResult::Parent { child } = unsafe { fork() }? else {
        die_with_parent();
        _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        if Pid::parent() == worker
            && let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(&reports)))
        {
            if let Some(NoThread(error)) = panic.downcast_ref() {
                _ = send(&reports, &Report::Trouble(format!("cannot start a thread: {error}")));
            }
            exit_at_once(101);
        }
        exit_at_once(0);
    };
    drop(reports);

    let limit = request.patience.hang() * if request.wrapped { WRAPPER_SLOWDOWN } else { 1 };
    let mut stall = Stall::default();
    let mut said = Vec::new();
    let hung = loop {
        let mut waiting =
            [pipe.as_fd(), supervisor.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        _ = poll(&mut waiting, TICK);
        let [spoke, abandoned] = waiting.map(|fd| fd.any() == Some(true));
        if abandoned || stall.measure(child, progress) > limit {
            kill(child, Signal::SIGKILL)?;
            break true;
        }
        if spoke {
            let mut chunk = [0; 4096];
            match pipe.read(&mut chunk)? {
                0 => break false,
                length => said.extend(&chunk[..length]),
            }
        }
    };
    let status = waitpid(child, None)?;

    let mut reply = Reply { tally: progress.tally(), ..Reply::default() };
    let (mut said, mut finished) = (said.as_slice(), false);
    while let Ok(report) = receive(&mut said) {
        match report {
            Report::Departure(failure) => reply.departure = Some(failure),
            Report::Difference(found) => reply.differences.push(found),
            Report::Stopped(found) => reply.stopped = Some(found),
            Report::Finished => finished = true,
            Report::Trouble(trouble) => return Err(io::Error::other(trouble)),
        }
    }
    if !hung && matches!(status, WaitStatus::Signaled(_, Signal::SIGKILL, _)) {
        return Err(io::Error::other(
            "its child was killed from outside, perhaps for lack of memory",
        ));
    }
    if reply.stopped.is_none() && !(finished && status == WaitStatus::Exited(child, 0)) {
        let failure = ending(request, progress, status, hung.then_some(limit));
        reply.stopped = Some(Found { case: progress.case.get(), failure });
    }
    Ok(reply)
}

/// The failure of a child that did not finish.
fn ending(
    request: &Request,
    progress: &Progress,
    status: WaitStatus,
    hung: Option<Duration>,
) -> Failure {
    let (rule, symptom, what) = match (status, hung) {
        (_, Some(limit)) => (Rule::SafetyHang, Symptom::Hang, format!("no progress for {limit:?}")),
        (WaitStatus::Exited(_, MEMORY_ERROR), _) if request.wrapped => {
            (Rule::SafetyMemory, Symptom::Memory, "the wrapper reports an error".into())
        }
        (WaitStatus::Exited(_, code), _) => {
            (Rule::SafetyCrash, Symptom::Crash, format!("the process exits with status {code}"))
        }
        (WaitStatus::Signaled(_, signal, _), _) => {
            (Rule::SafetyCrash, Symptom::Crash, format!("the process dies of {signal}"))
        }
        (other, _) => {
            (Rule::SafetyCrash, Symptom::Crash, format!("the process ends with {other:?}"))
        }
    };
    let rule = progress.blame().unwrap_or(rule);
    let during = match progress.function() {
        _ if matches!(rule, Rule::WeakRace | Rule::CountRace) => " during the race".into(),
        Some(function) => format!(" during {function}"),
        None => String::new(),
    };
    Failure {
        rule,
        symptom,
        expected: "the script runs to its end".into(),
        observed: what + &during,
        position: progress.position(),
    }
}

/// How long a child has been stuck in one call.
#[derive(Default)]
struct Stall {
    pulse: u64,
    processor_time: Duration,
    stuck: Duration,
}

impl Stall {
    fn measure(&mut self, child: Pid, progress: &Progress) -> Duration {
        let pulse = progress.calls.get() + progress.pulse.get();
        let now = processor_time(child);
        let used = now.saturating_sub(std::mem::replace(&mut self.processor_time, now));
        let moved = std::mem::replace(&mut self.pulse, pulse) != pulse;
        // Between calls the child may be busy with the model, but it has no reason to sleep.
        self.stuck = match () {
            () if moved => Duration::ZERO,
            () if is_asleep(child) => self.stuck + Duration::from_millis(TICK.into()),
            () if progress.function().is_some() => self.stuck + used,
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
