//! Decides whether a file that is in the way may be replaced. Every writer of a file that the user names asks here.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::journal::Recording;

const HEAD_BYTES: u64 = 64 * 1024;

/// What is being written. A file is of the same kind if backtrail could have written it so: any README is
/// Markdown and any logo is a picture, and neither is ours to replace.
#[derive(Clone, Copy)]
pub enum FileKind {
    Export,
    Pack,
    Heatmap,
    FlameGraph,
    FoldedStacks,
    PerfData,
    Symbols,
    HitCounts,
}

impl FileKind {
    fn name(self) -> &'static str {
        match self {
            Self::Export => "export of a recording",
            Self::Pack => "pack",
            Self::Heatmap => "heatmap",
            Self::FlameGraph => "flame graph",
            Self::FoldedStacks => "file of folded stacks",
            Self::PerfData => "perf.data",
            Self::Symbols => "table of symbols",
            Self::HitCounts => "table of hits",
        }
    }

    fn is_of(self, head: &[u8]) -> bool {
        let text = String::from_utf8_lossy(head);
        let first_line = text.lines().next().unwrap_or_default();
        match self {
            Self::Export => {
                text.starts_with("# Recording ")
                    || (text.starts_with("<!doctype html>") && text.contains("<title>Recording "))
                    || (first_line.starts_with('{')
                        && text.contains("\n[0.0,\"o\",\"\\u001b[2J\\u001b[?25l\"]"))
            }
            Self::Pack => {
                let mut name = [0; 14];
                flate2::read::GzDecoder::new(head).read_exact(&mut name).is_ok()
                    && name == *b"manifest.json\0"
            }
            Self::Heatmap => {
                let size = crate::profile::picture::heatmap::DEFAULT_SIZE.map(u32::to_be_bytes).concat();
                head.starts_with(b"\x89PNG") && head.get(16..24) == Some(&size)
            }
            Self::FlameGraph => text.starts_with("<?xml") && text.contains("<style>g:hover rect"),
            Self::FoldedStacks => {
                let has_weight =
                    |line: &str| line.rsplit_once(' ').is_some_and(|(_, it)| it.parse::<u64>().is_ok());
                let whole_lines = text.rsplit_once('\n').map_or(&*text, |(whole, _)| whole);
                whole_lines.lines().all(has_weight) && whole_lines.contains(';')
            }
            Self::PerfData => head.starts_with(b"PERFILE2"),
            Self::Symbols => {
                first_line == "address\tname\tkind\tsize"
                    || (text.starts_with("[\n  {")
                        && ["address", "name", "kind"].iter().all(|key| text.contains(key)))
            }
            Self::HitCounts => first_line == "address\tsymbol\tcount",
        }
    }

    /// Fails if writing `path` would lose a file of another kind, or even with `force` a part of a recording.
    pub fn check(self, path: &Path, force: bool) -> Result<()> {
        let (Ok(real), name) = (path.canonicalize(), path.display()) else { return Ok(()) };
        let about = real.metadata()?;
        // A terminal, a pipe and /dev/null hold nothing to lose.
        if path == "-" || about.file_type().is_char_device() || about.file_type().is_fifo() {
            return Ok(());
        }
        ensure!(!about.is_dir(), "{name} is a folder. Name a file.");
        ensure!(!Recording::owns(&real), "{name} is a part of the recording itself. Name another file.");
        let mut head = Vec::new();
        let is_read = File::open(&real).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok();
        ensure!(
            force || (is_read && about.is_file() && (head.is_empty() || self.is_of(&head))),
            "{name} is already there, and is no {}. Name another file, or replace it with --force.",
            self.name()
        );
        Ok(())
    }
}
