//! One table for each CPU. A new CPU is one file here, and one line in `CPUS`.

mod aarch64;
mod arm;
mod cpu;
mod instruction;
mod mutation;
mod riscv;
#[cfg(test)]
mod tests;
mod x86_64;

pub use cpu::Cpu;
pub use instruction::{
    FLAGS, Flow, Instruction, Memory, Operand, Operation, Register, Write, little_endian, signed, truncate,
};
pub use mutation::Mutation;

pub const CPUS: [&Cpu; 5] = [&x86_64::CPU, &aarch64::CPU, &arm::CPU, &riscv::CPU_32, &riscv::CPU_64];

/// The CPU of an architecture as gdb names it, such as `i386:x86-64`.
pub fn by_gdb_name(architecture: &str) -> Option<&'static Cpu> {
    CPUS.into_iter().find(|cpu| architecture.starts_with(cpu.gdb_name))
}
