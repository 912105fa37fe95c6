//! Logs in: keys, the agent, keyboard-interactive and passwords, in whatever mix the server wants.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use russh::MethodKind;
use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey};
use tokio::net::UnixStream;

use super::dial::{Asker, Client, Unreachable};
use super::keys::{self, KeyFile, Private};
use super::route::Hop;
use crate::parse::text::printable;
use crate::protocol::prompt::{Input, Prompt, Reply};

pub const PASSWORD_VARIABLE: &str = "BACKTRAIL_SSH_PASSWORD";
const PASSPHRASE_VARIABLE: &str = "BACKTRAIL_SSH_PASSPHRASE";
const ATTEMPTS: usize = 3;
const MAX_CHALLENGES: usize = 16;
/// An agent may wait for a touch or a click.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const AGENT_TIMEOUT: Duration = Duration::from_secs(5);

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

type Agent = AgentClient<UnixStream>;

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

    async fn by_keys(&mut self) -> Result<()> {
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
            if let Some(agent) = &mut agent
                && self.by_agent(agent, held).await?
            {
                return Ok(());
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

    async fn by_agent(&mut self, agent: &mut Agent, held: &AgentIdentity) -> Result<bool> {
        let id = held.public_key().fingerprint(HashAlg::Sha256).to_string();
        if self.credentials.passed_over.contains_key(&id) || self.handle.is_closed() {
            return Ok(false);
        }
        let (user, hash) = (&self.hop.user, self.rsa_hash(&held.public_key()).await?);
        let result = match held.clone() {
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
            self.note(format!("{shown} is a public key, and ssh-agent does not hold its private one"));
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

    /// The known password at the first attempt, else what the person types.
    async fn password(&mut self, attempt: usize) -> Result<Option<String>> {
        if let Some(known) = self.credentials.passwords.get(&self.name).filter(|_| attempt == 0) {
            return Ok(Some(known.clone()));
        }
        let prompt = Prompt::new(format!("Password for {}", self.name), retry_hint(attempt), Input::Secret);
        self.typed(prompt).await
    }

    async fn typed(&mut self, prompt: Prompt) -> Result<Option<String>> {
        match self.asker.ask(prompt).await {
            Reply::Typed(text) => Ok(Some(text)),
            Reply::Nobody => {
                self.note("there is no terminal to ask on".into());
                Ok(None)
            }
            _ => bail!("The login to {} was called off.", self.name),
        }
    }

    async fn by_password(&mut self) -> Result<()> {
        for attempt in 0..ATTEMPTS {
            let Some(password) = self.password(attempt).await? else { break };
            let result = reply(self.handle.authenticate_password(&self.hop.user, &password)).await??;
            if self.passed(result) {
                self.credentials.passwords.insert(self.name.clone(), password);
                break;
            }
            self.note("the password is wrong".into());
            if self.handle.is_closed() {
                break;
            }
        }
        Ok(())
    }

    async fn by_challenges(&mut self) -> Result<()> {
        for attempt in 0..ATTEMPTS {
            let start = self.handle.authenticate_keyboard_interactive_start(&self.hop.user, None);
            let mut challenge = reply(start).await??;
            let (mut password, mut answered) = (None, 0);
            let result = loop {
                let (heading, questions) = match challenge {
                    Challenge::Success => break AuthResult::Success,
                    Challenge::Failure { remaining_methods, partial_success } => {
                        break AuthResult::Failure { remaining_methods, partial_success };
                    }
                    Challenge::InfoRequest { name, instructions, prompts } => {
                        (format!("{name}\n{instructions}"), prompts)
                    }
                };
                answered += 1;
                if answered > MAX_CHALLENGES {
                    bail!("{} asked over {MAX_CHALLENGES} rounds of questions at the login.", self.name);
                }
                let mut answers = Vec::new();
                for question in questions {
                    let answer = if password.is_none() && asks_for_password(&question.prompt) {
                        password = self.password(attempt).await?;
                        password.clone()
                    } else {
                        let title = format!("{} asks: {}", self.name, printable(question.prompt.trim()));
                        let input = if question.echo { Input::Text } else { Input::Secret };
                        self.typed(Prompt::new(title, printable(heading.trim()), input)).await?
                    };
                    let Some(answer) = answer else { return Ok(()) };
                    answers.push(answer);
                }
                challenge = reply(self.handle.authenticate_keyboard_interactive_respond(answers)).await??;
            };
            if self.passed(result) {
                self.credentials.passwords.extend(password.map(|password| (self.name.clone(), password)));
                break;
            }
            if answered == 0 {
                break;
            }
            self.note(if password.is_some() { "the password is wrong" } else { "an answer is wrong" }.into());
        }
        Ok(())
    }
}

fn retry_hint(attempt: usize) -> &'static str {
    if attempt == 0 { "It is kept in memory for this run." } else { "Wrong. Try again." }
}

/// Not a one-time or a new one, for which the known password would be wrong.
fn asks_for_password(question: &str) -> bool {
    let question = question.trim().to_lowercase();
    question.starts_with("password") || question.ends_with("'s password:")
}

async fn open_agent(socket: Option<&Path>) -> Option<(Agent, Vec<AgentIdentity>)> {
    let open = async {
        let mut agent = AgentClient::connect_uds(socket?).await.ok()?;
        let held = agent.request_identities().await.ok()?;
        Some((agent, held))
    };
    tokio::time::timeout(AGENT_TIMEOUT, open).await.ok()?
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
