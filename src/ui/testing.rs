//! The whole IDE without a terminal, for tests: feed it events and keys, and read its screen.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossterm::event::{Event as Input, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use futures::future::BoxFuture;
use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Rect;
use sha2::{Digest, Sha256};

use super::Look;
use super::cx::{Cx, Request, Workspace};
use super::ide::Ide;
use super::look::key::Key;
use super::widgets::text;
use crate::config::Settings;
use crate::config::ui::PaneId;
use crate::protocol::command::{Command, Completion};
use crate::protocol::debug::{DebugCommand, DebugEvent, SourceText};
use crate::protocol::event::{Body, Event, Origin};
use crate::protocol::inspect::PaneCommand;
use crate::protocol::payload::BlobId;
use crate::protocol::playback::{Match, Playback, Query};
use crate::protocol::run::RunEvent;
use crate::protocol::tool::ToolSpec;
use crate::state::{Host, State};

pub fn look() -> Look {
    Look::in_true_color(&Settings::default()).unwrap()
}

#[derive(Default)]
pub struct StillHost {
    blobs: HashMap<BlobId, Vec<u8>>,
    pub tools: Vec<ToolSpec>,
    pub completions: Vec<String>,
    pub look_up_error: Option<&'static str>,
    pub asked: Arc<Mutex<Vec<Completion>>>,
}

impl Host for StillHost {
    fn blob(&self, id: &BlobId) -> Option<Vec<u8>> {
        self.blobs.get(id).cloned()
    }

    fn look_up(&self, _: Query) -> BoxFuture<'static, anyhow::Result<Vec<Match>>> {
        let found = self.look_up_error.map_or(Ok(Vec::new()), |error| Err(anyhow::Error::msg(error)));
        Box::pin(std::future::ready(found))
    }

    fn tools(&self) -> Vec<ToolSpec> {
        self.tools.clone()
    }

    fn complete(&self, what: Completion) -> BoxFuture<'static, Vec<String>> {
        self.asked.lock().unwrap().push(what);
        Box::pin(std::future::ready(self.completions.clone()))
    }
}

pub struct Rig {
    pub look: Look,
    pub state: State,
    pub host: StillHost,
    pub playback: Option<Playback>,
    pub requests: Vec<Request>,
    pub buffer: Buffer,
    ide: Ide,
    now: Instant,
}

impl Rig {
    pub fn new(layout: &str, cols: u16, rows: u16) -> Self {
        Self::with_look(look(), layout, cols, rows)
    }

    pub fn with_look(look: Look, layout: &str, cols: u16, rows: u16) -> Self {
        let mut rig = Self {
            look,
            state: State::default(),
            host: StillHost::default(),
            playback: None,
            requests: Vec::new(),
            buffer: Buffer::empty(Rect::new(0, 0, cols, rows)),
            ide: Ide::new(),
            now: Instant::now(),
        };
        rig.emit(RunEvent::Started {
            command: "ide".into(),
            subject: None,
            layout: layout.into(),
            surroundings: None,
        });
        rig
    }

    /// One pane, zoomed and focused, for its snapshot.
    pub fn of_pane(pane: PaneId, cols: u16, rows: u16) -> Self {
        let mut rig = Self::new("debug", cols, rows);
        rig.run(&format!("show.{}", pane.name())).run("pane.zoom");
        rig
    }

    /// Events are 5 ms apart, and each is drawn.
    pub fn emit_from(&mut self, origin: Origin, body: impl Into<Body>) -> &mut Self {
        self.state.apply(&Event {
            seq: self.state.seq + 1,
            t: self.state.t + 5000,
            body: body.into(),
            origin,
        });
        self.act(|_, _| {})
    }

    pub fn emit(&mut self, body: impl Into<Body>) -> &mut Self {
        self.emit_from(Origin::default(), body)
    }

    pub fn blob(&mut self, bytes: &[u8]) -> BlobId {
        let id = BlobId::from_digest(&Sha256::digest(bytes).into());
        self.host.blobs.insert(id.clone(), bytes.into());
        id
    }

    pub fn source(&mut self, path: &str, text: &str) -> &mut Self {
        let id = self.blob(text.as_bytes());
        self.emit(DebugEvent::Source { path: path.into(), text: SourceText::Stored(id) })
    }

