//! Steps through x86-64 code, one instruction at a time, so that a thread can be stopped before any
//! memory access of a library that knows nothing of it.
//!
//! The stepper keeps the thread's registers and gives it a stack. It makes the jumps itself, and has
//! the processor run each other instruction from a copy. That takes tens of nanoseconds, where a
//! trap would take microseconds, and needs no signal, no debugger and no change to the library.
//!
//! # Invariant
//!
//! **S1.** The stepper does only what the processor would have done with the same registers. So
//! whatever it reads, writes or calls, the stepped code has asked for.

mod code;
mod system;
#[cfg(test)]
mod tests;

pub use code::Code;

use crate::run::stacks::{Position, STEPPED};
use code::{Decoded, Registers, refuse};
use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic, OpAccess, OpKind, Register};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const RAX: usize = 0;
const RCX: usize = 1;
const RDX: usize = 2;
const RSP: usize = 4;
const RSI: usize = 6;
const RDI: usize = 7;

/// As large as a Rust thread's. Only the pages that are used cost anything.
const STACK: usize = 2 << 20;

/// The x87, SSE, AVX and AVX-512 registers.
const VECTOR_STATE: u32 = 0xE7;

/// An access to memory outside the thread's stack.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    /// The address of the instruction, or for a call of the instruction that follows.
    pub instruction: usize,
    pub address: usize,
    pub size: usize,
    pub writes: bool,
}

/// Why a thread cannot go on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// Until another thread does something.
    Untimed,
    /// Until then, or until some time has passed.
    Timed,
}

/// Decides when a stepped thread lets others run.
pub trait Monitor {
    /// It is about to make this access. Gives whether other threads have run instead, after which it
    /// tries again.
    fn before_access(&self, access: Access, thread: &Thread) -> bool;

    /// It is about to call back into code that is not stepped. The result is as above.
    fn before_callback(&self, instruction: usize, thread: &Thread) -> bool;

    /// It has to wait. Gives whether other threads have run. If not, it really waits.
    fn wait(&self, wait: Wait) -> bool;

    /// It is about to make a system call that may wait for another thread.
    fn beside_others(&self, call: &mut dyn FnMut());

    /// It has freed this block from malloc, which the monitor now owns.
    fn free(&self, block: Access);
}

#[repr(C, align(64))]
struct VectorState([u8; 4096]);

/// The state of a thread that is stepped.
pub struct Thread {
    registers: Registers,
    vectors: Box<VectorState>,
    stack: Vec<u128>,
    /// Where it is, and what each call that it is in will return to.
    pub position: Position,
    system: system::State,
}

/// Whether code can be stepped here. Tools that watch the process would not follow it.
pub fn is_possible(code: &Code) -> bool {
    is_x86_feature_detected!("xsave") && !crate::port::is_instrumented() && code.is_writable()
}

/// Runs `job` without stepping through it.
pub fn natively(mut job: &dyn Fn()) {
    std::hint::black_box(escape as extern "sysv64" fn(&mut &dyn Fn()))(&mut job);
}

/// The stepper knows this function by its address.
#[inline(never)]
extern "sysv64" fn escape(job: &mut &dyn Fn()) {
    job();
    // No other function may be merged with this one.
    std::hint::black_box("escape");
}

extern "sysv64" fn enter(job: &mut &mut dyn FnMut()) {
    job();
}

/// # Safety
///
/// The stepped code reads this address.
unsafe fn read<T: Copy>(address: usize) -> T {
    // SAFETY: S1. If it is not mapped, the process dies as it would have.
    unsafe { std::ptr::with_exposed_provenance::<T>(address).read_unaligned() }
}

impl Thread {
    /// The state for stepping on the calling thread.
    pub fn new() -> Self {
        Self {
            registers: Registers::default(),
            vectors: Box::new(VectorState([0; 4096])),
            stack: Vec::with_capacity(STACK / size_of::<u128>()),
            position: Position::default(),
            system: system::State::of_this_thread(),
        }
    }

    /// Steps through `job`.
    pub fn run(&mut self, code: &Code, monitor: &impl Monitor, job: &mut dyn FnMut()) {
        const END: usize = 1;
        let mut panic = None;
        let mut catching = || panic = catch_unwind(AssertUnwindSafe(&mut *job)).err();
        let mut catching: &mut dyn FnMut() = &mut catching;
        self.registers.general[RSP] = self.stack.as_mut_ptr().expose_provenance() + STACK - 64;
        self.registers.general[RDI] = (&raw mut catching).expose_provenance();
        self.registers.flags = 0;
        self.position = Position::default();
        self.push(END);
        self.jump(enter as *const () as usize);
        // SAFETY: the area is aligned, and is larger than these parts of the state.
        unsafe {
            std::arch::asm!("xsave [{}]", in(reg) &raw mut *self.vectors, in("eax") VECTOR_STATE, in("edx") 0)
        };

        struct Unregister;
        impl Drop for Unregister {
            fn drop(&mut self) {
                STEPPED.set(None);
            }
        }
        STEPPED.set(Some(&raw const self.position));
        let _unregister = Unregister;
        while self.next() != END {
            // SAFETY: S1: this is where the thread goes on.
            unsafe { self.step(&code.at(self.next()), monitor) };
        }
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }

    fn next(&self) -> usize {
        self.position.next.get() as usize
    }

    fn jump(&mut self, address: usize) {
        self.position.next.set(address as u64);
    }

