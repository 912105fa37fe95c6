//! What a pane, a layer or an action may see, and what it may ask for.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::time::Instant;

use futures::future::LocalBoxFuture;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::look::Look;
use super::look::key::Key;
use super::look::theme::Theme;
use crate::config::ui::PaneId;
use crate::protocol::command::{Command, Interrupt};
use crate::protocol::debug::{DebugCommand, Motion};
use crate::protocol::inspect::{PaneCommand, Want};
use crate::protocol::playback::{Direction, MarkKind, Playback, PlaybackCommand};
use crate::protocol::run::Level;
use crate::state::{Host, State};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: String,
    pub line: u32,
}

/// The whole screen, as an action sees it.
pub trait Workspace: Any {
    /// The focused pane, or the one that the user came from to the input.
    fn subject(&self) -> PaneId;
    /// The pane of that type: the focused one, if there are several.
    fn pane_of(&mut self, kind: TypeId) -> Option<&mut dyn Any>;
    fn focus(&mut self, id: PaneId);
    /// Whether the layout has the pane, in sight or not.
    fn has_place_for(&mut self, id: PaneId) -> bool;
    /// Brings a pane into sight without taking the focus, unless that would cover the focused one.
    fn offer(&mut self, id: PaneId);
    /// Returns a stream to its end.
    fn follow(&mut self, id: PaneId);
    /// Puts the source pane on a line. The file may be only the end of a path.
    fn show_source(&mut self, location: Location, cx: &mut Cx);
    fn switch_layout(&mut self, name: &str, cx: &mut Cx);
    fn open(&mut self, layer: Box<dyn Layer>);
    fn flash(&mut self, level: Level, text: String);
    /// Runs the action of that name.
    fn run(&mut self, name: &str, cx: &mut Cx);
    /// Gives the focused pane a key, past the keymap.
    fn type_key(&mut self, key: Key, cx: &mut Cx);
    fn search(&mut self, text: &str, cx: &mut Cx);

    /// Like `show_source`, and the source pane takes the focus.
    fn go_to_source(&mut self, location: Location, cx: &mut Cx) {
        self.show_source(location, cx);
        self.focus(PaneId::Source);
    }

    /// Sends something whose outcome comes in the answer pane, and turns to that.
    fn submit(&mut self, command: Command, cx: &mut Cx) {
        cx.send(command);
        if cx.is_live() {
            self.offer(PaneId::Answer);
            self.follow(PaneId::Answer);
        }
    }
}

