//! The [`Port`] trait, through which the suite drives a runtime.

mod builtin;
mod description;
pub(crate) mod library;
mod life;
mod model;

pub use crate::lang::Kind;
pub use arcspec_model::Policy;
pub use builtin::Builtin;
pub(crate) use description::{Description, global_symbol, is_instrumented, usable_features};
pub use life::Life;
pub(crate) use life::{Listener, listen};
pub(crate) use model::ModelPort;

use crate::lang::Features;
use std::ffi::c_void;

/// An object pointer, or null.
pub type Id = *mut c_void;

/// What a push returns. It is opaque: it may be null, or equal to another open pool's.
pub type Token = *mut c_void;

/// A moment in a run loop's cycle at which its pool observers act.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// The loop starts, and pushes a pool.
    Entry = 1,
    /// The loop is about to wait: it pops its pool and pushes another.
    BeforeWaiting = 32,
    /// The loop ends, and pops its pool.
    Exit = 128,
}

/// The call with which a function returns an object at +0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Return {
    /// `objc_autoreleaseReturnValue`.
    Autorelease,
    /// `objc_retainAutoreleaseReturnValue`.
    RetainAutorelease,
}

/// The call with which its caller takes that object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Claim {
    /// `objc_retainAutoreleasedReturnValue`.
    Retain,
    /// `objc_unsafeClaimAutoreleasedReturnValue`.
    Unsafe,
    /// `objc_claimAutoreleasedReturnValue`, whose call site has no marker instruction.
    Unmarked,
}

/// The call with which a property is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setter {
    /// Whether it is safe against other threads' atomic getters and setters.
    pub is_atomic: bool,
    /// Whether it stores a copy. The suite's objects are immutable, so that must retain them.
    pub copies: bool,
    /// Whether it is one such as `objc_setProperty_atomic`, and not `objc_setProperty` itself.
    pub is_fused: bool,
}

/// A runtime under test.
///
/// Write [`features`](Port::features), [`new_object`](Port::new_object),
/// [`release`](Port::release) and the methods of each feature that you list. The suite calls no
/// others. Where Clang's document defines an entry point by equivalent code, that is the default.
///
/// # Safety
///
/// The caller of each `unsafe` method meets the precondition that Clang's document gives for the
/// entry point: an object is null or valid, a pool is open on this thread, and a weak variable is
/// registered or null, except for the destination of an init, copy or move.
#[expect(clippy::missing_safety_doc, reason = "one contract covers every method")]
pub trait Port {
    /// The entry points, hooks and kinds of object that this port has.
    fn features(&self) -> Features;

    /// A new object at +1, which calls [`Life::dealloc`] where `-dealloc` would run.
    fn new_object(&self, kind: Kind, life: Life) -> Id;

    /// `objc_release`.
    unsafe fn release(&self, object: Id);

    /// `objc_retain`.
    unsafe fn retain(&self, _object: Id) -> Id {
        unwritten("retain")
    }

    /// `objc_autoreleasePoolPush`.
    fn push(&self) -> Token {
        unwritten("push")
    }

    /// `objc_autoreleasePoolPop`.
    unsafe fn pop(&self, _pool: Token) {
        unwritten("pop")
    }

    /// `objc_autorelease`.
    unsafe fn autorelease(&self, _object: Id) -> Id {
        unwritten("autorelease")
    }

    /// `objc_retainAutorelease`.
    unsafe fn retain_autorelease(&self, object: Id) -> Id {
        // SAFETY: the trait's contract, and the retain gives the reference to autorelease.
        unsafe { self.autorelease(self.retain(object)) }
    }

    /// `objc_storeStrong`.
    unsafe fn store_strong(&self, variable: *mut Id, object: Id) {
        // SAFETY: the trait's contract, and the variable owns its old value.
        unsafe { self.release(variable.replace(self.retain(object))) }
    }

