//! Every action, with the description that help and the palette show.

use super::cx::Cx;
use super::ide::{self, Ide};
use super::panes;
use crate::config::ui::PaneId;

pub struct Action {
    name: &'static str,
    about: &'static str,
    run: fn(&mut Ide, &mut Cx),
}

/// The name is `group.verb`. The description fits in about 30 columns.
pub const fn action(name: &'static str, about: &'static str, run: fn(&mut Ide, &mut Cx)) -> Action {
    Action { name, about, run }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActionId(usize);

pub struct Entry {
    pub name: String,
    pub about: String,
    run: Run,
}

enum Run {
    Call(fn(&mut Ide, &mut Cx)),
    Layout(String),
    Show(PaneId),
}

pub struct Actions(Vec<Entry>);

impl Actions {
    /// Adds `layout.NAME` for each layout and `show.NAME` for each pane.
    pub fn new<'a>(layouts: impl Iterator<Item = &'a String>) -> Self {
        let of_panes = PaneId::ALL.iter().map(|&id| panes::kind(id).actions);
        let fixed = ide::ACTIONS.iter().copied().chain(of_panes).flatten().map(|action| Entry {
            name: action.name.into(),
            about: action.about.into(),
            run: Run::Call(action.run),
        });
        let layouts = layouts.map(|name| Entry {
            name: format!("layout.{name}"),
            about: format!("{} layout", super::widgets::text::capitalized(name)),
            run: Run::Layout(name.clone()),
        });
        let shows = PaneId::ALL.iter().map(|&id| Entry {
            name: format!("show.{}", id.name()),
            about: format!("Go to {}", panes::kind(id).title),
            run: Run::Show(id),
        });
        Self(fixed.chain(layouts).chain(shows).collect())
    }

    pub fn all(&self) -> impl Iterator<Item = (ActionId, &Entry)> {
        self.0.iter().enumerate().map(|(at, entry)| (ActionId(at), entry))
    }

    pub fn find(&self, name: &str) -> Option<ActionId> {
        self.0.iter().position(|entry| entry.name == name).map(ActionId)
    }

    pub fn get(&self, id: ActionId) -> &Entry {
        &self.0[id.0]
    }

    pub fn run(&self, id: ActionId, ide: &mut Ide, cx: &mut Cx) {
        match &self.get(id).run {
            Run::Call(run) => run(ide, cx),
            Run::Layout(name) => ide.switch_layout(name, cx),
            Run::Show(pane) => ide.focus(*pane),
        }
    }
}
