//! Gathers the actions of the IDE and of its panes, and runs one by its name.

use anyhow::Result;

use super::{Ide, app_actions, keys, pane_actions, time_travel, view_actions};
use crate::config::Settings;
use crate::config::ui::PaneId;
use crate::ui::actions::Action;
use crate::ui::cx::{Cx, Workspace};
use crate::ui::look::Look;
use crate::ui::look::actions::Entry;
use crate::ui::look::color::Depth;
use crate::ui::panes;
use crate::ui::panes::debug::actions::ACTIONS as OF_DEBUGGER;

fn own() -> impl Iterator<Item = &'static Action<Ide>> {
    let groups = [
        app_actions::ACTIONS,
        pane_actions::ACTIONS,
        view_actions::ACTIONS,
        time_travel::ACTIONS,
        keys::ACTIONS,
    ];
    groups.into_iter().flatten()
}

fn of_panes() -> impl Iterator<Item = &'static Action> {
    PaneId::ALL.iter().flat_map(|&id| panes::kind(id).actions)
}

fn entry<On: ?Sized>(action: &Action<On>) -> Entry {
    Entry { name: action.name.into(), about: action.about.into() }
}

impl Look {
    pub fn load(settings: &Settings) -> Result<Self> {
        Self::load_for(settings, Depth::detect(|name| std::env::var(name).ok()))
    }

    pub fn load_for(settings: &Settings, depth: Depth) -> Result<Self> {
        let actions = OF_DEBUGGER.iter().map(entry).chain(own().map(entry)).chain(of_panes().map(entry));
        Self::new(settings, depth, actions.collect(), |id| panes::kind(id).title)
    }
}

impl Ide {
    pub(super) fn run_action(&mut self, name: &str, cx: &mut Cx) {
        if let Some(action) = own().find(|it| it.name == name) {
            (action.run)(self, cx);
        } else if let Some(action) = OF_DEBUGGER.iter().chain(of_panes()).find(|it| it.name == name) {
            (action.run)(self, cx);
        } else if let Some(layout) = name.strip_prefix("layout.") {
            self.switch_layout(layout, cx);
        } else if let Some(&id) = PaneId::ALL.iter().find(|id| name.strip_prefix("show.") == Some(id.name()))
        {
            self.focus(id);
        }
    }
}
