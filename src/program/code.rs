//! The machine code of one function as a graph: which instructions can have set a register, and which branches
//! let an instruction run. A position is an index into the instructions.

use std::ops::Range;
use std::sync::Arc;

use super::arch::{Cpu, Flow, Instruction, Operand, Register, Write};

pub struct Code {
    pub cpu: &'static Cpu,
    /// In the order of their addresses.
    pub instructions: Vec<Instruction>,
    /// The position of the function's first instruction. `None` when no symbol tells where the function begins.
    pub entry: Option<usize>,
    lines: Vec<Option<Line>>,
    successors: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub file: Arc<str>,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Definition {
    At(usize),
    /// The register is as the function's caller left it.
    Entry,
}

impl Code {
    pub fn new(cpu: &'static Cpu, mut listing: Vec<(Instruction, Option<Line>)>, entry: Option<u64>) -> Self {
        listing.sort_by_key(|(instruction, _)| instruction.address);
        let (instructions, lines): (Vec<_>, _) = listing.into_iter().unzip();
        let mut code =
            Self { cpu, instructions, lines, entry: None, successors: Vec::new(), predecessors: Vec::new() };
        code.entry = entry.and_then(|address| code.position(address));
        code.link();
        code
    }

    fn link(&mut self) {
        let all = 0..self.instructions.len();
        let direct = |instruction: &Instruction| {
            let next = self.position(instruction.end());
            let target = instruction.target().and_then(Operand::constant).and_then(|it| self.position(it));
            match instruction.flow {
                Flow::Next | Flow::Call(_) => Vec::from_iter(next),
                Flow::Branch { .. } => next.into_iter().chain(target).collect(),
                Flow::Jump(_) => Vec::from_iter(target),
                Flow::Return | Flow::Trap => Vec::new(),
            }
        };
        let mut successors: Vec<_> = self.instructions.iter().map(direct).collect();
        let mut is_reached = vec![false; all.len()];
        successors.iter().flatten().chain(&self.entry).for_each(|&position| is_reached[position] = true);
        // A jump through a table is taken to lead to whatever nothing else leads to.
        let orphans: Vec<_> = all.clone().filter(|&position| !is_reached[position]).collect();
        for position in all.clone() {
            if matches!(self.instructions[position].flow, Flow::Jump(target) if target.constant().is_none()) {
                successors[position].clone_from(&orphans);
            }
        }
        self.predecessors = vec![Vec::new(); all.len()];
        for position in all {
            successors[position].iter().for_each(|&next| self.predecessors[next].push(position));
        }
        self.successors = successors;
    }

