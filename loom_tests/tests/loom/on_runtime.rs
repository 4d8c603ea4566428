//! One execution of a program on the runtime.

use crate::program::{Bits, Call, Log, Outcome, Program, TAGGED, Thread, VARIABLES};
use arcspec_loom::raw::{self, Id, Token};
use arcspec_loom::simulation::{self, AtomicPtr, Kernel};
use loom::sync::atomic::Ordering::Relaxed;
use loom::sync::mpsc::channel;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;

/// Both threads use one site, as threads that run the same code do.
const SITE: raw::CallSite = raw::CallSite::new(1);

/// What an unregistered variable holds.
const POISON: Id = 0xDEAD0 as Id;

/// Who owns `a` and `b` when the race begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owners {
    Thread(usize),
    /// Thread 0, which has been paused and begins by resuming.
    Resuming,
}

/// loom's threads take turns on one real thread, so they can share cells that it does not see.
struct World {
    log: Log,
    variables: [AtomicPtr<c_void>; VARIABLES],
    destroyed: RefCell<BTreeSet<usize>>,
    /// A field of each object for each thread. loom fails if a dealloc races with a write.
    fields: RefCell<HashMap<Bits, [loom::cell::Cell<()>; 2]>>,
    pools: RefCell<[Vec<Token>; 2]>,
    /// Which thread has had each page since the last pop or exit.
    pages: RefCell<[Vec<usize>; 2]>,
    first_thread: loom::thread::ThreadId,
}

impl World {
    fn new() -> Self {
        Self {
            log: Log::default(),
            variables: std::array::from_fn(|_| AtomicPtr::new(POISON)),
            destroyed: RefCell::default(),
            fields: RefCell::default(),
            pools: RefCell::default(),
            pages: RefCell::default(),
            first_thread: loom::thread::current().id(),
        }
    }

    fn thread(&self) -> usize {
        (loom::thread::current().id() != self.first_thread).into()
    }

    extern "C" fn on_dealloc(object: Id, world: *mut c_void) {
        // SAFETY: the world outlives its objects.
        let world = unsafe { &*world.cast::<Self>() };
        if let Some(fields) = world.fields.borrow_mut().remove(&object.addr()) {
            fields.iter().for_each(|field| field.set(()));
            world.log.dealloc(world.thread(), object.addr());
        }
    }

    fn create(&self, other_stripe_than: Option<Bits>) -> Bits {
        let new =
            || raw::new_object(Some(Self::on_dealloc), std::ptr::from_ref(self).cast_mut().cast());
        let avoided = other_stripe_than.map(|object| simulation::stripe(object as Id));
        let mut made = vec![new()];
        while Some(simulation::stripe(made[made.len() - 1])) == avoided {
            made.push(new());
        }
        let object = made.pop().unwrap().expose_provenance();
        // SAFETY: they are ours.
        made.into_iter().for_each(|unwanted| unsafe { raw::release(unwanted) });
        self.fields.borrow_mut().insert(object, Default::default());
        object
    }

    /// Under loom, the runtime takes a weak variable to be a simulated atomic.
    fn variable(&self, number: usize) -> *mut Id {
        self.destroyed.borrow_mut().remove(&number);
        std::ptr::from_ref(&self.variables[number]).cast_mut().cast()
    }

    fn call(&self, call: Call) -> Bits {
        let thread = self.thread();
        if matches!(call, Call::Pop | Call::Exit) {
            self.pages.borrow_mut()[thread].clear();
        }
        // SAFETY: every program is valid.
        let result = unsafe { self.dispatch(call, thread) };
        let pages = Vec::from_iter(raw::pool_statistics().pages.iter().map(|page| page.address));
        let mut all = self.pages.borrow_mut();
        assert!(
            pages.iter().all(|page| !all[1 - thread].contains(page)),
            "two threads have one page"
        );
        all[thread] = pages;
        result
    }

