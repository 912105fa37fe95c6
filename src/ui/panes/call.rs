//! Lays out a tool call: one row when folded, and its whole result when open.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use serde_json::Value;

use crate::protocol::event::Actor;
use crate::protocol::input::{GDB_TOOL, SHELL_TOOL};
use crate::state::transcript::Call;
use crate::text::head_and_tail;
use crate::ui::look::theme::Theme;
use crate::ui::widgets::text;

/// Of a folded failure.
const ERROR_ROWS: usize = 2;
const MAX_ARGUMENT_BYTES: usize = 8 * 1024;

/// Whoever makes a call by hand wants its result, though not twice.
pub fn starts_open(call: &Call) -> bool {
    call.actor == Actor::User && !call.has_report
}

/// The name and the arguments, as they would be typed.
pub fn title(call: &Call) -> [String; 2] {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let named = |(name, value)| format!("{name}={}", plain(value));
    let arguments = match &call.arguments {
        Value::Null => String::new(),
        Value::Object(fields) if fields.len() == 1 && !fields.values().any(Value::is_boolean) => {
            fields.values().map(plain).collect()
        }
        Value::Object(fields) => fields.iter().map(named).collect::<Vec<_>>().join(" "),
        other => plain(other),
    };
    let name = match &*call.name {
        GDB_TOOL if call.actor == Actor::User => ">",
        SHELL_TOOL if call.actor == Actor::User => "!",
        name => name,
    };
    [text::one_line(name), head_and_tail(&arguments, MAX_ARGUMENT_BYTES).into()]
}

pub fn lay_out(call: &Call, is_open: bool, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let status = match &call.end {
        None => Span::styled("running", theme.warning),
        Some(end) if end.ok => Span::styled(format!("✓ {}", text::duration(end.micros)), theme.success),
        Some(end) => Span::styled(format!("✗ {}", text::duration(end.micros)), theme.error),
    };
    let [name, arguments] = title(call);
    let room = width.saturating_sub(text::width(&status.content) + 1);
    let name = text::fit(&format!("{} {name} ", if is_open { '▾' } else { '▸' }), room);
    let (summary, room) = (text::one_line(&arguments), room.saturating_sub(text::width(&name)));
    let is_cut = text::width(&summary) > room || arguments.contains('\n');
    let summary = Span::styled(text::pad(&summary, room), theme.dim);
    let mut lines = vec![Line::from(vec![Span::styled(name, theme.tool), summary, " ".into(), status])];

    let body = |text: &str, style: Style| text::paragraph(text, style, "  ".into(), width);
    if is_open && is_cut {
        lines.extend(body(&arguments, theme.dim));
    }
    match &call.end {
        Some(end) if is_open => {
            lines.extend(body(&end.text, if end.ok { Style::new() } else { theme.error }))
        }
        Some(end) if !end.ok => {
            lines.extend(body(&head_and_tail(&end.text, 2000), theme.error).into_iter().take(ERROR_ROWS))
        }
        _ => {}
    }
    lines
}