    pub fn position(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    /// The instruction that ends at `address`, such as the call that a return address belongs to.
    pub fn before(&self, address: u64) -> Option<usize> {
        let position = self.instructions.partition_point(|it| it.address < address).checked_sub(1)?;
        (self.instructions[position].end() == address).then_some(position)
    }

    pub fn line(&self, position: usize) -> Option<&Line> {
        self.lines.get(position)?.as_ref()
    }

    pub fn predecessors(&self, position: usize) -> &[usize] {
        &self.predecessors[position]
    }

    pub fn entry_address(&self) -> Option<u64> {
        Some(self.instructions[self.entry?].address)
    }

    fn sets(&self, position: usize, register: Register) -> bool {
        let instruction = &self.instructions[position];
        // A register that is read after a call, and is not its result, is known to survive it.
        instruction.write_to(register).is_some()
            || instruction.is_call() && self.cpu.results.contains(&register)
    }

    /// The positions that `edges` lead to from `start`, going no further than those for which `is_end` holds.
    fn walk(&self, edges: &[Vec<usize>], start: usize, is_end: impl Fn(usize) -> bool) -> Vec<bool> {
        let (mut is_seen, mut open) = (vec![false; edges.len()], edges[start].clone());
        while let Some(position) = open.pop() {
            if !std::mem::replace(&mut is_seen[position], true) && !is_end(position) {
                open.extend(&edges[position]);
            }
        }
        is_seen
    }

    /// Where `register` can have got the value that it has just before `position` runs.
    pub fn definitions(&self, register: Register, position: usize) -> Vec<Definition> {
        let is_seen = self.walk(&self.predecessors, position, |at| self.sets(at, register));
        let setters = (0..is_seen.len()).filter(|&at| is_seen[at] && self.sets(at, register));
        let from_entry = |entry: usize| entry == position || is_seen[entry] && !self.sets(entry, register);
        setters
            .map(Definition::At)
            .chain(self.entry.filter(|&it| from_entry(it)).map(|_| Definition::Entry))
            .collect()
    }

    /// What can run between the last time that `from` was about to run and the time that `to` is. `from` is among them.
    pub fn between(&self, from: usize, to: usize) -> Vec<usize> {
        if from == to {
            return Vec::new();
        }
        let leading = self.walk(&self.predecessors, to, |at| at == from);
        let following = self.walk(&self.successors, from, |at| at == from);
        (0..leading.len()).filter(|&at| at == from || leading[at] && following[at]).collect()
    }

    pub fn may_change(&self, register: Register, from: usize, to: usize) -> bool {
        let is_volatile = !self.cpu.preserved.contains(&register);
        let changes = |at: usize| self.sets(at, register) || is_volatile && self.instructions[at].is_call();
        self.between(from, to).into_iter().any(changes)
    }

    /// The nearest branches that decide whether `position` runs.
    pub fn guards(&self, position: usize) -> Vec<usize> {
        let mut leads_there = vec![false; self.instructions.len()];
        let (mut open, mut guards) = (vec![position], Vec::new());
        leads_there[position] = true;
        while let Some(at) = open.pop() {
            for &earlier in &self.predecessors[at] {
                if !leads_there[earlier] && self.successors[earlier].iter().all(|&next| leads_there[next]) {
                    leads_there[earlier] = true;
                    open.push(earlier);
                } else if !guards.contains(&earlier) {
                    guards.push(earlier);
                }
            }
        }
        guards.retain(|&at| !leads_there[at] && matches!(self.instructions[at].flow, Flow::Branch { .. }));
        guards
    }

    /// The instructions by which the function is left: its returns, and its jumps into other functions.
    pub fn exits(&self) -> Vec<usize> {
        let leaves = |at: &usize| match self.instructions[*at].flow {
            Flow::Return => true,
            Flow::Jump(Operand::Constant(target)) => self.position(target).is_none(),
            Flow::Jump(_) => self.successors[*at].is_empty(),
            _ => false,
        };
        (0..self.instructions.len()).filter(leaves).collect()
    }

    /// How far the function lowers the stack pointer before it first calls.
    pub fn frame_size(&self) -> u64 {
        let opening = self.instructions[self.entry.unwrap_or(0)..].iter().take_while(|it| !it.is_call());
        let steps = opening.filter_map(|instruction| instruction.write_to(self.cpu.stack_pointer)?.step());
        steps.filter(|&step| step < 0).map(i64::unsigned_abs).sum()
    }

    /// How far below its caller's stack pointer the function keeps its return address. `None` if it leaves that in
    /// the link register.
    pub fn return_slot(&self) -> Option<u64> {
        let Some(link) = self.cpu.link else { return Some(self.cpu.word) };
        let (stack_pointer, mut depth) = (self.cpu.stack_pointer, 0);
        for instruction in self.instructions[self.entry?..].iter().take_while(|it| !it.is_call()) {
            let mut saves = instruction.stores().filter(|(slot, _)| slot.base == Some(stack_pointer));
            if let Some((slot, _)) = saves.find(|(_, write)| write.inputs[0].register() == Some(link)) {
                return u64::try_from(depth - slot.offset).ok();
            }
            depth -= instruction.write_to(stack_pointer).and_then(Write::step).unwrap_or(0);
        }
        None
    }

    /// At least `bytes` bytes of instructions that can be moved elsewhere, and that run whenever `position` does, or
    /// else as near after it as can be.
    pub fn movable_run(&self, position: usize, bytes: u64) -> Option<Range<usize>> {
        let is_entered = |at: usize| at == 0 || Some(at) == self.entry || self.predecessors[at] != [at - 1];
        let run_from = |first: usize| {
            let is_inside =
                |at: &usize| self.instructions[*at].is_movable && (*at == first || !is_entered(*at));
            let is_enough =
                |at: &usize| self.instructions[*at].end() - self.instructions[first].address >= bytes;
            Some(first..(first..self.instructions.len()).take_while(is_inside).find(is_enough)? + 1)
        };
        // Runs are cut from the start of a straight stretch on, so that no two that are chosen overlap.
        let mut first = (0..=position).rev().find(|&at| is_entered(at))?;
        while first < self.instructions.len() && (first <= position || self.walk_is_straight(position, first))
        {
            if let Some(run) = run_from(first) {
                return Some(run);
            }
            first += 1;
        }
        None
    }

    /// Whether the code falls through from `from` to `to`, unless a branch leaves it.
    fn walk_is_straight(&self, from: usize, to: usize) -> bool {
        (from..to).all(|at| self.successors[at].contains(&(at + 1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::arch::by_gdb_name;

    /// 0 test edi, edi; 1 je 4; 2 mov rax, [rsi]; 3 jmp 5; 4 xor eax, eax; 5 mov ecx, [rax]; 6 add rsi, 8; 7 ret
    fn choice() -> Code {
        let cpu = by_gdb_name("i386:x86-64").unwrap();
        let bytes = b"\x85\xff\x74\x05\x48\x8b\x06\xeb\x02\x31\xc0\x8b\x08\x48\x83\xc6\x08\xc3";
        Code::new(cpu, cpu.sweep(64, bytes, false).into_iter().map(|it| (it, None)).collect(), Some(64))
    }

    #[test]
    fn a_register_is_defined_on_each_path_or_by_the_caller() {
        let code = choice();
        assert_eq!(code.definitions("rax", 5), [Definition::At(2), Definition::At(4)]);
        assert_eq!(code.definitions("rsi", 5), [Definition::Entry]);
        assert!(!code.may_change("rsi", 2, 5) && code.may_change("rsi", 2, 7));
    }

    #[test]
    fn only_a_branch_that_can_go_round_an_instruction_guards_it() {
        let code = choice();
        assert_eq!([code.guards(2), code.guards(4), code.guards(5)], [vec![1], vec![1], vec![]]);
        assert_eq!(code.exits(), [7]);
    }

    #[test]
    fn each_cpu_keeps_the_return_address_in_its_own_place() {
        let slot = |cpu, is_compact, bytes: &[u8]| {
            let cpu = by_gdb_name(cpu).unwrap();
            let listing = cpu.sweep(64, bytes, is_compact).into_iter().map(|it| (it, None)).collect();
            Code::new(cpu, listing, Some(64)).return_slot()
        };
        assert_eq!(choice().return_slot(), Some(8));
        // stp x29, x30, [sp, #-64]!
        assert_eq!(slot("aarch64", false, b"\xfd\x7b\xbc\xa9"), Some(56));
        // push {r7, lr}
        assert_eq!(slot("arm", true, b"\x80\xb5"), Some(4));
        // addi sp, sp, -32; sd ra, 24(sp)
        assert_eq!(slot("riscv", false, b"\x01\x11\x06\xec"), Some(8));
        // ret
        assert_eq!(slot("aarch64", false, b"\xc0\x03\x5f\xd6"), None);
    }

    #[test]
    fn nothing_jumps_into_a_movable_run() {
        let code = choice();
        assert_eq!(
            [4, 5, 6].map(|position| code.movable_run(position, 5)),
            [Some(5..7), Some(5..7), Some(5..7)]
        );
        assert_eq!(code.movable_run(2, 5), None);
    }
}
