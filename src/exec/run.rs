//! Runs one command to its end.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::BoxFuture;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, MissedTickBehavior};

use super::capture::{Capture, SAMPLE_PERIOD};
use super::shell::{Frame, Framed, Shell};
use super::{Command, Executor, Output};
use crate::bus::{Cancelled, Scope};
use crate::protocol::wire::Status;

/// A command that takes longer lets the next one begin, so that a few builds cannot hold up gdb.
const LONGEST_TURN: Duration = Duration::from_secs(1);

/// A command as shell code.
pub(super) struct Launch {
    pub code: String,
    /// What goes to its standard input ahead of the caller's data.
    pub preamble: Vec<u8>,
}

impl Launch {
    pub fn is_elevated(&self) -> bool {
        !self.preamble.is_empty()
    }
}

impl Executor {
    /// Any status is a result, a time-out and a lost link included. An error means that the command did not
    /// begin, or is `Cancelled`. A time-out, `scope.cancel` and dropping the future each kill its processes.
    pub fn run<'a>(&'a self, command: Command, scope: &'a Scope) -> BoxFuture<'a, Result<Output>> {
        Box::pin(async move {
            let (executor, scope) = (self.clone(), self.scoped(scope));
            let _abandoned = scope.cancel.clone().drop_guard();
            let launch = self.launch(&command, &scope).await?;
            let task = self.0.tasks.spawn(async move {
                let turn = scope.cancellable(executor.0.turns.acquire()).await??;
                let supervise = async {
                    executor.0.closing.run_until_cancelled(tokio::time::sleep(LONGEST_TURN)).await;
                    drop(turn);
                    executor.0.closing.cancelled().await;
                    scope.cancel.cancel();
                    std::future::pending().await
                };
                tokio::select! {
                    biased;
                    never = supervise => never,
                    output = executor.execute(command, launch, &scope) => output,
                }
            });
            task.await.context("The command's task failed")?
        })
    }

    pub(super) async fn launch(&self, command: &Command, scope: &Scope) -> Result<Launch> {
        if let Some(enclosure) = self.enclosure() {
            return Box::pin(self.enclosed(enclosure, command, scope)).await;
        }
        let words = command.words()?;
        let surroundings = self.surroundings(command, scope).await?;
        if command.sudo && !self.account(scope).await?.is_root {
            return self.elevated(&surroundings, &words, scope).await;
        }
        Ok(Launch { code: format!("{surroundings}exec {words}"), preamble: Vec::new() })
    }

    /// Takes no turn, so that a kill is never queued behind what it is to kill.
    pub(super) async fn execute(
        &self,
        mut command: Command,
        launch: Launch,
        scope: &Scope,
    ) -> Result<Output> {
        let mut shell = scope.cancellable(self.take_shell(scope)).await??;
        let (pid, is_elevated) = (shell.pid, launch.is_elevated());
        let stdin = command.stdin.take();
        let mut capture = Capture::start(&command, scope);
        let status = if stdin.is_none() && !is_elevated {
            shell.begin(&launch.code).await;
            match follow(&mut shell.output, &mut capture, &command, scope).await {
                Ok(code) => {
                    self.put_back(shell, scope);
                    return Ok(capture.finish(Status::Exited(code)).await);
                }
                Err(status) => {
                    drop(shell);
                    status
                }
            }
        } else {
            let data = [launch.preamble, stdin.unwrap_or_default()];
            feed(shell, &launch.code, data, &mut capture, &command, scope).await
        };
        if matches!(status, Status::TimedOut | Status::Cancelled) {
            self.outside().kill_tree(pid, is_elevated, scope).await;
        }
        let output = capture.finish(status).await;
        if output.status == Status::Cancelled { Err(Cancelled.into()) } else { Ok(output) }
    }
}

/// Only the end of a channel can tell a command that its input is over, so this uses the shell up.
async fn feed(
    mut shell: Shell,
    code: &str,
    data: [Vec<u8>; 2],
    capture: &mut Capture,
    command: &Command,
    scope: &Scope,
) -> Status {
    match scope.cancellable(shell.hand_over(code)).await {
        Ok(Ok(())) => {}
        Ok(Err(_)) => return Status::Lost,
        Err(Cancelled) => return Status::Cancelled,
    }
    let Shell { mut input, mut output, open: _open, .. } = shell;
    let write = async move {
        for part in data {
            // A command need not read all of its input.
            let _ = input.write_all(&part).await;
        }
        let _ = input.shutdown().await;
        drop(input);
        std::future::pending().await
    };
    tokio::select! {
        end = follow(&mut output, capture, command, scope) => end.map_or_else(|status| status, Status::Exited),
        never = write => never,
    }
}

/// The exit code if the shell lives on, else why it does not.
async fn follow(
    output: &mut Framed,
    capture: &mut Capture,
    command: &Command,
    scope: &Scope,
) -> Result<i32, Status> {
    let overdue = tokio::time::sleep(command.timeout);
    tokio::pin!(overdue);
    let mut samples = tokio::time::interval_at(Instant::now() + SAMPLE_PERIOD, SAMPLE_PERIOD);
    samples.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            () = scope.cancel.cancelled() => return Err(Status::Cancelled),
            () = &mut overdue => return Err(Status::TimedOut),
            _ = samples.tick() => capture.sample().await,
            frame = output.next() => match frame {
                Frame::Data(stream, data) => capture.push(stream, &data).await,
                Frame::Mark(code) => return Ok(code),
                Frame::End(status) => return Err(status),
            },
        }
    }
}
