//! Scrolling, a cursor, search and selection over rows. Only the visible rows are ever asked for.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use regex::{Regex, RegexBuilder};

use super::text;
use crate::ui::cx::Cx;

#[derive(Default)]
pub struct Row {
    /// Stays put when the text scrolls sideways, and is not searched or copied.
    pub gutter: Line<'static>,
    /// Its own style fills the width of the pane.
    pub line: Line<'static>,
    /// Laid over the whole row, above the cursor's style.
    pub emphasis: Style,
}

impl From<Line<'static>> for Row {
    fn from(line: Line<'static>) -> Self {
        Self { line, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hit {
    pub row: usize,
    /// `None` in the gutter.
    pub column: Option<usize>,
}

#[derive(Clone, Copy)]
enum Selection {
    /// From this row to the cursor.
    Rows(usize),
    /// From one row and column to another, both included.
    Cells((usize, usize), (usize, usize)),
}

#[derive(Default)]
pub struct View {
    top: usize,
    left: usize,
    cursor: usize,
    len: usize,
    area: Rect,
    gutter: u16,
    /// A stream, which shows its end unless the user is reading further up.
    is_stream: bool,
    reading: bool,
    /// The row last revealed, until the user moves.
    pinned: Option<usize>,
    selection: Option<Selection>,
    search: Option<Regex>,
}

impl View {
    pub fn stream() -> Self {
        Self { is_stream: true, ..Self::default() }
    }

    pub fn cursor(&self) -> usize {
        self.cursor
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn height(&self) -> usize {
        self.area.height.into()
    }

    pub fn visible(&self) -> Range<usize> {
        self.top..self.len.min(self.top + self.height())
    }

    pub fn is_following(&self) -> bool {
        self.is_stream && !self.reading && self.selection.is_none()
    }

    /// How many rows of a stream wait below the screen.
    pub fn unread(&self) -> usize {
        if self.is_stream { self.len.saturating_sub(self.visible().end) } else { 0 }
    }

    /// Keeps a stream where it is, even at its end.
    pub fn hold(&mut self) {
        self.reading = true;
    }

    pub fn follow(&mut self) {
        (self.reading, self.selection, self.pinned) = (false, None, None);
    }

    fn last_top(&self) -> usize {
        self.len.saturating_sub(self.height())
    }

    /// Moves the cursor, and scrolls as little as keeps it in sight.
    pub fn move_to(&mut self, row: usize) {
        self.pinned = None;
        self.cursor = row.min(self.len.saturating_sub(1));
        self.top = self.top.max((self.cursor + 1).saturating_sub(self.height())).min(self.cursor);
        self.reading = self.cursor + 1 < self.len;
        if let Some(Selection::Cells(..)) = self.selection {
            self.selection = None;
        }
    }

    pub fn move_by(&mut self, rows: isize) {
        self.move_to(self.cursor.saturating_add_signed(rows));
    }

    /// Puts the cursor on a row, which need not exist yet, in the middle half of the screen.
    ///
    /// Where the screen then stands depends on that row alone, so a replay finds the same place. It moves in
    /// strides, so stepping seldom scrolls.
    pub fn reveal(&mut self, row: usize) {
        (self.cursor, self.pinned, self.reading) = (row, Some(row), true);
    }

    /// Whether the user has not moved since `reveal`.
    pub fn is_pinned(&self) -> bool {
        self.pinned.is_some()
    }

    /// For a change of content that keys may meet before the next draw.
    pub fn set_len(&mut self, len: usize) {
        self.len = len;
    }

    /// Scrolls, and drags the cursor along only if it would leave the screen.
    pub fn scroll_by(&mut self, rows: isize) {
        self.pinned = None;
        self.top = self.top.saturating_add_signed(rows).min(self.last_top());
        self.cursor = self.cursor.min(self.visible().end.saturating_sub(1)).max(self.top);
        self.reading = self.top < self.last_top();
    }

    /// Moves the screen and the cursor together, by halves of the screen.
    pub fn page(&mut self, halves: isize) {
        let rows = halves * (self.height().saturating_sub(1) / 2).max(1) as isize;
        let cursor = self.cursor.saturating_add_signed(rows);
        self.scroll_by(rows);
        self.move_to(cursor);
    }

    pub fn scroll_sideways(&mut self, columns: isize) {
        self.left = self.left.saturating_add_signed(columns);
    }

    /// Rows came or went above: `moved` gives each old row its new number.
    pub fn renumber(&mut self, moved: impl Fn(usize) -> usize) {
        (self.top, self.cursor, self.pinned) = (moved(self.top), moved(self.cursor), self.pinned.map(&moved));
        self.selection = self.selection.map(|selection| match selection {
            Selection::Rows(row) => Selection::Rows(moved(row)),
            Selection::Cells(a, b) => Selection::Cells((moved(a.0), a.1), (moved(b.0), b.1)),
        });
    }

    pub fn hit(&self, at: Position) -> Option<Hit> {
        let row = self.top + usize::from(at.y.checked_sub(self.area.y)?);
        let column = at.x.checked_sub(self.area.x + self.gutter).map(|x| self.left + usize::from(x));
        (self.area.contains(at) && row < self.len).then_some(Hit { row, column })
    }

    pub fn toggle_selection(&mut self) {
        self.selection = self.selection.is_none().then_some(Selection::Rows(self.cursor));
    }

    /// Selects from `from` to the pointer, and scrolls when that is past an edge.
    pub fn drag(&mut self, from: Hit, to: Position) {
        let row = self.top.saturating_add_signed(to.y as isize - self.area.y as isize);
        self.move_to(row);
        let column = self.left + usize::from(to.x.saturating_sub(self.area.x + self.gutter));
        self.selection = Some(Selection::Cells((from.row, from.column.unwrap_or(0)), (self.cursor, column)));
    }

    /// The selected rows, if there is a selection.
    pub fn selected_rows(&self) -> Option<Range<usize>> {
        let (a, b) = match self.selection? {
            Selection::Rows(row) => (row, self.cursor),
            Selection::Cells(a, b) => (a.0, b.0),
        };
        Some(a.min(b)..self.len.min(a.max(b) + 1))
    }

    pub fn selected_columns(&self, row: usize) -> Range<usize> {
        let Some(Selection::Cells(a, b)) = self.selection else { return 0..usize::MAX };
        let (start, end) = (a.min(b), a.max(b));
        (if row == start.0 { start.1 } else { 0 })..(if row == end.0 { end.1 + 1 } else { usize::MAX })
    }

    pub fn clear_selection(&mut self) {
        self.selection = None;
    }

    pub fn search(&self) -> Option<&Regex> {
        self.search.as_ref()
    }

    /// Plain text, in any case unless it has a capital. Empty text ends the search.
    pub fn set_search(&mut self, text: &str) {
        let any_case = !text.contains(char::is_uppercase);
        let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(any_case).build();
        self.search = pattern.ok().filter(|_| !text.is_empty());
    }

    /// Scrolls sideways, if need be, to show these columns.
    pub fn reveal_columns(&mut self, columns: Range<usize>) {
        let room = usize::from(self.area.width.saturating_sub(self.gutter));
        self.left = if columns.end <= room { 0 } else { columns.start.saturating_sub(room / 2) };
    }

    /// Takes the size of the pane and of its content. `draw` does this too.
    pub fn place(&mut self, area: Rect, len: usize) {
        let is_resized = area.height != self.area.height;
        (self.area, self.len) = (area, len);
        if self.is_following() {
            (self.top, self.cursor) = (self.last_top(), len);
        }
        self.cursor = self.pinned.unwrap_or(self.cursor).min(len.saturating_sub(1));
        if self.is_pinned() {
            let stride = (self.height() / 2).max(1);
            self.top = (self.cursor - self.cursor % stride)
                .saturating_sub((self.height() + 1).saturating_sub(stride) / 2);
        } else if is_resized && !self.visible().contains(&self.cursor) {
            self.top = self.cursor.saturating_sub(self.height() / 2);
        }
        self.top = self.top.min(self.last_top());
    }

    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &Cx, len: usize, row: impl FnMut(usize) -> Row) {
        self.place(area, len);
        let rows: Vec<Row> = self.visible().map(row).collect();
        self.gutter =
            rows.first().map_or(0, |row| text::line_width(&row.gutter).min(area.width.into()) as u16);
        let room = area.width - self.gutter;
        if self.left > 0 {
            let widest = rows.iter().map(|row| text::line_width(&row.line)).max().unwrap_or(0);
            self.left = self.left.min(widest.saturating_sub(room.into()));
        }
        let selected = self.selected_rows().unwrap_or_default();
        for ((index, row), whole) in self.visible().zip(&rows).zip(area.rows()) {
            let body = Rect { x: whole.x + self.gutter, width: room, ..whole };
            lay_over(buf, body, row.line.style);
            text::paint(buf, whole, &row.gutter);
            text::paint_from(buf, body, &row.line, self.left);
            if cx.focused && index == self.cursor {
                buf.set_style(whole, cx.theme.cursor_row);
            }
            lay_over(buf, whole, row.emphasis);
            if selected.contains(&index) {
                self.mark(buf, body, self.selected_columns(index), cx.theme.selection);
            }
            if let Some(search) = &self.search {
                let plain = text::slice(&text::plain(&row.line), 0..self.left + 2 * usize::from(room));
                for found in search.find_iter(&plain) {
                    self.mark(buf, body, text::columns(&plain, found.range()), cx.theme.search_match);
                }
            }
        }
    }

    fn mark(&self, buf: &mut Buffer, body: Rect, columns: Range<usize>, style: Style) {
        let on_screen = |column: usize| column.saturating_sub(self.left).min(body.width.into()) as u16;
        let (start, end) = (on_screen(columns.start), on_screen(columns.end));
        buf.set_style(Rect { x: body.x + start, width: end.saturating_sub(start), ..body }, style);
    }
}

/// Most rows have no style of their own, and a pass over their cells adds up.
fn lay_over(buf: &mut Buffer, area: Rect, style: Style) {
    if style != Style::new() {
        buf.set_style(area, style);
    }
}
