//! Puts a patch, and the files that were built with it, in the place of the user's.

use anyhow::Result;

use super::patch::Patch;
use crate::bus::Scope;
use crate::exec::{Command, Endpoint, Executor, WriteOptions, transfer};
use crate::run::Scratch;
use crate::run::build::TIMEOUT;

/// `built` are paths that both `workspace` and `target` have. The source comes first, so that it is not the newer.
pub async fn install(
    patch: &Patch,
    built: &[String],
    workspace: &Executor,
    target: &Executor,
    scope: &Scope,
) -> Result<()> {
    let stage = Scratch::new(target, scope).await?;
    for (name, content) in [("old", &patch.old), ("0", &patch.new)] {
        target
            .write_file(&format!("{}/{name}", stage.path()), content.clone(), WriteOptions::default(), scope)
            .await?;
    }
    for (path, number) in built.iter().zip(1..) {
        let staged = format!("{}/{number}", stage.path());
        let from = Endpoint { executor: workspace, path, sudo: false };
        Box::pin(transfer(from, Endpoint { executor: target, path: &staged, sudo: false }, scope)).await?;
    }
    let files: Vec<_> = std::iter::once(&patch.path).chain(built).map(String::as_str).collect();
    let replace = Command::script(include_str!("install.sh"), &[&[stage.path()], &files[..]].concat());
    let replace = replace.shown_as(format!("replace {}", shell_words::join(files))).timeout(TIMEOUT);
    // Cancelling would kill it between two files.
    let replaced = target.run(replace, &scope.lasting()).await;
    stage.remove().await;
    replaced?.checked().map(drop)
}
