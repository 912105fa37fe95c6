//! A pause that is as short as can be, and that no pane shows.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{Request, find_answer, python_call};
use crate::bus::Scope;
use crate::gdb::mi::{Error, Refusal};
use crate::gdb::placement::Route;
use crate::gdb::requests::console_command;
use crate::gdb::status::Status;
use crate::gdb::system_calls::{RESTART, restart_command};
use crate::gdb::{Calls, Debugger, Hold, Phase};

impl Debugger {
    /// Stops the running process, answers `request`, and lets it go on. Gives how long that took.
    pub(super) async fn answer_paused(&self, request: &Request, scope: &Scope) -> Result<(Value, Duration)> {
        let mut settings = vec![("suppress-cli-notifications", "on")];
        settings.extend(request.language.map(|language| ("language", language)));
        settings.extend((request.calls == Calls::Forbidden).then_some(("may-call-functions", "off")));
        let set = |(name, value): &(&str, &str)| format!("-gdb-set {name} {value}");
        let usual = |(name, _): &(&str, &str)| {
            let value = self.gdb_settings.get(name)?;
            Some(format!("-gdb-set {name} {value}"))
        };
        let (before, after): (Vec<_>, Vec<_>) =
            (settings.iter().map(set).collect(), settings.iter().filter_map(usual).collect());

        self.console.hold_prompt();
        self.status.send_modify(|status| status.is_hushed = true);
        drop(self.engine.send(&before.iter().map(String::as_str).collect::<Vec<_>>()));
        let is_beside = self.placement.route == Route::Native
            && matches!(self.hold(), Some(Hold::Attached | Hold::Started));
        let outcome = match request.calls {
            Calls::Forbidden if is_beside => self.pause_within_gdb(request, scope).await,
            _ => self.pause_from_here(request, scope).await,
        };
        drop(self.engine.send(&after.iter().map(String::as_str).collect::<Vec<_>>()));
        self.status.send_modify(|status| status.is_hushed = false);
        // A breakpoint or a crash came first, and the process stays where it is.
        if let stopped @ Phase::Stopped(_) = self.phase() {
            self.enter(stopped);
        }
        outcome
    }

    async fn pause_within_gdb(&self, request: &Request, scope: &Scope) -> Result<(Value, Duration)> {
        let lasting = &scope.lasting();
        let mut status = self.status.subscribe();
        let moves = status.borrow().moves;
        let pid = self.pid().context("The process is gone.")?;
        self.status.send_modify(|status| status.is_interrupting = true);
        let python = |function, argument| console_command(&python_call("live_pause", function, argument));
        let mut json = request.json.clone();
        json["restart"] = format!("with language c -- {RESTART}").into();
        if self.mi(&python("begin", Some(&json)), lasting).await.is_ok() {
            let is_over = |status: &Status| match &status.phase {
                _ if status.is_link_down => true,
                Phase::Running => status.moves != moves,
                Phase::Stopped(halt) => halt.stop.reason != "interrupted",
                _ => true,
            };
            let _ = timeout(request.patience, async { drop(status.wait_for(is_over).await) }).await;
        }
        let collected = self.mi(&python("collect", None), lasting).await;
        self.withdraw_interrupt(pid, lasting).await;
        match collected.and_then(|reply| find_answer(&reply)) {
            Ok(answer) => {
                let paused = Duration::try_from_secs_f64(answer["paused"].as_f64().unwrap_or(0.0));
                Ok((answer, paused.unwrap_or_default()))
            }
            Err(_) if matches!(self.phase(), Phase::Stopped(_)) => Ok((
                find_answer(&self.mi_within(&request.command(), request.patience, scope).await?)?,
                Duration::ZERO,
            )),
            Err(error) if error.is::<Error>() || error.is::<Refusal>() => Err(error),
            Err(_) if self.phase().is_running() => {
                bail!("The process did not stop in time. Try `pause: false`.")
            }
            Err(_) => bail!("The process has ended."),
        }
    }

    /// A call that hangs has to be watched from outside gdb, and a remote process cannot be signalled from inside.
    async fn pause_from_here(&self, request: &Request, scope: &Scope) -> Result<(Value, Duration)> {
        let (began, lasting) = (Instant::now(), &scope.lasting());
        let halted = self.halt(lasting).await?;
        let is_ours = matches!(halted, Phase::Stopped(halt) if halt.stop.reason == "interrupted");
        let commands = [&*request.command(), &*restart_command(), "-exec-continue"];
        // A cancel must not keep the continue from being sent. It only unwinds a call that hangs.
        let commands = &commands[..2 + usize::from(is_ours)];
        let mut asked = pin!(self.mi_all_within(commands, request.patience, lasting));
        let outcome = tokio::select! {
            biased;
            outcome = &mut asked => outcome,
            () = scope.cancel.cancelled() => {
                self.unblock(lasting).await;
                asked.await
            }
        };
        match outcome {
            Ok(replies) => {
                let paused = began.elapsed();
                Ok((find_answer(&replies.into_iter().next().context("gdb gave no answer.")??)?, paused))
            }
            Err(error)
                if request.calls == Calls::Allowed
                    && matches!(error.downcast_ref(), Some(Error::Overdue { is_abandoned: true, .. })) =>
            {
                let seconds = request.patience.as_secs_f64();
                bail!("The call did not return in {seconds} s. It was unwound, and the process carries on.")
            }
            Err(error) => Err(error),
        }
    }
}
