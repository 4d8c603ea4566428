//! A shared library as a [`Port`]: a C port, or a whole Objective-C runtime with no glue.
//!
//! # Safety
//!
//! The `unsafe` blocks of this module rest on three invariants.
//!
//! - **L1.** A library is never unloaded, and each symbol has the type that Clang's document,
//!   `arc_port.h` or the runtime's public header gives it.
//! - **L2.** A runtime calls a method only on a live instance of the class that it was added to.
//! - **L3.** The caller keeps the contract of [`Port`].
//!
//! A faulty library can break the first two, which is why only worker processes open one.

mod c_port;
mod load;
mod objc;

pub use load::OpenError;

use crate::feature::{Feature, Features};
use crate::port::{Activity, Id, Kind, Life, Port, Token};
use c_port::Hooks;
use load::{Symbols, present};
use objc::Runtime;
use std::path::Path;

/// A runtime that was loaded from a file. It stays loaded until the process ends.
pub struct Library {
    entry_points: EntryPoints,
    objects: Objects,
    features: Features,
}

/// Where a library's objects come from.
enum Objects {
    Hooks(Hooks),
    Classes(&'static Runtime),
}

impl Library {
    /// Loads the library at `path`, and puts it in the mode with this index in
    /// [`modes`](Self::modes). Mode 0 is the default, which every library has.
    ///
    /// This runs the library's code. A process can open one Objective-C runtime, once.
    pub fn open(path: &Path, mode: usize) -> Result<Self, OpenError> {
        let symbols = Symbols::load(path)?;
        if !symbols.has("objc_release") {
            return Err(OpenError::NoEntryPoints(path.into()));
        }
        let (objects, kinds) = match Hooks::find(&symbols) {
            Some(_) if mode != 0 => return Err(OpenError::NoSuchMode(path.into(), mode)),
            Some(hooks) => (Objects::Hooks(hooks), Features::empty()),
            None => {
                let runtime = Runtime::adopt(&symbols, mode)?;
                (Objects::Classes(runtime), runtime.features())
            }
        };
        let is_c_port = matches!(objects, Objects::Hooks(_));
        let exported = Features::all().iter().filter(|&feature| {
            let mut names = symbols_of(feature, is_c_port).peekable();
            names.peek().is_some() && names.all(|name| symbols.has(name))
        });
        Ok(Self {
            entry_points: EntryPoints::find(&symbols),
            features: kinds | exported.collect::<Features>(),
            objects,
        })
    }

    /// The names of the modes that this library can be opened in, each in a process of its own.
    pub fn modes(&self) -> &'static [&'static str] {
        match self.objects {
            Objects::Hooks(_) => &["default"],
            Objects::Classes(runtime) => runtime.family().modes(),
        }
    }

    /// What the library was recognised as: "C port", "libobjc2", "ObjFW" or "ObjFW 1.3".
    pub fn family(&self) -> &'static str {
        match self.objects {
            Objects::Hooks(_) => "C port",
            Objects::Classes(runtime) => runtime.family().name(),
        }
    }

    /// Why a rule that needs `feature` is skipped, such as "no objc_moveWeak".
    pub fn lacks(&self, feature: Feature) -> String {
        let is_c_port = matches!(self.objects, Objects::Hooks(_));
        let names: Vec<_> = symbols_of(feature, is_c_port).collect();
        if self.features.contains(feature) || Feature::SHAPES.contains(feature) {
            format!("{feature} needs entry points that are missing")
        } else if names.is_empty() {
            format!("{feature} does not apply to {}", self.family())
        } else {
            format!("no {}", names.join(" or no "))
        }
    }

    /// Takes the calls of [`pause`](crate::port::pause) out of the adapter's methods, so that a
    /// benchmark does not charge them to the runtime.
    pub(crate) fn never_pause(&self) {
        if let Objects::Classes(runtime) = self.objects {
            runtime.never_pause();
        }
    }

    fn hooks(&self) -> &Hooks {
        match &self.objects {
            Objects::Hooks(hooks) => hooks,
            Objects::Classes(_) => panic!("only a C port lists the features of hooks"),
        }
    }
}

/// The symbols that a library must export to have `feature`.
fn symbols_of(feature: Feature, is_c_port: bool) -> impl Iterator<Item = &'static str> {
    let hook = c_port::hook_of(feature).filter(|_| is_c_port);
    feature.symbols().iter().copied().chain(hook)
}

