//! What systemd knows of a unit.

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;

use super::symptom::{Ending, Failure, Symptom};
use crate::bus::Scope;
use crate::exec::{Command, Executor};

/// What systemd says of a unit's main process.
#[derive(Clone, Default, PartialEq)]
pub struct Unit {
    /// 0 when there is none.
    pub pid: u32,
    /// Of the newest run, which may have ended.
    pub last_pid: u32,
    result: String,
    /// `si_code` and `si_status` of the newest run's end.
    ending: (u32, u32),
}

impl Unit {
    pub async fn read(target: &Executor, name: &str, scope: &Scope) -> Result<Self> {
        let properties = "--property=LoadState,MainPID,ExecMainPID,ExecMainCode,ExecMainStatus,Result";
        let shown = target
            .run(Command::program(["systemctl", "show", properties, "--", name]).quiet(), scope)
            .await?;
        let shown =
            shown.checked().map_err(|error| error.context("--service needs systemd on the target"))?;
        let shown = shown.stdout_text();
        let text = |key: &str| {
            shown.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap_or_default()
        };
        let number = |key: &str| text(key).parse().unwrap_or(0);
        ensure!(
            text("LoadState") != "not-found",
            "There is no unit {name}. `systemctl list-units` lists them."
        );
        Ok(Self {
            pid: number("MainPID"),
            last_pid: number("ExecMainPID"),
            result: text("Result").into(),
            ending: (number("ExecMainCode"), number("ExecMainStatus")),
        })
    }

    /// How the newest run failed, for when there is neither a process nor a core to ask.
    pub fn failure(&self, name: &str) -> Option<Failure> {
        let status = self.ending.1 as i32;
        let ending = match (&*self.result, self.ending.0) {
            ("success", _) | (_, 0) => return None,
            ("oom-kill", _) => Ending::OomKiller,
            (_, 1) => Ending::Status(status),
            _ => Ending::Signal(Signal::try_from(status).map_or("a signal", Signal::as_str).into()),
        };
        Some(Failure::new(Symptom::UnitEnded { unit: name.into(), pid: self.last_pid, ending }))
    }
}
