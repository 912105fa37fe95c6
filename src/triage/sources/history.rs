//! Bisects the commits since one that worked, in a copy, and then narrows the first bad one down to its hunks.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::bus::Scope;
use crate::exec::{Command, WriteOptions, shell_line};
use crate::program::own::is_test_file;
use crate::program::syntax::Syntax;
use crate::protocol::invocation::Invocation;
use crate::protocol::triage::{Basis, Kind, Site};
use crate::run::build::{Built, Project, Rebuilder, Workspace};
use crate::run::history::{self, Step, Verdict};
use crate::run::{Runner, Sandbox};
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Evidence};
use crate::triage::expected;
use crate::triage::reduction::Reduction;
use crate::triage::source::{Cost, Means, Source};

const SHARE_OF_TIME: f32 = 0.9;
const MAX_HUNKS_NAMED: usize = 5;
/// How many of the tests that pass are run without the change.
const MAX_PASSING: usize = 20;
/// A commit counts as good only after this many runs in a row.
const GOOD_RUNS: usize = 2;

pub struct History;

#[async_trait]
impl Source for History {
    fn activity(&self) -> &'static str {
        "Bisecting the history"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        let is_fault = case.run.is_some() && case.kind() != Kind::None;
        (is_fault && case.hints.good.is_some() && !case.is_flaky()).then_some(Cost::Search(9))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let Some(mut program) = case.run.as_ref().map(|run| run.program.clone()) else { return Ok(()) };
        if case.allows_experiments() {
            let Some(lab) = means.bench.steady(case, means.deadline).await? else { return Ok(()) };
            program = lab.modules[0].to_string();
        }
        let limit = means.after_share(SHARE_OF_TIME).saturating_duration_since(Instant::now());
        let search = tokio::time::timeout(limit, Box::pin(search(case, &program, means)));
        search.await.ok().context("The builds take longer than --budget allows.")?
    }
}

/// Builds the copy as it stands, and runs the failing test.
struct Judge<'a> {
    rebuilder: Rebuilder<'a>,
    sandbox: &'a Sandbox,
    runner: &'a Runner,
    scope: &'a Scope,
    run: Invocation,
    right_output: Option<Vec<u8>>,
    limit: std::time::Duration,
}

impl Judge<'_> {
    async fn verdict(&self) -> Result<Verdict> {
        if let Built::Failed(_) = Box::pin(self.rebuilder.build()).await? {
            return Ok(Verdict::Skip);
        }
        self.sandbox.keep(self.scope).await?;
        for _ in 0..GOOD_RUNS {
            if !self.passes(&self.run, self.right_output.as_deref()).await? {
                return Ok(Verdict::Bad);
            }
        }
        Ok(Verdict::Good)
    }

    async fn passes(&self, run: &Invocation, right_output: Option<&[u8]>) -> Result<bool> {
        let command = Command::shell(shell_line(run)).shown_as(run.to_string()).timeout(self.limit);
        let ran = self
            .runner
            .run_in(self.sandbox, command.max_output(expected::MAX_EXPECTED_BYTES), self.scope)
            .await?
            .output;
        self.sandbox.reset(self.scope).await?;
        Ok(right_output.map_or(ran.success(), |right| {
            ran.status.code().is_some() && expected::evened(&ran.stdout) == right
        }))
    }

    async fn write(&self, path: &str, content: Vec<u8>) -> Result<()> {
        self.sandbox.target().write_file(path, content, WriteOptions::default(), self.scope).await.map(drop)
    }
}

async fn search(case: &mut Case, program: &str, means: &Means<'_>) -> Result<()> {
    let (scope, target, runner) =
        (&means.debuggee.scope, means.debuggee.gdb.target().outside(), means.runner);
    let (run, good) = (case.run.clone().unwrap_or_default(), case.hints.good.clone().unwrap_or_default());
    let project = Project::find(&target, program, means.build, scope).await?;
    let source = project
        .sources()
        .next()
        .context("The program has no source on the target. Build it there with -g.")?;
    let sandbox = runner.sandbox(&run, scope).await?;
    let in_folder = |name: &String| {
        if name.starts_with('/') {
            name.clone()
        } else {
            format!("{}/{name}", run.cwd.as_deref().unwrap_or("."))
        }
    };
    let tests =
        case.failure.location.iter().filter_map(|site| site.file.as_ref()).filter(|file| is_test_file(file));
    let kept = run.args.iter().chain(&run.stdin).chain(tests).map(in_folder).collect();
    let history =
        history::History::open(&sandbox, source.rsplit_once('/').map_or(".", |it| it.0), &good, kept, scope)
            .await?;
    sandbox.keep(scope).await?;
    let workspace = Workspace::Contained(sandbox.clone());
    let rebuilder = Box::pin(Rebuilder::find(&project, &workspace, &source, scope)).await?;
    let (limit, right_output) =
        (std::time::Duration::from_secs(2) + 2 * means.run_time, case.results.right_output.clone());
    let judge = Judge { rebuilder, sandbox: &sandbox, runner, scope, run, right_output, limit };

    let progress = scope.progress("Building an earlier commit");
    history.check_out(&history.good).await?;
    match judge.verdict().await? {
        Verdict::Good => {}
        Verdict::Bad => bail!("It fails at `{good}` too. Name an earlier commit."),
        Verdict::Skip => bail!("`{good}` does not build with `{}`.", judge.rebuilder.command()),
    }
    let mut step = history.bisect(None).await?;
    let first_bad = loop {
        match step {
            Step::FirstBad(commit) => break commit,
            Step::Try(commit) => {
                progress.update(history.describe(&commit).await?.subject, None, None);
                history.check_out(&commit).await?;
                step = history.bisect(Some(judge.verdict().await?)).await?;
            }
        }
    };
    sandbox.keep(scope).await?;
    case.results.commit = Some(history.describe(&first_bad).await?);
    (means.publish)(case);
    Box::pin(narrow(case, &history, &judge, &first_bad)).await
}

