//! What the tools of an experiment share.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde_json::json;

use crate::gdb::Phase;
use crate::lab::Bench;
use crate::protocol::lab::{MAIN_SESSION, Missing};
use crate::protocol::memory_place::MemoryPlace;
use crate::tools::{Context, Output};

/// In a result's text, which a small model reads.
pub(super) const SHOWN_LINES: usize = 30;

/// The target of `session`, which by default is the shared debugger's.
#[crate::boxed]
pub async fn bench(session: Option<&str>, context: &Context) -> Result<Arc<Bench>> {
    let Context { services, scope } = context;
    if let Some(session) = session.filter(|session| !["", MAIN_SESSION].contains(session)) {
        return services.lab.session(session).await;
    }
    let debugger = crate::tools::gdb::debugger(context).await?;
    let phase = debugger.phase();
    let may_start = matches!(phase, Phase::Ready | Phase::Exited(_))
        && crate::tools::gdb::effect_of_real_move(true, context).await?.is_none();
    // One that has ended still has its hits, and `restart_target` asks before it starts it.
    if matches!(phase, Phase::Ready) && !may_start {
        bail!(
            "The program is not running, and starting it needs approval. Set a breakpoint and call gdb_run first."
        );
    }
    services.lab.main(debugger, may_start, scope).await
}

pub(super) fn place(text: &str) -> Result<MemoryPlace> {
    text.parse().map_err(|problem| anyhow!("Bad argument: {problem}."))
}

/// Lets a script tell a missing symbol, which is evidence, from other failures.
pub(super) fn marking_missing(outcome: Result<Output>) -> Result<Output> {
    match outcome.map_err(anyhow::Error::downcast::<Missing>) {
        Ok(output) => Ok(output),
        Err(Ok(missing)) => {
            Ok(Output::new(missing.to_string(), json!({"missing": missing.name}))?
                .failed(missing.to_string()))
        }
        Err(Err(other)) => Err(other),
    }
}

/// The first of `total` lines, each after a line break, and how many are left out.
pub(super) fn listed(lines: impl Iterator<Item = String>, total: u64, remedy: &str) -> String {
    let shown: Vec<_> = lines.take(SHOWN_LINES).map(|line| format!("\n{line}")).collect();
    match total.saturating_sub(shown.len() as u64) {
        0 => shown.concat(),
        rest => format!("{}\n… and {rest} more{remedy}", shown.concat()),
    }
}
