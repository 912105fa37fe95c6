//! `backtrail resume`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::subject::{self, SubjectArgs};
use super::{Exit, ask, ide, output, recordings, repeat};
use crate::app::{App, Launch};
use crate::bus::Scope;
use crate::config::Settings;
use crate::gdb::Rejoined;
use crate::protocol::debug::DebugEvent;
use crate::protocol::event::{Actor, Body};
use crate::protocol::run::Level;
use crate::protocol::subject::Subject;
use crate::reports::library::Library;
use crate::reports::{Analysis, describe};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  backtrail resume last
  backtrail resume last \"and who freed it?\" --single")]
#[command(mut_args = subject::without_need_of_a_program)]
pub struct ResumeArgs {
    /// A recording's folder or name, or `last`
    #[arg(value_name = "RECORDING")]
    recording: PathBuf,
    /// Ask this next
    question: Option<String>,
    /// Answer the question and exit, as `ask` does
    #[arg(long, requires = "question")]
    single: bool,
    /// As `ask --json`
    #[arg(long, requires = "question")]
    json: bool,
    /// In place of the recorded one
    #[command(flatten)]
    subject: SubjectArgs,
}

pub async fn run(args: ResumeArgs, mut settings: Settings) -> Result<Exit> {
    let recording = recordings::open(&args.recording, &settings)?;
    ensure!(
        !recording.is_temporary(),
        "A pack cannot grow. Unpack it into a folder with `tar -xzf`, and resume that."
    );
    ensure!(!recording.is_live(), "That run is still going on. `backtrail replay` can follow it.");
    let is_plain = args.single || args.json || !ide::has_terminal();
    ensure!(
        !is_plain || args.question.is_some(),
        "The IDE needs a terminal. Without one, add the next question."
    );
    let mut report = Analysis::of(&recording)?;
    report.damage.iter().for_each(|sentence| output::warn(sentence));
    if !settings.is_target_named && !report.target.is_empty() {
        settings.target.host = report.target.clone();
    }
    // By now the id may be another process's.
    report.subject.take_if(|subject| matches!(subject, Subject::Pid { .. }));
    let subject = repeat::subject(&report, &args.subject, &mut settings)?;
    if !Library::new(&settings.dirs).made_here(&recording) {
        let what = subject.as_ref().map_or("nothing".into(), ToString::to_string);
        let question = format!(
            "This recording was made elsewhere. Connect to {}, let the model run {} there{}, and give it the recorded \
             conversation?",
            describe::verbatim(&settings.target.host),
            describe::verbatim(&what),
            repeat::starting_folder(&settings)
        );
        recordings::consent(&question, &settings).await?;
    }

    let folder = recording.events()?.filter_map(|event| match event.body {
        Body::Debug(DebugEvent::Rejoinable { folder }) => Some(folder),
        _ => None,
    });
    let folder = folder.last().filter(|_| args.subject == SubjectArgs::default());
    let subject = recordings::reveal(&subject, &recording, &settings)?;
    let launch = Launch { resumes: Some(recording), ..Launch::plain("resume", subject) };
    if let Some(question) = args.question.as_ref().filter(|_| is_plain) {
        let app = App::start(settings, launch)?;
        let ask = async {
            rejoin(&app, folder, &app.scope(Actor::System)).await?;
            app.agent.ask(question);
            Ok(())
        };
        let report = ask::one_turn(&app, args.json, ask).await?;
        return ask::failure(&report).map_or(Ok(Exit::Success), Err);
    }
    ide::open(settings, launch, async move |app, scope| {
        rejoin(&app, folder, &scope).await?;
        args.question.into_iter().for_each(|question| app.agent.ask(question));
        Ok(())
    })
    .await
}

async fn rejoin(app: &App, folder: Option<String>, scope: &Scope) -> Result<()> {
    let services = app.services();
    let rejoined = match folder {
        Some(folder) => Box::pin(services.debuggers.rejoin(&folder, services.subject.clone(), scope)).await?,
        None => Rejoined::Gone,
    };
    let why = match rejoined {
        Rejoined::WithProcess => {
            scope.notice(Level::Info, "Resumed in the same gdb, which was still waiting on the target.");
            return Ok(());
        }
        Rejoined::WithoutProcess => "The earlier gdb had no process",
        Rejoined::Gone => "The earlier gdb has ended",
        Rejoined::Failed(error) => {
            scope.notice(Level::Warning, format!("Cannot join the earlier gdb. {error:#}"));
            "The earlier gdb was not joined"
        }
    };
    app.load_subject(scope).await?;
    if services.subject.is_some() {
        scope.notice(Level::Info, format!("Resumed. {why}, so the program was loaded afresh."));
    }
    Ok(())
}
