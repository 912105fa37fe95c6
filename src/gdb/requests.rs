//! Requests to gdb, with a time-out and a way out of one that hangs.

use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use nix::sys::signal::{SIGCONT, SIGSTOP};
use tokio::time::timeout;

use super::mi::{
    self, Batch, Calls, Console, Done, Error, Evaluate, ListBreakpoints, ListThreadIds, Ping, Refusal,
    Request,
};
use super::placement::Route;
use super::{Debugger, Hold, Phase};
use crate::bus::{Cancelled, Scope};
use crate::exec::{Command, lock};
use crate::protocol::event::Actor;

/// tmux passes a command on key by key.
const MAX_COMMAND_BYTES: usize = 256 * 1024;
/// Most commands that are abandoned end by themselves within this.
const BRIEF: Duration = Duration::from_millis(200);
const UNBLOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// One for each command that was asked for.
pub(super) type Answers = Vec<Result<Done, Error>>;

impl Debugger {
    pub async fn request<R: Request>(&self, request: R, scope: &Scope) -> Result<R::Reply, Error> {
        Ok(self.batch(request, scope).await??)
    }

    /// Sends the requests in one round trip, with no other between them. gdb takes or refuses each alone, so the
    /// outer error is never a refusal of one of them.
    pub async fn batch<B: Batch>(&self, batch: B, scope: &Scope) -> Result<B::Replies, Error> {
        let mut commands = Vec::new();
        batch.add_commands(&mut commands);
        // Boxed, since nearly every future of this module holds several of these.
        let answers = Box::pin(self.exchange(commands, scope)).await?;
        Ok(batch.replies(&mut answers.into_iter()))
    }

    /// Sends requests whose replies do not matter, and waits for nothing. gdb takes them before any later one.
    pub fn tell(&self, batch: impl Batch) {
        let mut commands = Vec::new();
        batch.add_commands(&mut commands);
        drop(self.engine.send(&self.gdb_settings.around(&commands, self.is_followed()).0));
    }

    /// With the link up, it has sent the commands by its first wait. So requests that are joined keep their order.
    #[crate::boxed]
    async fn exchange(
        &self,
        mut commands: Vec<mi::Command>,
        scope: &Scope,
    ) -> Result<Vec<Result<Done, Refusal>>, Error> {
        let limit = self.limit_of(&commands);
        let may_have_called = commands.iter().any(|command| command.options.calls == Some(Calls::Allowed));
        // MI announces no change to a breakpoint that an MI command made.
        let lists_breakpoints = commands.iter().any(|command| changes_breakpoints(&command.line()));
        commands.extend(lists_breakpoints.then(|| ListBreakpoints.command()));
        self.await_link(limit, scope).await?;
        let (lines, is_asked) = self.gdb_settings.around(&commands, self.is_followed());
        let answers = self.await_answers(self.send_lines(&lines, is_asked)?, limit, scope).await;
        if may_have_called {
            // The other threads run during a call, and gdb does not announce that it stops them again.
            self.restart_system_calls();
            self.invalidate();
        }
        let mut kept = refusals_apart(answers?)?;
        if let Some(Ok(table)) = kept.pop_if(|_| lists_breakpoints) {
            self.adopt_breakpoints(ListBreakpoints.reply(table)?);
        }
        Ok(kept)
    }

    pub(super) fn limit_of(&self, commands: &[mi::Command]) -> Duration {
        let limit = commands.iter().filter_map(|command| command.options.limit).max();
        limit.unwrap_or(self.settings.gdb.timeouts.eval_seconds.0)
    }

