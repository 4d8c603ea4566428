//! Runs a program on a port, and tells an observer all that happens.
//!
//! # Invariants
//!
//! The executor applies these at run time, so they hold whatever legal order a port drains in.
//! Together they meet the precondition of every [`Port`] method.
//!
//! 1. **Objects.** An object that is passed to the port is null; owned by a strong variable;
//!    `self` in its own dealloc; or the thread's `result`, which a pool or hand-off keeps alive
//!    and which every release, claim, pop and dealloc clears.
//! 2. **Pools.** A token is popped only if its pool is open on this thread, and was pushed inside
//!    the running dealloc body or run loop, if there is one.
//! 3. **Weak variables.** They never move, and each is known to be registered or not. If the
//!    program halts or panics they are leaked, since the port may still write to them.
//! 4. **Threads.** One runs at a time, and all have ended before the machine is dropped.

mod cleanup;
mod expect;
mod objects;
mod pools;
mod threads;
mod weak;

pub(crate) use cleanup::clear_weak_variables_last;
pub use cleanup::spell_out_cleanup;
pub use expect::Miss;
pub(crate) use threads::{NoThread, OsThreads, Threads};
pub(crate) use weak::POISON;

use crate::feature::Feature;
use crate::port::{Id, Life, Port, listen};
use crate::program::{Op, Operand, Place, Plan, Sort, Var};
use crate::trace::{Call, Event, Object, Observer};
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

/// A dealloc this deep inside others runs no body, so that no program overflows the stack.
pub const MAX_DEALLOC_DEPTH: u32 = 64;

/// How to run a program.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    /// Whether to run the calls that are valid only under reference behaviour.
    pub strict: bool,
    /// Whether the clean-up loads each weak variable. A load can repair a leak, so soaks do not.
    pub probe: bool,
}

/// How a run ended.
#[derive(Debug)]
pub struct Outcome<O> {
    /// The observer, which has seen the whole run.
    pub observer: O,
    /// The `expect` lines that did not hold.
    pub misses: Vec<Miss>,
    /// How many statements and dealloc bodies were skipped to keep the program valid.
    pub skipped: u64,
}

/// A port, with what the executor keeps for it from one program to the next.
pub(crate) struct Stage<'a, P> {
    pub port: &'a P,
    pub threads: &'a dyn Threads,
    /// Made once, since it can never be freed.
    pub immortal: &'a Cell<Id>,
}

impl<P: Port> Stage<'_, P> {
    /// Runs a program and cleans up after it.
    pub fn execute<O: Observer>(&self, plan: &Plan, options: Options, observer: O) -> Outcome<O> {
        let machine = Machine::new(self, plan, options, observer);
        {
            // SAFETY: the machine outlives the guard.
            let _listening = unsafe { listen(&machine) };
            let _joining = Joining(&machine);
            machine.run_program();
        }
        if !machine.halted.get() {
            drop(ManuallyDrop::into_inner(machine.weak)); // Invariant 3.
        }
        Outcome {
            observer: machine.observer.into_inner(),
            misses: machine.misses.into_inner(),
            skipped: machine.skipped.get(),
        }
    }
}

/// Upholds invariant 4, even if a port panics.
struct Joining<'m, 'a, P: Port, O: Observer>(&'m Machine<'a, P, O>);

impl<P: Port, O: Observer> Drop for Joining<'_, '_, P, O> {
    fn drop(&mut self) {
        let machine = self.0;
        machine.halted.set(machine.halted.get() || std::thread::panicking());
        if machine.halted.get() {
            (0..=machine.plan.slots(Sort::Thread)).for_each(|thread| machine.threads.exit(thread));
        }
    }
}

/// A pointer from the port, and the object that it stands for.
#[derive(Clone, Copy)]
struct Ref {
    id: Id,
    object: Object,
}

impl Ref {
    const NIL: Self = Self { id: std::ptr::null_mut(), object: Object::NIL };

    fn is_nil(self) -> bool {
        self.object == Object::NIL
    }

    /// Interprets a pointer from a call that may give this object or nil.
    #[inline(always)]
    fn recognise(self, id: Id) -> Object {
        match id {
            _ if id.is_null() => Object::NIL,
            _ if id == self.id => self.object,
            _ => Object::STRAY,
        }
    }
}

impl Default for Ref {
    fn default() -> Self {
        Self::NIL
    }
}

