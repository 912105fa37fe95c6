//! The frames of the stopped thread.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::source::location_of;
use crate::protocol::debug::Frame;
use crate::protocol::event::Seq;
use crate::ui::cx::Cx;
use crate::ui::pane::{Hint, Kind, Location, Pane};
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Hit, Row, View};

pub const KIND: Kind = Kind { title: "Stack", new: || Box::<Stack>::default(), actions: &[] };

#[derive(Default)]
struct Stack {
    view: View,
    followed: Seq,
}

fn place(frame: &Frame) -> String {
    text::one_line(&match (location_of(frame), &frame.library) {
        (Some(at), _) => format!("{}:{}", text::file_name(&at.file), at.line),
        (None, Some(library)) => text::file_name(library).into(),
        (None, None) => format!("{:#x}", frame.address),
    })
}

fn frame_line(frame: &Frame, cx: &Cx) -> Line<'static> {
    let style = if frame.line.is_some() { cx.theme.function } else { cx.theme.dim };
    let function = Span::styled(text::one_line(&frame.function), style);
    vec![function, Span::styled(format!(" {}", place(frame)), cx.theme.dim)].into()
}

impl Pane for Stack {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let debug = &cx.state.debug;
        let selected = debug.frame.as_ref().map_or(0, |frame| frame.level);
        if std::mem::replace(&mut self.followed, debug.frame_seq) != debug.frame_seq {
            self.view.reveal(selected as usize);
        }
        self.view.draw(area, buf, cx, debug.stack.len(), |row| {
            let frame = &debug.stack[row];
            let marker = Span::styled(if frame.level == selected { "▶" } else { " " }, cx.theme.marker);
            let gutter =
                vec![marker, Span::styled(format!("{:>2} ", frame.level), cx.theme.line_number)].into();
            Row { gutter, line: frame_line(frame, cx), ..Row::default() }
        });
        if debug.stack.is_empty() {
            text::placeholder(buf, area, "The stack shows here when the program stops.", cx.theme.dim);
        }
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        cx.state.debug.stack.get(row).map(|frame| text::plain(&frame_line(frame, cx))).unwrap_or_default()
    }

    fn activate(&mut self, cx: &mut Cx) {
        if let Some(location) = self.location(cx) {
            cx.later(|ide, cx| ide.show_source(location, cx));
        }
    }

    fn click(&mut self, _: Hit, cx: &mut Cx) {
        self.activate(cx);
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        let frame = cx.state.debug.stack.get(self.view.cursor())?;
        let (level, function, place) = (frame.level, &frame.function, place(frame));
        Some(format!("What is frame {level} ({function} at {place}) doing, and are its values right?"))
    }

    fn location(&self, cx: &Cx) -> Option<Location> {
        location_of(cx.state.debug.stack.get(self.view.cursor())?)
    }

    fn hints(&self, _: &Cx) -> Vec<Hint> {
        vec![("view.activate", "show source"), ("agent.ask_about", "ask")]
    }
}
