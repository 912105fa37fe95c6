//! `backtrail`, with no command: the IDE. Other commands open it through `open`.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::redirected::{self, Redirected};
use super::subject::SubjectArgs;
use super::{Exit, ask, mcp, output, project};
use crate::app::live::{LiveHost, report};
use crate::app::{App, Asking, Launch};
use crate::bus::{Scope, Token};
use crate::config::Settings;
use crate::llm::programs::is_executable;
use crate::mcp::HttpServer;
use crate::protocol::event::Actor;
use crate::protocol::run::Level;
use crate::protocol::subject::Subject;
use crate::run::suite::is_runner;
use crate::text;
use crate::ui;

#[derive(clap::Args)]
pub struct IdeArgs {
    /// Ask this as soon as the IDE is open
    question: Option<String>,
    /// Answer the question and exit, as `ask` does
    #[arg(long, requires = "question")]
    single: bool,
    /// Open the IDE, which is the default
    #[arg(long, alias = "split-screen", conflicts_with = "single", overrides_with = "tui")]
    tui: bool,
    /// Also serve MCP over HTTP, so that an outside agent drives the gdb on the screen
    #[arg(long, value_name = "[HOST:]PORT", num_args = 0..=1, default_missing_value = "0")]
    mcp: Option<String>,
    #[command(flatten)]
    access: mcp::Access,
    #[command(flatten)]
    pub subject: SubjectArgs,
}

pub fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

pub async fn run(mut args: IdeArgs, settings: Settings, cli: &clap::Command) -> Result<Exit> {
    let mut subject = args.subject.subject();
    if let Some(question) = &args.question {
        refuse_a_slip(question, subject.is_some(), cli)?;
        if args.single || !has_terminal() {
            return ask::answer(question, subject, false, settings).await;
        }
    }
    if std::env::args_os().len() == 1
        && has_terminal()
        && settings.target.host == "local"
        && let Some(chosen) = project::offer(&settings.dirs.work).await?
    {
        (subject, args.question) = (Some(chosen.subject), chosen.question);
    }
    let mut redirected = None;
    if redirected::is_for(subject.as_ref()) && std::io::stdout().is_terminal() {
        redirected = Redirected::take(&mut subject, &settings)?;
        redirected::read_the_terminal()?;
    }
    let input = &mut None;
    let layout = if subject.is_some() && args.question.is_none() { "debug" } else { "agent" };
    open(settings, Launch { layout, ..Launch::plain("ide", subject) }, async move |app, scope| {
        if let Some(address) = &args.mcp {
            report(serve_mcp(&app, address, &args.access, &scope).await, &scope);
        }
        app.services().knowledge.announce(&scope).await;
        if let Some(redirected) = redirected {
            *input = Some(redirected.store(&app, &scope).await?);
        }
        app.load_subject(&scope).await?;
        match (args.question, &app.services().subject) {
            (Some(question), _) => app.agent.ask(question),
            (None, Some(Subject::Program(run))) if is_runner(run) => {
                scope.notice(Level::Info, "This runs tests. Ask why one fails, or type /triage origin=true.");
            }
            (None, Some(Subject::Program { .. } | Subject::Kernel { .. })) => {
                app.services().debuggers.run_to_main(&scope).await?
            }
            _ => {}
        }
        Ok(())
    })
    .await
}

/// Shows the IDE at once, while `prepare` gets the run going. Its error is shown there, and Esc cancels it.
pub async fn open(
    settings: Settings,
    launch: Launch,
    prepare: impl AsyncFnOnce(Arc<App>, Scope) -> Result<()>,
) -> Result<Exit> {
    let look = ui::Look::load(&settings)?;
    ensure!(
        has_terminal(),
        "The IDE needs a terminal. Without one, use `backtrail ask` or `backtrail repl`."
    );
    let app = Arc::new(App::start(settings, Launch { asking: Asking::InIde, ..launch })?);
    let host = LiveHost::start(app.clone())?;
    let screen = tokio::spawn(ui::run(look, app.bus.state().clone(), host.clone(), app.quit.clone()));

    let (user, system) = (host.user_scope(), app.scope(Actor::System));
    let scope = Scope { cancel: user.cancel, ..system.clone() };
    let start_up = async {
        let prepared = async { report(prepare(app.clone(), scope).await, &system) };
        let model = async { report(app.models.find(&system).await.map(drop), &system) };
        tokio::join!(prepared, model, std::future::pending::<()>());
    };
    let shown = tokio::select! {
        shown = screen => shown.context("the IDE failed").and_then(|shown| shown),
        () = start_up => Ok(()),
    };
    app.shut_down().await;
    output::where_recorded(&app);
    shown.map(|()| Exit::Success)
}

/// A lone word is more likely a mistyped command, or a program without its `--`, than a question.
fn refuse_a_slip(question: &str, has_subject: bool, cli: &clap::Command) -> Result<()> {
    if question.contains(|c: char| c.is_whitespace() || c == '?') {
        return Ok(());
    }
    if !has_subject && is_executable(Path::new(question)) {
        bail!("`{question}` is a program. To debug it, write `backtrail -- {question}`.");
    }
    if let Some(command) = text::nearest(question, cli.get_subcommands().map(clap::Command::get_name)) {
        bail!("There is no command `{question}`. Did you mean `{command}`? To ask it, end it with a `?`.");
    }
    Ok(())
}

async fn serve_mcp(app: &App, address: &str, access: &mcp::Access, scope: &Scope) -> Result<()> {
    let (host, port) = address.rsplit_once(':').unwrap_or(("127.0.0.1", address));
    let port = port.parse().with_context(|| format!("--mcp takes a port or HOST:PORT, not `{address}`"))?;
    let token = Token::new(access.given_token(), app.bus.secrets())?;
    let (handler, server) = (access.handler(app)?, HttpServer::bind(host, port, token.clone()).await?);
    let mut text = format!("Serving MCP at {}.", server.url());
    // The screen is recorded, so a token that was made goes into a private file that lasts as long as the run.
    let mut token_file = None;
    if access.given_token().is_none() {
        let dir = &app.services().settings.dirs.state;
        std::fs::create_dir_all(dir)?;
        let file = token_file.insert(tempfile::Builder::new().prefix("mcp-token-").tempfile_in(dir)?);
        file.write_all(token.as_str().as_bytes())?;
        text += &format!(" The bearer token is in {}", file.path().display());
    }
    scope.notice(Level::Info, text);
    if let Some(text) = mcp::exposure(&server) {
        scope.notice(Level::Warning, text);
    }
    let scope = scope.clone();
    tokio::spawn(async move {
        report(server.serve(handler).await, &scope);
        drop(token_file);
    });
    Ok(())
}