    fn push(&mut self, word: usize) {
        self.registers.general[RSP] -= size_of::<usize>();
        // SAFETY: S1: the code has made a call, which writes here.
        unsafe {
            std::ptr::with_exposed_provenance_mut::<usize>(self.registers.general[RSP])
                .write_unaligned(word)
        };
    }

    fn return_to_caller(&mut self) {
        // SAFETY: S1: the code has made a return, which reads here.
        self.jump(unsafe { read(self.registers.general[RSP]) });
        self.registers.general[RSP] += size_of::<usize>();
        self.position.leave();
    }

    /// A register's part in an address.
    fn value(&self, register: Register) -> Option<u64> {
        match register {
            Register::FS => Some(self.system.thread_pointer as u64),
            _ if register.is_segment_register() => Some(0),
            _ => register
                .is_gpr()
                .then(|| self.registers.general[register.full_register().number()] as u64),
        }
    }

    /// # Safety
    ///
    /// It is the thread's next instruction.
    #[inline(always)]
    unsafe fn step(&mut self, decoded: &Decoded, monitor: &impl Monitor) {
        let instruction = &decoded.instruction;
        if self.call_natively(monitor) {
            return;
        }
        for memory in &decoded.memory {
            let address = memory.virtual_address(0, |register, _, _| self.value(register));
            let on_stack =
                |address: &usize| address.wrapping_sub(self.stack.as_ptr().addr()) < STACK;
            let Some(address) = address.map(|it| it as usize).filter(|it| !on_stack(it)) else {
                continue;
            };
            let writes = !matches!(memory.access(), OpAccess::Read | OpAccess::CondRead);
            let size = memory.memory_size().size();
            if monitor
                .before_access(Access { instruction: self.next(), address, size, writes }, self)
            {
                return self.restart_sequence();
            }
            if writes && instruction.op1_kind() == OpKind::Register {
                let value = self.value(instruction.op1_register());
                self.system.note_store(address, value.unwrap_or(0) as usize);
            }
        }
        let after = instruction.next_ip() as usize;
        if let Some(wrapper) = decoded.wrapper {
            // SAFETY: S1. A wrapper is a function, and the state came from `xsave`.
            unsafe {
                match decoded.uses_vectors {
                    false => wrapper(&raw mut self.registers),
                    true => std::arch::asm!(
                        "xrstor [r12]",
                        "call {wrapper}",
                        "mov eax, {state}",
                        "xor edx, edx",
                        "xsave [r12]",
                        wrapper = in(reg) wrapper,
                        state = const VECTOR_STATE,
                        in("r12") &raw mut *self.vectors,
                        in("rdi") &raw mut self.registers,
                        in("eax") VECTOR_STATE,
                        in("edx") 0,
                        clobber_abi("sysv64"),
                    ),
                }
            }
            return self.jump(after);
        }
        match (instruction.flow_control(), instruction.mnemonic()) {
            (_, Mnemonic::Syscall) => self.system_call(after, monitor),
            (_, Mnemonic::Pause) => {
                self.jump(after);
                if monitor.wait(Wait::Untimed) {
                    self.restart_sequence();
                }
            }
            (FlowControl::Next, _) => self.jump(after),
            (FlowControl::Return, Mnemonic::Ret) if instruction.op_count() == 0 => {
                self.return_to_caller()
            }
            (FlowControl::Call | FlowControl::IndirectCall, Mnemonic::Call) => {
                let target = self.target(instruction);
                self.push(after);
                self.position.call(after);
                self.jump(target);
            }
            (FlowControl::ConditionalBranch, _) if !self.is_taken(instruction) => self.jump(after),
            (FlowControl::ConditionalBranch, _) | (_, Mnemonic::Jmp) => {
                self.jump(self.target(instruction))
            }
            // A hardware transaction may always abort.
            (_, Mnemonic::Xbegin) => {
                self.registers.general[RAX] = 0;
                self.jump(self.target(instruction));
            }
            _ => refuse(instruction),
        }
    }

    fn target(&self, instruction: &Instruction) -> usize {
        match instruction.op0_kind() {
            OpKind::NearBranch64 => instruction.near_branch64() as usize,
            OpKind::Register => self.registers.general[instruction.op0_register().number()],
            _ => match instruction.virtual_address(0, 0, |register, _, _| self.value(register)) {
                // SAFETY: S1: the jump reads its target here.
                Some(address) => unsafe { read(address as usize) },
                None => refuse(instruction),
            },
        }
    }

    fn is_taken(&self, instruction: &Instruction) -> bool {
        let [carry, parity, zero, sign, overflow] =
            [0, 2, 6, 7, 11].map(|bit| self.registers.flags >> bit & 1 == 1);
        match instruction.condition_code() {
            _ if instruction.mnemonic() == Mnemonic::Jrcxz => self.registers.general[RCX] == 0,
            _ if !instruction.is_jcc_short_or_near() => refuse(instruction),
            ConditionCode::o => overflow,
            ConditionCode::no => !overflow,
            ConditionCode::b => carry,
            ConditionCode::ae => !carry,
            ConditionCode::e => zero,
            ConditionCode::ne => !zero,
            ConditionCode::be => carry || zero,
            ConditionCode::a => !carry && !zero,
            ConditionCode::s => sign,
            ConditionCode::ns => !sign,
            ConditionCode::p => parity,
            ConditionCode::np => !parity,
            ConditionCode::l => sign != overflow,
            ConditionCode::ge => sign == overflow,
            ConditionCode::le => zero || sign != overflow,
            ConditionCode::g => !zero && sign == overflow,
            ConditionCode::None => refuse(instruction),
        }
    }
}
