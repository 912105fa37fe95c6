//! What the code of an x86-64 function tells of its frame. The kernel does not give a waiting thread's frame pointer.

use crate::program::arch::{Cpu, Instruction, Operand, Operation, Write};

const RETURN_ADDRESS_BYTES: u64 = 8;
const PAGE_BYTES: u64 = 4096;
/// Compilers keep the end of a large frame here, while they touch it page by page.
const PROBE_LIMIT: &str = "r11";
const LONGEST_CALL_BYTES: u64 = 7;

/// How far the caller's stack pointer is above the function's, after `code` from its start. `None` when that varies.
pub(super) fn depth(cpu: &Cpu, code: &[Instruction]) -> Option<u64> {
    let stack_pointer = cpu.stack_pointer;
    let is_known = |write: &Write| {
        let is_from_frame_pointer = |input: &Operand| {
            input.register().or(input.memory().and_then(|memory| memory.base)) == Some(cpu.frame_pointer)
        };
        write.step().is_some() || write.inputs.iter().any(is_from_frame_pointer)
    };
    if !code.iter().filter(|it| !it.is_call()).filter_map(|it| it.write_to(stack_pointer)).all(is_known) {
        return None;
    }
    let (mut depth, mut has_locals) = (RETURN_ADDRESS_BYTES, false);
    for instruction in code.iter().take_while(|it| !it.is_call()) {
        let lowered = |write: &Write| write.step().filter(|&step| step < 0).map(i64::unsigned_abs);
        if let Some(bytes) = instruction.write_to(stack_pointer).and_then(lowered) {
            // What is pushed after the room for the locals is made are the arguments of a call.
            let is_push = instruction.mnemonic == "push";
            if is_push && has_locals {
                break;
            }
            has_locals |= !is_push;
            depth += bytes;
        } else if let Some(write) = instruction.write_to(PROBE_LIMIT) {
            let below = write.inputs.first().and_then(|input| input.memory());
            let below =
                below.filter(|it| write.operation == Operation::AddressOf && it.base == Some(stack_pointer));
            let bytes = below.and_then(|it| u64::try_from(it.offset.checked_neg()?).ok()).or(lowered(write));
            depth += bytes
                .filter(|bytes| bytes.is_multiple_of(PAGE_BYTES))
                .unwrap_or(0)
                .saturating_sub(PAGE_BYTES);
        }
    }
    Some(depth)
}

/// The targets of the calls that could end at `address`.
pub(super) fn calls_before<'a>(
    cpu: &Cpu,
    address: u64,
    code: impl Fn(std::ops::Range<u64>) -> Option<&'a [u8]>,
) -> Vec<Operand> {
    let starts = (2..=LONGEST_CALL_BYTES).filter_map(|length| address.checked_sub(length));
    let decoded = cpu.decode_each(starts.filter_map(|start| Some((start, code(start..address)?))), false);
    let calls = decoded.into_iter().flatten().filter(|it| it.is_call() && it.end() == address);
    calls.filter_map(|call| call.target()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::arch::by_gdb_name;

    #[test]
    fn a_frame_is_as_deep_as_its_prologue_makes_it() {
        let cpu = by_gdb_name("i386:x86-64").unwrap();
        let of = |rest: &[u8]| depth(cpu, &cpu.sweep(0, &[b"\x55\x48\x89\xe5", rest].concat(), false));
        // push rbx; sub rsp, 0x28; push rax
        assert_eq!(of(b"\x53\x48\x83\xec\x28\x50"), Some(0x40));
        // lea r11, [rsp - 0x10000]; sub rsp, 0x1000; sub rsp, 0x10
        assert_eq!(of(b"\x4c\x8d\x9c\x24\0\0\xff\xff\x48\x81\xec\0\x10\0\0\x48\x83\xec\x10"), Some(0x10020));
        // sub rsp, rax
        assert_eq!(of(b"\x48\x29\xc4"), None);
    }
}
