//! The sortable table of self and total time.

use std::cmp::Reverse;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::explorer::Explorer;
use super::facet::{Facet, with};
use super::{paint, words};
use crate::profile::symbol::fit;
use crate::profile::units::{percent, points};
use crate::profile::{colour, diff, table};
use crate::ui::cx::{Cx, Workspace};
use crate::ui::pane::Hint;
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Row, View};

/// A smaller share, or change of share, gets no colour.
const FAINTEST: f64 = 0.005;
const FIGURE: usize = 8;
const LIBRARY: usize = 18;
/// A narrower pane has no room for the amount and the library.
const WIDE: u16 = 76;

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Change,
    Before,
    Own,
    Total,
    Amount,
    Name,
    Library,
}

#[derive(Default)]
pub struct Functions {
    view: View,
    /// `None` is the first column.
    sorted_by: Option<Column>,
    is_reversed: bool,
    rows: Vec<table::Row>,
    /// The revision that `rows` is sorted for.
    known: Option<u64>,
    /// Where the cursor was left, to notice when the user has moved it.
    cursor: usize,
    header: Rect,
}

impl Column {
    fn title(self, explorer: &Explorer) -> &'static str {
        match self {
            Self::Change => "Change",
            Self::Before => "Before",
            Self::Own => "Self",
            Self::Total => "Total",
            Self::Amount if explorer.is_timed => "Time",
            Self::Amount => "Count",
            Self::Name => "Function",
            Self::Library => "Library",
        }
    }

    fn cell(self, text: &str, width: usize) -> String {
        match self {
            Self::Name | Self::Library => format!(" {}", text::pad(text, width.saturating_sub(1))),
            _ => format!("{text:>0$} ", width - 1),
        }
    }
}

impl Functions {
    /// Each with the cells that it takes.
    fn columns(&self, explorer: &Explorer) -> Vec<(Column, Range<usize>)> {
        let (is_comparison, is_wide) = (explorer.baseline.is_some(), self.header.width >= WIDE);
        let mut widths = vec![
            (Column::Change, FIGURE * usize::from(is_comparison)),
            (Column::Before, FIGURE * usize::from(is_comparison)),
            (Column::Own, FIGURE),
            (Column::Total, FIGURE * usize::from(!is_comparison || self.header.width >= WIDE + 20)),
            (Column::Amount, usize::from(is_wide) * if is_comparison { 20 } else { 11 }),
            (Column::Name, 0),
            (Column::Library, LIBRARY * usize::from(is_wide && !is_comparison)),
        ];
        widths[5].1 =
            usize::from(self.header.width).saturating_sub(widths.iter().map(|it| it.1).sum()).max(12);
        let mut end = 0;
        let place = |(column, width)| {
            end += width;
            (column, end - width..end)
        };
        widths.into_iter().filter(|(_, width)| *width > 0).map(place).collect()
    }

    fn column(&self, explorer: &Explorer) -> Column {
        let columns = self.columns(explorer);
        self.sorted_by
            .filter(|chosen| columns.iter().any(|(column, _)| column == chosen))
            .unwrap_or(columns[0].0)
    }

    pub fn sort_by_next(&mut self, explorer: &Explorer) {
        let columns =
            self.columns(explorer).into_iter().map(|(column, _)| column).filter(|it| *it != Column::Amount);
        let now = self.column(explorer);
        (self.sorted_by, self.is_reversed, self.known) =
            (columns.skip_while(|it| *it != now).nth(1), false, None);
    }

    pub fn reverse(&mut self) {
        (self.is_reversed, self.known) = (!self.is_reversed, None);
    }

    fn sort(&mut self, explorer: &Explorer) {
        let function = |row: &table::Row| explorer.profile.function(row.function);
        self.rows = explorer.rows.clone();
        match self.column(explorer) {
            Column::Change => diff::sort_by_change(&mut self.rows, explorer.whole()),
            Column::Before => self.rows.sort_by_key(|row| Reverse(row.own.before)),
            Column::Own | Column::Amount => {}
            Column::Total => self.rows.sort_by_key(|row| Reverse(row.total.weight)),
            Column::Name => self.rows.sort_by_cached_key(|row| function(row).short_name().to_lowercase()),
            Column::Library => self.rows.sort_by_key(|row| function(row).library_name()),
        }
        if self.is_reversed {
            self.rows.reverse();
        }
    }

