//! The kinds of work that are timed.

use crate::lang::{Feature::*, Features};
use enumset::enum_set;

/// Names the function in [`work`](super::work) that does a row's work.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub enum Work {
    EmptyPool,
    RetainRelease,
    PoolDistinct,
    PoolRepeated,
    PoolCreate,
    ReturnClaim,
    WeakLoad,
    WeakStore,
    WeakVariables,
    WeakTargets,
    ParallelWeakLoad,
    ParallelWeakVariables,
    SharedRetainRelease,
    SharedWeakLoad,
    PassObjects,
    StartThread,
    NeighbourWeakLoad,
    NeighbourWeakInit,
    CrowdedRetainRelease,
    CrowdedWeakVariables,
    CrowdedSharedRetainRelease,
    CrowdedSharedWeakLoad,
    Associations,
    AssociationGet,
    PropertySet,
    PropertyGet,
    Synchronize,
    BlockLife,
}

/// Names the function in [`waits`](super::waits) that times a row's calls.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub enum Wait {
    AfterWaking,
    ForSuspendedOwner,
    BesideSuspendedOwner,
}

/// How a row is timed.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub enum Timing {
    /// A whole loop at once, for the average.
    Loop(Work),
    /// Each call by itself, for percentiles.
    Calls(Wait),
}

pub struct Row {
    pub name: &'static str,
    /// What one unit of the work is. Times are for one unit.
    pub unit: &'static str,
    /// Empty if the work has no size.
    pub sizes: &'static [u32],
    pub needs: Features,
    pub timing: Timing,
}

const WEAK: Features = enum_set!(Weak | Load | Destroy);
const POOLS: Features = enum_set!(Pools | Autorelease);

