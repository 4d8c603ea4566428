//! Which cases each round of a check runs.

use super::Campaign;
use super::worker::Batch;
use crate::generate::Suite;

/// One of several machines' shares of a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// From 1.
    index: u64,
    count: u64,
}

impl Shard {
    pub(super) const WHOLE: Self = Self { index: 1, count: 1 };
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
pub(super) struct Schedule {
    size: u64,
    /// How many of each suite's cases this shard has been given.
    given: [u64; 4],
}

impl Schedule {
    const FIRST_ROUND: u64 = 1 << 9;
    const LARGEST_ROUND: u64 = 1 << 17;

    pub fn next_size(&mut self, remaining: Option<u64>) -> u64 {
        self.size = (self.size * 2).clamp(Self::FIRST_ROUND, Self::LARGEST_ROUND);
        self.size.min(remaining.unwrap_or(u64::MAX))
    }

    /// One suite's part of a round of `size` programs.
    pub fn batches(
        &mut self,
        template: Batch,
        size: u64,
        shard: Shard,
        modes: usize,
    ) -> Vec<Batch> {
        let (cases, each) = match template.suite {
            Suite::Programs => (size, (size / 32).clamp(64, 2048)),
            Suite::Soaks => (size / 80 + 40, 16),
            // One costs as much as dozens of pairs, so most are left to longer budgets.
            Suite::Races if self.given[Suite::Programs as usize] <= Campaign::CASES => {
                (size / 2400, 1)
            }
            Suite::Races => (size / 800, 4),
            // The default budget holds them all.
            Suite::Pairs => {
                let all = template.generator.pairs();
                let own = (all + shard.count - shard.index) / shard.count;
                let due = (self.given[Suite::Programs as usize] * all).div_ceil(Campaign::CASES);
                (due.min(own) - self.given[Suite::Pairs as usize], 64)
            }
            // Every shard runs them all, in every mode.
            Suite::Examples => {
                let cases = 0..template.generator.examples().len() as u64;
                return vec![Batch { cases, masks: Vec::new(), ..template }; modes];
            }
        };
        let first = self.given[template.suite as usize];
        self.given[template.suite as usize] += cases;
        let number = |position: u64| position.min(first + cases) * shard.count + shard.index - 1;
        let batch = |start| Batch {
            cases: number(start)..number(start + each),
            stride: shard.count,
            ..template.clone()
        };
        (first..first + cases).step_by(each as usize).map(batch).collect()
    }
}
