//! A key press: as a keymap spells it, as help shows it, and as a terminal program receives it.

use std::fmt;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::text::did_you_mean;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub code: KeyCode,
    pub modifiers: KeyModifiers,
}

/// The first name of a key is the one shown.
const NAMES: [(&str, KeyCode); 20] = [
    ("Enter", KeyCode::Enter),
    ("Tab", KeyCode::Tab),
    ("Esc", KeyCode::Esc),
    ("Space", KeyCode::Char(' ')),
    ("Backspace", KeyCode::Backspace),
    ("Delete", KeyCode::Delete),
    ("Insert", KeyCode::Insert),
    ("Up", KeyCode::Up),
    ("Down", KeyCode::Down),
    ("Left", KeyCode::Left),
    ("Right", KeyCode::Right),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("PageUp", KeyCode::PageUp),
    ("PageDown", KeyCode::PageDown),
    ("Return", KeyCode::Enter),
    ("Escape", KeyCode::Esc),
    ("Del", KeyCode::Delete),
    ("PgUp", KeyCode::PageUp),
    ("PgDn", KeyCode::PageDown),
];

const MODIFIERS: [(&str, KeyModifiers); 9] = [
    ("Ctrl", KeyModifiers::CONTROL),
    ("Alt", KeyModifiers::ALT),
    ("Shift", KeyModifiers::SHIFT),
    ("Control", KeyModifiers::CONTROL),
    ("Meta", KeyModifiers::ALT),
    ("C", KeyModifiers::CONTROL),
    ("A", KeyModifiers::ALT),
    ("M", KeyModifiers::ALT),
    ("S", KeyModifiers::SHIFT),
];

impl Key {
    /// Gives each key one form, whichever way the terminal or the user put it.
    pub fn new(code: KeyCode, mut modifiers: KeyModifiers) -> Self {
        let code = match code {
            KeyCode::BackTab => {
                modifiers |= KeyModifiers::SHIFT;
                KeyCode::Tab
            }
            KeyCode::Char(c) => {
                let c = if modifiers.contains(KeyModifiers::SHIFT) { c.to_ascii_uppercase() } else { c };
                modifiers -= KeyModifiers::SHIFT;
                match (modifiers.contains(KeyModifiers::CONTROL), c) {
                    // A terminal sends one byte for each of these pairs.
                    (true, '4') => KeyCode::Char('\\'),
                    (true, '5') => KeyCode::Char(']'),
                    (true, '6') => KeyCode::Char('^'),
                    (true, '7' | '/') => KeyCode::Char('_'),
                    (true, c) => KeyCode::Char(c.to_ascii_lowercase()),
                    (false, c) => KeyCode::Char(c),
                }
            }
            code => code,
        };
        Self { code, modifiers }
    }

    /// Reads `ctrl-g`, `Ctrl+G`, `C-g`, `shift-f11`, `N` and the like.
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut name, mut modifiers) = (text, KeyModifiers::NONE);
        while let Some((word, rest)) =
            name.split_once(['-', '+']).filter(|(a, b)| !a.is_empty() && !b.is_empty())
        {
            modifiers |= lookup(word, &MODIFIERS, "modifier")?;
            name = rest;
        }
        let mut chars = name.chars();
        let code = match (chars.next(), chars.as_str()) {
            (Some(c), "") => KeyCode::Char(c),
            (Some('f' | 'F'), number) if let Ok(number @ 1..=24) = number.parse() => KeyCode::F(number),
            _ => lookup(name, &NAMES, "key")?,
        };
        Ok(Self::new(code, modifiers))
    }

    /// The character that it types, if it is plain text.
    pub fn text(self) -> Option<char> {
        self.code.as_char().filter(|_| self.modifiers.is_empty())
    }

    pub fn is_function_key(self) -> bool {
        matches!(self.code, KeyCode::F(_))
    }

    /// What an xterm sends for it.
    pub fn bytes(self, application_cursor: bool) -> Vec<u8> {
        let held = |modifier| u8::from(self.modifiers.contains(modifier));
        let (shift, alt, control) =
            (held(KeyModifiers::SHIFT), held(KeyModifiers::ALT), held(KeyModifiers::CONTROL));
        let parameter = 1 + shift + 2 * alt + 4 * control;
        let cursor = |letter: char| match parameter {
            1 if application_cursor => format!("\x1bO{letter}"),
            1 => format!("\x1b[{letter}"),
            _ => format!("\x1b[1;{parameter}{letter}"),
        };
        let tilde = |number: u8| match parameter {
            1 => format!("\x1b[{number}~"),
            _ => format!("\x1b[{number};{parameter}~"),
        };
        let plain = |c: char| if alt == 1 { format!("\x1b{c}") } else { c.to_string() };
        let text = match self.code {
            KeyCode::Char(c) if control == 1 && c.is_ascii() => plain(char::from(c as u8 & 0x1f)),
            KeyCode::Char(c) => plain(c),
            KeyCode::Enter => plain('\r'),
            KeyCode::Tab if shift == 1 => "\x1b[Z".into(),
            KeyCode::Tab => plain('\t'),
            KeyCode::Backspace => plain('\x7f'),
            KeyCode::Esc => plain('\x1b'),
            KeyCode::Up => cursor('A'),
            KeyCode::Down => cursor('B'),
            KeyCode::Right => cursor('C'),
            KeyCode::Left => cursor('D'),
            KeyCode::Home => cursor('H'),
            KeyCode::End => cursor('F'),
            KeyCode::Insert => tilde(2),
            KeyCode::Delete => tilde(3),
            KeyCode::PageUp => tilde(5),
            KeyCode::PageDown => tilde(6),
            KeyCode::F(number @ 1..=4) if parameter == 1 => format!("\x1bO{}", char::from(b'O' + number)),
            KeyCode::F(number @ 1..=4) => cursor(char::from(b'O' + number)),
            KeyCode::F(number @ 5..=12) => tilde([15, 17, 18, 19, 20, 21, 23, 24][usize::from(number) - 5]),
            _ => String::new(),
        };
        text.into_bytes()
    }
}

fn lookup<T: Copy>(word: &str, table: &[(&str, T)], kind: &str) -> Result<T, String> {
    let found = table.iter().find(|(name, _)| word.eq_ignore_ascii_case(name));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let nearest = did_you_mean(word, table.iter().map(|(name, _)| *name));
        format!("unknown {kind} `{word}`.{nearest} Write keys like `ctrl-x`, `shift-f5` or `leader g`")
    })
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        Self::new(event.code, event.modifiers)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, _) in MODIFIERS[..3].iter().filter(|(_, modifier)| self.modifiers.contains(*modifier)) {
            write!(f, "{name}-")?;
        }
        match (NAMES.iter().find(|(_, code)| *code == self.code), self.code) {
            (Some((name, _)), _) => f.write_str(name),
            (_, KeyCode::Char(c)) if self.modifiers.contains(KeyModifiers::CONTROL) => {
                write!(f, "{}", c.to_ascii_uppercase())
            }
            (_, code) => write!(f, "{code}"),
        }
    }
}

/// Such as `Ctrl-G z`.
pub fn spell(keys: &[Key]) -> String {
    keys.iter().map(Key::to_string).collect::<Vec<_>>().join(" ")
}
