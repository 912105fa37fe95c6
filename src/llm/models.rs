//! Decides which server answers: the configured one, one found on this machine, or the managed one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use serde_json::Value;
use tokio::sync::Mutex;

use super::endpoint::Endpoint;
use super::managed::{Managed, Purpose, Server};
use super::probe::GLANCE;
use super::{Client, Error, probe};
use crate::bus::Scope;
use crate::config::Settings;
use crate::config::model::{EMBEDDING_PORT, ModelSettings};
use crate::protocol::ports::Prompter;
use crate::protocol::run::Level;
use crate::text;

/// `/model` with this name goes back to the server that the run began with.
const DEFAULT: &str = "default";
const MAX_LISTED: usize = 30;

pub struct Models {
    settings: Arc<Settings>,
    prompter: Arc<dyn Prompter>,
    chat: Mutex<Chosen>,
}

#[derive(Default)]
struct Chosen {
    client: Option<Arc<Client>>,
    /// What `/model` chose. It outlasts a lost connection, so that no other server gets the conversation unasked.
    switched: Option<(Endpoint, ModelSettings)>,
    /// Runs until it is dropped.
    server: Option<Server>,
}

impl Chosen {
    fn set(&mut self, client: Client, scope: &Scope) -> Arc<Client> {
        client.announce(scope);
        self.client.insert(Arc::new(client)).clone()
    }
}

impl Models {
    pub fn new(settings: Arc<Settings>, prompter: Arc<dyn Prompter>) -> Self {
        Self { settings, prompter, chat: Mutex::default() }
    }

    /// The configured or a discovered server. Sets nothing up, and does not wait for one that loads.
    pub async fn find(&self, scope: &Scope) -> Result<Option<Arc<Client>>> {
        let work = async {
            let mut chosen = self.chat.lock().await;
            if chosen.client.is_none()
                && let Some(client) = self.look(&chosen, false, scope).await?
            {
                chosen.set(client, scope);
            }
            Ok(chosen.client.clone())
        };
        scope.cancellable(work).await?
    }

    /// The server for a question. When none is found, starts the managed one, or offers to set it up.
    pub async fn chat(&self, scope: &Scope) -> Result<Arc<Client>> {
        self.ready(true, scope).await?.context("There is no model.")
    }

    /// The same, but `None` if one would have to be set up first.
    pub async fn at_hand(&self, scope: &Scope) -> Result<Option<Arc<Client>>> {
        self.ready(false, scope).await
    }

    async fn ready(&self, may_set_up: bool, scope: &Scope) -> Result<Option<Arc<Client>>> {
        let client = self.choose(may_set_up, scope).await?;
        if let Some(client) = &client {
            scope.cancellable(client.load(scope)).await?;
        }
        Ok(client)
    }

    async fn choose(&self, may_set_up: bool, scope: &Scope) -> Result<Option<Arc<Client>>> {
        let work = async {
            let mut chosen = self.chat.lock().await;
            if let Some(failure) = chosen.server.as_mut().and_then(|it| it.failure().now_or_never()) {
                scope.notice(Level::Warning, format!("{failure:#}\nIt is started again."));
                (chosen.client, chosen.server) = (None, None);
            }
            if let Some(client) = &chosen.client {
                return Ok(Some(client.clone()));
            }
            if let Some(client) = self.look(&chosen, true, scope).await? {
                return Ok(Some(chosen.set(client, scope)));
            }
            let server = match chosen.server.take() {
                Some(server) => server,
                None => {
                    let name = self.settings.model.managed.as_deref();
                    let managed = Managed::new(&self.settings, Purpose::Chat, name);
                    if !may_set_up && managed.installed()?.is_none() {
                        return Ok(None);
                    }
                    managed.ask_first(&*self.prompter, scope).await?;
                    managed.start(scope).await?
                }
            };
            let model = ModelSettings { name: None, ..self.settings.model.clone() };
            let client = connect(server.endpoint.clone(), &model, true, scope).await?;
            chosen.server = Some(server);
            Ok(Some(chosen.set(client, scope)))
        };
        scope.cancellable(work).await?
    }

    /// Takes a profile, a URL or a model of the present server for the next question, and says so. If that
    /// fails, the present model stays. With no name, it lists the choices.
    pub async fn switch(&self, name: &str, scope: &Scope) -> Result<String> {
        let usual = &self.settings.model;
        let at = |url: &str| ModelSettings {
            url: Some(url.into()),
            name: None,
            api_key: None,
            window: None,
            ..usual.clone()
        };
        let model = match name {
            _ if usual.profiles.contains_key(name) => {
                ModelSettings { name: Some(name.into()), ..usual.clone() }.through_profile()
            }
            "" => return self.choices(scope).await,
            DEFAULT => {
                let mut chosen = scope.cancellable(self.chat.lock()).await?;
                (chosen.client, chosen.switched) = (None, None);
                return Ok("The next question goes to the server that this run began with.".into());
            }
            _ if is_url(name) => at(name),
            _ => return self.take_sibling(name, scope).await,
        };
        let (url, patience) =
            (model.url.as_deref().unwrap_or_default(), Duration::from_secs(model.timeout_seconds));
        self.take(Endpoint::new(url, model.api_key.as_deref(), patience)?, model, scope).await
    }

