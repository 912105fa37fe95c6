//! The system prompt and the tools: the start of every request. It changes only with the role and the store's sources.

use super::{Role, toolbox};
use crate::protocol::tool::ToolSpec;
use crate::tools::Registry;

const SYSTEM: &str = include_str!("../../assets/prompts/system.md");
const GUIDED: &str = include_str!("../../assets/prompts/guided.md");
const CHAT: &str = include_str!("../../assets/prompts/chat.md");
const KNOWLEDGE: &str = include_str!("../../assets/prompts/knowledge.md");
const MAX_NAMED_SOURCES: usize = 12;

fn joined(parts: &[&str]) -> String {
    parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn about_project(instructions: &str) -> String {
    if instructions.is_empty() {
        String::new()
    } else {
        format!("The project's AGENTS.md says:\n{instructions}")
    }
}

/// For a model that is led step by step, and so needs no tools.
pub(super) fn guided(role: &Role, project: &str) -> String {
    joined(&[GUIDED, &role.prompt, &about_project(project)])
}

pub(super) async fn prepare(registry: &Registry, role: &Role, project: &str) -> (String, Vec<ToolSpec>) {
    let project = about_project(project);
    if !registry.services.settings.model.tools {
        return (joined(&[CHAT, &project]), Vec::new());
    }
    let sources = registry.services.knowledge.info().await.unwrap_or_default().sources;
    let names: Vec<_> = sources.iter().take(MAX_NAMED_SOURCES).map(|source| source.name.as_str()).collect();
    let about_store =
        if names.is_empty() { String::new() } else { KNOWLEDGE.replace("{sources}", &names.join(", ")) };
    (
        joined(&[SYSTEM, &role.prompt, &about_store, &project]),
        toolbox::offered(registry, &role.tools, !names.is_empty()),
    )
}
