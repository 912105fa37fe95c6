//! Where a source's files are, and which of them are wanted.

mod git;
mod host;
mod recipe;
mod target;

pub use git::Clones;
pub use recipe::{Entry, Recipe};

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use crate::bus::Scope;
use crate::config::Dirs;
use crate::exec::{Executor, Targets};
use recipe::{PRESETS, Patterns};

pub const MAX_FILE_BYTES: u64 = 4 << 20;
const TARGET_PREFIX: &str = "target:";

/// A source that is ready to be read.
pub struct Tree {
    /// With its preset spelled out and its path absolute.
    pub recipe: Recipe,
    /// What tells it from every other source.
    pub location: String,
    pub commit: Option<String>,
    pub entries: Vec<Entry>,
    place: Root,
}

enum Root {
    Host(PathBuf),
    Target(Arc<Executor>, String),
}

impl Tree {
    pub async fn open(
        mut recipe: Recipe,
        targets: &Targets,
        dirs: &Dirs,
        clones: &mut Clones,
        scope: &Scope,
    ) -> Result<Self> {
        if let Some(preset) = PRESETS.iter().find(|preset| preset.name == recipe.source) {
            recipe.source = preset.url.into();
            if recipe.include.is_empty() {
                recipe.include.extend(preset.include.iter().map(ToString::to_string));
            }
            recipe.exclude.extend(preset.exclude.iter().map(ToString::to_string));
        }
        let patterns = Patterns::new(&recipe)?;
        let (host, target) = (targets.host(), targets.current());
        let on_host = match recipe.source.strip_prefix("~/") {
            Some(rest) => dirs.home.join(rest).canonicalize(),
            None => Path::new(&recipe.source).canonicalize(),
        };
        let root = match on_host {
            _ if git::is_url(&recipe.source) => {
                git::check_out(&recipe, &dirs.cache, clones, &host, scope).await?
            }
            _ if recipe.revision.is_some() => {
                bail!("--ref is for a git URL. In a clone, check the commit out.")
            }
            Ok(root) => {
                recipe.source = root.to_str().context("the source's path is not UTF-8")?.into();
                root
            }
            Err(_) if !target.is_local() || recipe.source.starts_with(TARGET_PREFIX) => {
                let root = target.absolute(recipe.source.trim_start_matches(TARGET_PREFIX), scope).await?;
                let root = Path::new(&root).components().collect::<PathBuf>().display().to_string();
                recipe.source = format!("{TARGET_PREFIX}{root}");
                let entries = target::list(&target, &root, &patterns, scope).await?;
                let (location, commit) =
                    (format!("{}:{root}", target.name()), git::commit(&target, &root, scope).await);
                return Ok(Self { recipe, location, commit, entries, place: Root::Target(target, root) });
            }
            Err(error) => {
                bail!("Cannot read {}: {error}. Name a folder, a git URL or the preset lvgl.", recipe.source)
            }
        };
        let commit = git::commit(&host, &root.to_string_lossy(), scope).await;
        let (root, entries) = tokio::task::spawn_blocking(move || host::list(&root, patterns)).await??;
        recipe.source = git::without_login(&recipe.source);
        let bare = recipe.source.trim_end_matches('/').trim_end_matches(".git");
        let location = if git::is_url(bare) { bare } else { &recipe.source }.into();
        Ok(Self { recipe, location, commit, entries, place: Root::Host(root) })
    }

    pub fn name(&self) -> &str {
        self.location.rsplit(['/', ':']).find(|part| !part.is_empty()).unwrap_or("root")
    }

    /// Each file's bytes, or `None` for one that cannot be read.
    pub async fn read(&self, paths: Vec<String>, scope: &Scope) -> Result<Vec<Option<Vec<u8>>>> {
        match &self.place {
            Root::Host(root) => {
                let root = root.clone();
                let read = move || paths.iter().map(|path| std::fs::read(root.join(path)).ok()).collect();
                Ok(tokio::task::spawn_blocking(read).await?)
            }
            Root::Target(executor, root) => target::read(executor, root, &paths, scope).await,
        }
    }
}
