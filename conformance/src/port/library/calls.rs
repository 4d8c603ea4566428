//! The methods of [`Port`], as calls of a library's entry points and hooks.

use super::Library;
use super::call_site::{self, EntryPoint};
use super::load::present;
use crate::lang::{Features, Operation, Operations};
use crate::port::{Activity, Claim, Id, Kind, Life, Port, Return, Token};

impl Library {
    /// # Safety
    ///
    /// `F` is the type of this entry point, as a function pointer.
    #[inline(always)]
    unsafe fn entry_point<F>(&self, operation: Operation) -> F {
        // SAFETY: all function pointers have one size, and the caller vouches for the type.
        unsafe { std::mem::transmute_copy(&present(self.entry_points[operation as usize])) }
    }

    /// The entry point of a return or a claim.
    #[inline(always)]
    fn unary(&self, operation: Operation) -> EntryPoint {
        debug_assert!(!operation.row().effects.is_empty());
        // SAFETY: L1: each of those takes an object and returns one.
        unsafe { self.entry_point(operation) }
    }
}

/// Implements methods of [`Port`] by the entry points of these operations.
macro_rules! forward {
    ($($method:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? = $operation:ident;)*) => {$(
        #[inline]
        unsafe fn $method(&self, $($argument: $type),*) $(-> $result)? {
            type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
            // SAFETY: the method has the entry point's signature (L1) and precondition (L2).
            unsafe { self.entry_point::<Function>(Operation::$operation)($($argument),*) }
        }
    )*};
}

impl Port for Library {
    forward! {
        pop(pool: Token) = Pop;
        retain(object: Id) -> Id = Retain;
        release(object: Id) = Release;
        autorelease(object: Id) -> Id = Autorelease;
        retain_autorelease(object: Id) -> Id = RetainAutorelease;
        store_strong(variable: *mut Id, object: Id) = StoreStrong;
        autorelease_return(object: Id) -> Id = Return;
        retain_autorelease_return(object: Id) -> Id = RetainReturn;
        init_weak(variable: *mut Id, object: Id) -> Id = InitWeak;
        store_weak(variable: *mut Id, object: Id) -> Id = StoreWeak;
        init_weak_or_nil(variable: *mut Id, object: Id) -> Id = InitWeakOrNil;
        store_weak_or_nil(variable: *mut Id, object: Id) -> Id = StoreWeakOrNil;
        load_weak_retained(variable: *mut Id) -> Id = Load;
        load_weak(variable: *mut Id) -> Id = LoadAutorelease;
        copy_weak(destination: *mut Id, source: *mut Id) = Copy;
        move_weak(destination: *mut Id, source: *mut Id) = Move;
        destroy_weak(variable: *mut Id) = Destroy;
    }

    fn features(&self) -> Features {
        let needs = |operations: Operations| -> Features {
            operations.iter().flat_map(|operation| operation.row().needs).collect()
        };
        let exported = needs(Operation::entry_points(Features::all())) - needs(self.missing());
        exported | self.hooks.features()
    }

    #[inline]
    fn new_object(&self, kind: Kind, life: Life) -> Id {
        self.hooks.new_object(kind, life)
    }

    #[inline]
    fn push(&self) -> Token {
        // SAFETY: L1, and a push has no precondition.
        unsafe { self.entry_point::<unsafe extern "C" fn() -> Token>(Operation::Push)() }
    }

    unsafe fn claim(&self, object: Id) -> Id {
        // SAFETY: L2: the object is null or valid.
        unsafe { call_site::from_later_call(self.unary(Operation::Claim), object) }
    }

    unsafe fn unsafe_claim(&self, object: Id) -> Id {
        // SAFETY: L2: the object is null or valid.
        unsafe { call_site::from_later_call(self.unary(Operation::UnsafeClaim), object) }
    }

    unsafe fn unmarked_claim(&self, object: Id) -> Id {
        // SAFETY: L2: the object is null or valid.
        unsafe { call_site::from_later_call(self.unary(Operation::UnmarkedClaim), object) }
    }

    #[inline]
    unsafe fn return_and_claim(&self, object: Id, by: Return, claim: Claim) -> Id {
        let returner = self.unary(match by {
            Return::Autorelease => Operation::Return,
            Return::RetainAutorelease => Operation::RetainReturn,
        });
        let (site, operation): (call_site::Site, _) = match claim {
            Claim::Retain => (call_site::call::<0, true>, Operation::Claim),
            Claim::Unsafe => (call_site::call::<1, true>, Operation::UnsafeClaim),
            Claim::Unmarked => (call_site::call::<2, false>, Operation::UnmarkedClaim),
        };
        // SAFETY: L2: the object is null or valid, and the return leaves it so. Each claim has a
        // site of its own, and a process checks one library at a time.
        unsafe { site(object, returner, self.unary(operation)) }
    }

    unsafe fn retain_count(&self, object: Id) -> usize {
        // SAFETY: L1, and by L2 the object is live and mortal.
        unsafe { present(self.hooks.retain_count)(object) }
    }

    unsafe fn run_loop(&self, activity: Activity) {
        // SAFETY: L1, and by L2 a loop is running unless this is an entry.
        unsafe { present(self.hooks.run_loop)(activity as _) }
    }

    fn memory_outside_malloc(&self) -> usize {
        self.hooks.memory_in_use.map_or(0, |hook| hook())
    }

    unsafe fn send(&self, object: Id, _kind: Kind) {
        // SAFETY: L2: the object is live, and this library made it.
        unsafe { self.hooks.send(object) }
    }

    unsafe fn attach(&self, owner: Id, value: Id) {
        // SAFETY: L2: the owner is live and plain, and the value is null or live.
        unsafe { self.hooks.attach(owner, value) }
    }

    unsafe fn associate(&self, object: Id, kind: Kind) {
        // SAFETY: L2: the object is live, and this library made it with this kind.
        unsafe { self.hooks.associate(object, kind) }
    }
}
