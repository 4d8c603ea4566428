//! Objects for a whole Objective-C runtime, from classes made through its public API.
//!
//! The classes stand in for a Foundation. Each does what its runtime asks of a root class and no
//! more, so that a broken rule is never their doing.

mod api;
mod block;
mod own_count;
mod plain;
mod pool;

use super::load::{OpenError, Symbols, present};
use crate::feature::{Feature, Features};
use crate::port::{self, Id, Kind, Life};
use api::{Api, Class, Method, Methods, Selector};
use std::ffi::c_int;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Methods get no context but their receiver, so they find the runtime here.
static RUNTIME: OnceLock<Runtime> = OnceLock::new();

/// The low bits of libobjc2's small objects, of which the adapter takes the pattern 1.
const SMALL_OBJECT_BITS: u32 = if usize::BITS == 64 { 3 } else { 1 };

/// `OBJC_ASSOCIATION_RETAIN_NONATOMIC`.
const RETAIN_POLICY: usize = 1;

/// How many objects are associated at once. That is more than a runtime keeps inline, and enough
/// that one of them is likely to share a striped lock with its owner, whatever the addresses.
const ASSOCIATIONS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    Libobjc2,
    ObjFw,
    /// ObjFW before its runtime kept counts, when every class kept its own.
    ObjFwWithoutCounts,
}

impl Family {
    fn recognise(symbols: &Symbols) -> Option<Self> {
        if symbols.has("objc_delete_weak_refs") {
            Some(Self::Libobjc2)
        } else if !(symbols.has("objc_setForwardHandler") && symbols.has("objc_msg_lookup")) {
            None
        } else if symbols.has("_objc_rootRetain") {
            Some(Self::ObjFw)
        } else {
            Some(Self::ObjFwWithoutCounts)
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Libobjc2 => "libobjc2",
            Self::ObjFw => "ObjFW",
            Self::ObjFwWithoutCounts => "ObjFW 1.3",
        }
    }

    pub fn modes(self) -> &'static [&'static str] {
        match self {
            Self::Libobjc2 => &["runtime pools", "NSAutoreleasePool"],
            Self::ObjFw | Self::ObjFwWithoutCounts => &["default"],
        }
    }
}

/// How a runtime spells a tagged pointer.
#[derive(Clone, Copy)]
enum Tagging {
    SmallObject,
    ClassIndex(c_int),
}

/// An Objective-C runtime, with the adapter's classes in it.
pub(super) struct Runtime {
    api: Api,
    family: Family,
    /// `None` if the runtime keeps no counts.
    plain: Option<plain::PlainClass>,
    own_count: Class,
    immortal: Class,
    tagging: Option<Tagging>,
    has_blocks: bool,
    /// Present in the mode where libobjc2 leaves pools to Foundation.
    pools: Option<pool::PoolClass>,
    self_selector: Selector,
    retain_selector: Selector,
    is_alive_selector: Selector,
    pauses: AtomicBool,
}

// SAFETY: its pointers lead to classes, selectors and symbols, which any thread may use (L1).
unsafe impl Send for Runtime {}
// SAFETY: as for `Send`.
unsafe impl Sync for Runtime {}

/// The runtime, for a method that it has called. This is also where a race is widened.
#[inline]
fn called_back() -> &'static Runtime {
    let runtime = RUNTIME.get().expect("no method runs before `adopt` ends");
    if runtime.pauses.load(Relaxed) {
        port::pause();
    }
    runtime
}

