//! Stands in a replay where the input would be: what is shown, and the timeline.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::protocol::playback::{Link, Mark, MarkKind, Playback, PlaybackCommand, Source};
use crate::text::clock;
use crate::ui::cx::Cx;
use crate::ui::widgets::text;

/// Returns where the timeline is. The labels keep their width, so that it does not move under the mouse.
pub fn draw(area: Rect, buf: &mut Buffer, playback: &Playback, cx: &Cx) -> Rect {
    let badge = match playback.source {
        Source::Own => " REPLAY OF THIS RUN ",
        Source::Shared(_) => " SHARED, READ-ONLY ",
        Source::Recorded(_) => " REPLAY ",
    };
    let motion = match playback.source {
        Source::Shared(Link::Down) => "no link",
        _ if playback.following && playback.source != Source::Shared(Link::Ended) => "live",
        _ if cx.state.seq >= playback.events => "ended",
        _ if playback.paused => "paused",
        _ => "playing",
    };
    let (length, digits) = (clock(playback.length), playback.events.to_string().len());
    let times = format!(" {motion:7} {:>wide$}/{length} ", clock(playback.position), wide = length.len());
    let used = text::paint(buf, area, &vec![Span::styled(badge, cx.theme.badge_replay), times.into()].into());
    let rest = Rect { x: area.x + used, width: area.width - used, height: 1, ..area };
    let speed = match playback.doublings {
        ..=-2 => "¼".into(),
        -1 => "½".into(),
        doublings => (1u64 << doublings).to_string(),
    };
    let idle = if playback.skips_idle { "»" } else { " " };
    let numbers = format!(" #{:<digits$} {speed:>2}×{idle} ", cx.state.seq);
    let track = if rest.width > 24 {
        text::paint_right(buf, rest, &Line::styled(numbers, cx.theme.dim))
    } else {
        rest
    };
    text::paint(buf, track, &timeline(playback, track.width.into(), cx));
    track
}

fn timeline(playback: &Playback, width: usize, cx: &Cx) -> Line<'static> {
    let now = column(playback.position, playback, width);
    let cell = |at| match mark_at(at, playback, width) {
        Some(mark) => {
            let (glyph, style) = look(mark.kind, cx);
            Span::styled(glyph, if at == now { style.reversed() } else { style })
        }
        None if at == now => Span::styled("█", cx.theme.accent),
        None if at < now => Span::styled("━", cx.theme.accent),
        None => Span::styled("─", cx.theme.border),
    };
    (0..width).map(cell).collect()
}

fn look(kind: MarkKind, cx: &Cx) -> (&'static str, Style) {
    match kind {
        MarkKind::Call | MarkKind::Turn => ("┃", cx.theme.question),
        MarkKind::Stop => ("●", cx.theme.warning),
        MarkKind::Approval => ("?", cx.theme.warning.bold()),
        MarkKind::Error => ("✗", cx.theme.error),
        MarkKind::Finding => ("◆", cx.theme.success),
    }
}

fn column(t: u64, playback: &Playback, width: usize) -> usize {
    let column = u128::from(t) * width as u128 / u128::from(playback.length.max(1));
    (column as usize).min(width.saturating_sub(1))
}

fn mark_at(at: usize, playback: &Playback, width: usize) -> Option<&Mark> {
    let first = playback.marks.partition_point(|mark| column(mark.t, playback, width) < at);
    let here = playback.marks[first..].iter().take_while(|mark| column(mark.t, playback, width) == at);
    here.max_by_key(|mark| mark.kind)
}

/// What a click on that column of the timeline asks for.
pub fn click(at: u16, width: u16, playback: &Playback) -> PlaybackCommand {
    match mark_at(at.into(), playback, width.into()) {
        Some(mark) => PlaybackCommand::Seek(mark.seq),
        None => {
            let part = f64::from(at) / f64::from(width.saturating_sub(1).max(1));
            PlaybackCommand::SeekTime((playback.length as f64 * part).ceil() as u64)
        }
    }
}
