//! Title rows, dividers and the boxes of popups.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};

use crate::config::ui::PaneId;
use crate::ui::cx::Cx;
use crate::ui::layout::Slot;
use crate::ui::widgets::text;

pub fn rule(area: Rect, buf: &mut Buffer, cx: &Cx) {
    let style = if cx.focused { cx.theme.border_focused } else { cx.theme.border };
    text::fill(buf, area, "─", style);
}

/// Writes over the start of a rule, takes that much off `rule`, and returns where it wrote.
pub fn label(rule: &mut Rect, line: &Line, buf: &mut Buffer, cx: &Cx) -> Rect {
    let area = Rect { width: text::line_width(line).min(rule.width.into()) as u16, ..*rule };
    text::clear(buf, area, cx.theme.text);
    text::paint(buf, area, line);
    (rule.x, rule.width) = (area.right(), rule.width - area.width);
    area
}

/// Draws a slot's title row, and returns where each tab is. The tabs in `news` stand out.
pub fn title(
    slot: &Slot,
    detail: &str,
    note: &str,
    news: &[PaneId],
    buf: &mut Buffer,
    cx: &Cx,
) -> Vec<(Rect, PaneId)> {
    let mut row = Rect { height: 1, ..slot.area };
    rule(row, buf, cx);
    row = row.inner(Margin::new(1, 0));
    if !note.is_empty() {
        row = text::paint_right(buf, row, &Line::styled(format!(" {note} "), cx.theme.warning));
    }
    let name = |tab: &PaneId| format!(" {} ", (cx.look.title)(*tab));
    let fits = |tabs: &[PaneId]| tabs.iter().map(|tab| name(tab).len()).sum::<usize>() <= row.width.into();
    let front = slot.tabs.iter().position(|tab| *tab == slot.front).unwrap_or(0);
    let first = (0..front).find(|&first| fits(&slot.tabs[first..=front])).unwrap_or(front);
    let mut places = Vec::new();
    for tab in &slot.tabs[first..] {
        let style = match (*tab == slot.front, cx.focused) {
            (true, true) => cx.theme.title_focused,
            (true, false) => cx.theme.title,
            (false, _) if news.contains(tab) => cx.theme.warning,
            (false, _) => cx.theme.dim,
        };
        let line = Line::styled(text::fit(&name(tab), row.width.into()), style);
        places.push((label(&mut row, &line, buf, cx), *tab));
    }
    if !detail.is_empty() && row.width > 6 {
        let detail = format!(" {} ", text::fit(&text::one_line(detail), usize::from(row.width) - 3));
        // Away from the other tabs, which it does not describe.
        let skipped = if slot.tabs.len() > 1 { row.width - text::width(&detail) as u16 } else { 0 };
        (row.x, row.width) = (row.x + skipped, row.width - skipped);
        label(&mut row, &Line::styled(detail, cx.theme.accent), buf, cx);
    }
    places
}

/// Draws an upright divider, joined to the rules that meet it.
pub fn divider(area: Rect, buf: &mut Buffer, style: Style) {
    if area.is_empty() {
        return;
    }
    let has = |buf: &Buffer, x, y, symbols: &str| {
        buf.cell((x, y)).is_some_and(|cell| symbols.contains(cell.symbol()))
    };
    for at in area.positions() {
        let up = has(buf, at.x, at.y.wrapping_sub(1), "│┬├┤┼");
        let symbol = match (has(buf, at.x.wrapping_sub(1), at.y, "─"), has(buf, at.x + 1, at.y, "─")) {
            (true, true) if up => "┼",
            (true, true) => "┬",
            (true, false) => "┤",
            (false, true) => "├",
            (false, false) => "│",
        };
        buf[at].set_symbol(symbol).set_style(style);
    }
    if has(buf, area.x, area.bottom(), "─") {
        buf[(area.x, area.bottom())].set_symbol("┴");
    }
}

/// A box of at most this size in the middle of `area`.
pub fn centered(area: Rect, width: u16, height: u16) -> Rect {
    let (width, height) = (width.min(area.width), height.min(area.height));
    Rect::new(area.x + (area.width - width) / 2, area.y + (area.height - height) / 2, width, height)
}

/// Draws a box with a title and a footer, and returns its inside.
pub fn popup(area: Rect, title: &str, footer: &str, border: Style, buf: &mut Buffer, cx: &Cx) -> Rect {
    text::clear(buf, area, cx.theme.popup);
    let room = usize::from(area.width).saturating_sub(6);
    let label = |text: &str, style| match text {
        "" => Line::default(),
        text => Line::from(Span::styled(format!(" {} ", text::fit(&text::one_line(text), room)), style)),
    };
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(border)
        .title(label(title, border.bold()))
        .title_bottom(label(footer, cx.theme.dim).right_aligned())
        .render(area, buf);
    area.inner(Margin::new(2, 1))
}

/// A bar of `width` cells, filled as far as `done` of `total`.
pub fn bar(done: u64, total: u64, width: usize, cx: &Cx) -> [Span<'static>; 2] {
    let filled = (u128::from(done.min(total)) * width as u128 / u128::from(total.max(1))) as usize;
    [
        Span::styled("━".repeat(filled), cx.theme.accent),
        Span::styled("╌".repeat(width - filled), cx.theme.border),
    ]
}
