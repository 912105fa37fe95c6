//! An emulated terminal. Escape codes from gdb or the program end here and never reach the real one.
//!
//! The emulator cannot be serialised, so a screen is defined by a bounded log of what was sent to it, and is
//! emulated only once somebody looks. After a resize the log is emulated afresh, so old lines wrap to the new
//! width and none is cut.

use std::collections::VecDeque;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

const SCROLLBACK_LINES: usize = 2000;
/// A recording is untrusted, so its sizes are clamped. The emulator needs two cells for a wide character.
const SIDE: std::ops::RangeInclusive<u16> = 2..=500;
/// The log is cut back to this when it reaches twice as much.
const KEPT_BYTES: usize = 128 * 1024;
const WRITE_OVERHEAD: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct Screen {
    size: (u16, u16),
    /// Draws what was on the screen where the log begins.
    #[serde(with = "serde_bytes")]
    picture: Vec<u8>,
    log: VecDeque<ByteBuf>,
    log_bytes: usize,
    /// Counts the writes, so that a pane can tell that nothing has changed.
    pub writes: u64,

    #[serde(skip)]
    emulator: OnceLock<vt100::Parser>,
}

impl Default for Screen {
    fn default() -> Self {
        Self {
            size: (24, 80),
            picture: Vec::new(),
            log: VecDeque::new(),
            log_bytes: 0,
            writes: 0,
            emulator: OnceLock::new(),
        }
    }
}

impl Screen {
    /// Rows and columns.
    pub fn size(&self) -> (u16, u16) {
        self.size
    }

    pub fn cells(&self) -> &vt100::Screen {
        self.emulator.get_or_init(|| self.emulate(&self.log, SCROLLBACK_LINES)).screen()
    }

    pub(super) fn write(&mut self, bytes: &[u8]) {
        if let Some(emulator) = self.emulator.get_mut() {
            emulator.process(bytes);
        }
        self.log_bytes += bytes.len() + WRITE_OVERHEAD;
        self.writes += 1;
        self.log.push_back(ByteBuf::from(bytes));
        if self.log_bytes >= 2 * KEPT_BYTES {
            self.cut();
        }
    }

    pub(super) fn resize(&mut self, rows: u16, cols: u16) {
        let clamp = |side: u16| side.clamp(*SIDE.start(), *SIDE.end());
        self.size = (clamp(rows), clamp(cols));
        self.emulator = OnceLock::new();
    }

    fn cut(&mut self) {
        let mut dropped = VecDeque::new();
        while self.log_bytes > KEPT_BYTES
            && let Some(bytes) = self.log.pop_front()
        {
            self.log_bytes -= bytes.len() + WRITE_OVERHEAD;
            dropped.push_back(bytes);
        }
        let lines: usize = self.log.iter().map(|bytes| memchr::memchr_iter(b'\n', bytes).count()).sum();
        let scrolls_away = lines > usize::from(*SIDE.end());
        self.picture =
            if scrolls_away { Vec::new() } else { self.emulate(&dropped, 0).screen().state_formatted() };
        self.emulator = OnceLock::new();
    }

    fn emulate(&self, writes: &VecDeque<ByteBuf>, scrollback: usize) -> vt100::Parser {
        let mut emulator = vt100::Parser::new(self.size.0, self.size.1, scrollback);
        emulator.process(&self.picture);
        writes.iter().for_each(|bytes| emulator.process(bytes));
        emulator
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resize_keeps_the_prompt_and_loses_no_text() {
        let mut screen = Screen::default();
        screen.write("1\r\n2\r\nabc界\r\n> ".as_bytes());
        screen.resize(3, 4);
        assert_eq!(screen.cells().rows(0, 4).collect::<Vec<_>>(), ["abc", "界", "> "]);
        screen.resize(4, 9);
        assert_eq!(screen.cells().contents(), "1\n2\nabc界\n> ");
    }

    #[test]
    fn what_was_drawn_once_outlasts_the_log() {
        let mut screen = Screen::default();
        screen.resize(5, 30);
        screen.write(b"title");
        for count in 0..40_000 {
            screen.write(format!("\x1b[2;1Hcount {count}").as_bytes());
        }
        assert!(screen.log_bytes < 2 * KEPT_BYTES);
        assert_eq!(screen.cells().size(), (5, 30));
        assert_eq!(screen.cells().contents(), "title\ncount 39999");
    }
}
