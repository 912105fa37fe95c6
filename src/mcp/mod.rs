//! Serves the registry to MCP clients.

mod compact;
mod handler;
mod http;

pub use handler::{Form, Handler};
pub use http::HttpServer;

use std::pin::Pin;
use std::task::{Context, Poll};

use anyhow::Result;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::io::{AsyncRead, ReadBuf, Stdin};
use tokio_util::sync::CancellationToken;

/// How long calls may still finish once stdin has closed. A client that wrote its requests and closed the
/// pipe gets its answers, and one that died leaves no call running.
const LAST_CALLS: std::time::Duration = std::time::Duration::from_secs(5);

/// Serves one client on stdin and stdout, until stdin closes or the handler's scope is cancelled.
pub async fn serve_stdio(handler: Handler) -> Result<()> {
    let quit = handler.scope.cancel.clone();
    let closed = CancellationToken::new();
    let stdin = WatchedStdin { stdin: tokio::io::stdin(), closed: closed.clone() };
    let serve = async {
        match handler.serve((stdin, tokio::io::stdout())).await {
            Ok(running) => running.waiting().await.map(drop).map_err(Into::into),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => anyhow::bail!("the client did not open an MCP session: {error}"),
        }
    };
    let abandoned = async {
        closed.cancelled().await;
        tokio::time::sleep(LAST_CALLS).await;
    };
    tokio::select! {
        served = serve => served,
        () = abandoned => Ok(()),
        () = quit.cancelled() => Ok(()),
    }
}

struct WatchedStdin {
    stdin: Stdin,
    closed: CancellationToken,
}

impl AsyncRead for WatchedStdin {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<std::io::Result<()>> {
        let room = buf.remaining();
        let poll = Pin::new(&mut self.stdin).poll_read(cx, buf);
        if poll.is_ready() && room > 0 && buf.remaining() == room {
            self.closed.cancel();
        }
        poll
    }
}
