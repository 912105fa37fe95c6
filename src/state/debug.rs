//! The debugger that the panes show: the shared one, or one that stands in the past.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::inspect::Inspection;
use super::screen::Screen;
use crate::protocol::debug::{Breakpoint, DebugEvent, Frame, SourceText, Stop, Terminal};
use crate::protocol::event::{DebuggerId, Event, Seq};
use crate::protocol::subject::Subject;
use crate::protocol::triage::Destination;

#[derive(Default, Serialize, Deserialize)]
pub struct DebugState {
    followed: Option<DebuggerId>,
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
    /// While all of the above is of the past.
    pub visit: Option<Box<Visit>>,
    pub is_seeking: bool,
    /// The event that last began a seek.
    pub seek_seq: Seq,
    /// The person has been in the past, and is back.
    pub has_returned: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Visit {
    /// Until the program moves on from there.
    pub destination: Option<Destination>,
    /// The person's own stop, which goes on following its gdb.
    own: DebugState,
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
                *self = Self { followed: event.origin.debugger, sources, ..Self::default() };
            }
            DebugEvent::Source { path, text } => drop(self.sources.insert(path.clone(), text.clone())),
            DebugEvent::Seeking => (self.is_seeking, self.seek_seq) = (true, event.seq),
            DebugEvent::Arrived { destination, stop } => {
                self.arrive(event.origin.debugger, destination.clone());
                self.apply(event, &DebugEvent::Stopped(stop.clone()));
            }
            DebugEvent::Returned => self.come_back(event.seq),
            _ if event.origin.debugger != self.followed => {
                self.visit.iter_mut().for_each(|visit| visit.own.apply(event, body));
            }
            _ if self.is_seeking && self.visit.is_some() => {}
            DebugEvent::Closed { .. } if self.visit.is_some() => self.come_back(event.seq),
            DebugEvent::Opened { shared: false } => {}
            DebugEvent::Rejoinable { .. } => {}
            DebugEvent::Loaded { subject } => {
                self.subject = Some(subject.clone());
                self.leave_stop(Program::Ready);
            }
            DebugEvent::Running => {
                self.program = Program::Running;
                self.visit.iter_mut().for_each(|visit| visit.destination = None);
            }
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

    fn arrive(&mut self, debugger: Option<DebuggerId>, destination: Option<Destination>) {
        if self.visit.is_none() || self.followed != debugger {
            let (sources, subject, seek_seq) =
                (std::mem::take(&mut self.sources), self.subject.clone(), self.seek_seq);
            let mut own = std::mem::replace(
                self,
                Self { followed: debugger, sources, subject, seek_seq, ..Self::default() },
            );
            own = own.visit.take().map_or(own, |visit| visit.own);
            own.is_seeking = false;
            self.inspection.build = own.inspection.build.clone();
            self.visit = Some(Box::new(Visit { destination: None, own }));
        }
        self.visit.iter_mut().for_each(|visit| visit.destination.clone_from(&destination));
        self.is_seeking = false;
    }

    fn come_back(&mut self, seq: Seq) {
        if let Some(visit) = self.visit.take() {
            let sources = std::mem::take(&mut self.sources);
            *self =
                Self { sources, frame_seq: seq, has_returned: true, seek_seq: self.seek_seq, ..visit.own };
        }
        self.is_seeking = false;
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
