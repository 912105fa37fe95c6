//! Finds the callers in a copy of a thread's stack.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use gimli::{CfaRule, EvaluationResult, Register, RegisterRule, UnwindExpression, Value};
use rustc_hash::FxHashMap;

use super::call_frames::{CallFrames, Rules};
use super::frame_base;
use super::snapshots::Machine;
use crate::perf::symbols::Binary;
use crate::program::arch::{self, Cpu, Operand};

const MAX_FRAMES: usize = 1000;
const WORD: u64 = 8;
/// Above this, AArch64 signs a return address.
const ADDRESS_MASK: u64 = (1 << 48) - 1;

/// A binary, with what has been worked out about its addresses.
pub(super) struct Module {
    pub binary: Binary,
    call_frames: CallFrames,
    rules: Memo<Option<Rc<Rules>>>,
    depths: Memo<Option<u64>>,
    calls: Memo<Vec<Operand>>,
}

#[derive(Default)]
struct Memo<T>(RefCell<FxHashMap<u64, T>>);

/// An executable mapping of a process.
pub(super) struct Region {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: String,
}

pub(super) struct Frame<'a> {
    pub region: &'a Region,
    /// In the file.
    pub offset: u64,
    /// Its address is the one after a call, which may be past the end of its function.
    pub is_return: bool,
}

pub(super) struct Walk<'a> {
    pub machine: Machine,
    pub regions: &'a [Region],
    pub module: &'a dyn Fn(&str) -> Option<Rc<Module>>,
    pub stack: &'a [u8],
    /// The address of its first byte.
    pub bottom: u64,
}

type Registers = Vec<Option<u64>>;

impl Module {
    pub fn new(binary: Binary) -> Result<Self> {
        let (call_frames, (rules, depths, calls)) = (CallFrames::of(&binary)?, Default::default());
        Ok(Self { binary, call_frames, rules, depths, calls })
    }

    fn rules_at(&self, address: u64) -> Option<Rc<Rules>> {
        self.rules.at(address, || self.call_frames.at(address).map(Rc::new))
    }
}

impl<T: Clone> Memo<T> {
    fn at(&self, address: u64, work_out: impl FnOnce() -> T) -> T {
        self.0.borrow_mut().entry(address).or_insert_with(work_out).clone()
    }
}

impl Machine {
    pub fn stack_pointer(self) -> usize {
        if self == Self::X86_64 { 7 } else { 31 }
    }

    fn frame_pointer(self) -> usize {
        if self == Self::X86_64 { 6 } else { 29 }
    }
}

