//! `fix_try`.

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::inspect::{named_build, open_source};
use crate::protocol::tool::Class;
use crate::run::CannotContain;
use crate::run::build::Project;
use crate::text::printable;
use crate::tools::commands::{seconds, unified_diff, writes};
use crate::tools::gdb::debugger;
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool, drastic};
use crate::triage::fix::{Patch, Trial, Tried, Verdict};

const MAX_SOURCE_BYTES: usize = 16 << 20;
const DEFAULT_SECONDS: u64 = 10;

/// Replace source lines in a copy, rebuild, rerun, and tell whether the fault is gone. Only then is the patch kept.
#[derive(Deserialize, JsonSchema)]
pub struct FixTry {
    path: String,
    line: u32,
    new_text: String,
    /// To replace several lines.
    last_line: Option<u32>,
    /// Builds the program. Found out by default.
    command: Option<String>,
    /// Text that a right run prints.
    expect: Option<String>,
    /// Seconds until a run counts as hung; 10 by default.
    timeout: Option<f64>,
}

impl FixTry {
    async fn plan(&self, context: &Context) -> Result<(Trial, TargetFile)> {
        let (gdb, target, scope) = (debugger(context).await?, context.executor(), &context.scope);
        let settings = &context.services.settings;
        let run = gdb
            .invocation()
            .context("Only a program that gdb starts can be rerun. Load one with gdb_start_session_run.")?;
        let path = open_source(&gdb, &self.path, scope).await?;
        let source = TargetFile::find(&settings.gdb.mapped_source(&path), context).await?;
        ensure!(!source.is_secret(), "{source} may hold a key or a password, and is no source file.");
        let old = target.read_file(&source.path, MAX_SOURCE_BYTES + 1, scope).await?;
        ensure!(old.len() <= MAX_SOURCE_BYTES, "{source} is over the limit of 16 MiB.");
        let (first, last) = (self.line as usize, self.last_line.unwrap_or(self.line) as usize);
        let patch = Patch::replacing_lines(source.real.clone(), old, first, last, &self.new_text)?;

        let given = self.command.clone().filter(|command| !command.trim().is_empty());
        let given = given.or(named_build(&gdb));
        let project =
            Project::of_source(&target, &run.program, &source.names(), given.as_deref(), scope).await?;
        let expect = self.expect.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(String::from);
        Ok((Trial { patch, project, run, expect, limit: seconds(self.timeout, DEFAULT_SECONDS)? }, source))
    }
}

impl Tool for FixTry {
    const NAME: &'static str = "fix_try";
    const CLASS: Class = Class::Write;

    /// It is asked before the trial, since the patch is code that could read what the gate protects.
    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let (Trial { patch, project, run, .. }, source) = self.plan(context).await?;
        let build = project.command().with_context(|| {
            format!(
                "Nothing shows how {} is built. Give the command, with --build or as `command`.",
                project.file()
            )
        })?;
        let place = match context.services.runner.try_containing(&context.scope).await {
            Ok(()) => "It is tried in a contained copy.".into(),
            Err(error) => format!(
                "It is tried in a copy of the folders, but the build and up to three runs are real. {}",
                error.downcast::<CannotContain>()?
            ),
        };
        let action = format!(
            "edit {source}\n{}and replace {}, only if the fault is gone\n{place}\nbuild with: {build}\nand run: {run}",
            unified_diff(&patch.old, &patch.new, 2),
            project.file(),
        );
        // The build decides which files change, so there is no path that a manifest could limit it to.
        let needs_person =
            source.names().iter().find_map(|path| drastic::destination(path)).map(String::from);
        Ok(Some(Effect { needs_person, ..writes(action, Vec::new()) }))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (services, scope) = (&context.services, &context.scope);
        let (trial, source) = self.plan(context).await?;
        let may_be_real = services.runner.try_containing(scope).await.is_err();
        let Tried { verdict, detail, build } =
            Box::pin(trial.make(&services.runner, &context.executor(), may_be_real, scope)).await?;
        let is_kept = verdict == Verdict::Gone;
        if let Some(subject) = debugger(context).await?.subject().filter(|_| is_kept) {
            services.debuggers.load(&subject, &scope.lasting()).await?;
        }
        let headline = match verdict {
            Verdict::Gone => "The fault is gone. The patch is kept.",
            Verdict::Changed => "The patch leads to another fault, so nothing was changed.",
            Verdict::Unjudged => "The runs cannot tell whether the patch helps, so nothing was changed.",
            Verdict::Remains => "The patch does not mend it, so nothing was changed.",
            Verdict::BrokeBuild => "The patch does not build, so nothing was changed.",
        };
        let hint = match verdict {
            Verdict::Changed | Verdict::Unjudged if trial.expect.is_none() => {
                "\nIf the patched run is right, give text that only it prints as `expect`."
            }
            _ => "",
        };
        let diff = unified_diff(&trial.patch.old, &trial.patch.new, 2);
        let data =
            json!({"verdict": verdict, "kept": is_kept, "path": source.path, "diff": diff, "build": build});
        let output =
            Output::new(printable(&format!("{headline}\n{detail}\nBuilt with: {build}{hint}")), data)?;
        Ok(if is_kept { output } else { output.failed(format!("{headline}\n{detail}")) })
    }
}
