//! `backtrail mcp`.

use std::sync::Arc;

use anyhow::Result;

use super::subject::SubjectArgs;
use super::{Exit, output};
use crate::app::{App, Asking, Driver, Launch};
use crate::bus::Token;
use crate::config::Settings;
use crate::config::gate::Approve;
use crate::mcp::{self, Form, Handler, HttpServer};
use crate::protocol::event::Actor;

pub const DEFAULT_PORT: u16 = 8000;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  backtrail mcp --target pi@board
  backtrail mcp --transport http --port 8000 --tools gdb,live --name game-server")]
pub struct McpArgs {
    #[arg(long, default_value = "stdio")]
    transport: Transport,
    /// The address that HTTP binds
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port that HTTP binds; 0 picks a free one
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    subject: SubjectArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Transport {
    Stdio,
    #[value(alias = "streamable-http")]
    Http,
}

/// Who may call, and what.
#[derive(clap::Args, Default)]
pub struct Access {
    /// The bearer token of MCP over HTTP; one is made if none is given. GDBMCP_TOKEN works too
    #[arg(long, env = "BACKTRAIL_AUTH_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    auth_token: Option<String>,
    /// Serve only these tool groups over MCP, such as gdb,live or all, and list each of their tools
    #[arg(long, visible_alias = "groups", value_delimiter = ',', value_name = "GROUPS")]
    tools: Vec<String>,
    /// The form of a result over MCP
    #[arg(long, default_value = "compact", value_name = "FORM")]
    results: Form,
}

impl Access {
    pub fn handler(&self, app: &App) -> Result<Handler> {
        Handler::new(Arc::clone(&app.registry), app.scope(Actor::Client), &self.tools, self.results)
    }

    pub fn given_token(&self) -> Option<String> {
        self.auth_token
            .clone()
            .or_else(|| std::env::var("GDBMCP_TOKEN").ok().filter(|token| !token.is_empty()))
    }
}

pub async fn run(args: McpArgs, mut settings: Settings) -> Result<Exit> {
    settings.gdb.is_unattended = true;
    // A client asks its own user before a call, so the default is to allow.
    let mut launch = Launch { approve: Approve::All, ..Launch::plain("mcp", args.subject.subject()) };
    if args.transport == Transport::Stdio {
        launch.asking = Asking::Nobody;
    }
    let app = App::start(settings, launch)?;
    let printer = app.print_progress(Default::default());
    let served = serve(&args, &app).await;
    app.spare_unfinished_run(Driver::Caller).await;
    app.shut_down().await;
    printer.finish().await;
    served.map(|()| Exit::Success)
}

/// The warning for a server that other machines can reach.
pub fn exposure(server: &HttpServer) -> Option<String> {
    let host = server.address.ip();
    (!host.is_loopback())
        .then(|| format!("{host} is not loopback, and HTTP is not encrypted. Prefer an SSH tunnel."))
}

async fn serve(args: &McpArgs, app: &App) -> Result<()> {
    let handler = args.access.handler(app)?;
    if args.transport == Transport::Stdio {
        return mcp::serve_stdio(handler).await;
    }
    let token = Token::new(args.access.given_token(), app.bus.secrets())?;
    let server = HttpServer::bind(&args.host, args.port, token.clone()).await?;
    if let Some(text) = exposure(&server) {
        output::warn(&text);
    }
    if args.access.given_token().is_none() {
        output::warn(&format!("bearer token: {}", token.as_str()));
    }
    output::warn(&format!("serving MCP at {}", server.url()));
    server.serve(handler).await
}
