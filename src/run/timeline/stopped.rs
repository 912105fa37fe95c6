//! A stopped process of a gdb that is ours to change.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::bus::Scope;
use crate::gdb::Debugger;
use crate::gdb::mi::{
    Batch, Console, EvaluateNumber, FrameId, InsertBreakpoint, Location, Request, SetSetting,
};
use crate::program::arch::Cpu;
use crate::program::shift::Shift;

pub(super) const STEP_TIMEOUT: Duration = Duration::from_secs(10);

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

    /// The same for an expression whose value does not matter. It does not wait for gdb.
    pub fn assign(&self, expression: String) {
        self.gdb.tell(EvaluateNumber(expression).at(self.at));
    }

    /// Our conditions are C, whatever the program is. Any other time, `language` is `auto`.
    pub fn read_as(&self, language: &str) {
        self.gdb.tell(SetSetting("language", language.into()));
    }

    /// Has gdb stop anew where the program counter was put. Otherwise a breakpoint there would be hit once more.
    pub async fn settle(&self) -> Result<()> {
        let address = self.number("$pc".into()).await?.context("The program has no registers.")?;
        self.ask(InsertBreakpoint::temporary(Location::Address(address))).await??;
        let jump = Console(format!("jump *{address:#x} &")).with_users_styles();
        self.gdb.resume_with(jump, "jump", self.scope).await?;
        self.gdb.wait(STEP_TIMEOUT, self.scope).await.map(drop)
    }
}
