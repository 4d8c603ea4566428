//! The worker's side: opens the port, and runs each request in a child.

use super::protocol::{Found, MEMORY_ERROR, MODE_VARIABLE, Reply, Request, Work, send};
use super::supervisor::{self, Ending, SharedProgress};
use super::{batch, loading, poison};
use crate::lang::Feature;
use crate::port::{Description, Port};
use crate::run::{Checker, Code, Evidence, heap_is_measurable};
use crate::trace::{Check, Failure, Progress, Rule, Rules, Stack, Symptom};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::io::{self, BufRead, BufReader, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// How many times slower a wrapper may make a call.
const WRAPPER_SLOWDOWN: u32 = 20;

impl Evidence {
    /// How long one call may take.
    fn hang(self) -> Duration {
        Duration::from_millis(match self {
            Self::Quick => 60,
            Self::Full => 2000,
        })
    }
}

/// What a child tells its worker.
#[derive(Serialize, Deserialize)]
enum Message {
    /// Where a lone script first left the model, whatever came of it.
    Departure(Failure),
    Difference(Found),
    Stopped(Found),
    Answer(Value),
    /// Shows that the port did not end the process.
    Finished,
}

/// What the child that first opens the port tells its worker.
#[derive(Serialize, Deserialize)]
enum Loading {
    Opened(Result<(Description, bool), String>),
    EndedIn(String),
}

/// If this process was started as a worker, serves the port that `open` gives for a mode, and
/// then exits. Otherwise does nothing. `run_task` answers [`Worker::run_task`](super::Worker::run_task).
pub fn serve<P: Port + Sync>(
    open: impl Fn(usize) -> Result<(P, Description), String>,
    run_task: impl Fn(&P, &Value) -> Value,
) {
    let Some(mode) = std::env::var(MODE_VARIABLE).ok().and_then(|mode| mode.parse().ok()) else {
        return;
    };
    supervisor::die_with_parent();
    supervisor::keep_statuses_of_children();
    let socket = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from);
    let served = socket.and_then(|socket| answer_requests(&socket, || open(mode), run_task));
    if let Err(error) = &served {
        eprintln!("{error}");
    }
    supervisor::exit_at_once(served.is_err().into());
}

fn answer_requests<P: Port + Sync>(
    socket: &UnixStream,
    open: impl Fn() -> Result<(P, Description), String>,
    run_task: impl Fn(&P, &Value) -> Value,
) -> io::Result<()> {
    let inspected = inspect(socket, &open)?;
    send(socket, &inspected.as_ref().map(|(description, _)| description))?;
    let Ok((_, starts_threads)) = inspected else { return Ok(()) };
    // Loading once is faster. But a fork has only the thread that called it, so a port that starts
    // others when it is loaded, as any Go library does, is loaded by each child.
    let shared = (!starts_threads).then(&open).transpose().map_err(io::Error::other)?;
    Code::prepare();
    supervisor::serve_in_forks(|| {
        let Some(line) = BufReader::new(socket).lines().next() else { return Ok(false) };
        let request: Request = serde_json::from_str(&line?)?;
        let limit = request.evidence.hang() * if request.wrapped { WRAPPER_SLOWDOWN } else { 1 };
        let attempt = |may_step| {
            let progress = SharedProgress::new()?;
            let (messages, ending) = supervisor::supervise(&progress, socket, limit, |pipe| {
                let own =
                    shared.is_none().then(|| load(&progress, &open).expect("it has loaded before"));
                let (port, _) = shared.as_ref().or(own.as_ref()).expect("one of them is loaded");
                work(port, &request, may_step, &progress, pipe, &run_task);
                std::mem::forget(own);
            })?;
            io::Result::Ok((ending, reply(messages, ending, &progress)))
        };
        let (_, reply) = match attempt(true)? {
            (Ending::CannotStep, _) => attempt(false)?,
            first => first,
        };
        send(socket, &reply).map(|()| true)
    })
}

/// Runs something that may take seconds.
fn load<T>(progress: &Progress, open: impl FnOnce() -> T) -> T {
    progress.loading.set(1);
    let opened = open();
    progress.loading.set(0);
    opened
}

