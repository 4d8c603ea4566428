//! The reference model as a port.

use super::{Activity, Claim, Id, Kind, Life, Policy, Port, Return, Setter, Token};
use crate::lang::{Feature, Features};
use arcspec_model::{self as model, Client, Model, Pool};
use std::cell::{Cell, RefCell};
use std::ffi::c_void;

/// The model behind the [`Port`] trait, which is the only way that calls reach it.
/// Its threads are simulated, and its pointers are numbers.
///
/// It takes every kind of object, and treats all mortal kinds alike. A class or a global block is
/// a tagged pointer, which no call can tell from one.
pub struct ModelPort {
    model: Model<Lives>,
    thread: Cell<usize>,
}

/// Each counted object's life and kind, by its number.
#[derive(Default)]
pub struct Lives(RefCell<Vec<(Life, Kind)>>);

impl Lives {
    fn of(&self, id: model::Id) -> (Life, Kind) {
        let model::Id::Object(number) = id else { unreachable!("only counted objects call back") };
        self.0.borrow()[number as usize]
    }
}

impl Client for Lives {
    fn dealloc(&self, _: &Model<Self>, object: model::Id) {
        self.of(object).0.dealloc();
    }

    fn will_release(&self, object: model::Id) {
        if let (life, Kind::Traced) = self.of(object) {
            life.will_release();
        }
    }
}

/// The low two bits say which variant it is, and the others hold its number.
fn encode(id: model::Id) -> Id {
    std::ptr::without_provenance_mut(match id {
        model::Id::Nil => 0,
        model::Id::Tagged(payload) => (payload as usize) << 2 | 1,
        model::Id::Immortal => 2,
        model::Id::Object(number) => (number as usize) << 2 | 3,
    })
}

fn decode(id: Id) -> model::Id {
    let number = (id.addr() >> 2) as u32;
    match id.addr() & 3 {
        0 => model::Id::Nil,
        1 => model::Id::Tagged(number),
        2 => model::Id::Immortal,
        _ => model::Id::Object(number),
    }
}

impl Default for ModelPort {
    fn default() -> Self {
        Self { model: Model::new(Lives::default()), thread: 0.into() }
    }
}

impl ModelPort {
    /// Frees what a finished program left behind.
    pub fn forget_objects(&self) {
        self.model.forget_objects();
        self.model.client().0.borrow_mut().clear();
    }

    /// The model, for reading its state.
    pub fn model(&self) -> &Model<Lives> {
        &self.model
    }

    /// Runs `job` as a simulated thread.
    pub fn as_thread<T>(&self, thread: usize, job: impl FnOnce() -> T) -> T {
        let previous = self.thread.replace(thread);
        self.model.switch_to(thread);
        let result = job();
        self.thread.set(previous);
        self.model.switch_to(previous);
        result
    }
}

impl Port for ModelPort {
    fn features(&self) -> Features {
        Features::all() - Feature::Soaks
    }

    fn new_object(&self, kind: Kind, life: Life) -> Id {
        encode(match kind {
            Kind::Immortal => model::Id::Immortal,
            _ if !kind.is_mortal() => model::Id::Tagged(life.number()),
            _ => {
                self.model.client().0.borrow_mut().push((life, kind));
                self.model.new_object()
            }
        })
    }

    unsafe fn release(&self, object: Id) {
        self.model.release(decode(object));
    }

    unsafe fn retain(&self, object: Id) -> Id {
        encode(self.model.retain(decode(object)))
    }

    fn push(&self) -> Token {
        std::ptr::without_provenance_mut(self.model.push().0)
    }

    unsafe fn pop(&self, pool: Token) {
        self.model.pop(Pool(pool.addr()));
    }

    unsafe fn autorelease(&self, object: Id) -> Id {
        encode(self.model.autorelease(decode(object)))
    }

    unsafe fn store_strong(&self, variable: *mut Id, object: Id) {
        // SAFETY: by the trait's contract, `variable` points at a strong variable.
        let exchange = |new| decode(unsafe { variable.replace(encode(new)) });
        self.model.store_strong(decode(object), exchange);
    }

    unsafe fn autorelease_return(&self, object: Id) -> Id {
        encode(self.model.autorelease_return(decode(object)))
    }

    unsafe fn claim(&self, object: Id) -> Id {
        encode(self.model.claim(decode(object)))
    }

    unsafe fn unsafe_claim(&self, object: Id) -> Id {
        encode(self.model.unsafe_claim(decode(object)))
    }

    unsafe fn return_and_claim(&self, object: Id, by: Return, claim: Claim) -> Id {
        let returned = match by {
            Return::Autorelease => decode(object),
            Return::RetainAutorelease => self.model.retain(decode(object)),
        };
        encode(match claim == Claim::Unsafe {
            true => self.model.return_and_unsafe_claim(returned),
            false => self.model.return_and_claim(returned),
        })
    }

    unsafe fn store_weak(&self, variable: *mut Id, object: Id) -> Id {
        encode(self.model.store_weak(variable.addr(), decode(object)))
    }

    unsafe fn load_weak_retained(&self, variable: *mut Id) -> Id {
        encode(self.model.load_weak_retained(variable.addr()))
    }

    unsafe fn load_weak(&self, variable: *mut Id) -> Id {
        encode(self.model.load_weak(variable.addr()))
    }

    unsafe fn copy_weak(&self, destination: *mut Id, source: *mut Id) {
        self.model.copy_weak(destination.addr(), source.addr());
    }

    unsafe fn move_weak(&self, destination: *mut Id, source: *mut Id) {
        self.model.move_weak(destination.addr(), source.addr());
    }

    unsafe fn destroy_weak(&self, variable: *mut Id) {
        self.model.destroy_weak(variable.addr());
    }

    unsafe fn peek_weak(&self, variable: *mut Id) -> Id {
        encode(self.model.weak_bits(variable.addr()))
    }

    unsafe fn retain_count(&self, object: Id) -> usize {
        self.model.count(decode(object)).unwrap_or(0) as usize
    }

    unsafe fn run_loop(&self, activity: Activity) {
        match activity {
            Activity::Entry => self.model.run_loop_entry(),
            Activity::BeforeWaiting => self.model.run_loop_before_waiting(),
            Activity::Exit => self.model.run_loop_exit(),
        }
    }

    unsafe fn set_associated(&self, owner: Id, key: *const c_void, value: Id, policy: Policy) {
        self.model.set_associated(decode(owner), key.addr(), decode(value), policy);
    }

    unsafe fn get_associated(&self, owner: Id, key: *const c_void) -> Id {
        encode(self.model.get_associated(decode(owner), key.addr()))
    }

    unsafe fn remove_associated(&self, owner: Id) {
        self.model.remove_associated(decode(owner));
    }

    unsafe fn set_property(&self, _: Id, slot: *mut Id, value: Id, _: Setter) {
        // SAFETY: by the trait's contract, `slot` points at a strong variable.
        let exchange = |new| decode(unsafe { slot.replace(encode(new)) });
        self.model.set_property(decode(value), exchange);
    }

    unsafe fn get_property(&self, _: Id, slot: *mut Id, is_atomic: bool) -> Id {
        // SAFETY: by the trait's contract, `slot` points at a strong variable.
        encode(self.model.get_property(decode(unsafe { slot.read() }), is_atomic))
    }

    unsafe fn sync_enter(&self, _: Id) {}

    unsafe fn sync_exit(&self, _: Id) {}

    unsafe fn set_class(&self, _: Id) {}

    unsafe fn send(&self, _: Id, _: Kind) {}

    unsafe fn associate(&self, _: Id, _: Kind) {}
}
