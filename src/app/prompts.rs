//! Puts a prompt to the person, wherever they are, and records that it was asked.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::terminal_prompt;
use crate::bus::Scope;
use crate::protocol::ports::Prompter;
use crate::protocol::prompt::{Prompt, PromptId, Reply};
use crate::protocol::run::RunEvent;

/// A prompt that is left alone for this long counts as dismissed.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Copy, PartialEq)]
pub enum Asking {
    InIde,
    OnTerminal,
    Nobody,
}

impl Asking {
    pub fn on_terminal_if_any() -> Self {
        if std::io::stdin().is_terminal() && std::io::stderr().is_terminal() {
            Self::OnTerminal
        } else {
            Self::Nobody
        }
    }
}

pub struct Prompts {
    scope: Scope,
    asking: Asking,
    waiting: Mutex<HashMap<PromptId, oneshot::Sender<Reply>>>,
}

impl Prompts {
    pub fn new(scope: Scope, asking: Asking) -> Self {
        Self { scope, asking, waiting: Mutex::default() }
    }

    /// The IDE's reply to a prompt that it showed.
    pub fn reply(&self, id: PromptId, reply: Reply) {
        if let Some(waiter) = self.waiting().remove(&id) {
            let _ = waiter.send(reply);
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<PromptId, oneshot::Sender<Reply>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Prompter for Prompts {
    async fn ask(&self, prompt: Prompt, cancel: &CancellationToken) -> Reply {
        if self.asking == Asking::Nobody {
            return Reply::Nobody;
        }
        let mut open = Open { prompts: self, id: self.scope.bus.next_id(), choice: None };
        let (waiter, from_ide) = oneshot::channel();
        self.waiting().insert(open.id, waiter);
        self.scope.emit(RunEvent::PromptOpened { id: open.id, prompt: prompt.clone() });
        let reply = async {
            if self.asking == Asking::InIde {
                return from_ide.await.unwrap_or(Reply::Dismissed);
            }
            // What led to the prompt is printed first.
            self.scope.bus.flush().await;
            terminal_prompt::ask(prompt).await
        };
        let reply = cancel.run_until_cancelled(tokio::time::timeout(PATIENCE, reply)).await;
        let reply = reply.and_then(Result::ok).unwrap_or(Reply::Dismissed);
        if let Reply::Chose(key) = reply {
            open.choice = Some(key);
        }
        reply
    }
}

/// Closes the prompt even when the asker is dropped in mid-wait.
struct Open<'a> {
    prompts: &'a Prompts,
    id: PromptId,
    choice: Option<char>,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.prompts.waiting().remove(&self.id);
        self.prompts.scope.emit(RunEvent::PromptClosed { id: self.id, choice: self.choice });
    }
}
