//! Goes back in time in a gdb that has been recording. Nothing runs again, so this suits an attached process too.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::cursor::{Point, point_of, word_at};
use super::moment::{Moment, Trigger, Unreachable, Written};
use super::stopped::Stopped;
use crate::bus::Scope;
use crate::gdb::mi::{
    Console, DeleteBreakpoint, EnableBreakpoint, Exec, FrameId, InsertBreakpoint, InsertWatchpoint, Language,
    ListBreakpoints, Request, SetSetting, ShowSetting, StopReason,
};
use crate::gdb::{Debugger, Phase};
use crate::program::arch::Cpu;
use crate::program::shift::Shift;
use crate::protocol::debug::Access;
use crate::text::between;

const MOVE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Reverse {
    pub(super) gdb: Arc<Debugger>,
    pub(super) now: Moment,
    pub(super) thread: u32,
    cpu: &'static Cpu,
    scope: Scope,
    shift: Shift,
    /// The person's breakpoints, which are off meanwhile.
    enabled: Vec<u32>,
    /// Where the person was.
    present: Moment,
}

pub async fn is_recording(gdb: &Debugger, scope: &Scope) -> bool {
    let state = gdb.request(Console("info record".into()), scope);
    gdb.phase().is_live() && state.await.is_ok_and(|it| it.contains("Active record target"))
}

async fn position(gdb: &Debugger, scope: &Scope) -> Result<Moment> {
    let state = gdb.request(Console("info record".into()), scope).await?;
    Ok(Moment::Recorded(
        between(&state, "Current instruction number is ", ".").and_then(|it| it.parse().ok()),
    ))
}

impl Reverse {
    pub async fn new(gdb: Arc<Debugger>, cpu: &'static Cpu, thread: u32, scope: &Scope) -> Result<Self> {
        let listed = gdb.request(ListBreakpoints, scope).await?.into_iter();
        let enabled =
            listed.filter(|breakpoint| breakpoint.enabled).map(|breakpoint| breakpoint.number).collect();
        let (now, scope, shift) = (position(&gdb, scope).await?, scope.clone(), Shift::default());
        let reverse = Self { gdb, present: now.clone(), now, thread, cpu, scope, shift, enabled };
        reverse.enable_breakpoints(false).await?;
        Ok(reverse)
    }

    /// Returns to where the person was, even after a cancellation.
    pub async fn close(mut self) -> Result<()> {
        self.scope = self.scope.lasting();
        let returned = self.go_to(&self.present.clone()).await;
        self.enable_breakpoints(true).await.and(returned)
    }

    async fn enable_breakpoints(&self, is_enabled: bool) -> Result<()> {
        let changes: Vec<_> =
            self.enabled.iter().map(|&number| EnableBreakpoint { number, is_enabled }).collect();
        self.stopped().ask(changes).await.map(drop)
    }

    fn stopped(&self) -> Stopped<'_> {
        let at = FrameId { thread: self.thread, level: 0 };
        Stopped { gdb: &self.gdb, scope: &self.scope, cpu: self.cpu, at, shift: &self.shift }
    }

    pub(super) async fn go_to(&mut self, moment: &Moment) -> Result<()> {
        match moment {
            _ if *moment == self.now => {}
            Moment::Recorded(Some(number)) => {
                self.gdb.request(Console(format!("record goto {number}")), &self.scope).await?;
                self.gdb.invalidate();
            }
            // Unlike `record goto end`, this announces the stop, with its signal.
            _ => {
                self.gdb.exec(Exec::Continue, &self.scope).await?;
                self.gdb.wait(MOVE_TIMEOUT, &self.scope).await?;
            }
        }
        self.now = moment.clone();
        Ok(())
    }

    /// Gives whether one of `points` stopped it, and not the start of the recording.
    async fn rewind(&mut self, points: Vec<u32>) -> Result<bool> {
        let (gdb, scope) = (&self.gdb, &self.scope);
        let moved = async {
            loop {
                gdb.exec(Exec::ReverseContinue, scope).await?;
                match gdb.wait(MOVE_TIMEOUT, scope).await? {
                    Phase::Stopped(halt) if halt.reason.signal().is_some() => {}
                    Phase::Stopped(halt) => return Ok(halt),
                    _ => {
                        gdb.interrupt(scope).await?;
                        bail!(Unreachable::OutOfTime);
                    }
                }
            }
        };
        let (halt, lasting) = (moved.await, scope.lasting());
        gdb.batch(points.into_iter().map(DeleteBreakpoint).collect::<Vec<_>>(), &lasting).await?;
        self.now = position(gdb, &lasting).await?;
        let halt = halt?;
        self.thread = halt.thread.unwrap_or(1);
        Ok(matches!(halt.reason, StopReason::Breakpoint { .. } | StopReason::Watchpoint { .. }))
    }

    pub(super) async fn back_to(&mut self, triggers: &[Trigger], before: &Moment) -> Result<bool> {
        self.go_to(before).await?;
        let breakpoint = |trigger| match point_of(trigger, self.stopped())? {
            (Point::Code(location), test) => Some(
                InsertBreakpoint { condition: Some(test), ..InsertBreakpoint::new(location) }
                    .language(Language::C),
            ),
            (Point::SystemCall(_), _) => None,
        };
        let made = self.stopped().ask(triggers.iter().filter_map(breakpoint).collect::<Vec<_>>()).await?;
        let points: Vec<_> = made.into_iter().flatten().map(|made| made.number).collect();
        let has_hit = !points.is_empty() && self.rewind(points).await?;
        if !has_hit {
            self.go_to(before).await?;
        }
        Ok(has_hit)
    }

    pub(super) async fn back_to_write(&mut self, address: u64, size: u64) -> Result<Written> {
        const HARDWARE: &str = "can-use-hw-watchpoints";
        let word = word_at(address, size);
        let new = self.stopped().number(word.clone()).await?.unwrap_or(0);
        // The recording is replayed in software, where a hardware watchpoint may not fire.
        let watch =
            InsertWatchpoint { expression: word.clone(), access: Access::Write }.language(Language::C);
        let (was, _, made) =
            self.stopped().ask((ShowSetting(HARDWARE), SetSetting(HARDWARE, "0".into()), watch)).await?;
        let has_hit = self.rewind(Vec::from_iter(made)).await;
        self.gdb.request(SetSetting(HARDWARE, was?), &self.scope.lasting()).await?;
        ensure!(has_hit?, Unreachable::BeforeRecording);
        Ok(Written::ByProgram { old: self.stopped().number(word).await?, new, is_done: false })
    }
}
