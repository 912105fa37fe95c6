//! The file that a hit is from, at the hit's lines.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::protocol::event::{Actor, Seq};
use crate::protocol::knowledge::Hit;
use crate::text::{decode, file_name, printable};
use crate::ui::cx::Cx;
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::highlight::Code;
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Row, View};

pub const KIND: Kind = Kind { title: "Passage", new: || Box::<Passage>::default(), actions: &[] };

#[derive(Default)]
pub struct Passage {
    view: View,
    shown: Option<Shown>,
    /// The newest search that the pane has met.
    followed: Option<Seq>,
    is_users_choice: bool,
}

struct Shown {
    hit: Hit,
    code: Code,
    /// The number of the first line: the hit's own, when the recording lacks the whole file.
    first: u32,
}

impl Passage {
    pub fn show(&mut self, hit: Hit, cx: &Cx) {
        self.follow(cx);
        self.open(hit, cx);
        self.is_users_choice = true;
    }

    fn open(&mut self, hit: Hit, cx: &Cx) {
        let (first, text) = match hit.file.as_ref().and_then(|id| cx.host.blob(id)) {
            Some(bytes) => (1, decode(&bytes)),
            None => (hit.line.max(1), hit.text.clone()),
        };
        let name = if hit.path.contains('.') { hit.path.replace(".mdx", ".md") } else { "plain.txt".into() };
        self.view = View::default();
        self.view.reveal(hit.line.saturating_sub(first) as usize);
        self.shown = Some(Shown { code: Code::new(&name, printable(&text).into()), hit, first });
    }

    /// Shows the best hit of each new search, but keeps what the user chose while the agent searches on.
    fn follow(&mut self, cx: &Cx) {
        let Some(newest) = cx.state.knowledge.searches.iter().find(|it| !it.search.hits.is_empty()) else {
            return *self = Self::default();
        };
        let is_new = self.followed.replace(newest.seq) != Some(newest.seq);
        if is_new && (newest.actor == Actor::User || !self.is_users_choice) {
            self.open(newest.search.hits[0].clone(), cx);
            self.is_users_choice = false;
        }
    }
}

impl Pane for Passage {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        self.follow(cx);
        let Some(Shown { hit, code, first }) = &self.shown else {
            return text::placeholder(buf, area, "A hit's file opens here.", cx.theme.dim);
        };
        let (theme, digits) = (cx.theme, (code.len() + *first as usize).to_string().len().max(3));
        self.view.draw(area, buf, cx, code.len(), |index| {
            let line = first.saturating_add(index as u32);
            let bar = if (hit.line..=hit.end_line).contains(&line) { "▌" } else { " " };
            let gutter = vec![
                Span::styled(format!("{line:>digits$}"), theme.line_number),
                Span::styled(bar, theme.marker),
            ];
            Row { gutter: Line::from(gutter), line: code.line(index, theme), ..Row::default() }
        });
    }

    fn detail(&self, _: &Cx) -> String {
        self.shown.as_ref().map(|shown| text::one_line(file_name(&shown.hit.path))).unwrap_or_default()
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, row: usize, _: &Cx) -> String {
        self.shown.as_ref().map(|shown| shown.code.text(row)).unwrap_or_default()
    }

    fn question(&self, _: &Cx) -> Option<String> {
        let (Shown { hit, code, first }, row) = (self.shown.as_ref()?, self.view.cursor());
        Some(format!(
            "Explain {}:{}.\n{}",
            hit.path,
            *first as usize + row,
            text::fit(code.text(row).trim(), 300)
        ))
    }

    fn hints(&self, _: &Cx) -> Vec<Hint> {
        vec![
            ("show.hits", "back"),
            ("view.search", "find"),
            ("view.copy", "copy"),
            ("agent.ask_about", "ask"),
        ]
    }
}
