//! MI commands as strings, for the triage that is being replaced.

#![allow(dead_code)]

use anyhow::Result;

use super::debugger::Debugger;
use super::mi::{Command, Done, Refusal, request};
use crate::bus::Scope;

request!(&str, |it| Command::new(it));
request!(&String, |it| Command::new(it));

impl Debugger {
    pub async fn mi(&self, command: &str, scope: &Scope) -> Result<Done> {
        Ok(self.request(Command::new(command), scope).await?)
    }

    pub async fn mi_all(
        &self,
        commands: &[impl AsRef<str>],
        scope: &Scope,
    ) -> Result<Vec<Result<Done, Refusal>>> {
        Ok(self.batch(commands.iter().map(|it| Command::new(it.as_ref())).collect::<Vec<_>>(), scope).await?)
    }
}
