//! A resident shell, and the marks that tell where one command's output ends.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio_util::sync::DropGuard;

use super::Writer;
use super::channel::{Channel, Piece};
use crate::protocol::wire::{Status, Stream};
use crate::text;

/// For the account's start-up files, on a slow board.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// In a burst of commands on a slow link, several in a row can fail.
const START_ATTEMPTS: usize = 32;
const MAX_GREETING_BYTES: usize = 2000;

#[derive(Debug, thiserror::Error)]
#[error("The link to the target dropped before the command began.")]
pub(super) struct ClosedEarly;

/// dropbear closes a channel that is still opening if another channel's process ends just then.
pub(super) async fn start_persistently<F>(
    start: impl Fn() -> F,
    may_retry: impl Fn() -> bool,
) -> Result<Shell>
where
    F: Future<Output = Result<Shell>>,
{
    for _ in 1..START_ATTEMPTS {
        match Box::pin(start()).await {
            Err(error) if error.is::<ClosedEarly>() && may_retry() => {}
            outcome => return outcome,
        }
    }
    Box::pin(start()).await
}

/// Shell code that ends a frame on both streams, with a number.
fn marks(nonce: &str, number: &str) -> String {
    format!(r"printf '\001{nonce}%d\n' {number}; printf '\001{nonce}0\n' >&2")
}

pub(super) struct Shell {
    /// Also its process group and session.
    pub pid: u32,
    pub input: Writer,
    pub output: Framed,
    pub open: DropGuard,
    nonce: String,
}

impl Shell {
    /// Skips what the account's start-up files print.
    pub async fn start(channel: Channel) -> Result<Self> {
        let mut shell = Self::new(channel, super::nonce()?);
        shell.send(&marks(&shell.nonce, "$$")).await;
        shell.greeted().await
    }

    /// The same, where `open` runs code on a new channel. The first mark then costs no round trip of its own.
    pub async fn start_remote<F>(open: impl FnOnce(String) -> F) -> Result<Self>
    where
        F: Future<Output = Result<Channel>>,
    {
        let nonce = super::nonce()?;
        let channel = open(format!("{}; exec sh", marks(&nonce, "$$"))).await?;
        Self::new(channel, nonce).greeted().await
    }

    /// A shell on a terminal would echo and cut what it is sent, so `open` passes `code` as an argument.
    pub async fn start_on_terminal<F>(code: &str, open: impl FnOnce(String) -> F) -> Result<Self>
    where
        F: Future<Output = Result<Channel>>,
    {
        let nonce = super::nonce()?;
        let script = format!(r"printf '\001{nonce}%d\n' $$; {code}");
        let mut shell = Self::new(open(script).await?, nonce);
        // A terminal has no separate standard error.
        shell.output.lanes[1].reached = Some(0);
        shell.greeted().await
    }

    fn new(channel: Channel, nonce: String) -> Self {
        let output = Framed::new(channel.output, &nonce);
        Self { pid: 0, input: channel.input, output, open: channel.open, nonce }
    }

    async fn greeted(mut self) -> Result<Self> {
        let pid = tokio::time::timeout(START_TIMEOUT, self.skip_frame()).await.map_err(|_| {
            anyhow!(
                "The target's shell did not start in 60 s. Does one of its start-up files wait for input?"
            )
        })??;
        self.pid = u32::try_from(pid).ok().filter(|&pid| pid > 1).ok_or_else(|| anyhow!("sh has no pid."))?;
        Ok(self)
    }

    async fn send(&mut self, line: &str) {
        // A shell that is gone shows as the end of its output.
        let _ = self.input.write_all(format!("{line}\n").as_bytes()).await;
        let _ = self.input.flush().await;
    }

    async fn skip_frame(&mut self) -> Result<i32> {
        let mut said = Vec::new();
        loop {
            match self.output.next().await {
                Frame::Data(_, data) if said.len() < MAX_GREETING_BYTES => said.extend_from_slice(&data),
                Frame::Data(..) => {}
                Frame::Mark(number) => return Ok(number),
                Frame::End(Status::Lost) => return Err(ClosedEarly.into()),
                Frame::End(status) => bail!(
                    "The target's shell ended at once ({status}). The account needs a working `sh`. {}",
                    text::printable(String::from_utf8_lossy(&said).trim())
                ),
            }
        }
    }

    /// Runs `code` in a subshell. One frame ends with its status. A second follows when no process that it
    /// started holds the pipe to `cat` any longer, and only then is the shell fit for another command.
    pub async fn begin(&mut self, code: &str) {
        let (ended, settled) = (marks(&self.nonce, "$?"), marks(&self.nonce, "0"));
        self.send(&format!("{{ ({code}) </dev/null 9>&1; {ended}; }} | cat; {settled}")).await;
    }

