//! `wait_for`: one call that lasts until something happens, so that a model need not ask again and again.

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::jobs::Job;
use crate::exec::Command;
use crate::gdb::{StopReport, shorten};
use crate::protocol::tool::Class;
use crate::text::printable;
use crate::tools::commands::seconds;
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool, gdb, systemd};

const DEFAULT_SECONDS: u64 = 300;
const PAUSE: Duration = Duration::from_millis(250);
const CHUNK_BYTES: usize = 1 << 20;
const JOB_LINES: usize = 20;
const JOURNAL_LINES: usize = 500;
const SHOWN_LINE_BYTES: usize = 1000;

/// Wait for a log line (pattern), a job's end (job), or with neither, for the running program to stop.
#[derive(Deserialize, JsonSchema)]
pub struct WaitFor {
    /// A regular expression, looked for in path, service_name, job's log, or else the program's output.
    pattern: Option<String>,
    path: Option<String>,
    service_name: Option<String>,
    job: Option<u32>,
    /// Only a line that is written from now on.
    #[serde(default)]
    new: bool,
    /// Seconds; 300 by default.
    timeout: Option<f64>,
}

/// Gives each line once.
enum Log {
    File { path: String, offset: u64 },
    Journal { unit: String, seen: Vec<String> },
    Program { offset: u64 },
}

impl Log {
    /// The lines since the last call, and whether more are waiting.
    async fn read_on(&mut self, context: &Context) -> Result<(String, bool)> {
        match self {
            Self::File { path, offset } => {
                // A file that has shrunk was rotated.
                if size_of(path, context).await? < *offset {
                    *offset = 0;
                }
                let read = format!(r#"tail -c +{} "$1" 2>/dev/null | head -c {CHUNK_BYTES}"#, *offset + 1);
                let bytes = context
                    .execute(Command::script(&read, &[path]).quiet().max_output(CHUNK_BYTES))
                    .await?
                    .stdout;
                let is_full = bytes.len() == CHUNK_BYTES;
                // An unfinished line is read again.
                let whole =
                    memchr::memrchr(b'\n', &bytes).map_or(if is_full { CHUNK_BYTES } else { 0 }, |at| at + 1);
                *offset += whole as u64;
                Ok((String::from_utf8_lossy(&bytes).into(), is_full))
            }
            Self::Journal { unit, seen } => {
                let lines = systemd::newest_lines(unit, JOURNAL_LINES, context).await?;
                let known = seen.last().and_then(|last| lines.iter().rposition(|line| line == last));
                let news = lines[known.map_or(0, |at| at + 1)..].join("\n");
                *seen = lines;
                Ok((news, false))
            }
            Self::Program { offset } => {
                let (news, next) = gdb::debugger(context).await?.terminal.output_since(*offset);
                *offset = next;
                Ok((news, false))
            }
        }
    }
}

/// A file that is not there yet is empty.
async fn size_of(path: &str, context: &Context) -> Result<u64> {
    let script = r#"[ -e "$1" ] || { echo 0; exit; }; [ -f "$1" ] || { echo "$1 is not a plain file." >&2; exit 1; }; wc -c <"$1""#;
    let size = context.stdout_of(Command::script(script, &[path]).quiet()).await?;
    size.trim().parse().context("The target did not tell the file's size.")
}

impl WaitFor {
    async fn log(&self, context: &Context) -> Result<Log> {
        let path = match (&self.path, &self.service_name, self.job) {
            (Some(path), None, None) => context.absolute(path).await?,
            (None, None, Some(job)) => Job::get(job, context).await?.log_path,
            (None, Some(unit), None) => return Ok(Log::Journal { unit: unit.clone(), seen: Vec::new() }),
            (None, None, None) => return Ok(Log::Program { offset: 0 }),
            _ => bail!("Give only one of `path`, `service_name` and `job`."),
        };
        let offset = if self.new { size_of(&path, context).await? } else { 0 };
        Ok(Log::File { path, offset })
    }

