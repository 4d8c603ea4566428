//! `libarcrt`: Clang's ARC entry points over [`arcspec_runtime::raw`], declared in
//! `include/arcrt.h`.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod handshake;
mod properties;

use arcspec_runtime::raw::{self, Callback, Id, Token};
use std::ffi::{c_int, c_uint, c_void};

/// Exports each C name as a call of the `raw` function after the equals sign.
macro_rules! export {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? = $function:ident;)*) => {$(
        #[doc = concat!("See [`raw::", stringify!($function), "`].")]
        ///
        /// # Safety
        ///
        /// The contract of [`raw`].
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            #[allow(unused_unsafe, reason = "some of the functions are safe")]
            // SAFETY: I1 of the runtime. The C caller has the same contract as a Rust one.
            unsafe { raw::$function($($argument),*) }
        }
    )*};
}

export! {
    objc_retain(object: Id) -> Id = retain;
    objc_release(object: Id) = release;
    objc_storeStrong(variable: *mut Id, object: Id) = store_strong;

    objc_autoreleasePoolPush() -> Token = push;
    objc_autoreleasePoolPop(token: Token) = pop_or_abort;
    objc_autorelease(object: Id) -> Id = autorelease;
    objc_retainAutorelease(object: Id) -> Id = retain_autorelease;
    _objc_autoreleasePoolPrint() = print_pools;

    objc_initWeak(variable: *mut Id, object: Id) -> Id = init_weak;
    objc_initWeakOrNil(variable: *mut Id, object: Id) -> Id = init_weak;
    objc_storeWeak(variable: *mut Id, object: Id) -> Id = store_weak;
    objc_storeWeakOrNil(variable: *mut Id, object: Id) -> Id = store_weak;
    objc_loadWeak(variable: *mut Id) -> Id = load_weak;
    objc_loadWeakRetained(variable: *mut Id) -> Id = load_weak_retained;
    objc_copyWeak(destination: *mut Id, source: *mut Id) = copy_weak;
    objc_moveWeak(destination: *mut Id, source: *mut Id) = move_weak;
    objc_destroyWeak(variable: *mut Id) = destroy_weak;

    objc_setAssociatedObject(owner: Id, key: *const c_void, value: Id, policy: usize) = set_associated;
    objc_getAssociatedObject(owner: Id, key: *const c_void) -> Id = get_associated;
    objc_removeAssociatedObjects(owner: Id) = remove_associated;

    objc_retainBlock(block: Id) -> Id = retain_block;
    _Block_copy(block: Id) -> Id = retain_block;
    _Block_release(block: Id) = release;
    _Block_object_assign(field: *mut Id, value: Id, flags: c_int) = block_object_assign;
    _Block_object_dispose(value: Id, flags: c_int) = block_object_dispose;

    objc_sync_enter(object: Id) -> c_int = sync_enter;
    objc_sync_exit(object: Id) -> c_int = sync_exit;

    arc_port_new(on_dealloc: Option<Callback>, context: *mut c_void) -> Id = new_object;
    arc_port_new_traced(on_dealloc: Option<Callback>, on_release: Option<Callback>, context: *mut c_void) -> Id = new_traced;
    arc_port_new_immortal(on_dealloc: Option<Callback>, context: *mut c_void) -> Id = new_immortal;
    arc_port_tagged(payload: usize) -> Id = tagged;
    arc_port_retain_count(object: Id) -> usize = retain_count;
    arc_port_memory_in_use() -> usize = memory_in_use;
}

// On other processors the call site is not known, so there is no hand-off.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
export! {
    objc_autoreleaseReturnValue(object: Id) -> Id = autorelease_return;
    objc_retainAutoreleaseReturnValue(object: Id) -> Id = retain_autorelease_return;
    objc_retainAutoreleasedReturnValue(object: Id) -> Id = claim;
    objc_claimAutoreleasedReturnValue(object: Id) -> Id = claim;
    objc_unsafeClaimAutoreleasedReturnValue(object: Id) -> Id = unsafe_claim;
}

/// The `isa` of a stack block. Only its address is used.
#[unsafe(no_mangle)]
pub static _NSConcreteStackBlock: [usize; 32] = [0; _];

/// The `isa` of a global block. Only its address is used.
#[unsafe(no_mangle)]
pub static _NSConcreteGlobalBlock: [usize; 32] = [0; _];

/// The optional features that work, as the bits that `arcrt.h` names.
#[unsafe(no_mangle)]
pub extern "C" fn arc_port_options() -> c_uint {
    const COPY: c_uint = 1;
    const BLOCKS: c_uint = 2;
    COPY | BLOCKS
}

/// Runs a run loop's pool observers: 1 on entry, 32 before waiting and 128 on exit. They do
/// nothing for any other activity.
///
/// # Safety
///
/// The contract of [`raw`].
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arc_port_run_loop(activity: c_uint) {
    // SAFETY: I1 of the runtime. The C caller has the same contract as a Rust one.
    let result = unsafe {
        match activity {
            1 => return raw::run_loop_entry(),
            32 => raw::run_loop_before_waiting(),
            128 => raw::run_loop_exit(),
            _ => return,
        }
    };
    result.unwrap_or_else(|cause| raw::abort_on(cause));
}
