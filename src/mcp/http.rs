//! The streamable HTTP transport, at `/mcp`, behind a bearer token.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::net::TcpListener;

use super::Handler;
use crate::bus::Token;

const MAX_REQUEST_BYTES: usize = 16 << 20;

pub struct HttpServer {
    listener: TcpListener,
    pub address: SocketAddr,
    token: Token,
}

impl HttpServer {
    pub async fn bind(host: &str, port: u16, token: Token) -> Result<Self> {
        let is_header_text =
            !token.as_str().is_empty() && token.as_str().bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(
            is_header_text,
            "The token must be ASCII without spaces, and not empty. Leave it out to have one made."
        );
        let listener = TcpListener::bind((host.trim_matches(['[', ']']), port)).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {host}:{port} (try another port)"))?;
        Ok(Self { address: listener.local_addr()?, listener, token })
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// Until the handler's scope is cancelled.
    pub async fn serve(self, handler: Handler) -> Result<()> {
        let quit = handler.scope.cancel.clone();
        let port = self.address.port();
        let origins = ["localhost", "127.0.0.1", "[::1]"].map(|host| format!("http://{host}:{port}"));
        // A rebound DNS name gains nothing without the token, and a tunnel or a proxy may use any name.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_allowed_origins(origins)
            .enforce_origin_validation()
            .with_max_request_body_bytes(MAX_REQUEST_BYTES)
            .with_cancellation_token(quit.child_token());
        let sessions = Arc::new(LocalSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(handler.clone()), sessions, config);
        let guard = middleware::from_fn_with_state(self.token, require_token);
        let router = axum::Router::new().nest_service("/mcp", service).layer(guard);
        let listener = self.listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let served = quit.run_until_cancelled(axum::serve(listener, router).into_future()).await;
        served.transpose().map(drop).context("the MCP server stopped")
    }
}

async fn require_token(State(token): State<Token>, request: Request, next: Next) -> Response {
    let credentials = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    match credentials.and_then(|value| value.split_once(' ')) {
        Some((scheme, given)) if scheme.eq_ignore_ascii_case("bearer") && token.matches(given.trim()) => {
            next.run(request).await
        }
        _ => {
            let remedy = "Send the server's token in the header `Authorization: Bearer TOKEN`.\n";
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], remedy).into_response()
        }
    }
}