/// Declares the table of entry points, and the methods of [`Port`] that call through it.
macro_rules! entry_points {
    ($($method:ident = $symbol:literal ($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        struct EntryPoints {
            push: Option<unsafe extern "C" fn() -> Token>,
            $($method: Option<unsafe extern "C" fn($($type),*) $(-> $result)?>,)*
        }

        impl EntryPoints {
            fn find(symbols: &Symbols) -> Self {
                // SAFETY: L1.
                unsafe {
                    Self {
                        push: symbols.get("objc_autoreleasePoolPush"),
                        $($method: symbols.get($symbol),)*
                    }
                }
            }
        }

        macro_rules! forward_entry_points {
            () => {$(
                #[inline]
                unsafe fn $method(&self, $($argument: $type),*) $(-> $result)? {
                    // SAFETY: L1 and L3.
                    unsafe { present(self.entry_points.$method)($($argument),*) }
                }
            )*};
        }
    };
}

entry_points! {
    pop = "objc_autoreleasePoolPop"(pool: Token);
    retain = "objc_retain"(object: Id) -> Id;
    release = "objc_release"(object: Id);
    autorelease = "objc_autorelease"(object: Id) -> Id;
    retain_autorelease = "objc_retainAutorelease"(object: Id) -> Id;
    store_strong = "objc_storeStrong"(variable: *mut Id, object: Id);
    autorelease_return = "objc_autoreleaseReturnValue"(object: Id) -> Id;
    retain_autorelease_return = "objc_retainAutoreleaseReturnValue"(object: Id) -> Id;
    claim = "objc_retainAutoreleasedReturnValue"(object: Id) -> Id;
    unsafe_claim = "objc_unsafeClaimAutoreleasedReturnValue"(object: Id) -> Id;
    init_weak = "objc_initWeak"(variable: *mut Id, object: Id) -> Id;
    store_weak = "objc_storeWeak"(variable: *mut Id, object: Id) -> Id;
    init_weak_or_nil = "objc_initWeakOrNil"(variable: *mut Id, object: Id) -> Id;
    store_weak_or_nil = "objc_storeWeakOrNil"(variable: *mut Id, object: Id) -> Id;
    load_weak_retained = "objc_loadWeakRetained"(variable: *mut Id) -> Id;
    load_weak = "objc_loadWeak"(variable: *mut Id) -> Id;
    copy_weak = "objc_copyWeak"(destination: *mut Id, source: *mut Id);
    move_weak = "objc_moveWeak"(destination: *mut Id, source: *mut Id);
    destroy_weak = "objc_destroyWeak"(variable: *mut Id);
}

impl Port for Library {
    forward_entry_points!();

    fn features(&self) -> Features {
        self.features
    }

    #[inline]
    fn new_object(&self, kind: Kind, life: Life) -> Id {
        match &self.objects {
            Objects::Hooks(hooks) => hooks.new_object(kind, life),
            Objects::Classes(runtime) => runtime.new_object(kind, life),
        }
    }

    #[inline]
    fn push(&self) -> Token {
        // SAFETY: L1, and a push has no precondition.
        unsafe { present(self.entry_points.push)() }
    }

    unsafe fn retain_count(&self, object: Id) -> usize {
        // SAFETY: L1 and L3.
        unsafe { present(self.hooks().retain_count)(object) }
    }

    unsafe fn run_loop(&self, activity: Activity) {
        // SAFETY: L1 and L3.
        unsafe { present(self.hooks().run_loop)(activity as _) }
    }

    fn memory_outside_malloc(&self) -> usize {
        match &self.objects {
            Objects::Hooks(hooks) => hooks.memory_in_use.map_or(0, |hook| hook()),
            Objects::Classes(_) => 0,
        }
    }

    unsafe fn send(&self, object: Id, _kind: Kind) {
        if let Objects::Classes(runtime) = self.objects {
            // SAFETY: L3.
            unsafe { runtime.send_self(object) }
        }
    }

    unsafe fn associate(&self, object: Id, kind: Kind) {
        if let Objects::Classes(runtime) = self.objects {
            // SAFETY: L3.
            unsafe { runtime.associate(object, kind) }
        }
    }
}
