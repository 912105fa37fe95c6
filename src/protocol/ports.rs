//! Traits for the calls that go upwards. `app` wires them.

use async_trait::async_trait;
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::command::{Command, Completion, Interrupt, Playback};
use super::debug::Place;
use super::payload::BlobId;
use super::prompt::{Prompt, Reply};
use super::tool::ToolSpec;

/// What stands behind the screen: the live application, or a replay. No method waits.
pub trait Host: Send + Sync {
    fn send(&self, command: Command);
    /// Bypasses the queue of commands, so that no backlog can delay it.
    fn interrupt(&self, what: Interrupt);
    fn blob(&self, id: &BlobId) -> Option<Vec<u8>>;
    /// `None` while live.
    fn playback(&self) -> Option<Playback>;
    /// What `/TOOL_NAME` can call.
    fn tools(&self) -> Vec<ToolSpec> {
        Vec::new()
    }
    /// The program's source files, and its functions.
    fn places(&self) -> BoxFuture<'static, Vec<Place>> {
        Box::pin(std::future::ready(Vec::new()))
    }
    /// Gives nothing when the target cannot answer in time.
    fn complete(&self, _: Completion) -> BoxFuture<'static, Vec<String>> {
        Box::pin(std::future::ready(Vec::new()))
    }
}

/// Asks the person, in the IDE or on the terminal.
#[async_trait]
pub trait Prompter: Send + Sync {
    async fn ask(&self, prompt: Prompt, cancel: &CancellationToken) -> Reply;
}

/// The prompter of a run with no terminal.
pub struct Nobody;

#[async_trait]
impl Prompter for Nobody {
    async fn ask(&self, _: Prompt, _: &CancellationToken) -> Reply {
        Reply::Nobody
    }
}
