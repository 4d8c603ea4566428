//! The reference model of Objective-C's autorelease pools, reference counts, return-value
//! handshake, zeroing weak references, and what objects own.
//!
//! It is written to be read as a specification: a `Vec` of entries for each thread, a `HashMap` of
//! weak variables, and one short method for each of Clang's ARC entry points. Objects are numbers
//! that are never reused, and threads are simulated, so nothing here can dangle or race.
//!
//! ```
//! use arcspec_model::{Client, Id, Model};
//! use std::cell::RefCell;
//!
//! #[derive(Default)]
//! struct Log(RefCell<Vec<Id>>);
//!
//! impl Client for Log {
//!     fn dealloc(&self, _: &Model<Self>, object: Id) {
//!         self.0.borrow_mut().push(object);
//!     }
//! }
//!
//! let model = Model::new(Log::default());
//! let pool = model.push();
//! let a = model.autorelease(model.new_object());
//! let b = model.autorelease(model.new_object());
//! model.pop(pool);
//! assert_eq!(*model.client().0.borrow(), [b, a]);
//! ```
//!
//! # Panics
//!
//! A call that breaks its precondition panics: using an object that has been freed, or popping a
//! pool that is not open.

#![forbid(unsafe_code)]

mod owning;

pub use owning::{Key, Policy};

use rustc_hash::FxHashMap as HashMap;
use std::cell::{RefCell, RefMut};

/// What an `id` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Id {
    /// The null object.
    Nil,
    /// A tagged pointer, with its payload. It has no count and never enters a pool.
    Tagged(u32),
    /// An object that ignores retain and release, but enters pools like any other.
    Immortal,
    /// A counted object. They are numbered from zero in order of creation.
    Object(u32),
}

/// One slot of a thread's stack of pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// The start of a pool.
    Boundary,
    /// A release that is owed to this object.
    Release(Id),
}

/// A pool's token: the position of its boundary among its thread's entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool(pub usize);

/// The address of a weak variable. Any number serves.
pub type Weak = usize;

/// The program that the model calls back into.
pub trait Client: Sized {
    /// Runs where `-dealloc` would, and may call the model again.
    fn dealloc(&self, model: &Model<Self>, object: Id);

    /// Runs just before each release of a live object takes effect.
    fn will_release(&self, _object: Id) {}
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Live { count: u64 },
    Deallocating,
    Freed,
}

#[derive(Default)]
struct Thread {
    entries: Vec<Entry>,
    /// The pool of each run loop that is running, outermost first.
    run_loops: Vec<Pool>,
}

/// The state of one process.
pub struct Model<C> {
    client: C,
    objects: RefCell<Vec<Life>>,
    weak: RefCell<HashMap<Weak, Id>>,
    associations: RefCell<HashMap<Id, owning::Associations>>,
    threads: RefCell<Vec<Thread>>,
    current: std::cell::Cell<usize>,
}

/// Objects and counts.
impl<C: Client> Model<C> {
    /// A process with no objects, running on thread 0.
    pub fn new(client: C) -> Self {
        Self {
            client,
            objects: RefCell::default(),
            weak: RefCell::default(),
            associations: RefCell::default(),
            threads: RefCell::new(vec![Thread::default()]),
            current: 0.into(),
        }
    }

    /// The client given to [`Model::new`].
    pub fn client(&self) -> &C {
        &self.client
    }

    /// A new object with a count of one.
    pub fn new_object(&self) -> Id {
        let mut objects = self.objects.borrow_mut();
        objects.push(Life::Live { count: 1 });
        Id::Object(objects.len() as u32 - 1)
    }

    /// Forgets every object, so that numbering starts again. Nothing may refer to one.
    pub fn forget_objects(&self) {
        self.objects.borrow_mut().clear();
    }

    /// The count of a live counted object, and `None` for anything else.
    pub fn count(&self, id: Id) -> Option<u64> {
        match self.life(id)? {
            Life::Live { count } => Some(count),
            Life::Deallocating => None,
            Life::Freed => panic!("{id:?} is used after it was freed"),
        }
    }

    /// `objc_retain`. Once deallocation has begun, nothing brings an object back.
    pub fn retain(&self, id: Id) -> Id {
        if let Some(count) = self.count(id) {
            self.set_life(id, Life::Live { count: count + 1 });
        }
        id
    }

    /// `objc_release`. The last one runs the dealloc body, gives up what the object owns, and only
    /// then frees it.
    pub fn release(&self, id: Id) {
        let Some(count) = self.count(id) else { return };
        self.client.will_release(id);
        if count > 1 {
            self.set_life(id, Life::Live { count: count - 1 });
        } else {
            self.set_life(id, Life::Deallocating);
            self.client.dealloc(self, id);
            self.remove_associated(id);
            self.set_life(id, Life::Freed);
        }
    }

    /// `objc_storeStrong`. `exchange` writes the variable and gives back its old value.
    pub fn store_strong(&self, id: Id, exchange: impl FnOnce(Id) -> Id) {
        self.release(exchange(self.retain(id)));
    }

    fn life(&self, id: Id) -> Option<Life> {
        match id {
            Id::Object(number) => Some(self.objects.borrow()[number as usize]),
            Id::Nil | Id::Tagged(_) | Id::Immortal => None,
        }
    }

    fn set_life(&self, id: Id, life: Life) {
        if let Id::Object(number) = id {
            self.objects.borrow_mut()[number as usize] = life;
        }
    }
}

/// Autorelease pools.
impl<C: Client> Model<C> {
    /// `objc_autoreleasePoolPush`.
    pub fn push(&self) -> Pool {
        let entries = &mut self.thread().entries;
        entries.push(Entry::Boundary);
        Pool(entries.len() - 1)
    }

