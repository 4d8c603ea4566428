//! Runs a program on a port, and tells an observer all that happens.
//!
//! # Invariants
//!
//! The executor applies these at run time, so they hold whatever legal order a port drains in.
//! Together they meet the precondition of every [`Port`] method.
//!
//! 1. **Objects.** An object that is passed to the port is null; owned by a strong variable;
//!    in a dealloc that is running; or the thread's `result`, which a pool, hand-off or owner keeps
//!    alive and which every release, set, claim, pop and dealloc clears. `weak-unretained` passes one whose
//!    dealloc waits for it. No two sides of a race change one strong variable.
//! 2. **Pools.** A token is popped only if its pool is open on this thread, and was pushed inside
//!    the running dealloc body or run loop, if there is one.
//! 3. **Weak variables.** They never move, and each is known to be registered or not. If the
//!    program halts or panics they are leaked, since the port may still write to them.
//! 4. **Threads.** One uses the executor at a time, and all have ended before it is dropped. In a
//!    race others use it while one is in the port, so no call's closure touches it.
//! 5. **Owners.** An object whose members or lock a call uses is in its dealloc body, or else a
//!    variable holds it until the call returns or the lock is dropped. No two sides of a race use one member, unless both
//!    do so atomically.

#![deny(clippy::wildcard_enum_match_arm)]

mod cleanup;
mod expect;
mod members;
mod objects;
mod pools;
mod race;
mod returns;
mod threads;
mod weak;

pub use expect::Miss;
pub use members::MAX_OWNERS;
pub use race::Overlap;

use super::threads::Threads;
use crate::lang::{Feature, Index, Operand, Operation, Plan, Sort, Statement, Var, setters};
use crate::port::{Activity, Claim, Id, Life, Port, listen};
use crate::trace::{Call, Event, Object, Observer, Slot, Step};
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

/// How to run a program.
#[derive(Clone, Copy, Debug)]
pub struct Options {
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
pub struct Runner<'a, P> {
    pub port: &'a P,
    pub threads: &'a dyn Threads,
    /// Made once, since it can never be freed.
    pub immortal: &'a Cell<Id>,
    /// What runs the sides of a race at once, for an observer that watches races.
    pub overlap: Option<&'a dyn Overlap>,
}

impl<P: Port> Runner<'_, P> {
    /// Runs a program and cleans up after it.
    pub fn execute<O: Observer>(&self, plan: &Plan, options: Options, observer: O) -> Outcome<O> {
        let executor = Executor::new(self, plan, options, observer);
        {
            // SAFETY: the executor is declared before the guard, and so outlives it.
            let _listening = unsafe { listen(&executor) };
            let _joining = Joining(&executor);
            executor.run_program();
        }
        if !executor.halted.get() {
            drop(ManuallyDrop::into_inner(executor.weak)); // Invariant 3.
        }
        Outcome {
            observer: executor.observer.into_inner(),
            misses: executor.misses.into_inner(),
            skipped: executor.skipped.get(),
        }
    }
}

/// A method of [`Port`] that takes an object and gives it back.
type Method<P> = unsafe fn(&P, Id) -> Id;

/// Upholds invariant 4, even if a port panics.
struct Joining<'m, 'a, P: Port, O: Observer>(&'m Executor<'a, P, O>);

