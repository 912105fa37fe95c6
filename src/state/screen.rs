//! An emulated terminal. Escape codes from gdb or the program end here and never reach the real one.
//!
//! The emulator cannot be serialised, so a screen is defined by a bounded log of what was sent to it, and is
//! emulated only once somebody looks.

use std::collections::VecDeque;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

const SCROLLBACK_LINES: usize = 2000;
/// A recording is untrusted, so its sizes are clamped. The emulator needs two cells for a wide character.
const SIDE: std::ops::RangeInclusive<u16> = 2..=500;
/// The log is cut back to this when it reaches twice as much.
const KEPT_BYTES: usize = 128 * 1024;
const STEP_OVERHEAD: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct Screen {
    /// Rows and columns where the log begins.
    size: (u16, u16),
    /// Draws what was on the screen where the log begins.
    #[serde(with = "serde_bytes")]
    picture: Vec<u8>,
    log: VecDeque<Step>,
    log_bytes: usize,
    #[serde(skip)]
    emulator: OnceLock<vt100::Parser>,
}

#[derive(Serialize, Deserialize)]
enum Step {
    Write(#[serde(with = "serde_bytes")] Vec<u8>),
    Resize(u16, u16),
}

impl Step {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Write(bytes) => bytes,
            Self::Resize(..) => &[],
        }
    }

    fn cost(&self) -> usize {
        self.bytes().len() + STEP_OVERHEAD
    }

    fn perform(&self, emulator: &mut vt100::Parser) {
        match *self {
            Self::Write(ref bytes) => emulator.process(bytes),
            Self::Resize(rows, cols) => resize(emulator, rows, cols),
        }
    }
}

/// The emulator by itself drops the bottom rows, where the prompt is, and leaves half of a wide character at the
/// new edge, over which it later panics.
fn resize(emulator: &mut vt100::Parser, rows: u16, cols: u16) {
    let screen = emulator.screen();
    let (row, col) = screen.cursor_position();
    let hidden = (row + 1).saturating_sub(rows);
    let is_cut = |row: &u16| screen.cell(*row, cols - 1).is_some_and(vt100::Cell::is_wide);
    let erase = |row| format!("\x1b[{};{cols}H\x1b[K", row + 1);
    let mut moves: String = (0..screen.size().0).filter(is_cut).map(erase).collect();
    if hidden > 0 {
        moves += &format!("\x1b[{hidden}S");
    }
    if !moves.is_empty() {
        emulator.process(format!("{moves}\x1b[{};{}H", row - hidden + 1, col + 1).as_bytes());
    }
    emulator.screen_mut().set_size(rows, cols);
}

impl Default for Screen {
    fn default() -> Self {
        Self {
            size: (24, 80),
            picture: Vec::new(),
            log: VecDeque::new(),
            log_bytes: 0,
            emulator: OnceLock::new(),
        }
    }
}

impl Screen {
    pub fn cells(&self) -> &vt100::Screen {
        self.emulator.get_or_init(|| self.emulate(&self.log, SCROLLBACK_LINES)).screen()
    }

    pub(super) fn write(&mut self, bytes: &[u8]) {
        self.push(Step::Write(bytes.to_vec()));
    }

    pub(super) fn resize(&mut self, rows: u16, cols: u16) {
        let clamp = |side: u16| side.clamp(*SIDE.start(), *SIDE.end());
        self.push(Step::Resize(clamp(rows), clamp(cols)));
    }

    fn push(&mut self, step: Step) {
        if let Some(emulator) = self.emulator.get_mut() {
            step.perform(emulator);
        }
        self.log_bytes += step.cost();
        self.log.push_back(step);
        if self.log_bytes >= 2 * KEPT_BYTES {
            self.cut();
        }
    }

    fn cut(&mut self) {
        let mut dropped = VecDeque::new();
        while self.log_bytes > KEPT_BYTES
            && let Some(step) = self.log.pop_front()
        {
            self.log_bytes -= step.cost();
            dropped.push_back(step);
        }
        let lines: usize = self.log.iter().map(|step| memchr::memchr_iter(b'\n', step.bytes()).count()).sum();
        let scrolls_away = lines > usize::from(*SIDE.end());
        self.picture =
            if scrolls_away { Vec::new() } else { self.emulate(&dropped, 0).screen().state_formatted() };
        for step in dropped {
            if let Step::Resize(rows, cols) = step {
                self.size = (rows, cols);
            }
        }
        self.emulator = OnceLock::new();
    }

    fn emulate(&self, steps: &VecDeque<Step>, scrollback: usize) -> vt100::Parser {
        let mut emulator = vt100::Parser::new(self.size.0, self.size.1, scrollback);
        emulator.process(&self.picture);
        steps.iter().for_each(|step| step.perform(&mut emulator));
        emulator
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shrinking_keeps_the_prompt_and_whole_characters() {
        let mut screen = Screen::default();
        screen.write("1\r\n2\r\nabc界\r\n> ".as_bytes());
        screen.resize(2, 4);
        screen.write(b"x\x1b[1;4Hd");
        assert_eq!(screen.cells().contents(), "abcd\n> x");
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
