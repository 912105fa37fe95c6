//! Runs console input from a person or a model, so that it cannot wedge gdb and the mirror shows it.

use anyhow::{Result, bail, ensure};

use super::classify::{self, Shape};
use super::mi::Done as Reply;
use super::motion::CORE_CANNOT_RUN;
use super::requests::console_command;
use super::{Calls, Debugger, Hold};
use crate::bus::Scope;
use crate::exec::Command;
use crate::gdb::mi;
use crate::protocol::subject::Subject;

pub struct Executed {
    pub output: String,
    /// It set the program running. `wait` gives the stop.
    pub resumed: bool,
}

impl Debugger {
    /// `text` is any number of lines. It returns once gdb has taken them, and does not wait for a stop.
    pub async fn execute(&self, text: &str, calls: Calls, scope: &Scope) -> Result<Executed> {
        let text = text.trim();
        ensure!(!text.is_empty(), "The command is empty. Give one, such as `info locals`.");
        ensure!(!text.contains('\0'), "A gdb command cannot contain a NUL byte.");
        let shape = classify::shape(text);
        if text.lines().any(|line| classify::shape(line) == Shape::Motion { restarts: true }) {
            Box::pin(self.prepare_typed_run(shape == Shape::Script, scope)).await?;
        }
        if let Shape::Motion { .. } = shape {
            // In the foreground gdb would read no further command until the stop.
            let background = if text.ends_with('&') { text.into() } else { format!("{text} &") };
            let reply = self.resume_with(&console_command(&background), text, scope).await?;
            return Ok(Executed { output: reply.output, resumed: true });
        }
        self.console.add_command(scope.origin.actor, text);
        self.status.send_modify(|status| status.mover = scope.origin.clone());
        let reply = match shape {
            Shape::Shell(command) => self.run_shell(command, scope).await,
            Shape::Script => self.run_script(text, calls, scope).await,
            Shape::Quit => {
                self.close().await;
                return Ok(Executed { output: "gdb has ended.".into(), resumed: false });
            }
            Shape::Motion { .. } | Shape::Plain => self.run_line(text, calls, scope).await,
        };
        self.show(reply.as_ref().map(|reply| reply.output.as_str()));
        self.reconcile(scope).await?;
        reply.map(|reply| Executed { output: reply.output, resumed: reply.resumed })
    }

    async fn prepare_typed_run(&self, is_script: bool, scope: &Scope) -> Result<()> {
        let is_program = matches!(self.subject(), Some(Subject::Program { .. }));
        let refusal = match self.hold() {
            Some(Hold::Attached) => "That would kill the attached process. Use continue, or detach first.",
            Some(Hold::Core) => CORE_CANNOT_RUN,
            Some(Hold::Started) | None if is_program && !is_script && !self.phase().is_running() => {
                return self.prepare_run(scope).await;
            }
            // No process may come of it, so none is expected.
            _ => return self.pass_variables(scope).await,
        };
        self.console.add(refusal);
        bail!(refusal)
    }

    /// Adds a command that went through MI to the mirror, in the console's words.
    pub fn echo(&self, command: &str, scope: &Scope) {
        self.console.add_command(scope.origin.actor, command);
    }

    /// Adds the answer to an `echo` to the mirror.
    pub fn show(&self, answer: Result<&str, &anyhow::Error>) {
        match answer {
            Ok(text) => self.console.add(text),
            Err(error) => self.console.add(&format!("{error:#}")),
        }
    }

    /// The last lines of the mirror.
    pub fn console_text(&self) -> String {
        self.console.recent_text()
    }

    async fn run_line(&self, line: &str, calls: Calls, scope: &Scope) -> Result<Reply> {
        // `--language` is put back afterwards, which would undo a `set language`.
        let language = if line.contains("lang") { "" } else { self.language_option(scope).await };
        let command = format!("-interpreter-exec{language} console {}", mi::quote(line));
        self.mi_calling(&command, calls, self.settings.gdb.timeouts.eval_seconds.0, scope).await
    }

    /// A block would swallow MI's input up to its `end`. In a file, the end of the file closes it.
    async fn run_script(&self, text: &str, calls: Calls, scope: &Scope) -> Result<Reply> {
        let machine = &self.placement.launch.machine;
        let save =
            r#"file=$(mktemp "${TMPDIR:-/tmp}/backtrail-gdb.XXXXXX") && cat >"$file" && printf %s "$file""#;
        let saved =
            machine.run(Command::shell(save).stdin(format!("{text}\n")).quiet(), scope).await?.checked()?;
        let path = saved.stdout_text();
        let reply = self.run_line(&format!("source {path}"), calls, scope).await;
        let _ = machine.run(Command::program(["rm", "-f", &path]).quiet(), &self.scope).await;
        reply.map_err(|error| match error.to_string().replace(&format!("{path}:"), "line ") {
            message if message == error.to_string() => error,
            message => anyhow::Error::msg(message),
        })
    }

    /// gdb's own `shell` would print where no caller sees it, and could read MI's input.
    async fn run_shell(&self, command: &str, scope: &Scope) -> Result<Reply> {
        ensure!(!command.is_empty(), "Give `shell` a command to run.");
        let launch = &self.placement.launch;
        let ran = launch.machine.run(Command::shell(command).sudo(launch.sudo), scope).await?;
        let status = if ran.success() { String::new() } else { format!("[{}]", ran.status) };
        Ok(Reply {
            output: format!("{}{}{status}", ran.stdout_text(), ran.stderr_text()),
            ..Reply::default()
        })
    }
}
