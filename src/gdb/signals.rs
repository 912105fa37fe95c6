//! Signals to gdb and to its process. They get through when gdb reads no command.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{SIGCHLD, SIGINT, SIGSTOP, Signal};

use super::mi::{Exit, StopReason, Value};
use super::placement::Route;
use super::python::{self, PAUSE};
use super::system_calls::restart;
use super::{Debugger, Hold};
use crate::bus::Scope;
use crate::exec::{Command, Executor, lock};

pub(super) const WAKE_EVERY: Duration = Duration::from_millis(50);
const STOP_LIMIT: Duration = Duration::from_secs(10);

python::functions! {
    in PAUSE;
    fn stop(pid: u32) -> ();
}

impl Debugger {
    /// Never waits. gdb takes commands in order, so it is done before whatever resumes the program next.
    pub(super) fn restart_system_calls(&self) {
        let is_process = self.placement.route != Route::Stub
            && self.pid().is_some()
            && !matches!(self.hold(), Some(Hold::Core | Hold::Stub));
        if is_process && !self.status.borrow().is_recording {
            self.post(restart());
        }
    }

    /// Takes the fields of a `*stopped`. Steps and breakpoints of a lone thread are spared the round trip.
    pub(super) fn restart_system_calls_after(&self, stop: &Value) {
        let is_signal = matches!(StopReason::read(stop), StopReason::Signal(_) | StopReason::Paused { .. });
        let is_seen_to = self.status.borrow().is_driven || Exit::read(stop).is_some();
        if !is_seen_to && (is_signal || lock(&self.threads).may_be_several()) {
            self.restart_system_calls();
        }
    }

    /// Sends a signal to a process on the target.
    pub(super) async fn signal(&self, pid: u32, signal: Signal, scope: &Scope) -> Result<()> {
        send_signal(&self.placement.target, self.placement.sudo, pid, signal, scope).await
    }

    /// Sends the SIGSTOP of an interrupt. A process with several threads gets it in one of them, where gdb can see
    /// to that.
    pub(super) async fn send_stop(&self, pid: u32, scope: &Scope) -> Result<()> {
        self.status.send_modify(|status| status.signalled = Some(pid));
        let is_threaded = self.is_native() && lock(&self.threads).may_be_several();
        if is_threaded && self.is_idle() && self.python(stop(pid).within(STOP_LIMIT), scope).await.is_ok() {
            return Ok(());
        }
        self.signal(pid, SIGSTOP, scope).await
    }

    /// An interrupt is lost with a process that ends or is let go before it has stopped.
    pub(super) async fn renew_interrupt(&self, scope: &Scope) {
        let heir = {
            let status = self.status.borrow();
            let is_there = status.processes.iter().any(|(_, pid)| Some(*pid) == status.signalled);
            status.pid().filter(|_| status.is_interrupting && status.signalled.is_some() && !is_there)
        };
        if let Some(pid) = heir {
            let _ = self.send_stop(pid, scope).await;
        }
    }

    pub(super) async fn interrupt_gdb(&self, scope: &Scope) -> Result<()> {
        self.signal_gdb(SIGINT, scope).await
    }

    /// gdb 13 asks one process, picked by chance, for an event. If that is one whose end it has missed, it sleeps
    /// on the events of the others. SIGCHLD makes it pick again.
    pub async fn keep_awake(&self, scope: &Scope) -> Infallible {
        loop {
            tokio::time::sleep(WAKE_EVERY).await;
            self.wake(scope).await;
        }
    }

    pub(super) async fn wake(&self, scope: &Scope) {
        if self.phase().is_running() && self.lists_a_process_without_threads() {
            let _ = self.signal_gdb(SIGCHLD, scope).await;
        }
    }

    /// Whether `wake` is to be called now and then, with nobody else seeing to it.
    pub(super) fn may_oversleep(&self) -> bool {
        let status = self.status.borrow();
        status.passing.is_on && status.phase.is_running() && status.processes.len() > 1
    }

    /// gdb misses a process's end if it comes while gdb stops all the others.
    fn lists_a_process_without_threads(&self) -> bool {
        let processes = self.status.borrow().processes.clone();
        processes.len() > 1 && processes.iter().any(|(group, _)| !lock(&self.threads).has_one_in(*group))
    }

    pub(super) async fn signal_gdb(&self, signal: Signal, scope: &Scope) -> Result<()> {
        let launch = &self.placement.launch;
        send_signal(&launch.machine, launch.sudo, self.gdb_pid, signal, scope).await
    }
}

async fn send_signal(machine: &Executor, sudo: bool, pid: u32, signal: Signal, scope: &Scope) -> Result<()> {
    // To `kill`, 0 and negative numbers mean whole groups.
    let id = i32::try_from(pid).ok().filter(|id| *id > 0).context("gdb named no process.")?;
    if machine.is_local() && !sudo {
        let is_traced = |status: String| !status.contains("TracerPid:\t0\n");
        let status = std::fs::read_to_string(format!("/proc/{id}/status"));
        anyhow::ensure!(
            signal != SIGSTOP || status.is_ok_and(is_traced),
            "Process {id} is not being debugged."
        );
        return Ok(nix::sys::signal::kill(nix::unistd::Pid::from_raw(id), signal)?);
    }
    // Behind a connection that the person made in the console, the same id is another machine's process.
    let check = format!("grep -qs '^TracerPid:[[:space:]]*[1-9]' /proc/{id}/status && ");
    let check = if signal == SIGSTOP { &check } else { "" };
    let kill = Command::shell(format!("{check}kill -{} {id}", signal.as_str().trim_start_matches("SIG")));
    machine.run(kill.sudo(sudo).quiet(), scope).await?.checked().map(drop)
}
