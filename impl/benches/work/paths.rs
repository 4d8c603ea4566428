//! The three ways of doing the work: the Rust API, the C path, and the standard library.

use arcspec_runtime::raw::{self, Callback, Id, Token};
use arcspec_runtime::{Pool, Strong, Weak, autoreleasepool};
use std::cell::{Cell, UnsafeCell};
use std::hint::black_box;
use std::ptr::null_mut;
use std::sync::Arc;

thread_local! {
    /// The objects that this thread has deallocated.
    pub static DEALLOCATED: Cell<usize> = const { Cell::new(0) };
}

pub struct Value;

impl Drop for Value {
    #[inline(always)]
    fn drop(&mut self) {
        DEALLOCATED.set(DEALLOCATED.get() + 1);
    }
}

/// Counts and weak variables. The work is balanced, and never moves a variable that is in use.
pub trait Counts: Default + Sync {
    type Object: Send;
    /// The place of a weak variable.
    type Variable: Default;

    fn create(&self) -> Self::Object;
    fn retain(&self, object: &Self::Object) -> Self::Object;
    #[inline(always)]
    fn release(&self, object: Self::Object) {
        drop(object);
    }
    fn init(&self, variable: &mut Self::Variable, object: &Self::Object);
    #[inline(always)]
    fn store(&self, variable: &mut Self::Variable, object: &Self::Object) {
        self.init(variable, object);
    }
    fn load(&self, variable: &mut Self::Variable) -> Option<Self::Object>;
    #[inline(always)]
    fn destroy(&self, variable: &mut Self::Variable) {
        *variable = Self::Variable::default();
    }
}

pub trait Pools: Counts {
    type Pool;

    fn pool(&self, body: impl FnOnce(&Self::Pool));
    fn autorelease(&self, pool: &Self::Pool, object: Self::Object);
    fn retain_autorelease(&self, pool: &Self::Pool, object: &Self::Object);
    fn return_and_claim(&self, pool: &Self::Pool, object: Self::Object) -> Self::Object;
}

/// The safe API. Like the C path, it reuses the place of each weak variable.
#[derive(Default)]
pub struct Rust;

impl Counts for Rust {
    type Object = Strong<Value>;
    type Variable = Weak<Value>;

    #[inline(always)]
    fn create(&self) -> Self::Object {
        Strong::new(Value)
    }

    #[inline(always)]
    fn retain(&self, object: &Self::Object) -> Self::Object {
        object.clone()
    }

    #[inline(always)]
    fn init(&self, variable: &mut Self::Variable, object: &Self::Object) {
        variable.set(Some(object));
    }

    #[inline(always)]
    fn store(&self, variable: &mut Self::Variable, object: &Self::Object) {
        variable.store(Some(object));
    }

    #[inline(always)]
    fn load(&self, variable: &mut Self::Variable) -> Option<Self::Object> {
        variable.load()
    }

    #[inline(always)]
    fn destroy(&self, variable: &mut Self::Variable) {
        variable.set(None);
    }
}

impl Pools for Rust {
    type Pool = Pool;

    #[inline(always)]
    fn pool(&self, body: impl FnOnce(&Pool)) {
        autoreleasepool(body);
    }

    #[inline(always)]
    fn autorelease(&self, pool: &Pool, object: Self::Object) {
        pool.autorelease(object);
    }

    #[inline(always)]
    fn retain_autorelease(&self, pool: &Pool, object: &Self::Object) {
        pool.retain(object);
    }

    #[inline(always)]
    fn return_and_claim(&self, pool: &Pool, object: Self::Object) -> Self::Object {
        pool.returning(object).claim()
    }
}

/// The safe API with a new `Weak` each time, which allocates and frees the variable's place.
#[derive(Default)]
pub struct NewWeak;

impl Counts for NewWeak {
    type Object = Strong<Value>;
    type Variable = Option<Weak<Value>>;

    #[inline(always)]
    fn create(&self) -> Self::Object {
        Rust.create()
    }

    #[inline(always)]
    fn retain(&self, object: &Self::Object) -> Self::Object {
        Rust.retain(object)
    }

    #[inline(always)]
    fn init(&self, variable: &mut Self::Variable, object: &Self::Object) {
        *variable = Some(Strong::downgrade(object));
    }

    #[inline(always)]
    fn load(&self, variable: &mut Self::Variable) -> Option<Self::Object> {
        variable.as_ref()?.load()
    }
}

