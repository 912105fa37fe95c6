//! A stopped process of a gdb that is ours to change.

use anyhow::Result;

use crate::bus::Scope;
use crate::gdb::Debugger;
use crate::gdb::mi::{Batch, EvaluateNumber, FrameId, Request};
use crate::program::arch::Cpu;
use crate::program::shift::Shift;

#[derive(Clone, Copy)]
pub(super) struct Stopped<'a> {
    pub gdb: &'a Debugger,
    pub scope: &'a Scope,
    pub cpu: &'static Cpu,
    pub at: FrameId,
    /// From the addresses of the first run, in which moments are named, to those of this one.
    pub shift: &'a Shift,
}

impl Stopped<'_> {
    pub async fn ask<B: Batch>(&self, batch: B) -> Result<B::Replies> {
        Ok(self.gdb.batch(batch, self.scope).await?)
    }

    /// Evaluates C expressions of our own, which may assign.
    pub async fn numbers<const N: usize>(&self, expressions: [String; N]) -> Result<[Option<u64>; N]> {
        Ok(self.ask(expressions.map(|it| EvaluateNumber(it).at(self.at))).await?.map(Result::ok))
    }

    pub async fn number(&self, expression: String) -> Result<Option<u64>> {
        Ok(self.numbers([expression]).await?[0])
    }
}
