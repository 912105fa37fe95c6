//! RISC-V, with 32 or 64 bits.

use capstone::arch::riscv::{ArchExtraMode, ArchMode, RiscVOperand};
use capstone::prelude::*;
use capstone::{Insn, RegId};

use super::cpu::{Cpu, GENERIC_SYSTEM_CALLS, Meaning, SystemCalls, among};
use super::instruction::{Flow, Memory, Operand, Operation, Register, Write, signed};

const REGISTERS: &[Register] = &[
    "ra", "sp", "gp", "tp", "t0", "t1", "t2", "fp", "s1", "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7",
    "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6",
];

pub const CPU_64: Cpu = Cpu {
    gdb_name: "riscv",
    word: 8,
    registers: REGISTERS,
    arguments: &["a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7"],
    results: &["a0", "a1"],
    preserved: &["sp", "gp", "tp", "fp", "s1", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11"],
    stack_pointer: "sp",
    frame_pointer: "fp",
    link: Some("ra"),
    thread_pointer: None,
    system_calls: SystemCalls {
        instructions: &[&[0x73, 0x00, 0x00, 0x00]],
        number: "a7",
        interrupted_number: "a7",
        arguments: ["a0", "a1", "a2", "a3", "a4", "a5"],
        result: "a0",
        names: GENERIC_SYSTEM_CALLS,
    },
    counter: None,
    mutator: None,
    decoder: |_| decoder(ArchMode::RiscV64),
    lower: |decoder, instruction| lower(decoder, instruction, 8),
};

pub const CPU_32: Cpu = Cpu {
    gdb_name: "riscv:rv32",
    word: 4,
    decoder: |_| decoder(ArchMode::RiscV32),
    lower: |decoder, instruction| lower(decoder, instruction, 4),
    ..CPU_64
};

fn decoder(mode: ArchMode) -> CsResult<Capstone> {
    Capstone::new().riscv().mode(mode).extra_mode([ArchExtraMode::RiscVC].into_iter()).detail(true).build()
}

fn lower(decoder: &Capstone, instruction: &Insn, word: u64) -> Option<Meaning> {
    let detail = decoder.insn_detail(instruction).ok()?;
    let named = |id: RegId| match &*decoder.reg_name(id)? {
        "zero" => Some(Operand::Constant(0)),
        "s0" => Some(Operand::Register { name: "fp", size: word }),
        name => Some(Operand::Register { name: among(REGISTERS, name)?, size: word }),
    };
    let lowered = |operand| match operand {
        RiscVOperand::Reg(id) => named(id),
        RiscVOperand::Imm(value) => Some(Operand::Constant(value as u64)),
        RiscVOperand::Mem(it) => {
            let base = named(it.base()).and_then(Operand::register);
            Some(Operand::Memory(Memory { base, index: None, offset: it.disp(), size: word }))
        }
        RiscVOperand::Invalid => None,
    };
    let operands: Vec<_> = detail.arch_detail().riscv()?.operands().filter_map(lowered).collect();
    let (mnemonic, address) = (instruction.mnemonic()?, instruction.address());
    let name = mnemonic.strip_prefix("c.").unwrap_or(mnemonic);
    let through = || operands.iter().rev().find(|operand| operand.register().is_some()).copied();
    let flow = match (name, &operands[..]) {
        ("ret", _) => Flow::Return,
        ("jr", [link]) if link.register() == CPU_64.link => Flow::Return,
        ("ebreak" | "unimp", _) => Flow::Trap,
        ("j", [Operand::Constant(by)]) => Flow::Jump(Operand::Constant(address.wrapping_add(*by))),
        ("jal", [.., Operand::Constant(by)]) => Flow::Call(Operand::Constant(address.wrapping_add(*by))),
        // The linker's stubs jump with a link register that nothing returns to.
        ("jalr", [link, _, ..]) if link.register() != CPU_64.link => Flow::Jump(through()?),
        ("jr", _) => Flow::Jump(through()?),
        ("jalr", _) => Flow::Call(through()?),
        (_, [tested @ .., Operand::Constant(by)]) if name.starts_with('b') => {
            Flow::Branch { target: address.wrapping_add(*by), tested: tested.to_vec() }
        }
        _ => Flow::Next,
    };
    let write = (flow == Flow::Next).then(|| write(name, &operands, address)).flatten();
    Some(Meaning { writes: write.into_iter().collect(), flow, is_position_dependent: name == "auipc" })
}

fn write(name: &str, operands: &[Operand], address: u64) -> Option<Write> {
    if name == "ecall" {
        return Some(Write::new(Operand::Register { name: "a0", size: 8 }, Operation::Other, []));
    }
    let (&to, inputs) = operands.split_first()?;
    if let Some(transfer) = transfer(name.strip_suffix("sp").unwrap_or(name), to, inputs) {
        return Some(transfer);
    }
    to.register()?;
    let upper = |bits: u64| signed(bits << 12, 4) as u64;
    // The compressed forms name the destination only once.
    let pair = if let [only] = inputs { vec![to, *only] } else { inputs.to_vec() };
    Some(match (name, inputs) {
        ("mv" | "li", [from]) => Write::copy(to, *from),
        ("lui", [Operand::Constant(bits)]) => Write::copy(to, Operand::Constant(upper(*bits))),
        ("auipc", [Operand::Constant(bits)]) => {
            Write::copy(to, Operand::Constant(address.wrapping_add(upper(*bits))))
        }
        ("sext.w", [from]) => Write::new(to, Operation::SignExtend, [from.narrowed(4)]),
        ("addi", [Operand::Constant(0), from]) => Write::copy(to, *from),
        _ if name.starts_with("add") => Write::new(to, Operation::Add, pair),
        ("sub" | "subw", _) => Write::new(to, Operation::Subtract, pair),
        ("mul" | "mulw", _) => Write::new(to, Operation::Multiply, pair),
        ("and" | "andi", _) => Write::new(to, Operation::And, pair),
        _ if name.starts_with("sll") => Write::new(to, Operation::ShiftLeft, pair),
        _ if name.starts_with("div") || name.starts_with("rem") => Write::new(to, Operation::Divide, pair),
        _ if name.starts_with("slt") || name.ends_with('z') => Write::new(to, Operation::Compare, inputs),
        _ => Write::new(to, Operation::Other, pair),
    })
}

/// A load or a store, such as `lbu` or `sd`.
fn transfer(name: &str, register: Operand, inputs: &[Operand]) -> Option<Write> {
    let (direction, width) = name.trim_end_matches('u').split_at_checked(1)?;
    let size = 1 << ["b", "h", "w", "d"].iter().position(|known| *known == width)?;
    let slot = Operand::Memory(match *inputs {
        [Operand::Memory(memory)] => Memory { size, ..memory },
        [Operand::Constant(offset), base] => Memory::at(base.register()?, offset as i64, size),
        _ => return None,
    });
    match direction {
        "s" => Some(Write::copy(slot, register)),
        "l" if name.ends_with('u') || size == register.size() => Some(Write::copy(register, slot)),
        "l" => Some(Write::new(register, Operation::SignExtend, [slot])),
        _ => None,
    }
}
