//! One `sh` on the target, as the two transports offer it.

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio_util::sync::DropGuard;

use crate::protocol::wire::{Status, Stream};

pub type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Send + Sync + Unpin>;

/// How many pieces may wait for their reader.
pub(super) const QUEUE_PIECES: usize = 16;

pub enum Piece {
    Data(Stream, Bytes),
    /// Always the last.
    End(Status),
}

pub struct Channel {
    pub input: Writer,
    /// Over SSH, a full queue stalls every channel, so the reader must never wait for another party.
    pub output: mpsc::Receiver<Piece>,
    /// Dropping it closes the channel.
    pub open: DropGuard,
}
