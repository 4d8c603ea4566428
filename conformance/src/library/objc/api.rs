//! The public API of libobjc2 and ObjFW, as far as the adapter uses it.

use crate::library::load::{OpenError, Symbols};
use crate::port::Id;
use std::ffi::{CStr, c_char, c_int, c_void};

/// A class. Classes are immutable once made, and last for ever.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Class(*mut c_void);

/// A selector, which is as lasting as a class.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Selector(*const c_void);

impl Class {
    const NIL: Self = Self(std::ptr::null_mut());
}

/// A method's implementation, by its signature.
#[derive(Clone, Copy)]
pub enum Method {
    Void(unsafe extern "C" fn(Id, Selector)),
    Object(unsafe extern "C" fn(Id, Selector) -> Id),
    Bool(unsafe extern "C" fn(Id, Selector) -> bool),
    Taking(unsafe extern "C" fn(Id, Selector, Id)),
}

/// Methods by name.
pub type Methods<'a> = &'a [(&'a CStr, Method)];

type Lookup = unsafe extern "C" fn(Id, Selector) -> *const c_void;
type AddMethod = unsafe extern "C" fn(Class, Selector, *const c_void, *const c_char) -> bool;
type Unary = unsafe extern "C" fn(Id) -> Id;

/// Functions that not every family or version has are optional.
pub struct Api {
    allocate_class: unsafe extern "C" fn(Class, *const c_char, usize) -> Class,
    register_class: unsafe extern "C" fn(Class),
    add_method: AddMethod,
    register_selector: unsafe extern "C" fn(*const c_char) -> Selector,
    lookup: Lookup,
    class_of: unsafe extern "C" fn(Id) -> Class,
    pub find_class: unsafe extern "C" fn(*const c_char) -> Id,
    pub instance_size: unsafe extern "C" fn(Class) -> usize,
    pub push: unsafe extern "C" fn() -> Id,
    pub pop: unsafe extern "C" fn(Id),
    pub release: unsafe extern "C" fn(Id),
    pub create_instance: Option<unsafe extern "C" fn(Class, usize) -> Id>,
    pub dispose: Option<Unary>,
    pub destruct_instance: Option<Unary>,
    pub set_associated: Option<unsafe extern "C" fn(Id, *const c_void, Id, usize)>,

    // What a root class calls to have the runtime count or pool an object.
    pub root_retain: Unary,
    pub root_release: unsafe extern "C" fn(Id),
    pub root_autorelease: Unary,
    pub root_try_retain: Option<unsafe extern "C" fn(Id) -> bool>,

    // ObjFW.
    pub register_tagged: Option<unsafe extern "C" fn(Class) -> c_int>,
    pub create_tagged: Option<unsafe extern "C" fn(c_int, usize) -> Id>,

    // libobjc2.
    pub register_small: Option<unsafe extern "C" fn(Class, usize) -> bool>,
    pub delete_weak_refs: Option<unsafe extern "C" fn(Id)>,
    pub retain_count: Option<unsafe extern "C" fn(Id) -> usize>,
    pub weak_load_hook: Option<*mut Unary>,
    pub adopt_blocks: Option<unsafe extern "C" fn(Class) -> bool>,
    pub copy_block: Option<Unary>,
    pub release_block: Option<unsafe extern "C" fn(Id)>,
    pub stack_block: Option<Class>,
}

/// The first of `names` that the library exports.
///
/// # Safety
///
/// As for [`Symbols::get`].
unsafe fn first<T: Copy>(symbols: &Symbols, names: &[&str]) -> Result<T, OpenError> {
    // SAFETY: the caller vouches for the type.
    let found = names.iter().find_map(|name| unsafe { symbols.get(name) });
    found.ok_or_else(|| symbols.unadaptable(format!("no {}", names.join(" or "))))
}

impl Api {
    pub fn find(symbols: &Symbols) -> Result<Self, OpenError> {
        // Before libobjc2 had its `_fast_np` functions, root classes called the entry points.
        let retain = ["_objc_rootRetain", "objc_retain_fast_np", "objc_retain"];
        let release = ["_objc_rootRelease", "objc_release_fast_np", "objc_release"];
        let autorelease = ["_objc_rootAutorelease", "objc_autorelease"];
        // SAFETY: L1.
        unsafe {
            Ok(Self {
                allocate_class: first(symbols, &["objc_allocateClassPair"])?,
                register_class: first(symbols, &["objc_registerClassPair"])?,
                add_method: first(symbols, &["class_addMethod"])?,
                register_selector: first(symbols, &["sel_registerName"])?,
                lookup: first(symbols, &["objc_msg_lookup"])?,
                class_of: first(symbols, &["object_getClass"])?,
                find_class: first(symbols, &["objc_lookUpClass"])?,
                instance_size: first(symbols, &["class_getInstanceSize"])?,
                push: first(symbols, &["objc_autoreleasePoolPush"])?,
                pop: first(symbols, &["objc_autoreleasePoolPop"])?,
                release: first(symbols, &["objc_release"])?,
                create_instance: symbols.get("class_createInstance"),
                dispose: symbols.get("object_dispose"),
                destruct_instance: symbols.get("objc_destructInstance"),
                set_associated: symbols.get("objc_setAssociatedObject"),
                root_retain: first(symbols, &retain)?,
                root_release: first(symbols, &release)?,
                root_autorelease: first(symbols, &autorelease)?,
                root_try_retain: symbols.get("_objc_rootTryRetain"),
                register_tagged: symbols.get("objc_registerTaggedPointerClass"),
                create_tagged: symbols.get("objc_createTaggedPointer"),
                register_small: symbols.get("objc_registerSmallObjectClass_np"),
                delete_weak_refs: symbols.get("objc_delete_weak_refs"),
                retain_count: symbols.get("object_getRetainCount_np"),
                weak_load_hook: symbols.get("_objc_weak_load"),
                adopt_blocks: symbols.get("objc_create_block_classes_as_subclasses_of"),
                copy_block: symbols.get("_Block_copy"),
                release_block: symbols.get("_Block_release"),
                stack_block: symbols.get("_NSConcreteStackBlock"),
            })
        }
    }

    pub fn selector(&self, name: &CStr) -> Selector {
        // SAFETY: L1.
        unsafe { (self.register_selector)(name.as_ptr()) }
    }

    /// Makes a root class; old versions of ObjFW get the flags of subclasses wrong. Where two
    /// instance methods have one name, the first counts.
    pub fn define(
        &self,
        name: &CStr,
        instance_methods: &[Methods],
        class_methods: Methods,
    ) -> Result<Class, String> {
        // SAFETY: L1.
        let mut class = unsafe { (self.allocate_class)(Class::NIL, name.as_ptr(), 0) };
        if class.0.is_null() {
            return Err(format!("objc_allocateClassPair refused {name:?}"));
        }
        let mut methods = instance_methods.concat();
        methods.sort_by_key(|&(name, _)| name);
        methods.dedup_by_key(|&mut (name, _)| name);
        self.add_methods(class, &methods);
        // SAFETY: L1, and a class is an object.
        self.add_methods(unsafe { (self.class_of)(class.0) }, class_methods);
        // SAFETY: L1, and a pointer to a class pointer is an instance with no variables.
        unsafe {
            (self.register_class)(class);
            // A class's flags are wrong until its first message. Till then ObjFW silently
            // refuses weak references to its instances.
            (self.lookup)((&raw mut class).cast(), self.selector(methods[0].0));
        }
        Ok(class)
    }

    fn add_methods(&self, class: Class, methods: Methods) {
        for &(name, method) in methods {
            let (code, types) = match method {
                Method::Void(code) => (code as *const c_void, c"v@:"),
                Method::Object(code) => (code as *const c_void, c"@@:"),
                Method::Bool(code) => (code as *const c_void, c"B@:"),
                Method::Taking(code) => (code as *const c_void, c"v@:@"),
            };
            // SAFETY: L1, and the encoding describes the code.
            unsafe { (self.add_method)(class, self.selector(name), code, types.as_ptr()) };
        }
    }

    /// Sends a message with no arguments.
    ///
    /// # Safety
    ///
    /// The object is valid, and has a method of this name that returns `R`.
    pub unsafe fn send<R>(&self, object: Id, selector: Selector) -> R {
        // SAFETY: L1, and the caller vouches for the signature.
        unsafe {
            let method: unsafe extern "C" fn(Id, Selector) -> R =
                std::mem::transmute((self.lookup)(object, selector));
            method(object, selector)
        }
    }

    /// Has the runtime allocate an instance, and fills it with `value`.
    ///
    /// # Safety
    ///
    /// `T` is `repr(C)` and starts with `class`. `extra` is [`Self::extra_bytes`] of the two.
    #[inline]
    pub unsafe fn instantiate<T>(&self, class: Class, extra: usize, value: T) -> Id {
        // SAFETY: L1.
        let object = unsafe { crate::library::present(self.create_instance)(class, extra) };
        assert!(!object.is_null(), "class_createInstance returned null");
        // SAFETY: the caller made room for a `T`.
        unsafe { object.cast::<T>().write(value) };
        object
    }

    /// How much an instance of `class` lacks of the size of a `T`.
    pub fn extra_bytes<T>(&self, class: Class) -> usize {
        // SAFETY: L1.
        size_of::<T>().saturating_sub(unsafe { (self.instance_size)(class) })
    }
}
