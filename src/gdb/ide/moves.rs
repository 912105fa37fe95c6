//! The moves beyond plain stepping: by instruction, backwards, to the cursor, and from the start again.

use std::sync::atomic::Ordering;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::points::location;
use crate::bus::Scope;
use crate::gdb::Halt;
use crate::gdb::mi;
use crate::gdb::motion::CORE_CANNOT_RUN;
use crate::gdb::{Calls, Debugger, Hold, Move, Phase};
use crate::protocol::debug::{BreakpointKind, FineMotion};
use crate::protocol::inspect::{Inspected, Spot};
use crate::protocol::run::Level;
use crate::protocol::subject::Subject;

/// gdb cannot record vector instructions. These keep the C library and its loader from using them.
const RECORDABLE: [(&str, &str); 2] = [
    ("LD_BIND_NOW", "1"),
    ("GLIBC_TUNABLES", "glibc.cpu.hwcaps=-AVX2,-AVX,-AVX512F,-AVX512VL,-AVX512BW,-XSAVEC,-XSAVE"),
];

impl Debugger {
    pub(in crate::gdb) async fn move_finely(&self, motion: FineMotion, scope: &Scope) -> Result<()> {
        ensure!(self.hold() != Some(Hold::Core), CORE_CANNOT_RUN);
        let (command, echo) = match motion {
            FineMotion::StepInstruction => ("-exec-step-instruction", "stepi"),
            FineMotion::NextInstruction => ("-exec-next-instruction", "nexti"),
            FineMotion::ReverseNext => ("-exec-next --reverse", "reverse-next"),
            FineMotion::ReverseStep => ("-exec-step --reverse", "reverse-step"),
            FineMotion::ReverseFinish => ("-exec-finish --reverse", "reverse-finish"),
            FineMotion::ReverseContinue => ("-exec-continue --reverse", "reverse-continue"),
        };
        self.resume_with(command, echo, scope).await.map(drop).map_err(|error| {
            match error.to_string().contains("does not support this command") {
                true if self.is_simulated() => {
                    anyhow!("To go backwards in QEMU, start backtrail with --reverse.")
                }
                true => anyhow!(
                    "Nothing is recorded, so gdb cannot go back. Start recording, then run past the place."
                ),
                false => error,
            }
        })
    }

    pub(super) async fn run_to(&self, spot: &Spot, scope: &Scope) -> Result<()> {
        if !self.phase().is_live() {
            self.require_own_program()?;
        }
        let number = {
            let Some(_only_key) = self.keyed_move.try_lock().ok().filter(|_| self.takes_keyed_move()) else {
                return Ok(());
            };
            self.echo(&format!("tbreak {}", location(spot)), scope);
            let made = self.mi(&format!("-break-insert -t -- {}", mi::quote(&location(spot))), scope).await?;
            made.fields["bkpt"]["number"].owned().context("gdb made no breakpoint.")?
        };
        let moved = self.resume(if self.phase().is_live() { Move::Continue } else { Move::Run }, scope).await;
        let mut status = self.status.subscribe();
        drop(status.wait_for(|status| !status.phase.is_running() && !status.is_hushed).await);
        // It is still there if the program stopped elsewhere first.
        if self.breakpoints().iter().any(|breakpoint| breakpoint.number.to_string() == number) {
            let _ = self.mi(&format!("-break-delete {number}"), scope).await;
        }
        moved
    }

    pub(in crate::gdb) fn require_own_program(&self) -> Result<()> {
        // Once the process is gone, only the subject tells whose it was.
        let hold = self.hold().or_else(|| match self.subject()? {
            Subject::Pid { .. } | Subject::Name { .. } => Some(Hold::Attached),
            Subject::Remote { .. } => Some(Hold::Stub),
            Subject::Core { .. } => Some(Hold::Core),
            Subject::Program { .. } | Subject::Kernel { .. } => None,
        });
        match hold {
            _ if self.is_simulated() => Ok(()),
            Some(Hold::Attached | Hold::Stub) => {
                bail!(
                    "backtrail did not start this process, so it will not end it or start it again. Restart it \
                     yourself, and attach again."
                )
            }
            Some(Hold::Core) => bail!(CORE_CANNOT_RUN),
            Some(Hold::Started) | None => Ok(()),
        }
    }

