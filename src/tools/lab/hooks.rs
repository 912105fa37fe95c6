//! Tools that set hooks, and tell what they saw.

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::common::{bench, listed, marking_missing, place};
use crate::lab::{HookRequest, Trigger, WatchKind};
use crate::overwrite::FileKind;
use crate::protocol::lab::Hit;
use crate::protocol::tool::Class;
use crate::text::plural;
use crate::tools::commands::writes;
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool};

const USUAL_HITS: usize = 100;
const MAX_HITS: usize = 5000;

/// Hook a function: each call records its arguments and its return value, and the target goes on. Then call run.
#[derive(Deserialize, JsonSchema)]
pub struct SetBreakpoint {
    /// A symbol, symbol+offset or an address.
    target: String,
    /// hw for code in flash.
    kind: Option<BreakpointKind>,
    /// false records the entries alone, which is faster.
    returns: Option<bool>,
    /// true ends the run at each hit.
    stop: Option<bool>,
    session: Option<String>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum BreakpointKind {
    Sw,
    Hw,
}

/// Watch memory: each access records the old and new value and the code that made it, and the target goes on.
#[derive(Deserialize, JsonSchema)]
pub struct Watch {
    /// A symbol, a field such as ctrl.mode, symbol+offset or an address.
    target: String,
    /// In bytes. By default the symbol's.
    size: Option<u64>,
    /// Writes that change it, reads, or any access.
    kind: Option<WatchKind>,
    /// true ends the run at each hit.
    stop: Option<bool>,
    session: Option<String>,
}

/// Remove the hooks and watchpoints at a place, or all of them.
#[derive(Deserialize, JsonSchema)]
pub struct RemoveHook {
    target: Option<String>,
    session: Option<String>,
}

/// List the recorded hits in order, with each hook's count.
#[derive(Deserialize, JsonSchema)]
pub struct ListHits {
    /// How many to skip.
    since: Option<u64>,
    limit: Option<usize>,
    session: Option<String>,
}

/// Write each hook's address, symbol and count to a TSV file on this machine.
#[derive(Deserialize, JsonSchema)]
pub struct ExportHits {
    out: String,
    session: Option<String>,
}

async fn set(
    target: &str,
    trigger: Trigger,
    stop: Option<bool>,
    session: Option<&str>,
    context: &Context,
) -> Result<Output> {
    let request = HookRequest { place: place(target)?, trigger, stops: stop == Some(true) };
    let made = bench(session, context).await?.hook(&request, &context.scope).await;
    marking_missing(made.and_then(|hook| {
        let text = match hook.size {
            Some(size) => {
                format!("Watching {} ({} at {:#x}).", hook.name, plural(size, "byte"), hook.address)
            }
            None => format!("Hooked {} at {:#x}.", hook.name, hook.address),
        };
        Output::new(text, hook)
    }))
}

/// Indented by the depth of its call.
pub(super) fn line(hit: &Hit) -> String {
    format!("{}{hit}", "  ".repeat(hit.depth.min(20) as usize))
}

impl Tool for SetBreakpoint {
    const NAME: &'static str = "set_breakpoint";
    const CLASS: Class = Class::Observe;

    async fn run(self, context: &Context) -> Result<Output> {
        let trigger = Trigger::Code {
            is_hardware: self.kind == Some(BreakpointKind::Hw),
            returns: self.returns != Some(false),
        };
        set(&self.target, trigger, self.stop, self.session.as_deref(), context).await
    }
}

impl Tool for Watch {
    const NAME: &'static str = "watch";
    const CLASS: Class = Class::Observe;

    async fn run(self, context: &Context) -> Result<Output> {
        let trigger = Trigger::Memory { size: self.size, kind: self.kind.unwrap_or_default() };
        set(&self.target, trigger, self.stop, self.session.as_deref(), context).await
    }
}

impl Tool for RemoveHook {
    const NAME: &'static str = "remove_hook";
    const CLASS: Class = Class::Observe;

    async fn run(self, context: &Context) -> Result<Output> {
        let place = self.target.as_deref().map(place).transpose()?;
        let removed =
            bench(self.session.as_deref(), context).await?.unhook(place.as_ref(), &context.scope).await?;
        ensure!(
            removed > 0 || place.is_none(),
            "There is no hook at {}. list_hits names them.",
            self.target.unwrap_or_default()
        );
        Output::new(format!("Removed {}.", plural(removed as u64, "hook")), json!({ "removed": removed }))
    }
}

impl Tool for ListHits {
    const NAME: &'static str = "list_hits";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let bench = bench(self.session.as_deref(), context).await?;
        bench.catch_up(&context.scope).await?;
        let (hits, next) =
            bench.hits(self.since.unwrap_or(0), self.limit.unwrap_or(USUAL_HITS).min(MAX_HITS));
        let (total, counts) = (bench.hit_total(), bench.counts());
        let by_name: Vec<_> = counts
            .iter()
            .take(super::common::SHOWN_LINES)
            .map(|(_, name, count)| format!("{name} {count}"))
            .collect();
        let lines =
            listed(hits.iter().map(line), total - next + hits.len() as u64, ". Give `since` to read on.");
        let counts: Vec<_> = counts
            .iter()
            .map(|(address, symbol, count)| json!({"address": address, "symbol": symbol, "count": count}))
            .collect();
        let text = if counts.is_empty() {
            "No hook is set.".into()
        } else {
            format!("Counts: {}{lines}", by_name.join(", "))
        };
        Output::new(text, json!({"hits": hits, "next": next, "total": total, "counts": counts}))
    }
}

impl Tool for ExportHits {
    const NAME: &'static str = "export_hits";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let file = TargetFile::find_on(&context.services.targets.host(), &self.out, context).await?;
        Ok(Some(writes(format!("write the counts of the hooks to {file}"), file.names())))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let bench = bench(self.session.as_deref(), context).await?;
        bench.catch_up(&context.scope).await?;
        let path = context.services.targets.host().absolute(&self.out, &context.scope).await?;
        FileKind::HitCounts.check(path.as_ref(), context.services.settings.force)?;
        let counts = bench.counts();
        let rows: String =
            counts.iter().map(|(address, name, count)| format!("{address:#x}\t{name}\t{count}\n")).collect();
        let tsv = format!("address\tsymbol\tcount\n{rows}");
        let written = context.scope.cancellable(tokio::fs::write(&path, &tsv)).await?;
        written.with_context(|| format!("Cannot write {path}"))?;
        let text = format!("Wrote {} to {path}.", plural(counts.len() as u64, "row"));
        Output::new(text, json!({"out": path, "rows": counts.len(), "tsv": tsv}))
    }
}
