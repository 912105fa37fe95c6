//! Channels to this machine.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::BytesMut;
use nix::sys::signal::Signal;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::channel::{Channel, Piece, QUEUE_PIECES};
use crate::config::target::Start;
use crate::protocol::payload::CHUNK_BYTES;
use crate::protocol::wire::{Status, Stream};

/// How long the pipes of a process that has ended may stay silent, held open by one that it started.
const LINGER: Duration = Duration::from_millis(200);

pub(super) fn open(start: &Start) -> Result<Channel> {
    let mut shell = detached_shell();
    if let Some(folder) = &start.folder {
        shell.current_dir(folder);
    }
    for (name, value) in &start.variables {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    let mut child = shell
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("Cannot start /bin/sh")?;
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else { anyhow::bail!("/bin/sh has no pipes.") };
    let (sender, output) = mpsc::channel(QUEUE_PIECES);
    let closed = CancellationToken::new();
    tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
        let exited = CancellationToken::new();
        let (status, (), ()) = tokio::join!(
            async {
                let _exited = exited.drop_guard_ref();
                child.wait().await
            },
            forward(stdout, Stream::Stdout, &sender, &exited),
            forward(stderr, Stream::Stderr, &sender, &exited),
        );
        let _ = sender.send(Piece::End(status.map_or(Status::Lost, describe))).await;
    }));
    Ok(Channel { input: Box::new(stdin), output, open: closed.drop_guard() })
}

/// In a session of its own a command cannot write to, or read from, the IDE's terminal.
pub(super) fn detached_shell() -> tokio::process::Command {
    let setsid = ["/usr/bin/setsid", "/bin/setsid"].into_iter().find(|path| Path::new(path).exists());
    let mut command = tokio::process::Command::new(setsid.unwrap_or("/bin/sh"));
    if setsid.is_some() {
        command.arg("/bin/sh");
    } else {
        command.process_group(0);
    }
    // The run's own credentials are not for the programs that it starts.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(is_credential) {
            command.env_remove(name);
        }
    }
    command
}

pub fn is_credential(name: &str) -> bool {
    let is_secret = ["_PASSWORD", "_PASSPHRASE", "_TOKEN", "_KEY"].iter().any(|end| name.ends_with(end));
    is_secret && (name.starts_with("BACKTRAIL_") || name.starts_with("GDBMCP_"))
}

async fn forward(
    mut pipe: impl AsyncRead + Unpin,
    stream: Stream,
    sender: &mpsc::Sender<Piece>,
    exited: &CancellationToken,
) {
    let mut buffer = BytesMut::new();
    loop {
        buffer.reserve(CHUNK_BYTES);
        let abandoned = async {
            exited.cancelled().await;
            tokio::time::sleep(LINGER).await;
        };
        let count = tokio::select! {
            biased;
            count = pipe.read_buf(&mut buffer) => count.unwrap_or(0),
            () = abandoned => 0,
        };
        if count == 0 || sender.send(Piece::Data(stream, buffer.split().freeze())).await.is_err() {
            return;
        }
    }
}

fn describe(status: ExitStatus) -> Status {
    match status.signal() {
        Some(number) => Status::Killed(
            Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |it| it.as_str().into()),
        ),
        None => Status::Exited(status.code().unwrap_or(-1)),
    }
}
