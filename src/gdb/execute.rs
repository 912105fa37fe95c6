//! Takes console input from a person or a model, so that it cannot wedge gdb and the mirror shows it.

use anyhow::{Result, bail, ensure};

use super::classify::{self, Shape};
use super::mi::{Console, Done, InsertBreakpoint, Location, Refusal, RefusalKind, Request};
use super::motion::CORE_CANNOT_RUN;
use super::transport::{Input, Outgoing};
use super::{Calls, Debugger, Hold, breakpoints};
use crate::bus::Scope;
use crate::exec::Command;
use crate::protocol::debug::{Breakpoint, DebugEvent, Terminal};
use crate::protocol::subject::Subject;

pub struct Executed {
    pub output: String,
    /// It set the program running. `wait` gives the stop.
    pub resumed: bool,
}

impl Debugger {
    /// `text` is any number of lines. It returns once gdb has taken them, and does not wait for a stop.
    #[crate::boxed]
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
            let output = self.resume_with(Console(background).with_users_styles(), text, scope).await?;
            return Ok(Executed { output, resumed: true });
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

    async fn run_line(&self, line: &str, calls: Calls, scope: &Scope) -> Result<Done> {
        // `--language` is put back afterwards, which would undo a `set language`.
        let language = if line.contains("lang") { None } else { self.expression_language(scope).await };
        let command = Console(line.into()).with_users_styles().language(language).calls(calls).command();
        Ok(self.request(command, scope).await?)
    }

    /// A block would swallow MI's input up to its `end`. In a file, the end of the file closes it.
    async fn run_script(&self, text: &str, calls: Calls, scope: &Scope) -> Result<Done> {
        let machine = &self.placement.launch.machine;
        let save =
            r#"file=$(mktemp "${TMPDIR:-/tmp}/backtrail-gdb.XXXXXX") && cat >"$file" && printf %s "$file""#;
        let saved =
            machine.run(Command::shell(save).stdin(format!("{text}\n")).quiet(), scope).await?.checked()?;
        let path = saved.stdout_text();
        let reply = self.run_line(&format!("source {path}"), calls, scope).await;
        let _ = machine.run(Command::program(["rm", "-f", &path]).quiet(), &self.scope).await;
        reply.map_err(|error| match error.downcast::<Refusal>() {
            Ok(refusal) => {
                Refusal { message: refusal.message.replace(&format!("{path}:"), "line "), ..refusal }.into()
            }
            Err(error) => error,
        })
    }

    /// gdb's own `shell` would print where no caller sees it, and could read MI's input.
    async fn run_shell(&self, command: &str, scope: &Scope) -> Result<Done> {
        ensure!(!command.is_empty(), "Give `shell` a command to run.");
        let launch = &self.placement.launch;
        let ran = launch.machine.run(Command::shell(command).sudo(launch.sudo), scope).await?;
        let status = if ran.success() { String::new() } else { format!("[{}]", ran.status) };
        Ok(Done { output: format!("{}{}{status}", ran.stdout_text(), ran.stderr_text()), ..Done::default() })
    }

    /// `location` is as `break` takes it, with or without `if CONDITION`. A `pending` one may name a function or a
    /// file that is not loaded yet.
    pub async fn set_breakpoint(&self, location: &str, pending: bool, scope: &Scope) -> Result<Breakpoint> {
        self.echo(&format!("break {location}"), scope);
        let (place, condition) = location.split_once(" if ").unzip();
        let place = Location::Spec(place.unwrap_or(location).trim().into());
        let insert =
            InsertBreakpoint { condition: condition.map(Into::into), ..InsertBreakpoint::new(place) };
        let insert =
            |may_be_pending| InsertBreakpoint { may_be_pending, ..insert.clone() }.with_users_styles();
        let made = self.insert_point(insert, pending, scope).await;
        self.show(made.as_ref().map(breakpoints::describe).as_deref().map_err(|error| *error));
        made
    }

    /// `insert` is told whether to ask for a pending one. gdb would make one even for a line past the end of a file
    /// that it has, so that is asked for only once it has refused a name.
    pub async fn insert_point<R: Request<Reply = Breakpoint>>(
        &self,
        insert: impl Fn(bool) -> R,
        pending: bool,
        scope: &Scope,
    ) -> Result<Breakpoint> {
        use RefusalKind::{NoSuchFile, NoSuchFunction, NoSymbolTable};
        match self.batch(insert(false), scope).await? {
            Err(Refusal { kind: NoSuchFile | NoSuchFunction | NoSymbolTable, .. }) if pending => {
                Ok(self.request(insert(true), scope).await?)
            }
            made => Ok(made?),
        }
    }

    /// Whether more code may come, as a library does. It does not to a core or to firmware.
    pub fn may_load_code(&self) -> bool {
        !matches!(self.subject(), None | Some(Subject::Core { .. } | Subject::Kernel { .. }))
    }

    /// Never waits.
    pub fn type_keys(&self, terminal: Terminal, keys: Vec<u8>) {
        match (terminal, &self.plain_console) {
            (Terminal::Program, _) => self.terminal.send(Input::Keys(keys)),
            (Terminal::Console, Some(console)) => {
                console.feed(&keys, &self.scope);
                self.draw_plain_prompt();
            }
            (Terminal::Console, None) => {
                self.console.user_types();
                self.send(Outgoing::Console(Input::Keys(keys)));
            }
        }
    }

    pub(super) fn resize(&self, terminal: Terminal, rows: u16, cols: u16) {
        self.emit(DebugEvent::Resized { terminal, rows, cols });
        match terminal {
            Terminal::Program => self.terminal.send(Input::Resize { rows, cols }),
            Terminal::Console => {
                self.console.resized(cols);
                self.send(Outgoing::Console(Input::Resize { rows, cols }));
            }
        }
    }

    pub(super) fn draw_plain_prompt(&self) {
        if let Some(console) = &self.plain_console {
            self.console.set_prompt(&console.prompt(self.console.cols()));
        }
    }
}
