//! `fix_check` and `fix_try`.

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::inspect::{named_build, open_source};
use crate::program::syntax::grammar;
use crate::protocol::invocation::Invocation;
use crate::protocol::tool::Class;
use crate::protocol::triage::{Kind, Report};
use crate::run::build::Project;
use crate::run::{CannotContain, suite};
use crate::text::{file_name, plural, printable};
use crate::tools::commands::{seconds, unified_diff, writes};
use crate::tools::gdb::debugger;
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool, drastic};
use crate::triage::fix::{Checks, Patch, Purpose, Trial, Tried, Verdict};
use crate::triage::{Hints, MAX_EXPECTED_BYTES};

const MAX_SOURCE_BYTES: usize = 16 << 20;
const DEFAULT_SECONDS: u64 = 10;
/// With these, a compiler reads other files or variables, and its errors could quote them.
const READING_WORDS: [&str; 6] = ["include", "embed", "incbin", "asm", "env!", "\\\n"];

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

/// Test a fix: replace source lines in a copy, rebuild, and run the failing and the passing tests. No file changes.
#[derive(Deserialize, JsonSchema)]
pub struct FixCheck {
    path: String,
    line: u32,
    new_text: String,
    /// To replace several lines.
    last_line: Option<u32>,
}

fn newest_report(context: &Context) -> Option<Report> {
    context.scope.bus.state().read().trail.report.as_deref().filter(|it| it.kind != Kind::None).cloned()
}

/// The loaded run, with what the options and triage say of its right result and its tests.
async fn checks(run: Invocation, report: Option<&Report>, context: &Context) -> Result<Checks> {
    let (target, runner, scope) = (context.executor(), &context.services.runner, &context.scope);
    let given = &context.services.settings.hints;
    let passing = Hints { passing: given.passing.clone(), ..Hints::default() }.passing_runs(&run)?;
    let test = report.and_then(|report| report.tests.as_ref());
    let is_script = target.read_file(&run.program, 2, scope).await? == b"#!"
        || crate::program::own::is_installed(&run.program);
    let has_tests = test.is_some() || is_script || suite::is_runner(&run);
    let mut checks = match has_tests && runner.try_containing(scope).await.is_ok() {
        true => {
            Box::pin(Checks::of_tests(run, test.map_or("", |it| &it.name), is_script, runner, scope)).await?
        }
        false => Checks::of_program(run),
    };
    if let Some(path) = given.expect.as_ref().filter(|_| checks.test_name().is_none()) {
        let file = target.read_file(path, MAX_EXPECTED_BYTES, scope).await;
        checks.expected = Some(file.context("Cannot read the expected output")?);
    }
    checks.passing = passing;
    Ok(checks)
}

impl FixTry {
    async fn plan(&self, purpose: Purpose, context: &Context) -> Result<(Trial, TargetFile)> {
        let (gdb, target, scope) = (debugger(context).await?, context.executor(), &context.scope);
        let settings = &context.services.settings;
        let run = gdb
            .invocation()
            .context("Only a program that gdb starts can be rerun. Load one with gdb_start_session_run.")?;
        let report = newest_report(context);
        // A test runner has no symbols, so the report may have to give the file's folder.
        let suspected = report.iter().flat_map(|it| &it.suspects).filter_map(|it| it.site.file.as_deref());
        let suspected = suspected.into_iter().find(|file| file.ends_with(&format!("/{}", self.path)));
        let path = open_source(&gdb, suspected.unwrap_or(&self.path), scope).await?;
        let source = TargetFile::find(&settings.gdb.mapped_source(&path), context).await?;
        ensure!(!source.is_secret(), "{source} may hold a key or a password, and is no source file.");
        let old = target.read_file(&source.path, MAX_SOURCE_BYTES + 1, scope).await?;
        ensure!(old.len() <= MAX_SOURCE_BYTES, "{source} is over the limit of 16 MiB.");
        let (first, last) = (self.line as usize, self.last_line.unwrap_or(self.line) as usize);
        let patch = Patch::replacing_lines(source.real.clone(), old, first, last, &self.new_text)?;

        let checks = checks(run, report.as_ref(), context).await?;
        let given = self.command.clone().filter(|command| !command.trim().is_empty());
        let given = given.or(named_build(&gdb));
        let project =
            Project::of_source(&target, &checks.failing.program, &source.names(), given.as_deref(), scope)
                .await?;
        let expect = self.expect.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(String::from);
        let (seen, limit) =
            (report.map(|it| (it.kind, it.location)), seconds(self.timeout, DEFAULT_SECONDS)?);
        Ok((Trial { patch, project, checks, seen, expect, limit, purpose }, source))
    }

    /// It is asked before the trial, since the patch is code that could read what the gate protects.
    async fn approval(&self, purpose: Purpose, context: &Context) -> Result<Effect> {
        let (Trial { patch, project, checks, .. }, source) = self.plan(purpose, context).await?;
        let build = project.command().with_context(|| {
            format!(
                "Nothing shows how {} is built. Give the command, with --build or as `command`.",
                project.file()
            )
        })?;
        let place = match context.services.runner.try_containing(&context.scope).await {
            Ok(()) => "It is tried in a contained copy.".into(),
            Err(error) => format!(
                "It is tried in a copy of the folders, but the build and a few runs are real. {}",
                error.downcast::<CannotContain>()?
            ),
        };
        let diff = unified_diff(&patch.old, &patch.new, 2);
        let change = match purpose {
            Purpose::Check => format!("test an edit of {source}\n{diff}which changes none of your files"),
            Purpose::Keep => {
                format!("edit {source}\n{diff}and replace {}, only if the fault is gone", project.file())
            }
        };
        let action = format!("{change}\n{place}\nbuild with: {build}\nand run: {}", checks.whole());
        // The build decides which files change, so there is no path that a manifest could limit it to.
        let needs_person =
            source.names().iter().find_map(|path| drastic::destination(path)).map(String::from);
        Ok(Effect { needs_person, ..writes(action, Vec::new()) })
    }

