//! The view state of the whole screen: panes, layout, focus and layers. It does no I/O.

mod actions;
mod app_actions;
mod draw;
mod keys;
mod mouse;
mod pane_actions;
mod time_travel;
mod view_actions;

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::path::PathBuf;

use crossterm::event::{Event, KeyEventKind};
use ratatui::layout::{Position, Rect};

use super::cx::{Cx, Location, Workspace};
use super::layers::Layer;
use super::layers::prompt::PromptBox;
use super::layout::Arrangement;
use super::look::actions::ActionId;
use super::look::key::Key;
use super::pane::Pane;
use super::panes;
use super::panes::source::Source;
use super::widgets::view::Hit;
use crate::config::ui::{Content, Layout, PaneId, Region};
use crate::protocol::event::Seq;
use crate::protocol::inspect::Want;
use crate::protocol::run::Level;
use crate::text::did_you_mean;

#[derive(Clone, Copy)]
enum Drag {
    Divider(usize),
    /// The button went down here, and has not moved yet.
    Pressed(PaneId, Position),
    Selecting(PaneId, Hit),
}

#[derive(Default)]
struct TimeTravel {
    timeline: Rect,
    is_dragging: bool,
    /// The other recording that the panes have laid out.
    recording: Option<PathBuf>,
    has_told_damage: bool,
    /// Whether the input had the focus when the user looked back.
    left_input: bool,
}

pub struct Ide {
    /// In the order of `PaneId::ALL`.
    panes: Vec<Box<dyn Pane>>,
    layout: Arrangement,
    layout_name: String,
    /// The other layouts, as the user left them.
    parked: BTreeMap<String, Arrangement>,
    /// The layout that the run asked for, once it is shown.
    opened_on: Option<String>,
    /// The pane that the focus came from when it went to the input.
    last_pane: Option<PaneId>,
    has_turned_to_profile: bool,
    layers: Vec<Box<dyn Layer>>,
    prompt: PromptBox,
    /// The start of a key sequence.
    pending: Vec<Key>,
    flash: Option<(Level, String)>,
    /// Set by an idle Ctrl-C, until the next key.
    may_quit: bool,
    /// Errors up to this event have been in sight.
    seen: Seq,
    drag: Option<Drag>,
    /// What the debugger was last asked to fetch.
    wanted: Vec<Want>,
    input_area: Rect,
    travel: TimeTravel,
    /// What a click does on tabs and hints.
    buttons: Vec<(Rect, ActionId)>,
}

impl Ide {
    pub fn new() -> Self {
        let region = Region { size: 1, content: Content::Panes(vec![PaneId::Answer]) };
        Self {
            panes: panes::profile::connected(PaneId::ALL.iter().map(|&id| (panes::kind(id).new)())),
            layout: Arrangement::new(Layout { focus: PaneId::Input, small: region.clone(), large: region }),
            layout_name: String::new(),
            parked: BTreeMap::new(),
            opened_on: None,
            last_pane: None,
            has_turned_to_profile: false,
            layers: Vec::new(),
            prompt: PromptBox::default(),
            pending: Vec::new(),
            flash: None,
            may_quit: false,
            seen: 0,
            drag: None,
            wanted: Vec::new(),
            input_area: Rect::ZERO,
            travel: Default::default(),
            buttons: Vec::new(),
        }
    }

