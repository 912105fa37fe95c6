//! The keys of the active keymap, and what the input takes. Typing narrows the list.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use super::{Layer, Navigation, Outcome, field_row, footer};
use crate::config::ui::PaneId;
use crate::protocol::input::COMMANDS;
use crate::text::capitalized;
use crate::ui::chrome::frame;
use crate::ui::cx::Cx;
use crate::ui::look::key::{Key, spell};
use crate::ui::look::keymap::{self, Context};
use crate::ui::widgets::field::Field;
use crate::ui::widgets::text;
use crate::ui::widgets::view::View;

struct Section {
    title: String,
    /// What to press or type, and what it does.
    rows: Vec<(String, String)>,
}

pub struct Help {
    sections: Vec<Section>,
    field: Field,
    view: View,
    area: Rect,
}

impl Help {
    /// The focused pane comes first, then the keys that work everywhere.
    pub fn new(active: &[Context], cx: &Cx) -> Self {
        let mut contexts: Vec<_> = keymap::contexts().collect();
        contexts.sort_by_key(|context| (Some(context) != active.first(), !active.contains(context)));
        let mut sections: Vec<_> = contexts.into_iter().map(|context| keys(context, cx)).collect();
        sections.insert(if active.contains(&PaneId::Input.name()) { 0 } else { active.len() }, grammar());
        Self { sections, field: Field::default(), view: View::default(), area: Rect::ZERO }
    }

    fn lines(&self, width: usize, cx: &Cx) -> Vec<Line<'static>> {
        let query = self.field.text().to_lowercase();
        let mut lines = Vec::new();
        for Section { title, rows } in &self.sections {
            let matches = |(keys, about): &&(String, String)| {
                format!("{title} {keys} {about}").to_lowercase().contains(&query)
            };
            let line = |(keys, about): &(String, String)| {
                Line::from(vec![
                    Span::styled(text::pad(keys, width * 2 / 5), cx.theme.key),
                    format!(" {about}").into(),
                ])
            };
            let rows: Vec<_> = rows.iter().filter(matches).map(line).collect();
            if !rows.is_empty() {
                lines.extend([Line::default(), Span::styled(title.clone(), cx.theme.heading).into()]);
                lines.extend(rows);
            }
        }
        lines.into_iter().skip(1).collect()
    }
}

fn grammar() -> Section {
    let typed = [
        ("QUESTION", "Ask the agent"),
        (">COMMAND", "Run a gdb command"),
        ("!COMMAND", "Run a shell command on the target"),
        ("/TOOL_NAME ARGS", "Call a tool"),
    ];
    let slash = COMMANDS
        .iter()
        .map(|command| (format!("/{} {}", command.name, command.argument), command.about.into()));
    let rows = typed.into_iter().map(|(what, about)| (what.into(), about.into())).chain(slash).collect();
    Section { title: "What the input takes".into(), rows }
}

fn keys(context: Context, cx: &Cx) -> Section {
    let title = match (context, PaneId::ALL.iter().find(|pane| pane.name() == context)) {
        (_, Some(&pane)) => (cx.look.title)(pane).into(),
        (keymap::GLOBAL, _) => "Everywhere".into(),
        (keymap::DEBUG, _) => "The debugger's panes".into(),
        (keymap::VIEW, _) => "Any pane that scrolls".into(),
        (keymap::TERMINAL, _) => "A terminal gets all keys but the leader, function keys and quit".into(),
        (other, _) => capitalized(other),
    };
    let bindings = cx.look.keymap.bindings(&[context]);
    let rows = cx.look.actions.all().filter_map(|(id, entry)| {
        let keys: Vec<_> = bindings
            .iter()
            .filter(|binding| binding.action == id)
            .map(|binding| spell(&binding.keys))
            .collect();
        (!keys.is_empty()).then(|| (keys.join(", "), entry.about.clone()))
    });
    Section { title, rows: rows.collect() }
}

impl Layer for Help {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        self.area = frame::centered(area, 80, 46);
        let keys = footer(&[("dialog.page_down", "more"), ("dialog.cancel", "close")], cx);
        let inside =
            frame::popup(self.area, "Help", &format!("type to narrow · {keys}"), cx.theme.accent, buf, cx);
        let list = field_row(inside, &mut self.field, buf, cx);
        let lines = self.lines(list.width.into(), cx);
        let was_focused = std::mem::replace(&mut cx.focused, false);
        self.view.draw(list, buf, cx, lines.len(), |row| lines[row].clone().into());
        cx.focused = was_focused;
    }

    fn navigate(&mut self, navigation: Navigation, _: &mut Cx) -> Outcome {
        match navigation {
            Navigation::Move(rows) => self.view.scroll_by(rows),
            Navigation::Page(pages) => self.view.page(2 * pages),
            Navigation::Accept | Navigation::Cancel => return Outcome::Close,
        }
        Outcome::Stay
    }

    fn key(&mut self, key: Key, _: &mut Cx) {
        self.field.key(key);
        self.view.move_to(0);
    }

    fn paste(&mut self, text: &str, cx: &mut Cx) {
        self.field.paste(text, cx);
    }

    fn click(&mut self, at: Position, _: &mut Cx) -> Outcome {
        if self.area.contains(at) { Outcome::Stay } else { Outcome::Close }
    }
}
