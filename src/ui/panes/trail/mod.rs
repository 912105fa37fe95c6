//! The suspects and the steps of the newest report, and the values traced since. Each is a moment to go to.

mod items;
#[cfg(test)]
mod tests;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::config::ui::PaneId;
use crate::protocol::debug::{DebugCommand, TravelCommand};
use crate::protocol::event::Seq;
use crate::protocol::triage::Destination;
use crate::ui::actions::{Action, action};
use crate::ui::cx::{Cx, Location, Workspace};
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Hit, Row, View};
use items::{Item, Sheet};

pub const KIND: Kind = Kind { title: "Trail", new: || Box::<Trail>::default(), actions: ACTIONS };

const ACTIONS: &[Action] = &[
    action("trail.open", "Walk the trail", |ide, cx| {
        open(ide, cx);
        ide.with(|trail: &mut Trail| {
            trail.lay_out(trail.laid_out.map_or(UNDRAWN_WIDTH, |(_, width, _)| width), cx);
            trail.choose(None, cx);
        });
    }),
    action("trail.show", "Show the trail as it is", open),
    action("trail.next", "Next place of the trail", |ide, cx| {
        ide.with(|trail: &mut Trail| trail.walk(1, cx))
    }),
    action("trail.previous", "Previous place of the trail", |ide, cx| {
        ide.with(|trail: &mut Trail| trail.walk(-1, cx))
    }),
    action("trail.return", "Back to your own stop", |_, cx| {
        match cx.state.debug.visit.is_some() || cx.state.debug.is_seeking {
            true => cx.debug(DebugCommand::Travel(TravelCommand::Return)),
            false => cx.inform("You are at your own stop."),
        }
    }),
];

const EMPTY: &str = "The suspects and the way of the bad value show here.\n\n\
    Ask why the program fails, or type /triage origin=true.\nO on a variable asks who wrote it.";
const GUTTER: usize = 2;
const UNDRAWN_WIDTH: usize = 79;

#[derive(Default)]
pub struct Trail {
    view: View,
    sheet: Sheet,
    /// The state and the width that the sheet was laid out for, and the height in which the cursor was placed.
    laid_out: Option<(Seq, usize, usize)>,
    /// What the cursor is to stay on while the search adds rows. `None` is the first suspect.
    chosen: Option<Destination>,
    /// Whether the cursor has left that for a row which is no place.
    is_reading: bool,
    /// The number of the newest trace that the cursor has gone to.
    newest_trace: Option<u64>,
}

/// A layout that has no place for the pane gives way to the one that is made for it.
fn open(ide: &mut dyn Workspace, cx: &mut Cx) {
    if !ide.has_place_for(PaneId::Trail) {
        ide.switch_layout("trail", cx);
    }
    ide.focus(PaneId::Trail);
}

impl Trail {
    fn item(&self) -> Option<&Item> {
        self.sheet.items.iter().find(|item| item.rows.contains(&self.view.cursor()))
    }

    fn lay_out(&mut self, width: usize, cx: &mut Cx) {
        let state = &cx.state.trail;
        let wanted = (state.changed, width, self.view.height());
        if self.laid_out.replace(wanted) == Some(wanted) {
            return;
        }
        self.sheet = Sheet::of(state, width.saturating_sub(GUTTER), cx.theme);
        self.view.set_len(self.sheet.lines.len());
        let newest =
            state.traces.iter().rfind(|(_, it)| !it.steps.is_empty() || !it.end.is_empty()).map(|it| it.0);
        if std::mem::replace(&mut self.newest_trace, newest) != newest && newest.is_some() {
            self.choose(Some(Destination::Step { trace: newest, index: 0 }), cx);
            if self.item().is_none_or(|it| Some(&it.destination) != self.chosen.as_ref()) {
                self.view.move_to(self.sheet.last_trace);
            }
        } else if !self.is_reading {
            self.place_cursor();
            // The source follows the first suspect, until the person goes anywhere.
            if self.chosen.is_none() && cx.focused && cx.is_live() && cx.state.debug.visit.is_none() {
                self.choose(None, cx);
            }
        }
    }

