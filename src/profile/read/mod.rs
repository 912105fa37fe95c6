//! Folds `perf script` text or folded stacks, piece by piece, into a profile.

mod addresses;
mod folded;
mod line;
mod parts;
mod script;
mod script_line;
mod sites;
#[cfg(test)]
mod tests;

pub use addresses::{Addresses, Site, SiteId};
pub use parts::join;
pub use script::Detail;
pub use sites::is_runtime;

use super::Profile;
use super::builder::Builder;
use crate::text::{Transcoder, decode, plural, printable};
use line::{MAX_DEPTH, Verdict, is_blank_or_comment};

const MAX_LINE_BYTES: usize = 4 << 20;
const MAX_NODES: usize = 20_000_000;
/// Text is foreign when this many lines have passed without a sample.
const MAX_LINES_BEFORE_A_SAMPLE: u64 = 200;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("is empty. Record again, and check that the program ran")]
    Empty,
    #[error("holds no samples. Record for longer, while the program is busy")]
    NoSamples,
    #[error("is cut off in its first sample. Copy or record it again")]
    Cut,
    #[error(
        "is not a profile: line {line} reads `{text}`. Give perf.data, the output of `perf script`, or folded \
         stacks such as `main;parse;next 12`"
    )]
    Foreign { line: u64, text: String },
    #[error(
        "is not a profile: it is binary, and not perf.data. Give perf.data, the output of `perf script`, or \
         folded stacks"
    )]
    Binary,
    #[error("has a line of over 4 MiB (line {0}), so it is not a profile")]
    LongLine(u64),
    #[error("has a stack of over {MAX_DEPTH} frames at line {0}. Use `perf script --max-stack`")]
    TooDeep(u64),
    #[error("has over 20 million distinct frames. Record for less time, or use `perf script --time`")]
    TooLarge,
}

/// What a text gave.
pub struct Folding {
    pub profile: Profile,
    /// What was left out, each with its remedy.
    pub warnings: Vec<String>,
    /// Without stacks, unless `Detail::Addresses` was asked for.
    pub addresses: Addresses,
}

#[derive(Default)]
enum Format {
    #[default]
    Undecided,
    Script(Box<script::Script>),
    Folded(folded::Folded),
}

#[derive(Default)]
pub struct Reader {
    builder: Builder,
    detail: Detail,
    format: Format,
    transcoder: Transcoder,
    /// The start of a line that the last piece did not finish.
    unfinished: Vec<u8>,
    /// Only the next line tells whether `app 41` is a folded stack, or the header of a sample.
    doubtful: Option<Vec<u8>>,
    line_number: u64,
    has_text: bool,
    unreadable: u64,
    first_unreadable: Option<(u64, String)>,
}

impl Reader {
    pub fn new(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }

