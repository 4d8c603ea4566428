//! Clang's ARC entry points as Rust functions, and ways to make and inspect objects.
//!
//! # Safety
//!
//! Each `unsafe` function has the precondition that Clang's document gives for its entry point:
//!
//! - An object is null, tagged or not yet freed, and stays so during the call.
//! - A block is an object, laid out as Clang's Block ABI says. The `isa` of a stack or global block
//!   is the address of any static. A stack block outlasts each strong reference to it.
//! - A release, an autorelease and a return each consume a reference that the caller owns.
//! - A weak variable is valid, aligned memory that stays in place until it is destroyed. It is
//!   null or registered, except for the destination of an init, copy or move.
//! - A property's slot is valid, aligned memory that holds null or owns a reference. Only atomic
//!   accessors may race on it.
//! - After a pop, nothing uses an object that only the popped pools kept alive.
#![expect(clippy::missing_safety_doc, reason = "one contract covers every function")]

mod associations;
#[cfg(not(arcspec_loom))]
mod captures;
mod properties;
#[cfg(not(arcspec_loom))]
mod sync;

pub use associations::{get_associated, remove_associated, set_associated};
#[cfg(not(arcspec_loom))]
pub use captures::{block_object_assign, block_object_dispose};
pub use properties::{get_property, set_property};
#[cfg(not(arcspec_loom))]
pub use sync::{sync_enter, sync_exit};

pub use crate::heap::{MemoryStatistics, memory_in_use, memory_statistics};
pub use crate::id::{Callback, Id, Token};
pub use crate::object::is_biased;
pub use crate::platform::PAGE_SIZE;
pub use crate::pool::{
    BadPop, CallSite, PageStatistics, PoolStatistics, SLOTS_PER_PAGE, describe_pools,
    pool_statistics, print_pools,
};
pub use crate::weak::weak_entry;
pub use crate::weak_entry::WeakEntry;
pub use crate::weak_table::weak_entry_count;

use crate::object::Object;
use crate::platform::out_of_line;
use crate::pool::Pools;
use crate::thread::PerThread;
use crate::weak;
use crate::weak_entry::Variable;
use std::ffi::c_void;

/// A new object at +1. `on_dealloc` runs where `-dealloc` would.
#[inline]
pub fn new_object(on_dealloc: Option<Callback>, context: *mut c_void) -> Id {
    Object::new(on_dealloc, context).id()
}

/// Like [`new_object`], and `on_release` runs just before each release of the live object.
pub fn new_traced(
    on_dealloc: Option<Callback>,
    on_release: Option<Callback>,
    context: *mut c_void,
) -> Id {
    Object::traced(on_dealloc, on_release, context).id()
}

/// A new object that ignores retain and release. It is never freed, so `on_dealloc` never runs.
pub fn new_immortal(on_dealloc: Option<Callback>, context: *mut c_void) -> Id {
    Object::immortal(on_dealloc, context).id()
}

/// A tagged pointer that carries the low 63 bits of `payload`.
#[inline]
pub fn tagged(payload: usize) -> Id {
    std::ptr::without_provenance_mut(payload << 1 | 1)
}

/// An object's count: zero for null and during dealloc, `usize::MAX` if tagged or immortal, and
/// for a stack or global block.
#[inline]
pub unsafe fn retain_count(object: Id) -> usize {
    // SAFETY: I1. The caller keeps the object from being freed while its count is read.
    match unsafe { Object::from_id(object) } {
        Some(object) => object.count(),
        None if object.is_null() => 0,
        None => usize::MAX,
    }
}

/// `objc_retain`.
#[inline]
pub unsafe fn retain(object: Id) -> Id {
    // SAFETY: I1. The caller keeps the object from being freed during the retain.
    unsafe { Object::from_id(object) }.map_or(object, |object| object.retain().id())
}

/// `objc_retainBlock` and `_Block_copy`. It copies a stack block to the heap, and retains anything
/// else. `_Block_release` is [`release`].
#[inline]
pub unsafe fn retain_block(block: Id) -> Id {
    // SAFETY: I1. The caller keeps the block during the copy or the retain.
    unsafe { Object::from_id(block) }.map_or(block, |block| block.copy().id())
}

/// What a setter stores. There are no messages, so only a block can be copied.
#[inline]
unsafe fn retain_or_copy(object: Id, copy: bool) -> Id {
    // SAFETY: I1. The caller keeps the object during the copy or the retain.
    unsafe { if copy { retain_block(object) } else { retain(object) } }
}

/// For a call that may take a lock before any object has been made.
#[inline]
fn prepare_for_fork() {
    #[cfg(not(arcspec_loom))]
    crate::fork::register_handlers();
}

/// `objc_release`.
#[inline]
pub unsafe fn release(object: Id) {
    // SAFETY: I1. The caller gives up a reference, which keeps the object until this release.
    unsafe {
        if let Some(object) = Object::from_id(object) {
            object.release();
        }
    }
}

