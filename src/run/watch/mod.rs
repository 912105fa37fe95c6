//! Sees what a real run changes and reaches, and saves each file before it changes. gdb's Python does the work.

mod journal;

pub use journal::Journal;

use anyhow::Result;
use serde_json::json;

use crate::bus::Scope;
use crate::gdb::Debugger;

const MODULES: &[(&str, &str)] = &[
    ("watch_record", include_str!("watch_record.py")),
    ("watch_calls", include_str!("watch_calls.py")),
    ("watch", include_str!("watch.py")),
];
const TERMINAL: &[(&str, &str)] = &[("watch_terminal", include_str!("watch_terminal.py"))];
const NEEDED_BY: &str = "Watching a run";

/// Each start from now on is recorded in `folder`, in place of the one before.
pub async fn begin(gdb: &Debugger, folder: &str, scope: &Scope) -> Result<()> {
    let order = format!("python __import__('watch').watch({})", json!(folder));
    // Only a gdb that is loaded a second time has the modules.
    if gdb.console(&order, scope).await.is_err() {
        gdb.install_python(MODULES, NEEDED_BY, scope).await?;
        gdb.console(&order, scope).await?;
    }
    Ok(())
}

pub async fn end(gdb: &Debugger, scope: &Scope) {
    // A gdb that never watched has nothing to end.
    let _ = gdb.console("python __import__('sys').modules['watch'].watch(None)", scope).await;
}

/// Gives the program a terminal that does not hang up on it when backtrail ends.
pub async fn shield_terminal(gdb: &Debugger, scope: &Scope) -> Result<()> {
    gdb.install_python(TERMINAL, NEEDED_BY, scope).await?;
    let open =
        format!("python print(__import__('watch_terminal').open_relayed({}))", json!(gdb.terminal_path()));
    gdb.use_terminal(gdb.console(&open, scope).await?.trim(), scope).await
}

/// Notes that the run goes on where the watch cannot follow.
pub async fn abandon(gdb: &Debugger, scope: &Scope) {
    // A run that is not watched has that gap already.
    let _ = gdb.console("python __import__('sys').modules['watch'].admit('obscured')", scope).await;
}
