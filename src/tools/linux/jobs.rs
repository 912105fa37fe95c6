//! Background jobs: start, list, read and stop.

use std::fmt;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::command::{in_best_shell, in_folder};
use crate::exec::{Command, Stat, quote};
use crate::protocol::tool::Class;
use crate::protocol::wire::Status;
use crate::text::printable;
use crate::tools::commands::{bounded, one_line, writes};
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool};

const SCRIPT: &str = include_str!("jobs.sh");
/// A job that fails within this time fails the call that started it.
const FIRST_LOOK: Duration = Duration::from_millis(200);
const LOOKS: usize = 50;
const DEFAULT_LINES: usize = 50;
const MAX_LINES: usize = 5000;
const TAIL_BYTES: usize = 64 * 1024;

#[derive(Serialize)]
pub(super) struct Job {
    job: u32,
    /// Of the program, if the command is a single one, else of its shell.
    pid: u32,
    command: String,
    pub log_path: String,
    pub running: bool,
    exit_code: Option<i32>,
    /// Of its session, unless that pid has gone to another process.
    #[serde(skip)]
    leader: Option<u32>,
}

impl Job {
    fn parse(&[job, pid, leader, now, status, command, log_path]: &[&str; 7]) -> Option<Self> {
        let (leader, now, exit_code) = (Stat::parse(leader)?, Stat::parse(now), status.parse().ok());
        let is_reused = now.as_ref().is_some_and(|now| now.started != leader.started);
        Some(Self {
            job: job.parse().ok()?,
            pid: pid.parse().ok()?,
            command: command.into(),
            log_path: log_path.into(),
            running: exit_code.is_none() && !is_reused && now.is_some_and(|now| now.state != 'Z'),
            exit_code,
            leader: (!is_reused).then_some(leader.pid),
        })
    }

    fn listing() -> Command {
        Command::script(SCRIPT, &["list"]).shown_as("jobs")
    }

    async fn all(listing: Command, context: &Context) -> Result<Vec<Self>> {
        let text = context.stdout_of(listing).await?;
        let fields: Vec<_> = text.split('\0').collect();
        let mut jobs: Vec<_> = fields.as_chunks().0.iter().filter_map(Self::parse).collect();
        jobs.sort_by_key(|job| job.job);
        Ok(jobs)
    }

    /// Off the wire, since a wait asks several times a second.
    async fn find(number: u32, context: &Context) -> Result<Option<Self>> {
        Ok(Self::all(Self::listing().quiet(), context).await?.into_iter().find(|job| job.job == number))
    }

    pub async fn get(number: u32, context: &Context) -> Result<Self> {
        let found = Self::find(number, context).await?;
        found.ok_or_else(|| anyhow!("There is no job {number}. linux_list_jobs lists them."))
    }

    /// Its state and the end of its log.
    pub async fn report(&self, lines: usize, context: &Context) -> Result<Output> {
        let tail =
            Command::reading(&self.log_path, &format!(r#"tail -c {TAIL_BYTES} "$1" | tail -n {lines}"#));
        let output = context.execute(tail).await?;
        let log = if output.success() { output.stdout_text() } else { output.stderr_text() };
        let mut data = serde_json::to_value(self)?;
        data["log"] = json!(log);
        Output::new(format!("{self}\n{}", printable(&log)).trim_end(), data)
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self.exit_code {
            Some(code) => Status::Exited(code).to_string(),
            None if self.running => format!("running as pid {}", self.pid),
            None => "stopped".into(),
        };
        write!(f, "Job {} ({state}, log {}): {}", self.job, one_line(&self.log_path), one_line(&self.command))
    }
}

/// Start a shell command on the target and leave it running, with its output in a log.
#[derive(Deserialize, JsonSchema)]
pub struct RunInBackground {
    command: String,
    cwd: Option<String>,
    log_path: Option<String>,
}

impl RunInBackground {
    async fn command(&self, context: &Context) -> Result<(Command, Vec<String>)> {
        let place = match self.log_path.as_deref().filter(|path| !path.is_empty()) {
            Some(path) => Some(TargetFile::find(path, context).await?),
            None => None,
        };
        let log = place.as_ref().map_or("", |place| &place.path);
        let args = [vec!["start", &self.command, log], in_best_shell(&self.command, context).await?].concat();
        let redirection = if log.is_empty() { String::new() } else { format!(" >{} 2>&1", quote(log)) };
        let command = Command::script(SCRIPT, &args).shown_as(format!("{}{redirection} &", self.command));
        Ok((in_folder(command, self.cwd.as_deref()), place.map(|place| place.names()).unwrap_or_default()))
    }
}

impl Tool for RunInBackground {
    const NAME: &'static str = "linux_run_in_background";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        // The command can write anywhere, so its log is no path that a manifest could limit it to.
        let (command, log) = self.command(context).await?;
        let needs_person =
            log.iter().find_map(|path| crate::tools::drastic::destination(path)).map(String::from);
        Ok(Some(Effect { needs_person, ..writes(command, Vec::new()) }))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let started = context.stdout_of(self.command(context).await?.0.hide_output()).await?;
        let number = started.trim().parse().context("The target gave no job number")?;
        for _ in 0..LOOKS {
            context.scope.cancellable(tokio::time::sleep(FIRST_LOOK)).await?;
            let Some(job) = Job::find(number, context).await? else { continue };
            let report = job.report(DEFAULT_LINES, context).await?;
            return Ok(match job.exit_code {
                Some(code @ 1..) => {
                    report.failed(format!("The job ended at once: {}.", Status::Exited(code)))
                }
                _ => report,
            });
        }
        bail!("Job {number} has not started after 10 s. Look with linux_list_jobs before you start it again.")
    }
}

/// List the background jobs on the target.
#[derive(Deserialize, JsonSchema)]
pub struct ListJobs {}

impl Tool for ListJobs {
    const NAME: &'static str = "linux_list_jobs";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let jobs = Job::all(Job::listing().hide_output(), context).await?;
        let lines: Vec<_> = jobs.iter().map(Job::to_string).collect();
        let text = if jobs.is_empty() { "There are no jobs.".into() } else { lines.join("\n") };
        Output::new(text, json!({ "jobs": jobs }))
    }
}

/// Show a background job's state and the end of its log.
#[derive(Deserialize, JsonSchema)]
pub struct ReadJob {
    job: u32,
    /// 50 by default.
    lines: Option<usize>,
}

impl Tool for ReadJob {
    const NAME: &'static str = "linux_read_job";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let lines = bounded("lines", self.lines, DEFAULT_LINES, MAX_LINES)?;
        Job::get(self.job, context).await?.report(lines, context).await
    }
}

/// Stop a background job and all that it started.
#[derive(Deserialize, JsonSchema)]
pub struct StopJob {
    job: u32,
}

impl Tool for StopJob {
    const NAME: &'static str = "linux_stop_job";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        Ok(Some(writes(format!("kill {}", Job::get(self.job, context).await?), Vec::new())))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        // Even a job that has ended may have left processes in its session.
        if let Some(leader) = Job::get(self.job, context).await?.leader {
            context.executor().kill_tree(leader, false, &context.scope).await;
        }
        let job = Job::get(self.job, context).await?;
        let report = job.report(DEFAULT_LINES, context).await?;
        Ok(if job.running { report.failed("The job did not end, even on SIGKILL.") } else { report })
    }
}
