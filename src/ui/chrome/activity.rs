//! The rule above the input, which tells of slow work and of what the agent is at.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};

use super::frame;
use crate::state::run::Progress;
use crate::state::transcript::{Content, Transcript};
use crate::ui::cx::Cx;
use crate::ui::widgets::text;

pub fn draw(area: Rect, buf: &mut Buffer, cx: &Cx) {
    frame::rule(area, buf, cx);
    let mut area = area.inner(Margin::new(1, 0));
    let line = match (cx.state.run.progress.last(), doing(&cx.state.transcript)) {
        _ if !cx.state.run.prompts.is_empty() => return,
        (Some(progress), _) => progress_line(progress, area.width.into(), cx),
        (None, Some(doing)) => Line::styled(format!(" ● {doing}… "), cx.theme.tool),
        (None, None) => return,
    };
    frame::label(&mut area, &line, buf, cx);
}

fn doing(transcript: &Transcript) -> Option<String> {
    if let Some(call) = transcript.running_call() {
        return Some(format!("Running {}", text::one_line(&call.name)));
    }
    let doing = match transcript.streaming() {
        Some(Content::Reasoning(_)) => "Thinking",
        Some(_) => "Answering",
        None => "Waiting for the model",
    };
    transcript.turn_running.then(|| doing.into())
}

fn progress_line(progress: &Progress, width: usize, cx: &Cx) -> Line<'static> {
    let task = text::fit(&text::one_line(&progress.task), width / 2);
    let mut line = Line::from(Span::styled(format!(" {task} "), cx.theme.title));
    if let (Some(done), Some(total @ 1..)) = (progress.done, progress.total) {
        line.spans.extend(frame::bar(done, total, (width / 5).min(30), cx));
        line.push_span(format!(" {}% ", u128::from(done.min(total)) * 100 / u128::from(total)));
    }
    let detail =
        text::fit(&text::one_line(&progress.detail), width.saturating_sub(text::line_width(&line) + 1));
    if !detail.is_empty() {
        line.push_span(Span::styled(format!("{detail} "), cx.theme.dim));
    }
    line
}