    /// Does something to the IDE, finishes the jobs that it starts, and draws.
    pub fn act(&mut self, act: impl FnOnce(&mut Ide, &mut Cx)) -> &mut Self {
        let mut cx = Cx::new(&self.look, &self.state, &self.host, self.playback.clone());
        cx.now = self.now;
        act(&mut self.ide, &mut cx);
        self.ide.settle(&mut cx);
        while !cx.requests.is_empty() {
            match cx.requests.remove(0) {
                Request::Job(job) => futures::executor::block_on(job)(&mut self.ide, &mut cx),
                request => self.requests.push(request),
            }
            self.ide.settle(&mut cx);
        }
        self.buffer.reset();
        self.ide.draw(&mut self.buffer, &mut cx);
        self.requests.append(&mut cx.requests);
        self
    }

    pub fn input(&mut self, input: Input) -> &mut Self {
        self.act(|ide, cx| ide.handle(input, cx))
    }

    pub fn run(&mut self, action: &str) -> &mut Self {
        assert!(self.look.actions.find(action).is_some(), "no action {action}");
        self.act(|ide, cx| ide.run(action, cx))
    }

    /// As a keymap spells them, such as `ctrl-g z enter`.
    pub fn keys(&mut self, keys: &str) -> &mut Self {
        for key in keys.split_whitespace().map(|word| Key::parse(word).unwrap()) {
            self.input(Input::Key(KeyEvent::new(key.code, key.modifiers)));
        }
        self
    }

    pub fn type_text(&mut self, text: &str) -> &mut Self {
        for c in text.chars() {
            self.input(Input::Key(crossterm::event::KeyCode::Char(c).into()));
        }
        self
    }

    pub fn mouse(&mut self, kind: MouseEventKind, (column, row): (u16, u16)) -> &mut Self {
        self.input(Input::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }))
    }

    pub fn drag(&mut self, from: (u16, u16), to: (u16, u16)) -> &mut Self {
        self.mouse(MouseEventKind::Down(MouseButton::Left), from);
        if from != to {
            self.mouse(MouseEventKind::Drag(MouseButton::Left), to);
        }
        self.mouse(MouseEventKind::Up(MouseButton::Left), to)
    }

    pub fn click(&mut self, text: &str) -> &mut Self {
        let at = self.find(text);
        self.drag(at, at)
    }

    pub fn pass(&mut self, time: Duration) -> &mut Self {
        self.now += time;
        self
    }

    pub fn screen(&self) -> String {
        text::buffer_text(&self.buffer)
    }

    /// The column and row where `wanted` first shows.
    #[track_caller]
    pub fn find(&self, wanted: &str) -> (u16, u16) {
        let screen = self.screen();
        let place =
            |(row, line): (usize, &str)| Some((text::width(&line[..line.find(wanted)?]) as u16, row as u16));
        let found = screen.lines().enumerate().find_map(place);
        assert!(found.is_some(), "no {wanted:?} in:\n{screen}");
        found.unwrap()
    }

    #[track_caller]
    pub fn shows(&mut self, wanted: &str) -> &mut Self {
        self.find(wanted);
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, unwanted: &str) -> &mut Self {
        assert!(!self.screen().contains(unwanted), "{unwanted:?} is in:\n{}", self.screen());
        self
    }

    #[track_caller]
    pub fn cell(&self, text: &str) -> &Cell {
        &self.buffer[self.find(text)]
    }

    /// Takes the commands sent so far, less those that drawing sends.
    pub fn sent(&mut self) -> Vec<Command> {
        let command = |request| match request {
            Request::Send(Command::Debug(
                DebugCommand::Resize { .. } | DebugCommand::Pane(PaneCommand::Show(_)),
            )) => None,
            Request::Send(command) => Some(command),
            _ => None,
        };
        self.requests.drain(..).filter_map(command).collect()
    }

    pub fn sent_to_debugger(&mut self) -> Vec<DebugCommand> {
        let debug = |command| if let Command::Debug(command) = command { Some(command) } else { None };
        self.sent().into_iter().filter_map(debug).collect()
    }
}
