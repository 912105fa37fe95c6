//! A place to type, with the editing keys of a shell.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::widgets::Widget;
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use crate::text::printable;
use crate::ui::cx::Cx;
use crate::ui::look::key::Key;

const MAX_BYTES: usize = 256 * 1024;

pub struct Field {
    area: TextArea<'static>,
    is_multiline: bool,
}

impl Default for Field {
    fn default() -> Self {
        let mut area = TextArea::default();
        area.set_cursor_line_style(Style::new());
        // The terminal's own cursor stands there.
        area.set_cursor_style(Style::new());
        Self { area, is_multiline: false }
    }
}

impl Field {
    pub fn multiline() -> Self {
        let mut field = Self { is_multiline: true, ..Self::default() };
        field.area.set_wrap_mode(WrapMode::WordOrGlyph);
        field
    }

    pub fn secret() -> Self {
        let mut field = Self::default();
        field.area.set_mask_char('•');
        field
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn set_text(&mut self, text: &str) {
        self.area.clear();
        self.insert(text);
    }

    pub fn insert(&mut self, text: &str) {
        let text = printable(text);
        match self.is_multiline {
            true => self.area.insert_str(text),
            false => self.area.insert_str(text.trim_end_matches('\n').replace('\n', " ")),
        };
    }

    pub fn paste(&mut self, text: &str, cx: &mut Cx) {
        if self.text().len() + text.len() > MAX_BYTES {
            return cx.warn("That paste is over the limit of 256 KiB. Save it to a file, and name the file.");
        }
        self.insert(text);
    }

    /// False when it is already on the first or the last row.
    pub fn move_row(&mut self, down: bool) -> bool {
        let before = self.area.screen_cursor().row;
        self.area.move_cursor(if down { CursorMove::Down } else { CursorMove::Up });
        self.area.screen_cursor().row != before
    }

    pub fn key(&mut self, key: Key) {
        match (key.modifiers, key.code) {
            (KeyModifiers::CONTROL, KeyCode::Char('u')) => _ = self.area.delete_line_by_head(),
            (KeyModifiers::CONTROL, KeyCode::Char('_')) => _ = self.area.undo(),
            (KeyModifiers::CONTROL, KeyCode::Char('m')) | (_, KeyCode::Enter | KeyCode::Tab) => {}
            _ => _ = self.area.input(KeyEvent::new(key.code, key.modifiers)),
        }
    }

    /// The rows that the text takes when wrapped to `width`, up to `max`.
    pub fn height(&self, width: u16, max: u16) -> u16 {
        let lines = self.area.lines();
        if lines.len() >= max.into()
            || lines.iter().map(String::len).sum::<usize>() > 4 * usize::from(width) * usize::from(max)
        {
            return max;
        }
        if lines.iter().all(|line| line.len() < width.into() && !line.contains('\t')) {
            return lines.len() as u16;
        }
        // The text area tells where it wraps only once it has been drawn.
        let (mut trial, area) = (self.area.clone(), Rect::new(0, 0, width.max(1), 1));
        trial.render(area, &mut Buffer::empty(area));
        trial.move_cursor(CursorMove::Jump(u16::MAX, u16::MAX));
        (trial.screen_cursor().row + 1).min(max.into()) as u16
    }

    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        if area.is_empty() {
            return;
        }
        self.area.set_selection_style(cx.theme.selection);
        // The field grows with its text, so rows that scrolled away may fit again.
        if self.area.scroll_offset().0 > 0 && self.height(area.width, area.height + 1) <= area.height {
            let cursor = self.area.cursor();
            self.area.scroll((-i16::MAX, 0));
            self.area.move_cursor(CursorMove::Jump(cursor.0 as u16, cursor.1 as u16));
        }
        self.area.render(area, buf);
        if cx.focused {
            let (cursor, (top, left)) = (self.area.screen_cursor(), self.area.scroll_offset());
            let within =
                |at: usize, start: u16, room: u16| at.saturating_sub(start.into()).min(room.into()) as u16;
            let (x, y) = (within(cursor.col, left, area.width), within(cursor.row, top, area.height - 1));
            cx.cursor = Some(Position::new(area.x + x, area.y + y));
        }
    }
}
