//! The table of operations.
//!
//! A row drives parsing, printing, generating, shrinking, loading and the C that is emitted. What
//! an operation means is written by hand in the model, the executor and the judge, whose matches
//! have no catch-all arm, so that the compiler lists what a new row still lacks.

use super::{Feature, Features};
use enumset::{EnumSet, EnumSetType, enum_set};
use serde::{Deserialize, Serialize};

/// A set of [`Operation`]s.
pub type Operations = EnumSet<Operation>;

/// What a variable holds. Each sort has names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::VariantArray)]
pub enum Sort {
    /// One reference to an object, or nil.
    #[strum(to_string = "a strong variable")]
    Strong,
    /// A zeroing weak reference.
    #[strum(to_string = "a weak variable")]
    Weak,
    /// An address that is only ever compared.
    #[strum(to_string = "an unretained variable")]
    Unretained,
    /// A pool's token.
    #[strum(to_string = "a pool")]
    Pool,
    /// A thread.
    #[strum(to_string = "a thread")]
    Thread,
}

/// The operands of an operation, and how a script writes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// `wait`
    Bare,
    /// `release from`
    Takes(Sort),
    /// `attach to.key from`, which changes a member of the object in `to`
    Sets,
    /// `attached from.key`
    Gets,
    /// `push to`, which gives its variable a value
    Defines(Sort),
    /// `to = weak from`
    Assigns(Sort, Sort),
    /// `to = load from`, or `load from` to throw the result away
    MayAssign(Sort, Sort),
}

impl Form {
    /// The sort of the variable that it gives a value to.
    #[inline]
    pub const fn assigns(self) -> Option<Sort> {
        if let Self::Sets = self { None } else { self.sorts()[0] }
    }

    /// Whether it names a member: an association or a slot.
    #[inline]
    pub const fn has_key(self) -> bool {
        matches!(self, Self::Sets | Self::Gets)
    }

    /// The sorts of `to` and `from`.
    const fn sorts(self) -> [Option<Sort>; 2] {
        match self {
            Self::Bare => [None, None],
            Self::Takes(from) => [None, Some(from)],
            Self::Defines(to) => [Some(to), None],
            Self::Sets => [Some(Sort::Strong); 2],
            Self::Gets => [None, Some(Sort::Strong)],
            Self::Assigns(to, from) | Self::MayAssign(to, from) => [Some(to), Some(from)],
        }
    }
}

/// What an operation's C function returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gives {
    /// `void`.
    Nothing,
    /// The object that it was given.
    Argument,
    /// What it stored in a weak variable.
    Stored,
    /// What a weak variable holds.
    Loaded,
    /// What an association or a slot holds.
    Member,
    /// A new object, a pool's token or a count.
    Value,
}

/// Something that several operations do alike.
#[derive(Debug, EnumSetType)]
pub enum Effect {
    /// It gives up its operand's reference, which empties the variable.
    Consumes,
    /// It may put an object in the current pool, which the script can then borrow as `result`.
    Pools,
    /// It can hand its reference to a claim in the next statement.
    Returns,
    /// It can take such a reference. Its operand is `result` unless the script names another.
    Claims,
    /// It ends the life of its weak variable.
    Unregisters,
    /// Its members are associations. Other operations' are slots.
    Associates,
    /// It is safe against another thread's atomic use of the same member.
    Atomic,
    /// It stores a copy of its value.
    Copies,
    /// Its operand must be a block, or nil.
    TakesBlock,
}

/// One row of the table.
#[derive(Debug)]
pub struct Row {
    /// Its word in a script. One with none is spelled by a statement with a block, or is a call
    /// that the executor chooses in place of another.
    pub word: Option<&'static str>,
    /// Its operands.
    pub form: Form,
    /// The sorts of `to` and `from`. They follow from the form, but reading them takes no branch.
    pub sorts: [Option<Sort>; 2],
    /// The symbol of its entry point, or else what messages call it.
    pub name: &'static str,
    /// What that returns.
    pub gives: Gives,
    /// What a port needs in order to run it.
    pub needs: Features,
    /// How often the generator picks it, relative to the others.
    pub weight: usize,
    /// What it does that others do too.
    pub effects: EnumSet<Effect>,
    /// Operations of the same form that the shrinker tries in its place, the plainest first.
    pub plainer: &'static [Operation],
}

