//! 32-bit ARM, in its own encoding and in Thumb.

use capstone::arch::arm::{ArchMode, ArmCC, ArmOperandType, ArmShift};
use capstone::prelude::*;
use capstone::{Insn, RegId};

use super::cpu::{Cpu, Meaning, SystemCalls, among};
use super::instruction::{Flow, Index, Memory, Operand, Operation, Register, Write};

const REGISTERS: &[Register] =
    &["r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "sp", "lr"];
const PC: Operand = Operand::Register { name: "pc", size: 4 };

pub const CPU: Cpu = Cpu {
    gdb_name: "arm",
    word: 4,
    registers: REGISTERS,
    arguments: &["r0", "r1", "r2", "r3"],
    results: &["r0", "r1"],
    preserved: &["r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "sp"],
    stack_pointer: "sp",
    frame_pointer: "r7",
    link: Some("lr"),
    thread_pointer: None,
    system_calls: SystemCalls {
        instructions: &[&[0x00, 0x00, 0x00, 0xef], &[0x00, 0xdf]],
        number: "r7",
        interrupted_number: "r7",
        arguments: ["r0", "r1", "r2", "r3", "r4", "r5"],
        result: "r0",
        names: SYSTEM_CALLS,
    },
    counter: None,
    mutator: None,
    decoder: |is_thumb| {
        Capstone::new()
            .arm()
            .mode(if is_thumb { ArchMode::Thumb } else { ArchMode::Arm })
            .detail(true)
            .build()
    },
    lower,
};

#[rustfmt::skip]
const SYSTEM_CALLS: &[(u64, &str)] = &[
    (0, "restart_syscall"), (2, "fork"), (3, "read"), (4, "write"), (5, "open"), (8, "creat"), (9, "link"),
    (10, "unlink"), (11, "execve"), (14, "mknod"), (15, "chmod"), (21, "mount"), (29, "pause"), (37, "kill"),
    (38, "rename"), (39, "mkdir"), (40, "rmdir"), (52, "umount2"), (54, "ioctl"), (61, "chroot"),
    (74, "sethostname"), (79, "settimeofday"), (83, "symlink"), (87, "swapon"), (88, "reboot"),
    (91, "munmap"), (92, "truncate"), (94, "fchmod"), (114, "wait4"), (115, "swapoff"), (120, "clone"),
    (128, "init_module"), (129, "delete_module"), (142, "select"), (143, "flock"), (145, "readv"),
    (146, "writev"), (162, "nanosleep"), (168, "poll"), (178, "rt_sigqueueinfo"), (190, "vfork"),
    (193, "truncate"), (198, "lchown"), (207, "fchown"), (212, "chown"), (226, "setxattr"),
    (227, "lsetxattr"), (228, "fsetxattr"), (235, "removexattr"), (236, "lremovexattr"),
    (237, "fremovexattr"), (238, "tkill"), (240, "futex"), (252, "epoll_wait"), (262, "clock_settime"),
    (265, "clock_nanosleep"), (268, "tgkill"), (269, "utimes"), (274, "mq_open"), (275, "mq_unlink"),
    (280, "waitid"), (281, "socket"), (282, "bind"), (283, "connect"), (285, "accept"), (290, "sendto"),
    (292, "recvfrom"), (297, "recvmsg"), (298, "semop"), (299, "semget"), (300, "semctl"), (301, "msgsnd"),
    (302, "msgrcv"), (303, "msgget"), (304, "msgctl"), (305, "shmat"), (307, "shmget"), (308, "shmctl"),
    (312, "semtimedop"), (322, "openat"), (323, "mkdirat"), (324, "mknodat"), (325, "fchownat"),
    (326, "futimesat"), (328, "unlinkat"), (329, "renameat"), (330, "linkat"), (331, "symlinkat"),
    (333, "fchmodat"), (335, "pselect"), (336, "ppoll"), (346, "epoll_pwait"), (348, "utimensat"),
    (363, "rt_tgsigqueueinfo"), (366, "accept4"), (375, "setns"), (377, "process_vm_writev"),
    (379, "finit_module"), (382, "renameat2"), (387, "execveat"), (404, "clock_settime"),
    (407, "clock_nanosleep"), (412, "utimensat"), (422, "futex"), (424, "pidfd_send_signal"),
    (425, "io_uring_setup"), (429, "move_mount"), (435, "clone3"), (437, "openat2"), (452, "fchmodat2"),
];

fn register(name: &str) -> Option<Register> {
    let aliases = [("sb", "r9"), ("sl", "r10"), ("fp", "r11"), ("ip", "r12"), ("pc", "pc")];
    aliases.iter().find(|(alias, _)| *alias == name).map(|(_, name)| *name).or(among(REGISTERS, name))
}

fn lower(decoder: &Capstone, instruction: &Insn) -> Option<Meaning> {
    let detail = decoder.insn_detail(instruction).ok()?;
    let is_thumb =
        detail.groups().iter().any(|&id| decoder.group_name(id).is_some_and(|it| it.starts_with("thumb")));
    let detail = detail.arch_detail();
    // This name has neither a condition nor a width in it.
    let (detail, name) = (detail.arm()?, decoder.insn_name(instruction.id())?);
    let named = |id: RegId| register(&decoder.reg_name(id)?);
    // An instruction reads the program counter as being two instructions ahead.
    let ahead = instruction.address() + if is_thumb { 4 } else { 8 };
    let (mut operands, mut scaled) = (Vec::new(), None);
    for operand in detail.operands() {
        let sign = if operand.subtracted { -1 } else { 1 };
        let scale = sign << if let ArmShift::Lsl(by) = operand.shift { by } else { 0 };
        let index = |id| named(id).map(|register| Index { register, size: 4, scale });
        operands.extend(match operand.op_type {
            ArmOperandType::Reg(id) => {
                scaled = index(id).filter(|_| operand.shift != ArmShift::Invalid);
                named(id).map(|name| Operand::Register { name, size: 4 })
            }
            ArmOperandType::Imm(value) => Some(Operand::Constant((sign * i64::from(value)) as u32 as u64)),
            ArmOperandType::Mem(it) => {
                let base = named(it.base());
                let start = if base == PC.register() { ahead as i64 & !3 } else { 0 };
                let (base, offset) = (base.filter(|_| start == 0), start + i64::from(it.disp()));
                Some(Operand::Memory(Memory { base, index: index(it.index()), offset, size: 4 }))
            }
            _ => None,
        });
    }
    let is_conditional = !matches!(detail.cc(), ArmCC::ARM_CC_AL | ArmCC::ARM_CC_INVALID);
    let mut writes = writes(&name, &operands, scaled, detail.writeback());
    let flow = match (&*name, &operands[..]) {
        ("b", &[Operand::Constant(target)]) if is_conditional => {
            Flow::Branch { target, tested: vec![Operand::flags()] }
        }
        ("cbz" | "cbnz", &[tested, Operand::Constant(target)]) => {
            Flow::Branch { target, tested: vec![tested] }
        }
        ("bl" | "blx", &[target]) => Flow::Call(target),
        // A return that has a condition may as well go on.
        _ if is_conditional => Flow::Next,
        ("bx", &[target]) if target.register() == CPU.link => Flow::Return,
        ("b" | "bx" | "tbb" | "tbh", &[target]) => Flow::Jump(target),
        ("udf" | "bkpt" | "trap", _) => Flow::Trap,
        _ => match writes.iter().find(|write| write.to == PC).map(|write| write.inputs.first()) {
            Some(Some(Operand::Memory(slot))) if slot.base == Some("sp") => Flow::Return,
            Some(from) => Flow::Jump(*from?),
            None => Flow::Next,
        },
    };
    writes.retain(|write| write.to != PC && matches!(flow, Flow::Next | Flow::Return));
    for write in &mut writes {
        write.inputs.iter_mut().filter(|input| **input == PC).for_each(|pc| *pc = Operand::Constant(ahead));
        if is_conditional && write.operation == Operation::Copy && write.to.register().is_some() {
            *write = Write::new(write.to, Operation::Select, [write.to, write.inputs[0]]);
        }
    }
    if detail.update_flags() && !writes.iter().any(|write| write.to == Operand::flags()) {
        writes.push(Write::flags(
            Operation::Compare,
            writes.first().map(|it| it.inputs.clone()).unwrap_or_default(),
        ));
    }
    Some(Meaning { writes, flow, is_position_dependent: true })
}

fn writes(name: &str, operands: &[Operand], scaled: Option<Index>, writes_back: bool) -> Vec<Write> {
    let bytes = 4 * operands.len() as i64;
    match (name, operands) {
        ("push", _) => transfer(name, operands, Memory::at("sp", -bytes, 4), Some(-bytes)),
        ("pop", _) => transfer(name, operands, Memory::at("sp", 0, 4), Some(bytes)),
        ("ldm" | "stm", [Operand::Register { name: base, .. }, moved @ ..]) => {
            transfer(name, moved, Memory::at(base, 0, 4), writes_back.then_some(bytes - 4))
        }
        ("cmp" | "cmn" | "tst" | "teq", _) => vec![Write::flags(Operation::Compare, operands)],
        ("svc", _) => vec![Write::new(Operand::Register { name: "r0", size: 4 }, Operation::Other, [])],
        (_, [to @ Operand::Register { .. }, inputs @ ..]) => {
            match operands.iter().enumerate().find_map(|(at, operand)| Some((at, operand.memory()?))) {
                Some((at, memory)) => {
                    let after = operands.get(at + 1).and_then(|it| it.constant()).map(|it| it as i32 as i64);
                    transfer(name, &operands[..at], memory, after.or(writes_back.then_some(memory.offset)))
                }
                None => vec![compute(name, *to, inputs, scaled)],
            }
        }
        _ => Vec::new(),
    }
}

fn transfer(name: &str, moved: &[Operand], memory: Memory, step: Option<i64>) -> Vec<Write> {
    let size =
        ["b", "h"].iter().position(|end| name.ends_with(end) && name != "push").map_or(4, |it| 1 << it);
    let write = |(position, &register): (i64, &Operand)| {
        let slot = Operand::Memory(Memory { offset: memory.offset + 4 * position, size, ..memory });
        match name {
            "ldrsb" | "ldrsh" => Write::new(register, Operation::SignExtend, [slot]),
            _ if name.starts_with("ld") || name == "pop" => Write::copy(register, slot),
            _ => Write::copy(slot, register),
        }
    };
    let advance = memory.base.zip(step).map(|(base, step)| Write::advance(base, 4, step));
    (0..).zip(moved).map(write).chain(advance).collect()
}

fn compute(name: &str, to: Operand, inputs: &[Operand], scaled: Option<Index>) -> Write {
    // Thumb's short forms name the destination only once.
    let pair = if let [only] = inputs { vec![to, *only] } else { inputs.to_vec() };
    match (name, inputs) {
        ("add", [base, _]) if scaled.is_some() => {
            let sum = Memory { base: base.register(), index: scaled, offset: 0, size: 4 };
            Write::new(to, Operation::AddressOf, [Operand::Memory(sum)])
        }
        _ if scaled.is_some() => Write::new(to, Operation::Other, inputs),
        ("mov" | "movs" | "movw", [from]) => Write::copy(to, *from),
        ("uxtb", [from]) => Write::copy(to, from.narrowed(1)),
        ("uxth", [from]) => Write::copy(to, from.narrowed(2)),
        ("add" | "addw", _) => Write::new(to, Operation::Add, pair),
        ("sub" | "subw", _) => Write::new(to, Operation::Subtract, pair),
        ("mul", _) => Write::new(to, Operation::Multiply, pair),
        ("udiv" | "sdiv", _) => Write::new(to, Operation::Divide, pair),
        ("lsl", _) => Write::new(to, Operation::ShiftLeft, pair),
        ("and", _) => Write::new(to, Operation::And, pair),
        _ => Write::new(to, Operation::Other, inputs),
    }
}
