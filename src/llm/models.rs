//! Decides which server answers: the configured one, one found on this machine, or the managed one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::FutureExt;
use serde_json::Value;
use tokio::sync::Mutex;

use super::endpoint::Endpoint;
use super::managed::{Managed, Purpose, Server};
use super::probe::GLANCE;
use super::{Client, Error, probe};
use crate::bus::Scope;
use crate::config::Settings;
use crate::config::model::EMBEDDING_PORT;
use crate::protocol::ports::Prompter;
use crate::protocol::run::Level;

pub struct Models {
    settings: Arc<Settings>,
    prompter: Arc<dyn Prompter>,
    chat: Mutex<Chosen>,
}

#[derive(Default)]
struct Chosen {
    client: Option<Arc<Client>>,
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
                && let Some(client) = self.look(false, scope).await?
            {
                chosen.set(client, scope);
            }
            Ok(chosen.client.clone())
        };
        scope.cancellable(work).await?
    }

    /// The server for a question. When none is found, starts the managed one, or offers to set it up.
    pub async fn chat(&self, scope: &Scope) -> Result<Arc<Client>> {
        let work = async {
            let mut chosen = self.chat.lock().await;
            if let Some(failure) = chosen.server.as_mut().and_then(|it| it.failure().now_or_never()) {
                scope.notice(Level::Warning, format!("{failure:#}\nIt is started again."));
                *chosen = Chosen::default();
            }
            if let Some(client) = &chosen.client {
                return Ok(client.clone());
            }
            if let Some(client) = self.look(true, scope).await? {
                return Ok(chosen.set(client, scope));
            }
            let managed = Managed::new(&self.settings, Purpose::Chat, self.settings.model.managed.as_deref());
            managed.ask_first(&*self.prompter, scope).await?;
            let server = managed.start(scope).await?;
            let client = self.connect(server.endpoint.clone(), None, true, scope).await?;
            chosen.server = Some(server);
            Ok(chosen.set(client, scope))
        };
        scope.cancellable(work).await?
    }

    /// Ends the managed server. A later question looks for a server afresh.
    pub async fn shut_down(&self) {
        let chosen = std::mem::take(&mut *self.chat.lock().await);
        if let Some(server) = chosen.server {
            server.stop().await;
        }
    }

    async fn look(&self, for_question: bool, scope: &Scope) -> Result<Option<Client>> {
        let model = &self.settings.model;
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
        self.connect(endpoint, model.name.as_deref(), for_question, scope).await.map(Some)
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

    async fn connect(
        &self,
        endpoint: Endpoint,
        mut wanted: Option<&str>,
        for_question: bool,
        scope: &Scope,
    ) -> Result<Client> {
        let patience = if for_question { endpoint.patience } else { GLANCE.min(endpoint.patience) };
        let list = match endpoint.with_patience(patience).get_when_ready("models", scope).await {
            Ok(list) if probe::names(&list).is_some() || wanted.is_some() => list,
            Ok(_) => bail!(endpoint.not_a_model_server()),
            // Some gateways list nothing, and still answer a question.
            Err(Error::NotFound(_)) if wanted.is_some() || for_question => {
                wanted.get_or_insert("default");
                Value::Null
            }
            Err(error) => bail!(error),
        };
        let Some(served) = probe::describe(&endpoint, &list, wanted).await else {
            bail!("The server at {} has no chat model. Load one, or name it with --model.", endpoint.shown());
        };
        Ok(Client::new(endpoint, served, &self.settings.model))
    }
}
