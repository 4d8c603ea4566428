//! On aarch64 the compiler puts a marker, `mov x29, x29`, after a call whose result it claims next.
//! Before `objc_claimAutoreleasedReturnValue` it puts none, and that call follows at once.

use super::{Address, leads_to, read};
use arcspec_runtime::raw::CallSite;

/// The body of a naked export. A label gives the export's address, since its symbol may stand for
/// a stub or for another library's copy.
macro_rules! jump_with_addresses {
    ($function:ident) => {
        std::arch::naked_asm!("2: mov x1, x30", "adr x2, 2b", "b {}", sym $function)
    };
}
pub(super) use jump_with_addresses;

/// `mov x29, x29`
const MARKER: u32 = 0xAA1D_03FD;

/// Stands for every site with a marker. Its claim comes next, so such a return is never left
/// pending. The compiler may make that claim a tail call, so its return address tells nothing.
const MARKED: CallSite = CallSite::new(1);

/// The site of a return to this address.
#[inline(always)]
pub(super) unsafe fn site(returns_to: Address) -> CallSite {
    // SAFETY: I8. A return address holds an instruction.
    let next: u32 = unsafe { read(returns_to, 0) };
    if next == MARKER { MARKED } else { CallSite::new(returns_to.addr()) }
}

/// Whether the code at `site` made the running call of `export`, which returns to `end`.
#[inline(always)]
pub(super) unsafe fn claims(site: CallSite, end: Address, export: Address) -> bool {
    let start = end.wrapping_sub(4);
    if site.get() != start.addr() {
        return site == MARKED;
    }
    // SAFETY: I8. `start` holds the call that the thread has just made.
    unsafe {
        let call: u32 = read(start, 0);
        let is_bl = call >> 26 == 0b10_0101;
        is_bl && leads_to(start.wrapping_offset(4 * signed(call, 0, 26)), export)
    }
}

/// Where `code`, which the thread has just run, jumps to if it only loads a slot and jumps there.
pub(super) unsafe fn stub_destination(mut code: Address) -> Option<Address> {
    let (mut page, mut slot) = (None::<Address>, None);
    loop {
        // SAFETY: I8. No earlier instruction was a branch, so the thread has just run this one too.
        let word: u32 = unsafe { read(code, 0) };
        match word {
            // bti c
            0xD503_245F => {}
            // adrp x16, page
            _ if word & 0x9F00_001F == 0x9000_0010 => {
                let pages = signed(word, 5, 19) << 2 | (word >> 29 & 3) as isize;
                page = Some(code.map_addr(|at| at & !0xFFF).wrapping_offset(pages << 12));
            }
            // ldr x16 or x17, [x16, offset]
            _ if word & 0xFFC0_03FE == 0xF940_0210 => {
                slot = Some(page.take()?.wrapping_add(8 * (word >> 10 & 0xFFF) as usize));
            }
            // add x16, x16, offset: it tells the lazy binder which slot was loaded.
            _ if word & 0xFFC0_03FF == 0x9100_0210 && slot.is_some() => {}
            // br x16 or x17
            // SAFETY: I8. The stub has just loaded this slot.
            0xD61F_0200 | 0xD61F_0220 => return slot.map(|slot| unsafe { read(slot, 0) }),
            _ => return None,
        }
        code = code.wrapping_add(4);
    }
}

/// The signed field of an instruction that has `width` bits, from bit `lowest` up.
fn signed(word: u32, lowest: u32, width: u32) -> isize {
    ((word << (32 - lowest - width)) as i32 >> (32 - width)) as isize
}
