//! Worker processes, which make a crash or a hang a verdict like any other.
//!
//! A worker loads the port once and then only forks. Each request runs in a fresh child, so no
//! fault outlives the run that met it. The worker watches the child through shared memory, and
//! answers over the socket that is its standard input. It ends when that closes.

mod serve;
mod watchdog;

pub use serve::{Description, serve};

use crate::checker::{Patience, Strictness};
use crate::failure::{Failure, Symptom};
use crate::feature::Features;
use crate::generate::{Generator, Suite};
use crate::progress::Tally;
use crate::script::Script;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::Duration;

/// Set in a worker's environment, to the mode of the port that it is to open.
const MODE_VARIABLE: &str = "ARCSPEC_WORKER";

/// The exit status with which a wrapper reports a memory error.
pub const MEMORY_ERROR: i32 = 97;

/// How long a port may take to load.
const LOAD_TIME: Duration = Duration::from_secs(45);

/// How much of a failing port's output goes into the report.
const OUTPUT_LINES: usize = 14;
const OUTPUT_BYTES: i64 = 1 << 16;

/// How to start a worker: a command that calls [`serve`].
#[derive(Clone, Debug)]
pub struct Launch {
    /// A command, such as `valgrind`, and its arguments, or nothing.
    pub wrapper: Vec<OsString>,
    /// The program and its arguments.
    pub command: Vec<OsString>,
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
    /// The worker could not open the port.
    #[error("{0}")]
    Open(String),
    /// The worker stopped answering.
    #[error("the worker {0}")]
    Lost(String),
}

/// Cases that a worker generates and checks in one child, until one is a violation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Batch {
    pub generator: Generator,
    pub seed: u64,
    pub suite: Suite,
    pub cases: Range<u64>,
    /// The step from one case's number to the next, which is the number of shards.
    pub stride: u64,
    /// Of the cases that use all of these features, only one in this many is run.
    pub masks: Vec<(Features, u64)>,
}

impl Batch {
    /// A check that is not strict compares one case in this many with the model, which is enough
    /// to describe a port's differences.
    const COMPARED: u64 = 8;

    pub fn numbers(&self) -> impl Iterator<Item = u64> + use<> {
        self.cases.clone().step_by(self.stride as usize)
    }

    pub fn script(&self, number: u64) -> Script {
        self.generator.case(self.seed, self.suite, number)
    }

    pub fn masks(&self, number: u64, features: Features) -> bool {
        let masked = |&(mask, odds): &(Features, u64)| {
            features.is_superset(mask) && !(number / self.stride).is_multiple_of(odds)
        };
        self.masks.iter().any(masked)
    }

    pub fn strictness(&self, number: u64) -> Strictness {
        match self.generator.strict {
            true => Strictness::Identical,
            false if (number / self.stride).is_multiple_of(Self::COMPARED) => Strictness::Compared,
            false => Strictness::Allowed,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
enum Work {
    Script(Script, Strictness),
    Batch(Batch),
}

#[derive(Debug, Serialize, Deserialize)]
struct Request {
    work: Work,
    patience: Patience,
    wrapped: bool,
}

/// A failure, and the number of its case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Found {
    pub case: u64,
    pub failure: Failure,
}

/// What came of a request.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub tally: Tally,
    /// What ended the child early.
    pub stopped: Option<Found>,
    /// The first difference of each rule.
    pub differences: Vec<Found>,
    /// Where a lone script first left the model.
    pub departure: Option<Failure>,
}

/// A running worker.
pub struct Worker {
    child: Child,
    socket: BufReader<UnixStream>,
    /// Receives all that the worker and its children print.
    output: File,
    wrapped: bool,
    /// How much its last request checked.
    pub tally: Tally,
    /// Where its last script first left the model, even if a worse failure followed.
    pub departure: Option<Failure>,
    /// What it has loaded.
    pub description: Description,
}

impl Worker {
    /// Starts a worker on one mode of the port. On Linux it dies with the calling thread.
    pub fn start(launch: &Launch, mode: usize) -> Result<Self, Error> {
        let mut words = launch.wrapper.iter().chain(&launch.command);
        let program = words.next().expect("a launch has a command");
        let spawn = || {
            let (ours, theirs) = UnixStream::pair()?;
            let output = tempfile::Builder::new().append(true).tempfile()?.into_file();
            let valgrind = std::env::var("VALGRIND_OPTS").unwrap_or_default();
            let child = Command::new(program)
                .args(words)
                .env(MODE_VARIABLE, mode.to_string())
                .env(
                    "VALGRIND_OPTS",
                    format!(
                        "-q --error-exitcode={MEMORY_ERROR} --exit-on-first-error=yes {valgrind}"
                    ),
                )
                .stdin(OwnedFd::from(theirs))
                .stdout(output.try_clone()?)
                .stderr(output.try_clone()?)
                .spawn()?;
            ours.set_read_timeout(Some(LOAD_TIME))?;
            let (socket, wrapped) = (BufReader::new(ours), !launch.wrapper.is_empty());
            Ok(Self {
                child,
                socket,
                output,
                wrapped,
                tally: Tally::default(),
                departure: None,
                description: Description::default(),
            })
        };
        let mut worker = spawn().map_err(|error| Error::Start(program.clone(), error))?;
        // Not every system can tell a program that is missing from one that fails at once.
        let loading = format!("loading the port with {}", program.display());
        let opened: Result<Description, String> =
            receive(&mut worker.socket).map_err(|_| worker.lost(&loading))?;
        worker.description = opened.map_err(Error::Open)?;
        worker.socket.get_ref().set_read_timeout(None).map_err(|_| worker.lost(&loading))?;
        Ok(worker)
    }

    /// Checks one script in a fresh process.
    pub fn check(
        &mut self,
        script: &Script,
        strictness: Strictness,
        patience: Patience,
    ) -> Result<Option<Failure>, Error> {
        let Reply { stopped, mut differences, .. } =
            self.ask(Work::Script(script.clone(), strictness), patience)?;
        Ok(stopped.or(differences.pop()).map(|found| found.failure))
    }

    pub(crate) fn check_batch(&mut self, batch: Batch, patience: Patience) -> Result<Reply, Error> {
        self.ask(Work::Batch(batch), patience)
    }

    fn ask(&mut self, work: Work, patience: Patience) -> Result<Reply, Error> {
        _ = self.output.set_len(0);
        let request = Request { work, patience, wrapped: self.wrapped };
        let reply =
            send(self.socket.get_ref(), &request).and_then(|()| receive::<Reply>(&mut self.socket));
        let mut reply = reply.map_err(|_| self.lost("running a script"))?;
        self.tally = reply.tally.clone();
        self.departure = reply.departure.take();
        if let Some(Found { failure, .. }) = &mut reply.stopped
            && matches!(failure.symptom, Symptom::Crash | Symptom::Memory)
        {
            failure.observed += &self.printed();
        }
        Ok(reply)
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

    /// The start of the worker's last output, with a line break before each line.
    fn printed(&mut self) -> String {
        let mut bytes = Vec::new();
        _ = self
            .output
            .seek(SeekFrom::End(-OUTPUT_BYTES))
            .or_else(|_| self.output.seek(SeekFrom::Start(0)));
        _ = self.output.read_to_end(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.lines().filter(|line| !line.trim().is_empty()).take(OUTPUT_LINES);
        lines.map(|line| format!("\n| {:.200}", line.replace(char::is_control, " "))).collect()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}

fn receive<T: DeserializeOwned>(from: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::new();
    from.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
