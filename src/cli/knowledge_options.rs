//! The options of the knowledge store. Every command has them, since the agent searches too.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::config::Settings;
use crate::config::knowledge::Family;
use crate::config::model::EMBEDDING_PORT;

#[derive(clap::Args)]
pub struct KnowledgeOptions {
    /// The knowledge store, in place of knowledge.db in the XDG data folder
    #[arg(long, global = true, env = "BACKTRAIL_DB", value_name = "FILE")]
    db: Option<PathBuf>,
    /// An OpenAI-compatible embedding server. Its key goes in BACKTRAIL_EMBED_API_KEY
    #[arg(long, global = true, env = "BACKTRAIL_EMBED_URL", value_name = "URL")]
    embed_url: Option<String>,
    /// The embedding model to ask for
    #[arg(long, global = true, env = "BACKTRAIL_EMBED_MODEL", value_name = "NAME")]
    embed_model: Option<String>,
    /// The prefixes that the embedding model expects. By default its name decides
    #[arg(long, global = true, env = "BACKTRAIL_EMBED_FAMILY", value_name = "FAMILY")]
    embed_family: Option<Family>,
}

impl KnowledgeOptions {
    pub fn apply(&self, settings: &mut Settings) -> Result<()> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let number = |name| {
            let parse =
                |text: String| text.trim().parse::<u32>().with_context(|| format!("{name} must be a number"));
            variable(name).map(parse).transpose()
        };
        let (host, port) = (variable("LLAMA_DEBUGGER_EMBED_HOST"), number("LLAMA_DEBUGGER_EMBED_PORT")?);
        let url = (host.is_some() || port.is_some())
            .then(|| address(host.as_deref(), port.unwrap_or(EMBEDDING_PORT.into())));
        let it = &mut settings.knowledge;
        it.db = self.db.clone().or(variable("LLAMA_DEBUGGER_VECTORDB").map(Into::into)).or(it.db.take());
        it.embed_url = self.embed_url.clone().or(url).or(it.embed_url.take());
        it.embed_model = self.embed_model.clone().or(it.embed_model.take());
        it.embed_family = self.embed_family.or(it.embed_family);
        it.embed_api_key = variable("BACKTRAIL_EMBED_API_KEY").or(it.embed_api_key.take());
        it.text_chars =
            number("LLAMA_DEBUGGER_RAG_TEXT_CHARS")?.map_or(it.text_chars, |chars| chars as usize);
        Ok(())
    }
}

/// `HOST:PORT` as a URL has it. The host is this machine by default.
pub(super) fn address(host: Option<&str>, port: u32) -> String {
    match host.unwrap_or("127.0.0.1") {
        host if host.parse::<std::net::Ipv6Addr>().is_ok() => format!("[{host}]:{port}"),
        host => format!("{host}:{port}"),
    }
}
