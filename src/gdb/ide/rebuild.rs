//! Builds the program again, and restarts it.

use std::time::Duration;

use anyhow::{Result, bail};

use crate::bus::Scope;
use crate::exec::{Command, quote};
use crate::gdb::Debugger;
use crate::protocol::inspect::{Build, Inspected};
use crate::protocol::subject::Subject;
use crate::text;

const BUILD_TIMEOUT: Duration = Duration::from_secs(3600);
const SHOWN_LINES: usize = 12;

impl Debugger {
    /// The one that the person last used, or else a guess.
    pub async fn build_command(&self, scope: &Scope) -> Option<String> {
        match self.remembered_build() {
            Some(command) => Some(command),
            None => Some(self.guess_build(&self.executable()?, scope).await).filter(|it| !it.is_empty()),
        }
    }

    /// Empty when nothing suggests one.
    pub(super) async fn guess_build(&self, executable: &str, scope: &Scope) -> String {
        let main = self.mi("-file-list-exec-source-file", scope).await.unwrap_or_default().fields;
        let guess = Command::script(include_str!("guess_build.sh"), &[executable, main["fullname"].str()]);
        let Ok(guessed) = self.target().run(guess.quiet(), scope).await else { return String::new() };
        let words: Vec<_> = guessed.stdout_text().lines().map(|word| quote(word).into_owned()).collect();
        // This machine's compiler would overwrite the firmware with a program of its own.
        let is_for_host = |words: &[String]| words.iter().any(|word| word == "-o");
        words
            .split_first()
            .filter(|(_, words)| !(self.is_simulated() && is_for_host(words)))
            .map(|(folder, words)| format!("cd {folder} && {}", words.join(" ")))
            .unwrap_or_default()
    }

    /// A failed build leaves the process as it is.
    pub(super) async fn rebuild(&self, command: &str, scope: &Scope) -> Result<()> {
        let Ok(_alone) = self.ide.restart_key.try_lock() else { return Ok(()) };
        self.require_own_program()?;
        let Some(subject @ (Subject::Program { .. } | Subject::Kernel { .. })) = self.subject() else {
            bail!("No program is loaded. Start backtrail with -- PROGRAM.");
        };
        self.remember(|program| program.build = Some(command.into()));
        self.inspected(Inspected::Build(Build { command: command.into(), is_guess: false }));
        self.echo(&format!("shell {command}"), scope);
        let built = {
            let _progress = scope.progress("Building");
            self.target().run(Command::shell(command).timeout(BUILD_TIMEOUT), scope).await?
        };
        let output = format!("{}{}", built.stdout_text(), built.stderr_text());
        self.show(Ok(&output));
        if !built.success() {
            bail!(
                "The build failed ({}), so the program was not restarted.\n{}",
                built.status,
                first_errors(&output)
            );
        }
        let _restarting = self.ide.restarting.lock().await;
        if self.phase().is_running() {
            self.interrupt(scope).await?;
        }
        // gdb notices a new file by itself only if its time differs by a whole second.
        self.load(&subject, scope).await?;
        self.run_again(scope).await
    }
}

/// From the first error on, or else the end.
fn first_errors(output: &str) -> String {
    let output = text::printable(output);
    let lines: Vec<_> = output.lines().collect();
    let first = lines.iter().position(|line| line.contains("error:") || line.starts_with("error["));
    let shown = lines.iter().skip(first.unwrap_or(lines.len().saturating_sub(SHOWN_LINES))).take(SHOWN_LINES);
    text::head_and_tail(&shown.copied().collect::<Vec<_>>().join("\n"), 4000).into_owned()
}
