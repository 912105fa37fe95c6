//! `fix_try`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::exec::{Command, WriteOptions};
use crate::gdb::Debugger;
use crate::protocol::run::Level;
use crate::protocol::subject::Subject;
use crate::protocol::tool::Class;
use crate::protocol::triage::{Kind, Report};
use crate::text::{head_and_tail, printable};
use crate::tools::commands::{seconds, streams, unified_diff, writes};
use crate::tools::drastic;
use crate::tools::gdb::debugger;
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool};
use crate::triage::{Job, Trial, Wanted};

const MAX_SOURCE_BYTES: usize = 16 << 20;
const BUILD_TIMEOUT: Duration = Duration::from_secs(3600);
const DEFAULT_SECONDS: u64 = 10;
const SHOWN_BYTES: usize = 600;
const SAVE: &str = r#"copy=$(mktemp "$1.XXXXXX") && cp -p "$1" "$copy" && printf %s "$copy""#;

/// Replace source lines, rebuild, rerun, and tell whether the fault is gone. A patch that does not help is undone.
#[derive(Deserialize, JsonSchema)]
pub struct FixTry {
    path: String,
    line: u32,
    new_text: String,
    /// To replace several lines.
    last_line: Option<u32>,
    /// Builds the program. Guessed by default.
    command: Option<String>,
    /// Text that a right run prints.
    expect: Option<String>,
    /// Seconds until a run counts as hung; 10 by default.
    timeout: Option<f64>,
}

struct Plan {
    gdb: Arc<Debugger>,
    subject: Subject,
    source: TargetFile,
    old: Vec<u8>,
    new: Vec<u8>,
    diff: String,
    build: String,
    limit: Duration,
}

struct Run {
    report: Report,
    /// Of a run with no fault.
    output: String,
    seconds: f32,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Gone,
    /// There is another fault now, which the first may have hidden.
    Changed,
    /// There was no fault to see, before or after.
    Unjudged,
    Remains,
    BrokeBuild,
}

/// Unless `new_text` starts indented, each of its lines gets the indentation of line `first`.
fn replace_lines(old: &[u8], first: usize, last: usize, new_text: &str) -> Result<Vec<u8>> {
    let lines: Vec<_> = old.split_inclusive(|&byte| byte == b'\n').collect();
    ensure!(1 <= first && first <= last && last <= lines.len(), "The file has lines 1 to {}.", lines.len());
    let indent = &lines[first - 1][..lines[first - 1].iter().take_while(|it| b" \t".contains(it)).count()];
    let end: &[u8] = if lines[first - 1].ends_with(b"\r\n") { b"\r\n" } else { b"\n" };
    let indent = if new_text.starts_with([' ', '\t']) { b"" } else { indent };
    let new: Vec<_> = new_text.lines().map(|line| [indent, line.as_bytes(), end].concat()).collect();
    Ok([lines[..first - 1].concat(), new.concat(), lines[last..].concat()].concat())
}

impl FixTry {
    async fn plan(&self, context: &Context) -> Result<Plan> {
        let (gdb, scope) = (debugger(context).await?, &context.scope);
        let Some(subject @ Subject::Program { .. }) = gdb.subject() else {
            bail!("Only a program that gdb starts can be rerun. Load one with gdb_start_session_run.");
        };
        let path = gdb.open_source(&self.path, scope).await?;
        let source = TargetFile::find(&context.services.settings.gdb.mapped_source(&path), context).await?;
        ensure!(!source.is_secret(), "{source} may hold a key or a password, and is no source file.");
        let old = context.executor().read_file(&source.path, MAX_SOURCE_BYTES + 1, scope).await?;
        ensure!(old.len() <= MAX_SOURCE_BYTES, "{source} is over the limit of 16 MiB.");
        let (first, last) = (self.line as usize, self.last_line.unwrap_or(self.line) as usize);
        let new = replace_lines(&old, first, last, &self.new_text)?;
        ensure!(new != old, "The patch changes nothing: line {first} already reads so.");
        let diff = unified_diff(&old, &new, 2);
        let build = match self.command.clone().filter(|it| !it.trim().is_empty()) {
            Some(command) => command,
            None => gdb.build_command(scope).await.context("Give the `command` that builds the program.")?,
        };
        Ok(Plan {
            gdb,
            subject,
            source,
            old,
            new,
            diff,
            build,
            limit: seconds(self.timeout, DEFAULT_SECONDS)?,
        })
    }

    /// Builds and runs without the patch first: a build command that loses a flag can hide the fault too.
    async fn compare(&self, plan: &Plan, context: &Context) -> Result<(Verdict, String)> {
        let as_it_was = plan.run(context).await?;
        if let Some(log) = plan.build(context).await? {
            bail!("`{}` fails even without the patch. Give the right `command`.\n{log}", plan.build);
        }
        let before = plan.run(context).await?;
        ensure!(
            as_it_was.report.kind == Kind::None || before.report.kind != Kind::None,
            "Built with `{}`, the program has no fault even without the patch. Give the `command` that it was built with.",
            plan.build
        );
        plan.write(&plan.new, context).await?;
        if let Some(log) = plan.build(context).await? {
            return Ok((Verdict::BrokeBuild, log));
        }
        let after = plan.run(context).await?;
        let function = |run: &Run| run.report.location.as_ref().map(|site| site.function.clone());
        let is_right = self.expect.as_ref().map(|text| after.output.contains(text.trim()));
        let verdict = match (before.report.kind, after.report.kind, is_right) {
            (_, Kind::None, Some(false)) => Verdict::Remains,
            (Kind::None, Kind::None, None) => Verdict::Unjudged,
            (_, Kind::None, _) => Verdict::Gone,
            (Kind::None, ..) => Verdict::Remains,
            (old, new, _) if old == new && function(&before) == function(&after) => Verdict::Remains,
            _ => Verdict::Changed,
        };
        Ok((verdict, format!("Before: {before}\nAfter: {after}")))
    }
}

