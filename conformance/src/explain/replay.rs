//! Follows a trace on a model whose state can be read, and fills in the frames.

use super::cuts::{Cut, Run, thread_name};
use super::names::{Name, Names, Series, abridge};
use super::pages::Measured;
use super::{Frame, Page, Slots, State, Thread};
use crate::port::{Activity, Kind};
use crate::program::{Plan, Sort};
use crate::trace::{Call, Event, Naming, Object, Slot};
use arcspec_model::{Client, Entry, Id, Model, Pool};
use std::cell::{Cell, RefCell};

/// A frame with more events than this does not list its calls.
const NARRATED: usize = 32;

pub(super) fn frames(plan: &Plan, run: Run, pages: &Measured) -> Vec<Frame> {
    let Run { trace, pools, cuts } = run;
    let naming = Naming::of_trace(plan, &trace);
    let model = Model::new(Replay {
        plan,
        names: Names::new(plan),
        trace: &trace,
        next: 0.into(),
        thread: 0.into(),
        dealloc_depth: 0.into(),
        book: RefCell::new(Book {
            pushes: pools.into_iter(),
            objects: vec![(Id::Nil, Name::Nil)],
            mortals: Vec::new(),
            immortal: Name::Nil,
            made: vec![0; plan.slots(Sort::Strong)],
            registered: vec![false; plan.slots(Sort::Weak)],
            pools: vec![Vec::new(); plan.slots(Sort::Thread) + 1],
        }),
    });
    let replay = model.client();
    let frame = |cut: Cut| {
        let events = &trace[replay.next.get()..cut.events];
        replay.play(&model, cut.events);
        let book = replay.book.borrow();
        let deallocs = events.iter().filter_map(|event| match event {
            Event::Dealloc(object) => Some(book.objects[object.index()].1),
            _ => None,
        });
        Frame {
            calls: narrate(&naming, events),
            deallocs: replay.names.list(deallocs),
            state: replay.state(&model, &cut, pages),
            ..cut.frame
        }
    };
    cuts.into_iter().map(frame).collect()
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
            Event::Count(..)
            | Event::Leave(Call::Load(_) | Call::LoadAutorelease(_) | Call::Peek(_), _) => {
                naming.event(event)
            }
            _ if dying.is_empty() => continue,
            Event::Leave(Call::New(..), object) => format!("{} is made", naming.object(object)),
            Event::Leave(call, _) if stores_weak(call) => naming.event(event),
            Event::Leave(Call::Count(_), _) => continue,
            Event::Leave(call, _) => naming.call(call),
            _ => continue,
        };
        lines.push(match dying.last() {
            Some(&object) => format!("in {}'s dealloc, {text}", naming.object(object)),
            None => text,
        });
    }
    lines
}

fn stores_weak(call: Call) -> bool {
    call.object().is_some() && !call.variables().is_empty()
}

/// What the model does not know: how the script names things.
struct Book {
    /// The variables of the `push` steps that are still to come.
    pushes: std::vec::IntoIter<Slot>,
    /// By [`Object`].
    objects: Vec<(Id, Name)>,
    /// By the model's number, with whether it is alive.
    mortals: Vec<(Name, bool)>,
    /// The latest name of the one immortal object.
    immortal: Name,
    /// How many objects have been made into each strong variable.
    made: Vec<u32>,
    registered: Vec<bool>,
    /// Each thread's pools, by depth. Those that have been popped stay until the next push.
    pools: Vec<Vec<(Pool, Name)>>,
}

impl Book {
    fn name(&self, id: Id) -> Name {
        match id {
            Id::Nil => Name::Nil,
            Id::Tagged(object) => self.objects[object as usize].1,
            Id::Immortal => self.immortal,
            Id::Object(number) => self.mortals[number as usize].0,
        }
    }
}

struct Replay<'a> {
    plan: &'a Plan<'a>,
    names: Names<'a>,
    trace: &'a [Event],
    next: Cell<usize>,
    thread: Cell<usize>,
    dealloc_depth: Cell<u32>,
    book: RefCell<Book>,
}

impl Client for Replay<'_> {
    /// The trace is the model's own, so its next dealloc is this one.
    fn dealloc(&self, model: &Model<Self>, object: Id) {
        if let Id::Object(number) = object {
            self.book.borrow_mut().mortals[number as usize].1 = false;
        }
        self.dealloc_depth.update(|depth| depth + 1);
        self.play(model, self.trace.len());
        self.dealloc_depth.update(|depth| depth - 1);
    }
}

