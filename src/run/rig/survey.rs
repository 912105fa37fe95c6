//! Finds the user's code that one run executes, block by block, in the binary as it is.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::attempt::{Attempt, Outcome, Patch, Record};
use super::pool::Rig;
use crate::gdb::python::{self, Module};
use crate::program::arch::{Cpu, Flow, Instruction, Mutation, Operand};
use crate::program::names::plain_name;
use crate::program::own::{FOREIGN_NAMESPACES, is_installed, is_own_file};
use crate::protocol::triage::Site;

const MAX_MODULES: usize = 16;
/// No later symbol tells where the last function ends.
const MAX_LAST_BYTES: u64 = 64 << 10;
const FUNCTIONS_A_CALL: usize = 2000;

static CODE: Module = python::module!("rig_code", []);

python::functions! {
    in CODE;
    fn entries(foreign: &[&str]) -> Vec<(u64, bool)>;
    fn files(addresses: Vec<u64>) -> Vec<Option<String>>;
    fn read(spans: &[(u64, u64)]) -> Vec<Function>;
}

#[derive(Deserialize)]
struct Function {
    address: u64,
    /// In hex.
    code: String,
    /// Where each stretch begins, with its file, line and function.
    lines: Vec<(u64, String, u32, String)>,
}

/// Instructions of one line that always run together.
pub struct Block {
    pub module: Arc<str>,
    pub site: Arc<Site>,
    /// There is at least one.
    pub operations: Vec<Operation>,
    /// It sets up its function's frame.
    pub is_prologue: bool,
    /// The branch that may test the next part of the condition that it ends in.
    next_branch: Option<Instruction>,
}

pub struct Operation {
    pub instruction: Instruction,
    pub bytes: Vec<u8>,
}

pub struct Survey {
    /// Those that the run executes. A block's number is also that of its trap.
    pub blocks: Vec<Block>,
    /// Their numbers, in the order in which the run first comes to them.
    pub order: Vec<usize>,
    cpu: &'static Cpu,
}

impl Block {
    pub fn address(&self) -> u64 {
        self.operations[0].instruction.address
    }

    /// The two places that it can go on to, if it ends in a branch.
    pub fn ways(&self) -> Option<[u64; 2]> {
        let last = &self.operations.last()?.instruction;
        if let Flow::Branch { target, .. } = last.flow { Some([target, last.end()]) } else { None }
    }
}

impl Outcome {
    /// The user's programs and libraries in a run that has recorded its programs.
    pub fn own_modules(&self) -> Vec<Arc<str>> {
        let mut seen = HashSet::new();
        let own = self.programs.iter().flat_map(|it| &it.modules).filter(|path| !is_installed(path));
        own.filter(|path| seen.insert(*path)).take(MAX_MODULES).map(|path| Arc::from(&**path)).collect()
    }
}

impl Survey {
    /// Afterwards the rig's traps are these blocks.
    pub async fn take(rig: &mut Rig<'_>, modules: &[Arc<str>], attempt: &Attempt) -> Result<Self> {
        let (traced, scope) = (attempt.recording(Record::Coverage), rig.scope().clone());
        let mut blocks = Vec::new();
        for module in modules {
            let gdb = rig.reader_of(module).await?;
            let all = gdb.python(entries(FOREIGN_NAMESPACES), &scope).await?;
            let end_of =
                |number: usize| all.get(number + 1).map_or(all[number].0 + MAX_LAST_BYTES, |next| next.0);
            let spans: Vec<_> =
                (0..all.len()).filter(|&it| all[it].1).map(|it| (all[it].0, end_of(it))).collect();
            rig.set_traps(vec![(module.clone(), spans.iter().map(|span| span.0).collect())]);
            let mut entered = rig.run_one(traced.clone()).await?.hits;
            entered.sort_unstable();
            for some in entered.chunks(FUNCTIONS_A_CALL) {
                let sources = gdb.python(files(some.iter().map(|&it| spans[it].0).collect()), &scope).await?;
                let own =
                    some.iter().zip(sources).filter(|(_, file)| file.as_deref().is_some_and(is_own_file));
                let spans: Vec<_> = own.map(|(&it, _)| spans[it]).collect();
                let functions = gdb.python(read(&spans), &scope).await?;
                blocks.extend(functions.into_iter().flat_map(|it| blocks_of(it, module, rig.cpu)));
            }
        }
        ensure!(
            !blocks.is_empty(),
            "The run executes no code that has debug info and is your own. Build it with -g."
        );
        rig.set_traps(traps(modules, &blocks));
        let hits = rig.run_one(traced).await?.hits;
        let mut numbers = hits.clone();
        numbers.sort_unstable();
        let executed =
            blocks.into_iter().enumerate().filter(|(number, _)| numbers.binary_search(number).is_ok());
        let blocks: Vec<_> = executed.map(|(_, block)| block).collect();
        rig.set_traps(traps(modules, &blocks));
        let order = hits.iter().filter_map(|hit| numbers.binary_search(hit).ok()).collect();
        Ok(Self { blocks, order, cpu: rig.cpu })
    }

