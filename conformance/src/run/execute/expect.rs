//! `expect` lines.

use super::{Executor, Ref, Scope};
use crate::lang::{Expectation, Sort, Statement, Var, statement_text};
use crate::port::Port;
use crate::trace::{Naming, Object, Observer};

/// An `expect` line that did not hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Miss {
    /// Its text.
    pub line: String,
    /// What was found instead.
    pub observed: String,
    /// Tells it from other lines with the same text.
    pub address: usize,
}

/// How many lines can miss in one run before the rest go unrecorded.
const MISSES: usize = 256;

/// How many objects a message lists before it counts the rest.
const LISTED: usize = 12;

impl<P: Port, O: Observer> Executor<'_, P, O> {
    #[cold]
    pub(super) fn expect(&self, statement: &Statement, expectation: &Expectation, scope: &Scope) {
        let address = std::ptr::from_ref(statement).addr();
        let is_news = {
            let misses = self.misses.borrow();
            misses.len() < MISSES && misses.iter().all(|miss| miss.address != address)
        };
        if let Err(observed) = self.evaluate(expectation, scope, is_news)
            && is_news
        {
            self.misses.borrow_mut().push(Miss {
                line: statement_text(self.plan, statement),
                observed,
                address,
            });
            self.observer.borrow_mut().missed();
        }
    }

    /// Naming objects takes time, so it is done only if a miss would be `news`.
    fn evaluate(&self, expectation: &Expectation, scope: &Scope, news: bool) -> Result<(), String> {
        let require = |holds: bool, describe: &dyn Fn(&Naming) -> String| {
            if holds || !news {
                return Ok(());
            }
            let objects = self.objects.borrow();
            Err(describe(&Naming::new(self.plan, objects[1..].iter().map(|record| record.origin))))
        };
        let slot = |sort, var: &Var| self.plan.slot(sort, *var, scope.i);
        let made = |var: &Var| self.strong[slot(Sort::Strong, var) as usize].made.get();
        let record = |value: Ref| self.objects.borrow()[value.object.index()];
        match expectation {
            Expectation::Deallocs(objects) => {
                let deallocs = self.deallocs.take();
                let holds = deallocs.iter().copied().eq(objects.iter().map(|var| made(var).object));
                require(holds, &|naming| describe_deallocs(naming, &deallocs))
            }
            Expectation::Alive(var) | Expectation::Gone(var) | Expectation::Count(var, _)
                if made(var).is_nil() =>
            {
                Err("no object has been made into that variable".into())
            }
            Expectation::Gone(var) => require(record(made(var)).gone, &|_| "it is alive".into()),
            Expectation::Alive(var) | Expectation::Count(var, _) if record(made(var)).gone => {
                Err("it has been deallocated".into())
            }
            Expectation::Alive(_) => Ok(()),
            Expectation::Count(var, _) if !record(made(var)).kind.is_mortal() => {
                Err("it has no count".into())
            }
            Expectation::Count(var, expected) => {
                let count = self.retain_count(made(var));
                require(count == *expected, &|_| format!("its count is {count}"))
            }
            Expectation::Live(expected) => {
                let live = self.live.get();
                require(live == *expected, &|_| format!("{live} alive"))
            }
            Expectation::Holds(sort, var, object) => {
                let slot = slot(*sort, var);
                let held = match sort {
                    Sort::Weak => {
                        let loaded =
                            self.load(slot).ok_or("the weak variable is not registered")?;
                        self.release_any(loaded);
                        loaded
                    }
                    Sort::Unretained => self.unretained[slot as usize].get(),
                    Sort::Strong | Sort::Pool | Sort::Thread => {
                        self.strong[slot as usize].value.get()
                    }
                };
                let holds = held.object == object.as_ref().map_or(Ref::NIL, made).object;
                require(holds, &|naming| format!("it gives {}", naming.object(held.object)))
            }
        }
    }
}

fn describe_deallocs(naming: &Naming, deallocs: &[Object]) -> String {
    let names: Vec<_> = deallocs.iter().take(LISTED).map(|&object| naming.object(object)).collect();
    match deallocs.len() {
        0 => "dealloc none".into(),
        1..=LISTED => format!("dealloc {}", names.join(", ")),
        all => format!("dealloc {} and {} more", names.join(", "), all - LISTED),
    }
}
