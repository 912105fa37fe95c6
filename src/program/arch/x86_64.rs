//! x86-64.

use capstone::arch::x86::{ArchMode, X86OperandType};
use capstone::prelude::*;
use capstone::{Insn, RegId};

use super::cpu::{Counter, Cpu, Meaning, SystemCalls, among, vector};
use super::instruction::{Flow, Index, Memory, Operand, Operation, Register, Write, little_endian, signed};
use super::mutation::{Mutants, Mutation, Mutator, neighbours};

const REGISTERS: &[Register] = &[
    "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
    "r15",
];

pub const CPU: Cpu = Cpu {
    gdb_name: "i386:x86-64",
    word: 8,
    registers: REGISTERS,
    arguments: &["rdi", "rsi", "rdx", "rcx", "r8", "r9"],
    results: &["rax", "rdx", "v0"],
    preserved: &["rbx", "rbp", "rsp", "r12", "r13", "r14", "r15"],
    stack_pointer: "rsp",
    frame_pointer: "rbp",
    link: None,
    thread_pointer: Some("fs_base"),
    system_calls: SystemCalls {
        instructions: &[&[0x0f, 0x05]],
        number: "rax",
        interrupted_number: "orig_rax",
        arguments: ["rdi", "rsi", "rdx", "r10", "r8", "r9"],
        result: "rax",
        names: SYSTEM_CALLS,
    },
    counter: Some(Counter { jump_bytes: 5, reach: 1 << 31, jump, countdown, nop_bytes: 1 }),
    mutator: Some(Mutator { trap: &[0x06], nop: &[0x90], zero_result: &[0x31, 0xc0], variants, redirect }),
    decoder: |_| Capstone::new().x86().mode(ArchMode::Mode64).detail(true).build(),
    lower,
};

#[rustfmt::skip]
const SYSTEM_CALLS: &[(u64, &str)] = &[
    (0, "read"), (1, "write"), (2, "open"), (7, "poll"), (9, "mmap"), (11, "munmap"), (16, "ioctl"),
    (17, "pread"), (19, "readv"), (20, "writev"), (23, "select"), (29, "shmget"), (30, "shmat"),
    (31, "shmctl"), (34, "pause"), (35, "nanosleep"), (41, "socket"), (42, "connect"), (43, "accept"),
    (44, "sendto"), (45, "recvfrom"), (46, "sendmsg"), (47, "recvmsg"), (49, "bind"), (56, "clone"),
    (57, "fork"), (58, "vfork"), (59, "execve"), (61, "wait4"), (62, "kill"), (64, "semget"), (65, "semop"),
    (66, "semctl"), (68, "msgget"), (69, "msgsnd"), (70, "msgrcv"), (71, "msgctl"), (72, "fcntl"),
    (73, "flock"), (74, "fsync"), (76, "truncate"), (82, "rename"), (83, "mkdir"), (84, "rmdir"),
    (85, "creat"), (86, "link"), (87, "unlink"), (88, "symlink"), (90, "chmod"), (91, "fchmod"),
    (92, "chown"), (93, "fchown"), (94, "lchown"), (128, "sigtimedwait"), (129, "rt_sigqueueinfo"),
    (130, "sigsuspend"), (132, "utime"), (133, "mknod"), (161, "chroot"), (164, "settimeofday"),
    (165, "mount"), (166, "umount2"), (167, "swapon"), (168, "swapoff"), (169, "reboot"),
    (170, "sethostname"), (172, "iopl"), (173, "ioperm"), (175, "init_module"), (176, "delete_module"),
    (188, "setxattr"), (189, "lsetxattr"), (190, "fsetxattr"), (197, "removexattr"), (198, "lremovexattr"),
    (199, "fremovexattr"), (200, "tkill"), (202, "futex"), (219, "restart_syscall"), (220, "semtimedop"),
    (227, "clock_settime"), (230, "clock_nanosleep"), (232, "epoll_wait"), (234, "tgkill"), (235, "utimes"),
    (240, "mq_open"), (241, "mq_unlink"), (247, "waitid"), (257, "openat"), (258, "mkdirat"),
    (259, "mknodat"), (260, "fchownat"), (261, "futimesat"), (263, "unlinkat"), (264, "renameat"),
    (265, "linkat"), (266, "symlinkat"), (268, "fchmodat"), (270, "pselect"), (271, "ppoll"),
    (280, "utimensat"), (281, "epoll_pwait"), (288, "accept4"), (297, "rt_tgsigqueueinfo"), (308, "setns"),
    (311, "process_vm_writev"), (313, "finit_module"), (316, "renameat2"), (322, "execveat"),
    (424, "pidfd_send_signal"), (425, "io_uring_setup"), (426, "io_uring_enter"), (429, "move_mount"),
    (435, "clone3"), (437, "openat2"), (452, "fchmodat2"),
];

