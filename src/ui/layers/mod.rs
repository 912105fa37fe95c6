//! What floats above the panes and takes the keys while it is open.

pub mod dialog;
pub mod finder;
pub mod help;
pub mod picker;
pub mod prompt;

pub use super::cx::{Layer, Navigation, Outcome};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use super::cx::Cx;
use super::look::key::spell;
use super::look::keymap::DIALOG;
use super::pane::Hint;
use super::widgets::field::Field;
use super::widgets::text;
use super::widgets::view::View;

/// Such as `Enter accept · Esc cancel`, with the keys of the active keymap.
pub fn footer(hints: &[Hint], cx: &Cx) -> String {
    let bindings = cx.look.keymap.bindings(&[DIALOG]);
    let hint = |(name, label): &Hint| {
        let binding = bindings.iter().find(|binding| Some(binding.action) == cx.look.actions.find(name))?;
        Some(format!("{} {label}", spell(&binding.keys)))
    };
    hints.iter().filter_map(hint).collect::<Vec<_>>().join(" · ")
}

/// `None` when the click has put the cursor on a row, which is then to be accepted.
fn click_in_list(at: Position, list: &mut View, layer: Rect) -> Option<Outcome> {
    let Some(hit) = list.hit(at) else {
        return Some(if layer.contains(at) { Outcome::Stay } else { Outcome::Close });
    };
    list.move_to(hit.row);
    None
}

/// Draws a field on the first row of `area` and a rule below it, and returns the rest.
fn field_row(area: Rect, field: &mut Field, buf: &mut Buffer, cx: &mut Cx) -> Rect {
    let used = text::paint(buf, area, &Line::styled("❯ ", cx.theme.accent));
    field.draw(
        Rect { x: area.x + used, width: area.width - used, height: area.height.min(1), ..area },
        buf,
        cx,
    );
    let rule = Rect { y: area.y + 1, ..area }.intersection(area);
    text::fill(buf, rule, "─", cx.theme.border);
    Rect { y: area.y + 2, height: area.height.saturating_sub(2), ..area }
}
