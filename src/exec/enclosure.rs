//! The same target, seen from inside a sandbox.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::run::Launch;
use super::{Command, Enclosure, Executor, quote};
use crate::bus::Scope;

impl Executor {
    /// All commands of the executor that this gives run inside. Paths and process ids are those seen there.
    pub fn inside(&self, enclosure: Enclosure) -> Self {
        Self(self.0.clone(), Some(Arc::new(enclosure)))
    }

    /// The real target.
    pub fn outside(&self) -> Self {
        Self(self.0.clone(), None)
    }

    pub fn enclosure(&self) -> Option<&Enclosure> {
        self.1.as_deref()
    }

    pub(super) async fn enclosed(
        &self,
        enclosure: &Enclosure,
        command: &Command,
        scope: &Scope,
    ) -> Result<Launch> {
        ensure!(!command.sudo, "A contained command cannot use sudo.");
        let folder = self.outside().absolute(command.cwd.as_deref().unwrap_or("."), scope).await?;
        let enter: Vec<_> = enclosure.enter.iter().chain([&folder]).map(|word| quote(word)).collect();
        let code = format!("{}exec {} {}", self.exports(), enter.join(" "), command.words()?);
        Ok(Launch { code, preamble: Vec::new() })
    }
}
