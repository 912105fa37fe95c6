//! Measures, cuts, wraps and paints text by the columns that it takes on the screen.

use std::borrow::Cow;
use std::ops::Range;

use ratatui::buffer::{Buffer, CellWidth};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

pub use crate::text::clock;
use crate::text::printable;

const TAB_STOP: usize = 8;

/// Each grapheme with its width. Control characters have none, and are never painted.
fn cells(mut text: &str) -> impl Iterator<Item = (&str, usize)> {
    std::iter::from_fn(move || {
        let (cell, width) = match text.as_bytes() {
            // Most text needs no segmenting.
            [b' '..=b'~'] | [b' '..=b'~', 0..=0x7f, ..] => (&text[..1], 1),
            _ => {
                let cell = text.graphemes(true).next()?;
                (cell, if cell.contains(char::is_control) { 0 } else { cell.cell_width().into() })
            }
        };
        text = &text[cell.len()..];
        Some((cell, width))
    })
}

/// Repeats a character of one column along `area`.
pub fn fill(buf: &mut Buffer, area: Rect, symbol: &str, style: Style) {
    area.intersection(buf.area).positions().for_each(|at| _ = buf[at].set_symbol(symbol).set_style(style));
}

pub fn width(text: &str) -> usize {
    cells(text).map(|(_, width)| width).sum()
}

pub fn line_width(line: &Line) -> usize {
    line.spans.iter().map(|span| width(&span.content)).sum()
}

pub fn plain(line: &Line) -> String {
    line.spans.iter().map(|span| &*span.content).collect()
}

/// Turns the tabs of one line into spaces.
pub fn expand_tabs(line: &str) -> Cow<'_, str> {
    if !line.contains('\t') {
        return line.into();
    }
    let (mut expanded, mut column) = (String::new(), 0);
    for (cell, width) in cells(line) {
        let gap = TAB_STOP - column % TAB_STOP;
        let (cell, width) = if cell == "\t" { (&"        "[..gap], gap) } else { (cell, width) };
        expanded.push_str(cell);
        column += width;
    }
    expanded.into()
}

/// The lines of untrusted text, with no escape codes or tabs.
pub fn clean_lines(text: &str) -> Vec<String> {
    printable(text).lines().map(|line| expand_tabs(line).into_owned()).collect()
}