    /// Why no more lines will come.
    async fn writers_end(&self, log: &Log, context: &Context) -> Result<Option<String>> {
        Ok(match (self.job, log) {
            (Some(job), _) => {
                Some(Job::get(job, context).await?).filter(|it| !it.running).map(|it| it.to_string())
            }
            (None, Log::Program { .. }) => {
                let debugger = gdb::debugger(context).await?;
                match debugger.phase().is_running() {
                    true => None,
                    false => Some(StopReport::of(&debugger, &context.scope).await?.to_string()),
                }
            }
            _ => None,
        })
    }

    async fn line(&self, pattern: &str, deadline: Instant, context: &Context) -> Result<Option<Output>> {
        let wanted = Regex::new(pattern).or_else(|_| Regex::new(&regex::escape(pattern)))?;
        let mut log = self.log(context).await?;
        if self.new && !matches!(log, Log::File { .. }) {
            log.read_on(context).await?;
        }
        loop {
            let end = self.writers_end(&log, context).await?;
            let (news, has_more) = log.read_on(context).await?;
            if let Some(line) = news.lines().find(|line| wanted.is_match(line)) {
                let line = shorten(&printable(line), SHOWN_LINE_BYTES);
                return Output::new(format!("It came: {line}"), json!({"happened": true, "line": line}))
                    .map(Some);
            }
            if let Some(end) = end.filter(|_| !has_more) {
                return Output::new(format!("No such line came. {end}"), json!({"happened": false}))
                    .map(Some);
            }
            if !pause(if has_more { Duration::ZERO } else { PAUSE }, deadline, context).await? {
                return Ok(None);
            }
        }
    }
}

/// False once the time is up.
async fn pause(time: Duration, deadline: Instant, context: &Context) -> Result<bool> {
    let is_in_time = Instant::now() < deadline;
    context.scope.cancellable(tokio::time::sleep_until(deadline.min(Instant::now() + time))).await?;
    Ok(is_in_time)
}

async fn jobs_end(number: u32, deadline: Instant, context: &Context) -> Result<Option<Output>> {
    loop {
        let job = Job::get(number, context).await?;
        if !job.running {
            return job.report(JOB_LINES, context).await.map(|it| Some(happened(it)));
        } else if !pause(PAUSE, deadline, context).await? {
            return Ok(None);
        }
    }
}

async fn stop(limit: Duration, context: &Context) -> Result<Option<Output>> {
    let report = StopReport::awaited(&*gdb::debugger(context).await?, limit, &context.scope).await?;
    ensure!(report.state != "ready", "The program has not started. Call gdb_run.");
    (report.state != "running").then(|| Output::new(report.to_string(), &report).map(happened)).transpose()
}

fn happened(mut output: Output) -> Output {
    output.0.data["happened"] = true.into();
    output
}

impl Tool for WaitFor {
    const NAME: &'static str = "wait_for";
    const CLASS: Class = Class::Read;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        match &self.path {
            Some(path) => Ok(TargetFile::find(path, context).await?.read_effect(false)),
            None => Ok(None),
        }
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let limit = seconds(self.timeout, DEFAULT_SECONDS)?;
        let (deadline, _progress) = (Instant::now() + limit, context.scope.progress("Waiting"));
        let output = match (self.pattern.as_deref().filter(|it| !it.is_empty()), self.job) {
            (Some(pattern), _) => self.line(pattern, deadline, context).await?,
            _ if self.path.is_some() || self.service_name.is_some() => {
                bail!("Give the `pattern` to wait for.")
            }
            (None, Some(job)) => jobs_end(job, deadline, context).await?,
            (None, None) => stop(limit, context).await?,
        };
        let text = format!("It has not happened within {} s.", limit.as_secs_f64());
        output.map_or_else(|| Output::new(text, json!({"happened": false})), Ok)
    }
}