/// What the enclosing blocks mean for a statement.
#[derive(Clone, Copy)]
struct Scope<'s> {
    i: u32,
    /// `self`, or nil outside any dealloc.
    dying: Ref,
    local: &'s Cell<Ref>,
    /// Pools at a smaller depth belong to an enclosing body or run loop.
    floor: u32,
    /// Whether the pool just below `floor` is a run loop's.
    in_run_loop: bool,
}

impl<'s> Scope<'s> {
    fn outermost(local: &'s Cell<Ref>, i: u32) -> Self {
        Self { i, dying: Ref::NIL, local, floor: 0, in_run_loop: false }
    }

    fn is_dying(&self, value: Ref) -> bool {
        value.object == self.dying.object && !value.is_nil()
    }
}

struct Machine<'a, P, O> {
    port: &'a P,
    threads: &'a dyn Threads,
    immortal: &'a Cell<Id>,
    plan: &'a Plan<'a>,
    options: Options,
    observer: RefCell<O>,
    halted: Cell<bool>,
    skipped: Cell<u64>,
    misses: RefCell<Vec<Miss>>,

    strong: Box<[objects::Strong]>,
    weak: ManuallyDrop<Box<[weak::Variable]>>,
    unretained: Box<[Cell<Ref>]>,
    pool_names: Box<[Cell<pools::Name>]>,

    objects: RefCell<Vec<objects::Record<'a>>>,
    /// The life of object 0. No other run uses the lives that follow it.
    first_life: Life,
    live: Cell<u32>,
    /// The deallocs since the last `expect dealloc`, if the program has `expect` lines.
    deallocs: RefCell<Vec<Object>>,
    dealloc_depth: Cell<u32>,
    /// While `objc_storeStrong` runs: its variable, and what that should hold.
    storing: Cell<Option<(*const Id, Ref)>>,

    /// The running thread's open pools, outermost first.
    pools: RefCell<Vec<pools::Open>>,
    pushes: Cell<u32>,
    result: Cell<Ref>,
    thread: Cell<usize>,
    /// The state of each thread that has started and is not running.
    parked: RefCell<Vec<Option<threads::Parked>>>,
    /// Whether thread 0 is the caller's, whose exit the program will not see.
    borrowed_thread: Cell<bool>,
    exiting: Cell<bool>,
}

impl<'a, P: Port, O: Observer> Machine<'a, P, O> {
    fn new(stage: &Stage<'a, P>, plan: &'a Plan<'a>, options: Options, observer: O) -> Self {
        fn table<T: Default>(plan: &Plan, sort: Sort) -> Box<[T]> {
            (0..plan.slots(sort)).map(|_| T::default()).collect()
        }
        let mut objects = Vec::with_capacity(32);
        objects.push(objects::Record::NIL);
        Self {
            port: stage.port,
            threads: stage.threads,
            immortal: stage.immortal,
            plan,
            options,
            observer: observer.into(),
            halted: false.into(),
            skipped: 0.into(),
            misses: RefCell::default(),
            strong: table(plan, Sort::Strong),
            weak: ManuallyDrop::new(table(plan, Sort::Weak)),
            unretained: table(plan, Sort::Unretained),
            pool_names: table(plan, Sort::Pool),
            objects: objects.into(),
            first_life: Life::reserve(),
            live: 0.into(),
            deallocs: RefCell::default(),
            dealloc_depth: 0.into(),
            storing: None.into(),
            pools: Vec::with_capacity(16).into(),
            pushes: 0.into(),
            result: Ref::NIL.into(),
            thread: 0.into(),
            parked: RefCell::default(),
            borrowed_thread: true.into(),
            exiting: false.into(),
        }
    }

    fn run_program(&self) {
        let main = || {
            self.run_outermost(&self.plan.program.ops, 0);
            self.observer.borrow_mut().step(None);
            self.give_up_references();
        };
        if self.needs_own_thread() {
            self.borrowed_thread.set(false);
            self.threads.run(0, self, &main);
            self.end_current_thread();
            self.borrowed_thread.set(true);
            self.give_up_references();
        } else {
            main();
        }
        self.give_up_weak_variables();
        self.observer.borrow_mut().step_done();
    }

    /// An autorelease with no pool waits for thread exit, so the thread has to be able to exit.
    /// Starting one costs as much as hundreds of calls, and a pool that is never popped avoids it.
    fn needs_own_thread(&self) -> bool {
        self.options.strict
            && self.plan.features.contains(Feature::Pools)
            && !self.plan.keeps_a_pool
    }

