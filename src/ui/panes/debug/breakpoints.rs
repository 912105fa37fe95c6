//! The list of breakpoints, log points, watchpoints and catchpoints.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::clean;
use crate::protocol::debug::{Access, Breakpoint, BreakpointKind, DebugCommand};
use crate::protocol::inspect::{BreakCommand, PaneCommand, Spot};
use crate::text::file_name;
use crate::ui::cx::{Cx, Location};
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Hit, Row, View};

pub const KIND: Kind = Kind { title: "Breakpoints", new: || Box::<Breakpoints>::default(), actions: &[] };

#[derive(Default)]
pub struct Breakpoints {
    view: View,
}

fn symbol(breakpoint: &Breakpoint) -> &'static str {
    match breakpoint.kind {
        _ if !breakpoint.enabled => "○",
        BreakpointKind::Log => "◆",
        _ if breakpoint.condition.is_some() || breakpoint.skip > 0 => "◐",
        _ => "●",
    }
}

/// What a gutter shows at `spot`.
pub(super) fn mark(spot: &Spot, cx: &Cx) -> Span<'static> {
    let here = cx.state.debug.breakpoints.iter().filter(|breakpoint| is_at(breakpoint, spot));
    Span::styled(here.max_by_key(|breakpoint| breakpoint.enabled).map_or(" ", symbol), cx.theme.breakpoint)
}

fn line(breakpoint: &Breakpoint, cx: &Cx) -> Line<'static> {
    let what = breakpoint.location.split_once("point ").map_or(&*breakpoint.location, |(_, what)| what);
    let what = what.trim_start_matches("-location ");
    let place = breakpoint.places.first().filter(|_| breakpoint.kind != BreakpointKind::Catch);
    let head = match (breakpoint.kind, place) {
        (BreakpointKind::Watch(Access::Write), _) => format!("{what} changes"),
        (BreakpointKind::Watch(Access::Read), _) => format!("{what} is read"),
        (BreakpointKind::Watch(Access::Any), _) => format!("{what} is used"),
        (BreakpointKind::Catch, _) => what.into(),
        (_, Some(place)) => format!("{}:{}", file_name(&place.file), place.line),
        (_, None) if breakpoint.is_pending() => {
            format!("{} (pending)", file_name(&breakpoint.location))
        }
        (_, None) => breakpoint.location.clone(),
    };
    let (theme, places) = (cx.theme, breakpoint.addresses.len());
    let parts = [
        (Some(head), if breakpoint.enabled { Default::default() } else { theme.dim }),
        (breakpoint.condition.as_ref().map(|condition| format!(" if {condition}")), theme.keyword),
        (breakpoint.message.as_ref().map(|message| format!(" log {message}")), theme.string),
        ((breakpoint.skip > 0).then(|| format!(" skip {}", breakpoint.skip)), theme.keyword),
        ((breakpoint.hits > 0).then(|| format!(" ×{}", breakpoint.hits)), theme.number),
        (place.map(|place| format!(" {}", place.function)), theme.dim),
        ((places > 1).then(|| format!(" in {places} places")), theme.dim),
    ];
    parts.into_iter().filter_map(|(part, style)| Some(Span::styled(clean(&part?), style))).collect()
}

impl Breakpoints {
    pub(super) fn selected<'a>(&self, cx: &Cx<'a>) -> Option<&'a Breakpoint> {
        cx.state.debug.breakpoints.get(self.view.cursor())
    }
}

impl Pane for Breakpoints {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let all = &cx.state.debug.breakpoints;
        let digits = all.last().map_or(1, |last| last.number.to_string().len());
        self.view.draw(area, buf, cx, all.len(), |row| {
            let number = Span::styled(format!(" {:>digits$} ", all[row].number), cx.theme.line_number);
            let gutter = vec![Span::styled(symbol(&all[row]), cx.theme.breakpoint), number].into();
            Row { gutter, line: line(&all[row], cx), ..Row::default() }
        });
        if all.is_empty() {
            text::placeholder(buf, area, "No breakpoints.", cx.theme.dim);
        }
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        cx.state.debug.breakpoints.get(row).map(|it| text::plain(&line(it, cx))).unwrap_or_default()
    }

    fn activate(&mut self, cx: &mut Cx) {
        if let Some(location) = self.location(cx) {
            cx.later(|ide, cx| ide.show_source(location, cx));
        }
    }

    fn click(&mut self, hit: Hit, cx: &mut Cx) {
        match self.selected(cx).filter(|_| hit.column.is_none()) {
            Some(it) => cx.pane_command(PaneCommand::Break(BreakCommand::Enable {
                number: it.number,
                is_enabled: !it.enabled,
            })),
            None => self.activate(cx),
        }
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        let (number, text) = (self.selected(cx)?.number, self.row_text(self.view.cursor(), cx));
        Some(format!(
            "What leads the program to breakpoint {number} ({text}), and what should I check there?"
        ))
    }

    fn location(&self, cx: &Cx) -> Option<Location> {
        self.selected(cx)?.places.first().map(|place| Location { file: place.file.clone(), line: place.line })
    }

    fn hints(&self, cx: &Cx) -> Vec<Hint> {
        let new = [("break.add", "add"), ("break.watchpoint", "watchpoint"), ("break.catch", "catch")];
        let on_one = [
            ("break.enable", "on/off"),
            ("source.toggle_breakpoint", "delete"),
            ("break.condition", "condition"),
            ("break.skip", "skip"),
        ];
        on_one.into_iter().filter(|_| self.selected(cx).is_some()).chain(new).collect()
    }
}

pub(super) fn send(command: BreakCommand, cx: &mut Cx) {
    cx.pane_command(PaneCommand::Break(command));
}

pub(super) fn is_at(breakpoint: &Breakpoint, spot: &Spot) -> bool {
    match spot {
        Spot::Line { file, line } if breakpoint.is_pending() => {
            let asked =
                breakpoint.location.rsplit_once(':').filter(|(_, number)| number.parse() == Ok(*line));
            let before = asked.and_then(|(name, _)| file.strip_suffix(name.trim_matches('"')));
            before.is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
        }
        Spot::Line { file, line } => breakpoint.places.iter().any(|at| at.line == *line && at.file == *file),
        Spot::Address(address) => breakpoint.addresses.contains(address),
        Spot::Typed(_) => false,
    }
}

pub(super) fn toggle(spot: Spot, cx: &mut Cx) {
    let set = cx.state.debug.breakpoints.iter().find(|breakpoint| is_at(breakpoint, &spot));
    match (spot, set) {
        (Spot::Line { file, line }, _) => cx.debug(DebugCommand::ToggleBreakpoint { file, line }),
        (_, Some(breakpoint)) => send(BreakCommand::Delete { number: breakpoint.number }, cx),
        (spot, None) => send(BreakCommand::Add { spot, condition: None, skip: 0 }, cx),
    }
}
