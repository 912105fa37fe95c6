//! Follows what gdb announces, whoever caused it, and turns it into the status and into events.

use std::sync::Arc;

use super::mi::engine::Notice;
use super::mi::{Exit, Halt, StopReason, read_breakpoint, read_group_id};
use super::status::{Hold, Phase};
use super::{Debugger, frames};
use crate::exec::lock;
use crate::gdb::mi::Value;
use crate::protocol::debug::{Breakpoint, DebugEvent};
use crate::protocol::event::{Actor, Origin};
use crate::protocol::inspect::Inspected;
use crate::protocol::run::Level;

impl Debugger {
    pub(super) fn track(&self, notice: Notice) {
        match notice {
            Notice::Resumed => self.resumed(),
            Notice::Aborted(why) => self.aborted(why),
            // With tmux the console has printed the same.
            Notice::Text(text)
                if self.plain_console.is_some() && self.is_followed() && !self.status.borrow().is_hushed =>
            {
                self.console.print(&text)
            }
            Notice::Text(_) => {}
            Notice::Download(news) => self.track_download(&news),
            Notice::Async { class, fields } => match class.as_str() {
                "running" => self.seen_running(&fields),
                "stopped" => self.stopped(fields),
                "thread-group-started" => self.process_started(&fields),
                "thread-group-exited" => self.process_gone(&fields),
                "thread-created" | "thread-exited" => self.track_thread(&fields, class == "thread-created"),
                "thread-selected" | "memory-changed" => self.invalidate(),
                "breakpoint-created" | "breakpoint-modified" | "breakpoint-deleted" => {
                    self.track_breakpoint(&fields)
                }
                "record-started" | "record-stopped" => self.track_recording(class == "record-started"),
                "cmd-param-changed" => self.gdb_settings.note(fields["param"].str(), fields["value"].str()),
                _ => {}
            },
        }
    }

    /// The one place where the phase changes.
    pub(super) fn enter(&self, phase: Phase) {
        let is_hushed = self.status.borrow().is_hushed && phase.is_live();
        self.status.send_modify(|status| {
            let event = match &phase {
                _ if is_hushed => None,
                Phase::Empty => None,
                Phase::Ready => status.subject.clone().map(|subject| DebugEvent::Loaded { subject }),
                Phase::Running => Some(DebugEvent::Running),
                Phase::Stopped(halt) => Some(DebugEvent::Stopped(halt.stop.clone())),
                Phase::Exited(exit) => Some(DebugEvent::Exited { summary: exit.summary.clone() }),
                Phase::Ended(reason) => Some(DebugEvent::Closed { reason: reason.clone() }),
            };
            if let Some(event) = event {
                self.emit_by(&status.mover, event);
            }
            match &phase {
                Phase::Running => (status.moves, status.aborted) = (status.moves + 1, None),
                Phase::Stopped(halt) => status.last_halt = Some(halt.clone()),
                Phase::Ended(_) => {
                    status.has_ended_with_process = status.phase.is_live();
                    status.processes.clear();
                }
                _ => (status.last_halt, status.moves) = (None, status.moves + 1),
            }
            status.phase = phase;
            status.epoch += 1;
        });
        if !is_hushed {
            self.follower.notify_one();
        }
    }

    /// Has the stack and the locals gathered anew. Call it after changing the selection or a value through MI.
    pub fn invalidate(&self) {
        self.status.send_modify(|status| status.epoch += 1);
        self.follower.notify_one();
    }

    pub(super) fn doubt(&self) {
        self.status.send_modify(|status| status.is_uncertain |= !status.is_driven);
        self.follower.notify_one();
    }

    fn resumed(&self) {
        if !self.phase().is_running() {
            self.enter(Phase::Running);
        }
    }

    /// No MI command of ours set it running.
    fn seen_running(&self, fields: &Value) {
        if self.phase().is_running() || self.status.borrow().is_loading {
            return;
        }
        self.status.send_modify(|status| status.is_unprinted = false);
        if self.console.is_users() && !self.status.borrow().is_hushed {
            self.status
                .send_modify(|status| status.mover = Origin { actor: Actor::User, ..Origin::default() });
            self.user_moves.send_replace(());
        }
        self.enter(Phase::Running);
        // A thread that is born during a function call is announced as running, and never as stopped.
        if fields["thread-id"].str() != "all" {
            self.doubt();
        }
    }

    fn aborted(&self, why: String) {
        self.console.add(&why);
        if self.status.borrow().mover.call.is_none() {
            self.notice(Level::Error, &why);
        }
        let halt = self.status.borrow().last_halt.clone();
        self.status.send_modify(|status| (status.aborted, status.is_uncertain) = (Some(why), true));
        match halt {
            Some(halt) => self.enter(Phase::Stopped(halt)),
            None => self.follower.notify_one(),
        }
    }

    fn stopped(&self, record: Value) {
        if self.may_pass(&record) {
            // The epoch voids an answer about the state that is on its way.
            self.status
                .send_modify(|status| (status.passing.stop, status.epoch) = (Some(record), status.epoch + 1));
            return self.follower.notify_one();
        }
        self.announce_stop(&record);
    }

