//! The one generator behind the command, proptest, quickcheck and libFuzzer.
//!
//! A program is made from a *mix*, which decides its character, and a stream of 64-bit words, of
//! which each statement takes one. A seed gives both, and so do a fuzzer's bytes. A change to one
//! word changes about one statement.

mod bulk;
mod dice;
pub(crate) mod fuzz;
mod members;
mod mix;
mod properties;
mod races;
pub(crate) mod shrink;
mod statements;
#[cfg(test)]
mod tests;
mod trigger;

pub(crate) use trigger::{Profile, Trigger};

use crate::lang::clear_weak_variables_last;
use crate::lang::{Feature, Features, Plan, Program, Script};
use crate::port::{Port, usable_features};
use crate::trace::Rule;
use dice::Dice;
use mix::{Choices, Scale};
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};
use serde::{Deserialize, Serialize};
use statements::Writer;

/// A family of generated scripts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Suite {
    /// Programs that run once.
    Programs,
    /// Short programs that are repeated while the heap is measured.
    Soaks,
    /// Races with long sides, or three of them.
    Races,
    /// The race of each pair of steps. They are not drawn at random, and there are only so many.
    Pairs,
    /// The example of each rule, of which the same holds.
    Examples,
}

/// Makes scripts that use no more than some features. It is a proptest strategy.
///
/// A [`Script`]'s `Debug` form is its text, so a failing property prints a script that
/// `arcspec run` replays.
///
/// ```
/// use arcspec::generate::Generator;
/// use arcspec::{Builtin, Checker, Strictness};
/// use proptest::prelude::*;
///
/// proptest!(ProptestConfig::with_cases(32), |(script in Generator::for_port(&Builtin, true))| {
///     Checker::new(&Builtin).check(&script, Strictness::Identical)?;
/// });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generator {
    /// What scripts may use.
    pub features: Features,
    /// Whether to make calls that are valid only under reference behaviour.
    pub strict: bool,
}

/// How many programs in a thousand have each scale. Each of the larger ones gets a like share of
/// the time.
const SCALES: [(Scale, u32); 5] = [
    (Scale::None, 774),
    (Scale::Dozen, 150),
    (Scale::Pages, 65),
    (Scale::Large, 9),
    (Scale::Huge, 2),
];

const SOAK_SCALES: [(Scale, u32); 3] =
    [(Scale::None, 600), (Scale::Dozen, 300), (Scale::Pages, 100)];

impl Generator {
    /// A generator of all that `port` can run.
    pub fn for_port(port: &impl Port, strict: bool) -> Self {
        Self { features: usable_features(port.features()), strict }
    }

    /// Case `number` of a suite. It depends on nothing but these and the generator.
    pub(crate) fn case(&self, seed: u64, suite: Suite, number: u64) -> Script {
        let stream = SplitMix64::seed_from_u64(seed).next_u64() ^ number ^ (suite as u64) << 62;
        let mut random = SplitMix64::seed_from_u64(SplitMix64::seed_from_u64(stream).next_u64());
        let mut dice = Dice(random.next_u64());
        let mut words = std::iter::repeat_with(move || random.next_u64());
        match suite {
            Suite::Programs => {
                let length = dice.pick(&[8, 16, 32, 64, 64, 128, 128, 256]);
                let length = dice.between(length / 2, length) as usize;
                let choices = Choices::draw(&mut words, &SCALES);
                Script::Program(self.program(&choices, words.take(length), false))
            }
            Suite::Soaks => {
                let one_thread = Self { features: self.features - Feature::Threads, strict: false };
                let length = dice.pick(&[2, 4, 6, 8, 12, 24]);
                let choices = Choices::draw(&mut words, &SOAK_SCALES);
                let program = one_thread.program(&choices, words.take(length), false);
                let program = match dice.one_in(4) {
                    true => clear_weak_variables_last(&program),
                    false => program,
                };
                // Enough short repeats to outgrow a page that is leaked a word at a time.
                let repeats = if Plan::new(&program).steps <= 6 { 600 } else { 16 };
                Script::Soak { repeats, program }
            }
            Suite::Races => Script::Program(self.race(number, words)),
            Suite::Pairs => Script::Program(self.pair(number)),
            Suite::Examples => self.examples().swap_remove(number as usize),
        }
    }

    /// The rules' examples that use no more than its features.
    pub(crate) fn examples(&self) -> Vec<Script> {
        let mut examples = Vec::from_iter(Rule::ALL.iter().flat_map(|rule| rule.examples()));
        examples.retain(|example| self.features.is_superset(example.features()));
        examples.dedup();
        // The shrinker adds no name to a script that has its author's.
        examples.iter_mut().for_each(|example| example.program_mut().names.clear());
        examples
    }

    /// With `threaded`, about half of the statements are on other threads than the first.
    fn program(
        &self,
        choices: &Choices,
        words: impl Iterator<Item = u64>,
        threaded: bool,
    ) -> Program {
        Writer::new(choices.mix(self.features, self.strict, threaded), words).program().into()
    }
}
