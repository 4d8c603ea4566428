//! The exports of the return-value handshake, which find their call site in the caller's code.
//!
//! A function returns an object by tail-calling `objc_autoreleaseReturnValue`, so that export's
//! return address is in the function's caller. A claim may take the reference only if it is the
//! call that the code at that address makes next.
//!
//! The two return addresses cannot show that alone. Code without ARC may pass the object straight
//! to a function that ends by tail-calling a claim, and the addresses are then the same as for a
//! real hand-off. So the instructions are read as well.
//!
//! A site that passes this test always runs its claim straight after the return, and that claim
//! takes the return or moves it to the pool. So a return that stays pending never has such a site,
//! and a loop or a recursion that comes back to the site finds no old return to take.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod code;

use arcspec_runtime::raw::{self, Id};

/// An address in the program's code.
type Address = *const u8;

/// Exports each C name as a jump to the function after the equals sign. That function also gets
/// the export's return address, and the export's own address.
macro_rules! export {
    ($($name:ident = $function:ident;)*) => {$(
        /// An entry point of the handshake.
        ///
        /// # Safety
        ///
        /// The contract of [`raw`], and the calling code is readable.
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name(object: Id) -> Id {
            code::jump_with_addresses!($function)
        }
    )*};
}

export! {
    objc_autoreleaseReturnValue = autorelease_return;
    objc_retainAutoreleaseReturnValue = retain_autorelease_return;
    objc_retainAutoreleasedReturnValue = claim;
    objc_claimAutoreleasedReturnValue = claim;
    objc_unsafeClaimAutoreleasedReturnValue = unsafe_claim;
}

unsafe extern "C" fn autorelease_return(object: Id, returns_to: Address) -> Id {
    // SAFETY: I1 of the runtime is the C caller's contract, and the export passed real addresses.
    unsafe { raw::autorelease_return_to(object, code::site(returns_to)) }
}

unsafe extern "C" fn retain_autorelease_return(object: Id, returns_to: Address) -> Id {
    // SAFETY: I1 of the runtime is the C caller's contract, and the export passed real addresses.
    unsafe { raw::retain_autorelease_return_to(object, code::site(returns_to)) }
}

unsafe extern "C" fn claim(object: Id, returns_to: Address, export: Address) -> Id {
    // SAFETY: I1 of the runtime is the C caller's contract, and the export passed real addresses.
    unsafe { raw::claim_if(object, |site| code::claims(site, returns_to, export)) }
}

unsafe extern "C" fn unsafe_claim(object: Id, returns_to: Address, export: Address) -> Id {
    // SAFETY: I1 of the runtime is the C caller's contract, and the export passed real addresses.
    unsafe { raw::unsafe_claim_if(object, |site| code::claims(site, returns_to, export)) }
}

/// Whether `target`, which has just been called, is `export` or a linker's stub for it. One stub
/// leads to a second if a position-dependent program has taken the export's address.
#[inline(always)]
unsafe fn leads_to(target: Address, export: Address) -> bool {
    // SAFETY: I8. The thread has just run `target`, and so also the destination of a stub there.
    let follow = |stub| unsafe { code::stub_destination(stub) };
    target == export || follow(target).is_some_and(|to| to == export || follow(to) == Some(export))
}

/// The value at an offset from `code`, which must be readable there.
#[inline(always)]
unsafe fn read<T>(code: Address, offset: isize) -> T {
    // SAFETY: I8. The caller has ruled out an unreadable address, and any alignment will do.
    unsafe { code.wrapping_offset(offset).cast::<T>().read_unaligned() }
}
