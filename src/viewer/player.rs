//! Feeds a recording into the state at the pace at which it was made.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use crate::journal::{Blobs, Recording};
use crate::protocol::command::{Command, Interrupt, Playback, PlaybackCommand};
use crate::protocol::event::{Event, Seq};
use crate::protocol::payload::BlobId;
use crate::protocol::ports::Host;
use crate::state::{SharedState, State};

/// A longer wait between two events is cut to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub enum Position {
    At(Seq),
    End,
}

impl FromStr for Position {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "end" => Ok(Self::End),
            _ => text.parse().map(Self::At).map_err(|_| "give an event's number, or `end`".into()),
        }
    }
}

pub struct Player {
    recording: Recording,
    blobs: Blobs,
    pub state: SharedState,
    pub last_seq: Seq,
    /// How many lines of the recording are cut or corrupt.
    pub damaged: u64,
    length: u64,
    playback: watch::Sender<Playback>,
}

impl Player {
    /// Stands paused at `position`.
    pub fn open(recording: Recording, position: Position) -> Result<Arc<Self>> {
        let (mut state, mut last_seq, mut length) = (State::default(), 0, 0);
        let mut events = recording.events()?;
        for event in events.by_ref() {
            if !matches!(position, Position::At(seq) if event.seq > seq) {
                state.apply(&event);
            }
            (last_seq, length) = (event.seq, event.t);
        }
        let playback = watch::Sender::new(Playback { paused: true, position: state.t, length });
        let shared = SharedState::default();
        shared.update(|empty| *empty = state);
        let (blobs, damaged) = (recording.blobs(), events.damaged());
        Ok(Arc::new(Self { recording, blobs, state: shared, last_seq, damaged, length, playback }))
    }

    /// Plays whenever it is not paused. After the end it pauses, and then starts over.
    pub async fn run(&self) -> Result<()> {
        let mut playback = self.playback.subscribe();
        loop {
            playback.wait_for(|playback| !playback.paused).await?;
            if self.state.read().seq >= self.last_seq {
                self.state.update(|state| *state = State::default());
            }
            let shown = self.state.read().seq;
            for event in self.recording.events()?.filter(|event| event.seq > shown) {
                let gap = Duration::from_micros(event.t.saturating_sub(self.state.read().t));
                if gap >= Duration::from_millis(2) {
                    tokio::time::sleep(gap.min(LONGEST_PAUSE)).await;
                }
                playback.wait_for(|playback| !playback.paused).await?;
                self.show(&event);
            }
            self.set_paused(true);
        }
    }

    pub fn set_paused(&self, paused: bool) {
        self.playback.send_modify(|playback| playback.paused = paused);
        self.state.update(|_| {});
    }

    fn show(&self, event: &Event) {
        self.playback.send_modify(|playback| playback.position = event.t.min(self.length));
        self.state.update(|state| state.apply(event));
    }
}

impl Host for Player {
    fn send(&self, command: Command) {
        if let Command::Playback(PlaybackCommand::TogglePause) = command {
            let paused = self.playback.borrow().paused;
            self.set_paused(!paused);
        }
    }

    fn interrupt(&self, _: Interrupt) {}

    fn blob(&self, id: &BlobId) -> Option<Vec<u8>> {
        self.blobs.read(id).ok()
    }

    fn playback(&self) -> Option<Playback> {
        Some(self.playback.borrow().clone())
    }
}
