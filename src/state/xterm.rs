//! Says in other words what an xterm understands and the emulator does not. Curses programs use all of it.
//!
//! A sequence may be split between writes, so each is passed on as it comes, and what it means is added behind it.

use serde::{Deserialize, Serialize};

const ESC: u8 = 0x1b;
const SHIFT_OUT: u8 = 0x0e;
const SHIFT_IN: u8 = 0x0f;
/// What DEC's graphics set draws for the characters from `_` to `~`.
const GRAPHICS: [char; 32] = [
    ' ', '◆', '▒', '␉', '␌', '␍', '␊', '°', '±', '␤', '␋', '┘', '┐', '┌', '└', '┼', '⎺', '⎻', '─', '⎼', '⎽',
    '├', '┤', '┴', '┬', '│', '≤', '≥', 'π', '≠', '£', '·',
];
/// No screen is wider.
const MAX_REPEATS: usize = 500;
const MAX_PARAMETER_BYTES: usize = 16;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Translator {
    place: Place,
    /// Whether G0 and G1 are the graphics set.
    is_graphics: [bool; 2],
    is_shifted: bool,
    is_inserting: bool,
    /// The last character that was drawn, in UTF-8.
    last: Vec<u8>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
enum Place {
    #[default]
    Text,
    Escape,
    /// Before the letter that names the set of G0 or G1.
    Designation(bool),
    /// In a control sequence, with its parameters so far.
    Control(String),
    /// In a title or the like, which is not drawn.
    Command,
}

impl Translator {
    pub fn translate(&mut self, bytes: &[u8]) -> Vec<u8> {
        let (mut said, mut rest) = (Vec::with_capacity(bytes.len()), bytes);
        loop {
            if self.place == Place::Text && !self.draws_graphics() && !self.is_inserting {
                let end = memchr::memchr3(ESC, SHIFT_OUT, SHIFT_IN, rest).unwrap_or(rest.len());
                said.extend_from_slice(&rest[..end]);
                rest[end.saturating_sub(4)..end].iter().for_each(|&byte| self.remember(byte));
                rest = &rest[end..];
            }
            let Some((&byte, after)) = rest.split_first() else { return said };
            self.take(byte, &mut said);
            rest = after;
        }
    }

    fn draws_graphics(&self) -> bool {
        self.is_graphics[usize::from(self.is_shifted)]
    }

    fn remember(&mut self, byte: u8) {
        if !is_continuation(byte) || self.last.len() >= 4 {
            self.last.clear();
        }
        self.last.extend((!byte.is_ascii_control()).then_some(byte));
    }

    fn take(&mut self, byte: u8, said: &mut Vec<u8>) {
        if self.place == Place::Text && !byte.is_ascii_control() {
            return self.draw(byte, said);
        }
        said.push(byte);
        self.place = match (std::mem::take(&mut self.place), byte) {
            (_, ESC) => Place::Escape,
            // These are CAN, SUB and BEL.
            (_, 0x18 | 0x1a) | (Place::Command, 0x07) => Place::Text,
            (Place::Text, SHIFT_OUT | SHIFT_IN) => {
                self.is_shifted = byte == SHIFT_OUT;
                Place::Text
            }
            (place @ Place::Command, _) | (place, ..b' ' | 0x7f..) => place,
            (Place::Escape, b'[') => Place::Control(String::new()),
            (Place::Escape, b']' | b'P' | b'X' | b'^' | b'_') => Place::Command,
            (Place::Escape, b'(' | b')') => Place::Designation(byte == b')'),
            (Place::Escape, _) => {
                self.end_escape(byte, said);
                Place::Text
            }
            (Place::Designation(is_g1), _) => {
                self.is_graphics[usize::from(is_g1)] = byte == b'0';
                Place::Text
            }
            (Place::Control(mut parameters), ..b'@') => {
                parameters.extend((parameters.len() < MAX_PARAMETER_BYTES).then_some(char::from(byte)));
                Place::Control(parameters)
            }
            (Place::Control(parameters), _) => {
                self.end_control(&parameters, byte, said);
                Place::Text
            }
            (Place::Text, _) => Place::Text,
        };
    }

    fn draw(&mut self, byte: u8, said: &mut Vec<u8>) {
        if self.is_inserting && !is_continuation(byte) {
            said.extend(b"\x1b[@");
        }
        let start = said.len();
        match byte {
            b'_'..=b'~' if self.draws_graphics() => {
                said.extend(GRAPHICS[usize::from(byte - b'_')].encode_utf8(&mut [0; 4]).bytes())
            }
            _ => said.push(byte),
        }
        said[start..].iter().for_each(|&byte| self.remember(byte));
    }

    fn end_escape(&mut self, letter: u8, said: &mut Vec<u8>) {
        match letter {
            b'D' => said.push(b'\n'),
            b'E' => said.extend(b"\r\n"),
            b'c' => *self = Self::default(),
            _ => {}
        }
    }

    fn end_control(&mut self, parameters: &str, letter: u8, said: &mut Vec<u8>) {
        match (parameters, letter) {
            (_, b'b') => said.extend(self.last.repeat(parameters.parse().unwrap_or(1).clamp(1, MAX_REPEATS))),
            (_, b'f') => said.extend(format!("\x1b[{parameters}H").bytes()),
            (_, b'`') => said.extend(format!("\x1b[{parameters}G").bytes()),
            ("", b's') | ("?1048", b'h') => said.extend(b"\x1b7"),
            ("", b'u') | ("?1048", b'l') => said.extend(b"\x1b8"),
            ("?1047", b'h' | b'l') => said.extend([b"\x1b[?47".as_slice(), &[letter]].concat()),
            ("4", b'h' | b'l') => self.is_inserting = letter == b'h',
            ("!", b'p') => *self = Self::default(),
            _ => {}
        }
    }
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_curses_sends_is_drawn_wherever_the_writes_are_cut() {
        let cases = [
            ("\x1b(0lq\x1b[3bk\x1b(Bq", "┌────┐q"),
            ("\x1b)0x\x0ex\x0fx", "x│x"),
            ("é\x1b[2b", "ééé"),
            ("ac\x08\x1b[4hbb\x1b[4ld", "abbd"),
            ("a\x1bEb\x1b[1;3fc", "a c\nb"),
            ("a\x1b[sbc\x1b[ud", "adc"),
            ("\x1b(0\x1b]0;quiet\x07\x1b[1mq\x1bcq", "q"),
        ];
        for (sent, drawn) in cases {
            for cut in 0..sent.len() {
                let (mut translator, mut emulator) = (Translator::default(), vt100::Parser::new(4, 20, 0));
                let (first, second) = sent.as_bytes().split_at(cut);
                emulator.process(&[translator.translate(first), translator.translate(second)].concat());
                assert_eq!(emulator.screen().contents(), drawn, "{sent:?} cut at {cut}");
            }
        }
    }
}
