//! The one writer of the recording and of the state.

use std::sync::mpsc::Receiver;
use std::time::Instant;

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::journal::Writer;
use crate::protocol::event::{Body, Event, Origin, Seq};
use crate::protocol::run::{Level, RunEvent};
use crate::state::SharedState;

/// A batch shares one write and one lock of the state. These limits keep a pane's wait for that lock short.
const BATCH_EVENTS: usize = 64;
const BATCH_BYTES: usize = 32 * 1024;

#[expect(clippy::large_enum_variant, reason = "nearly every message is an event")]
pub(super) enum Message {
    Event { origin: Origin, body: Body, room: Option<OwnedSemaphorePermit> },
    Subscribe(Subscriber),
    Flush(oneshot::Sender<()>),
    Close(oneshot::Sender<()>),
}

pub(super) struct Subscriber {
    pub wanted: fn(&Event) -> bool,
    pub sender: UnboundedSender<Event>,
}

pub(super) struct Sequencer {
    /// Gone once a write has failed: the debugging goes on without a recording.
    writer: Option<Writer>,
    state: SharedState,
    subscribers: Vec<Subscriber>,
    started: Instant,
    /// The length of a resumed recording.
    earlier_micros: u64,
    seq: Seq,
    batch: Vec<Event>,
    held_room: Vec<OwnedSemaphorePermit>,
}

impl Sequencer {
    pub fn new(writer: Writer, state: SharedState) -> Self {
        let (seq, earlier_micros) = {
            let past = state.read();
            (past.seq, past.t)
        };
        Self {
            writer: Some(writer),
            state,
            subscribers: Vec::new(),
            started: Instant::now(),
            earlier_micros,
            seq,
            batch: Vec::new(),
            held_room: Vec::new(),
        }
    }

    pub fn run(mut self, inbox: &Receiver<Message>) {
        let closer = loop {
            let message = inbox.try_recv().or_else(|_| {
                self.commit();
                inbox.recv()
            });
            match message {
                Ok(Message::Event { origin, body, room }) => {
                    self.number(origin, body);
                    self.held_room.extend(room);
                    let bytes: usize = self.held_room.iter().map(OwnedSemaphorePermit::num_permits).sum();
                    if self.batch.len() >= BATCH_EVENTS || bytes >= BATCH_BYTES {
                        self.commit();
                    }
                }
                Ok(Message::Subscribe(subscriber)) => {
                    self.commit();
                    self.subscribers.push(subscriber);
                }
                Ok(Message::Flush(done)) => {
                    self.commit();
                    let _ = done.send(());
                }
                Ok(Message::Close(done)) => {
                    // Made here, so that no other event can come after it.
                    self.number(Origin::default(), RunEvent::Ended.into());
                    break Some(done);
                }
                Err(_) => break None,
            }
        };
        self.commit();
        // The header is only a cache of the events.
        let _ = self.writer.take().map(Writer::finish);
        self.subscribers.clear();
        drop(closer);
    }

    fn number(&mut self, origin: Origin, body: Body) {
        self.seq = self.seq.saturating_add(1);
        let t = u64::try_from(self.started.elapsed().as_micros()).unwrap_or(u64::MAX);
        let t = t.saturating_add(self.earlier_micros);
        self.batch.push(Event { seq: self.seq, t, body, origin });
    }

    fn commit(&mut self) {
        if self.batch.is_empty() {
            return;
        }
        if let Some(Err(error)) = self.writer.as_mut().map(|writer| writer.append(&self.batch)) {
            self.writer = None;
            let text = format!(
                "The recording has stopped: {error}. Debugging goes on. Free some space, or use --session-dir, \
                 before the next run."
            );
            self.number(Origin::default(), RunEvent::Notice { level: Level::Warning, text }.into());
        }
        self.state.update(|state| self.batch.iter().for_each(|event| state.apply(event)));
        for event in self.batch.drain(..) {
            self.subscribers.retain(|it| !(it.wanted)(&event) || it.sender.send(event.clone()).is_ok());
        }
        self.held_room.clear();
    }
}
