//! Lists a folder on this machine.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::recipe::{Entry, MAX_FILES, Patterns, too_many};

/// The folder that the paths are relative to, and the files that are wanted, hidden and ignored ones left out.
pub(super) fn list(start: &Path, patterns: Patterns) -> Result<(PathBuf, Vec<Entry>)> {
    let root = if start.is_file() { start.parent().unwrap_or(start) } else { start }.to_owned();
    std::fs::read_dir(&root).with_context(|| format!("cannot read {}", root.display()))?;
    let base = root.clone();
    let wanted = move |entry: &ignore::DirEntry| {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        entry.path().strip_prefix(&base).is_ok_and(|path| patterns.wants(path, is_folder))
    };
    // Outside a repository, a .gitignore further up is someone else's.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut walk = ignore::WalkBuilder::new(start);
    walk.require_git(in_repository).parents(in_repository).git_global(false).filter_entry(wanted);
    let entry = |found: ignore::DirEntry| {
        let facts = found.metadata().ok().filter(|facts| facts.is_file())?;
        let times = [facts.mtime(), facts.mtime_nsec(), facts.ctime(), facts.ctime_nsec()];
        let path = found.path().strip_prefix(&root).ok()?.to_str()?.into();
        Some(Entry { path, bytes: facts.len(), stamp: format!("{} {times:?}", facts.len()) })
    };
    let entries: Vec<_> = walk.build().flatten().filter_map(entry).take(MAX_FILES + 1).collect();
    if entries.len() > MAX_FILES { Err(too_many(&root.to_string_lossy())) } else { Ok((root, entries)) }
}
