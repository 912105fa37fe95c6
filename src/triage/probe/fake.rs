//! A made-up x86-64 program, for unit tests.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::datum::Datum;
use super::questions::Probe;
use crate::gdb::code::Symbol;
use crate::gdb::mi::{FrameId, Local, Location};
use crate::program::arch::{self, Cpu};
use crate::program::code::Code;
use crate::program::maps::Maps;
use crate::program::syntax::Syntax;
use crate::protocol::debug::{Breakpoint, Frame};
use crate::protocol::triage::Site;

pub const FILE: &str = "/home/me/app.c";
pub const CODE: u64 = 0x40_1000;
pub const HEAP: u64 = 0x50_0000;
pub const STACK: u64 = 0x7fff_f000;

#[derive(Default)]
pub struct Fake {
    frames: Vec<Frame>,
    source: String,
    code: Vec<u8>,
    /// Registers by their names, and other expressions by their text.
    numbers: HashMap<String, u64>,
    memory: BTreeMap<u64, u8>,
    data: Vec<Datum>,
}

impl Fake {
    pub fn with_source(source: &str) -> Self {
        Self { source: source.into(), ..Self::default() }.number("rsp", STACK)
    }

    /// The one function, at `CODE`.
    pub fn code(self, code: &[u8]) -> Self {
        Self { code: code.into(), ..self }
    }

    /// Adds the next frame outwards. Line 0 makes it one without source.
    pub fn frame(mut self, function: &str, line: u32, address: u64) -> Self {
        let (level, function, line) =
            (self.frames.len() as u32, function.into(), Some(line).filter(|&it| it > 0));
        self.frames.push(Frame {
            level,
            address,
            function,
            file: line.map(|_| FILE.into()),
            line,
            library: None,
        });
        self
    }

    pub fn number(mut self, name: &str, bits: u64) -> Self {
        self.numbers.insert(name.into(), bits);
        self
    }

    pub fn bytes(mut self, address: u64, bytes: &[u8]) -> Self {
        self.memory.extend((address..).zip(bytes.iter().copied()));
        self
    }

    /// A variable of this type, of eight bytes unless it is an array.
    pub fn variable(mut self, expr: &str, type_name: &str, address: u64, bits: u64) -> Self {
        let text = if type_name.ends_with('*') { format!("{bits:#x}") } else { (bits as i64).to_string() };
        let (expr, type_name, address) = (expr.into(), type_name.into(), Some(address));
        let datum = Datum { expr, text, type_name, size: 8, address, bits: Some(bits) };
        self.data.push(if datum.is_array() { Datum { size: bits, bits: None, ..datum } } else { datum });
        self.bytes(address.unwrap(), &bits.to_le_bytes())
    }
}

#[async_trait]
impl Probe for Fake {
    async fn frames(&self, threads: &[u32], _: u32) -> Result<Vec<Vec<Frame>>> {
        Ok(vec![self.frames.clone(); threads.len()])
    }

    async fn address_space(&self, _: u32) -> Result<(Maps, Option<&'static Cpu>)> {
        let maps = "0x401000 0x402000 0x1000 0x0 r-xp /home/me/app\n0x500000 0x510000 0x10000 0x0 rw-p [heap]\n\
                    0x7fff0000 0x80000000 0x10000 0x0 rw-p [stack]";
        Ok((Maps::parse(maps), arch::by_gdb_name("i386:x86-64")))
    }

    async fn registers(&self, frames: &[FrameId], names: &[&str]) -> Result<Vec<Vec<Option<u64>>>> {
        // Each frame takes 64 bytes of the stack.
        let value = |at: &FrameId, name: &str| {
            Some(self.numbers.get(name)? + u64::from(name == "rsp") * 64 * u64::from(at.level))
        };
        Ok(frames.iter().map(|at| names.iter().map(|name| value(at, name)).collect()).collect())
    }

    async fn numbers(&self, _: FrameId, expressions: &[String]) -> Result<Vec<Option<u64>>> {
        Ok(expressions.iter().map(|expression| self.numbers.get(expression).copied()).collect())
    }

    async fn read(&self, _: FrameId, address: u64, length: u64) -> Result<Vec<u8>> {
        Ok((address..address + length).map_while(|address| self.memory.get(&address).copied()).collect())
    }

    async fn word(&self, at: FrameId, address: u64, size: u64) -> Result<Option<u64>> {
        let bytes = self.read(at, address, size).await?;
        Ok((bytes.len() as u64 == size).then(|| arch::little_endian(&bytes)))
    }

    async fn data(&self, _: FrameId, expressions: &[String]) -> Result<Vec<Option<Datum>>> {
        Ok(expressions
            .iter()
            .map(|expr| self.data.iter().find(|datum| datum.expr == *expr).cloned())
            .collect())
    }

    async fn variables(&self, _: FrameId) -> Result<Vec<Local>> {
        let local = |it: &Datum| Local {
            name: it.expr.clone(),
            type_name: Some(it.type_name.clone()),
            ..Local::default()
        };
        Ok(self.data.iter().map(local).collect())
    }

    async fn symbol(&self, _: FrameId, _: u64) -> Result<Option<Symbol>> {
        Ok(None)
    }

    async fn definition(&self, _: &str) -> Result<Option<Site>> {
        Ok(None)
    }

    async fn locate(&self, _: Location) -> Result<Option<Breakpoint>> {
        Ok(None)
    }

    async fn code(&self, _: FrameId, cpu: &'static Cpu, inside: u64, _: u64) -> Result<Option<Arc<Code>>> {
        let listing = cpu.sweep(CODE, &self.code, false).into_iter().map(|it| (it, None)).collect();
        Ok((inside.wrapping_sub(CODE) < self.code.len() as u64)
            .then(|| Arc::new(Code::new(cpu, listing, Some(CODE)))))
    }

    async fn source(&self, file: &str) -> Result<Option<Arc<Syntax>>> {
        Ok((file == FILE && !self.source.is_empty())
            .then(|| Arc::new(Syntax::new(file, self.source.clone()))))
    }
}
