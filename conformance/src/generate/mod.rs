//! The one generator behind the command, proptest, quickcheck and libFuzzer.
//!
//! A program is made from a stream of 64-bit words: two choose the case's mix and scale, and each
//! statement takes one more. Seeds and fuzzers' bytes are just two sources of words, and a change
//! to one word changes about one statement.

mod bulk;
mod dice;
mod statements;

use crate::checker::usable_features;
use crate::execute::clear_weak_variables_last;
use crate::feature::{Feature, Features};
use crate::port::{Kind, Port};
use crate::program::{Move, Plan, Program, Race};
use crate::script::Script;
use dice::Dice;
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use serde::{Deserialize, Serialize};
use statements::{Mix, Writer};
use strum::VariantArray;

/// A family of generated scripts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Suite {
    /// Programs that run once.
    Programs,
    /// Short programs that are repeated while the heap is measured.
    Soaks,
    /// Two threads in parallel.
    Races,
}

/// Makes scripts that use no more than some features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generator {
    /// What scripts may use.
    pub features: Features,
    /// Whether to make calls that are valid only under reference behaviour.
    pub strict: bool,
}

/// The largest repeat count of a case, and how many cases in a thousand have it. Each of the larger
/// sizes gets a like share of the time.
const SCALES: [(u32, u32); 5] =
    [(0, 760), (12, 150), (1100, 76), (bulk::LARGE, 12), (bulk::HUGE, 2)];

/// The most words that a fuzzer's input is read for.
const MAX_WORDS: usize = 1024;

/// The classic races.
const PAIRS: [[&[Move]; 2]; 10] = {
    use Move::{Copy, Destroy, Init, Load, Release, Retain, StoreA, StoreB, StoreNil};
    [
        [&[Release, Load], &[Release]],
        [&[Retain, Retain, Release], &[Retain, Retain, Release]],
        [&[StoreB, StoreA], &[StoreNil, StoreB]],
        [&[Copy], &[StoreB]],
        [&[Move::Move], &[StoreB]],
        [&[Release], &[Release]],
        [&[Release, Load], &[StoreB, Release]],
        [&[Release, Copy], &[StoreNil, Release]],
        [&[StoreB, StoreA, StoreB], &[StoreA, StoreB, StoreA]],
        [&[Init, Release, Destroy], &[Init, Release, Load]],
    ]
};

impl Generator {
    /// A generator of all that `port` can run.
    pub fn for_port(port: &impl Port, strict: bool) -> Self {
        Self { features: usable_features(port.features()), strict }
    }

    /// Case `number` of a suite. It depends on nothing but these and the generator.
    pub fn case(&self, seed: u64, suite: Suite, number: u64) -> Script {
        let stream = SplitMix64::seed_from_u64(seed).next_u64() ^ number ^ (suite as u64) << 62;
        let mut random = SplitMix64::seed_from_u64(SplitMix64::seed_from_u64(stream).next_u64());
        let mut dice = Dice(random.next_u64());
        let words = std::iter::repeat_with(move || random.next_u64());
        match suite {
            Suite::Programs => {
                let length = dice.pick(&[8, 16, 32, 64, 64, 128, 128, 256]);
                Script::Program(self.program(
                    words.take(2 + dice.between(length / 2, length) as usize),
                    &SCALES,
                    false,
                ))
            }
            Suite::Soaks => {
                let one_thread = Self { features: self.features - Feature::Threads, strict: false };
                let length = dice.pick(&[2, 4, 6, 8, 12, 24]);
                let program = one_thread.program(
                    words.take(2 + length),
                    &[(0, 600), (12, 300), (1100, 100)],
                    false,
                );
                let program = match dice.one_in(4) {
                    true => clear_weak_variables_last(&program),
                    false => program,
                };
                // Enough short repeats to outgrow a page that is leaked a word at a time.
                let repeats = if Plan::new(&program).steps <= 6 { 600 } else { 16 };
                Script::Soak { repeats, program }
            }
            Suite::Races => Script::Race(self.race(number, words)),
        }
    }

    /// The program that a fuzzer's bytes stand for. Every input is one.
    ///
    /// With `threaded`, about half of its statements are on other threads than the first.
    pub fn from_bytes(&self, bytes: &[u8], threaded: bool) -> Program {
        let words = bytes.as_chunks().0.iter().map(|word| u64::from_be_bytes(*word));
        // A huge repeat would take seconds under a sanitizer.
        let [scales @ .., _huge] = &SCALES;
        self.program(words.take(MAX_WORDS), scales, threaded)
    }

    fn program(
        &self,
        mut words: impl Iterator<Item = u64>,
        scales: &[(u32, u32)],
        threaded: bool,
    ) -> Program {
        let mut header = || Dice(words.next().unwrap_or(0));
        let (mut shape, swarm) = (header(), header());
        let scale = if self.features.contains(Feature::Bulk) { shape.weighted(scales) } else { 0 };
        // Each case leaves features out, so that the rest meet more often, and so that one broken
        // feature does not spoil every program.
        let [one, other] = [swarm.0 >> 32, swarm.0 & 0xFFFF_FFFF];
        let mut features =
            Features::from_u64_truncated(shape.pick(&[one, one, one | other, one | other, !0]));
        features |= Feature::Load | Feature::Destroy | Feature::Pools | Feature::Bulk;
        let mut keep = |feature, wanted| {
            if wanted { features |= feature } else { features -= feature }
        };
        keep(Feature::Threads, shape.one_in(14) || threaded);
        keep(Feature::Weak, !shape.one_in(3));
        keep(Feature::Bodies, !shape.one_in(3));
        let mix = Mix {
            features: Feature::usable(features & self.features)
                - if scale == 0 { Feature::Bulk.into() } else { Features::empty() },
            scale,
            width: shape.pick(&[1, 2, 2, 3, 3, 4, 6]),
            // In a strict check, a program with no outer pool needs a thread of its own.
            outer_pool: match self.strict {
                true => !self.features.contains(Feature::Threads) || !shape.one_in(20),
                false => !shape.one_in(3),
            },
            reckless: self.strict && shape.one_in(6),
            threaded,
            eager_claims: shape.pick(&[2, 4, 16]),
        };
        Program { ops: Writer::new(mix, words).program(), names: Vec::new() }
    }

    /// Each race is built around one classic pair of moves, with others at random around them.
    fn race(&self, number: u64, mut words: impl Iterator<Item = u64>) -> Race {
        let mut dice = || Dice(words.next().unwrap_or(0));
        let usable = |step: &Move| self.features.is_superset(step.features());
        let moves: Vec<_> = Move::VARIANTS.iter().copied().filter(usable).collect();
        let kinds = [Kind::Plain, Kind::OwnCount, Kind::Block];
        let kinds: Vec<_> =
            kinds.into_iter().filter(|kind| self.features.is_superset(kind.needs())).collect();
        let lap = number as usize / PAIRS.len();
        let sides = PAIRS[number as usize % PAIRS.len()].map(|pair| {
            let mut side: Vec<_> = pair.iter().copied().filter(usable).collect();
            let mut dice = dice();
            for _ in 0..if lap < kinds.len() || moves.is_empty() { 0 } else { dice.below(3) } {
                side.insert(dice.below(side.len() as u32 + 1) as usize, dice.pick(&moves));
            }
            side
        });
        Race { rounds: 4000, kind: kinds[lap % kinds.len()], sides }
    }
}
