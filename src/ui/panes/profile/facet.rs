//! What the profile's panes have in common.

use std::cell::RefCell;
use std::rc::Rc;

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::explorer::{Explorer, Session};
use super::words;
use crate::config::ui::PaneId;
use crate::state::perf::Phase;
use crate::ui::cx::{Cx, Location, Workspace};
use crate::ui::pane::{Hint, Pane};
use crate::ui::widgets::text;
use crate::ui::widgets::view::View;

/// One way to look at the profile.
pub(super) trait Facet: Default + 'static {
    fn draw(&mut self, explorer: &mut Explorer, area: Rect, buf: &mut Buffer, cx: &mut Cx);

    fn hints(&self, explorer: &Explorer) -> Vec<Hint>;

    fn detail(&self, explorer: &Explorer) -> String {
        words::scope(explorer)
    }

    /// Takes in what the user did to its `View`.
    fn catch_up(&mut self, _: &mut Explorer) {}

    fn view(&mut self) -> Option<&mut View> {
        None
    }

    fn row_text(&self, _: &Explorer, _row: usize) -> String {
        String::new()
    }

    fn press(&mut self, _: &mut Explorer, _: Position) {}

    /// Positive is down the screen.
    fn wheel(&mut self, _: &Explorer, _rows: isize) {}

    fn question(&self, explorer: &Explorer, cx: &Cx) -> String {
        words::question(explorer, cx)
    }

    fn location(&self, explorer: &Explorer) -> Option<Location> {
        explorer.source_line().map(|line| Location { file: line.file.clone(), line: line.line })
    }
}

#[derive(Default)]
pub(super) struct ProfilePane<F> {
    pub session: Rc<RefCell<Session>>,
    pub facet: F,
}

impl<F: Facet> ProfilePane<F> {
    pub fn change<T>(&mut self, cx: &Cx, change: impl FnOnce(&mut F, &mut Explorer) -> T) -> Option<T> {
        let mut session = self.session.borrow_mut();
        let explorer = session.follow(cx)?;
        self.facet.catch_up(explorer);
        Some(change(&mut self.facet, explorer))
    }

    pub fn read<T>(&self, cx: &Cx, read: impl FnOnce(&F, &Explorer) -> T) -> Option<T> {
        Some(read(&self.facet, self.session.borrow_mut().follow(cx)?))
    }
}

impl<F: Facet> Pane for ProfilePane<F> {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let mut session = self.session.borrow_mut();
        if let Some(explorer) = session.follow(cx) {
            let selected = explorer.function();
            self.facet.catch_up(explorer);
            if explorer.function() != selected {
                // The panes that were drawn before this one need another frame.
                cx.when(async {}, |_, _, ()| {});
            }
            return self.facet.draw(explorer, area, buf, cx);
        }
        let (message, style) = match &cx.state.perf.phase {
            Phase::None => {
                ("A profile shows here once there is one. Ask why the program is slow.".into(), cx.theme.dim)
            }
            Phase::Recording(title) => (format!("Getting the profile of {title}…"), cx.theme.dim),
            Phase::Failed(reason) => (reason.clone(), cx.theme.warning),
            Phase::Shown | Phase::Compared => {
                ("The recording has lost this profile.".into(), cx.theme.warning)
            }
        };
        text::placeholder(buf, area, &message, style);
    }

    fn detail(&self, cx: &Cx) -> String {
        self.read(cx, F::detail).unwrap_or_default()
    }

    fn view(&mut self) -> Option<&mut View> {
        self.facet.view()
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        self.read(cx, |facet, explorer| facet.row_text(explorer, row)).unwrap_or_default()
    }

    fn activate(&mut self, cx: &mut Cx) {
        if self.change(cx, |_, _| ()).is_some() {
            cx.later(|ide, _| ide.focus(PaneId::Lines));
        }
    }

    fn mouse(&mut self, event: MouseEvent, cx: &mut Cx) {
        self.change(cx, |facet, explorer| match event.kind {
            MouseEventKind::Down(MouseButton::Left) => {
                facet.press(explorer, Position::new(event.column, event.row))
            }
            MouseEventKind::Down(MouseButton::Right) => explorer.zoom_out_fully(),
            MouseEventKind::ScrollUp => facet.wheel(explorer, -2),
            MouseEventKind::ScrollDown => facet.wheel(explorer, 2),
            _ => {}
        });
    }

    fn dismiss(&mut self) {
        self.session.borrow_mut().dismiss();
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        self.read(cx, |facet, explorer| facet.question(explorer, cx))
    }

    fn location(&self, cx: &Cx) -> Option<Location> {
        self.read(cx, F::location)?
    }

    fn hints(&self, cx: &Cx) -> Vec<Hint> {
        let mut hints = self.read(cx, F::hints).unwrap_or_default();
        if cx.state.perf.earlier.is_some() && !hints.is_empty() {
            hints.insert(1, ("profile.compare", "compare"));
        }
        hints
            .extend((cx.is_live() && cx.state.run.subject.is_some()).then_some(("profile.record", "record")));
        hints
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Up,
    Down,
    Left,
    Right,
}

pub(super) fn with<F: Facet, T>(
    ide: &mut dyn Workspace,
    cx: &mut Cx,
    change: impl FnOnce(&mut F, &mut Explorer) -> T,
) -> Option<T> {
    let mut outcome = None;
    ide.with(|pane: &mut ProfilePane<F>| outcome = pane.change(cx, change));
    if outcome.is_none() {
        cx.inform("There is no profile yet.");
    }
    outcome
}
