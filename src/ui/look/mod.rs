//! All that the user's settings decide about the IDE: theme, keymap and layouts.

pub mod actions;
pub mod color;
pub mod key;
pub mod keymap;
mod layered;
#[cfg(test)]
mod tests;
pub mod theme;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use crate::config::Settings;
use crate::config::gdb::GdbSettings;
use crate::config::toml_file::TomlFile;
use crate::config::ui::{Layout, PaneId};
use crate::text::capitalized;
use actions::{Actions, Entry};
use color::Depth;
use keymap::Keymap;
use layered::Shelf;
use theme::Theme;

pub struct Look {
    pub(super) theme: Theme,
    pub(super) keymap: Keymap,
    pub(super) actions: Actions,
    pub(super) title: fn(PaneId) -> &'static str,
    pub(super) layouts: BTreeMap<String, Layout>,
    pub(super) mouse: bool,
    /// Its source map is for `$EDITOR`, which runs on the host.
    pub(super) gdb: GdbSettings,
    pub(super) history_file: Option<PathBuf>,
    themes: Shelf,
    pub(super) depth: Depth,
}

impl Look {
    /// Adds `layout.NAME` for each layout and `show.NAME` for each pane to `actions`.
    pub(super) fn new(
        settings: &Settings,
        depth: Depth,
        actions: Vec<Entry>,
        title: fn(PaneId) -> &'static str,
    ) -> Result<Self> {
        let ui = &settings.ui;
        let built_in = TomlFile::new("layouts.toml", include_bytes!("layouts.toml"));
        let mut layouts: BTreeMap<String, Layout> = built_in.parse()?;
        layouts.extend(ui.layouts.clone());
        let switch = |name: &String| Entry {
            name: format!("layout.{name}"),
            about: format!("{} layout", capitalized(name)),
        };
        let show = |&id: &PaneId| Entry {
            name: format!("show.{}", id.name()),
            about: format!("Go to {}", title(id)),
        };
        let made = layouts.keys().map(switch).chain(PaneId::ALL.iter().map(show));
        let actions = Actions(actions.into_iter().chain(made).collect());

        let themes = theme::shelf(&settings.dirs);
        let theme = ui.theme.as_deref().unwrap_or(depth.default_theme());
        let theme = Theme::merge(theme, &themes.chain(theme, ui.file.as_deref())?, depth)?;
        let keymap = ui.keymap.as_deref().unwrap_or("default");
        let keymap =
            Keymap::merge(&keymap::shelf(&settings.dirs).chain(keymap, ui.file.as_deref())?, &actions)?;

        let state = &settings.dirs.state;
        let history_file = state.is_absolute().then(|| state.join("input-history.jsonl"));
        let gdb = settings.gdb.clone();
        Ok(Self { theme, keymap, actions, title, layouts, mouse: ui.mouse, gdb, history_file, themes, depth })
    }

    pub(super) fn theme_names(&self) -> Vec<String> {
        self.themes.names()
    }

    pub(super) fn switch_theme(&mut self, name: &str) -> Result<()> {
        self.theme = Theme::merge(name, &self.themes.chain(name, None)?, self.depth)?;
        Ok(())
    }
}

#[cfg(test)]
impl Look {
    /// Whatever terminal the tests run in.
    pub(super) fn in_true_color(settings: &Settings) -> Result<Self> {
        Self::load_for(settings, Depth::True)
    }
}
