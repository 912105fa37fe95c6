//! The flame graph. It rises from the outermost callers, and when inverted hangs from the hot functions.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use super::explorer::Explorer;
use super::facet::{Direction, Facet};
use super::{paint, words};
use crate::profile::symbol::fit;
use crate::profile::{NodeId, ROOT, colour};
use crate::ui::cx::Cx;
use crate::ui::pane::Hint;
use crate::ui::widgets::text;

/// The graph zooms by itself to make a selected frame at least this many cells wide.
const SELECTED_CELLS: f64 = 1.0;

#[derive(Default)]
pub struct Flame {
    area: Rect,
    /// The depth of the row nearest the root.
    first_depth: usize,
    /// The selection that was last scrolled into sight, and the height at that time.
    revealed: Option<(u64, bool, NodeId, u16)>,
}

/// A frame on the screen.
struct Span {
    frame: NodeId,
    depth: usize,
    left: u16,
    right: u16,
}

impl Flame {
    /// By depth, then from the left.
    fn spans(&self, explorer: &Explorer) -> Vec<Span> {
        let (tree, cells) = (explorer.tree(), f64::from(self.area.width.max(1)));
        let extent = |frame| tree.frame(frame).cost.extent(tree.total());
        let shows_selection =
            |zoom: &NodeId| extent(explorer.frame) * cells >= extent(*zoom) * SELECTED_CELLS;
        let mut closer = tree.path(explorer.frame).into_iter().skip_while(|&frame| frame != explorer.zoom);
        let zoom = closer.find(shows_selection).unwrap_or(explorer.zoom);
        let bars = tree.layout(zoom, 0.5 / cells).into_iter().map(|bar| {
            let [left, right] = [bar.left, bar.right].map(|edge| (edge * cells + 1e-6).round() as u16);
            Span { frame: bar.frame, depth: bar.depth, left, right: right.min(self.area.width) }
        });
        // A frame that rounds to nothing has children that do too.
        bars.filter(|span| span.left < span.right).collect()
    }

    fn row_of(&self, depth: usize, explorer: &Explorer) -> Option<u16> {
        let row =
            u16::try_from(depth.checked_sub(self.first_depth)?).ok().filter(|&row| row < self.area.height)?;
        Some(if explorer.is_inverted() { self.area.y + row } else { self.area.bottom() - 1 - row })
    }

    pub fn step(&mut self, direction: Direction, explorer: &mut Explorer) {
        let (tree, frame) = (explorer.tree(), explorer.frame);
        let outwards = if explorer.is_inverted() { Direction::Up } else { Direction::Down };
        let next = match direction {
            Direction::Left | Direction::Right => self.neighbour(direction == Direction::Right, explorer),
            _ if direction == outwards => Some(tree.frame(frame).parent),
            _ => {
                let towards_zoom = tree.path(explorer.zoom).into_iter().skip_while(|&it| it != frame).nth(1);
                towards_zoom.or(tree.children(frame).first().copied())
            }
        };
        if let Some(next) = next {
            explorer.select_frame(next);
        }
    }

    /// The next frame in the same row. Past the last one on the screen come its thinner siblings.
    fn neighbour(&self, is_right: bool, explorer: &Explorer) -> Option<NodeId> {
        let (tree, frame) = (explorer.tree(), explorer.frame);
        let beside = |row: &[NodeId]| {
            let at = row.iter().position(|&it| it == frame)?;
            row.get(at.checked_add_signed(if is_right { 1 } else { -1 })?).copied()
        };
        let depth = tree.path(frame).len() - 1;
        let row: Vec<_> =
            self.spans(explorer).iter().filter(|it| it.depth == depth).map(|it| it.frame).collect();
        beside(&row).or_else(|| beside(tree.children(tree.frame(frame).parent)))
    }

    fn scroll(&mut self, spans: &[Span], explorer: &Explorer) {
        let height = usize::from(self.area.height);
        let selection = (explorer.revision, explorer.is_inverted(), explorer.frame, self.area.height);
        if self.revealed.replace(selection) != Some(selection) {
            let (depth, margin) = (explorer.tree().path(explorer.frame).len() - 1, (height / 4).min(3));
            let at_least = (depth + margin + 1).saturating_sub(height);
            self.first_depth = self.first_depth.min(depth.saturating_sub(margin)).max(at_least);
        }
        let rows = spans.last().map_or(0, |span| span.depth + 1);
        self.first_depth = self.first_depth.min(rows.saturating_sub(height));
    }

