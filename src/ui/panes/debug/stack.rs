//! The frames of the selected thread. Those past the first few are fetched as they come into sight.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{MAX_ROWS, follow_page, location_of, page_around, place};
use crate::protocol::debug::Frame;
use crate::protocol::event::Seq;
use crate::protocol::inspect::{CONTEXT_FRAMES, FrameChoice, PaneCommand, Want};
use crate::state::debug::DebugState;
use crate::ui::cx::{Cx, Location};
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Hit, Row, View};

pub const KIND: Kind = Kind { title: "Stack", new: || Box::<Stack>::default(), actions: &[] };

#[derive(Default)]
struct Stack {
    view: View,
    followed: Seq,
    page: Range<usize>,
}

fn frame_at(level: usize, debug: &DebugState) -> Option<&Frame> {
    let page = &debug.inspection.process.frames;
    debug.stack.get(level).or_else(|| page.frames.get(level.checked_sub(page.first as usize)?))
}

/// How many frames are known to exist, and whether there may be more.
fn depth(debug: &DebugState) -> (usize, bool) {
    let pages = &debug.inspection.process;
    match debug.stack.len() {
        frames @ ..CONTEXT_FRAMES => (frames, false),
        frames => {
            let selected = debug.frame.as_ref().map_or(0, |frame| frame.level as usize + 1);
            let known = frames.max(pages.reach as usize).max(selected);
            (known.min(MAX_ROWS), !pages.is_whole || known > MAX_ROWS)
        }
    }
}

/// A long name gives way, so that the place stays in sight.
pub(super) fn frame_line(frame: &Frame, width: usize, cx: &Cx) -> Line<'static> {
    let (style, place) = (if frame.line.is_some() { cx.theme.function } else { cx.theme.dim }, place(frame));
    let room = width.saturating_sub(text::width(&place) + 1).max(width / 2);
    let function = Span::styled(text::fit(&text::one_line(&frame.function), room), style);
    vec![function, Span::styled(format!(" {place}"), cx.theme.dim)].into()
}

impl Pane for Stack {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let debug = &cx.state.debug;
        let selected = debug.frame.as_ref().map_or(0, |frame| frame.level as usize);
        let page = &debug.inspection.process.frames;
        follow_page(
            &mut self.view,
            &mut self.page,
            page.first as usize..page.first as usize + page.frames.len(),
            cx,
        );
        if std::mem::replace(&mut self.followed, debug.frame_seq) != debug.frame_seq {
            self.view.reveal(selected);
        }
        let (known, has_more) = depth(debug);
        let digits = known.to_string().len().max(2);
        let width = usize::from(area.width).saturating_sub(digits + 2);
        self.view.draw(area, buf, cx, known + usize::from(has_more), |level| {
            let marker = Span::styled(if level == selected { "▶" } else { " " }, cx.theme.marker);
            let gutter =
                vec![marker, Span::styled(format!("{level:>digits$} "), cx.theme.line_number)].into();
            let line = frame_at(level, debug)
                .map_or(Line::styled("…", cx.theme.dim), |it| frame_line(it, width, cx));
            Row { gutter, line, ..Row::default() }
        });
        let wanted = page_around(&self.view, CONTEXT_FRAMES);
        if debug.stack.is_empty() {
            text::placeholder(buf, area, "The stack shows here when the program stops.", cx.theme.dim);
        } else if debug.stack.len() >= CONTEXT_FRAMES && wanted.end > CONTEXT_FRAMES {
            cx.want(Want::Frames(wanted.start as u32..wanted.end as u32));
        }
    }

    fn detail(&self, cx: &Cx) -> String {
        match depth(&cx.state.debug) {
            (known, true) => format!("{known}+"),
            (known, false) if known > self.view.height() => known.to_string(),
            _ => String::new(),
        }
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        frame_at(row, &cx.state.debug)
            .map(|frame| text::plain(&frame_line(frame, usize::MAX, cx)))
            .unwrap_or_default()
    }

    fn activate(&mut self, cx: &mut Cx) {
        if let Some(location) = self.location(cx) {
            cx.later(|ide, cx| ide.show_source(location, cx));
        }
        if let Some(frame) = frame_at(self.view.cursor(), &cx.state.debug).filter(|_| cx.is_live()) {
            cx.pane_command(PaneCommand::SelectFrame(FrameChoice::Level(frame.level)));
        }
    }

    fn click(&mut self, _: Hit, cx: &mut Cx) {
        self.activate(cx);
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        let frame = frame_at(self.view.cursor(), &cx.state.debug)?;
        let (level, function, place) = (frame.level, &frame.function, place(frame));
        Some(format!("What is frame {level} ({function} at {place}) doing, and are its values right?"))
    }

    fn location(&self, cx: &Cx) -> Option<Location> {
        location_of(frame_at(self.view.cursor(), &cx.state.debug)?)
    }

    fn hints(&self, _: &Cx) -> Vec<Hint> {
        vec![
            ("view.activate", "select"),
            ("debug.up", "up"),
            ("debug.down", "down"),
            ("debug.outermost", "outermost"),
            ("agent.ask_about", "ask"),
        ]
    }
}
