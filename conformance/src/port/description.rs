//! What a port is, what can be checked on it, and why the rest cannot.

use super::Port;
use super::library::{Family, hook_of};
use crate::lang::{Feature, Features, Operation, Operations};
use serde::{Deserialize, Serialize};

/// All that scripts may use on a port with these features.
pub fn usable_features(port: Features) -> Features {
    Feature::usable(port | Feature::SHAPES)
}

/// A port, as the process that has loaded it sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Description {
    /// What kind of port it is.
    pub family: Family,
    /// All that scripts may use on it.
    pub features: Features,
    /// Whether valgrind or AddressSanitizer sees what it reads and writes.
    pub has_memory_checker: bool,
    /// What it has, usable or not.
    offered: Features,
    /// The entry points that it lacks.
    missing: Operations,
}

impl Description {
    /// Describes a port that is written in Rust.
    pub fn of(port: &impl Port, family: Family) -> Self {
        let missing = Operation::entry_points(port.features().complement());
        // The built-in runtime is not instrumented just because a sanitizer was preloaded.
        let is_sanitized = is_defined(c"__asan_init") && !preloaded().contains("asan");
        Self::new(family, port.features(), missing, is_sanitized)
    }

    pub(super) fn new(
        family: Family,
        offered: Features,
        missing: Operations,
        is_sanitized: bool,
    ) -> Self {
        let has_memory_checker = is_sanitized || preloaded().contains("vgpreload_memcheck");
        Self { family, features: usable_features(offered), has_memory_checker, offered, missing }
    }

    /// Why something that needs these features cannot run, if it cannot.
    pub fn lacks(&self, needed: Features) -> Option<String> {
        let unusable = Feature::with_prerequisites(needed) - self.features;
        let feature = (unusable - self.offered - Feature::SHAPES).iter().chain(unusable).next()?;
        let missing = Operation::entry_points(feature.into()) & self.missing;
        Some(match hook_of(feature).filter(|_| self.family == Family::CPort) {
            _ if !missing.is_empty() => format!("no {}", list(missing)),
            Some(hook) => format!("no {hook}"),
            None if feature == Feature::Soaks => {
                "the heap can be measured only with glibc's own malloc".into()
            }
            None if self.family == Family::RustPort => format!("the port does not list {feature}"),
            None => format!("{feature} does not apply to {}", self.family),
        })
    }

    /// The entry points of Clang's document that a check `without` some features leaves unchecked:
    /// whole families by name, and then the others.
    pub fn not_checked(&self, without: Features) -> Vec<String> {
        let mut unchecked = Feature::SPECIFIED - Feature::usable(self.features - without);
        let mut names = Vec::new();
        for (name, family) in Feature::FAMILIES {
            if unchecked.is_superset(family) {
                unchecked -= family;
                names.push(name.into());
            }
        }
        names.extend(Operation::entry_points(unchecked).iter().map(|it| it.to_string()));
        names
    }

    /// Refuses a port that has only part of a family of entry points, since it would pass with that
    /// family barely checked. What the user has left out `without` need not be there.
    pub fn require_whole_families(&self, without: Features) -> Result<(), String> {
        let wanted = Feature::usable(without.complement());
        for family in Feature::FAMILIES.map(|(_, family)| family & wanted) {
            let present = Operation::entry_points(family) - self.missing;
            let required = match self.family {
                // Its author has listed its features by name, so only a useless one is a slip.
                Family::RustPort => Feature::with_prerequisites(family & self.offered),
                // `objc_loadWeak`, for one, cannot be asked of a port that has no pools.
                _ => {
                    let is_possible = |member: &Feature| {
                        self.features.is_superset(member.prerequisites() - family)
                    };
                    let possible: Features = family.iter().filter(is_possible).collect();
                    let has = present.iter().flat_map(|it| it.row().needs).collect();
                    (possible | Feature::Retain | Feature::with_prerequisites(has)) & wanted
                }
            };
            let lost = Operation::entry_points(required) & self.missing;
            if let (Some(has), false) = (present.iter().next(), lost.is_empty()) {
                let names: Features = lost.iter().flat_map(|it| it.row().needs).collect();
                let names = Vec::from_iter(names.iter().map(|name| name.to_string())).join(",");
                return Err(format!(
                    "it has {has} but no {}; if that is meant, leave it out with `--without {names}`",
                    list(lost)
                ));
            }
        }
        Ok(())
    }
}

/// Whether valgrind or a sanitizer is in this process.
pub fn is_instrumented() -> bool {
    let sanitizers = [c"__asan_init", c"__tsan_init", c"__msan_init"];
    sanitizers.into_iter().any(is_defined) || preloaded().contains("vgpreload")
}

fn is_defined(name: &std::ffi::CStr) -> bool {
    !global_symbol(name).is_null()
}

/// What this name stands for in the process as a whole, or null.
pub fn global_symbol(name: &std::ffi::CStr) -> *mut std::ffi::c_void {
    // SAFETY: looking a name up has no precondition.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

fn preloaded() -> String {
    std::env::var("LD_PRELOAD").unwrap_or_default()
}

fn list(operations: Operations) -> String {
    let mut names = Vec::from_iter(operations.iter().map(|operation| operation.to_string()));
    names.dedup();
    names.join(" or ")
}
