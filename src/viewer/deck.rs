//! A recording, the place in it that is shown, and the ways to move that place. It reads no clock.

use std::time::Duration;

use anyhow::{Result, bail};

use crate::journal::{Events, Index, Progress, Recording, Target};
use crate::protocol::chat::ChatEvent;
use crate::protocol::debug::DebugEvent;
use crate::protocol::event::{Body, Event, Seq};
use crate::protocol::playback::{Direction, MarkKind, Playback, Source};
use crate::protocol::tool::ToolEvent;
use crate::state::SharedState;

const DOUBLINGS: std::ops::RangeInclusive<i8> = -2..=6;
/// What is left of a wait when idle time is skipped.
const LONGEST_WAIT_MICROS: u64 = 700_000;
/// Past this many events, a seek is quicker than a fold, and keeps the state locked for less long.
const LONGEST_FOLD: u64 = 2000;
/// What is gathered about a stop comes within this time.
const SETTLE_MICROS: u64 = 5_000_000;

pub struct Deck {
    index: Index,
    /// Those after the state.
    events: Events,
    state: SharedState,
    pub grows: bool,
    pub playback: Playback,
}

impl Deck {
    /// Stands paused before the first event. It leaves `state` alone until it is moved.
    pub fn load(
        recording: &Recording,
        source: Source,
        state: SharedState,
        progress: Progress,
    ) -> Result<Self> {
        let grows = !matches!(source, Source::Recorded(_)) || recording.is_live();
        let index = if grows { Index::growing(recording) } else { Index::open(recording, progress)? };
        let playback = Playback { source, paused: true, skips_idle: true, ..Playback::default() };
        let mut deck = Self { index, events: recording.events()?, state, grows, playback };
        deck.catch_up(progress)?;
        deck.playback.damage = deck.index.damage(grows);
        Ok(deck)
    }

    pub fn recording(&self) -> &Recording {
        self.index.recording()
    }

    /// Takes in what was recorded meanwhile.
    pub fn catch_up(&mut self, progress: Progress) -> Result<()> {
        if self.grows {
            self.index.extend(progress)?;
        }
        let end = self.index.end();
        if end.seq != self.playback.events {
            (self.playback.events, self.playback.length) = (end.seq, end.t);
            self.playback.marks = self.index.marks().into();
        }
        Ok(())
    }

    fn seq(&self) -> Seq {
        self.events.cursor().seq
    }

    /// For when another deck has used the state meanwhile.
    pub fn forget_place(&mut self) -> Result<()> {
        self.events = self.recording().events()?;
        Ok(())
    }

    pub fn is_at_end(&self) -> bool {
        self.seq() >= self.playback.events
    }

    pub fn seek(&mut self, target: Target) -> Result<()> {
        let ahead = match target {
            Target::Event(seq) => seq.min(self.playback.events).checked_sub(self.seq()),
            Target::Time(_) => None,
        };
        match ahead.filter(|&ahead| ahead <= LONGEST_FOLD && self.seq() > 0) {
            Some(ahead) => {
                let last = self.seq() + ahead;
                self.fold(|event| event.seq <= last);
            }
            None => {
                let (state, events) = self.index.seek(target)?;
                self.state.update(|shown| *shown = state);
                self.events = events;
            }
        }
        // Before its first event a run has no layout.
        if self.seq() == 0 {
            let first = self.events.peek().map(|event| event.seq);
            self.fold(|event| Some(event.seq) == first);
        }
        self.playback.position = self.events.cursor().t;
        if let Target::Time(t) = target {
            self.playback.position = t.min(self.playback.length).max(self.playback.position);
        }
        Ok(())
    }

    pub fn seek_settled(&mut self, seq: Seq) -> Result<()> {
        self.seek(Target::Event(self.settled(seq)?))
    }

    pub fn step(&mut self, direction: Direction, kind: Option<MarkKind>) -> Result<()> {
        let now = self.seq();
        let found = match (direction, kind) {
            (Direction::Forward, None) => self.events.peek().map(|event| event.seq),
            (Direction::Back, None) => now.checked_sub(1).filter(|&seq| seq > 0),
            (Direction::Forward, Some(kind)) => self.index.next_mark(kind, now),
            (Direction::Back, Some(kind)) => match self.index.previous_mark(kind, now) {
                Some(seq) if self.settled(seq)? >= now => self.index.previous_mark(kind, seq),
                found => found,
            },
        };
        match found {
            Some(seq) if kind.is_some() => self.seek_settled(seq),
            Some(seq) => self.seek(Target::Event(seq)),
            None => {
                let which = if direction == Direction::Back { "earlier" } else { "later" };
                bail!("There is no {which} {}.", kind.map_or("event", MarkKind::name))
            }
        }
    }

    /// For a stop, the last event that tells about it. For any other event, that one.
    fn settled(&self, seq: Seq) -> Result<Seq> {
        let mut events = self.index.events_after(seq.saturating_sub(1))?;
        let is_stop =
            |event: &Event| event.seq == seq && MarkKind::of(event).any(|kind| kind == MarkKind::Stop);
        let Some(stop) = events.next_if(is_stop) else { return Ok(seq) };
        let soon = events.take(LONGEST_FOLD as usize).take_while(|event| event.t - stop.t <= SETTLE_MICROS);
        let about_it = soon.take_while(|event| !moves_on(event)).filter(|event| {
            event.origin.debugger == stop.origin.debugger && matches!(event.body, Body::Debug(_))
        });
        // The console's prompt is worth waiting for, but not the next command that is typed there.
        let is_typing = |event: &Event| {
            matches!(event.body, Body::Debug(DebugEvent::Output { .. }))
                && event.t - stop.t > SETTLE_MICROS / 50
        };
        Ok(about_it.filter(|event| !is_typing(event)).last().map_or(seq, |event| event.seq))
    }

    pub fn change_speed(&mut self, by: i8) {
        self.playback.doublings = (self.playback.doublings + by).clamp(*DOUBLINGS.start(), *DOUBLINGS.end());
    }

    /// Plays on for as much of the recording as fits in `elapsed`.
    pub fn play(&mut self, elapsed: Duration) {
        let Playback { position, doublings, skips_idle, length, .. } = self.playback;
        let next = self.events.peek().map_or(position, |event| event.t);
        let from = if skips_idle { position.max(next.saturating_sub(LONGEST_WAIT_MICROS)) } else { position };
        let until = from.saturating_add(elapsed.mul_f64(2f64.powi(doublings.into())).as_micros() as u64);
        let last = self.seq().saturating_add(LONGEST_FOLD);
        let first = self.events.peek().map(|event| event.seq);
        self.fold(|event| event.t <= until && (event.seq <= last || Some(event.seq) == first));
        self.playback.position = until.min(self.events.peek().map_or(length, |event| event.t)).min(length);
    }

    fn fold(&mut self, wanted: impl Fn(&Event) -> bool) {
        let end = self.playback.events;
        let batch: Vec<_> =
            std::iter::from_fn(|| self.events.next_if(|it| it.seq <= end && wanted(it))).collect();
        if !batch.is_empty() {
            self.state.update(|state| batch.iter().for_each(|event| state.apply(event)));
        }
    }
}

fn moves_on(event: &Event) -> bool {
    use DebugEvent::{Closed, Exited, Loaded, Running, Selected, Stopped};
    matches!(
        event.body,
        Body::Debug(Running | Stopped(_) | Exited { .. } | Selected { .. } | Loaded { .. } | Closed { .. })
            | Body::Tool(ToolEvent::Called { .. })
            | Body::Chat(ChatEvent::Question { .. } | ChatEvent::Request)
    )
}
