//! The table that tells all that differs between CPUs.

use capstone::{Capstone, CsResult, Insn};

use super::instruction::{Flow, Instruction, Register, Write};
use super::mutation::{Mutants, Mutator};

pub struct Cpu {
    /// How gdb's names for the architecture begin.
    pub gdb_name: &'static str,
    /// The size of an address.
    pub word: u64,
    /// The registers that hold whole numbers.
    pub registers: &'static [Register],
    /// Where whole numbers are at a function's first instruction.
    pub arguments: &'static [Register],
    /// Where a function leaves its result, the usual register first.
    pub results: &'static [Register],
    /// The registers that a function gives back as it found them.
    pub preserved: &'static [Register],
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    /// Where a call leaves the return address. `None` where it is pushed.
    pub link: Option<Register>,
    /// The base of thread-local storage, where the stack protector's canary is read through it.
    pub thread_pointer: Option<Register>,
    pub system_calls: SystemCalls,
    pub counter: Option<Counter>,
    pub mutator: Option<Mutator>,
    /// Takes whether the code is in the CPU's compact encoding, which is Thumb on ARM.
    pub(super) decoder: fn(bool) -> CsResult<Capstone>,
    pub(super) lower: fn(&Capstone, &Insn) -> Option<Meaning>,
}

pub struct SystemCalls {
    /// The encodings of the instruction that makes one.
    pub instructions: &'static [&'static [u8]],
    pub number: Register,
    /// Where the number is while the call is interrupted.
    pub interrupted_number: Register,
    pub arguments: [Register; 6],
    pub result: Register,
    /// The calls that can block, those that reach outside the process, and those that backtrail makes or looks for.
    /// A variant with wider arguments has the name of the plain call.
    pub names: &'static [(u64, &'static str)],
}

/// How to count the passes through a piece of code inside the program, which is some ten thousand times as fast as
/// a breakpoint.
pub struct Counter {
    /// How many bytes `jump` overwrites.
    pub jump_bytes: u64,
    /// How far `jump` can go.
    pub reach: u64,
    pub jump: fn(from: u64, to: u64) -> Vec<u8>,
    /// Code for address `at` that takes one from the 64-bit number at `count`, and changes no register. When that
    /// number reaches zero it runs through its last instruction, which is a `nop`, and otherwise it skips that.
    pub countdown: fn(at: u64, count: u64) -> Vec<u8>,
    pub nop_bytes: u64,
}

pub(super) struct Meaning {
    pub writes: Vec<Write>,
    pub flow: Flow,
    pub is_position_dependent: bool,
}

impl Cpu {
    /// Decodes the first instruction of each piece, given with its address. `None` is one that the disassembler does not know.
    pub fn decode_each<'a>(
        &self,
        pieces: impl IntoIterator<Item = (u64, &'a [u8])>,
        is_compact: bool,
    ) -> Vec<Option<Instruction>> {
        let decoder = (self.decoder)(is_compact).ok();
        let decode = |(address, bytes)| self.decode_with(decoder.as_ref()?, address, bytes);
        pieces.into_iter().map(decode).collect()
    }

    /// One instruction after the other, as far as they can be decoded.
    pub fn sweep(&self, address: u64, bytes: &[u8], is_compact: bool) -> Vec<Instruction> {
        let Ok(decoder) = (self.decoder)(is_compact) else { return Vec::new() };
        let at = |next: u64| self.decode_with(&decoder, next, bytes.get((next - address) as usize..)?);
        std::iter::successors(at(address), |last| at(last.end())).collect()
    }

    fn decode_with(&self, decoder: &Capstone, address: u64, bytes: &[u8]) -> Option<Instruction> {
        let decoded = decoder.disasm_count(bytes, address, 1).ok()?;
        let instruction = decoded.first()?;
        let Meaning { writes, flow, is_position_dependent } = (self.lower)(decoder, instruction)?;
        Some(Instruction {
            address,
            length: instruction.len() as u64,
            mnemonic: instruction.mnemonic()?.into(),
            is_movable: flow == Flow::Next && !is_position_dependent,
            writes,
            flow,
        })
    }

