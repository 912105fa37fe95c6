//! The questions, and their contract.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::datum::Datum;
use crate::gdb::code::Symbol;
use crate::gdb::mi::{FrameId, Local, Location};
use crate::program::arch::Cpu;
use crate::program::code::Code;
use crate::program::maps::Maps;
use crate::program::syntax::Syntax;
use crate::protocol::debug::{Breakpoint, Frame};
use crate::protocol::triage::Site;

/// Enough to see a recursion repeat. Unwinding all of an overflowed stack takes seconds.
pub const MAX_FRAMES: usize = 128;

/// The expressions for a signal's code, its address and its sender.
pub fn signal_fields() -> [String; 3] {
    ["si_code", "_sifields._sigfault.si_addr", "_sifields._kill.si_pid"].map(|it| format!("$_siginfo.{it}"))
}

/// `None` and an empty list mean that the program has no such thing. An error means that it could not be asked, which
/// is never evidence. No question changes the program.
#[async_trait]
pub trait Probe: Send + Sync {
    /// Whether answers are kept, and each round of questions takes so long that it pays to guess the next.
    fn asks_ahead(&self) -> bool {
        false
    }

    /// A scene of this thread is about to be taken.
    fn expect_scene(&self, _thread: u32) {}

    /// For each thread, its innermost `depth` frames.
    async fn frames(&self, threads: &[u32], depth: u32) -> Result<Vec<Vec<Frame>>>;

    /// The CPU is `None` when `program::arch` has no table for it.
    async fn address_space(&self, thread: u32) -> Result<(Maps, Option<&'static Cpu>)>;

    /// For each frame, the value of each register.
    async fn registers(&self, frames: &[FrameId], names: &[&str]) -> Result<Vec<Vec<Option<u64>>>>;

    /// The values of C expressions of our own.
    async fn numbers(&self, at: FrameId, expressions: &[String]) -> Result<Vec<Option<u64>>>;

    /// As many of the bytes as can be read, from the first on.
    async fn read(&self, at: FrameId, address: u64, length: u64) -> Result<Vec<u8>>;

    /// An unsigned number of 1, 2, 4 or 8 bytes.
    async fn word(&self, at: FrameId, address: u64, size: u64) -> Result<Option<u64>>;

    /// The values of expressions in the frame's own language.
    async fn data(&self, at: FrameId, expressions: &[String]) -> Result<Vec<Option<Datum>>>;

    async fn variables(&self, at: FrameId) -> Result<Vec<Local>>;

    async fn symbol(&self, at: FrameId, address: u64) -> Result<Option<Symbol>>;

    /// Where the global variable of this name is defined, if only one is.
    async fn definition(&self, name: &str) -> Result<Option<Site>>;

    /// What a breakpoint there would be.
    async fn locate(&self, location: Location) -> Result<Option<Breakpoint>>;

    /// The function that holds `inside`. An instruction begins at `boundary`.
    async fn code(
        &self,
        at: FrameId,
        cpu: &'static Cpu,
        inside: u64,
        boundary: u64,
    ) -> Result<Option<Arc<Code>>>;

    async fn source(&self, file: &str) -> Result<Option<Arc<Syntax>>>;

    /// Adds the text of the line.
    async fn quoted(&self, site: Site) -> Result<Site> {
        let (Some(file), Some(line)) = (&site.file, site.line) else {
            return Ok(Site { code: None, ..site });
        };
        Ok(Site { code: self.source(file).await?.and_then(|source| source.code(line)), ..site })
    }
}
