//! A long-lived process on a channel of its own.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use bytes::{Buf, Bytes};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::watch;

use super::capture::{Tail, WireEntry};
use super::channel::{Piece, Reader, Writer};
use super::shell::{Framed, Shell, start_persistently};
use super::{Command, Executor, command, lock};
use crate::bus::Scope;
use crate::protocol::event::Actor;
use crate::protocol::wire::{Status, Stream};

const PIPE_BYTES: usize = 64 * 1024;
const STDERR_TAIL_BYTES: usize = 4096;
/// russh cannot hold back one channel's window, so a process whose output is this far ahead of its reader is
/// stopped with SIGSTOP until the reader has caught up.
const PAUSE_AT_BYTES: usize = 8 << 20;
/// A process that did not stop loses its channel here.
const GIVE_UP_AT_BYTES: usize = 64 << 20;

/// Its parts may be moved apart. When all of them are dropped the channel closes, which sends no signal: the
/// process meets the end of its input and a broken pipe. `scope.cancel` governs only its start.
pub struct Process {
    /// To end the input, call `shutdown` and drop it.
    pub stdin: Writer,
    pub stdout: Reader,
    pub control: Control,
}

#[derive(Clone)]
pub struct Control {
    handle: Handle,
    status: watch::Receiver<Option<Status>>,
}

#[derive(Clone)]
struct Handle {
    executor: Executor,
    scope: Scope,
    pid: u32,
    is_elevated: bool,
    stderr: Arc<Mutex<Tail>>,
}

impl Control {
    /// Of the program, of the `sh` that runs a script (unless it ends in `exec`), or of sudo.
    pub fn pid(&self) -> u32 {
        self.handle.pid
    }

    /// Sends `INT`, `TERM` or the like to `pid`. sudo passes it on. Does nothing once the process has ended.
    pub async fn signal(&self, name: &str) -> Result<()> {
        let name = name.trim_start_matches("SIG");
        ensure!(name.bytes().all(|byte| byte.is_ascii_alphanumeric()), "{name:?} is not a signal.");
        if self.status().is_none() {
            self.handle.plumb(format!("kill -{name} {}", self.pid())).await?;
        }
        Ok(())
    }

    /// Ends it and its descendants.
    pub async fn kill(&self) {
        let Handle { executor, scope, pid, is_elevated, .. } = &self.handle;
        if self.status().is_none() {
            executor.kill_tree(*pid, *is_elevated, scope).await;
        }
    }

    /// `None` while it runs.
    pub fn status(&self) -> Option<Status> {
        self.status.borrow().clone()
    }

    /// A process with much unread output does not end until that is read, or `stdout` is dropped.
    pub async fn wait(&self) -> Status {
        let mut status = self.status.clone();
        let ended = status.wait_for(Option::is_some).await.ok();
        ended.and_then(|status| status.clone()).unwrap_or(Status::Lost)
    }

    /// Like `wait`, and any status but 0 is an error.
    pub async fn succeeded(&self) -> Result<()> {
        let status = self.wait().await;
        ensure!(status == Status::Exited(0), command::failure(&status, &self.stderr_tail()));
        Ok(())
    }

    pub fn stderr_tail(&self) -> String {
        String::from_utf8_lossy(&lock(&self.handle.stderr).to_vec()).into_owned()
    }
}

impl Handle {
    async fn plumb(&self, script: String) -> Result<()> {
        self.executor.plumb(script, self.is_elevated, &self.scope).await.map(drop)
    }

    /// Stops and continues the process as `paused` changes.
    async fn throttle(self, mut paused: watch::Receiver<bool>) {
        while paused.changed().await.is_ok() {
            let signal = if *paused.borrow_and_update() { "STOP" } else { "CONT" };
            let _ = self.plumb(format!("kill -{signal} -{0} || kill -{signal} {0}", self.pid)).await;
        }
    }
}

