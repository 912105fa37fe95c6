//! Decides which server answers: the configured one, or else one found on this machine.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::future::join_all;
use serde_json::Value;
use tokio::sync::Mutex;

use super::endpoint::Endpoint;
use super::{Client, Error, probe};
use crate::bus::Scope;
use crate::config::Settings;
use crate::protocol::ports::Prompter;

/// How long a look at a server may take when no question waits for it.
const GLANCE: Duration = Duration::from_secs(5);

pub struct Models {
    settings: Arc<Settings>,
    chat: Mutex<Option<Arc<Client>>>,
}

impl Models {
    pub fn new(settings: Arc<Settings>, _prompter: Arc<dyn Prompter>) -> Self {
        Self { settings, chat: Mutex::default() }
    }

    /// The configured or a discovered server. Sets nothing up, and does not wait for one that loads.
    pub async fn find(&self, scope: &Scope) -> Result<Option<Arc<Client>>> {
        scope.cancellable(self.cached(scope, self.look(false, scope))).await?
    }

    /// The server for a question.
    pub async fn chat(&self, scope: &Scope) -> Result<Arc<Client>> {
        let client = scope.cancellable(self.cached(scope, self.look(true, scope))).await??;
        client.ok_or_else(|| anyhow!("No model server was found. Start one, or name it with --model-url."))
    }

    /// Makes the next question look for a server afresh.
    pub async fn forget(&self) {
        *self.chat.lock().await = None;
    }

    pub async fn shut_down(&self) {}

    async fn cached(
        &self,
        scope: &Scope,
        obtain: impl Future<Output = Result<Option<Client>>>,
    ) -> Result<Option<Arc<Client>>> {
        let mut chat = self.chat.lock().await;
        if chat.is_none() {
            *chat = obtain.await?.map(Arc::new);
            chat.iter().for_each(|client| client.announce(scope));
        }
        Ok(chat.clone())
    }

    async fn look(&self, for_question: bool, scope: &Scope) -> Result<Option<Client>> {
        let model = &self.settings.model;
        let patience = Duration::from_secs(model.timeout_seconds);
        if let Some(url) = &model.url {
            let endpoint = Endpoint::new(url, model.api_key.as_deref(), patience)?;
            return self.connect(endpoint, for_question, scope).await.map(Some);
        }
        // Anything may listen on these ports, so the key goes only to one that has shown a list of models.
        let local = |port| Endpoint::new(&format!("127.0.0.1:{port}"), None, patience);
        let endpoints = model.discover.iter().map(local).collect::<Result<Vec<_>>>()?;
        let lists =
            join_all(endpoints.iter().map(async |it| it.with_patience(GLANCE).get("models").await)).await;
        let ranked = endpoints.iter().zip(&lists).filter_map(|(it, list)| Some((self.rank(list)?, it)));
        match ranked.min_by_key(|(rank, _)| *rank) {
            Some((_, found)) => {
                self.connect(found.with_key(model.api_key.as_deref()), for_question, scope).await.map(Some)
            }
            None => Ok(None),
        }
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

    async fn connect(&self, endpoint: Endpoint, for_question: bool, scope: &Scope) -> Result<Client> {
        let mut wanted = self.settings.model.name.as_deref();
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
