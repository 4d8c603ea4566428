//! The catalogue of rules. Their ids are stable: users store them in known-failures files.

use crate::lang::{Feature, Features};
use enumset::{EnumSet, EnumSetType, enum_set};
use serde::{Deserialize, Serialize};

/// A set of [`Rule`]s.
pub type Rules = EnumSet<Rule>;

/// Why a rule may be asked of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Basis {
    /// One of Clang's documents requires it. Breaking it is a violation.
    Spec,
    /// Ordinary compiled ARC code breaks without it. Breaking it is a violation.
    Implied,
    /// It is left open, and this is the model's choice. Departing from it is a difference.
    Reference,
}

macro_rules! rules {
    ($($name:ident $id:literal $basis:ident [$($need:ident)*] $source:literal $text:literal;)*) => {
        /// One thing that is asked of a port.
        #[derive(Debug, EnumSetType, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[enumset(repr = "u64")]
        pub enum Rule {
            $(#[doc = $text] #[serde(rename = $id)] $name,)*
        }

        impl Rule {
            /// Every rule, in the catalogue's order.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// Its stable id, such as `pool.drain`.
            pub fn id(self) -> &'static str {
                match self { $(Self::$name => $id,)* }
            }

            /// Why it may be asked.
            pub fn basis(self) -> Basis {
                match self { $(Self::$name => Basis::$basis,)* }
            }

            /// Where it comes from. "ARC" is Clang's Automatic Reference Counting document.
            pub fn source(self) -> &'static str {
                match self { $(Self::$name => $source,)* }
            }

            /// What it asks.
            pub fn requirement(self) -> &'static str {
                match self { $(Self::$name => $text,)* }
            }

            /// The features without which it cannot be exercised.
            pub fn needs(self) -> Features {
                Feature::with_prerequisites(match self { $(Self::$name => enum_set!($(Feature::$need)|*),)* })
            }
        }
    };
}

