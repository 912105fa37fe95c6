//! Stands in a replay where the input would be.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::frame;
use crate::protocol::command::Playback;
use crate::ui::cx::Cx;
use crate::ui::widgets::text;

pub fn draw(area: Rect, buf: &mut Buffer, playback: &Playback, cx: &Cx) {
    let state = match playback.paused {
        _ if playback.position >= playback.length => "ended  ",
        true => "paused ",
        false => "playing",
    };
    let times = format!(" {state} {} / {} ", text::clock(playback.position), text::clock(playback.length));
    let mut line = Line::from(vec![Span::styled(" REPLAY ", cx.theme.badge_replay), times.into()]);
    let room = usize::from(area.width).saturating_sub(text::line_width(&line) + 1);
    line.spans.extend(frame::bar(playback.position, playback.length, room, cx));
    text::paint(buf, area, &line);
}