impl Replay<'_> {
    /// Makes the calls of the trace, up to `end` or to the end of the running dealloc.
    fn play(&self, model: &Model<Self>, end: usize) {
        while self.next.get() < end {
            match self.trace[self.next.replace(self.next.get() + 1)] {
                Event::Enter(call) => self.call(model, call),
                Event::DeallocEnd => return,
                Event::Switch(thread) => {
                    self.thread.set(thread.into());
                    model.switch_to(thread.into());
                }
                _ => {}
            }
        }
    }

    fn call(&self, model: &Model<Self>, call: Call) {
        let id = |object: Object| self.book.borrow().objects[object.index()].0;
        let register = |slot: Slot, registered| {
            self.book.borrow_mut().registered[slot as usize] = registered;
            slot as usize
        };
        match call {
            Call::New(kind, slot) => self.new_object(model, kind, slot),
            Call::Push(depth) => self.open(depth, model.push(), self.name_push()),
            Call::Pop(depth) => {
                let (pool, _) = self.book.borrow().pools[self.thread.get()][depth as usize];
                model.pop(pool);
            }
            Call::RunLoop(activity, depth) => {
                if activity != Activity::Entry {
                    model.run_loop_exit();
                }
                if activity != Activity::Exit {
                    model.run_loop_entry();
                    // No statement can pop it, so it needs no token.
                    self.open(depth, Pool(usize::MAX), Name::Pool("run loop"));
                }
            }
            Call::Exit => model.exit_thread(),
            Call::Retain(object) => _ = model.retain(id(object)),
            Call::Release(object) => model.release(id(object)),
            Call::StoreStrong { old, new } => model.store_strong(id(new), |_| id(old)),
            Call::Autorelease(object) => _ = model.autorelease(id(object)),
            Call::RetainAutorelease(object) => _ = model.autorelease(model.retain(id(object))),
            Call::Return(object) => _ = model.autorelease_return(id(object)),
            Call::RetainReturn(object) => _ = model.autorelease_return(model.retain(id(object))),
            Call::Claim(object) => _ = model.claim(id(object)),
            Call::UnsafeClaim(object) => _ = model.unsafe_claim(id(object)),
            Call::InitWeak(slot, object)
            | Call::StoreWeak(slot, object)
            | Call::InitWeakOrNil(slot, object)
            | Call::StoreWeakOrNil(slot, object) => {
                model.store_weak(register(slot, true), id(object));
            }
            Call::Load(slot) => _ = model.load_weak_retained(slot as usize),
            Call::LoadAutorelease(slot) => _ = model.load_weak(slot as usize),
            Call::Copy { to, from } => model.copy_weak(register(to, true), from as usize),
            Call::Move { to, from } => model.move_weak(register(to, true), from as usize),
            Call::Destroy(slot) => model.destroy_weak(register(slot, false)),
            Call::Peek(_) | Call::Count(_) | Call::Send(_) | Call::Associate(_) => {}
        }
    }

    fn new_object(&self, model: &Model<Self>, kind: Kind, slot: Slot) {
        let book = &mut *self.book.borrow_mut();
        book.made[slot as usize] += 1;
        let name = self.names.variable(Sort::Strong, slot, book.made[slot as usize]);
        let id = match kind {
            Kind::Tagged => Id::Tagged(book.objects.len() as u32),
            Kind::Immortal => {
                book.immortal = name;
                Id::Immortal
            }
            _ => {
                book.mortals.push((name, true));
                model.new_object()
            }
        };
        book.objects.push((id, name));
    }

    fn name_push(&self) -> Name {
        if self.dealloc_depth.get() > 0 {
            return Name::Pool("a dealloc's pool");
        }
        let slot = self.book.borrow_mut().pushes.next();
        self.names.variable(Sort::Pool, slot.expect("each push step is noted"), 1)
    }

    fn open(&self, depth: u32, pool: Pool, name: Name) {
        let pools = &mut self.book.borrow_mut().pools[self.thread.get()];
        pools.truncate(depth as usize);
        pools.push((pool, name));
    }

    fn state(&self, model: &Model<Self>, cut: &Cut, pages: &Measured) -> State {
        let book = self.book.borrow();
        let counts = book.mortals.iter().zip(0..).filter(|((_, alive), _)| *alive);
        let counts = counts.filter_map(|(&(name, _), number)| {
            Some((name, Name::Count(model.count(Id::Object(number))?)))
        });
        let weak = book.registered.iter().zip(0..).filter(|(registered, _)| **registered);
        let weak = weak.map(|(_, slot)| {
            let object = book.name(model.weak_bits(slot as usize));
            (self.names.variable(Sort::Weak, slot, 1), object)
        });
        let threads = cut.threads.iter();
        State {
            threads: threads
                .map(|(thread, tick)| self.thread(model, *thread, pages[tick].clone()))
                .collect(),
            counts: self.names.table(counts, ": "),
            weak: self.names.table(weak, " → "),
        }
    }

    /// Deals the model's entries out to the runtime's pages.
    fn thread(&self, model: &Model<Self>, thread: usize, mut pages: Vec<Page>) -> Thread {
        let book = self.book.borrow();
        model.switch_to(thread);
        let (entries, pending) = (model.entries(), None);
        model.switch_to(self.thread.get());
        let mut pools = book.pools[thread].iter();
        let mut slots = entries.into_iter().filter_map(|entry| match entry {
            Entry::Boundary => pools.next().map(|&(_, name)| name),
            Entry::Release(id) => Some(book.name(id)),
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
        Thread {
            name: thread_name(self.plan, thread),
            pages,
            placeholder: placeholder.map(|name| self.names.spell(name)),
            pending: pending.map(|id| self.names.spell(book.name(id))),
        }
    }
}
