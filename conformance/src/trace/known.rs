//! Known failures: a folder of scripts, or a file with a rule id on each line and `#` before a comment.

use super::{Rule, Rules};
use crate::lang::Script;
use crate::lang::text::{self, ReadError, SyntaxError};
use std::path::{Path, PathBuf};

/// The faults that a port is known to have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KnownFailures {
    /// Each excuses every fault under that rule.
    pub rules: Rules,
    /// Each excuses the one fault that it shows.
    pub scripts: Vec<(PathBuf, Script)>,
}

impl KnownFailures {
    /// Reads the `.arc` files in a folder, one such file, or a file of rule ids.
    pub fn load(path: &Path) -> Result<Self, ReadError> {
        let is_script =
            |path: &Path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("arc"));
        let mut paths = match path.is_dir() {
            true => std::fs::read_dir(path)
                .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
                .map_err(|error| ReadError::Io(path.into(), error))?,
            false if is_script(path) => vec![path.to_owned()],
            false => return text::load(path, str::parse),
        };
        // An editor's lock file, or the metadata that macOS leaves, starts with a dot.
        let is_hidden = |path: &Path| {
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
        };
        paths.retain(|path| is_script(path) && !is_hidden(path));
        paths.sort();
        let scripts =
            paths.into_iter().map(|path| Script::load(&path).map(|script| (path, script)));
        Ok(Self { rules: Rules::empty(), scripts: scripts.collect::<Result<_, _>>()? })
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
            scripts: Vec::new(),
        })
    }
}
