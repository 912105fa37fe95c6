//! Each command that ran on the target, with its time, output, status and duration.

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::protocol::event::{Actor, Seq};
use crate::protocol::wire::Status;
use crate::state::wire::WireCommand;
use crate::text::head_and_tail;
use crate::ui::cx::Cx;
use crate::ui::look::theme::Theme;
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::document::{Document, Stamp};
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Hit, View};

pub const KIND: Kind = Kind { title: "Wire", new: || Box::<Wire>::default(), actions: &[] };

/// Of a folded command's output, from its end.
const PREVIEW_LINES: usize = 3;
const PREVIEW_BYTES: usize = 2048;

#[derive(Default)]
struct Wire {
    document: Document,
    open: BTreeSet<Seq>,
}

impl Wire {
    fn toggle(&mut self) {
        let Some((seq, first_row)) = self.document.block_at(self.document.view.cursor()) else { return };
        if !self.open.remove(&seq) {
            self.open.insert(seq);
        }
        self.document.view.move_to(first_row);
        self.document.view.hold();
    }
}

impl Pane for Wire {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        // The tail of a flood would run away under the reader's eyes.
        let held = if self.document.view.is_following() { Vec::new() } else { self.document.in_sight() };
        let blocks = cx.state.wire.commands.iter().map(|command| {
            let is_open = self.open.contains(&command.seq);
            let is_flooding = command.end.is_none() && (command.skipped > 0 || !is_open);
            let held = held.iter().find(|stamp| stamp.id == command.seq && is_flooding);
            let changed = held.map_or(command.changed, |stamp| stamp.changed);
            (Stamp { id: command.seq, changed, variant: is_open.into() }, (command, is_open))
        });
        let lay_out = |(command, is_open), width| lay_out(command, is_open, width, cx.theme);
        self.document.update(text::inset(area), cx, blocks, lay_out);
        self.document.draw(text::inset(area), buf, cx);
        if self.document.len() == 0 {
            text::placeholder(buf, area, "Each command that runs on the target shows here.", cx.theme.dim);
        }
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.document.view)
    }

    fn row_text(&self, row: usize, _: &Cx) -> String {
        self.document.row_text(row)
    }

    fn activate(&mut self, _: &mut Cx) {
        self.toggle();
    }

    fn click(&mut self, hit: Hit, _: &mut Cx) {
        if self.document.block_at(hit.row).is_some_and(|(_, first_row)| first_row == hit.row) {
            self.toggle();
        }
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        let (seq, _) = self.document.block_at(self.document.view.cursor())?;
        let command = cx.state.wire.commands.iter().find(|command| command.seq == seq)?;
        let status = command.end.as_ref().map_or("still running".into(), |(status, _)| status.to_string());
        let output = text::clean_lines(&String::from_utf8_lossy(&command.tail)).join("\n");
        let (command, output) = (head_and_tail(&command.command, 500), head_and_tail(&output, 2000));
        Some(format!("What does this outcome of `{command}` mean? ({status})\n{output}"))
    }

    fn hints(&self, _: &Cx) -> Vec<Hint> {
        vec![
            ("view.activate", "fold"),
            ("agent.ask_about", "ask"),
            ("view.search", "search"),
            ("view.copy", "copy"),
        ]
    }
}

fn lay_out(command: &WireCommand, is_open: bool, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let status = match &command.end {
        None => Span::styled("running", theme.warning),
        Some((Status::Exited(0), micros)) => {
            Span::styled(format!("✓ {}", text::duration(*micros)), theme.success)
        }
        Some((status, micros)) => {
            Span::styled(format!("✗ {status}, {}", text::duration(*micros)), theme.error)
        }
    };
    let time = format!("{}.{} ", text::clock(command.started), command.started / 100_000 % 10);
    let room = width.saturating_sub(time.len() + text::width(&status.content) + 1);
    let title = format!("$ {}", text::one_line(&head_and_tail(&command.command, 1000)));
    let style = match command.actor {
        Actor::User => theme.question,
        Actor::Agent | Actor::Client => theme.tool,
        Actor::System => Style::new(),
    };
    let head =
        vec![Span::styled(time, theme.dim), Span::styled(text::pad(&title, room), style), " ".into(), status];
    let mut lines = vec![Line::from(head)];
    if !is_open {
        lines.extend(preview(command, width).map(|line| Span::styled(line, theme.dim).into()));
        return lines;
    }
    let body = |text: &str, style| text::paragraph(text, style, "  ".into(), width);
    if text::width(&title) > room || command.command.contains('\n') {
        lines.extend(body(&head_and_tail(&command.command, 16 * 1024), style));
    }
    if command.skipped > 0 {
        lines.extend(body(&format!("… {} earlier bytes are not shown", command.skipped), theme.dim));
    }
    lines.extend(body(&String::from_utf8_lossy(&command.tail), Style::new()));
    lines
}

fn preview(command: &WireCommand, width: usize) -> impl Iterator<Item = String> {
    let start = command.tail.len().saturating_sub(PREVIEW_BYTES);
    let output = text::clean_lines(&String::from_utf8_lossy(&command.tail[start..]));
    let first = output.len().saturating_sub(PREVIEW_LINES);
    let has_more = first > 0 || start > 0 || command.skipped > 0;
    output.into_iter().skip(first).enumerate().map(move |(at, line)| {
        text::fit(&format!("{} {line}", if at == 0 && has_more { '⋮' } else { ' ' }), width)
    })
}
