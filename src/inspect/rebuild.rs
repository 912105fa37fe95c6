//! Builds the program again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};

use super::remembered::Remembered;
use crate::bus::Scope;
use crate::exec::Command;
use crate::gdb::{Debugger, Phase};
use crate::protocol::inspect::{Build, Inspected};
use crate::protocol::subject::Subject;
use crate::run::build::{Project, TIMEOUT, first_errors};

const GUESS_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the start of a program on this machine waits for the guess.
const GUESS_WAIT: Duration = Duration::from_secs(1);
/// How long the guess waits for the start of a program on another machine.
const START_WAIT: Duration = Duration::from_secs(3);

/// The command that the person last used in this session, or else that of --build, or else that of an earlier session.
pub fn named_build(gdb: &Debugger) -> Option<String> {
    let is_used = gdb.extension::<HasBuilt>().0.load(Ordering::Relaxed);
    gdb.settings.build.clone().filter(|_| !is_used).or(Remembered::of(gdb).build())
}

#[derive(Default)]
struct HasBuilt(AtomicBool);

/// Tells what the rebuild key will offer. The command is empty until something suggests one.
pub(super) async fn offer_build(gdb: &Arc<Debugger>, executable: String) {
    let named = named_build(gdb);
    let is_guess = named.is_none();
    gdb.emit(Inspected::Build(Build { command: named.unwrap_or_default(), is_guess }));
    if is_guess {
        let guessing = tokio::spawn(guess_build(gdb.clone(), executable));
        if gdb.target().is_local() {
            let _ = tokio::time::timeout(GUESS_WAIT, guessing).await;
        }
    }
}

/// It has to read the debug info, and asks the target several things in turn.
async fn guess_build(gdb: Arc<Debugger>, executable: String) {
    if !gdb.target().is_local() {
        // On a small board it would slow the start.
        let mut status = gdb.status();
        let started =
            async { drop(status.wait_for(|status| matches!(status.phase, Phase::Stopped(_))).await) };
        let _ = tokio::time::timeout(START_WAIT, started).await;
    }
    let program = gdb.invocation().map_or(executable.clone(), |run| run.program);
    let found =
        tokio::time::timeout(GUESS_TIMEOUT, Project::find(gdb.target(), &program, None, &gdb.scope)).await;
    let is_wanted = named_build(&gdb).is_none() && gdb.executable() == Some(executable);
    if let Some(command) = found.ok().and_then(|project| project.ok()?.command()).filter(|_| is_wanted) {
        gdb.emit(Inspected::Build(Build { command, is_guess: true }));
    }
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
