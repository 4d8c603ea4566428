//! Known-failures files: a rule id on each line, and `#` before a comment.

use super::{Rule, Rules};
use crate::lang::text::{self, ReadError, SyntaxError};
use std::path::Path;

/// The rules that a port is known to break.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KnownFailures {
    /// The rules.
    pub rules: Rules,
}

impl KnownFailures {
    /// Reads a known-failures file.
    pub fn load(path: &Path) -> Result<Self, ReadError> {
        text::load(path, str::parse)
    }
}

impl std::str::FromStr for KnownFailures {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let lines = text.split(['\n', '\r']).filter_map(|line| line.split('#').next());
        let words = lines.flat_map(|line| {
            line.split(|c: char| c.is_whitespace() || matches!(c, ',' | '\u{feff}'))
        });
        let rule = |word: &str| {
            Rule::ALL.iter().copied().find(|rule| rule.id().eq_ignore_ascii_case(word)).ok_or_else(|| {
                let cause = format!("`{word:.40}` is no rule's id; `arcspec rules` lists them, and `#` starts a comment");
                SyntaxError::at(text, word.as_ptr().addr() - text.as_ptr().addr(), cause)
            })
        };
        Ok(Self {
            rules: words.filter(|word| !word.is_empty()).map(rule).collect::<Result<_, _>>()?,
        })
    }
}