    /// Each cell's column and text.
    fn cells(&self, row: &table::Row, explorer: &Explorer) -> impl Iterator<Item = (Column, String)> {
        let whole = explorer.whole();
        self.columns(explorer).into_iter().map(move |(column, cells)| {
            let text = match column {
                Column::Change => points(row.own.change(whole)),
                Column::Before => percent(row.own.share_before(whole)),
                Column::Own => percent(row.own.share(whole)),
                Column::Total => percent(row.total.share(whole)),
                Column::Amount => words::amount(row.own, explorer),
                Column::Name => fit(&words::name(row.function, explorer), cells.len() - 1, "…"),
                Column::Library => text::one_line(explorer.profile.function(row.function).library_name()),
            };
            (column, column.cell(&text, cells.len()))
        })
    }

    fn line(&self, row: &table::Row, peak: f64, explorer: &Explorer, cx: &Cx) -> Line<'static> {
        let level = row.own.change(explorer.whole());
        let styled = |(column, text)| {
            let style = match column {
                _ if level.abs() < FAINTEST && matches!(column, Column::Change | Column::Own) => Style::new(),
                Column::Change => paint::fill(colour::change(level, peak), cx).unwrap_or_default(),
                Column::Own if explorer.baseline.is_none() => {
                    paint::fill(colour::heat(level / peak), cx).unwrap_or_default()
                }
                Column::Name if explorer.is_match(row.function) => cx.theme.search_match,
                Column::Amount | Column::Library => cx.theme.dim,
                _ => Style::new(),
            };
            Span::styled(text, style)
        };
        self.cells(row, explorer).map(styled).collect()
    }
}

impl Facet for Functions {
    fn catch_up(&mut self, explorer: &mut Explorer) {
        if self.known.replace(explorer.revision) != Some(explorer.revision) {
            self.sort(explorer);
            self.view.set_len(self.rows.len());
        } else if self.view.cursor() != self.cursor
            && let Some(row) = self.rows.get(self.view.cursor())
        {
            explorer.select_function(row.function);
        }
        let is_on_selection =
            self.rows.get(self.view.cursor()).is_some_and(|row| row.function == explorer.function());
        if !is_on_selection {
            self.view
                .reveal(self.rows.iter().position(|row| row.function == explorer.function()).unwrap_or(0));
        }
        self.cursor = self.view.cursor();
    }

    fn draw(&mut self, explorer: &mut Explorer, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        self.header = Rect { height: 1, ..area };
        let sorted_by = self.column(explorer);
        let title = |(column, cells): (Column, Range<usize>)| {
            let (mark, style) = match (
                column == sorted_by,
                self.is_reversed != matches!(column, Column::Name | Column::Library),
            ) {
                (false, _) => ("", cx.theme.dim),
                (true, is_rising) => (if is_rising { "↑" } else { "↓" }, cx.theme.title),
            };
            Span::styled(column.cell(&format!("{mark}{}", column.title(explorer)), cells.len()), style)
        };
        text::paint(buf, self.header, &self.columns(explorer).into_iter().map(title).collect());

        let peak = self.rows.iter().map(|row| row.own.change(explorer.whole()).abs()).fold(0.0, f64::max);
        let mut view = std::mem::take(&mut self.view);
        view.draw(
            Rect { y: area.y + 1, height: area.height - 1, ..area },
            buf,
            cx,
            self.rows.len(),
            |index| {
                let row = &self.rows[index];
                let emphasis = if row.function == explorer.function() {
                    cx.theme.title.patch(cx.theme.cursor_row)
                } else {
                    Style::new()
                };
                Row { line: self.line(row, peak, explorer, cx), emphasis, ..Row::default() }
            },
        );
        self.view = view;
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, explorer: &Explorer, row: usize) -> String {
        self.rows
            .get(row)
            .into_iter()
            .flat_map(|row| self.cells(row, explorer))
            .map(|(_, text)| text)
            .collect()
    }

    /// A click on a title sorts by it, and a second one the other way round.
    fn press(&mut self, explorer: &mut Explorer, at: Position) {
        if !self.header.contains(at) {
            return;
        }
        let x = usize::from(at.x - self.header.x);
        if let Some((column, _)) = self.columns(explorer).into_iter().find(|(_, cells)| cells.contains(&x)) {
            self.is_reversed = column == self.column(explorer) && !self.is_reversed;
            (self.sorted_by, self.known) = (Some(column), None);
        }
    }

    fn hints(&self, _: &Explorer) -> Vec<Hint> {
        let rest = [("agent.ask_about", "ask"), ("profile.thread", "thread"), ("pane.next_tab", "next view")];
        [&[("view.activate", "source"), ("profile.sort", "sort"), ("profile.search", "search")], &rest[..]]
            .concat()
    }
}

/// Goes through the table, whose cursor may have moved since the last frame.
pub(super) fn explore<T>(
    ide: &mut dyn Workspace,
    cx: &mut Cx,
    change: impl FnOnce(&mut Explorer) -> T,
) -> Option<T> {
    with(ide, cx, |_: &mut Functions, explorer| change(explorer))
}
