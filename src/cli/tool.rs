//! `backtrail tools` and `backtrail tool`.

use std::io::Read;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;

use super::subject::SubjectArgs;
use super::{Exit, output};
use crate::app::{App, Driver, Launch};
use crate::config::Settings;
use crate::config::gate::Approve;
use crate::plugins::Plugins;
use crate::protocol::event::Actor;
use crate::protocol::plugin::SEPARATOR;
use crate::{bridge, tools};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backtrail tools --json")]
pub struct ListArgs {
    /// Print each tool's name, description, class and JSON Schema
    #[arg(long)]
    json: bool,
    /// Print the reference page
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  backtrail tool linux_grep '{\"pattern\": \"TODO\", \"path\": \"src\"}'
  backtrail tool gdb_run -- ./crasher")]
pub struct CallArgs {
    #[arg(value_name = "NAME")]
    tool: String,
    /// The arguments as a JSON object, or - to read them from stdin
    #[arg(value_name = "ARGS_JSON", default_value = "{}")]
    arguments: String,
    #[command(flatten)]
    subject: SubjectArgs,
}

pub async fn list(args: ListArgs, settings: Settings) -> Result<Exit> {
    let mut catalog = tools::catalog();
    if !args.markdown {
        let plugins = Plugins::start(&settings.plugins).await;
        catalog.add_plugins(&plugins);
        plugins.shut_down().await;
    }
    if args.json {
        output::json(&catalog.specs().collect::<Vec<_>>())?;
    } else if args.markdown {
        output::line(tools::reference(&catalog).trim_end());
    } else {
        for spec in catalog.specs() {
            output::line(&format!("{}  [{}]\n    {}", tools::signature(spec), spec.class, spec.description));
        }
    }
    Ok(Exit::Success)
}

pub async fn call(args: CallArgs, settings: Settings) -> Result<Exit> {
    let catalog = tools::catalog();
    let usage = match catalog.spec(&args.tool) {
        Ok(spec) => tools::signature(spec),
        // A plugin's tools are known only once it has started.
        Err(_) if args.tool.contains(SEPARATOR) => args.tool.clone(),
        Err(error) => bail!("{error} `backtrail tools` lists them."),
    };
    let text = match args.arguments.as_str() {
        "-" => {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes).context("cannot read the arguments from stdin")?;
            crate::text::decode_owned(bytes)
        }
        _ => args.arguments,
    };
    let arguments: Value = serde_json::from_str(&text).map_err(|error| {
        anyhow!("The arguments are not JSON: {error}. Give one quoted object, for {usage}.")
    })?;
    // Within `backtrail run`, the call belongs to that run.
    if let Some(socket) =
        std::env::var_os(bridge::SOCKET_VARIABLE).filter(|_| args.subject.subject().is_none())
    {
        let result = bridge::call(socket.as_ref(), &args.tool, arguments).await?;
        output::json(&result.data)?;
        return Ok(Exit::found_if(!result.ok));
    }

    // Whoever typed the command has chosen the call, so by default it needs no second yes.
    let launch = Launch { approve: Approve::All, ..Launch::plain("tool", args.subject.subject()) };
    let app = App::start(settings, launch)?;
    let printer = app.print_progress(Default::default());
    let result = app.registry.call(&args.tool, arguments, &app.scope(Actor::Client)).await;
    app.spare_unfinished_run(Driver::Caller).await;
    app.shut_down().await;
    printer.finish().await;
    output::json(&result.data)?;
    Ok(Exit::found_if(!result.ok))
}
