//! A whole check: generates cases, runs them in workers, and turns failures into findings.
//!
//! Cases run in rounds. A round's batches are the same at any number of jobs, and its failures
//! are looked at in order once it has ended, so the number of jobs changes only the speed.

mod crew;
mod single;
mod triage;
mod trial;

pub use crew::Crew;
pub use single::shrink_script;

use crate::feature::{Feature, Features};
use crate::generate::{Generator, Suite};
use crate::progress::Tally;
use crate::report::Report;
use crate::rule::{Rule, Rules};
use crate::worker::{Batch, Error, Launch};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};
use triage::Triage;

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
    /// Stops once this many programs have run.
    pub cases: Option<u64>,
    /// Stops once the search has taken this long. Shrinking takes time of its own.
    pub time: Option<Duration>,
    /// How many workers run at once.
    pub jobs: NonZeroUsize,
    /// Which share of the cases to run.
    pub shard: Shard,
    /// Stops at the first finding that breaks one of these rules.
    pub stop_at: Rules,
}

impl Campaign {
    /// How many programs a check runs unless it is given a budget.
    pub const CASES: u64 = 40_000;
    /// How long it may search for them, on a slow port or machine.
    pub const TIME: Duration = Duration::from_secs(8);

    /// The default check, with this seed.
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            strict: false,
            rules: Rule::checked(),
            without: Features::empty(),
            cases: Some(Self::CASES),
            time: Some(Self::TIME),
            jobs: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            shard: Shard { index: 1, count: 1 },
            stop_at: Rules::empty(),
        }
    }

    /// Checks the port that `launch` serves, which the report calls `target`. `show` is told the
    /// totals and the number of findings as they grow.
    pub fn run(
        &self,
        launch: &Launch,
        target: &str,
        show: &(dyn Fn(&Tally, usize) + Sync),
    ) -> Result<Report, Error> {
        let started = Instant::now();
        let mut crew = Crew::start(launch, self.jobs)?;
        let description = crew.description().clone();
        let features = Feature::usable(description.features - self.without);
        let generator = Generator { features, strict: self.strict };
        let mut triage = Triage::new(self, features);
        let mut schedule = Schedule::default();
        let (mut tally, mut programs, mut searched) = (Tally::default(), 0, Duration::ZERO);

        'search: while self.cases.is_none_or(|cases| programs < cases) {
            let size = schedule.next_size(self.cases.map(|cases| cases - programs));
            // The first round always ends, so that even a paused or starved check tries each suite.
            let time = self.time.filter(|_| programs > 0);
            for suite in self.suites(features) {
                if time.is_some_and(|time| searched >= time) || triage.should_stop() {
                    break 'search;
                }
                let (began, masks) = (Instant::now(), triage.masks());
                let template = Batch {
                    generator,
                    seed: self.seed,
                    suite,
                    cases: 0..0,
                    stride: self.shard.count,
                    masks,
                };
                let batches = schedule.batches(template, size, self.shard);
                let deadline = time.and_then(|time| began.checked_add(time - searched));
                let findings = triage.findings().len();
                let round = crew.run(&batches, &tally, deadline, triage.patience(), &|tally| {
                    show(tally, findings)
                })?;
                searched += began.elapsed();
                if suite == Suite::Programs {
                    // Masked and abandoned cases count a little, so that the search always ends.
                    programs += round.tally.programs.max(size.div_ceil(8));
                }
                tally.absorb(&round.tally);
                triage.examine(&mut crew, round.suspects, batches.len())?;
            }
        }
        let wrapped = !launch.wrapper.is_empty();
        Ok(Report::new(
            self,
            target,
            &description,
            wrapped,
            tally,
            triage.into_findings(),
            started.elapsed(),
        ))
    }

    /// The suites that can break a selected rule.
    fn suites(&self, features: Features) -> impl Iterator<Item = Suite> + use<> {
        let wanted =
            |feature, rules: Rules| features.contains(feature) && !self.rules.is_disjoint(rules);
        let soaks = wanted(Feature::Soaks, Rule::SafetyLeak.into()).then_some(Suite::Soaks);
        let races =
            wanted(Feature::Races, Rule::CountRace | Rule::WeakRace).then_some(Suite::Races);
        [Suite::Programs].into_iter().chain(soaks).chain(races)
    }
}

/// One of several machines' shares of a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// From 1.
    index: u64,
    count: u64,
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .map(|(index, count)| (index.trim().parse(), count.trim().parse::<u32>()));
        match numbers {
            Some((Ok(index), Ok(count))) if (1..=count.into()).contains(&index) => {
                Ok(Self { index, count: count.into() })
            }
            _ => Err("expected i/n, with i from 1 to n, as in 2/4"),
        }
    }
}

/// Which cases come next. Rounds start small, so that a gross fault is met and masked early.
#[derive(Default)]
struct Schedule {
    size: u64,
    /// How many of each suite's cases this shard has been given.
    given: [u64; 3],
}

impl Schedule {
    const FIRST_ROUND: u64 = 1 << 9;
    const LARGEST_ROUND: u64 = 1 << 17;

    fn next_size(&mut self, remaining: Option<u64>) -> u64 {
        self.size = (self.size * 2).clamp(Self::FIRST_ROUND, Self::LARGEST_ROUND);
        self.size.min(remaining.unwrap_or(u64::MAX))
    }

    /// One suite's part of a round of `size` programs.
    fn batches(&mut self, template: Batch, size: u64, shard: Shard) -> Vec<Batch> {
        let (cases, each) = match template.suite {
            Suite::Programs => (size, (size / 32).clamp(64, 2048)),
            Suite::Soaks => (size / 80 + 40, 16),
            Suite::Races => (size / 300 + 8, 1),
        };
        let first = self.given[template.suite as usize];
        self.given[template.suite as usize] += cases;
        let number = |position: u64| position.min(first + cases) * shard.count + shard.index - 1;
        let batch =
            |start| Batch { cases: number(start)..number(start + each), ..template.clone() };
        (first..first + cases).step_by(each as usize).map(batch).collect()
    }
}