    /// Takes the next piece, which may end anywhere.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let bytes = self.transcoder.convert(bytes, false);
        self.split(&bytes)
    }

    pub fn stacks(&self) -> usize {
        self.builder.so_far().stacks.len()
    }

    fn split(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            if self.unfinished.is_empty() && bytes[end] == b'\n' {
                self.line(&bytes[start..end])?;
            } else {
                self.end_odd_line(&bytes[start..end], bytes[end])?;
            }
            start = end + 1;
        }
        self.keep(&bytes[start..])?;
        if self.builder.so_far().nodes.len() > MAX_NODES { Err(Problem::TooLarge) } else { Ok(()) }
    }

    /// A CR stays in `unfinished`, alone, to swallow the LF that may follow it.
    fn end_odd_line(&mut self, tail: &[u8], ending: u8) -> Result<(), Problem> {
        let ends_crlf = self.unfinished == b"\r" && tail.is_empty() && ending == b'\n';
        self.keep(tail)?;
        let line = std::mem::take(&mut self.unfinished);
        if !ends_crlf {
            self.line(line.strip_prefix(b"\r").unwrap_or(&line))?;
        }
        if ending == b'\r' {
            self.unfinished.push(b'\r');
        }
        Ok(())
    }

    fn keep(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        self.unfinished.extend_from_slice(bytes);
        match self.unfinished.len() {
            ..=MAX_LINE_BYTES => Ok(()),
            _ if self.unfinished.contains(&0) => Err(Problem::Binary),
            _ => Err(Problem::LongLine(self.line_number + 1)),
        }
    }

    fn line(&mut self, line: &[u8]) -> Result<(), Problem> {
        if matches!(self.format, Format::Undecided) {
            self.decide(line)?;
        }
        if matches!(self.format, Format::Undecided) {
            self.doubtful = Some(line.into());
            return Ok(());
        }
        self.take(line)
    }

    fn take(&mut self, line: &[u8]) -> Result<(), Problem> {
        self.line_number += 1;
        let verdict = match &mut self.format {
            Format::Script(script) => script.line(line, &mut self.builder),
            Format::Folded(folded) => folded.line(line, &mut self.builder),
            Format::Undecided if is_blank_or_comment(line) => Verdict::Taken,
            Format::Undecided => Verdict::Unreadable,
        };
        match verdict {
            Verdict::Taken => Ok(()),
            Verdict::TooDeep => Err(Problem::TooDeep(self.line_number)),
            Verdict::Unreadable => self.skip(line),
        }
    }

    /// Settles the doubtful line, by the one that follows it.
    fn decide(&mut self, next: &[u8]) -> Result<(), Problem> {
        self.has_text |= !next.trim_ascii().is_empty();
        if next.contains(&0) {
            return Err(Problem::Binary);
        }
        let script = |detail| Format::Script(Box::new(script::Script::new(detail)));
        let is_frame = script_line::is_stack_frame(next);
        if let Some(doubtful) = self.doubtful.take() {
            if is_frame {
                self.format = script(self.detail);
            } else if !is_blank_or_comment(&doubtful) && folded::split(&doubtful).is_some() {
                self.format = Format::Folded(folded::Folded::default());
            }
            self.take(&doubtful)?;
        }
        let is_script =
            is_frame || script_line::header(next).is_certain || script_line::side_record(next).is_some();
        if matches!(self.format, Format::Undecided) && is_script && !is_blank_or_comment(next) {
            self.format = script(self.detail);
        }
        Ok(())
    }

    fn skip(&mut self, line: &[u8]) -> Result<(), Problem> {
        self.unreadable += 1;
        let excerpt = || printable(&decode(line.trim_ascii())).chars().take(60).collect();
        self.first_unreadable.get_or_insert_with(|| (self.line_number, excerpt()));
        if self.unreadable > MAX_LINES_BEFORE_A_SAMPLE && self.stacks() == 0 { self.refuse() } else { Ok(()) }
    }

    fn refuse<T>(&mut self) -> Result<T, Problem> {
        Err(match self.first_unreadable.take() {
            Some((line, text)) => Problem::Foreign { line, text },
            None if self.has_text => Problem::NoSamples,
            None => Problem::Empty,
        })
    }

    pub fn finish(mut self) -> Result<Folding, Problem> {
        let rest = self.transcoder.convert(&[], true);
        self.split(&rest)?;
        let last = std::mem::take(&mut self.unfinished);
        let last = last.strip_prefix(b"\r").unwrap_or(&last);
        if matches!(self.format, Format::Undecided) {
            self.decide(last)?;
        }
        let mut is_cut = match &self.format {
            _ if is_blank_or_comment(last) => false,
            Format::Script(script) => !script.is_whole(last),
            Format::Folded(_) => folded::split(last).is_none(),
            Format::Undecided => false,
        };
        if !is_cut && !last.trim_ascii().is_empty() {
            self.line(last)?;
        }
        self.decide(&[])?;

        let mut warnings = Vec::new();
        let (mut event, mut addresses) = Default::default();
        let good_lines = match std::mem::replace(&mut self.format, Format::Undecided) {
            Format::Script(mut script) => {
                is_cut = script.end(is_cut, &mut self.builder);
                warnings = script.warnings();
                (event, addresses) = script.into_parts();
                self.line_number - self.unreadable
            }
            Format::Folded(folded) => {
                warnings = folded.warnings();
                folded.vouched_lines(self.unreadable)
            }
            Format::Undecided => 0,
        };
        if self.builder.so_far().total().is_zero() || self.unreadable > good_lines {
            return if is_cut && self.unreadable == 0 { Err(Problem::Cut) } else { self.refuse() };
        }
        if let Some((line, text)) = &self.first_unreadable {
            let skipped = plural(self.unreadable, "unreadable line");
            warnings.push(format!("Skipped {skipped}. The first is line {line}: `{text}`."));
        }
        if is_cut {
            warnings.push(
                "The text is cut off in the middle of a sample, which is left out. Copy or record it again to \
                 get the rest."
                    .into(),
            );
        }
        Ok(Folding { profile: self.builder.finish(event), warnings, addresses })
    }
}
