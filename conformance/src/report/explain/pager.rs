//! The built-in runtime, with stand-ins for what it lacks, so that any script can fill its pages.

use crate::lang::{Feature, Features};
use crate::port::{Activity, Builtin, Claim, Id, Kind, Life, Policy, Port, Return, Setter, Token};
use std::ffi::c_void;

pub(super) struct Pager;

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: the caller meets the trait's contract, which is the same for this call.
            unsafe { Builtin.$name($($argument),*) }
        }
    )*};
}

impl Port for Pager {
    fn features(&self) -> Features {
        Features::all() - Feature::Soaks
    }

    fn new_object(&self, kind: Kind, life: Life) -> Id {
        Builtin.new_object(kind, life)
    }

    fn push(&self) -> Token {
        Builtin.push()
    }

    // A call that needs a class changes no pool.
    unsafe fn send(&self, _: Id, _: Kind) {}

    unsafe fn associate(&self, _: Id, _: Kind) {}

    unsafe fn set_class(&self, _: Id) {}

    // The trait's defaults for the other calls fill the same slots.
    forward! {
        retain(object: Id) -> Id;
        release(object: Id);
        pop(pool: Token);
        autorelease(object: Id) -> Id;
        return_and_claim(object: Id, by: Return, claim: Claim) -> Id;
        store_weak(variable: *mut Id, object: Id) -> Id;
        load_weak_retained(variable: *mut Id) -> Id;
        move_weak(destination: *mut Id, source: *mut Id);
        retain_count(object: Id) -> usize;
        run_loop(activity: Activity);
        set_associated(owner: Id, key: *const c_void, value: Id, policy: Policy);
        get_associated(owner: Id, key: *const c_void) -> Id;
        remove_associated(owner: Id);
        set_property(owner: Id, slot: *mut Id, value: Id, setter: Setter);
        get_property(owner: Id, slot: *mut Id, is_atomic: bool) -> Id;
        sync_enter(object: Id);
        sync_exit(object: Id);
    }
}
