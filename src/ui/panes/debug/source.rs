//! The source of the selected frame, with the current line and the breakpoints. Without source, its instructions.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::disassembly::Disassembly;
use super::{breakpoints, location_of, move_hints, opener};
use crate::protocol::debug::{DebugCommand, Frame, SourceText};
use crate::protocol::event::Seq;
use crate::protocol::inspect::{Spot, Want};
use crate::protocol::payload::BlobId;
use crate::state::State;
use crate::state::debug::DebugState;
use crate::text::file_name;
use crate::ui::actions::{Action, action};
use crate::ui::cx::{Cx, Location};
use crate::ui::layers::dialog::ask_for;
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::highlight::Code;
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Hit, Row, View};

pub const KIND: Kind = Kind { title: "Source", new: || Box::<Source>::default(), actions: ACTIONS };

const ACTIONS: &[Action] = &[
    action("source.open", "Open a file or function…", |_, cx| opener::open(cx)),
    action("source.go_to_line", "Go to a line…", |_, cx| {
        ask_for("Go to line", "", cx, |ide, cx, text| match text.parse::<usize>() {
            Ok(line) => ide.with(|source: &mut Source| source.view.reveal(line.saturating_sub(1))),
            Err(_) => cx.warn(format!("`{text}` is not a line number.")),
        });
    }),
    action("source.go_to_frame", "Back to the current line", |ide, _| {
        ide.with(Disassembly::go_to_frame);
        ide.with(|source: &mut Source| {
            source.followed = Default::default();
            source.instructions.go_to_frame();
        });
    }),
];

/// The files kept with their colours, for stepping in and out of them.
const KEPT_FILES: usize = 8;

#[derive(Default)]
pub struct Source {
    view: View,
    /// As it was asked for, which may be only the end of a path.
    file: Option<String>,
    /// Where the debugger last led the pane.
    followed: (Seq, Option<Location>),
    /// The newest last.
    opened: Vec<(BlobId, Code)>,
    instructions: Disassembly,
    shows_instructions: bool,
}

/// The file of the run that `name` is, or is the end of.
pub fn resolve<'a>(name: &str, debug: &'a DebugState) -> Option<(&'a String, &'a SourceText)> {
    let ending = format!("/{}", name.trim_start_matches("./"));
    let mut stored = debug.sources.iter().filter(|(_, text)| text.blob().is_some());
    let exact = debug.sources.get_key_value(name);
    if name.starts_with('/') { exact } else { stored.find(|(path, _)| path.ends_with(&ending)).or(exact) }
}

/// A function of the state alone, so that a replay that opens here shows the same.
fn point_of_interest(state: &State) -> Option<Location> {
    let debug = &state.debug;
    if let Some(frame) = &debug.frame {
        return location_of(frame);
    }
    let is_stored = |file: &String| matches!(debug.sources.get(file), Some(SourceText::Stored(_)));
    let named = state.trail.report.iter().flat_map(|report| {
        report.location.iter().chain(report.suspects.first().map(|suspect| &suspect.site))
    });
    let breakpoints = debug.breakpoints.iter().flat_map(|breakpoint| &breakpoint.places);
    let mut places = named
        .filter_map(|site| site.file.as_ref().zip(site.line))
        .chain(breakpoints.map(|place| (&place.file, place.line)))
        .chain(debug.sources.keys().map(|file| (file, 1)));
    places.find(|(file, _)| is_stored(file)).map(|(file, line)| Location { file: file.clone(), line })
}

/// A suspect, or else a line that only the failing run executes.
fn trail_mark(path: &String, line: u32, cx: &Cx) -> Span<'static> {
    let trail = &cx.state.trail;
    let mut suspects = trail.report.iter().flat_map(|report| &report.suspects);
    if suspects.any(|it| it.site.line == Some(line) && it.site.file.as_ref() == Some(path)) {
        Span::styled("▲", cx.theme.error)
    } else if trail.only_failing.get(path).is_some_and(|lines| lines.binary_search(&line).is_ok()) {
        Span::styled("┃", cx.theme.warning)
    } else {
        " ".into()
    }
}

