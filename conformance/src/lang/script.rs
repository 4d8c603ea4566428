//! Scripts: the text form of programs and soaks. `docs/scripts.md` gives the syntax.

use super::text::{self, ReadError, SyntaxError};
use super::{Feature, Features, Plan, Program, parse};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// Anything that the suite can run on a port.
///
/// `Display` and `Debug` both give its text, so a failing property prints a script.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Script {
    /// A program that runs once or, if it has a race, once for each schedule.
    Program(Program),
    /// A program that runs again and again on one thread while the heap is measured.
    Soak {
        /// The repeats in the first measurement. Each later one is twice as long.
        repeats: u32,
        /// What is repeated. The executor's clean-up balances it.
        program: Program,
    },
}

impl Script {
    /// The most repeats that a soak can start with.
    pub const MAX_REPEATS: u32 = 1_000_000;

    /// Reads a script file. An empty one is refused, since it would pass with nothing checked.
    pub fn load(path: &Path) -> Result<Self, ReadError> {
        text::load(path, |text| match text.parse()? {
            Self::Program(program) if program.statements.is_empty() => {
                Err(SyntaxError::at(text, 0, "the script has no statements"))
            }
            script => Ok(script),
        })
    }

    pub(crate) fn program(&self) -> &Program {
        let (Self::Program(program) | Self::Soak { program, .. }) = self;
        program
    }

    pub(crate) fn program_mut(&mut self) -> &mut Program {
        let (Self::Program(program) | Self::Soak { program, .. }) = self;
        program
    }

    /// All that it uses.
    pub fn features(&self) -> Features {
        match self {
            Self::Program(program) => Plan::new(program).features,
            Self::Soak { program, .. } => Plan::new(program).features | Feature::Soaks,
        }
    }

    /// The most statements that one pass through it runs.
    pub fn steps(&self) -> u64 {
        Plan::new(self.program()).steps
    }
}

impl std::str::FromStr for Script {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        parse::script(text)
    }
}

impl TryFrom<String> for Script {
    type Error = SyntaxError;

    fn try_from(text: String) -> Result<Self, SyntaxError> {
        text.parse()
    }
}

impl From<Script> for String {
    fn from(script: Script) -> Self {
        script.to_string()
    }
}

impl std::fmt::Debug for Script {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\n{self}")
    }
}
