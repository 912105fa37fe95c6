//! An experiment: its actions, and the hits of its hooks in order.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use serde_json::{Value, json};

use crate::protocol::event::Seq;
use crate::protocol::lab::{Hit, HitKind, Occasion, in_session, show};
use crate::protocol::memory_place::Region;
use crate::state::lab::Entry;
use crate::text::plural;
use crate::ui::actions::{Action, action};
use crate::ui::cx::{Cx, Location};
use crate::ui::layers::dialog::{ask, ask_for};
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::document::{Document, Stamp};
use crate::ui::widgets::text;
use crate::ui::widgets::view::View;

pub const KIND: Kind = Kind { title: "Trace", new: || Box::<Trace>::default(), actions: ACTIONS };

const ACTIONS: &[Action] = &[
    action("experiment.hook", "Hook a function", |_, cx| {
        ask_and_call(
            "Hook a function or an address",
            "set_breakpoint",
            |typed| Ok(json!({ "target": typed })),
            cx,
        );
    }),
    action("experiment.watch", "Record accesses to memory", |_, cx| {
        let arguments = |typed: &str| {
            let Region { place, size, access } = typed.parse()?;
            Ok(json!({"target": place.to_string(), "size": size, "kind": access}))
        };
        ask_and_call("Watch PLACE[:SIZE][:w|r|a]", "watch", arguments, cx);
    }),
    action("experiment.unhook", "Remove a hook", |_, cx| {
        let arguments = |typed: &str| Ok(json!({"target": (typed != "all").then_some(typed)}));
        ask_and_call("Remove the hook at a place, or all", "remove_hook", arguments, cx);
    }),
    action("experiment.snapshot", "Take a snapshot of memory", |_, cx| {
        let arguments = |typed: &str| {
            let Region { place, size, .. } = typed.parse()?;
            Ok(json!({"addr": place.to_string(), "size": size}))
        };
        ask_and_call("Take a snapshot of PLACE[:SIZE]", "snapshot", arguments, cx);
    }),
    action("experiment.snapshot_again", "Take the last snapshot again", |_, cx| {
        match cx.state.lab.snapshots.iter().rfind(|(_, it)| it.occasion == Occasion::Asked) {
            Some((_, last)) => cx.call_tool(
                "snapshot",
                json!({"addr": last.place, "size": last.size, "session": last.session}),
            ),
            None => cx.warn("There is no snapshot yet."),
        }
    }),
    action("experiment.run", "Run for a time, or to a place", |_, cx| {
        let arguments = |typed: &str| match typed.parse::<f64>() {
            Ok(seconds) => ("run", json!({ "duration": seconds })),
            Err(_) if typed.is_empty() => ("run", json!({})),
            Err(_) => ("run_until", json!({ "target": typed })),
        };
        ask("Run for SECONDS (empty: 2), or to a PLACE", "", cx, move |_, cx, typed| {
            let (tool, arguments) = arguments(&typed);
            cx.call_tool(tool, arguments);
        });
    }),
];

const HINTS: [Hint; 5] = [
    ("experiment.hook", "hook"),
    ("experiment.watch", "watch"),
    ("experiment.snapshot", "snapshot"),
    ("experiment.run", "run"),
    ("experiment.unhook", "unhook"),
];
/// Deeper calls are not indented further.
const MAX_DEPTH: u32 = 8;

fn ask_and_call(title: &str, tool: &'static str, arguments: fn(&str) -> Result<Value, String>, cx: &mut Cx) {
    ask_for(title, "", cx, move |_, cx, typed| match arguments(&typed) {
        Ok(arguments) => cx.call_tool(tool, arguments),
        Err(problem) => cx.warn(problem),
    });
}

pub(super) fn stamp(seq: Seq) -> Stamp {
    Stamp { id: seq, changed: seq, variant: 0 }
}