    unsafe fn dispatch(&self, call: Call, thread: usize) -> Bits {
        // SAFETY: every program is valid.
        unsafe {
            match call {
                Call::New { other_stripe_than } => return self.create(other_stripe_than),
                Call::Load(variable) => {
                    return raw::load_weak_retained(self.variable(variable)).expose_provenance();
                }
                Call::Write(0) => {}
                Call::Write(object) => self.fields.borrow()[&object][thread].set(()),
                Call::Retain(object) => _ = raw::retain(object as Id),
                Call::Release(object) => raw::release(object as Id),
                Call::Push => {
                    let pool = raw::push();
                    self.pools.borrow_mut()[thread].push(pool);
                }
                Call::Autorelease(object) => _ = raw::autorelease(object as Id),
                Call::Pop => {
                    let pool = self.pools.borrow_mut()[thread].pop();
                    raw::pop(pool.unwrap()).unwrap();
                }
                Call::Return(object) => _ = raw::autorelease_return_to(object as Id, SITE),
                Call::ReturnAndClaim(object) => {
                    _ = raw::claim_at(raw::autorelease_return_to(object as Id, SITE), SITE)
                }
                Call::Init(variable, object) => {
                    _ = raw::init_weak(self.variable(variable), object as Id)
                }
                Call::Store(variable, object) => {
                    _ = raw::store_weak(self.variable(variable), object as Id)
                }
                Call::Copy(to, from) => raw::copy_weak(self.variable(to), self.variable(from)),
                Call::Move(to, from) => raw::move_weak(self.variable(to), self.variable(from)),
                Call::Destroy(variable) => {
                    raw::destroy_weak(self.variable(variable));
                    self.variables[variable].store(POISON, Relaxed);
                    self.destroyed.borrow_mut().insert(variable);
                }
                Call::Exit => simulation::exit_thread(),
            }
        }
        0
    }

    /// Starts the calling thread, so that the race is about the program alone. The owner makes the
    /// objects, and any other thread one that it drops.
    fn start(&self, program: &Program, kernel: Kernel, is_owner: bool) -> Option<[Thread; 2]> {
        if !is_owner {
            // SAFETY: it is ours.
            unsafe { raw::release(raw::new_object(None, null_mut())) };
            return None;
        }
        let (threads, objects) = program.set_up(&|call| self.call(call), &self.log);
        for object in objects.into_iter().filter(|object| self.fields.borrow().contains_key(object))
        {
            // SAFETY: it has fields, so it has not been deallocated.
            assert_eq!(unsafe { raw::is_biased(object as Id) }, kernel != Kernel::Lacking);
        }
        Some(threads)
    }

    fn race(&self, thread: &mut Thread, program: &Program) {
        for &step in &program.steps[self.thread()] {
            thread.run(step, &|call| self.call(call), &self.log);
        }
    }

    fn finish(&self) -> Outcome {
        for (number, variable) in self.variables.iter().enumerate() {
            let bits = variable.load(Relaxed);
            if self.destroyed.borrow().contains(&number) {
                assert_eq!(bits, POISON, "a destroyed variable was written");
            } else {
                assert!(bits.addr() <= TAGGED || bits == POISON, "a variable dangles");
            }
        }
        let outcome = self.log.finish();
        assert_eq!((raw::weak_entry_count(), raw::memory_statistics().taken), (0, 0));
        outcome
    }
}

/// Only the race is explored. Setting up and cleaning up take turns, through messages.
pub fn execute(program: &Arc<Program>, kernel: Kernel, owners: Owners) -> Outcome {
    let world = Rc::new(World::new());
    simulation::start_machine();
    simulation::set_kernel(kernel);

    let owner = usize::from(owners == Owners::Thread(1));
    let threads = Rc::new(RefCell::new(None));
    let start = {
        let (world, program, threads) = (world.clone(), program.clone(), threads.clone());
        move || {
            if let Some(made) = world.start(&program, kernel, world.thread() == owner) {
                *threads.borrow_mut() = Some(made.map(Some));
            }
        }
    };
    let take = move |number: usize| threads.borrow_mut().as_mut().unwrap()[number].take().unwrap();

    let ((to_second, from_first), (to_first, from_second)) = (channel(), channel());
    let other = loom::thread::spawn({
        let (world, program) = (world.clone(), program.clone());
        let (start, take) = (start.clone(), take.clone());
        move || {
            let await_turn = || {
                to_first.send(()).unwrap();
                from_first.recv().unwrap();
            };
            from_first.recv().unwrap();
            start();
            await_turn();
            let mut second = take(1);
            world.race(&mut second, &program);
            await_turn();
            second.clean_up(&|call| world.call(call), &world.log);
        }
    });
    start();
    if owners == Owners::Resuming {
        simulation::pause();
    }
    to_second.send(()).unwrap();
    from_second.recv().unwrap();
    let mut first = take(0);

    to_second.send(()).unwrap();
    simulation::race(|| {
        if owners == Owners::Resuming {
            simulation::resume();
        }
        world.race(&mut first, program);
        from_second.recv().unwrap();
    });

    to_second.send(()).unwrap();
    other.join().unwrap();
    first.clean_up(&|call| world.call(call), &world.log);
    world.finish()
}
