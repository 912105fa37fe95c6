//! A chunk, and how lines are cut into chunks.

use std::ops::Range;

/// About what an embedding model with 512 tokens takes in.
pub(super) const PROSE_BYTES: usize = 1500;
pub(super) const OVERLAP_BYTES: usize = 200;
const MAX_HEADING_BYTES: usize = 300;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chunk {
    pub heading: String,
    /// Counted from 1.
    pub line: u32,
    pub end_line: u32,
    pub text: String,
    pub symbols: Vec<(String, Standing)>,
}

/// How well a chunk answers a search for a name. Earlier is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// A function or a type, with its body.
    Definition,
    /// A macro, a variable, an enumerator or an alias.
    Value,
    Declaration,
}

/// Cuts `lines[range]` into chunks of about `bytes` at most, at a blank line where one is near.
pub(super) fn windows(
    lines: &[impl AsRef<str>],
    range: Range<usize>,
    heading: &str,
    bytes: usize,
    overlap: usize,
) -> Vec<Chunk> {
    let pieces: Vec<(usize, &str)> =
        range.flat_map(|at| wrap(lines[at].as_ref(), bytes).into_iter().map(move |it| (at, it))).collect();
    let is_blank = |at: usize| pieces[at].1.trim().is_empty();
    let mut chunks = Vec::new();
    let mut next = 0;
    while let Some(start) = (next..pieces.len()).find(|&at| !is_blank(at)) {
        let mut end = start + fitting(pieces[start..].iter(), bytes).max(1);
        if end < pieces.len() {
            end = ((start + end).div_ceil(2)..=end).rev().find(|&at| is_blank(at)).unwrap_or(end);
        }
        let last = (start..end).rev().find(|&at| !is_blank(at)).unwrap_or(start);
        let mut text = String::new();
        for at in start..=last {
            text += if at > start && pieces[at].0 != pieces[at - 1].0 { "\n" } else { "" };
            text += pieces[at].1;
        }
        let (line, end_line) = (pieces[start].0 as u32 + 1, pieces[last].0 as u32 + 1);
        let heading = heading[..heading.floor_char_boundary(MAX_HEADING_BYTES)].into();
        chunks.push(Chunk { heading, line, end_line, text, symbols: Vec::new() });
        let is_over = (end..pieces.len()).all(is_blank);
        next =
            if is_over { pieces.len() } else { end - fitting(pieces[start + 1..end].iter().rev(), overlap) };
    }
    chunks
}

/// How many of `pieces` fit in `bytes`.
fn fitting<'a>(pieces: impl Iterator<Item = &'a (usize, &'a str)>, bytes: usize) -> usize {
    let mut total = 0;
    pieces
        .take_while(|(_, piece)| {
            total += piece.len() + 1;
            total <= bytes
        })
        .count()
}

/// A line that no chunk could hold is cut into short pieces, after spaces where it has any.
fn wrap(mut line: &str, bytes: usize) -> Vec<&str> {
    let width = if line.len() < bytes { usize::MAX } else { OVERLAP_BYTES - 1 };
    let mut pieces = Vec::new();
    while line.len() > width {
        let most = line.floor_char_boundary(width);
        let (piece, rest) = line.split_at(line[..most].rfind(' ').map_or(most, |space| space + 1));
        pieces.push(piece);
        line = rest;
    }
    pieces.push(line);
    pieces
}
