//! Checkpoints of the state, so that any moment is a short fold away, and the marks of the timeline.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::cache::{Cache, Record};
use super::{Cursor, Damage, Events, Recording};
use crate::protocol::event::{Event, Seq};
use crate::protocol::playback::{Mark, MarkKind};
use crate::state::State;

/// The fewest bytes of events between two checkpoints.
const SPACING: u64 = if cfg!(test) { 2048 } else { 256 * 1024 };
const MAX_MARKS: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// Just after this event, or the last one before it.
    Event(Seq),
    /// Microseconds.
    Time(u64),
}

impl Target {
    pub const END: Self = Self::Event(Seq::MAX);

    fn includes(self, seq: Seq, t: u64) -> bool {
        match self {
            Self::Event(last) => seq <= last,
            Self::Time(last) => t <= last,
        }
    }
}

/// The events from one checkpoint to the next.
#[derive(Default, Serialize, Deserialize)]
struct Segment {
    start: Cursor,
    /// The state at `start`. There is none for the first segment, or when the disk was full.
    checkpoint: Option<Record>,
    /// A bit for each kind of mark in it.
    kinds: u8,
}

#[derive(Default, Serialize, Deserialize)]
struct Table {
    segments: Vec<Segment>,
    end: Cursor,
    damage: Damage,
    marks: Vec<Mark>,
    /// Of the marks of one kind within this many microseconds, only the first is kept.
    grain: u64,
}

pub struct Index {
    recording: Recording,
    table: Table,
    cache: Option<Cache>,
    /// Names the events that the cache will cover. There is none for a recording that grows.
    stamp: Option<String>,
    /// The state at the table's end, while the recording may grow.
    head: State,
}

/// Is told the bytes done and in all. `false` gives up.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64) -> bool;

impl Index {
    /// Of a recording as it is now. Loads the cache, or builds it when it is missing or stale.
    pub fn open(recording: &Recording, progress: Progress) -> Result<Self> {
        let mut index = Self::growing(recording);
        let stamp = recording.stamp();
        if let Some((cache, table)) = Cache::load(recording, &stamp) {
            (index.cache, index.table) = (Some(cache), table);
            return Ok(index);
        }
        index.stamp = Some(stamp);
        index.extend(progress)?;
        index.head = State::default();
        if let Some(cache) = &mut index.cache {
            cache.publish(recording, &index.table);
        }
        Ok(index)
    }

    /// An empty one, which `extend` keeps abreast of a recording that is being written.
    pub fn growing(recording: &Recording) -> Self {
        let table = Table { segments: vec![Segment::default()], ..Table::default() };
        Self { recording: recording.clone(), table, cache: None, stamp: None, head: State::default() }
    }

    /// Takes in the events that the file has now.
    pub fn extend(&mut self, progress: Progress) -> Result<()> {
        let mut events = self.recording.events_from(self.table.end)?;
        let total = self.recording.events_path().metadata()?.len();
        events.damage = std::mem::take(&mut self.table.damage);
        let (mut due, mut wanted) = (self.next_checkpoint(), true);
        while wanted
            && events.cursor().offset < total
            && let Some(event) = events.next()
        {
            self.head.apply(&event);
            self.table.mark(&event);
            if events.cursor().offset >= due {
                self.checkpoint(events.cursor());
                due = self.next_checkpoint();
                wanted = progress(events.cursor().offset, total);
            }
        }
        (self.table.end, self.table.damage) = (events.cursor(), events.damage);
        ensure!(wanted, "cancelled");
        Ok(())
    }

    /// A large state is saved less often, so that the cache stays under a third of the size of the events.
    fn next_checkpoint(&self) -> u64 {
        let Some(last) = self.table.segments.last() else { return 0 };
        let size = last.checkpoint.filter(|_| !cfg!(test)).map_or(0, |record| record.length);
        last.start.offset + SPACING.max(3 * size)
    }

    fn checkpoint(&mut self, start: Cursor) {
        if self.cache.is_none() {
            self.cache = Cache::create(&self.recording, self.stamp.as_deref());
        }
        let checkpoint = self.cache.as_mut().and_then(|cache| cache.put(&self.head));
        self.table.segments.push(Segment { start, checkpoint, kinds: 0 });
    }

    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    pub fn end(&self) -> Cursor {
        self.table.end
    }

