//! The keys that apply now, taken from the active keymap.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::frame;
use crate::text::capitalized;
use crate::ui::cx::Cx;
use crate::ui::look::actions::ActionId;
use crate::ui::look::key::{Key, spell};
use crate::ui::look::keymap::Binding;
use crate::ui::pane::Hint;
use crate::ui::widgets::text;

/// From this width there is room to name the layouts.
const LAYOUT_TABS_WIDTH: u16 = 140;
const MENU_COLUMN: u16 = 25;

/// Draws as many hints as fit, and always the one for help. Returns where each can be clicked.
pub fn draw(
    mut area: Rect,
    hints: &[Hint],
    bindings: &[Binding],
    layout: &str,
    buf: &mut Buffer,
    cx: &Cx,
) -> Vec<(Rect, ActionId)> {
    let hint = |name: &str, label: Span<'static>| {
        let action = cx.look.actions.find(name)?;
        let keys = spell(&bindings.iter().find(|binding| binding.action == action)?.keys);
        Some((Line::from(vec![Span::styled(format!(" {keys} "), cx.theme.key), label, " ".into()]), action))
    };
    let mut buttons = Vec::new();
    let mut right = Vec::from_iter(hint("app.help", Span::styled("help", cx.theme.dim)));
    if area.width >= LAYOUT_TABS_WIDTH {
        let tab = |name: &String| {
            let style = if name == layout { cx.theme.title.underlined() } else { cx.theme.dim };
            hint(&format!("layout.{name}"), Span::styled(capitalized(name), style))
        };
        let mut tabs: Vec<_> = cx.look.layouts.keys().filter_map(tab).collect();
        tabs.sort_by_key(|(line, _)| std::cmp::Reverse(text::plain(line)));
        right.extend(tabs);
    }
    for (line, action) in right {
        let rest = text::paint_right(buf, area, &line);
        buttons.push((Rect { x: rest.right(), width: area.width - rest.width, ..area }, action));
        area = rest;
    }
    for (line, action) in
        hints.iter().filter_map(|(name, label)| hint(name, Span::styled(*label, cx.theme.dim)))
    {
        if text::line_width(&line) <= area.width.into() {
            let width = text::paint(buf, area, &line);
            buttons.push((Rect { width, ..area }, action));
            (area.x, area.width) = (area.x + width, area.width - width);
        }
    }
    buttons
}

/// Takes the place of the hints. A long one floats above the input, which it may be about.
pub fn message(row: Rect, message: &str, style: Style, buf: &mut Buffer, cx: &Cx) {
    let lines = text::paragraph(message, style, " ".into(), row.width.into());
    if lines.len() <= 1 {
        return text::paint_rows(buf, row, &lines);
    }
    let lines = text::paragraph(message, style, "".into(), usize::from(row.width) - 4);
    let height = lines.len().min(5) as u16 + 2;
    let inside = frame::popup(Rect { y: row.y - 2 - height, height, ..row }, "", "", style, buf, cx);
    text::paint_rows(buf, inside, &lines);
}

/// The menu of what may follow the keys typed so far.
pub fn continuations(area: Rect, typed: &[Key], bindings: &[Binding], buf: &mut Buffer, cx: &Cx) {
    let columns = (area.width.saturating_sub(4) / MENU_COLUMN).clamp(1, 5);
    let rows = bindings.len().div_ceil(columns.into()).clamp(1, usize::from(area.height) - 2) as u16;
    let area = Rect { y: area.bottom() - rows - 2, height: rows + 2, ..area };
    let unlisted = bindings.len().saturating_sub(usize::from(rows * columns));
    let footer = if unlisted > 0 { format!("{unlisted} more in the help") } else { String::new() };
    let inside = frame::popup(area, &spell(typed), &footer, cx.theme.accent, buf, cx);
    let width = inside.width / columns;
    for (column, bindings) in (0..columns).zip(bindings.chunks(rows.into())) {
        let keys: Vec<_> = bindings.iter().map(|binding| spell(&binding.keys[typed.len()..])).collect();
        let keys_width =
            keys.iter().map(|keys| text::width(keys)).filter(|width| *width <= 6).max().unwrap_or(0);
        let line = |(keys, binding): (&String, &Binding)| {
            let keys = format!("{keys:>keys_width$} ");
            let room = usize::from(width).saturating_sub(text::width(&keys) + 1);
            let about = text::fit(&cx.look.actions.get(binding.action).about, room);
            Line::from(vec![Span::styled(keys, cx.theme.key), about.into()])
        };
        let lines: Vec<_> = keys.iter().zip(bindings).map(line).collect();
        text::paint_rows(buf, Rect { x: inside.x + column * width, width, ..inside }, &lines);
    }
}
