//! `[ui]`: the look and the keys of the IDE.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UiSettings {
    /// A built-in name, a name in the user's `themes/` folder, or a path.
    pub theme: Option<String>,
    /// The same, for `keymaps/`.
    pub keymap: Option<String>,
    /// Off, the terminal keeps the mouse for its own selection.
    pub mouse: bool,
    /// Each replaces the built-in layout of its name, or adds one.
    pub layouts: BTreeMap<String, Layout>,
    /// The config file, so that a name which proves wrong later can be pointed at.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

impl Default for UiSettings {
    fn default() -> Self {
        Self { theme: None, keymap: None, mouse: true, layouts: BTreeMap::new(), file: None }
    }
}

macro_rules! pane_ids {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
        pub enum PaneId {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl PaneId {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// As layouts and keymaps spell it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

pane_ids! {
    Input "input",
    Answer "answer",
    Reasoning "reasoning",
    Hits "hits",
    Passage "passage",
    Store "store",
    Wire "wire",
    Flame "flame",
    Treemap "treemap",
    Functions "functions",
    Lines "lines",
    Console "console",
    Program "program",
    Source "source",
    Stack "stack",
    Variables "variables",
    Watch "watch",
    Threads "threads",
    Breakpoints "breakpoints",
    Disassembly "disassembly",
    Registers "registers",
    Memory "memory",
    Trace "trace",
    Snapshots "snapshots",
    Trail "trail",
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenLayout")]
pub struct Layout {
    pub focus: PaneId,
    pub small: Region,
    pub large: Region,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenLayout {
    focus: Option<PaneId>,
    small: Option<Region>,
    large: Option<Region>,
}

impl TryFrom<WrittenLayout> for Layout {
    type Error = String;

    fn try_from(WrittenLayout { focus, small, large }: WrittenLayout) -> Result<Self, String> {
        let Some(small) = small.or_else(|| large.clone()) else {
            return Err("a layout needs `small`, `large` or both".into());
        };
        let large = large.unwrap_or_else(|| small.clone());
        for panes in [small.panes(), large.panes()] {
            if let Some((_, pane)) = panes.iter().enumerate().find(|(at, pane)| panes[..*at].contains(pane)) {
                return Err(format!("the pane `{}` is placed twice. Remove one", pane.name()));
            }
            if let Some(focus) = focus.filter(|focus| *focus != PaneId::Input && !panes.contains(focus)) {
                return Err(format!("`focus` names `{}`, which the layout does not place", focus.name()));
            }
        }
        Ok(Self { focus: focus.unwrap_or(PaneId::Input), small, large })
    }
}

/// A part of the screen. `size` is its share beside its siblings.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenRegion")]
pub struct Region {
    pub size: u16,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// Tabs, of which the first is in front.
    Panes(Vec<PaneId>),
    Split(Axis, Vec<Region>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Rows,
    Columns,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRegion {
    size: Option<u16>,
    #[serde(default)]
    panes: Vec<PaneId>,
    #[serde(default)]
    rows: Vec<Region>,
    #[serde(default)]
    columns: Vec<Region>,
}

impl TryFrom<WrittenRegion> for Region {
    type Error = &'static str;

    fn try_from(WrittenRegion { size, panes, rows, columns }: WrittenRegion) -> Result<Self, Self::Error> {
        if panes.contains(&PaneId::Input) {
            return Err("the input is always at the bottom. Remove `input` from `panes`");
        }
        let content = match (panes.len(), rows.len(), columns.len()) {
            (1.., 0, 0) => Content::Panes(panes),
            (0, 1.., 0) => Content::Split(Axis::Rows, rows),
            (0, 0, 1..) => Content::Split(Axis::Columns, columns),
            _ => return Err("give exactly one of `panes`, `rows` and `columns`, with something in it"),
        };
        match size.unwrap_or(1) {
            0 => Err("`size` is a share of the space, and must be 1 or more"),
            size => Ok(Self { size, content }),
        }
    }
}

impl Region {
    pub fn panes(&self) -> Vec<PaneId> {
        match &self.content {
            Content::Panes(panes) => panes.clone(),
            Content::Split(_, parts) => parts.iter().flat_map(Self::panes).collect(),
        }
    }
}
