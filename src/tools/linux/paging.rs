//! `linux_read_output`.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::exec::SPOOL_CAP_BYTES;
use crate::protocol::payload::BlobId;
use crate::protocol::tool::Class;
use crate::text::{head_and_tail, printable};
use crate::tools::commands::{HANDLE_DIGITS, bounded};
use crate::tools::{Context, Output, Tool};

const MAX_LINES: usize = 5000;
const PAGE_BYTES: usize = 32 * 1024;
/// A longer line counts as several, so that every byte can be reached.
const LINE_BYTES: u64 = 4096;

/// Page through or search a command's output that was cut.
#[derive(Deserialize, JsonSchema)]
pub struct ReadOutput {
    /// The handle that came with the result.
    output: String,
    start_line: Option<usize>,
    /// 100 by default.
    lines: Option<usize>,
    /// Give only the lines that match this regular expression.
    pattern: Option<String>,
}

#[derive(Default, Serialize)]
struct Page {
    lines: Vec<Line>,
    total_lines: usize,
    next_line: Option<usize>,
    /// The command printed more than was kept.
    capped: bool,
}

#[derive(Serialize)]
struct Line {
    line: usize,
    text: String,
}

/// A pattern that is no regular expression is taken literally.
pub(super) fn matcher(pattern: Option<&str>) -> Result<Regex> {
    let pattern = pattern.unwrap_or_default();
    Ok(Regex::new(pattern).or_else(|_| Regex::new(&regex::escape(pattern)))?)
}

impl Tool for ReadOutput {
    const NAME: &'static str = "linux_read_output";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let (start, count) = (self.start_line.unwrap_or(1), bounded("lines", self.lines, 100, MAX_LINES)?);
        let (file, wanted) = (find(&self.output, context)?, matcher(self.pattern.as_deref())?);
        let page = tokio::task::spawn_blocking(move || read(&file, start, count, &wanted)).await??;
        let mut text: String =
            page.lines.iter().map(|it| format!("{}\t{}\n", it.line, printable(&it.text))).collect();
        text += &match page.next_line {
            Some(next) => format!("[goes on at start_line {next}, of {}]", page.total_lines),
            None if page.lines.is_empty() => format!("[nothing there, in {} lines]", page.total_lines),
            None => "[end]".into(),
        };
        if page.capped {
            text += &format!("\n[only the first {} MiB were kept]", SPOOL_CAP_BYTES >> 20);
        }
        Output::new(text, page)
    }
}

/// In this run's recording, or in an earlier one's: each `backtrail tool` is a run of its own.
fn find(handle: &str, context: &Context) -> Result<PathBuf> {
    let unknown = || {
        format!("No output has the handle {:?}. Use the one in the cut result.", head_and_tail(handle, 80))
    };
    ensure!(handle.len() >= HANDLE_DIGITS && handle.bytes().all(|byte| byte.is_ascii_hexdigit()), unknown());
    let literal = |path: &Path| glob::Pattern::escape(&path.to_string_lossy());
    let own = context.scope.bus.blobs().path(&BlobId::from_digest(&[0; 32])).with_file_name("");
    let earlier = format!("{}/sessions/*/blobs/", literal(&context.services.settings.dirs.data));
    let mut found =
        [literal(&own), earlier].into_iter().flat_map(|dir| glob::glob(&format!("{dir}{handle}*")));
    found.find_map(|mut paths| paths.next()?.ok()).with_context(unknown)
}

fn read(file: &Path, start: usize, count: usize, wanted: &Regex) -> Result<Page> {
    let file = std::fs::File::open(file)?;
    let mut page = Page { capped: file.metadata()?.len() >= SPOOL_CAP_BYTES, ..Page::default() };
    let (mut reader, mut line, mut bytes) = (BufReader::new(file), Vec::new(), 0);
    while reader.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        page.total_lines += 1;
        let text = line.strip_suffix(b"\n").unwrap_or(&line);
        if page.total_lines >= start && page.next_line.is_none() && wanted.is_match(text) {
            if page.lines.len() == count || bytes > PAGE_BYTES {
                page.next_line = Some(page.total_lines);
            } else {
                bytes += text.len();
                page.lines.push(Line { line: page.total_lines, text: String::from_utf8_lossy(text).into() });
            }
        }
        line.clear();
    }
    Ok(page)
}
