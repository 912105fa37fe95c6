//! Where the user types a question, `/command`, `>gdb command` or `!shell command`.

use std::collections::HashSet;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::completion::{self, Menu};
use crate::config::ui::PaneId;
use crate::protocol::command::Command;
use crate::protocol::input::{self, Slash};
use crate::state::debug::Program;
use crate::ui::actions::{Action, action};
use crate::ui::cx::{Cx, Request, Workspace};
use crate::ui::layers::picker::{Item, Picker};
use crate::ui::look::key::Key;
use crate::ui::pane::{Hint, Kind, Mode, Pane};
use crate::ui::widgets::field::Field;
use crate::ui::widgets::text;

pub const KIND: Kind = Kind { title: "Input", new: || Box::new(Input::new()), actions: ACTIONS };

const ACTIONS: &[Action] = &[
    action("input.submit", "Send", |ide, cx| ide.with(|input: &mut Input| input.submit(cx))),
    action("input.newline", "New line", |ide, cx| ide.with(|input: &mut Input| input.paste("\n", cx))),
    action("input.complete", "Complete, or next pane", |ide, cx| {
        ide.with(|input: &mut Input| input.complete(cx))
    }),
    action("input.up", "Up, or an earlier input", |ide, _| {
        ide.with(|input: &mut Input| input.move_row(false))
    }),
    action("input.down", "Down, or a later input", |ide, _| {
        ide.with(|input: &mut Input| input.move_row(true))
    }),
    action("input.history", "Search earlier input…", |ide, cx| {
        ide.with(|input: &mut Input| input.search_history(cx))
    }),
    action("input.leave", "Interrupt, and leave", |ide, cx| {
        ide.run("agent.interrupt", cx);
        ide.focus(ide.subject());
    }),
];

const MARK: &str = " ❯ ";
const MARK_WIDTH: u16 = 3;

pub struct Input {
    field: Field,
    /// The oldest first.
    pub history: Vec<String>,
    /// The place in the history that is shown, and the draft that it stands in for.
    recalled: Option<(usize, String)>,
    menu: Menu,
}

