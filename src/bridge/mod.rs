//! Serves the registry as JSON lines: to a script on a private socket, and to a decompiler on loopback.
//!
//! A request is `{"id", "method", "params"}`, and its answer `{"id", "ok", "text", "result"}`, with `error` on a
//! failure. A connection's requests are answered in order.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures::{SinkExt, StreamExt};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LinesCodec};

use crate::bus::{Scope, Token};
use crate::protocol::tool::ToolResult;
use crate::tools::Registry;

/// Names the socket of the run that a script belongs to.
pub const SOCKET_VARIABLE: &str = "BACKTRAIL_SOCKET";
const MAX_REQUEST_BYTES: usize = 4 << 20;

/// The bridge's own names for tools. Any tool can be called by its name too.
const METHODS: &[(&str, &str)] = &[
    ("bp_set", "set_breakpoint"),
    ("bp_clear", "remove_hook"),
    ("read_mem", "memory_read"),
    ("write_mem", "memory_write"),
    ("call", "call_function"),
    ("hits", "list_hits"),
];

#[derive(Clone)]
pub struct Bridge {
    pub registry: Arc<Registry>,
    pub scope: Scope,
    /// If there is one, a connection's first request must have it.
    pub token: Option<Token>,
}

impl Bridge {
    /// Until the client closes the connection. A call that is under way then is finished, within its budget.
    pub async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let mut lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_REQUEST_BYTES));
        let mut is_trusted = self.token.is_none();
        while let Ok(Some(line)) = self.scope.cancellable(lines.next()).await {
            let Ok(line) = line else {
                let _ = lines
                    .send(refusal(&Value::Null, "A request is one line of UTF-8, of at most 4 MiB."))
                    .await;
                return;
            };
            if line.trim().is_empty() {
                continue;
            }
            let request = serde_json::from_str::<Map<String, Value>>(line.trim_start_matches('\u{feff}'));
            let field = |name| request.as_ref().ok().and_then(|it| it.get(name)).cloned().unwrap_or_default();
            let (id, shown) = (field("id"), field("token"));
            is_trusted |=
                self.token.as_ref().zip(shown.as_str()).is_some_and(|(token, shown)| token.matches(shown));
            let answer = match request {
                // A web page can post to a loopback port, so a stranger gets no second line.
                _ if !is_trusted => {
                    refusal(&id, "The first request needs the `token` that `backtrail bridge` printed.")
                }
                Ok(request) => self.answer(&id, request).await,
                Err(error) => refusal(&id, &format!("The line is not a JSON object: {error}.")),
            };
            if lines.send(answer).await.is_err() || !is_trusted {
                return;
            }
        }
    }

    async fn answer(&self, id: &Value, mut request: Map<String, Value>) -> String {
        let Some(Value::String(method)) = request.shift_remove("method") else {
            return refusal(
                id,
                r#"The request has no `method`. Write it as {"method": "hits", "params": {}}."#,
            );
        };
        request.retain(|name, _| name != "id" && name != "token");
        let arguments = request.shift_remove("params").unwrap_or(Value::Object(request));
        let tool = METHODS.iter().find(|(alias, _)| *alias == method).map_or(&*method, |(_, tool)| tool);
        let ToolResult { ok, text, data } = self.registry.call(tool, arguments, &self.scope).await;
        let mut answer = json!({"id": id, "ok": ok, "text": text, "result": data});
        if !ok {
            answer["error"] = answer["result"]["error"].clone();
        }
        answer.to_string()
    }
}

fn refusal(id: &Value, problem: &str) -> String {
    json!({"id": id, "ok": false, "text": problem, "result": {}, "error": problem}).to_string()
}

/// Makes one call in the run that listens on `socket`.
pub async fn call(socket: &std::path::Path, tool: &str, arguments: Value) -> Result<ToolResult> {
    let stream = UnixStream::connect(socket).await;
    let stream =
        stream.with_context(|| format!("the run that {SOCKET_VARIABLE} names has ended. Unset it"))?;
    let mut lines = Framed::new(stream, LinesCodec::new());
    lines.send(json!({"method": tool, "params": arguments}).to_string()).await?;
    let Some(line) = lines.next().await else { bail!("the run ended before it answered.") };
    let mut answer: Value = serde_json::from_str(&line?)?;
    Ok(ToolResult {
        ok: answer["ok"] == true,
        text: answer["text"].as_str().unwrap_or_default().into(),
        data: answer["result"].take(),
    })
}
