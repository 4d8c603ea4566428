//! Races: every pair of steps that may run together, and longer ones at random.
//!
//! The steps come from the table of operations, so a new operation races with no change here.

use super::Generator;
use super::dice::Dice;
use crate::lang::{
    Context, Effect, Feature, Form, Index, Kind, Operand, Operation, Program, Race, Sort,
};
use crate::lang::{Statement, Var, walk, walk_mut};

/// The object that the race is about, and another that stays alive.
const A: Var = Var::plain(0);
const B: Var = Var::plain(1);
/// Holds many more references to `A`.
const CROWD: Var = Var::each(2);
/// A weak variable and an unretained one, which hold `A` and which the sides share.
const SHARED: Var = Var::plain(0);

/// An owner that the sides share, and what holds each of its first values until it has them.
const COMMON: Var = Var::plain(3);
const FIRST_VALUE: Var = Var::plain(4);
/// Each side has its own key in place of this one.
const OWN_KEY: Index = Index::At(1);

/// Each side has its own copy of the names from here on.
const OWN: u16 = 5;
/// A side's reference to `A`, a variable for results, and an object that owns nothing yet.
const HELD: Var = Var::plain(OWN);
const RESULT: Var = Var::plain(OWN + 1);
const OWNER: Var = Var::plain(OWN + 2);
/// A side's weak variables: an unregistered one, one that holds `A`, and one that holds `B`.
const FRESH: Var = Var::plain(OWN);
const ON_A: Var = Var::plain(OWN + 1);
const ON_B: Var = Var::plain(OWN + 2);
const POOL: Var = Var::plain(OWN);

/// Races from this number on belong to a long campaign, and half of them also run in parallel.
const LONG_CAMPAIGN: u64 = 1024;
const PARALLEL_ROUNDS: u32 = 2000;

/// What surrounds the sides.
#[derive(Clone, Copy)]
struct Setting {
    kind: Kind,
    /// How many more references `A` has.
    crowd: u32,
    /// Whether the sides change places, and weak variables outlive both objects. The first side's
    /// thread makes the objects, and a runtime may favour it.
    is_mirrored: bool,
}

/// Steps that race with each other, and the settings that they do so in. Pairs grow with the square
/// of the steps, so those that share no state in any runtime are kept apart.
struct Group {
    steps: Vec<Vec<Statement>>,
    settings: Vec<Setting>,
    /// How many of the first steps have raced with each other in another group.
    repeated: usize,
}

impl Group {
    fn pairs_in_a_setting(&self) -> usize {
        pairs_of(self.steps.len()) - pairs_of(self.repeated)
    }

    fn pairs(&self) -> usize {
        self.pairs_in_a_setting() * self.settings.len()
    }
}

/// A step races with itself too.
fn pairs_of(steps: usize) -> usize {
    steps * (steps + 1) / 2
}

impl Generator {
    /// How many races there are of two steps.
    pub(crate) fn pairs(&self) -> u64 {
        self.groups().iter().map(Group::pairs).sum::<usize>() as u64
    }

    pub(super) fn pair(&self, number: u64) -> Program {
        let mut number = number as usize;
        let is_in =
            |group: &Group| number.checked_sub(group.pairs()).map(|rest| number = rest).is_none();
        let group = self.groups().into_iter().find(is_in).expect("there are that many pairs");
        let setting = group.settings[number / group.pairs_in_a_setting()];
        let pair = pairs_of(group.repeated) + number % group.pairs_in_a_setting();
        let later = ((8 * pair + 1).isqrt() - 1) / 2;
        let sides = [pair - pairs_of(later), later].map(|step| group.steps[step].clone());
        program(sides.into(), setting)
    }