    /// The small changes that can be made to an instruction, which has these `bytes`.
    pub fn mutations(&self, instruction: &Instruction, bytes: &[u8]) -> Mutants {
        let frame = [self.stack_pointer, self.frame_pointer];
        self.mutator.as_ref().map(|it| it.mutations(instruction, bytes, frame)).unwrap_or_default()
    }

    /// How far a call moves the stack pointer.
    pub fn return_slot(&self) -> u64 {
        if self.link.is_some() { 0 } else { self.word }
    }

    /// Where a return address leads. ARM keeps the instruction set in its lowest bit.
    pub fn code_address(&self, saved: u64) -> u64 {
        if self.link.is_some() { saved & !1 } else { saved }
    }

    pub fn is_frame_base(&self, register: Register) -> bool {
        register == self.stack_pointer || register == self.frame_pointer
    }
}

impl SystemCalls {
    pub fn name(&self, number: u64) -> Option<&'static str> {
        self.names.iter().find(|(known, _)| *known == number).map(|(_, name)| *name)
    }

    pub fn number_of(&self, name: &str) -> Option<u64> {
        self.names.iter().find(|(_, known)| *known == name).map(|(number, _)| *number)
    }
}

/// The numbers that AArch64, RISC-V and the other newer ports of Linux share.
#[rustfmt::skip]
pub(super) const GENERIC_SYSTEM_CALLS: &[(u64, &str)] = &[
    (5, "setxattr"), (6, "lsetxattr"), (7, "fsetxattr"), (14, "removexattr"), (15, "lremovexattr"),
    (16, "fremovexattr"), (22, "epoll_pwait"), (25, "fcntl"), (29, "ioctl"), (32, "flock"), (33, "mknodat"),
    (34, "mkdirat"), (35, "unlinkat"), (36, "symlinkat"), (37, "linkat"), (38, "renameat"), (39, "umount2"),
    (40, "mount"), (45, "truncate"), (51, "chroot"), (52, "fchmod"), (53, "fchmodat"), (54, "fchownat"),
    (55, "fchown"), (56, "openat"), (63, "read"), (64, "write"), (65, "readv"), (66, "writev"), (67, "pread"),
    (72, "pselect"), (73, "ppoll"), (82, "fsync"), (88, "utimensat"), (95, "waitid"), (98, "futex"),
    (101, "nanosleep"), (105, "init_module"), (106, "delete_module"), (112, "clock_settime"),
    (115, "clock_nanosleep"), (128, "restart_syscall"), (129, "kill"), (130, "tkill"), (131, "tgkill"),
    (133, "sigsuspend"), (137, "sigtimedwait"), (138, "rt_sigqueueinfo"), (142, "reboot"),
    (161, "sethostname"), (170, "settimeofday"), (180, "mq_open"), (181, "mq_unlink"), (186, "msgget"),
    (187, "msgctl"), (188, "msgrcv"), (189, "msgsnd"), (190, "semget"), (191, "semctl"), (192, "semtimedop"),
    (193, "semop"), (194, "shmget"), (195, "shmctl"), (196, "shmat"), (198, "socket"), (200, "bind"),
    (202, "accept"), (203, "connect"), (206, "sendto"), (207, "recvfrom"), (211, "sendmsg"), (212, "recvmsg"),
    (215, "munmap"), (220, "clone"), (221, "execve"), (222, "mmap"), (224, "swapon"), (225, "swapoff"),
    (240, "rt_tgsigqueueinfo"), (242, "accept4"), (260, "wait4"), (268, "setns"), (271, "process_vm_writev"),
    (273, "finit_module"), (276, "renameat2"), (281, "execveat"), (424, "pidfd_send_signal"),
    (425, "io_uring_setup"), (426, "io_uring_enter"), (429, "move_mount"), (435, "clone3"), (437, "openat2"),
    (452, "fchmodat2"),
];

/// The entry of `names` that equals `name`, so that it lives as long as the table.
pub(super) fn among(names: &[Register], name: &str) -> Option<Register> {
    names.iter().find(|known| **known == name).copied()
}

/// The vector and floating-point registers, whose values are followed but never read.
pub(super) const VECTORS: [Register; 32] = [
    "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15",
    "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30",
    "v31",
];

pub(super) fn vector(number: &str) -> Option<Register> {
    VECTORS.get(number.parse::<usize>().ok()?).copied()
}