    /// In the room that the graph leaves.
    fn draw_notes(&self, rows_used: usize, explorer: &Explorer, buf: &mut Buffer, cx: &Cx) {
        let free = usize::from(self.area.height).saturating_sub(rows_used + 1);
        let (mark, columns) =
            (ratatui::text::Span::styled(" ! ", cx.theme.warning), usize::from(self.area.width));
        let notes = explorer.stored.notes.iter();
        let lines = notes.flat_map(|note| text::paragraph(note, cx.theme.dim, mark.clone(), columns));
        let lines: Vec<_> = lines.take(free).collect();
        let height = lines.len() as u16;
        let y = if explorer.is_inverted() { self.area.bottom() - height } else { self.area.y };
        text::paint_rows(buf, Rect { y, height, ..self.area }, &lines);
    }
}

impl Facet for Flame {
    fn draw(&mut self, explorer: &mut Explorer, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let tree = explorer.tree();
        let costs = [("total", tree.frame(explorer.frame).cost), ("self", tree.own(explorer.frame))];
        let costs = match explorer.is_inverted() {
            true => &[("this path", costs[0].1)],
            false => &costs[..],
        };
        self.area = paint::frame(area, &words::selection(costs, area.width, explorer, cx), explorer, buf, cx);
        let spans = self.spans(explorer);
        self.scroll(&spans, explorer);
        self.draw_notes(spans.last().map_or(0, |span| span.depth + 1 - self.first_depth), explorer, buf, cx);
        for span in spans {
            let Some(y) = self.row_of(span.depth, explorer) else { continue };
            let (frame, is_selected) = (tree.frame(span.frame), span.frame == explorer.frame);
            let rgb = match explorer.baseline {
                Some(_) => colour::change(frame.cost.change(tree.total()), explorer.largest_change),
                None if span.frame == ROOT => colour::NEUTRAL,
                None => colour::flame(explorer.profile.function(frame.function)),
            };
            let bar = Rect::new(self.area.x + span.left, y, span.right - span.left, 1);
            let room = usize::from(bar.width) - 1;
            let mut label = if room < 3 {
                String::new()
            } else {
                fit(&words::name(frame.function, explorer), room, "…")
            };
            let share = words::share(frame.cost, explorer);
            if text::width(&label) + text::width(&share) + 2 <= room {
                label = format!("{label} {share}");
            }
            buf.set_style(bar, paint::block(rgb, frame.function, is_selected, explorer, cx));
            text::paint(
                buf,
                bar,
                &Line::from([if is_selected { paint::SELECTED } else { "▏" }, &label].concat()),
            );
        }
    }

    fn detail(&self, explorer: &Explorer) -> String {
        let marks = [(explorer.is_inverted(), "inverted · "), (explorer.zoom != ROOT, "zoomed · ")];
        marks.iter().filter(|(holds, _)| *holds).map(|(_, mark)| *mark).collect::<String>()
            + &words::scope(explorer)
    }

    fn wheel(&mut self, explorer: &Explorer, rows: isize) {
        self.first_depth =
            self.first_depth.saturating_add_signed(if explorer.is_inverted() { rows } else { -rows });
    }

    /// A click selects, and a second one zooms.
    fn press(&mut self, explorer: &mut Explorer, at: Position) {
        let x = at.x.wrapping_sub(self.area.x);
        let is_hit = |span: &Span| {
            self.row_of(span.depth, explorer) == Some(at.y) && (span.left..span.right).contains(&x)
        };
        match self.spans(explorer).into_iter().find(is_hit) {
            Some(span) if span.frame == explorer.frame => explorer.zoom = span.frame,
            Some(span) => {
                explorer.select_frame(span.frame);
                // The graph stays put under the pointer.
                self.revealed = self
                    .revealed
                    .map(|(revision, inverted, _, height)| (revision, inverted, span.frame, height));
            }
            None => {}
        }
    }

    fn hints(&self, explorer: &Explorer) -> Vec<Hint> {
        let zoom = match explorer.zoom == explorer.frame && explorer.zoom != ROOT {
            true => ("profile.zoom_out", "zoom out"),
            false => ("profile.zoom_in", "zoom"),
        };
        let search = if explorer.search.is_some() {
            ("profile.next_match", "next match")
        } else {
            ("profile.search", "search")
        };
        let rest = [
            ("agent.ask_about", "ask"),
            ("profile.invert", "invert"),
            ("profile.thread", "thread"),
            ("pane.next_tab", "next view"),
        ];
        [&[("view.activate", "source"), zoom, search], &rest[..]].concat()
    }
}
