//! The character of one case.
//!
//! This is swarm testing: each case leaves features out, so that the rest meet more often, and so
//! that one broken feature does not spoil every program.

use super::bulk::{HUGE, LARGE};
use super::dice::Dice;
use crate::lang::{Feature, Features};
use arbitrary::Arbitrary;

/// The most times that any statement of a case runs.
#[derive(Clone, Copy, Debug, Arbitrary)]
pub(super) enum Scale {
    None,
    Dozen,
    Pages,
    Large,
    /// A fuzzer never gets this, since it would take seconds under a sanitizer.
    #[arbitrary(skip)]
    Huge,
}

/// What a seed or a fuzzer chooses for a case, whatever the port.
#[derive(Clone, Debug, Arbitrary)]
pub(super) struct Choices {
    scale: Scale,
    /// A bit for each feature, which is set if the case leaves it out.
    left_out: u64,
    threads: bool,
    /// Indices into [`WIDTHS`] and [`CLAIM_ODDS`], modulo their lengths.
    width: u8,
    claim_odds: u8,
    /// These choose rarer things, each by whether it is at the top of its range.
    no_outer_pool: u8,
    reckless: u8,
}

const WIDTHS: [u32; 7] = [2, 1, 2, 3, 3, 4, 6];
const CLAIM_ODDS: [u32; 3] = [2, 4, 16];

/// [`Choices`], fitted to a port.
#[derive(Clone, Copy)]
pub(super) struct Mix {
    pub features: Features,
    /// The most times that any statement runs.
    pub scale: u32,
    /// How many strong names, and how many weak ones, it uses.
    pub width: u32,
    /// Whether it starts with a pool that it never pops.
    pub outer_pool: bool,
    /// Whether it makes calls that only reference behaviour makes valid.
    pub reckless: bool,
    /// Whether it switches threads far more often than usual.
    pub threaded: bool,
    /// A return is followed by a claim, one time in this many.
    pub claim_odds: u32,
}

impl Choices {
    pub fn draw(words: &mut impl Iterator<Item = u64>, scales: &[(Scale, u32)]) -> Self {
        let [choices, one, other] = [(); 3].map(|()| words.next().unwrap_or(0));
        let mut dice = Dice(choices);
        let scale = dice.weighted(scales);
        // A case leaves out half of the features, a quarter, or none.
        let mut left_out =
            Features::from_u64_truncated(dice.pick(&[one, one, one & other, one & other, 0]));
        for feature in [Feature::Weak, Feature::Bodies] {
            left_out = if dice.one_in(3) { left_out | feature } else { left_out - feature };
        }
        // These are a third of all operations, and would crowd the others out.
        if !dice.one_in(3) {
            left_out |= Feature::OWNING;
        }
        Self {
            scale,
            left_out: left_out.as_u64(),
            threads: dice.one_in(14),
            width: dice.below(WIDTHS.len() as u32) as u8,
            claim_odds: dice.below(CLAIM_ODDS.len() as u32) as u8,
            no_outer_pool: dice.below(256) as u8,
            reckless: dice.below(256) as u8,
        }
    }

    pub fn mix(&self, available: Features, strict: bool, threaded: bool) -> Mix {
        let scale = match self.scale {
            _ if !available.contains(Feature::Bulk) => 0,
            Scale::None => 0,
            Scale::Dozen => 12,
            Scale::Pages => 1100,
            Scale::Large => LARGE,
            Scale::Huge => HUGE,
        };
        let mut features = Features::from_u64_truncated(!self.left_out);
        features |= Feature::Load | Feature::Destroy | Feature::Pools;
        if features.contains(Feature::Slots) {
            features |= Feature::StoreStrong;
        }
        for (feature, wanted) in
            [(Feature::Bulk, scale > 0), (Feature::Threads, self.threads || threaded)]
        {
            features = if wanted { features | feature } else { features - feature };
        }
        let one_in = |odds: u8, choice: u8| choice > u8::MAX - u8::MAX / odds;
        Mix {
            features: Feature::usable(features & available),
            scale,
            width: WIDTHS[usize::from(self.width) % WIDTHS.len()],
            // In a strict check, a program with no outer pool needs a thread of its own.
            outer_pool: match strict {
                true => !available.contains(Feature::Threads) || !one_in(20, self.no_outer_pool),
                false => !one_in(3, self.no_outer_pool),
            },
            reckless: strict && one_in(6, self.reckless),
            threaded,
            claim_odds: CLAIM_ODDS[usize::from(self.claim_odds) % CLAIM_ODDS.len()],
        }
    }
}