    /// Longer sides, or three of them, with two preemptions.
    pub(super) fn race(&self, number: u64, mut words: impl Iterator<Item = u64>) -> Program {
        let (groups, mut dice) = (self.groups(), Dice(words.next().unwrap_or(0)));
        let group = if dice.one_in(3) { dice.below(groups.len() as u32) } else { 0 };
        let Group { steps, settings, .. } = &groups[group as usize];
        let mut setting = dice.pick(settings);
        if setting.crowd > 0 {
            setting.crowd = (1 << dice.pick(&[7, 8, 8, 10])) - dice.below(5);
        }
        let (count, longest) = dice.pick(&[(2, 3), (2, 3), (3, 1), (3, 2)]);
        let side = |word| {
            let mut dice = Dice(word);
            let steps = (0..dice.between(1, longest))
                .map(|_| &steps[dice.below(steps.len() as u32) as usize]);
            steps.flatten().cloned().collect()
        };
        let mut program = program(words.take(count).map(side).collect(), setting);
        if let Some(race) = program.race_mut() {
            race.preemptions = 2;
            race.parallel =
                if number >= LONG_CAMPAIGN && dice.one_in(2) { PARALLEL_ROUNDS } else { 0 };
        }
        program
    }

    fn groups(&self) -> Vec<Group> {
        use Operation::*;
        let of_kinds = |kinds: &[Kind]| {
            let kinds = kinds.iter().filter(|kind| self.features.is_superset(kind.needs()));
            Vec::from_iter(kinds.map(|&kind| Setting { kind, crowd: 0, is_mirrored: false }))
        };
        let mut settings =
            of_kinds(&[Kind::Plain, Kind::OwnCount, Kind::Block, Kind::Tagged, Kind::Immortal]);
        let plain = settings[0];
        settings.insert(1, Setting { is_mirrored: true, ..plain });
        // Past a count of 8 bits, which is as many as some runtimes keep in the object.
        let can_crowd = self.features.is_superset(Feature::Bulk | Feature::Retain);
        settings.extend(can_crowd.then_some(Setting { crowd: 255, ..plain }));

        let is_owning = |it: Operation| !it.row().needs.is_disjoint(Feature::OWNING);
        let takes_block = |it: Operation| it.has(Effect::TakesBlock);
        let new = |kind| vec![Statement::New { to: RESULT, kind, body: Vec::new() }];
        let steps =
            [vec![new(Kind::Plain)], self.steps(|it| !is_owning(it) && !takes_block(it))].concat();
        let mut groups = vec![Group { steps, settings, repeated: 0 }];

        let common = self.steps(|it| (Release | StoreWeak | Load).contains(it));
        let mut of_blocks = self.steps(takes_block);
        of_blocks.extend(self.features.contains(Feature::DataBlock).then(|| new(Kind::DataBlock)));
        for (special, kinds) in [
            (self.steps(is_owning), &[Kind::Plain][..]),
            (of_blocks, &[Kind::Block, Kind::DataBlock]),
        ] {
            let group = Group {
                steps: [&common[..], &special].concat(),
                settings: of_kinds(kinds),
                repeated: common.len(),
            };
            groups.extend((group.pairs() > 0).then_some(group));
        }
        groups
    }

    /// Each call of the `wanted` operations that a side can make, with the statements that it needs
    /// around it.
    fn steps(&self, wanted: impl Fn(Operation) -> bool) -> Vec<Vec<Statement>> {
        let in_side = Context { in_race: true, in_side: true, ..Context::default() };
        // An `associate` is dozens of `attach` calls.
        let is_usable = |operation: &Operation| {
            let row = operation.row();
            row.word.is_some()
                && wanted(*operation)
                && *operation != Operation::Associate
                && self.features.is_superset(row.needs)
        };
        let operations = || Operation::ALL.iter().copied().filter(is_usable);
        let mut steps = Vec::new();
        for operation in operations() {
            let can_run = |it: &Statement| {
                in_side.objection(it).is_none() && self.features.is_superset(it.features())
            };
            for call in calls(operation).into_iter().filter(can_run) {
                let claims = operations()
                    .filter(|it| it.has(Effect::Claims) && operation.has(Effect::Returns));
                let claims = claims.map(|claim| match claim.row().form.assigns() {
                    Some(_) => claim.assign(RESULT, Operand::Result),
                    None => claim.of(Operand::Result),
                });
                for claim in [None].into_iter().chain(claims.map(Some)) {
                    let step = [call.clone()].into_iter().chain(claim);
                    let pool = operation.has(Effect::Pools).then_some(POOL);
                    let step = pool.map(Statement::push).into_iter().chain(step);
                    steps.push(step.chain(pool.map(|pool| Operation::Pop.of(pool))).collect());
                }
            }
        }
        steps
    }
}

