//! A gdb whose program runs in a QEMU of backtrail's own.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::time::{sleep, timeout};

use super::debugger::Debugger;
use super::hooks;
use super::mi::{Console, Error, Exec, InsertBreakpoint, Location, RefusalKind, Request};
use super::status::Hold;
use super::transport::qemu::{EXIT_TIMEOUT, Launcher, POLL, last_words};
use crate::bus::Scope;
use crate::exec::{Control, lock};
use crate::protocol::subject::Subject;

impl Debugger {
    /// Leaves it stopped at its reset vector.
    pub(super) async fn start_simulator(&self, elf: &str, is_reversible: bool, scope: &Scope) -> Result<()> {
        let launcher = Launcher { host: &self.host, settings: &self.settings };
        let qemu = launcher.start(elf, is_reversible, &self.terminal.path(), scope).await?;
        let (control, socket, program) = (qemu.control(), qemu.socket.clone(), qemu.program.clone());
        lock(&self.connection).qemu = Some(qemu);
        self.status.send_modify(|status| status.expected_hold = Some(Hold::Stub));
        self.echo(&format!("target remote | {program} -S -gdb stdio"), scope);
        if let Err(error) = self.connect_socket(&socket, &control, scope).await {
            let _ = timeout(Duration::from_millis(500), control.wait()).await;
            self.end_simulator().await;
            if scope.cancel.is_cancelled() {
                return Err(error.into());
            }
            let is_foreign = error.refusal() == Some(RefusalKind::WrongArchitecture);
            let remedy =
                if is_foreign { " Install gdb-multiarch, or name a cross gdb with --gdb-path." } else { "" };
            bail!("gdb cannot talk to QEMU: {error} {}{remedy}", last_words(&control));
        }
        self.await_first_stop(scope).await?;
        let moves = self.status.borrow().moves;
        lock(&self.connection).moves_at_reset = moves;
        hooks::tell(self, hooks::arm(), scope).await
    }

    async fn connect_socket(&self, socket: &Path, qemu: &Control, scope: &Scope) -> Result<(), Error> {
        let (limit, began) = (self.settings.gdb.timeouts.attach_seconds.0, std::time::Instant::now());
        loop {
            let is_starting = qemu.status().is_none() && began.elapsed() < limit;
            let connect =
                Console(format!("target remote {}", socket.display())).with_users_styles().within(limit);
            match self.request(connect, scope).await {
                Err(error) if is_starting && error.refusal() == Some(RefusalKind::ConnectionRefused) => {
                    sleep(POLL).await
                }
                connected => return connected.map(drop),
            }
        }
    }

    /// Ends QEMU, if there is one, and waits until gdb has let go of it.
    pub(super) async fn leave_simulator(&self, scope: &Scope) {
        if lock(&self.connection).qemu.is_none() {
            return;
        }
        self.end_simulator().await;
        // gdb refuses until it has seen that what it believes to be running is gone.
        let disconnect = async {
            while self.pid().is_some()
                && self.console("disconnect", scope).await.is_err()
                && !scope.cancel.is_cancelled()
            {
                sleep(POLL).await;
            }
        };
        let _ = timeout(EXIT_TIMEOUT, disconnect).await;
    }

    async fn end_simulator(&self) {
        let Some(qemu) = lock(&self.connection).qemu.take() else { return };
        qemu.end().await;
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self.subject(), Some(Subject::Kernel { .. }))
    }

    pub(super) fn is_at_reset(&self) -> bool {
        let moves = self.status.borrow().moves;
        let connection = lock(&self.connection);
        connection.qemu.is_some() && connection.moves_at_reset == moves
    }

    /// Without a `main` to stop at, it stays at the reset vector.
    pub(super) async fn run_from_reset(&self, stops_at_main: bool, scope: &Scope) -> Result<()> {
        if !self.is_at_reset() {
            self.reset_simulator(scope).await?;
        }
        let at_main = InsertBreakpoint::temporary(Location::Spec("main".into()));
        if stops_at_main && self.request(at_main, scope).await.is_err() {
            return Ok(());
        }
        self.exec(Exec::Continue, scope).await
    }

    /// A new QEMU in place of the old one, stopped at its reset vector. Breakpoints and hooks stay.
    pub async fn reset_simulator(&self, scope: &Scope) -> Result<()> {
        let subject =
            self.subject().filter(|_| self.is_simulated()).context("backtrail did not start this target.")?;
        let was_users_choice = self.is_users_choice();
        Box::pin(self.load(&subject, scope)).await?;
        lock(&self.program).is_users_choice = was_users_choice;
        Ok(())
    }
}