impl Plan {
    async fn write(&self, content: &[u8], context: &Context) -> Result<()> {
        let (executor, options) = (context.executor(), WriteOptions::default());
        executor.write_file(&self.source.path, content.to_vec(), options, &context.scope).await.map(drop)
    }

    /// Unless somebody has edited it since the patch.
    async fn restore_source(&self, context: &Context) -> Result<()> {
        let now = context.executor().read_file(&self.source.path, self.new.len() + 1, &context.scope).await?;
        if now == self.new { self.write(&self.old, context).await } else { Ok(()) }
    }

    /// Gives the log if it fails.
    async fn build(&self, context: &Context) -> Result<Option<String>> {
        let _progress = context.scope.progress("Building");
        let built = context.execute(Command::shell(&self.build).timeout(BUILD_TIMEOUT)).await?;
        Ok((!built.success()).then(|| head_and_tail(&streams(&built), SHOWN_BYTES).into()))
    }

    async fn run(&self, context: &Context) -> Result<Run> {
        let (runner, target, scope) = (&*context.services.runner, context.executor(), &context.scope);
        let timeout = Some(self.limit);
        let job = Job {
            runner,
            target: &target,
            scope,
            timeout,
            origin: false,
            stdin: None,
            has_reported: false.into(),
        };
        let report = job.diagnose(Wanted::Private(self.subject.clone())).await?;
        if report.kind != Kind::None {
            return Ok(Run { report, output: String::new(), seconds: 0.0 });
        }
        Trial::with(runner, &self.gdb, self.limit, scope, async |trial| {
            let began = Instant::now();
            let output = trial.finish().await?.output;
            Ok(Run { report, output, seconds: began.elapsed().as_secs_f32() })
        })
        .await
    }
}

impl std::fmt::Display for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.report.kind, head_and_tail(&self.output, SHOWN_BYTES)) {
            (Kind::None, output) if output.is_empty() => write!(f, "it ends well in {:.2} s.", self.seconds),
            (Kind::None, output) => write!(f, "it ends well in {:.2} s, and prints:\n{output}", self.seconds),
            (kind, _) => write!(f, "{kind}: {}", self.report.summary),
        }
    }
}

impl Tool for FixTry {
    const NAME: &'static str = "fix_try";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let Plan { source, diff, build, subject, .. } = self.plan(context).await?;
        let action = format!("edit {source}\n{diff}build with: {build}\nand run: {subject}");
        // The build can write anywhere, so the source is no path that a manifest could limit it to.
        let needs_person =
            source.names().iter().find_map(|path| drastic::destination(path)).map(String::from);
        Ok(Some(Effect { needs_person, ..writes(action, Vec::new()) }))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let plan = self.plan(context).await?;
        let program = plan.gdb.executable().context("gdb does not know the program's file.")?;
        let copy = context.stdout_of(Command::script(SAVE, &[&program]).quiet()).await?;
        let outcome = Box::pin(self.compare(&plan, context)).await;
        let is_kept = matches!(outcome, Ok((Verdict::Gone | Verdict::Changed | Verdict::Unjudged, _)));

        // Also after a cancellation.
        let scope = context.scope.lasting();
        let tidy = Context { scope, services: context.services.clone() };
        if is_kept {
            tidy.stdout_of(Command::program(["rm", "-f", "--", &copy]).quiet()).await?;
            tidy.services.debuggers.load(&plan.subject, &tidy.scope).await?;
        } else {
            let restored = plan.restore_source(&tidy).await;
            let moved = tidy.execute(Command::program(["mv", "-f", "--", &copy, &program]).quiet()).await;
            restored?;
            // A build that cleans first takes the copy with it.
            if !moved?.success() && plan.build(context).await?.is_some() {
                let text =
                    format!("The source is as it was, but {program} could not be restored. Build it again.");
                context.scope.notice(Level::Warning, text);
            }
        }

        let (verdict, detail) = outcome?;
        let headline = match verdict {
            Verdict::Gone => "The fault is gone. The patch is kept.",
            Verdict::Changed => "That fault is gone, but there is another. The patch is kept.",
            Verdict::Unjudged => "Neither run has a fault to see, so compare them. The patch is kept.",
            Verdict::Remains => "The patch does not mend it, and was undone.",
            Verdict::BrokeBuild => "The patch does not build, and was undone.",
        };
        let data = json!({"verdict": verdict, "kept": is_kept, "path": plan.source.path, "diff": plan.diff});
        let output = Output::new(printable(&format!("{headline}\n{detail}")), data)?;
        Ok(if is_kept { output } else { output.failed(headline) })
    }
}

#[cfg(test)]
mod tests {
    use super::replace_lines;

    #[test]
    fn a_patch_keeps_the_files_indentation_line_ends_and_other_bytes() {
        let old = b"\xe9 {\r\n\ta;\r\n\tb;\r\n}";
        assert_eq!(replace_lines(old, 2, 2, "c;\nd;").unwrap(), b"\xe9 {\r\n\tc;\r\n\td;\r\n\tb;\r\n}");
        assert_eq!(replace_lines(old, 2, 3, "").unwrap(), b"\xe9 {\r\n}");
        for (first, last) in [(0, 1), (3, 2), (4, 5)] {
            assert!(replace_lines(old, first, last, "x").is_err());
        }
    }
}
