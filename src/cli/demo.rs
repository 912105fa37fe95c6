//! `backtrail demo`: builds the bundled program on the target, and asks about it as a user would.

use anyhow::{Context, Result, bail};

use super::{Exit, ask, ide, output};
use crate::app::{App, Launch};
use crate::bus::Scope;
use crate::config::Settings;
use crate::exec::Command;
use crate::protocol::chat::Outcome;
use crate::protocol::event::Actor;
use crate::protocol::invocation::Invocation;
use crate::protocol::subject::Subject;

const NAME: &str = "greenhouse";
const SOURCE: &str = include_str!("../../assets/demo/greenhouse.c");
const QUESTION: &str = "Why does it crash?";

/// Renames both files into place, so that a demo that is already running keeps its own.
const BUILD: &str = r#"set -e
mkdir -p "$1" && cd "$1"
cat > "$2.c.$$"
cmp -s "$2.c.$$" "$2.c" && rm "$2.c.$$" || mv "$2.c.$$" "$2.c"
"$3" -g -O0 -o "$2.$$" "$2.c" && mv "$2.$$" "$2""#;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  backtrail demo --yes\n  backtrail demo --target pi@board")]
pub struct DemoArgs {}

pub async fn run(settings: Settings) -> Result<Exit> {
    // Over SSH a relative path starts in the account's home.
    let dir = match settings.target.host.as_str() {
        "local" => settings.dirs.cache.join("demo").to_string_lossy().into_owned(),
        _ => ".cache/backtrail/demo".into(),
    };
    let subject = Subject::Program(Invocation::new(format!("{dir}/{NAME}"), Vec::new()));
    let launch = Launch::plain("demo", Some(subject));
    if ide::has_terminal() {
        return ide::open(settings, launch, async |app, scope| {
            prepare(&app, &dir, &scope).await?;
            app.agent.ask(QUESTION);
            Ok(())
        })
        .await;
    }
    let app = App::start(settings, launch)?;
    let report = ask::one_turn(&app, QUESTION, false, prepare(&app, &dir, &app.scope(Actor::System))).await?;
    let had_model = app.services().settings.model.url.is_some() || app.bus.state().read().run.model.is_some();
    match ask::failure(&report) {
        // With no model, the facts that were printed are the demo.
        Some(remedy) if report.outcome == Outcome::Failed && !had_model => output::warn(&remedy.to_string()),
        Some(error) => return Err(error),
        None => {}
    }
    Ok(Exit::Success)
}

async fn prepare(app: &App, dir: &str, scope: &Scope) -> Result<()> {
    let target = app.services().targets.current();
    for compiler in ["cc", "gcc", "clang"] {
        if target.which(compiler, scope).await?.is_some() {
            let build = Command::script(BUILD, &[dir, NAME, compiler]).stdin(SOURCE);
            let build = build.shown_as(format!("{compiler} -g -O0 -o {NAME} {NAME}.c"));
            target.run(build, scope).await?.checked().context("cannot build the demo")?;
            return app.load_subject(scope).await;
        }
    }
    bail!(
        "The demo needs a C compiler on {}. Install gcc, as with `apt install gcc libc6-dev`.",
        target.name()
    )
}
