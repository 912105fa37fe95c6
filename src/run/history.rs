//! A project's git history, checked out and built inside a sandbox. The user's work tree and repository stay as they are.

use anyhow::{Context, Result, ensure};

use super::sandbox::Sandbox;
use crate::bus::Scope;
use crate::exec::Command;
use crate::protocol::triage::Commit;

const MAX_FILE_BYTES: usize = 16 << 20;
/// The changes to tracked files become a commit of their own.
const PRESENT: &str = r#"git add -u && if git diff --cached --quiet; then git rev-parse HEAD; else
    export GIT_AUTHOR_NAME=- GIT_AUTHOR_EMAIL=- GIT_COMMITTER_NAME=- GIT_COMMITTER_EMAIL=-
    git commit-tree --no-gpg-sign -p HEAD -m 'the changes that are not committed' "$(git write-tree)"
fi"#;
/// git exits with 2 when only commits that do not build are left.
const BISECT: &str = r#"LC_ALL=C git bisect "$@" || [ $? = 2 ]"#;
/// Arguments: the commit, the present, and the files to keep as they are at present. Few Makefiles follow headers.
const CHECK_OUT: &str = r#"commit=$1 present=$2; shift 2
headers=$(git diff --name-only "$commit" -- '*.h' '*.hh' '*.hpp' '*.inc' '*.def')
git read-tree -u --reset "$commit" || exit
for file; do git checkout -q "$present" -- "$file" 2>/dev/null; done
[ -z "$headers" ] || git ls-files -z '*.c' '*.cc' '*.cpp' '*.cxx' | xargs -0 touch -c"#;

pub struct History<'a> {
    sandbox: &'a Sandbox,
    scope: &'a Scope,
    pub root: String,
    pub present: String,
    pub good: String,
    /// The test, its input and its expected output, by their whole paths.
    kept: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Good,
    Bad,
    /// It does not build.
    Skip,
}

pub enum Step {
    Try(String),
    /// Some commits before it may not build, and so be neither good nor bad.
    FirstBad(String),
}

impl<'a> History<'a> {
    /// `folder` lies in the work tree.
    pub async fn open(
        sandbox: &'a Sandbox,
        folder: &str,
        good: &str,
        kept: Vec<String>,
        scope: &'a Scope,
    ) -> Result<Self> {
        let (present, named) = (String::new(), format!("{good}^{{commit}}"));
        let mut history = Self { sandbox, scope, root: folder.into(), present, good: String::new(), kept };
        history.root = history
            .git(&["rev-parse", "--show-toplevel"])
            .await
            .context("--good needs git and a work tree")?;
        history.good = (history.git(&["rev-parse", "--verify", "-q", "--end-of-options", &named]).await.ok())
            .with_context(|| {
                format!("{} has no commit `{good}`. `git log --oneline` lists them.", history.root)
            })?;
        history.present = history.run(Command::shell(PRESENT)).await?;
        ensure!(
            history.good != history.present,
            "`{good}` is what the work tree holds now. Name an earlier commit."
        );
        Ok(history)
    }

    async fn run(&self, command: Command) -> Result<String> {
        let command = command.cwd(&self.root).max_output(MAX_FILE_BYTES).quiet();
        Ok(self.sandbox.target().run(command, self.scope).await?.checked()?.stdout_text().trim_end().into())
    }

    async fn git(&self, words: &[&str]) -> Result<String> {
        self.run(Command::program(["env", "LC_ALL=C", "git"].iter().chain(words))).await
    }

    pub async fn check_out(&self, commit: &str) -> Result<()> {
        let words: Vec<_> =
            [commit, &self.present].into_iter().chain(self.kept.iter().map(|it| &**it)).collect();
        self.run(Command::script(CHECK_OUT, &words)).await.map(drop)
    }

    /// The first step with `None`, and each further one with the verdict on the last.
    pub async fn bisect(&self, verdict: Option<Verdict>) -> Result<Step> {
        let words: &[&str] = match verdict {
            None => &["start", "--no-checkout", &self.present, &self.good],
            Some(Verdict::Good) => &["good"],
            Some(Verdict::Bad) => &["bad"],
            Some(Verdict::Skip) => &["skip"],
        };
        let said = self.run(Command::script(BISECT, words)).await?;
        if said.lines().any(|line| line.starts_with("Bisecting: ")) {
            self.git(&["rev-parse", "BISECT_HEAD"]).await.map(Step::Try)
        } else {
            self.git(&["rev-parse", "refs/bisect/bad"]).await.map(Step::FirstBad)
        }
    }

    pub async fn describe(&self, commit: &str) -> Result<Commit> {
        let is_committed = commit != self.present || self.git(&["rev-parse", "HEAD"]).await? == commit;
        let told = self.git(&["log", "-1", "--no-show-signature", "--format=%h %s", commit]).await?;
        let (id, subject) = told.split_once(' ').unwrap_or((&told, ""));
        Ok(Commit { id: is_committed.then(|| id.into()), subject: subject.into() })
    }

    /// The newest ancestor of `commit` that is known to be good.
    pub async fn last_good_before(&self, commit: &str) -> Result<String> {
        let good = self.git(&["for-each-ref", "--format=%(objectname)", "refs/bisect/good-*"]).await?;
        self.git(&["merge-base", commit].into_iter().chain(good.lines()).collect::<Vec<_>>()).await
    }

    /// The whole paths of the files that were modified from `before` to `commit`, without those that are kept.
    pub async fn modified(&self, before: &str, commit: &str) -> Result<Vec<String>> {
        let names = self.git(&["diff", "--name-only", "-z", "--diff-filter=M", before, commit]).await?;
        let paths =
            names.split('\0').filter(|name| !name.is_empty()).map(|name| format!("{}/{name}", self.root));
        Ok(paths.filter(|path| !self.kept.contains(path)).collect())
    }

    /// `None` if the commit has no such file.
    pub async fn read(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let object = format!("{commit}:{}", path.strip_prefix(&format!("{}/", self.root)).unwrap_or(path));
        let command = Command::program(["git", "cat-file", "--filters", &object]).cwd(&self.root);
        let output =
            self.sandbox.target().run(command.max_output(MAX_FILE_BYTES).quiet(), self.scope).await?;
        Ok((output.success() && !output.truncated).then_some(output.stdout))
    }
}