/// `objc_storeStrong`.
#[inline]
pub unsafe fn store_strong(variable: *mut Id, object: Id) {
    // SAFETY: I1. The variable is valid, and owns the old value's reference, which is released.
    unsafe { release(variable.replace(retain(object))) }
}

/// `objc_autoreleasePoolPush`.
#[inline]
pub fn push() -> Token {
    Pools::current().push()
}

/// `objc_autoreleasePoolPop`. Any value may be passed: all but an open pool's token are refused.
#[inline]
pub unsafe fn pop(token: Token) -> Result<(), BadPop> {
    let mut result = Ok(());
    // SAFETY: I1. The caller uses nothing afterwards that only the popped pools kept alive.
    unsafe { pop_or_else(token, |cause| result = Err(cause)) };
    result
}

/// Like [`pop`], but a refusal is reported and aborts the process.
#[inline]
pub unsafe fn pop_or_abort(token: Token) {
    // SAFETY: I1. The caller uses nothing afterwards that only the popped pools kept alive.
    unsafe { pop_or_else(token, |cause| abort_on(cause)) }
}

/// Writes why a pop was refused to standard error, and aborts the process.
#[cold]
pub fn abort_on(cause: BadPop) -> ! {
    crate::platform::fatal(format_args!("bad autorelease pool pop: {cause}"))
}

#[inline(always)]
unsafe fn pop_or_else(token: Token, refuse: impl FnOnce(BadPop)) {
    if !Pools::current().pop_if_empty(token) {
        // SAFETY: I1. The caller lets the pool's objects go, and `pop` checks the token itself.
        out_of_line(move || unsafe { Pools::current().pop(token) }.unwrap_or_else(refuse));
    }
}

/// `objc_autorelease`.
#[inline]
pub unsafe fn autorelease(object: Id) -> Id {
    // SAFETY: I1. The caller's reference becomes the entry's. In a dealloc there is none to give.
    unsafe {
        match Object::from_id(object) {
            Some(live) if live.is_live() => Pools::current().autorelease(live).id(),
            _ => object,
        }
    }
}

/// `objc_retainAutorelease`.
#[inline]
pub unsafe fn retain_autorelease(object: Id) -> Id {
    // SAFETY: I1. The caller keeps the object, and the retain makes the entry's reference.
    unsafe {
        match Object::from_id(object) {
            Some(object) => object.retain_then(|live| Pools::current().autorelease(live)).id(),
            _ => object,
        }
    }
}

/// `objc_autoreleaseReturnValue` for a caller that is not known: an [`autorelease`].
#[inline]
pub unsafe fn autorelease_return(object: Id) -> Id {
    // SAFETY: I1. The caller gives up a reference, as an autorelease needs.
    unsafe { autorelease(object) }
}

/// `objc_retainAutoreleaseReturnValue` for a caller that is not known: a [`retain_autorelease`].
#[inline]
pub unsafe fn retain_autorelease_return(object: Id) -> Id {
    // SAFETY: I1. The caller keeps the object from being freed during the retain.
    unsafe { retain_autorelease(object) }
}

/// `objc_retainAutoreleasedReturnValue` at a site that is not known: a [`retain`].
#[inline]
pub unsafe fn claim(object: Id) -> Id {
    // SAFETY: I1. The caller keeps the object from being freed during the retain.
    unsafe { retain(object) }
}

/// `objc_unsafeClaimAutoreleasedReturnValue` at a site that is not known: it does nothing.
#[inline]
pub unsafe fn unsafe_claim(object: Id) -> Id {
    object
}

/// `objc_autoreleaseReturnValue`. A claim at `site` may take the reference, until the thread's
/// next push, pop, autorelease, return or claim at a site puts it in the pool.
#[inline]
pub unsafe fn autorelease_return_to(object: Id, site: CallSite) -> Id {
    // SAFETY: I1. The caller's reference becomes the return's. In a dealloc there is none to give.
    unsafe {
        match Object::from_id(object) {
            Some(live) if live.is_live() => Pools::current().hold_return(live, site).id(),
            _ => object,
        }
    }
}

/// `objc_retainAutoreleaseReturnValue`: a [`retain`], then an [`autorelease_return_to`].
#[inline]
pub unsafe fn retain_autorelease_return_to(object: Id, site: CallSite) -> Id {
    // SAFETY: I1. The caller keeps the object, and the retain makes the return's reference.
    unsafe {
        match Object::from_id(object) {
            Some(object) => {
                object.retain_then(move |live| Pools::current().hold_return(live, site)).id()
            }
            _ => object,
        }
    }
}

