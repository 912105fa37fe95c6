//! The IDE's frames as the bytes that a terminal would get, for a cast.

use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::Look;
use super::cx::Cx;
use super::ide::Ide;
use crate::state::{Host, State};

pub struct Frames {
    look: Look,
    ide: Ide,
    shown: Buffer,
}

impl Frames {
    /// They begin on a blank screen.
    pub fn new(look: Look, cols: u16, rows: u16) -> Self {
        Self { look, ide: Ide::new(), shown: Buffer::empty(Rect::new(0, 0, cols, rows)) }
    }

    /// What turns the last frame into that of `state`. Empty when they are the same.
    pub fn next(&mut self, state: &State, host: &dyn Host) -> std::io::Result<String> {
        let mut frame = Buffer::empty(self.shown.area);
        self.ide.draw(&mut frame, &mut Cx::new(&self.look, state, host, None));
        let (changes, mut bytes) = (self.shown.diff(&frame), Vec::new());
        if !changes.is_empty() {
            CrosstermBackend::new(&mut bytes).draw(changes.into_iter())?;
        }
        self.shown = frame;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
