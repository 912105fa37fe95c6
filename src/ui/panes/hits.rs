//! Each search of the knowledge store, with its hits.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Modifier;
use ratatui::text::{Line, Span};
use serde_json::{Value, json};

use super::passage::Passage;
use crate::config::ui::PaneId;
use crate::protocol::event::{Actor, Seq};
use crate::protocol::knowledge::{self, Hit};
use crate::state::knowledge::Searched;
use crate::text::plural;
use crate::ui::actions::{Action, action};
use crate::ui::cx::Cx;
use crate::ui::layers::dialog::ask_for;
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::view::{self, Row, View};
use crate::ui::widgets::{highlight, text};

pub const KIND: Kind = Kind { title: "Searches", new: || Box::<Hits>::default(), actions: ACTIONS };

const ACTIONS: &[Action] = &[
    action("knowledge.search", "Search the knowledge store", |_, cx| {
        ask_for("Search docs, source and logs", "", cx, |ide, cx, typed| {
            cx.call_tool("rag_search", search_arguments(&typed));
            ide.focus(PaneId::Hits);
        });
    }),
    action("knowledge.pin", "Pin the hit into the conversation", |ide, cx| {
        ide.with(|it: &mut Hits| it.pin(cx))
    }),
    action("knowledge.next", "Next hit", |ide, cx| ide.with(|it: &mut Hits| it.step(true, cx))),
    action("knowledge.previous", "Previous hit", |ide, cx| ide.with(|it: &mut Hits| it.step(false, cx))),
];

const PREVIEW_LINES: usize = 2;

/// Words such as `kind:doc` are filters, and the rest is the query.
fn search_arguments(typed: &str) -> Value {
    let (mut arguments, mut query) = (json!({"k": 10}), Vec::new());
    for word in typed.split_whitespace() {
        match word.split_once(':') {
            Some((filter @ ("source" | "path" | "kind"), value)) if !value.starts_with(':') => {
                arguments[filter] = value.into()
            }
            _ => query.push(word),
        }
    }
    arguments["query"] = query.join(" ").into();
    arguments
}

#[derive(Default)]
pub struct Hits {
    view: View,
    rows: Vec<Entry>,
    /// The newest search, the width and the theme, when the rows were made.
    made_for: (Option<Seq>, u16, String),
}

/// A row. Its place is the search's index in the state, and the hit's in the search.
enum Entry {
    Plain(Line<'static>),
    Title((usize, usize)),
    Preview((usize, usize), String),
}

impl Hits {
    fn lay_out(&mut self, width: u16, cx: &Cx) {
        let searches = &cx.state.knowledge.searches;
        let newest = searches.front().map(|it| it.seq);
        let wanted = (newest, width, cx.theme.name.clone());
        if self.made_for == wanted {
            return;
        }
        let (before, ..) = std::mem::replace(&mut self.made_for, wanted);
        let mut added = 0;
        self.rows.clear();
        for (index, searched) in searches.iter().enumerate() {
            self.rows.extend(header(searched, width.into(), cx).into_iter().map(Entry::Plain));
            let words = query_words(&searched.search.query);
            for (rank, hit) in searched.search.hits.iter().enumerate() {
                self.rows.push(Entry::Title((index, rank)));
                self.rows
                    .extend(preview(hit, &words).into_iter().map(|line| Entry::Preview((index, rank), line)));
            }
            self.rows.push(Entry::Plain(Line::default()));
            if Some(searched.seq) > before {
                added = self.rows.len();
            }
        }
        self.view.set_len(self.rows.len());
        // The agent's search does not pull away a user who reads an older one.
        let is_reading = !self.view.is_pinned() && before.is_some();
        if is_reading && searches.front().is_some_and(|it| it.actor != Actor::User) {
            self.view.renumber(|row| row + added);
        } else if before != newest {
            let first_hit = self.rows.iter().position(|row| matches!(row, Entry::Title((0, _))));
            self.view.reveal(first_hit.unwrap_or(0));
        }
    }

    fn hit_at<'a>(&self, row: usize, cx: &Cx<'a>) -> Option<(&'a Searched, &'a Hit)> {
        let (Entry::Title((index, rank)) | Entry::Preview((index, rank), _)) = self.rows.get(row)? else {
            return None;
        };
        let searched = cx.state.knowledge.searches.get(*index)?;
        Some((searched, searched.search.hits.get(*rank)?))
    }

