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
}

pub struct Row {
    pub name: &'static str,
    /// What one unit of the work is. Times are for one unit.
    pub unit: &'static str,
    /// Empty if the work has no size.
    pub sizes: &'static [u32],
    pub needs: Features,
    pub work: Work,
}

const WEAK: Features = enum_set!(Weak | Load | Destroy);
const POOLS: Features = enum_set!(Pools | Autorelease);

pub const ROWS: &[Row] = &[
    Row {
        name: "pool-empty",
        unit: "push and pop an empty inner pool",
        sizes: &[],
        needs: POOLS,
        work: Work::EmptyPool,
    },
    Row {
        name: "retain-release",
        unit: "retain and release",
        sizes: &[],
        needs: enum_set!(Retain),
        work: Work::RetainRelease,
    },
    Row {
        name: "pool-distinct",
        unit: "retain-autorelease one of SIZE live objects, and its share of the pop",
        sizes: &[16, 1_000],
        needs: enum_set!(Pools | Autorelease | RetainAutorelease),
        work: Work::PoolDistinct,
    },
    Row {
        name: "pool-repeated",
        unit: "the same, with one object SIZE times",
        sizes: &[16, 1_000],
        needs: enum_set!(Pools | Autorelease | RetainAutorelease),
        work: Work::PoolRepeated,
    },
    Row {
        name: "pool-create",
        unit: "create and autorelease one of SIZE objects, and its share of the pop",
        sizes: &[4, 300, 500_000],
        needs: POOLS,
        work: Work::PoolCreate,
    },
    Row {
        name: "return-claim",
        unit: "create, return, claim and release",
        sizes: &[],
        needs: enum_set!(Pools | Return | Claim),
        work: Work::ReturnClaim,
    },
    Row {
        name: "weak-load",
        unit: "weak load and release",
        sizes: &[],
        needs: WEAK,
        work: Work::WeakLoad,
    },
    Row {
        name: "weak-store",
        unit: "weak store, alternating two objects",
        sizes: &[],
        needs: WEAK,
        work: Work::WeakStore,
    },
    Row {
        name: "weak-variables",
        unit: "a weak variable's life (init, zeroing, load, destroy), SIZE on each object",
        sizes: &[2, 12, 4_000],
        needs: WEAK,
        work: Work::WeakVariables,
    },
    Row {
        name: "weak-targets",
        unit: "the same, one on each of SIZE objects that live together",
        sizes: &[500, 50_000],
        needs: WEAK,
        work: Work::WeakTargets,
    },
    Row {
        name: "parallel-weak-load",
        unit: "weak-load, on each of two threads with separate objects",
        sizes: &[],
        needs: WEAK,
        work: Work::ParallelWeakLoad,
    },
    Row {
        name: "parallel-weak-variables",
        unit: "weak-variables, on each of two threads with separate objects",
        sizes: &[2],
        needs: WEAK,
        work: Work::ParallelWeakVariables,
    },
    Row {
        name: "shared-retain-release",
        unit: "retain-release, on each of two threads with one object",
        sizes: &[],
        needs: enum_set!(Retain),
        work: Work::SharedRetainRelease,
    },
    Row {
        name: "shared-weak-load",
        unit: "weak-load, on each of two threads with one object",
        sizes: &[],
        needs: WEAK,
        work: Work::SharedWeakLoad,
    },
    Row {
        name: "pass-objects",
        unit: "create on one thread; retain, release and free on another, in batches of SIZE",
        sizes: &[4_096],
        needs: enum_set!(Retain),
        work: Work::PassObjects,
    },
    Row {
        name: "start-thread",
        unit: "start and join a thread that pushes, autoreleases four new objects and pops",
        sizes: &[],
        needs: POOLS,
        work: Work::StartThread,
    },
];
