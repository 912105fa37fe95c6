//! `backtrail rag`: builds, searches and looks after the knowledge store.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::{Exit, output};
use crate::app::{App, Detail, Launch};
use crate::bus::Scope;
use crate::config::Settings;
use crate::protocol::event::Actor;
use crate::protocol::knowledge::{Kind, Search};
use crate::protocol::run::Level;
use crate::rag::{Filter, Knowledge, Log, MAX_HITS, Mode, Query, Recipe};

const PREVIEW_LINES: usize = 8;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  backtrail rag build --source ~/src/firmware\n  backtrail rag query \"rotate the display\""
)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add sources to the store or bring them up to date, and fill in missing vectors
    #[command(
        after_help = "Examples:\n  backtrail rag build --source lvgl --yes\n  backtrail rag build --source . --exclude vendor/"
    )]
    Build(Build),
    /// Show what the store holds
    #[command(after_help = "Example:\n  backtrail rag info --json")]
    Info,
    /// Search the store
    #[command(after_help = "Example:\n  backtrail rag query \"rotate the display\" --kind doc")]
    Query(QueryArgs),
    /// Stream the target's journal, or a log file, into the store until interrupted
    #[command(after_help = "Example:\n  backtrail rag follow --target pi@board --unit sensord")]
    Follow {
        /// A log file on the target. Without one, the journal
        #[arg(value_name = "FILE")]
        path: Option<String>,
        /// The same, as an option
        #[arg(long, alias = "source", conflicts_with = "path")]
        file: Option<String>,
        /// Only this systemd unit of the journal
        #[arg(long, short)]
        unit: Option<String>,
        /// Read it as root
        #[arg(long)]
        sudo: bool,
        /// Stop once all that is there has been read
        #[arg(long)]
        once: bool,
    },
    /// Delete one source, or the whole store
    #[command(after_help = "Example:\n  backtrail rag delete lvgl")]
    Delete {
        /// Its name or location. Without one, the whole store goes
        #[arg(value_name = "SOURCE")]
        name: Option<String>,
        /// The same, as an option
        #[arg(long, conflicts_with = "name")]
        source: Option<String>,
    },
}

#[derive(clap::Args)]
struct Build {
    /// A folder, target:FOLDER, a git URL, the preset lvgl, or a source's name. Without one, all sources
    #[arg(long)]
    source: Vec<String>,
    /// The branch, tag or commit of a git URL
    #[arg(long = "ref", value_name = "REF", requires = "source")]
    revision: Option<String>,
    /// Take only what matches, as in .gitignore. May be repeated
    #[arg(long, value_name = "PATTERN", requires = "source")]
    include: Vec<String>,
    /// Leave out what matches. May be repeated
    #[arg(long, value_name = "PATTERN", requires = "source")]
    exclude: Vec<String>,
    /// Change the store's vectors to the embedding server's model
    #[arg(long)]
    rebuild: bool,
}

#[derive(clap::Args)]
struct QueryArgs {
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// How many hits
    #[arg(long, short, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_HITS)))]
    k: u32,
    /// Only in this source
    #[arg(long)]
    source: Option<String>,
    /// Only in paths that have this part, or match this glob
    #[arg(long)]
    path: Option<String>,
    /// Only in chunks of this kind
    #[arg(long)]
    kind: Option<Kind>,
    /// One way of searching alone
    #[arg(long, default_value = "hybrid")]
    mode: Mode,
}

pub async fn run(args: Args, mut settings: Settings) -> Result<Exit> {
    // Looking after the store is no investigation, so its recording is not kept.
    let scratch = tempfile::tempdir()?;
    settings.session_dir.get_or_insert_with(|| scratch.path().into());
    let app = App::start(settings, Launch::plain("rag", None))?;
    let printer = app.print_progress(Detail::default());
    let outcome = carry_out(args.command, &app.services().knowledge, &app.scope(Actor::User)).await;
    app.shut_down().await;
    printer.finish().await;
    let (text, data) =
        outcome.unwrap_or_else(|error| (String::new(), json!({"error": format!("{error:#}")})));
    if args.json {
        output::json(&data)?;
    } else if !text.is_empty() {
        output::line(text.trim_end());
    }
    match data["error"].as_str() {
        Some(error) => bail!("{error}"),
        None => Ok(Exit::Success),
    }
}

/// The result for a person, and for a script.
async fn carry_out(command: Command, knowledge: &Knowledge, scope: &Scope) -> Result<(String, Value)> {
    match command {
        Command::Build(Build { source, revision, include, exclude, rebuild }) => {
            let template = Recipe { source: String::new(), revision, include, exclude };
            let recipes = source.into_iter().map(|source| Recipe { source, ..template.clone() }).collect();
            let report = knowledge.build(recipes, rebuild, scope).await?;
            let info = knowledge.info().await?;
            let mut data = serde_json::to_value(&info)?;
            data["build"] = serde_json::to_value(&report)?;
            Ok((format!("{report}\n{info}"), data))
        }
        Command::Info => knowledge.info().await.map(|info| (info.to_string(), json!(info))),
        Command::Query(QueryArgs { text, k, source, path, kind, mode }) => {
            let search =
                knowledge.search(Query { text, k, filter: Filter { source, path, kind }, mode }, scope).await;
            search.warning.iter().for_each(|warning| output::warn(warning));
            Ok((listing(&search), json!(search)))
        }
        Command::Follow { path, file, unit, sudo, once } => {
            let follower = knowledge
                .follower(Log { file: path.or(file).filter(|file| file != "journal"), unit, sudo }, scope)
                .await?;
            let source = follower.name.clone();
            if !once {
                scope.notice(Level::Info, format!("Following {source}. Ctrl-C stops."));
            }
            let lines = knowledge.follow(follower, once, scope).await?;
            Ok((format!("Read {lines} lines into {source}."), json!({"source": source, "lines": lines})))
        }
        Command::Delete { name, source } => {
            let deleted = knowledge.delete(name.or(source), scope).await?;
            Ok((format!("Deleted {deleted}."), json!({ "deleted": deleted })))
        }
    }
}

fn listing(search: &Search) -> String {
    let mut text =
        String::from(if search.hits.is_empty() && search.error.is_none() { "No hits." } else { "" });
    for hit in &search.hits {
        text += &format!("{:.2}  {}  {}\n", hit.score, hit.place(), hit.heading);
        for line in hit.text.lines().filter(|line| !line.trim().is_empty()).take(PREVIEW_LINES) {
            text += &format!("      {}\n", &line[..line.floor_char_boundary(160)]);
        }
        text.push('\n');
    }
    text
}
