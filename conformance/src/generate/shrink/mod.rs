//! The one shrinker behind the command, proptest, quickcheck and libFuzzer.
//!
//! Every edit makes a script strictly simpler: fewer statements; or else fewer names, indices or
//! repetitions, or plainer calls. So shrinking ends. Edits are tried in turn, and after one is
//! kept the next try goes on from the same place, until a whole lap keeps none.

mod edits;
mod spread;

#[cfg(test)]
mod tests;

pub use spread::{is_spread, spreads};

use crate::lang::{Context, Feature, Features, Operation, Plan, Program, Script, Statement, Var};
use crate::lang::{spell_out_cleanup, walk, walk_mut};
use crate::trace::Failure;
use edits::{Edit, apply, edits};
use std::collections::HashSet;

/// Edits that take time in proportion to the square of a program's length wait until it is this short.
const SHORT: usize = 32;

/// Whether a failure will do in the place of an earlier one.
pub type Likeness = fn(&Failure, &Failure) -> bool;

/// Shrinks a script that has this failure, on a port with these features. `test` runs a candidate,
/// and gives how it fails. The candidate is kept if that `is_alike` the last failure that was.
///
/// If the failure shows only in the clean-up, the lines that cause it are added to the script.
pub fn shrink(
    script: Script,
    failure: Failure,
    features: Features,
    is_alike: Likeness,
    mut test: impl FnMut(&Script) -> Option<Failure>,
) -> (Script, Failure) {
    if let Some(spread) = by_spreading(&script, &failure, features, &mut test) {
        return spread;
    }
    let (script, failure) = minimise(Shrinker::new(script, features), failure, is_alike, &mut test);
    // Shrinking a script of many objects can end at a few that are lucky.
    if let Some(spread) = by_spreading(&script, &failure, features, &mut test) {
        return spread;
    }
    if let Script::Program(program) = &script
        && failure.position.in_cleanup
    {
        let mut explicit =
            |script: &Script| test(script).filter(|failure| !failure.position.in_cleanup);
        let spelled = Script::Program(spell_out_cleanup(program));
        if is_sensible(&spelled)
            && let Some(again) = explicit(&spelled).filter(|again| again.resembles(&failure))
        {
            return minimise(
                Shrinker::new(spelled, features),
                again,
                Failure::resembles,
                &mut explicit,
            );
        }
    }
    (script, failure)
}

/// The least counts that fail in this process may be too few at another's addresses. If addresses
/// have a say in where the limit is, this gives the script with counts that are well past it.
pub fn with_margin(
    script: &Script,
    failure: &Failure,
    test: &mut dyn FnMut(&Script) -> Option<Failure>,
) -> Option<(Script, Failure)> {
    let Script::Program(program) = script else { return None };
    let longest = spread::table_size(program)
        .filter(|_| !spread::is_spread(script))
        .filter(|_| failure.rule.is_binding())?;
    // The clean-up loads every variable, and so may see what the script's own lines have missed.
    let fails_alike = |again: Failure| {
        again.rule.is_binding() && (failure.position.in_cleanup || !again.position.in_cleanup)
    };
    let mut is_always = |program: &Program, fails: bool| {
        let mut places = spread::displaced(program, spread::MANY_PLACES).filter(is_sensible);
        places.all(|moved| test(&moved).is_some_and(fails_alike) == fails)
    };
    let is_exact = is_always(&spread::with_counts(program, |_| longest), true)
        && is_always(&spread::with_counts(program, |_| longest - 1), false);
    // A loop over most of an array passes a few trials by luck, so it goes over all of it.
    let whole =
        spread::with_counts(program, |times| if times < spread::FILLING { times } else { longest });
    if is_exact && whole == *program && is_always(program, true) {
        return None;
    }
    // Far past the limit, the same fault may show in another way.
    let eighths: &[u32] = if is_exact { &[8] } else { &[32, 16, 12, 10, 9, 8] };
    let larger = eighths.iter().map(|&eighths| {
        Script::Program(spread::with_counts(program, |_| longest.saturating_mul(eighths) / 8))
    });
    let mut larger = larger.filter(is_sensible);
    let mut fails =
        |it: Script| test(&it).filter(|again| again.resembles(failure)).map(|again| (it, again));
    let mut best = larger.find_map(&mut fails)?;
    // Lines that only arranged the heap are no longer needed.
    for index in (0..program.statements.len()).rev() {
        let mut shorter = best.0.program().clone();
        shorter.statements.remove(index);
        best =
            Some(Script::Program(shorter)).filter(is_sensible).and_then(&mut fails).unwrap_or(best);
    }
    Some(best)
}

