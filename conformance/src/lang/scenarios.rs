//! Named examples of each behaviour. They are the files in `scenarios/`.

use super::Script;

/// A script with `expect` lines that hold on the model.
#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    /// Its file's name, without the extension.
    pub name: &'static str,
    /// Its text, which starts with a comment that says what it shows.
    pub text: &'static str,
}

impl Scenario {
    /// Its script.
    pub fn script(&self) -> Script {
        self.text.parse().expect("the tests parse every scenario")
    }
}

macro_rules! scenarios {
    ($($name:literal,)*) => {
        &[$(Scenario { name: $name, text: include_str!(concat!("../../scenarios/", $name, ".arc")) },)*]
    };
}

/// Every scenario.
pub const ALL: &[Scenario] = scenarios![
    "01-three-fates",
    "02-nested-pools",
    "03-page-edge",
    "04-loop-of-temporaries",
    "05-pool-for-each-element",
    "06-run-loop",
    "07-thread-without-pool",
    "08-weak-and-unretained",
    "09-many-weak-variables",
    "10-two-weak-loads",
    "11-out-parameter",
    "12-returned-objects",
    "13-retain-cycle",
    "14-tagged-pointer",
    "15-unused-pool",
    "autorelease-in-dealloc",
    "objects-that-own",
    "past-16-bits",
    "pop-skips-boundaries",
    "self-in-dealloc",
];
