//! The way into the C adapter, which makes objects for a whole Objective-C runtime.

use super::hooks::{Callback, Constructors};
use super::load::{OpenError, Symbols};
use crate::port::{Id, Life};
use serde::{Deserialize, Serialize};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;
use std::sync::Mutex;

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
    /// Any version of ObjFW's framework, on its own runtime.
    #[strum(to_string = "ObjFW with its classes")]
    ObjFwFramework,
    #[strum(to_string = "gnustep-base on libobjc2")]
    GnustepBase,
    #[strum(to_string = "gnustep-base on GCC's runtime")]
    GnustepBaseOnGcc,
    /// A blocks runtime alone.
    #[strum(to_string = "blocks runtime")]
    Blocks,
}

impl Family {
    /// The number of the mode in which libobjc2 leaves pools to `NSAutoreleasePool`.
    pub const FOUNDATION_POOLS: usize = 1;

    /// What stands for each entry point that a blocks runtime has.
    pub(crate) const BLOCK_CALLS: [(&str, &str); 2] =
        [("objc_retain", "_Block_copy"), ("objc_release", "_Block_release")];

    /// Whether its objects are of a Foundation's real classes.
    pub fn is_foundation(self) -> bool {
        matches!(self, Self::ObjFwFramework | Self::GnustepBase | Self::GnustepBaseOnGcc)
    }

    /// The names of its modes, each of which needs a process of its own.
    pub fn modes(self) -> &'static [&'static str] {
        match self {
            Self::Libobjc2 => &["runtime pools", "NSAutoreleasePool"],
            _ => &["default"],
        }
    }
}

/// What a library needs in order to have blocks.
const BLOCK_SYMBOLS: [&str; 6] = [
    "_Block_copy",
    "_Block_release",
    "_Block_object_assign",
    "_Block_object_dispose",
    "_NSConcreteStackBlock",
    "_NSConcreteGlobalBlock",
];

unsafe extern "C" {
    fn arcspec_bind(
        find: unsafe extern "C" fn(*const c_void, *const c_char) -> *const c_void,
        symbols: *const c_void,
    );
    fn arcspec_find_family() -> c_int;
    fn arcspec_add_blocks(objects: *mut Constructors);
    fn arcspec_adapt(
        objects: *mut Constructors,
        foundation_pools: bool,
        on_damage: Callback,
    ) -> *const c_char;
    fn arcspec_send_retain(object: Id) -> Id;
    fn arcspec_send_release(object: Id);
    fn arcspec_send_autorelease(object: Id) -> Id;
    fn arcspec_send_push() -> Id;
    fn arcspec_send_pop(pool: Id);
}

/// Gives entry points to a library that has another way to retain and release.
pub(super) fn supply_entry_points(symbols: &mut Symbols) {
    if symbols.has("NSAllocateObject") {
        symbols.supply("objc_retain", arcspec_send_retain as _);
        symbols.supply("objc_release", arcspec_send_release as _);
        symbols.supply("objc_autorelease", arcspec_send_autorelease as _);
        symbols.supply("objc_autoreleasePoolPush", arcspec_send_push as _);
        symbols.supply("objc_autoreleasePoolPop", arcspec_send_pop as _);
    } else {
        for (name, call) in Family::BLOCK_CALLS {
            symbols.supply(name, symbols.address(call));
        }
    }
}

/// Points the adapter at this library's symbols.
fn bind(symbols: &Symbols) -> Result<(), OpenError> {
    // The adapter keeps the runtime's symbols and its classes in static variables.
    static BOUND: Mutex<Option<PathBuf>> = Mutex::new(None);
    let mut bound = BOUND.lock().expect("nothing panics under the lock");
    match &*bound {
        Some(path) if *path == symbols.path => return Ok(()),
        Some(_) => return Err(symbols.unadaptable("this process has opened a runtime already")),
        None => *bound = Some(symbols.path.clone()),
    }
    unsafe extern "C" fn find(symbols: *const c_void, name: *const c_char) -> *const c_void {
        // SAFETY: `arcspec_bind` passes on the pointer that it was given, and a string literal.
        unsafe { (*symbols.cast::<Symbols>()).address(&CStr::from_ptr(name).to_string_lossy()) }
    }
    // SAFETY: the library stays loaded (L1), and this is done once, under the lock.
    unsafe { arcspec_bind(find, std::ptr::from_ref(symbols).cast()) };
    Ok(())
}

/// Adds the kinds of block to the objects of a library that has no classes.
pub(super) fn add_blocks(symbols: &Symbols, objects: &mut Constructors) -> Result<(), OpenError> {
    bind(symbols)?;
    // SAFETY: L1: the adapter's symbols are bound, and `Constructors` is laid out as its `Objects`.
    unsafe { arcspec_add_blocks(objects) };
    match BLOCK_SYMBOLS.into_iter().find(|name| !symbols.has(name)) {
        Some(name) => Err(symbols.unadaptable(format!("it has blocks, but no {name}"))),
        None => Ok(()),
    }
}

/// Recognises the runtime, and defines the adapter's classes in it.
pub(super) fn adapt(symbols: &Symbols, mode: usize) -> Result<(Family, Constructors), OpenError> {
    if symbols.address("objc_release") == symbols.address("_Block_release") {
        return Ok((Family::Blocks, Constructors::of_blocks_runtime(symbols)?));
    } else if !symbols.has("objc_msg_lookup") {
        return Err(OpenError::NoConstructor(symbols.path.clone()));
    }
    bind(symbols)?;
    // SAFETY: L1: the adapter's symbols are bound.
    let family = match unsafe { arcspec_find_family() } {
        1 => Family::Libobjc2,
        2 => Family::ObjFw,
        3 => Family::ObjFwWithoutCounts,
        4 => Family::ObjFwFramework,
        5 => Family::GnustepBase,
        6 => Family::GnustepBaseOnGcc,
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