impl Input {
    fn new() -> Self {
        Self { field: Field::multiline(), history: Vec::new(), recalled: None, menu: Menu::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.field.is_empty()
    }

    pub fn height(&self, screen: Rect) -> u16 {
        self.field.height(screen.width - MARK_WIDTH - 1, (screen.height / 4).min(10))
    }

    pub fn set_text(&mut self, text: &str) {
        self.field.set_text(text);
        self.menu = Menu::default();
    }

    /// Empties the field. Up brings the text back.
    pub fn discard(&mut self) {
        let line = self.field.text();
        if self.history.last() != Some(&line) {
            self.history.push(line);
        }
        self.recalled = None;
        self.set_text("");
    }

    fn submit(&mut self, cx: &mut Cx) {
        let line = self.field.text();
        let mut has_password = false;
        match input::parse(&line, &cx.host.tools()) {
            Err(mistake) => return cx.warn(mistake),
            Ok(input::Line::Empty) => return self.set_text(""),
            Ok(input::Line::Question(text)) => cx.later(|ide, cx| ide.submit(Command::Ask(text), cx)),
            Ok(input::Line::Slash(slash, rest)) => cx.later(move |ide, cx| run_slash(slash, rest, ide, cx)),
            Ok(input::Line::Tool { name, arguments }) => {
                has_password = arguments.get("password").is_some();
                cx.later(|ide, cx| ide.submit(Command::Tool { name, arguments }, cx));
            }
        }
        // As in a shell, a leading space keeps a line out of the history file.
        let is_private = has_password || line.starts_with(' ') || line.to_lowercase().contains("password");
        if !is_private && self.history.last() != Some(&line) {
            cx.request(Request::Remember(line));
        }
        self.discard();
    }

    fn move_row(&mut self, down: bool) {
        if self.menu.len() > 1
            && let Some(line) = self.menu.step(down)
        {
            return self.field.set_text(line);
        }
        if self.field.move_row(down) {
            return;
        }
        let (at, draft) = self.recalled.take().unwrap_or_else(|| (self.history.len(), self.field.text()));
        let at = if down { at + 1 } else { at.saturating_sub(1) };
        let line = self.history.get(at).cloned();
        self.set_text(line.as_ref().unwrap_or(&draft));
        self.recalled = line.map(|_| (at, draft));
    }

    fn search_history(&mut self, cx: &mut Cx) {
        let mut seen = HashSet::new();
        let items = self
            .history
            .iter()
            .rev()
            .filter(|line| seen.insert(*line))
            .map(|line| Item::new(line, line.clone()));
        cx.open(Picker::new("History", items.collect(), |ide, _, line| put(ide, &line)));
    }

    fn complete(&mut self, cx: &mut Cx) {
        let line = self.field.text();
        if self.menu.len() == 0 {
            self.menu = Menu::for_slash(&line, cx);
        }
        if self.menu.len() > 0 {
            return self.advance(cx);
        }
        let Some((head, request)) = completion::request(&line) else {
            return cx.later(|ide, cx| ide.run("focus.next", cx));
        };
        let head = head.to_owned();
        cx.when(cx.host.complete(request), move |ide, cx, endings| {
            ide.with(|input: &mut Input| {
                // The user may have typed on meanwhile.
                if input.field.text() == line {
                    let lines = endings.iter().map(|ending| completion::finish(&line, &head, ending));
                    input.offer(Menu::of_lines(lines), cx);
                }
            });
        });
    }

    fn offer(&mut self, menu: Menu, cx: &mut Cx) {
        match (menu.len(), menu.common_start()) {
            (0, _) => cx.inform("Nothing completes that."),
            (1, line) if line.ends_with('/') => self.set_text(line),
            (1, line) => self.set_text(&format!("{line} ")),
            (_, start) => {
                if start.len() > self.field.text().len() {
                    self.field.set_text(start);
                }
                self.menu = menu;
            }
        }
    }

    /// Takes the only candidate, or what they all share, or else the next one.
    fn advance(&mut self, cx: &Cx) {
        let start = self.menu.common_start().to_owned();
        if self.menu.len() == 1 || start.len() > self.field.text().len() {
            self.field.set_text(&start);
            self.menu = Menu::for_slash(&start, cx);
        } else if let Some(line) = self.menu.step(true) {
            self.field.set_text(line);
        }
    }
}

fn put(ide: &mut dyn Workspace, line: &str) {
    ide.with(|input: &mut Input| input.set_text(line));
    ide.focus(PaneId::Input);
}

fn run_slash(slash: Slash, rest: String, ide: &mut dyn Workspace, cx: &mut Cx) {
    match slash {
        Slash::Help => ide.run("app.help", cx),
        Slash::Quit => cx.request(Request::Quit),
        Slash::Layout => ide.switch_layout(&rest, cx),
        Slash::Theme => cx.request(Request::Theme(rest)),
        Slash::Note => ide.submit(Command::Note(rest), cx),
        Slash::Clear => ide.submit(Command::Clear, cx),
        Slash::Model => ide.submit(Command::Model(rest), cx),
        Slash::Role => ide.submit(Command::Role(rest), cx),
        Slash::Tools => {
            let tools = cx.host.tools().into_iter();
            let items = tools.map(|tool| Item {
                detail: tool.description,
                ..Item::new(&tool.name, format!("/{} ", tool.name))
            });
            cx.open(Picker::new("Tools", items.collect(), |ide, _, line| put(ide, &line)));
        }
    }
}

impl Pane for Input {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        text::paint(
            buf,
            area,
            &Line::styled(MARK, if cx.focused { cx.theme.question } else { cx.theme.dim }),
        );
        let body = Rect { x: area.x + MARK_WIDTH, width: area.width - MARK_WIDTH - 1, ..area };
        self.field.draw(body, buf, cx);
        if self.field.is_empty() {
            let hint = text::fit("Ask a question, or /command, >gdb, !shell", body.width.into());
            text::paint(buf, body, &Line::styled(hint, cx.theme.dim));
        }
        if cx.focused {
            self.menu.draw(area, buf, cx);
        }
    }

    fn dismiss(&mut self) {
        self.menu = Menu::default();
    }

    fn mode(&self, _: &Cx) -> Mode {
        Mode::Typing
    }

    fn key(&mut self, key: Key, cx: &mut Cx) {
        self.field.key(key);
        self.menu = Menu::for_slash(&self.field.text(), cx);
    }

    fn paste(&mut self, text: &str, cx: &mut Cx) {
        self.field.paste(text, cx);
        self.menu = Menu::default();
    }

    fn hints(&self, cx: &Cx) -> Vec<Hint> {
        let leave = ("input.complete", "next pane");
        match (self.field.text().chars().next(), &cx.state.debug.program) {
            (Some('/' | '>' | '!'), _) => vec![("input.submit", "run"), ("input.complete", "complete")],
            (Some(_), _) => vec![("input.submit", "send"), ("input.newline", "new line"), leave],
            (None, Program::Stopped(_)) => {
                vec![("debug.continue", "continue"), ("debug.next", "next"), ("debug.step", "step"), leave]
            }
            (None, Program::Ready | Program::Exited(_)) => vec![("debug.continue", "run"), leave],
            (None, _) => vec![leave],
        }
    }
}
