//! What the agent keeps between questions.

use std::sync::Arc;

use super::Role;
use super::activity::Activity;
use super::history::History;
use super::inbox::Inbox;
use super::memory::Memory;
use crate::llm::Models;
use crate::tools::Registry;

pub(super) struct Conversation {
    pub registry: Arc<Registry>,
    pub models: Arc<Models>,
    pub inbox: Arc<Inbox>,
    pub activity: Activity,
    pub history: History,
    pub memory: Memory,
    pub role: Role,
    /// From `AGENTS.md`. It is read once, so that the prompt's start stays as it is.
    pub project: Option<String>,
}