fn relative(opcode: &[u8], at: u64, to: u64) -> Vec<u8> {
    let end = at + opcode.len() as u64 + 4;
    [opcode, &(to.wrapping_sub(end) as u32).to_le_bytes()].concat()
}

fn jump(from: u64, to: u64) -> Vec<u8> {
    relative(&[0xe9], from, to)
}

/// It uses neither the flags nor the stack, whose red zone may be in use.
fn countdown(at: u64, count: u64) -> Vec<u8> {
    const SAVE_RCX: &[u8] = &[0x48, 0x89, 0x0d];
    const LOAD_RCX: &[u8] = &[0x48, 0x8b, 0x0d];
    let spare = count + 8;
    let mut code = Vec::new();
    let mut add = |opcode: &[u8], address: Option<u64>| {
        code.extend(address.map_or(opcode.to_vec(), |to| relative(opcode, at + code.len() as u64, to)));
    };
    add(SAVE_RCX, Some(spare));
    add(LOAD_RCX, Some(count));
    add(&[0x48, 0x8d, 0x49, 0xff], None); // lea rcx, [rcx - 1]
    add(SAVE_RCX, Some(count));
    add(&[0xe3, 9], None); // jrcxz to the second restore
    add(LOAD_RCX, Some(spare));
    add(&[0xeb, 8], None); // jmp past the nop
    add(LOAD_RCX, Some(spare));
    add(&[0x90], None);
    code
}

fn redirect(bytes: &[u8], distance: i64) -> Option<Vec<u8>> {
    let distance = distance - bytes.len() as i64;
    Some(match bytes {
        [code, _] => vec![*code, i8::try_from(distance).ok()? as u8],
        _ => [bytes.get(..2)?, &i32::try_from(distance).ok()?.to_le_bytes()].concat(),
    })
}

fn variants(bytes: &[u8]) -> Mutants {
    let start = bytes.iter().take_while(|byte| matches!(byte, 0x66 | 0xf2 | 0xf3 | 0x40..=0x4f)).count();
    let with = |at: usize, byte: u8| [&bytes[..at], &[byte], &bytes[at + 1..]].concat();
    let condition = |at: usize| {
        // Below, above, less and greater each differ from their "or equal" in one bit.
        let boundary = match bytes[at] & 15 {
            2 | 3 | 6 | 7 => Some(4),
            12.. => Some(2),
            _ => None,
        };
        let moved = boundary.map(|bit| (Mutation::MoveBoundary, with(at, bytes[at] ^ bit)));
        Vec::from_iter([(Mutation::Invert, with(at, bytes[at] ^ 1))].into_iter().chain(moved))
    };
    let wide = if bytes[0] == 0x66 { 2 } else { 4 };
    let (sign, constant) = match bytes[start..] {
        [0x70..=0x7f, _] => return [condition(start), vec![(Mutation::Force, with(start, 0xeb))]].concat(),
        [0x0f, 0x80..=0x8f, ..] if start == 0 => {
            return [condition(1), vec![(Mutation::Force, [&[0x90, 0xe9], &bytes[2..]].concat())]].concat();
        }
        [0x0f, 0x40..=0x4f | 0x90..=0x9f, ..] => return condition(start + 1),
        [0x0f, 0x58 | 0x5c, ..] => (Some((start + 1, 0x04)), 0),
        [code @ (0x80 | 0x81 | 0x83), form, ..] => {
            (matches!(form >> 3 & 7, 0 | 5).then_some((start + 1, 0x28)), if code == 0x81 { wide } else { 1 })
        }
        [code @ 0..=0x3f, ..] if code & 7 < 6 => (
            matches!(code >> 3, 0 | 5).then_some((start, 0x28)),
            [0, 0, 0, 0, 1, wide][usize::from(code & 7)],
        ),
        [0xfe | 0xff, form, ..] if form >> 3 & 7 < 2 => (Some((start + 1, 0x08)), 0),
        [0x6b | 0xa8 | 0xb0..=0xb7 | 0xc0 | 0xc1 | 0xc6, ..] => (None, 1),
        [0x69 | 0xa9 | 0xc7, ..] => (None, wide),
        [0xb8..=0xbf, ref constant @ ..] => (None, constant.len()),
        // `lea` adds its offset.
        [0x8d, form, ..] => (None, [0, 1, 4, 0][usize::from(form >> 6)]),
        _ => (None, 0),
    };
    let mut found = Vec::from_iter(sign.map(|(at, bit)| (Mutation::SwapSign, with(at, bytes[at] ^ bit))));
    if let Some((head, tail)) =
        bytes.split_at_checked(bytes.len().wrapping_sub(constant)).filter(|_| constant > 0)
    {
        let from = signed(little_endian(tail), constant as u64);
        let is_offset = (sign.is_some() || bytes[start] == 0x8d) && bytes[0] & 0xf8 == 0x48;
        let is_mask = matches!(bytes[start..], [0x25, ..])
            || matches!(bytes[start..], [0x81 | 0x83, form, ..] if form >> 3 & 7 == 4);
        let negated = (bytes[start] == 0x8d).then_some((Mutation::SwapSign, from.wrapping_neg()));
        let stepped =
            neighbours(from, is_offset, is_mask).into_iter().map(|to| (Mutation::Constant { from, to }, to));
        let changed = |(mutation, to): (_, i64)| (mutation, [head, &to.to_le_bytes()[..constant]].concat());
        found.extend(stepped.chain(negated).map(changed));
    }
    found
}

