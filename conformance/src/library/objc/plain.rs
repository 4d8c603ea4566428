//! Objects whose count the runtime keeps. Each method is `NSObject`'s or `OFObject`'s.

use super::api::{Api, Class, Method, Methods, Selector};
use super::{ROOT, called_back, nothing, yes};
use crate::library::present;
use crate::port::{Id, Life};

#[repr(C)]
struct Plain {
    isa: Class,
    life: Life,
    /// Associated objects are the adapter's own, and the suite does not hear of them.
    reports: bool,
    deallocating: bool,
}

pub struct PlainClass {
    class: Class,
    extra_bytes: usize,
}

const COUNTED: Methods = &[
    // With these two, libobjc2 and ObjFW count without sending a message.
    (c"_ARCCompliantRetainRelease", Method::Void(nothing)),
    (c"_usesRuntimeRR", Method::Void(nothing)),
    (c"retain", Method::Object(retain)),
    (c"release", Method::Void(release)),
    (c"dealloc", Method::Void(dealloc)),
    (c"arcspecIsAlive", Method::Bool(is_alive)),
];

/// `OFObject`'s answers to the questions that ObjFW asks about weak references.
pub const WEAK: Methods = &[
    (c"allowsWeakReference", Method::Bool(yes)),
    (c"retainWeakReference", Method::Bool(try_retain)),
];

pub fn define(api: &Api) -> Result<PlainClass, String> {
    if api.create_instance.is_none() || api.dispose.is_none() {
        return Err("no class_createInstance or no object_dispose".into());
    }
    let class = api.define(c"ArcspecPlain", &[COUNTED, WEAK, ROOT], &[])?;
    let extra_bytes = api.extra_bytes::<Plain>(class);
    Ok(PlainClass { class, extra_bytes })
}

impl PlainClass {
    #[inline]
    pub fn instantiate(&self, api: &Api, life: Option<Life>) -> Id {
        let object = Plain {
            isa: self.class,
            life: life.unwrap_or(Life(0)),
            reports: life.is_some(),
            deallocating: false,
        };
        // SAFETY: `define` measured the extra bytes for this type.
        unsafe { api.instantiate(self.class, self.extra_bytes, object) }
    }
}

unsafe extern "C" fn retain(object: Id, _: Selector) -> Id {
    // SAFETY: L1 and L2.
    unsafe { (called_back().api.root_retain)(object) }
}

unsafe extern "C" fn release(object: Id, _: Selector) {
    // SAFETY: L1 and L2.
    unsafe { (called_back().api.root_release)(object) }
}

unsafe extern "C" fn try_retain(object: Id, _: Selector) -> bool {
    let runtime = called_back();
    // SAFETY: L1 and L2.
    unsafe {
        match runtime.api.root_try_retain {
            Some(try_retain) => try_retain(object),
            // Until the runtime could refuse, `OFObject` always retained.
            None => !runtime.api.send::<Id>(object, runtime.retain_selector).is_null(),
        }
    }
}

unsafe extern "C" fn is_alive(object: Id, _: Selector) -> bool {
    // SAFETY: L1 and L2.
    unsafe {
        match called_back().api.retain_count {
            Some(count) => count(object) > 0,
            None => !(*object.cast::<Plain>()).deallocating,
        }
    }
}

unsafe extern "C" fn dealloc(object: Id, _: Selector) {
    let api = &called_back().api;
    let plain = object.cast::<Plain>();
    // SAFETY: L2.
    let (life, reports, again) = unsafe {
        let again = (&raw mut (*plain).deallocating).replace(true);
        ((*plain).life, (*plain).reports, again)
    };
    if reports {
        life.dealloc();
    }
    // A dealloc inside the first has been reported as such. Freeing twice would blur that.
    if !again {
        // SAFETY: L1 and L2.
        unsafe { present(api.dispose)(object) };
    }
}