    pub fn handle(&mut self, event: Event, cx: &mut Cx) {
        self.catch_up(cx);
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key.into(), cx),
            Event::Mouse(mouse) => self.mouse(mouse, cx),
            Event::Paste(text) => self.paste(&text, cx),
            _ => {}
        }
        self.settle(cx);
    }

    /// Runs what was put off with `Cx::later`.
    pub fn settle(&mut self, cx: &mut Cx) {
        while !cx.callbacks.is_empty() {
            cx.callbacks.remove(0)(self, cx);
        }
    }

    fn catch_up(&mut self, cx: &mut Cx) {
        let wanted = &cx.state.run.layout;
        if self.opened_on.as_ref().is_none_or(|shown| shown != wanted && !wanted.is_empty()) {
            self.opened_on = Some(wanted.clone());
            self.switch_layout(if cx.look.layouts.contains_key(wanted) { wanted } else { "agent" }, cx);
        }
        self.turn_to_first_profile(cx);
        self.follow_playback(cx);
        if !cx.is_live() && self.layout.focus == PaneId::Input {
            let answer = self.layout.slot_of(PaneId::Answer).or(self.layout.slots.first());
            self.layout.focus = answer.map_or(PaneId::Input, |slot| slot.front);
        }
        self.prompt.catch_up(cx);
    }

    /// Keys go on to the input, since the user did not ask for the change and may be typing.
    fn turn_to_first_profile(&mut self, cx: &mut Cx) {
        if cx.state.perf.phase_seq > 0
            && !std::mem::replace(&mut self.has_turned_to_profile, true)
            && self.layout_name != "profile"
        {
            self.switch_layout("profile", cx);
            self.focus(PaneId::Input);
            self.offer(PaneId::Answer);
        }
    }

    fn pane(&mut self, id: PaneId) -> &mut dyn Pane {
        &mut *self.panes[id as usize]
    }

    pub fn focused(&mut self) -> &mut dyn Pane {
        self.pane(self.layout.focus)
    }

    pub fn with<P: Pane>(&mut self, use_it: impl FnOnce(&mut P)) {
        (self as &mut dyn Workspace).with(use_it);
    }

    fn perform(&mut self, action: ActionId, cx: &mut Cx) {
        self.run(&cx.look.actions.get(action).name, cx);
    }
}

impl Workspace for Ide {
    fn subject(&self) -> PaneId {
        if self.layout.focus != PaneId::Input {
            return self.layout.focus;
        }
        let in_sight =
            self.last_pane.into_iter().chain([PaneId::Answer]).find_map(|id| self.layout.slot_of(id));
        in_sight.or(self.layout.slots.first()).map_or(PaneId::Answer, |slot| slot.front)
    }

    fn pane_of(&mut self, kind: TypeId) -> Option<&mut dyn Any> {
        let mut order = std::iter::once(self.layout.focus as usize).chain(0..self.panes.len());
        let at = order.find(|&at| (&*self.panes[at] as &dyn Any).type_id() == kind)?;
        Some(&mut *self.panes[at] as &mut dyn Any)
    }

    fn focus(&mut self, id: PaneId) {
        if self.layout.focus != PaneId::Input {
            self.last_pane = Some(self.layout.focus);
        }
        self.layout.focus = id;
        self.layout.raise(id);
    }

    fn has_place_for(&mut self, id: PaneId) -> bool {
        self.layout.has(id)
    }

    fn offer(&mut self, id: PaneId) {
        self.layout.offer(id);
    }

    fn show_source(&mut self, location: Location, cx: &mut Cx) {
        self.with(|source: &mut Source| source.show(location, cx));
        self.offer(PaneId::Source);
    }

    fn switch_layout(&mut self, name: &str, cx: &mut Cx) {
        let Some(layout) = cx.look.layouts.get(name) else {
            let names = || cx.look.layouts.keys().map(String::as_str);
            let (nearest, all) = (did_you_mean(name, names()), names().collect::<Vec<_>>().join(", "));
            return cx.warn(format!("There is no layout `{name}`.{nearest} The choices are: {all}"));
        };
        if name != self.layout_name {
            let next = self.parked.remove(name).unwrap_or_else(|| Arrangement::new(layout.clone()));
            let left = std::mem::replace(&mut self.layout, next);
            self.parked.insert(std::mem::replace(&mut self.layout_name, name.into()), left);
            self.layout.raise(self.layout.focus);
        }
    }

    fn open(&mut self, layer: Box<dyn Layer>) {
        self.layers.push(layer);
    }

    fn flash(&mut self, level: Level, text: String) {
        self.flash = Some((level, text));
    }

    fn run(&mut self, name: &str, cx: &mut Cx) {
        self.run_action(name, cx);
    }

    fn follow(&mut self, id: PaneId) {
        if let Some(view) = self.pane(id).view() {
            view.follow();
        }
    }

    fn type_key(&mut self, key: Key, cx: &mut Cx) {
        self.focused().key(key, cx);
    }

    fn search(&mut self, text: &str, cx: &mut Cx) {
        self.start_search(text, cx);
    }
}
