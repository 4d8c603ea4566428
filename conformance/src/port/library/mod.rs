//! A shared library as a [`Port`]: a C port or, with no glue, an Objective-C runtime, a Foundation
//! or a blocks runtime.
//!
//! # Safety
//!
//! The `unsafe` blocks of this module rest on two invariants.
//!
//! - **L1.** A library is never unloaded, and each symbol has the type that Clang's document,
//!   `arc_port.h` or the runtime's public header gives it.
//! - **L2.** The caller keeps the contract of [`Port`], which is that of the entry points.
//!
//! A faulty library can break the first, which is why a check opens one only in its workers.

mod adapter;
mod call_site;
mod calls;
mod hooks;
mod load;

pub use adapter::Family;
pub use hooks::hook_of;
pub use load::OpenError;

use super::{Description, Port};
use crate::lang::{Feature, Features, Operation, Operations};
use hooks::Hooks;
use load::Symbols;
use std::path::Path;

/// The `GLIBC_TUNABLES` under which malloc fills fresh and freed memory with a pattern, from before
/// a library's initialisers run. Its per-thread cache would bypass that for small blocks.
pub const POISONED_HEAP: &str = "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0";

/// A runtime that was loaded from a file. It stays loaded until the process ends.
pub struct Library {
    /// By [`Operation`]. Each is called as the type that it really has.
    entry_points: [Option<unsafe extern "C" fn()>; Operation::ALL.len()],
    hooks: Hooks,
    family: Family,
    has_address_sanitizer: bool,
}

impl Library {
    /// Loads the library at `path`, and puts it in the mode with this index in
    /// [`Family::modes`]. Mode 0 is the default, which every library has.
    ///
    /// This runs the library's code. A process can open one Objective-C runtime, once.
    pub fn open(path: &Path, mode: usize) -> Result<Self, OpenError> {
        let mut symbols = Symbols::load(path)?;
        if !symbols.has("objc_release") && !symbols.has("arc_port_new") {
            adapter::supply_entry_points(&mut symbols);
        }
        if !symbols.has("objc_release") {
            return Err(OpenError::NoEntryPoints(path.into()));
        }
        let (family, hooks) = match Hooks::of_c_port(&symbols)? {
            Some(hooks) => (Family::CPort, hooks),
            None => {
                let (family, constructors) = adapter::adapt(&symbols, mode)?;
                (family, Hooks::of_adapter(constructors))
            }
        };
        if mode >= family.modes().len() {
            return Err(OpenError::NoSuchMode(path.into(), mode));
        }
        // SAFETY: L1: each symbol in the table of operations is a function.
        let find = |index: usize| unsafe { symbols.get(Operation::ALL[index].symbol()?) };
        let has_address_sanitizer = symbols.imports("__asan_init");
        Ok(Self { entry_points: std::array::from_fn(find), hooks, family, has_address_sanitizer })
    }

    /// What it is, and what it lacks.
    pub fn describe(&self) -> Description {
        let mut description = Description::new(
            self.family,
            self.features(),
            self.missing(),
            self.has_address_sanitizer,
        );
        if self.family == Family::Blocks {
            // No code that runs while a block is disposed of has a `self` that names it.
            description.features -= Feature::DyingSelf;
        }
        description
    }

    fn missing(&self) -> Operations {
        let all = Operation::entry_points(Features::all()).iter();
        all.filter(|&operation| self.entry_points[operation as usize].is_none()).collect()
    }
}
