//! Builds the program again.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};

use super::remembered::Remembered;
use crate::bus::Scope;
use crate::exec::Command;
use crate::gdb::Debugger;
use crate::protocol::inspect::{Build, Inspected};
use crate::protocol::subject::Subject;
use crate::run::build::{Project, TIMEOUT, first_errors};

const GUESS_TIMEOUT: Duration = Duration::from_secs(3);

/// The command that the person last used in this session, or else that of --build, or else that of an earlier session.
pub fn named_build(gdb: &Debugger) -> Option<String> {
    let is_used = gdb.extension::<HasBuilt>().0.load(Ordering::Relaxed);
    gdb.settings.build.clone().filter(|_| !is_used).or(Remembered::of(gdb).build())
}

#[derive(Default)]
struct HasBuilt(AtomicBool);

/// What the rebuild key will offer. The command is empty when nothing suggests one.
pub(super) async fn offer_build(gdb: &Debugger, executable: &str, scope: &Scope) -> Build {
    if let Some(command) = named_build(gdb) {
        return Build { command, is_guess: false };
    }
    let program = gdb.invocation().map_or(executable.into(), |run| run.program);
    // It has to read the debug info, and the person is waiting for the program to start.
    let found = tokio::time::timeout(GUESS_TIMEOUT, Project::find(gdb.target(), &program, None, scope)).await;
    let command = found.ok().and_then(|project| project.ok()?.command());
    Build { command: command.unwrap_or_default(), is_guess: true }
}

/// Gives what to load anew.
pub(super) async fn build(gdb: &Debugger, command: &str, scope: &Scope) -> Result<Subject> {
    let Some(subject @ (Subject::Program { .. } | Subject::Kernel { .. })) = gdb.subject() else {
        bail!("No program is loaded. Start backtrail with -- PROGRAM.");
    };
    gdb.extension::<HasBuilt>().0.store(true, Ordering::Relaxed);
    Remembered::of(gdb).change(gdb, |program| program.build = Some(command.into()));
    gdb.emit(Inspected::Build(Build { command: command.into(), is_guess: false }));
    gdb.echo(&format!("shell {command}"), scope);
    let built = {
        let _progress = scope.progress("Building");
        gdb.target().run(Command::shell(command).timeout(TIMEOUT), scope).await?
    };
    let output = format!("{}{}", built.stdout_text(), built.stderr_text());
    gdb.show(Ok(&output));
    if !built.success() {
        bail!(
            "The build failed ({}), so the program was not restarted.\n{}",
            built.status,
            first_errors(&output)
        );
    }
    Ok(subject)
}