rules! {
    PoolDrain "pool.drain" Spec [Autorelease] "ARC: objc_autoreleasePoolPop"
        "A pop releases every entry of its pool and of the pools inside it, once for each autorelease.";
    PoolKeep "pool.keep" Spec [Autorelease] "ARC: objc_autorelease, objc_autoreleasePoolPop"
        "An autoreleased reference is kept until its own pool, or one around it, is popped.";
    PoolThread "pool.thread" Spec [Autorelease Threads] "ARC: objc_autoreleasePoolPop"
        "Each thread has its own pools: no pop or exit touches another thread's entries.";
    PoolDeallocAutorelease "pool.dealloc-autorelease" Implied [Autorelease Bodies] "any -dealloc that calls a getter"
        "What a dealloc autoreleases or returns during a pop is released by that same pop.";
    PoolDeallocPool "pool.dealloc-pool" Implied [Autorelease Bodies] "@autoreleasepool inside -dealloc"
        "A dealloc may push and pop pools of its own, and one that it leaves open is drained by the running pop.";
    PoolOrder "pool.order" Reference [Autorelease] "objc4"
        "Entries are released newest first, and an unclaimed return takes the place of a plain autorelease.";
    PoolMissing "pool.missing" Reference [Autorelease] "objc4"
        "An autorelease with no pool in place is silent, and the object waits for thread exit.";
    PoolThreadExit "pool.thread-exit" Reference [Autorelease Threads] "objc4"
        "Thread exit drains all that the thread has left, including what deallocs add.";
    CallResult "call.result" Spec [Retain] "ARC: Runtime support"
        "Each call that returns its argument does so, for null too.";
    CountDealloc "count.dealloc" Spec [] "ARC: objc_retain, objc_release"
        "An object is deallocated once, when its last reference goes, at any count and from any thread.";
    CountStoreStrong "count.store-strong" Spec [StoreStrong] "ARC: objc_storeStrong"
        "objc_storeStrong retains the new value, stores it, and only then releases the old one.";
    CountDyingSelf "count.dying-self" Implied [Retain DyingSelf] "a strong local that holds self in -dealloc"
        "During dealloc, retaining self returns self, and a balanced retain and release starts no second dealloc.";
    CountImmortal "count.immortal" Implied [] "tagged numbers, constant strings and classes"
        "Tagged pointers and immortal objects survive every call, and a weak variable holds one for ever.";
    CountOwn "count.own" Spec [OwnCount] "ARC: objc_retain, objc_release"
        "An object that keeps its own count is reached by messages, and the memory around it is left alone.";
    CountAttached "count.attached" Implied [Attach] "objc_setAssociatedObject"
        "An object that another retains as an association is kept until it is replaced or removed, or until its owner's dealloc has run, and is then released once.";
    CountRace "count.race" Implied [Races] "any object that two threads share"
        "Counts stay exact when threads retain and release at once, and a dealloc sees what they wrote before.";
    CountExact "count.exact" Reference [Count] "the model"
        "Retain counts and releases are exactly the model's: none is added, merged or put off.";
    CountUnbalancedSelf "count.unbalanced-self" Reference [DyingSelf] "objc4"
        "During dealloc, unbalanced releases of self are ignored, and autoreleasing or returning self is dropped.";
    ReturnPool "return.pool" Spec [Return] "ARC: objc_autoreleaseReturnValue"
        "A return either hands its reference to its caller's claim, or acts as an autorelease in the pool that was current.";
    ReturnClaim "return.claim" Spec [Claim] "ARC: objc_retainAutoreleasedReturnValue"
        "A claim takes the reference that was handed to its call site, or else retains. It never takes a plain autorelease's entry, or a return that was made before its own function was called.";
    ReturnUnsafeClaim "return.unsafe-claim" Spec [UnsafeClaim] "ARC: objc_unsafeClaimAutoreleasedReturnValue"
        "An unsafe claim releases the reference that was handed to its call site, and nothing else.";
    ReturnHandOff "return.hand-off" Reference [Return Claim] "objc4"
        "A hand-off succeeds exactly when the claim directly follows the call that returned the object.";
    ReturnUnsafeHandOff "return.unsafe-hand-off" Reference [Return UnsafeClaim] "objc4"
        "An unsafe claim that directly follows a return releases the object at once.";
    WeakLoad "weak.load" Spec [Weak] "ARC: objc_loadWeak, objc_loadWeakRetained"
        "A load gives the last stored object, retained, for as long as that is alive.";
    WeakZero "weak.zero" Spec [Weak] "ARC: objc_loadWeak, objc_loadWeakRetained"
        "A load gives null once the object's deallocation has begun.";
    WeakStore "weak.store" Spec [Weak] "ARC: objc_initWeak, objc_storeWeak"
        "An init or store returns what it stored, and gives up the old value. An init never reads its destination.";
    WeakStoreDying "weak.store-dying" Spec [Weak DyingSelf] "ARC: objc_initWeak, objc_storeWeak"
        "Storing an object whose deallocation has begun stores and returns null.";
    WeakCopy "weak.copy" Spec [Copy] "ARC: objc_copyWeak"
        "A copy is equivalent to its source, and never reads its destination.";
    WeakMove "weak.move" Spec [Move] "ARC: objc_moveWeak"
        "A move's destination is equivalent to its source, which is then unchanged or null.";
    WeakDestroy "weak.destroy" Spec [Weak] "ARC: objc_destroyWeak"
        "After a destroy, or a store of null that stands for one, the runtime never touches that variable again.";
    WeakZeroed "weak.zero-filled" Spec [Zeroed] "ARC: objc_initWeak, and each precondition that allows a null pointer"
        "A weak variable that is filled with zeros, as a global or an instance variable is, needs no init before any call.";
    WeakRace "weak.race" Spec [Weak Races] "ARC: Ownership qualification, Semantics"
        "Weak loads, stores, copies and moves are atomic with respect to stores and to the last release.";
    WeakMoveSource "weak.move-source" Reference [Move] "objc4"
        "A move nulls its source.";
    WeakBits "weak.bits" Reference [Peek] "objc4"
        "A weak variable's bits are its object's address until the dealloc body has run, and then null.";
    AssociationGet "association.get" Implied [Associations] "objc_getAssociatedObject"
        "A get gives the last value that was set for its key, even to the old value's dealloc. Under an atomic policy, that lives until the pop.";
    AssociationAssign "association.assign" Implied [Associations] "OBJC_ASSOCIATION_ASSIGN"
        "A value that is assigned is never retained or released, whatever policy its key has before or after.";
    AssociationOrder "association.order" Reference [Associations] "the model"
        "An owner's associations are removed at once, and then released in order of their keys' addresses.";
    PropertySet "property.set" Implied [Slots] "any strong property or instance variable"
        "A setter retains the new value, stores it, and only then releases the old one. A slot keeps its value until then, or until its owner's teardown.";
    PropertyGet "property.get" Implied [Properties] "any synthesised getter"
        "A getter gives the last value that was set, even to the old value's dealloc. An atomic getter's result lives until the pop.";
    PropertyRace "property.race" Implied [Races Properties] "any atomic property or association that two threads share"
        "Atomic gets and sets of one property or key take effect one at a time, and calls on different ones do not disturb each other.";
    ObjectLock "object.lock" Implied [Synchronize] "@synchronized"
        "Locking an object alters nothing else about its life.";
    ObjectClass "object.class" Implied [SetClass] "key-value observing"
        "Giving an object a subclass of its class alters nothing else about its life.";
    BlockCount "block.count" Spec [BlockCalls] "ARC: objc_retainBlock; Block ABI"
        "Copying a heap block retains it, and copying a global one does nothing. A heap block is disposed of once, at its last release.";
    BlockCapture "block.capture" Spec [ByrefBlock] "Block ABI: Imported Variables"
        "What a block captures is copied once, and given up once with the block. A __block variable is shared, and goes with its last owner.";
    SafetyCrash "safety.crash" Implied [] "every valid program"
        "No valid program crashes, aborts or exits, nor does a thread that ends with pools open.";
    SafetyHang "safety.hang" Implied [] "every valid program"
        "No valid program hangs.";
    SafetyLeak "safety.leak" Implied [Soaks] "every long-running program"
        "Repeating a balanced program on one long-lived thread does not grow the heap without bound.";
    SafetyMemory "safety.memory" Implied [] "every valid program"
        "valgrind or a sanitizer, if one watches the port, reports no error.";
    ModelTrace "model.trace" Reference [] "the model"
        "In every other respect too, the port's trace is the model's.";
    ScriptExpect "script.expect" Implied [] "the script's author"
        "A script's expect lines hold.";
}

impl Rule {
    /// The rules that a lost race is charged to.
    pub(crate) const RACES: Rules =
        enum_set!(Self::CountRace | Self::WeakRace | Self::PropertyRace);

    /// The part of its id before the dot.
    pub fn area(self) -> &'static str {
        self.id().split('.').next().unwrap_or_default()
    }

    /// Whether breaking it is a violation, and not only a difference.
    pub fn is_binding(self) -> bool {
        self.basis() != Basis::Reference
    }

    /// The rules that `check` can exercise. Only scripts that people write have `expect` lines.
    pub fn checked() -> Rules {
        Rules::all() - Self::ScriptExpect
    }

    /// The rule with this id, or the rules of this area.
    pub(crate) fn matching(filter: &str) -> Rules {
        let matches = |rule: &Self| {
            rule.id().eq_ignore_ascii_case(filter) || rule.area().eq_ignore_ascii_case(filter)
        };
        Rules::all().iter().filter(matches).collect()
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.id())
    }
}
