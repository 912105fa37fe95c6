//! `backtrail demo`: builds a bundled program on the target, and asks about it as a user would.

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

struct Demo {
    /// Each with its content.
    files: &'static [(&'static str, &'static str)],
    /// It is made of the C files.
    program: &'static str,
    subject: &'static str,
    question: &'static str,
}

const CRASH: Demo = Demo {
    files: &[("greenhouse.c", include_str!("../../assets/demo/greenhouse.c"))],
    program: "greenhouse",
    subject: "greenhouse",
    question: "Why does it crash?",
};
const TEST: Demo = Demo {
    files: &[
        ("postage.c", include_str!("../../assets/demo/postage.c")),
        ("postage_test.c", include_str!("../../assets/demo/postage_test.c")),
        ("run_tests.sh", include_str!("../../assets/demo/run_tests.sh")),
    ],
    program: "postage_test",
    subject: "run_tests.sh",
    question: "Why does the test fail?",
};

/// Each file is renamed into place, so that a demo that is already running keeps its own.
const WRITE: &str = r#"set -e
mkdir -p "$1" && cd "$1"
cat > "$2.$$"
case $2 in *.sh) chmod +x "$2.$$" ;; esac
cmp -s "$2.$$" "$2" && rm "$2.$$" || mv "$2.$$" "$2""#;
const BUILD: &str = r#"program=$1 compiler=$2; shift 2
"$compiler" -g -O0 -o "$program.$$" "$@" && mv "$program.$$" "$program""#;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Which {
    /// A crash, and the write that causes it
    Crash,
    /// A red test, its cause, and the experiment that proves it
    Test,
}

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  backtrail demo --yes\n  backtrail demo test\n  backtrail demo --target pi@board"
)]
pub struct DemoArgs {
    #[arg(value_enum, default_value = "crash")]
    which: Which,
}

pub async fn run(args: DemoArgs, settings: Settings) -> Result<Exit> {
    let demo: &Demo = if let Which::Test = args.which { &TEST } else { &CRASH };
    // Over SSH a relative path starts in the account's home.
    let dir = match settings.target.host.as_str() {
        "local" => settings.dirs.cache.join("demo").to_string_lossy().into_owned(),
        _ => ".cache/backtrail/demo".into(),
    };
    let subject = Subject::Program(Invocation::new(format!("{dir}/{}", demo.subject), Vec::new()));
    let launch = Launch::plain("demo", Some(subject));
    if ide::has_terminal() {
        return ide::open(settings, launch, async |app, scope| {
            prepare(demo, &app, &dir, &scope).await?;
            app.agent.diagnose(demo.question);
            Ok(())
        })
        .await;
    }
    let app = App::start(settings, launch)?;
    let ask = async {
        prepare(demo, &app, &dir, &app.scope(Actor::System)).await?;
        app.agent.diagnose(demo.question);
        Ok(())
    };
    let report = ask::one_turn(&app, false, ask).await?;
    let had_model = app.services().settings.model.url.is_some() || app.bus.state().read().run.model.is_some();
    match ask::failure(&report) {
        // With no model, the facts that were printed are the demo.
        Some(remedy) if report.outcome == Outcome::Failed && !had_model => output::warn(&remedy.to_string()),
        Some(error) => return Err(error),
        None => {}
    }
    Ok(Exit::Success)
}

async fn prepare(demo: &Demo, app: &App, dir: &str, scope: &Scope) -> Result<()> {
    let target = app.services().targets.current();
    for compiler in ["cc", "gcc", "clang"] {
        if target.which(compiler, scope).await?.is_some() {
            for (name, content) in demo.files {
                let write = Command::script(WRITE, &[dir, *name]).stdin(*content).quiet();
                target.run(write, scope).await?.checked().context("cannot write the demo")?;
            }
            let sources: Vec<_> =
                demo.files.iter().map(|(name, _)| *name).filter(|name| name.ends_with(".c")).collect();
            let build = Command::script(BUILD, &[&[demo.program, compiler], &sources[..]].concat()).cwd(dir);
            let build =
                build.shown_as(format!("{compiler} -g -O0 -o {} {}", demo.program, sources.join(" ")));
            target.run(build, scope).await?.checked().context("cannot build the demo")?;
            return app.load_subject(scope).await;
        }
    }
    bail!(
        "The demo needs a C compiler on {}. Install gcc, as with `apt install gcc libc6-dev`.",
        target.name()
    )
}
