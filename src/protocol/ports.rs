//! Traits for the calls that go upwards. `app` wires them.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::command::{Command, Completion, Interrupt};
use super::debug::CodeLocation;
use super::payload::BlobId;
use super::playback::{Match, Playback, Query};
use super::prompt::{Prompt, Reply};
use super::tool::ToolSpec;
use crate::state::SharedState;
use crate::text::{Lines, decode_owned};

/// What stands behind the screen: the live application, or a replay. No method waits.
pub trait Host: Send + Sync {
    fn send(&self, command: Command);
    /// Bypasses the queue of commands, so that no backlog can delay it.
    fn interrupt(&self, what: Interrupt);
    fn blob(&self, id: &BlobId) -> Option<Vec<u8>>;
    /// A blob that is text.
    fn lines(&self, id: &BlobId) -> Option<Arc<Lines>> {
        self.blob(id).map(|bytes| Arc::new(Lines::new(decode_owned(bytes))))
    }
    /// `None` while live.
    fn playback(&self) -> Option<Playback>;
    /// In a live run, the state to show while there is a playback.
    fn past(&self) -> Option<SharedState> {
        None
    }
    fn look_up(&self, _: Query) -> BoxFuture<'static, anyhow::Result<Vec<Match>>> {
        Box::pin(std::future::ready(Ok(Vec::new())))
    }
    /// The URL of `--share`.
    fn shared_at(&self) -> Option<String> {
        None
    }
    /// What `/TOOL_NAME` can call.
    fn tools(&self) -> Vec<ToolSpec> {
        Vec::new()
    }
    /// The program's source files, and its functions.
    fn places(&self) -> BoxFuture<'static, Vec<CodeLocation>> {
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
