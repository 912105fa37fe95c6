//! One more run of the loaded program, in a gdb of its own, for an experiment.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use crate::bus::Scope;
use crate::gdb::mi::{DeleteBreakpoint, StopReason};
use crate::gdb::{Debugger, Move, Phase, frames};
use crate::protocol::footprint::Obstacle;
use crate::run::{Run, Runner, Startup};
use crate::text::printable;

pub struct Trial {
    pub run: Run,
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
        let startup = Startup::of(model, scope).await?.context(
            "Only a program that gdb starts, without sudo, can be run again. Load one with gdb_start_session_run.",
        )?;
        let trial = Self { run: startup.debug_again(runner, scope).await?, limit, scope: scope.clone() };
        let outcome = Box::pin(work(&trial)).await;
        trial.run.close().await;
        outcome
    }

    /// Runs to the first arrival at `location`.
    pub async fn run_to(&self, location: &str) -> Result<()> {
        let Self { run: Run { gdb, .. }, limit, scope } = self;
        let number = gdb.set_breakpoint(location, false, scope).await?.number;
        match gdb.go(Move::Run, *limit, scope).await? {
            Phase::Stopped(halt) if matches!(halt.reason, StopReason::Breakpoint { .. }) => {}
            _ => bail!("The program never came to {location}."),
        }
        Ok(gdb.request(DeleteBreakpoint(number), scope).await?)
    }

    /// Runs on to a signal, the end or the time limit.
    pub async fn finish(&self) -> Result<Ending> {
        let Self { run: run @ Run { gdb, .. }, limit, scope } = self;
        let how = match run.explain(gdb.go(Move::Continue, *limit, scope).await, scope).await? {
            Phase::Exited(exit) => exit.summary.clone(),
            Phase::Stopped(halt) => {
                let frame = gdb.context(scope).await?.frame.clone();
                format!("{} in {}", halt.reason.signal().unwrap_or(&halt.stop.summary), frames::label(&frame))
            }
            _ => format!("still running after {} s", limit.as_secs_f32()),
        };
        gdb.await_output(scope).await;
        let output = printable(gdb.program_output().trim_end()).into();
        Ok(Ending { how, output, obstacle: run.obstacle(scope).await? })
    }
}
