//! A llama-server of backtrail's own: installed, given a model and run when the user has none.

mod build;
mod catalog;
mod convert;
mod download;
mod hub;
mod install;
mod python;
mod release;
mod server;
mod tether;

pub use catalog::{CATALOG, Purpose, Weights};
pub use server::{Installed, Server};

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

use crate::bus::{CacheLock, Scope};
use crate::config::Settings;
use crate::protocol::ports::Prompter;
use crate::protocol::prompt::{Prompt, Reply};
use crate::protocol::run::Level;
use crate::text;
use convert::Precision;

pub struct Managed<'a> {
    settings: &'a Settings,
    purpose: Purpose,
    /// A name in the catalog or a file. Without one, the purpose's default and then its fallback.
    choice: Option<&'a str>,
}

impl<'a> Managed<'a> {
    pub fn new(settings: &'a Settings, purpose: Purpose, choice: Option<&'a str>) -> Self {
        Self { settings, purpose, choice }
    }

    /// What is there already, if it is enough to start a server.
    pub fn installed(&self) -> Result<Option<Installed>> {
        let found = install::find(self.settings)?.zip(self.model_on_disk()?);
        Ok(found.map(|(program, (model, weights))| Installed { program, model, weights }))
    }

    /// Gets the user's consent if anything must be downloaded. The error names the other ways to a model.
    pub async fn ask_first(&self, prompter: &dyn Prompter, scope: &Scope) -> Result<()> {
        if self.settings.model.yes || self.installed()?.is_some() {
            return Ok(());
        }
        let (kind, flag) = match self.purpose {
            Purpose::Chat => ("model", "--model-url"),
            Purpose::Embedding => ("embedding", "--embed-url"),
        };
        let title = format!("No {kind} server was found. Set one up on this machine?");
        let offer = Prompt::choose(title, self.plan()?, &[('y', "set it up"), ('n', "not now")]);
        let offer = Prompt { is_offer: true, ..offer };
        let size = self.candidates()?.first().map(|it| format!(" ({}, {})", it.name, it.size()));
        match prompter.ask(offer, &scope.cancel).await {
            Reply::Chose('y') => Ok(()),
            _ => bail!(
                "No {kind} server was found. Start llama-server, Ollama or LM Studio, name a server with \
                 {flag}, or pass --yes to have one set up{}.",
                size.unwrap_or_default()
            ),
        }
    }

    /// Installs and downloads what is missing. A slow llama-server that backtrail installed earlier is replaced.
    pub async fn install(&self, scope: &Scope) -> Result<Installed> {
        let _lock = CacheLock::take(&self.settings.dirs.cache, "setup.lock", "download", scope).await?;
        let program = match install::find(self.settings)? {
            Some(program) if !self.is_too_slow(&program)? => program,
            present => install::install(self.needs_speed()?, present, self.settings, scope).await?,
        };
        let (model, weights) = match self.model_on_disk()? {
            Some(found) => found,
            None => self.download(&program, scope).await?,
        };
        Ok(Installed { program, model, weights })
    }

    fn needs_speed(&self) -> Result<bool> {
        Ok(self.purpose == Purpose::Chat && self.candidates()?.first().is_none_or(|it| it.is_heavy()))
    }

    fn is_too_slow(&self, program: &Path) -> Result<bool> {
        Ok(self.needs_speed()? && install::is_worth_replacing(program, self.settings))
    }

    /// Starts a private server on a free port.
    pub async fn start(&self, scope: &Scope) -> Result<Server> {
        self.start_on(None, scope).await
    }

    /// With a port, the server is for any program on this machine, and has no key.
    pub async fn start_on(&self, port: Option<u16>, scope: &Scope) -> Result<Server> {
        let installed = match self.installed()? {
            Some(installed) => installed,
            None => self.install(scope).await?,
        };
        if self.is_too_slow(&installed.program)? {
            let text = "This llama-server is not built for your CPU. `backtrail model fetch` tries for a faster one.";
            scope.notice(Level::Info, text);
        }
        Server::start(&installed, self.purpose, port, self.settings, scope).await
    }

    /// Best first. Empty when the choice is a file.
    fn candidates(&self) -> Result<Vec<&'static Weights>> {
        let mut fitting = CATALOG.iter().filter(|it| it.purpose == self.purpose);
        let Some(choice) = self.choice else { return Ok(fitting.filter(|it| it.automatic).collect()) };
        if let Some(weights) = fitting.clone().find(|it| it.name.eq_ignore_ascii_case(choice)) {
            return Ok(vec![weights]);
        }
        if Path::new(choice).is_file() {
            return Ok(Vec::new());
        }
        let hint = text::did_you_mean(choice, fitting.by_ref().map(|it| it.name));
        bail!("`{choice}` is neither a GGUF file nor a model that `backtrail model list` shows.{hint}")
    }

    fn model_on_disk(&self) -> Result<Option<(PathBuf, Option<&'static Weights>)>> {
        let candidates = self.candidates()?;
        if candidates.is_empty() {
            return Ok(self.choice.map(|file| (file.into(), None)));
        }
        let mut files = candidates.into_iter().map(|it| (it.file(self.settings), Some(it)));
        Ok(files.find(|(file, _)| file.is_file()))
    }

    async fn download(&self, program: &Path, scope: &Scope) -> Result<(PathBuf, Option<&'static Weights>)> {
        let mut candidates = self.candidates()?.into_iter().peekable();
        while let Some(weights) = candidates.next() {
            // Only a model that the hub does not give falls back. A broken download resumes next time.
            match (hub::locate(weights).await, candidates.peek()) {
                (Ok(files), _) => {
                    let file = weights.file(self.settings);
                    let is_fast = weights.is_heavy() && !install::is_generic(program);
                    let precision = if is_fast { Precision::FourBits } else { Precision::EightBits };
                    hub::fetch(weights, &files, &file, precision, scope).await?;
                    return Ok((file, Some(weights)));
                }
                (Err(error), Some(next)) => {
                    let (name, size) = (next.name, next.size());
                    let text =
                        format!("{} cannot be had: {error:#}. Taking {name} ({size}) instead.", weights.name);
                    scope.notice(Level::Warning, text);
                }
                (Err(error), None) => bail!(
                    "{} cannot be had: {error:#}. Check the network, or name a GGUF file as `managed` in the \
                     config.",
                    weights.name
                ),
            }
        }
        Err(anyhow!("There is no model to download."))
    }

    fn plan(&self) -> Result<String> {
        let mut lines = Vec::new();
        if self.model_on_disk()?.is_none() {
            for (rank, weights) in self.candidates()?.into_iter().enumerate() {
                let lead = if rank == 0 { "Downloads" } else { "If that cannot be had, downloads" };
                lines.push(format!("{lead} {} ({}).", weights.name, weights.size()));
            }
        }
        if install::find(self.settings)?.map_or(Ok(true), |program| self.is_too_slow(&program))? {
            // A small screen shows only the first lines at once, which must have both sizes.
            lines.insert(
                lines.len().min(1),
                format!("Installs llama-server {}.", install::plan(self.needs_speed()?)),
            );
        }
        lines.push(format!("Files go in {}.", self.settings.dirs.cache.display()));
        lines.push("The server listens on 127.0.0.1 only, and ends with backtrail.".into());
        Ok(lines.join("\n"))
    }
}
