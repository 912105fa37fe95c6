//! The Python inside gdb that keeps hooks and reads types. `lab` builds experiments on it.

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;

use super::debugger::Debugger;
use super::mi::{Exec, InsertBreakpoint, Language, Location};
use super::motion::Move;
use super::python::{self, Call, Module, VALUE_PREVIEW};
use super::status::Phase;
use crate::bus::Scope;

static RISCV: Module = python::module!("hook_riscv", []);
static VALUES: Module = python::module!("hook_values", [VALUE_PREVIEW]);
static POINTS: Module = python::module!("hook_points", [RISCV, VALUES]);
pub static SERVICE: Module = python::module!("hook_service", [POINTS]);

python::functions! {
    in SERVICE;
    /// `None` when the process is there already.
    fn entry_point() -> Option<u64>;
    /// Sets the hooks of an earlier process in the present one.
    pub fn arm() -> ();
    pub fn forget() -> ();
}

/// Calls a function of `SERVICE`.
pub async fn ask<T: DeserializeOwned>(gdb: &Debugger, call: Call<T>, scope: &Scope) -> Result<T> {
    // The script writes C, which cannot name what is inside a namespace.
    let language = gdb.main_language().filter(|it| *it == Language::Cpp).unwrap_or(Language::C);
    Ok(gdb.python(call.language(language), scope).await?)
}

/// Like `ask`, but does nothing in a gdb that has never had a hook.
pub async fn tell(gdb: &Debugger, call: Call<()>, scope: &Scope) -> Result<()> {
    if gdb.is_installed(&SERVICE) { ask(gdb, call, scope).await } else { Ok(()) }
}

/// Starts the program afresh, and stops it once its libraries are loaded and before any code of its own.
#[crate::boxed]
pub async fn start_at_entry(gdb: &Debugger, scope: &Scope) -> Result<()> {
    let limit = gdb.settings.gdb.timeouts.attach_seconds.0;
    gdb.prepare_run(scope).await?;
    gdb.exec(Exec::StartAtFirstInstruction, scope).await?;
    gdb.wait(limit, scope).await?;
    if let Some(entry) = ask(gdb, entry_point(), scope).await? {
        gdb.request(InsertBreakpoint::temporary(Location::Address(entry)), scope).await?;
        if !matches!(gdb.go(Move::Continue, limit, scope).await?, Phase::Stopped(_)) {
            gdb.await_output(scope).await;
            bail!("The program did not get to its entry point. {}", gdb.take_new_output().trim());
        }
    }
    tell(gdb, arm(), scope).await
}