    #[crate::boxed]
    async fn make(&self, purpose: Purpose, context: &Context) -> Result<(Trial, Tried, serde_json::Value)> {
        let (runner, scope) = (&context.services.runner, &context.scope);
        let (trial, source) = self.plan(purpose, context).await?;
        let may_be_real = runner.try_containing(scope).await.is_err();
        let tried = Box::pin(trial.make(runner, &context.executor(), may_be_real, scope)).await?;
        let data = json!({
            "verdict": tried.verdict,
            "path": source.path,
            "diff": unified_diff(&trial.patch.old, &trial.patch.new, 2),
            "build": tried.build,
            "passing": tried.passing,
        });
        Ok((trial, tried, data))
    }
}

fn headline(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Gone => "The fault is gone",
        Verdict::Changed => "The patch leads to another fault",
        Verdict::Unjudged => "The runs cannot tell whether the patch helps",
        Verdict::Remains => "The patch does not mend it",
        Verdict::BrokeBuild => "The patch does not build",
        Verdict::BrokeTests => "The patch breaks what worked",
        Verdict::Silenced => "The patch only silences the failure",
    }
}

/// What the runs show of a patch with which the fault is gone, and what they leave open.
fn shown_by(trial: &Trial, tried: &Tried) -> String {
    let mended = match (trial.checks.test_name(), &trial.checks.expected) {
        (Some(name), _) => format!("the test `{name}` passes"),
        (None, Some(_)) => "the run prints the expected output".into(),
        (None, None) => "the run that failed ends well".into(),
    };
    let memory = if tried.is_memory_clean { ", with no memory error under the sanitizers" } else { "" };
    let others = match tried.passing {
        0 => "No other run was known to pass, so nothing shows that the rest still works.".into(),
        count => format!("What passed before still does: {}.", plural(count as u64, "run")),
    };
    format!("It builds, and {mended}{memory}. {others}")
}

impl Tool for FixTry {
    const NAME: &'static str = "fix_try";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        self.approval(Purpose::Keep, context).await.map(Some)
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (trial, Tried { verdict, detail, build, .. }, mut data) =
            self.make(Purpose::Keep, context).await?;
        let is_kept = verdict == Verdict::Gone;
        if let Some(subject) = debugger(context).await?.subject().filter(|_| is_kept) {
            context.services.debuggers.load(&subject, &context.scope.lasting()).await?;
        }
        let end = if is_kept { ". The patch is kept." } else { ", so nothing was changed." };
        let said = format!("{}{end}\n{detail}", headline(verdict));
        let hint = match verdict {
            Verdict::Changed | Verdict::Unjudged if trial.expect.is_none() => {
                "\nIf the patched run is right, give text that only it prints as `expect`."
            }
            _ => "",
        };
        data["kept"] = is_kept.into();
        let output = Output::new(printable(&format!("{said}\nBuilt with: {build}{hint}")), data)?;
        Ok(if is_kept { output } else { output.failed(said) })
    }
}

impl FixCheck {
    fn as_try(&self) -> FixTry {
        let (path, new_text) = (self.path.clone(), self.new_text.clone());
        FixTry {
            path,
            line: self.line,
            new_text,
            last_line: self.last_line,
            command: None,
            expect: None,
            timeout: None,
        }
    }

    /// Whether the patch could have the build read something, or is itself run by the build.
    fn reaches_further(&self) -> bool {
        let is_directive = |line: &str| {
            let line = line.trim_start();
            line.starts_with('#') && !line.starts_with("#[") || line.starts_with("%:")
        };
        grammar(&self.path, "").is_none()
            || file_name(&self.path) == "build.rs"
            || READING_WORDS.iter().any(|word| self.new_text.contains(word))
            || self.new_text.lines().any(is_directive)
    }
}

impl Tool for FixCheck {
    const NAME: &'static str = "fix_check";
    const CLASS: Class = Class::Observe;

    /// A contained run changes nothing, and the result holds nothing that it printed. So it needs no approval.
    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        if self.reaches_further() || context.services.runner.try_containing(&context.scope).await.is_err() {
            return self.as_try().approval(Purpose::Check, context).await.map(Some);
        }
        Ok(None)
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (trial, tried, mut data) = self.as_try().make(Purpose::Check, context).await?;
        if tried.verdict != Verdict::Gone {
            let text = printable(&format!("{}.\n{}", headline(tried.verdict), tried.reason)).into_owned();
            return Ok(Output::new(&text, data)?.failed(text));
        }
        let shows = shown_by(&trial, &tried);
        (data["line"], data["last_line"]) = (self.line.into(), self.last_line.unwrap_or(self.line).into());
        (data["new_text"], data["shows"]) = (self.new_text.into(), json!(shows));
        Output::new(printable(&format!("The fault is gone. {shows} No file was changed.")), data)
    }
}
