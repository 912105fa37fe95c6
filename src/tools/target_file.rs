//! The files that a call names, as the gate must see them.

use anyhow::Result;

use super::commands::writes;
use super::{Context, Effect};
use crate::exec::{Command, Executor, quote};
use crate::secrets::is_secret_file;

/// Follows links as far as the path exists.
const RESOLVE: &str = r#"path=$1 rest=
until [ -z "$path" ] || readlink -f "$path" 2>/dev/null; do rest=/${path##*/}$rest; path=${path%/*}; done
printf '\0%s' "$rest""#;

/// A file under the name that it was given, and under its real one.
pub struct TargetFile {
    pub path: String,
    pub real: String,
}

impl TargetFile {
    pub async fn find(path: &str, context: &Context) -> Result<Self> {
        Self::find_on(&context.executor(), path, context).await
    }

    pub async fn find_on(executor: &Executor, path: &str, context: &Context) -> Result<Self> {
        let path = executor.absolute(path, &context.scope).await?;
        let output =
            executor.run(Command::script(RESOLVE, &[&path]).quiet(), &context.scope).await?.checked()?;
        let text = output.stdout_text();
        let (base, rest) = text.split_once('\0').unwrap_or_default();
        let real = format!("{}{rest}", base.strip_suffix('\n').unwrap_or(base).trim_end_matches('/'));
        Ok(Self { path, real: if real.is_empty() { "/".into() } else { real } })
    }

    pub fn is_secret(&self) -> bool {
        is_secret_file(&self.path) || is_secret_file(&self.real)
    }

    /// Both names, so that a link is no way out of a manifest's paths.
    pub fn names(&self) -> Vec<String> {
        let mut names = vec![self.path.clone(), self.real.clone()];
        names.dedup();
        names
    }

    /// Reading needs approval if it is done as root, or leads to a key.
    pub fn read_effect(&self, sudo: bool) -> Option<Effect> {
        let how = if sudo { " with sudo" } else { "" };
        let why = if self.is_secret() { ", which may hold a key or a password" } else { "" };
        (sudo || self.is_secret()).then(|| writes(format!("read {self}{how}{why}"), self.names()))
    }
}

impl std::fmt::Display for TargetFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&quote(&self.path))?;
        if self.real != self.path.trim_end_matches('/') && self.real != self.path {
            write!(f, " (really {})", quote(&self.real))?;
        }
        Ok(())
    }
}
