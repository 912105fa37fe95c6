//! One chat model on one server: sends a conversation, and streams the reply.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use reqwest::Response;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::dialect::Dialect;
use super::endpoint::Endpoint;
use super::probe::{self, Make, Served};
use super::reply::{Assembler, Completion};
use super::request::{Effort, Expect, Recipient, Request};
use super::{Delta, Error, Message, sse};
use crate::bus::{Progress, Scope};
use crate::config::model::ModelSettings;
use crate::protocol::run::RunEvent;
use crate::protocol::tool::ToolSpec;

/// A model with fewer parameters does better with small steps than with a free hand.
const SMALL_PARAMETERS: u64 = 10_000_000_000;

pub struct Client {
    endpoint: Endpoint,
    make: Make,
    model: String,
    /// 0 while it is unknown.
    window: AtomicU64,
    /// 0 while it is unknown.
    parameters: AtomicU64,
    keeps_prompts: bool,
    native_tools: AtomicBool,
    constrains: bool,
    /// Until the server refuses a schema or a forced call.
    takes_constraints: AtomicBool,
    dialect: Mutex<Dialect>,
    loaded: OnceCell<()>,
    settings: ModelSettings,
}

impl Client {
    pub(super) fn new(endpoint: Endpoint, served: Served, settings: &ModelSettings) -> Self {
        Self {
            endpoint,
            make: served.make,
            model: served.name,
            window: AtomicU64::new(served.abilities.window.unwrap_or(0)),
            parameters: AtomicU64::new(served.abilities.parameters.unwrap_or(0)),
            keeps_prompts: served.keeps_prompts,
            native_tools: AtomicBool::new(!served.abilities.lacks_tools),
            constrains: served.constrains,
            takes_constraints: true.into(),
            dialect: Mutex::default(),
            loaded: OnceCell::new(),
            settings: settings.clone(),
        }
    }

    pub fn name(&self) -> String {
        probe::short_name(&self.model)
    }

    /// As the server or the model's name states it.
    pub fn parameters(&self) -> Option<u64> {
        Some(self.parameters.load(Relaxed)).filter(|&count| count > 0)
    }

    /// One of unknown size, as most hosted ones are, counts as large.
    pub fn is_small(&self) -> bool {
        self.settings.small.unwrap_or_else(|| self.parameters().is_some_and(|count| count < SMALL_PARAMETERS))
    }

    /// Has the server read the start of a prompt that is to come. Any failure shows again with that prompt.
    pub async fn read_ahead(&self, system: &str, tools: &[ToolSpec]) {
        if self.keeps_prompts {
            let (messages, is_tool) = (&[Message::User(".".into())], &|_: &str| false);
            let request =
                Request { system, messages, tools, expect: Expect::Anything, effort: Effort::Usual, is_tool };
            let mut body = self.body(&request);
            (body["stream"], body["max_tokens"]) = (json!(false), json!(1));
            let _ = self.endpoint.exchange("chat/completions", &body).await;
        }
    }

    /// Whether the server is known to hold a reply to a schema.
    pub fn constrains(&self) -> bool {
        self.constrains && self.takes_constraints.load(Relaxed)
    }

    /// The names of the server's chat models.
    pub(super) async fn siblings(&self) -> Vec<String> {
        let list = self.endpoint.with_patience(probe::GLANCE).get("models").await.unwrap_or_default();
        let names = probe::names(&list).unwrap_or_default().into_iter();
        names.filter(|name| !probe::is_embedding_model(name)).map(String::from).collect()
    }

    pub(super) fn server(&self) -> (Endpoint, ModelSettings) {
        (self.endpoint.clone(), self.settings.clone())
    }

    pub fn url(&self) -> String {
        self.endpoint.shown()
    }

    /// The context in tokens: the lesser of what the server and the settings say.
    pub fn window(&self) -> Option<u64> {
        [Some(self.window.load(Relaxed)), self.settings.window]
            .into_iter()
            .flatten()
            .filter(|&it| it > 0)
            .min()
    }

    pub(super) fn announce(&self, scope: &Scope) {
        scope.emit(RunEvent::Model { name: self.name(), url: self.url(), window: self.window() });
    }

    /// A server that loads a model on demand tells its window only then, and Ollama cuts a longer prompt in silence.
    pub(super) async fn load(&self, scope: &Scope) {
        if !matches!(self.make, Make::Ollama | Make::LlamaRouter) {
            return;
        }
        let load = async || {
            let _progress = scope.progress(format!("Loading {}", self.name()));
            let abilities = probe::load(&self.endpoint, self.make, &self.model).await;
            self.native_tools.fetch_and(!abilities.lacks_tools, Relaxed);
            abilities.parameters.into_iter().for_each(|count| self.parameters.store(count, Relaxed));
            self.take_window(abilities.window, scope);
        };
        self.loaded.get_or_init(load).await;
    }

    fn take_window(&self, window: Option<u64>, scope: &Scope) {
        if window.is_some_and(|window| self.window.swap(window, Relaxed) != window) {
            self.announce(scope);
        }
    }

    fn provider(&self) -> String {
        format!("{} at {}", self.model, self.url())
    }

