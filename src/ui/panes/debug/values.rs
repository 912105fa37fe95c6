//! A tree of values: the variables of the selected frame, or the watch expressions.

use std::collections::VecDeque;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{change_mark, clean, whereabouts};
use crate::protocol::inspect::{Fold, Node, PaneCommand, Want};
use crate::state::debug::Program;
use crate::ui::actions::action;
use crate::ui::cx::Cx;
use crate::ui::layers::dialog::ask;
use crate::ui::pane::{Hint, Kind, Pane};
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Hit, Row, View};

pub const VARIABLES: Kind = Kind {
    title: "Variables",
    new: || Box::<Values>::default(),
    actions: &[
        action("tree.unfold", "Unfold the value", |ide, cx| {
            ide.with(|values: &mut Values| values.unfold(cx))
        }),
        action("tree.fold", "Fold, or go to the parent", |ide, cx| {
            ide.with(|values: &mut Values| values.fold(cx))
        }),
    ],
};

pub const WATCH: Kind = Kind {
    title: "Watch",
    new: || Box::new(Values { is_watch: true, ..Values::default() }),
    actions: &[
        action("watch.edit", "Edit the watch…", |ide, cx| {
            ide.with(|values: &mut Values| values.edit_watch(cx))
        }),
        action("watch.remove", "Remove the watch", |ide, cx| {
            ide.with(|values: &mut Values| {
                if let Some(old) = values.watch(cx) {
                    cx.pane_command(PaneCommand::Watch { old: Some(old), new: None });
                }
            });
        }),
    ],
};

/// Past this many, the oldest is folded again.
const MAX_UNFOLDED: usize = 200;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Default)]
pub struct Values {
    view: View,
    is_watch: bool,
    /// The paths of rows. They hold for any function that has a variable of that name.
    unfolded: Vec<String>,
    function: String,
}

fn sparkline(values: &VecDeque<f64>, width: usize) -> String {
    let shown = || values.iter().skip(values.len().saturating_sub(width)).map(|value| value / 2.0);
    let (low, high) = (shown().fold(f64::MAX, f64::min), shown().fold(f64::MIN, f64::max));
    shown().map(|value| BARS[(((value - low) / (high - low) * 7.0).round() as usize).min(7)]).collect()
}

fn line(node: &Node, cx: &Cx) -> Line<'static> {
    let arrow = match node.fold {
        Fold::Leaf => " ",
        Fold::Closed => "▸",
        Fold::Open => "▾",
    };
    let (name, value) = match node {
        _ if node.is_unset || node.value.is_empty() => (cx.theme.dim, cx.theme.dim),
        _ if node.is_changed => (cx.theme.accent, cx.theme.changed),
        _ if node.fold == Fold::Open || node.value.starts_with('<') => (cx.theme.accent, cx.theme.dim),
        _ => (cx.theme.accent, Style::new()),
    };
    let indent =
        Span::styled(format!("{}{arrow} ", " ".repeat(2 * usize::from(node.depth.min(64)))), cx.theme.dim);
    let mut line = Line::from(vec![indent, Span::styled(clean(&node.name), name)]);
    if !node.value.is_empty() {
        line.extend([Span::styled(" = ", cx.theme.dim), Span::styled(clean(&node.value), value)]);
    }
    line
}

impl Values {
    fn rows<'a>(&self, cx: &Cx<'a>) -> &'a [Node] {
        let inspection = &cx.state.debug.inspection;
        if self.is_watch {
            &inspection.watches
        } else {
            let stands_in = cx.state.run.is_headless.then_some(&inspection.process.locals[..]);
            inspection.process.variables.as_deref().or(stands_in).unwrap_or_default()
        }
    }

    /// The cursor's row and then its ancestors, each with its place.
    fn lineage<'a>(&self, cx: &Cx<'a>) -> impl Iterator<Item = (usize, &'a Node)> + use<'a> {
        let mut depth = u16::MAX;
        let above = self.rows(cx).iter().enumerate().take(self.view.cursor() + 1).rev();
        above.filter(move |(_, node)| node.depth < depth && std::mem::replace(&mut depth, node.depth) > 0)
    }

    /// The cursor's row, with a name such as `crates[1].label`.
    pub(super) fn selected(&self, cx: &Cx) -> Option<Node> {
        let node = self.rows(cx).get(self.view.cursor())?;
        let mut names: Vec<_> =
            self.lineage(cx).filter(|(_, it)| !it.value.is_empty()).map(|(_, it)| &*it.name).collect();
        names.reverse();
        let joined = names
            .iter()
            .enumerate()
            .flat_map(|(at, name)| [if at == 0 || name.starts_with('[') { "" } else { "." }, name]);
        let name = if node.name.starts_with('*') { node.name.clone() } else { joined.collect() };
        Some(Node { name, ..node.clone() })
    }

    /// The watch expression that the cursor is in.
    fn watch(&self, cx: &Cx) -> Option<String> {
        self.lineage(cx).last().filter(|_| self.is_watch).map(|(_, root)| root.path.clone())
    }

    fn edit_watch(&self, cx: &mut Cx) {
        let old = self.watch(cx);
        ask("Watch this expression", &old.clone().unwrap_or_default(), cx, |_, cx, new| {
            cx.pane_command(PaneCommand::Watch { old, new: Some(new).filter(|new| !new.is_empty()) });
        });
    }

    /// The cursor's row if it can be unfolded, and whether it is. The rows may be a moment behind the keys.
    fn foldable<'a>(&self, cx: &Cx<'a>) -> Option<(&'a Node, bool)> {
        let node = self.rows(cx).get(self.view.cursor()).filter(|node| node.fold != Fold::Leaf)?;
        Some((node, self.unfolded.contains(&node.path)))
    }

    fn toggle(&mut self, node: &Node, cx: &mut Cx) {
        if !cx.is_live() {
            return cx.warn("A replay shows what was unfolded at the time.");
        }
        if !self.is_watch && matches!(cx.state.debug.program, Program::Running) {
            cx.inform("That shows at the next stop.");
        }
        match self.unfolded.iter().position(|path| *path == node.path) {
            Some(at) => drop(self.unfolded.remove(at)),
            None => self.unfolded.push(node.path.clone()),
        }
        self.unfolded.drain(..self.unfolded.len().saturating_sub(MAX_UNFOLDED));
    }

    fn unfold(&mut self, cx: &mut Cx) {
        match self.foldable(cx) {
            Some((node, false)) => self.toggle(node, cx),
            Some((_, true)) => self.view.move_by(1),
            None => {}
        }
    }

    fn fold(&mut self, cx: &mut Cx) {
        self.view.scroll_sideways(isize::MIN);
        match (self.foldable(cx), self.lineage(cx).nth(1)) {
            (Some((node, true)), _) => self.toggle(node, cx),
            (_, Some((parent, _))) => self.view.move_to(parent),
            _ => {}
        }
    }

    /// Adds at the right edge the history of a watched number, or else the type, if there is room.
    fn annotate(&self, line: &mut Line<'static>, node: &Node, width: usize, cx: &Cx) {
        let room = width.saturating_sub(text::line_width(line) + 2);
        let history =
            cx.state.debug.inspection.history.get(&node.path).filter(|it| self.is_watch && it.len() > 1);
        let note = match history {
            Some(values) => Span::styled(sparkline(values, room), cx.theme.success),
            None if room >= node.type_name.len().min(24) => {
                Span::styled(text::fit(&clean(&node.type_name), room.min(40)), cx.theme.dim)
            }
            None => return,
        };
        line.extend([" ".repeat(room + 1 - text::width(&note.content)).into(), note]);
    }
}

