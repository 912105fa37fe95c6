//! The conversation: questions, answers, tool calls that fold, and notices.

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{call, entry};
use crate::protocol::event::Seq;
use crate::protocol::playback::PlaybackCommand;
use crate::state::transcript::{Call, Content, Entry};
use crate::text::head_and_tail;
use crate::ui::actions::{Action, action};
use crate::ui::cx::{Cx, Location};
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::document::{Document, Stamp};
use crate::ui::widgets::view::{Hit, View};
use crate::ui::widgets::{links, text};

pub const KIND: Kind = Kind { title: "Answer", new: || Box::<Answer>::default(), actions: ACTIONS };

const ACTIONS: &[Action] = &[
    action("answer.fold_all", "Open or fold all calls", |ide, _| ide.with(Answer::fold_all)),
    action("answer.next_link", "Next file:line link", |ide, cx| {
        ide.with(|answer: &mut Answer| answer.walk_links(true, cx))
    }),
    action("answer.previous_link", "Previous file:line link", |ide, cx| {
        ide.with(|answer: &mut Answer| answer.walk_links(false, cx))
    }),
    action("answer.page_up", "Answer: up a page", |ide, _| {
        ide.with(|answer: &mut Answer| answer.document.view.page(-2))
    }),
    action("answer.page_down", "Answer: down a page", |ide, _| {
        ide.with(|answer: &mut Answer| answer.document.view.page(2))
    }),
];

const WELCOME: &str = "Ask about your program below, such as \"why does it crash?\"\n\n\
    >  runs a gdb command\n!  runs a shell command\n/  lists commands and tools";

#[derive(Default)]
pub struct Answer {
    document: Document,
    opens_all: bool,
    /// The calls and reports that the user turned the other way.
    toggled: BTreeSet<Seq>,
    /// The row of the link last walked to, and its place among that row's links.
    link: Option<(usize, usize)>,
}

impl Answer {
    fn fold_all(&mut self) {
        self.opens_all = !self.opens_all;
        self.toggled.clear();
    }

    /// The call that has `row`, its entry, and the row of its title.
    fn call_at<'a>(&self, row: usize, cx: &Cx<'a>) -> Option<(&'a Call, Seq, usize)> {
        let (seq, first_row) = self.document.block_at(row)?;
        let Content::Call(call) = &cx.state.transcript.entry(seq)?.content else { return None };
        Some((call, seq, first_row + usize::from(self.document.row_text(first_row).is_empty())))
    }

    /// The entry of the report that has `row`, and its first row.
    fn report_at(&self, row: usize, cx: &Cx) -> Option<(Seq, usize)> {
        let is_report = |(seq, _): &(Seq, usize)| {
            cx.state.transcript.entry(*seq).is_some_and(|entry| matches!(entry.content, Content::Triage(_)))
        };
        self.document.block_at(row).filter(is_report)
    }

    /// The event that a finding cites on `row`.
    fn citation_at(&self, row: usize, cx: &Cx) -> Option<Seq> {
        let (seq, _) = self.document.block_at(row)?;
        let Content::Finding { finding, .. } = &cx.state.transcript.entry(seq)?.content else { return None };
        let number = self.document.row_text(row).strip_prefix("▎ #")?.split(' ').next()?.parse().ok()?;
        finding.evidence.iter().any(|citation| citation.seq == number).then_some(number)
    }

    fn toggle(&mut self, seq: Seq, title_row: usize) {
        if !self.toggled.remove(&seq) {
            self.toggled.insert(seq);
        }
        self.document.view.move_to(title_row);
        self.document.view.hold();
    }

    fn links_on(&self, row: usize) -> Vec<Location> {
        links::find(&self.document.row_text(row)).into_iter().map(|(_, location)| location).collect()
    }

    /// Shows the next link's line in the source pane, and keeps the focus for the one after.
    fn walk_links(&mut self, forwards: bool, cx: &mut Cx) {
        let row = self.document.view.cursor();
        let places = |row| (0..self.links_on(row).len()).map(move |at| (row, at));
        let all: Vec<_> = (0..self.document.len()).flat_map(places).collect();
        let current = self.link.filter(|link| link.0 == row);
        let next = match forwards {
            true => all.iter().find(|&&link| current.map_or(link.0 >= row, |at| link > at)).or(all.first()),
            false => all.iter().rfind(|&&link| current.map_or(link.0 <= row, |at| link < at)).or(all.last()),
        };
        let Some(&(row, at)) = next else { return cx.inform("The answer names no source line.") };
        self.link = Some((row, at));
        self.document.view.move_to(row);
        let location = self.links_on(row).swap_remove(at);
        cx.later(|ide, cx| ide.show_source(location, cx));
    }
}

