//! The source of the selected frame, with the current line and the breakpoints.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::parse::text::decode;
use crate::protocol::debug::{DebugCommand, Frame, SourceText};
use crate::protocol::event::Seq;
use crate::protocol::payload::BlobId;
use crate::state::debug::{DebugState, Program};
use crate::ui::actions::{Action, action};
use crate::ui::cx::Cx;
use crate::ui::pane::{Hint, Kind, Location, Pane};
use crate::ui::widgets::highlight::Code;
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Hit, Row, View};

pub const KIND: Kind = Kind { title: "Source", new: || Box::<Source>::default(), actions: ACTIONS };

const ACTIONS: &[Action] = &[action("source.toggle_breakpoint", "Toggle a breakpoint", |ide, cx| {
    ide.with(|source: &mut Source| source.toggle_breakpoint(cx));
})];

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
}

pub fn location_of(frame: &Frame) -> Option<Location> {
    Some(Location { file: frame.file.clone()?, line: frame.line? })
}

/// The file of the run that `name` is, or is the end of.
pub fn resolve<'a>(name: &str, debug: &'a DebugState) -> Option<(&'a String, &'a SourceText)> {
    let ending = format!("/{}", name.trim_start_matches("./"));
    let mut stored = debug.sources.iter().filter(|(_, text)| matches!(text, SourceText::Stored(_)));
    let exact = debug.sources.get_key_value(name);
    if name.starts_with('/') { exact } else { stored.find(|(path, _)| path.ends_with(&ending)).or(exact) }
}

/// A function of the state alone, so that a replay that opens here shows the same.
fn point_of_interest(debug: &DebugState) -> Option<Location> {
    let is_stored = |file: &String| matches!(debug.sources.get(file), Some(SourceText::Stored(_)));
    let mut frames = debug.frame.iter().chain(&debug.stack).filter_map(location_of);
    if debug.frame.is_some() {
        return frames.clone().find(|at| is_stored(&at.file)).or_else(|| frames.next());
    }
    let places = debug.breakpoints.iter().flat_map(|breakpoint| &breakpoint.places);
    let mut places =
        places.map(|place| (&place.file, place.line)).chain(debug.sources.keys().map(|file| (file, 1)));
    places.find(|(file, _)| is_stored(file)).map(|(file, line)| Location { file: file.clone(), line })
}

impl Source {
    pub fn show(&mut self, location: Location, cx: &mut Cx) {
        self.follow(&cx.state.debug);
        self.go_to(location);
    }

    fn go_to(&mut self, Location { file, line }: Location) {
        self.file = Some(file);
        self.view.reveal(line.saturating_sub(1) as usize);
    }

    fn follow(&mut self, debug: &DebugState) {
        let now = (debug.frame_seq, point_of_interest(debug));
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

    fn code(&self, cx: &Cx) -> Option<&Code> {
        let (_, SourceText::Stored(id)) = resolve(self.file.as_ref()?, &cx.state.debug)? else { return None };
        self.opened.iter().find(|(known, _)| known == id).map(|(_, code)| code)
    }

    /// The path and the text, or else why there is none.
    fn open<'a>(&mut self, cx: &Cx<'a>) -> Result<(&'a String, Code), String> {
        let debug = &cx.state.debug;
        let Some(name) = &self.file else {
            return Err(match &debug.frame {
                Some(frame) => {
                    format!("There is no source for {}. Build it with -g to see it here.", frame.function)
                }
                None => "The source shows here when the program stops.".into(),
            });
        };
        let (path, id) = match resolve(name, debug) {
            Some((path, SourceText::Stored(id))) => (path, id),
            Some((_, SourceText::Missing(why))) => return Err(why.clone()),
            None => return Err(format!("{name} has not been read.")),
        };
        if let Some(code) = self.code(cx) {
            return Ok((path, code.clone()));
        }
        let bytes = cx.host.blob(id).ok_or_else(|| format!("The recording has lost the text of {path}."))?;
        let code = Code::new(path, decode(&bytes));
        self.opened.drain(..self.opened.len().saturating_sub(KEPT_FILES));
        self.opened.push((id.clone(), code.clone()));
        Ok((path, code))
    }

    fn toggle_breakpoint(&mut self, cx: &mut Cx) {
        self.follow(&cx.state.debug);
        match self.location(cx) {
            Some(Location { file, line }) => cx.debug(DebugCommand::ToggleBreakpoint { file, line }),
            None => cx.warn("There is no source line to break at."),
        }
    }
}

impl Pane for Source {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let (debug, theme) = (&cx.state.debug, cx.theme);
        self.follow(debug);
        let (path, code) = match self.open(cx) {
            Ok(opened) => opened,
            Err(why) => return text::placeholder(buf, area, &why, theme.dim),
        };
        let digits = code.len().to_string().len().max(3);
        let is_at = |frame: &Frame, line| frame.line == Some(line) && frame.file.as_ref() == Some(path);
        self.view.draw(area, buf, cx, code.len(), |index| {
            let line = index as u32 + 1;
            let is_current = debug.frame.as_ref().is_some_and(|frame| is_at(frame, line));
            let is_caller = debug.stack.iter().any(|frame| is_at(frame, line));
            let here = debug
                .breakpoints
                .iter()
                .filter(|b| b.places.iter().any(|at| at.line == line && at.file == *path));
            let dot = match here.map(|breakpoint| breakpoint.enabled).max() {
                Some(true) => "●",
                Some(false) => "○",
                None => " ",
            };
            let (marker, number, emphasis) = match is_current {
                true => ("▶ ", theme.marker, theme.current_line),
                false => (if is_caller { "▷ " } else { "  " }, theme.line_number, Style::new()),
            };
            let gutter = Line::from(vec![
                Span::styled(dot, theme.breakpoint),
                Span::styled(format!("{line:>digits$}"), number),
                Span::styled(marker, theme.marker),
            ]);
            Row { gutter, line: code.line(index, theme), emphasis }
        });
    }

    fn detail(&self, _: &Cx) -> String {
        self.file.as_deref().map(text::file_name).unwrap_or_default().into()
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        self.code(cx).map(|code| code.text(row)).unwrap_or_default()
    }

    fn click(&mut self, hit: Hit, cx: &mut Cx) {
        if hit.column.is_none() {
            self.toggle_breakpoint(cx);
        }
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        let (at, code) = (self.location(cx)?, self.code(cx)?.text(self.view.cursor()));
        let (file, line, code) = (text::file_name(&at.file), at.line, text::fit(code.trim(), 300));
        Some(format!("What happens at {file}:{line}, and can it go wrong?\n{code}"))
    }

    fn location(&self, cx: &Cx) -> Option<Location> {
        let name = self.file.as_ref()?;
        let file = resolve(name, &cx.state.debug).map_or(name, |(path, _)| path).clone();
        Some(Location { file, line: self.view.cursor() as u32 + 1 })
    }

    fn hints(&self, cx: &Cx) -> Vec<Hint> {
        let moves: &[Hint] = match cx.state.debug.program {
            Program::Stopped(_) => &[
                ("debug.continue", "continue"),
                ("debug.next", "next"),
                ("debug.step", "step"),
                ("debug.finish", "finish"),
            ],
            Program::Ready | Program::Exited(_) => &[("debug.continue", "run")],
            Program::None | Program::Running => &[],
        };
        [moves, &[("source.toggle_breakpoint", "break"), ("agent.ask_about", "ask")]].concat()
    }
}
