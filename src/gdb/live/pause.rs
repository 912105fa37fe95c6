//! A pause that is as short as can be, and that no pane shows.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::Instant;

use crate::bus::Scope;
use crate::gdb::engine::Reply;
use crate::gdb::{Calls, Debugger, Phase, lock};

impl Debugger {
    /// Stops the running process, runs `command`, and lets it go on. Gives how long that took.
    pub(super) async fn while_paused(
        &self,
        command: &str,
        calls: Calls,
        limit: Duration,
        scope: &Scope,
    ) -> Result<(Reply, Duration)> {
        let lasting = Scope { cancel: Default::default(), ..scope.clone() };
        let may_call = lock(&self.gdb_settings).get("may-call-functions").cloned().unwrap_or("on".into());
        let forbid = if calls == Calls::Forbidden { "off" } else { &may_call };
        let before =
            ["-gdb-set suppress-cli-notifications on", &format!("-gdb-set may-call-functions {forbid}")];
        self.mi_all(&before, &lasting).await?;

        self.status.send_modify(|status| status.is_hushed = true);
        let began = Instant::now();
        let outcome = async {
            // A breakpoint or a crash may have come first, and then the process stays where it is.
            let is_ours = matches!(self.halt(&lasting).await?, Phase::Stopped(halt) if halt.stop.reason == "interrupted");
            let commands = [command, "-exec-continue"];
            let replies = self.mi_all_within(&commands[..1 + usize::from(is_ours)], limit, scope).await?;
            Ok(replies.into_iter().next().context("gdb gave no answer.")??)
        };
        let outcome: Result<Reply> = outcome.await;
        let paused = began.elapsed();

        self.status.send_modify(|status| status.is_hushed = false);
        let after =
            ["-gdb-set suppress-cli-notifications off", &format!("-gdb-set may-call-functions {may_call}")];
        drop(self.engine.send(&after));
        if let stopped @ Phase::Stopped(_) = self.phase() {
            self.enter(stopped);
        }
        match outcome {
            Err(error)
                if calls == Calls::Allowed
                    && self.phase().is_running()
                    && error.to_string().contains("abandoned") =>
            {
                anyhow::bail!(
                    "The call did not return in {} s. It was unwound, and the process carries on.",
                    limit.as_secs_f64()
                )
            }
            outcome => Ok((outcome?, paused)),
        }
    }
}