impl Pane for Values {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let (debug, rows) = (&cx.state.debug, self.rows(cx));
        if let Some(frame) =
            debug.frame.as_ref().filter(|frame| !self.is_watch && frame.function != self.function)
        {
            self.function.clone_from(&frame.function);
            self.view.move_to(0);
        }
        let mut view = std::mem::take(&mut self.view);
        view.draw(area, buf, cx, rows.len(), |row| {
            let mut line = line(&rows[row], cx);
            self.annotate(&mut line, &rows[row], usize::from(area.width).saturating_sub(1), cx);
            Row { gutter: change_mark(rows[row].is_changed, cx).into(), line, ..Row::default() }
        });
        self.view = view;
        if rows.is_empty() {
            let why = match debug.inspection.process.variables {
                _ if self.is_watch => "No watches.",
                Some(_) => "This frame has no debug info.",
                None => "The variables show here when the program stops.",
            };
            text::placeholder(buf, area, why, cx.theme.dim);
        }
        cx.want(if self.is_watch { Want::Watches } else { Want::Variables }(self.unfolded.clone()));
    }

    fn detail(&self, cx: &Cx) -> String {
        if self.is_watch && cx.state.debug.inspection.watches_are_live {
            "live".into()
        } else {
            String::new()
        }
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, row: usize, cx: &Cx) -> String {
        self.rows(cx).get(row).map(|node| text::plain(&line(node, cx))).unwrap_or_default()
    }

    fn activate(&mut self, cx: &mut Cx) {
        match self.foldable(cx) {
            Some((node, _)) => self.toggle(node, cx),
            None if self.is_watch && self.rows(cx).is_empty() => self.edit_watch(cx),
            None => cx.later(|ide, cx| ide.run("value.set", cx)),
        }
    }

    fn click(&mut self, _: Hit, cx: &mut Cx) {
        if let Some((node, _)) = self.foldable(cx) {
            self.toggle(node, cx);
        }
    }

    fn question(&self, cx: &Cx) -> Option<String> {
        let Node { name, value, type_name, .. } = self.selected(cx).filter(|node| !node.value.is_empty())?;
        let (value, type_name, place) = (text::fit(&value, 300), text::fit(&type_name, 60), whereabouts(cx));
        Some(format!("`{name}` ({type_name}) is {value}{place}. Is that right, and where does it come from?"))
    }

    fn hints(&self, _: &Cx) -> Vec<Hint> {
        let own: &[Hint] = match self.is_watch {
            true => &[("value.watch", "add"), ("watch.edit", "edit"), ("watch.remove", "remove")],
            false => &[("tree.unfold", "unfold"), ("value.watch", "watch")],
        };
        [
            own,
            &[
                ("value.origin", "who wrote it"),
                ("value.set", "set"),
                ("agent.ask_about", "ask"),
                ("break.watchpoint", "watchpoint"),
                ("value.examine", "memory"),
            ],
        ]
        .concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparkline_spans_the_newest_values_that_fit() {
        assert_eq!(sparkline(&[900.0, 0.0, 3.0, 7.0].into(), 3), "▁▄█");
        assert_eq!(sparkline(&[f64::MIN, f64::MAX].into(), 9), "▁█");
        assert_eq!(sparkline(&[5.0, 6.0].into(), 1), "▁");
    }
}