fn follow(location: Location, cx: &mut Cx) {
    cx.later(|ide, cx| ide.go_to_source(location, cx));
}

impl Pane for Answer {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let shown = cx
            .state
            .transcript
            .entries
            .iter()
            .filter(|entry| !matches!(entry.content, Content::Reasoning(_)));
        let mut previous_is_folded = None;
        let blocks = shown.map(|entry: &Entry| {
            let is_folded = match &entry.content {
                Content::Call(call) => {
                    (self.opens_all || call::starts_open(call)) == self.toggled.contains(&entry.seq)
                }
                Content::Triage(_) => self.opens_all == self.toggled.contains(&entry.seq),
                _ => false,
            };
            // Folded calls in a row make one list.
            let is_call = matches!(entry.content, Content::Call(_));
            let has_gap = previous_is_folded
                .replace(is_folded && is_call)
                .is_some_and(|was_folded| !(was_folded && is_call));
            let variant = u8::from(is_folded) + 2 * u8::from(has_gap);
            (Stamp { id: entry.seq, changed: entry.changed, variant }, (entry, is_folded, has_gap))
        });
        self.document.update(text::inset(area), cx, blocks, |(entry, is_folded, has_gap), width| {
            let mut lines = entry::lay_out(&entry.content, !is_folded, width, cx.theme);
            links::underline(&mut lines, cx.theme.link);
            lines.splice(..0, has_gap.then(Default::default));
            lines
        });
        self.document.draw(text::inset(area), buf, cx);
        if self.document.len() == 0 {
            text::placeholder(buf, area, WELCOME, cx.theme.dim);
        }
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.document.view)
    }

    fn row_text(&self, row: usize, _: &Cx) -> String {
        self.document.row_text(row)
    }

    fn activate(&mut self, cx: &mut Cx) {
        let row = self.document.view.cursor();
        if let Some(seq) = self.citation_at(row, cx) {
            return cx.play(PlaybackCommand::Seek(seq));
        }
        match (self.call_at(row, cx), self.location(cx)) {
            (Some((_, seq, title_row)), link) if title_row == row || link.is_none() => {
                self.toggle(seq, title_row)
            }
            (_, Some(location)) => follow(location, cx),
            _ => self.report_at(row, cx).into_iter().for_each(|(seq, first_row)| self.toggle(seq, first_row)),
        }
    }

    fn click(&mut self, Hit { row, column }: Hit, cx: &mut Cx) {
        if let Some(location) =
            column.and_then(|column| links::at_column(&self.document.row_text(row), column))
        {
            follow(location, cx);
        } else if let Some(seq) = self.citation_at(row, cx) {
            cx.play(PlaybackCommand::Seek(seq));
        } else if let Some((_, seq, _)) = self.call_at(row, cx).filter(|(.., title_row)| *title_row == row) {
            self.toggle(seq, row);
        }
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        let (call, ..) = self.call_at(self.document.view.cursor(), cx)?;
        let (title, result) = (call::title(call).join(" "), head_and_tail(&call.end.as_ref()?.text, 2000));
        Some(format!("What does this result of `{}` mean?\n{}", title.trim_end(), result.trim_end()))
    }

    fn location(&self, _: &Cx) -> Option<Location> {
        let row = self.document.view.cursor();
        self.links_on(row).into_iter().nth(self.link.filter(|link| link.0 == row).map_or(0, |link| link.1))
    }

    fn hints(&self, cx: &Cx) -> Vec<Hint> {
        let enter = match self.call_at(self.document.view.cursor(), cx) {
            Some(_) => Some(("view.activate", "fold")),
            None if self.citation_at(self.document.view.cursor(), cx).is_some() => {
                Some(("view.activate", "go to that moment"))
            }
            None => (self.location(cx).map(|_| ("view.activate", "open link")))
                .or(self.report_at(self.document.view.cursor(), cx).map(|_| ("view.activate", "fold"))),
        };
        let more =
            [("answer.next_link", "link"), ("answer.fold_all", "all calls"), ("view.search", "search")];
        enter.into_iter().chain(more).collect()
    }
}
