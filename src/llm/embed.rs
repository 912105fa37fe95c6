//! Turns text into vectors, through `/v1/embeddings`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::endpoint::Endpoint;
use super::managed::{CATALOG, Managed, Purpose, Server};
use super::{Error, probe};
use crate::bus::Scope;
use crate::config::Settings;
use crate::config::model::EMBEDDING_PORT;
use crate::protocol::ports::Prompter;

/// Keywords still work without vectors, so an embedding server is not waited for as long as a chat one.
const BUSY_LIMIT: Duration = Duration::from_secs(20);
/// A server that refuses a text this short has another reason than its length.
const SHORTEST_SPLIT: usize = 32;

/// Decides which server embeds: the configured one, one found on this machine, or the managed one.
pub struct Embedders {
    settings: Arc<Settings>,
    prompter: Arc<dyn Prompter>,
    chosen: Mutex<Option<Arc<Embedder>>>,
}

pub struct Embedder {
    endpoint: Endpoint,
    model: String,
    /// Texts of this length may be too long for the model, so each goes in a request of its own.
    safe_bytes: AtomicUsize,
    /// Runs until it is dropped.
    _server: Option<Server>,
}

impl Embedders {
    pub fn new(settings: Arc<Settings>, prompter: Arc<dyn Prompter>) -> Self {
        Self { settings, prompter, chosen: Mutex::default() }
    }

    /// `in_use` is the model of the vectors that exist, and is preferred. Only with `may_download` is a
    /// managed server offered that is not installed yet.
    pub async fn get(
        &self,
        in_use: Option<&str>,
        may_download: bool,
        scope: &Scope,
    ) -> Result<Arc<Embedder>> {
        let work = async {
            let mut chosen = self.chosen.lock().await;
            if let Some(embedder) = &*chosen {
                return Ok(embedder.clone());
            }
            let (endpoint, server) = match self.look(in_use).await? {
                Some(endpoint) => (endpoint, None),
                None => self
                    .start_managed(in_use, may_download, scope)
                    .await
                    .map(|it| (it.endpoint.clone(), Some(it)))?,
            };
            let endpoint = endpoint.for_embeddings();
            let named = self.settings.knowledge.embed_model.clone().filter(|_| server.is_none());
            let model = match named {
                Some(model) => model,
                None => served_model(&endpoint, in_use, scope).await?,
            };
            Ok(chosen
                .insert(Arc::new(Embedder {
                    endpoint,
                    model,
                    safe_bytes: usize::MAX.into(),
                    _server: server,
                }))
                .clone())
        };
        scope.cancellable(work).await?
    }

    /// Lets go of the server, so that the next use looks for one afresh.
    pub async fn forget(&self) {
        *self.chosen.lock().await = None;
    }

    async fn look(&self, in_use: Option<&str>) -> Result<Option<Endpoint>> {
        let Settings { model, knowledge, .. } = &*self.settings;
        let (key, patience) =
            (knowledge.embed_api_key.as_deref(), Duration::from_secs(model.timeout_seconds));
        if let Some(url) = &knowledge.embed_url {
            return Endpoint::new(url, key, patience).map(Some);
        }
        let rank = |port, list: &Result<Value, Error>| match list.as_ref().ok().and_then(probe::names) {
            Some(names) if names.iter().any(|name| Some(&*probe::short_name(name)) == in_use) => Some(0),
            _ if port == EMBEDDING_PORT && !matches!(list, Err(Error::Unreachable(_))) => Some(1),
            names => names?.into_iter().any(probe::is_embedding_model).then_some(2),
        };
        Ok(probe::discover(model.discover.iter().copied(), patience, rank).await?.map(|it| it.with_key(key)))
    }

    async fn start_managed(&self, in_use: Option<&str>, may_download: bool, scope: &Scope) -> Result<Server> {
        let known = in_use.filter(|name| CATALOG.iter().any(|it| it.name == *name));
        let choice = self.settings.knowledge.managed.as_deref().or(known);
        let managed = Managed::new(&self.settings, Purpose::Embedding, choice);
        if may_download {
            managed.ask_first(&*self.prompter, scope).await?;
        } else if managed.installed()?.is_none() {
            anyhow::bail!("No embedding server was found. Start one, or name it with --embed-url.");
        }
        managed.start(scope).await
    }
}

