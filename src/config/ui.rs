//! `[ui]`: the look and the keys of the IDE.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UiSettings {
    /// A built-in name, a name in the user's `themes/` folder, or a path.
    pub theme: Option<String>,
    /// The same, for `keymaps/`.
    pub keymap: Option<String>,
}