    fn row(&self, row: usize, cx: &Cx) -> Line<'static> {
        let theme = cx.theme;
        match (self.rows.get(row), self.hit_at(row, cx)) {
            (Some(Entry::Plain(line)), _) => line.clone(),
            (Some(Entry::Title(_)), Some((_, hit))) => {
                let pin = if cx.state.knowledge.pinned.contains(&hit.id) { "●" } else { " " };
                let room = usize::from(self.made_for.1).saturating_sub(7);
                Line::from(vec![
                    Span::styled(pin, theme.marker),
                    Span::styled(format!("{:.2} ", hit.score), theme.number),
                    Span::styled(keep_end(&text::one_line(&hit.place()), room), theme.link),
                ])
            }
            (Some(Entry::Preview(_, shown)), Some((searched, hit))) => {
                let is_heading = matches!(self.rows[row - 1], Entry::Title(_));
                let language = hit.path.rsplit('.').next().unwrap_or_default();
                let mut line = match hit.kind {
                    _ if is_heading => Line::from(Span::styled(shown.clone(), theme.heading)),
                    knowledge::Kind::Code => {
                        highlight::snippet(language, shown, theme).pop().unwrap_or_default()
                    }
                    _ => Line::from(Span::styled(shown.clone(), theme.dim)),
                };
                for found in occurrences(&text::plain(&line), &query_words(&searched.search.query)) {
                    text::restyle(&mut line, found, theme.accent.add_modifier(Modifier::BOLD));
                }
                line.spans.insert(0, "      ".into());
                line
            }
            _ => Line::default(),
        }
    }

    fn step(&mut self, forward: bool, cx: &mut Cx) {
        self.lay_out(self.made_for.1, cx);
        let cursor = self.view.cursor();
        let mut titles = (0..self.rows.len()).filter(|&row| matches!(self.rows[row], Entry::Title(_)));
        let next = if forward { titles.find(|&row| row > cursor) } else { titles.rfind(|&row| row < cursor) };
        let Some(next) = next else { return };
        // Brings the hit's preview, or its search's header, into sight too.
        self.view.move_to(if forward { next + 1 + PREVIEW_LINES } else { next.saturating_sub(1) });
        self.view.move_to(next);
        self.show(cx);
    }

    fn show(&mut self, cx: &mut Cx) {
        if let Some(hit) = self.hit_at(self.view.cursor(), cx).map(|(_, hit)| hit.clone()) {
            cx.later(|ide, cx| ide.with(|passage: &mut Passage| passage.show(hit, cx)));
        }
    }

    fn pin(&mut self, cx: &mut Cx) {
        match self.hit_at(self.view.cursor(), cx) {
            Some((_, hit)) => {
                cx.inform("Pinned. The model gets it with your next question.");
                cx.call_tool("rag_pin", json!({"id": hit.id}));
            }
            None => cx.warn("Move to a hit first."),
        }
    }
}

fn header(Searched { actor, search, .. }: &Searched, width: usize, cx: &Cx) -> Vec<Line<'static>> {
    let who = match actor {
        Actor::User => "you",
        Actor::Agent => "agent",
        Actor::Client | Actor::System => "client",
    };
    let facts = format!("  {who} · {}", plural(search.hits.len() as u64, "hit"));
    let query = text::fit(&text::one_line(&search.query), width.saturating_sub(text::width(&facts) + 3));
    let mut lines = vec![Line::from(vec![
        Span::styled(format!(" ? {query}"), cx.theme.question),
        Span::styled(facts, cx.theme.dim),
    ])];
    for (said, style) in [(&search.error, cx.theme.error), (&search.warning, cx.theme.warning)] {
        lines.extend(said.iter().flat_map(|said| text::paragraph(said, style, "   ".into(), width)));
    }
    lines
}

/// The heading, and the lines that have most of the query's words.
fn preview(hit: &Hit, words: &[String]) -> Vec<String> {
    let lines = text::clean_lines(&hit.text);
    let is_heading = |line: &str| hit.kind == knowledge::Kind::Doc && line.starts_with('#');
    let lines = lines
        .iter()
        .map(|line| line.trim())
        .filter(|it| it.contains(char::is_alphanumeric) && !is_heading(it));
    let mut best: Vec<_> = lines.enumerate().collect();
    best.sort_by_cached_key(|(_, line)| std::cmp::Reverse(occurrences(line, words).len()));
    best.truncate(PREVIEW_LINES);
    best.sort_unstable();
    std::iter::once(text::one_line(&hit.heading))
        .chain(best.into_iter().map(|(_, line)| text::fit(line, 200)))
        .collect()
}

fn query_words(query: &str) -> Vec<String> {
    let words: Vec<_> =
        query.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty()).collect();
    words
        .iter()
        .filter(|word| word.len() > 3 || words.len() <= 2)
        .take(16)
        .map(|word| word.to_ascii_lowercase())
        .collect()
}