    /// Each small change that can be made to the block, with the code that it replaces.
    pub fn mutations<'a>(&self, block: &'a Block) -> Vec<(Mutation, Patch, &'a [u8])> {
        let mut found = Vec::new();
        for Operation { instruction, bytes } in &block.operations {
            let all = self.cpu.mutations(instruction, bytes).into_iter();
            let patch = |bytes| Patch { module: block.module.clone(), address: instruction.address, bytes };
            let next = block.next_branch.iter().zip(&self.cpu.mutator);
            let all = all.chain(next.flat_map(|(next, it)| it.logic_swaps(instruction, bytes, next)));
            // To leave out the saving of a parameter only makes garbage of it.
            let useful = all.filter(|(mutation, _)| !block.is_prologue || *mutation != Mutation::SkipStore);
            found.extend(useful.map(|(mutation, changed)| (mutation, patch(changed), &bytes[..])));
        }
        found
    }
}

fn traps(modules: &[Arc<str>], blocks: &[Block]) -> Vec<(Arc<str>, Vec<u64>)> {
    let addresses = |module| blocks.iter().filter(|it| it.module == module).map(Block::address).collect();
    modules.iter().map(|module| (module.clone(), addresses(module.clone()))).collect()
}

/// Without those of the code that was inlined from the system's headers.
fn blocks_of(function: Function, module: &Arc<str>, cpu: &Cpu) -> Vec<Block> {
    let byte = |at: usize| u8::from_str_radix(function.code.get(at..at + 2)?, 16).ok();
    let code: Vec<_> = (0..).step_by(2).map_while(byte).collect();
    let instructions = cpu.sweep(function.address, &code, false);
    let turns = instructions.iter().filter(|it| it.flow != Flow::Next);
    let ways = turns.flat_map(|it| [Some(it.end()), it.target().and_then(Operand::constant)]).flatten();
    let leaders: HashSet<_> = ways.collect();
    let (mut lines, mut site, mut blocks) =
        (function.lines.into_iter().peekable(), None, Vec::<Block>::new());
    let mut is_prologue = true;
    for instruction in instructions {
        let mut is_leader = leaders.contains(&instruction.address);
        while let Some((start, file, line, name)) = lines.next_if(|it| it.0 <= instruction.address) {
            let is_own = line > 0 && is_own_file(&file);
            let place = Site { file: Some(file), line: Some(line), function: plain_name(&name), code: None };
            (site, is_leader, is_prologue) =
                (is_own.then(|| Arc::new(place)), true, start == function.address);
        }
        let Some(site) = &site else { continue };
        if is_leader {
            blocks.push(Block {
                module: module.clone(),
                site: site.clone(),
                operations: Vec::new(),
                is_prologue,
                next_branch: None,
            });
        }
        let offset = (instruction.address - function.address) as usize;
        let bytes = code[offset..][..instruction.length as usize].into();
        if let Some(block) = blocks.last_mut() {
            block.operations.push(Operation { instruction, bytes });
        }
    }
    let mut next_branch = None;
    for block in blocks.iter_mut().rev() {
        let last =
            block.operations.last().map(|it| &it.instruction).filter(|_| block.ways().is_some()).cloned();
        block.next_branch = last.and_then(|branch| next_branch.replace(branch));
    }
    blocks
}
