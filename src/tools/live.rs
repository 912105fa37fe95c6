//! Tools that read a process which goes on running between them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Catalog, Context, Effect, Output, Tool};
use crate::config::gdb::Format;
use crate::gdb::mi::{Refusal, RefusalKind};
use crate::gdb::{Calls, Debugger, Phase, classify};
use crate::inspect::live::Query;
use crate::protocol::tool::Class;
use crate::text;

const DEFAULT_LIMIT: u64 = 100;
const MAX_LIMIT: u64 = 10_000;

pub fn register(catalog: &mut Catalog) {
    catalog.add::<Evaluate>();
    catalog.add::<MapGet>();
    catalog.add::<Enumerate>();
}

/// Evaluate a C++ expression in the running process, which runs on. `v[i]` and `m[key]` work.
#[derive(Deserialize, JsonSchema)]
struct Evaluate {
    expression: String,
    format: Option<Format>,
    /// false reads without pausing, so the value may be torn.
    pause: Option<bool>,
}

impl Tool for Evaluate {
    const NAME: &'static str = "evaluate";
    const CLASS: Class = Class::Read;

    async fn effect(&self, _: &Context) -> Result<Option<Effect>> {
        let action = format!("(gdb) print {}", self.expression);
        Ok((!classify::is_pure(&self.expression)).then(|| Effect::new(Class::Write, action)))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let calls = if classify::is_pure(&self.expression) { Calls::Forbidden } else { Calls::Allowed };
        let query = Query::Evaluate { expression: self.expression };
        answer(query, calls, self.format, self.pause, context).await
    }
}

/// Look up a key in a map or set of the running process.
#[derive(Deserialize, JsonSchema)]
struct MapGet {
    map_expr: String,
    /// Such as 7, "name", (Id)3 or {2, 9}.
    key_expr: String,
    format: Option<Format>,
    pause: Option<bool>,
}

impl Tool for MapGet {
    const NAME: &'static str = "map_get";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        only_reads(&self.map_expr)?;
        ensure!(!self.key_expr.trim().is_empty(), "`key_expr` is empty. For an empty string, give \"\".");
        ensure!(
            classify::is_pure_key(&self.key_expr),
            "`key_expr` must only read. Put a string in double quotes."
        );
        let query = Query::MapGet { expression: self.map_expr, key: self.key_expr };
        answer(query, Calls::Forbidden, self.format, self.pause, context).await
    }
}

/// List a page of a container of the running process, and its size.
#[derive(Deserialize, JsonSchema)]
struct Enumerate {
    container_expr: String,
    limit: Option<u64>,
    offset: Option<u64>,
    format: Option<Format>,
    pause: Option<bool>,
}

impl Tool for Enumerate {
    const NAME: &'static str = "enumerate";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        only_reads(&self.container_expr)?;
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        ensure!(limit <= MAX_LIMIT, "`limit` is over {MAX_LIMIT}. Ask for several pages, with `offset`.");
        let query =
            Query::Enumerate { expression: self.container_expr, offset: self.offset.unwrap_or(0), limit };
        answer(query, Calls::Forbidden, self.format, self.pause, context).await
    }
}

fn only_reads(expression: &str) -> Result<()> {
    ensure!(
        classify::is_pure(expression),
        "This tool only reads memory, and `{expression}` calls or assigns. Use evaluate."
    );
    Ok(())
}

async fn answer(
    query: Query,
    calls: Calls,
    format: Option<Format>,
    pause: Option<bool>,
    context: &Context,
) -> Result<Output> {
    let (debugger, attaching) = process(context).await?;
    let reading = Box::pin(query.ask(&debugger, calls, pause != Some(false), &context.scope)).await;
    let reading = reading.map_err(|error| match Refusal::kind_of(&error) {
        Some(RefusalKind::NoSymbol | RefusalKind::NoSymbolTable) => {
            let remedy =
                debugger.debug_info_warning().unwrap_or("Give a name in full, with its namespace.".into());
            anyhow::anyhow!("{error} {remedy}")
        }
        _ => super::gdb::with_remedy(error),
    })?;
    let milliseconds = |time: Duration| (time.as_secs_f64() * 1e5).round() / 100.0;
    let (paused, mut data) = (milliseconds(reading.paused + attaching), reading.answer.tree);
    let note = match () {
        () if reading.may_be_torn => "\n(read without a pause, so it may be torn)".into(),
        () if !attaching.is_zero() => format!("\n(paused {paused} ms, with attaching)"),
        () => format!("\n(paused {paused} ms)"),
    };
    let text = format!("{}{note}", text::printable(&reading.answer.text));
    (data["paused_ms"], data["possibly_torn"]) = (json!(paused), json!(reading.may_be_torn));
    match format.unwrap_or(context.services.settings.gdb.output.default_format) {
        Format::Text => Output::new(text, data),
        Format::Json => Output::new(data.to_string(), data),
    }
}

/// The shared debugger. If that had to attach first, the process is running again, after a pause of this length.
async fn process(context: &Context) -> Result<(Arc<Debugger>, Duration)> {
    let services = &context.services;
    if services.subject.is_none() && services.debuggers.current().is_none() {
        bail!("No process is named. Start backtrail with --pid or --name, or call gdb_start_session_attach.");
    }
    let (debugger, paused) =
        services.debuggers.shared_running(services.subject.as_ref(), &context.scope).await?;
    if let Phase::Exited(exit) = debugger.phase() {
        bail!("The process is gone ({}). Call gdb_start_session_attach for another.", exit.summary);
    }
    Ok((debugger, paused))
}
