//! Runs a program through the safe API.

use crate::program::{Body, Event, Fate, Op, Program, STRONG, Source, Up, WEAK, Weakening};
use arcspec_runtime::run_loop::{RunLoop, RunLoopPool};
use arcspec_runtime::{
    Autoreleased, Out, Pool, PooledIterator, Strong, Weak, autoreleasepool, pool_statistics,
};
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

pub fn run(program: &Program) -> Vec<Event> {
    let world = World(Arc::default());
    world.thread(&program.0);
    // A drop may fill a variable again.
    while let Some(full) = (0..STRONG).find(|&s| world.strong(s).is_some()) {
        world.thread(&[Op::Release(full)].into());
    }
    std::mem::take(&mut world.0.events.lock().unwrap())
}

struct Object {
    number: u32,
    on_drop: Body,
    world: World,
    _field: Option<Strong<Object>>,
}

impl Drop for Object {
    fn drop(&mut self) {
        self.world.note(Event::Dropped(self.number));
        self.world.body(&self.on_drop, &[]);
    }
}

#[derive(Default)]
struct State {
    strong: [Mutex<Option<Strong<Object>>>; STRONG],
    weak: [Mutex<Weak<Object>>; WEAK],
    objects: AtomicU32,
    panics: AtomicU32,
    events: Mutex<Vec<Event>>,
}

type Borrow<'pool> = Option<Autoreleased<'pool, Object>>;

/// A pool that the code can name, and what has been borrowed from it.
struct Scope<'pool>(&'pool Pool, RefCell<Vec<Autoreleased<'pool, Object>>>);

/// Hides a scope's lifetime, so that nested ones fit in one list.
trait Lender {
    fn lend(&self, borrow: &dyn Fn(&Pool) -> Borrow<'_>);
}

impl Lender for Scope<'_> {
    fn lend(&self, borrow: &dyn Fn(&Pool) -> Borrow<'_>) {
        let borrowed = borrow(self.0);
        self.1.borrow_mut().extend(borrowed);
    }
}