    /// `objc_autoreleaseReturnValue`, to a caller that does not claim the object.
    unsafe fn autorelease_return(&self, object: Id) -> Id {
        // SAFETY: the caller meets the trait's contract, which is the same for this call.
        unsafe { self.autorelease(object) }
    }

    /// `objc_retainAutoreleaseReturnValue`.
    unsafe fn retain_autorelease_return(&self, object: Id) -> Id {
        // SAFETY: the trait's contract, and the retain gives the reference to return.
        unsafe { self.autorelease_return(self.retain(object)) }
    }

    /// `objc_retainAutoreleasedReturnValue`, in a function that was called after any earlier return.
    unsafe fn claim(&self, object: Id) -> Id {
        // SAFETY: the caller meets the trait's contract, which is the same for this call.
        unsafe { self.retain(object) }
    }

    /// `objc_unsafeClaimAutoreleasedReturnValue`, in such a function.
    unsafe fn unsafe_claim(&self, object: Id) -> Id {
        object
    }

    /// `objc_claimAutoreleasedReturnValue`, in such a function.
    unsafe fn unmarked_claim(&self, object: Id) -> Id {
        // SAFETY: the caller meets the trait's contract, which is the same for this call.
        unsafe { self.claim(object) }
    }

    /// A return, and the claim that directly follows it at its call site. Only here may a port
    /// hand the reference off. By default it does not.
    unsafe fn return_and_claim(&self, object: Id, by: Return, claim: Claim) -> Id {
        // SAFETY: the trait's contract, and the return leaves the object valid until the pop.
        unsafe {
            let returned = match by {
                Return::Autorelease => self.autorelease_return(object),
                Return::RetainAutorelease => self.retain_autorelease_return(object),
            };
            match claim {
                Claim::Retain => self.claim(returned),
                Claim::Unsafe => self.unsafe_claim(returned),
                Claim::Unmarked => self.unmarked_claim(returned),
            }
        }
    }

    /// `objc_initWeak`.
    unsafe fn init_weak(&self, variable: *mut Id, object: Id) -> Id {
        // SAFETY: the trait's contract, and a null variable may be stored to.
        unsafe {
            variable.write(std::ptr::null_mut());
            self.store_weak(variable, object)
        }
    }

    /// `objc_storeWeak`.
    unsafe fn store_weak(&self, _variable: *mut Id, _object: Id) -> Id {
        unwritten("store_weak")
    }

    /// `objc_initWeakOrNil`.
    unsafe fn init_weak_or_nil(&self, variable: *mut Id, object: Id) -> Id {
        // SAFETY: the caller meets the trait's contract, which is the same for this call.
        unsafe { self.init_weak(variable, object) }
    }

    /// `objc_storeWeakOrNil`.
    unsafe fn store_weak_or_nil(&self, variable: *mut Id, object: Id) -> Id {
        // SAFETY: the caller meets the trait's contract, which is the same for this call.
        unsafe { self.store_weak(variable, object) }
    }

    /// `objc_loadWeakRetained`.
    unsafe fn load_weak_retained(&self, _variable: *mut Id) -> Id {
        unwritten("load_weak_retained")
    }

    /// `objc_loadWeak`.
    unsafe fn load_weak(&self, variable: *mut Id) -> Id {
        // SAFETY: the trait's contract, and the load gives the reference to autorelease.
        unsafe { self.autorelease(self.load_weak_retained(variable)) }
    }

    /// `objc_copyWeak`.
    unsafe fn copy_weak(&self, destination: *mut Id, source: *mut Id) {
        // SAFETY: the trait's contract, and the load gives the reference to release.
        unsafe { self.release(self.init_weak(destination, self.load_weak_retained(source))) }
    }

    /// `objc_moveWeak`. By default it keeps its source.
    unsafe fn move_weak(&self, destination: *mut Id, source: *mut Id) {
        // SAFETY: the caller meets the trait's contract, which is the same for this call.
        unsafe { self.copy_weak(destination, source) }
    }