impl dyn Workspace {
    pub fn with<P: Any>(&mut self, use_it: impl FnOnce(&mut P)) {
        if let Some(pane) = self.pane_of(TypeId::of::<P>()).and_then(|pane| pane.downcast_mut()) {
            use_it(pane);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Navigation {
    Accept,
    /// Closes a layer without asking it.
    Cancel,
    Move(isize),
    Page(isize),
}

#[derive(PartialEq, Eq)]
pub enum Outcome {
    Stay,
    Close,
}

pub trait Layer {
    /// `area` is all that it may cover.
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx);
    fn navigate(&mut self, navigation: Navigation, cx: &mut Cx) -> Outcome;
    /// A key that `[dialog]` does not bind.
    fn key(&mut self, key: Key, cx: &mut Cx);
    fn paste(&mut self, text: &str, cx: &mut Cx);
    fn click(&mut self, at: Position, cx: &mut Cx) -> Outcome;
}

pub type Callback = Box<dyn FnOnce(&mut dyn Workspace, &mut Cx)>;

/// Done once the state is unlocked, since each may wait or reach the bus.
pub enum Request {
    Send(Command),
    Interrupt(Interrupt),
    Job(LocalBoxFuture<'static, Callback>),
    Copy(String),
    Edit(Location),
    /// Adds a line to the input's history on disk.
    Remember(String),
    Theme(String),
    /// Asks the terminal which graphics it has, and how large it is.
    Graphics(fn(&mut dyn Workspace, &mut Cx, Option<ratatui_image::picker::Picker>, Rect)),
    Suspend,
    Redraw,
    Quit,
}

pub struct Cx<'a> {
    pub state: &'a State,
    pub host: &'a dyn Host,
    pub look: &'a Look,
    pub theme: &'a Theme,
    /// `None` while live.
    pub playback: Option<Playback>,
    /// For telling typing from an answer. Nothing drawn may depend on it.
    pub now: Instant,
    /// While drawing: whether this pane has the focus.
    pub focused: bool,
    /// Whether a key waits for this frame, and whether a pane has put something off for that.
    pub(super) is_urgent: bool,
    pub(super) is_stale: Cell<bool>,
    /// While drawing: where the terminal's cursor goes.
    pub cursor: Option<Position>,
    /// While drawing: what the panes in sight need fetched.
    pub(super) wants: Vec<Want>,
    pub(super) requests: Vec<Request>,
    pub(super) callbacks: Vec<Callback>,
}

impl<'a> Cx<'a> {
    pub fn new(look: &'a Look, state: &'a State, host: &'a dyn Host, playback: Option<Playback>) -> Self {
        let (requests, callbacks) = (Vec::new(), Vec::new());
        Self {
            state,
            host,
            look,
            theme: &look.theme,
            playback,
            now: Instant::now(),
            focused: false,
            is_urgent: false,
            is_stale: Cell::new(false),
            cursor: None,
            wants: Vec::new(),
            requests,
            callbacks,
        }
    }

    pub fn is_live(&self) -> bool {
        self.playback.is_none()
    }

    /// While drawing: true if costly news should wait, since a key does. Another frame then follows.
    pub fn put_off(&self) -> bool {
        self.is_stale.set(self.is_stale.get() || self.is_urgent);
        self.is_urgent
    }

    pub fn request(&mut self, request: Request) {
        self.requests.push(request);
    }

    /// A replay refuses all but its own commands, and says so. Its stepping keys move between the recorded stops.
    pub fn send(&mut self, command: Command) {
        if self.is_live() || matches!(command, Command::Playback(_)) {
            self.request(Request::Send(command));
        } else if let Command::Debug(DebugCommand::Move(motion)) = command {
            let direction = match motion {
                Motion::Fine(motion) if motion.is_reverse() => Direction::Back,
                _ => Direction::Forward,
            };
            self.play(PlaybackCommand::Step(direction, Some(MarkKind::Stop)));
        } else {
            self.warn("This is a replay, so nothing runs.");
        }
    }

    /// The streams return to their ends, where the moment that is asked for will show.
    pub fn play(&mut self, command: PlaybackCommand) {
        self.later(|ide, _| {
            [PaneId::Answer, PaneId::Reasoning, PaneId::Wire].into_iter().for_each(|id| ide.follow(id))
        });
        self.send(Command::Playback(command));
    }

    pub fn call_tool(&mut self, name: &str, arguments: serde_json::Value) {
        self.send(Command::Tool { name: name.into(), arguments });
    }

    pub fn debug(&mut self, command: DebugCommand) {
        self.send(Command::Debug(command));
    }

    pub fn pane_command(&mut self, command: PaneCommand) {
        self.debug(DebugCommand::Pane(command));
    }

    /// Of two panes that want the same kind of thing, the first gets it.
    pub fn want(&mut self, want: Want) {
        if !self.wants.iter().any(|other| std::mem::discriminant(other) == std::mem::discriminant(&want)) {
            self.wants.push(want);
        }
    }

    /// Runs `callback` with the whole IDE, as soon as the caller has returned.
    pub fn later(&mut self, callback: impl FnOnce(&mut dyn Workspace, &mut Cx) + 'static) {
        self.callbacks.push(Box::new(callback));
    }

    /// Runs `then` when `job` is done. The IDE goes on meanwhile.
    pub fn when<T: 'static>(
        &mut self,
        job: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut dyn Workspace, &mut Cx, T) + 'static,
    ) {
        self.request(Request::Job(Box::pin(async {
            let result = job.await;
            Box::new(|ide: &mut dyn Workspace, cx: &mut Cx| then(ide, cx, result)) as Callback
        })));
    }

    pub fn open(&mut self, layer: impl Layer + 'static) {
        self.later(|ide, _| ide.open(Box::new(layer)));
    }

    /// Shows a message in place of the hints, until the next key.
    pub fn inform(&mut self, text: impl Into<String>) {
        let text = text.into();
        self.later(|ide, _| ide.flash(Level::Info, text));
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        let text = text.into();
        self.later(|ide, _| ide.flash(Level::Warning, text));
    }
}
