//! Logs in: keys, the agent, keyboard-interactive and passwords, in whatever mix the server wants.

mod by_key;
mod by_typing;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use russh::MethodKind;
use russh::client::{AuthResult, Handle};
use russh::keys::PrivateKey;

use super::route::Hop;
use super::session::{Asker, Client, Unreachable};

pub const PASSWORD_VARIABLE: &str = "BACKTRAIL_SSH_PASSWORD";
const ATTEMPTS: usize = 3;
/// An agent may wait for a touch or a click.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// What the user gave, kept in memory so that a reconnect asks nothing.
#[derive(Default)]
pub(super) struct Credentials {
    /// By `USER@HOST:PORT`, so that no host is sent another's.
    pub passwords: HashMap<String, String>,
    unlocked: HashMap<PathBuf, Arc<PrivateKey>>,
    /// Keys that could not be used, with the reason, until the next connection.
    pub passed_over: HashMap<String, String>,
}

pub(super) enum Outcome {
    In,
    /// Something is known now that needs a fresh connection.
    Again,
}

pub(super) struct Login<'a> {
    handle: &'a mut Handle<Client>,
    hop: &'a Hop,
    credentials: &'a mut Credentials,
    asker: &'a Asker<'a>,
    name: String,
    offered: Vec<MethodKind>,
    /// What went wrong on the way, for the error.
    notes: Vec<String>,
    is_in: bool,
    /// The last step passed, and the server wants another.
    is_partly_in: bool,
    needs_redial: bool,
}

async fn reply<T>(request: impl Future<Output = T>) -> Result<T> {
    let late = |_| Unreachable("The server did not answer the login in 60 s.".into()).into();
    tokio::time::timeout(REPLY_TIMEOUT, request).await.map_err(late)
}

impl<'a> Login<'a> {
    pub fn new(
        handle: &'a mut Handle<Client>,
        hop: &'a Hop,
        credentials: &'a mut Credentials,
        asker: &'a Asker<'a>,
    ) -> Self {
        let (name, notes) = (hop.address().to_string(), credentials.passed_over.values().cloned().collect());
        let (is_in, is_partly_in, needs_redial) = (false, false, false);
        Self {
            handle,
            hop,
            credentials,
            asker,
            name,
            offered: Vec::new(),
            notes,
            is_in,
            is_partly_in,
            needs_redial,
        }
    }

    pub async fn run(mut self) -> Result<Outcome> {
        let first = reply(self.handle.authenticate_none(&self.hop.user)).await??;
        self.passed(first);
        let mut left = self.hop.methods.clone();
        // Many keys can use up the server's tries before a known password has its turn.
        if self.credentials.passwords.contains_key(&self.name) && !self.hop.named_identities {
            left.sort_by_key(|method| method == "publickey");
        }
        let mut seen: HashSet<&str> = HashSet::new();
        while !self.is_in && !self.needs_redial && !self.handle.is_closed() {
            seen.extend(self.offered.iter().map(<&str>::from));
            let is_offered = |method: &String| self.offered.iter().any(|kind| <&str>::from(kind) == method);
            let Some(index) = left.iter().position(is_offered) else { break };
            self.is_partly_in = false;
            let attempt = match left.remove(index).as_str() {
                "publickey" => self.by_keys().await,
                "password" => self.by_password().await,
                _ => self.by_challenges().await,
            };
            match attempt {
                Err(error) if error.is::<russh::Error>() => break,
                other => other?,
            }
            if self.is_partly_in {
                left.clone_from(&self.hop.methods);
            }
        }
        match (self.is_in, self.needs_redial) {
            (true, _) => Ok(Outcome::In),
            (_, true) => Ok(Outcome::Again),
            _ => Err(self.refusal(&seen)),
        }
    }

    fn refusal(&self, offered: &HashSet<&str>) -> anyhow::Error {
        if offered.is_empty() {
            return Unreachable(format!("{} closed the connection before the login.", self.name)).into();
        }
        let mut remedies = vec!["check the user's name".to_string()];
        if offered.contains("publickey") {
            remedies.push("name an authorised key with --identity or add it to ssh-agent".into());
        }
        if offered.contains("password") || offered.contains("keyboard-interactive") {
            remedies.push(format!("give the password (without a terminal, in {PASSWORD_VARIABLE})"));
        }
        let mut notes = self.notes.clone();
        if self.handle.is_closed() {
            notes.push("the server hung up, after too many tries or too long a wait".into());
        }
        let notes = if notes.is_empty() { String::new() } else { format!(": {}", notes.join("; ")) };
        anyhow!("{} refused the login{notes}. To get in, {}.", self.name, remedies.join(", or "))
    }

    /// Whether this method is done with.
    fn passed(&mut self, result: AuthResult) -> bool {
        match result {
            AuthResult::Success => self.is_in = true,
            AuthResult::Failure { remaining_methods, partial_success } => {
                (self.offered, self.is_partly_in) = (remaining_methods.to_vec(), partial_success);
            }
        }
        self.is_in || self.is_partly_in
    }

    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

fn retry_hint(attempt: usize) -> &'static str {
    if attempt == 0 { "It is kept in memory for this run." } else { "Wrong. Try again." }
}