macro_rules! operations {
    (@word) => { None };
    (@word $word:literal) => { Some($word) };
    ($($operation:ident [$($word:literal)?] $form:ident $(($($sort:ident),+))? $name:literal
       $gives:ident [$($need:ident)*] $weight:literal [$($effect:ident)*] [$($plainer:ident)*];)*) => {
        /// A statement without a block, or a call into a port.
        #[derive(Debug, EnumSetType, Hash, Serialize, Deserialize)]
        pub enum Operation {
            $(#[doc = $name] $operation,)*
        }

        impl Operation {
            /// Every operation, in the table's order.
            pub const ALL: &[Self] = &[$(Self::$operation,)*];
        }

        static TABLE: [Row; Operation::ALL.len()] = [$(Row {
            word: operations!(@word $($word)?),
            form: Form::$form $(($(Sort::$sort),+))?,
            sorts: Form::$form $(($(Sort::$sort),+))?.sorts(),
            name: $name,
            gives: Gives::$gives,
            needs: enum_set!($(Feature::$need)|*),
            weight: $weight,
            effects: enum_set!($(Effect::$effect)|*),
            plainer: &[$(Operation::$plainer),*],
        },)*];
    };
}

operations! {
    // operation      word                      form                        name                                      gives    needs                     weight effects                    plainer
    New               []                        Defines(Strong)             "new"                                     Value    []                             0 []                         [];
    Retain            ["retain"]                Assigns(Strong, Strong)     "objc_retain"                             Argument [Retain]                       2 []                         [];
    Release           ["release"]               Takes(Strong)               "objc_release"                            Nothing  []                             4 [Consumes]                 [];
    StoreStrong       [""]                      Assigns(Strong, Strong)     "objc_storeStrong"                        Nothing  [StoreStrong]                  3 []                         [Retain];
    Push              ["push"]                  Defines(Pool)               "objc_autoreleasePoolPush"                Value    [Pools]                        4 []                         [];
    Pop               ["pop"]                   Takes(Pool)                 "objc_autoreleasePoolPop"                 Nothing  [Pools]                        4 []                         [];
    Autorelease       ["autorelease"]           Takes(Strong)               "objc_autorelease"                        Argument [Autorelease]                  5 [Pools Consumes]           [Release];
    RetainAutorelease ["retain-autorelease"]    Takes(Strong)               "objc_retainAutorelease"                  Argument [RetainAutorelease]            3 [Pools]                    [Autorelease];
    Return            ["return"]                Takes(Strong)               "objc_autoreleaseReturnValue"             Argument [Return]                       3 [Pools Returns Consumes]   [Autorelease];
    RetainReturn      ["retain-return"]         Takes(Strong)               "objc_retainAutoreleaseReturnValue"       Argument [RetainReturn]                 3 [Pools Returns]            [Autorelease Return RetainAutorelease];
    Claim             ["claim"]                 Assigns(Strong, Strong)     "objc_retainAutoreleasedReturnValue"      Argument [Claim]                        2 [Claims]                   [Retain];
    UnsafeClaim       ["unsafe-claim"]          Takes(Strong)               "objc_unsafeClaimAutoreleasedReturnValue" Argument [UnsafeClaim]                  1 [Claims]                   [];
    UnmarkedClaim     ["unmarked-claim"]        Assigns(Strong, Strong)     "objc_claimAutoreleasedReturnValue"       Argument [UnmarkedClaim]                1 [Claims]                   [Retain Claim];
    Later             ["later"]                 Bare                        "a later call"                            Nothing  []                             0 []                         [];
    StoreWeak         ["weak"]                  Assigns(Weak, Strong)       "objc_storeWeak"                          Stored   [Weak]                         6 []                         [];
    InitWeak          []                        Assigns(Weak, Strong)       "objc_initWeak"                           Stored   [Weak]                         0 []                         [];
    StoreWeakOrNil    ["weak-or-nil"]           Assigns(Weak, Strong)       "objc_storeWeakOrNil"                     Stored   [WeakOrNil]                    2 []                         [StoreWeak];
    InitWeakOrNil     []                        Assigns(Weak, Strong)       "objc_initWeakOrNil"                      Stored   [WeakOrNil]                    0 []                         [];
    StoreUnretained   ["weak-unretained"]       Assigns(Weak, Unretained)   "a weak store with no reference"          Stored   [Weak]                         0 []                         [];
    Load              ["load"]                  MayAssign(Strong, Weak)     "objc_loadWeakRetained"                   Loaded   [Load]                         4 []                         [];
    LoadAutorelease   ["load-autorelease"]      Takes(Weak)                 "objc_loadWeak"                           Loaded   [LoadAutorelease]              2 [Pools]                    [Load];
    Copy              ["copy"]                  Assigns(Weak, Weak)         "objc_copyWeak"                           Nothing  [Copy]                         2 []                         [];
    Move              ["move"]                  Assigns(Weak, Weak)         "objc_moveWeak"                           Nothing  [Move]                         2 []                         [Copy];
    Destroy           ["destroy"]               Takes(Weak)                 "objc_destroyWeak"                        Nothing  [Destroy]                      3 [Unregisters]              [];
    Clear             ["clear"]                 Takes(Weak)                 "a final store of null"                   Nothing  [Destroy]                      1 [Unregisters]              [Destroy];
    Zero              ["zero"]                  Defines(Weak)               "filling with zeros"                      Nothing  [Zeroed]                       1 []                         [];
    Peek              ["peek"]                  Takes(Weak)                 "peek"                                    Loaded   [Peek]                         1 []                         [Load];
    Unretained        ["unretained"]            Assigns(Unretained, Strong) "unretained"                              Nothing  []                             0 []                         [];
    Count             ["count"]                 Takes(Strong)               "count"                                   Value    [Count]                        2 []                         [];
    Send              ["send"]                  Takes(Strong)               "send"                                    Nothing  [Send]                         2 []                         [];
    Associate         ["associate"]             Takes(Strong)               "associate"                               Nothing  [Associate]                    1 []                         [];
    Synchronize       ["synchronize"]           Takes(Strong)               "objc_sync_enter"                         Nothing  [Synchronize]                  2 []                         [];
    Unsynchronize     []                        Takes(Strong)               "objc_sync_exit"                          Nothing  [Synchronize]                  0 []                         [];
    SetClass          ["set-class"]             Takes(Strong)               "set-class"                               Nothing  [SetClass]                     1 []                         [];
    StoreSlot         ["store"]                 Sets                        "a slot's objc_storeStrong"               Nothing  [Slots]                        2 []                         [];
    Attach            ["attach"]                Sets                        "objc_setAssociatedObject"                Nothing  [Attach]                       3 [Associates]               [];
    AttachAtomic      ["attach-atomic"]         Sets                        "objc_setAssociatedObject"                Nothing  [Associations]                 2 [Associates Atomic]        [Attach];
    AttachAssign      ["attach-assign"]         Sets                        "objc_setAssociatedObject"                Nothing  [Associations]                 2 [Associates]               [Attach];
    AttachCopy        ["attach-copy"]           Sets                        "objc_setAssociatedObject"                Nothing  [Associations CopyValues]      1 [Associates Copies]        [Attach];
    AttachAtomicCopy  ["attach-atomic-copy"]    Sets                        "objc_setAssociatedObject"                Nothing  [Associations CopyValues]      1 [Associates Atomic Copies] [Attach AttachAtomic AttachCopy];
    Attached          ["attached"]              Gets                        "objc_getAssociatedObject"                Member   [Associations]                 5 [Associates Pools]         [];
    Detach            ["detach"]                Takes(Strong)               "objc_removeAssociatedObjects"            Nothing  [Associations]                 1 [Associates]               [];
    Set               ["set"]                   Sets                        "objc_setProperty"                        Nothing  [Properties]                   1 []                         [StoreSlot];
    SetAtomic         ["set-atomic"]            Sets                        "objc_setProperty"                        Nothing  [Properties]                   2 [Atomic]                   [StoreSlot Set];
    SetCopy           ["set-copy"]              Sets                        "objc_setProperty"                        Nothing  [Properties CopyValues]        1 [Copies]                   [StoreSlot Set];
    SetAtomicCopy     ["set-atomic-copy"]       Sets                        "objc_setProperty"                        Nothing  [Properties CopyValues]        1 [Atomic Copies]            [StoreSlot Set SetAtomic SetCopy];
    Fused             ["fused-set"]             Sets                        "objc_setProperty_nonatomic"              Nothing  [FusedSetters]                 1 []                         [StoreSlot Set];
    FusedAtomic       ["fused-set-atomic"]      Sets                        "objc_setProperty_atomic"                 Nothing  [FusedSetters]                 1 [Atomic]                   [StoreSlot SetAtomic Fused];
    FusedCopy         ["fused-set-copy"]        Sets                        "objc_setProperty_nonatomic_copy"         Nothing  [FusedSetters CopyValues]      1 [Copies]                   [StoreSlot SetCopy Fused];
    FusedAtomicCopy   ["fused-set-atomic-copy"] Sets                        "objc_setProperty_atomic_copy"            Nothing  [FusedSetters CopyValues]      1 [Atomic Copies]            [StoreSlot SetAtomicCopy FusedAtomic FusedCopy];
    Get               ["get"]                   Gets                        "objc_getProperty"                        Member   [Properties]                   1 [Pools]                    [];
    GetAtomic         ["get-atomic"]            Gets                        "objc_getProperty"                        Member   [Properties]                   3 [Pools Atomic]             [Get];
    BlockCopy         ["block-copy"]            Assigns(Strong, Strong)     "_Block_copy"                             Argument [BlockCalls]                   1 [TakesBlock]               [Retain];
    BlockRelease      ["block-release"]         Takes(Strong)               "_Block_release"                          Nothing  [BlockCalls]                   1 [TakesBlock Consumes]      [Release];
    RetainBlock       ["retain-block"]          Assigns(Strong, Strong)     "objc_retainBlock"                        Argument [RetainBlock]                  1 [TakesBlock]               [Retain BlockCopy];
    EnterRunLoop      []                        Bare                        "the run loop's observer"                 Nothing  [RunLoop]                      0 []                         [];
    Wait              ["wait"]                  Bare                        "the run loop's observer"                 Nothing  [RunLoop]                      0 []                         [];
    ExitRunLoop       []                        Bare                        "the run loop's observer"                 Nothing  [RunLoop]                      0 []                         [];
    Exit              ["exit"]                  Takes(Thread)               "thread exit"                             Nothing  [Threads]                      1 []                         [];
}

impl Operation {
    /// Its row of the table.
    #[inline(always)]
    pub fn row(self) -> &'static Row {
        &TABLE[self as usize]
    }

    /// Whether it has this effect.
    #[inline(always)]
    pub fn has(self, effect: Effect) -> bool {
        self.row().effects.contains(effect)
    }

    /// The symbol that a library exports for it, if it is an entry point.
    pub fn symbol(self) -> Option<&'static str> {
        Some(self.row().name)
            .filter(|name| name.starts_with("objc_") || name.starts_with("_Block_"))
    }

    /// Whether it acts on the members of an object.
    #[inline]
    pub fn has_owner(self) -> bool {
        self.row().form.has_key() || self == Self::Detach
    }

    /// Whether any thread may make it on an object whose dealloc is running.
    pub fn needs_no_reference(self) -> bool {
        self.row().gives == Gives::Stored || self == Self::Synchronize
    }

    /// Whether it is a setter with an entry point for just its attributes.
    pub fn is_fused(self) -> bool {
        self.row().needs.contains(Feature::FusedSetters)
    }

    /// The operation that scripts spell with this word.
    pub fn spelled(word: &str) -> Option<Self> {
        let is_it = |operation: &Self| !word.is_empty() && operation.row().word == Some(word);
        Self::ALL.iter().copied().find(is_it)
    }

    /// The entry points that provide any of `features`.
    pub fn entry_points(features: Features) -> Operations {
        let provides = |operation: &Self| {
            operation.symbol().is_some() && !operation.row().needs.is_disjoint(features)
        };
        Self::ALL.iter().copied().filter(provides).collect()
    }
}

impl std::fmt::Display for Operation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.row().name)
    }
}

/// A pattern for the operations of [`Form::Sets`], which differ only in what their rows say.
macro_rules! setters {
    () => {
        Operation::Attach
            | Operation::AttachAtomic
            | Operation::AttachAssign
            | Operation::AttachCopy
            | Operation::AttachAtomicCopy
            | Operation::StoreSlot
            | Operation::Set
            | Operation::SetAtomic
            | Operation::SetCopy
            | Operation::SetAtomicCopy
            | Operation::Fused
            | Operation::FusedAtomic
            | Operation::FusedCopy
            | Operation::FusedAtomicCopy
    };
}
pub(crate) use setters;