    /// In order. In a long recording, those that lie close together are thinned out.
    pub fn marks(&self) -> &[Mark] {
        &self.table.marks
    }

    /// While it `grows`, a last line that is cut is only being written.
    pub fn damage(&self, grows: bool) -> Vec<String> {
        let mut damage = self.table.damage.clone();
        damage.cut &= !grows;
        damage.sentences(&self.recording.blobs())
    }

    /// The state at `target`, and the events that follow.
    pub fn seek(&self, target: Target) -> Result<(State, Events)> {
        let before = self.table.segments.iter().rev().filter(|it| target.includes(it.start.seq, it.start.t));
        let restore = |it: &Segment| Some((self.cache.as_ref()?.get(it.checkpoint?)?, it.start));
        let (mut state, start): (State, Cursor) = before.into_iter().find_map(restore).unwrap_or_default();
        let mut events = self.recording.events_from(start)?;
        let end = self.table.end.seq;
        while let Some(event) =
            events.next_if(|event| event.seq <= end && target.includes(event.seq, event.t))
        {
            state.apply(&event);
        }
        Ok((state, events))
    }

    /// The events after `seq`.
    pub fn events_after(&self, seq: Seq) -> Result<Events> {
        let segment = self.table.segments.iter().rfind(|segment| segment.start.seq <= seq);
        let mut events = self.recording.events_from(segment.map(|it| it.start).unwrap_or_default())?;
        while events.next_if(|event| event.seq <= seq).is_some() {}
        Ok(events)
    }

    /// The first event of this kind after `seq`.
    pub fn next_mark(&self, kind: MarkKind, seq: Seq) -> Option<Seq> {
        let mut spans = self.spans(kind).filter(|(_, last)| *last > seq);
        spans.find_map(|span| self.marked(kind, span).find(|&found| found > seq))
    }

    /// The last event of this kind before `seq`.
    pub fn previous_mark(&self, kind: MarkKind, seq: Seq) -> Option<Seq> {
        let mut spans = self.spans(kind).rev().filter(|(start, _)| start.seq < seq);
        spans.find_map(|span| self.marked(kind, span).take_while(|&found| found < seq).last())
    }

    /// The start and the last event of each segment that has the kind.
    fn spans(&self, kind: MarkKind) -> impl DoubleEndedIterator<Item = (Cursor, Seq)> {
        let Table { segments, end, .. } = &self.table;
        let having = segments.iter().enumerate().filter(move |(_, segment)| segment.kinds & bit(kind) != 0);
        having.map(|(at, segment)| (segment.start, segments.get(at + 1).map_or(*end, |it| it.start).seq))
    }

    fn marked(&self, kind: MarkKind, (start, last): (Cursor, Seq)) -> impl Iterator<Item = Seq> {
        let events = self.recording.events_from(start).into_iter().flatten();
        let events = events.take_while(move |event| event.seq <= last);
        events.filter(move |event| MarkKind::of(event).any(|it| it == kind)).map(|event| event.seq)
    }
}

fn bit(kind: MarkKind) -> u8 {
    1 << kind as u8
}

impl Table {
    fn mark(&mut self, event: &Event) {
        for kind in MarkKind::of(event) {
            if let Some(segment) = self.segments.last_mut() {
                segment.kinds |= bit(kind);
            }
            if kind.is_drawn() {
                self.keep(Mark { seq: event.seq, t: event.t, kind });
            }
        }
        while self.marks.len() > MAX_MARKS {
            self.grain = self.grain.saturating_mul(2).max(1);
            std::mem::take(&mut self.marks).into_iter().for_each(|mark| self.keep(mark));
        }
    }

    fn keep(&mut self, mark: Mark) {
        let mut close = self.marks.iter().rev().take_while(|kept| mark.t - kept.t < self.grain);
        if !close.any(|kept| kept.kind == mark.kind) {
            self.marks.push(mark);
        }
    }
}
