//! The instructions around the selected frame's, between their source lines.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{breakpoints, clean, whereabouts};
use crate::protocol::event::Seq;
use crate::protocol::inspect::{Listing, ListingRow, Spot, Want};
use crate::ui::cx::{Cx, Location};
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Hit, Row, View};

pub const KIND: Kind = Kind { title: "Disassembly", new: || Box::<Disassembly>::default(), actions: &[] };

/// In a narrower pane, addresses are cut to their last digits.
const WIDE: u16 = 64;

#[derive(Default)]
pub struct Disassembly {
    view: View,
    /// Where the user has scrolled to, past an end of the listing.
    around: Option<u64>,
    followed_frame: Seq,
    followed_anchor: u64,
}

fn listing<'a>(cx: &Cx<'a>) -> &'a Listing {
    &cx.state.debug.inspection.process.listing
}

fn line(row: &ListingRow, cx: &Cx) -> Line<'static> {
    match row {
        ListingRow::Function(name) => {
            Span::styled(format!("{}:", clean(name)), cx.theme.function.bold()).into()
        }
        ListingRow::Source { text, .. } => Span::styled(clean(text), cx.theme.comment).into(),
        ListingRow::Instruction { text, .. } => {
            let text = clean(text);
            let (mnemonic, operands) = text.split_at(text.find(' ').unwrap_or(text.len()));
            vec![Span::styled(mnemonic.to_owned(), cx.theme.keyword), operands.to_owned().into()].into()
        }
    }
}

impl Disassembly {
    /// The first instruction from the cursor on.
    pub(super) fn spot(&self, cx: &Cx) -> Option<Spot> {
        listing(cx).rows.iter().skip(self.view.cursor()).find_map(ListingRow::address).map(Spot::Address)
    }

    pub(super) fn go_to_frame(&mut self) {
        self.followed_frame = 0;
    }

    fn follow(&mut self, cx: &Cx) {
        let (debug, Listing { anchor, rows, .. }) = (&cx.state.debug, listing(cx));
        if std::mem::replace(&mut self.followed_anchor, *anchor) != *anchor {
            self.view.reveal(
                rows.iter().rposition(|row| row.address().is_some_and(|at| at <= *anchor)).unwrap_or(0),
            );
        }
        if std::mem::replace(&mut self.followed_frame, debug.frame_seq) != debug.frame_seq {
            self.around = None;
            let address = debug.frame.as_ref().map(|frame| frame.address);
            self.view
                .reveal(rows.iter().position(|row| row.address() == address).unwrap_or(self.view.cursor()));
        }
        if self.view.is_pinned() {
            return;
        }
        let mut addresses = rows.iter().filter_map(ListingRow::address);
        // Going back needs a symbol, from which the instructions can be told apart.
        if self.view.cursor() == 0 && matches!(rows.first(), Some(ListingRow::Function(_))) {
            self.around = addresses.next().and_then(|first| first.checked_sub(1));
        } else if self.view.cursor() + 1 == rows.len() {
            self.around = addresses.next_back();
        }
    }
}

impl Pane for Disassembly {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        self.follow(cx);
        cx.want(Want::Disassembly(self.around));
        let (Listing { rows, failure, .. }, theme) = (listing(cx), cx.theme);
        let current = cx.state.debug.frame.as_ref().map(|frame| frame.address);
        let last = rows.iter().rev().find_map(ListingRow::address).unwrap_or(0);
        let digits = if area.width < WIDE { 6 } else { format!("{last:x}").len().max(6) };
        self.view.draw(area, buf, cx, rows.len(), |index| {
            let row = &rows[index];
            let is_current = row.address().is_some() && row.address() == current;
            let label = match row {
                ListingRow::Function(_) => String::new(),
                ListingRow::Source { line, .. } => line.to_string(),
                ListingRow::Instruction { address, .. } => format!("{address:016x}").split_off(16 - digits),
            };
            let gutter = vec![
                row.address().map_or(" ".into(), |address| breakpoints::mark(&Spot::Address(address), cx)),
                Span::styled(
                    format!("{label:>digits$}"),
                    if is_current { theme.marker } else { theme.line_number },
                ),
                Span::styled(if is_current { "▶ " } else { "  " }, theme.marker),
            ];
            let emphasis = if is_current { theme.current_line } else { Style::new() };
            Row { gutter: gutter.into(), line: line(row, cx), emphasis }
        });
        if rows.is_empty() {
            let why = failure.as_deref().unwrap_or("The instructions show here when the program stops.");
            text::placeholder(buf, area, why, theme.dim);
        }
    }

    fn detail(&self, cx: &Cx) -> String {
        cx.state.debug.frame.as_ref().map(|frame| frame.function.clone()).unwrap_or_default()
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        listing(cx).rows.get(row).map(|row| text::plain(&line(row, cx))).unwrap_or_default()
    }

    fn activate(&mut self, cx: &mut Cx) {
        if let Some(location) = self.location(cx) {
            cx.later(|ide, cx| ide.go_to_source(location, cx));
        }
    }

    fn click(&mut self, hit: Hit, cx: &mut Cx) {
        if let Some(spot) = self.spot(cx).filter(|_| hit.column.is_none()) {
            breakpoints::toggle(spot, cx);
        }
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        listing(cx).rows.iter().skip(self.view.cursor()).find_map(|row| match row {
            ListingRow::Instruction { address, text } => Some(format!(
                "The program is stopped{}. What does `{}` at {address:#x} do?",
                whereabouts(cx),
                text::one_line(text)
            )),
            _ => None,
        })
    }

    fn location(&self, cx: &Cx) -> Option<Location> {
        let above = listing(cx).rows.iter().take(self.view.cursor() + 1).rev();
        above.take_while(|row| !matches!(row, ListingRow::Function(_))).find_map(|row| match row {
            ListingRow::Source { file, line, .. } => Some(Location { file: file.clone(), line: *line }),
            _ => None,
        })
    }

    fn hints(&self, _: &Cx) -> Vec<Hint> {
        vec![
            ("debug.next_instruction", "next"),
            ("debug.step_instruction", "step"),
            ("debug.finish", "finish"),
            ("source.toggle_breakpoint", "break"),
            ("agent.ask_about", "ask"),
        ]
    }
}
