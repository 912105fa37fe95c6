//! The actions on the program, the agent and the IDE itself.

use super::Ide;
use crate::config::ui::PaneId;
use crate::protocol::command::{Command, Interrupt};
use crate::state::debug::Program;
use crate::text::{file_name, head_and_tail};
use crate::ui::actions::{Action, action};
use crate::ui::cx::{Cx, Request, Workspace};
use crate::ui::layers::help::Help;
use crate::ui::layers::picker::{Item, Picker};
use crate::ui::look::key::spell;
use crate::ui::panes::input::Input;

/// Of a selection that goes into a question.
const MAX_QUOTE_BYTES: usize = 4000;

pub const ACTIONS: &[Action<Ide>] = &[
    action("agent.ask_about", "Ask about this", Ide::ask_about),
    action("agent.interrupt", "Interrupt the agent", Ide::escape),
    action("app.interrupt", "Interrupt, or quit", Ide::interrupt),
    action("app.edit", "Open in $EDITOR", Ide::edit),
    action("app.help", "Help", |ide, cx| {
        let help = Help::new(&ide.contexts(cx), cx);
        cx.open(help);
    }),
    action("app.palette", "Command palette", Ide::palette),
    action("app.layouts", "Pick a layout…", |_, cx| {
        let items = cx.look.layouts.keys().map(|name| Item::new(name, name.clone()));
        cx.open(Picker::new("Layouts", items.collect(), |ide, cx, name| ide.switch_layout(&name, cx)));
    }),
    action("app.themes", "Pick a theme…", |_, cx| {
        let items = cx.look.theme_names().into_iter().map(|name| Item::new(&name, name.clone()));
        cx.open(Picker::new("Themes", items.collect(), |_, cx, name| cx.request(Request::Theme(name))));
    }),
    action("app.suspend", "Suspend", |_, cx| cx.request(Request::Suspend)),
    action("app.redraw", "Redraw", |_, cx| cx.request(Request::Redraw)),
    action("app.quit", "Quit", |_, cx| cx.request(Request::Quit)),
];

impl Ide {
    fn escape(&mut self, cx: &mut Cx) {
        if cx.is_live() {
            cx.request(Request::Interrupt(Interrupt::Agent));
            if cx.state.transcript.is_busy() {
                return;
            }
        }
        self.seen = cx.state.seq;
        let pane = self.focused();
        pane.dismiss();
        if let Some(view) = pane.view() {
            view.clear_selection();
            view.set_search("");
        }
    }

    fn interrupt(&mut self, cx: &mut Cx) {
        let is_busy = cx.state.transcript.is_busy() || !cx.state.run.progress.is_empty();
        let is_running = matches!(cx.state.debug.program, Program::Running);
        if cx.is_live() && (is_busy || is_running) {
            let targets = [is_busy.then_some(Interrupt::Agent), is_running.then_some(Interrupt::Program)];
            targets.into_iter().flatten().for_each(|what| cx.request(Request::Interrupt(what)));
        } else if self.has_draft() {
            self.with(Input::discard);
        } else if self.may_quit {
            cx.request(Request::Quit);
        } else {
            self.may_quit = true;
            let key = self.key_for("app.interrupt", cx);
            cx.inform(format!("Press {key} again to quit."));
        }
    }

    /// The pane's own question, or one that quotes the selection.
    fn ask_about(&mut self, cx: &mut Cx) {
        let id = self.subject();
        let has_selection = self.pane(id).view().is_some_and(|view| view.selected_rows().is_some());
        let own = self.pane(id).question(cx).filter(|_| !has_selection);
        let question = own.or_else(|| {
            let quote = head_and_tail(&self.selected_text(cx)?, MAX_QUOTE_BYTES).into_owned();
            let place =
                self.pane(id).location(cx).map(|at| format!(" near {}:{}", file_name(&at.file), at.line));
            Some(format!("Explain this, from the {} pane{}:\n{quote}", id.name(), place.unwrap_or_default()))
        });
        match question {
            Some(question) => self.submit(Command::Ask(question), cx),
            None => cx.inform("There is nothing under the cursor to ask about."),
        }
    }

    fn edit(&mut self, cx: &mut Cx) {
        match [self.subject(), PaneId::Source].into_iter().find_map(|id| self.pane(id).location(cx)) {
            Some(location) => cx.request(Request::Edit(location)),
            None => cx.warn("There is no source line to open."),
        }
    }

    fn palette(&mut self, cx: &mut Cx) {
        let bindings = self.bindings(cx);
        let applies = |name: &str| match name.split('.').next() {
            Some("dialog" | "terminal") => false,
            Some("input") => self.layout.focus == PaneId::Input,
            Some("replay") => !cx.is_live(),
            _ => true,
        };
        let items = cx.look.actions.all().filter(|(_, entry)| applies(&entry.name)).map(|(id, entry)| {
            let keys =
                bindings.iter().find(|binding| binding.action == id).map(|binding| spell(&binding.keys));
            Item { detail: entry.name.clone(), note: keys.unwrap_or_default(), ..Item::new(&entry.about, id) }
        });
        let palette = Picker::new("Commands", items.collect(), |ide, cx, action| {
            ide.run(&cx.look.actions.get(action).name, cx)
        });
        cx.open(palette);
    }
}
