//! Small random programs about one shared variable, kept if the order of their steps matters.

use crate::program::{Program, Step, Step::*};
use crate::{check, on_model};

const PROGRAMS: usize = 32;

/// Each is one step as the other thread sees it.
const MOVES: [&[Step]; 14] = [
    &[Release],
    &[Release],
    &[Retain],
    &[Push, Autorelease, Pop],
    &[ReturnAndClaim],
    &[Load(0)],
    &[Load(0)],
    &[Store(0)],
    &[StoreNil(0)],
    &[StoreTagged(0)],
    &[Copy(0)],
    &[Move(0)],
    &[LoadOwn],
    &[DestroyOwn],
];

fn generate(seed: u64) -> Program {
    let mut random = fastrand::Rng::with_seed(seed);
    let steps = [2, 1]
        .map(|moves| (0..moves).flat_map(|_| random.choice(MOVES).unwrap()).copied().collect());
    Program {
        hands: random.choice([["a", "b"], ["b", "a"], ["a", "a"], ["ba", ""], ["", "ba"]]).unwrap(),
        shared: random.choice(["a", "a", ""]).unwrap(),
        own: random.choice(["", "", "a", " a"]).unwrap(),
        crowded: random.u8(..4) == 0,
        steps,
    }
}

#[test]
fn generated_programs_have_exactly_the_models_outcomes() {
    let racy = |program: &Program| on_model::outcomes(program).len() > 1;
    for program in (0..).map(generate).filter(racy).take(PROGRAMS) {
        check(&program);
    }
}