/// Writes up to `max_rows` at the top of `area`, and returns the rest.
fn caution(message: &str, max_rows: u16, area: Rect, buf: &mut Buffer, cx: &Cx) -> Rect {
    let lines = text::paragraph(message, cx.theme.warning, " ".into(), area.width.into());
    let rows = (lines.len() as u16).min(max_rows).min(area.height / 2);
    text::paint_rows(buf, Rect { height: rows, ..area }, &lines);
    Rect { y: area.y + rows, height: area.height - rows, ..area }
}

impl Source {
    pub fn show(&mut self, location: Location, cx: &mut Cx) {
        self.follow(cx.state);
        if cx.is_live()
            && !matches!(resolve(&location.file, &cx.state.debug), Some((_, SourceText::Stored(_))))
        {
            cx.debug(DebugCommand::OpenSource { file: location.file.clone(), line: location.line });
        }
        self.go_to(location);
    }

    fn go_to(&mut self, Location { file, line }: Location) {
        self.file = Some(file);
        self.view.reveal(line.saturating_sub(1) as usize);
    }

    fn follow(&mut self, state: &State) {
        let debug = &state.debug;
        let now = (debug.frame_seq, point_of_interest(state));
        if now == self.followed {
            return;
        }
        // While no frame leads, a user who has moved is left where they are.
        let may_move = debug.frame.is_some() || self.view.is_pinned() || self.file.is_none();
        match &now.1 {
            Some(location) if may_move => self.go_to(location.clone()),
            None if may_move => self.file = None,
            _ => {}
        }
        self.followed = now;
    }

    pub(super) fn spot(&mut self, cx: &Cx) -> Option<Spot> {
        self.follow(cx.state);
        match self.shows_instructions {
            true => self.instructions.spot(cx),
            false => self.location(cx).map(|Location { file, line }| Spot::Line { file, line }),
        }
    }

    fn code(&self, cx: &Cx) -> Option<&Code> {
        let id = resolve(self.file.as_ref()?, &cx.state.debug)?.1.blob()?;
        self.opened.iter().find(|(known, _)| known == id).map(|(_, code)| code)
    }

    /// Why the selected frame, where the pane is, has no source.
    fn lack(&self, debug: &DebugState) -> Option<String> {
        let frame = debug.frame.as_ref()?;
        match self.file.as_ref().map(|file| (file, debug.sources.get(file))) {
            None => Some(format!("No source for {}: it was not built with -g.", frame.function)),
            Some((file, Some(SourceText::Missing(_)))) if frame.file.as_ref() == Some(file) => {
                Some(format!("Cannot read {file}. If it is elsewhere, use --source-map FROM=TO."))
            }
            Some(_) => None,
        }
    }

    /// The path and the text, or else why there is none.
    fn open<'a>(&mut self, cx: &mut Cx<'a>) -> Result<(&'a String, Code), String> {
        let Some(name) = &self.file else {
            return Err("The source shows here when the program stops.".into());
        };
        let (path, id) = match resolve(name, &cx.state.debug) {
            Some((path, SourceText::Stored(id) | SourceText::Excerpt(id))) => (path, id),
            Some((_, SourceText::Missing(why))) => return Err(why.clone()),
            None => return Err(format!("{name} has not been read.")),
        };
        if matches!(cx.state.debug.sources.get(path), Some(SourceText::Stored(_))) {
            cx.want(Want::Age { path: path.clone(), text: id.clone() });
        }
        if let Some(code) = self.code(cx) {
            return Ok((path, code.clone()));
        }
        let lines = cx.host.lines(id).ok_or_else(|| format!("The recording has lost the text of {path}."))?;
        let code = Code::of(path, lines);
        self.opened.drain(..self.opened.len().saturating_sub(KEPT_FILES));
        self.opened.push((id.clone(), code.clone()));
        Ok((path, code))
    }

    fn is_newer(&self, cx: &Cx) -> bool {
        self.location(cx).is_some_and(|at| cx.state.debug.inspection.newer.contains(&at.file))
    }
}

