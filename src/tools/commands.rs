//! What the tools that run commands on the target share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Effect};
use crate::exec::{Command, Executor, Output, quote};
use crate::parse::secrets::is_secret_file;
use crate::parse::text::printable;
use crate::protocol::tool::Class;

const MAX_SECONDS: f64 = 86_400.0;
/// As much of a blob's hash as names it.
pub const HANDLE_DIGITS: usize = 12;

/// Follows links as far as the path exists.
const RESOLVE: &str = r#"path=$1 rest=
until [ -z "$path" ] || readlink -f "$path" 2>/dev/null; do rest=/${path##*/}$rest; path=${path%/*}; done
printf '\0%s' "$rest""#;

impl Context {
    pub(super) fn executor(&self) -> Arc<Executor> {
        self.services.targets.current()
    }

    pub(super) async fn execute(&self, command: Command) -> Result<Output> {
        self.executor().run(command, &self.scope).await
    }

    /// Any status but 0 is an error.
    pub(super) async fn stdout_of(&self, command: Command) -> Result<String> {
        Ok(self.execute(command).await?.checked()?.stdout_text().into())
    }

    pub(super) async fn absolute(&self, path: &str) -> Result<String> {
        self.executor().absolute(path, &self.scope).await
    }
}

/// A file under the name that it was given, and under its real one.
pub struct Place {
    pub path: String,
    pub real: String,
}

impl Place {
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

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&quote(&self.path))?;
        if self.real != self.path.trim_end_matches('/') && self.real != self.path {
            write!(f, " (really {})", quote(&self.real))?;
        }
        Ok(())
    }
}

pub fn writes(action: impl ToString, paths: Vec<String>) -> Effect {
    Effect { paths, ..Effect::new(Class::Write, action.to_string()) }
}

/// Arguments for a program.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "flags are a string or a list of strings")]
pub enum Words {
    Line(String),
    List(Vec<String>),
}

impl Words {
    /// A line is split as a shell would split it, with nothing expanded.
    pub fn split(words: Option<&Self>) -> Result<Vec<String>> {
        match words {
            Some(Self::Line(line)) => {
                shell_words::split(line).map_err(|_| anyhow!("A quote is not closed in: {line}"))
            }
            Some(Self::List(list)) => Ok(list.clone()),
            None => Ok(Vec::new()),
        }
    }
}

pub fn seconds(given: Option<f64>, default: u64) -> Result<Duration> {
    let Some(given) = given else { return Ok(Duration::from_secs(default)) };
    ensure!(
        given > 0.0 && given <= MAX_SECONDS,
        "`timeout` must be over 0 and at most {MAX_SECONDS} seconds."
    );
    Ok(Duration::from_secs_f64(given))
}

pub fn bounded(name: &str, given: Option<usize>, default: usize, most: usize) -> Result<usize> {
    let value = given.unwrap_or(default);
    ensure!((1..=most).contains(&value), "`{name}` must be from 1 to {most}.");
    Ok(value)
}

/// What `linux_read_output` takes.
pub fn handle(output: &Output) -> Option<&str> {
    output.blob.as_ref().and_then(|blob| blob.as_str().get(..HANDLE_DIGITS))
}

/// Both streams, safe to show.
pub fn streams(output: &Output) -> String {
    let (stdout, stderr) = (output.stdout_text(), output.stderr_text());
    let mut parts =
        vec![printable(stdout.trim_end()).into_owned(), printable(stderr.trim_end()).into_owned()];
    parts.retain(|part| !part.is_empty());
    parts.join("\n[stderr]\n")
}

pub fn paging_hint(output: &Output) -> String {
    let hint = |handle| format!("\n[linux_read_output with output \"{handle}\" pages or searches the rest]");
    handle(output).map(hint).unwrap_or_default()
}

/// Such as `1 file` and `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A name on one line, whatever is in it.
pub fn one_line(name: &str) -> String {
    if name.contains(char::is_control) { format!("{name:?}") } else { name.into() }
}
