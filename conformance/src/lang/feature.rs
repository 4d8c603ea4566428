//! The things that a program can use and a port can lack.

use enumset::{EnumSet, EnumSetType, enum_set};
use serde::{Deserialize, Serialize};

/// A set of [`Feature`]s.
pub type Features = EnumSet<Feature>;

/// An entry point, a kind of object or a shape of program.
///
/// Plain objects and `objc_release` are not features: every port has them.
#[derive(Debug, EnumSetType, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[enumset(repr = "u64", serialize_repr = "list")]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Feature {
    /// `objc_autoreleasePoolPush` and `objc_autoreleasePoolPop`.
    Pools,
    /// `objc_retain`.
    Retain,
    /// `objc_autorelease`.
    Autorelease,
    /// `objc_retainAutorelease`.
    RetainAutorelease,
    /// `objc_storeStrong`.
    StoreStrong,
    /// `objc_autoreleaseReturnValue`.
    Return,
    /// `objc_retainAutoreleaseReturnValue`.
    RetainReturn,
    /// `objc_retainAutoreleasedReturnValue`.
    Claim,
    /// `objc_unsafeClaimAutoreleasedReturnValue`.
    UnsafeClaim,
    /// `objc_claimAutoreleasedReturnValue`.
    UnmarkedClaim,
    /// `objc_initWeak` and `objc_storeWeak`.
    Weak,
    /// `objc_initWeakOrNil` and `objc_storeWeakOrNil`.
    WeakOrNil,
    /// `objc_loadWeakRetained`.
    Load,
    /// `objc_loadWeak`.
    LoadAutorelease,
    /// `objc_copyWeak`.
    Copy,
    /// `objc_moveWeak`.
    Move,
    /// `objc_destroyWeak`.
    Destroy,
    /// Reading a weak variable's memory directly.
    Peek,
    /// Reading an object's retain count.
    Count,
    /// The run loop's two pool observers.
    RunLoop,
    /// Sending an object a message.
    Send,
    /// Giving an object many associated objects of the port's own.
    Associate,
    /// `objc_setAssociatedObject`, with one key and the policy that retains and is not atomic.
    Attach,
    /// [`Kind::Traced`](crate::Kind::Traced).
    Traced,
    /// [`Kind::OwnCount`](crate::Kind::OwnCount).
    OwnCount,
    /// [`Kind::Block`](crate::Kind::Block).
    Block,
    /// [`Kind::Tagged`](crate::Kind::Tagged).
    Tagged,
    /// [`Kind::Immortal`](crate::Kind::Immortal).
    Immortal,
    /// Programs that run inside dealloc.
    Bodies,
    /// Dealloc programs that name `self`.
    DyingSelf,
    /// Repeated operations.
    Bulk,
    /// More than one thread, and thread exit.
    Threads,
    /// Threads whose calls overlap.
    Races,
    /// Repeating a program while the heap is measured.
    Soaks,
    /// [`Kind::Subclass`](crate::Kind::Subclass).
    Subclass,
    /// [`Kind::ByrefBlock`](crate::Kind::ByrefBlock).
    ByrefBlock,
    /// [`Kind::NestedBlock`](crate::Kind::NestedBlock).
    NestedBlock,
    /// [`Kind::CapturingBlock`](crate::Kind::CapturingBlock).
    CapturingBlock,
    /// [`Kind::GlobalBlock`](crate::Kind::GlobalBlock).
    GlobalBlock,
    /// [`Kind::Class`](crate::Kind::Class).
    Class,
    /// `objc_getAssociatedObject` and `objc_removeAssociatedObjects`, with any key and with the
    /// policies that assign or retain.
    Associations,
    /// `objc_getProperty` and `objc_setProperty`.
    Properties,
    /// `objc_setProperty_atomic` and `objc_setProperty_nonatomic`.
    FusedSetters,
    /// The policies and setters that copy their value.
    CopyValues,
    /// `objc_sync_enter` and `objc_sync_exit`.
    Synchronize,
    /// Giving an object a subclass of its class.
    SetClass,
    /// `objc_retainBlock`.
    RetainBlock,
    /// `_Block_copy` and `_Block_release`.
    BlockCalls,
    /// Strong variables in objects, which their deallocs release.
    Slots,
    /// Weak variables that are filled with zeros, and never initialised.
    Zeroed,
    /// [`Kind::DataBlock`](crate::Kind::DataBlock).
    DataBlock,
    /// [`Kind::ArcBlock`](crate::Kind::ArcBlock).
    ArcBlock,
    /// [`Kind::StoredBlock`](crate::Kind::StoredBlock).
    StoredBlock,
}

