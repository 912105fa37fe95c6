//! Commands to gdb, with a time-out and a way out of one that hangs.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use nix::sys::signal::{SIGCONT, SIGSTOP};
use tokio::time::timeout;

use super::engine::{Failure, Reply};
use super::placement::Route;
use super::{Debugger, Hold, Phase, lock};
use crate::bus::{Cancelled, Scope};
use crate::exec::Command;
use crate::parse::mi;
use crate::protocol::event::Actor;

/// tmux passes a command on key by key.
const MAX_COMMAND_BYTES: usize = 256 * 1024;
/// Most commands that are abandoned end by themselves within this.
const BRIEF: Duration = Duration::from_millis(200);
const UNBLOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// Whether an expression may call functions of the program. Overloaded operators are calls too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calls {
    Allowed,
    Forbidden,
}

/// A command ran past its limit, of this many seconds.
#[derive(Debug, thiserror::Error)]
pub enum Overdue {
    #[error("It did not finish in {0} s and was abandoned. gdb is usable again.")]
    Abandoned(f64),
    #[error("gdb has not answered for {0} s. See whether its console is busy.")]
    Unanswered(f64),
}

impl Debugger {
    /// One MI command, such as `-stack-info-depth`. Quote its arguments with `mi::quote`.
    pub async fn mi(&self, command: &str, scope: &Scope) -> Result<Reply> {
        self.mi_within(command, self.settings.gdb.timeouts.eval_seconds.0, scope).await
    }

    pub async fn mi_within(&self, command: &str, limit: Duration, scope: &Scope) -> Result<Reply> {
        Ok(self.mi_all_within(&[command], limit, scope).await?.pop().context("gdb gave no answer.")??)
    }

    /// Several commands in one round trip. Each succeeds or fails alone.
    pub async fn mi_all(
        &self,
        commands: &[impl AsRef<str>],
        scope: &Scope,
    ) -> Result<Vec<Result<Reply, Failure>>> {
        self.mi_all_within(commands, self.settings.gdb.timeouts.eval_seconds.0, scope).await
    }

    pub async fn mi_all_within(
        &self,
        commands: &[impl AsRef<str>],
        limit: Duration,
        scope: &Scope,
    ) -> Result<Vec<Result<Reply, Failure>>> {
        let commands: Vec<&str> = commands.iter().map(AsRef::as_ref).collect();
        // Boxed, since nearly every future of this module holds several of these.
        Box::pin(self.exchange(commands, limit, scope)).await
    }

    async fn exchange(
        &self,
        commands: Vec<&str>,
        limit: Duration,
        scope: &Scope,
    ) -> Result<Vec<Result<Reply, Failure>>> {
        if commands.iter().any(|command| command.len() > MAX_COMMAND_BYTES) {
            bail!("The command is over the limit of {} KiB.", MAX_COMMAND_BYTES >> 10);
        }
        self.await_link(limit, scope).await?;
        let answers = {
            let _unmoved = self.hold_still_to_disassemble(&commands)?;
            join_all(self.engine.send(&commands))
        };
        let outcome = scope.cancellable(timeout(limit, answers)).await;
        let Ok(Ok(answers)) = outcome else {
            let is_free = self.unblock(&scope.bus.scope(Actor::System)).await;
            let seconds = limit.as_secs_f64();
            return Err(match (outcome, is_free) {
                (Err(Cancelled), _) => Cancelled.into(),
                (_, true) => Overdue::Abandoned(seconds).into(),
                (_, false) => Overdue::Unanswered(seconds).into(),
            });
        };
        let replies: Vec<_> =
            answers.into_iter().map(|answer| answer.unwrap_or(Err(Failure::LinkLost))).collect();
        // MI announces no change to a breakpoint that an MI command made.
        if commands.iter().any(|command| changes_breakpoints(command)) {
            Box::pin(self.refresh_breakpoints(scope)).await?;
        }
        Ok(replies)
    }