/// The operands that are worth trying, by the operation's form.
fn calls(operation: Operation) -> Vec<Statement> {
    let nil = Operand::Nil;
    let operands: Vec<(Operand, Operand)> = match operation.row().form {
        Form::Sets if operation.row().effects.is_superset(Effect::Atomic | Effect::Copies) => {
            vec![(COMMON.into(), HELD.into())]
        }
        Form::Sets if operation.has(Effect::Atomic) => {
            vec![(COMMON.into(), HELD.into()), (COMMON.into(), nil)]
        }
        // The first association of an object may change its class or its flags.
        Form::Sets if operation == Operation::Attach => {
            let on = |owner: Var| operation.with_key(owner, OWN_KEY, B);
            return vec![operation.assign(OWNER, HELD), on(COMMON), on(HELD)];
        }
        Form::Gets if operation != Operation::Get => vec![(nil, COMMON.into())],
        Form::Takes(Sort::Strong) if operation == Operation::Detach => vec![(nil, OWNER.into())],
        Form::Takes(Sort::Strong) => vec![(nil, HELD.into())],
        Form::Assigns(Sort::Strong, Sort::Strong) if operation == Operation::StoreStrong => {
            vec![(RESULT.into(), HELD.into()), (HELD.into(), nil)]
        }
        Form::Assigns(Sort::Strong, Sort::Strong) => vec![(RESULT.into(), HELD.into())],
        Form::Assigns(Sort::Weak, Sort::Strong) => {
            let stores = [(SHARED, HELD.into()), (SHARED, B.into()), (SHARED, nil)];
            let all = stores.into_iter().chain([(FRESH, HELD.into()), (ON_B, HELD.into())]);
            all.map(|(to, from)| (to.into(), from)).collect()
        }
        Form::Assigns(Sort::Weak, Sort::Unretained) => {
            vec![(FRESH.into(), SHARED.into()), (ON_B.into(), SHARED.into())]
        }
        Form::Assigns(Sort::Weak, _) => vec![(FRESH.into(), SHARED.into())],
        // A race has its call already.
        _ if operation == Operation::Clear => Vec::new(),
        Form::Takes(Sort::Weak) if operation == Operation::Destroy => vec![(nil, ON_A.into())],
        Form::Takes(Sort::Weak) => vec![(nil, SHARED.into())],
        // What is loaded must outlive the other side's call, or be released during it.
        Form::MayAssign(_, Sort::Weak) => {
            vec![(RESULT.into(), SHARED.into()), (nil, SHARED.into())]
        }
        _ => Vec::new(),
    };
    operands.into_iter().map(|(to, from)| operation.assign(to, from)).collect()
}

