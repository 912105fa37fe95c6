//! The shared debugger as the panes show it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::inspect::Inspection;
use super::screen::Screen;
use crate::protocol::debug::{Breakpoint, DebugEvent, Frame, SourceText, Stop, Terminal};
use crate::protocol::event::{DebuggerId, Event, Seq};
use crate::protocol::subject::Subject;

#[derive(Default, Serialize, Deserialize)]
pub struct DebugState {
    shared: Option<DebuggerId>,
    pub subject: Option<Subject>,

    pub program: Program,
    /// The frame that the panes show. It stays while the program runs, so that stepping does not flicker.
    pub frame: Option<Frame>,
    /// The event that last set `frame`.
    pub frame_seq: Seq,
    pub stack: Vec<Frame>,
    pub breakpoints: Vec<Breakpoint>,
    pub sources: BTreeMap<String, SourceText>,
    pub inspection: Inspection,
    pub console: Screen,
    pub program_terminal: Screen,
}

#[derive(Default, Serialize, Deserialize)]
pub enum Program {
    #[default]
    None,
    /// Loaded, and not yet started.
    Ready,
    Running,
    Stopped(Stop),
    /// How it ended.
    Exited(String),
}

impl DebugState {
    pub(super) fn apply(&mut self, event: &Event, body: &DebugEvent) {
        match body {
            DebugEvent::Opened { shared: true } => {
                let sources = std::mem::take(&mut self.sources);
                *self = Self { shared: event.origin.debugger, sources, ..Self::default() };
            }
            DebugEvent::Source { path, text } => drop(self.sources.insert(path.clone(), text.clone())),
            _ if event.origin.debugger != self.shared => {}
            DebugEvent::Opened { shared: false } => {}
            DebugEvent::Rejoinable { .. } => {}
            DebugEvent::Loaded { subject } => {
                self.subject = Some(subject.clone());
                self.leave_stop(Program::Ready);
            }
            DebugEvent::Running => self.program = Program::Running,
            DebugEvent::Stopped(stop) => {
                (self.frame, self.frame_seq) = (stop.frame.clone(), event.seq);
                self.program = Program::Stopped(stop.clone());
                self.inspection.forget_frames();
            }
            DebugEvent::Context { stack, locals } => {
                if self.stack != *stack {
                    self.inspection.forget_frames();
                }
                self.inspection.process.locals = locals.iter().map(Into::into).collect();
                self.stack = stack.clone();
            }
            DebugEvent::Inspected(inspected) => self.inspection.apply(event.seq, inspected),
            DebugEvent::Selected { frame } => (self.frame, self.frame_seq) = (Some(frame.clone()), event.seq),
            DebugEvent::Exited { summary } => self.leave_stop(Program::Exited(summary.clone())),
            DebugEvent::Breakpoints { breakpoints } => self.breakpoints = breakpoints.clone(),
            DebugEvent::Output { terminal, data } => self.screen_mut(*terminal).write(&data.0),
            DebugEvent::Cut { terminal, skipped } => {
                // CAN ends an escape sequence that the cut went through.
                let line = format!("\x18\x1b[m\r\n\x1b[2m[… {skipped} bytes not recorded …]\x1b[m\r\n");
                self.screen_mut(*terminal).write(line.as_bytes());
            }
            DebugEvent::Resized { terminal, rows, cols } => self.screen_mut(*terminal).resize(*rows, *cols),
            DebugEvent::Closed { .. } => {
                self.breakpoints.clear();
                self.leave_stop(Program::None);
            }
        }
    }

    fn leave_stop(&mut self, program: Program) {
        self.program = program;
        self.frame = None;
        self.stack.clear();
        self.inspection.process = Default::default();
    }

    fn screen_mut(&mut self, terminal: Terminal) -> &mut Screen {
        match terminal {
            Terminal::Console => &mut self.console,
            Terminal::Program => &mut self.program_terminal,
        }
    }
}
