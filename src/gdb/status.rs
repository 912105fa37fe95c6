//! What is known of a debugger's program.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::mi::{Exit, Halt, Language, Value};
use crate::program::arch::Cpu;
use crate::protocol::debug::{Frame, Variable};
use crate::protocol::event::Origin;
use crate::protocol::invocation::Invocation;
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
pub struct Status {
    pub phase: Phase,
    /// Counts the changes after which the stack or the locals may differ.
    pub epoch: u64,
    /// Counts the times that the program was set running, or replaced.
    pub moves: u64,
    pub subject: Option<Subject>,
    /// Each of gdb's inferiors that has a process, with that process. The one that `pid` gives is last.
    pub processes: Vec<(u32, u32)>,
    /// The inferior of the run's first process.
    pub first_group: u32,
    /// How that process ended, if its children ran on.
    pub first_exit: Option<Exit>,
    /// The first child to fail after that.
    pub late_exit: Option<Exit>,
    /// The run has had more than one process.
    pub has_forked: bool,
    pub passing: Passing,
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
    /// The process that was sent SIGSTOP for that.
    pub signalled: Option<u32>,
    /// A load is under way, and sets the phase itself.
    pub is_loading: bool,
    /// gdb's Python moves the program, and takes no request until it has done.
    pub is_driven: bool,
    /// MI does not announce every change, so gdb has to be asked.
    pub is_uncertain: bool,
    pub is_link_down: bool,
    /// gdb logs what the program does, to go back through it.
    pub is_recording: bool,
    /// The process is paused for a live read, or on its way to `main`, which nobody else is to notice.
    pub is_hushed: bool,
    /// It is a private gdb, and the panes show it for now.
    pub is_visited: bool,
    /// backtrail has asked gdb to end, while it still lived.
    pub is_closing: bool,
    pub has_ended_with_process: bool,
}

/// Of the stops that are nobody's business.
#[derive(Clone, Debug, Default)]
pub struct Passing {
    pub is_on: bool,
    /// The record of one that waits to be judged.
    pub stop: Option<Value>,
    /// The program is on its way back to the frame of a step that such a stop has cut short.
    pub is_returning: bool,
}

/// What was learned of the program when it was loaded.
#[derive(Default)]
pub(super) struct LoadedProgram {
    pub path_on_target: Option<String>,
    /// The file that gdb read, as gdb names it.
    pub executable: Option<String>,
    /// `None` when gdb is not known to have the subject's file.
    pub arguments: Option<String>,
    /// Resolved. `None` unless the subject is a program to run.
    pub invocation: Option<Invocation>,
    /// That of `main`, or in a gdb that was rejoined, of the frame that it was in.
    pub language: Option<Language>,
    /// `None` for one that `program::arch` has no table for.
    pub cpu: Option<&'static Cpu>,
    /// At the load. The first start takes it, since the person may load another file in the console.
    pub had_main: bool,
    pub lacks_debug_info: bool,
    /// Why gdb cannot read its debug info.
    pub complaint: Option<String>,
    /// For a script, the interpreter that gdb has loaded, and the words that come before the script's arguments.
    pub interpreter: Option<Vec<String>>,
    pub is_users_choice: bool,
    /// A signal had stopped the process before the attach.
    pub was_stopped: bool,
    pub attached_at: Option<std::time::Instant>,
    /// The variables of the target and the run, as gdb was last told them. One that it only inherited has no value,
    /// since the start of gdb overrides some, such as `TERM`.
    pub variables: BTreeMap<String, Option<String>>,
}

impl LoadedProgram {
    pub fn inheriting(variables: BTreeMap<String, String>) -> Self {
        Self { variables: variables.into_keys().map(|name| (name, None)).collect(), ..Self::default() }
    }
}

/// The stack and the locals at a stop.
pub struct StopContext {
    pub(super) epoch: u64,
    pub(super) moves: u64,
    /// The selected one.
    pub frame: Frame,
    /// Its innermost frames.
    pub stack: Vec<Frame>,
    /// Arguments first.
    pub locals: Vec<Variable>,
}

impl Status {
    pub fn pid(&self) -> Option<u32> {
        self.processes.last().map(|(_, pid)| *pid)
    }

    /// Takes the end of the last process. The status is the one that a shell would have seen.
    pub(super) fn exit_of_run(&self, last: Exit) -> Exit {
        let Some(first) = self.first_exit.clone() else { return last };
        match self.late_exit.as_ref().unwrap_or(&last) {
            Exit { code: Some(0), .. } => first,
            late => Exit { summary: format!("{}; its child later {}", first.summary, late.told()), ..first },
        }
    }

    /// Makes this inferior's process the one that `pid` gives.
    pub(super) fn prefer(&mut self, group: u32) {
        self.processes.sort_by_key(|(other, _)| *other == group);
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
