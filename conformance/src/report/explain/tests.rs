//! Frames of generated programs.

use super::{frames, locate};
use crate::generate::{Generator, Suite};
use crate::lang::{Features, Script};
use crate::port::usable_features;
use crate::trace::Position;

/// Names that strayed from the model would leave an object behind, or not fit the pages.
#[test]
fn generated_programs_have_consistent_frames() {
    for number in 0..300 {
        let strict = number % 2 == 0;
        let generator = Generator { features: usable_features(Features::all()), strict };
        let script: Script = generator.case(7, Suite::Programs, number);
        if script.steps() > 20_000 {
            continue;
        }
        let total = frames(&script, strict, &[]).last().unwrap().step;
        let mark = Position { step: number * 7919 % total + 1, in_cleanup: false };
        let frames = frames(&script, strict, &[mark]);
        assert!(!locate(&frames, mark).is_empty(), "{script}");
        let end = &frames.last().unwrap().state;
        assert!(end.counts.is_empty() && end.weak.is_empty(), "{end:?} after\n{script}");
        for thread in frames.iter().flat_map(|frame| &frame.state.threads) {
            let agree = thread.pages.iter().all(|page| page.slots.is_empty() == (page.used == 0));
            assert!(
                agree && (thread.placeholder.is_none() || thread.pages.is_empty()),
                "{thread:?} in\n{script}"
            );
        }
    }
}
