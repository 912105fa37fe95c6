//! Scrolling, search, selection and copying, the same in every pane that has a view.

use super::Ide;
use crate::ui::actions::{Action, action};
use crate::ui::cx::{Cx, Request, Workspace};
use crate::ui::layers::dialog::Dialog;
use crate::ui::widgets::text;
use crate::ui::widgets::view::View;

const COLUMNS: isize = 8;

pub const ACTIONS: &[Action<Ide>] = &[
    action("view.up", "Up a line", |ide, cx| ide.in_view(cx, |view| view.move_by(-1))),
    action("view.down", "Down a line", |ide, cx| ide.in_view(cx, |view| view.move_by(1))),
    action("view.left", "Scroll left", |ide, cx| ide.in_view(cx, |view| view.scroll_sideways(-COLUMNS))),
    action("view.right", "Scroll right", |ide, cx| ide.in_view(cx, |view| view.scroll_sideways(COLUMNS))),
    action("view.page_up", "Up a page", |ide, cx| ide.in_view(cx, |view| view.page(-2))),
    action("view.page_down", "Down a page", |ide, cx| ide.in_view(cx, |view| view.page(2))),
    action("view.half_up", "Up half a page", |ide, cx| ide.in_view(cx, |view| view.page(-1))),
    action("view.half_down", "Down half a page", |ide, cx| ide.in_view(cx, |view| view.page(1))),
    action("view.top", "To the top", |ide, cx| ide.in_view(cx, |view| view.move_to(0))),
    action("view.bottom", "To the end", |ide, cx| ide.in_view(cx, |view| view.move_to(usize::MAX))),
    action("view.search", "Search in the pane", |ide, cx| {
        ide.focus(ide.subject());
        cx.open(Dialog::new("Search", |ide, cx, text| ide.search(&text, cx)));
    }),
    action("view.next_match", "Next match", |ide, cx| ide.find(Find::Next, cx)),
    action("view.previous_match", "Previous match", |ide, cx| ide.find(Find::Previous, cx)),
    action("view.select", "Start or end a selection", |ide, cx| ide.in_view(cx, View::toggle_selection)),
    action("view.copy", "Copy the selection or line", |ide, cx| {
        ide.copy(cx);
        ide.in_view(cx, View::clear_selection);
    }),
    action("view.activate", "Open or fold the line", |ide, cx| ide.pane(ide.subject()).activate(cx)),
];

#[derive(Clone, Copy, PartialEq)]
enum Find {
    /// From the cursor's row on. In a stream that is followed, back from its end.
    First,
    Next,
    Previous,
}

impl Ide {
    fn in_view(&mut self, cx: &Cx, change: impl FnOnce(&mut View)) {
        let pane = self.pane(self.subject());
        pane.begin_reading(cx);
        if let Some(view) = pane.view() {
            change(view);
        }
    }

    pub(super) fn start_search(&mut self, text: &str, cx: &mut Cx) {
        self.in_view(cx, |view| view.set_search(text));
        if !text.is_empty() {
            self.find(Find::First, cx);
        }
    }

    fn find(&mut self, which: Find, cx: &mut Cx) {
        let pane = self.pane(self.subject());
        let Some((search, view)) = pane.view().and_then(|view| Some((view.search()?.clone(), view))) else {
            return cx.inform("Search first, and this goes to the next match.");
        };
        let (from, len) = (view.cursor(), view.len());
        let is_backwards = which == Find::Previous || (which == Find::First && view.is_following());
        let skip = usize::from(which != Find::First);
        let mut rows =
            (skip..len + skip).map(|step| (from + if is_backwards { len - step } else { step }) % len);
        let found = rows.find_map(|row| {
            let line = pane.row_text(row, cx);
            Some((row, text::columns(&line, search.find(&line)?.range())))
        });
        let (Some((row, columns)), Some(view)) = (found, pane.view()) else { return cx.warn("No match.") };
        view.reveal(row);
        view.reveal_columns(columns);
        let went_round = if is_backwards { row >= from } else { row <= from };
        if which != Find::First && went_round {
            cx.inform("The search went round the end.");
        }
    }

    /// The selection, or else the cursor's row, unless that is blank.
    pub(super) fn selected_text(&mut self, cx: &Cx) -> Option<String> {
        let pane = self.pane(self.subject());
        pane.begin_reading(cx);
        let view = pane.view()?;
        let rows = view.selected_rows().unwrap_or(view.cursor()..view.cursor() + 1);
        let parts: Vec<_> = rows.map(|row| (row, view.selected_columns(row))).collect();
        let line = |(row, columns)| text::slice(&pane.row_text(row, cx), columns).trim_end().to_owned();
        Some(parts.into_iter().map(line).collect::<Vec<_>>().join("\n"))
            .filter(|text| !text.trim().is_empty())
    }

    pub(super) fn copy(&mut self, cx: &mut Cx) {
        match self.selected_text(cx) {
            Some(text) => cx.request(Request::Copy(text)),
            None => cx.inform("There is nothing here to copy."),
        }
    }
}