    /// gdb 13 aborts when it disassembles from a remote target that runs. No move can begin while the guard lives.
    fn hold_still_to_disassemble(
        &self,
        commands: &[&str],
    ) -> Result<Option<tokio::sync::MutexGuard<'_, ()>>> {
        if self.placement.route == Route::Native || !commands.iter().any(|command| disassembles(command)) {
            return Ok(None);
        }
        let unmoved = self.moving.try_lock().ok().filter(|_| !self.phase().is_running());
        unmoved.map(Some).context("The program is running. Interrupt it first.")
    }

    async fn await_link(&self, limit: Duration, scope: &Scope) -> Result<()> {
        let mut status = self.status.subscribe();
        let is_up = status.wait_for(|status| !status.is_link_down || matches!(status.phase, Phase::Ended(_)));
        let waited = scope.cancellable(async { timeout(limit, is_up).await.map(drop) }).await?;
        waited.context(
            "The link to the target is down, so the command was not sent. Try again once it is back.",
        )
    }

    /// One line as the console takes it, giving what it printed. The mirror does not show it. For text from a
    /// person or a model, use `execute`.
    pub async fn console(&self, line: &str, scope: &Scope) -> Result<String> {
        Ok(self.mi(&console_command(line), scope).await?.output)
    }

    /// The value of `expression` in the selected frame, as gdb prints it. It may start with a format: `/x n`.
    pub async fn evaluate(&self, expression: &str, calls: Calls, scope: &Scope) -> Result<String> {
        let language = self.language_option(scope).await;
        let expression = expression.trim();
        let command = match expression.starts_with('/') {
            true => {
                format!("-interpreter-exec{language} console {}", mi::quote(&format!("output {expression}")))
            }
            false => format!("-data-evaluate-expression{language} {}", mi::quote(expression)),
        };
        let timeouts = &self.settings.gdb.timeouts;
        let limit = if calls == Calls::Allowed { timeouts.call_seconds } else { timeouts.eval_seconds };
        let reply = self.mi_calling(&command, calls, limit.0, scope).await?;
        Ok(reply.fields["value"].owned().unwrap_or(reply.output))
    }

    pub(super) async fn mi_calling(
        &self,
        command: &str,
        calls: Calls,
        limit: Duration,
        scope: &Scope,
    ) -> Result<Reply> {
        let settings: &[_] = if calls == Calls::Forbidden { &[("may-call-functions", "off")] } else { &[] };
        let replies = self.mi_with_settings(settings, &[command], limit, scope).await;
        if calls == Calls::Allowed {
            self.invalidate();
        }
        Ok(replies?.pop().context("gdb gave no answer.")??)
    }

    /// Runs `commands` with some of `BORROWED_SETTINGS` changed, and puts the person's values back.
    pub(super) async fn mi_with_settings(
        &self,
        settings: &[(&str, &str)],
        commands: &[&str],
        limit: Duration,
        scope: &Scope,
    ) -> Result<Vec<Result<Reply, Failure>>> {
        let mut all: Vec<_> =
            settings.iter().map(|(name, value)| format!("-gdb-set {name} {value}")).collect();
        all.extend(commands.iter().map(ToString::to_string));
        for (name, _) in settings {
            all.extend(lock(&self.gdb_settings).get(*name).map(|value| format!("-gdb-set {name} {value}")));
        }
        let replies = self.mi_all_within(&all, limit, scope).await?;
        Ok(replies.into_iter().skip(settings.len()).take(commands.len()).collect())
    }

    /// gdb has no command to answer.
    pub fn is_idle(&self) -> bool {
        !self.engine.is_busy()
    }

    /// Gets gdb out of whatever it is busy with. Gives whether it listens again.
    pub(super) async fn unblock(&self, scope: &Scope) -> bool {
        let answers =
            async |limit| timeout(limit, join_all(self.engine.send(&["-list-features"]))).await.is_ok();
        if !self.engine.is_busy() || answers(BRIEF).await {
            return true;
        }
        // In a call that hangs, SIGINT to gdb would leave the process running inside the call. A signal to the
        // process makes gdb unwind it.
        if let Some(pid) = self.pid().filter(|_| !matches!(self.hold(), Some(Hold::Core | Hold::Stub)))
            && self.has_running_thread(pid, scope).await
        {
            self.status.send_modify(|status| status.is_interrupting = true);
            let _ = self.signal(pid, SIGSTOP, scope).await;
            let is_free = answers(UNBLOCK_TIMEOUT).await;
            self.withdraw_interrupt(pid, scope).await;
            if is_free {
                return true;
            }
        }
        let _ = self.interrupt_gdb(scope).await;
        let is_free = answers(UNBLOCK_TIMEOUT).await;
        // A stub goes on running a call that gdb has given up.
        if self.hold() == Some(Hold::Stub) {
            self.doubt();
        }
        is_free
    }

    /// If the program stopped for another reason first, the SIGSTOP is still on its way. SIGCONT discards it.
    pub(super) async fn withdraw_interrupt(&self, pid: u32, scope: &Scope) {
        if self.status.send_if_modified(|status| std::mem::take(&mut status.is_interrupting))
            && self.pid() == Some(pid)
        {
            let _ = self.signal(pid, SIGCONT, scope).await;
        }
    }

    async fn has_running_thread(&self, pid: u32, scope: &Scope) -> bool {
        let grep = Command::shell(format!("grep -qs '^State:[[:space:]]*[RSD]' /proc/{pid}/task/*/status"));
        let grep = grep.timeout(UNBLOCK_TIMEOUT).quiet();
        self.placement.target.run(grep, scope).await.is_ok_and(|output| output.success())
    }
}

pub(super) fn console_command(line: &str) -> String {
    format!("-interpreter-exec console {}", mi::quote(line))
}

fn disassembles(command: &str) -> bool {
    let line = command.split_once(" console \"").map_or("", |(_, line)| line);
    let format =
        line.strip_prefix('x').and_then(|rest| rest.trim_start().strip_prefix('/')?.split([' ', '"']).next());
    command.starts_with("-data-disassemble")
        || line.starts_with("disas")
        || format.is_some_and(|it| it.contains('i'))
}

fn changes_breakpoints(command: &str) -> bool {
    ["-break-", "-catch-", "-dprintf-"].iter().any(|start| command.starts_with(start))
        && !command.starts_with("-break-list")
}