/// The whole register of which `name` is a part.
fn whole(name: &str) -> Option<Register> {
    if let Some(number) = name.get(1..).and_then(|rest| rest.strip_prefix("mm")) {
        return vector(number);
    }
    let full = match name.as_bytes() {
        [b'r', b'0'..=b'9', ..] => name.trim_end_matches(['d', 'w', 'b']).to_owned(),
        [b'r' | b'e', _, _] => format!("r{}", &name[1..]),
        [letter, b'l' | b'h'] => format!("r{}x", char::from(*letter)),
        _ => format!("r{}", name.get(..2)?),
    };
    among(REGISTERS, &full)
}

fn lower(decoder: &Capstone, instruction: &Insn) -> Option<Meaning> {
    let detail = decoder.insn_detail(instruction).ok()?;
    let name = |id: RegId| decoder.reg_name(id).unwrap_or_default();
    let (mut operands, mut written, mut is_position_dependent) = (Vec::new(), Vec::new(), false);
    for operand in detail.arch_detail().x86()?.operands() {
        let size = u64::from(operand.size);
        let lowered = match operand.op_type {
            X86OperandType::Reg(id) => whole(&name(id)).map(|name| Operand::Register { name, size }),
            X86OperandType::Imm(value) => Some(Operand::Constant(value as u64)),
            X86OperandType::Mem(it) => {
                let index = whole(&name(it.index()));
                let index = index.map(|register| Index { register, size: 8, scale: it.scale().into() });
                let mut memory = Memory { base: whole(&name(it.base())), index, offset: it.disp(), size };
                if name(it.base()) == "rip" {
                    is_position_dependent = true;
                    memory.offset += (instruction.address() + instruction.len() as u64) as i64;
                } else if name(it.segment()) == "fs" {
                    let moved = memory.base.map(|register| Index { register, size: 8, scale: 1 });
                    (memory.base, memory.index) = (CPU.thread_pointer, memory.index.or(moved));
                }
                Some(Operand::Memory(memory))
            }
            X86OperandType::Invalid => None,
        };
        operands.extend(lowered);
        written.extend(lowered.filter(|_| operand.access.is_some_and(|access| access.is_writable())));
    }
    // A prefix such as `lock` or `notrack` is part of the mnemonic.
    let mnemonic = instruction.mnemonic()?.rsplit(' ').next()?;
    let flow = flow(mnemonic, &operands);
    let mut writes = match flow {
        Flow::Next => known_writes(mnemonic, &operands),
        _ => Some(Vec::new()),
    }
    .unwrap_or_else(|| written.iter().map(|&to| Write::new(to, Operation::Other, &operands[..])).collect());
    for id in detail.regs_write().iter().filter(|_| flow == Flow::Next) {
        let to = match name(*id) {
            name if name.ends_with("flags") => Some(Operand::flags()),
            name => whole(&name).map(|name| Operand::Register { name, size: 8 }),
        };
        if let Some(to) = to.filter(|to| !writes.iter().any(|it| it.to.register() == to.register())) {
            let operation = if to == Operand::flags() { Operation::Compare } else { Operation::Other };
            writes.push(Write::new(to, operation, &operands[..]));
        }
    }
    Some(Meaning { writes, flow, is_position_dependent })
}

fn flow(mnemonic: &str, operands: &[Operand]) -> Flow {
    match (mnemonic, operands) {
        ("call", &[target]) => Flow::Call(target),
        ("jmp", &[target]) => Flow::Jump(target),
        ("ret", _) => Flow::Return,
        ("ud2" | "ud1" | "hlt" | "int3", _) => Flow::Trap,
        (_, &[Operand::Constant(target)]) if mnemonic.starts_with('j') || mnemonic.starts_with("loop") => {
            Flow::Branch { target, tested: vec![Operand::flags()] }
        }
        _ => Flow::Next,
    }
}

