//! Runs a script on the model, and reads the model's state at each cut.

use super::cuts::{Cut, Run, Tick, thread_name};
use super::names::{Name, Names, Series, abridge};
use super::pages::Measured;
use super::{Frame, Page, Slots, State, Thread};
use crate::lang::{Gives, Kind, Operation, Plan, Sort};
use crate::port::ModelPort;
use crate::run::Reference;
use crate::trace::{Call, Event, Naming, Object, Observer, Slot, Step};
use arcspec_model::{Entry, Id};
use std::collections::BTreeSet;

/// A frame with more events than this does not list its calls.
const NARRATED: usize = 32;

pub(super) fn frames(plan: &Plan, strict: bool, run: Run, pages: &Measured) -> Vec<Frame> {
    let reference = Reference::default();
    let reader = Reader {
        plan,
        model: &reference.model,
        names: Names::new(plan),
        pages,
        cuts: &run.cuts,
        states: Vec::new(),
        tick: 0,
        thread: 0,
        dealloc_depth: 0,
        pushing: None,
        returning: None,
        objects: vec![Name::Nil],
        mortals: Vec::new(),
        alive: BTreeSet::new(),
        immortal: Name::Nil,
        made: vec![0; plan.slots(Sort::Strong)],
        registered: BTreeSet::new(),
        pools: vec![Vec::new(); plan.slots(Sort::Thread) + 1],
    };
    let Reader { names, states, objects, .. } = reference.execute(plan, strict, reader).observer;
    let (naming, mut shown) = (Naming::of_trace(plan, &run.trace), 0);
    let frame = |(cut, state): (&Cut, State)| {
        let events = &run.trace[std::mem::replace(&mut shown, cut.events)..cut.events];
        let deallocs = events.iter().filter_map(|event| match event {
            Event::Dealloc(object) => Some(objects[object.index()]),
            _ => None,
        });
        Frame {
            calls: narrate(&naming, events),
            deallocs: names.list(deallocs),
            state,
            ..cut.frame.clone()
        }
    };
    run.cuts.iter().zip(states).map(frame).collect()
}

/// What the statement alone does not tell: the results of reads, and the calls of dealloc bodies.
fn narrate(naming: &Naming, events: &[Event]) -> Vec<String> {
    let (mut lines, mut dying) = (Vec::new(), Vec::new());
    for &event in events.iter().take_while(|_| events.len() <= NARRATED) {
        let text = match event {
            Event::Dealloc(object) => {
                dying.push(object);
                continue;
            }
            Event::DeallocEnd => {
                dying.pop();
                continue;
            }
            Event::Count(..) => naming.event(event),
            Event::Leave(call, object) => match call.operation.row().gives {
                Gives::Loaded | Gives::Member => naming.event(event),
                _ if dying.is_empty() || call.operation == Operation::Count => continue,
                _ if call.operation == Operation::New => {
                    format!("{} is made", naming.object(object))
                }
                Gives::Stored => naming.event(event),
                Gives::Nothing | Gives::Argument | Gives::Value => naming.call(call),
            },
            _ => continue,
        };
        lines.push(match dying.last() {
            Some(&object) => format!("in {}'s dealloc, {text}", naming.object(object)),
            None => text,
        });
    }
    lines
}

/// Keeps what the model does not know, which is how the script names things.
struct Reader<'a> {
    plan: &'a Plan<'a>,
    model: &'a ModelPort,
    names: Names<'a>,
    pages: &'a Measured,
    cuts: &'a [Cut],
    /// The state at each cut so far.
    states: Vec<State>,
    tick: Tick,
    thread: usize,
    dealloc_depth: u32,
    /// The pool variable that the running step gives a value to.
    pushing: Option<Slot>,
    /// An object that has been returned to the claim in the next statement.
    returning: Option<Object>,
    /// By [`Object`].
    objects: Vec<Name>,
    /// By the model's number.
    mortals: Vec<Object>,
    /// The model's numbers of the objects whose dealloc has not begun.
    alive: BTreeSet<u32>,
    /// The latest name of the one immortal object.
    immortal: Name,
    /// How many objects have been made into each strong variable.
    made: Vec<u32>,
    registered: BTreeSet<Slot>,
    /// Each thread's pools, by depth. Those that have been popped stay until the next push.
    pools: Vec<Vec<Name>>,
}

