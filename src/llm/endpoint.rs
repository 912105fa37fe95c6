//! One server's address and key, and requests to it that wait while it loads or is busy.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use reqwest::{Method, RequestBuilder, Response, Url};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::error::{Error, root_cause};
use crate::bus::Scope;

const USER_AGENT: &str = concat!("backtrail/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// The most bytes of one response.
pub(super) const MAX_BODY: usize = 64 << 20;

#[derive(Clone)]
pub(super) struct Endpoint {
    base: Url,
    key: Option<String>,
    http: reqwest::Client,
    /// The option that names such a server.
    flag: &'static str,
    /// The variable and the setting that hold its key.
    key_place: &'static str,
    /// How long the server may stay silent.
    pub patience: Duration,
    /// How long it may say that it is loading or busy.
    busy_limit: Duration,
}

impl Endpoint {
    pub fn new(url: &str, key: Option<&str>, patience: Duration) -> Result<Self> {
        let base = base_url(url)?;
        let http = http_client(&base).build().context("cannot start the HTTP client")?;
        let key = key.map(str::trim).filter(|key| !key.is_empty()).map(String::from);
        let patience = patience.min(Duration::from_secs(86_400));
        let key_place = "BACKTRAIL_API_KEY, or as api_key under [model]";
        Ok(Self { base, key, http, flag: "--model-url", key_place, patience, busy_limit: patience })
    }

    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.with_busy_limit(patience) }
    }

    pub fn with_busy_limit(&self, limit: Duration) -> Self {
        Self { busy_limit: limit.min(self.busy_limit), ..self.clone() }
    }

    pub fn for_embeddings(self) -> Self {
        let key_place = "BACKTRAIL_EMBED_API_KEY, or as embed_api_key under [knowledge]";
        Self { flag: "--embed-url", key_place, ..self }
    }

    pub fn with_key(&self, key: Option<&str>) -> Self {
        Self { key: key.map(|key| key.trim().into()), ..self.clone() }
    }

    /// The base URL without a password or a query, either of which may be a secret.
    pub fn shown(&self) -> String {
        format!("{}{}", self.base.origin().ascii_serialization(), self.base.path())
    }

    /// `path` is under the base, or beside its `/v1` when it starts with a slash.
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let mut url = self.base.clone();
        let base = self.base.path().trim_end_matches('/');
        match path.starts_with('/') {
            true => url.set_path(&format!("{}{path}", base.trim_end_matches("/v1"))),
            false => url.set_path(&format!("{base}/{path}")),
        }
        let request = self.http.request(method, url);
        match &self.key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }

    /// With this added to the query of each request.
    pub fn with_query(&self, name: &str, value: &str) -> Self {
        let mut endpoint = self.clone();
        endpoint.base.query_pairs_mut().append_pair(name, value);
        endpoint
    }

    /// One try.
    pub async fn get(&self, path: &str) -> Result<Value, Error> {
        self.once(self.request(Method::GET, path)).await
    }

    /// One try.
    pub async fn exchange(&self, path: &str, body: &Value) -> Result<Value, Error> {
        self.once(self.request(Method::POST, path).json(body)).await
    }

    async fn once(&self, request: RequestBuilder) -> Result<Value, Error> {
        self.json(self.send(request).await.map_err(|(error, _)| error)?).await
    }

    pub async fn get_when_ready(&self, path: &str, scope: &Scope) -> Result<Value, Error> {
        self.json(self.when_ready(|| self.request(Method::GET, path), scope).await?).await
    }

    pub async fn post(&self, path: &str, body: &Value, scope: &Scope) -> Result<Response, Error> {
        self.when_ready(|| self.request(Method::POST, path).json(body), scope).await
    }

    pub async fn json(&self, response: Response) -> Result<Value, Error> {
        let body = self.text(response).await?;
        match serde_json::from_str::<Value>(body.trim_start_matches('\u{feff}')) {
            Ok(json) if json["error"].is_null() => Ok(json),
            Ok(_) => Err(self.error(200, &body)),
            Err(_) => Err(self.not_a_model_server()),
        }
    }

    pub fn error(&self, status: u16, body: &str) -> Error {
        Error::from_body(&self.shown(), self.key_place, status, body)
    }

    pub fn not_a_model_server(&self) -> Error {
        Error::Refused(format!(
            "What answers at {} is not an OpenAI-compatible model server. Check the URL's port and path.",
            self.shown()
        ))
    }

    pub fn silent(&self) -> Error {
        Error::Unreachable(format!(
            "The model server at {} sent nothing for {} s. Restart it, or raise timeout_seconds under \
             [model] in the config.",
            self.shown(),
            self.patience.as_secs()
        ))
    }

    pub fn broke_off(&self, why: &str) -> Error {
        Error::Broken(format!(
            "The reply from {} broke off: {why}. Check that the server still runs.",
            self.shown()
        ))
    }

    async fn when_ready(
        &self,
        request: impl Fn() -> RequestBuilder,
        scope: &Scope,
    ) -> Result<Response, Error> {
        let deadline = Instant::now() + self.busy_limit;
        let mut pause = FIRST_PAUSE;
        let mut waiting = None;
        loop {
            match self.send(request()).await {
                Err((Error::Busy(message), asked)) => {
                    let wait = asked.unwrap_or_default().max(pause);
                    if Instant::now() + wait > deadline {
                        return Err(Error::Busy(format!(
                            "{message} It is loading or busy: try again later."
                        )));
                    }
                    waiting.get_or_insert_with(|| scope.progress("Waiting for the model server"));
                    sleep(wait).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
                other => return other.map_err(|(error, _)| error),
            }
        }
    }

    /// An error comes with the wait that the server asked for.
    async fn send(&self, request: RequestBuilder) -> Result<Response, (Error, Option<Duration>)> {
        let response = match timeout(self.patience, request.send()).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) if error.is_connect() || error.is_builder() => {
                let message = format!(
                    "Cannot reach the model server at {}: {}. Start it, or correct {}.",
                    self.shown(),
                    root_cause(&error.without_url()),
                    self.flag
                );
                return Err((Error::Unreachable(message), None));
            }
            Ok(Err(error)) => return Err((self.broke_off(&root_cause(&error.without_url())), None)),
            Err(_) => return Err((self.silent(), None)),
        };
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status().as_u16();
        let asked =
            response.headers().get("retry-after").and_then(|it| it.to_str().ok()?.parse::<u32>().ok());
        let mut body = self.text(response).await.unwrap_or_default();
        // Some servers quote the key that they refuse.
        if let Some(key) = self.key.as_ref().filter(|key| key.len() >= 8) {
            body = body.replace(key, "[the key]");
        }
        Err((self.error(status, &body), asked.map(|it| Duration::from_secs(it.into()))))
    }

    async fn text(&self, response: Response) -> Result<String, Error> {
        let mut chunks = response.bytes_stream();
        let mut body = Vec::new();
        while let Some(chunk) = timeout(self.patience, chunks.next()).await.map_err(|_| self.silent())? {
            body.extend(chunk.map_err(|error| self.broke_off(&root_cause(&error.without_url())))?);
            if body.len() > MAX_BODY {
                return Err(self.not_a_model_server());
            }
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }
}

