//! Runs a program on the model. What the API adds to ARC is stated here: where a reference given
//! to an outer pool goes, and which panic reaches the caller.

use crate::program::{Body, Event, Fate, Observer, Op, Program, STRONG, Source, Up};
use arcspec_model::{Client, Id, Model};
use arcspec_runtime::raw::SLOTS_PER_PAGE;
use arcspec_runtime::run_loop::{Activity, POP_ORDER, PUSH_ORDER};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

pub fn run(program: &Program) -> Vec<Event> {
    finished(program).client().events.take()
}

/// The noteworthy things that happen in a program.
pub fn situations(program: &Program) -> BTreeSet<&'static str> {
    finished(program).client().situations.take()
}

fn finished(program: &Program) -> Model<State> {
    let model = Model::new(State::default());
    let world = World::new(&model);
    world.thread(&program.0);
    while let Some(full) = (0..STRONG).find(|&s| world.get(s) != Id::Nil) {
        world.thread(&[Op::Release(full)]);
    }
    model
}

/// An error is a panic, with its number.
type Flow = Result<(), u32>;

#[derive(Default)]
struct State {
    strong: [Cell<Option<Id>>; STRONG],
    /// Each object's drop program and field.
    objects: RefCell<Vec<(Body, Id)>>,
    panics: Cell<u32>,
    thread: Cell<usize>,
    /// The object of the running thread's `Returned`, if that can still take its reference.
    pending: Cell<Option<Id>>,
    unwinding: Cell<bool>,
    /// The first panic of a drop in the innermost release or pop.
    first_panic: Cell<Option<u32>>,
    events: RefCell<Vec<Event>>,
    situations: RefCell<BTreeSet<&'static str>>,
    drops_running: Cell<usize>,
    loops_running: Cell<usize>,
}

impl Client for State {
    fn dealloc(&self, model: &Model<Self>, object: Id) {
        let (world, number) = (World::new(model), number(object).unwrap());
        world.note(Event::Dropped(number));
        world.reach("a drop during unwinding", self.unwinding.get());
        world.reach("a drop inside a drop", self.drops_running.get() > 0);
        let (body, field) = self.objects.borrow()[number as usize].clone();
        self.drops_running.update(|drops| drops + 1);
        let flow = world.body(&body, &mut Vec::new());
        let flow = world.releasing(flow, || model.release(field));
        self.drops_running.update(|drops| drops - 1);
        world.reach("a panic in a drop", flow.is_err());
        let second = flow.is_err() && self.first_panic.get().is_some();
        world.reach("a second panic in one pop", second);
        self.first_panic.update(|first| first.or(flow.err()));
    }
}

fn number(id: Id) -> Option<u32> {
    match id {
        Id::Object(number) => Some(number),
        _ => None,
    }
}

#[derive(Default)]
struct Scope {
    /// False for a loop's pool, and for a pool that was asked for by one operation.
    named: bool,
    set_aside: Vec<Id>,
    borrowed: Vec<Id>,
}

/// Outermost first.
type Scopes = Vec<Scope>;

struct World<'a> {
    model: &'a Model<State>,
    state: &'a State,
}

impl<'a> World<'a> {
    fn new(model: &'a Model<State>) -> Self {
        Self { model, state: model.client() }
    }

