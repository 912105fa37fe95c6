//! The person's moves by key: steps in both directions, to the cursor, and from the start again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::sync::Mutex;

use super::points::location;
use super::remembered::Remembered;
use crate::bus::Scope;
use crate::gdb::mi::{DeleteBreakpoint, Exec, InsertBreakpoint, Location, Refusal, RefusalKind, StopReason};
use crate::gdb::{CORE_CANNOT_RUN, Calls, Debugger, Debuggers, Halt, Hold, Move, Phase};
use crate::protocol::debug::{BreakpointKind, FineMotion, Motion};
use crate::protocol::inspect::Spot;
use crate::protocol::run::Level;
use crate::protocol::subject::Subject;

/// gdb cannot record vector instructions. These keep the C library and its loader from using them.
const RECORDABLE: [(&str, &str); 2] = [
    ("LD_BIND_NOW", "1"),
    ("GLIBC_TUNABLES", "glibc.cpu.hwcaps=-AVX2,-AVX,-AVX512F,-AVX512VL,-AVX512BW,-XSAVEC,-XSAVE"),
];

#[derive(Default)]
struct Keys {
    /// A key that is held down must not pile up.
    moving: Mutex<()>,
    /// Held from the key until the end of the restart, with the build before it.
    restarting: Mutex<()>,
    /// A restart records again.
    wants_recording: AtomicBool,
}

pub(super) struct Mover<'a> {
    gdb: &'a Debugger,
    keys: Arc<Keys>,
}

impl<'a> Mover<'a> {
    pub fn of(gdb: &'a Debugger) -> Self {
        Self { gdb, keys: gdb.extension() }
    }

    pub async fn by_key(&self, motion: Motion, scope: &Scope) -> Result<()> {
        let gdb = self.gdb;
        let Some(_only_key) = self.keys.moving.try_lock().ok().filter(|_| gdb.can_move()) else {
            return Ok(());
        };
        let was_started = matches!(gdb.subject(), Some(Subject::Program { .. })) || gdb.is_simulated();
        let motion = match (motion, gdb.phase()) {
            (Motion::Continue, Phase::Exited(_)) if was_started => Move::Run,
            // The key was held down past the program's end.
            (Motion::Next | Motion::Step | Motion::Finish | Motion::Fine(_), Phase::Exited(_)) => {
                return Ok(());
            }
            (Motion::Fine(motion), _) => return self.finely(motion, scope).await,
            (_, Phase::Empty) if !gdb.has_main(scope).await => {
                bail!(
                    "No program is loaded. Start backtrail with -- PROGRAM, or type `file PROGRAM` in gdb's console."
                );
            }
            (Motion::Continue, Phase::Empty) => Move::Run,
            (_, Phase::Empty) => Move::Start,
            (Motion::Continue, _) => Move::Continue,
            (Motion::Next, _) => Move::Next,
            (Motion::Step, _) => Move::Step,
            (Motion::Finish, _) => Move::Finish,
        };
        gdb.resume(motion, scope).await
    }

    async fn finely(&self, motion: FineMotion, scope: &Scope) -> Result<()> {
        ensure!(self.gdb.hold() != Some(Hold::Core), CORE_CANNOT_RUN);
        let exec = match motion {
            FineMotion::StepInstruction => Exec::StepInstruction,
            FineMotion::NextInstruction => Exec::NextInstruction,
            FineMotion::ReverseNext => Exec::ReverseNext,
            FineMotion::ReverseStep => Exec::ReverseStep,
            FineMotion::ReverseFinish => Exec::ReverseFinish,
            FineMotion::ReverseContinue => Exec::ReverseContinue,
        };
        self.gdb.exec(exec, scope).await.map_err(|error| match Refusal::kind_of(&error) {
            Some(RefusalKind::CannotReverse) if self.gdb.is_simulated() => {
                anyhow!("To go backwards in QEMU, start backtrail with --reverse.")
            }
            Some(RefusalKind::CannotReverse) => {
                anyhow!(
                    "backtrail cannot run this process again, and nothing is recorded. Start recording, then run past the place."
                )
            }
            _ => error,
        })
    }

    pub async fn run_to(&self, spot: &Spot, scope: &Scope) -> Result<()> {
        let gdb = self.gdb;
        if !gdb.phase().is_live() {
            require_own_program(gdb)?;
        }
        let number = {
            let Some(_only_key) = self.keys.moving.try_lock().ok().filter(|_| gdb.can_move()) else {
                return Ok(());
            };
            gdb.echo(&format!("tbreak {}", location(spot)), scope);
            gdb.request(InsertBreakpoint::temporary(Location::Spec(location(spot))), scope).await?.number
        };
        let moved = gdb.resume(if gdb.phase().is_live() { Move::Continue } else { Move::Run }, scope).await;
        drop(gdb.status().wait_for(|status| !status.phase.is_running() && !status.is_hushed).await);
        // It is still there if the program stopped elsewhere first.
        if gdb.breakpoints().iter().any(|breakpoint| breakpoint.number == number) {
            let _ = gdb.request(DeleteBreakpoint(number), scope).await;
        }
        moved
    }

