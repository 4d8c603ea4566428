//! Finds the calling thread's block: zero-filled words that last as long as the thread.
//!
//! In a shared library, `thread_local!` on x86-64 calls `__tls_get_addr` for each access. The
//! initial-exec model needs no call, but `dlopen` fails if the C library's static thread-local
//! space has no room for the library. A TLS descriptor uses that space if there is room, and
//! allocates otherwise. It is the default on aarch64; on x86-64 it takes assembly.

pub(crate) use storage::thread_block;

#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
mod storage {
    use crate::platform::THREAD_BLOCK_WORDS;
    use std::arch::{asm, global_asm};

    /// Lends its mangled name to the symbols below, so that each copy of this crate has its own.
    static NAME: u8 = 0;

    global_asm!(
        // The block itself.
        ".pushsection .tbss.arcspec_thread,\"awT\",@nobits",
        ".balign 8",
        ".type {name}.thread,@tls_object",
        ".size {name}.thread,{size}",
        "{name}.thread: .zero {size}",
        ".popsection",
        // Its offset from the thread pointer, once that is known to be the same in every thread.
        ".pushsection .bss.arcspec_offset,\"aw\",@nobits",
        ".balign 8",
        ".globl {name}.offset",
        ".hidden {name}.offset",
        "{name}.offset: .zero 8",
        ".popsection",
        // Gives this thread's offset in %rax, and keeps the other general registers.
        ".pushsection .text.arcspec_look_up,\"ax\",@progbits",
        ".globl {name}.look_up",
        ".hidden {name}.look_up",
        ".type {name}.look_up,@function",
        "{name}.look_up:",
        ".cfi_startproc",
        "    pushq %rdx",
        ".cfi_adjust_cfa_offset 8",
        "    leaq {name}.thread@TLSDESC(%rip), %rax",
        "    movq %rax, %rdx",
        "    call *{name}.thread@TLSCALL(%rax)",
        // A static offset is negative, and is the descriptor's second word, where any other kind
        // of descriptor has a pointer. In a program, the linker puts it in the descriptor's place.
        "    testq %rax, %rax",
        "    jns 3f",
        "    cmpq %rax, %rdx",
        "    je 2f",
        "    cmpq %rax, 8(%rdx)",
        "    jne 3f",
        "2:  movq %rax, {name}.offset(%rip)",
        "3:  popq %rdx",
        ".cfi_adjust_cfa_offset -8",
        "    ret",
        ".cfi_endproc",
        ".size {name}.look_up,.-{name}.look_up",
        ".popsection",
        name = sym NAME,
        size = const size_of::<[usize; THREAD_BLOCK_WORDS]>(),
        options(att_syntax),
    );

    /// A call through the descriptor would nearly double the time of an empty pool, so a static
    /// offset is looked up only once.
    #[inline(always)]
    pub(crate) fn thread_block() -> *mut usize {
        let (mut offset, block): (isize, _);
        // SAFETY: I8. Only this assembly reaches the word, and a stale zero just costs a look-up.
        unsafe {
            asm!(
                "movq {name}.offset(%rip), {offset}",
                offset = out(reg) offset,
                name = sym NAME,
                options(att_syntax, pure, nomem, nostack, preserves_flags),
            );
        }
        if offset == 0 {
            mark_cold();
            offset = look_up();
        }
        // SAFETY: I8. The ABI keeps the thread pointer at %fs:0, and it never changes.
        unsafe {
            asm!(
                "addq %fs:0, {}",
                inout(reg) offset => block,
                options(att_syntax, pure, nomem, nostack),
            );
        }
        block
    }

    #[cold]
    #[inline(always)]
    fn mark_cold() {}

    /// Unlike an ordinary call, this leaves the caller's arguments in their registers.
    #[inline(always)]
    fn look_up() -> isize {
        let offset;
        // SAFETY: I8. A descriptor's function keeps every general register but %rax. Before glibc
        // 2.40, its first call on a thread may change the vector registers, so those are listed.
        unsafe {
            asm!(
                "call {name}.look_up",
                name = sym NAME,
                out("rax") offset,
                out("zmm0") _, out("zmm1") _, out("zmm2") _, out("zmm3") _, out("zmm4") _,
                out("zmm5") _, out("zmm6") _, out("zmm7") _, out("zmm8") _, out("zmm9") _,
                out("zmm10") _, out("zmm11") _, out("zmm12") _, out("zmm13") _, out("zmm14") _,
                out("zmm15") _, out("zmm16") _, out("zmm17") _, out("zmm18") _, out("zmm19") _,
                out("zmm20") _, out("zmm21") _, out("zmm22") _, out("zmm23") _, out("zmm24") _,
                out("zmm25") _, out("zmm26") _, out("zmm27") _, out("zmm28") _, out("zmm29") _,
                out("zmm30") _, out("zmm31") _, out("k0") _, out("k1") _, out("k2") _,
                out("k3") _, out("k4") _, out("k5") _, out("k6") _, out("k7") _,
                options(att_syntax, pure, nomem),
            );
        }
        offset
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64")))]
mod storage {
    use crate::platform::THREAD_BLOCK_WORDS;
    use std::cell::UnsafeCell;

    thread_local! {
        static BLOCK: UnsafeCell<[usize; THREAD_BLOCK_WORDS]> = const { UnsafeCell::new([0; _]) };
    }

    #[inline(always)]
    pub(crate) fn thread_block() -> *mut usize {
        BLOCK.with(UnsafeCell::get).cast()
    }
}