/// A race of these sides, after what sets up the variables that they use, and before what shows
/// the state that they leave.
fn program(mut sides: Vec<Vec<Statement>>, setting: Setting) -> Program {
    if setting.is_mirrored {
        sides.reverse();
    }
    let own = |var: Var, side: usize| match var.name {
        OWN.. => Var::plain(var.name + 3 * side as u16),
        _ => var,
    };
    for (number, side) in sides.iter_mut().enumerate() {
        walk_mut(side, &mut |statement| {
            statement.vars_mut(|_, var| *var = own(*var, number));
            if let Statement::Do { key: key @ OWN_KEY, .. } = statement {
                *key = Index::At(1 + number as u32);
            }
        });
    }
    let mut race = Race::of(sides);
    // A move need not be atomic with another read, so that becomes a copy.
    if race.conflict().is_some() {
        walk_mut(&mut race.sides, &mut |statement| {
            if let Statement::Do { operation: operation @ Operation::Move, .. } = statement {
                *operation = Operation::Copy;
            }
        });
    }
    let mut used = Vec::new();
    walk(&race.sides, &mut |statement| {
        statement
            .vars(|sort, var| used.extend((!used.contains(&(sort, *var))).then_some((sort, *var))));
    });
    let copies = |sort, var| {
        let mut copies = Vec::from_iter((0..race.sides.len()).map(|side| own(var, side)));
        copies.dedup();
        copies.retain(|copy| used.contains(&(sort, *copy)));
        copies
    };
    let new = |to| Statement::New { to, kind: setting.kind, body: Vec::new() };
    let uses_b = copies(Sort::Strong, B).len() + copies(Sort::Weak, ON_B).len() > 0;
    let mut statements = Vec::from_iter([new(A)].into_iter().chain(uses_b.then(|| new(B))));
    statements.extend(copies(Sort::Strong, OWNER).into_iter().map(Statement::plain_object));
    statements.extend(copies(Sort::Strong, COMMON).into_iter().map(Statement::plain_object));
    // The shared association and the shared slot each start with the only reference to a value.
    for (setter, is_association) in [(Operation::AttachAtomic, true), (Operation::SetAtomic, false)]
    {
        let mut is_used = false;
        walk(&race.sides, &mut |statement| {
            let is_shared = |it: Operation| it.has(Effect::Atomic) || it == Operation::Attached;
            is_used |= statement
                .operation()
                .is_some_and(|it| is_shared(it) && it.has(Effect::Associates) == is_association);
        });
        let first = [
            Statement::plain_object(FIRST_VALUE),
            setter.assign(COMMON, FIRST_VALUE),
            Operation::Release.of(FIRST_VALUE),
        ];
        statements.extend(first.into_iter().filter(|_| is_used));
    }
    for (var, object) in [(SHARED, A), (ON_A, A), (ON_B, B)] {
        statements.extend(
            copies(Sort::Weak, var).iter().map(|&it| Operation::StoreWeak.assign(it, object)),
        );
    }
    statements.extend(
        copies(Sort::Unretained, SHARED).iter().map(|&it| Operation::Unretained.assign(it, A)),
    );
    if setting.crowd > 0 {
        statements.push(Statement::repeat(setting.crowd, vec![Operation::Retain.assign(CROWD, A)]));
    }
    // The first holder takes `A`'s own reference, so that the sides have the last.
    let holders = copies(Sort::Strong, HELD);
    statements.extend(holders.iter().skip(1).map(|&it| Operation::Retain.assign(it, A)));

    let weak = Vec::from_iter(used.iter().filter(|it| it.0 == Sort::Weak).map(|it| it.1));
    let each = |operation: Operation| weak.iter().map(move |&var| operation.of(var));
    statements.push(Statement::Race(Box::new(race)));
    statements.extend(each(Operation::Load));
    statements.extend(uses_b.then(|| Operation::Release.of(B)));
    statements.extend(each(Operation::Load).filter(|_| uses_b));
    // Destroying first shows a stale registration, and letting `A` go first a missing one.
    statements.extend(each(Operation::Destroy).filter(|_| !setting.is_mirrored));
    walk_mut(&mut statements, &mut |statement| {
        statement.vars_mut(|sort, var| {
            if sort == Sort::Strong && Some(&*var) == holders.first() {
                *var = A;
            }
        });
    });
    statements.into()
}
