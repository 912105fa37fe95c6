//! Lends the panes and the person's keys to a private gdb, which stands at an earlier moment of the program.

use anyhow::{Result, bail};

use super::mi::{FrameId, FrameInfo, Halt, Request, SelectFrame, StopReason};
use super::{Debugger, Phase, frames};
use crate::bus::Scope;
use crate::exec::lock;
use crate::protocol::debug::{DebugEvent, Stop};
use crate::protocol::triage::Destination;

impl Debugger {
    /// The panes turn to this gdb, and to the frame at `level` of its stop. `summary` tells which moment that is.
    pub(super) async fn show_stop(
        &self,
        level: u32,
        summary: String,
        destination: Option<Destination>,
        scope: &Scope,
    ) -> Result<()> {
        let Phase::Stopped(halt) = self.phase() else { bail!("The other run has ended.") };
        let innermost = FrameInfo.at(FrameId { thread: halt.thread.unwrap_or(1), level: 0 });
        let (frame, _, selected) = self.batch((innermost, SelectFrame(level), FrameInfo), scope).await?;
        let (frame, selected) = (Some(frame?), selected?);
        let line = format!("[past] {}: {summary}", frames::label(&selected));
        let stop = Stop { summary, frame: Some(selected), ..halt.stop.clone() };
        self.emit(DebugEvent::Arrived { destination, stop: stop.clone() });
        self.status.send_modify(|status| status.is_visited = true);
        self.console.record(true);
        self.console.add(&line);
        self.draw_plain_prompt();
        lock(&self.breakpoints).published.clear();
        if !self.publish_breakpoints() {
            self.emit(DebugEvent::Breakpoints { breakpoints: Vec::new() });
        }
        // As after a step, the frame that was chosen stays selected.
        let halt = Halt { reason: StopReason::StepEnded, thread: halt.thread, frame, stop };
        self.status.send_modify(|status| status.moves += 1);
        self.enter(Phase::Stopped(halt.into()));
        Ok(())
    }

    /// What it does from now on is backtrail's own business again.
    pub(super) fn hide(&self) {
        self.status.send_modify(|status| status.is_visited = false);
        self.console.record(false);
    }
}