/// Opens the port in a child. Gives its description, and whether opening it starts threads.
fn inspect<P>(
    socket: &UnixStream,
    open: impl Fn() -> Result<(P, Description), String>,
) -> io::Result<Result<(Description, bool), String>> {
    let progress = SharedProgress::new()?;
    let threads = || std::fs::read_dir("/proc/self/task").map(Iterator::count).ok();
    let (mut messages, ending) = supervisor::supervise(&progress, socket, Duration::MAX, |pipe| {
        if let Ok(pipe) = pipe.try_clone() {
            loading::name_last_call(move |call| _ = send(&pipe, &Loading::EndedIn(call)));
        }
        let before = threads();
        let opened = load(&progress, &open).map(|(port, mut description)| {
            std::mem::forget(port);
            if !heap_is_measurable() {
                description.features -= Feature::Soaks;
            }
            (description, before.is_none() || threads() != before)
        });
        _ = send(pipe, &Loading::Opened(opened));
    })?;
    Ok(match messages.pop() {
        Some(Loading::Opened(opened)) => opened,
        Some(Loading::EndedIn(call)) => Err(format!("{ending} while loading the port, in {call}")),
        None => Err(format!("{ending} while loading the port")),
    })
}

fn reply(messages: Vec<Message>, ending: Ending, progress: &Progress) -> Reply {
    let mut reply = Reply { tally: progress.tally(), ..Reply::default() };
    let mut finished = false;
    for message in messages {
        match message {
            Message::Departure(failure) => reply.departure = Some(failure),
            Message::Difference(found) => reply.differences.push(found),
            Message::Stopped(found) => reply.stopped = Some(found),
            Message::Answer(answer) => reply.answer = answer,
            Message::Finished => finished = true,
        }
    }
    if reply.stopped.is_none() && !(finished && ending == Ending::Exited(0)) {
        reply.stopped =
            Some(Found { case: progress.case.get(), failure: failure(ending, progress) });
    }
    reply
}

/// The failure of a child that did not finish.
fn failure(ending: Ending, progress: &Progress) -> Failure {
    let blamed = progress.blame();
    let (rule, symptom, what) = match ending {
        Ending::Hung(_) => (blamed.unwrap_or(Rule::SafetyHang), Symptom::Hang, ending.to_string()),
        Ending::Exited(MEMORY_ERROR) => {
            // A call that the rules leave open may do anything.
            let rule = blamed.filter(|rule| !rule.is_binding()).unwrap_or(Rule::SafetyMemory);
            (rule, Symptom::Memory, "a memory checker reports an error".into())
        }
        Ending::Exited(_) | Ending::Killed(_) | Ending::CannotStep => {
            (blamed.unwrap_or(Rule::SafetyCrash), Symptom::Crash, ending.to_string())
        }
    };
    let during = match progress.operation() {
        _ if blamed.is_some_and(|rule| Rule::RACES.contains(rule)) => " during the race".into(),
        Some(operation) => format!(" during {operation}"),
        None => String::new(),
    };
    let broken = (rule, symptom, Check::Returns);
    let failure =
        Failure::new(broken, "the script runs to its end", what + &during, progress.position());
    let title = if symptom == Symptom::Hang { "it hangs" } else { "it crashes" };
    let stacks = progress.stacks.iter().map(|frames| Stack::new(title, frames.get()));
    failure.locate(progress, stacks.filter(|stack| !stack.addresses.is_empty()))
}

fn work<P: Port + Sync>(
    port: &P,
    request: &Request,
    may_step: bool,
    progress: &Progress,
    pipe: &PipeWriter,
    run_task: impl Fn(&P, &Value) -> Value,
) {
    poison::choose(request.poison);
    let tell = |message: Message| _ = send(pipe, &message);
    let found = |failure: &Failure| Found { case: progress.case.get(), failure: failure.clone() };
    let stop = |failure: &Failure| {
        tell(Message::Stopped(found(failure)));
        supervisor::exit_at_once(0)
    };
    let mut differed = Rules::empty();
    let mut judge = |verdict: Result<(), Failure>| match verdict {
        Ok(()) => {}
        Err(failure) if failure.symptom != Symptom::Difference => stop(&failure),
        Err(failure) if differed.insert(failure.rule) => tell(Message::Difference(found(&failure))),
        Err(_) => {}
    };
    let at_once = |failure: &Failure| match (failure.symptom, &request.work) {
        (Symptom::Difference, Work::Batch(_)) => {}
        (Symptom::Difference, _) => tell(Message::Departure(failure.clone())),
        _ => stop(failure),
    };
    let mut checker = Checker::in_worker(port, progress, request.evidence, &at_once);
    checker.may_step = may_step;
    match &request.work {
        Work::Script(script, strictness) => judge(checker.check(script, *strictness)),
        Work::Batch(batch) => batch::check(&mut checker, batch, judge),
        Work::Name(stacks) => {
            let mut stacks = stacks.clone();
            load(progress, || stacks.iter_mut().for_each(Stack::name_frames));
            stacks.retain(|stack| !stack.frames.is_empty());
            tell(Message::Answer(serde_json::json!(stacks)));
        }
        Work::Task(task) => tell(Message::Answer(run_task(port, task))),
    }
    tell(Message::Finished);
}
