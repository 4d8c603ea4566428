//! Programs for two threads that run in parallel.

use super::{Gain, Op, Operand, Place, Program, Transfer, Var, Verb, WeakVerb};
use crate::feature::{Feature, Features};
use crate::port::Kind;

/// Two lists of moves that run at the same time, over and over.
///
/// Each round starts afresh: each side owns one reference to an object `a`, a shared weak variable
/// `w` holds `a`, and an object `b` stays alive throughout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Race {
    /// How many rounds should overlap.
    pub rounds: u32,
    /// The kind of `a` and `b`.
    pub kind: Kind,
    /// What each thread does.
    pub sides: [Vec<Move>; 2],
}

/// One step of a race. A step that uses `a` is skipped once its side has given `a` up.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray,
)]
pub enum Move {
    /// Gives up this side's reference.
    #[strum(serialize = "release a")]
    Release,
    /// Gives it up through a pool.
    #[strum(serialize = "autorelease a")]
    Autorelease,
    /// Retains `a` and releases it again.
    #[strum(serialize = "retain a")]
    Retain,
    /// Loads `w`, and releases what that gave.
    #[strum(serialize = "load w")]
    Load,
    /// Loads `w` with `objc_loadWeak`, in a pool of its own.
    #[strum(serialize = "load-autorelease w")]
    LoadAutorelease,
    /// Stores `a` in `w`.
    #[strum(serialize = "w = weak a")]
    StoreA,
    /// Stores `b` in `w`.
    #[strum(serialize = "w = weak b")]
    StoreB,
    /// Stores null in `w`.
    #[strum(serialize = "w = weak nil")]
    StoreNil,
    /// Initialises this side's own weak variable with `a`, and loads it.
    #[strum(serialize = "x = weak a")]
    Init,
    /// Copies `w` to this side's own weak variable, and loads that.
    #[strum(serialize = "x = copy w")]
    Copy,
    /// Moves `w` there instead. A move is atomic only against stores and the last release, so this
    /// is skipped if the other side reads `w`.
    #[strum(serialize = "x = move w")]
    Move,
    /// Destroys this side's own weak variable.
    #[strum(serialize = "destroy x")]
    Destroy,
}

impl Move {
    /// What it uses.
    pub fn features(self) -> Features {
        Feature::with_prerequisites(Features::only(match self {
            Self::Release | Self::Retain => Feature::Retain,
            Self::Autorelease => Feature::Autorelease,
            Self::LoadAutorelease => Feature::LoadAutorelease,
            Self::Copy => Feature::Copy,
            Self::Move => Feature::Move,
            _ => Feature::Weak,
        }))
    }
}

impl Race {
    /// The most rounds that a script can ask for.
    pub const MAX_ROUNDS: u32 = 10_000_000;

    /// The rounds that are set up together, and that one pair of threads plays.
    pub(crate) const HEAT: usize = 2048;

    /// A program that makes much the same calls on one thread. If it fails too, the fault is no race.
    pub fn in_series(&self) -> Program {
        let [a, b, held, w, x] = [0, 1, 2, 3, 4].map(Var::each);
        let store = |to, from| Op::Weak { to, from, or_nil: false };
        let statement = |step: &Move| match step {
            Move::Release => Op::Use(Verb::Release, a.into()),
            Move::Autorelease => Op::Use(Verb::Autorelease, a.into()),
            Move::Retain => Op::Assign { to: Place::Var(held), how: Gain::Retain, from: a.into() },
            Move::Load => Op::UseWeak(WeakVerb::Load, w),
            Move::LoadAutorelease => Op::UseWeak(WeakVerb::LoadAutorelease, w),
            Move::StoreA => store(w, a.into()),
            Move::StoreB => store(w, b.into()),
            Move::StoreNil => store(w, Operand::Nil),
            Move::Init => store(x, a.into()),
            Move::Copy => Op::Transfer { to: x, how: Transfer::Copy, from: w },
            Move::Move => Op::Transfer { to: x, how: Transfer::Move, from: w },
            Move::Destroy => Op::UseWeak(WeakVerb::Destroy, x),
        };
        let uses = |feature| self.features().contains(feature);
        let objects = [a, b].map(|to| Op::New { to, kind: self.kind, body: Vec::new() });
        let set_up = objects.into_iter().chain(uses(Feature::Weak).then(|| store(w, a.into())));
        let heat = |body| Op::Repeat { times: Self::HEAT as u32, stride: 1, body };
        let heats =
            [heat(set_up.collect()), heat(self.sides.iter().flatten().map(statement).collect())];
        let pool = uses(Feature::Pools).then_some(Op::Push(Var::plain(0)));
        Program { ops: pool.into_iter().chain(heats).collect(), names: Vec::new() }
    }

    /// All that it uses.
    pub fn features(&self) -> Features {
        let moves = self.sides.iter().flatten().flat_map(|step| step.features());
        Feature::with_prerequisites(
            moves.collect::<Features>() | self.kind.needs() | Feature::Races,
        )
    }
}
