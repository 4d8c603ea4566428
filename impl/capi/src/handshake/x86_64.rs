//! On x86-64 a claim is `mov %rax,%rdi` and then a call, straight after the call that returned.

use super::{Address, leads_to, read};
use arcspec_runtime::raw::CallSite;

/// The body of a naked export. A label gives the export's address, since its symbol may stand for
/// a stub or for another library's copy.
macro_rules! jump_with_addresses {
    ($function:ident) => {
        std::arch::naked_asm!("2: mov rsi, [rsp]", "lea rdx, [rip + 2b]", "jmp {}", sym $function)
    };
}
pub(super) use jump_with_addresses;

/// `mov %rax,%rdi; call target`, up to the operand.
const DIRECT: [u8; 4] = [0x48, 0x89, 0xC7, 0xE8];
/// `mov %rax,%rdi; call *slot(%rip)`, as `-fno-plt` writes it.
const THROUGH_SLOT: [u8; 5] = [0x48, 0x89, 0xC7, 0xFF, 0x15];
/// The same, once a static link has made it a direct call with a prefix as padding.
const PADDED: [u8; 5] = [0x48, 0x89, 0xC7, 0x67, 0xE8];
/// `jmp *slot(%rip)`, up to the operand.
const JUMP: [u8; 2] = [0xFF, 0x25];

/// The site of a return to this address.
#[inline(always)]
pub(super) unsafe fn site(returns_to: Address) -> CallSite {
    CallSite::new(returns_to.addr())
}

/// Whether the code at `site` made the running call of `export`, which returns to `end`.
#[inline(always)]
pub(super) unsafe fn claims(site: CallSite, end: Address, export: Address) -> bool {
    let length = end.addr().wrapping_sub(site.get());
    let start = end.wrapping_sub(length);
    // SAFETY: I8. `start` and `end` are return addresses at most 9 bytes apart, so all between
    // them is code. If that is a call, the thread has just made it, through any slot that it names.
    unsafe {
        let operand = || end.wrapping_offset(read::<i32>(end, -4) as isize);
        let target = if length == 8 && has(start, DIRECT) {
            operand()
        } else if length == 9 && has(start, THROUGH_SLOT) {
            read(operand(), 0)
        } else if length == 9 && has(start, PADDED) {
            operand()
        } else {
            return false;
        };
        leads_to(target, export)
    }
}

/// Where `code`, which the thread has just run, jumps to if it is only `jmp *slot(%rip)`.
#[inline(always)]
pub(super) unsafe fn stub_destination(mut code: Address) -> Option<Address> {
    // SAFETY: I8. Each byte that is read belongs to an instruction that has just run, or begins the
    // next one, and the jump has just read its slot.
    unsafe {
        if !has(code, JUMP) {
            // What linkers put before the jump: endbr64, mov $index,%r11d, and a bnd prefix.
            if has(code, [0xF3, 0x0F]) && has(code.wrapping_add(2), [0x1E, 0xFA]) {
                code = code.wrapping_add(4);
            }
            if has(code, [0x41, 0xBB]) {
                code = code.wrapping_add(6);
            }
            if has(code, [0xF2]) {
                code = code.wrapping_add(1);
            }
        }
        has(code, JUMP).then(|| read(code, 6 + read::<i32>(code, 2) as isize))
    }
}

/// Whether `code` begins with these bytes. It must be readable for their length.
#[inline(always)]
unsafe fn has<const N: usize>(code: Address, bytes: [u8; N]) -> bool {
    // SAFETY: I8. The caller has ruled out an unreadable address.
    unsafe { read::<[u8; N]>(code, 0) == bytes }
}
