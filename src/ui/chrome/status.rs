//! The status line: the program's state, the target, the model and how full its context is.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::protocol::invocation::Invocation;
use crate::protocol::run::LinkState;
use crate::protocol::subject::Subject;
use crate::state::debug::Program;
use crate::text::file_name;
use crate::ui::cx::Cx;
use crate::ui::widgets::text;

/// From this share of the context, its figure is a warning.
const FULL_PERCENT: u64 = 80;
const HARMLESS_SIGNALS: [&str; 4] = ["SIGINT", "SIGTRAP", "SIGSTOP", "0"];

pub fn draw(area: Rect, buf: &mut Buffer, cx: &Cx) {
    buf.set_style(area, cx.theme.status);
    let left = text::paint_right(buf, area, &connections(usize::from(area.width) / 5, cx));
    let (badge, style, detail) = program(cx);
    let debug = &cx.state.debug;
    let (badge, style, detail) = match (&debug.visit, &debug.program) {
        _ if debug.is_seeking => {
            ("SEEKING", cx.theme.badge_running, "in a contained run · your stop is kept".into())
        }
        (Some(_), Program::Stopped(_)) => ("PAST", cx.theme.badge_replay, detail),
        (Some(_), Program::Running) => ("PAST", cx.theme.badge_replay, "running on from there".into()),
        (Some(_), _) => ("PAST", cx.theme.badge_replay, format!("that run has ended: {detail}")),
        (None, Program::Stopped(_)) if debug.has_returned => (badge, style, format!("your stop · {detail}")),
        (None, _) => (badge, style, detail),
    };
    let badge = format!(" {badge} ");
    let detail = text::fit(&text::one_line(&detail), usize::from(left.width).saturating_sub(badge.len() + 3));
    text::paint(buf, left, &Line::from(vec![Span::styled(badge, style), " ".into(), detail.into()]));
}

fn program(cx: &Cx) -> (&'static str, Style, String) {
    let (debug, theme) = (&cx.state.debug, cx.theme);
    let subject = match debug.subject.as_ref().or(cx.state.run.subject.as_ref()) {
        Some(Subject::Program(Invocation { program, args, .. })) => {
            format!("{} {}", file_name(program), args.join(" "))
        }
        other => other.map_or("no program".into(), Subject::to_string),
    };
    match &debug.program {
        Program::None => ("IDLE", theme.badge_idle, subject),
        Program::Ready => ("READY", theme.badge_idle, subject),
        Program::Running => ("RUNNING", theme.badge_running, subject),
        Program::Exited(summary) => ("EXITED", theme.badge_idle, summary.clone()),
        Program::Stopped(stop) => {
            let is_fault = stop.signal.as_deref().is_some_and(|name| !HARMLESS_SIGNALS.contains(&name));
            let place = debug.frame.as_ref().map(|frame| match (&frame.file, frame.line) {
                (Some(file), Some(line)) => format!("{}:{line}", file_name(file)),
                _ => frame.function.clone(),
            });
            let recording = debug.inspection.process.is_recording.then(|| "recording".into());
            let parts: Vec<_> = place
                .into_iter()
                .chain([stop.summary.clone()])
                .chain(recording)
                .filter(|part| !part.is_empty())
                .collect();
            ("STOPPED", if is_fault { theme.badge_fault } else { theme.badge_stopped }, parts.join(" · "))
        }
    }
}

fn connections(max_name: usize, cx: &Cx) -> Line<'static> {
    let (run, theme) = (&cx.state.run, cx.theme);
    let name = |name: &str| text::fit(&text::one_line(name), max_name);
    let mut parts = vec![match run.link {
        LinkState::Up if run.target.is_empty() => Span::raw("local"),
        LinkState::Up => name(&run.target).into(),
        LinkState::Connecting => Span::styled(format!("{} connecting", name(&run.target)), theme.warning),
        LinkState::Down => Span::styled(format!("{} down", name(&run.target)), theme.error.bold()),
    }];
    let used = cx.state.transcript.usage.map(|usage| usage.prompt.saturating_add(usage.completion));
    match &run.model {
        None => parts.push(Span::styled("no model", theme.dim)),
        Some(model) => {
            parts.push(name(file_name(&model.name).trim_end_matches(".gguf")).into());
            parts.extend(match model.window {
                Some(window @ 1..) => {
                    let percent = used.unwrap_or(0).saturating_mul(100) / window;
                    let style = if percent >= FULL_PERCENT { theme.warning } else { Style::new() };
                    Some(Span::styled(format!("ctx {percent}%"), style))
                }
                _ => used.map(|used| format!("ctx {:.1}k", used as f64 / 1000.0).into()),
            });
        }
    }
    let separated = parts.into_iter().flat_map(|part| [Span::styled(" │ ", theme.border), part]);
    separated.skip(1).chain([" ".into()]).collect()
}
