//! One MCP session with a plugin, over its standard streams or HTTP.

#![expect(deprecated, reason = "MCP is phasing out log messages, and servers still send them")]

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures::StreamExt;
use nix::sys::signal::{SIGKILL, killpg};
use nix::unistd::Pid;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CancelledNotificationParam, ClientRequest, LoggingLevel,
    LoggingMessageNotificationParam, ServerResult, SetLevelRequestParams, Tool,
};
use rmcp::service::{NotificationContext, PeerRequestOptions, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient, ServiceError, ServiceExt};
use serde_json::{Map, Value, json};
use tokio::process::Child;
use tokio::time::timeout;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::log::Log;
use crate::bus::Scope;
use crate::config::plugins::{PluginSettings, Server};
use crate::exec::lock;
use crate::protocol::tool::ToolResult;
use crate::text::{head_and_tail, printable};

const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// With these a result fits a line of the recording, even if JSON takes six bytes for each of its text's.
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_DATA_BYTES: usize = 4 << 20;
const MAX_STDERR_LINE_BYTES: usize = 64 << 10;
/// For a server to end by itself once its input has.
const EXIT_GRACE: Duration = Duration::from_millis(500);

pub(super) struct Connection {
    session: RunningService<RoleClient, Listener>,
    process: Option<Process>,
    has_hung: AtomicBool,
}

/// It ends, with all that it started, when this is dropped.
struct Process {
    child: tokio::sync::Mutex<Child>,
    /// `None` once it has been killed.
    group: Mutex<Option<Pid>>,
    last_words: Arc<Mutex<String>>,
}

struct Listener(Arc<Log>);

impl ClientHandler for Listener {
    async fn on_logging_message(
        &self,
        message: LoggingMessageNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let text = message.data.as_str().map_or_else(|| message.data.to_string(), Into::into);
        self.0.add(json!(message.level).as_str().unwrap_or("info"), &text);
    }
}

impl Connection {
    pub async fn open(settings: &PluginSettings, log: &Arc<Log>) -> Result<(Self, Vec<Tool>)> {
        let mut process = None;
        let greet = async {
            let listener = Listener(log.clone());
            let session = match &settings.server {
                Server::Program { program, args, env } => {
                    let mut command = tokio::process::Command::new(program);
                    let (started, pipes) = Process::start(command.args(args).envs(env), log.clone())?;
                    process = Some(started);
                    listener
                        .serve(
                            AsyncRwTransport::new_client(pipes.0, pipes.1)
                                .with_max_line_length(MAX_MESSAGE_BYTES),
                        )
                        .await?
                }
                Server::Http { url, token_variable } => {
                    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                    if let Some(name) = token_variable {
                        config = config.auth_header(
                            std::env::var(name).ok().with_context(|| format!("{name} is not set"))?,
                        );
                    }
                    listener.serve(StreamableHttpClientTransport::from_config(config)).await?
                }
            };
            if session.peer_info().is_some_and(|server| server.capabilities.logging.is_some()) {
                // A server that refuses still has its tools.
                let _ = session.set_level(SetLevelRequestParams::new(LoggingLevel::Debug)).await;
            }
            let tools = session.list_all_tools().await?;
            anyhow::Ok((session, tools))
        };
        let problem = match timeout(settings.start_timeout, Box::pin(greet)).await {
            Ok(Ok((session, tools))) => {
                return Ok((Self { session, process, has_hung: false.into() }, tools));
            }
            Ok(Err(error)) => match &process {
                Some(process) => {
                    process.obituary().await.unwrap_or_else(|| format!("it does not speak MCP: {error}"))
                }
                None => format!("{error:#}"),
            },
            Err(_) => format!(
                "it did not answer in {} s. Is it an MCP server? `start_seconds` gives it longer.",
                settings.start_timeout.as_secs_f64()
            ),
        };
        bail!(problem)
    }

    pub fn is_broken(&self) -> bool {
        self.has_hung.load(Ordering::Relaxed) || self.session.is_transport_closed()
    }

