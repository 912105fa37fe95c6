//! An error or a warning, laid over the panes.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::frame;
use crate::protocol::run::Level;
use crate::ui::cx::Cx;
use crate::ui::widgets::text;

const MAX_ROWS: usize = 8;

pub fn draw(area: Rect, level: Level, message: &str, footer: &str, buf: &mut Buffer, cx: &Cx) {
    let (title, style) =
        if level == Level::Error { ("Error", cx.theme.error) } else { ("Warning", cx.theme.warning) };
    let lines = text::paragraph(message, Style::new(), "".into(), usize::from(area.width).saturating_sub(4));
    let height = (lines.len().min(MAX_ROWS) as u16 + 2).min(area.height);
    let inside =
        frame::popup(Rect { y: area.bottom() - height, height, ..area }, title, footer, style, buf, cx);
    text::paint_rows(buf, inside, &lines);
}
