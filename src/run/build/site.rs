//! One build in a workspace, and how its products compare with the user's.

use anyhow::Result;

use super::image::Image;
use super::log::first_errors;
use super::paths;
use super::project::Project;
use super::system::{Build, TIMEOUT};
use super::workspace::Workspace;
use crate::bus::Scope;
use crate::exec::Command;

/// Stands for the copy's own path, which must not be translated again.
const PREFIX: &str = "BACKTRAIL_COPY";
/// Removes the product, so that a build which does not make it shows. The other words are sources to compile again.
const OUTDATE: &str = r#"rm -f "$1"; shift; touch -c "$@""#;
const NEWER_LIBRARIES: &str =
    r#"since=$1; shift; find "$@" -type f \( -name '*.so' -o -name '*.so.[0-9]*' \) -newer "$since""#;

pub enum Built {
    /// With the first errors.
    Failed(String),
    /// The code and data are those of the user's files.
    Unchanged,
    /// The program and the libraries that now differ from the user's, by their paths outside.
    Changed(Vec<String>),
}

#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub project: &'a Project,
    pub workspace: &'a Workspace,
    /// The file that is going to change, which each build has to compile.
    pub source: &'a str,
    pub scope: &'a Scope,
}

impl Site<'_> {
    pub async fn build(&self, build: &Build, original: &Image) -> Result<Built> {
        let Self { project, workspace, scope, .. } = *self;
        let image = match self.make(build).await? {
            Ok(image) => image,
            Err(log) => return Ok(Built::Failed(log)),
        };
        let mut changed = Vec::from_iter((image != *original).then(|| project.file().to_string()));
        let words = std::iter::once(self.source).chain(project.folders.iter().map(String::as_str));
        let newer = self.script(NEWER_LIBRARIES, words).await?;
        let newer = newer.lines().filter_map(|path| path.strip_prefix(workspace.prefix()));
        let newer = newer.filter(|path| *path != project.file()).map(String::from).collect();
        for library in paths::existing(&project.target, &newer, scope).await? {
            let theirs = Image::read(&project.target, &library, scope).await;
            let ours = Image::read(workspace.target(), &workspace.translate(&library), scope).await;
            // A build also leaves files with such names that are no libraries.
            if matches!((theirs, ours), (Ok(theirs), Ok(ours)) if theirs != ours) {
                changed.push(library);
            }
        }
        scope.cancellable(async {}).await?;
        Ok(if changed.is_empty() { Built::Unchanged } else { Built::Changed(changed) })
    }

    /// Gives the product's image, or else the first errors.
    pub async fn make(&self, build: &Build) -> Result<Result<Image, String>> {
        let Self { project, workspace, scope, .. } = *self;
        let _progress = scope.progress("Building in a copy");
        let sources = self.files_to_compile(build);
        self.script(OUTDATE, std::iter::once(project.file()).chain(sources.iter().map(String::as_str)))
            .await?;

        // `__FILE__` is part of the data, so the compiler must not tell that it is in a copy.
        let is_moved = !workspace.prefix().is_empty() && !project.is_rust();
        let flags = Vec::from_iter(is_moved.then(|| format!("-ffile-prefix-map={PREFIX}=")));
        let mut command = build.command_with(&flags);
        if let Build::Given { .. } = build {
            let home = format!("{}/", project.target.account(scope).await?.home.trim_end_matches('/'));
            let spelled_out =
                |command: String| command.replace(" ~/", &format!(" {home}")).replace("$HOME/", &home);
            command = if workspace.prefix().is_empty() { command } else { spelled_out(command) };
        }
        let command = workspace.translate(&command).replace(PREFIX, workspace.prefix());
        let command =
            if let Workspace::Copied(mirror) = workspace { mirror.tethered(&command) } else { command };
        let command = Command::shell(format!("{}\n{command}", Build::OFFLINE))
            .shown_as(format!("{}  # in a copy", build.command()));
        let ran = workspace
            .target()
            .run(command.cwd(workspace.translate(build.folder())).timeout(TIMEOUT), scope)
            .await?;
        if !ran.success() {
            let log = format!("{}{}\n{}", ran.stdout_text(), ran.stderr_text(), ran.status);
            return Ok(Err(first_errors(&workspace.translate_back(&log))));
        }
        let product = workspace.translate(project.file());
        if paths::existing(workspace.target(), &[product.clone()].into(), scope).await?.is_empty() {
            return Ok(Err(format!("It does not make {}.", project.file())));
        }
        Image::read(workspace.target(), &product, scope).await.map(Ok)
    }

    /// The files that have to look new, for `build` to take up a change to the source.
    pub fn files_to_compile(&self, build: &Build) -> Vec<String> {
        let is_enough = build.follows_headers() || self.project.compiles(self.source);
        self.project.sources().filter(|_| !is_enough).chain([self.source.into()]).collect()
    }

    /// Runs `script` in the workspace, with paths from outside as its words.
    pub async fn script<'p>(&self, script: &str, paths: impl IntoIterator<Item = &'p str>) -> Result<String> {
        let paths: Vec<_> = paths.into_iter().map(|path| self.workspace.translate(path)).collect();
        let command = Command::script(script, &paths.iter().map(String::as_str).collect::<Vec<_>>()).quiet();
        Ok(self.workspace.target().run(command, self.scope).await?.stdout_text().into())
    }
}
