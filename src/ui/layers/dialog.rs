//! Asks for one line of text.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Layer, Navigation, Outcome, field_row, footer};
use crate::ui::chrome::frame;
use crate::ui::cx::{Cx, Workspace};
use crate::ui::look::key::Key;
use crate::ui::widgets::field::Field;

type Accept = Box<dyn FnOnce(&mut dyn Workspace, &mut Cx, String)>;

pub struct Dialog {
    title: String,
    pub field: Field,
    accept: Option<Accept>,
    area: Rect,
}

impl Dialog {
    pub fn new(
        title: impl Into<String>,
        accept: impl FnOnce(&mut dyn Workspace, &mut Cx, String) + 'static,
    ) -> Self {
        Self {
            title: title.into(),
            field: Field::default(),
            accept: Some(Box::new(accept)),
            area: Rect::ZERO,
        }
    }
}

/// Asks for a line of text, which begins as `text`.
pub fn ask(
    title: impl Into<String>,
    text: &str,
    cx: &mut Cx,
    accept: impl FnOnce(&mut dyn Workspace, &mut Cx, String) + 'static,
) {
    let mut dialog = Dialog::new(title, |ide, cx, text| accept(ide, cx, text.trim().into()));
    dialog.field.set_text(text);
    cx.open(dialog);
}

/// Like `ask`, where an empty answer cancels.
pub fn ask_for(
    title: impl Into<String>,
    text: &str,
    cx: &mut Cx,
    accept: impl FnOnce(&mut dyn Workspace, &mut Cx, String) + 'static,
) {
    ask(title, text, cx, |ide, cx, text| {
        if !text.is_empty() {
            accept(ide, cx, text);
        }
    });
}

impl Layer for Dialog {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        self.area = Rect { y: area.bottom() - 3, height: 3, ..area };
        let footer = footer(&[("dialog.accept", "accept"), ("dialog.cancel", "cancel")], cx);
        let inside = frame::popup(self.area, &self.title, &footer, cx.theme.accent, buf, cx);
        field_row(inside, &mut self.field, buf, cx);
    }

    fn navigate(&mut self, navigation: Navigation, cx: &mut Cx) -> Outcome {
        let Some(accept) = self.accept.take_if(|_| navigation == Navigation::Accept) else {
            return Outcome::Stay;
        };
        let text = self.field.text();
        cx.later(|ide, cx| accept(ide, cx, text));
        Outcome::Close
    }

    fn key(&mut self, key: Key, _: &mut Cx) {
        self.field.key(key);
    }

    fn paste(&mut self, text: &str, cx: &mut Cx) {
        self.field.paste(text, cx);
    }

    fn click(&mut self, at: Position, _: &mut Cx) -> Outcome {
        if self.area.contains(at) { Outcome::Stay } else { Outcome::Close }
    }
}