impl<P: Port, O: Observer> Drop for Joining<'_, '_, P, O> {
    fn drop(&mut self) {
        let executor = self.0;
        executor.halted.set(executor.halted.get() || std::thread::panicking());
        if executor.halted.get() {
            (0..=executor.plan.slots(Sort::Thread))
                .for_each(|thread| executor.threads.exit(thread));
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
    /// `self[1]`.
    parent: Ref,
    local: &'s Cell<Ref>,
    /// Pools at a smaller depth belong to an enclosing body or run loop.
    floor: u32,
    /// Whether the pool just below `floor` is a run loop's.
    in_run_loop: bool,
}

impl<'s> Scope<'s> {
    fn outermost(local: &'s Cell<Ref>, i: u32) -> Self {
        Self { i, dying: Ref::NIL, parent: Ref::NIL, local, floor: 0, in_run_loop: false }
    }

    fn is_dying(&self, value: Ref) -> bool {
        (value.object == self.dying.object || value.object == self.parent.object) && !value.is_nil()
    }
}

struct Executor<'a, P, O> {
    port: &'a P,
    threads: &'a dyn Threads,
    immortal: &'a Cell<Id>,
    overlap: Option<&'a dyn Overlap>,
    /// Whether the sides of a race are running.
    overlapping: Cell<bool>,
    /// Pools at a smaller depth are outside the side of a race that is running in series.
    side_floor: Cell<u32>,
    /// The side that is running, from 1, or else 0.
    side: Cell<u8>,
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
    /// How many bodies are running, and how many owners' teardowns they may be inside.
    dealloc_depth: Cell<u32>,
    teardown_depth: Cell<u32>,
    /// The object of this thread's innermost body.
    dying: Cell<Ref>,
    members: RefCell<members::Members>,
    /// How many running calls need a variable to keep their owner.
    pins: Cell<u32>,
    /// While `objc_storeStrong` runs: its variable.
    storing: Cell<Option<*const Cell<Ref>>>,
    /// A return that waits for the claim in the next statement, which makes both calls.
    returning: Cell<Option<(Operation, Ref)>>,

    /// The running thread's open pools, outermost first.
    pools: RefCell<Vec<pools::Open>>,
    pushes: Cell<u32>,
    result: Cell<Ref>,
    /// What the last getter gave. Perhaps only its owner keeps it, which another thread could change.
    got: Cell<Object>,
    thread: Cell<usize>,
    /// The state of each thread that has started and is not running.
    parked: RefCell<Vec<Option<threads::Parked>>>,
    /// Whether thread 0 is the caller's, whose exit the program will not see.
    borrowed_thread: Cell<bool>,
    exiting: Cell<bool>,
}

impl<'a, P: Port, O: Observer> Executor<'a, P, O> {
    fn new(runner: &Runner<'a, P>, plan: &'a Plan<'a>, options: Options, observer: O) -> Self {
        fn table<T: Default>(plan: &Plan, sort: Sort) -> Box<[T]> {
            (0..plan.slots(sort)).map(|_| T::default()).collect()
        }
        let mut objects = Vec::with_capacity(32);
        objects.push(objects::Record::NIL);
        Self {
            port: runner.port,
            threads: runner.threads,
            immortal: runner.immortal,
            overlap: runner.overlap,
            overlapping: false.into(),
            side_floor: 0.into(),
            side: 0.into(),
            plan,
            options: Options {
                strict: options.strict && !plan.features.contains(Feature::Races),
                ..options
            },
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
            teardown_depth: 0.into(),
            dying: Ref::NIL.into(),
            members: RefCell::default(),
            pins: 0.into(),
            storing: None.into(),
            returning: None.into(),
            pools: Vec::with_capacity(16).into(),
            pushes: 0.into(),
            result: Ref::NIL.into(),
            got: Object::NIL.into(),
            thread: 0.into(),
            parked: RefCell::default(),
            borrowed_thread: true.into(),
            exiting: false.into(),
        }
    }

