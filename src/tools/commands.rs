//! What the tools that run commands on the target share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Effect};
use crate::exec::{Command, Executor, Output};
use crate::protocol::tool::Class;
use crate::text::printable;

const MAX_SECONDS: f64 = 86_400.0;
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);
/// As much of a blob's hash as names it.
pub const HANDLE_DIGITS: usize = 12;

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

/// With `radius` unchanged lines around each change.
pub fn unified_diff(old: &[u8], new: &[u8], radius: usize) -> String {
    let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
    let diff = similar::TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*old, &*new);
    diff.unified_diff().context_radius(radius).to_string()
}

/// A name on one line, whatever is in it.
pub fn one_line(name: &str) -> String {
    if name.contains(char::is_control) { format!("{name:?}") } else { name.into() }
}
