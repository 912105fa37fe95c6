//! Calls the Python inside gdb that keeps hooks and reads types. `lab` builds experiments on it.

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::requests::console_command;
use super::{Debugger, Move, Phase};
use crate::bus::Scope;
use crate::gdb::mi;

/// Each comes after those that it imports.
const MODULES: &[(&str, &str)] = &[
    ("hook_riscv", include_str!("hook_riscv.py")),
    ("hook_values", include_str!("hook_values.py")),
    ("hook_points", include_str!("hook_points.py")),
    ("hook_service", include_str!("hook_service.py")),
];

#[derive(Default)]
pub(super) struct Hooks {
    installed: OnceCell<()>,
}

impl Debugger {
    /// Calls a function of `hook_service.py`, with a JSON array of arguments.
    pub async fn hooks<T: DeserializeOwned>(
        &self,
        function: &str,
        arguments: Value,
        scope: &Scope,
    ) -> Result<T> {
        let timeouts = &self.settings.gdb.timeouts;
        // The script ends a call that hangs by itself, unless the target is wedged.
        let patience = self.settings.experiments.stop_seconds.0;
        let limit =
            if function == "call" { timeouts.call_seconds.0 + patience } else { timeouts.eval_seconds.0 };
        let install = || self.install_python(MODULES, "An experiment", scope);
        self.hooks.installed.get_or_try_init(install).await?;
        let line = format!(
            "python __import__('hook_service').serve('{function}', {})",
            json!(arguments.to_string())
        );
        // The script writes C, which cannot name what is inside a namespace.
        let language = if self.main_language() == "c++" { "c++" } else { "c" };
        let call = format!("-interpreter-exec --language {language} console {}", mi::quote(&line));
        let replies = self.mi_all_within(&[&*call, "-gdb-show backtrail-hooks"], limit, scope).await?;
        let Ok([called, answer]) = <[_; 2]>::try_from(replies) else { bail!("gdb gave no answer.") };
        called?;
        let answer: Result<T, String> =
            serde_json::from_str(answer?.fields["value"].str()).context("gdb's answer is malformed")?;
        answer.map_err(anyhow::Error::msg)
    }

    /// Starts the program afresh, and stops it once its libraries are loaded and before any code of its own.
    pub async fn start_at_entry(&self, scope: &Scope) -> Result<()> {
        let limit = self.settings.gdb.timeouts.attach_seconds.0;
        self.prepare_run(scope).await?;
        self.resume_with(&console_command("starti &"), "starti", scope).await?;
        self.wait(limit, scope).await?;
        if let Some(entry) = self.hooks::<Option<u64>>("entry_point", json!([]), scope).await? {
            self.mi(&format!("-break-insert -t *{entry:#x}"), scope).await?;
            if !matches!(self.go(Move::Continue, limit, scope).await?, Phase::Stopped(_)) {
                self.await_output(scope).await;
                bail!("The program did not get to its entry point. {}", self.take_new_output().trim());
            }
        }
        self.arm_hooks(scope).await
    }

    /// Sets the hooks of an earlier process in the present one.
    pub async fn arm_hooks(&self, scope: &Scope) -> Result<()> {
        self.tell_hooks("arm", scope).await
    }

    pub(super) async fn forget_hooks(&self, scope: &Scope) -> Result<()> {
        self.tell_hooks("forget", scope).await
    }

    async fn tell_hooks(&self, function: &str, scope: &Scope) -> Result<()> {
        if self.hooks.installed.initialized() { self.hooks(function, json!([]), scope).await } else { Ok(()) }
    }
}
