//! The constructor and the optional hooks of `arc_port.h`.

use super::load::{Symbols, present};
use crate::feature::Feature;
use crate::port::{Id, Kind, Life};
use std::ffi::{c_uint, c_void};

type Callback = extern "C" fn(object: Id, context: *mut c_void);
type Constructor = unsafe extern "C" fn(on_dealloc: Callback, context: *mut c_void) -> Id;

pub(super) struct Hooks {
    new: Constructor,
    new_traced: Option<unsafe extern "C" fn(Callback, Callback, *mut c_void) -> Id>,
    new_immortal: Option<Constructor>,
    tagged: Option<unsafe extern "C" fn(payload: usize) -> Id>,
    pub retain_count: Option<unsafe extern "C" fn(Id) -> usize>,
    pub run_loop: Option<unsafe extern "C" fn(activity: c_uint)>,
    pub memory_in_use: Option<extern "C" fn() -> usize>,
}

/// The hook that gives a C port this feature.
pub(super) fn hook_of(feature: Feature) -> Option<&'static str> {
    match feature {
        Feature::Traced => Some("arc_port_new_traced"),
        Feature::Immortal => Some("arc_port_new_immortal"),
        Feature::Tagged => Some("arc_port_tagged"),
        Feature::Count => Some("arc_port_retain_count"),
        Feature::RunLoop => Some("arc_port_run_loop"),
        _ => None,
    }
}

impl Hooks {
    /// `None` if the library is not a C port.
    pub fn find(symbols: &Symbols) -> Option<Self> {
        // SAFETY: L1.
        unsafe {
            Some(Self {
                new: symbols.get("arc_port_new")?,
                new_traced: symbols.get(hook_of(Feature::Traced)?),
                new_immortal: symbols.get(hook_of(Feature::Immortal)?),
                tagged: symbols.get(hook_of(Feature::Tagged)?),
                retain_count: symbols.get(hook_of(Feature::Count)?),
                run_loop: symbols.get(hook_of(Feature::RunLoop)?),
                memory_in_use: symbols.get("arc_port_memory_in_use"),
            })
        }
    }

    #[inline]
    pub fn new_object(&self, kind: Kind, life: Life) -> Id {
        let context = life.into_context();
        // SAFETY: L1, and the callbacks accept any context.
        unsafe {
            match kind {
                Kind::Plain => (self.new)(Life::on_dealloc, context),
                Kind::Traced => {
                    present(self.new_traced)(Life::on_dealloc, Life::on_release, context)
                }
                Kind::Immortal => present(self.new_immortal)(Life::on_dealloc, context),
                Kind::Tagged => present(self.tagged)(life.serial()),
                Kind::OwnCount | Kind::Block => panic!("a C port has no {kind} objects"),
            }
        }
    }
}