    pub(super) fn send_lines(
        &self,
        lines: &[String],
        is_asked: Vec<bool>,
    ) -> Result<BoxFuture<'static, Answers>, Error> {
        if lines.iter().any(|line| line.len() > MAX_COMMAND_BYTES) {
            let message = format!("The command is over the limit of {} KiB.", MAX_COMMAND_BYTES >> 10);
            return Err(Refusal::new(message).into());
        }
        let _unmoved = self.hold_still_to_disassemble(lines)?;
        let answers = join_all(self.engine.send(lines)).map(|answers| {
            let asked = answers.into_iter().zip(is_asked).filter(|(_, is_asked)| *is_asked);
            asked.map(|(answer, _)| answer.unwrap_or(Err(Error::LinkLost))).collect()
        });
        Ok(answers.boxed())
    }

    pub(super) async fn await_answers(
        &self,
        answers: impl Future<Output = Answers>,
        limit: Duration,
        scope: &Scope,
    ) -> Result<Answers, Error> {
        match scope.cancellable(timeout(limit, answers)).await {
            Ok(Ok(answers)) => Ok(answers),
            outcome => {
                let is_abandoned = self.unblock(&scope.bus.scope(Actor::System)).await;
                Err(if outcome.is_ok() { Error::Overdue { limit, is_abandoned } } else { Cancelled.into() })
            }
        }
    }

    /// gdb 13 aborts when it disassembles from a remote target that runs. No move can begin while the guard lives.
    fn hold_still_to_disassemble(
        &self,
        lines: &[String],
    ) -> Result<Option<tokio::sync::MutexGuard<'_, ()>>, Refusal> {
        if self.placement.route == Route::Native || !lines.iter().any(|line| disassembles(line)) {
            return Ok(None);
        }
        let unmoved = self.moving.try_lock().ok().filter(|_| !self.phase().is_running());
        unmoved.map(Some).ok_or_else(Refusal::running)
    }

    async fn await_link(&self, limit: Duration, scope: &Scope) -> Result<(), Error> {
        if !self.status.borrow().is_link_down && !scope.cancel.is_cancelled() {
            return Ok(());
        }
        let mut status = self.status.subscribe();
        let is_up = status.wait_for(|status| !status.is_link_down || matches!(status.phase, Phase::Ended(_)));
        let waited = scope.cancellable(async { timeout(limit, is_up).await.map(drop) }).await?;
        waited.map_err(|_| Error::LinkDown)
    }

    /// Sends a request under whatever settings gdb has, and does not wait for its reply.
    pub(super) fn post(&self, request: impl Request) {
        drop(self.engine.send(&[request.command().line()]));
    }

    /// One line as the console takes it, giving what it printed. The mirror does not show it. For text from a
    /// person or a model, use `execute`.
    pub async fn console(&self, line: &str, scope: &Scope) -> Result<String> {
        Ok(self.request(Console(line.into()), scope).await?)
    }

    /// A console line that may take as long as a load does.
    pub(super) fn slow(&self, line: String) -> impl Request<Reply = String> + use<> {
        Console(line).with_users_styles().within(self.settings.gdb.timeouts.attach_seconds.0)
    }

    /// The value of `expression` in the selected frame, as gdb prints it. It may start with a format: `/x n`.
    pub async fn evaluate(&self, expression: &str, calls: Calls, scope: &Scope) -> Result<String> {
        let (expression, language) = (expression.trim(), self.expression_language(scope).await);
        let command = match expression.starts_with('/') {
            true => Console(format!("output {expression}")).command(),
            false => Evaluate(expression.into()).command(),
        };
        let timeouts = &self.settings.gdb.timeouts;
        let limit = if calls == Calls::Allowed { timeouts.call_seconds } else { timeouts.eval_seconds };
        let done = self.request(command.language(language).calls(calls).within(limit.0), scope).await?;
        Ok(done.fields["value"].owned().unwrap_or(done.output))
    }

    /// In rising order.
    pub async fn thread_ids(&self, scope: &Scope) -> Result<Vec<u32>, Error> {
        let known = lock(&self.threads).ids();
        match known {
            Some(ids) => Ok(ids),
            None => Ok(self.request(ListThreadIds, scope).await?.all),
        }
    }

    /// gdb has no command to answer.
    pub fn is_idle(&self) -> bool {
        !self.engine.is_busy()
    }

    /// Gets gdb out of whatever it is busy with. Gives whether it listens again.
    pub(super) async fn unblock(&self, scope: &Scope) -> bool {
        let answers =
            async |limit| timeout(limit, join_all(self.engine.send(&[Ping.command().line()]))).await.is_ok();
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

/// A refusal belongs to its command. Any other failure is that of all.
pub(super) fn refusals_apart(answers: Answers) -> Result<Vec<Result<Done, Refusal>>, Error> {
    let apart = |answer: Result<Done, Error>| match answer {
        Err(Error::Refused(refusal)) => Ok(Err(refusal)),
        answer => answer.map(Ok),
    };
    answers.into_iter().map(apart).collect()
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
