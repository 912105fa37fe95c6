//! Keeps a shallow, sparse clone of a git URL in the cache.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::recipe::{Recipe, rooted};
use crate::bus::{CacheLock, Scope};
use crate::exec::{Command, Executor};
use crate::protocol::payload::hex;

/// Takes the folder, the URL, the revision and the URL without its token, and the sparse patterns on its input. Nobody is there to type
/// a password. Lock files are what an interrupted run left.
const CHECK_OUT: &str = r#"set -e
export GIT_TERMINAL_PROMPT=0
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
mkdir -p "$1"
cd "$1"
git init -q .
mkdir -p .git/info
cat >.git/info/sparse-checkout
rm -f .git/*.lock
git config core.sparseCheckout true
bare_url=$4
trap 'git config -- remote.origin.url "$bare_url"' EXIT
git config -- remote.origin.url "$2"
git fetch -q --depth 1 --filter=blob:none --no-tags -- origin "$3"
git checkout -q -f --detach FETCH_HEAD
git read-tree -mu HEAD"#;

/// One build's hold on the clones, from its first checkout until it has read them. It is one lock for all of
/// them, so builds that name their sources in different orders cannot deadlock.
#[derive(Default)]
pub struct Clones(Option<CacheLock>);

pub(super) fn is_url(source: &str) -> bool {
    let is_scp = source.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
    let has_scheme =
        ["https", "http", "ssh", "git", "file"].iter().any(|it| source.starts_with(&format!("{it}://")));
    (is_scp || has_scheme) && !source.starts_with('-')
}

/// A URL may carry a token, which belongs in no store or recording.
pub(super) fn without_login(url: &str) -> String {
    let login =
        url.split_once("://").filter(|(scheme, _)| scheme.starts_with("http")).and_then(|(scheme, rest)| {
            let at = rest.split('/').next()?.rfind('@')?;
            Some(format!("{scheme}://{}", &rest[at + 1..]))
        });
    login.unwrap_or_else(|| url.into())
}

pub(super) async fn check_out(
    recipe: &Recipe,
    cache: &Path,
    clones: &mut Clones,
    host: &Executor,
    scope: &Scope,
) -> Result<PathBuf> {
    ensure!(host.which("git", scope).await?.is_some(), "A git URL needs git. Install it, or name a folder.");
    if clones.0.is_none() {
        clones.0 = Some(CacheLock::take(cache, "sources.lock", "build from git", scope).await?);
    }
    let shown = without_login(&recipe.source);
    let _progress = scope.progress(format!("Fetching {shown}"));
    let folder = std::path::absolute(cache)?.join("sources").join(&hex(&Sha256::digest(&shown))[..16]);
    let mut sparse: Vec<_> = recipe.include.iter().map(|pattern| rooted(pattern)).collect();
    sparse.push(if sparse.is_empty() { "/*" } else { ".gitignore" }.into());
    sparse.extend(recipe.exclude.iter().map(|pattern| format!("!{}", rooted(pattern))));
    let revision = recipe.revision.as_deref().unwrap_or("HEAD");
    let command = Command::script(CHECK_OUT, &[&folder.to_string_lossy(), &recipe.source, revision, &shown])
        .stdin(sparse.join("\n") + "\n")
        .shown_as(format!("git fetch --depth 1 {shown} {revision}"))
        .timeout(Duration::from_secs(1800));
    host.run(command, scope).await?.checked().with_context(|| format!("Cannot clone {shown}"))?;
    Ok(folder)
}

pub(super) async fn commit(executor: &Executor, folder: &str, scope: &Scope) -> Option<String> {
    let command = Command::program(["git", "-C", folder, "rev-parse", "HEAD"]).quiet();
    Some(executor.run(command, scope).await.ok()?.checked().ok()?.stdout_text().trim().into())
}
