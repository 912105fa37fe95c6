//! A connection that is up, and what its making shares with its login.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use russh::client::{self, Handle};
use russh::keys::{PublicKey, PublicKeyOrCertificate};
use tokio::process::Child;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::known_hosts::{KnownHost, Verdict};
use crate::bus::Scope;
use crate::exec::lock;
use crate::protocol::ports::Prompter;
use crate::protocol::prompt::{Input, Prompt, Reply};

/// A failure that may pass by itself, unlike a refused key or login.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unreachable(pub String);

pub(super) struct Asker<'a> {
    pub prompter: &'a dyn Prompter,
    pub scope: &'a Scope,
}

impl Asker<'_> {
    pub async fn ask(&self, prompt: Prompt) -> Reply {
        let is_secret = prompt.input == Input::Secret;
        let reply = self.prompter.ask(prompt, &self.scope.cancel).await;
        if let (Reply::Typed(text), true) = (&reply, is_secret) {
            self.scope.bus.secrets().conceal(text);
        }
        reply
    }
}

pub(super) struct Session {
    pub handle: Handle<Client>,
    /// Fires when the connection has ended, for whatever reason.
    pub ended: CancellationToken,
    pub is_dropbear: bool,
    pub _proxy: Option<Child>,
    pub _jump: Option<Arc<Session>>,
}

pub(super) struct Client {
    pub known: KnownHost,
    pub accepted: Option<PublicKey>,
    pub verdict: Arc<Mutex<Option<Result<Verdict>>>>,
    pub is_dropbear: Arc<AtomicBool>,
    pub _ended: DropGuard,
}

impl client::Handler for Client {
    type Error = russh::Error;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let verdict = match (self.known.judge(offered), &self.accepted) {
            (Ok(Verdict::Unknown(key)), Some(accepted)) if key.key_data() == accepted.key_data() => {
                Ok(Verdict::Trusted)
            }
            (Ok(Verdict::Unknown(_)), Some(_)) => Err(anyhow!(
                "The host key has changed since it was accepted in this run, so the connection is refused. If \
                 that is expected, start backtrail again."
            )),
            (verdict, _) => verdict,
        };
        let is_trusted = matches!(verdict, Ok(Verdict::Trusted));
        *lock(&self.verdict) = Some(verdict);
        Ok(is_trusted)
    }

    async fn kex_done(
        &mut self,
        _: Option<&[u8]>,
        _: &russh::Names,
        session: &mut client::Session,
    ) -> Result<(), Self::Error> {
        self.is_dropbear.store(session.remote_sshid().starts_with(b"SSH-2.0-dropbear"), Ordering::Relaxed);
        Ok(())
    }
}
