//! Calls the functions of `values.py` inside gdb.

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::bus::Scope;
use crate::gdb::Debugger;
use crate::gdb::mi::is_refusal;
use crate::gdb::mi::{self, Request};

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
        let call = mi::Command::new(&call).calls(mi::Calls::Forbidden);
        let (called, answer) =
            self.batch((call, mi::Command::new("-gdb-show backtrail-answer")), scope).await?;
        called?;
        serde_json::from_str(answer?.fields["value"].str()).context("gdb's answer is malformed")
    }
}