    /// `prepare` comes first, and may give a subject to load anew. If it fails, the process stays as it is.
    pub async fn restart(
        &self,
        debuggers: &Debuggers,
        prepare: impl Future<Output = Result<Option<Subject>>>,
        scope: &Scope,
    ) -> Result<()> {
        let Ok(_alone) = self.keys.restarting.try_lock() else { return Ok(()) };
        require_own_program(self.gdb)?;
        let rebuilt = prepare.await?;
        // Half-way through, a tool would find a program that is only loaded, and start it too.
        let _no_tool = debuggers.hold_loads().await;
        if self.gdb.phase().is_running() {
            self.gdb.interrupt(scope).await?;
        }
        // gdb notices a new file by itself only if its time differs by a whole second.
        if let Some(subject) = rebuilt {
            self.gdb.load(&subject, scope).await?;
        }
        self.run_again(scope).await
    }

    /// Runs to the first breakpoint, or to `main` when there is none or the run is to be recorded.
    async fn run_again(&self, scope: &Scope) -> Result<()> {
        if self.gdb.status().borrow().is_recording {
            self.gdb.console("record stop", scope).await?;
        }
        Remembered::of(self.gdb).renew_skips(self.gdb, scope).await?;
        let records = self.keys.wants_recording.load(Ordering::Relaxed);
        let stops = self.gdb.breakpoints().iter().any(|it| it.enabled && it.kind == BreakpointKind::Break);
        if stops && !records {
            return self.gdb.resume(Move::Run, scope).await;
        }
        match self.gdb.go(Move::Start, self.gdb.settings.gdb.timeouts.run_seconds.0, scope).await? {
            Phase::Stopped(_) if records => self.start_recording(scope).await,
            _ => Ok(()),
        }
    }

    pub async fn toggle_recording(&self, scope: &Scope) -> Result<()> {
        ensure!(
            !self.gdb.is_simulated(),
            "QEMU does its own recording. Start backtrail with --reverse to go backwards."
        );
        ensure!(
            matches!(self.gdb.phase(), Phase::Stopped(_)),
            "Recording starts and ends at a stop. Stop the program first."
        );
        let is_on = !self.gdb.status().borrow().is_recording;
        match is_on {
            true => self.start_recording(scope).await?,
            false => drop(self.gdb.execute("record stop", Calls::Forbidden, scope).await?),
        }
        self.keys.wants_recording.store(is_on, Ordering::Relaxed);
        let users = self.gdb.target().env();
        for (name, value) in RECORDABLE.into_iter().filter(|(name, _)| !users.contains_key(*name)) {
            let line = if is_on {
                format!("set environment {name}={value}")
            } else {
                format!("unset environment {name}")
            };
            self.gdb.console(&line, scope).await?;
        }
        Ok(())
    }

    async fn start_recording(&self, scope: &Scope) -> Result<()> {
        ensure!(self.gdb.hold() != Some(Hold::Core), "A core file has no past or future to record.");
        self.gdb.console("set record full stop-at-limit off", scope).await?;
        self.gdb
            .execute("record full", Calls::Forbidden, scope)
            .await
            .map(drop)
            .context("gdb cannot record this program")
    }
}

pub fn require_own_program(gdb: &Debugger) -> Result<()> {
    // Once the process is gone, only the subject tells whose it was.
    let hold = gdb.hold().or_else(|| match gdb.subject()? {
        Subject::Pid { .. } | Subject::Name { .. } => Some(Hold::Attached),
        Subject::Remote { .. } => Some(Hold::Stub),
        Subject::Core { .. } => Some(Hold::Core),
        Subject::Program { .. } | Subject::Kernel { .. } => None,
    });
    match hold {
        _ if gdb.is_simulated() => Ok(()),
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

/// gdb gives no reason for these stops.
pub(super) fn explain_recorded_stop(gdb: &Debugger, halt: &Halt) {
    let function = halt.frame.as_ref().map_or("", |frame| &frame.function);
    let (level, text) = match halt.reason {
        StopReason::Paused { has_null_signal: true } if function.ends_with("_exit") => (
            Level::Info,
            "The program is about to end. Go back from here, or stop recording to let it end.".into(),
        ),
        StopReason::Paused { has_null_signal: true } => (
            Level::Warning,
            format!(
                "gdb cannot record the next instruction or system call, in {function}. A restart records from main \
                     and keeps the C library from AVX, the usual cause. Or stop recording to go on."
            ),
        ),
        StopReason::Paused { .. } | StopReason::NoHistory => {
            (Level::Info, "The recording goes no further in this direction.".into())
        }
        _ => return,
    };
    gdb.notice(level, text);
}