    async fn take_sibling(&self, name: &str, scope: &Scope) -> Result<String> {
        let present = self.find(scope).await.ok().flatten();
        let served = match &present {
            Some(client) => scope.cancellable(client.siblings()).await?,
            None => Vec::new(),
        };
        let found = served.iter().find(|it| probe::same_model(it, name) || probe::short_name(it) == name);
        let (Some(found), Some(present)) = (found, present) else {
            let known = self.settings.model.profiles.keys().chain(&served).map(String::as_str);
            let hint = text::printable(&text::did_you_mean(name, known)).into_owned();
            bail!("There is no profile or model `{name}`.{hint} /model lists them.");
        };
        let (endpoint, model) = present.server();
        self.take(endpoint, ModelSettings { name: Some(found.clone()), ..model }, scope).await
    }

    async fn take(&self, endpoint: Endpoint, model: ModelSettings, scope: &Scope) -> Result<String> {
        let work = async {
            let client = connect(endpoint.clone(), &model, false, scope).await?;
            let mut chosen = self.chat.lock().await;
            let is_managed = chosen.server.as_ref().is_some_and(|server| server.url() == client.url());
            chosen.switched = (!is_managed).then_some((endpoint, model));
            let client = chosen.set(client, scope);
            Ok(format!(
                "The conversation so far, and what follows, now goes to {} at {}.",
                client.name(),
                client.url()
            ))
        };
        scope.cancellable(work).await?
    }

    async fn choices(&self, scope: &Scope) -> Result<String> {
        let listed = |title: &str, names: Vec<String>| {
            let more = if names.len() > MAX_LISTED { ", …" } else { "" };
            (!names.is_empty())
                .then(|| format!("{title}: {}{more}", names[..names.len().min(MAX_LISTED)].join(", ")))
        };
        let mut lines = match self.find(scope).await {
            Ok(Some(client)) => {
                let served = scope.cancellable(client.siblings()).await?;
                let served =
                    listed("On that server", served.iter().map(|it| probe::short_name(it)).collect());
                [format!("Model: {} at {}", client.name(), client.url())].into_iter().chain(served).collect()
            }
            Ok(None) => vec!["No model is in use yet.".to_owned()],
            Err(error) => vec![format!("{error:#}")],
        };
        lines.extend(listed("Profiles", self.settings.model.profiles.keys().cloned().collect()));
        lines.push(format!("/model NAME or /model URL switches, and /model {DEFAULT} goes back."));
        Ok(lines.join("\n"))
    }

    /// Ends the managed server. A later question looks for a server afresh.
    pub async fn shut_down(&self) {
        let mut chosen = self.chat.lock().await;
        chosen.client = None;
        if let Some(server) = chosen.server.take() {
            server.stop().await;
        }
    }

    async fn look(&self, chosen: &Chosen, for_question: bool, scope: &Scope) -> Result<Option<Client>> {
        if let Some((endpoint, model)) = &chosen.switched {
            return connect(endpoint.clone(), model, for_question, scope).await.map(Some);
        }
        let model = &self.settings.model.through_profile();
        let patience = Duration::from_secs(model.timeout_seconds);
        let endpoint = match &model.url {
            Some(url) => Endpoint::new(url, model.api_key.as_deref(), patience)?,
            None => {
                let ports = model.discover.iter().copied().filter(|&port| port != EMBEDDING_PORT);
                match probe::discover(ports, patience, |_, list| self.rank(list)).await? {
                    Some(found) => found.with_key(model.api_key.as_deref()),
                    None => return Ok(None),
                }
            }
        };
        connect(endpoint, model, for_question, scope).await.map(Some)
    }

    /// Lower is better. `None` is no chat server.
    fn rank(&self, list: &Result<Value, Error>) -> Option<u8> {
        let names = match list {
            Ok(list) => probe::names(list)?,
            Err(Error::Busy(message)) if message.contains("Loading model") => return Some(2),
            Err(_) => return None,
        };
        let wanted = self.settings.model.name.as_deref();
        if wanted.is_some_and(|wanted| names.iter().any(|name| probe::same_model(name, wanted))) {
            return Some(0);
        }
        names.iter().any(|name| !probe::is_embedding_model(name)).then_some(1)
    }
}

/// Ollama's names have a colon too, as in `qwen:4b`.
fn is_url(name: &str) -> bool {
    name.contains("://")
        || name.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok_and(|it| it > 1023))
}

async fn connect(
    endpoint: Endpoint,
    model: &ModelSettings,
    for_question: bool,
    scope: &Scope,
) -> Result<Client> {
    let mut wanted = model.name.as_deref();
    let patience = if for_question { endpoint.patience } else { GLANCE.min(endpoint.patience) };
    let list = match endpoint.with_patience(patience).get_when_ready("models", scope).await {
        Ok(list) if probe::names(&list).is_some() || wanted.is_some() => list,
        Ok(_) => bail!(endpoint.not_a_model_server()),
        // Some gateways list nothing, and still answer a question.
        Err(Error::NotFound(_)) if wanted.is_some() || for_question => {
            wanted.get_or_insert("default");
            Value::Null
        }
        // A key may be allowed to ask and not to list.
        Err(Error::Forbidden(_)) if wanted.is_some() => Value::Null,
        Err(Error::Forbidden(message)) => {
            bail!("{message} The key may not list models, so name one with --model.")
        }
        Err(error) => bail!(error),
    };
    let Some(served) = probe::describe(&endpoint, &list, wanted).await else {
        bail!("The server at {} has no chat model. Load one, or name it with --model.", endpoint.shown());
    };
    Ok(Client::new(endpoint, served, model))
}