    /// Takes the fields of a `*stopped`.
    pub(super) fn announce_stop(&self, record: &Value) {
        self.restart_system_calls_after(record);
        let is_our_signal = matches!(record["signal-name"].str(), "SIGSTOP" | "SIGINT" | "0");
        let mut was_interrupted = false;
        if is_our_signal {
            self.status.send_modify(|status| was_interrupted = std::mem::take(&mut status.is_interrupting));
        }
        let (previous, is_attaching) = {
            let status = self.status.borrow();
            (status.last_halt.clone(), status.is_loading)
        };
        // A signal in a called function: gdb unwinds the call, and the program is where it was.
        if previous.is_some() && !self.phase().is_running() && record["reason"].str() == "signal-received" {
            return self.invalidate();
        }
        if let Some(exit) = Exit::read(record) {
            let exit = self.status.borrow().exit_of_run(exit);
            return self.enter(Phase::Exited(exit));
        }
        let reason = match StopReason::read(record) {
            StopReason::Signal(_) | StopReason::Paused { .. } if was_interrupted => StopReason::Interrupted,
            StopReason::Paused { .. } if is_attaching => StopReason::Attached,
            reason => reason,
        };
        self.show_halt(Halt::at(reason, record));
    }

    pub(super) fn show_halt(&self, mut halt: Halt) {
        let group = halt.thread.and_then(|thread| lock(&self.threads).announced.get(&thread).copied());
        self.status.send_modify(|status| {
            status.passing.is_returning = false;
            if let Some(group) = group.filter(|_| status.passing.is_on) {
                status.prefer(group);
                if let Some(pid) = status.pid().filter(|_| status.has_forked && group != status.first_group) {
                    halt.stop.summary += &format!(" in child process {pid}");
                }
            }
        });
        let previous = self.status.borrow().last_halt.clone();
        self.mirror_step(&halt, previous.as_deref());
        self.enter(Phase::Stopped(Arc::new(halt)));
    }

    /// The console prints a breakpoint or a signal whoever moved the program, but not where an MI step ends.
    fn mirror_step(&self, halt: &Halt, previous: Option<&Halt>) {
        let Some(frame) =
            halt.stop.frame.as_ref().filter(|_| halt.reason.is_step() && self.status.borrow().is_unprinted)
        else {
            return;
        };
        let function = previous.and_then(|halt| halt.stop.frame.as_ref()).map(|frame| &frame.function);
        let line = self.sources.cached_line(frame);
        if function != Some(&frame.function) || line.is_none() {
            self.console.add(&frames::label(frame));
        }
        if let (Some(number), Some(line)) = (frame.line, line) {
            self.console.add(&format!("{number}\t{line}"));
        }
        if let StopReason::Finished { value: Some(value) } = &halt.reason {
            self.console.add(&format!("Value returned is {value}"));
        }
    }

    fn process_started(&self, fields: &Value) {
        let mut is_first = false;
        self.status.send_modify(|status| {
            is_first = status.processes.is_empty();
            let group = read_group_id(&fields["id"]);
            // A person stays with the process of the last stop.
            let at = if status.passing.is_on { 0 } else { status.processes.len() };
            status.processes.insert(at, (group, fields["pid"].number().unwrap_or(0)));
            status.has_forked = !is_first;
            if is_first {
                (status.first_group, status.first_exit, status.late_exit) = (group, None, None);
                let hold = status.expected_hold.take().or(status.is_driven.then_some(Hold::Started));
                (status.hold, status.last_halt) = (hold, None);
            }
        });
        if is_first {
            self.terminal.begin_run();
            self.count_start();
        } else {
            self.follower.notify_one();
        }
        // A core that is opened in the console announces no stop.
        if self.status.borrow().hold.is_none() {
            self.doubt();
        }
    }

    /// A kill or a detach is not followed by `*stopped`.
    fn process_gone(&self, fields: &Value) {
        self.status
            .send_modify(|status| status.processes.retain(|(id, _)| *id != read_group_id(&fields["id"])));
        if self.status.borrow().hold == Some(Hold::Attached) {
            self.guard_attached(self.pid());
        }
        // While others run on, the record of the stop follows, and asking first would hide it.
        let is_announced = self.phase().is_running() && !self.status.borrow().processes.is_empty();
        if !fields["exit-code"].is_present() && !is_announced {
            self.doubt();
        }
    }

    pub(super) fn adopt_breakpoints(&self, all: Vec<Breakpoint>) {
        lock(&self.breakpoints).known = all.into_iter().map(|it| (it.number, it)).collect();
        self.publish_breakpoints();
    }

    fn track_breakpoint(&self, fields: &Value) {
        let table = &mut lock(&self.breakpoints).known;
        // A catchpoint that takes notes is told of once before it has its condition.
        let number = fields["id"].number().or(fields["bkpt"]["number"].number());
        match (read_breakpoint(&fields["bkpt"]), number) {
            (Some(breakpoint), _) => drop(table.insert(breakpoint.number, breakpoint)),
            (None, Some(deleted)) => drop(table.remove(&deleted)),
            (None, None) => {}
        }
        self.follower.notify_one();
    }

    /// Gives whether the table had changed.
    pub(super) fn publish_breakpoints(&self) -> bool {
        let (is_followed, mut table) = (self.is_followed(), lock(&self.breakpoints));
        let breakpoints = table.all();
        let has_changed = is_followed && table.published != breakpoints;
        if has_changed {
            table.published.clone_from(&breakpoints);
            self.breakpoint_listener.get().inspect(|listener| listener(self, &breakpoints));
            self.emit(DebugEvent::Breakpoints { breakpoints });
        }
        has_changed
    }

    fn track_thread(&self, fields: &Value, is_born: bool) {
        let announced = &mut lock(&self.threads).announced;
        match fields["id"].number() {
            Some(id) if is_born => _ = announced.insert(id, read_group_id(&fields["group-id"])),
            Some(id) => _ = announced.remove(&id),
            None => {}
        }
    }

    fn track_recording(&self, is_on: bool) {
        self.status.send_modify(|status| status.is_recording = is_on);
        self.emit(Inspected::Recording { is_on });
    }
}