impl Feature {
    /// The entry points that compiled ARC code calls on every platform.
    pub const CLANG: Features = enum_set!(
        Self::Pools
            | Self::Retain
            | Self::Autorelease
            | Self::RetainAutorelease
            | Self::StoreStrong
            | Self::Return
            | Self::RetainReturn
            | Self::Claim
            | Self::Weak
            | Self::Load
            | Self::LoadAutorelease
            | Self::Copy
            | Self::Move
            | Self::Destroy
    );

    /// Every entry point that the rules take from Clang's document.
    pub(crate) const SPECIFIED: Features = enum_set!(Self::CLANG | Self::UnsafeClaim);

    /// Shapes of program, which ask nothing more of a port.
    pub const SHAPES: Features = enum_set!(
        Self::Bodies
            | Self::DyingSelf
            | Self::Bulk
            | Self::Threads
            | Self::Races
            | Self::Soaks
            | Self::Peek
            | Self::Slots
            | Self::Zeroed
    );

    /// All that makes an object own another, or gives it state outside itself.
    pub(crate) const OWNING: Features = enum_set!(
        Self::Attach
            | Self::Associate
            | Self::Associations
            | Self::Slots
            | Self::Properties
            | Self::FusedSetters
            | Self::CopyValues
            | Self::Synchronize
            | Self::SetClass
    );

    /// Entry points that belong together. A library that has only part of a family has probably
    /// lost the rest by accident.
    pub(crate) const FAMILIES: [(&str, Features); 5] = [
        ("autorelease pools", enum_set!(Self::Pools | Self::Autorelease)),
        (
            "objc_retainAutorelease, objc_storeStrong",
            enum_set!(Self::RetainAutorelease | Self::StoreStrong),
        ),
        ("the return-value handshake", enum_set!(Self::Return | Self::RetainReturn | Self::Claim)),
        (
            "weak references",
            enum_set!(
                Self::Weak
                    | Self::Load
                    | Self::LoadAutorelease
                    | Self::Copy
                    | Self::Move
                    | Self::Destroy
            ),
        ),
        ("the OrNil forms", enum_set!(Self::WeakOrNil)),
    ];

    /// The features without which this one cannot be used or cleaned up after.
    pub(crate) fn prerequisites(self) -> Features {
        let weak = Self::Weak | Self::Load | Self::Destroy;
        match self {
            Self::Autorelease
            | Self::RetainAutorelease
            | Self::Return
            | Self::RetainReturn
            | Self::RunLoop => Self::Pools.into(),
            Self::Weak
            | Self::Load
            | Self::Destroy
            | Self::WeakOrNil
            | Self::Copy
            | Self::Move
            | Self::Peek
            | Self::Zeroed => weak,
            Self::LoadAutorelease => weak | Self::Pools,
            Self::DyingSelf => Self::Bodies.into(),
            Self::Races => Self::Retain.into(),
            Self::Associations => Self::Attach | Self::Pools,
            Self::StoredBlock => Self::Block | Self::CopyValues,
            Self::Slots => Self::StoreStrong.into(),
            Self::Properties => Self::Slots | Self::StoreStrong | Self::Pools,
            Self::FusedSetters => Self::Properties.prerequisites() | Self::Properties,
            Self::ByrefBlock
            | Self::NestedBlock
            | Self::CapturingBlock
            | Self::GlobalBlock
            | Self::DataBlock
            | Self::ArcBlock
            | Self::RetainBlock
            | Self::BlockCalls => Self::Block.into(),
            _ => Features::empty(),
        }
    }

    /// `features`, and all that they need.
    pub fn with_prerequisites(features: Features) -> Features {
        features.iter().fold(features, |all, feature| all | feature.prerequisites())
    }

    /// Those of `features` whose prerequisites are among them too.
    pub fn usable(features: Features) -> Features {
        let complete = |feature: &Self| features.is_superset(feature.prerequisites());
        features.iter().filter(complete).collect()
    }
}