    fn place_cursor(&mut self) {
        let items = &self.sheet.items;
        let chosen = items.iter().find(|item| Some(&item.destination) == self.chosen.as_ref());
        let first =
            items.iter().find(|item| matches!(item.destination, Destination::Suspect(_))).or(items.first());
        if let Some(Item { rows, .. }) = chosen.or(first) {
            // The whole item comes into sight, and so does its heading.
            [rows.end - 1, rows.start.saturating_sub(1), rows.start]
                .into_iter()
                .for_each(|row| self.view.move_to(row));
        }
        if chosen.is_none() && self.view.cursor() < self.view.height() {
            let row = self.view.cursor();
            [0, row].into_iter().for_each(|row| self.view.move_to(row));
        }
    }

    fn choose(&mut self, destination: Option<Destination>, cx: &mut Cx) {
        (self.chosen, self.is_reading) = (destination, false);
        self.place_cursor();
        cx.later(|ide, cx| {
            let mut location = None;
            ide.with(|trail: &mut Trail| location = trail.location(cx));
            location.into_iter().for_each(|location| ide.show_source(location, cx));
        });
    }

    /// Past the first and the last place, the cursor goes on row by row.
    fn walk(&mut self, by: isize, cx: &mut Cx) {
        let (row, mut items) = (self.view.cursor(), self.sheet.items.iter());
        let next = match by > 0 {
            true => items.find(|item| item.rows.start > row),
            false => items.rfind(|item| item.rows.end <= row),
        };
        match next.map(|item| item.destination.clone()) {
            Some(destination) => self.choose(Some(destination), cx),
            None => {
                let edge =
                    self.item().map_or(row, |item| if by > 0 { item.rows.end - 1 } else { item.rows.start });
                let beyond = edge.checked_add_signed(by).filter(|&row| row < self.sheet.lines.len());
                self.is_reading |= beyond.is_some();
                self.view.move_to(beyond.unwrap_or(row));
            }
        }
    }
}

impl Pane for Trail {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        self.view.place(area, self.sheet.lines.len());
        self.lay_out(usize::from(area.width).saturating_sub(1), cx);
        let here = cx.state.debug.visit.as_ref().and_then(|visit| visit.destination.as_ref());
        let here =
            self.sheet.items.iter().find(|item| Some(&item.destination) == here).map(|item| item.rows.start);
        let (lines, theme) = (&self.sheet.lines, cx.theme);
        self.view.draw(area, buf, cx, lines.len(), |row| {
            let gutter = Line::from(Span::styled(if Some(row) == here { "▶ " } else { "  " }, theme.marker));
            Row { gutter, line: lines[row].clone(), emphasis: Style::new() }
        });
        if lines.is_empty() {
            text::placeholder(buf, area, EMPTY, theme.dim);
        }
    }

    fn detail(&self, cx: &Cx) -> String {
        cx.state.trail.report.as_ref().map(|report| report.kind.to_string()).unwrap_or_default()
    }

    fn has_news(&self, cx: &Cx) -> bool {
        self.laid_out.map_or(0, |(changed, ..)| changed) != cx.state.trail.changed
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn begin_reading(&mut self, _: &Cx) {
        self.is_reading = true;
    }

    fn row_text(&self, row: usize, _: &Cx) -> String {
        self.sheet.lines.get(row).map(text::plain).unwrap_or_default()
    }

    /// A replay has nothing to run, and shows the line.
    fn activate(&mut self, cx: &mut Cx) {
        let Some(destination) = self.item().map(|item| item.destination.clone()) else {
            return cx.inform("Choose a suspect or a step to go to.");
        };
        self.choose(Some(destination.clone()), cx);
        if cx.is_live() {
            cx.debug(DebugCommand::Travel(TravelCommand::Visit(destination)));
        }
    }

    fn click(&mut self, _: Hit, cx: &mut Cx) {
        if self.item().is_some() {
            self.activate(cx);
        }
    }

    fn question(&self, _: &Cx) -> Option<String> {
        let Item { site, action, .. } = self.item()?;
        Some(format!("{site} {action}. Is that line at fault?"))
    }

    fn location(&self, _: &Cx) -> Option<Location> {
        let site = &self.item()?.site;
        Some(Location { file: site.file.clone()?, line: site.line? })
    }

    fn hints(&self, cx: &Cx) -> Vec<Hint> {
        let go: &[Hint] =
            if cx.is_live() && self.item().is_some() { &[("view.activate", "go there")] } else { &[] };
        let moves = if cx.state.debug.visit.is_some() { super::debug::move_hints(cx) } else { &[] };
        [go, moves, &[("trail.next", "next place"), ("agent.ask_about", "ask"), ("pane.next_tab", "tab")]]
            .concat()
    }
}