    /// `objc_destroyWeak`.
    unsafe fn destroy_weak(&self, variable: *mut Id) {
        // SAFETY: the caller meets the trait's contract, which is the same for this call.
        unsafe { self.store_weak(variable, std::ptr::null_mut()) };
    }

    /// The bits of a weak variable. No violation is ever judged by them.
    unsafe fn peek_weak(&self, variable: *mut Id) -> Id {
        // SAFETY: the caller meets the trait's contract, which is the same for this call.
        unsafe { variable.read() }
    }

    /// The count of a live, mortal object. No violation is ever judged by it.
    unsafe fn retain_count(&self, _object: Id) -> usize {
        unwritten("retain_count")
    }

    /// Runs the run loop's pool observers for this activity.
    unsafe fn run_loop(&self, _activity: Activity) {
        unwritten("run_loop")
    }

    /// Sends a live, mortal object a message that does nothing.
    unsafe fn send(&self, _object: Id, _kind: Kind) {
        unwritten("send")
    }

    /// Gives a live, mortal object an associated object of the port's own.
    unsafe fn associate(&self, _object: Id, _kind: Kind) {
        unwritten("associate")
    }

    /// `objc_setAssociatedObject`. An owner may be immortal, or in its dealloc. A key is only ever
    /// compared. Without [`Feature::Associations`](crate::Feature::Associations) there is one key,
    /// and the policy is [`Policy::RetainNonatomic`].
    unsafe fn set_associated(&self, _owner: Id, _key: *const c_void, _value: Id, _policy: Policy) {
        unwritten("set_associated")
    }

    /// `objc_getAssociatedObject`.
    unsafe fn get_associated(&self, _owner: Id, _key: *const c_void) -> Id {
        unwritten("get_associated")
    }

    /// `objc_removeAssociatedObjects`.
    unsafe fn remove_associated(&self, _owner: Id) {
        unwritten("remove_associated")
    }

    /// `objc_setProperty`, or one of its fused forms. The slot is in the suite's memory, and the
    /// owner's dealloc releases what is left there.
    unsafe fn set_property(&self, _owner: Id, _slot: *mut Id, _value: Id, _setter: Setter) {
        unwritten("set_property")
    }

    /// `objc_getProperty`.
    unsafe fn get_property(&self, _owner: Id, _slot: *mut Id, _is_atomic: bool) -> Id {
        unwritten("get_property")
    }

    /// `objc_sync_enter`, of null or an object, which may be in its dealloc.
    unsafe fn sync_enter(&self, _object: Id) {
        unwritten("sync_enter")
    }

    /// `objc_sync_exit`.
    unsafe fn sync_exit(&self, _object: Id) {
        unwritten("sync_exit")
    }

    /// Gives a live, plain object a subclass of its class.
    unsafe fn set_class(&self, _object: Id) {
        unwritten("set_class")
    }

    /// `_Block_copy`, of null or a block that is not on the stack.
    unsafe fn block_copy(&self, block: Id) -> Id {
        // SAFETY: the caller meets the trait's contract, which is the same for this call.
        unsafe { self.retain(block) }
    }

    /// `_Block_release`.
    unsafe fn block_release(&self, block: Id) {
        // SAFETY: the caller meets the trait's contract, which is the same for this call.
        unsafe { self.release(block) }
    }

    /// `objc_retainBlock`.
    unsafe fn retain_block(&self, block: Id) -> Id {
        // SAFETY: the caller meets the trait's contract, which is the same for this call.
        unsafe { self.block_copy(block) }
    }

    /// The bytes in use that did not come from malloc, which `safety.leak` adds to malloc's heap.
    /// A runtime with an allocator of its own should count its blocks, and not its mappings.
    fn memory_outside_malloc(&self) -> usize {
        0
    }
}

fn unwritten(method: &str) -> ! {
    panic!("the port lists a feature that needs `Port::{method}`, but does not implement it")
}
