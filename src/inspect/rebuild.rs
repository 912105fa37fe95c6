//! Builds the program again.

use std::time::Duration;

use anyhow::{Result, bail};

use super::remembered::Remembered;
use crate::bus::Scope;
use crate::exec::{Command, quote};
use crate::gdb::Debugger;
use crate::gdb::mi::CurrentSourceFile;
use crate::protocol::inspect::{Build, Inspected};
use crate::protocol::subject::Subject;
use crate::text;

const BUILD_TIMEOUT: Duration = Duration::from_secs(3600);
const SHOWN_LINES: usize = 12;

/// Empty when nothing suggests one.
pub(super) async fn guess_build(gdb: &Debugger, executable: &str, scope: &Scope) -> String {
    let main = gdb.request(CurrentSourceFile, scope).await.unwrap_or_default();
    let guess = Command::script(include_str!("guess_build.sh"), &[executable, &main]);
    let Ok(guessed) = gdb.target().run(guess.quiet(), scope).await else { return String::new() };
    let words: Vec<_> = guessed.stdout_text().lines().map(|word| quote(word).into_owned()).collect();
    // This machine's compiler would overwrite the firmware with a program of its own.
    let is_for_host = |words: &[String]| words.iter().any(|word| word == "-o");
    words
        .split_first()
        .filter(|(_, words)| !(gdb.is_simulated() && is_for_host(words)))
        .map(|(folder, words)| format!("cd {folder} && {}", words.join(" ")))
        .unwrap_or_default()
}

/// Gives what to load anew.
pub(super) async fn build(gdb: &Debugger, command: &str, scope: &Scope) -> Result<Subject> {
    let Some(subject @ (Subject::Program { .. } | Subject::Kernel { .. })) = gdb.subject() else {
        bail!("No program is loaded. Start backtrail with -- PROGRAM.");
    };
    Remembered::of(gdb).change(gdb, |program| program.build = Some(command.into()));
    gdb.emit(Inspected::Build(Build { command: command.into(), is_guess: false }));
    gdb.echo(&format!("shell {command}"), scope);
    let built = {
        let _progress = scope.progress("Building");
        gdb.target().run(Command::shell(command).timeout(BUILD_TIMEOUT), scope).await?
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

/// From the first error on, or else the end.
fn first_errors(output: &str) -> String {
    let output = text::printable(output);
    let lines: Vec<_> = output.lines().collect();
    let first = lines.iter().position(|line| line.contains("error:") || line.starts_with("error["));
    let shown = lines.iter().skip(first.unwrap_or(lines.len().saturating_sub(SHOWN_LINES))).take(SHOWN_LINES);
    text::head_and_tail(&shown.copied().collect::<Vec<_>>().join("\n"), 4000).into_owned()
}
