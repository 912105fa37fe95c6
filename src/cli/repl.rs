//! `backtrail repl`: the IDE's input, a line at a time.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::line_editor::LineEditor;
use super::subject::SubjectArgs;
use super::{Exit, ask, output};
use crate::app::live::tell;
use crate::app::signals::Interrupts;
use crate::app::{App, Detail, Driver, Launch, Printer};
use crate::config::Settings;
use crate::protocol::event::Actor;
use crate::protocol::input::{self, Line, Slash};
use crate::protocol::run::RunEvent;
use crate::protocol::tool::ToolSpec;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  backtrail repl -- ./server
  printf '>break main\\n>run\\n>bt\\n' | backtrail repl -- ./server")]
pub struct ReplArgs {
    #[command(flatten)]
    subject: SubjectArgs,
}

struct Repl<'a> {
    app: &'a App,
    printer: &'a Printer,
    tools: Vec<ToolSpec>,
    interrupts: Interrupts,
}

pub async fn run(args: ReplArgs, settings: Settings) -> Result<Exit> {
    let launch = Launch { quits_on_ctrl_c: false, ..Launch::plain("repl", args.subject.subject()) };
    let app = Arc::new(App::start(settings, launch)?);
    let printer = app.print_progress(Detail { work: true, words: true });
    let tools = app.registry.catalog.specs().cloned().collect();
    let mut repl = Repl { app: &app, printer: &printer, tools, interrupts: Interrupts::listen()? };
    let ended = app.quit.run_until_cancelled(repl.serve(LineEditor::start(app.clone())?)).await;
    app.spare_unfinished_run(Driver::Agent).await;
    app.shut_down().await;
    printer.finish().await;
    output::where_recorded(&app);
    ended.transpose().map(|_| Exit::Success)
}

impl Repl<'_> {
    async fn serve(&mut self, mut editor: LineEditor) -> Result<()> {
        let scope = self.app.scope(Actor::System);
        self.interrupts.during(self.app.load_subject(&scope), || scope.cancel.cancel()).await?;
        if let Some(debugger) = self.app.services().debuggers.current() {
            debugger.run_on(&scope).await;
        }
        loop {
            self.printer.catch_up().await;
            let line = tokio::select! {
                line = editor.read() => line.context("cannot read a line")?,
                () = self.interrupts.next() => None,
            };
            let Some(line) = line else { return Ok(()) };
            match input::parse(&line, &self.tools) {
                Ok(line) => {
                    if self.obey(line).await.is_break() {
                        return Ok(());
                    }
                }
                Err(mistake) => output::warn(&mistake),
            }
        }
    }

    async fn obey(&mut self, line: Line) -> ControlFlow<()> {
        let App { agent, registry, .. } = self.app;
        let scope = self.app.scope(Actor::User);
        match line {
            Line::Empty => {}
            Line::Question(question) => {
                agent.ask(question);
                let report = self.interrupts.during(agent.idle(), || agent.interrupt()).await;
                ask::print_the_rest(&report, &self.printer.catch_up().await);
                ask::failure(&report).inspect(|error| output::warn(&error.to_string()));
            }
            Line::Tool { name, arguments } => {
                let call = registry.call(&name, arguments, &scope);
                let result = self.interrupts.during(call, || scope.cancel.cancel()).await;
                self.printer.catch_up().await;
                if result.ok { output::line(result.text.trim_end()) } else { output::warn(&result.text) }
            }
            Line::Slash(Slash::Quit, _) => return ControlFlow::Break(()),
            Line::Slash(Slash::Note, text) => scope.emit(RunEvent::Note { text }),
            Line::Slash(Slash::Tools, _) => {
                self.tools.iter().for_each(|tool| output::line(&input::usage(tool)))
            }
            Line::Slash(Slash::Clear, _) => agent.clear(),
            Line::Slash(Slash::Model, name) => {
                let switch = self.app.models.switch(&name, &scope);
                tell(self.interrupts.during(switch, || scope.cancel.cancel()).await, &scope);
            }
            Line::Slash(Slash::Role, name) => tell(agent.take_role(&name), &scope),
            Line::Slash(Slash::Help, _) => help(),
            Line::Slash(..) => output::warn("That command works only in the IDE."),
        }
        ControlFlow::Continue(())
    }
}

fn help() {
    let row = |what: &str, about: &str| output::line(&format!("  {what:<18} {about}"));
    row("QUESTION", "Ask the model");
    row(">COMMAND", "Run a gdb command");
    row("!COMMAND", "Run a shell command on the target");
    row("/TOOL_NAME ARGS", "Call a tool");
    for command in input::COMMANDS {
        row(&format!("/{} {}", command.name, command.argument), command.about);
    }
    row("Tab, Ctrl-C, Ctrl-D", "Complete, interrupt, quit");
}
