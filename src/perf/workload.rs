//! What perf watches, and how it is run for a limited time.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::install::{Install, Unavailable};
use super::spared::{SPARE, Spared};
use crate::bus::Scope;
use crate::exec::{Command, Enclosure, Executor, nonce, quote, shell_line};
use crate::protocol::invocation::Invocation;
use crate::protocol::wire::Status;
use crate::text::{head_and_tail, printable};

const DEFAULT_SECONDS: f64 = 10.0;
const MAX_SECONDS: f64 = 3600.0;
/// For perf to start, and to copy the binaries that it saw, on a slow board.
const OVERHEAD: Duration = Duration::from_secs(120);
const TIME_RAN_OUT: i32 = 124;
/// Begins what the wall-clock sampler says when it cannot start.
const SAMPLER_COMPLAINT: &str = "backtrail-sampler: ";

#[derive(Clone, Debug, PartialEq)]
pub enum Workload {
    Program(Invocation),
    Shell(String),
    Process(u32),
}

pub struct Job {
    pub workload: Workload,
    pub cwd: Option<String>,
    pub seconds: Option<f64>,
    pub sudo: bool,
    /// A program that outlasts the time is ended. Otherwise it is only measured no further.
    pub ends_program: bool,
    /// Where a `Workload::Program` runs, if it is contained. perf stays outside, and follows it in.
    pub enclosure: Option<Enclosure>,
}

/// What measures. Its commands still lack their workload.
pub(super) struct Meter<'a> {
    pub perf: Option<(Vec<String>, &'a Install)>,
    /// Empty, or the wall-clock sampler, which then runs perf.
    pub sampler: Vec<String>,
    pub sign: Sign<'a>,
}

/// The file whose appearance shows that the measurement has begun.
pub(super) enum Sign<'a> {
    Created(&'a str),
    Written(&'a str),
}

pub(super) struct Ended {
    /// For a person: how the program ended, or that it was stopped.
    pub how: String,
    pub ran_out: bool,
    /// `None` when the time ran out first.
    pub exit_code: Option<i32>,
    pub stderr: String,
    pub spared: Option<Spared>,
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Program(run) => run.fmt(f),
            Self::Shell(command) => f.write_str(command),
            Self::Process(pid) => write!(f, "process {pid}"),
        }
    }
}

impl Job {
    pub(super) fn seconds(&self) -> Result<f64> {
        let seconds = self.seconds.unwrap_or(DEFAULT_SECONDS);
        ensure!(
            (0.1..=MAX_SECONDS).contains(&seconds),
            "The duration must be from 0.1 to {MAX_SECONDS} seconds."
        );
        Ok(seconds)
    }

