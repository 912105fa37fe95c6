//! gdb's console and the program's terminal. Each mirrors an emulated screen and takes typing.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};

use crate::protocol::debug::{DebugCommand, Terminal};
use crate::state::debug::Program;
use crate::state::screen::Screen;
use crate::text::{head_and_tail, printable};
use crate::ui::actions::{Action, action};
use crate::ui::cx::Cx;
use crate::ui::look::key::Key;
use crate::ui::look::theme::Theme;
use crate::ui::pane::{Hint, Kind, Mode, Pane};
use crate::ui::widgets::text;
use crate::ui::widgets::view::View;

pub const CONSOLE: Kind =
    Kind { title: "Console", new: || Box::new(Mirror::new(Terminal::Console)), actions: ACTIONS };
pub const PROGRAM: Kind =
    Kind { title: "Program", new: || Box::new(Mirror::new(Terminal::Program)), actions: &[] };

const ACTIONS: &[Action] = &[action("terminal.send_leader", "Type the leader key", |ide, cx| {
    ide.type_key(cx.look.keymap.leader, cx)
})];

/// Rows and columns.
type Size = (u16, u16);

/// The rows last drawn, and what they were made from.
#[derive(Default)]
struct Drawn {
    /// The pane's area, the screen's size and the theme.
    shape: (Rect, Size, String),
    writes: u64,
    lines: Vec<Line<'static>>,
    cursor: Option<Position>,
}

struct Mirror {
    terminal: Terminal,
    area: Rect,
    drawn: Drawn,
    /// While the user reads: a copy of the scrollback and the screen, which stays still.
    frozen: Option<(Vec<Line<'static>>, View)>,
    /// The size last asked for, the size that it had then, and whether there was a program.
    asked: Option<(Size, Size, bool)>,
}

impl Mirror {
    fn new(terminal: Terminal) -> Self {
        Self { terminal, area: Rect::ZERO, drawn: Default::default(), frozen: None, asked: None }
    }

    fn screen<'a>(&self, cx: &Cx<'a>) -> &'a Screen {
        match self.terminal {
            Terminal::Console => &cx.state.debug.console,
            Terminal::Program => &cx.state.debug.program_terminal,
        }
    }

    fn type_bytes(&mut self, bytes: Vec<u8>, cx: &mut Cx) {
        self.frozen = None;
        cx.debug(DebugCommand::Type { terminal: self.terminal, bytes });
    }

    fn ask_for_size(&mut self, cx: &mut Cx) {
        let screen = self.screen(cx);
        let (rows, cols) = (self.area.height, self.area.width);
        let has_program = !matches!(cx.state.debug.program, Program::None);
        let mismatch = ((rows, cols) != screen.size()).then_some(((rows, cols), screen.size(), has_program));
        if std::mem::replace(&mut self.asked, mismatch) != mismatch && mismatch.is_some() && cx.is_live() {
            cx.debug(DebugCommand::Resize { terminal: self.terminal, rows, cols });
        }
    }

    /// A screen that is taller than the pane, as in a replay, shows the rows up to its cursor.
    fn first_row(&self, screen: &vt100::Screen) -> u16 {
        (screen.cursor_position().0 + 1).saturating_sub(self.area.height.max(1))
    }
}

fn row_line(screen: &vt100::Screen, row: u16, theme: &Theme) -> Line<'static> {
    let mut spans: Vec<Span> = Vec::new();
    for cell in (0..).map_while(|col| screen.cell(row, col)).filter(|cell| !cell.is_wide_continuation()) {
        let attributes = [
            (cell.bold(), Modifier::BOLD),
            (cell.dim(), Modifier::DIM),
            (cell.italic(), Modifier::ITALIC),
            (cell.underline(), Modifier::UNDERLINED),
            (cell.inverse(), Modifier::REVERSED),
        ];
        let style = Style {
            fg: theme.terminal_color(cell.fgcolor()),
            bg: theme.terminal_color(cell.bgcolor()),
            add_modifier: attributes
                .into_iter()
                .filter(|(is_on, _)| *is_on)
                .map(|(_, modifier)| modifier)
                .collect(),
            ..Style::new()
        };
        let symbol = if cell.has_contents() { cell.contents() } else { " " };
        match spans.last_mut() {
            Some(span) if span.style == style => span.content.to_mut().push_str(symbol),
            _ => spans.push(Span::styled(symbol.to_owned(), style)),
        }
    }
    if let Some(last) = spans.last_mut().filter(|last| last.style == Style::new()) {
        last.content = last.content.trim_end().to_owned().into();
    }
    spans.into()
}

