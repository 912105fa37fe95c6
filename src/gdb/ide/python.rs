//! Calls the functions of `values.py` inside gdb.

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::bus::Scope;
use crate::gdb::Debugger;
use crate::gdb::engine::is_refusal;
use crate::parse::mi;

const MODULES: &[(&str, &str)] = &[("backtrail", include_str!("values.py"))];

impl Debugger {
    /// Loads the script on first use.
    pub(super) async fn has_python(&self, scope: &Scope) -> Result<bool> {
        let load = async || match self.install_python(MODULES, "The IDE", scope).await {
            Err(error) if is_refusal(&error) => Ok(false),
            loaded => loaded.map(|()| true),
        };
        self.ide.has_python.get_or_try_init(load).await.copied()
    }

    /// No function of the program is called. `language` is an option of MI, or empty.
    pub(super) async fn python<T: DeserializeOwned>(
        &self,
        function: &str,
        arguments: Value,
        language: &str,
        scope: &Scope,
    ) -> Result<T> {
        let line = format!(
            r#"python __import__("backtrail").serve("{function}", {})"#,
            json!(arguments.to_string())
        );
        let call = format!("-interpreter-exec{language} console {}", mi::quote(&line));
        let (settings, limit) = ([("may-call-functions", "off")], self.settings.gdb.timeouts.eval_seconds.0);
        let replies =
            self.mi_with_settings(&settings, &[&call, "-gdb-show backtrail-answer"], limit, scope).await?;
        let Ok([called, answer]) = <[_; 2]>::try_from(replies) else { bail!("gdb gave no answer.") };
        called?;
        serde_json::from_str(answer?.fields["value"].str()).context("gdb's answer is malformed")
    }
}