    fn run_program(&self) {
        let main = || {
            self.run_outermost(&self.plan.program.statements, 0, Ref::NIL);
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

    /// `dying` is the object of a dealloc that is waiting for this thread, or nil.
    fn run_outermost(&self, statements: &'a [Statement], i: u32, dying: Ref) {
        let local = Cell::default();
        self.run(statements, &Scope { dying, ..Scope::outermost(&local, i) });
        self.release_any(local.take());
    }

    fn run(&self, statements: &'a [Statement], scope: &Scope) {
        let is_step = O::STEPS_INTO_DEALLOCS || self.dealloc_depth.get() == 0;
        let mut rest = statements;
        while let [statement, following @ ..] = rest
            && !self.halted.get()
        {
            rest = following;
            if is_step {
                self.observer.borrow_mut().step(Some(Step { statement, i: scope.i }));
            }
            self.perform(statement, following, scope);
            if is_step {
                self.observer.borrow_mut().step_done();
            }
        }
    }

    #[inline(always)]
    fn perform(&self, statement: &'a Statement, following: &[Statement], scope: &Scope) {
        let slot = |sort, var: &Var| self.plan.slot(sort, *var, scope.i);
        match statement {
            _ if self.is_pinned(statement, scope) => self.skip(),
            &Statement::Do { operation, to, from, key } => {
                let claims = |next| statement.is_claimed_by(next) && !self.is_pinned(next, scope);
                self.apply(
                    operation,
                    to,
                    from,
                    key,
                    || following.first().is_some_and(claims),
                    scope,
                );
            }
            Statement::New { to, kind, body } => {
                self.new_object(slot(Sort::Strong, to), *kind, body, scope.i)
            }
            Statement::Repeat { times, stride, body } => self.repeat(*times, *stride, body, scope),
            Statement::On { thread, body } => self.on(slot(Sort::Thread, thread), body, scope),
            Statement::RunLoop(body) => self.run_loop(body, scope),
            Statement::Synchronized { object, body } => {
                self.synchronize((*object).into(), || self.run(body, scope), scope);
            }
            Statement::Race(race) => self.race(race, scope),
            Statement::Side(body) => self.side(body, scope.i),
            Statement::Expect(expectation) => self.expect(statement, expectation, scope),
        }
    }

    /// What each operation does. `is_claimed` tells whether the next statement claims its object.
    #[inline(always)]
    fn apply(
        &self,
        operation: Operation,
        to: Operand,
        from: Operand,
        key: Index,
        is_claimed: impl FnOnce() -> bool,
        scope: &Scope,
    ) {
        let weak = |operand| self.slot(Sort::Weak, operand, scope);
        match operation {
            Operation::Retain => self.retain(operation, P::retain, to, from, scope),
            Operation::Release => self.release_operand(from, scope),
            Operation::StoreStrong => self.store_strong(to, self.read(from, scope), scope),
            Operation::Push => self.push(self.slot(Sort::Pool, to, scope)),
            Operation::Pop => self.pop(self.slot(Sort::Pool, from, scope), scope),
            Operation::Autorelease => {
                self.autorelease(operation, P::autorelease, from, false, scope)
            }
            Operation::RetainAutorelease => {
                self.autorelease(operation, P::retain_autorelease, from, false, scope);
            }
            Operation::Return => {
                self.autorelease(operation, P::autorelease_return, from, is_claimed(), scope);
            }
            Operation::RetainReturn => {
                self.autorelease(
                    operation,
                    P::retain_autorelease_return,
                    from,
                    is_claimed(),
                    scope,
                );
            }
            Operation::Claim => self.claim(operation, Claim::Retain, P::claim, to, from, scope),
            Operation::UnsafeClaim => {
                self.claim(operation, Claim::Unsafe, P::unsafe_claim, to, from, scope);
            }
            Operation::UnmarkedClaim => {
                self.claim(operation, Claim::Unmarked, P::unmarked_claim, to, from, scope);
            }
            Operation::Later => {}
            Operation::StoreWeak | Operation::InitWeak => {
                self.store_weak(weak(to), self.read(from, scope));
            }
            Operation::StoreWeakOrNil | Operation::InitWeakOrNil => {
                self.store_weak_or_nil(weak(to), self.read(from, scope));
            }
            Operation::StoreUnretained => {
                self.store_unretained(weak(to), self.slot(Sort::Unretained, from, scope));
            }
            Operation::Load => {
                if let Some(loaded) = self.load(weak(from)) {
                    self.assign(to, loaded, scope);
                }
            }
            Operation::LoadAutorelease => self.load_autorelease(weak(from)),
            Operation::Copy => self.transfer(operation, P::copy_weak, weak(to), weak(from)),
            Operation::Move => self.transfer(operation, P::move_weak, weak(to), weak(from)),
            Operation::Destroy | Operation::Clear => self.destroy(operation, weak(from)),
            Operation::Peek => self.peek(weak(from)),
            Operation::Unretained => {
                let slot = self.slot(Sort::Unretained, to, scope);
                self.unretained[slot as usize].set(self.read(from, scope));
            }
            Operation::Count => self.count(self.read(from, scope), scope),
            Operation::Send => self.message(operation, P::send, self.read(from, scope), scope),
            Operation::Associate => {
                self.message(operation, P::associate, self.read(from, scope), scope);
            }
            Operation::Zero => self.zero(weak(to)),
            Operation::Synchronize | Operation::Unsynchronize => {
                self.synchronize(from, || {}, scope)
            }
            Operation::SetClass => self.set_class(self.read(from, scope), scope),
            setters!() => self.set(operation, to, key.value(scope.i), from, scope),
            Operation::Attached | Operation::Get | Operation::GetAtomic => {
                self.get(operation, from, key.value(scope.i), scope);
            }
            Operation::Detach => self.detach(from, scope),
            Operation::BlockCopy | Operation::BlockRelease | Operation::RetainBlock
                if !self.is_live_block_or_nil(self.read(from, scope), scope) =>
            {
                self.skip()
            }
            Operation::BlockCopy => self.retain(operation, P::block_copy, to, from, scope),
            Operation::RetainBlock => self.retain(operation, P::retain_block, to, from, scope),
            Operation::BlockRelease => self.release_block(from, scope),
            Operation::Wait if scope.in_run_loop => {
                self.observe(operation, Activity::BeforeWaiting, scope.floor - 1);
            }
            Operation::Exit => self.exit(self.slot(Sort::Thread, from, scope), scope),
            // The last three belong to statements that have blocks.
            Operation::Wait | Operation::New | Operation::EnterRunLoop | Operation::ExitRunLoop => {
                self.skip();
            }
        }
    }

    fn repeat(&self, times: u32, stride: u32, body: &'a [Statement], scope: &Scope) {
        let stride = stride.checked_rem(times).unwrap_or(0);
        let mut scope = Scope { i: 0, ..*scope };
        for _ in 0..times {
            self.run(body, &scope);
            let to_wrap = times - scope.i;
            scope.i = if stride < to_wrap { scope.i + stride } else { stride - to_wrap };
        }
    }

    #[inline(always)]
    fn slot(&self, sort: Sort, operand: Operand, scope: &Scope) -> Slot {
        let Operand::Var(var) = operand else { unreachable!("only an object need be no variable") };
        self.plan.slot(sort, var, scope.i)
    }

    /// The strong variable that `operand` names, if it names one.
    #[inline(always)]
    fn place<'s>(&'s self, operand: Operand, scope: &Scope<'s>) -> Option<&'s Cell<Ref>> {
        match operand {
            Operand::Var(var) => {
                Some(&self.strong[self.plan.slot(Sort::Strong, var, scope.i) as usize].value)
            }
            Operand::Local => Some(scope.local),
            Operand::Nil | Operand::Dying | Operand::Parent | Operand::Result => None,
        }
    }

    #[inline(always)]
    fn read(&self, operand: Operand, scope: &Scope) -> Ref {
        match operand {
            Operand::Var(_) | Operand::Local => {
                self.place(operand, scope).map_or(Ref::NIL, Cell::get)
            }
            Operand::Nil => Ref::NIL,
            Operand::Dying => scope.dying,
            Operand::Parent => scope.parent,
            Operand::Result => self.result.get(),
        }
    }

    /// Makes one call into the port, unless the program has halted. `interpret` says which object
    /// the call has given.
    #[inline(always)]
    fn call(
        &self,
        call: Call,
        invoke: impl FnOnce(&P) -> Id,
        interpret: impl FnOnce(Id) -> Object,
    ) -> Object {
        if !self.emit(Event::Enter(call)) {
            return Object::NIL;
        }
        let result = interpret(match self.overlap() {
            None => invoke(self.port),
            Some(overlap) => self.call_in_race(overlap, invoke),
        });
        self.emit(Event::Leave(call, result));
        result
    }

    /// [`Executor::call`] for a call that should give `value` or nil.
    #[inline(always)]
    fn call_giving(&self, call: Call, value: Ref, invoke: impl FnOnce(&P) -> Id) -> Object {
        self.call(call, invoke, |id| match value.recognise(id) {
            Object::STRAY if O::WATCHES_RACES => self.object_at(id),
            object => object,
        })
    }

    /// [`Executor::call`] for a call that returns nothing.
    #[inline(always)]
    fn call_void(&self, call: Call, invoke: impl FnOnce(&P)) {
        let invoke = |port: &P| {
            invoke(port);
            std::ptr::null_mut()
        };
        self.call(call, invoke, |_| Object::NIL);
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
