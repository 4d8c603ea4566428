//! Reading the text files that people write, and saying where one is wrong.

use std::io::Read;
use std::path::{Path, PathBuf};

/// The largest script or known-failures file, in bytes.
pub const MAX_BYTES: usize = 16 << 20;

/// A mistake in a text, and its place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}:{column}: {cause}{excerpt}")]
pub struct SyntaxError {
    /// The line, from 1.
    pub line: usize,
    /// The character within the line, from 1.
    pub column: usize,
    /// What is wrong.
    pub cause: String,
    /// The line, with a mark under the place.
    excerpt: String,
}

impl SyntaxError {
    /// An error at this byte offset of `text`.
    pub fn at(text: &str, offset: usize, cause: impl Into<String>) -> Self {
        let before = text[..offset].replace("\r\n", "\n");
        let last = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        // A line may be megabytes long, or hold characters that a terminal would obey.
        const SHOWN: usize = 60;
        let plain = |c: char| if c.is_control() || c.escape_debug().len() > 2 { ' ' } else { c };
        let skipped = last.chars().count().saturating_sub(SHOWN);
        let left = String::from_iter(last.chars().skip(skipped).map(plain));
        let rest = text[offset..].chars().take_while(|c| !matches!(c, '\n' | '\r'));
        let line = left.clone() + &String::from_iter(rest.take(SHOWN).map(plain));
        let excerpt = match line.trim_end() {
            "" => String::new(),
            line => format!("\n    {line}\n    {:1$}^", "", left.chars().count()),
        };
        Self {
            excerpt,
            line: before.split(['\n', '\r']).count(),
            column: last.chars().count() + 1,
            cause: cause.into(),
        }
    }
}

/// Why a file could not be used.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// It could not be read.
    #[error("{}: {}", .0.display(), .1)]
    Io(PathBuf, std::io::Error),
    /// It is over the limit on the size of a file.
    #[error("{}: the file is larger than {} MiB", .0.display(), MAX_BYTES >> 20)]
    TooLarge(PathBuf),
    /// It has a mistake.
    #[error("{}:{}", .0.display(), .1)]
    Syntax(PathBuf, SyntaxError),
}

/// Reads a file as UTF-8, or as its byte-order mark says, and parses it.
pub fn load<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, SyntaxError>,
) -> Result<T, ReadError> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| ReadError::Io(path.into(), error))?;
    if bytes.len() > MAX_BYTES {
        return Err(ReadError::TooLarge(path.into()));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    parse(&text).map_err(|error| ReadError::Syntax(path.into(), error))
}
