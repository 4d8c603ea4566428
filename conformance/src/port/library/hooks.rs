//! What a library has besides its entry points: ways to make objects, and optional hooks.

use super::load::{Symbols, present};
use crate::lang::{Feature, Features, Kind};
use crate::port::{Id, Life};
use std::ffi::{c_uint, c_void};

pub(super) type Callback = extern "C" fn(object: Id, context: *mut c_void);
type Constructor = unsafe extern "C" fn(on_dealloc: Option<Callback>, context: *mut c_void) -> Id;

/// The adapter's `Objects`, field for field. A C port has some of the same.
#[derive(Default)]
#[repr(C)]
pub(super) struct Constructors {
    plain: Option<Constructor>,
    own_count: Option<Constructor>,
    block: Option<Constructor>,
    immortal: Option<Constructor>,
    tagged: Option<unsafe extern "C" fn(payload: usize) -> Id>,
    send: Option<unsafe extern "C" fn(Id) -> Id>,
    associate: Option<unsafe extern "C" fn(Id, keeps_own_count: bool, new_value: Constructor)>,
}

#[derive(Default)]
pub(super) struct Hooks {
    pub new: Constructors,
    new_traced: Option<unsafe extern "C" fn(Callback, Callback, *mut c_void) -> Id>,
    pub retain_count: Option<unsafe extern "C" fn(Id) -> usize>,
    pub run_loop: Option<unsafe extern "C" fn(activity: c_uint)>,
    set_associated: Option<unsafe extern "C" fn(Id, key: *const u8, Id, policy: usize)>,
    pub memory_in_use: Option<extern "C" fn() -> usize>,
}

/// The hook of `arc_port.h` that gives a C port this feature.
pub fn hook_of(feature: Feature) -> Option<&'static str> {
    match feature {
        Feature::Traced => Some("arc_port_new_traced"),
        Feature::Immortal => Some("arc_port_new_immortal"),
        Feature::Tagged => Some("arc_port_tagged"),
        Feature::Count => Some("arc_port_retain_count"),
        Feature::Attach => Some("objc_setAssociatedObject"),
        Feature::RunLoop => Some("arc_port_run_loop"),
        _ => None,
    }
}

impl Hooks {
    /// `None` if the library is not a C port.
    pub fn of_c_port(symbols: &Symbols) -> Option<Self> {
        // SAFETY: L1: each field has the type that `arc_port.h` gives its hook.
        unsafe {
            Some(Self {
                new: Constructors {
                    plain: Some(symbols.get("arc_port_new")?),
                    immortal: symbols.get(hook_of(Feature::Immortal)?),
                    tagged: symbols.get(hook_of(Feature::Tagged)?),
                    ..Constructors::default()
                },
                new_traced: symbols.get(hook_of(Feature::Traced)?),
                retain_count: symbols.get(hook_of(Feature::Count)?),
                run_loop: symbols.get(hook_of(Feature::RunLoop)?),
                set_associated: symbols.get(hook_of(Feature::Attach)?),
                memory_in_use: symbols.get("arc_port_memory_in_use"),
            })
        }
    }

    pub fn of_adapter(new: Constructors, symbols: &Symbols) -> Self {
        // SAFETY: L1: the field has the type that the runtimes' headers give the function.
        let set_associated = hook_of(Feature::Attach).and_then(|name| unsafe { symbols.get(name) });
        Self { new, set_associated, ..Self::default() }
    }

    pub fn features(&self) -> Features {
        let found = [
            (Feature::Traced, self.new_traced.is_some()),
            (Feature::OwnCount, self.new.own_count.is_some()),
            (Feature::Block, self.new.block.is_some()),
            (Feature::Immortal, self.new.immortal.is_some()),
            (Feature::Tagged, self.new.tagged.is_some()),
            (Feature::Send, self.new.send.is_some()),
            (Feature::Associate, self.new.associate.is_some()),
            (Feature::Attach, self.set_associated.is_some()),
            (Feature::Count, self.retain_count.is_some()),
            (Feature::RunLoop, self.run_loop.is_some()),
        ];
        found.into_iter().filter_map(|(feature, has)| has.then_some(feature)).collect()
    }

    #[inline]
    pub fn new_object(&self, kind: Kind, life: Life) -> Id {
        let (on_dealloc, context) = (Life::on_dealloc, life.into_context());
        // SAFETY: L1, and the callbacks accept any context, since they never follow it.
        unsafe {
            match kind {
                Kind::Plain => present(self.new.plain)(Some(on_dealloc), context),
                Kind::OwnCount => present(self.new.own_count)(Some(on_dealloc), context),
                Kind::Block => present(self.new.block)(Some(on_dealloc), context),
                Kind::Immortal => present(self.new.immortal)(Some(on_dealloc), context),
                Kind::Traced => present(self.new_traced)(on_dealloc, Life::on_release, context),
                Kind::Tagged => present(self.new.tagged)(life.serial()),
                _ => unreachable!("no library has this kind yet"),
            }
        }
    }

    /// # Safety
    ///
    /// The object is live, and came from [`Self::new_object`].
    pub unsafe fn send(&self, object: Id) {
        // SAFETY: L1, and each of the adapter's classes has the method.
        unsafe { present(self.new.send)(object) };
    }

    /// # Safety
    ///
    /// The object is live, and came from [`Self::new_object`] with this kind.
    pub unsafe fn associate(&self, object: Id, kind: Kind) {
        // A block's dispose helper cannot have the runtime remove associations.
        if kind != Kind::Block {
            let (associate, new_value) = (present(self.new.associate), present(self.new.plain));
            // SAFETY: L1, and the caller vouches for the object.
            unsafe { associate(object, kind == Kind::OwnCount, new_value) };
        }
    }

    /// # Safety
    ///
    /// The owner is live and plain, and the value is null or live.
    pub unsafe fn attach(&self, owner: Id, value: Id) {
        const RETAIN_NONATOMIC: usize = 1;
        static KEY: u8 = 0;
        // SAFETY: L1, and the caller vouches for the objects. A key is only ever compared.
        unsafe { present(self.set_associated)(owner, &raw const KEY, value, RETAIN_NONATOMIC) };
    }
}