/// If the failure depends on addresses, the least [`spread`] script that has it.
fn by_spreading(
    script: &Script,
    failure: &Failure,
    features: Features,
    test: &mut dyn FnMut(&Script) -> Option<Failure>,
) -> Option<(Script, Failure)> {
    let Script::Program(program) = script else { return None };
    let can_spread = program.race().is_none() && !Plan::new(program).expects;
    if !features.contains(Feature::Bulk) || !failure.rule.is_binding() || !can_spread {
        return None;
    }
    // A dangling pointer may show in another way at another address. That is still no luck.
    let violates = |moved| test(&moved).is_some_and(|again| again.rule.is_binding());
    // A short loop that fills no table is probably there to try several addresses.
    let is_few = |it: &Statement| matches!(it, Statement::Repeat { times: 2..spread::FILLING, .. });
    let is_suspect = program.statements.len() <= 4 && program.statements.iter().any(is_few);
    let places = if is_suspect { spread::MANY_PLACES } else { spread::FEW_PLACES };
    if spread::displaced(program, places).filter(is_sensible).all(violates) {
        return None;
    }
    let mut fails = |script: &Script| test(script).filter(|again| again.resembles(failure));
    let mut spreads = spreads(program).into_iter().filter(is_sensible);
    let (again, script) = spreads.find_map(|script| Some((fails(&script)?, script)))?;
    let mut still_spread = |script: &Script| spread::is_spread(script).then(|| test(script))?;
    Some(minimise(Shrinker::new(script, features), again, Failure::resembles, &mut still_spread))
}

fn minimise(
    mut shrinker: Shrinker,
    mut failure: Failure,
    is_alike: Likeness,
    test: &mut dyn FnMut(&Script) -> Option<Failure>,
) -> (Script, Failure) {
    let mut still_fails = |candidate: &Script| {
        let again = test(candidate).filter(|again| is_alike(again, &failure));
        again.map(|again| failure = again).is_some()
    };
    while let Some(candidate) = shrinker.propose() {
        if still_fails(&candidate) {
            shrinker.keep(candidate);
        }
    }
    // Sharing names helps to lose statements, but a reader wants a name for each thing.
    let mut script = shrinker.best;
    for at in 1..SHORT {
        if let Some(candidate) = with_fresh_name(&script, at).filter(&mut still_fails) {
            script = candidate;
        }
    }
    (script, failure)
}

/// If statement number `at` gives a name to a second object or pool, `script` with a new name from
/// there on.
fn with_fresh_name(script: &Script, at: usize) -> Option<Script> {
    let mut script = script.clone();
    let program = script.program_mut();
    let mut statements = Vec::new();
    walk(&program.statements, &mut |statement| statements.push(statement));
    let (sort, Var { name, .. }) = statements
        .get(at)
        .filter(|statement| {
            matches!(
                statement,
                Statement::New { .. } | Statement::Do { operation: Operation::Push, .. }
            )
        })?
        .target()?;
    statements[..at]
        .iter()
        .filter_map(|statement| statement.target())
        .find(|&(other, var)| (other, var.name) == (sort, name))?;
    let fresh = Plan::new(program).unused_name().filter(|_| program.names.is_empty())?;
    let mut numbers = 0..;
    walk_mut(&mut program.statements, &mut |statement| {
        if numbers.next() >= Some(at) {
            statement.vars_mut(|other, var| {
                if (other, var.name) == (sort, name) {
                    var.name = fresh
                }
            });
        }
    });
    Some(script)
}

/// Proposes ever simpler scripts.
#[derive(Clone, Debug)]
pub struct Shrinker {
    best: Script,
    features: Features,
    edits: Vec<Edit>,
    next: usize,
    /// How many edits have been tried since one was kept.
    tried: usize,
    /// The text of every script so far. Many edits lead to the same one.
    seen: HashSet<String>,
}

impl Shrinker {
    /// Starts from a script that fails. No proposal needs more than `features`.
    pub fn new(script: Script, features: Features) -> Self {
        Self {
            edits: edits(&script),
            seen: HashSet::from([script.to_string()]),
            features,
            best: script,
            next: 0,
            tried: 0,
        }
    }

    /// The simplest script that is known to fail.
    pub fn best(&self) -> &Script {
        &self.best
    }

    /// The next script to try, or `None` when no edit is left.
    pub fn propose(&mut self) -> Option<Script> {
        while self.tried < self.edits.len() {
            self.next %= self.edits.len();
            let candidate = apply(&self.edits[self.next], self.best.clone());
            self.next += 1;
            self.tried += 1;
            if is_sensible(&candidate)
                && self.features.is_superset(candidate.features())
                && self.seen.insert(candidate.to_string())
            {
                return Some(candidate);
            }
        }
        None
    }

    /// Says that the last proposal fails too.
    pub fn keep(&mut self, candidate: Script) {
        let rank = self.edits[self.next - 1].rank();
        self.edits = edits(&candidate);
        self.next = self.edits.iter().position(|edit| edit.rank() >= rank).unwrap_or(0);
        self.best = candidate;
        self.tried = 0;
    }
}

fn is_sensible(script: &Script) -> bool {
    let program = script.program();
    // A side pops what it leaves open, but a reader should see that.
    let is_balanced = |side: &Statement| {
        let count =
            |operation| side.body().iter().filter(|it| it.operation() == Some(operation)).count();
        count(Operation::Push) == count(Operation::Pop)
    };
    Context::default().allows(&program.statements)
        && Plan::new(program).excess().is_none()
        && program.race().is_none_or(|race| race.sides.iter().all(is_balanced))
}
