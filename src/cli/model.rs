//! `backtrail model`: the managed server's models, and that server by itself.

use anyhow::Result;

use super::{Exit, output};
use crate::app::{App, Detail, Launch};
use crate::bus::Scope;
use crate::config::Settings;
use crate::config::model::{CHAT_PORT, EMBEDDING_PORT};
use crate::llm::managed::{CATALOG, Managed, Purpose};
use crate::protocol::event::Actor;

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  backtrail model list\n  backtrail model serve")]
pub enum Command {
    /// List the models that can be downloaded
    #[command(after_help = "Example:\n  backtrail model list")]
    List,
    /// Install llama-server if it is missing, download a model, and print its path
    #[command(after_help = "Example:\n  backtrail model fetch Qwen3.5-4B")]
    Fetch(Choice),
    /// Do the same, and serve the model on 127.0.0.1 until interrupted
    #[command(
        after_help = "Examples:\n  backtrail model serve --embedding\n  backtrail model serve ./mine.gguf --port 8080"
    )]
    Serve {
        #[command(flatten)]
        choice: Choice,
        /// By default 53425 for chat and 53426 for embeddings
        #[arg(long)]
        port: Option<u16>,
    },
}

#[derive(clap::Args)]
pub struct Choice {
    /// A name from the list, or a GGUF file
    #[arg(value_name = "MODEL")]
    weights: Option<String>,
    /// An embedding model, not a chat model
    #[arg(long)]
    embedding: bool,
}

impl Choice {
    fn purpose(&self) -> Purpose {
        let listed = CATALOG
            .iter()
            .find(|it| self.weights.as_ref().is_some_and(|name| it.name.eq_ignore_ascii_case(name)));
        if self.embedding { Purpose::Embedding } else { listed.map_or(Purpose::Chat, |it| it.purpose) }
    }

    fn managed<'a>(&'a self, settings: &'a Settings) -> Managed<'a> {
        let configured = match self.purpose() {
            Purpose::Chat => &settings.model.managed,
            Purpose::Embedding => &settings.knowledge.managed,
        };
        Managed::new(settings, self.purpose(), self.weights.as_deref().or(configured.as_deref()))
    }
}

pub async fn run(command: Command, mut settings: Settings) -> Result<Exit> {
    let (choice, port) = match command {
        Command::List => return list(&settings),
        Command::Fetch(choice) => (choice, None),
        Command::Serve { choice, port } => {
            let usual = if choice.purpose() == Purpose::Chat { CHAT_PORT } else { EMBEDDING_PORT };
            (choice, Some(port.unwrap_or(usual)))
        }
    };
    // A download is no investigation, so its recording is not kept.
    let scratch = tempfile::tempdir()?;
    settings.session_dir.get_or_insert_with(|| scratch.path().into());
    let app = App::start(settings, Launch::plain("model", None))?;
    let printer = app.print_progress(Detail::default());
    let outcome = provide(choice.managed(&app.services().settings), port, &app.scope(Actor::User)).await;
    app.shut_down().await;
    printer.finish().await;
    outcome.map(|()| Exit::Success)
}

async fn provide(managed: Managed<'_>, port: Option<u16>, scope: &Scope) -> Result<()> {
    if port.is_none() {
        let installed = scope.cancellable(managed.install(scope)).await??;
        output::line(&installed.model.display().to_string());
        return Ok(());
    }
    let mut server = scope.cancellable(managed.start_on(port, scope)).await??;
    output::line(&format!("Serving at {}", server.url()));
    let failure = scope.cancellable(server.failure()).await;
    server.stop().await;
    failure.map_or(Ok(()), Err)
}

fn list(settings: &Settings) -> Result<Exit> {
    for weights in CATALOG {
        let file = Some(weights.file(settings)).filter(|file| file.is_file());
        let place = file.map_or("not downloaded".into(), |file| file.display().to_string());
        let purpose = format!("{:?}", weights.purpose).to_lowercase();
        output::line(&format!("{:22} {purpose:9} {:>7}  {place}", weights.name, weights.size()));
    }
    Ok(Exit::Success)
}
