//! Splits a file into pieces that can be found and read on their own.

mod code;
mod jsx;
mod markdown;
#[cfg(test)]
mod tests;
mod windows;

pub use windows::Chunk;

use crate::protocol::knowledge::Kind;
use crate::text::file_name;
use windows::{OVERLAP_BYTES, PROSE_BYTES, windows};

pub fn split(path: &str, text: &str) -> (Kind, Vec<Chunk>) {
    let name = file_name(path);
    let extension = name.rsplit_once('.').map(|(_, it)| it.to_lowercase()).unwrap_or_default();
    if matches!(extension.as_str(), "md" | "mdx" | "markdown") {
        return (Kind::Doc, markdown::split(name, text, extension == "mdx"));
    }
    if let Some(chunks) = code::split(name, &extension, text) {
        return (Kind::Code, chunks);
    }
    let lines: Vec<_> = text.lines().collect();
    let kind = if matches!(extension.as_str(), "rst" | "adoc") { Kind::Doc } else { Kind::Text };
    (kind, windows(&lines, 0..lines.len(), name, PROSE_BYTES, OVERLAP_BYTES))
}
