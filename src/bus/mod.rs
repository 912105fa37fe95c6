//! One ordered log: each event is numbered, recorded, reduced and published, in that order.

mod cache_lock;
mod scope;
mod secrets;
mod sequencer;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod token;

pub use cache_lock::CacheLock;
pub use scope::{Cancelled, Progress, Scope};
pub use secrets::Secrets;
pub use token::Token;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::{Semaphore, oneshot};

use crate::journal::{Blobs, Recording, Writer};
use crate::protocol::event::Event;
use crate::state::{SharedState, State};
use sequencer::{Message, Sequencer, Subscriber};

/// Producers of bulk output wait when this much is queued.
const QUEUE_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Bus(Arc<Inner>);

struct Inner {
    queue: mpsc::Sender<Message>,
    room: Arc<Semaphore>,
    state: SharedState,
    recording: Recording,
    blobs: Blobs,
    secrets: Secrets,
    last_id: AtomicU64,
}

impl Bus {
    pub fn start(writer: Writer) -> Result<Self> {
        Self::go_on(writer, State::default(), 0)
    }

    /// After the events that led to `past`, whose ids went up to `last_id`.
    pub fn go_on(writer: Writer, past: State, last_id: u64) -> Result<Self> {
        let (queue, inbox) = mpsc::channel();
        let state = SharedState::default();
        state.update(|state| *state = past);
        let recording = writer.recording();
        let secrets = Secrets::default();
        let blobs = recording.blobs().without(secrets.known.clone());
        let sequencer = Sequencer::new(writer, state.clone());
        // A thread of its own, since it blocks on the disk.
        std::thread::Builder::new()
            .name("bus".into())
            .spawn(move || sequencer.run(&inbox))
            .context("cannot start the event bus")?;
        let room = Arc::new(Semaphore::new(QUEUE_BYTES));
        Ok(Self(Arc::new(Inner {
            queue,
            room,
            state,
            recording,
            blobs,
            secrets,
            last_id: AtomicU64::new(last_id),
        })))
    }

    pub fn state(&self) -> &SharedState {
        &self.0.state
    }

    /// This run's own. After `flush` it has all that was sent.
    pub fn recording(&self) -> &Recording {
        &self.0.recording
    }

    pub fn blobs(&self) -> &Blobs {
        &self.0.blobs
    }

    pub fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }

    /// A number that is unique in this run, for a call, a command or a prompt.
    pub fn next_id(&self) -> u64 {
        self.0.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// The events sent from now on that `wanted` picks. The queue has no bound, so pick no bulk output.
    pub fn subscribe(&self, wanted: fn(&Event) -> bool) -> UnboundedReceiver<Event> {
        let (sender, receiver) = unbounded_channel();
        self.post(Message::Subscribe(Subscriber { wanted, sender }));
        receiver
    }

    /// Waits until all that was sent so far is in the recording and the state.
    pub async fn flush(&self) {
        self.post_and_wait(Message::Flush).await;
    }

    /// Finishes the recording with `run.ended`, and ends the subscriptions. Later events go nowhere.
    pub async fn close(&self) {
        self.post_and_wait(Message::Close).await;
    }

    async fn post_and_wait(&self, message: fn(oneshot::Sender<()>) -> Message) {
        let (done, wait) = oneshot::channel();
        self.post(message(done));
        let _ = wait.await;
    }

    fn post(&self, message: Message) {
        // Fails only after `close`.
        let _ = self.0.queue.send(message);
    }
}
