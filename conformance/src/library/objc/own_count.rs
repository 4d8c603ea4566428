//! Objects that keep their own count, in memory that the runtime did not allocate.
//!
//! A runtime has no business with the words around such an object, so they are canaries.

use super::api::{Class, Method, Methods, Selector};
use super::called_back;
use crate::port::{Id, Life};
use std::mem::offset_of;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

/// Wider than the header that either runtime puts before its own objects. With this width, the
/// allocation's size is no power of two, so neighbours fall on different stripes of a table.
type Canaries = [AtomicUsize; 5];

const PATTERN: usize = usize::MAX / 0xff * 0x5a;
const ALLOCATED: usize = usize::MAX / 0xff * 0xa1;

#[repr(C)]
struct Guarded {
    before: Canaries,
    isa: Class,
    life: Option<Life>,
    /// Zero from the start of deallocation.
    count: AtomicUsize,
    /// The thread that is running the dealloc, or zero.
    deallocator: AtomicUsize,
    /// [`ALLOCATED`] until the object is freed.
    seal: AtomicUsize,
    after: Canaries,
}

pub const METHODS: Methods = &[
    (c"retain", Method::Object(retain)),
    (c"release", Method::Void(release)),
    (c"dealloc", Method::Void(dealloc)),
    (c"allowsWeakReference", Method::Bool(is_alive)),
    (c"retainWeakReference", Method::Bool(try_retain)),
    (c"arcspecIsAlive", Method::Bool(is_alive)),
];

/// A singleton has this layout too. It reports a dealloc, and survives it.
pub const IMMORTAL: Methods = &[(c"dealloc", Method::Void(report_dealloc))];

pub fn new(isa: Class, life: Option<Life>) -> Id {
    let canaries = || [canary(life); _].map(AtomicUsize::new);
    let guarded = Box::into_raw(Box::new(Guarded {
        before: canaries(),
        isa,
        life,
        count: AtomicUsize::new(1),
        deallocator: AtomicUsize::new(0),
        seal: AtomicUsize::new(ALLOCATED),
        after: canaries(),
    }));
    guarded.wrapping_byte_add(offset_of!(Guarded, isa)).cast()
}

/// Zero reads as "no flags set" to a runtime that looks for a header, and the pattern as the
/// opposite. Each hides faults that the other shows.
fn canary(life: Option<Life>) -> usize {
    match life {
        Some(life) if life.serial() % 2 == 0 => PATTERN,
        _ => 0,
    }
}

fn allocation(object: Id) -> *mut Guarded {
    object.wrapping_byte_sub(offset_of!(Guarded, isa)).cast()
}

fn this_thread() -> usize {
    // SAFETY: it has no precondition.
    unsafe { libc::pthread_self() as usize }
}

impl Guarded {
    /// The receiver of a method.
    ///
    /// # Safety
    ///
    /// The object came from [`new`], and is not freed while the reference is in use.
    unsafe fn receiver<'a>(object: Id) -> &'a Self {
        called_back();
        // SAFETY: the caller's promise.
        let this = unsafe { &*allocation(object) };
        // Freed memory keeps a zero count, so without this a breach of L2 would pass by luck.
        if this.seal.load(Relaxed) != ALLOCATED {
            eprintln!("the runtime sent a message to an object that has been freed");
            std::process::abort();
        }
        this
    }

    fn try_retain(&self) -> bool {
        let increment = |count| (count > 0).then(|| count + 1);
        self.count.fetch_update(Relaxed, Relaxed, increment).is_ok()
    }

    fn check_canaries(&self) {
        let mut words = self.before.iter().chain(&self.after);
        if words.any(|word| word.load(Relaxed) != canary(self.life))
            && let Some(life) = self.life
        {
            life.damaged();
        }
    }
}

unsafe extern "C" fn retain(object: Id, _: Selector) -> Id {
    // SAFETY: L2.
    let this = unsafe { Guarded::receiver(object) };
    // libobjc2 loads a weak variable in two steps: it asks whether the object is alive, then
    // returns what `-retain` does. If the last release came between them, that must be null.
    if this.try_retain() || this.deallocator.load(Relaxed) == this_thread() {
        object
    } else {
        std::ptr::null_mut()
    }
}

unsafe extern "C" fn try_retain(object: Id, _: Selector) -> bool {
    // SAFETY: L2.
    unsafe { Guarded::receiver(object) }.try_retain()
}

unsafe extern "C" fn is_alive(object: Id, _: Selector) -> bool {
    // SAFETY: L2.
    unsafe { Guarded::receiver(object) }.count.load(Relaxed) > 0
}

unsafe extern "C" fn release(object: Id, selector: Selector) {
    // SAFETY: L2, and `this` is not used once the reference has been given up.
    let this = unsafe { Guarded::receiver(object) };
    let decrement = |count: usize| count.checked_sub(1);
    if this.count.fetch_update(AcqRel, Relaxed, decrement) == Ok(1) {
        this.deallocator.store(this_thread(), Relaxed);
        // SAFETY: L1, and this was the last reference. libobjc2 asks to be told before dealloc.
        unsafe {
            if let Some(delete_weak_refs) = called_back().api.delete_weak_refs {
                delete_weak_refs(object);
            }
            dealloc(object, selector);
        }
    }
}

unsafe extern "C" fn report_dealloc(object: Id, _: Selector) {
    // SAFETY: L2.
    if let Some(life) = unsafe { Guarded::receiver(object) }.life {
        life.dealloc();
    }
}

unsafe extern "C" fn dealloc(object: Id, selector: Selector) {
    // SAFETY: L1 and L2. ObjFW zeroes weak variables and drops associations in `destruct`.
    unsafe {
        report_dealloc(object, selector);
        if let Some(destruct) = called_back().api.destruct_instance {
            destruct(object);
        }
    }
    // SAFETY: `new` boxed it, and nothing refers to it any more.
    let guarded = unsafe { Box::from_raw(allocation(object)) };
    guarded.check_canaries();
    guarded.seal.store(0, Relaxed);
    // Keeps the store from being dropped as dead.
    std::hint::black_box(&guarded);
}
