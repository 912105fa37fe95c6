//! Puts backtrail's Python modules into gdb.

use anyhow::{Context, Result};
use serde_json::json;

use super::Debugger;
use super::requests::console_command;
use crate::bus::Scope;

impl Debugger {
    /// Each module is a name and a source. `needed_by` starts the sentence that asks for a gdb with Python.
    pub async fn install_python(
        &self,
        modules: &[(&str, &str)],
        needed_by: &str,
        scope: &Scope,
    ) -> Result<()> {
        let install = |(name, source): &(&str, &str)| {
            let module = format!("__import__('sys').modules.setdefault('{name}', type(gdb)('{name}'))");
            console_command(&format!(
                "python exec(compile({}, '{name}.py', 'exec'), vars({module}))",
                json!(source)
            ))
        };
        for reply in self.mi_all(&modules.iter().map(install).collect::<Vec<_>>(), scope).await? {
            reply.with_context(|| {
                format!("{needed_by} needs a gdb with Python 3.9 or later: the package gdb, not gdb-minimal")
            })?;
        }
        Ok(())
    }
}