    /// The model, for a use of its pools. A `Returned` stands for its call site, and its reference
    /// waits for it only until then.
    fn pools(&self) -> &'a Model<State> {
        if let Some(object) = self.state.pending.take() {
            self.model.autorelease_return(object);
        }
        self.model
    }

    fn autorelease(&self, object: Id) {
        if object != Id::Nil {
            self.pools().autorelease(object);
        }
    }

    fn body(&self, body: &[Op], scopes: &mut Scopes) -> Flow {
        body.iter().try_for_each(|op| self.op(op, scopes))
    }

    fn op(&self, op: &Op, scopes: &mut Scopes) -> Flow {
        let model = self.model;
        match *op {
            Op::New { to, field, ref on_drop } => {
                let field = field.map_or(Id::Nil, |s| model.retain(self.get(s)));
                self.assign(to, self.object(on_drop.clone(), field))?;
            }
            Op::Copy { to, from } => self.assign(to, model.retain(self.get(from)))?,
            Op::Release(s) => self.assign(s, Id::Nil)?,
            Op::Count(s) => self.count(self.get(s)),
            Op::Measure => {
                let pending = usize::from(self.state.pending.get().is_some());
                self.note(Event::Measured { slots: model.entries().len() + pending });
            }
            Op::Autorelease(s) => self.autorelease(self.take(s)),
            Op::Burst(objects, ref on_drop) => {
                (0..objects).for_each(|_| self.autorelease(self.object(on_drop.clone(), Id::Nil)));
            }
            Op::Borrow(up, source) => self.lend(up, scopes, |scopes, lender| {
                let object = match source {
                    Source::Move(s) | Source::Out(s) => self.take(s),
                    Source::Retain(s) => model.retain(self.get(s)),
                    Source::Load(w) => self.load(w),
                };
                self.give(object, scopes, lender, |object| self.autorelease(object));
                scopes[lender].borrowed.push(object);
                Ok(())
            })?,
            Op::Return { up, from, ref between, fate } => {
                self.lend(up, scopes, |scopes, lender| {
                    let object = self.take(from);
                    if object == Id::Nil {
                        return Ok(());
                    }
                    let mut is_returned = false;
                    self.give(object, scopes, lender, |object| {
                        self.pools();
                        self.state.pending.set(Some(object));
                        is_returned = true;
                    });
                    let flow = self.body(between, scopes).and_then(|()| {
                        let is_pending = is_returned
                            && !matches!(fate, Fate::Unclaimed)
                            && self.state.pending.take().is_some();
                        self.receive(object, fate, is_pending, &mut scopes[lender])
                    });
                    if is_returned {
                        self.pools();
                    }
                    flow
                })?
            }
            Op::Weaken { to, from, .. } => _ = model.store_weak(to, self.get(from)),
            Op::CopyWeak { to, from } => model.copy_weak(to, from),
            Op::Load { to, from } => self.assign(to, self.load(from))?,
            Op::Pool(ref body) => self.pool(body, scopes)?,
            Op::Current(ref body) => self.current(body, scopes)?,
            Op::Each(times, ref body) => {
                (0..times).try_for_each(|_| self.pool(body, scopes))?;
                // The call of `next` that ends the iteration has a pool too.
                self.pool(&[], scopes)?;
            }
            Op::RunLoop { ref passes, ref observers } => self.run_loop(passes, observers)?,
            Op::ForeignLoop(ref turns) => {
                self.pools().run_loop_entry();
                scopes.push(Scope::default());
                let flow = turns.iter().try_for_each(|turn| {
                    self.body(turn, scopes)?;
                    self.before_waiting()
                });
                scopes.pop();
                self.releasing(flow, || self.pools().run_loop_exit())?;
            }
            Op::Thread(ref body) => self.thread(body),
            Op::Catch(ref body) => self.catch(body, scopes),
            Op::Panic => return Err(self.state.panics.replace(self.state.panics.get() + 1)),
        }
        Ok(())
    }

    /// Runs a release or a pop to its end, whether or not `flow` is a panic. The first panic of a
    /// drop then goes on, unless the thread is unwinding already.
    fn releasing(&self, flow: Flow, release: impl FnOnce()) -> Flow {
        let State { unwinding, first_panic, .. } = self.state;
        let outer = (unwinding.get(), first_panic.take());
        unwinding.set(outer.0 || flow.is_err());
        release();
        let panic = first_panic.replace(outer.1);
        match (unwinding.replace(outer.0), panic) {
            (false, Some(panic)) => Err(panic),
            _ => flow,
        }
    }

    fn lend(
        &self,
        up: Up,
        scopes: &mut Scopes,
        body: impl FnOnce(&mut Scopes, usize) -> Flow,
    ) -> Flow {
        let named = (0..scopes.len()).rev().filter(|&index| scopes[index].named);
        let lender = named.cycle().nth(up);
        match lender {
            Some(lender) => body(scopes, lender),
            None => self.scope(false, scopes, |scopes| body(scopes, scopes.len() - 1)),
        }
    }

    fn give(&self, object: Id, scopes: &mut Scopes, to: usize, add: impl FnOnce(Id)) {
        if to + 1 == scopes.len() {
            add(object);
        } else {
            self.reach("a borrow through an outer pool", object != Id::Nil);
            scopes[to].set_aside.push(object);
        }
    }

    fn receive(&self, object: Id, fate: Fate, pending: bool, lender: &mut Scope) -> Flow {
        match fate {
            Fate::Claim(s) => {
                self.reach("a claim that is handed the reference", pending);
                self.reach("a claim that comes too late", !pending);
                let claim = if pending { Model::return_and_claim } else { Model::claim };
                self.assign(s, claim(self.pools(), object))?;
            }
            Fate::Discard if pending => {
                self.releasing(Ok(()), || _ = self.model.return_and_unsafe_claim(object))?;
            }
            Fate::Discard => _ = self.pools().unsafe_claim(object),
            Fate::Unclaimed => lender.borrowed.push(object),
        }
        Ok(())
    }

    fn scope(
        &self,
        named: bool,
        scopes: &mut Scopes,
        body: impl FnOnce(&mut Scopes) -> Flow,
    ) -> Flow {
        scopes.push(Scope { named, ..Scope::default() });
        let flow = body(scopes);
        let scope = scopes.pop().unwrap();
        if flow.is_ok() {
            scope.borrowed.into_iter().for_each(|id| self.count(id));
        }
        for object in scope.set_aside {
            self.autorelease(object);
        }
        flow
    }

    fn current(&self, body: &[Op], scopes: &mut Scopes) -> Flow {
        self.scope(true, scopes, |scopes| self.body(body, scopes))
    }

    fn pool(&self, body: &[Op], scopes: &mut Scopes) -> Flow {
        let pool = self.pools().push();
        let flow = self.current(body, scopes);
        let slots = self.model.entries().len() - pool.0;
        self.reach("a pop of more than a page", slots > SLOTS_PER_PAGE);
        self.releasing(flow, || self.pools().pop(pool))
    }

    fn run_loop(&self, passes: &[Vec<Body>], observers: &[Observer]) -> Flow {
        let mut in_order = vec![(PUSH_ORDER, None), (POP_ORDER, None)];
        in_order.extend(observers.iter().map(|each| (each.order, Some(each))));
        in_order.sort_by_key(|&(order, _)| order);
        let has_pool = Cell::new(false);
        let exit = |flow| match has_pool.take() {
            true => self.releasing(flow, || self.pools().run_loop_exit()),
            false => flow,
        };
        let notify = |activity| {
            in_order.iter().try_for_each(|&each| match (each, activity) {
                ((_, Some(observer)), _) if observer.activity == activity => {
                    self.body(&observer.body, &mut Vec::new())
                }
                ((PUSH_ORDER, None), Activity::Entry) => {
                    self.pools().run_loop_entry();
                    has_pool.set(true);
                    Ok(())
                }
                ((POP_ORDER, None), Activity::BeforeWaiting) => self.before_waiting(),
                ((POP_ORDER, None), Activity::Exit) => exit(Ok(())),
                _ => Ok(()),
            })
        };
        let run = || {
            notify(Activity::Entry)?;
            for tasks in passes {
                tasks.iter().try_for_each(|task| self.current(task, &mut Vec::new()))?;
                notify(Activity::BeforeWaiting)?;
                notify(Activity::AfterWaiting)?;
            }
            notify(Activity::Exit)
        };
        let loops = &self.state.loops_running;
        self.reach("a run loop inside a run loop", loops.get() > 0);
        loops.update(|loops| loops + 1);
        let flow = exit(run());
        loops.update(|loops| loops - 1);
        flow
    }

    fn before_waiting(&self) -> Flow {
        let before = self.state.events.borrow().len();
        let flow = self.releasing(Ok(()), || self.pools().run_loop_before_waiting());
        self.reach("a drop before a run loop waits", self.state.events.borrow().len() > before);
        flow
    }

    fn thread(&self, body: &[Op]) {
        let (parent, unwinding) = (self.state.thread.get(), self.state.unwinding.take());
        let switch_to = |thread| {
            self.state.thread.set(thread);
            self.model.switch_to(thread);
        };
        let pending = self.state.pending.take();
        switch_to(parent + 1);
        self.catch(body, &mut Vec::new());
        let before = self.state.events.borrow().len();
        // A panic at thread exit has no caller to reach.
        let _ = self.releasing(Ok(()), || self.pools().exit_thread());
        self.reach("a drop at thread exit", self.state.events.borrow().len() > before);
        switch_to(parent);
        self.state.pending.set(pending);
        self.state.unwinding.set(unwinding);
    }

    fn catch(&self, body: &[Op], scopes: &mut Scopes) {
        if let Err(panic) = self.body(body, scopes) {
            self.note(Event::Caught(panic));
        }
    }

    fn object(&self, on_drop: Body, field: Id) -> Id {
        self.state.objects.borrow_mut().push((on_drop, field));
        self.model.new_object()
    }

    fn get(&self, s: usize) -> Id {
        self.state.strong[s].get().unwrap_or(Id::Nil)
    }

    fn take(&self, s: usize) -> Id {
        self.state.strong[s].take().unwrap_or(Id::Nil)
    }

    fn assign(&self, s: usize, new: Id) -> Flow {
        let old = self.take(s);
        self.state.strong[s].set(Some(new));
        self.releasing(Ok(()), || self.model.release(old))
    }

    fn load(&self, w: usize) -> Id {
        let loaded = self.model.load_weak_retained(w);
        self.reach("a load of a live object", loaded != Id::Nil);
        self.reach("a load of a dying object", loaded != self.model.weak_bits(w));
        self.note(Event::Loaded(number(loaded)));
        loaded
    }

    fn count(&self, id: Id) {
        if let Some(object) = number(id) {
            let count = self.model.count(id).expect("a reference is held") as usize;
            self.note(Event::Counted { object, count });
        }
    }

    fn note(&self, event: Event) {
        self.state.events.borrow_mut().push(event);
    }

    fn reach(&self, situation: &'static str, reached: bool) {
        if reached {
            self.state.situations.borrow_mut().insert(situation);
        }
    }
}