impl Pane for Mirror {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        self.area = text::inset(area);
        self.ask_for_size(cx);
        self.frozen.take_if(|(_, view)| view.is_following());
        if let Some((lines, view)) = &mut self.frozen {
            return view.draw(self.area, buf, cx, lines.len(), |row| lines[row].clone().into());
        }
        let screen = self.screen(cx);
        let shape = (self.area, screen.size(), cx.theme.name.clone());
        // Emulating what a flood has brought takes longer than all the rest of a frame.
        if self.drawn.shape != shape || (self.drawn.writes != screen.writes && (cx.focused || !cx.put_off()))
        {
            let (cells, first) = (screen.cells(), self.first_row(screen.cells()));
            let lines = (first..first + area.height).map(|row| row_line(cells, row, cx.theme)).collect();
            let (row, col) = cells.cursor_position();
            let cursor = Position::new((self.area.x + col).min(area.right() - 1), area.y + row - first);
            self.drawn = Drawn {
                shape,
                writes: screen.writes,
                lines,
                cursor: (!cells.hide_cursor()).then_some(cursor),
            };
        }
        text::paint_rows(buf, self.area, &self.drawn.lines);
        if cx.focused && cx.is_live() {
            cx.cursor = self.drawn.cursor;
        }
        if screen.writes == 0 {
            let hint = match self.terminal {
                Terminal::Console => "gdb's console shows here, and takes typing.",
                Terminal::Program => "The program's output shows here. It takes input too.",
            };
            text::placeholder(buf, area, hint, cx.theme.dim);
        }
    }

    fn has_news(&self, cx: &Cx) -> bool {
        self.terminal == Terminal::Program && self.screen(cx).writes > self.drawn.writes
    }

    fn detail(&self, _: &Cx) -> String {
        if self.frozen.is_some() { "scrollback".into() } else { String::new() }
    }

    fn view(&mut self) -> Option<&mut View> {
        self.frozen.as_mut().map(|(_, view)| view)
    }

    fn row_text(&self, row: usize, _: &Cx) -> String {
        self.frozen.as_ref().and_then(|(lines, _)| lines.get(row)).map(text::plain).unwrap_or_default()
    }

    fn begin_reading(&mut self, cx: &Cx) {
        if self.frozen.is_some() {
            return;
        }
        let mut screen = self.screen(cx).cells().clone();
        let rows = screen.size().0.min(self.first_row(&screen) + self.area.height);
        screen.set_scrollback(usize::MAX);
        let mut lines = Vec::new();
        for offset in (1..=screen.scrollback()).rev() {
            screen.set_scrollback(offset);
            lines.push(row_line(&screen, 0, cx.theme));
        }
        screen.set_scrollback(0);
        lines.extend((0..rows).map(|row| row_line(&screen, row, cx.theme)));
        let mut view = View::stream();
        view.place(self.area, lines.len());
        self.frozen = Some((lines, view));
    }

    fn dismiss(&mut self) {
        self.frozen = None;
    }

    fn mode(&self, cx: &Cx) -> Mode {
        if cx.is_live() && self.frozen.is_none() { Mode::Terminal } else { Mode::View }
    }

    fn key(&mut self, key: Key, cx: &mut Cx) {
        let bytes = key.bytes(self.screen(cx).cells().application_cursor());
        if !bytes.is_empty() {
            self.type_bytes(bytes, cx);
        }
    }

    /// With no escape codes in it, a paste cannot end its own bracket.
    fn paste(&mut self, text: &str, cx: &mut Cx) {
        let text = printable(text).replace('\n', "\r");
        let text = if self.screen(cx).cells().bracketed_paste() {
            format!("\x1b[200~{text}\x1b[201~")
        } else {
            text
        };
        self.type_bytes(text.into_bytes(), cx);
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        let whose = if self.terminal == Terminal::Console { "gdb's" } else { "the program's" };
        let contents = self.screen(cx).cells().contents();
        let has_news = self.frozen.is_none() && !contents.trim().is_empty();
        has_news.then(|| format!("Explain the end of {whose} output:\n{}", head_and_tail(&contents, 3000)))
    }

    fn hints(&self, cx: &Cx) -> Vec<Hint> {
        match self.mode(cx) {
            Mode::Terminal => {
                vec![("view.page_up", "scroll"), ("debug.next", "next"), ("debug.continue", "continue")]
            }
            _ => vec![
                ("view.bottom", "to the end"),
                ("view.search", "search"),
                ("view.select", "select"),
                ("view.copy", "copy"),
            ],
        }
    }
}