impl Executor {
    /// Only its start and its end show on the wire.
    #[crate::boxed]
    pub async fn spawn(&self, command: Command, scope: &Scope) -> Result<Process> {
        let scope = self.scoped(scope);
        let launch = self.launch(&command, &scope).await?;
        let start = async {
            if let Some(ssh) = self.0.ssh.as_ref().filter(|_| command.pty) {
                ensure!(
                    !launch.is_elevated(),
                    "sudo cannot run on a terminal, which would echo its password."
                );
                let scope = &scope;
                let open = |code: String| async move { ssh.clone().open(&code, true, scope).await };
                // Had it begun, its mark would have come over a connection that lives.
                ssh.clone().connect(scope).await?;
                let link = *self.link().borrow();
                let is_unbroken = || ssh.is_up() && *self.link().borrow() == link;
                return start_persistently(|| Shell::start_on_terminal(&launch.code, open), is_unbroken)
                    .await;
            }
            let mut shell = self.take_shell(&scope).await?;
            shell.hand_over(&launch.code).await?;
            shell.input.write_all(&launch.preamble).await?;
            shell.input.write_all(command.stdin.as_deref().unwrap_or_default()).await?;
            anyhow::Ok(shell)
        };
        let Shell { pid, input, output, open, .. } = scope.cancellable(start).await??;
        let wire = WireEntry::start(&command, &scope);
        let handle = Handle {
            executor: self.outside(),
            scope: scope.bus.scope(Actor::System),
            pid,
            is_elevated: launch.is_elevated(),
            stderr: Arc::new(Mutex::new(Tail::new(STDERR_TAIL_BYTES))),
        };
        let (ended, status) = watch::channel(None);
        let (pipe, stdout) = tokio::io::duplex(PIPE_BYTES);
        let mut relay = Relay { handle: handle.clone(), output, pipe, backlog: VecDeque::new(), ended };
        let closing = self.0.closing.clone();
        self.0.tasks.spawn(async move {
            let status = closing.run_until_cancelled(relay.run()).await.unwrap_or(Status::Cancelled);
            drop(open);
            if let Some(wire) = wire {
                wire.end(&status);
            }
            relay.ended.send_replace(Some(status));
            closing.run_until_cancelled(relay.drain()).await;
        });
        Ok(Process { stdin: input, stdout: Box::new(stdout), control: Control { handle, status } })
    }
}

/// Moves a process's output to its reader.
struct Relay {
    handle: Handle,
    output: Framed,
    pipe: DuplexStream,
    backlog: VecDeque<Bytes>,
    ended: watch::Sender<Option<Status>>,
}

impl Relay {
    async fn run(&mut self) -> Status {
        // Locally, the pipe itself holds the process back.
        let is_local = self.handle.executor.is_local();
        let paused = watch::Sender::new(false);
        tokio::spawn(self.handle.clone().throttle(paused.subscribe()));
        let (mut source, mut sink) = tokio::io::split(&mut self.pipe);
        let (mut waiting, mut is_read) = (0, true);
        let status = loop {
            let next = self.backlog.front().cloned().unwrap_or_default();
            tokio::select! {
                piece = self.output.next_raw(), if !is_local || waiting < PIPE_BYTES => match piece {
                    Piece::Data(Stream::Stderr, data) => lock(&self.handle.stderr).push(&data),
                    Piece::Data(Stream::Stdout, data) if is_read && !data.is_empty() => {
                        waiting += data.len();
                        self.backlog.push_back(data);
                    }
                    Piece::Data(..) => {}
                    Piece::End(status) => break status,
                },
                Ok(count) = sink.write(&next), if !next.is_empty() => {
                    waiting -= count;
                    self.backlog[0].advance(count);
                    self.backlog.pop_front_if(|front| front.is_empty());
                }
                // The reader never writes, so this is its drop.
                _ = tokio::io::AsyncReadExt::read_u8(&mut source), if is_read => {
                    (waiting, is_read) = (0, false);
                    self.backlog.clear();
                }
                () = self.ended.closed(), if !is_read => break Status::Cancelled,
            }
            if waiting > GIVE_UP_AT_BYTES {
                break Status::Lost;
            }
            let threshold = if *paused.borrow() { PAUSE_AT_BYTES / 4 } else { PAUSE_AT_BYTES };
            set(&paused, waiting > threshold);
        };
        set(&paused, false);
        status
    }

    async fn drain(mut self) {
        drop(self.output);
        for data in self.backlog {
            if self.pipe.write_all(&data).await.is_err() {
                return;
            }
        }
    }
}

fn set(flag: &watch::Sender<bool>, value: bool) {
    flag.send_if_modified(|old| std::mem::replace(old, value) != value);
}
