//! Several small choices out of one word.

/// What is left of a word. Choices take its high bits first, so its low bits matter least.
pub(super) struct Dice(pub u64);

impl Dice {
    /// A number below `limit`, or 0 if that is 0.
    #[inline]
    pub fn below(&mut self, limit: u32) -> u32 {
        let product = u128::from(self.0) * u128::from(limit.max(1));
        self.0 = product as u64;
        (product >> 64) as u32
    }

    pub fn between(&mut self, least: u32, most: u32) -> u32 {
        least + self.below(most.saturating_sub(least) + 1)
    }

    /// False for a word of zeros, so that a fuzzer starts from the common case.
    #[inline]
    pub fn one_in(&mut self, odds: u32) -> bool {
        self.below(odds) == odds - 1
    }

    #[inline]
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    pub fn weighted<T: Copy>(&mut self, choices: &[(T, u32)]) -> T {
        let mut roll = self.below(choices.iter().map(|(_, weight)| weight).sum());
        let chosen = choices.iter().find(|&&(_, weight)| {
            let hit = roll < weight;
            roll = roll.wrapping_sub(weight);
            hit
        });
        chosen.expect("the roll is below the total weight").0
    }
}
