//! `backtrail bridge`.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::net::TcpListener;

use super::{Experiment, conduct, required};
use crate::bridge::Bridge;
use crate::bus::Token;
use crate::cli::subject::SubjectArgs;
use crate::cli::{Exit, output};
use crate::config::Settings;
use crate::journal::{create_private_dir, save_private};

/// In the state folder. Ghidra's scripts find the newest bridge by it.
const ADDRESS_FILE: &str = "bridge.json";

#[derive(clap::Args)]
#[command(
    after_help = r#"It prints its address and token as one line of JSON, and serves until it is interrupted. A request is a line such as
  {"id": 1, "token": "…", "method": "bp_set", "params": {"target": "dispatch"}}
The methods are run_until, bp_set, bp_clear, read_mem, write_mem, call, hits, export_hits, and every tool by its name.

Example:
  backtrail bridge --kernel fw.elf --port 4768"#
)]
pub struct Args {
    /// The port on 127.0.0.1; 0 picks a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// The token that a client must show; one is made if none is given
    #[arg(long, env = "BACKTRAIL_AUTH_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    auth_token: Option<String>,
    #[command(flatten)]
    subject: SubjectArgs,
}

pub async fn run(args: Args, settings: Settings) -> Result<Exit> {
    let subject = required(&args.subject)?;
    let listener = TcpListener::bind(("127.0.0.1", args.port)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on port {}. Name another with --port", args.port))?;
    let serving = conduct("bridge", Some(subject), settings, async |experiment| {
        serve(&listener, args.auth_token, experiment).await
    });
    output::where_recorded(&serving.await?.1);
    Ok(Exit::Success)
}

async fn serve(listener: &TcpListener, token: Option<String>, experiment: &Experiment<'_>) -> Result<()> {
    let Experiment { app, scope } = experiment;
    let token = Token::new(token, app.bus.secrets())?;
    experiment.bench().await?;
    let address =
        json!({"host": "127.0.0.1", "port": listener.local_addr()?.port(), "token": token.as_str()})
            .to_string();
    let folder = &app.services().settings.dirs.state;
    let path = folder.join(ADDRESS_FILE);
    let saved = create_private_dir(folder).and_then(|()| save_private(&path, address.as_bytes()));
    saved.with_context(|| format!("cannot write {}", path.display()))?;
    output::line(&address);

    let bridge = Bridge { registry: app.registry.clone(), scope: scope.clone(), token: Some(token) };
    while let Ok(accepted) = scope.cancellable(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => drop(tokio::spawn(bridge.clone().serve(stream))),
            // Such as too many open files.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
    // A later bridge may have written its own.
    if std::fs::read_to_string(&path).is_ok_and(|text| text == address) {
        let _ = std::fs::remove_file(&path);
    }
    Ok(())
}