pub(super) fn http_client(url: &Url) -> reqwest::ClientBuilder {
    let http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).user_agent(USER_AGENT);
    match (url.host_str(), url.scheme()) {
        // Loading the system's certificates is slow, and fails on a machine that has none.
        (Some("127.0.0.1" | "localhost" | "[::1]"), "http") => http.no_proxy().tls_certs_only([]),
        (Some("127.0.0.1" | "localhost" | "[::1]"), _) => http.no_proxy(),
        _ => http,
    }
}

/// Takes what people paste: a bare `HOST:PORT`, a URL without `/v1`, or a whole endpoint.
fn base_url(typed: &str) -> Result<Url> {
    let typed = typed.trim();
    let whole = if typed.contains("://") { typed.into() } else { format!("http://{typed}") };
    let mut url = match Url::parse(&whole) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        _ => bail!("`{typed}` is not a model server's URL. Write it like http://127.0.0.1:8080/v1."),
    };
    let path = url.path().trim_end_matches('/');
    let path =
        ["/chat/completions", "/embeddings"].iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path);
    let path = if path.is_empty() { "/v1" } else { path }.to_owned();
    url.set_path(&path);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_way_to_write_a_url_gives_the_base_and_shows_no_secret() {
        let shown = |typed| Endpoint::new(typed, None, Duration::ZERO).map(|it| it.shown());
        for typed in [
            "box:81",
            "http://box:81/",
            " http://box:81/v1/chat/completions",
            "http://me:pw@box:81/v1/?key=k",
        ] {
            assert_eq!(shown(typed).unwrap(), "http://box:81/v1");
        }
        assert!(shown("ftp://box").is_err());
        assert!(shown("").is_err());
    }

    #[test]
    fn a_refusal_names_the_key_of_that_server() {
        let chat = Endpoint::new("127.0.0.1:81", None, Duration::ZERO).unwrap();
        assert!(chat.error(401, "no").to_string().contains("BACKTRAIL_API_KEY"));
        assert!(chat.for_embeddings().error(401, "no").to_string().contains("BACKTRAIL_EMBED_API_KEY"));
    }
}
