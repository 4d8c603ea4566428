//! Programs for two threads that run in parallel.

use super::{Feature, Features, Kind, Operand, Operation, Program, Statement, Var};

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
    /// Returns `a` to a claim at its call site, in a pool of its own, and releases what that gave.
    #[strum(serialize = "claim a")]
    Claim,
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
    WeakCopied,
    /// Moves `w` there instead. A move is atomic only against stores and the last release, so this
    /// is skipped if the other side reads `w`.
    #[strum(serialize = "x = move w")]
    WeakMoved,
    /// Destroys this side's own weak variable.
    #[strum(serialize = "destroy x")]
    Destroy,
}

impl Move {
    /// What it uses.
    pub fn features(self) -> Features {
        Feature::with_prerequisites(Features::only(match self {
            Self::Claim => {
                return Feature::with_prerequisites(Feature::RetainReturn | Feature::Claim);
            }
            Self::Release | Self::Retain => Feature::Retain,
            Self::Autorelease => Feature::Autorelease,
            Self::LoadAutorelease => Feature::LoadAutorelease,
            Self::WeakCopied => Feature::Copy,
            Self::WeakMoved => Feature::Move,
            Self::Load
            | Self::StoreA
            | Self::StoreB
            | Self::StoreNil
            | Self::Init
            | Self::Destroy => Feature::Weak,
        }))
    }
}

impl Race {
    /// The most rounds that a script can ask for.
    pub const MAX_ROUNDS: u32 = 10_000_000;

    /// The rounds that are set up together, and that one pair of threads plays.
    pub const ROUNDS_AT_ONCE: usize = 2048;

    /// The number of `w` among a round's weak variables.
    pub const SHARED: usize = 2;

    /// A program that makes much the same calls on one thread. If it fails too, the fault is no race.
    pub fn in_series(&self) -> Program {
        let [a, b, held, w, x] = [0, 1, 2, 3, 4].map(Var::each);
        let store = |to, from: Operand| Operation::StoreWeak.assign(to, from);
        let statement = |step: &Move| match step {
            Move::Release => Operation::Release.of(a),
            Move::Autorelease => Operation::Autorelease.of(a),
            Move::Retain => Operation::Retain.assign(held, a),
            Move::Claim => Operation::Claim.assign(held, a),
            Move::Load => Operation::Load.of(w),
            Move::LoadAutorelease => Operation::LoadAutorelease.of(w),
            Move::StoreA => store(w, a.into()),
            Move::StoreB => store(w, b.into()),
            Move::StoreNil => store(w, Operand::Nil),
            Move::Init => store(x, a.into()),
            Move::WeakCopied => Operation::Copy.assign(x, w),
            Move::WeakMoved => Operation::Move.assign(x, w),
            Move::Destroy => Operation::Destroy.of(x),
        };
        let uses = |feature| self.features().contains(feature);
        let objects = [a, b].map(|to| Statement::New { to, kind: self.kind, body: Vec::new() });
        let set_up = objects.into_iter().chain(uses(Feature::Weak).then(|| store(w, a.into())));
        let moves = self.sides.iter().flatten().flat_map(|step| {
            let returning = (*step == Move::Claim).then(|| Operation::RetainReturn.of(a));
            returning.into_iter().chain([statement(step)])
        });
        let repeats = [set_up.collect(), moves.collect()]
            .map(|body| Statement::repeat(Self::ROUNDS_AT_ONCE as u32, body));
        let pool = uses(Feature::Pools).then(|| Statement::push(Var::plain(0)));
        Vec::from_iter(pool.into_iter().chain(repeats)).into()
    }

    /// This race without the moves that use `a` after giving it up, or that are not atomic
    /// against the other side's.
    pub fn legal(&self) -> Self {
        let reads = |step: &Move| {
            matches!(step, Move::Load | Move::LoadAutorelease | Move::WeakCopied | Move::WeakMoved)
        };
        let sides = [0, 1].map(|side| {
            let other_reads = self.sides[1 - side].iter().any(reads);
            let mut owns = true;
            let legal = |step: &Move| match step {
                Move::Release | Move::Autorelease => std::mem::take(&mut owns),
                Move::Retain | Move::Claim | Move::StoreA | Move::Init => owns,
                Move::WeakMoved => !other_reads,
                Move::Load
                | Move::LoadAutorelease
                | Move::StoreB
                | Move::StoreNil
                | Move::WeakCopied
                | Move::Destroy => true,
            };
            self.sides[side].iter().copied().filter(legal).collect()
        });
        Self { sides, ..*self }
    }

    /// Whether this side gives up its reference to `a`.
    pub fn gives_up(&self, side: usize) -> bool {
        self.sides[side].iter().any(|step| matches!(step, Move::Release | Move::Autorelease))
    }

    /// Whether a load can give null while every object is alive.
    pub fn may_clear_w(&self) -> bool {
        self.sides.iter().flatten().any(|step| matches!(step, Move::StoreNil | Move::WeakMoved))
    }

    /// The weak variables of which one must end up holding `b`, if every interleaving stores it
    /// last. Each side's `x` has the side's number, and `w` is [`Race::SHARED`].
    pub fn keepers_of_b(&self) -> Option<[usize; 2]> {
        let writes = |step: &&Move| {
            matches!(step, Move::StoreA | Move::StoreB | Move::StoreNil | Move::WeakMoved)
        };
        let last = [0, 1].map(|side| self.sides[side].iter().rfind(writes));
        let side = last.iter().position(|&step| step == Some(&Move::StoreB))?;
        let other = &self.sides[1 - side];
        match last[1 - side] {
            None | Some(Move::StoreB) => Some([Self::SHARED; 2]),
            // A move after the store takes `b` with it.
            _ if other.iter().filter(writes).count() == 1
                && other.ends_with(&[Move::WeakMoved]) =>
            {
                Some([Self::SHARED, 1 - side])
            }
            _ => None,
        }
    }

    /// All that it uses.
    pub fn features(&self) -> Features {
        let moves = self.sides.iter().flatten().flat_map(|step| step.features());
        Feature::with_prerequisites(
            moves.collect::<Features>() | self.kind.needs() | Feature::Races,
        )
    }
}