/// A file before the first bad commit, with it, and at present.
struct Versions {
    path: String,
    texts: [Vec<u8>; 3],
}

/// The lines `old` of the file of this number became the lines `new`.
#[derive(Clone)]
struct Hunk {
    file: usize,
    old: Range<usize>,
    new: Range<usize>,
}

impl Versions {
    fn lines(&self, version: usize) -> Vec<&[u8]> {
        self.texts[version].split_inclusive(|&byte| byte == b'\n').collect()
    }

    /// The version, with the old lines in place of the new ones. `hunks` are in order.
    fn without<'h>(&self, version: usize, hunks: impl DoubleEndedIterator<Item = &'h Hunk>) -> Vec<u8> {
        let (old, mut lines) = (self.lines(0), self.lines(version));
        hunks
            .rev()
            .for_each(|hunk| drop(lines.splice(hunk.new.clone(), old[hunk.old.clone()].iter().copied())));
        lines.concat()
    }

    /// Where the hunk's lines are at present, and whether they are still as the commit left them.
    fn at_present(&self, hunk: &Hunk) -> (Hunk, bool) {
        let operations = capture_diff_slices(Algorithm::Myers, &self.lines(1), &self.lines(2));
        let holder = operations.iter().rfind(|it| it.old_range().start <= hunk.new.start);
        let is_same =
            holder.is_some_and(|it| it.tag() == DiffTag::Equal && hunk.new.end <= it.old_range().end);
        let start = holder.map_or(0, |it| {
            it.new_range().start + if is_same { hunk.new.start - it.old_range().start } else { 0 }
        });
        (Hunk { new: start..start + hunk.new.len(), ..hunk.clone() }, is_same)
    }
}

async fn narrow(
    case: &mut Case,
    history: &history::History<'_>,
    judge: &Judge<'_>,
    commit: &str,
) -> Result<()> {
    let (mut files, mut hunks) = (Vec::new(), Vec::new());
    let before = history.last_good_before(commit).await?;
    for path in history.modified(&before, commit).await? {
        let read = async |commit: &str| anyhow::Ok(history.read(commit, &path).await?.unwrap_or_default());
        let texts = [read(&before).await?, read(commit).await?, read(&history.present).await?];
        let file = Versions { path, texts };
        let operations = capture_diff_slices(Algorithm::Myers, &file.lines(0), &file.lines(1));
        let changes = operations.iter().filter(|it| it.tag() != DiffTag::Equal);
        hunks.extend(changes.map(|it| Hunk { file: files.len(), old: it.old_range(), new: it.new_range() }));
        files.push(file);
    }
    let is_good_without = async |version: usize, hunks: &[Hunk]| {
        history.check_out(if version == 1 { commit } else { &history.present }).await?;
        for (number, file) in
            files.iter().enumerate().filter(|(number, _)| hunks.iter().any(|it| it.file == *number))
        {
            judge
                .write(&file.path, file.without(version, hunks.iter().filter(|it| it.file == number)))
                .await?;
        }
        anyhow::Ok(judge.verdict().await? == Verdict::Good)
    };
    ensure!(
        is_good_without(1, &hunks).await?,
        "The commit adds or removes whole files, so it cannot be narrowed."
    );
    let mut reduction = Reduction::new(hunks);
    while let Some(fewer) = reduction.candidates(1).pop() {
        reduction.judge(1, is_good_without(1, &fewer).await?.then_some(0));
    }
    let (present, are_same): (Vec<_>, Vec<_>) =
        reduction.kept.iter().map(|it| files[it.file].at_present(it)).unzip();
    let mut is_proven = !are_same.contains(&false) && is_good_without(2, &present).await?;
    let passing = case.suite.iter().flat_map(|it| &it.others).filter(|it| it.has_passed).take(MAX_PASSING);
    for run in passing.map(|it| it.run.clone()).collect::<Vec<_>>() {
        is_proven = is_proven && judge.passes(&run, None).await?;
    }
    for hunk in present.iter().take(MAX_HUNKS_NAMED) {
        let (Versions { path, texts }, line) = (&files[hunk.file], hunk.new.start as u32 + 1);
        let source = Syntax::new(path, crate::text::decode(&texts[2]));
        let function = source.function_at(line).map(|it| it.name).unwrap_or_default();
        let site = Site { file: Some(path.clone()), line: Some(line), function, code: source.code(line) };
        let claim = Claim::Changed {
            commit: case.results.commit.clone().unwrap_or_default(),
            is_alone: present.len() == 1,
        };
        case.evidence.push(Evidence::new(
            claim,
            site,
            if is_proven { Basis::Proven } else { Basis::Observed },
        ));
    }
    Ok(())
}
