//! Many scripts as one C test suite.

use super::statements::{Translation, declare};
use super::support::{Parts, Support};
use super::text::{comment, literal};
use crate::checker::usable_features;
use crate::feature::{Feature, Features};
use crate::generate::{Generator, Suite};
use crate::script::Script;
use enumset::enum_set;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

/// One test of a suite.
#[derive(Clone, Debug)]
pub struct Test {
    /// What the suite prints, and what its arguments select.
    pub name: String,
    /// What it runs.
    pub script: Script,
}

/// Which generated scripts go into a suite.
#[derive(Clone, Copy, Debug)]
pub struct Selection {
    /// Decides every script.
    pub seed: u64,
    /// How many programs there are, apart from a few large ones.
    pub programs: u64,
    /// How many soaks there are.
    pub soaks: u64,
    /// How many races there are.
    pub races: u64,
    /// What no script may use.
    pub without: Features,
}

/// What programs may use, in turn. A test is skipped if its library lacks anything that it uses,
/// and no library has everything, so each mix keeps to features that come together.
const MIXES: [Features; 8] = {
    use Feature::*;
    const CLANG: Features = Feature::CLANG;
    [
        CLANG,
        enum_set!(CLANG | Tagged | Immortal),
        enum_set!(CLANG | UnsafeClaim),
        enum_set!(CLANG | OwnCount | Send | Associate),
        enum_set!(Pools | Retain | Autorelease),
        enum_set!(CLANG | Traced | WeakOrNil | RunLoop),
        CLANG,
        enum_set!(CLANG | OwnCount | Block | Send),
    ]
};

/// For each program of a selection, this many more are searched for large ones.
const SEARCHED: u64 = 25;

/// The statements that make a program large. Few are, and only they overflow a 16-bit count.
const LARGE: u64 = 1 << 16;

impl Selection {
    /// The scripts, named `program-<n>`, `large-<n>`, `soak-<n>` and `race-<n>`.
    pub fn tests(&self) -> Vec<Test> {
        let cases = |suite, name, numbers: Range<u64>| {
            numbers.filter_map(move |number| {
                let script = self.case(suite, number)?;
                let name = format!("{name}-{number:04}");
                Some(Test { name, script })
            })
        };
        let further = self.programs..self.programs * (1 + SEARCHED);
        let large = cases(Suite::Programs, "large", further);
        cases(Suite::Programs, "program", 0..self.programs)
            .chain(large.filter(|test| test.script.steps() > LARGE))
            .chain(cases(Suite::Soaks, "soak", 0..self.soaks))
            .chain(cases(Suite::Races, "race", 0..self.races))
            .collect()
    }

    fn case(&self, suite: Suite, number: u64) -> Option<Script> {
        let in_turn = MIXES[number as usize % MIXES.len()];
        let (mix, needs) = match suite {
            Suite::Programs => (in_turn, Features::empty()),
            Suite::Soaks => (in_turn, Feature::Soaks.into()),
            Suite::Races => {
                (Feature::CLANG | Feature::OwnCount | Feature::Block, Feature::Races.into())
            }
        };
        // Only reference rules speak of a weak variable's bits.
        let features = Feature::usable(usable_features(mix) - self.without - Feature::Peek);
        let strict = false;
        features
            .is_superset(needs)
            .then(|| Generator { features, strict }.case(self.seed, suite, number))
    }
}

/// The name and text of each file of a suite that runs `tests`. `origin` is how it was made.
pub fn suite(tests: &[Test], origin: &str) -> [(&'static str, String); 3] {
    let (mut variables, mut functions, mut rows) = (BTreeSet::new(), String::new(), String::new());
    for (number, Test { name, script }) in tests.iter().enumerate() {
        let translation = Translation::new(script, &format!("_{number}"));
        variables.extend(translation.variables);
        _ = write!(
            functions,
            "\n{}{}\nstatic void test_{number}(void) {{\n{}}}\n",
            comment(name),
            translation.functions,
            translation.start
        );
        let text = script.to_string();
        let lines = text.split_inclusive('\n').map(literal);
        let text = lines.reduce(|all, line| all + "\n     " + &line);
        let (name, text) = (literal(name), text.unwrap_or(literal("")));
        _ = writeln!(rows, "    {{{name}, test_{number},\n     {text}}},");
    }
    let heading = comment(&format!("Written by `{origin}`. See README.md."));
    let program = format!(
        "{heading}\n#include \"support.h\"\n\n{}{functions}\n\
         static const Test all_tests[] = {{\n{rows}    {{NULL, NULL, NULL}},\n}};\n\n\
         int main(int count, char **arguments) {{\n    \
         return count > 0 ? run_suite(all_tests, arguments) : 2;\n}}\n",
        declare(&variables),
    );
    let features = tests.iter().flat_map(|test| test.script.features());
    let parts = ["SUITE", "LIBOBJC2", "FOUNDATION_POOLS", "OBJFW", "OWN_COUNT"]
        .into_iter()
        .fold(Parts::new(features.collect()), |parts, part| parts.with(part, true))
        .with("PROGRAMS", tests.iter().any(|test| test.script.program().is_some()));
    let support = Support::new(&parts, &program).definitions();
    [
        ("tests.c", program),
        ("support.h", format!("{heading}\n{}\n{support}", Support::types(&parts))),
        ("README.md", include_str!("support/README.md").replace("ORIGIN", origin)),
    ]
}