fn occurrences(line: &str, words: &[String]) -> Vec<Range<usize>> {
    let line = line.to_ascii_lowercase();
    words
        .iter()
        .flat_map(|word| line.match_indices(word.as_str()).map(|(at, it)| at..at + it.len()))
        .collect()
}

/// The end of a path tells more than its start.
fn keep_end(path: &str, columns: usize) -> String {
    match text::width(path) {
        width if width > columns => format!("…{}", text::slice(path, width + 1 - columns..width)),
        _ => path.into(),
    }
}

impl Pane for Hits {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        self.lay_out(area.width, cx);
        let mut view = std::mem::take(&mut self.view);
        view.draw(area, buf, cx, self.rows.len(), |row| Row { line: self.row(row, cx), ..Row::default() });
        self.view = view;
        if self.rows.is_empty() {
            text::placeholder(
                buf,
                area,
                "Searches of docs, source and logs show here: yours and the agent's.",
                cx.theme.dim,
            );
        }
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        text::plain(&self.row(row, cx))
    }

    fn activate(&mut self, cx: &mut Cx) {
        if self.hit_at(self.view.cursor(), cx).is_some() {
            self.show(cx);
            cx.later(|ide, _| ide.focus(PaneId::Passage));
        }
    }

    fn click(&mut self, _: view::Hit, cx: &mut Cx) {
        self.show(cx);
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        let (_, hit) = self.hit_at(self.view.cursor(), cx)?;
        Some(format!("Explain {} in {}.", hit.heading, hit.place()))
    }

    fn hints(&self, _: &Cx) -> Vec<Hint> {
        vec![
            ("knowledge.search", "search"),
            ("view.activate", "open"),
            ("knowledge.pin", "pin"),
            ("knowledge.build", "add source"),
            ("knowledge.follow", "follow log"),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::command::Command;
    use crate::protocol::event::Origin;
    use crate::protocol::knowledge::{KnowledgeEvent, Search, SourceInfo, StoreInfo};
    use crate::ui::testing::Rig;

    fn searched() -> Rig {
        let mut rig = Rig::new("knowledge", 80, 24);
        let file = Some(rig.blob(b"# Care\n\n## Winter\nDrain it before frost.\n\n## Oil\nYearly.\n"));
        let hit = |score, path: &str, heading: &str, text: &str| Hit {
            score,
            path: path.into(),
            heading: heading.into(),
            text: text.into(),
            ..Hit::default()
        };
        let page = hit(0.9, "docs/care.md", "Care > Winter", "## Winter\nDrain it before frost.");
        let hits = vec![
            Hit { line: 3, end_line: 4, id: 1, kind: knowledge::Kind::Doc, file, ..page },
            Hit {
                id: 2,
                kind: knowledge::Kind::Log,
                ..hit(0.4, "journal", "pump (3 times)", "\x1b[2Jfrost alarm")
            },
        ];
        let sources = vec![SourceInfo {
            name: "pump".into(),
            location: "/src/pump".into(),
            chunks: 8,
            ..SourceInfo::default()
        }];
        rig.emit(KnowledgeEvent::Store(StoreInfo { chunks: 8, sources, ..StoreInfo::default() }));
        rig.emit(KnowledgeEvent::Searched(Search { query: "frost".into(), hits, ..Search::default() }));
        rig
    }

    #[test]
    fn the_layout_shows_the_hits_the_best_ones_file_and_the_sources() {
        insta::assert_snapshot!(searched().screen());
    }

    #[test]
    fn a_hit_is_opened_and_pinned_by_key() {
        let mut rig = searched();
        rig.shows("3▌## Winter").keys("down p").shows("1 frost alarm").lacks("Yearly.");
        assert!(
            matches!(&rig.sent()[..], [Command::Tool { name, arguments }] if name == "rag_pin" && arguments["id"] == 2)
        );
    }

    #[test]
    fn filters_are_taken_out_of_the_typed_query() {
        let arguments = search_arguments("kind:doc path::join angle");
        assert_eq!(arguments, json!({"k": 10, "kind": "doc", "query": "path::join angle"}));
    }

    #[test]
    fn the_cursor_keeps_its_hit_when_the_oldest_search_is_dropped() {
        let mut rig = Rig::new("knowledge", 80, 24);
        let search = |rig: &mut Rig, id| {
            let hits = vec![Hit { id, text: "frost".into(), ..Hit::default() }];
            let origin = Origin { actor: Actor::Agent, ..Origin::default() };
            rig.emit_from(origin, KnowledgeEvent::Searched(Search { hits, ..Search::default() }));
        };
        (1..=50).for_each(|id| search(&mut rig, id));
        search(rig.keys("down"), 51);
        assert!(
            matches!(&rig.keys("p").sent()[..], [Command::Tool { arguments, .. }] if arguments["id"] == 49)
        );
    }
}
