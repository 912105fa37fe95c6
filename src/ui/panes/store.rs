//! The knowledge store's sources.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use serde_json::json;

use crate::protocol::knowledge::SourceInfo;
use crate::ui::actions::{Action, action};
use crate::ui::cx::Cx;
use crate::ui::layers::dialog::{ask, ask_for};
use crate::ui::layers::picker::{Item, Picker};
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Row, View};

pub const KIND: Kind = Kind { title: "Store", new: || Box::<Store>::default(), actions: ACTIONS };

const ACTIONS: &[Action] = &[
    action("knowledge.build", "Add a source to the knowledge store", |_, cx| {
        ask_for("Index a folder, target:FOLDER, a git URL or lvgl", "", cx, |_, cx, source| {
            cx.call_tool("rag_build", json!({ "source": source }));
        });
    }),
    action("knowledge.follow", "Follow a log into the knowledge store", |_, cx| {
        ask("Follow a /log/file, a unit, or (empty) the journal", "", cx, |_, cx, typed| {
            let arguments = match typed.as_str() {
                "" => json!({}),
                file if file.contains('/') => json!({ "file": file }),
                unit => json!({ "unit": unit }),
            };
            cx.call_tool("rag_follow", arguments);
        });
    }),
    action("knowledge.update", "Build the source again, or stop following it", |ide, cx| {
        ide.with(|store: &mut Store| store.update(cx));
    }),
    action("knowledge.delete", "Delete the source from the store", |ide, cx| {
        ide.with(|store: &mut Store| store.delete(cx));
    }),
];

#[derive(Default)]
pub struct Store {
    view: View,
}

fn sources<'a>(cx: &Cx<'a>) -> &'a [SourceInfo] {
    cx.state.knowledge.store.as_ref().map_or(&[], |store| &store.sources)
}

fn source_line(source: &SourceInfo, cx: &Cx) -> Line<'static> {
    let (standing, style) = match (&source.commit, &source.updated) {
        _ if source.following => ("following".into(), cx.theme.success),
        (_, None) => ("unfinished".into(), cx.theme.warning),
        (commit, _) => (commit.iter().flat_map(|it| it.chars().take(8)).collect::<String>(), cx.theme.dim),
    };
    let unit = if source.is_log { "lines" } else { "chunks" };
    Line::from(vec![
        Span::styled(format!(" {}", text::one_line(&source.name)), cx.theme.accent),
        format!(" {} {unit} ", source.chunks).into(),
        Span::styled(text::one_line(&standing), style),
        Span::styled(format!(" {}", text::one_line(&source.location)), cx.theme.dim),
    ])
}

impl Store {
    fn selected<'a>(&self, cx: &mut Cx<'a>) -> Option<&'a SourceInfo> {
        let source = sources(cx).get(self.view.cursor());
        if source.is_none() {
            cx.warn("The store has no source yet.");
        }
        source
    }

    fn update(&mut self, cx: &mut Cx) {
        match self.selected(cx) {
            Some(source) if source.following => cx.call_tool("rag_unfollow", json!({"source": source.name})),
            Some(source) if source.is_log => cx.warn("A log is followed, not built."),
            Some(source) => cx.call_tool("rag_build", json!({"source": source.name})),
            None => {}
        }
    }

    fn delete(&mut self, cx: &mut Cx) {
        let Some(SourceInfo { name, chunks, .. }) = self.selected(cx).cloned() else { return };
        let title = format!("Delete {} and its {chunks} chunks?", text::one_line(&name));
        let choices = vec![Item::new("Keep it", false), Item::new("Delete it", true)];
        cx.open(Picker::new(title, choices, move |_, cx, is_sure| {
            if is_sure {
                cx.call_tool("rag_delete", json!({ "source": name }));
            }
        }));
    }
}

impl Pane for Store {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let sources = sources(cx);
        self.view.draw(area, buf, cx, sources.len(), |row| Row {
            line: source_line(&sources[row], cx),
            ..Row::default()
        });
        if sources.is_empty() {
            text::placeholder(
                buf,
                area,
                "The store is empty. Add a folder or a git URL, or follow a log.",
                cx.theme.dim,
            );
        }
    }

    fn detail(&self, cx: &Cx) -> String {
        let Some(store) = cx.state.knowledge.store.as_ref().filter(|store| store.chunks > 0) else {
            return String::new();
        };
        match store.model.as_deref().map(text::one_line) {
            Some(model) if store.vectors < store.chunks => {
                format!("{model}, {}% embedded", store.vectors.saturating_mul(100) / store.chunks)
            }
            Some(model) => model,
            None => "keywords only".into(),
        }
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        sources(cx).get(row).map(|source| text::plain(&source_line(source, cx))).unwrap_or_default()
    }

    fn activate(&mut self, cx: &mut Cx) {
        cx.call_tool("rag_info", json!({}));
    }

    fn hints(&self, cx: &Cx) -> Vec<Hint> {
        let mut hints = vec![("knowledge.build", "add source"), ("knowledge.follow", "follow log")];
        if let Some(source) = sources(cx).get(self.view.cursor()) {
            hints.extend(source.following.then_some(("knowledge.update", "stop")));
            hints.extend((!source.is_log).then_some(("knowledge.update", "update")));
            hints.extend([("view.activate", "inspect"), ("knowledge.delete", "delete")]);
        }
        hints
    }
}
