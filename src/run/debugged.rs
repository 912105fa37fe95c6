//! A program in a gdb of its own.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};

use super::sandbox::Sandbox;
use super::watch;
use crate::bus::Scope;
use crate::gdb::mi::ListThreadGroups;
use crate::gdb::{Debugger, Phase};
use crate::protocol::footprint::Obstacle;

/// Kept by a shared gdb that runs inside it.
pub(super) type SharedSandbox = OnceLock<Sandbox>;

/// The program is loaded and not yet started. If it is contained, each start begins with fresh files.
pub struct Run {
    pub gdb: Arc<Debugger>,
    pub(super) sandbox: Option<Sandbox>,
}

impl Run {
    /// What is likely to have got in the way of the last start.
    pub async fn obstacle(&self, scope: &Scope) -> Result<Option<Obstacle>> {
        match &self.sandbox {
            Some(sandbox) => obstacle(&self.gdb, sandbox, scope).await,
            None => Ok(None),
        }
    }

    /// Adds the obstacle to an error, so that it is not taken for the program's own fault.
    pub async fn explain<T>(&self, outcome: Result<T>, scope: &Scope) -> Result<T> {
        match outcome {
            Err(error) if let Ok(Some(obstacle)) = self.obstacle(scope).await => {
                Err(error.context(format!("The contained run {obstacle}")))
            }
            outcome => outcome,
        }
    }

    /// Ends gdb and the program.
    pub async fn close(self) {
        self.gdb.close().await;
    }
}

/// Leaves a real run to finish by itself, also after backtrail has ended. Gives the file that gets its further output.
pub async fn let_go(gdb: &Debugger, scope: &Scope) -> Result<Option<String>> {
    ensure!(!gdb.is_contained(), "A contained run cannot outlive its sandbox.");
    let scope = &scope.lasting();
    gdb.interrupt(scope).await?;
    watch::abandon(gdb, scope).await;
    let output = watch::divert_output(gdb, scope).await;
    for group in gdb.request(ListThreadGroups, scope).await?.iter().filter(|group| group.pid.is_some()) {
        // One that has ended meanwhile needs no detaching.
        let _ = gdb.console(&format!("detach inferiors {}", group.id), scope).await;
    }
    Ok(output)
}

async fn obstacle(gdb: &Debugger, sandbox: &Sandbox, scope: &Scope) -> Result<Option<Obstacle>> {
    let signal = match gdb.phase() {
        Phase::Stopped(halt) => halt.stop.signal.clone(),
        Phase::Exited(exit) => exit.signal,
        _ => None,
    };
    if signal.as_deref() == Some("SIGXCPU") {
        return Ok(Some(Obstacle::Time));
    }
    gdb.await_output(scope).await;
    sandbox.obstacle(&gdb.program_output(), scope).await
}

/// Like `Run::obstacle`, for the shared gdb.
pub async fn obstacle_of_shared(gdb: &Debugger, scope: &Scope) -> Result<Option<Obstacle>> {
    match gdb.extension::<SharedSandbox>().get() {
        Some(sandbox) => obstacle(gdb, sandbox, scope).await,
        None => Ok(None),
    }
}