/// Innermost first.
type Scopes<'a> = &'a [&'a dyn Lender];

#[derive(Clone)]
struct World(Arc<State>);

impl World {
    fn body(&self, body: &[Op], scopes: Scopes) {
        body.iter().for_each(|op| self.op(op, scopes));
    }

    fn op(&self, op: &Op, scopes: Scopes) {
        match *op {
            Op::New { to, field, ref on_drop } => {
                let field = field.and_then(|s| self.copy(s));
                self.assign(to, Some(self.object(on_drop.clone(), field)));
            }
            Op::Copy { to, from } => self.assign(to, self.copy(from)),
            Op::Release(s) => self.assign(s, None),
            Op::Count(s) => self.strong(s).iter().for_each(|object| self.count(object)),
            Op::Measure => {
                let now = pool_statistics();
                let slots = now.slots_in_use + usize::from(now.placeholder);
                self.note(Event::Measured { slots: slots + usize::from(now.pending_return) });
            }
            Op::Autorelease(s) => self.take(s).into_iter().for_each(Strong::autorelease),
            Op::Burst(objects, ref on_drop) => {
                (0..objects).for_each(|_| Strong::autorelease(self.object(on_drop.clone(), None)));
            }
            Op::Borrow(up, source) => self.lend(up, scopes, &|pool| self.borrow(pool, source)),
            Op::Return { up, from, ref between, fate } => self.lend(up, scopes, &|pool| {
                let returned = pool.returning(self.take(from)?);
                self.body(between, scopes);
                match fate {
                    Fate::Claim(s) => self.assign(s, Some(returned.claim())),
                    Fate::Discard => returned.discard(),
                    Fate::Unclaimed => return Some(returned.unclaimed()),
                }
                None
            }),
            Op::Weaken { to, from, how } => {
                let (mut weak, strong) = (self.weak(to), self.strong(from));
                match how {
                    Weakening::Store => weak.store(strong.as_ref()),
                    Weakening::Set => weak.set(strong.as_ref()),
                    Weakening::Downgrade => {
                        *weak = strong.as_ref().map(Strong::downgrade).unwrap_or_default();
                    }
                }
            }
            Op::CopyWeak { to, from } => {
                let copy = self.weak(from).clone();
                *self.weak(to) = copy;
            }
            Op::Load { to, from } => {
                let loaded = self.weak(from).load();
                self.note(Event::Loaded(loaded.as_ref().map(|object| object.number)));
                self.assign(to, loaded);
            }
            Op::Pool(ref body) => autoreleasepool(|pool| self.body_in(pool, body, scopes)),
            Op::Current(ref body) => Pool::current(|pool| self.body_in(pool, body, scopes)),
            Op::Each(times, ref body) => {
                (0..times).for_each_pooled(|pool, _| self.body_in(pool, body, scopes));
            }
            Op::RunLoop { ref passes, ref observers } => {
                let run_loop = RunLoop::new();
                for observer in observers.iter().cloned() {
                    let world = self.clone();
                    run_loop.observe(observer.order, move |_, activity| {
                        if activity == observer.activity {
                            world.body(&observer.body, &[]);
                        }
                    });
                }
                self.post(&run_loop, passes);
                run_loop.run_until_idle();
            }
            Op::ForeignLoop(ref turns) => {
                let mut pool = RunLoopPool::enter();
                for turn in turns {
                    self.body(turn, scopes);
                    pool.before_waiting().unwrap();
                }
                pool.exit().unwrap();
            }
            Op::Thread(ref body) => self.thread(body),
            Op::Catch(ref body) => self.catch(body, scopes),
            Op::Panic => resume_unwind(Box::new(self.0.panics.fetch_add(1, Relaxed))),
        }
    }

    fn borrow<'pool>(&self, pool: &'pool Pool, source: Source) -> Borrow<'pool> {
        match source {
            Source::Move(s) => Some(pool.autorelease(self.take(s)?)),
            Source::Retain(s) => Some(pool.retain(self.strong(s).as_ref()?)),
            Source::Out(s) => {
                let mut out = Out::new(pool);
                out.set(self.take(s)?);
                out.get()
            }
            Source::Load(w) => {
                let loaded = self.weak(w).load_in(pool);
                self.note(Event::Loaded(loaded.map(|object| object.number)));
                loaded
            }
        }
    }

    /// Code that can name no pool asks for the current one.
    fn lend(&self, up: Up, scopes: Scopes, borrow: &dyn Fn(&Pool) -> Borrow<'_>) {
        match scopes.len() {
            0 => Pool::current(|pool| self.scope(pool, |scope| scope.lend(borrow))),
            open => scopes[up % open].lend(borrow),
        }
    }

    fn body_in(&self, pool: &Pool, body: &[Op], outer: Scopes) {
        self.scope(pool, |scope| self.body(body, &[&[scope], outer].concat()));
    }

    fn scope(&self, pool: &Pool, body: impl FnOnce(&dyn Lender)) {
        let scope = Scope(pool, RefCell::default());
        body(&scope);
        for borrowed in scope.1.take() {
            self.count(borrowed.as_strong());
        }
    }

    /// Queues the first pass, whose last task queues the next.
    fn post(&self, run_loop: &RunLoop, passes: &[Vec<Body>]) {
        let Some((tasks, later)) = passes.split_first() else {
            return;
        };
        for (index, body) in tasks.iter().cloned().enumerate() {
            let world = self.clone();
            let task = move |_: &RunLoop, pool: &Pool| world.body_in(pool, &body, &[]);
            match index % 2 {
                0 => run_loop.handle().post(task).unwrap(),
                _ => run_loop.post(task),
            }
        }
        let (world, later) = (self.clone(), later.to_vec());
        run_loop.post(move |run_loop, _| world.post(run_loop, &later));
    }

    fn thread(&self, body: &Body) {
        let (world, body) = (self.clone(), body.clone());
        let thread = std::thread::spawn(move || world.catch(&body, &[]));
        thread.join().unwrap();
    }

    fn catch(&self, body: &[Op], scopes: Scopes) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| self.body(body, scopes))) {
            let number = panic.downcast().unwrap_or_else(|real| resume_unwind(real));
            self.note(Event::Caught(*number));
        }
    }

    fn object(&self, on_drop: Body, _field: Option<Strong<Object>>) -> Strong<Object> {
        let (number, world) = (self.0.objects.fetch_add(1, Relaxed), self.clone());
        Strong::new(Object { number, on_drop, world, _field })
    }

    fn strong(&self, s: usize) -> MutexGuard<'_, Option<Strong<Object>>> {
        self.0.strong[s].lock().unwrap()
    }

    fn weak(&self, w: usize) -> MutexGuard<'_, Weak<Object>> {
        self.0.weak[w].lock().unwrap()
    }

    fn take(&self, s: usize) -> Option<Strong<Object>> {
        self.strong(s).take()
    }

    fn copy(&self, s: usize) -> Option<Strong<Object>> {
        self.strong(s).clone()
    }

    fn assign(&self, s: usize, new: Option<Strong<Object>>) {
        let old = std::mem::replace(&mut *self.strong(s), new);
        // Apart, since a drop may use the variable.
        drop(old);
    }

    fn count(&self, object: &Strong<Object>) {
        self.note(Event::Counted { object: object.number, count: Strong::count(object) });
    }

    fn note(&self, event: Event) {
        self.0.events.lock().unwrap().push(event);
    }
}
