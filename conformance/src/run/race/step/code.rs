//! Decodes instructions, and wraps each one that the processor is to run in a function of its own.

use super::mapping::Mapping;
use crate::run::race::CannotStep;
use iced_x86::{
    Code as Opcode, Decoder, DecoderError, DecoderOptions, Encoder, FlowControl, Instruction,
    InstructionInfoFactory, MemoryOperand, Mnemonic, OpAccess, Register, UsedMemory,
};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

/// A stepped thread's general registers, in the processor's order, and its flags.
#[derive(Default)]
#[repr(C)]
pub struct Registers {
    pub general: [usize; 16],
    pub flags: usize,
    /// Keeps the real stack pointer while an instruction uses the stepped one.
    real_stack: usize,
}

const FLAGS: usize = std::mem::offset_of!(Registers, flags);
const REAL_STACK: usize = std::mem::offset_of!(Registers, real_stack);

/// Loads the registers that one instruction uses, runs it, and stores them again.
pub type Wrapper = unsafe extern "sysv64" fn(*mut Registers);

/// An instruction, ready to be stepped.
pub struct Decoded {
    pub instruction: Instruction,
    /// The memory that it reads or writes.
    pub memory: Vec<UsedMemory>,
    /// `None` if it only jumps, does nothing, or is a system call.
    pub wrapper: Option<Wrapper>,
    /// Whether it uses vector or floating-point registers.
    pub uses_vectors: bool,
}

/// The instructions that have been met so far. Their code must not change.
#[derive(Default)]
pub struct Code {
    decoded: RefCell<FxHashMap<usize, Rc<Decoded>>>,
    /// Memory for wrappers, each with its first free address. The last is being filled.
    chunks: RefCell<Vec<(Mapping, usize)>>,
}

fn new_chunk() -> nix::Result<(Mapping, usize)> {
    let chunk = Mapping::code(1 << 20)?;
    let start = chunk.addresses().start;
    Ok((chunk, start))
}

impl Code {
    /// Whether the system lets this process write code. A security policy may not.
    pub fn is_writable(&self) -> bool {
        let mut chunks = self.chunks.borrow_mut();
        !chunks.is_empty() || new_chunk().map(|chunk| chunks.push(chunk)).is_ok()
    }

    /// Builds the decoder's tables now, so that each fork of this process need not.
    pub fn prepare() {
        let mut decoder = Decoder::new(64, &[0x48, 0x8B, 0x07], DecoderOptions::NONE);
        wrap(&decoder.decode(), &[Register::RAX, Register::RDI]);
    }

    /// # Safety
    ///
    /// A stepped thread is about to run the instruction at `address`, so a crash here is its own.
    #[inline]
    pub unsafe fn at(&self, address: usize) -> Rc<Decoded> {
        if let Some(decoded) = self.decoded.borrow().get(&address) {
            return Rc::clone(decoded);
        }
        // SAFETY: the caller vouches for the address.
        let decoded = Rc::new(self.analyse(unsafe { decode(address) }));
        self.decoded.borrow_mut().insert(address, Rc::clone(&decoded));
        decoded
    }

    fn analyse(&self, instruction: Instruction) -> Decoded {
        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(&instruction);
        let used = || info.used_registers().iter().map(|it| it.register().full_register());
        let mut general = Vec::from_iter(used().filter(|it| it.is_gpr64()));
        general.sort();
        general.dedup();
        let uses_vectors = used().any(|it| !it.is_gpr64() && !it.is_segment_register())
            || instruction.is_save_restore_instruction()
            || instruction.fpu_stack_increment_info().writes_top();
        let runs = match instruction.flow_control() {
            FlowControl::Next => !matches!(
                instruction.mnemonic(),
                Mnemonic::Nop | Mnemonic::Endbr64 | Mnemonic::Pause
            ),
            // These end the process, as they would have.
            FlowControl::Exception | FlowControl::Interrupt => true,
            _ => false,
        };
        let is_access =
            |it: &&UsedMemory| !matches!(it.access(), OpAccess::None | OpAccess::NoMemAccess);
        Decoded {
            memory: info.used_memory().iter().filter(is_access).copied().collect(),
            wrapper: runs.then(|| {
                let bytes = wrap(&instruction, &general).unwrap_or_else(|| refuse());
                self.install(&bytes)
            }),
            uses_vectors,
            instruction,
        }
    }

