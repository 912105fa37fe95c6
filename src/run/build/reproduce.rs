//! Finds the build that gives the very program that the user has.

use anyhow::{Result, bail, ensure};

use super::image::Image;
use super::log::first_errors;
use super::project::Project;
use super::site::{Built, Site};
use super::system::{Build, TIMEOUT};
use super::test_run::TestRun;
use super::workspace::Workspace;
use crate::bus::Scope;
use crate::exec::Command;

const BUILD_OUTSIDE: &str =
    r#"build=$1; shift; touch -c "$@"; log=$(sh -c "$build" 2>&1) || { printf %s "$log"; exit 1; }"#;

/// A build that has been seen to give the user's program.
pub struct Rebuilder<'a> {
    site: Site<'a>,
    pub(super) build: Build,
    original: Image,
}

impl<'a> Rebuilder<'a> {
    /// Tries each of the project's builds on the unchanged source. The error says what is needed if none is right.
    pub async fn find(
        project: &'a Project,
        workspace: &'a Workspace,
        source: &'a str,
        scope: &'a Scope,
    ) -> Result<Self> {
        let site = Site { project, workspace, source, scope };
        for path in [source, project.file()] {
            ensure!(
                workspace.translate(path).starts_with(workspace.prefix()),
                "Cannot make a copy of {path}."
            );
        }
        let original = Image::read(&project.target, project.file(), scope).await?;
        let mut problem = None;
        for (number, build) in project.builds.iter().enumerate() {
            if number > 0 {
                workspace.reset(scope).await?;
            }
            let (mut build, mut built) = (build.clone(), site.build(build, &original).await?);
            if let Build::Recovered(compilation) = &build
                && !matches!(built, Built::Unchanged)
                && let Some(guess) = site.guess(compilation, &original).await?
            {
                build = Build::Recovered(guess);
                built = site.build(&build, &original).await?;
            }
            let command = build.command();
            problem.get_or_insert(match built {
                Built::Unchanged => return Ok(Self { site, build, original }),
                Built::Failed(log) => format!("`{command}` fails even without the patch:\n{log}\n"),
                Built::Changed(files) => format!(
                    "Even without the patch, `{command}` gives other code or data than {} has. Either that was built \
                     with other flags, such as -D, or its source has changed since, and it needs building first. ",
                    files.join(" and ")
                ),
            });
        }
        let problem = problem.unwrap_or_else(|| format!("Nothing shows how {} is built. ", project.file()));
        bail!(
            "{problem}Give the exact command that builds it, with --build or as `command`. Nothing was changed."
        )
    }

    /// As it would be typed outside the workspace.
    pub fn command(&self) -> String {
        self.build.command()
    }

    pub fn test_run(&self) -> Option<TestRun> {
        TestRun::of(&self.build)
    }

    /// Builds what the workspace holds now.
    pub async fn build(&self) -> Result<Built> {
        self.site.build(&self.build, &self.original).await
    }

    /// Builds the user's own files. Its output is held back, so that it runs to its end if backtrail is killed.
    pub async fn build_outside(&self) -> Result<()> {
        let script = format!("{}\n{BUILD_OUTSIDE}", Build::OFFLINE);
        let words = [vec![self.command()], self.site.files_to_compile(&self.build)].concat();
        let build = Command::script(&script, &words.iter().map(String::as_str).collect::<Vec<_>>());
        let build = build.shown_as(self.command()).cwd(self.build.folder()).timeout(TIMEOUT);
        let ran = self.site.project.target.run(build, &self.site.scope.lasting()).await?;
        ensure!(ran.success(), "{}", first_errors(&ran.stdout_text()));
        Ok(())
    }
}
