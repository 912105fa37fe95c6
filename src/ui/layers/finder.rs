//! Picks from what the host finds for the typed text: moments of a recording, or recordings.

use std::cell::RefCell;
use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use super::{Layer, Navigation, Outcome, click_in_list, field_row, footer};
use crate::protocol::playback::{MAX_MATCHES, Match, Query};
use crate::ui::chrome::frame;
use crate::ui::cx::Cx;
use crate::ui::look::key::Key;
use crate::ui::widgets::field::Field;
use crate::ui::widgets::text;
use crate::ui::widgets::view::View;

const KIND_COLUMNS: usize = 9;

pub struct Finder {
    title: &'static str,
    query: fn(String) -> Query,
    field: Field,
    view: View,
    found: Rc<RefCell<Found>>,
    area: Rect,
}

#[derive(Default)]
struct Found {
    asked: String,
    /// `None` until the host has answered.
    matches: Option<Result<Vec<Match>, String>>,
    /// Enter came before the answer.
    takes_first: bool,
}

impl Finder {
    pub fn open(title: &'static str, query: fn(String) -> Query, cx: &mut Cx) {
        let (field, view, found) = Default::default();
        let mut finder = Self { title, query, field, view, found, area: Rect::ZERO };
        finder.ask(cx);
        cx.open(finder);
    }

    fn ask(&mut self, cx: &mut Cx) {
        let text = self.field.text();
        *self.found.borrow_mut() = Found { asked: text.clone(), ..Found::default() };
        self.view.move_to(0);
        let found = self.found.clone();
        cx.when(cx.host.look_up((self.query)(text.clone())), move |_, cx, matches| {
            let mut found = found.borrow_mut();
            if found.asked != text {
                return;
            }
            match matches.as_deref() {
                Ok([first, ..]) if found.takes_first => cx.play(first.go.clone()),
                Err(error) if found.takes_first => cx.warn(format!("{error:#}")),
                _ if found.takes_first => cx.inform("Nothing matches."),
                _ => {}
            }
            found.matches = Some(matches.map_err(|error| format!("{error:#}")));
        });
    }

    fn ask_if_changed(&mut self, cx: &mut Cx) {
        if self.field.text() != self.found.borrow().asked {
            self.ask(cx);
        }
    }
}

impl Found {
    fn list(&self) -> &[Match] {
        self.matches.as_ref().and_then(|matches| matches.as_deref().ok()).unwrap_or_default()
    }
}

fn line(found: &Match, width: usize, cx: &Cx) -> Line<'static> {
    let lead = format!("{:>5}  {} ", found.when, text::pad(&text::one_line(&found.kind), KIND_COLUMNS));
    let rest = text::fit(&text::one_line(&found.text), width.saturating_sub(text::width(&lead)));
    vec![Span::styled(lead, cx.theme.dim), rest.into()].into()
}

impl Layer for Finder {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let found = self.found.borrow();
        let matches = found.list();
        let title = match matches.len() {
            0 => self.title.into(),
            MAX_MATCHES => format!("{}: the first {MAX_MATCHES}", self.title),
            count => format!("{}: {count}", self.title),
        };
        self.area = frame::centered(area, (area.width * 4 / 5).clamp(76, 140), 20);
        let footer = footer(&[("dialog.accept", "go there"), ("dialog.cancel", "cancel")], cx);
        let inside = frame::popup(self.area, &title, &footer, cx.theme.accent, buf, cx);
        let list = field_row(inside, &mut self.field, buf, cx);
        self.view.draw(list, buf, cx, matches.len(), |row| line(&matches[row], list.width.into(), cx).into());
        let instead = match &found.matches {
            _ if !matches.is_empty() => return,
            None => "Searching…",
            Some(Err(error)) => error,
            Some(Ok(_)) if (self.query)(found.asked.clone()) == Query::Text(String::new()) => {
                "Type what to look for."
            }
            Some(Ok(_)) => "Nothing matches.",
        };
        text::placeholder(buf, list, instead, cx.theme.dim);
    }

    fn navigate(&mut self, navigation: Navigation, cx: &mut Cx) -> Outcome {
        let mut found = self.found.borrow_mut();
        self.view.set_len(found.list().len());
        match navigation {
            Navigation::Move(rows) => self.view.move_by(rows),
            Navigation::Page(pages) => self.view.page(2 * pages),
            Navigation::Cancel => return Outcome::Close,
            Navigation::Accept => {
                found.takes_first = found.matches.is_none();
                let picked = found.list().get(self.view.cursor());
                picked.into_iter().for_each(|picked| cx.play(picked.go.clone()));
                if picked.is_some() || found.takes_first {
                    return Outcome::Close;
                }
            }
        }
        Outcome::Stay
    }

    fn key(&mut self, key: Key, cx: &mut Cx) {
        self.field.key(key);
        self.ask_if_changed(cx);
    }

    fn paste(&mut self, text: &str, cx: &mut Cx) {
        self.field.paste(text, cx);
        self.ask_if_changed(cx);
    }

    fn click(&mut self, at: Position, cx: &mut Cx) -> Outcome {
        click_in_list(at, &mut self.view, self.area).unwrap_or_else(|| self.navigate(Navigation::Accept, cx))
    }
}