    /// `objc_autoreleasePoolPop`. It also pops every pool inside this one.
    pub fn pop(&self, Pool(boundary): Pool) {
        let open = self.thread().entries.get(boundary) == Some(&Entry::Boundary);
        assert!(open, "the pool at {boundary} is not open");
        self.drain_to(boundary);
    }

    /// `objc_autorelease`. With no pool in place, the entry waits for the thread's exit.
    pub fn autorelease(&self, id: Id) -> Id {
        if self.can_enter_pool(id) {
            self.thread().entries.push(Entry::Release(id));
        }
        id
    }

    /// The current thread's entries, oldest first.
    pub fn entries(&self) -> Vec<Entry> {
        self.thread().entries.clone()
    }

    /// Releases newest first, so whatever a dealloc adds goes next.
    fn drain_to(&self, length: usize) {
        while self.thread().entries.len() > length {
            let newest = self.thread().entries.pop();
            if let Some(Entry::Release(id)) = newest {
                self.release(id);
            }
        }
    }

    /// An entry for a deallocating object would outlive it, so it is dropped.
    fn can_enter_pool(&self, id: Id) -> bool {
        id == Id::Immortal || self.count(id).is_some()
    }
}

/// The return-value handshake. A hand-off belongs to its call site: it succeeds exactly when the
/// claim directly follows the call that returned the object.
impl<C: Client> Model<C> {
    /// `objc_autoreleaseReturnValue`, to a caller that does not claim the object at once.
    pub fn autorelease_return(&self, id: Id) -> Id {
        self.autorelease(id)
    }

    /// `objc_retainAutoreleasedReturnValue`, anywhere but directly after a return. Whoever got
    /// that return may be counting on the pool to keep the object, so the claim must not take it.
    pub fn claim(&self, id: Id) -> Id {
        self.retain(id)
    }

    /// `objc_unsafeClaimAutoreleasedReturnValue`, anywhere but directly after a return.
    pub fn unsafe_claim(&self, id: Id) -> Id {
        id
    }

    /// A return that its caller claims at once. The reference changes hands, and no pool sees it.
    pub fn return_and_claim(&self, id: Id) -> Id {
        id
    }

    /// A return that its caller gives to the unsafe claim at once, which releases the reference.
    pub fn return_and_unsafe_claim(&self, id: Id) -> Id {
        self.release(id);
        id
    }
}

/// Weak references.
impl<C: Client> Model<C> {
    /// `objc_initWeak`, `objc_storeWeak` and their `OrNil` forms.
    pub fn store_weak(&self, variable: Weak, id: Id) -> Id {
        let stored = self.unless_dying(id);
        self.weak.borrow_mut().insert(variable, stored);
        stored
    }

    /// `objc_loadWeakRetained`.
    pub fn load_weak_retained(&self, variable: Weak) -> Id {
        self.retain(self.unless_dying(self.weak_bits(variable)))
    }

    /// `objc_loadWeak`.
    pub fn load_weak(&self, variable: Weak) -> Id {
        self.autorelease(self.load_weak_retained(variable))
    }

    /// `objc_copyWeak`.
    pub fn copy_weak(&self, destination: Weak, source: Weak) {
        self.store_weak(destination, self.weak_bits(source));
    }

    /// `objc_moveWeak`.
    pub fn move_weak(&self, destination: Weak, source: Weak) {
        self.copy_weak(destination, source);
        self.store_weak(source, Id::Nil);
    }

    /// `objc_destroyWeak`.
    pub fn destroy_weak(&self, variable: Weak) {
        self.weak.borrow_mut().remove(&variable);
    }

    /// What the variable's memory holds: its object until that is freed, and then null.
    pub fn weak_bits(&self, variable: Weak) -> Id {
        match self.weak.borrow().get(&variable) {
            Some(&id) if self.life(id) != Some(Life::Freed) => id,
            _ => Id::Nil,
        }
    }

    /// The variables that have not been destroyed, in order.
    pub fn weak_variables(&self) -> Vec<Weak> {
        let mut variables = Vec::from_iter(self.weak.borrow().keys().copied());
        variables.sort_unstable();
        variables
    }

    fn unless_dying(&self, id: Id) -> Id {
        match self.life(id) {
            Some(Life::Deallocating) => Id::Nil,
            _ => id,
        }
    }
}

/// Threads and run loops.
impl<C: Client> Model<C> {
    /// Makes later calls come from this thread.
    pub fn switch_to(&self, thread: usize) {
        let mut threads = self.threads.borrow_mut();
        while threads.len() <= thread {
            threads.push(Thread::default());
        }
        self.current.set(thread);
    }

    /// Ends the current thread, which drains all that it has left. Its number may be used again.
    pub fn exit_thread(&self) {
        self.drain_to(0);
        self.thread().run_loops.clear();
    }

    /// A run loop starts: it pushes a pool.
    pub fn run_loop_entry(&self) {
        let pool = self.push();
        self.thread().run_loops.push(pool);
    }

    /// The innermost run loop is about to wait: it pops its pool and pushes another.
    pub fn run_loop_before_waiting(&self) {
        self.run_loop_exit();
        self.run_loop_entry();
    }

    /// The innermost run loop ends: it pops its pool.
    pub fn run_loop_exit(&self) {
        let pool = self.thread().run_loops.pop();
        self.pop(pool.expect("no run loop is running"));
    }

    fn thread(&self) -> RefMut<'_, Thread> {
        RefMut::map(self.threads.borrow_mut(), |all| &mut all[self.current.get()])
    }
}