/// `Arc` and `std::sync::Weak`, which have no pools, and whose weak variables are not atomic.
#[derive(Default)]
pub struct Std;

impl Counts for Std {
    type Object = Arc<Value>;
    type Variable = std::sync::Weak<Value>;

    #[inline(always)]
    fn create(&self) -> Self::Object {
        Arc::new(Value)
    }

    #[inline(always)]
    fn retain(&self, object: &Self::Object) -> Self::Object {
        object.clone()
    }

    #[inline(always)]
    fn init(&self, variable: &mut Self::Variable, object: &Self::Object) {
        *variable = Arc::downgrade(object);
    }

    #[inline(always)]
    fn load(&self, variable: &mut Self::Variable) -> Option<Self::Object> {
        variable.upgrade()
    }
}

/// Declares [`C`], with a pointer to an `extern "C"` wrapper of each of these `raw` functions.
macro_rules! entry_points {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        /// The entry points behind function pointers, as a C program reaches them.
        pub struct C {
            $($name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        impl Default for C {
            fn default() -> Self {
                $(unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
                    #[allow(unused_unsafe, reason = "some of the functions are safe")]
                    // SAFETY: the caller keeps the contract of `raw`.
                    unsafe { raw::$name($($argument),*) }
                })*
                black_box(Self { $($name),* })
            }
        }
    };
}

entry_points! {
    new_object(on_dealloc: Option<Callback>, context: Id) -> Id;
    retain(object: Id) -> Id;
    release(object: Id);
    push() -> Token;
    pop_or_abort(token: Token);
    autorelease(object: Id) -> Id;
    retain_autorelease(object: Id) -> Id;
    autorelease_return(object: Id) -> Id;
    claim(object: Id) -> Id;
    init_weak(variable: *mut Id, object: Id) -> Id;
    store_weak(variable: *mut Id, object: Id) -> Id;
    load_weak_retained(variable: *mut Id) -> Id;
    destroy_weak(variable: *mut Id);
}

/// One reference, which is not `Copy`.
pub struct Owned(Id);

// SAFETY: any thread may retain and release an object.
unsafe impl Send for Owned {}

#[expect(clippy::undocumented_unsafe_blocks, reason = "see `Counts`")]
impl Counts for C {
    type Object = Owned;
    type Variable = UnsafeCell<Id>;

    #[inline(always)]
    fn create(&self) -> Owned {
        extern "C" fn on_dealloc(_: Id, _: Id) {
            drop(Value);
        }
        Owned(unsafe { (self.new_object)(Some(on_dealloc), null_mut()) })
    }

    #[inline(always)]
    fn retain(&self, object: &Owned) -> Owned {
        Owned(unsafe { (self.retain)(object.0) })
    }

    #[inline(always)]
    fn release(&self, object: Owned) {
        unsafe { (self.release)(object.0) };
    }

    #[inline(always)]
    fn init(&self, variable: &mut Self::Variable, object: &Owned) {
        unsafe { (self.init_weak)(variable.get(), object.0) };
    }

    #[inline(always)]
    fn store(&self, variable: &mut Self::Variable, object: &Owned) {
        unsafe { (self.store_weak)(variable.get(), object.0) };
    }

    #[inline(always)]
    fn load(&self, variable: &mut Self::Variable) -> Option<Owned> {
        let loaded = unsafe { (self.load_weak_retained)(variable.get()) };
        (!loaded.is_null()).then_some(Owned(loaded))
    }

    #[inline(always)]
    fn destroy(&self, variable: &mut Self::Variable) {
        unsafe { (self.destroy_weak)(variable.get()) };
    }
}

#[expect(clippy::undocumented_unsafe_blocks, reason = "see `Counts`")]
impl Pools for C {
    type Pool = ();

    #[inline(always)]
    fn pool(&self, body: impl FnOnce(&())) {
        let token = unsafe { (self.push)() };
        body(&());
        unsafe { (self.pop_or_abort)(token) };
    }

    #[inline(always)]
    fn autorelease(&self, _: &(), object: Owned) {
        unsafe { (self.autorelease)(object.0) };
    }

    #[inline(always)]
    fn retain_autorelease(&self, _: &(), object: &Owned) {
        unsafe { (self.retain_autorelease)(object.0) };
    }

    #[inline(always)]
    fn return_and_claim(&self, _: &(), object: Owned) -> Owned {
        Owned(unsafe { (self.claim)((self.autorelease_return)(object.0)) })
    }
}
