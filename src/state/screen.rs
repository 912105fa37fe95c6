//! An emulated terminal. Escape codes from gdb or the program end here and never reach the real one.
//!
//! The emulator cannot be serialised, so a screen is defined by a bounded log of what was sent to it, and is
//! emulated only once somebody looks. After a resize the log is emulated afresh, so old lines wrap to the new
//! width and none is cut.

use std::collections::VecDeque;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::xterm::Translator;

const SCROLLBACK_LINES: usize = 2000;
/// A recording is untrusted, so its sizes are clamped. The emulator needs two cells for a wide character.
const SIDE: std::ops::RangeInclusive<u16> = 2..=500;
/// The log is cut back to this when it reaches twice as much.
const KEPT_BYTES: usize = 128 * 1024;
const WRITE_OVERHEAD: usize = 16;
const ESC: u8 = 0x1b;

#[derive(Serialize, Deserialize)]
pub struct Screen {
    size: (u16, u16),
    /// Draws what was on the screen where the log begins.
    #[serde(with = "serde_bytes")]
    picture: Vec<u8>,
    log: VecDeque<ByteBuf>,
    log_bytes: usize,
    sequence: Sequence,
    #[serde(default)]
    translator: Translator,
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
            sequence: Sequence::Outside,
            translator: Translator::default(),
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
        let bytes = self.sequence.clamp_counts(&self.translator.translate(bytes));
        if let Some(emulator) = self.emulator.get_mut() {
            emulator.process(&bytes);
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

/// How far into a control sequence the writes have come, as the emulator's parser sees it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Sequence {
    Outside,
    Escape,
    /// In the first parameter, with its value so far.
    Count(u16),
    /// Past the first parameter, with its value.
    Counted(u16),
}

impl Sequence {
    /// The emulator inserts cells (`@`) and lines (`L`, `T`) one by one, however far past the screen's edge.
    fn clamp_counts(&mut self, bytes: &[u8]) -> Vec<u8> {
        let (mut clamped, mut rest) = (Vec::with_capacity(bytes.len()), bytes);
        loop {
            if *self == Self::Outside {
                let (text, after) = rest.split_at(memchr::memchr(ESC, rest).unwrap_or(rest.len()));
                clamped.extend_from_slice(text);
                rest = after;
            }
            let Some((&byte, after)) = rest.split_first() else { return clamped };
            if let (Self::Count(count) | Self::Counted(count), b'@' | b'L' | b'T') = (*self, byte)
                && count > *SIDE.end()
            {
                // The digits may have gone out with an earlier write. A new sequence drops them.
                clamped.extend_from_slice(format!("\x1b[{}", SIDE.end()).as_bytes());
            }
            clamped.push(byte);
            (*self, rest) = (self.after(byte), after);
        }
    }

    fn after(self, byte: u8) -> Self {
        match (self, byte) {
            (_, ESC) => Self::Escape,
            (Self::Escape, b'[') => Self::Count(0),
            (Self::Count(count), b'0'..=b'9') => {
                Self::Count(count.saturating_mul(10).saturating_add(u16::from(byte - b'0')))
            }
            (Self::Count(count) | Self::Counted(count), b'0'..=b';') => Self::Counted(count),
            // CAN and SUB end a sequence. Other control characters and high bytes do not.
            (_, 0x18 | 0x1a | b' '..=b'~') => Self::Outside,
            _ => self,
        }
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

    #[test]
    fn a_huge_count_is_clamped_across_writes_and_checkpoints() {
        let mut screen = Screen::default();
        screen.write(b"gone\r\x1b[655");
        let mut screen: Screen = rmp_serde::from_slice(&rmp_serde::to_vec_named(&screen).unwrap()).unwrap();
        screen.write(b"35@kept");
        assert_eq!(screen.log[1].as_slice(), b"35\x1b[500@kept");
        assert_eq!(screen.cells().contents(), "kept");

        let clamped =
            |text: &str| String::from_utf8(Sequence::Outside.clamp_counts(text.as_bytes())).unwrap();
        assert_eq!(clamped("\x1b[99\r999;1L"), "\x1b[99\r999;1\x1b[500L");
        for harmless in ["\x1b[2;9999T", "\x1b[?9999L", "\x1b[9999m9999@", "\x1b[9999\x18@"] {
            assert_eq!(clamped(harmless), harmless);
        }
    }
}