    pub async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        limit: Duration,
        scope: &Scope,
    ) -> Result<ToolResult> {
        let mut parameters = CallToolRequestParams::new(tool.to_owned());
        parameters.arguments = Some(arguments);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(parameters));
        let mut id = None;
        let answer = async {
            let sent =
                self.session.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
            id = Some(sent.id.clone());
            sent.await_response().await
        };
        let outcome = scope.cancellable(timeout(limit, answer)).await;
        if outcome.is_err() && id.is_some() {
            let cancel = self.session.notify_cancelled(CancelledNotificationParam::new(id, None));
            // A plugin that has stopped reading must not hold up the cancel.
            let _ = timeout(EXIT_GRACE, cancel).await;
        }
        let Ok(answer) = outcome? else {
            self.has_hung.store(true, Ordering::Relaxed);
            bail!(
                "it did not answer in {} s, and was ended. The next call starts it again.",
                limit.as_secs_f64()
            );
        };
        let result = match answer {
            Ok(ServerResult::CallToolResult(result)) => result,
            Ok(_) => {
                bail!("its answer is not a tool's result. It may want input, which backtrail does not give.")
            }
            Err(ServiceError::McpError(error)) => bail!("{}", head_and_tail(&error.message, MAX_TEXT_BYTES)),
            Err(error) => {
                self.has_hung.store(true, Ordering::Relaxed);
                let ended = match &self.process {
                    Some(process) => process.obituary().await,
                    None => None,
                };
                bail!("{} The next call starts it again.", ended.unwrap_or_else(|| format!("{error}.")));
            }
        };
        let words = |block: &rmcp::model::ContentBlock| {
            block.as_text().map_or("[content that is not text]".into(), |it| it.text.clone())
        };
        let mut text = result.content.iter().map(words).collect::<Vec<_>>().join("\n");
        if let Some(data) = result.structured_content.as_ref().filter(|_| text.is_empty()) {
            text = data.to_string();
        }
        let mut text = head_and_tail(&text, MAX_TEXT_BYTES).into_owned();
        let mut data = result.structured_content;
        if data.take_if(|data| data.to_string().len() > MAX_DATA_BYTES).is_some() {
            text +=
                &format!("\n[Its data is over the limit of {} MiB, and is left out.]", MAX_DATA_BYTES >> 20);
        }
        let data = data.unwrap_or_else(|| json!({ "text": text }));
        Ok(ToolResult { ok: result.is_error != Some(true), text, data })
    }

    pub async fn close(&self) {
        self.session.cancellation_token().cancel();
        if let Some(process) = &self.process {
            process.obituary().await;
            process.kill();
        }
    }
}

impl Process {
    fn start(
        command: &mut tokio::process::Command,
        log: Arc<Log>,
    ) -> Result<(Self, (tokio::process::ChildStdout, tokio::process::ChildStdin))> {
        let program = command.as_std().get_program().to_string_lossy().into_owned();
        // The run's own keys are not a plugin's business, unless its `env` names them.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(crate::exec::is_credential))
        {
            if !command.as_std().get_envs().any(|(given, _)| given == name) {
                command.env_remove(name);
            }
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = command
            .spawn()
            .map_err(|error| anyhow!("cannot run {program}: {error}. Check its `command`."))?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            bail!("it has no pipes.");
        };
        let last_words = Arc::<Mutex<String>>::default();
        let said = last_words.clone();
        tokio::spawn(async move {
            let codec =
                AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_STDERR_LINE_BYTES);
            let mut lines = FramedRead::new(stderr, codec);
            while let Some(Ok(line)) = lines.next().await {
                let line = printable(String::from_utf8_lossy(&line).trim_end()).into_owned();
                if !line.is_empty() {
                    log.add("stderr", &line);
                    *lock(&said) = line;
                }
            }
            // After a line that is too long, the rest must not block the plugin.
            let _ = tokio::io::copy(&mut lines.into_inner(), &mut tokio::io::sink()).await;
        });
        let group = child.id().and_then(|id| i32::try_from(id).ok()).map(Pid::from_raw);
        Ok((Self { child: child.into(), group: group.into(), last_words }, (stdout, stdin)))
    }

    /// How it ended, if it does so at once.
    async fn obituary(&self) -> Option<String> {
        let status = timeout(EXIT_GRACE, async { self.child.lock().await.wait().await }).await.ok()?.ok()?;
        // Now or never: once it has been waited for, its id may soon be another's.
        self.kill();
        let words = lock(&self.last_words).clone();
        Some(if words.is_empty() {
            format!("it ended ({status}).")
        } else {
            format!("it ended ({status}), saying: {words}")
        })
    }

    fn kill(&self) {
        if let Some(group) = lock(&self.group).take() {
            let _ = killpg(group, SIGKILL);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