impl Runtime {
    /// Recognises the runtime, and makes the classes.
    pub fn adopt(symbols: &Symbols, mode: usize) -> Result<&'static Self, OpenError> {
        let family = Family::recognise(symbols)
            .ok_or_else(|| OpenError::NoConstructor(symbols.path.clone()))?;
        if mode >= family.modes().len() {
            return Err(OpenError::NoSuchMode(symbols.path.clone(), mode));
        }
        let taken = || symbols.unadaptable("this process has opened a runtime already");
        if RUNTIME.get().is_some() {
            return Err(taken());
        }
        if family != Family::Libobjc2 && !symbols.has("_objc_rootAutorelease") {
            return Err(symbols.unadaptable("no _objc_rootAutorelease"));
        }
        let runtime = Self::define_classes(Api::find(symbols)?, family, mode == 1)
            .map_err(|reason| symbols.unadaptable(reason))?;
        RUNTIME.set(runtime).map_err(|_| taken())?;
        let runtime = RUNTIME.wait();
        if let Some(hook) = runtime.api.weak_load_hook {
            // SAFETY: L1, and no other thread uses the runtime yet.
            unsafe { hook.write(if_alive) };
        }
        if family == Family::Libobjc2 {
            // SAFETY: L1. The first push of a process chooses the pool mode.
            unsafe { (runtime.api.pop)((runtime.api.push)()) };
        }
        Ok(runtime)
    }

    fn define_classes(api: Api, family: Family, own_pools: bool) -> Result<Self, String> {
        // SAFETY: L1.
        if !unsafe { (api.find_class)(c"NSAutoreleasePool".as_ptr()) }.is_null() {
            return Err("it includes a Foundation; give the runtime's own library".into());
        }
        let keeps_counts = family != Family::ObjFwWithoutCounts;
        Ok(Self {
            plain: keeps_counts.then(|| plain::define(&api)).transpose()?,
            own_count: api.define(c"ArcspecOwnCount", &[own_count::METHODS, ROOT], &[])?,
            immortal: api.define(
                c"ArcspecImmortal",
                &[own_count::IMMORTAL, UNCOUNTED, ROOT],
                &[],
            )?,
            tagging: define_tagged(&api, family)?,
            has_blocks: block::define(&api)?,
            pools: own_pools.then(|| pool::define(&api)).transpose()?,
            self_selector: api.selector(c"self"),
            retain_selector: api.selector(c"retain"),
            is_alive_selector: api.selector(c"arcspecIsAlive"),
            pauses: AtomicBool::new(true),
            family,
            api,
        })
    }

    pub fn family(&self) -> Family {
        self.family
    }

    /// What the runtime has beyond its entry points.
    pub fn features(&self) -> Features {
        let optional = [
            (Feature::Tagged, self.tagging.is_some()),
            (Feature::Block, self.has_blocks),
            (Feature::Associate, self.api.set_associated.is_some()),
        ];
        let found = optional.into_iter().filter_map(|(feature, has)| has.then_some(feature));
        found.collect::<Features>() | Feature::OwnCount | Feature::Immortal | Feature::Send
    }

    pub fn never_pause(&self) {
        self.pauses.store(false, Relaxed);
    }

    #[inline]
    pub fn new_object(&self, kind: Kind, life: Life) -> Id {
        match kind {
            Kind::Plain => self.new_plain(Some(life)),
            Kind::OwnCount => own_count::new(self.own_count, Some(life)),
            Kind::Immortal => own_count::new(self.immortal, Some(life)),
            Kind::Block => block::new(&self.api, life),
            Kind::Tagged => self.new_tagged(life.serial()),
            Kind::Traced => panic!("an Objective-C runtime has no traced objects"),
        }
    }

    #[inline]
    fn new_plain(&self, life: Option<Life>) -> Id {
        match &self.plain {
            Some(class) => class.instantiate(&self.api, life),
            None => own_count::new(self.own_count, life),
        }
    }

    fn new_tagged(&self, payload: usize) -> Id {
        match present(self.tagging) {
            Tagging::SmallObject => ptr::without_provenance_mut(payload << SMALL_OBJECT_BITS | 1),
            // SAFETY: L1. ObjFW keeps four bits for itself.
            Tagging::ClassIndex(index) => unsafe {
                present(self.api.create_tagged)(index, payload & (usize::MAX >> 4))
            },
        }
    }

    /// # Safety
    ///
    /// The object is valid, and came from [`Self::new_object`].
    pub unsafe fn send_self(&self, object: Id) {
        // SAFETY: every class of the adapter has `-self`.
        unsafe { self.api.send::<Id>(object, self.self_selector) };
    }

    /// # Safety
    ///
    /// The object is valid, and came from [`Self::new_object`] with this kind.
    pub unsafe fn associate(&self, object: Id, kind: Kind) {
        static KEYS: [u8; ASSOCIATIONS] = [0; _];
        // An object can carry associations only if its dealloc can have the runtime remove them.
        let destructible = kind == Kind::OwnCount && self.api.destruct_instance.is_some();
        if kind == Kind::Plain || destructible {
            let values = KEYS.each_ref().map(|key| (ptr::from_ref(key), self.new_plain(None)));
            for (key, value) in values {
                // SAFETY: L1, and both objects are valid. The association takes over the value.
                unsafe {
                    present(self.api.set_associated)(object, key.cast(), value, RETAIN_POLICY);
                    (self.api.release)(value);
                }
            }
        }
    }
}

fn define_tagged(api: &Api, family: Family) -> Result<Option<Tagging>, String> {
    // ObjFW's tagged classes override the counting methods, but inherit `OFObject`'s weak ones.
    let inherited = if family == Family::ObjFw { plain::WEAK } else { &[] };
    let class = api.define(c"ArcspecTagged", &[inherited, UNCOUNTED, ROOT], &[])?;
    // SAFETY: L1.
    Ok(unsafe {
        match (api.register_small, api.register_tagged) {
            (Some(register), _) => register(class, 1).then_some(Tagging::SmallObject),
            (_, Some(register)) => {
                Some(register(class)).filter(|&index| index >= 0).map(Tagging::ClassIndex)
            }
            (None, None) => None,
        }
    })
}

/// What every class has, unless it says otherwise.
const ROOT: Methods =
    &[(c"self", Method::Object(identity)), (c"autorelease", Method::Object(autorelease))];

/// The methods of an object that is never deallocated.
const UNCOUNTED: Methods = &[
    (c"retain", Method::Object(identity)),
    (c"release", Method::Void(nothing)),
    (c"autorelease", Method::Object(identity)),
    (c"allowsWeakReference", Method::Bool(yes)),
    (c"retainWeakReference", Method::Bool(yes)),
    (c"arcspecIsAlive", Method::Bool(yes)),
];

extern "C" fn identity(object: Id, _: Selector) -> Id {
    called_back();
    object
}

extern "C" fn nothing(_: Id, _: Selector) {
    called_back();
}

extern "C" fn yes(_: Id, _: Selector) -> bool {
    called_back();
    true
}

unsafe extern "C" fn autorelease(object: Id, _: Selector) -> Id {
    let runtime = called_back();
    match &runtime.pools {
        Some(pools) => pools.add(object),
        // SAFETY: L1 and L2.
        None => _ = unsafe { (runtime.api.root_autorelease)(object) },
    }
    object
}

/// libobjc2's `_objc_weak_load` hook: the object, unless its deallocation has begun.
unsafe extern "C" fn if_alive(object: Id) -> Id {
    let runtime = called_back();
    // SAFETY: L2, and every class of the adapter has this method.
    if object.is_null() || unsafe { runtime.api.send(object, runtime.is_alive_selector) } {
        object
    } else {
        ptr::null_mut()
    }
}