impl Pane for Source {
    fn draw(&mut self, mut area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let (debug, theme) = (&cx.state.debug, cx.theme);
        self.follow(cx.state);
        let lack = self.lack(debug);
        self.shows_instructions = lack.is_some();
        if let Some(why) = lack {
            return self.instructions.draw(caution(&why, 3, area, buf, cx), buf, cx);
        }
        let (path, code) = match self.open(cx) {
            Ok(opened) => opened,
            Err(why) => return text::placeholder(buf, area, &why, theme.dim),
        };
        if self.is_newer(cx) {
            area = caution("Newer than the binary: lines may be off.", 1, area, buf, cx);
        }
        let digits = code.len().to_string().len().max(3);
        let is_at = |frame: &Frame, line| frame.line == Some(line) && frame.file.as_ref() == Some(path);
        self.view.draw(area, buf, cx, code.len(), |index| {
            let line = index as u32 + 1;
            let is_current = debug.frame.as_ref().is_some_and(|frame| is_at(frame, line));
            // Until the new stack has come, its innermost frame is the line of the last step.
            let is_selected_further_out = debug.frame.as_ref().is_some_and(|frame| frame.level > 0);
            let mut others = debug.stack.iter().skip(usize::from(!is_selected_further_out));
            let (marker, number, emphasis) = match is_current {
                true => ("▶", theme.marker, theme.current_line),
                false if others.any(|frame| is_at(frame, line)) => ("▷", theme.line_number, Style::new()),
                false => (" ", theme.line_number, Style::new()),
            };
            let gutter = Line::from(vec![
                breakpoints::mark(&Spot::Line { file: path.clone(), line }, cx),
                Span::styled(format!("{line:>digits$}"), number),
                Span::styled(marker, theme.marker),
                trail_mark(path, line, cx),
            ]);
            Row { gutter, line: code.line(index, theme), emphasis }
        });
    }

    fn detail(&self, cx: &Cx) -> String {
        match self.shows_instructions {
            true => self.instructions.detail(cx),
            false => self.file.as_deref().map(file_name).unwrap_or_default().into(),
        }
    }

    fn view(&mut self) -> Option<&mut View> {
        if self.shows_instructions { self.instructions.view() } else { Some(&mut self.view) }
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        match self.shows_instructions {
            true => self.instructions.row_text(row, cx),
            false => self.code(cx).map(|code| code.text(row)).unwrap_or_default(),
        }
    }

    fn click(&mut self, hit: Hit, cx: &mut Cx) {
        if let Some(spot) = self.spot(cx).filter(|_| hit.column.is_none()) {
            breakpoints::toggle(spot, cx);
        }
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        if self.shows_instructions {
            return self.instructions.question(cx);
        }
        let (at, code) = (self.location(cx)?, self.code(cx)?.text(self.view.cursor()));
        let (file, line, code) = (file_name(&at.file), at.line, text::fit(code.trim(), 300));
        Some(format!("What happens at {file}:{line}, and can it go wrong?\n{code}"))
    }

    fn location(&self, cx: &Cx) -> Option<Location> {
        let name = self.file.as_ref()?;
        let file = resolve(name, &cx.state.debug).map_or(name, |(path, _)| path).clone();
        Some(Location { file, line: (self.view.cursor() as u32).saturating_add(1) })
    }

    fn hints(&self, cx: &Cx) -> Vec<Hint> {
        let rebuild: &[Hint] = if self.is_newer(cx) { &[("debug.rebuild", "rebuild")] } else { &[] };
        let rest = [
            ("source.toggle_breakpoint", "break"),
            ("agent.ask_about", "ask"),
            ("source.open", "open"),
            ("debug.run_to_cursor", "run here"),
            ("value.watch", "watch"),
            ("debug.restart", "restart"),
        ];
        [rebuild, move_hints(cx), &rest].concat()
    }
}
