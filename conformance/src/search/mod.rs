//! A whole check: generates cases, runs them in workers, and turns failures into findings.
//!
//! Cases run in rounds. A round's batches are the same at any number of jobs, and its failures
//! are looked at in order once it has ended, so the number of jobs changes only the speed.

mod replay;
mod schedule;
#[cfg(feature = "port-tests")]
pub mod testing;
mod triage;
pub mod worker;
mod workers;

pub use replay::{Limit, shrink_script};
pub use schedule::Shard;
pub use workers::Workers;

use crate::generate::{Generator, Suite};
use crate::lang::{Feature, Features};
use crate::report::{Finding, Findings, Policy, Report, Subject};
use crate::trace::{KnownFailures, Rule, Rules, Tally};
use schedule::Schedule;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};
use triage::Triage;
use worker::{Batch, Error, Launch};

/// What to check, and for how long.
#[derive(Clone, Debug)]
pub struct Campaign {
    /// Decides every case.
    pub seed: u64,
    /// Whether differences from the model fail.
    pub strict: bool,
    /// The rules to report on.
    pub rules: Rules,
    /// Features to leave out of every case.
    pub without: Features,
    /// Stops after this many programs, with soaks and races in proportion.
    pub cases: Option<u64>,
    /// Stops once the search has taken this long. Nothing else depends on the clock.
    pub time: Option<Duration>,
    /// How many workers run at once.
    pub jobs: NonZeroUsize,
    /// Which share of the cases to run.
    pub(crate) shard: Shard,
    /// Whether to stop at the first finding that fails.
    pub fail_fast: bool,
    /// Whether an entry point of Clang's that is missing, and not left out, fails the check.
    pub require_all: bool,
    pub(crate) known: KnownFailures,
}

impl Campaign {
    /// How many programs a check runs unless it is given a budget.
    pub(crate) const CASES: u64 = 40_000;

    /// The default check, with this seed.
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            seed,
            strict: false,
            rules: Rule::checked(),
            without: Features::empty(),
            cases: Some(Self::CASES),
            time: None,
            jobs: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            shard: Shard::WHOLE,
            fail_fast: false,
            require_all: false,
            known: KnownFailures::default(),
        }
    }

    fn policy(&self) -> Policy {
        let Self { strict, rules, without, require_all, .. } = *self;
        Policy { strict, rules, without, require_all, known: self.known.rules }
    }

    /// Checks the port that `launch` serves, which the report calls `target`.
    ///
    /// `show` is told the totals and the number of findings as they grow. `on_finding` is given
    /// each finding as it is confirmed, with the report so far. An error means that the search
    /// could not begin. One that ends it early is in the report, beside what was found until then.
    pub(crate) fn run(
        &self,
        launch: &Launch,
        target: &str,
        show: &(dyn Fn(&Tally, usize) + Sync),
        on_finding: &mut dyn FnMut(&Finding, &Report),
    ) -> Result<Report, Error> {
        let started = Instant::now();
        let mut workers = Workers::start(launch, self.jobs)?;
        let port = workers.description().clone();
        let whole = port.require_whole_families(self.without);
        whole.map_err(|gap| Error::Open(format!("{target} is incomplete: {gap}")))?;
        let subject =
            Subject { target, port: &port, seed: self.seed, policy: self.policy(), started };
        let features = Feature::usable(port.features - self.without - self.unwanted());
        let (mut triage, mut tally) = (Triage::new(self, features), Tally::default());
        let mut on_finding = |new: &Finding, all: &Findings| {
            on_finding(new, &Report::new(&subject, &Tally::default(), all, None));
        };
        let generator = Generator { features, strict: self.strict };
        let ended =
            self.search(generator, &mut workers, &mut triage, &mut tally, show, &mut on_finding);
        let unfinished = ended.err().map(|error| error.to_string());
        Ok(Report::new(&subject, &tally, &triage.findings(), unfinished))
    }

    fn search(
        &self,
        generator: Generator,
        workers: &mut Workers,
        triage: &mut Triage,
        tally: &mut Tally,
        show: &(dyn Fn(&Tally, usize) + Sync),
        on_finding: &mut dyn FnMut(&Finding, &Findings),
    ) -> Result<(), Error> {
        triage.replay_known(workers, on_finding)?;
        let mut schedule = Schedule::default();
        let (mut programs, mut searched) = (0, Duration::ZERO);
        while self.cases.is_none_or(|cases| programs < cases.max(1)) {
            let size = schedule.next_size(self.cases.map(|cases| cases.max(1) - programs));
            // The first round always ends, so that even a paused or starved check tries each suite.
            let time = self.time.filter(|_| programs > 0);
            let suites = [
                (programs == 0).then_some(Suite::Examples),
                Some(Suite::Programs),
                generator.features.contains(Feature::Soaks).then_some(Suite::Soaks),
                generator.features.contains(Feature::Races).then_some(Suite::Pairs),
                generator.features.contains(Feature::Races).then_some(Suite::Races),
            ];
            for suite in suites.into_iter().flatten() {
                if time.is_some_and(|time| searched >= time) || triage.should_stop() {
                    return Ok(());
                }
                let (began, masks) = (Instant::now(), triage.masks());
                let template =
                    Batch { generator, seed: self.seed, suite, cases: 0..0, stride: 1, masks };
                let batches = schedule.batches(template, size, self.shard, workers.modes().len());
                let deadline = time.and_then(|time| began.checked_add(time - searched));
                let findings = triage.findings().all.len();
                let show = |tally: &Tally| show(tally, findings);
                let failed = workers.run(&batches, tally, deadline, triage.evidence(), &show)?;
                searched += began.elapsed();
                triage.examine(workers, failed, batches.len(), on_finding)?;
            }
            programs += size;
        }
        Ok(())
    }

    /// Soaks and races, if they can break no selected rule.
    fn unwanted(&self) -> Features {
        let suites = [(Feature::Soaks, Rule::SafetyLeak.into()), (Feature::Races, Rule::RACES)];
        let is_unwanted = |(_, rules): &(_, Rules)| self.rules.is_disjoint(*rules);
        suites.into_iter().filter(is_unwanted).map(|(feature, _)| feature).collect()
    }
}
