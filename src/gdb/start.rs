//! Finds `main` in a program that does not have it in its own file.

use anyhow::Result;

use super::mi::{Console, Exec, InsertBreakpoint, Location, Request, StopReason};
use super::{Debugger, Phase};
use crate::bus::Scope;
use crate::text::first_hex;

impl Debugger {
    /// Starts the program and lets its libraries load. It goes on to `main` if one of them has that, and otherwise
    /// stays at the program's entry point.
    pub(super) async fn start_without_main(&self, scope: &Scope) -> Result<()> {
        let limit = self.settings.gdb.timeouts.attach_seconds.0;
        self.exec(Exec::StartAtFirstInstruction, scope).await?;
        let Phase::Stopped(first) = self.wait(limit, scope).await? else { return Ok(()) };
        let Some(entry) = self.entry_point(scope).await? else { return Ok(()) };
        if first.frame.as_ref().is_some_and(|frame| frame.address == entry) {
            return Ok(());
        }
        let number = self.continue_to(Location::Address(entry), scope).await?;
        let arrival = StopReason::Breakpoint { number, is_temporary: true };
        let has_arrived =
            matches!(self.wait(limit, scope).await?, Phase::Stopped(halt) if halt.reason == arrival);
        if has_arrived && self.has_main(scope).await {
            self.continue_to(Location::Spec("main".into()), scope).await?;
        }
        Ok(())
    }

    async fn entry_point(&self, scope: &Scope) -> Result<Option<u64>> {
        let vector = self.batch(Console("info auxv".into()).with_users_styles(), scope).await?;
        Ok(vector.unwrap_or_default().lines().find(|line| line.contains("AT_ENTRY")).and_then(first_hex))
    }

    /// Gives the number of the breakpoint that it sets there.
    async fn continue_to(&self, location: Location, scope: &Scope) -> Result<u32> {
        let number = self.request(InsertBreakpoint::temporary(location), scope).await?.number;
        self.exec(Exec::Continue, scope).await.map(|()| number)
    }
}