    /// An error means that nothing was measured.
    pub(super) async fn run(&self, meter: Meter<'_>, executor: &Executor, scope: &Scope) -> Result<Ended> {
        let Meter { perf, sampler, sign } = meter;
        let (mut perf, install) = perf.map_or((Vec::new(), None), |(perf, install)| (perf, Some(install)));
        let name = perf.get(1).map_or("wall-clock sampler".into(), |verb| format!("perf {verb}"));
        let seconds = self.seconds()?;
        let (mut cwd, mut input) = (self.cwd.clone(), "/dev/null".to_string());
        match &self.workload {
            Workload::Program(run) => {
                let run = Invocation { cwd: cwd.or(run.cwd.clone()), ..run.clone() };
                let run = executor.resolve(&run, self.sudo, scope).await?;
                (cwd, input) = (run.cwd.clone(), run.stdin.clone().unwrap_or(input));
                perf.push("--".into());
                if let Some(Enclosure { enter, .. }) = &self.enclosure {
                    // The input is opened inside, where it is still as the real run found it.
                    input = "/dev/null".into();
                    perf.extend(enter.iter().cloned().chain([
                        "/".into(),
                        "sh".into(),
                        "-c".into(),
                        shell_line(&run),
                    ]));
                } else if run.env.is_empty() {
                    perf.extend(std::iter::once(run.program).chain(run.args));
                } else {
                    // The variables are for the program, and could derail perf.
                    let line = shell_line(&Invocation { cwd: None, stdin: None, ..run });
                    perf.extend(["sh".into(), "-c".into(), line]);
                }
            }
            Workload::Shell(command) => perf.extend(["--", "sh", "-c", command].map(String::from)),
            Workload::Process(pid) => perf.extend(["-p".into(), pid.to_string()]),
        }
        let mut typed: Vec<_> = perf.iter().map(|word| quote(word).into_owned()).collect();
        if let Some(at) = perf.iter().position(|word| word == "--").filter(|_| self.enclosure.is_some()) {
            typed.splice(at + 1.., [format!("{} (contained)", self.workload)]);
        }
        if install.is_none() {
            typed.insert(0, name.clone());
        }
        let program_at = perf.iter().position(|word| word == "--").filter(|_| !self.ends_program);
        if let Some(at) = program_at {
            perf.splice(at + 1..=at, ["sh", "-c", SPARE, "sh"].map(String::from));
        }
        let spares = if program_at.is_some() { "yes" } else { "" };
        let (test, file) = match sign {
            Sign::Created(file) => ("-e", file),
            Sign::Written(file) => ("-s", file),
        };
        let (limit, mark) = (seconds.to_string(), nonce()?);
        let args: Vec<&str> = [&*limit, &mark, test, file, &input, spares]
            .into_iter()
            .chain(sampler.iter().chain(&perf).map(|it| &**it))
            .collect();
        let mut command = Command::script(include_str!("time_box.sh"), &args)
            .shown_as(format!("{}  # for {seconds} s at most", typed.join(" ")))
            .timeout(Duration::from_secs_f64(seconds) + OVERHEAD)
            .sudo(self.sudo);
        if let Some(cwd) = cwd {
            command = command.cwd(cwd);
        }

        let (progress, started) = (scope.progress(name.clone()), Instant::now());
        let mut ticks = tokio::time::interval(Duration::from_millis(250));
        let mut running = executor.run(command, scope);
        let output = loop {
            tokio::select! {
                output = &mut running => break output?,
                _ = ticks.tick() => {
                    let done = started.elapsed().as_secs_f64().min(seconds);
                    let [done_ms, total_ms] = [done, seconds].map(|it| Some((it * 1000.0) as u64));
                    progress.update(format!("{done:.0} of {seconds} s"), done_ms, total_ms);
                }
            }
        };
        let Status::Exited(code) = output.status else {
            bail!("`{name}` did not finish ({}), so nothing was measured. Try again.", output.status);
        };
        let ran_out = code == TIME_RAN_OUT && output.duration.as_secs_f64() >= seconds;
        let stderr = printable(&output.stderr_text()).into_owned();
        let is_attaching = matches!(self.workload, Workload::Process(_));
        if code == 255 {
            match install {
                Some(install) if let Some(refusal) = install.refusal(&stderr, is_attaching) => {
                    bail!(Unavailable(refusal))
                }
                None if let Some((_, why)) = stderr.split_once(SAMPLER_COMPLAINT) => bail!("{}", why.trim()),
                _ => {}
            }
        }
        if matches!(code, 126 | 127) || stderr.contains("Workload failed") || stderr.contains("' workload: ")
        {
            bail!(
                "`{}` could not be started: {}\nCheck its path on {}.",
                self.workload,
                complaint(&stderr),
                executor.name()
            );
        }
        if is_attaching && code != 0 && !ran_out {
            bail!(
                "`{name}` could not attach to {}: {}\nCheck that it is running.",
                self.workload,
                complaint(&stderr)
            );
        }
        let spared = match program_at {
            Some(_) if ran_out => Spared::find(&mark, self.sudo, executor, scope).await?,
            _ => None,
        };
        let how = match (ran_out, is_attaching, code) {
            _ if let Some(spared) = &spared => format!("Measured its first {seconds} s. It {spared}."),
            (true, false, _) if program_at.is_some() => format!("Measured its first {seconds} s."),
            (true, true, _) => format!("Watched for {seconds} s. It runs on."),
            (true, false, _) => format!("Stopped after {seconds} s."),
            (false, _, 0) => "It ran to its end.".into(),
            (false, _, code @ 129..=159) => format!("It was killed by signal {}.", code - 128),
            (false, _, code) => format!("It exited with status {code}. {}", complaint(&stderr)).trim().into(),
        };
        Ok(Ended { how, ran_out, exit_code: (!ran_out).then_some(code), stderr, spared })
    }
}

/// What the program or perf said, without perf's routine lines.
pub(super) fn complaint(stderr: &str) -> String {
    let lines: Vec<_> = stderr.lines().filter(|line| !line.starts_with("[ perf record:")).collect();
    head_and_tail(lines.join("\n").replace(SAMPLER_COMPLAINT, "").trim(), 600).into()
}