    fn dialect(&self) -> MutexGuard<'_, Dialect> {
        self.dialect.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Passes the reply to `show` as it comes. Cancelling closes the connection, which stops the server.
    pub async fn complete(
        &self,
        request: &Request<'_>,
        scope: &Scope,
        show: &mut (dyn FnMut(Delta) + Send),
    ) -> Result<Completion, Error> {
        let work = async {
            let mut outcome = self.attempt(request, scope, show).await;
            if matches!(outcome, Err(Error::NoTools(_))) && self.native_tools.swap(false, Relaxed) {
                outcome = self.attempt(request, scope, show).await;
            }
            let is_constrained = matches!(request.expect, Expect::Call | Expect::Json(_));
            if is_constrained
                && matches!(outcome, Err(Error::Refused(_)))
                && self.takes_constraints.swap(false, Relaxed)
            {
                outcome = self.attempt(request, scope, show).await;
                // If this fails too, the constraint was not the reason.
                self.takes_constraints.store(outcome.is_err(), Relaxed);
            }
            let window = match &outcome {
                Err(Error::Overflow { window, .. }) => *window,
                // Another of its clients may have had the model loaded anew.
                Ok(_) if self.make == Make::Ollama => {
                    let running = probe::running_in_ollama(&self.endpoint, &self.model).await;
                    running.and_then(|it| it["context_length"].as_u64())
                }
                _ => None,
            };
            self.take_window(window, scope);
            outcome
        };
        scope.cancellable(work).await?
    }

    /// Sends the request again for each thing that a refusal teaches about the server.
    async fn attempt(
        &self,
        request: &Request<'_>,
        scope: &Scope,
        show: &mut (dyn FnMut(Delta) + Send),
    ) -> Result<Completion, Error> {
        loop {
            let body = self.body(request);
            match self.exchange(&body, request, scope, show).await {
                // A template that llama-server cannot render is a 500.
                Err(Error::Refused(said) | Error::Broken(said)) if self.dialect().learn(&said, &body) => {}
                outcome => return outcome,
            }
        }
    }

    async fn exchange(
        &self,
        body: &Value,
        request: &Request<'_>,
        scope: &Scope,
        show: &mut (dyn FnMut(Delta) + Send),
    ) -> Result<Completion, Error> {
        let response = self.endpoint.post("chat/completions", body, scope).await?;
        let kind = response.headers().get("content-type").and_then(|it| it.to_str().ok()).unwrap_or_default();
        let mut assembler = Assembler::new(show);
        if kind.starts_with("application/json") || kind.starts_with("text/html") {
            assembler.feed(&self.endpoint.json(response).await?);
            if !assembler.began {
                return Err(self.endpoint.not_a_model_server());
            }
        } else {
            self.read_stream(response, &mut assembler, scope).await?;
        }
        let mut completion = assembler.finish(request.is_tool);
        completion.reply.provider = self.provider();
        Ok(completion)
    }

    async fn read_stream(
        &self,
        response: Response,
        assembler: &mut Assembler<'_>,
        scope: &Scope,
    ) -> Result<(), Error> {
        let mut events = pin!(sse::events(response.bytes_stream()));
        let mut reading: Option<Progress> = None;
        let mut done = false;
        while let Some(event) =
            timeout(self.endpoint.patience, events.next()).await.map_err(|_| self.endpoint.silent())?
        {
            let data = match event {
                Ok(data) => data,
                Err(_) if assembler.finish_reason.is_some() => break,
                Err(why) => return Err(self.endpoint.broke_off(&why)),
            };
            if data.trim() == "[DONE]" {
                done = true;
                break;
            }
            let Ok(chunk) = serde_json::from_str::<Value>(&data) else { continue };
            if !chunk["error"].is_null() || !chunk[0]["error"].is_null() {
                return Err(match self.endpoint.error(200, &data) {
                    Error::Busy(message) => Error::Broken(message),
                    other => other,
                });
            }
            let count = |field| chunk["prompt_progress"][field].as_u64();
            match (count("processed"), count("total")) {
                (Some(read), Some(total)) if total.saturating_sub(read) > 100 => {
                    let progress = reading.get_or_insert_with(|| scope.progress("The model reads"));
                    progress.update(format!("{read} of {total} tokens"), Some(read), Some(total));
                }
                (Some(read), Some(total)) if read < total => {}
                _ => reading = None,
            }
            assembler.feed(&chunk);
        }
        if !assembler.began {
            // This is how LM Studio says that the prompt is too long.
            let message = format!("The model server at {} sent an empty reply.", self.url());
            return Err(Error::Overflow { message, prompt: None, window: None });
        }
        match done || assembler.finish_reason.is_some() {
            true => Ok(()),
            false => Err(self.endpoint.broke_off("the stream ended early")),
        }
    }

    fn body(&self, request: &Request<'_>) -> Value {
        let server = Recipient {
            make: self.make,
            model: &self.model,
            provider: &self.provider(),
            has_native_tools: self.native_tools.load(Relaxed),
            takes_constraints: self.takes_constraints.load(Relaxed),
            settings: &self.settings,
        };
        let mut body = request.body(&server);
        self.dialect().apply(&mut body);
        body
    }
}
