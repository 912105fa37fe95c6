//! Goes on from the stops that are nobody's business: a signal that the program handles, and the end or the `exec` of
//! one of its processes while others run. The phase stays `Running` meanwhile. gdb's Python does the judging.

use anyhow::Result;
use serde::Deserialize;

use super::mi::{Error, EvaluateNumber, Exec, Exit, FrameInfo, Halt, StopReason, Value};
use super::python::{self, HIDDEN, Module};
use super::system_calls::restart;
use super::{Debugger, Hold};
use crate::bus::Scope;
use crate::protocol::run::Level;

static SIGNALS: Module = python::module!("passing_signals", [HIDDEN]);
static FORKS: Module = python::module!("passing_forks", [HIDDEN]);
static STEPS: Module = python::module!("passing_steps", [HIDDEN]);
static PASSING: Module = python::module!("passing", [SIGNALS, FORKS, STEPS]);

/// A setting of the shared gdb. Whoever deals with signals and forks by himself turns it off meanwhile.
pub const PASSING_SETTING: &str = "backtrail-passing";

python::functions! {
    in PASSING;
    fn begin(stop_signals: Vec<&str>, follows_forks: bool) -> ();
    fn judge(signal: Option<&str>, has_exited: bool, has_returned: bool) -> Verdict;
    fn end_children() -> ();
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Show,
    /// The step that was cut short has nothing left to do.
    Arrived,
    Continue,
    Next,
    Step,
    Finish,
    /// Back to the frame of the step that was cut short, and then ask again.
    Return,
}

impl Debugger {
    /// A gdb without Python shows every stop, and follows no child.
    pub(super) async fn begin_passing(&self, scope: &Scope) -> Result<()> {
        let settings = &self.settings.gdb;
        // gdbserver 13 corrupts its own heap when one of several processes ends.
        let follows_forks = settings.follow_forks && self.is_native();
        let call = begin(settings.stop_signals.names().collect(), follows_forks);
        // It waits behind gdb's start.
        match self.python(call.within(settings.timeouts.attach_seconds.0), scope).await {
            Ok(()) => self.status.send_modify(|status| status.passing.is_on = true),
            Err(Error::Refused(_)) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Whether a `*stopped` record has to be judged before anybody learns of it.
    pub(super) fn may_pass(&self, record: &Value) -> bool {
        let status = self.status.borrow();
        if !status.passing.is_on || !status.phase.is_running() || status.hold == Some(Hold::Stub) {
            return false;
        }
        if Exit::read(record).is_some() {
            return !status.processes.is_empty();
        }
        match StopReason::read(record) {
            StopReason::Signal(signal) => {
                let is_ours = ["SIGSTOP", "SIGTRAP"].contains(&&*signal.name)
                    || signal.name == "SIGINT" && status.is_interrupting;
                !is_ours && self.settings.gdb.stop_signals.names().all(|name| name != signal.name)
            }
            StopReason::Hook | StopReason::Paused { .. } => status.processes.len() > 1,
            reason => status.passing.is_returning && reason.is_step(),
        }
    }

    /// Goes on from the stop that waits to be judged, or else shows it.
    pub(super) async fn judge_stop(&self, scope: &Scope) {
        let Some(record) = self.status.borrow().passing.stop.clone() else { return };
        let (exit, reason) = (Exit::read(&record), StopReason::read(&record));
        let question = judge(reason.signal(), exit.is_some(), reason.is_step());
        // gdb fails to announce the selection of a process that is just ending.
        let in_doubt = if exit.is_some() { Verdict::Continue } else { Verdict::Show };
        let verdict = self.python(question.with_users_styles(), scope).await.unwrap_or(in_doubt);
        self.status.send_modify(|status| {
            (status.passing.stop, status.passing.is_returning) = (None, verdict == Verdict::Return);
        });
        if !self.phase().is_running() {
            return;
        }
        if let Some(exit) = exit.clone().filter(|_| verdict != Verdict::Show) {
            self.note_survivors(exit);
        }
        let motion = match verdict {
            Verdict::Show => return self.announce_stop(&record),
            Verdict::Arrived => return self.show_arrival(scope).await,
            Verdict::Continue => Exec::Continue,
            Verdict::Next => Exec::Next,
            Verdict::Step => Exec::Step,
            Verdict::Finish | Verdict::Return => Exec::Finish,
        };
        if !matches!(self.batch((restart(), motion), scope).await, Ok((_, Ok(())))) {
            return self.doubt();
        }
        self.renew_interrupt(scope).await;
    }

    /// The thread that stepped is selected. The record of the stop may be of another.
    async fn show_arrival(&self, scope: &Scope) {
        let thread = EvaluateNumber("$_gthread".into());
        match self.batch((restart(), thread, FrameInfo), scope).await {
            Ok((_, Ok(thread), frame)) => {
                self.show_halt(Halt::new(StopReason::StepEnded, Some(thread as u32), frame.ok()))
            }
            _ => self.doubt(),
        }
    }

    /// Keeps the end of the process that was started, and that of a child that fails after it.
    fn note_survivors(&self, exit: Exit) {
        let text = format!("The program {}, and its child runs on.", exit.told());
        let is_news = self.status.send_if_modified(|status| {
            let is_there = status.processes.iter().any(|(group, _)| *group == status.first_group);
            let is_first = !is_there && status.first_exit.is_none();
            if is_first {
                status.first_exit = Some(exit);
            } else if !is_there && exit.code != Some(0) {
                status.late_exit.get_or_insert(exit);
            }
            is_first
        });
        if is_news && self.status.borrow().mover.call.is_none() {
            self.notice(Level::Info, text);
        }
    }

    /// Kills the children of a program that gdb started, and selects that program again.
    pub(super) async fn end_children(&self, scope: &Scope) -> Result<()> {
        if self.status.borrow().passing.is_on && self.status.borrow().has_forked {
            if self.phase().is_running() {
                self.halt(scope).await?;
            }
            self.python(end_children(), scope).await?;
        }
        Ok(())
    }
}