async fn served_model(endpoint: &Endpoint, in_use: Option<&str>, scope: &Scope) -> Result<String, Error> {
    let list = match endpoint.with_busy_limit(BUSY_LIMIT).get_when_ready("models", scope).await {
        Err(Error::NotFound(_)) => Value::Null,
        other => other?,
    };
    let names = probe::names(&list).unwrap_or_default();
    let same = names.iter().find(|name| Some(&*probe::short_name(name)) == in_use);
    let name = same.or(names.iter().find(|name| probe::is_embedding_model(name))).or(names.first());
    Ok(name.map_or("default", |name| name).into())
}

impl Embedder {
    pub fn name(&self) -> String {
        probe::short_name(&self.model)
    }

    /// One vector of length 1 for each text, with `prefix` before it. A text that is too long for the model
    /// is split, and gets the mean of its parts.
    pub async fn embed(&self, prefix: &str, texts: &[&str], scope: &Scope) -> Result<Vec<Vec<f32>>, Error> {
        // One input that is too long fails its whole batch, after the server has worked on the others.
        let safe = self.safe_bytes.load(Relaxed);
        let short: Vec<_> = texts.iter().copied().filter(|text| text.len() < safe).collect();
        let mut batch = match short.len() > 1 {
            true => match scope.cancellable(self.request(prefix, &short, scope)).await? {
                Err(Error::Overflow { .. } | Error::Broken(_)) => Vec::new(),
                outcome => outcome?,
            },
            false => Vec::new(),
        }
        .into_iter();
        let mut vectors = Vec::new();
        for text in texts {
            vectors.push(match (text.len() < safe).then(|| batch.next()).flatten() {
                Some(vector) => vector,
                None => scope.cancellable(self.embed_one(prefix, text, scope)).await??,
            });
        }
        Ok(vectors)
    }

    async fn embed_one(&self, prefix: &str, text: &str, scope: &Scope) -> Result<Vec<f32>, Error> {
        match self.request(prefix, &[text], scope).await {
            Err(Error::Overflow { .. }) if text.len() >= SHORTEST_SPLIT => {}
            outcome => return outcome.map(|vectors| vectors.concat()),
        }
        self.safe_bytes.fetch_min(text.len() * 4 / 5, Relaxed);
        let middle = text.floor_char_boundary(text.len() / 2);
        let space = text[..middle].rfind(char::is_whitespace).filter(|&at| at > middle / 2);
        let (first, second) = text.split_at(space.unwrap_or(middle));
        let first = Box::pin(self.embed_one(prefix, first, scope)).await?;
        let second = Box::pin(self.embed_one(prefix, second, scope)).await?;
        Ok(unit(first.iter().zip(second).map(|(a, b)| a + b).collect()))
    }

    async fn request(&self, prefix: &str, texts: &[&str], scope: &Scope) -> Result<Vec<Vec<f32>>, Error> {
        let input: Vec<_> =
            texts.iter().map(|text| format!("{prefix}{}", scope.bus.secrets().mask(text))).collect();
        let body = json!({"model": self.model, "input": input, "encoding_format": "float"});
        let response = self.endpoint.with_busy_limit(BUSY_LIMIT).post("embeddings", &body, scope).await?;
        let response = self.endpoint.json(response).await?;
        let mut items: Vec<_> = response["data"].as_array().into_iter().flatten().collect();
        items.sort_by_key(|item| item["index"].as_u64());
        let number = |it: &Value| it.as_f64().map(|it| it as f32).filter(|it| it.is_finite());
        let vector =
            |item: &Value| item["embedding"].as_array()?.iter().map(number).collect::<Option<_>>().map(unit);
        let vectors: Vec<_> = items.into_iter().filter_map(vector).collect();
        if vectors.len() != texts.len()
            || vectors.iter().any(|it| it.is_empty() || it.len() != vectors[0].len())
        {
            return Err(Error::Refused(format!(
                "The server at {} did not give one vector for each text. Start llama-server with --embeddings \
                 --pooling mean.",
                self.endpoint.shown()
            )));
        }
        Ok(vectors)
    }
}

fn unit(mut vector: Vec<f32>) -> Vec<f32> {
    let length = vector.iter().map(|it| it * it).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    vector.iter_mut().for_each(|it| *it /= length);
    vector
}
