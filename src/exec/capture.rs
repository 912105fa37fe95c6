//! Takes a command's output in bounded memory: head and tail for the caller, a sample for the wire, and a
//! capped blob for paging.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::command::{Command, Output, Shown};
use crate::bus::Scope;
use crate::journal::Spool;
use crate::protocol::payload::{BlobId, CHUNK_BYTES, Payload};
use crate::protocol::wire::{CommandId, Status, Stream, WireEvent};
use crate::secrets::StreamMask;

/// The wire takes this much at once, and then `SAMPLE_BYTES` for each `SAMPLE_PERIOD`.
const WIRE_BURST_BYTES: usize = 256 * 1024;
const SAMPLE_BYTES: usize = 8 * 1024;
pub(super) const SAMPLE_PERIOD: Duration = Duration::from_millis(250);
const SPOOL_FROM_BYTES: usize = 32 * 1024;
pub const SPOOL_CAP_BYTES: u64 = 64 << 20;

/// The last bytes of a stream.
pub(super) struct Tail {
    bytes: VecDeque<u8>,
    capacity: usize,
    dropped: u64,
}

impl Tail {
    pub fn new(capacity: usize) -> Self {
        Self { bytes: VecDeque::new(), capacity, dropped: 0 }
    }

    pub fn push(&mut self, data: &[u8]) {
        let (passed, kept) = data.split_at(data.len().saturating_sub(self.capacity));
        let excess = (self.bytes.len() + kept.len()).saturating_sub(self.capacity);
        self.bytes.drain(..excess);
        self.bytes.extend(kept);
        self.dropped += (passed.len() + excess) as u64;
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let (first, second) = self.bytes.as_slices();
        [first, second].concat()
    }
}

struct HeadAndTail {
    head: Vec<u8>,
    head_bytes: usize,
    tail: Tail,
}

impl HeadAndTail {
    fn new(max_bytes: usize) -> Self {
        Self { head: Vec::new(), head_bytes: max_bytes.div_ceil(2), tail: Tail::new(max_bytes / 2) }
    }

    fn push(&mut self, data: &[u8]) {
        let (head, rest) = data.split_at(data.len().min(self.head_bytes - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.push(rest);
    }

    fn into_bytes(mut self) -> Vec<u8> {
        if self.tail.dropped > 0 {
            self.head.extend(format!("\n[… {} bytes left out …]\n", self.tail.dropped).bytes());
        }
        self.head.append(&mut self.tail.bytes.into());
        self.head
    }
}

/// A command's entry on the wire.
pub(super) struct WireEntry {
    scope: Scope,
    id: CommandId,
}

impl WireEntry {
    pub fn start(command: &Command, scope: &Scope) -> Option<Self> {
        (command.shown != Shown::Nothing).then(|| {
            let id = scope.bus.next_id();
            scope.emit(WireEvent::Started { id, command: command.to_string() });
            Self { scope: scope.clone(), id }
        })
    }

    async fn output(&self, stream: Stream, data: &[u8]) {
        for chunk in data.chunks(CHUNK_BYTES) {
            let event = WireEvent::Output { id: self.id, stream, data: Payload(chunk.to_vec()) };
            self.scope.emit_bulk(event, chunk.len()).await;
        }
    }

    pub fn end(self, status: &Status) {
        self.scope.emit(WireEvent::Ended { id: self.id, status: status.clone() });
    }
}

enum Spooling {
    /// Short output needs no file.
    NotYet(Vec<u8>),
    To(Box<Spool>, StreamMask),
    /// The disk refused. The command goes on without a blob.
    Failed,
}

pub(super) struct Capture {
    stdout: HeadAndTail,
    stderr: HeadAndTail,
    wire: Option<WireEntry>,
    shows_output: bool,
    allowance: usize,
    /// What came since the allowance ran out.
    held: Option<(Stream, Tail)>,
    spooling: Spooling,
    started: Instant,
}

impl Capture {
    pub fn start(command: &Command, scope: &Scope) -> Self {
        Self {
            stdout: HeadAndTail::new(command.max_output),
            // A caller that wants a few bytes of data still needs the whole complaint.
            stderr: HeadAndTail::new(command.max_output.max(SAMPLE_BYTES)),
            wire: WireEntry::start(command, scope),
            shows_output: command.shown == Shown::All,
            allowance: WIRE_BURST_BYTES,
            held: None,
            spooling: Spooling::NotYet(Vec::new()),
            started: Instant::now(),
        }
    }

    pub async fn push(&mut self, stream: Stream, data: &[u8]) {
        match stream {
            Stream::Stdout => self.stdout.push(data),
            Stream::Stderr => self.stderr.push(data),
        }
        let Some(wire) = self.wire.as_ref().filter(|_| self.shows_output) else { return };
        self.spooling.write(data, &wire.scope);
        if self.held.is_none() && data.len() <= self.allowance {
            self.allowance -= data.len();
            wire.output(stream, data).await;
        } else {
            self.held.get_or_insert_with(|| (stream, Tail::new(SAMPLE_BYTES))).1.push(data);
        }
    }

    /// To be called once in each `SAMPLE_PERIOD`.
    pub async fn sample(&mut self) {
        if self.held.is_some() {
            self.release_held(None).await;
        } else {
            self.allowance = WIRE_BURST_BYTES.min(self.allowance + SAMPLE_BYTES);
        }
    }

    async fn release_held(&mut self, blob: Option<BlobId>) {
        let (Some(wire), Some((stream, tail))) = (&self.wire, self.held.take()) else { return };
        if tail.dropped > 0 {
            wire.scope.emit(WireEvent::Cut { id: wire.id, skipped: tail.dropped, blob });
        }
        wire.output(stream, &tail.to_vec()).await;
    }

    pub async fn finish(mut self, status: Status) -> Output {
        let blob = match (std::mem::replace(&mut self.spooling, Spooling::Failed), &self.wire) {
            (Spooling::To(mut spool, mut mask), Some(wire)) => {
                let rest = wire.scope.bus.secrets().mask_chunk(&mut mask, None);
                spool.write(&rest).and_then(|()| spool.finish()).ok()
            }
            _ => None,
        };
        self.release_held(blob.clone()).await;
        if let Some(wire) = self.wire {
            wire.end(&status);
        }
        Output {
            status,
            truncated: self.stdout.tail.dropped > 0 || self.stderr.tail.dropped > 0,
            stdout: self.stdout.into_bytes(),
            stderr: self.stderr.into_bytes(),
            blob,
            duration: self.started.elapsed(),
        }
    }
}

impl Spooling {
    fn write(&mut self, data: &[u8], scope: &Scope) {
        match self {
            Self::NotYet(early) => {
                early.extend_from_slice(data);
                if early.len() > SPOOL_FROM_BYTES {
                    let (early, spool) = (std::mem::take(early), scope.bus.blobs().spool(SPOOL_CAP_BYTES));
                    *self =
                        spool.map_or(Self::Failed, |spool| Self::To(Box::new(spool), StreamMask::default()));
                    self.write(&early, scope);
                }
            }
            Self::To(spool, mask) => {
                if spool.write(&scope.bus.secrets().mask_chunk(mask, Some(data))).is_err() {
                    *self = Self::Failed;
                }
            }
            Self::Failed => {}
        }
    }
}
