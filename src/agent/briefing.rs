//! The system prompt and the tools: the start of every request, which changes only when the store's sources do.

use super::toolbox;
use crate::protocol::tool::ToolSpec;
use crate::tools::Registry;

const SYSTEM: &str = include_str!("../../assets/prompts/system.md");
const CHAT: &str = include_str!("../../assets/prompts/chat.md");
const KNOWLEDGE: &str = include_str!("../../assets/prompts/knowledge.md");
const MAX_NAMED_SOURCES: usize = 12;

pub(super) async fn prepare(registry: &Registry) -> (String, Vec<ToolSpec>) {
    if !registry.services.settings.model.tools {
        return (CHAT.trim_end().into(), Vec::new());
    }
    let sources = registry.services.knowledge.info().await.unwrap_or_default().sources;
    let names: Vec<_> = sources.iter().take(MAX_NAMED_SOURCES).map(|source| source.name.as_str()).collect();
    let about_store =
        if names.is_empty() { String::new() } else { KNOWLEDGE.replace("{sources}", &names.join(", ")) };
    (format!("{SYSTEM}{about_store}").trim_end().into(), toolbox::offered(registry, !names.is_empty()))
}
