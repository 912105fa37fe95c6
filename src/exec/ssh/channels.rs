//! Channels on a connection. One that nobody reads stalls them all, so each has a task that drains it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use bytes::Bytes;
use russh::client::Msg;
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf, Sig};
use tokio::io::{AsyncRead, AsyncWriteExt, DuplexStream};
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::session::Session;
use crate::exec::channel::{Channel, Piece, QUEUE_PIECES};
use crate::exec::quote;
use crate::protocol::wire::{Status, Stream};

const PIPE_BYTES: usize = 256 * 1024;
/// A forwarded connection whose reader is this far behind is closed.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

/// dropbear closes a channel that is still opening if another channel's process ends just then. It runs the
/// command all the same, and aborts the whole connection if that prints or ends before our own close arrives.
/// So the command waits for a line that only an open channel gets, and without it stays silent for a while.
const DROPBEAR_GATE: &str = "read -r _ || exec sleep 5";

/// Starts `sh`, which runs the given code.
pub(super) async fn exec(
    session: &Arc<Session>,
    code: &str,
    on_terminal: bool,
) -> Result<Channel, russh::Error> {
    let is_gated = session.is_dropbear;
    let (reader, writer) = session.handle.channel_open_session().await?.split();
    if on_terminal {
        writer.request_pty(false, "xterm", 80, 24, 0, 0, &[]).await?;
    }
    writer.exec(true, command_line(code, is_gated)).await?;
    let (input, typed) = tokio::io::duplex(PIPE_BYTES);
    let (sender, output) = mpsc::channel(QUEUE_PIECES);
    let (session, closed) = (session.clone(), CancellationToken::new());
    let open = closed.clone().drop_guard();
    tokio::spawn(async move {
        let accepted = Notify::new();
        let feed = async {
            if is_gated {
                accepted.notified().await;
                let _ = writer.data(&b"\n"[..]).await;
            }
            send(typed, &writer).await;
        };
        tokio::select! {
            () = receive(reader, sender, &accepted) => {}
            () = feed => {}
            () = closed.cancelled() => {}
        }
        // Dropping a channel does not free its slot on the server.
        let _ = writer.close().await;
        drop(session);
    });
    Ok(Channel { input: Box::new(input), output, open })
}

/// Whatever the account's shell is, it can run this.
fn command_line(code: &str, is_gated: bool) -> String {
    let gate = if is_gated { format!("{DROPBEAR_GATE}; ") } else { String::new() };
    format!("exec sh -c {}", quote(&(gate + code)))
}

/// Never returns: output can follow the end of the input.
async fn send(source: impl AsyncRead + Unpin, writer: &ChannelWriteHalf<Msg>) {
    let _ = writer.data(source).await;
    let _ = writer.eof().await;
    std::future::pending().await
}

/// Output can also follow the exit status, so this reads until the channel closes.
async fn receive(mut reader: ChannelReadHalf, sender: mpsc::Sender<Piece>, accepted: &Notify) {
    let mut status = Status::Lost;
    while let Some(message) = reader.wait().await {
        match message {
            ChannelMsg::Data { data } => drop(sender.send(Piece::Data(Stream::Stdout, data)).await),
            ChannelMsg::ExtendedData { data, .. } => {
                drop(sender.send(Piece::Data(Stream::Stderr, data)).await)
            }
            ChannelMsg::ExitStatus { exit_status } => status = Status::Exited(exit_status.cast_signed()),
            ChannelMsg::ExitSignal { signal_name: Sig::Custom(name), .. } => status = killed(&name),
            ChannelMsg::ExitSignal { signal_name, .. } => status = killed(&format!("{signal_name:?}")),
            ChannelMsg::Success => accepted.notify_one(),
            ChannelMsg::Failure => {
                let words = Bytes::from_static(b"The server refused to run a command.");
                drop(sender.send(Piece::Data(Stream::Stderr, words)).await);
                status = Status::Exited(126);
                break;
            }
            ChannelMsg::Close => break,
            _ => {}
        }
    }
    drop(reader);
    let _ = sender.send(Piece::End(status)).await;
}

/// OpenSSH sends `SIG@openssh.com` for a signal that the protocol has no name for, such as SIGBUS.
fn killed(name: &str) -> Status {
    let is_named = name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    Status::Killed(if is_named { format!("SIG{name}") } else { "a signal".into() })
}

/// A TCP connection that the server makes.
pub(super) async fn forward(session: &Session, host: &str, port: u16) -> Result<DuplexStream, russh::Error> {
    let channel = session.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await?;
    let (mut reader, writer) = channel.split();
    let (near, far) = tokio::io::duplex(PIPE_BYTES);
    tokio::spawn(async move {
        let (source, mut sink) = tokio::io::split(far);
        let (queue, mut backlog) = mpsc::unbounded_channel::<Bytes>();
        let waiting = &AtomicUsize::new(0);
        let drain = async move {
            while let Some(message) = reader.wait().await {
                match message {
                    ChannelMsg::Data { data } => {
                        let is_behind = waiting.fetch_add(data.len(), Ordering::Relaxed) > MAX_BACKLOG_BYTES;
                        if is_behind || queue.send(data).is_err() {
                            break;
                        }
                    }
                    ChannelMsg::Eof | ChannelMsg::Close => break,
                    _ => {}
                }
            }
        };
        let deliver = async move {
            while let Some(data) = backlog.recv().await
                && sink.write_all(&data).await.is_ok()
            {
                waiting.fetch_sub(data.len(), Ordering::Relaxed);
            }
        };
        tokio::select! {
            ((), ()) = futures::future::join(drain, deliver) => {}
            () = send(source, &writer) => {}
        }
        let _ = writer.close().await;
    });
    Ok(near)
}