    /// Gives the shell up to `code`, which then has its standard input and the raw streams.
    pub async fn hand_over(&mut self, code: &str) -> Result<()> {
        // The braces make the shell read all of it first, so that it never takes data for commands.
        let line = format!("{{ {}; {code}; exit; }}", marks(&self.nonce, "0"));
        self.send(&line).await;
        self.skip_frame().await.map(drop)
    }

    /// Waits for the second frame of `begin`.
    pub async fn settle(&mut self) -> Frame {
        self.output.next().await
    }
}

pub(super) enum Frame {
    Data(Stream, Bytes),
    /// Both streams have reached their marks.
    Mark(i32),
    End(Status),
}

pub(super) struct Framed {
    pieces: mpsc::Receiver<Piece>,
    mark: Vec<u8>,
    /// Standard output, then standard error.
    lanes: [Lane; 2],
    end: Option<Status>,
}

#[derive(Default)]
struct Lane {
    unread: Bytes,
    reached: Option<i32>,
}

impl Framed {
    fn new(pieces: mpsc::Receiver<Piece>, nonce: &str) -> Self {
        Self { pieces, mark: format!("\x01{nonce}").into_bytes(), lanes: Default::default(), end: None }
    }

    /// Whether it is open and has nothing to say, as an idle shell should.
    pub fn is_silent(&self) -> bool {
        self.pieces.is_empty() && !self.pieces.is_closed()
    }

    /// Loses nothing when it is cancelled.
    pub async fn next(&mut self) -> Frame {
        loop {
            for (lane, stream) in self.lanes.iter_mut().zip([Stream::Stdout, Stream::Stderr]) {
                if let Some(data) = lane.take(&self.mark, self.end.is_some()) {
                    return Frame::Data(stream, data);
                }
            }
            if let [Some(number), Some(_)] = self.lanes.each_ref().map(|lane| lane.reached) {
                self.lanes.iter_mut().for_each(|lane| lane.reached = None);
                return Frame::Mark(number);
            }
            if let Some(status) = &self.end {
                return Frame::End(status.clone());
            }
            match self.pieces.recv().await {
                Some(Piece::Data(stream, data)) => {
                    self.lanes[usize::from(stream == Stream::Stderr)].push(data)
                }
                Some(Piece::End(status)) => self.end = Some(status),
                None => self.end = Some(Status::Lost),
            }
        }
    }

    /// After `hand_over` no mark can come, so nothing is held back in case it starts one.
    pub async fn next_raw(&mut self) -> Piece {
        for (lane, stream) in self.lanes.iter_mut().zip([Stream::Stdout, Stream::Stderr]) {
            if !lane.unread.is_empty() {
                return Piece::Data(stream, std::mem::take(&mut lane.unread));
            }
        }
        self.pieces.recv().await.unwrap_or(Piece::End(Status::Lost))
    }
}

impl Lane {
    fn push(&mut self, data: Bytes) {
        self.unread = if self.unread.is_empty() { data } else { [&self.unread[..], &data].concat().into() };
    }

    /// The bytes that are known to lie before the mark.
    fn take(&mut self, mark: &[u8], at_end: bool) -> Option<Bytes> {
        if self.reached.is_some() {
            return None;
        }
        let unread = &self.unread;
        let before = match memchr::memmem::find(unread, mark) {
            Some(0) => {
                let newline = memchr::memchr(b'\n', unread)?;
                let line = self.unread.split_to(newline + 1);
                self.reached =
                    Some(String::from_utf8_lossy(&line[mark.len()..newline]).trim().parse().unwrap_or(-1));
                return None;
            }
            Some(start) => start,
            None if at_end => unread.len(),
            None => unread.len() - (1..mark.len()).rfind(|&n| unread.ends_with(&mark[..n])).unwrap_or(0),
        };
        (before > 0).then(|| self.unread.split_to(before))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_mark_is_found_wherever_the_stream_is_split() {
        let stream = b"a\x01ab\x01\x01abcd42\nnext";
        for split in 0..stream.len() {
            let (sender, pieces) = mpsc::channel(4);
            for (lane, data) in [
                (Stream::Stdout, &stream[..split]),
                (Stream::Stdout, &stream[split..]),
                (Stream::Stderr, b"\x01abcd0\n"),
            ] {
                sender.try_send(Piece::Data(lane, Bytes::from_static(data))).ok().unwrap();
            }
            let (mut framed, mut seen) = (Framed::new(pieces, "abcd"), Vec::new());
            let last = loop {
                match framed.next().await {
                    Frame::Data(_, data) => seen.extend_from_slice(&data),
                    other => break other,
                }
            };
            assert!(matches!(last, Frame::Mark(42)));
            assert_eq!(seen, b"a\x01ab\x01");
        }
    }
}
