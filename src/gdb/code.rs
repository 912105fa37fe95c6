//! Fetches a function's machine code. gdb tells where its instructions and lines are, and `program` decodes them.

use anyhow::Result;

use super::Debugger;
use super::mi::{
    Console, DisassembleFunction, EvaluateNumber, FrameId, ReadMemory, Refusal, Request, request,
};
use crate::bus::Scope;
use crate::program::arch::{self, Cpu, Flow, Instruction, Operand};
use crate::program::code::{Code, Line};
use crate::program::shift::Shift;
use crate::text::between;

/// Where no symbol tells the function's bounds, this much is read on each side of an address.
const WINDOW: u64 = 256;
/// A function that leaves by more jumps than this is not searched for its cold part.
const MAX_OUTWARD_JUMPS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Symbol {
    pub name: String,
    /// How far into it the address is.
    pub offset: u64,
}

/// The symbol that holds this address.
pub struct SymbolAt(pub u64);

request!(SymbolAt => Symbol, |it| Console(format!("info symbol {:#x}", it.0)).command(), |done| {
    let found = done.output.lines().find_map(|line| Some(line.split_once(" in section ")?.0));
    let symbol = found.ok_or_else(|| Refusal::new("No symbol matches that address."))?;
    let (name, offset) = symbol.rsplit_once(" + ").unwrap_or((symbol, "0"));
    Symbol { name: name.into(), offset: offset.parse().unwrap_or(0) }
});

/// `None` for one that `program::arch` has no table for.
pub struct ShowCpu;

request!(ShowCpu => Option<&'static Cpu>, |_| Console("show architecture".into()).with_users_styles().command(), |done| {
    let name = between(&done.output, "currently ", ")").or(between(&done.output, "set to ", ".\n"));
    name.and_then(|name| arch::by_gdb_name(name.trim_matches('"')))
});

/// gcc moves the unlikely paths of a function into a part of their own. Gives the name of the rest.
fn hot_part(name: &str) -> Option<&str> {
    [" [clone .cold", ".cold", "[cold]"].iter().find_map(|mark| Some(name.split_once(mark)?.0))
}

/// Reads code as one process of a gdb has it. The addresses that go in and come out are those before the `shift`.
pub struct CodeReader<'a> {
    pub gdb: &'a Debugger,
    pub cpu: &'static Cpu,
    pub at: FrameId,
    pub shift: Shift,
    pub scope: &'a Scope,
}

impl CodeReader<'_> {
    /// The function that holds `inside`. Without symbols it is the code around `boundary`, at which an instruction
    /// is known to begin.
    pub async fn function(&self, inside: u64, boundary: u64) -> Result<Option<Code>> {
        let (mut listing, name) = self.part(inside).await?;
        let Some(mut entry) = listing.first().map(|(first, _)| first.address) else {
            return self.around(boundary).await;
        };
        if let Some(hot) = name.as_deref().and_then(hot_part) {
            let address = EvaluateNumber(format!("&'{}'", hot.replace('\'', ""))).at(self.at);
            if let Ok(address) = self.gdb.question(address, self.scope).await? {
                entry = self.shift.back(address);
                listing.extend(self.part(entry).await?.0);
            }
        } else if let Some(cold) = self.cold_part(&listing).await? {
            listing.extend(self.part(cold).await?.0);
        }
        Ok(Some(Code::new(self.cpu, listing, Some(entry))))
    }

    async fn part(&self, address: u64) -> Result<(Vec<(Instruction, Option<Line>)>, Option<String>)> {
        let address = self.shift.forth(address);
        let questions = (DisassembleFunction(address).at(self.at), SymbolAt(address).at(self.at));
        let (listed, symbol) = self.gdb.question(questions, self.scope).await?;
        let mut listed = listed.unwrap_or_default();
        listed.iter_mut().for_each(|it| it.address = self.shift.back(it.address));
        let is_compact = listed.iter().any(|it| it.bytes.len() == 2);
        let decoded = self.cpu.decode_each(listed.iter().map(|it| (it.address, &it.bytes[..])), is_compact);
        let whole = listed.into_iter().zip(decoded).map(|(listed, decoded)| {
            (
                decoded.unwrap_or_else(|| Instruction::unknown(listed.address, listed.bytes.len() as u64)),
                listed.line,
            )
        });
        Ok((whole.collect(), symbol.ok().map(|symbol| symbol.name)))
    }

    async fn cold_part(&self, hot: &[(Instruction, Option<Line>)]) -> Result<Option<u64>> {
        let span = hot[0].0.address..=hot[hot.len() - 1].0.address;
        let jumps = hot.iter().filter(|(instruction, _)| !instruction.is_call());
        let targets = jumps.filter_map(|(instruction, _)| instruction.target().and_then(Operand::constant));
        let targets: Vec<_> =
            targets.filter(|target| !span.contains(target)).take(MAX_OUTWARD_JUMPS).collect();
        let questions: Vec<_> =
            targets.iter().map(|&target| SymbolAt(self.shift.forth(target)).at(self.at)).collect();
        let symbols = self.gdb.question(questions, self.scope).await?;
        let is_cold =
            |symbol: &Result<Symbol, _>| symbol.as_ref().is_ok_and(|it| hot_part(&it.name).is_some());
        Ok(targets.into_iter().zip(symbols).find(|(_, symbol)| is_cold(symbol)).map(|(target, _)| target))
    }

    /// Instructions differ in length, so the decoding starts at the first byte from which it meets `boundary`.
    async fn around(&self, boundary: u64) -> Result<Option<Code>> {
        let read =
            ReadMemory { address: self.shift.forth(boundary).saturating_sub(WINDOW), length: 2 * WINDOW }
                .at(self.at);
        let blocks = self.gdb.question(read, self.scope).await?.unwrap_or_default().0;
        let Some((start, bytes)) = blocks
            .into_iter()
            .map(|(start, bytes)| (self.shift.back(start), bytes))
            .rfind(|(start, _)| *start <= boundary)
        else {
            return Ok(None);
        };
        let starts =
            (0..bytes.len().min((boundary - start) as usize + 1)).map(|skipped| (skipped, skipped as u64));
        let mut sweeps = starts.map(|(skipped, by)| self.cpu.sweep(start + by, &bytes[skipped..], false));
        let Some(mut code) = sweeps.find(|code| code.iter().any(|it| it.address == boundary)) else {
            return Ok(None);
        };
        // What follows a return, and no earlier branch leads to, is taken to be the start of a function.
        let is_target =
            |address| code.iter().any(|it| !it.is_call() && it.target() == Some(Operand::Constant(address)));
        let ends_function =
            |it: &Instruction| it.flow == Flow::Return && it.end() <= boundary && !is_target(it.end());
        let first = code.iter().rposition(ends_function).map(|last| last + 1);
        code.drain(..first.unwrap_or(0));
        let entry = first.and(code.iter().find(|it| !it.mnemonic.contains("nop"))).map(|it| it.address);
        Ok(Some(Code::new(self.cpu, code.into_iter().map(|it| (it, None)).collect(), entry)))
    }
}
