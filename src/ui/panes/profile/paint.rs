//! Blocks of colour, in as many colours as the theme has. With none, attributes and marks do the work.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::Line;

use super::explorer::Explorer;
use super::words;
use crate::profile::FunctionId;
use crate::profile::colour::{self, Rgb};
use crate::ui::cx::Cx;
use crate::ui::widgets::text;

pub const SELECTED: &str = "▶";

/// `None` when the theme has no colours.
pub fn fill(rgb: Rgb, cx: &Cx) -> Option<Style> {
    let fit = |[red, green, blue]: Rgb| cx.look.depth.fit(Color::Rgb(red, green, blue));
    match cx.theme.added.fg? {
        Color::Reset => None,
        Color::Rgb(..) | Color::Indexed(_) => Some(Style::new().bg(fit(rgb)).fg(fit(colour::ink(rgb)))),
        _ => Some(Style::new().bg(basic(rgb)).fg(if matches!(basic(rgb), Color::Blue | Color::Red) {
            Color::White
        } else {
            Color::Black
        })),
    }
}

/// The basic colour of the same hue.
fn basic(rgb: Rgb) -> Color {
    let (low, high) = (rgb.into_iter().min().unwrap_or(0), rgb.into_iter().max().unwrap_or(0));
    match rgb.map(|channel| channel - low > (high - low) / 2) {
        _ if high - low < 40 => Color::Gray,
        [true, false, false] => Color::Red,
        [true, true, _] => Color::Yellow,
        [true, false, true] => Color::Magenta,
        [false, true, false] => Color::Green,
        [false, true, true] => Color::Cyan,
        [false, false, _] => Color::Blue,
    }
}

/// For a frame or a tile whose own colour is `rgb`.
pub fn block(rgb: Rgb, function: FunctionId, is_selected: bool, explorer: &Explorer, cx: &Cx) -> Style {
    if is_selected {
        cx.theme.text.reversed().bold()
    } else if explorer.is_match(function) {
        fill(colour::MATCH, cx).unwrap_or(Style::new().reversed())
    } else {
        fill(rgb, cx).unwrap_or(Style::new().underlined())
    }
}

/// Draws the summary on the first row and `selection` on the last, and gives the room between.
pub fn frame(area: Rect, selection: &Line, explorer: &Explorer, buf: &mut Buffer, cx: &Cx) -> Rect {
    if area.height < 4 {
        return area;
    }
    let top = text::inset(Rect { height: 1, ..area });
    let rest = text::paint_right(buf, top, &words::search(explorer, cx));
    text::paint(buf, rest, &words::summary(explorer, cx));
    text::paint(buf, Rect { y: area.bottom() - 1, ..top }, selection);
    Rect { y: area.y + 1, height: area.height - 2, ..area }
}