    pub(super) async fn restart(&self, scope: &Scope) -> Result<()> {
        let Ok(_alone) = self.ide.restart_key.try_lock() else { return Ok(()) };
        self.require_own_program()?;
        let _restarting = self.ide.restarting.lock().await;
        self.run_again(scope).await
    }

    /// Half-way through a restart, a tool would find a program that is only loaded, and start it too.
    pub(in crate::gdb) async fn await_restart(&self, scope: &Scope) -> Result<()> {
        drop(scope.cancellable(self.ide.restarting.lock()).await?);
        Ok(())
    }

    /// Runs to the first breakpoint, or to `main` when there is none or the run is to be recorded.
    pub(super) async fn run_again(&self, scope: &Scope) -> Result<()> {
        if self.phase().is_running() {
            self.interrupt(scope).await?;
        }
        if self.status.borrow().is_recording {
            self.console("record stop", scope).await?;
        }
        self.renew_skips(scope).await?;
        let records = self.ide.wants_recording.load(Ordering::Relaxed);
        let stops = self.breakpoints().iter().any(|it| it.enabled && it.kind == BreakpointKind::Break);
        if stops && !records {
            return self.resume(Move::Run, scope).await;
        }
        match self.go(Move::Start, self.settings.gdb.timeouts.run_seconds.0, scope).await? {
            Phase::Stopped(_) if records => self.start_recording(scope).await,
            _ => Ok(()),
        }
    }

    pub(super) async fn toggle_recording(&self, scope: &Scope) -> Result<()> {
        ensure!(
            !self.is_simulated(),
            "QEMU does its own recording. Start backtrail with --reverse to go backwards."
        );
        ensure!(
            matches!(self.phase(), Phase::Stopped(_)),
            "Recording starts and ends at a stop. Stop the program first."
        );
        let is_on = !self.status.borrow().is_recording;
        match is_on {
            true => self.start_recording(scope).await?,
            false => drop(self.execute("record stop", Calls::Forbidden, scope).await?),
        }
        self.ide.wants_recording.store(is_on, Ordering::Relaxed);
        let users = self.target().env();
        for (name, value) in RECORDABLE.into_iter().filter(|(name, _)| !users.contains_key(*name)) {
            let line = if is_on {
                format!("set environment {name}={value}")
            } else {
                format!("unset environment {name}")
            };
            self.console(&line, scope).await?;
        }
        Ok(())
    }

    pub(in crate::gdb) fn track_recording(&self, is_on: bool) {
        self.status.send_modify(|status| status.is_recording = is_on);
        self.inspected(Inspected::Recording { is_on });
    }

    async fn start_recording(&self, scope: &Scope) -> Result<()> {
        ensure!(self.hold() != Some(Hold::Core), "A core file has no past or future to record.");
        self.console("set record full stop-at-limit off", scope).await?;
        self.execute("record full", Calls::Forbidden, scope)
            .await
            .map(drop)
            .context("gdb cannot record this program")
    }

    /// gdb gives no reason for these stops.
    pub(super) fn explain_recorded_stop(&self, halt: &Halt) {
        let function = halt.stop.frame.as_ref().map_or("", |frame| &frame.function);
        let (level, text) = match (halt.stop.reason.as_str(), halt.record["signal-name"].text()) {
            ("paused", Some(_)) if function.ends_with("_exit") => (
                Level::Info,
                "The program is about to end. Go back from here, or stop recording to let it end.".into(),
            ),
            ("paused", Some(_)) => (
                Level::Warning,
                format!(
                    "gdb cannot record the next instruction or system call, in {function}. A restart records from main \
                     and keeps the C library from AVX, the usual cause. Or stop recording to go on."
                ),
            ),
            ("paused" | "no-history", None) => {
                (Level::Info, "The recording goes no further in this direction.".into())
            }
            _ => return,
        };
        self.notice(level, text);
    }
}
