//! Worker processes, which make a crash or a hang a verdict like any other.
//!
//! Each request runs in a fresh child of a worker, so no fault outlives the run that met it. The
//! worker watches the child through shared memory, and answers over the socket that is its
//! standard input. It ends when that closes.

mod batch;
mod loading;
mod output;
mod poison;
mod protocol;
mod serve;
mod supervisor;

pub use protocol::{Batch, Found};
pub use serve::serve;

use crate::lang::Script;
use crate::port::Description;
use crate::run::{Evidence, Strictness};
use crate::trace::{Failure, Poison, Rule, Symptom, Tally};
use protocol::{MEMORY_ERROR, MODE_VARIABLE, Reply, Request, Work, send};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// How long a worker may take to start and to load its port.
const START_TIME: Duration = Duration::from_secs(90);

/// How often a wait for a worker looks for an interruption.
const POLL_TIME: Duration = Duration::from_millis(100);

/// Options that make each memory checker stop at its first error, with a status that says so.
const MEMORY_CHECKERS: [(&str, &str); 4] = [
    ("VALGRIND_OPTS", "-q --exit-on-first-error=yes --error-exitcode="),
    ("ASAN_OPTIONS", "halt_on_error=1 exitcode="),
    ("TSAN_OPTIONS", "halt_on_error=1 exitcode="),
    ("MSAN_OPTIONS", "halt_on_error=1 exitcode="),
];

/// How to start a worker: a command that calls [`serve`].
#[derive(Clone, Debug)]
pub struct Launch {
    /// A command, such as `valgrind`, and its arguments, or nothing.
    pub wrapper: Vec<OsString>,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Whether fresh and freed memory is filled with a pattern, which makes malloc slower.
    pub poisons_heap: bool,
    /// Once this is not zero, every request ends with [`Error::Interrupted`].
    pub interrupt: Arc<AtomicUsize>,
}

impl Launch {
    /// Starts the running program again, with these arguments and no wrapper.
    ///
    /// An emulated program cannot start itself, so the runner that cargo has been given for this
    /// target, if any, goes in front.
    pub fn of_this_program(
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Result<Self, Error> {
        let this =
            std::env::current_exe().map_err(|error| Error::Start("this program".into(), error))?;
        let target = std::env::consts::ARCH.to_uppercase();
        let runner = std::env::var(format!("CARGO_TARGET_{target}_UNKNOWN_LINUX_GNU_RUNNER"))
            .unwrap_or_default();
        let start = runner.split_whitespace().map(OsString::from).chain([this.into()]);
        Ok(Self {
            wrapper: Vec::new(),
            poisons_heap: true,
            interrupt: Arc::default(),
            command: start.chain(arguments.into_iter().map(Into::into)).collect(),
        })
    }
}

/// Why a port could not be checked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The worker could not be started.
    #[error("cannot run {}: {}", .0.display(), .1)]
    Start(OsString, io::Error),
    /// There is nowhere to keep what the port prints.
    #[error("cannot make a temporary file in {}, which TMPDIR can change: {}", .0.display(), .1)]
    NoTemporaryFile(PathBuf, io::ErrorKind),
    /// The worker could not open the port.
    #[error("{0}")]
    Open(String),
    /// The worker stopped answering.
    #[error("the worker {0}")]
    Lost(String),
    /// The user has asked for the check to stop.
    #[error("it was interrupted")]
    Interrupted,
}

/// A running worker.
pub struct Worker {
    child: Child,
    socket: BufReader<UnixStream>,
    /// Receives all that the worker and its children print.
    output: File,
    wrapped: bool,
    interrupt: Arc<AtomicUsize>,
    /// How much its last request checked.
    pub tally: Tally,
    /// Where its last script first left the model, even if a worse failure followed.
    pub departure: Option<Failure>,
    /// Verdicts that need not be asked for again, by the text of their scripts.
    pub verdicts: HashMap<(String, Strictness, Evidence, Option<Poison>), Option<Failure>>,
    /// What it has loaded.
    pub description: Description,
}

impl Worker {
    /// Starts a worker on one mode of the port. On Linux it dies with the calling thread.
    pub fn start(launch: &Launch, mode: usize) -> Result<Self, Error> {
        let mut words = launch.wrapper.iter().chain(&launch.command);
        let program = words.next().expect("a launch has a command");
        let output = tempfile::Builder::new().append(true).tempfile();
        let output = output
            .map_err(|error| Error::NoTemporaryFile(std::env::temp_dir(), error.kind()))?
            .into_file();
        let options = MEMORY_CHECKERS.map(|(name, ours)| {
            (name, format!("{} {ours}{MEMORY_ERROR}", std::env::var(name).unwrap_or_default()))
        });
        supervisor::keep_statuses_of_children();
        let spawn = || {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_read_timeout(Some(POLL_TIME))?;
            let mut command = Command::new(program);
            supervisor::fix_addresses(&mut command);
            if launch.poisons_heap {
                poison::ask_of(&mut command);
            }
            let child = command
                .args(words)
                .env(MODE_VARIABLE, mode.to_string())
                .envs(options)
                // Ctrl-C goes to a whole group, and would pass for a crash of the port.
                .process_group(0)
                .stdin(OwnedFd::from(theirs))
                .stdout(output.try_clone()?)
                .stderr(output.try_clone()?)
                .spawn()?;
            Ok(Self {
                child,
                socket: BufReader::new(ours),
                output,
                wrapped: !launch.wrapper.is_empty(),
                interrupt: Arc::clone(&launch.interrupt),
                tally: Tally::default(),
                departure: None,
                verdicts: HashMap::new(),
                description: Description::default(),
            })
        };
        let mut worker = spawn().map_err(|error| Error::Start(program.clone(), error))?;
        // Not every system can tell a program that is missing from one that fails at once.
        let loading = format!("loading the port with {}", program.display());
        let opened: Result<Description, String> = worker.receive(&loading, START_TIME)?;
        worker.description = opened.map_err(|cause| Error::Open(cause + &worker.printed()))?;
        Ok(worker)
    }

