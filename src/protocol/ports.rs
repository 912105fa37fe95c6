//! How a lower layer asks the person. `app` wires it.

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::prompt::{Prompt, Reply};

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
