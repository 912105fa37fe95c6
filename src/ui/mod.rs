//! The full-screen IDE. It draws the state, and turns keys into commands for the host.

mod actions;
mod chrome;
mod cx;
mod frames;
mod ide;
mod layers;
mod layout;
mod look;
mod pane;
mod panes;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod tty;
mod widgets;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

pub use frames::Frames;
pub use look::Look;
pub use tty::run;

use crate::state::{Host, State};

/// The frame that a live IDE of this size shows for `state` before any key is pressed.
pub fn screen(look: Look, state: &State, host: &dyn Host, cols: u16, rows: u16) -> String {
    let mut buf = Buffer::empty(Rect::new(0, 0, cols, rows));
    ide::Ide::new().draw(&mut buf, &mut cx::Cx::new(&look, state, host, None));
    widgets::text::buffer_text(&buf)
}