impl<'a> Walk<'a> {
    /// Innermost first. It ends where a caller cannot be told for sure.
    pub fn frames(&self, mut registers: Registers) -> Vec<Frame<'a>> {
        let (mut frames, mut next) = (Vec::new(), registers.pop().flatten().map(|address| (address, false)));
        while let Some((address, is_return)) = next.filter(|_| frames.len() < MAX_FRAMES) {
            let Some((region, offset)) = self.locate(address) else { break };
            frames.push(Frame { region, offset, is_return });
            let before = registers.get(self.machine.stack_pointer()).copied().flatten();
            next = self.step(address, is_return, &mut registers);
            // Only a function that has called nothing can lack a frame.
            if is_return && next.is_some() && registers[self.machine.stack_pointer()] <= before {
                break;
            }
        }
        frames
    }

    fn locate(&self, address: u64) -> Option<(&'a Region, u64)> {
        let region = self.regions.iter().find(|region| region.addresses.contains(&address))?;
        Some((region, region.offset.checked_add(address - region.addresses.start)?))
    }

    /// The module, and the address that the code was linked for.
    fn linked(&self, address: u64) -> Option<(Rc<Module>, u64)> {
        let (region, offset) = self.locate(address)?;
        let module = (self.module)(&region.path)?;
        let linked = module.binary.address_of(offset)?;
        Some((module, linked))
    }

    fn word(&self, address: u64) -> Option<u64> {
        let bytes = self.stack.get(usize::try_from(address.checked_sub(self.bottom)?).ok()?..)?;
        Some(u64::from_le_bytes(*bytes.first_chunk()?))
    }

    /// Makes `registers` the caller's, and gives its address and whether that follows a call.
    fn step(&self, address: u64, is_return: bool, registers: &mut Registers) -> Option<(u64, bool)> {
        let Some((module, linked)) = self.linked(address) else {
            return self.step_by_frame_pointer(registers);
        };
        let inside = linked.checked_sub(is_return.into())?;
        let Some(rules) = module.rules_at(inside) else {
            let start = module.binary.symbol(inside).map(|symbol| symbol.address);
            let by_prologue =
                start.and_then(|start| self.step_by_prologue(&module, start..linked, registers));
            return by_prologue.or_else(|| self.step_by_frame_pointer(registers));
        };
        let value = |register: Register| registers.get(usize::from(register.0)).copied().flatten();
        let evaluate = |expression, base| self.evaluate(&module, &rules, expression, base, registers);
        let base = match rules.base {
            CfaRule::RegisterAndOffset { register, offset } => match value(register) {
                Some(value) => value.wrapping_add_signed(offset),
                None => self.recover_base(&module, rules.function.start..linked, registers)?,
            },
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let (mut caller, mut return_address) = (registers.clone(), value(rules.return_address));
        for (register, rule) in &rules.registers {
            let restored = match *rule {
                RegisterRule::SameValue => value(*register),
                RegisterRule::Offset(offset) => self.word(base.wrapping_add_signed(offset)),
                RegisterRule::ValOffset(offset) => Some(base.wrapping_add_signed(offset)),
                RegisterRule::Register(other) => value(other),
                RegisterRule::Expression(at) => evaluate(at, Some(base)).and_then(|slot| self.word(slot)),
                RegisterRule::ValExpression(at) => evaluate(at, Some(base)),
                _ => None,
            };
            if *register == rules.return_address {
                return_address = restored;
            } else if let Some(slot) = caller.get_mut(usize::from(register.0)) {
                *slot = restored;
            }
        }
        *caller.get_mut(self.machine.stack_pointer())? = Some(base);
        if let Some(link) = caller.get_mut(usize::from(rules.return_address.0)) {
            *link = None;
        }
        *registers = caller;
        Some((return_address? & ADDRESS_MASK, !rules.is_signal_frame))
    }

    /// For code without call frame information, such as musl's. `run` is its function up to where it stands.
    fn step_by_prologue(
        &self,
        module: &Rc<Module>,
        run: Range<u64>,
        registers: &mut Registers,
    ) -> Option<(u64, bool)> {
        let base = self.recover_base(module, run, registers)?;
        registers.fill(None);
        registers[self.machine.stack_pointer()] = Some(base);
        Some((self.word(base - WORD)?, true))
    }

    /// For the vDSO, and for code that a JIT has made.
    fn step_by_frame_pointer(&self, registers: &mut Registers) -> Option<(u64, bool)> {
        let (frame_pointer, stack_pointer) = (self.machine.frame_pointer(), self.machine.stack_pointer());
        let record = (*registers.get(frame_pointer)?)?;
        let return_address = self.word(record.checked_add(WORD)?)? & ADDRESS_MASK;
        registers.fill(None);
        registers[frame_pointer] = self.word(record);
        *registers.get_mut(stack_pointer)? = Some(record + 2 * WORD);
        Some((return_address, true))
    }

    /// The frame ends where its prologue says, if a return address is there. Failing that, only the return from a call
    /// that names this very function will do, since the locals may hold stale ones.
    fn recover_base(&self, module: &Rc<Module>, run: Range<u64>, registers: &Registers) -> Option<u64> {
        let cpu: &Cpu = arch::by_gdb_name("i386:x86-64").filter(|_| self.machine == Machine::X86_64)?;
        let (Range { start, end }, stack_pointer) = (run, (*registers.get(self.machine.stack_pointer())?)?);
        let depth = module
            .depths
            .at(end, || frame_base::depth(cpu, &cpu.sweep(start, module.binary.code(start..end)?, false)));
        let caller_below = |base: u64| self.linked(self.word(base.checked_sub(WORD)?)?);
        let calls = |caller: &Module, at| {
            caller.calls.at(at, || frame_base::calls_before(cpu, at, |range| caller.binary.code(range)))
        };
        let is_return = |(caller, at): (Rc<Module>, u64)| {
            !calls(&caller, at).is_empty() || caller.rules_at(at).is_some_and(|rules| rules.is_signal_frame)
        };
        let expected = stack_pointer.checked_add(depth.unwrap_or(WORD))?;
        if depth.is_some() && caller_below(expected).is_some_and(is_return) {
            return Some(expected);
        }
        let names_it = |(caller, at): (Rc<Module>, u64)| {
            Rc::ptr_eq(&caller, module) && calls(&caller, at).contains(&Operand::Constant(start))
        };
        let mut bases =
            (expected..=self.bottom.saturating_add(self.stack.len() as u64)).step_by(WORD as usize);
        bases.find(|&base| caller_below(base).is_some_and(names_it))
    }

    fn evaluate(
        &self,
        module: &Module,
        rules: &Rules,
        expression: UnwindExpression<usize>,
        base: Option<u64>,
        registers: &Registers,
    ) -> Option<u64> {
        let encoding =
            gimli::Encoding { address_size: WORD as u8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation = module.call_frames.expression(rules, expression)?.evaluation(encoding);
        evaluation.set_max_iterations(1000);
        if let Some(base) = base {
            evaluation.set_initial_value(base);
        }
        let mut state = evaluation.evaluate().ok()?;
        loop {
            let resumed = match state {
                EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.word(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(Value::Generic((*registers.get(usize::from(register.0))?)?)),
                _ => return None,
            };
            state = resumed.ok()?;
        }
    }
}