    /// Checks one script under each poison that a check may have found it with.
    pub fn check(
        &mut self,
        script: &Script,
        strictness: Strictness,
        evidence: Evidence,
    ) -> Result<Option<Failure>, Error> {
        let failure = self.check_under(Poison::Pattern, script, strictness, evidence)?;
        let is_plain = matches!(script, Script::Program(program) if program.race().is_none());
        match is_plain && failure.as_ref().is_none_or(|it| !it.rule.is_binding()) {
            true => Ok(self.check_under(Poison::Ones, script, strictness, evidence)?.or(failure)),
            false => Ok(failure),
        }
    }

    /// Checks one script in a fresh process.
    pub fn check_under(
        &mut self,
        poison: Poison,
        script: &Script,
        strictness: Strictness,
        evidence: Evidence,
    ) -> Result<Option<Failure>, Error> {
        let Reply { stopped, mut differences, .. } =
            self.ask(Work::Script(script.clone(), strictness), evidence, poison)?;
        let mut failure = stopped.or(differences.pop()).map(|found| found.failure);
        if let Some(failure) = failure.as_mut().filter(|_| evidence == Evidence::Full) {
            self.name_frames(failure)?;
        }
        Ok(failure)
    }

    /// Names the places in a failure that this worker has met. Reading debug information is slow,
    /// so only the full evidence has that done by itself.
    pub fn name_frames(&mut self, failure: &mut Failure) -> Result<(), Error> {
        if failure.stacks.iter().any(|stack| stack.frames.is_empty()) {
            let kept = (self.tally.clone(), self.departure.take());
            let reply =
                self.ask(Work::Name(failure.stacks.to_vec()), Evidence::Full, Poison::Pattern)?;
            (self.tally, self.departure) = kept;
            failure.stacks = serde_json::from_value(reply.answer).unwrap_or_default();
        }
        Ok(())
    }

    pub fn check_batch(&mut self, batch: Batch, evidence: Evidence) -> Result<Reply, Error> {
        let poison = batch.poison();
        self.ask(Work::Batch(batch), evidence, poison)
    }

    /// Runs a task in a fresh process, and gives its answer, or how the process failed.
    pub fn run_task<A: DeserializeOwned>(
        &mut self,
        task: &impl Serialize,
    ) -> Result<Result<A, String>, Error> {
        let task = serde_json::to_value(task).expect("a task is plain data");
        let reply = self.ask(Work::Task(task), Evidence::Full, Poison::Pattern)?;
        Ok(match reply.stopped {
            Some(found) => Err(found.failure.observed),
            None => serde_json::from_value(reply.answer).map_err(|error| error.to_string()),
        })
    }

    fn ask(&mut self, work: Work, evidence: Evidence, poison: Poison) -> Result<Reply, Error> {
        const DOING: &str = "running a script";
        self.heed_interruption()?;
        _ = self.output.set_len(0);
        let request = Request { work, evidence, poison, wrapped: self.wrapped };
        send(self.socket.get_ref(), &request).map_err(|_| self.lost(DOING))?;
        let mut reply: Reply = self.receive(DOING, Duration::MAX)?;
        self.heed_interruption()?;
        self.tally = reply.tally.clone();
        self.departure = reply.departure.take();
        reply
            .stopped
            .iter_mut()
            .chain(&mut reply.differences)
            .for_each(|found| found.failure.poison = poison);
        if let Some(Found { failure, .. }) = &mut reply.stopped
            && matches!(failure.symptom, Symptom::Crash | Symptom::Memory)
        {
            let printed = self.printed();
            // A wrapper may replace a sanitizer's options, and with them its exit status.
            if printed.contains("Sanitizer: ") && failure.symptom == Symptom::Crash {
                (failure.rule, failure.symptom) = (Rule::SafetyMemory, Symptom::Memory);
            }
            failure.observed += &printed;
        }
        Ok(reply)
    }

    fn heed_interruption(&self) -> Result<(), Error> {
        match self.interrupt.load(Ordering::Relaxed) {
            0 => Ok(()),
            _ => Err(Error::Interrupted),
        }
    }

    fn receive<T: DeserializeOwned>(&mut self, doing: &str, limit: Duration) -> Result<T, Error> {
        let (began, mut line) = (Instant::now(), Vec::new());
        while let Err(error) = self.socket.read_until(b'\n', &mut line)
            && error.kind() == ErrorKind::WouldBlock
            && began.elapsed() < limit
        {
            self.heed_interruption()?;
        }
        serde_json::from_slice(&line).or_else(|_| {
            // A service manager signals every process of a job at once.
            let lost = self.lost(doing);
            self.heed_interruption().and(Err(lost))
        })
    }

    fn lost(&mut self, doing: &str) -> Error {
        // Its socket closes a moment before its status can be had.
        std::thread::sleep(Duration::from_millis(50));
        let how = match self.child.try_wait() {
            Ok(Some(status)) => format!("ended ({status})"),
            _ => "did not answer".into(),
        };
        Error::Lost(format!("{how} while {doing}{}", self.printed()))
    }

    fn printed(&mut self) -> String {
        output::excerpt(&mut self.output)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