/// Untrusted text as one line.
pub fn one_line(text: &str) -> String {
    printable(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The part of `text` that begins within `columns`.
pub fn slice(text: &str, columns: Range<usize>) -> String {
    let placed =
        cells(text).scan(0, |next, (cell, width)| Some((std::mem::replace(next, *next + width), cell)));
    placed
        .take_while(|(at, _)| *at < columns.end)
        .filter(|(at, _)| *at >= columns.start)
        .map(|(_, c)| c)
        .collect()
}

/// The columns that a range of bytes takes.
pub fn columns(text: &str, bytes: Range<usize>) -> Range<usize> {
    let start = width(&text[..bytes.start]);
    start..start + width(&text[bytes])
}

/// Cuts `text` to `max` columns, with an ellipsis if anything was cut.
pub fn fit(text: &str, max: usize) -> String {
    let mut used = 0;
    let mut kept: Vec<_> = cells(text)
        .take_while(|(_, width)| {
            used += width;
            used <= max
        })
        .collect();
    if used > max && max > 0 {
        let mut used: usize = kept.iter().map(|(_, width)| width).sum();
        while used >= max {
            used -= kept.pop().map_or(used, |(_, width)| width);
        }
        kept.push(("…", 1));
    }
    kept.into_iter().map(|(cell, _)| cell).collect()
}

/// `fit`, then spaces up to `columns`.
pub fn pad(text: &str, columns: usize) -> String {
    let text = fit(text, columns);
    format!("{text}{}", " ".repeat(columns - width(&text)))
}

/// Breaks a line at spaces, and within a word that is too long. `first` and `rest` begin the rows.
pub fn wrap(line: &Line, columns: usize, first: &Line<'static>, rest: &Line<'static>) -> Vec<Line<'static>> {
    let styled: Vec<_> = line
        .spans
        .iter()
        .flat_map(|span| cells(&span.content).map(|(cell, width)| (cell, width, span.style)))
        .collect();
    let (mut rows, mut left) = (Vec::new(), &styled[..]);
    while rows.is_empty() || !left.is_empty() {
        let mut row = if rows.is_empty() { first.clone() } else { rest.clone() }.style(line.style);
        let (room, mut used) = (columns.saturating_sub(line_width(&row)), 0);
        let fits = left.iter().take_while(|(_, width, _)| {
            used += width;
            used <= room
        });
        let mut end = fits.count().max(1).min(left.len());
        let mut next = end;
        if end < left.len() {
            let indent = left[..end].iter().take_while(|(cell, ..)| *cell == " ").count();
            if let Some(space) =
                left[..=end].iter().rposition(|(cell, ..)| *cell == " ").filter(|at| *at > indent)
            {
                end = space;
                next = space + left[space..].iter().take_while(|(cell, ..)| *cell == " ").count();
            }
        }
        for run in left[..end].chunk_by(|a, b| a.2 == b.2) {
            row.push_span(Span::styled(run.iter().map(|(cell, ..)| *cell).collect::<String>(), run[0].2));
        }
        rows.push(row);
        left = &left[next..];
    }
    rows
}

/// Wraps untrusted text in one style, hanging under `mark`.
pub fn paragraph(text: &str, style: Style, mark: Span<'static>, columns: usize) -> Vec<Line<'static>> {
    let indent = Line::raw(" ".repeat(width(&mark.content)));
    let mut first = Some(Line::from(mark));
    let rows = |line: String| {
        let first = first.take().unwrap_or_else(|| indent.clone());
        wrap(&Span::styled(line, style).into(), columns, &first, &indent)
    };
    clean_lines(text).into_iter().flat_map(rows).collect()
}

/// Lays `style` over a range of the line's bytes.
pub fn restyle(line: &mut Line<'static>, bytes: Range<usize>, style: Style) {
    let mut offset = 0;
    for span in std::mem::take(&mut line.spans) {
        let text = &*span.content;
        let [start, end] = [bytes.start, bytes.end].map(|at| at.saturating_sub(offset).min(text.len()));
        let parts = [
            (&text[..start], span.style),
            (&text[start..end], span.style.patch(style)),
            (&text[end..], span.style),
        ];
        let parts = parts.into_iter().filter(|(part, _)| !part.is_empty());
        line.spans.extend(parts.map(|(part, style)| Span::styled(part.to_owned(), style)));
        offset += text.len();
    }
}

/// Paints `line` on the first row of `area`, less its first `skip` columns. Returns the columns used.
pub fn paint_from(buf: &mut Buffer, area: Rect, line: &Line, skip: usize) -> u16 {
    let area = area.intersection(buf.area);
    if area.is_empty() {
        return 0;
    }
    let (mut column, room) = (0, usize::from(area.width));
    'spans: for span in &line.spans {
        let style = line.style.patch(span.style);
        for (cell, width) in cells(&span.content).filter(|(_, width)| *width > 0) {
            if column + width > skip + room {
                break 'spans;
            }
            if let Some(x) = column.checked_sub(skip) {
                let x = area.x + x as u16;
                buf[(x, area.y)].set_symbol(cell).set_style(style);
                for covered in x + 1..x + width as u16 {
                    buf[(covered, area.y)].set_symbol(" ").set_style(style);
                }
            }
            column += width;
        }
    }
    column.saturating_sub(skip) as u16
}

pub fn paint(buf: &mut Buffer, area: Rect, line: &Line) -> u16 {
    paint_from(buf, area, line, 0)
}

/// Paints `line` against the right edge. Returns the part of `area` to its left.
pub fn paint_right(buf: &mut Buffer, area: Rect, line: &Line) -> Rect {
    let width = area.width - line_width(line).min(area.width.into()) as u16;
    paint(buf, Rect { x: area.x + width, width: area.width - width, ..area }, line);
    Rect { width, ..area }
}

pub fn paint_rows(buf: &mut Buffer, area: Rect, lines: &[Line]) {
    area.rows().zip(lines).for_each(|(row, line)| _ = paint(buf, row, line));
}

/// `area` less a column on each side, as far as it can spare them.
pub fn inset(area: Rect) -> Rect {
    Rect { x: area.x + 1, width: area.width.saturating_sub(2).max(1), ..area }
}

/// What a pane says while it has nothing to show.
pub fn placeholder(buf: &mut Buffer, area: Rect, text: &str, style: Style) {
    paint_rows(buf, area, &paragraph(text, style, " ".into(), usize::from(area.width).saturating_sub(1)));
}

/// Blanks `area`, for something that goes on top.
pub fn clear(buf: &mut Buffer, area: Rect, style: Style) {
    let area = area.intersection(buf.area);
    for at in area.positions() {
        buf[at].reset();
        buf[at].set_style(style);
        // A wide character just to the left would cover the first column.
        if at.x == area.x && at.x > 0 && width(buf[(at.x - 1, at.y)].symbol()) > 1 {
            buf[(at.x - 1, at.y)].set_symbol(" ");
        }
    }
}

/// The buffer as a terminal would show it, without trailing spaces.
pub fn buffer_text(buf: &Buffer) -> String {
    let row = |row: Rect| {
        let (mut text, mut x) = (String::new(), row.x);
        while x < row.right() {
            let symbol = buf[(x, row.y)].symbol();
            text.push_str(symbol);
            x = x.saturating_add(width(symbol).max(1) as u16);
        }
        format!("{}\n", text.trim_end())
    };
    buf.area.rows().map(row).collect()
}

/// Such as `12 ms`, `3.4 s` or `2:05`.
pub fn duration(micros: u64) -> String {
    match micros {
        0..10_000 => format!("{:.1} ms", micros as f64 / 1e3),
        10_000..1_000_000 => format!("{} ms", micros / 1000),
        1_000_000..60_000_000 => format!("{:.1} s", micros as f64 / 1e6),
        _ => clock(micros),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrapped(text: &str, columns: usize) -> Vec<String> {
        paragraph(text, Style::new(), "> ".into(), columns).iter().map(plain).collect()
    }

    #[test]
    fn rows_break_at_spaces_and_never_inside_a_wide_character() {
        assert_eq!(wrapped("one two three", 9), ["> one two", "  three"]);
        assert_eq!(wrapped("日本語です", 7), ["> 日本", "  語で", "  す"]);
        assert_eq!(wrapped("ab", 0), ["> a", "  b"]);
    }

    #[test]
    fn tabs_stop_at_the_same_column_after_any_text() {
        for text in ["ab\t|", "日本\t|", "👩‍🔬\t|", "e\u{301}\t|"] {
            assert_eq!(width(&expand_tabs(text)), 9, "{text}");
        }
    }

    #[test]
    fn a_cut_keeps_within_its_columns() {
        assert_eq!([6, 5, 4, 1, 0].map(|max| fit("日本語", max)), ["日本語", "日本…", "日…", "…", ""]);
        assert_eq!(slice("a日本b", 1..5), "日本");
    }
}
