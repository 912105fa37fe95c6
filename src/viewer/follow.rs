//! Copies a shared run into a temporary recording, which is then played like any other.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::StreamExt;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::http::StatusCode;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};
use tokio_util::task::AbortOnDropHandle;

use super::share::{EVENTS_HEADER, FORMAT_HEADER, MAX_MESSAGE_BYTES, PING_EVERY};
use crate::journal::{Recording, check_format};
use crate::protocol::event::{Event, Seq};
use crate::protocol::playback::Link;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const MAX_BYTES: usize = 2 << 30;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

#[derive(Debug, thiserror::Error)]
#[error("{0} refused the token. Each run prints a new URL.")]
struct Refused(String);

pub fn is_shared_url(text: &str) -> bool {
    text.starts_with("ws://") || text.starts_with("wss://")
}

pub struct Follower {
    pub recording: Recording,
    pub link: watch::Receiver<Link>,
    /// How many events the run had when it was joined.
    pub joined_at: Seq,
    received: watch::Receiver<Seq>,
    task: AbortOnDropHandle<Result<()>>,
}

struct Copy {
    url: String,
    recording: Recording,
    events: File,
    bytes: usize,
    link: watch::Sender<Link>,
    received: watch::Sender<Seq>,
}

impl Follower {
    pub async fn join(url: &str) -> Result<Self> {
        let (socket, joined_at) = connect(url, 0).await?;
        let (recording, events) =
            Recording::scratch().context("cannot make a temporary folder. Set TMPDIR")?;
        let ((link_sender, link), (received_sender, received)) =
            (watch::channel(Link::Up), watch::channel(0));
        let copy = Copy {
            url: url.into(),
            recording: recording.clone(),
            events,
            bytes: 0,
            link: link_sender,
            received: received_sender,
        };
        Ok(Self {
            recording,
            link,
            joined_at,
            received,
            task: AbortOnDropHandle::new(tokio::spawn(copy.run(socket))),
        })
    }

    /// Returns once that event is here, or the run has ended.
    pub async fn wait_for(&mut self, seq: Seq) -> Result<()> {
        while *self.received.borrow_and_update() < seq {
            match timeout(3 * PING_EVERY, self.received.changed()).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => break,
                Err(_) => bail!("The host stopped sending after event {}.", *self.received.borrow()),
            }
        }
        Ok(())
    }

    /// Gives the reason, if the copy stopped before the run did.
    pub async fn leave(self) -> Result<()> {
        self.task.abort();
        self.task.await.unwrap_or(Ok(()))
    }
}

impl Copy {
    async fn run(mut self, mut socket: Socket) -> Result<()> {
        let outcome = loop {
            match self.receive(&mut socket).await {
                Ok(Link::Down) => self.link.send_replace(Link::Down),
                outcome => break outcome.map(drop),
            };
            let after = *self.received.borrow();
            socket = match rejoin(&self.url, after).await {
                Ok(socket) => socket,
                Err(error) => break Err(error),
            };
            self.link.send_replace(Link::Up);
        };
        self.link.send_replace(Link::Ended);
        outcome
    }

    /// Tells how the link ended.
    async fn receive(&mut self, socket: &mut Socket) -> Result<Link> {
        while let Ok(Some(Ok(message))) = timeout(3 * PING_EVERY, socket.next()).await {
            self.bytes += message.len();
            ensure!(
                self.bytes <= MAX_BYTES,
                "The shared run is over {} GiB, so it was left.",
                MAX_BYTES >> 30
            );
            let stored = match message {
                Message::Close(_) => return Ok(Link::Ended),
                Message::Binary(blob) => self.recording.blobs().store(&blob).map(drop),
                Message::Text(line) => {
                    let Ok(Event { seq, .. }) = Event::parse(&line) else { continue };
                    let written = self.events.write_all((line.replace('\n', " ") + "\n").as_bytes());
                    self.received.send_replace(seq);
                    written
                }
                _ => Ok(()),
            };
            stored.context("cannot keep the shared run in the temporary folder (TMPDIR)")?;
        }
        Ok(Link::Down)
    }
}

/// A refused token means that another run has the port now, so no later try can succeed.
async fn rejoin(url: &str, after: Seq) -> Result<Socket> {
    loop {
        tokio::time::sleep(RETRY_PAUSE).await;
        match connect(url, after).await {
            Ok((socket, _)) => return Ok(socket),
            Err(error) if error.is::<Refused>() => return Err(error),
            Err(_) => {}
        }
    }
}

async fn connect(url: &str, after: Seq) -> Result<(Socket, Seq)> {
    ensure!(
        url.starts_with("ws://"),
        "A shared run is served over ws://. For encryption, use an SSH tunnel."
    );
    let (place, query) = url.split_once('?').context("The URL has no token. Give all of it, in quotes.")?;
    let limit = Some(MAX_MESSAGE_BYTES);
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    let request = format!("{}/?{query}&after={after}", place.trim_end_matches('/'));
    let connected =
        timeout(CONNECT_LIMIT, tokio_tungstenite::connect_async_with_config(request, Some(config), true));
    let (socket, response) = match connected.await.map_err(|_| anyhow!("{place} does not answer."))? {
        Err(Error::Http(response)) if response.status() == StatusCode::UNAUTHORIZED => {
            return Err(Refused(place.into()).into());
        }
        Err(error) => bail!("Cannot join {place}: {error}. Is the run still there, with --share?"),
        Ok(connected) => connected,
    };
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    check_format(
        header(FORMAT_HEADER).with_context(|| format!("{place} is no shared backtrail run."))?,
        place,
    )?;
    Ok((socket, header(EVENTS_HEADER).and_then(|count| count.parse().ok()).unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_refused_token_ends_the_rejoining() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("ws://{}/?token=old", listener.local_addr().unwrap());
        let host = axum::Router::new().fallback(|| async { axum::http::StatusCode::UNAUTHORIZED });
        let _host = AbortOnDropHandle::new(tokio::spawn(async move { axum::serve(listener, host).await }));
        let error = rejoin(&url, 0).await.map(drop).unwrap_err();
        assert!(error.to_string().contains("refused the token"), "{error}");
    }
}
