//! The worker's side: opens the port, and runs each request in a child.

use super::watchdog::{self, SharedProgress};
use super::{Batch, Found, MODE_VARIABLE, Request, Work, receive, send};
use crate::checker::{Checker, heap_is_measurable, usable_features};
use crate::failure::{Failure, Symptom};
use crate::feature::{Feature, Features};
use crate::port::Port;
use crate::program::Plan;
use crate::progress::Progress;
use crate::rule::Rules;
use crate::script::Script;
use serde::{Deserialize, Serialize};
use std::io::{self, BufReader, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

/// What a worker has loaded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Description {
    /// What kind of port it is.
    pub family: String,
    /// The names of its modes, each of which needs a process of its own.
    pub modes: Vec<String>,
    /// All that scripts may use on it.
    pub features: Features,
    /// Why it lacks each feature that it does not have.
    reasons: Vec<(Feature, String)>,
}

impl Description {
    /// Describes a port that has one mode.
    pub fn of(port: &impl Port, family: &str) -> Self {
        Self::with_modes(port, family, &["default"], |feature| match feature.symbols() {
            [] => format!("the port has no {feature} support"),
            symbols => format!("no {}", symbols.join(" or ")),
        })
    }

    /// Describes a port, which can say why it `lacks` a feature.
    pub fn with_modes(
        port: &impl Port,
        family: &str,
        modes: &[&str],
        lacks: impl Fn(Feature) -> String,
    ) -> Self {
        let lacking = (port.features() | Feature::SHAPES).complement();
        let mut description = Self {
            family: family.into(),
            modes: modes.iter().map(|&mode| mode.into()).collect(),
            features: usable_features(port.features()),
            reasons: lacking.iter().map(|feature| (feature, lacks(feature))).collect(),
        };
        if !heap_is_measurable() {
            description.features -= Feature::Soaks;
            description.reasons.push((
                Feature::Soaks,
                "the heap can be measured only with glibc's own malloc".into(),
            ));
        }
        description
    }

    /// Why something that needs these features cannot run, if it cannot.
    pub fn lacks(&self, needed: Features) -> Option<&str> {
        let reason = self.reasons.iter().find(|(feature, _)| needed.contains(*feature));
        reason.map(|(_, reason)| reason.as_str())
    }
}

/// If this process was started as a worker, serves the port that `open` gives for a mode, and
/// then exits. Otherwise does nothing.
pub fn serve<P: Port + Sync>(open: impl FnOnce(usize) -> Result<(P, Description), String>) {
    let Some(mode) = std::env::var(MODE_VARIABLE).ok().and_then(|mode| mode.parse().ok()) else {
        return;
    };
    watchdog::die_with_parent();
    let served =
        io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from).and_then(|socket| {
            let opened = open(mode);
            send(&socket, &opened.as_ref().map(|(_, description)| description))?;
            let Ok((port, _)) = opened else { return Ok(()) };
            let mut requests = BufReader::new(&socket);
            while let Ok(request) = receive::<Request>(&mut requests) {
                let progress = SharedProgress::new()?;
                let work = |reports: &PipeWriter| work(&port, &request, &progress, reports);
                send(&socket, &watchdog::supervise(&request, &progress, &socket, work)?)?;
            }
            Ok(())
        });
    if let Err(error) = &served {
        eprintln!("{error}");
    }
    watchdog::exit_at_once(served.is_err().into());
}

/// What a child tells its worker.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// Where a lone script first left the model, whatever came of it.
    Departure(Failure),
    Difference(Found),
    Stopped(Found),
    /// The check cannot go on, through no fault of the port.
    Trouble(String),
    /// Shows that the port did not end the process.
    Finished,
}

fn work<P: Port + Sync>(port: &P, request: &Request, progress: &Progress, reports: &PipeWriter) {
    let found = |failure: &Failure| Found { case: progress.case.get(), failure: failure.clone() };
    let stop = |failure: &Failure| {
        _ = send(reports, &Report::Stopped(found(failure)));
        watchdog::exit_at_once(0)
    };
    let mut differed = Rules::empty();
    let mut judge = |verdict: Result<(), Failure>| match verdict {
        Ok(()) => {}
        Err(failure) if failure.symptom != Symptom::Difference => stop(&failure),
        Err(failure) if differed.insert(failure.rule) => {
            _ = send(reports, &Report::Difference(found(&failure)))
        }
        Err(_) => {}
    };
    let at_once = |failure: &Failure| match (failure.symptom, &request.work) {
        (Symptom::Difference, Work::Batch(_)) => {}
        (Symptom::Difference, _) => _ = send(reports, &Report::Departure(failure.clone())),
        _ => stop(failure),
    };
    let mut checker = Checker::watched(port, progress, request.patience, &at_once);
    match &request.work {
        Work::Script(script, strictness) => judge(checker.check(script, *strictness)),
        Work::Batch(batch) => batch.numbers().for_each(|number| {
            progress.case.set(number);
            judge(check_case(&mut checker, batch, number));
        }),
    }
    _ = send(reports, &Report::Finished);
}

fn check_case<P: Port + Sync>(
    checker: &mut Checker<P>,
    batch: &Batch,
    number: u64,
) -> Result<(), Failure> {
    match batch.script(number) {
        Script::Program(program) => match Plan::new(&program) {
            plan if batch.masks(number, plan.features) => Ok(()),
            plan => checker.check_plan(&plan, batch.strictness(number)),
        },
        script if batch.masks(number, script.features()) => Ok(()),
        script => checker.check(&script, batch.strictness(number)),
    }
}
