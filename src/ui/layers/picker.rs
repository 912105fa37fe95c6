//! Picks one of a list by fuzzy matching.

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use super::{Layer, Navigation, Outcome, click_in_list, field_row, footer};
use crate::ui::chrome::frame;
use crate::ui::cx::{Cx, Workspace};
use crate::ui::look::key::Key;
use crate::ui::widgets::field::Field;
use crate::ui::widgets::text;
use crate::ui::widgets::view::View;

pub struct Item<T> {
    pub label: String,
    /// Dim, after the label. It is matched too.
    pub detail: String,
    /// At the right edge.
    pub note: String,
    pub value: T,
}

impl<T> Item<T> {
    pub fn new(label: impl Into<String>, value: T) -> Self {
        Self { label: label.into(), detail: String::new(), note: String::new(), value }
    }

    fn line(&self, width: usize, cx: &Cx) -> Line<'static> {
        let note = text::fit(&text::one_line(&self.note), width / 3);
        let room = width.saturating_sub(text::width(&note) + 1);
        let label = text::fit(&text::one_line(&self.label), room);
        let gap = if self.detail.is_empty() {
            0
        } else {
            (width * 2 / 5).saturating_sub(text::width(&label)).max(2)
        };
        let detail =
            text::pad(&format!("{:gap$}{}", "", text::one_line(&self.detail)), room - text::width(&label));
        vec![label.into(), Span::styled(detail, cx.theme.dim), " ".into(), Span::styled(note, cx.theme.key)]
            .into()
    }
}

type Accept<T> = Box<dyn FnOnce(&mut dyn Workspace, &mut Cx, T)>;

pub struct Picker<T> {
    title: String,
    items: Vec<Item<T>>,
    /// Places in `items`, the best first.
    matches: Vec<usize>,
    /// What `matches` was made for.
    query: String,
    field: Field,
    view: View,
    accept: Option<Accept<T>>,
    /// Makes a value of the typed text, when nothing matches it.
    pub or_typed: Option<fn(String) -> T>,
    /// The list has yet to come, through `fill`.
    pub is_waiting: bool,
    area: Rect,
}

impl<T: 'static> Picker<T> {
    pub fn new(
        title: impl Into<String>,
        items: Vec<Item<T>>,
        accept: impl FnOnce(&mut dyn Workspace, &mut Cx, T) + 'static,
    ) -> Self {
        Self {
            title: title.into(),
            matches: (0..items.len()).collect(),
            items,
            query: String::new(),
            field: Field::default(),
            view: View::default(),
            accept: Some(Box::new(accept)),
            or_typed: None,
            is_waiting: false,
            area: Rect::ZERO,
        }
    }

    /// For a list that comes after the picker has opened.
    pub fn fill(&mut self, items: Vec<Item<T>>) {
        (self.matches, self.items, self.query) = ((0..items.len()).collect(), items, String::new());
        self.is_waiting = false;
    }

    /// Called when the matches are needed, so that a burst of keys costs one pass.
    fn filter(&mut self) {
        let query = self.field.text();
        if query == self.query {
            return;
        }
        let pattern = Pattern::new(&query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        let (mut matcher, mut scratch) = (Matcher::new(Config::DEFAULT), Vec::new());
        let mut score = |text: &str| pattern.score(Utf32Str::new(text, &mut scratch), &mut matcher);
        let scored = self.items.iter().enumerate().filter_map(|(at, item)| {
            let alone = score(&item.label).map(|score| score + 1).max(score(&item.detail));
            let best = alone.or_else(|| score(&format!("{} {}", item.label, item.detail)))?;
            Some((std::cmp::Reverse(best), if query.is_empty() { 0 } else { item.label.len() }, at))
        });
        let mut scored: Vec<_> = scored.collect();
        scored.sort_unstable();
        self.matches = scored.into_iter().map(|(.., at)| at).collect();
        self.query = query;
        self.view.move_to(0);
    }
}

impl<T: 'static> Layer for Picker<T> {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        self.filter();
        self.area = frame::centered(
            area,
            (area.width * 3 / 5).clamp(76, 110),
            self.items.len().clamp(3, 16) as u16 + 4,
        );
        let title = format!("{} {}/{}", self.title, self.matches.len(), self.items.len());
        let footer = footer(&[("dialog.accept", "pick"), ("dialog.cancel", "cancel")], cx);
        let inside = frame::popup(self.area, &title, &footer, cx.theme.accent, buf, cx);
        let list = field_row(inside, &mut self.field, buf, cx);
        let row = |row: usize| self.items[self.matches[row]].line(list.width.into(), cx).into();
        self.view.draw(list, buf, cx, self.matches.len(), row);
        if self.matches.is_empty() {
            let instead = if self.is_waiting { "Listing…" } else { "Nothing matches." };
            text::placeholder(buf, list, instead, cx.theme.dim);
        }
    }

    fn navigate(&mut self, navigation: Navigation, cx: &mut Cx) -> Outcome {
        self.filter();
        self.view.set_len(self.matches.len());
        match navigation {
            Navigation::Move(rows) => self.view.move_by(rows),
            Navigation::Page(pages) => self.view.page(2 * pages),
            Navigation::Cancel => return Outcome::Close,
            Navigation::Accept => {
                let picked = self.matches.get(self.view.cursor()).map(|&at| self.items.swap_remove(at).value);
                let typed =
                    || self.or_typed.filter(|_| !self.query.is_empty()).map(|make| make(self.query.clone()));
                if let Some(value) = picked.or_else(typed)
                    && let Some(accept) = self.accept.take()
                {
                    cx.later(|ide, cx| accept(ide, cx, value));
                    return Outcome::Close;
                }
            }
        }
        Outcome::Stay
    }

    fn key(&mut self, key: Key, _: &mut Cx) {
        self.field.key(key);
    }

    fn paste(&mut self, text: &str, cx: &mut Cx) {
        self.field.paste(text, cx);
    }

    fn click(&mut self, at: Position, cx: &mut Cx) -> Outcome {
        click_in_list(at, &mut self.view, self.area).unwrap_or_else(|| self.navigate(Navigation::Accept, cx))
    }
}
