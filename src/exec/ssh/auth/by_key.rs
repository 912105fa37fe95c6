//! Logs in with key files and ssh-agent.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use tokio::net::UnixStream;

use super::{ATTEMPTS, Login, reply, retry_hint};
use crate::exec::ssh::keys::{self, KeyFile, Private};
use crate::protocol::prompt::{Input, Prompt, Reply};

const PASSPHRASE_VARIABLE: &str = "BACKTRAIL_SSH_PASSPHRASE";
const AGENT_TIMEOUT: Duration = Duration::from_secs(5);

type Agent = AgentClient<UnixStream>;

impl Login<'_> {
    pub(super) async fn by_keys(&mut self) -> Result<()> {
        let mut files = Vec::new();
        for path in self.hop.identities.iter().filter(|path| self.hop.named_identities || path.exists()) {
            match KeyFile::read(path) {
                Ok(file) => files.push(file),
                Err(error) => self.notes.push(format!("cannot use {}: {error}", path.display())),
            }
        }
        let (mut agent, held) = open_agent(self.hop.agent.as_deref()).await.unzip();
        let is_same = |file: &KeyFile, held: &AgentIdentity| {
            file.public.as_ref().is_some_and(|key| key.key_data() == held.public_key().key_data())
        };
        let (named, others): (Vec<_>, Vec<_>) =
            held.into_iter().flatten().partition(|held| files.iter().any(|file| is_same(file, held)));
        let (ready, locked): (Vec<_>, Vec<_>) = files.iter().partition(|file| self.private(file).is_some());
        if files.is_empty() && others.is_empty() {
            self.note("no key was found".into());
        }
        for file in &ready {
            if self.by_file(file).await? {
                return Ok(());
            }
        }
        let is_tried = |held: &&AgentIdentity| {
            matches!(held, AgentIdentity::PublicKey { .. }) && ready.iter().any(|file| is_same(file, held))
        };
        let others = others.iter().filter(|_| !self.hop.identities_only);
        for held in named.iter().filter(|held| !is_tried(held)).chain(others).collect::<Vec<_>>() {
            let Some(agent) = &mut agent else { break };
            let certificates = match (held, files.iter().find(|file| is_same(file, held))) {
                (AgentIdentity::Certificate { .. }, _) => Vec::new(),
                (_, Some(file)) => file.certificates(&self.hop.certificates),
                (_, None) => keys::certificates_for(&held.public_key(), &self.hop.certificates),
            };
            for offered in certificates.into_iter().map(AgentIdentity::from).chain([held.clone()]) {
                if self.by_agent(agent, held, offered).await? {
                    return Ok(());
                }
            }
        }
        for file in locked.into_iter().filter(|file| !named.iter().any(|held| is_same(file, held))) {
            if self.by_locked_file(file).await? {
                return Ok(());
            }
        }
        Ok(())
    }

    fn private(&self, file: &KeyFile) -> Option<Arc<PrivateKey>> {
        match &file.private {
            Private::Ready(key) => Some(key.clone()),
            _ => self.credentials.unlocked.get(&file.path).cloned(),
        }
    }

    async fn rsa_hash(&self, key: &PublicKey) -> Result<Option<HashAlg>> {
        if !key.algorithm().is_rsa() {
            return Ok(None);
        }
        // A server that does not say is old enough to know only SHA-1.
        Ok(reply(self.handle.best_supported_rsa_hash()).await??.flatten())
    }

    async fn by_file(&mut self, file: &KeyFile) -> Result<bool> {
        let Some(key) = self.private(file) else { return Ok(false) };
        let key = PrivateKeyWithHashAlg::new(key.clone(), self.rsa_hash(key.public_key()).await?);
        for certificate in file.certificates(&self.hop.certificates) {
            let request = self.handle.authenticate_openssh_cert(&self.hop.user, key.clone(), certificate);
            let result = reply(request).await??;
            if self.passed(result) {
                return Ok(true);
            }
        }
        let result = reply(self.handle.authenticate_publickey(&self.hop.user, key)).await??;
        let passed = self.passed(result);
        if !passed {
            self.note(format!("the key {} is not accepted", file.path.display()));
        }
        Ok(passed)
    }

    /// `offered` is what the agent holds, or a certificate for that.
    async fn by_agent(
        &mut self,
        agent: &mut Agent,
        held: &AgentIdentity,
        offered: AgentIdentity,
    ) -> Result<bool> {
        let id = held.public_key().fingerprint(HashAlg::Sha256).to_string();
        if self.credentials.passed_over.contains_key(&id) || self.handle.is_closed() {
            return Ok(false);
        }
        let (user, hash) = (&self.hop.user, self.rsa_hash(&held.public_key()).await?);
        let agent = &mut AgentSigner { agent, held };
        let result = match offered {
            AgentIdentity::PublicKey { key, .. } => {
                reply(self.handle.authenticate_publickey_with(user, key, hash, agent)).await?
            }
            AgentIdentity::Certificate { certificate, .. } => {
                reply(self.handle.authenticate_certificate_with(user, certificate, hash, agent)).await?
            }
        };
        let Ok(result) = result else {
            // The connection still waits for that signature.
            self.credentials.passed_over.insert(id.clone(), format!("ssh-agent would not sign with {id}"));
            self.needs_redial = true;
            return Ok(true);
        };
        let passed = self.passed(result);
        if !passed {
            self.note("no key of ssh-agent is accepted".into());
        }
        Ok(passed)
    }

    /// Asks for the passphrase only if the server would take the key.
    async fn by_locked_file(&mut self, file: &KeyFile) -> Result<bool> {
        let shown = file.path.display().to_string();
        if matches!(file.private, Private::Elsewhere) {
            self.note(format!(
                "{shown} is a public key or a hardware key, and ssh-agent does not hold it: use ssh-add"
            ));
            return Ok(false);
        }
        if self.credentials.passed_over.contains_key(&shown) || self.handle.is_closed() {
            return Ok(false);
        }
        if let Some(key) =
            file.public.clone().filter(|_| file.certificates(&self.hop.certificates).is_empty())
        {
            let hash = self.rsa_hash(&key).await?;
            let probe =
                reply(self.handle.authenticate_publickey_with(&self.hop.user, key, hash, &mut Probe)).await?;
            if let Ok(result) = probe {
                self.note(format!("the key {shown} is not accepted"));
                return Ok(self.passed(result));
            }
        }
        match self.unlock(&file.path).await? {
            Ok(key) => drop(self.credentials.unlocked.insert(file.path.clone(), key)),
            Err(why) => drop(self.credentials.passed_over.insert(shown.clone(), format!("{shown} {why}"))),
        }
        self.needs_redial = true;
        Ok(true)
    }

    async fn unlock(&self, path: &Path) -> Result<Result<Arc<PrivateKey>, String>> {
        if let Some(passphrase) = crate::exec::secret_variable(PASSPHRASE_VARIABLE, &self.asker.scope.bus) {
            let key = keys::decrypt(path, passphrase).await?;
            return Ok(key.ok_or_else(|| format!("does not open with {PASSPHRASE_VARIABLE}")));
        }
        for attempt in 0..ATTEMPTS {
            let title = format!("Passphrase for the key {}", path.display());
            match self.asker.ask(Prompt::new(title, retry_hint(attempt), Input::Secret)).await {
                Reply::Typed(passphrase) if !passphrase.is_empty() => {
                    if let Some(key) = keys::decrypt(path, passphrase).await? {
                        return Ok(Ok(key));
                    }
                }
                Reply::Nobody => {
                    return Ok(Err(format!(
                        "needs its passphrase: use ssh-add, or set {PASSPHRASE_VARIABLE}"
                    )));
                }
                _ => return Ok(Err("stayed locked".into())),
            }
        }
        Ok(Err("did not open with the passphrase".into()))
    }
}

async fn open_agent(socket: Option<&Path>) -> Option<(Agent, Vec<AgentIdentity>)> {
    let open = async {
        let mut agent = AgentClient::connect_uds(socket?).await.ok()?;
        let held = agent.request_identities().await.ok()?;
        Some((agent, held))
    };
    tokio::time::timeout(AGENT_TIMEOUT, open).await.ok()?
}

/// Signs with a key of the agent's, which need not know the certificate that is offered for it.
struct AgentSigner<'a> {
    agent: &'a mut Agent,
    held: &'a AgentIdentity,
}

impl russh::Signer for AgentSigner<'_> {
    type Error = russh::SendError;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, Self::Error> {
        self.agent.sign_request(self.held, hash, data).await.map_err(|_| russh::SendError {})
    }
}

/// Is asked to sign only if the server would take the key, and then declines.
struct Probe;

impl russh::Signer for Probe {
    type Error = russh::SendError;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        _: Option<HashAlg>,
        _: Vec<u8>,
    ) -> Result<Vec<u8>, Self::Error> {
        Err(russh::SendError {})
    }
}
