//! How to start a program in another gdb as one gdb would start it.

use anyhow::{Result, ensure};

use super::debugged::Run;
use super::runner::Runner;
use crate::bus::Scope;
use crate::exec::quote;
use crate::gdb::mi::{Console, SetSetting, ShowSetting};
use crate::gdb::{Debugger, Hold};
use crate::protocol::invocation::Invocation;

#[derive(Clone)]
pub struct Startup {
    /// As it was loaded, and resolved.
    pub invocation: Invocation,
    /// A file on the target that takes its standard output, in place of the terminal.
    pub stdout: Option<String>,
    settings: Option<Settings>,
}

/// What the person may have changed in gdb's console since the program was loaded.
#[derive(Clone)]
struct Settings {
    /// Shell words, which may hold redirections.
    arguments: String,
    folder: String,
    /// Each as `NAME=VALUE`.
    variables: Vec<String>,
}

impl Startup {
    pub fn new(invocation: Invocation) -> Self {
        Self { invocation, stdout: None, settings: None }
    }

    /// `None` unless gdb has a program that it starts itself, without sudo.
    pub async fn of(gdb: &Debugger, scope: &Scope) -> Result<Option<Self>> {
        let is_started = matches!(gdb.hold(), None | Some(Hold::Started)) && !gdb.has_sudo();
        let Some(invocation) = gdb.invocation().filter(|_| is_started) else { return Ok(None) };
        let questions = (ShowSetting("args"), ShowSetting("cwd"), Console("show environment".into()));
        let (arguments, folder, variables) = gdb.batch(questions, scope).await?;
        let (arguments, variables) = (arguments?, variables?);
        let given = invocation.stdin.as_ref().map(|file| format!("<{}", quote(file))).unwrap_or_default();
        let arguments = arguments.strip_prefix(&given).unwrap_or(&arguments).into();
        let is_variable = |line: &&str| {
            line.split_once('=')
                .is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        };
        let lines: Vec<_> = variables.lines().collect();
        // A value with a line break cannot be told from the next variable, and so stays as the target has it.
        let whole = (0..lines.len())
            .filter(|&at| is_variable(&lines[at]) && lines.get(at + 1).is_none_or(is_variable));
        let (folder, variables) = (folder?, whole.map(|at| lines[at].to_owned()).collect());
        Ok(Some(Self { invocation, stdout: None, settings: Some(Settings { arguments, folder, variables }) }))
    }

    pub fn printing_to(&self, stdout: Option<String>) -> Self {
        Self { stdout, ..self.clone() }
    }

    /// See `Runner::debug`.
    pub async fn debug(&self, runner: &Runner, scope: &Scope) -> Result<Run> {
        self.set_up(Box::pin(runner.debug(&self.unattended(), scope)).await?, scope).await
    }

    /// See `Runner::debug_again`.
    pub async fn debug_again(&self, runner: &Runner, scope: &Scope) -> Result<Run> {
        self.set_up(Box::pin(runner.debug_again(&self.unattended(), scope)).await?, scope).await
    }

    /// Nobody types at a run in a gdb that no pane shows.
    pub fn unattended(&self) -> Invocation {
        Invocation {
            stdin: self.invocation.stdin.clone().or(Some("/dev/null".into())),
            ..self.invocation.clone()
        }
    }

    async fn set_up(&self, run: Run, scope: &Scope) -> Result<Run> {
        match self.apply(&run.gdb, scope).await {
            Ok(()) => Ok(run),
            Err(error) => {
                run.close().await;
                Err(error)
            }
        }
    }

    async fn apply(&self, gdb: &Debugger, scope: &Scope) -> Result<()> {
        if let Some(Settings { arguments, folder, variables }) = &self.settings {
            // A redirection among the words comes later, and so wins.
            let stdin = quote(self.invocation.stdin.as_deref().unwrap_or("/dev/null"));
            let variables: Vec<_> =
                variables.iter().map(|variable| Console(format!("set environment {variable}"))).collect();
            let folder = (!folder.is_empty()).then(|| SetSetting("cwd", folder.clone()));
            gdb.batch((variables, folder, SetSetting("args", format!("<{stdin} {arguments}"))), scope)
                .await?
                .2?;
        }
        if let Some(file) = &self.stdout {
            ensure!(
                gdb.is_native(),
                "--expect needs gdb on the target. gdbserver cannot keep the output apart."
            );
            let arguments = gdb.request(ShowSetting("args"), scope).await?;
            gdb.request(SetSetting("args", format!(">{} {arguments}", quote(file))), scope).await?;
        }
        Ok(())
    }
}
