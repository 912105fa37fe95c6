//! Reads the whole events of `events.jsonl` in order, and takes note of the rest.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Damage;
use crate::protocol::event::{Event, Seq};

/// A longer line counts as corrupt, so that a foreign file cannot fill the memory.
const MAX_LINE_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 64 * 1024;

/// A place between two lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub offset: u64,
    lines: u64,
    /// Of the last event before it.
    pub seq: Seq,
    pub t: u64,
}

/// `seq` rises and `t` never falls, whatever the file holds. After the end, it goes on once the file grows.
pub struct Events {
    file: Arc<File>,
    cursor: Cursor,
    buffer: Vec<u8>,
    /// The part of `buffer` that follows the cursor.
    unread: Range<usize>,
    last_line: Range<usize>,
    pub damage: Damage,
}

impl Events {
    pub(super) fn new(file: Arc<File>, cursor: Cursor) -> Self {
        Self { file, cursor, buffer: Vec::new(), unread: 0..0, last_line: 0..0, damage: Damage::default() }
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// The next event, if `wanted`. Else it stays the next one.
    pub fn next_if(&mut self, wanted: impl FnOnce(&Event) -> bool) -> Option<Event> {
        let (event, length) = self.look()?;
        if !wanted(&event) {
            return None;
        }
        self.damage.whole_event(self.cursor.seq, &event);
        self.last_line = self.unread.start..self.unread.start + length;
        self.pass(length);
        (self.cursor.seq, self.cursor.t) = (event.seq, event.t);
        Some(event)
    }

    /// The line of the event that `next` has just given.
    pub fn last_line(&self) -> &str {
        std::str::from_utf8(&self.buffer[self.last_line.clone()]).unwrap_or_default().trim_end()
    }

    pub fn peek(&mut self) -> Option<Event> {
        self.look().map(|(event, _)| event)
    }

    /// Passes what is no event. Gives the next event and the length of its line.
    fn look(&mut self) -> Option<(Event, usize)> {
        loop {
            let length = self.line()?;
            let line = &self.buffer[self.unread.start..][..length];
            match parse(line) {
                Some(mut event) if self.is_in_order(event.seq, length) => {
                    event.t = event.t.max(self.cursor.t);
                    return Some((event, length));
                }
                None if line.trim_ascii().is_empty() => {}
                None if !line.ends_with(b"\n") && length < MAX_LINE_BYTES => {
                    // Its writer may still finish it.
                    self.damage.cut = true;
                    return None;
                }
                _ => self.damage.corrupt_line(self.cursor.lines + 1),
            }
            self.pass(length);
        }
    }

    /// A number that leaps ahead of the next line's is itself the corrupt one.
    fn is_in_order(&self, seq: Seq, length: usize) -> bool {
        if seq <= self.cursor.seq || seq - self.cursor.seq == 1 {
            return seq > self.cursor.seq;
        }
        let after = Cursor { offset: self.cursor.offset + length as u64, ..self.cursor };
        let following = match memchr::memchr(b'\n', &self.buffer[self.unread.clone()][length..]) {
            Some(end) => parse(&self.buffer[self.unread.start + length..][..end]),
            None => {
                let mut ahead = Self::new(self.file.clone(), after);
                ahead.line().and_then(|length| parse(&ahead.buffer[..length]))
            }
        };
        following.is_none_or(|following| following.seq >= seq || following.seq <= self.cursor.seq)
    }

    fn pass(&mut self, length: usize) {
        self.unread.start += length;
        self.cursor.offset += length as u64;
        self.cursor.lines += u64::from(self.buffer[self.unread.start - 1] == b'\n');
        self.damage.cut = false;
    }

    /// Has the next line in the buffer, and gives its length.
    fn line(&mut self) -> Option<usize> {
        let mut searched = 0;
        loop {
            let unread = &self.buffer[self.unread.clone()];
            if let Some(end) = memchr::memchr(b'\n', &unread[searched..]) {
                return Some(searched + end + 1);
            }
            searched = unread.len();
            if searched >= MAX_LINE_BYTES || !self.read_more() {
                return Some(searched).filter(|&length| length > 0);
            }
        }
    }

    fn read_more(&mut self) -> bool {
        let kept = self.unread.len();
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
        }
        self.buffer.resize(self.buffer.len().max(kept + READ_BYTES), 0);
        let read =
            self.file.read_at(&mut self.buffer[kept..][..READ_BYTES], self.cursor.offset + kept as u64);
        let read = read.unwrap_or_else(|error| {
            self.damage.read_error = Some(error.to_string());
            0
        });
        self.unread = 0..kept + read;
        read > 0
    }
}

fn parse(line: &[u8]) -> Option<Event> {
    let text = std::str::from_utf8(line).ok()?;
    Event::parse(text.strip_prefix('\u{feff}').unwrap_or(text)).ok()
}

impl Iterator for Events {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.next_if(|_| true)
    }
}
