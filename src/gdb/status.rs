//! What is known of a debugger's program.

use std::sync::Arc;

use super::mi::{Exit, Halt};
use crate::protocol::event::Origin;
use crate::protocol::subject::Subject;

#[derive(Clone, Debug, Default)]
pub enum Phase {
    #[default]
    Empty,
    /// Loaded, and not yet started.
    Ready,
    Running,
    Stopped(Arc<Halt>),
    Exited(Exit),
    /// gdb itself is gone, for this reason.
    Ended(String),
}

/// How gdb came by its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Started,
    Attached,
    Core,
    Stub,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Status {
    pub phase: Phase,
    /// Counts the changes after which the stack or the locals may differ.
    pub epoch: u64,
    /// Counts the times that the program was set running, or replaced.
    pub moves: u64,
    pub subject: Option<Subject>,
    /// Each of gdb's inferiors that has a process, newest last.
    pub processes: Vec<(u32, u32)>,
    /// `None` when the person made the process in the console, until gdb has been asked.
    pub hold: Option<Hold>,
    /// Of the process that is about to come.
    pub expected_hold: Option<Hold>,
    pub mover: Origin,
    /// The move is an MI one, whose end gdb does not print.
    pub is_unprinted: bool,
    /// Why the last move did not happen after all.
    pub aborted: Option<String>,
    /// The stop to go back to then.
    pub last_halt: Option<Arc<Halt>>,
    pub is_interrupting: bool,
    /// A load is under way, and sets the phase itself.
    pub is_loading: bool,
    /// MI does not announce every change, so gdb has to be asked.
    pub is_uncertain: bool,
    pub is_link_down: bool,
    /// gdb logs what the program does, to go back through it.
    pub is_recording: bool,
    /// The process is paused for a live read, which nobody else is to notice.
    pub is_hushed: bool,
    /// backtrail has asked gdb to end, while it still lived.
    pub is_closing: bool,
    pub has_ended_with_process: bool,
}

impl Status {
    pub fn pid(&self) -> Option<u32> {
        self.processes.last().map(|(_, pid)| *pid)
    }
}

impl Phase {
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running)
    }

    /// There is a process, or a core.
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Running | Self::Stopped(_))
    }
}
