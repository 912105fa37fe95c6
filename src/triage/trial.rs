//! One more run of the loaded program, in a gdb of its own, for an experiment.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::origin::Rerun;
use crate::bus::Scope;
use crate::gdb::{Debugger, Move, Phase, frames};
use crate::protocol::footprint::Obstacle;
use crate::run::{Run, Runner};
use crate::text::printable;

pub struct Trial {
    pub gdb: Arc<Debugger>,
    run: Run,
    limit: Duration,
    scope: Scope,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Ending {
    /// Such as "exited with status 1", or a signal and its place.
    pub how: String,
    pub output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
}

impl Trial {
    /// Does `work` on a program that is loaded as `model`'s is, and not yet started. A move may take `limit`.
    pub async fn with<T>(
        runner: &Runner,
        model: &Debugger,
        limit: Duration,
        scope: &Scope,
        work: impl AsyncFnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let rerun = Rerun::like(model, None, scope).await?.context(
            "Only a program that gdb starts, without sudo, can be run again. Load one with gdb_start_session_run.",
        )?;
        let run = runner.debug_again(&rerun.loaded, scope).await?;
        let trial = Self { gdb: run.gdb.clone(), run, limit, scope: scope.clone() };
        let outcome = async {
            rerun.apply(&trial.gdb, scope).await?;
            Box::pin(work(&trial)).await
        };
        let outcome = outcome.await;
        trial.run.close().await;
        outcome
    }

    /// Runs to `location`, past `skipped` arrivals there.
    pub async fn run_to(&self, location: &str, skipped: usize) -> Result<()> {
        let Self { gdb, limit, scope, .. } = self;
        let number = gdb.set_breakpoint(location, false, scope).await?.number;
        gdb.mi(&format!("-break-after {number} {skipped}"), scope).await?;
        match gdb.go(Move::Run, *limit, scope).await? {
            Phase::Stopped(halt) if halt.stop.reason == "breakpoint-hit" => {}
            _ => bail!("The program never came to {location}."),
        }
        gdb.mi("-break-delete", scope).await.map(drop)
    }

    /// Runs on to a signal, the end or the time limit.
    pub async fn finish(&self) -> Result<Ending> {
        let Self { gdb, limit, scope, .. } = self;
        let phase = gdb.go(Move::Continue, *limit, scope).await;
        let how = match self.run.explain(phase, scope).await? {
            Phase::Exited(exit) => exit.summary.clone(),
            Phase::Stopped(halt) => {
                let frame = gdb.context(scope).await?.frame.clone();
                let why = halt.stop.signal.as_ref().unwrap_or(&halt.stop.summary);
                format!("{why} in {}", frames::label(&frame))
            }
            _ => format!("still running after {} s", limit.as_secs_f32()),
        };
        gdb.await_output(scope).await;
        Ok(Ending {
            how,
            output: printable(gdb.program_output().trim_end()).into(),
            obstacle: self.run.obstacle(scope).await?,
        })
    }
}