    fn run_outermost(&self, ops: &'a [Op], i: u32) {
        let local = Cell::default();
        self.run(ops, &Scope::outermost(&local, i));
        self.release_any(local.take());
    }

    fn run(&self, ops: &'a [Op], scope: &Scope) {
        let is_step = scope.dying.is_nil();
        for op in ops {
            if self.halted.get() {
                return;
            }
            if is_step {
                self.observer.borrow_mut().step(Some((op, scope.i)));
            }
            self.perform(op, scope);
            if is_step {
                self.observer.borrow_mut().step_done();
            }
        }
    }

    #[inline(always)]
    fn perform(&self, op: &'a Op, scope: &Scope) {
        let slot = |sort, var: &Var| self.plan.slot(sort, *var, scope.i);
        match op {
            Op::Push(pool) => self.push(slot(Sort::Pool, pool)),
            Op::Pop(pool) => self.pop(slot(Sort::Pool, pool), scope),
            Op::New { to, kind, body } => {
                self.new_object(slot(Sort::Strong, to), *kind, body, scope.i)
            }
            Op::Assign { to, how, from } => self.assign(*to, *how, self.read(*from, scope), scope),
            Op::Use(verb, operand) => self.apply(*verb, *operand, scope),
            Op::Weak { to, from, or_nil } => {
                self.store_weak(slot(Sort::Weak, to), self.read(*from, scope), *or_nil);
            }
            Op::Load { to, from } => {
                if let Some(value) = self.load(slot(Sort::Weak, from)) {
                    self.release_any(self.place(*to, scope).replace(value));
                }
            }
            Op::UseWeak(verb, variable) => self.apply_weak(*verb, slot(Sort::Weak, variable)),
            Op::Transfer { to, how, from } => {
                self.transfer(slot(Sort::Weak, to), *how, slot(Sort::Weak, from));
            }
            Op::Unretained { to, from } => {
                self.unretained[slot(Sort::Unretained, to) as usize].set(self.read(*from, scope));
            }
            Op::Repeat { times, stride, body } => self.repeat(*times, *stride, body, scope),
            Op::On { thread, body } => self.on(slot(Sort::Thread, thread), body, scope),
            Op::Exit(thread) => self.exit(slot(Sort::Thread, thread), scope),
            Op::RunLoop(body) => self.run_loop(body, scope),
            Op::Wait => self.wait(scope),
            Op::Expect(expectation) => self.expect(op, expectation, scope),
        }
    }

    fn repeat(&self, times: u32, stride: u32, body: &'a [Op], scope: &Scope) {
        let stride = stride.checked_rem(times).unwrap_or(0);
        let mut scope = Scope { i: 0, ..*scope };
        for _ in 0..times {
            self.run(body, &scope);
            let to_wrap = times - scope.i;
            scope.i = if stride < to_wrap { scope.i + stride } else { stride - to_wrap };
        }
    }

    #[inline(always)]
    fn place<'s>(&'s self, place: Place, scope: &Scope<'s>) -> &'s Cell<Ref> {
        match place {
            Place::Var(var) => {
                &self.strong[self.plan.slot(Sort::Strong, var, scope.i) as usize].value
            }
            Place::Local => scope.local,
        }
    }

    #[inline(always)]
    fn read(&self, operand: Operand, scope: &Scope) -> Ref {
        match operand {
            Operand::Place(place) => self.place(place, scope).get(),
            Operand::Nil => Ref::NIL,
            Operand::Dying => scope.dying,
            Operand::Result => self.result.get(),
        }
    }

    /// Makes one call into the port, unless the program has halted.
    #[inline(always)]
    fn call(&self, call: Call, invoke: impl FnOnce(&P) -> Object) -> Object {
        if !self.emit(Event::Enter(call)) {
            return Object::NIL;
        }
        let result = invoke(self.port);
        self.emit(Event::Leave(call, result));
        result
    }

    /// [`Machine::call`] for a call that returns nothing.
    #[inline(always)]
    fn call_void(&self, call: Call, invoke: impl FnOnce(&P)) {
        self.call(call, |port| {
            invoke(port);
            Object::NIL
        });
    }

    /// Gives whether the program goes on.
    #[inline(always)]
    fn emit(&self, event: Event) -> bool {
        let going = !self.halted.get() && self.observer.borrow_mut().event(event);
        if !going {
            self.halted.set(true);
        }
        going
    }

    fn skip(&self) {
        self.skipped.set(self.skipped.get() + 1);
    }
}
