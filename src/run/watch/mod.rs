//! Sees what a real run changes and reaches, and saves each file before it changes. gdb's Python does the work.

mod journal;

pub use journal::Journal;

use anyhow::Result;

use crate::bus::Scope;
use crate::gdb::Debugger;

use crate::gdb::python::{self, HIDDEN, Module};

static RECORD: Module = python::module!("watch_record", []);
static CALLS: Module = python::module!("watch_calls", [RECORD]);
static WATCH: Module = python::module!("watch", [CALLS, HIDDEN]);
static TERMINAL: Module = python::module!("watch_terminal", []);

python::functions! {
    in WATCH;
    fn watch(folder: Option<&str>, cpu: Option<(&str, &[(u64, &str)])>) -> ();
    fn admit(gap: &str) -> ();
}

python::functions! {
    in TERMINAL;
    fn open_relayed(shown_on: &str) -> String;
    fn keep_output() -> Option<String>;
}

/// Each start from now on is recorded in `folder`, in place of the one before.
pub async fn begin(gdb: &Debugger, folder: &str, scope: &Scope) -> Result<()> {
    let cpu = gdb.cpu().map(|cpu| (cpu.gdb_name, cpu.system_calls.names));
    Ok(gdb.python(watch(Some(folder), cpu), scope).await?)
}

pub async fn end(gdb: &Debugger, scope: &Scope) {
    if gdb.is_installed(&WATCH) {
        let _ = gdb.python(watch(None, None), scope).await;
    }
}

/// Gives the program a terminal that does not hang up on it when backtrail ends.
pub async fn shield_terminal(gdb: &Debugger, scope: &Scope) -> Result<()> {
    gdb.use_terminal(&gdb.python(open_relayed(&gdb.terminal_path()), scope).await?);
    Ok(())
}

/// Gives the file that gets the program's output from now on, if its terminal is shielded.
pub async fn divert_output(gdb: &Debugger, scope: &Scope) -> Option<String> {
    if !gdb.is_installed(&TERMINAL) {
        return None;
    }
    gdb.python(keep_output(), scope).await.ok().flatten()
}

/// Notes that the run goes on where the watch cannot follow. A run that is not watched has that gap already.
pub async fn abandon(gdb: &Debugger, scope: &Scope) {
    if gdb.is_installed(&WATCH) {
        let _ = gdb.python(admit("obscured"), scope).await;
    }
}
