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
#[non_exhaustive]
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
    /// Of a subclass that overrides `-release`, and inherits `-retain` and the count.
    Subclass,
    /// A block on the heap, and the last owner of a `__block` variable. Its dealloc is that
    /// variable's dispose helper.
    ByrefBlock,
    /// A block on the heap that captured a stack block. Its dealloc is that block's dispose helper.
    NestedBlock,
    /// A block on the heap that captured a plain object. Its dealloc is that object's.
    CapturingBlock,
    /// A block that captures nothing, in read-only memory. It is never deallocated.
    GlobalBlock,
    /// A class. It is never deallocated.
    Class,
    /// A block on the heap that captured plain data, a null block, and a `__block` variable that
    /// all such blocks share.
    DataBlock,
    /// A block that `objc_retainBlock` copied from the stack.
    ArcBlock,
    /// A block that a copying setter copied from the stack.
    StoredBlock,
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
            Self::Subclass => Feature::Subclass.into(),
            Self::ByrefBlock => Feature::ByrefBlock.into(),
            Self::NestedBlock => Feature::NestedBlock.into(),
            Self::CapturingBlock => Feature::CapturingBlock.into(),
            Self::GlobalBlock => Feature::GlobalBlock.into(),
            Self::Class => Feature::Class.into(),
            Self::DataBlock => Feature::DataBlock.into(),
            Self::ArcBlock => Feature::ArcBlock.into(),
            Self::StoredBlock => Feature::StoredBlock.into(),
        }
    }

    /// Whether its last release deallocates it.
    pub fn is_mortal(self) -> bool {
        !matches!(self, Self::Tagged | Self::Immortal | Self::GlobalBlock | Self::Class)
    }

    /// Whether a port may give the same object each time that it is asked for one.
    pub(crate) fn is_singleton(self) -> bool {
        !self.is_mortal() && self != Self::Tagged
    }

    /// Whether it is a block.
    pub fn is_block(self) -> bool {
        self == Self::Block || self.plainer().contains(&Self::Block)
    }

    /// The kinds whose faults it may share, the plainest first.
    pub(crate) fn plainer(self) -> &'static [Self] {
        match self {
            Self::Plain => &[],
            Self::Traced
            | Self::OwnCount
            | Self::Block
            | Self::Tagged
            | Self::Immortal
            | Self::Class => &[Self::Plain],
            Self::Subclass => &[Self::Plain, Self::OwnCount],
            Self::ByrefBlock
            | Self::NestedBlock
            | Self::CapturingBlock
            | Self::GlobalBlock
            | Self::DataBlock
            | Self::ArcBlock
            | Self::StoredBlock => &[Self::Plain, Self::Block],
        }
    }
}
