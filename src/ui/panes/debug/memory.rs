//! Memory as hex and text. Only the rows in sight are fetched.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{follow_page, page_around};
use crate::protocol::event::Seq;
use crate::protocol::inspect::Want;
use crate::ui::cx::Cx;
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Row, View};

pub const KIND: Kind = Kind { title: "Memory", new: || Box::<Memory>::default(), actions: &[] };

/// How far the pane scrolls to each side of the address.
const REACH: u64 = 1 << 20;
const PAGE_STEP: usize = 16;

#[derive(Default)]
struct Memory {
    view: View,
    /// The address of row 0.
    origin: u64,
    row_bytes: u64,
    followed: Seq,
    page: Range<usize>,
}

impl Memory {
    fn address(&self, row: usize) -> u64 {
        self.origin.saturating_add(row as u64 * self.row_bytes)
    }

    fn row_of(&self, address: u64) -> usize {
        (address.saturating_sub(self.origin) / self.row_bytes) as usize
    }

    /// Empty for a row that has not been fetched.
    fn line(&self, row: usize, cx: &Cx) -> Line<'static> {
        let inspection = &cx.state.debug.inspection;
        let (page, chosen) = (&inspection.process.memory, inspection.examined.as_ref().map(|it| it.address));
        let (mut hex, mut characters) = (Vec::new(), Vec::new());
        for address in self.address(row)..self.address(row + 1) {
            let offset = address.checked_sub(page.start).and_then(|offset| u32::try_from(offset).ok());
            let digits = offset.and_then(|at| page.hex.get(2 * at as usize..2 * at as usize + 2));
            let (Some(offset), Some(digits)) = (offset, digits) else { return Line::default() };
            let byte = u8::from_str_radix(digits, 16).ok();
            let style = match byte {
                _ if page.changed.binary_search(&offset).is_ok() => cx.theme.changed,
                Some(0) | None => cx.theme.dim,
                Some(_) => Style::new(),
            };
            let style = if chosen == Some(address) { style.underlined() } else { style };
            hex.extend([
                Span::styled(byte.map_or("??".into(), |byte| format!("{byte:02x}")), style),
                " ".into(),
            ]);
            let character = byte.filter(|byte| (b' '..=b'~').contains(byte)).map_or('·', char::from);
            characters.push(Span::styled(character.to_string(), style));
        }
        hex.into_iter().chain(characters).collect()
    }
}

impl Pane for Memory {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let (debug, theme) = (&cx.state.debug, cx.theme);
        let examined = debug.inspection.examined.as_ref();
        let Some(examined) = examined.filter(|_| debug.frame.is_some()) else {
            cx.want(Want::Memory(examined.map(|_| 0..0)));
            return text::placeholder(buf, area, "Memory shows here when the program stops.", theme.dim);
        };
        let digits = format!("{:x}", examined.address.saturating_add(REACH)).len();
        let fits = |bytes: &u64| digits as u64 + 1 + 4 * bytes <= area.width.into();
        let row_bytes = [16, 8].into_iter().find(fits).unwrap_or(4);
        if (self.followed, self.row_bytes) != (examined.seq, row_bytes) {
            (self.followed, self.row_bytes) = (examined.seq, row_bytes);
            self.origin = (examined.address & !15).saturating_sub(REACH);
            self.view.reveal(self.row_of(examined.address));
        }
        let rows = self.row_of(examined.address.saturating_add(REACH));
        self.view.place(area, rows);
        let page = &debug.inspection.process.memory;
        let fetched = self.row_of(page.start)
            ..self.row_of(page.start.saturating_add(page.hex.len() as u64 / 2)).min(rows);
        follow_page(&mut self.view, &mut self.page, fetched, cx);
        let mut view = std::mem::take(&mut self.view);
        view.draw(area, buf, cx, rows, |row| {
            let style = if row == self.row_of(examined.address) { theme.marker } else { theme.line_number };
            let gutter = Line::styled(format!("{:0digits$x} ", self.address(row)), style);
            Row { gutter, line: self.line(row, cx), ..Row::default() }
        });
        self.view = view;
        let wanted = page_around(&self.view, PAGE_STEP);
        cx.want(Want::Memory(Some(self.address(wanted.start)..self.address(wanted.end))));
    }

    fn detail(&self, cx: &Cx) -> String {
        cx.state.debug.inspection.examined.as_ref().map(|examined| examined.label.clone()).unwrap_or_default()
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        text::plain(&self.line(row, cx))
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        let (address, bytes) = (self.address(self.view.cursor()), self.row_text(self.view.cursor(), cx));
        let label = self.detail(cx);
        (!bytes.is_empty()).then(|| format!("What are these bytes at {address:#x}, near {label}?\n{bytes}"))
    }

    fn hints(&self, _: &Cx) -> Vec<Hint> {
        vec![("value.examine", "go to"), ("debug.next", "next"), ("agent.ask_about", "ask")]
    }
}
