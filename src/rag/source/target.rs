//! Lists and reads a folder on the target, with what busybox has.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::recipe::{Entry, MAX_FILES, Patterns, too_many};
use crate::bus::Scope;
use crate::exec::{Command, Executor};
use crate::protocol::wire::Status;
use crate::text;

const LIST: &str = "find . -type d -name '.?*' -prune -o -type f -exec stat -c '%s|%y %z|%n' {} +";
const TIME_LIMIT: Duration = Duration::from_secs(600);
const MAX_OUTPUT: usize = 128 << 20;

pub(super) async fn list(
    target: &Executor,
    root: &str,
    patterns: &Patterns,
    scope: &Scope,
) -> Result<Vec<Entry>> {
    let listing = run(target, Command::shell(LIST).cwd(root), scope).await;
    let listing = listing.with_context(|| format!("Cannot read the folder {root} on {}", target.name()))?;
    let entry = |line: &str| {
        let (stamp, path) = line.split_once("|./")?;
        Some(Entry { path: path.into(), bytes: stamp.split('|').next()?.parse().ok()?, stamp: stamp.into() })
    };
    let mut entries: Vec<_> = String::from_utf8_lossy(&listing).lines().filter_map(entry).collect();
    if entries.len() > MAX_FILES {
        return Err(too_many(root));
    }
    let names =
        entries.iter().map(|it| it.path.clone()).filter(|path| Path::new(path).ends_with(".gitignore"));
    let names: Vec<_> = names.collect();
    let mut ignores = HashMap::new();
    for (name, bytes) in names.iter().zip(read(target, root, &names, scope).await?) {
        let mut builder = GitignoreBuilder::new(".");
        // git skips a line that it cannot read, too.
        text::decode(&bytes.unwrap_or_default()).lines().for_each(|line| drop(builder.add_line(None, line)));
        ignores.extend(Path::new(name).parent().zip(builder.build().ok()));
    }
    entries.retain(|entry| {
        let (path, is_hidden) =
            (Path::new(&entry.path), entry.path.starts_with('.') || entry.path.contains("/."));
        !is_hidden && patterns.wants(path, false) && !is_ignored(path, &ignores)
    });
    Ok(entries)
}

/// The nearest `.gitignore` that has a word on it decides.
fn is_ignored(path: &Path, ignores: &HashMap<&Path, Gitignore>) -> bool {
    let verdict = |folder: &Path| {
        let found = ignores.get(folder)?.matched_path_or_any_parents(path.strip_prefix(folder).ok()?, false);
        (!found.is_none()).then(|| found.is_ignore())
    };
    path.ancestors().skip(1).find_map(verdict).unwrap_or(false)
}

pub(super) async fn read(
    target: &Executor,
    root: &str,
    paths: &[String],
    scope: &Scope,
) -> Result<Vec<Option<Vec<u8>>>> {
    let mut files = HashMap::new();
    for paths in paths.chunks(200) {
        let words =
            ["tar", "-cf", "-"].map(String::from).into_iter().chain(paths.iter().map(|it| format!("./{it}")));
        let command =
            Command::program(words).cwd(root).shown_as(format!("tar -cf - ({} files)", paths.len()));
        for entry in tar::Archive::new(&run(target, command, scope).await?[..]).entries()? {
            let (mut entry, mut bytes) = (entry?, Vec::new());
            entry.read_to_end(&mut bytes)?;
            let relative = |path: &Path| path.strip_prefix(".").unwrap_or(path).to_owned();
            // tar stores a second hard link as the name of the first.
            if let Some(first) = entry.link_name()? {
                bytes = files.get(&relative(&first)).cloned().unwrap_or_default();
            }
            files.insert(relative(&entry.path()?), bytes);
        }
    }
    Ok(paths.iter().map(|path| files.remove(Path::new(path))).collect())
}

/// A file that may not be read makes `find` and `tar` fail, and the rest of their output is still good.
async fn run(target: &Executor, command: Command, scope: &Scope) -> Result<Vec<u8>> {
    let output = target.run(command.hide_output().timeout(TIME_LIMIT).max_output(MAX_OUTPUT), scope).await?;
    anyhow::ensure!(!output.truncated, "it has too many files. Name a folder inside it");
    let is_partial = matches!(output.status, Status::Exited(1 | 2)) && !output.stdout.is_empty();
    Ok(if is_partial { output } else { output.checked()? }.stdout)
}
