//! Serves a run's events over WebSocket.
//!
//! Viewers are fed from the recording on disk, by a thread of their own. The bus does not know of them, so none
//! can slow it, and a stalled one holds one batch of memory.

use std::collections::HashSet;
use std::io::Write;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{SinkExt, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::{HeaderValue, StatusCode};
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_util::sync::CancellationToken;

use crate::bus::{Bus, Token};
use crate::journal::{Cursor, FORMAT, Recording};
use crate::protocol::event::Seq;
use crate::protocol::payload::{BlobId, hex};
use crate::state::SharedState;

pub(super) const FORMAT_HEADER: &str = "x-backtrail-format";
/// How many events the run has as the viewer joins.
pub(super) const EVENTS_HEADER: &str = "x-backtrail-events";
pub(super) const MAX_MESSAGE_BYTES: usize = 64 << 20;
pub(super) const PING_EVERY: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(100);
const BATCH_BYTES: u64 = 256 * 1024;
const MAX_VIEWERS: usize = 256;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(5);
/// A viewer that takes nothing for this long is dropped. It may come back.
const STALL_LIMIT: Duration = Duration::from_secs(60);
const FAREWELL_LIMIT: Duration = Duration::from_secs(2);

pub struct Share {
    pub url: String,
    address: SocketAddr,
    ended: CancellationToken,
    done: Mutex<Option<oneshot::Receiver<()>>>,
}

struct Feed {
    recording: Recording,
    state: SharedState,
    token: Token,
    ended: CancellationToken,
    /// The length of the file, which wakes the viewers together.
    length: watch::Sender<u64>,
    /// Those who keep up all want the same batch, so it is read once.
    newest: Mutex<Option<Arc<Batch>>>,
}

struct Batch {
    from: Cursor,
    to: Cursor,
    /// The events as WebSocket frames. A server masks none, so they are the same for every viewer.
    frames: Vec<u8>,
    events: Vec<Framed>,
}

struct Framed {
    seq: Seq,
    /// In `Batch::frames`.
    start: usize,
    blobs: Vec<BlobId>,
}

impl Share {
    /// `address` is `[HOST:]PORT`.
    pub fn listen(address: &str) -> Result<TcpListener> {
        let cannot =
            || format!("cannot share on `{address}` (--share takes HOST:PORT, and port 0 picks a free one)");
        let port = address.trim_start_matches(':').parse::<u16>();
        let addresses = match port {
            Ok(port) => vec![SocketAddr::from(([127, 0, 0, 1], port))],
            Err(_) => address.to_socket_addrs().with_context(cannot)?.collect(),
        };
        TcpListener::bind(&*addresses).with_context(cannot)
    }

    pub fn start(listener: TcpListener, bus: &Bus) -> Result<Self> {
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        // Short, so that the URL fits a narrow screen.
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| anyhow::anyhow!("cannot make a token: {error}"))?;
        let token = Token::new(Some(hex(&secret)), bus.secrets())?;
        let host = match nix::unistd::gethostname() {
            Ok(name) if address.ip().is_unspecified() => {
                format!("{}:{}", name.to_string_lossy(), address.port())
            }
            _ => address.to_string(),
        };
        let url = format!("ws://{host}/?token={}", token.as_str());

        let ended = CancellationToken::new();
        let (recording, state) = (bus.recording().clone(), bus.state().clone());
        let (length, newest) = Default::default();
        let feed = Arc::new(Feed { recording, state, token, ended: ended.clone(), length, newest });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (finished, done) = oneshot::channel();
        std::thread::Builder::new().name("share".into()).spawn(move || {
            let _ = runtime.block_on(feed.serve(listener));
            let _ = finished.send(());
        })?;
        Ok(Self { url, address, ended, done: Mutex::new(Some(done)) })
    }

    /// On stderr, and not in an event: the URL holds the token.
    pub fn announce(&self) {
        let mut text = format!("Shared, read-only, for `backtrail replay` at {}\n", self.url);
        if !self.address.ip().is_loopback() {
            text += "This address is not loopback, and the stream is not encrypted. Prefer an SSH tunnel.\n";
        }
        let _ = std::io::stderr().write_all(text.as_bytes());
    }

    /// After the bus has closed. Viewers get a moment to take the last events.
    pub async fn finish(&self) {
        self.ended.cancel();
        let done = self.done.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(done) = done {
            let _ = done.await;
        }
    }
}

