//! The methods of [`Port`], as calls of a library's entry points and hooks.

use super::Library;
use super::call_site::{self, EntryPoint};
use super::load::present;
use crate::lang::{Feature, Features, Operation, Operations};
use crate::port::{Activity, Claim, Id, Kind, Life, Policy, Port, Return, Setter, Token};
use std::ffi::{c_int, c_void};
use std::ptr::null;

/// No runtime looks at an accessor's `_cmd`.
type Selector = *const c_void;
type Lock = unsafe extern "C" fn(Id) -> c_int;

/// What a runtime must add to an object's address to reach a slot.
fn offset(owner: Id, slot: *mut Id) -> isize {
    slot.expose_provenance().wrapping_sub(owner.addr()).cast_signed()
}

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
        get_associated(owner: Id, key: *const c_void) -> Id = Attached;
        remove_associated(owner: Id) = Detach;
        block_copy(block: Id) -> Id = BlockCopy;
        block_release(block: Id) = BlockRelease;
        retain_block(block: Id) -> Id = RetainBlock;
    }

    fn features(&self) -> Features {
        let needs = |operations: Operations| -> Features {
            operations.iter().flat_map(|operation| operation.row().needs).collect()
        };
        let exported = needs(Operation::entry_points(Features::all())) - needs(self.missing());
        // No symbol tells whether its objects can be copied.
        (exported - Feature::CopyValues) | self.hooks.features()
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

    unsafe fn set_associated(&self, owner: Id, key: *const c_void, value: Id, policy: Policy) {
        type Function = unsafe extern "C" fn(Id, *const c_void, Id, usize);
        // SAFETY: that is the entry point's signature (L1), and this method has its precondition (L2).
        unsafe {
            self.entry_point::<Function>(Operation::Attach)(owner, key, value, policy as usize)
        }
    }

    unsafe fn set_property(&self, owner: Id, slot: *mut Id, value: Id, setter: Setter) {
        type General = unsafe extern "C" fn(Id, Selector, isize, Id, bool, i8);
        type Fused = unsafe extern "C" fn(Id, Selector, Id, isize);
        let (Setter { is_atomic, copies, is_fused }, offset) = (setter, offset(owner, slot));
        let fused = match (is_atomic, copies) {
            (false, false) => Operation::Fused,
            (true, false) => Operation::FusedAtomic,
            (false, true) => Operation::FusedCopy,
            (true, true) => Operation::FusedAtomicCopy,
        };
        // SAFETY: those are the entry points' signatures (L1). The offset leads to the slot (L2).
        unsafe {
            match is_fused {
                true => self.entry_point::<Fused>(fused)(owner, null(), value, offset),
                false => self.entry_point::<General>(Operation::Set)(
                    owner,
                    null(),
                    offset,
                    value,
                    is_atomic,
                    copies.into(),
                ),
            }
        }
    }

    unsafe fn get_property(&self, owner: Id, slot: *mut Id, is_atomic: bool) -> Id {
        type Function = unsafe extern "C" fn(Id, Selector, isize, bool) -> Id;
        // SAFETY: that is the entry point's signature (L1). The offset leads to the slot (L2).
        unsafe {
            self.entry_point::<Function>(Operation::Get)(
                owner,
                null(),
                offset(owner, slot),
                is_atomic,
            )
        }
    }

    unsafe fn sync_enter(&self, object: Id) {
        // SAFETY: that is the entry point's signature (L1), and the object is null or valid (L2).
        unsafe { self.entry_point::<Lock>(Operation::Synchronize)(object) };
    }

    unsafe fn sync_exit(&self, object: Id) {
        // SAFETY: that is the entry point's signature (L1), and this thread has the lock (L2).
        unsafe { self.entry_point::<Lock>(Operation::Unsynchronize)(object) };
    }

    unsafe fn set_class(&self, object: Id) {
        // SAFETY: L2: the object is live and plain.
        unsafe { self.hooks.set_class(object) }
    }

    unsafe fn associate(&self, object: Id, kind: Kind) {
        // SAFETY: L2: the object is live, and this library made it with this kind.
        unsafe { self.hooks.associate(object, kind) }
    }
}
