//! The kinds of object that a program can make.

use super::{Feature, Features};
use serde::{Deserialize, Serialize};

/// A kind of object. Runtimes treat each kind on a path of its own.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Kind {
    /// The runtime keeps its count.
    #[default]
    Plain,
    /// Like a plain one, and calls [`Life::will_release`](crate::Life::will_release) before each release.
    Traced,
    /// Keeps its own count, which the runtime reaches by messages.
    OwnCount,
    /// A block on the heap.
    Block,
    /// A tagged pointer. It is never deallocated.
    Tagged,
    /// An object that ignores retain and release. The suite asks for few and reuses them.
    Immortal,
}

impl Kind {
    /// What a port needs in order to make one.
    pub fn needs(self) -> Features {
        match self {
            Self::Plain => Features::empty(),
            Self::Traced => Feature::Traced.into(),
            Self::OwnCount => Feature::OwnCount.into(),
            Self::Block => Feature::Block.into(),
            Self::Tagged => Feature::Tagged.into(),
            Self::Immortal => Feature::Immortal.into(),
        }
    }

    /// Whether its last release deallocates it.
    pub fn is_mortal(self) -> bool {
        !matches!(self, Self::Tagged | Self::Immortal)
    }
}