impl Feed {
    async fn serve(self: Arc<Self>, listener: TcpListener) -> Result<()> {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let (mut viewers, mut ticks) = (JoinSet::new(), tokio::time::interval(TICK));
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                () = self.ended.cancelled() => break,
                Some(_) = viewers.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((socket, _)) if viewers.len() < MAX_VIEWERS => drop(viewers.spawn(self.clone().feed(socket))),
                    Ok(_) => {}
                    Err(_) => tokio::time::sleep(TICK).await,
                },
                _ = ticks.tick(), if !viewers.is_empty() => {
                    let now = self.recording.events_path().metadata().map_or(0, |file| file.len());
                    self.length.send_if_modified(|length| std::mem::replace(length, now) != now);
                }
            }
        }
        let _ = timeout(FAREWELL_LIMIT, viewers.join_all()).await;
        Ok(())
    }

    async fn feed(self: Arc<Self>, socket: TcpStream) -> Result<()> {
        socket.set_nodelay(true)?;
        let mut after: Seq = 0;
        let admit = |request: &Request, mut response: Response| {
            let pairs =
                request.uri().query().unwrap_or_default().split('&').filter_map(|it| it.split_once('='));
            let value = |name| pairs.clone().find(|(key, _)| *key == name).map_or("", |(_, value)| value);
            if !self.token.matches(value("token")) {
                let mut refusal = ErrorResponse::new(None);
                *refusal.status_mut() = StatusCode::UNAUTHORIZED;
                return Err(refusal);
            }
            after = value("after").parse().unwrap_or(0);
            response.headers_mut().insert(FORMAT_HEADER, HeaderValue::from_static(FORMAT));
            response.headers_mut().insert(EVENTS_HEADER, self.state.read().seq.into());
            Ok(response)
        };
        let small = WebSocketConfig::default().read_buffer_size(1024).max_message_size(Some(1024));
        let handshake = tokio_tungstenite::accept_hdr_async_with_config(
            socket,
            admit,
            Some(small.max_frame_size(Some(1024))),
        );
        let mut socket = timeout(HANDSHAKE_LIMIT, handshake).await??;

        let (mut cursor, mut sent, mut length) = (Cursor::default(), HashSet::new(), self.length.subscribe());
        loop {
            let (has_ended, end) = (self.ended.is_cancelled(), *length.borrow_and_update());
            let batch = self.batch(cursor)?;
            let wanted = &batch.events[batch.events.partition_point(|event| event.seq <= after)..];
            let blobs = wanted.iter().flat_map(|event| &event.blobs);
            for blob in blobs.filter(|&id| sent.insert(id.clone())).filter_map(|id| self.blob(id)) {
                timeout(STALL_LIMIT, socket.feed(blob)).await??;
            }
            // No frame may be half sent when these bytes go past the library.
            timeout(STALL_LIMIT, socket.flush()).await??;
            if let Some(first) = wanted.first() {
                timeout(STALL_LIMIT, socket.get_mut().write_all(&batch.frames[first.start..])).await??;
            }
            cursor = batch.to;
            if !batch.events.is_empty() && (has_ended || cursor.offset < end) {
                tokio::task::yield_now().await;
            } else if has_ended {
                let farewell = CloseFrame { code: CloseCode::Normal, reason: "the run has ended".into() };
                return Ok(socket.close(Some(farewell)).await?);
            } else {
                loop {
                    tokio::select! {
                        _ = length.changed() => break,
                        () = self.ended.cancelled() => break,
                        () = tokio::time::sleep(PING_EVERY) => {
                            timeout(STALL_LIMIT, socket.send(Message::Ping(Default::default()))).await??;
                        }
                        // A viewer has nothing to say.
                        heard = socket.next() => if !matches!(heard, Some(Ok(Message::Ping(_) | Message::Pong(_)))) {
                            return Ok(());
                        },
                    }
                }
            }
        }
    }

    fn batch(&self, from: Cursor) -> Result<Arc<Batch>> {
        let mut newest = self.newest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(batch) = newest.as_ref().filter(|batch| batch.from == from) {
            return Ok(batch.clone());
        }
        let (mut source, mut frames, mut events) =
            (self.recording.events_from(from)?, Vec::new(), Vec::new());
        while source.cursor().offset - from.offset < BATCH_BYTES
            && let Some(event) = source.next()
        {
            let (blobs, line) = (event.blobs().into_iter().cloned().collect(), source.last_line());
            events.push(Framed { seq: event.seq, start: frames.len(), blobs });
            FrameHeader { opcode: OpCode::Data(Data::Text), ..FrameHeader::default() }
                .format(line.len() as u64, &mut frames)?;
            frames.extend_from_slice(line.as_bytes());
        }
        let batch = Arc::new(Batch { from, to: source.cursor(), frames, events });
        if !batch.events.is_empty() && newest.as_ref().is_none_or(|it| it.from.offset <= from.offset) {
            *newest = Some(batch.clone());
        }
        Ok(batch)
    }

    fn blob(&self, id: &BlobId) -> Option<Message> {
        let blobs = self.recording.blobs();
        let fits = blobs.path(id).metadata().ok()?.len() <= MAX_MESSAGE_BYTES as u64;
        fits.then(|| blobs.read(id).ok().map(Message::binary))?
    }
}