/// `objc_retainAutoreleasedReturnValue`. It takes the pending return if that has this object and
/// this site, and otherwise retains.
#[inline]
pub unsafe fn claim_at(object: Id, site: CallSite) -> Id {
    // SAFETY: I1. The caller keeps the object, and comparing sites does not call the runtime.
    unsafe { claim_if(object, |pending| site.is(pending)) }
}

/// `objc_unsafeClaimAutoreleasedReturnValue`. It releases the pending return if that has this
/// object and this site, so the object that it returns may have been freed.
#[inline]
pub unsafe fn unsafe_claim_at(object: Id, site: CallSite) -> Id {
    // SAFETY: I1. The caller keeps the object, and comparing sites does not call the runtime.
    unsafe { unsafe_claim_if(object, |pending| site.is(pending)) }
}

/// Like [`claim_at`], for a caller that can recognise its site but not name it. `is_here` is asked
/// only if this object's return is pending, and must not call the runtime.
#[inline(always)]
pub unsafe fn claim_if(object: Id, is_here: impl FnOnce(CallSite) -> bool) -> Id {
    // SAFETY: I1. The caller, or the pending return, keeps the object from being freed.
    match unsafe { Object::from_id(object) } {
        Some(object) if !Pools::current().take_return(object, is_here) => out_of_line(move || {
            Pools::current().flush_return();
            object.retain().id()
        }),
        _ => object,
    }
}

/// Like [`unsafe_claim_at`], with `is_here` as for [`claim_if`].
#[inline(always)]
pub unsafe fn unsafe_claim_if(object: Id, is_here: impl FnOnce(CallSite) -> bool) -> Id {
    // SAFETY: I1 as in `claim_if`. The release gives up the pending return's reference (I4).
    unsafe {
        match Object::from_id(object) {
            Some(object) if Pools::current().take_return(object, is_here) => object.release(),
            Some(_) => Pools::current().flush_return(),
            None => {}
        }
    }
    object
}

#[inline(always)]
unsafe fn shared<'a>(variable: *mut Id) -> &'a Variable {
    // SAFETY: I1. An atomic pointer has the layout of a plain one.
    unsafe { &*variable.cast() }
}

/// `objc_initWeak` and `objc_initWeakOrNil`.
#[inline]
pub unsafe fn init_weak(variable: *mut Id, object: Id) -> Id {
    // SAFETY: I1. The variable is valid and not registered, and the caller keeps the object.
    unsafe { weak::init(shared(variable), object) }
}

/// `objc_storeWeak` and `objc_storeWeakOrNil`.
#[inline]
pub unsafe fn store_weak(variable: *mut Id, object: Id) -> Id {
    // SAFETY: I1. The variable is null or registered, and the caller keeps the object.
    unsafe { weak::store(shared(variable), object) }
}

/// `objc_loadWeakRetained`.
#[inline]
pub unsafe fn load_weak_retained(variable: *mut Id) -> Id {
    // SAFETY: I1. The variable is valid, and null or registered.
    unsafe { weak::load_retained(shared(variable)) }
}

/// `objc_loadWeak`.
#[inline]
pub unsafe fn load_weak(variable: *mut Id) -> Id {
    // SAFETY: I1. The load gives the reference to autorelease.
    unsafe { autorelease(load_weak_retained(variable)) }
}

/// `objc_copyWeak`.
#[inline]
pub unsafe fn copy_weak(destination: *mut Id, source: *mut Id) {
    // SAFETY: I1. The destination is valid and not registered, and the source null or registered.
    unsafe { weak::copy(shared(destination), shared(source)) }
}

/// `objc_moveWeak`. It leaves the source null.
#[inline]
pub unsafe fn move_weak(destination: *mut Id, source: *mut Id) {
    // SAFETY: I1. The destination is valid and not registered, and the source null or registered.
    unsafe { weak::relocate(shared(destination), shared(source)) }
}

/// `objc_destroyWeak`. It leaves the variable null.
#[inline]
pub unsafe fn destroy_weak(variable: *mut Id) {
    // SAFETY: I1. The variable is valid, and null or registered.
    unsafe { weak::destroy(shared(variable)) }
}

/// A run loop starts on this thread: pushes its pool. Loops nest.
pub fn run_loop_entry() {
    Pools::current().enter_run_loop();
}

/// The innermost run loop is about to wait: pops its pool and pushes another.
pub unsafe fn run_loop_before_waiting() -> Result<(), BadPop> {
    // SAFETY: I1. The caller uses nothing afterwards that only the loop's pool kept alive.
    unsafe { run_loop_exit() }.map(|()| run_loop_entry())
}

/// The innermost run loop ends: pops its pool. The loop has ended even if the pop is refused.
pub unsafe fn run_loop_exit() -> Result<(), BadPop> {
    // SAFETY: I1. The caller uses nothing afterwards that only the loop's pool kept alive.
    unsafe { pop(Pools::current().leave_run_loop()?) }
}