impl Observer for Reader<'_> {
    fn event(&mut self, event: Event) -> bool {
        match event {
            Event::Enter(call) => self.call(call),
            Event::Leave(call, _) if call.operation == Operation::Wait => {
                self.open(call.depth(), Name::Pool("run loop"));
            }
            Event::Dealloc(object) => {
                let number = self.mortals.partition_point(|other| other.0 < object.0);
                self.alive.remove(&(number as u32));
                self.dealloc_depth += 1;
            }
            Event::DeallocEnd => self.dealloc_depth -= 1,
            Event::Switch(thread) => self.thread = thread.into(),
            _ => {}
        }
        true
    }

    fn step(&mut self, step: Option<Step>) {
        self.step_done();
        self.pushing = step.and_then(|Step { statement, i }| {
            let (sort, var) = statement.target()?;
            Some(self.plan.slot(sort, var, i))
        });
    }

    fn visit_done(&mut self) {
        self.step_done();
    }

    fn step_done(&mut self) {
        self.tick += 1;
        while let Some(cut) = self.cuts.get(self.states.len()).filter(|cut| cut.tick == self.tick) {
            self.states.push(self.state(cut));
        }
    }

    fn returning(&mut self, object: Object) {
        self.returning = Some(object);
    }
}

impl Reader<'_> {
    fn call(&mut self, call: Call) {
        self.returning = None;
        match (call.operation, self.pushing) {
            (Operation::New, _) => self.new_object(call.kind, call.to),
            (Operation::Push, Some(slot)) if self.dealloc_depth == 0 => {
                self.open(call.depth(), self.names.variable(Sort::Pool, slot, 1));
            }
            (Operation::Push, _) => self.open(call.depth(), Name::Pool("a dealloc's pool")),
            (Operation::EnterRunLoop, _) => self.open(call.depth(), Name::Pool("run loop")),
            (Operation::Destroy | Operation::Clear, _) => _ = self.registered.remove(&call.from),
            _ => self.registered.extend(call.variables()),
        }
    }

    fn new_object(&mut self, kind: Kind, slot: Slot) {
        self.made[slot as usize] += 1;
        let name = self.names.variable(Sort::Strong, slot, self.made[slot as usize]);
        if kind == Kind::Immortal {
            self.immortal = name;
        } else if kind.is_mortal() {
            self.alive.insert(self.mortals.len() as u32);
            self.mortals.push(Object(self.objects.len() as u32));
        }
        self.objects.push(name);
    }

    fn open(&mut self, depth: u32, name: Name) {
        let pools = &mut self.pools[self.thread];
        pools.truncate(depth as usize);
        pools.push(name);
    }

    fn name(&self, id: Id) -> Name {
        match id {
            Id::Nil => Name::Nil,
            Id::Tagged(object) => self.objects[object as usize],
            Id::Immortal => self.immortal,
            Id::Object(number) => self.objects[self.mortals[number as usize].index()],
        }
    }

    fn state(&self, cut: &Cut) -> State {
        let model = self.model.model();
        let counts = self.alive.iter().map(|&number| Id::Object(number));
        let counts = counts.filter_map(|id| Some((self.name(id), Name::Count(model.count(id)?))));
        // The executor keeps weak variables in one array, so their addresses are in order of slot.
        let weak = self.registered.iter().zip(model.weak_variables()).map(|(&slot, address)| {
            (self.names.variable(Sort::Weak, slot, 1), self.name(model.weak_bits(address)))
        });
        let thread =
            |(thread, tick): &(usize, Tick)| self.thread(*thread, self.pages[tick].clone());
        State {
            threads: cut.threads.iter().map(thread).collect(),
            counts: self.names.table(counts, ": "),
            weak: self.names.table(weak, " → "),
        }
    }

    /// Deals the model's entries out to the runtime's pages.
    fn thread(&self, thread: usize, mut pages: Vec<Page>) -> Thread {
        let entries = self.model.as_thread(thread, || self.model.model().entries());
        let mut pools = self.pools[thread].iter();
        let mut slots = entries.into_iter().filter_map(|entry| match entry {
            Entry::Boundary => pools.next().copied(),
            Entry::Release(id) => Some(self.name(id)),
        });
        let spell = |series: Series| match series.first.0.is_pool() {
            true => Slots::Boundary(self.names.series(series)),
            false => Slots::Entry(self.names.series(series)),
        };
        for page in &mut pages {
            let rows = slots.by_ref().take(page.used).map(|name| (name, Name::Nil));
            page.slots = abridge(rows, spell, Slots::Omitted);
        }
        let placeholder = slots.next().filter(|name| name.is_pool());
        let pending =
            self.returning.filter(|&object| thread == self.thread && object != Object::NIL);
        Thread {
            name: thread_name(self.plan, thread),
            pages,
            placeholder: placeholder.map(|name| self.names.spell(name)),
            pending: pending.map(|object| self.names.spell(self.objects[object.index()])),
        }
    }
}
