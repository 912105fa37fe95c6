//! What every pane is. To add one: a file in `panes/`, its name in `config::ui::PaneId`, and an arm in
//! `panes::kind`.

use std::any::Any;

use crossterm::event::MouseEvent;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::actions::Action;
use super::cx::{Cx, Location};
use super::look::key::Key;
use super::widgets::view::{Hit, View};

pub struct Kind {
    pub title: &'static str,
    pub new: fn() -> Box<dyn Pane>,
    pub actions: &'static [Action],
}

/// Who gets a key first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The pane's table in the keymap, then `[view]`, then `[global]`.
    View,
    /// The pane's table, then `[global]`. The pane gets the rest.
    Typing,
    /// The pane gets all but the leader, the function keys and the key that quits.
    Terminal,
}

/// The name of an action, and a word or two for it.
pub type Hint = (&'static str, &'static str);

/// A pane holds view state alone. What it shows comes from `cx.state`, and never from a clock.
pub trait Pane: Any {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx);

    /// Goes after the title, such as the name of the file.
    fn detail(&self, _: &Cx) -> String {
        String::new()
    }

    /// While it is behind another tab: whether something has come that is worth a look.
    fn has_news(&self, _: &Cx) -> bool {
        false
    }

    /// With this and `row_text`, a pane scrolls, searches, selects and copies.
    fn view(&mut self) -> Option<&mut View> {
        None
    }

    /// A row as it is drawn, without its gutter.
    fn row_text(&self, _row: usize, _: &Cx) -> String {
        String::new()
    }

    /// The user is about to scroll, search or select.
    fn begin_reading(&mut self, _: &Cx) {}

    /// Enter on the cursor's row.
    fn activate(&mut self, _: &mut Cx) {}

    /// A click that did not become a drag. The cursor is already on its row.
    fn click(&mut self, _: Hit, _: &mut Cx) {}

    /// For a pane with no view: a press or a turn of the wheel inside it.
    fn mouse(&mut self, _: MouseEvent, _: &mut Cx) {}

    /// Esc, when no agent is at work.
    fn dismiss(&mut self) {}

    fn mode(&self, _: &Cx) -> Mode {
        Mode::View
    }

    /// A key that no binding took.
    fn key(&mut self, _: Key, _: &mut Cx) {}

    fn paste(&mut self, _: &str, _: &mut Cx) {}

    /// What to ask the agent about the thing under the cursor.
    fn question(&self, _: &Cx) -> Option<String> {
        None
    }

    /// The source line under the cursor, for `$EDITOR`.
    fn location(&self, _: &Cx) -> Option<Location> {
        None
    }

    /// The actions worth a mention now, the most useful first.
    fn hints(&self, _: &Cx) -> Vec<Hint> {
        vec![("view.search", "search"), ("view.copy", "copy"), ("pane.zoom", "zoom")]
    }
}
