//! The tools that run perf on a program.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::arguments::given;
use super::{reports, subject};
use crate::exec::quote;
use crate::perf::account::USUAL_LIMIT;
use crate::perf::{CallGraph, Clock, Job, Recording, Spared, Workload, stat};
use crate::protocol::prompt::{Prompt, Reply};
use crate::protocol::tool::Class;
use crate::run::Sandbox;
use crate::tools::commands::writes;
use crate::tools::drastic;
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool, restraint};

#[derive(Deserialize, JsonSchema)]
struct Watched {
    /// Leave out to run the user's program.
    command: Option<String>,
    /// Attach to this process instead.
    pid: Option<u32>,
    cwd: Option<String>,
    /// Seconds at most; 10 by default.
    duration: Option<f64>,
    sudo: Option<bool>,
}

impl Watched {
    /// Also whether it only runs or watches what the user named.
    async fn job(&self, context: &Context) -> Result<(Job, bool)> {
        let executor = context.services.targets.current();
        let mut cwd = None;
        if let Some(folder) = given(&self.cwd) {
            let (folder, usual) =
                (executor.absolute(folder, &context.scope).await?, executor.account(&context.scope));
            cwd = (folder != usual.await?.cwd).then_some(folder);
        }
        let (workload, is_subject) = subject::choose(given(&self.command), self.pid, context).await?;
        let sudo = self.sudo.unwrap_or(false);
        let is_as_named = is_subject && cwd.is_none() && !sudo;
        // Only the user's own limit may end a program halfway through its work.
        let ends_program = self.duration.is_some() && !context.is_models();
        Ok((Job { workload, cwd, seconds: self.duration, sudo, ends_program, enclosure: None }, is_as_named))
    }

    /// After the one real run, a model's measurements of the user's program are contained. Keep the sandbox until the
    /// job is done.
    async fn start(&self, context: &Context) -> Result<(Job, Option<Sandbox>)> {
        let (job, is_as_named) = self.job(context).await?;
        let (runner, scope) = (&context.services.runner, &context.scope);
        let sandbox = match &job.workload {
            Workload::Program(run) if is_as_named => runner.admit(run, !context.is_models(), scope).await?,
            _ => None,
        };
        let enclosure = sandbox.as_ref().and_then(|sandbox| sandbox.target().enclosure()).cloned();
        Ok((Job { ends_program: job.ends_program || sandbox.is_some(), enclosure, ..job }, sandbox))
    }

    async fn effect(&self, verb: &str, context: &Context) -> Result<Effect> {
        let (job, is_as_named) = self.job(context).await?;
        let folder = job.cwd.as_ref().map(|cwd| format!("cd {} && ", quote(cwd))).unwrap_or_default();
        let action =
            format!("{folder}{}perf {verb} -- {}", if job.sudo { "sudo " } else { "" }, job.workload);
        let starts = !matches!(job.workload, Workload::Process(_));
        if let Some(effect) = restraint::unasked_run(starts, context).filter(|_| is_as_named) {
            return Ok(effect);
        }
        Ok(Effect::new(if is_as_named { Class::Observe } else { Class::Write }, action))
    }
}

/// Count CPU time, faults, cycles and instructions over a run.
#[derive(Deserialize, JsonSchema)]
pub struct Stat {
    #[serde(flatten)]
    watched: Watched,
    /// Comma-separated perf events.
    events: Option<String>,
}

impl Tool for Stat {
    const NAME: &'static str = "perf_stat";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        self.watched.effect("stat", context).await.map(Some)
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let ((job, sandbox), executor) =
            (self.watched.start(context).await?, context.services.targets.current());
        let measure = stat::run(&job, given(&self.events), &executor, &context.scope);
        let stat = subject::while_running(&job.workload, context, measure).await?;
        let fate = offer_to_end(stat.spared.as_ref(), context).await?;
        let contained = containment_note(sandbox, &stat.to_string(), context).await?;
        Output::new(format!("{stat}{fate}{contained}"), stat)
    }
}

/// Find why a program is slow: profile it, and get its hot functions, paths and lines.
#[derive(Deserialize, JsonSchema)]
pub struct Record {
    #[serde(flatten)]
    watched: Watched,
    /// `wall` also shows time in locks, I/O and sleep. `auto` picks it for a program that mostly waits.
    clock: Option<Clock>,
    /// Samples a second.
    frequency: Option<u32>,
    call_graph: Option<CallGraph>,
    /// Where on the target to keep the recording.
    output: Option<String>,
}

impl Tool for Record {
    const NAME: &'static str = "perf_record";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let Some(output) = given(&self.output) else {
            return self.watched.effect("record", context).await.map(Some);
        };
        let paths = TargetFile::find(output, context).await?.names();
        let effect = self.watched.effect(&format!("record -o {}", quote(output)), context).await?;
        if effect.class != Class::Write {
            return Ok(Some(writes(effect.action, paths)));
        }
        // Running or watching something else is more than a manifest's paths could limit.
        let needs_person = paths.iter().find_map(|path| drastic::destination(path)).map(String::from);
        Ok(Some(Effect { needs_person, ..effect }))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (job, sandbox) = self.watched.start(context).await?;
        let output = given(&self.output).map(String::from);
        let recording = Recording {
            job,
            clock: self.clock,
            frequency: self.frequency,
            call_graph: self.call_graph,
            output,
            force: context.services.settings.force,
        };
        let measure = context.services.profiler.record(&recording, &context.scope);
        let recorded = subject::while_running(&recording.job.workload, context, measure).await?;
        let (text, mut data) = reports::overview(&recorded.loaded, USUAL_LIMIT);
        data["timed_out"] = json!(recorded.ran_out);
        data["exit_code"] = json!(recorded.exit_code);
        data["running_pids"] = json!(recorded.spared.as_ref().map_or(&[][..], Spared::pids));
        let fate = offer_to_end(recorded.spared.as_ref(), context).await?;
        let contained = containment_note(sandbox, &recorded.how, context).await?;
        Output::new(
            format!("{}{fate}{contained}\n{text}\nFile: {}", recorded.how, recorded.loaded.path),
            data,
        )
    }
}

async fn containment_note(sandbox: Option<Sandbox>, said: &str, context: &Context) -> Result<String> {
    let Some(sandbox) = sandbox else { return Ok(String::new()) };
    Ok(match sandbox.obstacle(said, &context.scope).await? {
        Some(obstacle) => format!("\nThis run was contained, and {obstacle}."),
        None => "\nThis run was contained.".into(),
    })
}

/// With nobody to ask, the program is left to finish. Gives a line for the result if the user has ended it.
async fn offer_to_end(spared: Option<&Spared>, context: &Context) -> Result<&'static str> {
    let Some(spared) = spared else { return Ok("") };
    let detail =
        format!("The measurement is over, and the program {spared}. It may be halfway through its work.");
    let prompt = Prompt::choose("End the program?", detail, &[('n', "let it finish"), ('y', "end it")]);
    if context.services.prompter.ask(prompt, &context.scope.cancel).await != Reply::Chose('y') {
        return Ok("");
    }
    spared.end(&context.services.targets.current(), &context.scope).await?;
    Ok("\nThe user then ended it.")
}
