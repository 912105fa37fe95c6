//! What a pane, a layer or an action may see, and what it may ask for.

use std::cell::Cell;
use std::time::Instant;

use futures::future::LocalBoxFuture;
use ratatui::layout::Position;

use super::ide::Ide;
use super::layers::Layer;
use super::look::Look;
use super::look::theme::Theme;
use super::pane::Location;
use crate::protocol::command::{Command, Interrupt};
use crate::protocol::debug::{DebugCommand, FineMotion, Motion};
use crate::protocol::inspect::{PaneCommand, Want};
use crate::protocol::playback::{Direction, MarkKind, Playback, PlaybackCommand};
use crate::protocol::ports::Host;
use crate::protocol::run::Level;
use crate::state::State;

pub type Callback = Box<dyn FnOnce(&mut Ide, &mut Cx)>;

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
    Graphics(fn(&mut Ide, &mut Cx, Option<ratatui_image::picker::Picker>, ratatui::layout::Rect)),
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
            use FineMotion::{ReverseContinue, ReverseFinish, ReverseNext, ReverseStep};
            let direction = match motion {
                Motion::Fine(ReverseNext | ReverseStep | ReverseFinish | ReverseContinue) => Direction::Back,
                _ => Direction::Forward,
            };
            self.play(PlaybackCommand::Step(direction, Some(MarkKind::Stop)));
        } else {
            self.warn("This is a replay, so nothing runs.");
        }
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
    pub fn later(&mut self, callback: impl FnOnce(&mut Ide, &mut Cx) + 'static) {
        self.callbacks.push(Box::new(callback));
    }

    /// Runs `then` when `job` is done. The IDE goes on meanwhile.
    pub fn when<T: 'static>(
        &mut self,
        job: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut Ide, &mut Cx, T) + 'static,
    ) {
        self.request(Request::Job(Box::pin(async {
            let result = job.await;
            Box::new(|ide: &mut Ide, cx: &mut Cx| then(ide, cx, result)) as Callback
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