pub const ROWS: &[Row] = &[
    Row {
        name: "pool-empty",
        unit: "push and pop an empty inner pool",
        sizes: &[],
        needs: POOLS,
        timing: Timing::Loop(Work::EmptyPool),
    },
    Row {
        name: "retain-release",
        unit: "retain and release",
        sizes: &[],
        needs: enum_set!(Retain),
        timing: Timing::Loop(Work::RetainRelease),
    },
    Row {
        name: "pool-distinct",
        unit: "retain-autorelease one of SIZE live objects, and its share of the pop",
        sizes: &[16, 1_000],
        needs: enum_set!(Pools | Autorelease | RetainAutorelease),
        timing: Timing::Loop(Work::PoolDistinct),
    },
    Row {
        name: "pool-repeated",
        unit: "the same, with one object SIZE times",
        sizes: &[16, 1_000],
        needs: enum_set!(Pools | Autorelease | RetainAutorelease),
        timing: Timing::Loop(Work::PoolRepeated),
    },
    Row {
        name: "pool-create",
        unit: "create and autorelease one of SIZE objects, and its share of the pop",
        sizes: &[4, 300, 500_000],
        needs: POOLS,
        timing: Timing::Loop(Work::PoolCreate),
    },
    Row {
        name: "return-claim",
        unit: "create, return, claim and release",
        sizes: &[],
        needs: enum_set!(Pools | Return | Claim),
        timing: Timing::Loop(Work::ReturnClaim),
    },
    Row {
        name: "weak-load",
        unit: "weak load and release",
        sizes: &[],
        needs: WEAK,
        timing: Timing::Loop(Work::WeakLoad),
    },
    Row {
        name: "weak-store",
        unit: "weak store, alternating two objects",
        sizes: &[],
        needs: WEAK,
        timing: Timing::Loop(Work::WeakStore),
    },
    Row {
        name: "weak-variables",
        unit: "a weak variable's life (init, zeroing, load, destroy), SIZE on each object",
        sizes: &[2, 12, 4_000],
        needs: WEAK,
        timing: Timing::Loop(Work::WeakVariables),
    },
    Row {
        name: "weak-targets",
        unit: "the same, one on each of SIZE objects that live together",
        sizes: &[500, 50_000],
        needs: WEAK,
        timing: Timing::Loop(Work::WeakTargets),
    },
    Row {
        name: "parallel-weak-load",
        unit: "weak-load, on each of two threads with separate objects",
        sizes: &[],
        needs: WEAK,
        timing: Timing::Loop(Work::ParallelWeakLoad),
    },
    Row {
        name: "parallel-weak-variables",
        unit: "weak-variables, on each of two threads with separate objects",
        sizes: &[2],
        needs: WEAK,
        timing: Timing::Loop(Work::ParallelWeakVariables),
    },
    Row {
        name: "shared-retain-release",
        unit: "retain-release, on each of two threads with one object",
        sizes: &[],
        needs: enum_set!(Retain),
        timing: Timing::Loop(Work::SharedRetainRelease),
    },
    Row {
        name: "shared-weak-load",
        unit: "weak-load, on each of two threads with one object",
        sizes: &[],
        needs: WEAK,
        timing: Timing::Loop(Work::SharedWeakLoad),
    },
    Row {
        name: "pass-objects",
        unit: "create on one thread; retain, release and free on another, in batches of SIZE",
        sizes: &[4_096],
        needs: enum_set!(Retain),
        timing: Timing::Loop(Work::PassObjects),
    },
    Row {
        name: "start-thread",
        unit: "start and join a thread that pushes, autoreleases four new objects and pops",
        sizes: &[],
        needs: POOLS,
        timing: Timing::Loop(Work::StartThread),
    },
    Row {
        name: "neighbour-weak-load",
        unit: "weak-load, on each of two threads with objects that a third made in a row",
        sizes: &[],
        needs: WEAK,
        timing: Timing::Loop(Work::NeighbourWeakLoad),
    },
    Row {
        name: "neighbour-weak-init",
        unit: "the same, but a weak destroy and init",
        sizes: &[],
        needs: WEAK,
        timing: Timing::Loop(Work::NeighbourWeakInit),
    },
    Row {
        name: "crowded-retain-release",
        unit: "retain-release, on each of four threads a core with separate objects",
        sizes: &[],
        needs: enum_set!(Retain),
        timing: Timing::Loop(Work::CrowdedRetainRelease),
    },
    Row {
        name: "crowded-weak-variables",
        unit: "weak-variables, on each of four threads a core with separate objects",
        sizes: &[2],
        needs: WEAK,
        timing: Timing::Loop(Work::CrowdedWeakVariables),
    },
    Row {
        name: "crowded-shared-retain",
        unit: "retain-release, on each of four threads a core with one object",
        sizes: &[],
        needs: enum_set!(Retain),
        timing: Timing::Loop(Work::CrowdedSharedRetainRelease),
    },
    Row {
        name: "crowded-shared-weak-load",
        unit: "weak-load, on each of four threads a core with one object",
        sizes: &[],
        needs: WEAK,
        timing: Timing::Loop(Work::CrowdedSharedWeakLoad),
    },
    Row {
        name: "associations",
        unit: "an association's life (set, get, teardown), SIZE on each new owner",
        sizes: &[1, 8, 300],
        needs: enum_set!(Attach | Associations | Pools),
        timing: Timing::Loop(Work::Associations),
    },
    Row {
        name: "association-get",
        unit: "get an atomic association, and its share of the pop",
        sizes: &[],
        needs: enum_set!(Attach | Associations | Pools),
        timing: Timing::Loop(Work::AssociationGet),
    },
    Row {
        name: "property-set",
        unit: "set an atomic property, alternating two objects",
        sizes: &[],
        needs: enum_set!(Properties),
        timing: Timing::Loop(Work::PropertySet),
    },
    Row {
        name: "property-get",
        unit: "get an atomic property, and its share of the pop",
        sizes: &[],
        needs: enum_set!(Properties | Pools),
        timing: Timing::Loop(Work::PropertyGet),
    },
    Row {
        name: "synchronize",
        unit: "lock and unlock an object",
        sizes: &[],
        needs: enum_set!(Synchronize),
        timing: Timing::Loop(Work::Synchronize),
    },
    Row {
        name: "block",
        unit: "copy a stack block to the heap, and release it",
        sizes: &[],
        needs: enum_set!(Block),
        timing: Timing::Loop(Work::BlockLife),
    },
    Row {
        name: "wait-after-waking",
        unit: "every 2 ms, retain one of SIZE own objects, beside four busy threads a core",
        sizes: &[200_000],
        needs: enum_set!(Retain),
        timing: Timing::Calls(Wait::AfterWaking),
    },
    Row {
        name: "wait-for-suspended",
        unit: "retain the object that a thread was using when a signal suspended it",
        sizes: &[],
        needs: enum_set!(Retain),
        timing: Timing::Calls(Wait::ForSuspendedOwner),
    },
    Row {
        name: "wait-beside-suspended",
        unit: "meanwhile, retain an object that a new thread has made for itself",
        sizes: &[],
        needs: enum_set!(Retain),
        timing: Timing::Calls(Wait::BesideSuspendedOwner),
    },
];
