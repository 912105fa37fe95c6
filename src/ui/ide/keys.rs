//! Decides who gets a key: a prompt, a layer, a binding or the focused pane.

use crossterm::event::KeyCode;

use super::Ide;
use crate::config::ui::PaneId;
use crate::ui::actions::{Action, action};
use crate::ui::cx::{Cx, Workspace};
use crate::ui::layers::{Navigation, Outcome};
use crate::ui::look::key::{Key, spell};
use crate::ui::look::keymap::{Binding, Context, DEBUG, DIALOG, GLOBAL, Match, REPLAY, TERMINAL, VIEW};
use crate::ui::pane::Mode;
use crate::ui::panes::input::Input;

pub const ACTIONS: &[Action<Ide>] = &[
    action("dialog.accept", "Accept", |ide, cx| ide.navigate(Navigation::Accept, cx)),
    action("dialog.cancel", "Cancel", |ide, cx| ide.navigate(Navigation::Cancel, cx)),
    action("dialog.up", "Up a line", |ide, cx| ide.navigate(Navigation::Move(-1), cx)),
    action("dialog.down", "Down a line", |ide, cx| ide.navigate(Navigation::Move(1), cx)),
    action("dialog.page_up", "Up a page", |ide, cx| ide.navigate(Navigation::Page(-1), cx)),
    action("dialog.page_down", "Down a page", |ide, cx| ide.navigate(Navigation::Page(1), cx)),
];

impl Ide {
    pub(super) fn is_modal(&self, cx: &Cx) -> bool {
        self.prompt.takes_keys(cx) || !self.layers.is_empty()
    }

    /// The tables of the keymap that hold for the focused pane, the first one foremost.
    pub(super) fn contexts(&mut self, cx: &Cx) -> Vec<Context> {
        let own = self.layout.focus.name();
        let is_debuggers =
            crate::ui::panes::debug::PANES.contains(&self.layout.focus) || self.layout.focus == PaneId::Trail;
        match self.focused().mode(cx) {
            Mode::View if !cx.is_live() => vec![REPLAY, own, VIEW, GLOBAL],
            Mode::View if is_debuggers => vec![own, DEBUG, VIEW, GLOBAL],
            Mode::View => vec![own, VIEW, GLOBAL],
            Mode::Typing => vec![own, GLOBAL],
            Mode::Terminal => vec![own, TERMINAL, GLOBAL],
        }
    }

    /// Whether the focused pane lets a sequence that begins with `key` reach the keymap.
    fn may_bind(&mut self, key: Key, cx: &Cx) -> bool {
        let keymap = &cx.look.keymap;
        let own = self.layout.focus.name();
        let is_own = |contexts: &[Context]| keymap.lookup(contexts, &[key]) != Match::None;
        match self.focused().mode(cx) {
            Mode::View => true,
            Mode::Typing => key.text().is_none() || is_own(&[own]),
            Mode::Terminal => {
                key == keymap.leader || key.is_function_key() || quits(key, cx) || is_own(&[own, TERMINAL])
            }
        }
    }

    /// The bindings that work now, the preferred ones first.
    pub(super) fn bindings(&mut self, cx: &Cx) -> Vec<Binding> {
        let mut bindings = cx.look.keymap.bindings(&self.contexts(cx));
        bindings.retain(|binding| self.may_bind(binding.keys[0], cx));
        bindings
    }

    /// The best key for an action where the focus is, for a message.
    pub fn key_for(&mut self, name: &str, cx: &Cx) -> String {
        let action = cx.look.actions.find(name);
        let binding = self.bindings(cx).into_iter().find(|binding| Some(binding.action) == action);
        binding.map_or_else(|| format!("`{name}`"), |binding| spell(&binding.keys))
    }

    pub(super) fn key(&mut self, key: Key, cx: &mut Cx) {
        self.flash = None;
        let could_quit = self.may_quit;
        if self.is_modal(cx) {
            self.pending.clear();
            self.modal_key(key, cx);
        } else {
            self.prompt.note_key(cx);
            self.pane_key(key, cx);
        }
        self.may_quit &= !could_quit || !self.pending.is_empty();
    }

    fn pane_key(&mut self, key: Key, cx: &mut Cx) {
        let mut keys = std::mem::take(&mut self.pending);
        keys.push(key);
        let found = match self.may_bind(keys[0], cx) {
            true => cx.look.keymap.lookup(&self.contexts(cx), &keys),
            false => Match::None,
        };
        match found {
            Match::Action(action) => self.perform(action, cx),
            Match::Prefix => self.pending = keys,
            Match::None if keys.len() == 1 => self.focused().key(key, cx),
            // The IDE keeps the function keys for itself, so a program gets one after the leader.
            Match::None if key.is_function_key() && self.focused().mode(cx) == Mode::Terminal => {
                self.focused().key(key, cx)
            }
            Match::None if key.code == KeyCode::Esc => {}
            Match::None => cx.warn(format!("{} does nothing here.", spell(&keys))),
        }
    }

    fn modal_key(&mut self, key: Key, cx: &mut Cx) {
        if quits(key, cx) {
            return self.run("app.quit", cx);
        }
        if !self.prompt.takes_keys(cx) {
            self.prompt.note_key(cx);
        }
        if let Match::Action(action) = cx.look.keymap.lookup(&[DIALOG], &[key]) {
            return self.perform(action, cx);
        }
        let has_draft = self.has_draft();
        if self.prompt.takes_keys(cx) && self.prompt.key(key, has_draft, cx) {
            return;
        }
        // What the user was in the middle of typing when a prompt came is not lost.
        if let Some(layer) = self.layers.last_mut() {
            layer.key(key, cx);
        } else if self.layout.focus == PaneId::Input && (has_draft || self.prompt.is_new(cx)) {
            self.focused().key(key, cx);
        }
    }

    /// Whether the user is in the middle of typing something.
    pub(super) fn has_draft(&mut self) -> bool {
        let mut has_draft = false;
        self.with(|input: &mut Input| has_draft = !input.is_empty());
        !self.layers.is_empty() || (has_draft && self.layout.focus == PaneId::Input)
    }

    /// Sends one of the `[dialog]` actions to whatever is on top.
    pub fn navigate(&mut self, navigation: Navigation, cx: &mut Cx) {
        if self.prompt.takes_keys(cx) {
            self.prompt.navigate(navigation, cx);
        } else {
            self.layers.pop_if(|layer| {
                navigation == Navigation::Cancel || layer.navigate(navigation, cx) == Outcome::Close
            });
        }
    }

    /// A paste is never taken for keys, so it runs no action and answers no choice.
    pub(super) fn paste(&mut self, text: &str, cx: &mut Cx) {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        if self.prompt.takes_keys(cx) {
            self.prompt.paste(&text, cx);
        } else if let Some(layer) = self.layers.last_mut() {
            layer.paste(&text, cx);
        } else if cx.is_live() {
            if self.focused().mode(cx) == Mode::View {
                self.focus(PaneId::Input);
            }
            self.focused().paste(&text, cx);
        }
    }
}

fn quits(key: Key, cx: &Cx) -> bool {
    let bound = cx.look.keymap.lookup(&[GLOBAL], &[key]);
    key.text().is_none() && cx.look.actions.find("app.quit").map(Match::Action) == Some(bound)
}
