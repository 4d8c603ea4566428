//! A process that times one row on one port, a sample at a time.

use super::report::Cell;
use super::rows::Row;
use super::work::{self, Sample};
use crate::feature::Feature;
use crate::library::Library;
use crate::port::Port;
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;
use std::{fmt, panic, thread};

/// A port that takes this much longer than a sample should is taken to hang.
const PATIENCE: Duration = Duration::from_secs(30);

pub enum Subject {
    Builtin,
    Library(PathBuf),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Builtin => f.write_str("built-in"),
            Self::Library(path) => path.display().fmt(f),
        }
    }
}

/// What the child says, once when it has warmed up and once for each sample.
#[derive(Serialize, Deserialize)]
enum Reply {
    Ready,
    Nanoseconds(f64),
    Skipped(String),
    Failed(String),
    CannotOpen(String),
}

pub struct Timer {
    /// `None` once it has been reaped.
    child: Option<libc::pid_t>,
    socket: BufReader<UnixStream>,
    samples: Vec<f64>,
    /// Why there will be no more samples.
    stopped: Option<Cell>,
}

impl Timer {
    /// Returns when the child has warmed up. Fails if the library cannot be opened.
    pub fn start(subject: &Subject, row: &Row, size: usize, length: Duration) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE + length * 10))?;
        // SAFETY: the process has one thread, as `bench::main` requires.
        let child = match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()).context("cannot start a process"),
            0 => {
                drop(ours);
                let job = Job { socket: theirs, row, size, length };
                let served = panic::catch_unwind(|| job.open_and_serve(subject));
                // SAFETY: the child must not return into its parent's code.
                unsafe { libc::_exit(i32::from(served.is_err())) }
            }
            child => child,
        };
        drop(theirs);
        let mut timer = Self {
            child: Some(child),
            socket: BufReader::new(ours),
            samples: Vec::new(),
            stopped: None,
        };
        match timer.receive() {
            Reply::CannotOpen(cause) => bail!(cause),
            reply => timer.record(reply),
        }
        Ok(timer)
    }

    pub fn sample(&mut self) {
        if self.stopped.is_none() {
            // If the child is gone, `receive` finds out why.
            _ = self.socket.get_ref().write_all(b".");
            let reply = self.receive();
            self.record(reply);
        }
    }

    pub fn finish(mut self) -> Cell {
        self.stopped.take().unwrap_or_else(|| Cell::of(&mut self.samples))
    }

    fn record(&mut self, reply: Reply) {
        match reply {
            Reply::Ready => {}
            Reply::Nanoseconds(time) => self.samples.push(time),
            Reply::Skipped(reason) => self.stopped = Some(Cell::Skipped { reason }),
            Reply::Failed(reason) | Reply::CannotOpen(reason) => {
                self.stopped = Some(Cell::Failed { reason });
            }
        }
    }

    fn receive(&mut self) -> Reply {
        let mut line = String::new();
        let read = self.socket.read_line(&mut line);
        serde_json::from_str(&line).unwrap_or_else(|_| {
            let status = self.end();
            Reply::Failed(match read {
                Err(error) if error.kind() == ErrorKind::WouldBlock => "it hung".into(),
                _ => format!("its process ended, with {status}"),
            })
        })
    }

    fn end(&mut self) -> ExitStatus {
        let mut status = 0;
        if let Some(child) = self.child.take() {
            // SAFETY: the child has not been reaped, so the id is still its own.
            unsafe {
                libc::kill(child, libc::SIGKILL);
                libc::waitpid(child, &mut status, 0);
            }
        }
        ExitStatus::from_raw(status)
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.end();
    }
}

/// The child's side.
struct Job<'a> {
    socket: UnixStream,
    row: &'a Row,
    size: usize,
    length: Duration,
}

impl Job<'_> {
    fn open_and_serve(&self, subject: &Subject) {
        // A port that hangs never notices that its socket has closed.
        #[cfg(target_os = "linux")]
        // SAFETY: it changes only how this process ends.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        }
        // Until a process has had a second thread, the C library leaves out its locks.
        _ = thread::spawn(|| ()).join();
        let last = match subject {
            Subject::Builtin => {
                self.serve(&crate::port::Builtin, |feature| format!("no {feature}"))
            }
            Subject::Library(path) => match Library::open(path, 0) {
                Ok(library) => {
                    library.never_pause();
                    self.serve(&library, |feature| library.lacks(feature))
                }
                Err(error) => Reply::CannotOpen(error.to_string()),
            },
        };
        _ = self.send(&last);
    }

    fn serve<P: Port + Sync>(&self, port: &P, lacks: impl Fn(Feature) -> String) -> Reply {
        if let Some(feature) = (self.row.needs - port.features()).iter().next() {
            return Reply::Skipped(lacks(feature));
        }
        let Err(error) = self.take_samples(port);
        Reply::Failed(error.to_string())
    }

    /// Goes on until the work fails or the parent ends this process.
    fn take_samples<P: Port + Sync>(&self, port: &P) -> Result<std::convert::Infallible> {
        let run = |rounds| work::run(port, self.row.work, self.size, rounds);
        // Finding how many rounds fill a sample also warms up the caches and the allocator.
        run(1)?;
        let mut rounds = 1;
        loop {
            let elapsed = run(rounds)?.elapsed;
            if elapsed >= self.length / 2 {
                rounds = (rounds as f64 * self.length.div_duration_f64(elapsed)).ceil() as usize;
                break;
            }
            rounds *= 2;
        }
        self.send(&Reply::Ready)?;
        loop {
            (&self.socket).read_exact(&mut [0])?;
            let Sample { units, elapsed } = run(rounds)?;
            self.send(&Reply::Nanoseconds(elapsed.as_nanos() as f64 / units as f64))?;
        }
    }

    fn send(&self, reply: &Reply) -> Result<()> {
        let line = serde_json::to_string(reply)? + "\n";
        Ok((&self.socket).write_all(line.as_bytes())?)
    }
}
