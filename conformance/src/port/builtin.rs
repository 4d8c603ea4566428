//! arcspec's own runtime as a port.

use super::{Activity, Claim, Id, Kind, Life, Policy, Port, Return, Setter, Token};
use crate::lang::{Feature, Features};
use arcspec_runtime::raw;
use std::ffi::c_void;

/// The page-based runtime, through the very functions that `libarcrt` exports.
#[derive(Clone, Copy, Debug, Default)]
pub struct Builtin;

/// Implements methods by the functions of `raw` that have their names.
macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline]
        unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: `raw` has the same preconditions as the trait.
            unsafe { raw::$name($($argument),*) }
        }
    )*};
}

impl Port for Builtin {
    fn features(&self) -> Features {
        use Feature::*;
        let classes = OwnCount | Subclass | Class | Send | Associate | SetClass;
        // A block is laid out by a C compiler, so blocks are checked through `libarcrt`.
        let blocks = Block
            | ByrefBlock
            | NestedBlock
            | CapturingBlock
            | GlobalBlock
            | DataBlock
            | ArcBlock
            | StoredBlock;
        !(classes | blocks | RetainBlock | BlockCalls)
    }

    #[inline]
    fn new_object(&self, kind: Kind, life: Life) -> Id {
        let context = life.into_context();
        match kind {
            Kind::Traced => {
                raw::new_traced(Some(Life::on_dealloc), Some(Life::on_release), context)
            }
            Kind::Immortal => raw::new_immortal(Some(Life::on_dealloc), context),
            _ if !kind.is_mortal() => raw::tagged(life.serial()),
            _ => raw::new_object(Some(Life::on_dealloc), context),
        }
    }

    #[inline]
    fn push(&self) -> Token {
        raw::push()
    }

    #[inline]
    unsafe fn pop(&self, pool: Token) {
        // SAFETY: by the trait's contract, the pool is open on this thread.
        unsafe { raw::pop_or_abort(pool) }
    }

    unsafe fn run_loop(&self, activity: Activity) {
        let popped = match activity {
            Activity::Entry => return raw::run_loop_entry(),
            // SAFETY: by the trait's contract, a run loop is running on this thread.
            Activity::BeforeWaiting => unsafe { raw::run_loop_before_waiting() },
            // SAFETY: by the trait's contract, a run loop is running on this thread.
            Activity::Exit => unsafe { raw::run_loop_exit() },
        };
        popped.unwrap_or_else(|cause| raw::abort_on(cause));
    }

    #[inline]
    unsafe fn return_and_claim(&self, object: Id, by: Return, claim: Claim) -> Id {
        // No other return names a site, and each of these is claimed at once, so one site serves.
        const SITE: raw::CallSite = raw::CallSite::new(1);
        // SAFETY: `raw` has the same preconditions as the trait, and a return keeps its object valid.
        unsafe {
            let returned = match by {
                Return::Autorelease => raw::autorelease_return_to(object, SITE),
                Return::RetainAutorelease => raw::retain_autorelease_return_to(object, SITE),
            };
            match claim == Claim::Unsafe {
                true => raw::unsafe_claim_at(returned, SITE),
                false => raw::claim_at(returned, SITE),
            }
        }
    }

    unsafe fn set_associated(&self, owner: Id, key: *const c_void, value: Id, policy: Policy) {
        // SAFETY: `raw` has the same preconditions as the trait.
        unsafe { raw::set_associated(owner, key, value, policy as usize) }
    }

    unsafe fn set_property(&self, _: Id, slot: *mut Id, value: Id, setter: Setter) {
        // SAFETY: `raw` has the same preconditions as the trait.
        unsafe { raw::set_property(slot, value, setter.is_atomic, setter.copies) }
    }

    unsafe fn get_property(&self, _: Id, slot: *mut Id, is_atomic: bool) -> Id {
        // SAFETY: `raw` has the same preconditions as the trait.
        unsafe { raw::get_property(slot, is_atomic) }
    }

    unsafe fn sync_enter(&self, object: Id) {
        // SAFETY: `raw` has the same preconditions as the trait.
        unsafe { raw::sync_enter(object) };
    }

    unsafe fn sync_exit(&self, object: Id) {
        // SAFETY: `raw` has the same preconditions as the trait.
        unsafe { raw::sync_exit(object) };
    }

    fn memory_outside_malloc(&self) -> usize {
        raw::memory_in_use()
    }

    forward! {
        fn retain(object: Id) -> Id;
        fn release(object: Id);
        fn autorelease(object: Id) -> Id;
        fn retain_autorelease(object: Id) -> Id;
        fn store_strong(variable: *mut Id, object: Id);
        fn autorelease_return(object: Id) -> Id;
        fn retain_autorelease_return(object: Id) -> Id;
        fn claim(object: Id) -> Id;
        fn unsafe_claim(object: Id) -> Id;
        fn init_weak(variable: *mut Id, object: Id) -> Id;
        fn store_weak(variable: *mut Id, object: Id) -> Id;
        fn load_weak_retained(variable: *mut Id) -> Id;
        fn load_weak(variable: *mut Id) -> Id;
        fn copy_weak(destination: *mut Id, source: *mut Id);
        fn move_weak(destination: *mut Id, source: *mut Id);
        fn destroy_weak(variable: *mut Id);
        fn get_associated(owner: Id, key: *const c_void) -> Id;
        fn remove_associated(owner: Id);
        fn retain_count(object: Id) -> usize;
    }
}
