//! Reads the TOML files that users write, and points at their mistakes.

use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;
use serde::de::DeserializeOwned;
use toml::de::DeTable;

use crate::text;

const MAX_BYTES: usize = 1 << 20;
/// What copying from a web page brings along.
const LOOK_ALIKES: [char; 5] = ['\u{a0}', '“', '”', '‘', '’'];

#[derive(Debug, thiserror::Error)]
#[error("{file}:{line}: {message}")]
pub struct Mistake {
    pub file: String,
    pub line: usize,
    pub message: String,
}

pub struct TomlFile {
    name: String,
    text: String,
    /// Judged by its bytes, since decoding may shrink a cut file to below the limit.
    is_oversized: bool,
}

impl TomlFile {
    pub fn new(name: impl Into<String>, bytes: &[u8]) -> Self {
        Self { name: name.into(), text: text::decode(bytes), is_oversized: bytes.len() > MAX_BYTES }
    }

    /// Reads one byte past the limit, so that a huge file is refused without being loaded.
    pub fn load(path: &Path, opened: io::Result<impl Read>) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        opened
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self::new(path.display().to_string(), &bytes))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Mistake> {
        self.read(toml::from_str)
    }

    /// Without a BOM, and with plain line ends.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Every key and value with its place, for a file whose keys are the user's own.
    pub fn spanned(&self) -> Result<DeTable<'_>, Mistake> {
        self.read(DeTable::parse).map(toml::Spanned::into_inner)
    }

    fn read<'a, T>(&'a self, parse: fn(&'a str) -> Result<T, toml::de::Error>) -> Result<T, Mistake> {
        if self.is_oversized {
            return Err(self.mistake(0, "the file is over the limit of 1 MiB. Is it the right one?"));
        }
        parse(&self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let mut mistake = self.mistake(offset, with_nearest_name(error.message()));
            if self.text.lines().nth(mistake.line - 1).is_some_and(|line| line.contains(LOOK_ALIKES)) {
                mistake.message += " (the line has a no-break space or a curly quote: type a plain one)";
            }
            mistake
        })
    }

    /// A mistake at a byte offset, such as the start of a `toml::Spanned`.
    pub fn mistake(&self, offset: usize, message: impl Into<String>) -> Mistake {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Mistake { file: self.name.clone(), line, message: message.into() }
    }
}

/// serde lists the unknown name and then the valid ones, each in backticks.
pub fn with_nearest_name(message: &str) -> String {
    const WHOLE: &str = "a whole number, without quotes";
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(typed) if message.starts_with("unknown ") => {
            format!("{message}.{}", text::did_you_mean(typed, quoted))
        }
        _ => [("f64", "a number"), ("u16", WHOLE), ("u32", WHOLE), ("u64", WHOLE), ("usize", WHOLE)]
            .iter()
            .find_map(|(name, words)| {
                Some(format!("{}expected {words}", message.strip_suffix(name)?.strip_suffix("expected ")?))
            })
            .unwrap_or_else(|| message.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::TomlFile;
    use crate::config::Settings;

    #[test]
    fn a_slip_is_reported_with_file_line_and_nearest_name() {
        let file = TomlFile::new("my.toml", b"\xef\xbb\xbf[model]\r\nname = 'x'\r\nmax_stpes = 3\r\n");
        let message = file.parse::<Settings>().unwrap_err().to_string();
        assert!(message.starts_with("my.toml:3: unknown field `max_stpes`"), "{message}");
        assert!(message.ends_with("Did you mean `max_steps`?"), "{message}");
        let quoted = TomlFile::new("my.toml", b"model.max_steps = '3'").parse::<Settings>().unwrap_err();
        assert!(quoted.message.ends_with("expected a whole number, without quotes"), "{quoted}");
    }

    #[test]
    fn an_oversized_file_is_refused_though_it_shrinks_when_decoded() {
        for line in ["# a\r\n", "#\0\n\0"] {
            let text = line.repeat(super::MAX_BYTES / 2);
            let file = TomlFile::load("big.toml".as_ref(), Ok(text.as_bytes())).unwrap();
            assert!(file.parse::<Settings>().unwrap_err().message.contains("over the limit"));
        }
    }
}
