//! What the screen calls, upwards. `app` and `viewer` stand behind it.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::SharedState;
use crate::protocol::command::{Command, Completion, Interrupt};
use crate::protocol::debug::CodeLocation;
use crate::protocol::payload::BlobId;
use crate::protocol::playback::{Match, Playback, Query};
use crate::protocol::tool::ToolSpec;
use crate::text::{Lines, decode_owned};

/// What stands behind the screen: the live application, or a replay. No method waits, and by default none
/// does anything.
pub trait Host: Send + Sync {
    fn send(&self, _: Command) {}
    /// Bypasses the queue of commands, so that no backlog can delay it.
    fn interrupt(&self, _: Interrupt) {}
    fn blob(&self, _: &BlobId) -> Option<Vec<u8>> {
        None
    }
    /// A blob that is text.
    fn lines(&self, id: &BlobId) -> Option<Arc<Lines>> {
        self.blob(id).map(|bytes| Arc::new(Lines::new(decode_owned(bytes))))
    }
    /// `None` while live.
    fn playback(&self) -> Option<Playback> {
        None
    }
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
