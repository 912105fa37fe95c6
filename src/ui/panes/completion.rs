//! The ways to finish the line in the input, shown just above it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::protocol::command::Completion;
use crate::protocol::input::{Candidate, complete_slash, completion_request};
use crate::ui::chrome::frame;
use crate::ui::cx::Cx;
use crate::ui::widgets::text;

const MAX_ROWS: usize = 8;

/// The start of the line that stays, and what to ask the target about the rest.
pub fn request(line: &str) -> Option<(&str, Completion)> {
    if !line.starts_with('!') {
        return completion_request(line);
    }
    // An escaped character ends no word. Each byte keeps its place.
    let mut is_escaped = false;
    let mask = |byte: u8| {
        let is_masked = is_escaped || !byte.is_ascii();
        is_escaped = !is_escaped && byte == b'\\';
        if is_masked { '_' } else { char::from(byte) }
    };
    let masked: String = line.bytes().map(mask).collect();
    let (head, request) = completion_request(&masked)?;
    let (head, word) = line.split_at(head.len());
    let kind = if matches!(request, Completion::Program(_)) { Completion::Program } else { Completion::Path };
    Some((head, kind(unescape(word))))
}

/// The line with `answer` in place of all that follows `head`.
pub fn finish(line: &str, head: &str, answer: &str) -> String {
    if !line.starts_with('!') {
        return format!("{head}{answer}");
    }
    let home = if line[head.len()..].starts_with("~/") && answer.starts_with("~/") { "~/" } else { "" };
    let mut finished = format!("{head}{home}");
    for c in answer[home.len()..].chars() {
        if c.is_ascii() && !c.is_ascii_alphanumeric() && !"/._-+,:@%".contains(c) {
            finished.push('\\');
        }
        finished.push(c);
    }
    finished
}

fn unescape(word: &str) -> String {
    let mut chars = word.chars();
    std::iter::from_fn(|| chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) })).collect()
}

#[derive(Default)]
pub struct Menu {
    candidates: Vec<Candidate>,
    chosen: Option<usize>,
}

impl Menu {
    pub fn of_lines(lines: impl Iterator<Item = String>) -> Self {
        Self {
            candidates: lines.map(|line| Candidate { line, about: String::new() }).collect(),
            chosen: None,
        }
    }

    /// All that can be known without asking the target.
    pub fn for_slash(line: &str, cx: &Cx) -> Self {
        let names = match line.split_once(' ') {
            _ if !line.starts_with('/') => Vec::new(),
            Some(("/layout", _)) => cx.look.layouts.keys().map(|name| format!("/layout {name}")).collect(),
            Some(("/theme", _)) => {
                cx.look.theme_names().iter().map(|name| format!("/theme {name}")).collect()
            }
            _ => return Self { candidates: complete_slash(line, &cx.host.tools()), chosen: None },
        };
        Self::of_lines(names.into_iter().filter(|name| name.starts_with(line)))
    }

    pub fn len(&self) -> usize {
        self.candidates.len()
    }

    /// What all the candidates begin with.
    pub fn common_start(&self) -> &str {
        let Some((first, rest)) = self.candidates.split_first() else { return "" };
        let differs = |(at, c): &(usize, char)| rest.iter().any(|other| !other.line[*at..].starts_with(*c));
        let Some((end, _)) = first.line.char_indices().find(differs) else { return &first.line };
        // Half of an escape would swallow the next key.
        let backslashes = first.line[..end].bytes().rev().take_while(|&byte| byte == b'\\').count();
        &first.line[..end - backslashes % 2]
    }

    /// Chooses the next or the previous candidate, and returns its line.
    pub fn step(&mut self, forwards: bool) -> Option<&str> {
        let last = self.len().checked_sub(1)?;
        let chosen = match (self.chosen, forwards) {
            (Some(at), true) if at < last => at + 1,
            (Some(at @ 1..), false) => at - 1,
            (_, true) => 0,
            (_, false) => last,
        };
        self.chosen = Some(chosen);
        Some(&self.candidates[chosen].line)
    }

    pub fn draw(&self, input: Rect, buf: &mut Buffer, cx: &Cx) {
        let rows = self.len().min(MAX_ROWS).min(usize::from(input.y).saturating_sub(2));
        if rows == 0 {
            return;
        }
        let first = self.chosen.map_or(0, |at| (at + 1).saturating_sub(rows));
        let shown = &self.candidates[first..first + rows];
        let start = if self.len() == 1 { self.common_start().trim_end() } else { self.common_start() };
        let word_start = start.rfind(' ').map_or(0, |space| space + 1);
        let words: Vec<_> =
            shown.iter().map(|candidate| text::one_line(&candidate.line[word_start..])).collect();
        let column = words.iter().map(|word| text::width(word)).max().unwrap_or(0).max(20);
        let has_about = shown.iter().any(|candidate| !candidate.about.is_empty());
        let width = if has_about { 100 } else { column.min(96) as u16 + 4 };
        let area = Rect::new(input.x, input.y - rows as u16 - 2, input.width.min(width), rows as u16 + 2);
        let footer = if self.len() > rows { format!("{} in all", self.len()) } else { String::new() };
        let inside = frame::popup(area, "", &footer, cx.theme.border, buf, cx);
        for (at, row) in inside.rows().enumerate() {
            let about = text::fit(
                &text::one_line(&shown[at].about),
                usize::from(row.width).saturating_sub(column + 2),
            );
            let line = vec![text::pad(&words[at], column + 2).into(), Span::styled(about, cx.theme.dim)];
            text::paint(buf, row, &Line::from(line));
            if self.chosen == Some(first + at) {
                buf.set_style(row, cx.theme.selection);
            }
        }
    }
}
