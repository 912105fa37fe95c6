//! What the model thinks before it answers or calls a tool.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::entry;
use crate::state::transcript::Content;
use crate::ui::cx::Cx;
use crate::ui::pane::{Kind, Pane};
use crate::ui::widgets::document::{Document, Stamp};
use crate::ui::widgets::text;
use crate::ui::widgets::view::View;

pub const KIND: Kind = Kind { title: "Reasoning", new: || Box::<Reasoning>::default(), actions: &[] };

#[derive(Default)]
struct Reasoning {
    document: Document,
}

impl Pane for Reasoning {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let thoughts =
            cx.state.transcript.entries.iter().filter(|entry| matches!(entry.content, Content::Reasoning(_)));
        let blocks = thoughts.enumerate().map(|(at, entry)| {
            (Stamp { id: entry.seq, changed: entry.changed, variant: u8::from(at > 0) }, (entry, at > 0))
        });
        self.document.update(text::inset(area), cx, blocks, |(entry, has_gap), width| {
            let gap = has_gap.then(Default::default);
            gap.into_iter().chain(entry::lay_out(&entry.content, true, width, cx.theme)).collect()
        });
        self.document.draw(text::inset(area), buf, cx);
        if self.document.len() == 0 {
            text::placeholder(buf, area, "The model's reasoning shows here, if it gives any.", cx.theme.dim);
        }
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.document.view)
    }

    fn row_text(&self, row: usize, _: &Cx) -> String {
        self.document.row_text(row)
    }
}
