//! A program under a gdb, which triage may read and let run.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::post_mortem;
use crate::bus::Scope;
use crate::gdb::mi::{Batch, StopReason};
use crate::gdb::{Debugger, Move, Phase};
use crate::program::shift::Shift;
use crate::triage::probe::{Cache, GdbProbe, Probe};
use crate::triage::scene::Scene;

#[derive(Clone)]
pub struct Debuggee {
    pub gdb: Arc<Debugger>,
    pub scope: Scope,
    pub cache: Arc<Cache>,
    /// For a service, the process whose output is in the journal.
    pub logs_as: Option<u32>,
}

impl Debuggee {
    pub fn new(gdb: Arc<Debugger>, scope: &Scope) -> Self {
        Self { gdb, scope: scope.clone(), cache: Arc::default(), logs_as: None }
    }

    pub fn probe(&self) -> Arc<dyn Probe> {
        GdbProbe::shared(&self.gdb, &self.cache, Shift::default(), &self.scope)
    }

    pub async fn scene(&self, thread: Option<u32>) -> Result<Scene> {
        Scene::take(&self.probe(), thread.unwrap_or(1)).await
    }

    pub async fn ask<B: Batch>(&self, batch: B) -> Result<B::Replies> {
        Ok(self.gdb.batch(batch, &self.scope).await?)
    }

    /// What the program has printed so far.
    pub async fn output(&self) -> Result<String> {
        if let Some(pid) = self.logs_as {
            return post_mortem::journal(self.gdb.target(), pid, &self.scope).await;
        }
        self.gdb.await_output(&self.scope).await;
        Ok(self.gdb.program_output())
    }

    /// Lets it run for `time`. Gives whether it was then paused, and had not stopped for a reason of its own.
    pub async fn run_for(&self, time: Duration) -> Result<bool> {
        self.gdb.resume(Move::Continue, &self.scope).await?;
        self.pause_after(time).await
    }

    pub async fn pause_after(&self, time: Duration) -> Result<bool> {
        if !self.gdb.wait(time, &self.scope).await?.is_running() {
            return Ok(false);
        }
        let phase = self.gdb.interrupt(&self.scope).await?;
        Ok(matches!(phase, Phase::Stopped(halt) if halt.reason == StopReason::Interrupted))
    }
}
