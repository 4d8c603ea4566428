//! What a library has besides its entry points: ways to make objects, and optional hooks.

use super::adapter;
use super::load::{OpenError, Symbols, present};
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
    subclass: Option<Constructor>,
    immortal: Option<Constructor>,
    block: Option<Constructor>,
    byref_block: Option<Constructor>,
    nested_block: Option<Constructor>,
    capturing_block: Option<Constructor>,
    data_block: Option<Constructor>,
    arc_block: Option<Constructor>,
    stored_block: Option<Constructor>,
    global_block: Option<unsafe extern "C" fn() -> Id>,
    class: Option<unsafe extern "C" fn() -> Id>,
    tagged: Option<unsafe extern "C" fn(payload: usize) -> Id>,
    send: Option<unsafe extern "C" fn(Id) -> Id>,
    set_class: Option<unsafe extern "C" fn(Id)>,
    associate: Option<unsafe extern "C" fn(Id, keeps_own_count: bool, new_value: Constructor)>,
}

impl Constructors {
    /// Its plain objects are blocks on the heap. It has no objects for a block to capture.
    pub fn of_blocks_runtime(symbols: &Symbols) -> Result<Self, OpenError> {
        let mut new = Self::default();
        adapter::add_blocks(symbols, &mut new)?;
        Ok(Self { plain: new.block, ..new })
    }
}

#[derive(Default)]
pub(super) struct Hooks {
    pub new: Constructors,
    new_traced: Option<unsafe extern "C" fn(Callback, Callback, *mut c_void) -> Id>,
    pub retain_count: Option<unsafe extern "C" fn(Id) -> usize>,
    pub run_loop: Option<unsafe extern "C" fn(activity: c_uint)>,
    pub memory_in_use: Option<extern "C" fn() -> usize>,
    /// Whether its objects answer `-copy`.
    copies_values: bool,
}

/// The bits of `arc_port_options`.
const COPIES_VALUES: c_uint = 1;
const HAS_BLOCKS: c_uint = 2;

/// The hook of `arc_port.h` that gives a C port this feature.
pub fn hook_of(feature: Feature) -> Option<&'static str> {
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
    pub fn of_c_port(symbols: &Symbols) -> Result<Option<Self>, OpenError> {
        let Some(mut hooks) = Self::exported_by(symbols) else { return Ok(None) };
        // SAFETY: L1: that is the type that `arc_port.h` gives the hook, which has no precondition.
        let options = unsafe {
            symbols.get::<unsafe extern "C" fn() -> c_uint>("arc_port_options").map_or(0, |it| it())
        };
        hooks.copies_values = options & COPIES_VALUES != 0;
        if options & HAS_BLOCKS != 0 {
            adapter::add_blocks(symbols, &mut hooks.new)?;
        }
        Ok(Some(hooks))
    }

    fn exported_by(symbols: &Symbols) -> Option<Self> {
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
                memory_in_use: symbols.get("arc_port_memory_in_use"),
                copies_values: false,
            })
        }
    }

    pub fn of_adapter(new: Constructors) -> Self {
        Self { copies_values: new.send.is_some(), new, ..Self::default() }
    }

    pub fn features(&self) -> Features {
        let found = [
            (Feature::Traced, self.new_traced.is_some()),
            (Feature::OwnCount, self.new.own_count.is_some()),
            (Feature::Block, self.new.block.is_some()),
            (Feature::Subclass, self.new.subclass.is_some()),
            (Feature::ByrefBlock, self.new.byref_block.is_some()),
            (Feature::NestedBlock, self.new.nested_block.is_some()),
            (Feature::CapturingBlock, self.new.capturing_block.is_some()),
            (Feature::DataBlock, self.new.data_block.is_some()),
            (Feature::ArcBlock, self.new.arc_block.is_some()),
            (Feature::StoredBlock, self.new.stored_block.is_some()),
            (Feature::GlobalBlock, self.new.global_block.is_some()),
            (Feature::Class, self.new.class.is_some()),
            (Feature::SetClass, self.new.set_class.is_some()),
            (Feature::CopyValues, self.copies_values),
            (Feature::Immortal, self.new.immortal.is_some()),
            (Feature::Tagged, self.new.tagged.is_some()),
            (Feature::Send, self.new.send.is_some()),
            (Feature::Associate, self.new.associate.is_some()),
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
                Kind::Subclass => present(self.new.subclass)(Some(on_dealloc), context),
                Kind::ByrefBlock => present(self.new.byref_block)(Some(on_dealloc), context),
                Kind::NestedBlock => present(self.new.nested_block)(Some(on_dealloc), context),
                Kind::CapturingBlock => {
                    present(self.new.capturing_block)(Some(on_dealloc), context)
                }
                Kind::DataBlock => present(self.new.data_block)(Some(on_dealloc), context),
                Kind::ArcBlock => present(self.new.arc_block)(Some(on_dealloc), context),
                Kind::StoredBlock => present(self.new.stored_block)(Some(on_dealloc), context),
                Kind::GlobalBlock => present(self.new.global_block)(),
                Kind::Class => present(self.new.class)(),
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
        if !kind.is_block() {
            let (associate, new_value) = (present(self.new.associate), present(self.new.plain));
            // SAFETY: L1, and the caller vouches for the object.
            unsafe { associate(object, kind == Kind::OwnCount, new_value) };
        }
    }

    /// Gives the object a subclass of its class, as key-value observing does.
    ///
    /// # Safety
    ///
    /// The object is live and plain.
    pub unsafe fn set_class(&self, object: Id) {
        // SAFETY: L1, and the caller vouches for the object.
        unsafe { present(self.new.set_class)(object) };
    }
}
