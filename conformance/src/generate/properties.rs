//! The generator and the shrinker, for proptest and quickcheck.

use super::shrink::Shrinker;
use super::{Generator, Suite};
use crate::lang::{Features, Script};
use proptest::prelude::{Rng, Strategy};
use proptest::strategy::{NewTree, ValueTree};
use proptest::test_runner::TestRunner;

impl Strategy for Generator {
    type Tree = ScriptTree;
    type Value = Script;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let script = self.case(runner.rng().next_u64(), Suite::Programs, 0);
        Ok(ScriptTree { features: self.features, current: script, shrinker: None })
    }
}

/// A script that proptest can shrink.
#[derive(Clone, Debug)]
pub struct ScriptTree {
    features: Features,
    current: Script,
    /// Made only once the script has failed.
    shrinker: Option<Shrinker>,
}

impl ScriptTree {
    fn propose(&mut self) -> bool {
        let Some(shrinker) = &mut self.shrinker else {
            return false;
        };
        let proposal = shrinker.propose();
        let proposed = proposal.is_some();
        self.current = proposal.unwrap_or_else(|| shrinker.best().clone());
        proposed
    }
}

impl ValueTree for ScriptTree {
    type Value = Script;

    fn current(&self) -> Script {
        self.current.clone()
    }

    /// proptest calls this when the current script fails.
    fn simplify(&mut self) -> bool {
        match &mut self.shrinker {
            Some(shrinker) if *shrinker.best() == self.current => {}
            Some(shrinker) => shrinker.keep(self.current.clone()),
            None => self.shrinker = Some(Shrinker::new(self.current.clone(), self.features)),
        }
        self.propose()
    }

    /// And this when it passes.
    fn complicate(&mut self) -> bool {
        self.propose()
    }
}

/// Programs that use every feature, and only calls that are valid on every port.
impl quickcheck::Arbitrary for Script {
    fn arbitrary(source: &mut quickcheck::Gen) -> Self {
        Generator { features: Features::all(), strict: false }.case(
            u64::arbitrary(source),
            Suite::Programs,
            0,
        )
    }

    fn shrink(&self) -> Box<dyn Iterator<Item = Self>> {
        let mut shrinker = Shrinker::new(self.clone(), Features::all());
        Box::new(std::iter::from_fn(move || shrinker.propose()))
    }
}
