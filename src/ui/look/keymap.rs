//! Key sequences and the actions that they run, in a trie for each context.

use std::collections::BTreeMap;

use toml::Spanned;
use toml::de::DeValue;

use super::actions::{ActionId, Actions};
use super::key::Key;
use super::layered::Shelf;
use crate::config::Dirs;
use crate::config::toml_file::{Mistake, TomlFile};
use crate::config::ui::PaneId;
use crate::text::did_you_mean;

pub(super) fn shelf(dirs: &Dirs) -> Shelf {
    let built_in = &[
        ("default", include_str!("../../../keymaps/default.toml")),
        ("vim", include_str!("../../../keymaps/vim.toml")),
        ("emacs", include_str!("../../../keymaps/emacs.toml")),
    ];
    Shelf { kind: "keymap", user_folder: dirs.config.join("keymaps"), built_in }
}

/// A table of the keymap: one of these, or the name of a pane.
pub type Context = &'static str;
pub const GLOBAL: Context = "global";
pub const VIEW: Context = "view";
/// The source pane and the debugger's other panes.
pub const DEBUG: Context = "debug";
pub const TERMINAL: Context = "terminal";
pub const DIALOG: Context = "dialog";
pub const REPLAY: Context = "replay";

const MAX_SEQUENCE: usize = 8;

pub fn contexts() -> impl Iterator<Item = Context> {
    let panes = PaneId::ALL.iter().map(|pane| pane.name());
    [GLOBAL, VIEW, DEBUG].into_iter().chain(panes).chain([TERMINAL, DIALOG, REPLAY])
}

#[derive(Default)]
struct Node {
    /// With its rank, which puts an heir's keys first and otherwise keeps the order of the file.
    action: Option<(ActionId, Rank)>,
    next: Vec<(Key, Node)>,
}

type Rank = (usize, usize);

#[derive(Debug, PartialEq, Eq)]
pub enum Match {
    Action(ActionId),
    /// More keys must follow.
    Prefix,
    None,
}

pub struct Binding {
    pub keys: Vec<Key>,
    pub action: ActionId,
}

pub struct Keymap {
    pub leader: Key,
    tries: BTreeMap<Context, Node>,
}

impl Node {
    /// Replaces whatever begins with `keys`, or is the beginning of them.
    fn bind(&mut self, keys: &[Key], action: Option<(ActionId, Rank)>) {
        let Some((key, rest)) = keys.split_first() else {
            *self = Self { action, next: Vec::new() };
            return;
        };
        if action.is_some() {
            self.action = None;
        }
        let at = self.next.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
            self.next.push((*key, Self::default()));
            self.next.len() - 1
        });
        self.next[at].1.bind(rest, action);
        self.next.retain(|(_, node)| node.action.is_some() || !node.next.is_empty());
    }

    fn find(&self, keys: &[Key]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| Some(&node.next.iter().find(|(known, _)| known == key)?.1))
    }

    fn collect(&self, keys: &mut Vec<Key>, found: &mut Vec<(Rank, Binding)>) {
        found.extend(self.action.map(|(action, rank)| (rank, Binding { keys: keys.clone(), action })));
        for (key, node) in &self.next {
            keys.push(*key);
            node.collect(keys, found);
            keys.pop();
        }
    }
}

impl Keymap {
    /// The last leader holds for all the files, so that inherited keys move with it.
    pub(super) fn merge(files: &[TomlFile], actions: &Actions) -> Result<Self, Mistake> {
        let written = files.iter().map(TomlFile::spanned).collect::<Result<Vec<_>, _>>()?;
        let mut leader = Key::new(crossterm::event::KeyCode::Null, crossterm::event::KeyModifiers::NONE);
        for (file, table) in files.iter().zip(&written) {
            if let Some(value) = table.get("leader") {
                let text = value.get_ref().as_str().ok_or_else(|| "the leader is a key in quotes".to_owned());
                leader =
                    text.and_then(Key::parse).map_err(|cause| file.mistake(value.span().start, cause))?;
            }
        }
        let mut keymap = Self { leader, tries: BTreeMap::new() };
        for (age, (file, table)) in files.iter().zip(&written).enumerate() {
            for (name, bindings) in table.iter().filter(|(name, _)| !SETTINGS.contains(&&**name.get_ref())) {
                let mistake = |cause| file.mistake(name.span().start, cause);
                let context = context_named(name.get_ref()).map_err(mistake)?;
                let bindings = bindings.get_ref().as_table();
                let bindings =
                    bindings.ok_or_else(|| mistake(format!("write `[{context}]`, then its keys")))?;
                let mut bindings: Vec<_> = bindings.iter().collect();
                bindings.sort_by_key(|(keys, _)| keys.span().start);
                for (keys, action) in bindings {
                    let offset = keys.span().start;
                    keymap
                        .bind(context, keys.get_ref(), action, (files.len() - age, offset), actions)
                        .map_err(|cause| file.mistake(offset, cause))?;
                }
            }
        }
        Ok(keymap)
    }

    fn bind(
        &mut self,
        context: Context,
        keys: &str,
        action: &Spanned<DeValue>,
        rank: Rank,
        actions: &Actions,
    ) -> Result<(), String> {
        let key =
            |word: &str| if word.eq_ignore_ascii_case("leader") { Ok(self.leader) } else { Key::parse(word) };
        let keys = keys.split_whitespace().map(key).collect::<Result<Vec<_>, _>>()?;
        if !(1..=MAX_SEQUENCE).contains(&keys.len()) {
            return Err(format!("a binding has 1 to {MAX_SEQUENCE} keys. The space bar is `space`"));
        }
        let action = match action.get_ref().as_str().map(str::trim) {
            Some("none") => None,
            Some(name) => Some(actions.find(name).ok_or_else(|| {
                let nearest = did_you_mean(name, actions.all().map(|(_, action)| &*action.name));
                format!("unknown action `{name}`.{nearest} The command palette lists them all")
            })?),
            None => return Err("a binding is \"keys\" = \"action\", both in quotes".into()),
        };
        self.tries.entry(context).or_default().bind(&keys, action.map(|action| (action, rank)));
        Ok(())
    }

    /// The first of `contexts` that knows the keys decides.
    pub fn lookup(&self, contexts: &[Context], keys: &[Key]) -> Match {
        match contexts.iter().find_map(|context| self.tries.get(context)?.find(keys)) {
            Some(Node { action: Some((action, _)), .. }) => Match::Action(*action),
            Some(_) => Match::Prefix,
            None => Match::None,
        }
    }

    /// Those that work in `contexts`, the preferred ones first.
    pub fn bindings(&self, contexts: &[Context]) -> Vec<Binding> {
        let mut all = Vec::new();
        for trie in contexts.iter().filter_map(|context| self.tries.get(context)) {
            let mut found = Vec::new();
            trie.collect(&mut Vec::new(), &mut found);
            found.sort_by_key(|(rank, _)| *rank);
            all.extend(found.into_iter().map(|(_, binding)| binding));
        }
        all.retain(|binding| self.lookup(contexts, &binding.keys) == Match::Action(binding.action));
        all
    }
}

const SETTINGS: [&str; 2] = ["inherits", "leader"];

fn context_named(name: &str) -> Result<Context, String> {
    contexts().find(|context| *context == name).ok_or_else(|| {
        let nearest = did_you_mean(name, contexts().chain(SETTINGS));
        let all = contexts().collect::<Vec<_>>().join(", ");
        format!("unknown table `{name}`.{nearest} Keys go under one of: {all}")
    })
}
