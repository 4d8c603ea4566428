//! What can be known of a program without running it.

use super::{Feature, Features, Index, Operation, Program, Sort, Statement, Var};
use super::{MAX_STEPS, MAX_THREADS, MAX_VARIABLES};
use strum::VariantArray;

const SORTS: usize = Sort::VARIANTS.len();

/// One array of variables, and the slots that it takes among those of its sort.
#[derive(Clone, Copy, Debug)]
pub struct Array {
    /// What its elements hold.
    pub sort: Sort,
    /// Its [`Var::name`].
    pub name: u16,
    /// The slot of element 0.
    pub base: u32,
    /// How many elements the program can reach.
    pub length: u32,
}

/// A program with its variables laid out, its features and its cost.
///
/// Arrays are laid out in order of first appearance, so how names are numbered makes no
/// difference, and a printed script replays exactly.
#[derive(Clone, Debug)]
pub struct Plan<'p> {
    /// The program that this describes.
    pub program: &'p Program,
    /// The arrays, in order of first appearance.
    pub arrays: Vec<Array>,
    /// All that the program uses, with what that needs in turn.
    pub features: Features,
    /// The most statements that it can run.
    pub steps: u64,
    /// Whether it has `expect` lines.
    pub expects: bool,
    /// Whether it starts by pushing a pool that it never names again, and so never pops.
    pub keeps_a_pool: bool,
    /// For each name and sort: its array's length while surveying, and then its base.
    bases: Vec<[u32; SORTS]>,
    slots: [u64; SORTS],
}

impl<'p> Plan<'p> {
    /// Surveys `program`, in time that depends only on its text.
    pub fn new(program: &'p Program) -> Self {
        let mut plan = Self {
            program,
            arrays: Vec::with_capacity(24),
            features: Features::empty(),
            steps: 0,
            expects: false,
            keeps_a_pool: false,
            bases: vec![[0; SORTS]; 36],
            slots: [0; SORTS],
        };
        let (first, rest) = program.statements.split_at(program.statements.len().min(1));
        plan.steps = plan.survey(first, 1);
        plan.keeps_a_pool = first.first().and_then(Statement::operation) == Some(Operation::Push);
        plan.steps = plan.survey(rest, 1).saturating_add(plan.steps);
        plan.features = Feature::with_prerequisites(plan.features);
        for array in &mut plan.arrays {
            let base = &mut plan.bases[usize::from(array.name)][array.sort as usize];
            let slots = &mut plan.slots[array.sort as usize];
            array.length = *base;
            array.base = *slots as u32;
            *base = array.base;
            *slots += u64::from(array.length);
        }
        plan
    }

    /// Notes the variables and features of `statements`, where `i` is below `extent`. Gives their cost.
    fn survey(&mut self, statements: &[Statement], extent: u32) -> u64 {
        let mut steps = statements.len() as u64;
        for statement in statements {
            self.features |= statement.features();
            self.expects |= matches!(statement, Statement::Expect(_));
            statement.vars(|sort, var| self.reach(sort, *var, extent));
            steps = steps.saturating_add(match statement {
                Statement::Repeat { times, body, .. } => {
                    let each = self.survey(body, (*times).max(1)).max(1);
                    each.saturating_mul(u64::from(*times))
                }
                _ if statement.body().is_empty() => 0,
                _ => self.survey(statement.body(), extent),
            });
        }
        steps
    }

    #[inline]
    fn reach(&mut self, sort: Sort, Var { name, index }: Var, extent: u32) {
        if usize::from(name) >= self.bases.len() {
            self.bases.resize(usize::from(name) + 1, [0; SORTS]);
        }
        let length = &mut self.bases[usize::from(name)][sort as usize];
        if *length == 0 {
            self.arrays.push(Array { sort, name, base: 0, length: 0 });
        }
        let first = self.arrays[0];
        self.keeps_a_pool &= (sort != Sort::Pool) | (name != first.name);
        *length = (*length).max(match index {
            Index::At(index) => index.saturating_add(1),
            Index::Loop => extent,
        });
    }

    /// The limit that this program is over, if any.
    pub fn excess(&self) -> Option<String> {
        if self.features.contains(Feature::Races) {
            let races =
                self.program.statements.iter().filter(|it| matches!(it, Statement::Race(_)));
            let others = Feature::Threads | Feature::Bodies;
            if races.count() > 1 || self.expects || !self.features.is_disjoint(others) {
                return Some(
                    "a script with a race has no other race, `on` block, dealloc body or `expect` line".into(),
                );
            }
        }
        let (what, limit) = if self.steps > MAX_STEPS {
            ("statements, counting each repetition", MAX_STEPS)
        } else if self.slots.iter().sum::<u64>() > MAX_VARIABLES {
            ("variables, counting each element", MAX_VARIABLES)
        } else if self.slots(Sort::Thread) > MAX_THREADS {
            ("threads", MAX_THREADS as u64)
        } else {
            return None;
        };
        Some(format!("the script has more than {limit} {what}"))
    }

    /// A name above all that the program uses, if it uses any and one is left.
    pub fn unused_name(&self) -> Option<u16> {
        self.arrays.iter().map(|array| array.name).max()?.checked_add(1)
    }

    /// How many variables of this sort there are.
    pub fn slots(&self, sort: Sort) -> usize {
        self.slots[sort as usize] as usize
    }

    /// The slot of `var` when `i` has this value.
    #[inline]
    pub fn slot(&self, sort: Sort, var: Var, i: u32) -> u32 {
        let base = self.bases[usize::from(var.name)][sort as usize];
        base + var.index.value(i)
    }

    /// The spelling of an array's name: its author's, or one by order of appearance.
    pub fn name(&self, sort: Sort, name: u16) -> String {
        if let Some(name) = self.program.names.get(usize::from(name)) {
            return name.clone();
        }
        let letters: &[&str] = match sort {
            Sort::Strong => &["a", "b", "c", "d", "e", "f", "g", "h"],
            Sort::Weak => &["w", "x", "y", "z", "v"],
            Sort::Unretained => &["u"],
            Sort::Pool => &["p", "q", "r", "s"],
            Sort::Thread => &["t"],
        };
        let peers = self.arrays.iter().filter(|array| array.sort == sort);
        let rank = peers.take_while(|array| array.name != name).count();
        match (letters[rank % letters.len()], rank / letters.len()) {
            (letter, 0) => letter.into(),
            (letter, lap) => format!("{letter}{}", lap + 1),
        }
    }

    /// How a script would name the variable in this slot.
    pub fn slot_name(&self, sort: Sort, slot: u32) -> String {
        let holds = |array: &&Array| array.sort == sort && array.base <= slot;
        let array = self.arrays.iter().rfind(holds).expect("a slot is in an array");
        let name = self.name(sort, array.name);
        match array.length {
            1 => name,
            _ => format!("{name}[{}]", slot - array.base),
        }
    }
}
