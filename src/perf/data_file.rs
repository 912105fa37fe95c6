//! Tells from its first bytes what a file is, and whether a perf.data is whole.

use anyhow::{Result, bail};

pub(super) const HEAD_BYTES: usize = 104;
/// The header of a recording that was written to a pipe, which states no sizes.
const PIPE_HEADER_BYTES: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    PerfData,
    Gzip,
    Text,
}

pub(super) fn kind(name: &str, head: &[u8], size: u64) -> Result<Kind> {
    let number: fn([u8; 8]) -> u64 = match head {
        [0x1f, 0x8b, ..] => return Ok(Kind::Gzip),
        _ if head.starts_with(b"PERFILE2") => u64::from_le_bytes,
        _ if head.starts_with(b"2ELIFREP") => u64::from_be_bytes,
        _ => return Ok(Kind::Text),
    };
    let words: Vec<u64> = head.as_chunks().0.iter().map(|&word| number(word)).collect();
    match words[..] {
        [_, PIPE_HEADER_BYTES, ..] => Ok(Kind::PerfData),
        [_, _, _, _, _, _, 0, ..] => bail!(
            "{name} is unfinished: perf was killed, or is still recording. Record again, and stop perf with \
             Ctrl-C (SIGINT), never SIGKILL."
        ),
        [_, _, _, _, _, start, length, ..] if start.saturating_add(length) <= size => Ok(Kind::PerfData),
        _ => {
            bail!("{name} is cut off after {size} bytes. Copy or record it again, and check for a full disk.")
        }
    }
}