    fn install(&self, bytes: &[u8]) -> Wrapper {
        let mut chunks = self.chunks.borrow_mut();
        if chunks.last().is_none_or(|(chunk, free)| free + bytes.len() > chunk.addresses().end) {
            chunks.push(new_chunk().expect("there is memory for code"));
        }
        let (_, free) = chunks.last_mut().expect("one has just been added");
        // SAFETY: the chunk has room, is executable, and `wrap` has written a function of this type.
        unsafe {
            let place = std::ptr::with_exposed_provenance_mut::<u8>(*free);
            place.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            *free += bytes.len().next_multiple_of(16);
            std::mem::transmute::<*mut u8, Wrapper>(place)
        }
    }
}

/// Gives up on an instruction.
pub fn refuse() -> ! {
    std::panic::panic_any(CannotStep)
}

/// # Safety
///
/// As for [`Code::at`].
unsafe fn decode(address: usize) -> Instruction {
    const LONGEST: usize = 15;
    const PAGE: usize = 4096;
    // The next page is read only if the instruction goes on into it, since it may not be mapped.
    let mut length = LONGEST.min(PAGE - address % PAGE);
    loop {
        // SAFETY: the processor would fetch these bytes too.
        let bytes =
            Vec::from_iter((address..address + length).map(|at| unsafe { super::read::<u8>(at) }));
        let mut decoder = Decoder::with_ip(64, &bytes, address as u64, DecoderOptions::NONE);
        let instruction = decoder.decode();
        match decoder.last_error() {
            DecoderError::None => return instruction,
            DecoderError::NoMoreBytes if length < LONGEST => length = LONGEST,
            _ => refuse(),
        }
    }
}

/// The code of a [`Wrapper`] for an instruction that uses these general registers.
fn wrap(instruction: &Instruction, used: &[Register]) -> Option<Vec<u8>> {
    use Register::{R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP};
    // The older registers come first, since an instruction that names `ah` can name no newer one.
    let mut spare =
        [RSI, RDI, RDX, RCX, RAX, R8, R9, R10, R11].into_iter().filter(|it| !used.contains(it));
    let (pointer, base) = (spare.next()?, spare.next()?);
    let field = |offset: usize| MemoryOperand::with_base_displ(base, offset as i64);
    let place = |register: Register| field(register.number() * size_of::<usize>());
    let load = |register, from| Instruction::with2(Opcode::Mov_r64_rm64, register, from);
    let store = |to, register| Instruction::with2(Opcode::Mov_rm64_r64, to, register);
    let preserved =
        || used.iter().copied().filter(|it| [RBX, RBP, R12, R13, R14, R15].contains(it));
    let uses_flags = instruction.rflags_read() | instruction.rflags_modified() != 0;

    let mut code = Vec::from_iter(preserved().map(|it| Instruction::with1(Opcode::Push_r64, it)));
    code.push(Instruction::with2(Opcode::Mov_r64_rm64, base, RDI));
    if uses_flags {
        code.extend([
            Instruction::with1(Opcode::Push_rm64, field(FLAGS)),
            Ok(Instruction::with(Opcode::Popfq)),
        ]);
    }
    code.extend(used.contains(&RSP).then(|| store(field(REAL_STACK), RSP)));
    code.extend(used.iter().map(|&it| load(it, place(it))));
    let mut moved = *instruction;
    if instruction.is_ip_rel_memory_operand() {
        // Its data may be too far from here for a displacement.
        code.push(Instruction::with2(
            Opcode::Mov_r64_imm64,
            pointer,
            instruction.ip_rel_memory_address(),
        ));
        moved.set_memory_base(pointer);
        moved.set_memory_displacement64(0);
        moved.set_memory_displ_size(0);
    }
    code.push(Ok(moved));
    code.extend(used.iter().map(|&it| store(place(it), it)));
    code.extend(used.contains(&RSP).then(|| load(RSP, field(REAL_STACK))));
    if uses_flags {
        code.extend([
            Ok(Instruction::with(Opcode::Pushfq)),
            Instruction::with1(Opcode::Pop_rm64, field(FLAGS)),
        ]);
        code.push(Ok(Instruction::with(Opcode::Cld)));
    }
    code.extend(preserved().rev().map(|it| Instruction::with1(Opcode::Pop_r64, it)));
    code.push(Ok(Instruction::with(Opcode::Retnq)));

    let mut encoder = Encoder::new(64);
    for instruction in code {
        encoder.encode(&instruction.ok()?, 0).ok()?;
    }
    Some(encoder.take_buffer())
}
