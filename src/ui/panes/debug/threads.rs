//! The threads, each where it is in the program's own code. Those with the same stack share a row. Only
//! those in sight are fetched.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::stack::frame_line;
use super::{MAX_ROWS, follow_page, location_of, page_around};
use crate::protocol::inspect::{PaneCommand, Thread, ThreadRole, Want};
use crate::ui::cx::{Cx, Location};
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Hit, Row, View};

pub const KIND: Kind = Kind { title: "Threads", new: || Box::<Threads>::default(), actions: &[] };

/// Each costs gdb an unwinding.
const PAGE_STEP: usize = 4;

#[derive(Default)]
struct Threads {
    view: View,
    followed: u32,
    page: Range<usize>,
    /// The first thread of each group whose members are listed.
    unfolded: Vec<u32>,
}

fn thread_at<'a>(row: usize, cx: &Cx<'a>) -> Option<&'a Thread> {
    let page = &cx.state.debug.inspection.process.threads;
    page.threads.get(row.checked_sub(page.first as usize)?)
}

fn line(thread: &Thread, width: usize, cx: &Cx) -> Line<'static> {
    let name = Span::styled(format!(" \"{}\"", text::one_line(&thread.name)), cx.theme.string);
    let (size, name) = match thread.role {
        ThreadRole::Alone => (String::new(), Some(name)),
        ThreadRole::Group { size, .. } => (format!("{size}× "), None),
        ThreadRole::Member => return name.into(),
    };
    let mut line = frame_line(&thread.frame, width.saturating_sub(text::width(&size)), cx);
    line.spans.insert(0, Span::styled(size, cx.theme.number));
    line.extend(thread.inside.iter().map(|inside| Span::raw(format!(" in {}", text::one_line(inside)))));
    line.extend(name);
    line
}

impl Pane for Threads {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let page = &cx.state.debug.inspection.process.threads;
        follow_page(
            &mut self.view,
            &mut self.page,
            page.first as usize..page.first as usize + page.threads.len(),
            cx,
        );
        if std::mem::replace(&mut self.followed, page.selected) != page.selected {
            self.view.reveal(page.selected as usize);
        }
        let digits = page.threads.iter().map(|it| it.id).fold(page.total, u32::max).to_string().len().max(2);
        self.view.draw(area, buf, cx, MAX_ROWS.min(page.total as usize), |row| {
            let thread = thread_at(row, cx);
            let marker = Span::styled(if row == page.selected as usize { "▶" } else { " " }, cx.theme.marker);
            let id = thread.map_or(String::new(), |thread| match thread.role {
                ThreadRole::Group { is_unfolded, .. } => if is_unfolded { "▾" } else { "▸" }.into(),
                ThreadRole::Alone | ThreadRole::Member => thread.id.to_string(),
            });
            let width = usize::from(area.width).saturating_sub(digits + 2);
            Row {
                gutter: vec![marker, Span::styled(format!("{id:>digits$} "), cx.theme.line_number)].into(),
                line: thread.map_or(Line::styled("…", cx.theme.dim), |thread| line(thread, width, cx)),
                ..Row::default()
            }
        });
        if page.total == 0 {
            text::placeholder(buf, area, "The threads show here when the program stops.", cx.theme.dim);
        }
        let wanted = page_around(&self.view, PAGE_STEP);
        cx.want(Want::Threads {
            places: wanted.start as u32..wanted.end as u32,
            unfolded: self.unfolded.clone(),
        });
    }

    fn detail(&self, cx: &Cx) -> String {
        let page = &cx.state.debug.inspection.process.threads;
        Some(if page.count == 0 { page.total } else { page.count })
            .filter(|total| *total > 1)
            .map(|it| it.to_string())
            .unwrap_or_default()
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        thread_at(row, cx).map(|thread| text::plain(&line(thread, usize::MAX, cx))).unwrap_or_default()
    }

    fn activate(&mut self, cx: &mut Cx) {
        let Some(thread) = thread_at(self.view.cursor(), cx) else { return };
        match (thread.role, self.unfolded.iter().position(|id| *id == thread.id)) {
            (ThreadRole::Group { .. }, Some(at)) => {
                self.unfolded.remove(at);
                return;
            }
            (ThreadRole::Group { .. }, None) => self.unfolded.push(thread.id),
            _ => {}
        }
        cx.pane_command(PaneCommand::SelectThread(thread.id));
    }

    fn click(&mut self, _: Hit, cx: &mut Cx) {
        self.activate(cx);
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        let (id, text) = (thread_at(self.view.cursor(), cx)?.id, self.row_text(self.view.cursor(), cx));
        Some(format!("What is thread {id} ({text}) doing, and what does it wait for?"))
    }

    fn location(&self, cx: &Cx) -> Option<Location> {
        location_of(&thread_at(self.view.cursor(), cx)?.frame)
    }

    fn hints(&self, _: &Cx) -> Vec<Hint> {
        vec![("view.activate", "switch"), ("agent.ask_about", "ask")]
    }
}
