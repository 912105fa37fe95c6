//! Gets to `main` where gdb's own `start` does not.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::mi::{Console, Exec, InsertBreakpoint, Location, Request, StopReason};
use super::{Debugger, Phase};
use crate::bus::Scope;
use crate::exec::lock;
use crate::text::first_hex;

const HUSH_LIMIT: Duration = Duration::from_secs(3);

/// Whether `start` is still gdb's own.
#[derive(Default)]
struct IsStartBuiltIn(OnceCell<bool>);

impl Debugger {
    /// Gives the motion that stops at `main`, if there is one. gef and pwndbg redefine `start`, and so MI's too, to stop
    /// elsewhere.
    pub(super) async fn ready_to_start(&self, scope: &Scope) -> Result<Option<Exec>> {
        let had_main = std::mem::take(&mut lock(&self.program).had_main);
        if !had_main && !self.has_main(scope).await {
            return Ok(None);
        }
        if self.is_start_built_in(scope).await? {
            return Ok(Some(Exec::Start));
        }
        // Since version 14, gdb tells the name that it has in a language such as Rust.
        let name = self
            .batch(Console("info main".into()).with_users_styles(), scope)
            .await?
            .unwrap_or_else(|_| "main".into());
        self.request(InsertBreakpoint::temporary(Location::Spec(name.trim().into())), scope).await?;
        Ok(Some(Exec::Run))
    }

    /// gdb is asked once.
    pub(super) async fn is_start_built_in(&self, scope: &Scope) -> Result<bool> {
        let ask = async || {
            let help = Console("help start".into()).with_users_styles();
            let help = self.batch(help.within(self.settings.gdb.timeouts.attach_seconds.0), scope).await?;
            anyhow::Ok(help.is_ok_and(|help| help.contains("main procedure")))
        };
        Ok(!self.is_shared || *self.extension::<IsStartBuiltIn>().0.get_or_try_init(ask).await?)
    }

    /// Starts the program and lets its libraries load. It goes on to `main` if one of them has that, and otherwise
    /// stays at the program's entry point.
    pub(super) async fn start_without_main(&self, scope: &Scope) -> Result<()> {
        let hush = Hush::begin(self);
        self.exec(Exec::StartAtFirstInstruction, scope).await?;
        let Phase::Stopped(first) = hush.next_stop(scope).await? else { return Ok(()) };
        let Some(entry) = self.entry_point(scope).await? else { return Ok(()) };
        if first.frame.as_ref().is_some_and(|frame| frame.address == entry) {
            return Ok(());
        }
        let number = self.continue_to(Location::Address(entry), scope).await?;
        let arrival = StopReason::Breakpoint { number, is_temporary: true };
        let has_arrived =
            matches!(hush.next_stop(scope).await?, Phase::Stopped(halt) if halt.reason == arrival);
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

/// While it lives, nobody else learns of a stop.
struct Hush<'a>(&'a Debugger);

impl<'a> Hush<'a> {
    fn begin(gdb: &'a Debugger) -> Self {
        gdb.status.send_modify(|status| status.is_hushed = true);
        Self(gdb)
    }

    /// A program that takes long is shown to run after all, so that it can be interrupted.
    async fn next_stop(&self, scope: &Scope) -> Result<Phase> {
        let mut status = self.0.status();
        let stopped = async { drop(status.wait_for(|status| !status.phase.is_running()).await) };
        if scope.cancellable(timeout(HUSH_LIMIT, stopped)).await?.is_ok() {
            return Ok(self.0.phase());
        }
        self.end();
        self.0.wait(self.0.settings.gdb.timeouts.attach_seconds.0, scope).await
    }

    fn end(&self) {
        let was_hushed = self.0.status.send_if_modified(|status| std::mem::take(&mut status.is_hushed));
        if was_hushed && self.0.phase().is_live() {
            self.0.enter(self.0.phase());
        }
    }
}

impl Drop for Hush<'_> {
    fn drop(&mut self) {
        self.end();
    }
}