pub(super) fn wrapped(spans: Vec<Span<'static>>, indent: usize, width: usize) -> Vec<Line<'static>> {
    let margin = |columns: usize| Line::raw(" ".repeat(columns.min(width / 2)));
    text::wrap(&Line::from(spans), width, &margin(1 + indent), &margin(5 + indent))
}

#[derive(Default)]
struct Trace {
    document: Document,
    seen: Seq,
}

fn hit_lines(hit: &Hit, width: usize, cx: &Cx) -> Vec<Line<'static>> {
    let (mark, style) = match hit.kind {
        HitKind::Entry | HitKind::Reached => ("→ ", cx.theme.function),
        HitKind::Return => ("← ", cx.theme.dim),
        HitKind::Write => ("* ", cx.theme.changed),
        HitKind::Read | HitKind::Access => ("· ", cx.theme.accent),
    };
    let row = |(name, detail): (&str, String)| {
        let name = text::one_line(&in_session(&hit.session, name));
        let space = if detail.starts_with(' ') { " " } else { "" };
        let mut spans = vec![
            Span::styled(format!("{mark}{name}"), style),
            format!("{space}{}", text::one_line(detail.trim())).into(),
        ];
        let origin =
            hit.origin().map(|origin| Span::styled(format!("  {}", text::one_line(&origin)), cx.theme.dim));
        let indent = 2 * hit.depth.min(MAX_DEPTH) as usize;
        let used = 1 + indent + spans.iter().chain(&origin).map(Span::width).sum::<usize>();
        // Who wrote a value is worth a second row. A caller is not.
        spans.extend(origin.filter(|_| used <= width || hit.kind != HitKind::Entry));
        wrapped(spans, indent, width)
    };
    hit.rows(show).into_iter().flat_map(row).collect()
}

fn entry_lines(entry: &Entry, width: usize, cx: &Cx) -> Vec<Line<'static>> {
    let (words, style) = match entry {
        Entry::Hit(hit) => return hit_lines(hit, width, cx),
        Entry::Hooked(hook) => {
            let verb = if hook.size.is_some() { "Watching" } else { "Hooked" };
            (
                format!("{verb} {} at {:#x}.", in_session(&hook.session, &hook.name), hook.address),
                cx.theme.dim,
            )
        }
        Entry::Missing(missing) => (in_session(&missing.session, &missing.to_string()), cx.theme.warning),
        Entry::Mark(words) => (words.clone(), cx.theme.dim),
    };
    words
        .lines()
        .flat_map(|line| wrapped(vec![Span::styled(text::one_line(line), style)], 0, width))
        .collect()
}

impl Trace {
    fn hit<'a>(&self, cx: &Cx<'a>) -> Option<&'a Hit> {
        let (seq, _) = self.document.block_at(self.document.view.cursor())?;
        let entries = &cx.state.lab.entries;
        match &entries.get(entries.binary_search_by_key(&seq, |(seq, _)| *seq).ok()?)?.1 {
            Entry::Hit(hit) => Some(hit),
            _ => None,
        }
    }
}

impl Pane for Trace {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let entries = &cx.state.lab.entries;
        self.seen = entries.back().map_or(0, |(seq, _)| *seq);
        let stamped = entries.iter().map(|(seq, entry)| (stamp(*seq), entry));
        self.document.update(area, cx, stamped, |entry, width| entry_lines(entry, width, cx));
        self.document.draw(area, buf, cx);
        if entries.is_empty() {
            text::placeholder(
                buf,
                area,
                "Hook a function or watch a variable, and its hits show here.",
                cx.theme.dim,
            );
        }
    }

    fn detail(&self, cx: &Cx) -> String {
        let lab = &cx.state.lab;
        let hits = (lab.hits > 0).then(|| plural(lab.hits, "hit"));
        Vec::from_iter(hits.into_iter().chain(lab.simulator.as_ref().map(|_| "simulated".into()))).join(", ")
    }

    fn has_news(&self, cx: &Cx) -> bool {
        cx.state.lab.entries.back().is_some_and(|(seq, _)| *seq > self.seen)
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.document.view)
    }

    fn row_text(&self, row: usize, _: &Cx) -> String {
        self.document.row_text(row)
    }

    fn activate(&mut self, cx: &mut Cx) {
        match self.location(cx) {
            Some(location) => cx.later(|ide, cx| ide.go_to_source(location, cx)),
            None => cx.warn("This row has no line of source."),
        }
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        Some(format!("A hook recorded: {}. Why?", self.hit(cx)?))
    }

    fn location(&self, cx: &Cx) -> Option<Location> {
        let site = self.hit(cx)?.site.as_ref()?;
        Some(Location { file: site.file.clone()?, line: site.line? })
    }

    fn hints(&self, cx: &Cx) -> Vec<Hint> {
        let own: &[Hint] = if cx.is_live() { &HINTS } else { &[] };
        own.iter().copied().chain([("view.activate", "source"), ("view.search", "search")]).collect()
    }
}
