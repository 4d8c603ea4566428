//! The built-in runtime, with stand-ins for what it lacks, so that any script can fill its pages.

use crate::lang::{Feature, Features};
use crate::port::{Activity, Builtin, Claim, Id, Kind, Life, Port, Return, Token};
use arcspec_runtime::raw;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Mutex;

pub(super) struct Pager;

/// The address of each owner's value, by the owner's.
static ATTACHED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// Gives an owner a reference, and releases the one that it had.
fn exchange(owner: Id, value: Id) {
    let mut attached = ATTACHED.lock().expect("nothing panics under the lock");
    let old = attached.remove(&owner.addr()).unwrap_or(0);
    attached.extend((!value.is_null()).then(|| (owner.addr(), value.expose_provenance())));
    drop(attached);
    // SAFETY: the table held a reference to the old value, unless that is null.
    unsafe { raw::release(with_exposed_provenance_mut(old)) };
}

extern "C" fn on_dealloc(object: Id, context: *mut c_void) {
    Life::on_dealloc(object, context);
    exchange(object, std::ptr::null_mut());
}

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
        Builtin.features() | Feature::OwnCount | Feature::Block | Feature::Attach
    }

    fn new_object(&self, kind: Kind, life: Life) -> Id {
        match kind.is_mortal() {
            true => raw::new_object(Some(on_dealloc), life.into_context()),
            false => Builtin.new_object(kind, life),
        }
    }

    fn push(&self) -> Token {
        Builtin.push()
    }

    unsafe fn attach(&self, owner: Id, value: Id) {
        // SAFETY: by the trait's contract, the value is null or live.
        exchange(owner, unsafe { raw::retain(value) });
    }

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
    }
}
