//! A running llama-server, on loopback.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::process::Command;

use super::tether::Tethered;
use super::{Purpose, Weights, release};
use crate::bus::Scope;
use crate::config::Settings;
use crate::llm::endpoint::Endpoint;
use crate::llm::probe::GLANCE;
use crate::protocol::payload::hex;

/// All that a server needs, on the disk.
pub struct Installed {
    pub program: PathBuf,
    pub model: PathBuf,
    /// `None` for the user's own file.
    pub(super) weights: Option<&'static Weights>,
}

const EMBEDDING_SLOTS: u64 = 4;
/// It is on by default, and on a CPU it slows the model down as the prompt grows.
const FLASH_ATTENTION: &str = "LLAMA_ARG_FLASH_ATTN";

pub struct Server {
    pub(in crate::llm) endpoint: Endpoint,
    process: Tethered,
}

impl Server {
    pub(super) async fn start(
        installed: &Installed,
        purpose: Purpose,
        port: Option<u16>,
        settings: &Settings,
        scope: &Scope,
    ) -> Result<Self> {
        let name = installed.model.file_stem().unwrap_or_default().to_string_lossy();
        let _progress = scope.progress(format!("Loading {name}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).with_context(|| {
            format!("cannot listen on port {}. Choose another with --port", port.unwrap_or(0))
        })?;
        let address = listener.local_addr()?;
        drop(listener);
        let mut command = Tethered::command_ended_by("KILL", &installed.program);
        command.args(["--host", "127.0.0.1", "--port", &address.port().to_string(), "--alias", &name]);
        configure(&mut command, installed, purpose, settings)?;
        // Other users and web pages can reach loopback too. In the environment, `ps` does not show the key.
        let key = port.is_none().then(new_key).transpose()?;
        command.envs(key.iter().map(|key| ("LLAMA_API_KEY", key)));

        let log = settings.dirs.state.join(format!("llama-server-{purpose:?}.log").to_lowercase());
        let _ = std::fs::create_dir_all(&settings.dirs.state).and_then(|()| std::fs::remove_file(&log));
        let file = File::options().read(true).append(true).create(true).open(&log);
        let mut process = Tethered::spawn(&mut command, file.or_else(|_| tempfile::tempfile())?)?;
        let patience = Duration::from_secs(settings.model.timeout_seconds);
        let endpoint = Endpoint::new(&address.to_string(), key.as_deref(), patience)?;
        let healthy = async {
            while endpoint.with_patience(GLANCE).get("/health").await.is_err() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let (log, model) = (log.display(), installed.model.display());
        tokio::select! {
            loaded = tokio::time::timeout(endpoint.patience, healthy) => {
                loaded.with_context(|| format!("llama-server did not load {model} in time. See {log}"))?;
            }
            status = process.wait() => bail!(
                "llama-server could not load {model}: {}\nUpdate llama.cpp if it is old, or delete the model if it \
                 is damaged. The whole log is {log}.",
                process.last_words(status?)
            ),
        }
        Ok(Self { endpoint, process })
    }

    pub fn url(&self) -> String {
        self.endpoint.shown()
    }

    /// Waits until the server ends by itself, which is always a fault.
    pub async fn failure(&mut self) -> anyhow::Error {
        match self.process.wait().await {
            Ok(status) => anyhow!("llama-server stopped: {}", self.process.last_words(status)),
            Err(error) => error,
        }
    }

    pub async fn stop(self) {
        self.process.stop().await;
    }
}

fn configure(
    command: &mut Command,
    installed: &Installed,
    purpose: Purpose,
    settings: &Settings,
) -> Result<()> {
    let weights = installed.weights;
    command.arg("--model").arg(&installed.model).args(weights.map(|it| it.flags).unwrap_or_default());
    match purpose {
        Purpose::Chat => {
            let window = settings.model.window.or(weights.map(|it| it.window)).unwrap_or(16_384);
            command.args(["--ctx-size", &window.to_string(), "--parallel", "1", "--jinja"]);
            // Progress is reported, and a closed connection noticed, once a batch.
            command.args(["--reasoning-format", "deepseek", "--batch-size", "256"]);
            if !release::has_gpu() && std::env::var_os(FLASH_ATTENTION).is_none() {
                command.env(FLASH_ATTENTION, "off");
            }
        }
        Purpose::Embedding => {
            // An input must fit in one slot and in one physical batch.
            let window = weights.map_or(2048, |it| it.window);
            let (batch, all) = (window.to_string(), (window * EMBEDDING_SLOTS).to_string());
            command.args(["--embeddings", "--parallel", &EMBEDDING_SLOTS.to_string(), "--ctx-size", &all]);
            command.args(["--batch-size", &batch, "--ubatch-size", &batch]).env("LLAMA_ARG_CACHE_RAM", "0");
        }
    }
    if let Some(text) = weights.and_then(|it| it.template) {
        let template = installed.model.with_extension("jinja");
        if std::fs::read_to_string(&template).ok().as_deref() != Some(text) {
            std::fs::write(&template, text)?;
        }
        command.arg("--chat-template-file").arg(template);
    }
    Ok(())
}

fn new_key() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("The system gives no random bytes: {error}"))?;
    Ok(hex(&bytes))
}
