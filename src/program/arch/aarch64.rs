//! AArch64.

use capstone::arch::arm64::{ArchMode, Arm64Extender, Arm64OperandType, Arm64Shift};
use capstone::prelude::*;
use capstone::{Insn, RegId};

use super::cpu::{Counter, Cpu, GENERIC_SYSTEM_CALLS, Meaning, SystemCalls, among, vector};
use super::instruction::{Flow, Index, Memory, Operand, Operation, Register, Write};
use super::mutation::{Mutants, Mutation, Mutator, neighbours};

const REGISTERS: &[Register] = &[
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15",
    "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30",
    "sp",
];

pub const CPU: Cpu = Cpu {
    gdb_name: "aarch64",
    word: 8,
    registers: REGISTERS,
    arguments: &["x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7"],
    results: &["x0", "x1", "v0"],
    preserved: &["x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "sp"],
    stack_pointer: "sp",
    frame_pointer: "x29",
    link: Some("x30"),
    thread_pointer: None,
    system_calls: SystemCalls {
        instructions: &[&[0x01, 0x00, 0x00, 0xd4]],
        number: "x8",
        interrupted_number: "x8",
        arguments: ["x0", "x1", "x2", "x3", "x4", "x5"],
        result: "x0",
        names: GENERIC_SYSTEM_CALLS,
    },
    counter: Some(Counter { jump_bytes: 4, reach: 1 << 27, jump, countdown, nop_bytes: 4 }),
    mutator: Some(Mutator {
        trap: &[0; 4],
        nop: &0xd503_201f_u32.to_le_bytes(),
        zero_result: &0xd280_0000_u32.to_le_bytes(),
        variants,
        redirect,
    }),
    decoder: |_| Capstone::new().arm64().mode(ArchMode::Arm).detail(true).build(),
    lower,
};

fn jump(from: u64, to: u64) -> Vec<u8> {
    (0x1400_0000 | (to.wrapping_sub(from) >> 2) as u32 & 0x03ff_ffff).to_le_bytes().into()
}

fn redirect(bytes: &[u8], distance: i64) -> Option<Vec<u8>> {
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    let bits = if word >> 24 & 0x7e == 0x36 { 14 } else { 19 };
    let field = ((1 << bits) - 1) << 5;
    (distance.abs() < 2 << bits)
        .then(|| (word & !field | (distance << 3) as u32 & field).to_le_bytes().into())
}

fn variants(bytes: &[u8]) -> Mutants {
    let word = bytes.first_chunk().map_or(0, |it| u32::from_le_bytes(*it));
    let condition = |shift: u32| {
        // Unsigned and signed, each comparison differs from its "or equal" in two bits.
        let boundary = match word >> shift & 15 {
            2 | 3 | 8 | 9 => Some(0b1010),
            10..=13 => Some(0b0110),
            _ => None,
        };
        let moved = boundary.map(|bits| (Mutation::MoveBoundary, word ^ bits << shift));
        Vec::from_iter([(Mutation::Invert, word ^ 1 << shift)].into_iter().chain(moved))
    };
    let constant = |shift: u32, bits: u32| {
        let from = i64::from(word >> shift & ((1 << bits) - 1));
        let steps = neighbours(from, word >> 31 == 1 && shift == 10, false)
            .into_iter()
            .filter(|to| (0..1 << bits).contains(to));
        Vec::from_iter(
            steps.map(|to| (Mutation::Constant { from, to }, word ^ ((from ^ to) as u32) << shift)),
        )
    };
    // The branches keep their distance in the 14 or 19 bits from bit 5 on.
    let always = |bits: u32| {
        (Mutation::Force, 0x1400_0000 | ((word << (27 - bits)) as i32 >> (32 - bits)) as u32 & 0x03ff_ffff)
    };
    let (is_comparison, swapped) = (word & 0x2000_001f == 0x2000_001f, (Mutation::SwapSign, word ^ 1 << 30));
    let swapped = Vec::from_iter((!is_comparison).then_some(swapped));
    let words = match word >> 24 {
        0x54 => [condition(0), vec![always(19)]].concat(),
        top if top & 0x7c == 0x34 => {
            vec![(Mutation::Invert, word ^ 1 << 24), always(if top & 2 == 0 { 19 } else { 14 })]
        }
        _ if word & 0x3fe0_0800 == 0x1a80_0000 => condition(12),
        _ if word & 0x1f80_0000 == 0x1100_0000 => [constant(10, 12), swapped].concat(),
        _ if word & 0x7fe0_0000 == 0x5280_0000 => constant(5, 16),
        top if top & 0x1f == 0x0b => swapped,
        _ => Vec::new(),
    };
    words.into_iter().map(|(mutation, word)| (mutation, word.to_le_bytes().into())).collect()
}

fn countdown(at: u64, count: u64) -> Vec<u8> {
    const RESTORE: u32 = 0xa8c1_47f0; // ldp x16, x17, [sp], #16
    let distance = count.wrapping_sub(at + 4) as u32;
    let code = [
        0xa9bf_47f0,                                                          // stp x16, x17, [sp, #-16]!
        0x1000_0010 | (distance & 3) << 29 | (distance >> 2 & 0x7_ffff) << 5, // adr x16, count
        0xf940_0211,                                                          // ldr x17, [x16]
        0xd100_0631,                                                          // sub x17, x17, #1
        0xf900_0211,                                                          // str x17, [x16]
        0xb400_0071, // cbz x17, to the second restore
        RESTORE,
        0x1400_0003, // b past the nop
        RESTORE,
        0xd503_201f,
    ];
    code.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn register(name: &str) -> Option<Operand> {
    let (name, size) = match (name, name.split_at_checked(1)?) {
        ("xzr" | "wzr", _) => return Some(Operand::Constant(0)),
        ("sp" | "wsp", _) => ("sp", 8),
        ("fp", _) => ("x29", 8),
        ("lr", _) => ("x30", 8),
        (_, ("x", _)) => (among(REGISTERS, name)?, 8),
        (_, ("w", number)) => (among(REGISTERS, &format!("x{number}"))?, 4),
        (_, (width, number)) => (vector(number)?, 1 << "bhsdq".find(width).unwrap_or(4)),
    };
    Some(Operand::Register { name, size })
}

fn lower(decoder: &Capstone, instruction: &Insn) -> Option<Meaning> {
    let detail = decoder.insn_detail(instruction).ok()?;
    let detail = detail.arch_detail();
    let (detail, mnemonic) = (detail.arm64()?, instruction.mnemonic()?);
    let named = |id: RegId| register(&decoder.reg_name(id)?);
    let index = |operand: Option<Operand>, shift: u32| {
        Some(Index { register: operand?.register()?, size: operand?.size(), scale: 1 << shift })
    };
    // `scaled` is a last operand that is shifted or extended first.
    let (mut operands, mut scaled) = (Vec::new(), None);
    for operand in detail.operands() {
        let shift = if let Arm64Shift::Lsl(by) = operand.shift { by } else { 0 };
        operands.extend(match operand.op_type {
            Arm64OperandType::Reg(id) => {
                let is_changed = shift > 0 || operand.ext != Arm64Extender::ARM64_EXT_INVALID;
                scaled = index(named(id), shift).filter(|_| is_changed);
                named(id)
            }
            Arm64OperandType::Imm(value) => Some(Operand::Constant((value as u64) << shift)),
            Arm64OperandType::Mem(it) => Some(Operand::Memory(Memory {
                base: named(it.base()).and_then(Operand::register),
                index: index(named(it.index()), shift),
                offset: it.disp().into(),
                size: 8,
            })),
            _ => None,
        });
    }
    let flow = match (mnemonic, &operands[..]) {
        ("ret" | "retaa" | "retab", _) => Flow::Return,
        ("brk" | "udf", _) => Flow::Trap,
        ("b" | "br", &[target]) => Flow::Jump(target),
        ("bl" | "blr", &[target]) => Flow::Call(target),
        ("cbz" | "cbnz" | "tbz" | "tbnz", &[tested, .., Operand::Constant(target)]) => {
            Flow::Branch { target, tested: vec![tested] }
        }
        (_, &[Operand::Constant(target)]) if mnemonic.starts_with("b.") => {
            Flow::Branch { target, tested: vec![Operand::flags()] }
        }
        _ => Flow::Next,
    };
    let is_transfer = mnemonic.starts_with("ld") || mnemonic.starts_with("st");
    let is_literal = is_transfer && !operands.iter().any(|operand| operand.memory().is_some());
    let writes = match flow {
        Flow::Next if is_transfer => transfer(mnemonic, &operands, detail.writeback())?,
        Flow::Next => compute(mnemonic, &operands, scaled, detail.update_flags()),
        _ => Vec::new(),
    };
    // A breakpoint or a jump between an exclusive load and its store would make the store fail for ever.
    let is_exclusive = is_transfer && mnemonic.contains('x');
    let is_position_dependent = is_literal || is_exclusive || mnemonic.starts_with("adr");
    Some(Meaning { writes, flow, is_position_dependent })
}

fn transfer(mnemonic: &str, operands: &[Operand], writes_back: bool) -> Option<Vec<Write>> {
    let at = operands.iter().position(|operand| operand.memory().is_some()).unwrap_or(operands.len() - 1);
    let literal = || Some(Memory { offset: operands[at].constant()? as i64, ..Memory::default() });
    let memory = operands[at].memory().or_else(literal)?;
    let is_signed = ["sb", "sh", "sw"].iter().any(|end| mnemonic.ends_with(end));
    let width = ["b", "h", "sw"].iter().position(|end| mnemonic.ends_with(end)).map(|power| 1 << power);
    // The zero register has no width of its own here, and a pair is as wide as its other half.
    let widest = operands[..at].iter().filter(|it| it.register().is_some()).map(|it| it.size()).max();
    let size = width.or(widest).unwrap_or(8);
    // An exclusive store names the register for its status first.
    let moved = &operands[usize::from(mnemonic.starts_with("st") && mnemonic.contains('x')).min(at)..at];
    let mut writes = Vec::new();
    for (position, &register) in (0..).zip(moved) {
        let slot = Operand::Memory(Memory { offset: memory.offset + position * size as i64, size, ..memory });
        writes.push(match (mnemonic.starts_with("st"), is_signed) {
            (true, _) => Write::copy(slot, register),
            (false, true) => Write::new(register, Operation::SignExtend, [slot]),
            (false, false) => Write::copy(register, slot),
        });
    }
    let after = operands.get(at + 1).and_then(|step| step.constant()).map(|step| step as i64);
    if let Some((base, step)) = memory.base.zip(after.or(writes_back.then_some(memory.offset))) {
        writes.push(Write::advance(base, 8, step));
    }
    Some(writes)
}

fn compute(mnemonic: &str, operands: &[Operand], scaled: Option<Index>, sets_flags: bool) -> Vec<Write> {
    if mnemonic == "svc" {
        return vec![Write::new(Operand::Register { name: "x0", size: 8 }, Operation::Other, [])];
    }
    if ["cmp", "cmn", "tst", "ccm", "fcm", "fcc"].iter().any(|stem| mnemonic.starts_with(stem)) {
        return vec![Write::flags(Operation::Compare, &operands[..operands.len().min(2)])];
    }
    let Some((&to @ Operand::Register { .. }, inputs)) = operands.split_first() else { return Vec::new() };
    let narrowed = |size| vec![inputs[0].narrowed(size)];
    let (operation, inputs) =
        match (mnemonic.strip_suffix('s').filter(|_| sets_flags).unwrap_or(mnemonic), inputs) {
            ("mov" | "movz" | "fmov" | "adr" | "adrp", [_]) | ("movi", [Operand::Constant(0)]) => {
                (Operation::Copy, inputs.to_vec())
            }
            ("sxtw", [_]) => (Operation::SignExtend, narrowed(4)),
            ("sxth", [_]) => (Operation::SignExtend, narrowed(2)),
            ("sxtb", [_]) => (Operation::SignExtend, narrowed(1)),
            ("add", [base, _]) if scaled.is_some() => {
                let sum = Memory { base: base.register(), index: scaled, offset: 0, size: to.size() };
                (Operation::AddressOf, vec![Operand::Memory(sum)])
            }
            (_, _) if scaled.is_some() => (Operation::Other, inputs.to_vec()),
            ("add", _) => (Operation::Add, inputs.to_vec()),
            ("sub", _) => (Operation::Subtract, inputs.to_vec()),
            ("mul", _) => (Operation::Multiply, inputs.to_vec()),
            ("udiv" | "sdiv", _) => (Operation::Divide, inputs.to_vec()),
            ("lsl", _) => (Operation::ShiftLeft, inputs.to_vec()),
            ("and", _) => (Operation::And, inputs.to_vec()),
            ("csel" | "fcsel", _) => (Operation::Select, inputs.to_vec()),
            ("cset" | "csetm", _) => (Operation::Other, vec![Operand::flags()]),
            ("movk", _) => (Operation::Other, vec![to]),
            _ => (Operation::Other, inputs.to_vec()),
        };
    let flags = sets_flags.then(|| Write::flags(Operation::Compare, &inputs[..]));
    [Write::new(to, operation, inputs)].into_iter().chain(flags).collect()
}