/// `None` leaves the instruction to what the disassembler tells of its operands.
fn known_writes(mnemonic: &str, operands: &[Operand]) -> Option<Vec<Write>> {
    let register = |name, size| Operand::Register { name, size };
    let top = |offset| Operand::Memory(Memory::at("rsp", offset, 8));
    let one = |to, operation, inputs: &[Operand]| vec![Write::new(to, operation, inputs)];
    let plain = mnemonic.strip_prefix('v').unwrap_or(mnemonic);
    let is_any = |stems: &[&str]| stems.iter().any(|stem| plain.starts_with(stem));
    Some(match (plain, operands) {
        ("nop" | "endbr64" | "zeroupper", _) => Vec::new(),
        ("push", &[from]) => vec![Write::copy(top(-8), from), Write::advance("rsp", 8, -8)],
        ("pop", &[to]) => vec![Write::copy(to, top(0)), Write::advance("rsp", 8, 8)],
        ("leave", _) => vec![
            Write::copy(register("rbp", 8), Operand::Memory(Memory::at("rbp", 0, 8))),
            Write::new(register("rsp", 8), Operation::Add, [register("rbp", 8), Operand::Constant(8)]),
        ],
        ("syscall", _) => one(register("rax", 8), Operation::Other, &[]),
        ("cdqe", _) => one(register("rax", 8), Operation::SignExtend, &[register("rax", 4)]),
        ("cwde", _) => one(register("rax", 4), Operation::SignExtend, &[register("rax", 2)]),
        ("cdq" | "cqo", _) => one(register("rdx", 8), Operation::Other, &[register("rax", 8)]),
        ("movsx" | "movsxd", &[to, from]) => one(to, Operation::SignExtend, &[from]),
        ("lea", &[to, from]) => one(to, Operation::AddressOf, &[from]),
        ("xchg", &[left, right]) => vec![Write::copy(left, right), Write::copy(right, left)],
        ("xor" | "sub" | "pxor" | "xorps" | "xorpd", &[to, .., from]) if to == from => {
            one(to, Operation::Copy, &[Operand::Constant(0)])
        }
        ("punpcklqdq" | "movlhps" | "movhps" | "unpcklpd", &[to @ Operand::Register { .. }, .., high])
        | ("pinsrq", &[to, .., high, Operand::Constant(1)]) => {
            let low = if operands.len() > 2 + usize::from(plain == "pinsrq") { operands[1] } else { to };
            one(to, Operation::Pair, &[low, high])
        }
        ("movddup", &[to, from]) => one(to, Operation::Pair, &[from, from]),
        (_, &[to, from]) if is_any(&["mov", "stos"]) && !is_any(&["movh", "movbe", "movmsk"]) => {
            one(to, Operation::Copy, &[from])
        }
        (_, &[to, from]) if is_any(&["cmov"]) => one(to, Operation::Select, &[to, from]),
        (_, &[to]) if is_any(&["set"]) => one(to, Operation::Other, &[Operand::flags()]),
        ("test", &[left, right]) if left == right => vec![Write::flags(Operation::Compare, [left])],
        ("cmp" | "test" | "bt" | "comisd" | "comiss" | "ucomisd" | "ucomiss", _) => {
            vec![Write::flags(Operation::Compare, operands)]
        }
        ("inc", &[to]) => one(to, Operation::Add, &[to, Operand::Constant(1)]),
        ("dec", &[to]) => one(to, Operation::Subtract, &[to, Operand::Constant(1)]),
        ("neg", &[to]) => one(to, Operation::Subtract, &[Operand::Constant(0), to]),
        ("add", &[to, by]) => one(to, Operation::Add, &[to, by]),
        ("sub", &[to, by]) => one(to, Operation::Subtract, &[to, by]),
        ("and", &[to, by]) => one(to, Operation::And, &[to, by]),
        ("shl" | "sal", &[to, by]) => one(to, Operation::ShiftLeft, &[to, by]),
        ("imul", &[to, by]) => one(to, Operation::Multiply, &[to, by]),
        ("imul", &[to, left, right]) => one(to, Operation::Multiply, &[left, right]),
        ("div" | "idiv", &[divisor]) => {
            let [quotient, remainder] = ["rax", "rdx"].map(|name| register(name, divisor.size()));
            [quotient, remainder].map(|to| Write::new(to, Operation::Divide, [quotient, divisor])).into()
        }
        _ => return None,
    })
}
