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
mod mapping;
mod system;
#[cfg(test)]
mod tests;

pub use code::Code;

use crate::run::stacks::{Position, STEPPED};
use code::{Decoded, Registers, refuse};
use iced_x86::{ConditionCode, FlowControl, Instruction, Mnemonic, OpAccess, OpKind, Register};
use mapping::Mapping;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const RAX: usize = 0;
const RCX: usize = 1;
const RDX: usize = 2;
const RSP: usize = 4;
const RSI: usize = 6;
const RDI: usize = 7;

/// What a C program's threads get. Only the pages that are used cost anything.
const STACK: usize = 8 << 20;

/// A thread that runs this many instructions with no access that is monitored may be spinning on its
/// own stack, as the waiter for a queue lock does.
const UNMONITORED: u32 = 4096;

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

impl Access {
    pub fn contains(&self, address: usize) -> bool {
        (self.address..self.address + self.size).contains(&address)
    }
}

/// Decides when a stepped thread lets others run.
pub trait Monitor {
    /// It is about to make this access. Gives whether other threads have run instead, after which it
    /// tries again.
    fn before_access(&self, access: Access, thread: &Thread) -> bool;

    /// It is about to call back into code that is not stepped. The result is as above.
    fn before_callback(&self, instruction: usize, thread: &Thread) -> bool;

    /// It has to wait for another thread. Gives whether others have run. If not, it really waits.
    fn wait(&self) -> bool;

    /// Whether the threads have done nothing but wait for a long time.
    fn is_stuck(&self) -> bool;

    /// It has freed this block from malloc, which the monitor now owns.
    fn free(&self, block: Access);
}

#[repr(C, align(64))]
struct VectorState([u8; 4096]);

/// The state of a thread that is stepped.
pub struct Thread {
    registers: Registers,
    vectors: Box<VectorState>,
    stack: Mapping,
    unmonitored: u32,
    /// What the instruction at this address has read, if it has been stopped before its write.
    half_done: Option<(usize, [u8; 8])>,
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
            stack: Mapping::stack(STACK).expect("there is memory for a stack"),
            unmonitored: 0,
            half_done: None,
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
        self.registers.general[RSP] = self.stack.addresses().end - 64;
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
        self.unmonitored += 1;
        let is_spinning = self.unmonitored.is_multiple_of(UNMONITORED);
        // SAFETY: the caller vouches for the instruction.
        if is_spinning && monitor.wait() || unsafe { self.announce_accesses(decoded, monitor) } {
            return self.restart_sequence();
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
                if monitor.wait() {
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
            _ => refuse(),
        }
    }

    /// Tells the monitor of an instruction's accesses, and gives whether other threads have run instead.
    ///
    /// # Safety
    ///
    /// It is the thread's next instruction.
    #[inline(always)]
    unsafe fn announce_accesses(&mut self, decoded: &Decoded, monitor: &impl Monitor) -> bool {
        let (instruction, here) = (&decoded.instruction, self.next());
        for memory in &decoded.memory {
            let address = memory.virtual_address(0, |register, _, _| self.value(register));
            let address =
                address.map(|it| it as usize).filter(|it| !self.stack.addresses().contains(it));
            let Some(address) = address else { continue };
            self.unmonitored = 0;
            let writes = !matches!(memory.access(), OpAccess::Read | OpAccess::CondRead);
            let access =
                Access { instruction: here, address, size: memory.memory_size().size(), writes };
            // Without a lock, another processor can write between one instruction's read and write.
            let is_split = matches!(memory.access(), OpAccess::ReadWrite | OpAccess::ReadCondWrite)
                && !instruction.has_lock_prefix()
                && instruction.mnemonic() != Mnemonic::Xchg
                && access.size <= 8;
            let place = std::ptr::with_exposed_provenance_mut::<u8>(address);
            if is_split && self.half_done.is_none_or(|(stopped, _)| stopped != here) {
                if monitor.before_access(Access { writes: false, ..access }, self) {
                    return true;
                }
                let mut old = [0; 8];
                // SAFETY: S1: the instruction reads these bytes.
                unsafe { place.copy_to_nonoverlapping(old.as_mut_ptr(), access.size) };
                self.half_done = Some((here, old));
            }
            if monitor.before_access(access, self) {
                return true;
            }
            if let Some((_, old)) = self.half_done.take().filter(|_| is_split) {
                // SAFETY: S1: the instruction writes these bytes. It now works on what it read.
                unsafe { place.copy_from_nonoverlapping(old.as_ptr(), access.size) };
            }
            if writes && instruction.op1_kind() == OpKind::Register {
                let value = self.value(instruction.op1_register());
                self.system.note_store(address, value.unwrap_or(0) as usize);
            }
        }
        false
    }

    fn target(&self, instruction: &Instruction) -> usize {
        match instruction.op0_kind() {
            OpKind::NearBranch64 => instruction.near_branch64() as usize,
            OpKind::Register => self.registers.general[instruction.op0_register().number()],
            _ => match instruction.virtual_address(0, 0, |register, _, _| self.value(register)) {
                // SAFETY: S1: the jump reads its target here.
                Some(address) => unsafe { read(address as usize) },
                None => refuse(),
            },
        }
    }

    fn is_taken(&self, instruction: &Instruction) -> bool {
        let [carry, parity, zero, sign, overflow] =
            [0, 2, 6, 7, 11].map(|bit| self.registers.flags >> bit & 1 == 1);
        match instruction.condition_code() {
            _ if instruction.mnemonic() == Mnemonic::Jrcxz => self.registers.general[RCX] == 0,
            _ if !instruction.is_jcc_short_or_near() => refuse(),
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
            ConditionCode::None => refuse(),
        }
    }
}
