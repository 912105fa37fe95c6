//! The differences between an experiment's snapshots of memory.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::experiment::{stamp, wrapped};
use crate::protocol::event::Seq;
use crate::protocol::lab::{Snapshot, show};
use crate::ui::cx::Cx;
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::document::Document;
use crate::ui::widgets::text;
use crate::ui::widgets::view::View;

pub const KIND: Kind = Kind { title: "Snapshots", new: || Box::<Snapshots>::default(), actions: &[] };

#[derive(Default)]
struct Snapshots {
    document: Document,
    seen: Seq,
}

fn snapshot_lines(snapshot: &Snapshot, width: usize, cx: &Cx) -> Vec<Line<'static>> {
    let mut lines =
        wrapped(vec![Span::styled(text::one_line(&snapshot.headline()), cx.theme.accent)], 0, width);
    let changes = snapshot.telling_changes(usize::MAX);
    for change in changes {
        let value = |value, style| Span::styled(text::one_line(&show(value)), style);
        let name = Span::raw(format!("{}  ", text::one_line(&change.field)));
        let spans = vec![
            name,
            value(&change.old, cx.theme.removed),
            " → ".into(),
            value(&change.new, cx.theme.added),
        ];
        lines.extend(wrapped(spans, 2, width));
    }
    let rest = snapshot.changed.saturating_sub(changes.len() as u64);
    lines.extend((rest > 0).then(|| Line::styled(format!("   … and {rest} more"), cx.theme.dim)));
    lines
}

impl Pane for Snapshots {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let snapshots = &cx.state.lab.snapshots;
        // Newest first, since a long list of changes is read from its start.
        let stamped = snapshots.iter().rev().map(|(seq, snapshot)| (stamp(*seq), snapshot));
        self.document.update(area, cx, stamped, |snapshot, width| snapshot_lines(snapshot, width, cx));
        let newest = snapshots.back().map_or(0, |(seq, _)| *seq);
        if std::mem::replace(&mut self.seen, newest) != newest {
            self.document.view = View::default();
        }
        self.document.draw(area, buf, cx);
        if snapshots.is_empty() {
            text::placeholder(
                buf,
                area,
                "Take two snapshots of the same memory to see which fields changed.",
                cx.theme.dim,
            );
        }
    }

    fn has_news(&self, cx: &Cx) -> bool {
        cx.state.lab.snapshots.back().is_some_and(|(seq, _)| *seq > self.seen)
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.document.view)
    }

    fn row_text(&self, row: usize, _: &Cx) -> String {
        self.document.row_text(row)
    }

    fn question(&self, _: &Cx) -> Option<String> {
        let row = self.document.row_text(self.document.view.cursor());
        row.contains('→').then(|| format!("Between two snapshots: {}. What changed it?", row.trim()))
    }

    fn hints(&self, cx: &Cx) -> Vec<Hint> {
        let own: &[Hint] = if cx.is_live() {
            &[
                ("experiment.snapshot", "snapshot"),
                ("experiment.snapshot_again", "again"),
                ("experiment.run", "run"),
            ]
        } else {
            &[]
        };
        own.iter().copied().chain([("view.search", "search"), ("view.copy", "copy")]).collect()
    }
}
