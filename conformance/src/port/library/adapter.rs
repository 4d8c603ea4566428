//! The way into the C adapter, which makes objects for a whole Objective-C runtime.

use super::hooks::{Callback, Constructors};
use super::load::{OpenError, Symbols};
use crate::port::{Id, Life};
use serde::{Deserialize, Serialize};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

/// What kind of port a check is aimed at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum Family {
    #[default]
    #[strum(to_string = "arcspec-runtime")]
    Builtin,
    #[strum(to_string = "Rust port")]
    RustPort,
    #[strum(to_string = "C port")]
    CPort,
    #[strum(to_string = "libobjc2")]
    Libobjc2,
    #[strum(to_string = "ObjFW")]
    ObjFw,
    /// ObjFW before its runtime kept counts, when every class kept its own.
    #[strum(to_string = "ObjFW 1.3")]
    ObjFwWithoutCounts,
}

impl Family {
    /// The number of the mode in which libobjc2 leaves pools to `NSAutoreleasePool`.
    pub const FOUNDATION_POOLS: usize = 1;

    /// The names of its modes, each of which needs a process of its own.
    pub fn modes(self) -> &'static [&'static str] {
        match self {
            Self::Libobjc2 => &["runtime pools", "NSAutoreleasePool"],
            _ => &["default"],
        }
    }
}

unsafe extern "C" {
    fn arcspec_bind(
        find: unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void,
        library: *mut c_void,
    );
    fn arcspec_find_family() -> c_int;
    fn arcspec_add_blocks(objects: *mut Constructors);
    fn arcspec_adapt(
        objects: *mut Constructors,
        foundation_pools: bool,
        on_damage: Callback,
    ) -> *const c_char;
}

/// Points the adapter at this library's symbols.
fn bind(symbols: &Symbols) -> Result<(), OpenError> {
    // The adapter keeps the runtime's symbols and its classes in static variables.
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    if IS_TAKEN.swap(true, Ordering::Relaxed) {
        return Err(symbols.unadaptable("this process has opened a runtime already"));
    }
    // SAFETY: the handle is that of a library that stays loaded (L1), and only this thread has
    // got past `IS_TAKEN`.
    unsafe { arcspec_bind(libc::dlsym, symbols.handle()) };
    Ok(())
}

/// Adds the kinds of block to a C port's objects, if it has all the symbols for them.
pub(super) fn add_blocks(symbols: &Symbols, objects: &mut Constructors) -> Result<(), OpenError> {
    bind(symbols)?;
    // SAFETY: L1: the adapter's symbols are bound, and `Constructors` is laid out as its `Objects`.
    unsafe { arcspec_add_blocks(objects) };
    Ok(())
}

/// Recognises the runtime, and defines the adapter's classes in it.
pub(super) fn adapt(symbols: &Symbols, mode: usize) -> Result<(Family, Constructors), OpenError> {
    if !symbols.has("objc_msg_lookup") {
        return Err(OpenError::NoConstructor(symbols.path.clone()));
    }
    bind(symbols)?;
    // SAFETY: L1: the adapter's symbols are bound.
    let family = match unsafe { arcspec_find_family() } {
        1 => Family::Libobjc2,
        2 => Family::ObjFw,
        3 => Family::ObjFwWithoutCounts,
        _ => return Err(OpenError::NoConstructor(symbols.path.clone())),
    };
    let mut objects = Constructors::default();
    let foundation_pools = mode == Family::FOUNDATION_POOLS;
    // SAFETY: `Constructors` is laid out as the adapter's `Objects`. Its symbols are bound, and it
    // checks that each one that it calls was found. An error is a string literal.
    unsafe {
        let error = arcspec_adapt(&raw mut objects, foundation_pools, on_damage);
        match error.is_null() {
            true => Ok((family, objects)),
            false => Err(symbols.unadaptable(CStr::from_ptr(error).to_string_lossy())),
        }
    }
}

extern "C" fn on_damage(_object: Id, context: *mut c_void) {
    Life::from_context(context).damaged();
}
